import re
import runpy
from functools import partial

import pandas as pd
import pytest
from helpers import write_video

import physnb
from physnb.project import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda p: p.name)
def test_a_pages_python_runs_from_top_to_bottom(page, clips, tmp_path, monkeypatch, remote):
    """The README's study is cut down to five scenes of one category, and a script stands in for language models."""
    for loader in ("physnb.lang.load_model", "physnb.lang.models._of_the_hub"):
        monkeypatch.setattr(loader, lambda *_: remote)
    load = physnb.load_clips
    small = partial(load, "voe", scenes=5)
    monkeypatch.setattr(physnb, "load_clips", lambda name, **_: small()[:20] if name == "voe" else load(name))
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "my_videos" / "one.mkv", clips[0].read()[0])
    (script := tmp_path / "page.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)))
    names = runpy.run_path(str(script))
    assert (tmp_path / "heatmap.png").exists() or "sizes" in names or names["video"].shape == (17, 32, 32, 3)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readmes_claims_are_rows_of_the_claims_table():
    claims = pd.read_csv(ROOT / "data/summaries/mini/claims.csv")
    lines = PAGES[0].read_text().split("## What holds")[1].split("\n## ")[0].splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("| ")][1:]
    assert len(rows) > 5
    for claim, published, ours, control, gain, verdict in rows:
        row = claims[(claims.claim == claim) & (claims.control == control.split(": ")[0])].iloc[0]
        shown = [float(number) for number in re.findall(r"[-+]?\d\.\d+", f"{ours} {control} {gain}")]
        stored = row[["ours", "ours_low", "ours_high", "control_value", "gain", "low", "high"]].tolist()
        assert shown == pytest.approx(stored, abs=0.011) and (published, verdict) == (row.published, row.verdict)
