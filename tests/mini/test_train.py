import functools
import json
from pathlib import Path

import pytest
import torch
from diffusers import DiffusionPipeline
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import physnb
from physnb.mini.check import check
from physnb.mini.examples import examples
from physnb.mini.loop import Budget, train
from physnb.mini.models.base import as_pixels
from physnb.mini.models.videomae import MaskedPrediction
from physnb.mini.models.wan import WanAutoencoding, WanDenoising
from physnb.mini.muon import orthogonalize
from physnb.mini.train import ENCODER, GENERATORS, recipe, train_mini
from physnb.names import BACKBONES

RECIPES = [*GENERATORS, ENCODER]
SHIPPED = {name: Path(BACKBONES[name]) for name in RECIPES}


class Line(torch.nn.Module):
    def __init__(self, stop_at=None):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.calls, self.stop_at = torch.nn.Linear(4, 4), 0, stop_at

    def forward(self, x):
        self.calls += 1
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        return (self.layer(x) - 2 * x + 0.01 * torch.randn_like(x)).square().mean()


def test_training_learns_and_a_resumed_run_equals_an_unbroken_one(tmp_path):
    data, budget = [torch.randn(64, 4)], Budget(steps=120, batch=8, lr=0.1, clips=64, warmup=1, checkpoint_every=20)
    log = train(whole := Line(), data, budget, tmp_path / "whole", lambda: 0.0)
    assert log[-1][2] < 0.05 * log[0][2]
    with pytest.raises(KeyboardInterrupt):
        train(Line(stop_at=50), data, budget, tmp_path / "broken", lambda: 0.0)
    train(resumed := Line(), data, budget, tmp_path / "broken", lambda: 0.0)
    assert resumed.calls == 80
    assert torch.equal(resumed.layer.weight, whole.layer.weight)


def test_orthogonalize_evens_out_the_singular_values():
    values = torch.linalg.svdvals(orthogonalize(torch.randn(3, 40, 10) * torch.linspace(0.1, 3, 10)))
    assert values.min() > 0.6 and values.max() < 1.3


def test_the_vae_is_trained_on_what_the_stock_methods_compute():
    objective, pixels = WanAutoencoding(), torch.rand(1, 3, 17, 32, 32) * 2 - 1
    latents = objective.vae.encode(pixels).latent_dist.mode()
    torch.testing.assert_close(objective.posterior(pixels).mode(), latents)
    torch.testing.assert_close(objective.decode(latents).clamp(-1, 1), objective.vae.decode(latents).sample)


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    @functools.cache
    def run(name):
        folder, budget = tmp_path_factory.mktemp(name), Budget(steps=2, batch=2, lr=1e-3, clips=4)
        train_mini(name, folder / "model", folder / "curves.csv", folder / "work", budget, budget)
        return folder

    return run


@pytest.mark.parametrize("name", RECIPES)
def test_a_short_run_writes_a_folder_that_loads(name, short_run):
    model = physnb.load_backbone(short_run(name) / "model")
    assert (len(model.blocks), model.size) == (8, 32)
    assert len((short_run(name) / "curves.csv").read_text().splitlines()) == (2 if name == ENCODER else 3)


@pytest.mark.parametrize("name", GENERATORS)
def test_a_short_run_writes_a_folder_that_the_stock_pipeline_samples(name, short_run):
    pipeline = DiffusionPipeline.from_pretrained(short_run(name) / "model")
    how = {"height": 32, "width": 32, "num_frames": 17, "max_sequence_length": 64}
    assert pipeline("a ball", num_inference_steps=2, output_type="np", **how).frames.shape == (1, 17, 32, 32, 3)


@pytest.mark.parametrize("name", GENERATORS)
def test_training_normalises_latents_as_the_adapter_does(name, short_run):
    model, autoencoder = physnb.load_backbone(short_run(name) / "model", device="cpu"), GENERATORS[name].autoencoding()
    autoencoder.vae, videos = model.vae, examples("validation", range(4))[0]
    latents = autoencoder.posterior(as_pixels(videos)).mode()
    mean, std = autoencoder.normalise(latents)
    torch.testing.assert_close(model.encode(videos.numpy()), (latents - mean) / std, atol=1e-3, rtol=0)


def test_the_encoder_gets_the_parameters_and_arithmetic_of_mini_wan():
    def operations(objective, *batch):
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            objective(*batch)
        return counter.get_total_flops()

    denoising = operations(WanDenoising(2), torch.randn(2, 16, 5, 4, 4), (torch.arange(64) < 40).long().repeat(2, 3, 1))
    assert operations(MaskedPrediction(), examples("train", range(2))[0]) == pytest.approx(denoising, rel=0.15)
    sizes = [recipe(name)["parameters"]["transformer"] for name in RECIPES]
    assert sizes == pytest.approx([sizes[0]] * 4, rel=0.07)


def test_the_shipped_weights_are_small_and_of_the_current_recipe():
    assert (
        sum(file.stat().st_size for folder in SHIPPED.values() for file in folder.rglob("*") if file.is_file()) <= 18e6
    )
    for name, folder in SHIPPED.items():
        assert json.loads((folder / "physnb.json").read_text())["recipe"] == recipe(name)


@pytest.mark.parametrize("name", GENERATORS)
def test_the_stock_pipeline_samples_what_it_is_asked_for(name):
    pipeline, how = DiffusionPipeline.from_pretrained(SHIPPED[name]), {"height": 32, "width": 32, "num_frames": 17}
    how |= {"max_sequence_length": 64} if name == "mini-cogvideox" else {}
    text = "Ünïcödé 球 🎈"
    assert pipeline.tokenizer.decode(pipeline.tokenizer(text).input_ids[:-1]).strip() == text.lower()
    prompts, generator = ["A helium ball is thrown to the left."] * 6, torch.Generator().manual_seed(0)
    videos = pipeline(
        prompts, num_inference_steps=20, guidance_scale=2, generator=generator, output_type="np", **how
    ).frames
    objects = check((videos * 255).round().astype("uint8")).objects
    assert sum(found == {"helium": "floats"} for found in objects) >= 4
