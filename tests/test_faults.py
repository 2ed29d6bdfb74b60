"""Kills, full and read-only disks, a missing network and interrupts."""

import errno
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import calls, hooks_left, quadruplets
from safetensors.torch import load_file
from scripted import obliging

import physnb
from physnb import lang
from physnb.lang.captions import NEGATIVE, Reasoning, assemble
from physnb.mini import loop
from physnb.record import along_path

resource = pytest.importorskip("resource")
TUNING = {"steps": 6, "batch": 2, "rank": 2, "lr": 0.02}


def started(script, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], **options)


def test_a_kill_while_a_checkpoint_is_written_loses_only_its_steps(tiny, tmp_path, monkeypatch):
    script = f"""
import os, pathlib, sys, physnb
write, saves = pathlib.Path.write_bytes, []
def half(path, content):
    saves.extend([path] * (path.parent.name == "tuning"))
    write(path, content[: len(content) // 2 if len(saves) == 4 else None])
    len(saves) == 4 and os.kill(os.getpid(), 9)
pathlib.Path.write_bytes = half
clips = physnb.load_clips("parabolas", scenes=4)
physnb.lang.tune(physnb.load_backbone(sys.argv[1], device="cpu"), clips, sys.argv[2], ["a"] * 4, **{TUNING})
"""
    resumed, whole = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    clips = physnb.load_clips("parabolas", scenes=4)
    assert started(script, tiny.source, resumed).wait() == -signal.SIGKILL and not resumed.exists()
    saves, save = [], loop._save
    monkeypatch.setattr(loop, "_save", lambda *given: (saves.append(1), save(*given)))
    lang.tune(tiny, clips, resumed, ["a"] * 4, **TUNING)
    assert len(saves) == 3
    monkeypatch.setenv("PHYSNB_CACHE", str(tmp_path / "empty"))
    lang.tune(tiny, clips, whole, ["a"] * 4, **TUNING)
    torch.testing.assert_close(load_file(resumed), load_file(whole), atol=1e-3, rtol=0)


def test_a_kill_while_captioning_repeats_only_the_call_in_flight(server, remote, clips):
    def script(body):
        if len(server.requests) == 10:
            process.kill()
        return obliging(body)

    server.script = script
    process = started(
        "import sys, physnb; model = physnb.lang.load_model('scripted', url=sys.argv[1], concurrency=1)\n"
        "physnb.lang.caption(physnb.load_clips('voe', scenes=2)[:2], model)",
        server.url,
    )
    assert process.wait() == -signal.SIGKILL
    assert len(lang.caption(clips[:2], remote)) == 2
    assert (remote.usage["cached"], remote.usage["calls"]) == (9, 5)


@contextmanager
def full_disk():
    """The system itself refuses any write past a file's first 64 bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("kind", ["activations", "probe", "captions", "video", "table", "adapter"])
def test_a_full_disk_is_named_and_spares_the_earlier_file(kind, tiny, tmp_path):
    acts, path = quadruplets(np.random.default_rng(0), 5), tmp_path / "out" / "result.safetensors"
    caption = assemble("", dict.fromkeys(("base", *Reasoning.model_fields, NEGATIVE), "It falls."))
    save = {
        "activations": lambda: physnb.save_activations(acts, path),
        "probe": lambda: physnb.fit_probe(acts).save(path),
        "captions": lambda: lang.save_captions([caption], path),
        "video": lambda: physnb.write_video(path, np.zeros((2, 16, 16, 3), np.uint8)),
        "table": lambda: physnb.write_table(path, acts.to_dataframe()),
        "adapter": lambda: lang.tune(tiny, physnb.load_clips("parabolas", scenes=2), path, ["a"] * 2, **TUNING),
    }[kind]
    save()
    before = contents(path.parent)
    with pytest.raises(OSError, match=r"result\.safetensors cannot be written: File too large"), full_disk():
        save()
    assert contents(path.parent) == before


def test_a_full_cache_stops_a_run_that_later_resumes(tiny, clips, cache):
    physnb.activations(tiny, clips[:2], 2)
    with pytest.raises(OSError, match=r"The cache in .* cannot be written.*PHYSNB_CACHE"), full_disk():
        physnb.activations(tiny, clips[:4], 2)
    with calls(tiny) as sizes:
        physnb.activations(tiny, clips[:4], 2)
    assert sizes == [2] * 3 and not list(cache.rglob("*.tmp"))


def test_a_read_only_cache_is_read_and_can_be_done_without(tiny, clips, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    expected, embedded, embed = physnb.activations(tiny, clips[:2], 2), [], tiny._embed
    for owner, name in ((Path, "write_bytes"), (os, "utime")):  # since permissions do not bind root
        monkeypatch.setattr(owner, name, refuse)
    monkeypatch.setattr(tiny, "_embed", lambda prompts: embedded.append(prompts) or embed(prompts))
    np.testing.assert_array_equal(physnb.activations(tiny, clips[:2], 2), expected)
    with pytest.raises(OSError, match=r"Read-only file system.*PHYSNB_CACHE"):
        physnb.activations(tiny, clips[:3], 2)
    physnb.activations(tiny, clips[:3], 2, prompt="a ball", cache=False, batch_size=1)
    assert embedded == [["a ball"]]


def test_without_a_network_a_hub_model_is_an_error_that_says_so(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        options = {"env": os.environ | nowhere, "stderr": subprocess.PIPE, "text": True}
        _, said = started("import physnb; physnb.load_backbone('wan-1.3b')", **options).communicate()
    assert "the hub did not supply it" in said and "connection" in said.rpartition("OSError")[2].lower()


def interrupted(work, at):
    """Interrupt `work` at the `at`th line that it runs of the code that sets and removes hooks. Returns the count."""
    count, watched = 0, ("hooks.py", "shortcuts.py", "attention.py", "contextlib.py", "pipeline.py", "ltx.py", "cpu.py")

    def trace(frame, event, _):
        nonlocal count
        if event == "line" and (count := count + 1) == at:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.endswith(watched) else None

    sys.settrace(trace)
    try:
        with suppress(KeyboardInterrupt):
            work()
    finally:
        sys.settrace(None)
    return count


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", ["wan", "ltx"])
def test_an_interrupt_at_any_line_leaves_the_model_as_it_was(folder_of, kind):
    model = physnb.load_backbone(folder_of(kind), device="cpu")
    x, text = torch.randn(1, model.channels, *model.extents()), model.embed(model.prompt)

    def work():
        edited = {"edits": [physnb.Corrupt(1)], "names": ["a"]}
        return along_path(model, x, model.grid(2), [1], text, **edited)

    def processors():
        return [vars(layer).get("processor") for layer in model.transformer.modules()]

    def trials():
        expected, stock = work(), processors()
        for at in np.random.default_rng(0).integers(1, interrupted(work, 0), 150):
            interrupted(work, at)
            assert (hooks_left(model), processors(), torch.is_grad_enabled()) == (0, stock, True)
        assert torch.equal(work(), expected)

    with ThreadPoolExecutor(1) as apart:  # a tracer also interrupts where no signal can, which upsets its thread
        apart.submit(trials).result()
