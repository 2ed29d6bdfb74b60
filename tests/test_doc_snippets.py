"""The docs' blocks that name large models, downloads or users' files, run on stand-ins. test_docs.py runs the rest."""

import inspect
import json
import re
import runpy
import shlex
import subprocess

import papermill
import pytest
import torch
import yaml
from helpers import counting
from PIL import Image
from tiny import language_model

import physnb
from physnb import lang
from physnb.backbones.wan import Wan
from physnb.lang.chat import Reply
from physnb.lang.local import Local
from physnb.project import ROOT
from physnb.speed import PARTS

PAGES = {page.stem: page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


def blocks(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", PAGES[page], re.S)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, **names):
        (tmp_path / "page.py").write_text(source)
        return runpy.run_path("page.py", {"physnb": physnb, "lang": lang, "torch": torch} | names)

    return run


@pytest.fixture
def standing_in(monkeypatch):
    """Load this folder, on the CPU, whatever backbone is named."""
    load = physnb.load_backbone
    return lambda folder: monkeypatch.setattr(
        physnb, "load_backbone", lambda _, workers=None, **options: load(folder, device="cpu", **options)
    )


def test_every_kind_of_block_has_a_test():
    found = {(page, kind) for page, text in PAGES.items() for kind in re.findall(r"```(\w+)", text)}
    tested = {(page, "py") for page in ("adapters", "benchmarks", "devices", "language", "training")}
    tested |= {("videos", "csv"), ("language", "json"), ("training", "yaml")}
    assert {one for one in found if one[1] not in ("python", "sh")} == tested


def test_devices(run, standing_in, tiny_folder, clips, monkeypatch):
    assert "workers" in inspect.signature(physnb.load_backbone).parameters
    standing_in(tiny_folder)
    monkeypatch.setattr(physnb, "load_clips", lambda *_, **__: clips[:4])
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    monkeypatch.setenv("SLURM_ARRAY_TASK_COUNT", "2")
    assert run("\n".join(blocks("devices", "py")[::-1]))["acts"].sizes["clip"] == 4


def test_adapters(run, standing_in, tiny_folder, capsys):
    standing_in(tiny_folder)
    run(*blocks("adapters", "py"), Sana=type("Sana", (Wan,), {}))
    assert "round trip" in capsys.readouterr().out


def test_servers(run, monkeypatch):
    """Loading makes no call."""
    monkeypatch.setenv("MY_KEY", "secret")
    assert run(*blocks("language", "py"))["hosted"].budget == 500_000


def test_benchmarks(run, standing_in, tiny_folder, remote, server, tmp_path, monkeypatch, capsys):
    standing_in(tiny_folder)
    monkeypatch.setattr(lang, "load_model", lambda _: remote)
    stages = dict.fromkeys(("single", "multi_gpt", "multi_llava", "video_gpt", "video_intern"), 3)
    row = {"caption": "a ball", "physical_laws": "Gravity", "main_category": "Force"}
    for name, rows in {"PhyGenBench/prompts.json": [row], "result/ours.json": [row | stages]}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(json.dumps(rows))
    generating, rating = blocks("benchmarks", "py")
    names = run(generating)
    server.script = lambda _: "A"
    run(rating, prompts=names["prompts"], judge=remote)
    assert "own judge" in capsys.readouterr().out


def test_wisa(run, tmp_path):
    sizes = dict.fromkeys(("width", "height", "fps", "duration", "motion_score", "visual_quality_score"), 1)
    words = {"captions": "It pours.", "label": "liquid motion", "physical_annotation": {"phys_law": "Gravity."}}
    (tmp_path / "wisa-80k.json").write_text(json.dumps([{"video_name": "a.mp4"} | sizes | words]))
    physnb.write_video(tmp_path / "wisa" / "a.mp4", counting(3))
    run(blocks("training", "py")[0])
    assert physnb.load_clips("wisa/training.csv").table.caption.item().startswith("It pours.")


def test_students(run, remote, clips, tmp_path, monkeypatch):
    base = language_model(tmp_path / "base", context=8000)
    source = blocks("training", "py")[1].replace("Qwen/Qwen3-VL-4B-Instruct", str(base))
    monkeypatch.setattr(Local, "_reply", lambda _, request, __: Reply(f"It falls {len(request.turns)} times.", 1, 1))
    assert len(run(source, clips=clips[:1], other_clips=clips[1:2], teacher=remote)["captions"]) == 1
    assert (tmp_path / "captioner" / "adapter_model.safetensors").is_file()


def test_the_example_files_load(tmp_path):
    for name in ("drop/real.mp4", "drop/floats.mp4", "clips/drop.mp4"):
        physnb.write_video(tmp_path / name, counting(30))
    (tmp_path / "roll/frames").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(tmp_path / "roll/frames/1.png")
    (tmp_path / "a.csv").write_text(*blocks("videos", "csv"))
    (tmp_path / "a.jsonl").write_text(*blocks("language", "json"))
    assert len(physnb.load_clips(tmp_path / "a.csv").read(2, 8)) == 3
    assert len(lang.load_benchmark(tmp_path / "a.jsonl").assertions) == 2
    known = papermill.inspect_notebook(str(ROOT / "notebooks/07_physis_lang_training.ipynb"))
    assert set(yaml.safe_load(*blocks("training", "yaml"))) <= set(known)


def test_shell_commands_name_what_exists():
    """They take from minutes to days, so they are not run whole."""
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    for words in (shlex.split(line, comments=True) for line in lines):
        match words:
            case ["make", *targets]:
                subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)
            case [_, "-m", "physnb.speed", *parts]:
                assert set(parts) <= {*PARTS, "--compile"}
            case ["papermill", notebook, _, *options]:
                assert set(options[1::3]) <= set(papermill.inspect_notebook(str(ROOT / notebook)))
            case _:
                assert words[0] in ("conda", "dvc", "export", "sbatch", "pip")
