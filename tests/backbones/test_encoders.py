import shutil

import numpy as np
import pytest
import torch
from helpers import write_video
from safetensors.torch import load_file, save_file
from tiny import ENCODERS, IMAGENET
from torch.nn import functional
from transformers import AutoModel, PreTrainedModel, VideoMAEImageProcessorPil, VJEPA2VideoProcessor
from transformers.models.videomae.modeling_videomae import get_sinusoid_encoding_table

import physnb


@pytest.fixture(params=ENCODERS)
def model(request, folder_of):
    return physnb.load_backbone(folder_of(request.param), device="cpu")


@pytest.fixture
def wide():
    return np.random.default_rng(0).integers(256, size=(4, 45, 70, 3), dtype=np.uint8)


def videomae_pixels(video):
    processor = VideoMAEImageProcessorPil(size={"shortest_edge": 32}, crop_size=32, **IMAGENET)
    return processor(list(video), return_tensors="pt").pixel_values


@pytest.mark.parametrize("kind", ["vjepa2", "videomae"])
def test_features_are_the_stock_models_behind_its_own_processor(kind, folder_of, wide, tmp_path):
    """VideoMAE is held to the Pillow processor that it was published with, which rounds differently."""
    if kind == "vjepa2":
        pixels = VJEPA2VideoProcessor.from_pretrained(folder_of(kind))(wide, return_tensors="pt").pixel_values_videos
    else:
        pixels = videomae_pixels(wide)
    states = AutoModel.from_pretrained(folder_of(kind))(pixels, output_hidden_states=True).hidden_states
    expected = torch.stack(states[1:], dim=1).mean(2).detach()
    for clips in (physnb.Clips.from_arrays([wide]), physnb.load_clips(write_video(tmp_path / "a.mkv", wide))):
        acts = physnb.activations(physnb.load_backbone(folder_of(kind), device="cpu"), clips)
        assert acts.t.values.tolist() == [1]
        np.testing.assert_allclose(acts[:, 0], expected, atol=1e-5 if kind == "vjepa2" else 0.01)


def test_videomae_v2_computes_what_its_own_layers_would(folder_of, wide):
    model = physnb.load_backbone(folder_of("videomae_v2"), device="cpu")
    stored, videos = load_file(folder_of("videomae_v2") / "model.safetensors"), wide[None, :, :32, :32]

    def pair(name):
        return stored[f"model.{name}.weight"], stored[f"model.{name}.bias"]

    x = functional.conv3d(videomae_pixels(videos[0]).transpose(1, 2), *pair("patch_embed.proj"), stride=(2, 16, 16))
    x, means = x.flatten(2).mT + get_sinusoid_encoding_table(8, 24), []
    for block in (f"blocks.{index}" for index in range(3)):
        fused, q, v = (stored[f"model.{block}.attn.{name}"] for name in ("qkv.weight", "q_bias", "v_bias"))
        normed = functional.layer_norm(x, [24], *pair(f"{block}.norm1"), eps=1e-6)
        heads = functional.linear(normed, fused, torch.cat([q, 0 * q, v])).view(1, 8, 3, 2, 12).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        x = x + functional.linear(attended, *pair(f"{block}.attn.proj"))
        normed = functional.layer_norm(x, [24], *pair(f"{block}.norm2"), eps=1e-6)
        x = x + functional.linear(
            functional.gelu(functional.linear(normed, *pair(f"{block}.mlp.fc1"))), *pair(f"{block}.mlp.fc2")
        )
        means.append(x.mean(1))
    torch.testing.assert_close(model.features(videos), torch.stack(means, dim=1), atol=1e-4, rtol=0)


def test_simulated_clips_are_drawn_at_the_encoders_resolution(folder_of, clips):
    model = physnb.load_backbone(folder_of("vjepa2"))
    np.testing.assert_array_equal(model.read(clips[:1]), clips[:1].read(4, 36)[:, :, 2:34, 2:34])


def test_a_lost_bias_is_an_error(model, tmp_path):
    weights = load_file(file := shutil.copytree(model.source, tmp_path / "copy") / "model.safetensors")
    del weights[next(name for name in weights if name.endswith(("q_bias", "query.bias")) and "decoder" not in name)]
    save_file(weights, file, {"format": "pt"})
    with pytest.raises(ValueError, match=r"lacks 1 .*query\.bias"):
        physnb.load_backbone(tmp_path / "copy")


@pytest.mark.parametrize(
    ("options", "message"), [({"frames": 5}, "frames"), ({"size": 64}, "32x32"), ({"lora": "x"}, "is an encoder")]
)
def test_what_an_encoder_cannot_take_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        physnb.load_backbone(model.source, **options)


def test_an_encoder_cannot_be_inverted(model):
    with pytest.raises(TypeError, match="needs a generator"):
        physnb.invert(model, torch.zeros(1, 4, 2, 4, 4))


def test_weights_and_preprocessing_reach_the_cache_key(model):
    first, again = (physnb.load_backbone(model.source, random_weights=1, device="cpu") for _ in range(2))
    assert model.settings() != first.settings() == again.settings()
    again.processor.image_mean = (0.5, 0.5, 0.5)
    assert again.settings() != first.settings()


@pytest.mark.parametrize("kind", [*ENCODERS, "wan"])
def test_loading_a_model_asks_the_hub_for_no_kernels(folder_of, clips, kind, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, wanted, *__: asked.append(wanted))
    physnb.activations(physnb.load_backbone(folder_of(kind), device="cpu"), clips[:1], 2)
    assert asked == [False]
