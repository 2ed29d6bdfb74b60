import json
from pathlib import Path

import pytest
import torch
from diffusers import WanPipeline

import physnb
from physnb.mini.check import check
from physnb.mini.loop import Budget, train
from physnb.mini.muon import orthogonalize
from physnb.mini.train import recipe, train_mini_wan
from physnb.mini.wan_vae import Reconstruction, build_vae
from physnb.names import BACKBONES

SHIPPED = Path(BACKBONES["mini-wan"])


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
    objective, pixels = Reconstruction(build_vae()), torch.rand(1, 3, 17, 32, 32) * 2 - 1
    latents = objective.vae.encode(pixels).latent_dist.mode()
    torch.testing.assert_close(objective.posterior(pixels).mode(), latents)
    torch.testing.assert_close(objective.decode(latents).clamp(-1, 1), objective.vae.decode(latents).sample)


def test_a_short_run_writes_a_folder_that_loads(tmp_path):
    budget = Budget(steps=2, batch=2, lr=1e-3, clips=4)
    train_mini_wan(tmp_path / "model", tmp_path / "curves.csv", tmp_path / "work", budget, budget)
    model = physnb.load_backbone(tmp_path / "model")
    assert (len(model.blocks), model.frames, model.size) == (8, 17, 32)
    assert len((tmp_path / "curves.csv").read_text().splitlines()) == 3


def test_the_shipped_weights_are_small_and_of_the_current_recipe():
    assert sum(file.stat().st_size for file in SHIPPED.rglob("*") if file.is_file()) <= 6e6
    assert json.loads((SHIPPED / "physnb.json").read_text())["recipe"] == recipe()


def test_the_stock_pipeline_samples_what_it_is_asked_for():
    pipeline, shape = WanPipeline.from_pretrained(SHIPPED), {"height": 32, "width": 32, "num_frames": 17}
    text = "Ünïcödé 球 🎈"
    assert pipeline.tokenizer.decode(pipeline.tokenizer(text).input_ids[:-1]).strip() == text.lower()
    prompts, generator = ["A helium ball is thrown to the left."] * 6, torch.Generator().manual_seed(0)
    videos = pipeline(prompts, num_inference_steps=20, guidance_scale=2, generator=generator, **shape).frames
    objects = check((videos * 255).round().astype("uint8")).objects
    assert sum(found == {"helium": "floats"} for found in objects) >= 4
