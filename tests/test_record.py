import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import calls, hooks_left, write_video

import physnb
from physnb.hooks import pooled


def entries(cache):
    return sorted(path for path in cache.glob("*/features/*/*") if not path.name.startswith("."))


@pytest.mark.parametrize("integrator", ["euler", "heun"])
def test_features_are_the_stock_blocks_token_means_on_the_path(tiny, clips, integrator):
    acts = physnb.activations(tiny, clips[:3], 4, integrator, t=[1, 0.5, 0])
    assert acts.dims == ("clip", "t", "block", "channel")
    assert acts.t.values.tolist() == [0, 0.5, 1]
    assert acts.sigma.values == pytest.approx([1, 0.75, 0], abs=1e-3)
    assert acts.plausible.values.tolist() == [True, True, False]
    latents = tiny.encode(clips[:3].read(tiny.frames, tiny.size))
    for level in acts.transpose("t", ...):
        x, outputs = physnb.invert(tiny, latents, 4, integrator, stop=float(level.t)), []
        with tiny.blocks[1].register_forward_hook(lambda *call, outputs=outputs: outputs.append(call[2])):
            tiny.transformer(x, torch.full((3,), 1000 * float(level.sigma)), tiny.embed([""] * 3))
        np.testing.assert_allclose(level.sel(block=1), outputs[0].mean(1), atol=1e-5)


def test_default_levels_and_early_stop(tiny, clips):
    assert physnb.activations(tiny, clips[:1], 20).t.values == pytest.approx(np.linspace(0, 1, 11))
    assert physnb.activations(tiny, clips[:1], 4).t.values.tolist() == [0, 0.25, 0.5, 0.75, 1]
    with calls(tiny) as sizes:
        physnb.activations(tiny, clips[:2], 10, t=[0.7])
    assert sizes == [2] * 4


def test_pooling_is_fp32_under_bf16(tiny_folder, clips):
    model = physnb.load_backbone(tiny_folder, dtype=torch.bfloat16, device="cpu")
    assert model.transformer.scale_shift_table.dtype == model.vae.dtype == torch.float32
    with pooled(model.blocks) as means:
        physnb.invert(model, model.encode(clips[:1].read(5, 32)), 1)
    assert {mean.dtype for block in means for mean in block} == {torch.float32}


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_no_hook_survives_an_exception(tiny, clips, error):
    def fail(*_):
        raise error

    with tiny.blocks[2].register_forward_hook(fail), pytest.raises(error):
        physnb.activations(tiny, clips[:2], 2, edits=[physnb.Corrupt(0)])
    assert hooks_left(tiny) == 0


def test_only_new_clips_are_computed(tiny, clips):
    first = physnb.activations(tiny, clips[:6], 2)
    with calls(tiny) as sizes:
        again = physnb.activations(tiny, clips[:6], 2)
        part = physnb.activations(tiny, clips[5::-1], 2, t=0.5)
    assert sizes == []
    assert again.identical(first)
    np.testing.assert_array_equal(part, first.sel(t=[0.5])[::-1])
    with calls(tiny) as sizes:
        physnb.activations(tiny, clips[:16], 2)
    assert sizes == [10] * 3


def test_cache_false_neither_reads_nor_writes(tiny, clips, cache):
    physnb.activations(tiny, clips[:1], 2)
    with calls(tiny) as sizes:
        physnb.activations(tiny, clips[:2], 2, cache=False)
    assert sizes == [2] * 3
    assert len(entries(cache)) == 1


@pytest.mark.parametrize(
    ("loading", "options"),
    [
        ({}, {"steps": 4}),
        ({}, {"integrator": "heun"}),
        ({}, {"prompt": "a ball"}),
        ({}, {"edits": [physnb.Corrupt(0)]}),
        ({}, {"t": 0}),
        ({"frames": 9}, {}),
        ({"size": 48}, {}),
        ({"dtype": torch.bfloat16}, {}),
        ({"random_weights": 0}, {}),
    ],
    ids=str,
)
def test_every_setting_is_in_the_key(tiny, clips, loading, options):
    base = physnb.activations(tiny, clips[:1], steps=2, t=0.5)
    model, options = physnb.load_backbone(tiny.source, device="cpu", **loading), {"steps": 2, "t": 0.5} | options
    changed = physnb.activations(model, clips[:1], **options)
    assert not np.array_equal(changed, base)
    np.testing.assert_array_equal(changed, physnb.activations(model, clips[:1], cache=False, **options))


@pytest.mark.parametrize("part", ["transformer", "vae"])
def test_weights_changed_in_place_miss_the_cache(tiny, clips, part):
    before = physnb.activations(tiny, clips[:1], 2)
    for weight in getattr(tiny, part).parameters():
        weight.data *= 1.1
    assert not np.allclose(physnb.activations(tiny, clips[:1], 2), before)


