import gc
import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import WanPipeline
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import load_file, save_file
from transformers import UMT5EncoderModel

import physnb
from physnb.backbones import checkpoint, wan_text


@pytest.fixture
def copy(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "copy")


def test_latents_are_normalised_once_and_decode_as_in_the_stock_pipeline(tiny, clips):
    videos, pipeline = clips[:2].read(5, 32), WanPipeline.from_pretrained(tiny.source)
    pixels = pipeline.video_processor.preprocess_video(videos / np.float32(255))
    raw, config = pipeline.vae.encode(pixels).latent_dist.mode().movedim(1, -1), pipeline.vae.config
    expected = ((raw - torch.tensor(config.latents_mean)) / torch.tensor(config.latents_std)).movedim(-1, 1)
    torch.testing.assert_close(tiny.encode(videos), expected, atol=1e-5, rtol=0)

    how = {"height": 32, "width": 32, "num_frames": 5, "num_inference_steps": 1, "latents": expected[:1].detach()}
    latents, frames = (pipeline("", output_type=kind, **how).frames for kind in ("latent", "np"))
    np.testing.assert_allclose(tiny.decode(latents), frames * 255, atol=0.51)


def test_embeddings_match_the_stock_pipeline_and_their_padding_is_zero(tiny):
    prompts = ["", "a ball", "größer 球 {x}"]
    stock, _ = WanPipeline.from_pretrained(tiny.source).encode_prompt(prompts, max_sequence_length=512)
    torch.testing.assert_close(tiny.embed(prompts), stock, atol=1e-5, rtol=0)
    assert tiny.embed("")[0].any(1).tolist() == [True] + [False] * 511


def test_the_text_encoder_is_loaded_only_for_a_new_prompt_and_then_freed(tiny_folder, monkeypatch):
    def alive():
        return sum(type(thing) is UMT5EncoderModel for thing in gc.get_objects())

    def counting(*args, **options):
        loads.append(options["dtype"])
        return checkpoint.load_network(*args, **options)

    monkeypatch.setattr(wan_text, "load_network", counting)
    gc.collect()
    loads, before = [], alive()
    for _ in range(2):
        first = physnb.load_backbone(tiny_folder).embed(["a ball", "a ring"])
    assert (loads, alive()) == (["auto"], before)

    monkeypatch.setattr(wan_text, "_LARGEST_AS_STORED", 0)
    halved = physnb.load_backbone(tiny_folder).embed("a  ball")
    assert loads[1:] == [torch.bfloat16]
    torch.testing.assert_close(halved, first[:1], atol=0.1, rtol=0)


def test_a_long_prompt_is_refused_rather_than_cut(tiny):
    with pytest.raises(ValueError, match="takes 512"):
        tiny.embed("ball " * 600)


@pytest.mark.parametrize(("shape", "message"), [((8, 32, 32), r"4n \+ 1"), ((5, 32, 40), "multiples of 16")])
def test_shapes_that_would_lose_frames_or_pixels_are_refused(tiny, shape, message):
    with pytest.raises(ValueError, match=message):
        tiny.encode(np.zeros((1, *shape, 3), np.uint8))


def test_a_lora_loads_as_in_the_stock_pipeline_and_reaches_the_cache_key(tiny, clips, noise, tmp_path):
    tuned = physnb.load_backbone(tiny.source, device="cpu")
    config = LoraConfig(r=2, lora_alpha=6, target_modules=["to_q", "to_k", "to_v", "to_out.0"], init_lora_weights=False)
    tuned.transformer.add_adapter(config)
    weights = get_peft_model_state_dict(tuned.transformer)
    WanPipeline.save_lora_weights(tmp_path, weights, transformer_lora_adapter_metadata=config.to_dict())
    for lora in (tmp_path, tmp_path / "pytorch_lora_weights.safetensors"):
        loaded = physnb.load_backbone(tiny.source, lora=lora, device="cpu")
        torch.testing.assert_close(physnb.generate(loaded, noise, 2), physnb.generate(tuned, noise, 2))
    results = [physnb.activations(model, clips[:1], 2) for model in (tiny, loaded)]
    loaded.transformer.set_adapters(list(loaded.transformer.peft_config), [0.5])
    results.append(physnb.activations(loaded, clips[:1], 2))
    assert len({float(result.sum()) for result in results}) == 3

    save_file(weights, tmp_path / "no_prefix.safetensors")
    with pytest.raises(ValueError, match="changed nothing"):
        physnb.load_backbone(tiny.source, lora=tmp_path / "no_prefix.safetensors")


def test_another_transformer_and_random_weights(tiny, tmp_path):
    first, again, other = (physnb.load_backbone(tiny.source, random_weights=seed, device="cpu") for seed in (1, 1, 2))
    assert tiny.settings() != first.settings() == again.settings() != other.settings()
    first.transformer.save_pretrained(tmp_path / "mine")
    for transformer in (tmp_path / "mine", first.transformer):
        assert physnb.load_backbone(tiny.source, transformer=transformer, device="cpu").settings() == first.settings()


@pytest.mark.parametrize("part", ["transformer", "vae", "text_encoder"])
def test_missing_weights_are_an_error(copy, part):
    weights = load_file(file := next((copy / part).glob("*.safetensors")))
    del weights[lost := next(name for name in weights if "norm" in name)]
    save_file({name: weight.clone() for name, weight in weights.items()}, file, {"format": "pt"})
    with pytest.raises(ValueError, match=lost):
        physnb.load_backbone(copy).embed("")


def test_a_hub_model_is_fetched_a_part_at_a_time_at_one_revision(tiny_folder, monkeypatch):
    asked = []

    def hub(repository, allow_patterns, revision=None):
        asked.append((allow_patterns[0], revision))
        return tiny_folder

    monkeypatch.setattr(checkpoint, "snapshot_download", hub)
    model = physnb.load_backbone("wan-1.3b")
    assert model.source == "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"
    assert asked[1:] == [(f"{part}/*", tiny_folder.name) for part in ("scheduler", "vae", "transformer")]
    assert model.text_settings() == physnb.load_backbone(tiny_folder).text_settings()
    asked.clear()
    model.text_settings()
    assert asked == []


def test_what_is_not_a_wan_pipeline_is_named(copy, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"mini-wan, wan-1\.3b"):
        physnb.load_backbone("mini-van")
    with pytest.raises(ValueError, match=r"model_index\.json"):
        physnb.load_backbone(tmp_path)
    (copy / "model_index.json").write_text(json.dumps({"_class_name": "FluxPipeline"}))
    with pytest.raises(ValueError, match=r"FluxPipeline.*WanPipeline"):
        physnb.load_backbone(copy)
