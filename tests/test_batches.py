from contextlib import contextmanager

import numpy as np
import pytest
import torch
from helpers import calls, hooks_left

import physnb
from physnb import batches


@contextmanager
def room_for(count, layer):
    """Memory runs out part of the way through the network, after earlier blocks have been recorded."""

    def allocate(_, inputs):
        if len(inputs[0]) > count:
            torch.empty(2**60, dtype=torch.uint8)

    with layer.register_forward_pre_hook(allocate):
        yield


@pytest.mark.parametrize("integrator", ["euler", "heun", "multistep"])
def test_running_out_of_memory_halves_the_batch_and_changes_nothing(tiny, clips, integrator):
    def features():
        return physnb.activations(tiny, clips[:7], 4, integrator, edits=[physnb.Corrupt(0)], cache=False).values

    expected = features()
    with room_for(2, tiny.blocks[1]), calls(tiny) as sizes:
        found = features()
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert set(sizes) == {1} and hooks_left(tiny) == 0  # 7, 3, 1


def test_generation_and_the_vae_halve_too(tiny, noise):
    expected = tiny.decode(physnb.generate(tiny, noise, 3))
    with room_for(1, tiny.blocks[1]), room_for(1, tiny.vae.decoder):
        found = tiny.decode(physnb.generate(tiny, noise, 3))
    assert np.abs(found.astype(int) - expected).max() <= 1


def test_an_encoder_halves(folder_of, clips):
    model = physnb.load_backbone(folder_of("videomae"), device="cpu")
    expected = physnb.activations(model, clips[:4], cache=False).values
    with room_for(2, model.blocks[1]):
        np.testing.assert_allclose(physnb.activations(model, clips[:4], cache=False).values, expected, atol=1e-4)


def test_one_clip_too_large_is_a_clear_error(tiny, clips):
    with room_for(0, tiny.blocks[1]), pytest.raises(MemoryError, match="Even one clip"):
        physnb.activations(tiny, clips[:2], 2)
    assert hooks_left(tiny) == 0


def test_a_batch_starts_no_larger_than_free_memory_allows(tiny, noise, monkeypatch):
    monkeypatch.setattr(batches, "free_bytes", lambda _: 250 * tiny.tokens(noise.shape) * tiny.width)
    with calls(tiny) as sizes:
        physnb.generate(tiny, noise, 1)
    assert sizes == [2, 1]
