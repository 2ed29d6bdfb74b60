"""Random-weight folders in the published layouts, with the published strides and non-trivial latent statistics."""

import json

import diffusers
import torch
import transformers
from safetensors.torch import save_file

from physnb.mini.models import cogvideox, ltx, wan
from physnb.mini.models.text import build_text_encoder, build_tokenizer

MEAN, STD = [0.5, -1.0, 0.2, 1.5], [0.3, 2.0, 1.4, 0.6]
SIZES = {"num_attention_heads": 2, "num_layers": 3, "in_channels": 4, "out_channels": 4}
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
# As the VideoMAE authors' preprocessor_config.json files are written.
OLD_PROCESSOR = {"feature_extractor_type": "VideoMAEFeatureExtractor", "size": 32, "crop_size": 32, **IMAGENET}


def _pipeline(folder, kind, text, extras, **parts):
    tokenizer = build_tokenizer(["a ball falls", "a ring floats"])
    kind(tokenizer=tokenizer, text_encoder=build_text_encoder(text, len(tokenizer)), **parts).save_pretrained(folder)
    (folder / "physnb.json").write_text(json.dumps(extras))


def _wan(folder):
    sizes = {"attention_head_dim": 12, "ffn_dim": 32, "freq_dim": 16, "text_dim": 64}
    _pipeline(
        folder,
        diffusers.WanPipeline,
        transformers.UMT5EncoderModel,
        {"frames": 5, "size": 32},
        vae=diffusers.AutoencoderKLWan(4, None, 4, [1, 1, 1, 1], 1, latents_mean=MEAN, latents_std=STD),
        transformer=diffusers.WanTransformer3DModel(**SIZES, **sizes),
        scheduler=diffusers.UniPCMultistepScheduler(**wan.SCHEDULE),
    )


def _cogvideox(folder):
    vae = {"block_out_channels": (4,) * 4, "latent_channels": 4, "layers_per_block": 1, "norm_num_groups": 2}
    sizes = {"attention_head_dim": 16, "time_embed_dim": 8, "text_embed_dim": 64}
    _pipeline(
        folder,
        diffusers.CogVideoXPipeline,
        transformers.T5EncoderModel,
        {"frames": 9, "size": 32},
        vae=diffusers.AutoencoderKLCogVideoX(scaling_factor=1.7, **vae),
        transformer=diffusers.CogVideoXTransformer3DModel(**SIZES, **sizes),
        scheduler=diffusers.CogVideoXDDIMScheduler(**cogvideox.SCHEDULE),
    )


def _ltx(folder, **vae_options):
    shared = {"block_out_channels": (4,) * 4, "layers_per_block": (1,) * 5}
    shared |= {f"decoder_{name}": value for name, value in shared.items()}
    vae = diffusers.AutoencoderKLLTXVideo(latent_channels=4, scaling_factor=1.3, **shared, **vae_options)
    vae.latents_mean, vae.latents_std = torch.tensor(MEAN), torch.tensor(STD)
    sizes = {"attention_head_dim": 16, "cross_attention_dim": 32, "caption_channels": 64}
    _pipeline(
        folder,
        diffusers.LTXPipeline,
        transformers.T5EncoderModel,
        {"frames": 9, "size": 64, "frame_rate": 12},
        vae=vae,
        transformer=diffusers.LTXVideoTransformer3DModel(**SIZES, **sizes),
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(**ltx.SCHEDULE),
    )


def _ltx_091(folder):
    """From 0.9.1 on, the decoder takes a timestep and draws noise."""
    _ltx(folder, timestep_conditioning=True, decoder_inject_noise=(True,) * 5)


def _cosmos3(folder):
    """With the guardrail off, which needs weights of its own."""
    tokenizer = build_tokenizer(
        ["a ball falls", "a ring floats", "the video is not seconds long and of fps resolution"]
    )
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|vision_start|>"]})
    tokenizer.chat_template = "{% for turn in messages %}{{ turn.content }} {% endfor %}"
    sizes = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 3, "vocab_size": len(tokenizer)}
    heads = {"head_dim": 12, "num_attention_heads": 4, "num_key_value_heads": 2, "rope_axes_dim": [2, 2, 2]}
    diffusers.Cosmos3OmniPipeline(
        diffusers.Cosmos3OmniTransformer(latent_channel=4, patch_latent_dim=16, **sizes, **heads),
        tokenizer,
        diffusers.AutoencoderKLWan(4, None, 4, [1, 1, 1, 1], 1, latents_mean=MEAN, latents_std=STD),
        diffusers.UniPCMultistepScheduler(**wan.SCHEDULE),
        enable_safety_checker=False,
    ).save_pretrained(folder)
    (folder / "physnb.json").write_text(json.dumps({"frames": 5, "size": 32}))


