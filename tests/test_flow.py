import numpy as np
import pytest
import torch
from diffusers import LTXImageToVideoPipeline
from helpers import calls, hooks_left, stock_latents

import physnb
from physnb.mini.train import GENERATORS


@pytest.mark.parametrize("name", GENERATORS)
def test_a_shipped_model_generates_as_its_stock_pipeline_does(name):
    model, prompts = physnb.load_backbone(name, device="cpu"), ["A rubber ball is thrown to the left."] * 16
    noise = torch.randn(16, model.channels, *model.extents())
    stock = stock_latents(model, noise, 4, prompt=prompts, guidance_scale=1)
    torch.testing.assert_close(physnb.generate(model, noise, 4, prompt=prompts[0]), stock, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", GENERATORS)
def test_a_round_trip_reconstructs_and_improves_with_steps_and_with_heun(name):
    model = physnb.load_backbone(name, device="cpu")
    latents = model.encode(physnb.load_clips("parabolas", scenes=2).read())

    def error(*how):
        return (physnb.generate(model, physnb.invert(model, latents, *how), *how) - latents).square().mean().sqrt()

    heun, fine = error(40, "heun"), 160 if name == "mini-ltx" else 40  # at 40 Euler steps, mini-ltx has gained little
    assert heun < error(fine, "euler") < 0.7 * error(10, "euler")
    if name == "mini-cogvideox":  # at 40 steps, its first one leaps from sigma 0 to 0.21
        heun = error(100, "heun")
    assert heun < 0.02 * latents.std()


def test_a_path_can_be_run_in_parts_and_watched(tiny, noise):
    steps = []
    whole = physnb.invert(tiny, noise, 4, "heun", callback=steps.append)
    half = physnb.invert(tiny, noise, 4, "heun", stop=0.5)
    assert [step.t for step in steps] == [0.75, 0.5, 0.25, 0]
    assert steps[1].sigma == pytest.approx(0.75, abs=1e-3)
    assert torch.equal(steps[1].x, half)
    assert torch.equal(physnb.invert(tiny, half, 4, "heun", start=0.5), whole)


def test_guidance_1_costs_one_call_a_step(tiny, noise):
    with calls(tiny) as sizes:
        physnb.generate(tiny, noise, 5, prompt="a ball")
    assert sizes == [3] * 5


def test_corruption_depends_on_clip_and_seed_but_not_on_batch(tiny, noise):
    def run(x, **edit):
        return physnb.generate(tiny, x, 4, edits=[physnb.Corrupt(block=1, **edit)])

    clean, corrupted = physnb.generate(tiny, noise, 4), run(noise)
    assert torch.equal(run(noise, alpha=0), clean)
    assert (corrupted - clean).abs().mean() > 0.01
    assert (run(noise, seed=1) - corrupted).abs().mean() > 0.01
    torch.testing.assert_close(run(noise[2:]), corrupted[2:], atol=1e-5, rtol=0)
    torch.testing.assert_close(run(noise + 1e-6), corrupted, atol=1e-4, rtol=0)
    assert hooks_left(tiny) == 0


def test_names_decide_the_corruption(tiny, noise):
    a, b, c = physnb.generate(tiny, noise[[0, 0, 0]], 4, edits=[physnb.Corrupt(1)], names=["a", "b", "a"])
    torch.testing.assert_close(a, c)
    assert (a - b).abs().mean() > 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "steps must be"),
        ({"steps": 2.5}, "steps must be"),
        ({"integrator": "rk4"}, "euler, heun"),
        ({"steps": 4, "stop": 0.3}, "not on the grid"),
        ({"start": 1, "stop": 0}, "wrong way"),
        ({"negative": "floats"}, "guidance=1"),
        ({"prompt": ["one", "two"]}, "2 prompts for 3 clips"),
        ({"edits": [physnb.Corrupt(3)]}, "0 to 2"),
    ],
)
def test_bad_options_are_named(tiny, noise, options, message):
    with pytest.raises(ValueError, match=message):
        physnb.generate(tiny, noise, **options)


def test_ltx_continues_a_first_frame_as_the_stock_pipeline_does(folder_of):
    model, stock = (
        physnb.load_backbone(folder_of("ltx"), device="cpu"),
        LTXImageToVideoPipeline.from_pretrained(folder_of("ltx")),
    )
    picture, noise = (
        np.random.default_rng(0).integers(256, size=(1, 64, 64, 3), dtype=np.uint8),
        torch.randn(1, 4, 2, 2, 2),
    )
    start = torch.cat([model.encode(picture[:, None]), noise[:, :, 1:]], dim=2).flatten(2).transpose(1, 2)
    shape = {"height": 64, "width": 64, "num_frames": 9, "frame_rate": 12}
    expected = stock(
        None, "a ball", latents=start, num_inference_steps=3, guidance_scale=1, output_type="latent", **shape
    )
    found = physnb.generate(model, noise, 3, prompt="a ball", first_frames=picture)
    torch.testing.assert_close(found.flatten(2).transpose(1, 2), expected.frames, atol=1e-4, rtol=1e-4)


def test_steering_moves_one_blocks_features_along_the_direction(tiny, clips):
    direction = np.random.default_rng(0).normal(size=tiny.width)
    plain, little, much = (
        physnb.activations(tiny, clips[:1], 2, t=1, edits=[physnb.Steer(1, direction, alpha)]).values[0, 0]
        for alpha in (0, 0.1, 0.2)
    )
    assert np.array_equal(plain[0], much[0]) and np.corrcoef(much[1] - plain[1], direction)[0, 1] > 0.999
    np.testing.assert_allclose(much[1] - plain[1], 2 * (little[1] - plain[1]), atol=1e-5)
    with pytest.raises(ValueError, match="direction has 3 channels"):
        physnb.activations(tiny, clips[:1], 2, edits=[physnb.Steer(1, direction[:3])])
