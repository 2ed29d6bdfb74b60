"""The small Wan transformer and text encoder, and what they are trained to do."""

from __future__ import annotations

from typing import Any

import torch
from diffusers import WanTransformer3DModel
from torch import Tensor, nn
from transformers import UMT5Config, UMT5EncoderModel

from physnb.backbones.wan_text import padding_counted
from physnb.cpu import fast_linear
from physnb.mini.text import TEXT_LENGTH
from physnb.mini.wan_vae import CHANNELS

SHIFT = 3.0
TEXT_WIDTH = 64
CAPTION_MIX = (0.25, 0.4, 0.35)  # empty, plain, physics
STOCK_LENGTH, STOCK_SHARE = 512, 0.2


def build_transformer() -> Any:
    """Eight blocks of width 128, on 80 tokens."""
    transformer: Any = WanTransformer3DModel(
        patch_size=(1, 1, 1),
        num_layers=8,
        num_attention_heads=4,
        attention_head_dim=32,
        ffn_dim=320,
        freq_dim=64,
        text_dim=TEXT_WIDTH,
        in_channels=CHANNELS,
        out_channels=CHANNELS,
        rope_max_seq_len=128,
    )
    nn.init.zeros_(transformer.proj_out.weight)
    return transformer


def build_text_encoder(vocabulary: int) -> Any:
    sizes: dict[str, Any] = {"d_model": TEXT_WIDTH, "d_kv": 16, "num_heads": 4, "d_ff": 128, "num_layers": 2}
    return UMT5EncoderModel(UMT5Config(vocab_size=vocabulary, dropout_rate=0.0, **sizes))


class FlowMatching(nn.Module):
    """Predict noise - latents from their mixture, at noise levels spread like the sampler's grid."""

    def __init__(self, transformer: Any, text_encoder: Any) -> None:
        super().__init__()
        self.transformer, self.text_encoder = transformer, text_encoder

    def forward(self, latents: Tensor, captions: Tensor) -> Tensor:
        """`captions` holds token ids, [clip, kind of caption, token], padded with 0."""
        count = len(latents)
        ids = captions[torch.arange(count), torch.multinomial(torch.tensor(CAPTION_MIX), count, replacement=True)]
        ids = ids[:, : int((ids > 0).sum(1).max()) + 1]
        text = self.text_encoder(ids, ids > 0).last_hidden_state * (ids > 0)[..., None]
        # Wan attends to its padding. Some clips get the stock pipeline's length, so that its defaults work too.
        lengths = torch.where(torch.rand(count) < STOCK_SHARE, STOCK_LENGTH, TEXT_LENGTH)

        r = (torch.arange(count) + torch.rand(count)) / count
        sigma = SHIFT * r / (1 + (SHIFT - 1) * r)
        noise = torch.randn_like(latents)
        mixture = torch.lerp(latents, noise, sigma.view(-1, 1, 1, 1, 1))
        with padding_counted(self.transformer, ids.shape[1], lengths), fast_linear():
            velocity = self.transformer(mixture, 1000 * sigma, text).sample
        return nn.functional.mse_loss(velocity, noise - latents)
