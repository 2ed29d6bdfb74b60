import os

import numpy as np
import pytest

import physnb
from physnb.published import PUBLISHED
from physnb.speed import FULL_SIZE
from physnb.speed.full_size import write_folder

VAES = {"wan-1.3b": 126_892_531, "cogvideox-2b": 215_583_907, "ltx-2b": 419_193_649}


@pytest.mark.skipif(not os.environ.get("PHYSNB_FULL_SIZE"), reason="needs minutes and 16 GB; set PHYSNB_FULL_SIZE=1")
@pytest.mark.parametrize("name", FULL_SIZE)
def test_a_folder_of_the_published_size_runs(tmp_path, clips, name):
    """A GPU gets the paper's shape, and a CPU nine frames."""
    model, published = physnb.load_backbone(write_folder(name, tmp_path / name)), PUBLISHED[name]
    assert (model.transformer.num_parameters(), model.vae.num_parameters()) == (published.parameters, VAES[name])
    assert (model.frames, model.size, model.tokens()) == (published.frames, 256, published.tokens)
    if model.device.type == "cpu":
        model.frames = 9
    acts = physnb.activations(model, clips[:1], steps=2)
    assert acts.shape == (1, 3, published.blocks, published.width)
    assert np.isfinite(acts).all()
