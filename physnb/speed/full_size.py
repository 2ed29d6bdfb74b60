"""Pipeline folders the size of the published ones, with random weights: for timing and tests, never for a result."""

from pathlib import Path
from typing import Any

import diffusers
import torch
from transformers import T5EncoderModel, UMT5EncoderModel

from physnb.backbones.cogvideox import CogVideoX
from physnb.backbones.ltx import LTX
from physnb.backbones.wan import Wan
from physnb.mini.models import cogvideox, ltx, wan
from physnb.mini.models.text import build_tokenizer

# The adapter, the transformer's departures from its class's defaults, the scheduler and the text encoder.
_PARTS: dict[str, tuple[Any, dict[str, int], Any, Any]] = {
    "wan-1.3b": (
        Wan,
        {"num_attention_heads": 12, "num_layers": 30, "ffn_dim": 8960},
        diffusers.UniPCMultistepScheduler(**wan.SCHEDULE),
        UMT5EncoderModel,
    ),
    "cogvideox-2b": (CogVideoX, {}, diffusers.CogVideoXDDIMScheduler(**cogvideox.SCHEDULE), T5EncoderModel),
    "ltx-2b": (LTX, {}, diffusers.FlowMatchEulerDiscreteScheduler(**ltx.SCHEDULE), T5EncoderModel),
}


def write_folder(name: str, folder: Path) -> Path:
    """The transformer and the VAE are whole. The text encoder has the published width and one layer."""
    adapter, sizes, scheduler, text = _PARTS[name]
    tokenizer = build_tokenizer(["a video of an object"])
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        transformer, vae = adapter.transformer_class(**sizes), adapter.vae_class()
        encoder = text(text.config_class(vocab_size=len(tokenizer), d_model=4096, num_layers=1)).to(torch.bfloat16)
    for weight in transformer.parameters():
        weight.data = weight.data.bfloat16()
    parts = {"tokenizer": tokenizer, "text_encoder": encoder, "vae": vae, "scheduler": scheduler}
    adapter.pipeline_class(transformer=transformer, **parts).save_pretrained(folder, max_shard_size="2GB")
    return folder