def test_the_key_follows_a_files_content_and_not_its_name(tiny, clips, tmp_path):
    videos = clips[:2].read()
    first = physnb.activations(tiny, physnb.load_clips(write_video(tmp_path / "a.mkv", videos[0])), 2)
    np.testing.assert_array_equal(first, physnb.activations(tiny, clips[:1], 2))
    with calls(tiny) as sizes:
        physnb.activations(tiny, physnb.load_clips((tmp_path / "a.mkv").rename(tmp_path / "b.mkv")), 2)
    assert sizes == []
    second = physnb.activations(tiny, physnb.load_clips(write_video(tmp_path / "b.mkv", videos[1])), 2)
    assert not np.array_equal(first, second)


def test_a_damaged_entry_is_recomputed(tiny, clips, cache):
    first = physnb.activations(tiny, clips[:4], 2)
    a, b, c, d = entries(cache)
    a.write_bytes(a.read_bytes()[:-9])
    b.write_bytes(b"")
    c.write_bytes(d.read_bytes())
    with calls(tiny) as sizes:
        again = physnb.activations(tiny, clips[:4], 2)
    assert sizes == [3] * 3
    np.testing.assert_allclose(again, first, atol=1e-5)


WORKER = """
import os, signal, sys, physnb
model, calls = physnb.load_backbone(sys.argv[1], device="cpu"), []
def count(*_):
    calls.append(1)
    if len(calls) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
model.transformer.register_forward_hook(count)
physnb.activations(model, physnb.load_clips("voe", scenes=2), 2, batch_size=4)
"""


def worker(model, killed_at_call=0):
    command = [sys.executable, "-c", WORKER, model.source, str(killed_at_call)]
    return subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"})


def test_a_killed_run_resumes_with_the_same_numbers(tiny, clips):
    assert worker(tiny, killed_at_call=8).wait() == -signal.SIGKILL
    with calls(tiny) as sizes:
        resumed = physnb.activations(tiny, clips, 2, batch_size=4)
    assert sum(sizes) == (len(clips) - 8) * 3
    np.testing.assert_allclose(resumed, physnb.activations(tiny, clips, 2, cache=False), atol=1e-5)


def test_two_processes_share_a_cache(tiny, clips):
    assert [process.wait() for process in [worker(tiny), worker(tiny)]] == [0, 0]
    with calls(tiny) as sizes:
        shared = physnb.activations(tiny, clips, 2)
    assert sizes == []
    np.testing.assert_allclose(shared, physnb.activations(tiny, clips, 2, cache=False), atol=1e-5)


def test_unreadable_clips_are_all_named_before_any_work(tiny, clips, tmp_path):
    write_video(tmp_path / "videos" / "a.mkv", clips[:1].read()[0])
    (tmp_path / "videos" / "empty.mp4").write_bytes(b"")
    (tmp_path / "videos" / "text.mp4").write_text("not a video")
    with calls(tiny) as sizes, pytest.raises(ValueError, match=r"(?s)empty\.mp4.*text\.mp4"):
        physnb.activations(tiny, physnb.load_clips(tmp_path / "videos"), 2, batch_size=1)
    assert sizes == []


def test_features_that_are_not_finite_stop_the_run_and_are_not_kept(tiny, clips, cache):
    tiny.blocks[1].scale_shift_table.data[:] = torch.nan
    with pytest.raises(ValueError, match="permanence-000/1"):
        physnb.activations(tiny, clips[:1], 2)
    assert entries(cache) == []


@pytest.mark.parametrize(
    ("options", "message"), [({"t": 0.25}, "not on the grid"), ({"t": []}, "no level"), ({"prompt": ["a"]}, "label")]
)
def test_bad_options_are_named(tiny, clips, options, message):
    with pytest.raises(ValueError, match=message):
        physnb.activations(tiny, clips[:1], 10, **options)


def test_vae_latents_are_a_backbone_with_one_level_and_one_block(tiny, clips):
    acts = physnb.activations(tiny.vae_latents, clips[:2])
    assert acts.shape == (2, 1, 1, 4)
    np.testing.assert_allclose(acts[:, 0, 0], tiny.encode(clips[:2].read(5, 32)).mean((2, 3, 4)), atol=1e-6)


def test_real_videos_get_a_surprise(samples):
    model, real = physnb.load_backbone("mini-wan"), physnb.load_clips(samples / "labels.csv")
    probe = physnb.fit_probe(physnb.activations(model, physnb.load_clips("voe", scenes=1), 4, t=0.5))
    surprise = probe.surprise(physnb.activations(model, real, 4, t=0.5))
    assert np.isfinite(surprise).all()
    assert len(set(surprise.values)) == len(real) == 20


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_is_chosen_with_bf16_and_agrees_with_the_cpu(tiny, clips):
    model = physnb.load_backbone(tiny.source)
    assert (model.device.type, model.dtype) == ("cuda", torch.bfloat16)
    np.testing.assert_allclose(*(physnb.activations(one, clips[:4], 4) for one in (model, tiny)), atol=0.1)
