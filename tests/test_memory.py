"""Run as a script, this records, saves and probes activations of InfLevel's size, and prints its peak memory in GB."""

import os
import resource
import subprocess
import sys

import numpy as np
import pytest
import torch

import physnb
from physnb.backbones.base import Generator


class Noise(torch.nn.Module):
    def forward(self, x):
        return torch.randn(len(x), 1, 1536)


class AsWideAsWan(Generator):
    """Thirty blocks of width 1,536 that compute nothing."""

    blocks, width, frames, size, prompt = [Noise() for _ in range(30)], 1536, 1, 1, ""
    check_shape = token_grid = self_attention = text_settings = _encode = _decode = _embed = None

    def settings(self):
        return {}

    def batch_size(self, latents=None):
        return 16

    def grid(self, steps):
        return np.linspace(1, 0, steps + 1).tolist()

    def encode(self, videos):
        return torch.zeros(len(videos), 1)

    def embed(self, prompt):
        return torch.zeros(1)

    def velocity(self, x, sigma, text):
        for block in self.blocks:
            block(x)
        return x


@pytest.mark.skipif(not os.environ.get("PHYSNB_FULL_SIZE"), reason="needs minutes and 35 GB of disk")
def test_activations_of_inflevels_size_are_written_and_probed_within_4_gb(tmp_path):
    done = subprocess.run([sys.executable, __file__, tmp_path / "acts"], check=True, stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    assert float(done.stdout) < 4


if __name__ == "__main__":
    rows = np.arange(5500)
    labels = {"plausible": rows % 2 == 0, "scene": rows // 12, "category": np.digitize(rows, [2364, 4596])}
    clips = physnb.Clips.from_arrays((rows[:, None] >> [0, 8, 16]).astype(np.uint8).reshape(-1, 1, 1, 1, 3), **labels)
    physnb.save_activations(physnb.activations(AsWideAsWan(), clips, steps=10), sys.argv[1])
    acts = physnb.open_activations(sys.argv[1])
    assert acts.shape == (5500, 11, 30, 1536)
    # Cells are read and fitted one by one, or a slab at a time, so a few of them show the peak of all.
    assert len(physnb.probe_grid(acts.sel(t=[0.5], block=[0, 29]))) == 3 * 2 * 20
    assert len(physnb.probe_grid(acts.sel(t=[0.5]), 1, protocol="released")) == 3 * 30
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024))
