"""The paper profile's own stages, offline, on small stand-ins for its checkpoints and datasets."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import miniatures
import pandas as pd
import yaml
from helpers import calls

import physnb
from physnb.project import ROOT, cost, sources

PAPER = sources.params()["paper"]
# Each backbone adds a minute, so all seven are left to `make test-all`.
BACKBONES = PAPER["backbones"] if os.environ.get("PHYSNB_ALL") else ["wan-1.3b", "videomae-giant"]


def checkout(folder):
    stored = (f"{top}/mini" for top in ("figures", "data/results", "data/summaries", "data/sweeps"))
    for name in ("physnb", "notebooks", "data/training", *stored):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / ".dvc").mkdir()
    for name in ("dvc.yaml", "dvc.lock", ".dvc/config", ".dvcignore", ".gitignore"):
        shutil.copy(ROOT / name, folder / name)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return folder


def test_one_line_switches_to_the_paper_and_its_stages_reach_their_figures(tmp_path):
    folder, text = checkout(tmp_path / "checkout"), (ROOT / "params.yaml").read_text()
    params = yaml.safe_load(text.replace("profile: *mini", "profile: *paper"))
    profile = params["profile"]
    assert profile["name"] == "paper"
    profile.update(backbones=BACKBONES, generators=[name for name in profile["generators"] if name in BACKBONES])
    profile.update(controlled=list(profile["generators"]), prompted=[])  # notebook 06 has a test of its own
    profile["01_inversion_fidelity"].update(steps=2, published_steps=3, count=2, step_counts=[5, 10])
    profile["02_probe_heatmaps"].update(steps=2, seeds=2)
    profile["03_interventions"].update(steps=2, count=2, alphas=[0.5])
    profile["05_steps_and_heun"].update(step_counts=[2, 4], coarse=2, count=2, call_counts=[2, 4], seeds=2)
    profile["08_physical_parameters"].update(steps=2, seeds=2, targets=["x0", "vx0"])
    profile["09_controls"].update(steps=2, seeds=2, permutations=3)
    params["copies"] = {
        name: str(getattr(miniatures, name)(tmp_path / f"my {name}")) for name in ("intphys", "inflevel")
    }
    params["copies"]["phyworld"] = str(miniatures.phyworld(tmp_path / "my phyworld", [(1, v) for v in range(10)]))
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    hub = {"HF_HUB_CACHE": str(miniatures.hub(tmp_path / "hub", BACKBONES)), "HF_HUB_OFFLINE": "1"}
    path = {"PYTHONPATH": str(folder), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(*command):
        env = os.environ | hub | path | {"DVC_SITE_CACHE_DIR": str(tmp_path / "dvc"), "OMP_NUM_THREADS": "1"}
        done = subprocess.run([sys.executable, "-m", *command], cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
        return done.stdout

    def of_mini():
        files = [
            file
            for top in ("figures", "data/results", "data/sweeps", "data/activations")
            for file in (folder / top).rglob("mini/**/*")
        ]
        stages = yaml.safe_load((folder / "dvc.lock").read_text())["stages"]
        return {f: f.read_bytes() for f in files if f.is_file()}, {
            k: v for k, v in stages.items() if "@mini" in k and "train" not in k
        }

    before = of_mini()
    run("physnb.project", "fetch")
    assert json.loads((folder / "data/models/wan-1.3b.json").read_text())["revision"] == miniatures.COMMIT
    assert json.loads((folder / "data/datasets/phyworld/source.json").read_text())["clips"] == 10
    for unneeded in (tmp_path / "hub").glob("*/refs"):
        shutil.rmtree(unneeded)
    encoders = [one.rename(one.with_name("aside")) for one in (tmp_path / "hub").glob("*/snapshots/*/text_encoder")]

    run("physnb.project", "main_job")
    assert [file.parent.name for file in (folder / "figures/paper").rglob("heatmap.png")] == ["intphys"]
    run("dvc", "repro", "fidelity", "heatmap", "interventions", "steps", "controls")
    for one in encoders:  # only notebook 08 has prompts that were not fetched
        one.rename(one.with_name("text_encoder"))
    run("dvc", "repro")
    run("dvc", "checkout", "dvc.yaml")
    assert len(list((folder / "figures/paper").rglob("heatmap.png"))) == 2 * len(BACKBONES)
    of_wan = (
        f"wan-1.3b/{name}"
        for name in (
            "reconstruction",
            "interventions",
            "steps/heun",
            "controls/arms",
            "phyworld/predictions",
            "intphys/token_maps",
        )
    )
    for figure in ("summary_accuracy", "summary_heatmaps", "summary_claims", "width/bubbles", *of_wan):
        assert (folder / "figures/paper" / f"{figure}.png").stat().st_size > 10_000
    headline = pd.read_csv(folder / "data/results/paper/wan-1.3b/inflevel/headline.csv")
    assert set(headline.category) == {"gravity", "solidity", "continuity"} and headline.arm.nunique() == 6
    assert of_mini() == before
    assert "Running stage 'activations" not in run("dvc", "repro")


def test_the_cost_counts_the_passes_that_are_made(tiny, clips, capsys):
    for integrator in ("euler", "heun"):
        with calls(tiny) as sizes:
            for levels in (None, [0.5]):
                physnb.activations(tiny, clips[:1], 6, integrator, t=levels, cache=False)
        assert sum(sizes) == cost.heatmap_passes(6, integrator)
    cost.cost()
    assert f"{360 * 152}" in next(line for line in capsys.readouterr().out.splitlines() if "wan-1.3b-intphys" in line)
