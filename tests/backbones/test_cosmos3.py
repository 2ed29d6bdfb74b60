import json
import shutil

import diffusers
import numpy as np
import pytest
import torch
from diffusers.pipelines.cosmos import pipeline_cosmos3_omni
from PIL import Image

import physnb

HOW = {"prompt": "a ball falls", "negative": "a ring floats", "guidance": 3.0}


def with_config(folder, copy, **changes):
    """Under Euler's scheduler, whose steps are ours."""
    shutil.copytree(folder, copy)
    diffusers.FlowMatchEulerDiscreteScheduler(shift=3).save_pretrained(copy / "scheduler")
    index = json.loads((copy / "model_index.json").read_text())
    index |= {"scheduler": ["diffusers", "FlowMatchEulerDiscreteScheduler"], **changes}
    (copy / "model_index.json").write_text(json.dumps(index))
    return copy


def stock_sample(pipeline, noise, **options):
    shape = {"num_frames": 4 * noise.shape[2] - 3, "height": 8 * noise.shape[3], "width": 8 * noise.shape[4]}
    how = {"num_inference_steps": 4, "guidance_scale": HOW["guidance"], "output_type": "latent"} | shape | options
    return pipeline(HOW["prompt"], HOW["negative"], latents=noise, **how).video


@pytest.fixture
def folder(folder_of, tmp_path):
    return with_config(folder_of("cosmos3"), tmp_path / "cosmos3")


@pytest.mark.parametrize("native", [False, True])
def test_generation_is_the_stock_pipelines(folder_of, tmp_path, native):
    folder = with_config(folder_of("cosmos3"), tmp_path / "copy", use_native_flow_schedule=native)
    model, stock = physnb.load_backbone(folder, device="cpu"), diffusers.DiffusionPipeline.from_pretrained(folder)
    noise = torch.randn(2, 4, 3, 4, 6)
    found = physnb.generate(model, noise, 4, **HOW | {"prompt": ["a", HOW["prompt"]]})
    torch.testing.assert_close(found[1:], stock_sample(stock, noise[1:]), atol=1e-4, rtol=1e-4)
    pixels = stock_sample(stock, noise[1:], output_type="np")
    assert np.abs(model.decode(found)[1] - pixels * 255).max() < 1


def test_a_first_frame_is_held_as_the_stock_pipeline_holds_it(folder):
    model, stock = physnb.load_backbone(folder, device="cpu"), diffusers.DiffusionPipeline.from_pretrained(folder)
    picture = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    shape = {"num_frames": 9, "height": 32, "width": 32, "device": "cpu", "dtype": torch.float32}
    start = stock.prepare_latents(Image.fromarray(picture), **shape)[0]
    noise = torch.cat([torch.randn(1, 4, 1, 4, 4), start[:, :, 1:]], dim=2)
    found = physnb.generate(model, noise, 4, first_frames=picture[None], **HOW)
    torch.testing.assert_close(found, stock_sample(stock, start, image=Image.fromarray(picture)), atol=1e-4, rtol=1e-4)


def test_features_are_the_means_of_the_video_tokens_in_the_stock_pipeline(folder, clips):
    model, stock = physnb.load_backbone(folder, device="cpu"), diffusers.DiffusionPipeline.from_pretrained(folder)
    acts = physnb.activations(model, clips[:2], 4, t=0)
    noise, seen = physnb.invert(model, model.encode(model.read(clips[1])), 4), []
    for layer in stock.transformer.layers:
        layer.register_forward_hook(lambda _, __, output: seen.append(output[1].mean(0)))
    stock("", latents=noise, num_frames=5, height=32, width=32, num_inference_steps=4, output_type="latent")
    np.testing.assert_allclose(acts.values[1, 0], torch.stack(seen[:3]), atol=1e-4)


def test_edits_and_attention_maps_reach_the_video_tokens(folder, clips):
    model = physnb.load_backbone(folder, device="cpu")
    plain, edited = (
        physnb.activations(model, clips[:2], 2, t=1, edits=one).values for one in ([], [physnb.Corrupt(1)])
    )
    assert np.array_equal(plain[:, :, 0], edited[:, :, 0]) and not np.allclose(plain[:, :, 1], edited[:, :, 1])
    shares = physnb.token_maps(model, clips[:2], block=1, steps=2).attention
    assert shares.shape == (2, 2, 2, 2) and 0 < shares[0].sum() < 1  # the text gets the rest


def test_a_tuned_adapter_gives_the_same_in_the_stock_pipeline(folder, clips, tmp_path):
    model, path = physnb.load_backbone(folder, device="cpu"), tmp_path / "lora.safetensors"
    some = physnb.Clips.from_arrays(model.read(clips[:2]))
    physnb.lang.tune(model, some, path, ["a ball", "a ring floats"], steps=3, batch=2, rank=2, lr=0.05)
    stock, noise = diffusers.DiffusionPipeline.from_pretrained(folder), torch.randn(1, 4, 2, 4, 4)
    stock.transformer.load_lora_adapter(str(path), use_safetensors=True)
    found = physnb.generate(physnb.load_backbone(folder, lora=path, device="cpu"), noise, 4, **HOW)
    torch.testing.assert_close(found, stock_sample(stock, noise), atol=1e-4, rtol=1e-4)
    assert (found - physnb.generate(model, noise, 4, **HOW)).abs().max() > 0.01


def test_the_guardrail_is_on_unless_the_checkpoint_turns_it_off(folder_of, tmp_path, monkeypatch):
    folder = with_config(folder_of("cosmos3"), tmp_path / "guarded", enable_safety_checker=True)
    with pytest.raises(ImportError, match="cosmos_guardrail"):
        physnb.load_backbone(folder)

    class Scripted(torch.nn.Module):
        def check_text_safety(self, prompt):
            return "ring" not in prompt

        def check_video_safety(self, frames):
            return self.replacement

    monkeypatch.setattr(pipeline_cosmos3_omni, "CosmosSafetyChecker", Scripted)
    model, noise = physnb.load_backbone(folder, device="cpu"), torch.randn(1, 4, 2, 4, 4)
    with pytest.raises(ValueError, match="guardrail refused 1 prompts"):
        physnb.generate(model, noise, 2, prompt="a ring floats")
    latents, Scripted.replacement = physnb.generate(model, noise, 2, **HOW), np.full((5, 32, 32, 3), 7, np.uint8)
    assert (model.decode(latents) == 7).all()
    Scripted.replacement = None
    with pytest.raises(ValueError, match="unsafe content"):
        model.decode(latents)
