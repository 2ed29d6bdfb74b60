import subprocess
import sys

import diffusers
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny import GENERATORS

import physnb
from physnb import lang
from physnb.lang import tuning

HOW = {"steps": 6, "batch": 4, "rank": 2, "alpha": 6, "lr": 0.02}


def training(model):
    videos = np.random.default_rng(0).integers(256, size=(6, model.frames, model.size, model.size, 3), dtype=np.uint8)
    return physnb.Clips.from_arrays(videos, caption=["a ball falls", "a ring floats"] * 3)


def velocity(model):
    x = torch.randn(1, model.channels, *model.extents(), generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return model.velocity(x, 0.6, model.embed("a ball falls"))


@pytest.mark.parametrize("kind", GENERATORS)
def test_the_stock_loader_gives_the_model_that_was_trained(folder_of, kind, tmp_path, monkeypatch):
    model, path, trained = physnb.load_backbone(folder_of(kind), device="cpu"), tmp_path / "lora.safetensors", []
    before, settings, save = velocity(model), model.settings(), tuning._save
    monkeypatch.setattr(tuning, "_save", lambda *given: (trained.append(velocity(model)), save(*given)))
    lang.tune(model, training(model), path, **HOW)
    assert model.settings() == settings and torch.equal(velocity(model), before)
    assert {name.split(".lora_")[0].split(".", 4)[4] for name in load_file(path)} == set(model.lora_targets)
    stock = diffusers.DiffusionPipeline.from_pretrained(folder_of(kind))
    stock.load_lora_weights(path)
    for options in ({"transformer": stock.transformer}, {"lora": path}):
        found = velocity(physnb.load_backbone(folder_of(kind), device="cpu", **options))
        torch.testing.assert_close(found, trained[0], atol=1e-4, rtol=1e-4)
    assert (trained[0] - before).abs().max() > 0.01


@pytest.mark.parametrize("kind", [*GENERATORS, "cosmos3"])
def test_recomputing_the_blocks_trains_the_same_adapter(folder_of, kind, tmp_path, monkeypatch):
    model, paths = physnb.load_backbone(folder_of(kind), device="cpu"), [tmp_path / f"{n}.safetensors" for n in "ab"]
    for path, width in zip(paths, (10**6, 1), strict=True):
        monkeypatch.setenv("PHYSNB_CACHE", str(path.with_suffix("")))
        monkeypatch.setattr(tuning, "RECOMPUTED_FROM", width)
        lang.tune(model, training(model), path, **HOW | {"steps": 2})
    first, second = (velocity(physnb.load_backbone(folder_of(kind), device="cpu", lora=path)) for path in paths)
    torch.testing.assert_close(first, second, atol=5e-3, rtol=0)


def test_an_interrupted_run_resumes_to_the_same_adapter_without_encoding_again(tiny, tmp_path, monkeypatch):
    clips, calls = training(tiny), []
    whole = lang.tune(tiny, clips, tmp_path / "whole.safetensors", **HOW)
    monkeypatch.setenv("PHYSNB_CACHE", str(tmp_path / "other"))

    def interrupt(*_):
        calls.append(1)
        if len(calls) == 8:
            raise KeyboardInterrupt

    with tiny.transformer.register_forward_pre_hook(interrupt):
        with pytest.raises(KeyboardInterrupt):
            lang.tune(tiny, clips, tmp_path / "resumed.safetensors", **HOW)
        monkeypatch.setattr(tiny, "encode", None)
        resumed = lang.tune(tiny, clips, tmp_path / "resumed.safetensors", **HOW)
    assert len(calls) < 8 + 2 * HOW["steps"] and np.allclose(resumed.loss, whole.loss)
    torch.testing.assert_close(*(load_file(tmp_path / f"{name}.safetensors") for name in ("whole", "resumed")))


def test_two_processes_under_the_launcher_train_one_adapter(tiny_folder, tiny, tmp_path):
    np.save(tmp_path / "videos.npy", training(tiny).read())
    (script := tmp_path / "tune.py").write_text(f"""
import os, numpy, physnb
from physnb.lang import tuning
from safetensors.torch import save_file
def fit(recipe, objective, *given, fit=tuning.Recipe.fit):
    log = fit(recipe, objective, *given)
    own = {{name: one.data for name, one in objective.named_parameters() if one.requires_grad}}
    save_file(own, os.environ["RANK"] + "-of-" + str(tuning.process().num_processes))
    return log
tuning.Recipe.fit = fit
clips = physnb.Clips.from_arrays(numpy.load("videos.npy"), caption="a ball falls")
physnb.lang.tune(physnb.load_backbone({str(tiny_folder)!r}, device="cpu"), clips, "lora.safetensors", **{HOW})
""")
    launcher = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2".split()
    subprocess.run([sys.executable, *launcher, script], cwd=tmp_path, check=True, timeout=600)
    torch.testing.assert_close(load_file(tmp_path / "0-of-2"), load_file(tmp_path / "1-of-2"))
    tuned = physnb.load_backbone(tiny_folder, device="cpu", lora=tmp_path / "lora.safetensors")
    assert (velocity(tuned) - velocity(tiny)).abs().max() > 0.01


def test_another_models_adapter_is_named(tiny, folder_of, tmp_path):
    lang.tune(tiny, training(tiny), tmp_path / "lora.safetensors", steps=1, batch=1)
    for name in (folder_of("ltx"), "mini-wan"):
        with pytest.raises(ValueError, match="another model's LoRA"):
            physnb.load_backbone(name, lora=tmp_path / "lora.safetensors")


def test_bad_input_is_refused_and_no_file_is_lost(tiny, tmp_path):
    clips, theirs, new = training(tiny), tmp_path / "theirs.safetensors", tmp_path / "new.safetensors"
    theirs.write_text("theirs")
    for given, options, message in [
        ((clips, theirs), {}, "be new or an earlier result"),
        ((physnb.Clips.from_arrays(clips.read()), new), {}, "Give captions"),
        ((clips, new, ["one"]), {}, "1 captions for 6 videos"),
        ((physnb.Clips.from_arrays(clips.read(), caption="a", plausible=False), new), {}, "labelled implausible"),
        ((clips, new), {"rank": 0}, "rank must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            lang.tune(tiny, *given, **options)
    assert theirs.read_text() == "theirs" and not new.exists()
