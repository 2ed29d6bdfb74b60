"""Files that a release wrote. Never remake one: when a format changes, add a folder and keep these opening."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from helpers import calls
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import physnb
from physnb import lang
from physnb.project import sweeps

STORED = Path(__file__).parent / "formats" / "v1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(scope="module")
def model():
    return physnb.load_backbone("mini-wan", device="cpu")


@pytest.fixture(scope="module")
def clips():
    return physnb.load_clips("voe", root=STORED / "dataset")


def test_a_dataset_has_its_labels_and_pixels(clips):
    assert clips.table.plausible.tolist() == [True, True, False, False]
    assert clips.read().mean((1, 2, 3, 4)) == pytest.approx(EXPECTED["pixels"], abs=0.01)


def test_a_probe_scores_stored_activations_and_todays(model, clips):
    probe = physnb.load_probe(STORED / "probe.safetensors")
    stored = physnb.open_activations(STORED / "activations.zarr")
    assert (probe.t, probe.block, len(probe.scenes)) == (0.5, 6, 5)
    assert stored.path.values.tolist() == clips.table.path.tolist() and stored.shape == (4, 1, 8, 128)
    for acts in (stored, physnb.activations(model, clips, 2, t=0.5)):
        assert probe.surprise(acts).values == pytest.approx(EXPECTED["surprise"], abs=0.01)


def test_a_cache_still_answers(model, clips, cache):
    shutil.copytree(STORED / "cache", cache)
    with calls(model) as sizes:
        found = physnb.activations(model, clips[:1], 2, t=0.5)
    assert sizes == []
    np.testing.assert_array_equal(found, physnb.open_activations(STORED / "activations.zarr")[:1])


def test_captions_keep_every_field():
    (caption,) = lang.load_captions(STORED / "captions.jsonl")
    assert [caption.source, caption.prompt, caption.negative] == EXPECTED["caption"]


def test_an_adapter_changes_the_model_as_it_did(clips):
    tuned = physnb.load_backbone("mini-wan", lora=STORED / "adapter.safetensors", device="cpu")
    found = physnb.activations(tuned, clips[:1], 2, t=0.5).values[0, 0, -1, :8]
    assert found == pytest.approx(EXPECTED["tuned"], abs=0.01)


def test_a_student_answers_as_it_did(monkeypatch):
    monkeypatch.chdir(STORED)  # it names its base model by a relative path
    found = [lang.load_model(name, device="cpu").choose("a", ["a", "ball"])["a"] for name in ("base", "student")]
    assert found == pytest.approx(EXPECTED["student"], abs=0.002)


def test_a_sweeps_tables_keep_their_types():
    assert sweeps._read(STORED / "sweep")["scores"].values.tolist() == [["007", 0.5]]


def test_a_later_format_is_refused_by_its_number(tmp_path):
    later = shutil.copytree(STORED, tmp_path / "later")
    zarr.open_group(later / "activations.zarr").attrs["physnb_format"] = 2
    for file, key in (("probe", "physnb_probe"), ("adapter", "physnb_lora")):
        about = json.loads(safe_open(file := later / f"{file}.safetensors", "numpy").metadata()[key]) | {"format": 2}
        save_file({name: one.copy() for name, one in load_file(file).items()}, file, {key: json.dumps(about)})
    for file in ("captions.jsonl", "dataset/clips.jsonl", "student/physnb_student.json"):
        (later / file).write_text(re.sub(r'"format": ?1', '"format": 2', (later / file).read_text()))
    for opening in (
        lambda: physnb.open_activations(later / "activations.zarr"),
        lambda: physnb.load_probe(later / "probe.safetensors"),
        lambda: physnb.load_backbone("mini-wan", lora=later / "adapter.safetensors"),
        lambda: physnb.load_clips("voe", root=later / "dataset"),
        lambda: lang.load_captions(later / "captions.jsonl"),
        lambda: lang.load_model(later / "student"),
    ):
        with pytest.raises(ValueError, match=r"format"):
            opening()
