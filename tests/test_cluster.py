"""On a real Ray of two workers. Functions are nested, so that they travel whole as a notebook's do."""

import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch
from helpers import calls

import physnb

needs_two_cores = pytest.mark.skipif(os.cpu_count() < 2, reason="two workers need two cores")


@pytest.fixture(scope="module", autouse=True)
def private_ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        yield
    if "ray" in sys.modules:
        sys.modules["ray"].shutdown()


@pytest.fixture
def spread(tiny_folder, tiny, monkeypatch):
    monkeypatch.setattr(type(tiny), "batch_size", lambda *_: 2)
    return physnb.load_backbone(tiny_folder, device="cpu", workers=2)


@needs_two_cores
def test_workers_give_one_processs_activations_and_fill_its_cache(spread, tiny, clips):
    options = {"steps": 4, "edits": [physnb.Corrupt(1)]}
    found = physnb.activations(spread, clips[:7], **options)
    with calls(tiny) as sizes:
        assert (physnb.activations(tiny, clips[:7], **options) == found).all()
    assert sizes == []
    np.testing.assert_allclose(found, physnb.activations(tiny, clips[:7], cache=False, **options), atol=1e-5)


@needs_two_cores
def test_workers_generate_as_one_process_does(spread, tiny, noise):
    options = {"prompt": ["a", "a ball", "ball"], "negative": "a", "guidance": 2, "edits": [physnb.Corrupt(0)]}
    torch.testing.assert_close(*(physnb.generate(model, noise, 3, **options) for model in (spread, tiny)))


@needs_two_cores
def test_a_sweep_runs_on_both_workers_and_one_killed_loses_nothing(spread, tiny, clips, tmp_path):
    def sweep(model, clips, row, mark):
        if row[0] == 8 and not os.path.exists(mark):
            os.mkdir(mark)
            os.kill(os.getpid(), signal.SIGKILL)
        acts = physnb.activations(model, clips, 2, edits=[physnb.Corrupt(1)], cache=False)
        return {"features": acts.values, "process": [os.getpid()] * len(clips)}

    found = physnb.resumable(sweep, spread, clips[:16], np.arange(16), mark=str(tmp_path / "killed"))
    assert (tmp_path / "killed").exists() and len(set(found["process"]) - {os.getpid()}) >= 2
    expected = physnb.activations(tiny, clips[:16], 2, edits=[physnb.Corrupt(1)], cache=False)
    np.testing.assert_allclose(found["features"], expected, atol=1e-5)


@needs_two_cores
def test_the_private_ray_uses_loopback_alone_and_runs_no_statistics_server(spread, noise):
    physnb.generate(spread, noise, 1)
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    family = [one for one in family if one.status() != psutil.STATUS_ZOMBIE]
    sockets = [socket for one in family[1:] for socket in one.net_connections("inet")]
    addresses = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not [one for one in family if any(part.endswith("dashboard.py") for part in one.cmdline())]


@needs_two_cores
def test_what_workers_would_not_see_is_refused(spread, noise):
    with spread.blocks[0].register_forward_hook(lambda *_: None), pytest.raises(ValueError, match="hooks of yours"):
        physnb.generate(spread, noise, 1)
    spread.transformer.proj_out.weight.data += 1
    with pytest.raises(ValueError, match="changed since it was loaded, in its transformer"):
        physnb.generate(spread, noise, 1)
    spread.workers = 10_000
    with pytest.raises(ValueError, match="workers=10000 needs a CPU for each"):
        physnb.generate(spread, noise, 1)


@pytest.mark.parametrize("workers", [0, -1, 1.5, "2", True])
def test_workers_must_be_a_count(tiny_folder, workers):
    with pytest.raises(ValueError, match="whole number from 1"):
        physnb.load_backbone(tiny_folder, workers=workers)


def test_an_array_of_processes_fills_one_cache_without_ray(tiny, tiny_folder, clips):
    script = (
        "import sys, physnb; clips = physnb.load_clips('voe', scenes=2)[:6][int(sys.argv[2])::2];"
        "physnb.activations(physnb.load_backbone(sys.argv[1], device='cpu'), clips, 2); sys.exit('ray' in sys.modules)"
    )
    tasks = [subprocess.Popen([sys.executable, "-c", script, tiny_folder, task]) for task in "01"]
    assert [task.wait() for task in tasks] == [0, 0]
    with calls(tiny) as sizes:
        physnb.activations(tiny, clips[:6], 2)
    assert sizes == []