def _vjepa2(folder):
    predictor = {"pred_hidden_size": 12, "pred_num_attention_heads": 1, "pred_num_hidden_layers": 1}
    sizes = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 3}
    config = transformers.VJEPA2Config(crop_size=32, frames_per_clip=4, **sizes, **predictor)
    transformers.VJEPA2Model(config).save_pretrained(folder)
    transformers.VJEPA2VideoProcessor(crop_size=32).save_pretrained(folder)


def _videomae(folder):
    sizes = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 3, "intermediate_size": 48}
    config = transformers.VideoMAEConfig(
        image_size=32, num_frames=4, **sizes, **{f"decoder_{k}": v for k, v in sizes.items()}
    )
    network = transformers.VideoMAEForPreTraining(config)
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    network.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(OLD_PROCESSOR))


def _videomae_v2(folder):
    """The remote code's names for its weights. The code that `auto_map` points at fails if it is ever run."""
    shapes = {"patch_embed.proj.weight": (24, 3, 2, 16, 16), "patch_embed.proj.bias": (24,), "norm.weight": (24,)}
    matrices = {"attn.proj": (24, 24), "mlp.fc1": (60, 24), "mlp.fc2": (24, 60), "norm1": (24,), "norm2": (24,)}
    for block in (f"blocks.{index}" for index in range(3)):
        shapes |= {f"{block}.attn.qkv.weight": (72, 24), f"{block}.attn.q_bias": (24,), f"{block}.attn.v_bias": (24,)}
        for name, shape in matrices.items():
            shapes |= {f"{block}.{name}.weight": shape, f"{block}.{name}.bias": shape[:1]}
    folder.mkdir(parents=True, exist_ok=True)
    save_file(
        {f"model.{name}": 0.2 * torch.randn(shape) for name, shape in shapes.items()}, folder / "model.safetensors"
    )
    sizes = {"img_size": 32, "patch_size": 16, "embed_dim": 24, "depth": 3, "num_heads": 2, "mlp_ratio": 2.5}
    config = {"model_type": "VideoMAEv2_Base", "auto_map": {"AutoModel": "remote.Model", "AutoConfig": "remote.Config"}}
    (folder / "config.json").write_text(json.dumps(config | {"model_config": sizes | {"num_frames": 4}}))
    (folder / "preprocessor_config.json").write_text(json.dumps(OLD_PROCESSOR))
    (folder / "remote.py").write_text("raise SystemExit('remote code was run')")


TEMPLATE = (
    "{% for m in messages %}<|im_start|>{% if m.content is string %}{{ m.content }}{% else %}{% for c in m.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if c.type == 'image' else c.text }}{% endfor %}{% endif %}"
    "{% endfor %}<|im_start|>"
)


def language_model(folder, context=1000):
    """The paper profile's architecture, small and random."""
    tokenizer = build_tokenizer(["Yes No yes no a ball falls"])
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    tokenizer.add_tokens([f"<|{name}|>" for name in ("im_start", *names.values())], special_tokens=True)
    ids = {f"{key}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>") for key, name in names.items()}
    sizes = {"hidden_size": 32, "intermediate_size": 32, "initializer_range": 0.3}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    text = sizes | {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    vision = sizes | {"depth": 2, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]}
    text |= {"vocab_size": len(tokenizer), "rope_parameters": rope, "max_position_embeddings": context}
    torch.manual_seed(0)
    config = transformers.Qwen3VLConfig(text_config=text, vision_config=vision, **ids)
    transformers.Qwen3VLForConditionalGeneration(config).save_pretrained(folder)
    parts = transformers.Qwen2VLImageProcessor(patch_size=16), tokenizer, transformers.Qwen3VLVideoProcessor()
    transformers.Qwen3VLProcessor(*parts, chat_template=TEMPLATE).save_pretrained(folder)
    return folder


GENERATORS = ("wan", "cogvideox", "ltx")
ENCODERS = ("vjepa2", "videomae", "videomae_v2")


def write(kind, folder):
    torch.manual_seed(0)
    globals()[f"_{kind}"](folder)
    return folder
