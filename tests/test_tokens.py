import numpy as np
import pytest
import torch
from helpers import hooks_left
from tiny import GENERATORS
from torch.profiler import ProfilerActivity, profile

import physnb
from physnb import attention


@pytest.fixture(params=GENERATORS)
def model(request, folder_of):
    return physnb.load_backbone(folder_of(request.param), device="cpu", size=64)


@pytest.fixture(scope="module")
def labelled():
    return physnb.load_clips("voe-360", scenes=5)[:20]


@pytest.mark.parametrize("path", [{"integrator": "heun"}, {"timestep": "destination", "prompt": "a ball"}])
def test_the_mean_of_a_clips_evidence_is_its_surprise(model, labelled, path):
    acts = physnb.activations(model, labelled, 4, t=0.5, **path)
    probe = physnb.fit_probe(acts, block=1)
    maps = physnb.token_maps(model, labelled[:3], probe)
    assert maps.evidence.shape == maps.attention.shape == (3, *model.token_grid())
    assert maps.frame.values[[0, -1]].tolist() == [0, model.frames - 1] and list(maps.path) == list(acts.path[:3])
    np.testing.assert_allclose(maps.evidence.mean(["frame", "row", "column"]), probe.surprise(acts)[:3], atol=2e-3)
    assert hooks_left(model) == 0


def test_attention_is_what_the_stock_layer_applies(model, clips, monkeypatch):
    """With the identity for values, torch's own attention returns its weights."""
    stock, weights, count = torch.nn.functional.scaled_dot_product_attention, [], model.tokens()

    def spy(query, key, value, **options):
        weights.append(stock(query, key, torch.eye(key.shape[2]).expand(*key.shape[:2], -1, -1), **options))
        return stock(query, key, value, **options)

    x, layer = model.encode(model.read(clips[:2])), model.self_attention(2)
    x = physnb.invert(model, x, 2, stop=0.5)
    with monkeypatch.context() as patch, torch.no_grad():
        patch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
        with layer.register_forward_hook(lambda *_: kept.append(weights[-1])):
            kept = []
            model.velocity(x, model.grid(2)[1], model.embed(model.prompt))
    expected = kept[0][:, :, -count:, -count:].mean(1).unflatten(2, model.token_grid()).unflatten(1, model.token_grid())

    monkeypatch.setattr(attention, "CHUNK", 100)
    found = physnb.token_maps(model, clips[:2], block=2, steps=2)
    np.testing.assert_allclose(found.attention, expected.mean((1, 2, 3)), atol=1e-6)
    found = physnb.token_maps(model, clips[:2], block=2, steps=2, query=(1, 0, 1))
    np.testing.assert_allclose(found.attention, expected[:, 1, 0, 1], atol=1e-6)
    assert "evidence" not in found


def test_the_token_grid_is_laid_out_as_the_latents_are(model):
    """Before any attention, a change to one latent reaches one token."""
    x, inputs = torch.zeros(2, model.channels, *model.extents()), []
    x[1, :, 1, 0, -1] = 1

    def watch(_block, args, kwargs):
        inputs.append(args[0] if args else kwargs["hidden_states"])

    with model.blocks[0].register_forward_pre_hook(watch, with_kwargs=True), torch.no_grad():
        model.velocity(x, 0.5, model.embed(model.prompt))
    moved = (inputs[0][0] - inputs[0][1]).norm(dim=1).reshape(model.token_grid()) > 1e-5
    assert moved.nonzero().tolist() == [[1, 0, model.token_grid()[2] - 1]]


def test_no_matrix_of_all_tokens_is_held(monkeypatch):
    monkeypatch.setattr(attention, "CHUNK", 2**16)
    query, key = torch.randn(2, 1, 2, 2000, 4)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiled:
        shares = attention.received(query, key)
    assert max(event.self_cpu_memory_usage for event in profiled.events()) <= 4 * 2**16
    assert shares.sum() == pytest.approx(1, abs=1e-4)


def test_bad_requests_are_refused(tiny, tiny_folder, labelled):
    probe = physnb.fit_probe(physnb.activations(tiny, labelled, 2, t=0.5))
    for model, options, message in [
        (tiny, {}, "Give a probe, or a block from 0 to 2"),
        (tiny, {"block": 3}, "block is 3"),
        (tiny, {"block": 0, "t": 0.33, "steps": 2}, "not on the grid"),
        (tiny, {"block": 0, "query": (0, 9, 0)}, r"grid of \(2, 2, 2\)"),
        (tiny, {"probe": probe, "t": 1}, "either the probe or those"),
        (physnb.load_backbone(tiny_folder, random_weights=0), {"probe": probe}, "transformer is"),
    ]:
        with pytest.raises(ValueError, match=message):
            physnb.token_maps(model, labelled[:1], **options)
    with pytest.raises(TypeError, match="need a generator"):
        physnb.token_maps(tiny.vae_latents, labelled, block=0)
