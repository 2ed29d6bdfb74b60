"""The small Wan VAE and what it is trained to do."""

from __future__ import annotations

from typing import Any

import torch
from diffusers import AutoencoderKLWan
from diffusers.models.autoencoders.autoencoder_kl_wan import patchify, unpatchify
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution
from torch import Tensor, nn

from physnb.cpu import channels_last

CHANNELS = 16
KL_WEIGHT = 1e-4


def build_vae() -> Any:
    """17x32x32 pixels to 5x4x4 latents: the strides of the published VAE."""
    vae: Any = AutoencoderKLWan(
        base_dim=16,
        z_dim=CHANNELS,
        dim_mult=[1, 2, 2],
        num_res_blocks=1,
        temperal_downsample=[True, True],
        is_residual=True,
        patch_size=2,
        in_channels=12,
        out_channels=12,
        latents_mean=[0.0] * CHANNELS,
        latents_std=[1.0] * CHANNELS,
    )
    vae.quant_conv.bias.data[CHANNELS:] = -6  # start with a narrow posterior, so the decoder learns to use it
    return vae


class Reconstruction(nn.Module):
    """Reconstruction error, weighted towards what moves, plus a small KL term."""

    def __init__(self, vae: Any) -> None:
        super().__init__()
        self.vae = vae
        channels_last(vae)

    def posterior(self, pixels: Tensor) -> Any:
        """As `vae.encode`, but with all frames after the first in one pass, which trains a third faster."""
        patches, cache = patchify(pixels, 2), [None] * 64
        parts = [self.vae.encoder(part, cache, [0]) for part in patches.tensor_split([1], dim=2)]
        return DiagonalGaussianDistribution(self.vae.quant_conv(torch.cat(parts, dim=2)))

    def decode(self, latents: Tensor) -> Tensor:
        """As `vae.decode`, likewise, and without its clamp, which passes no gradient."""
        (first, rest), cache = self.vae.post_quant_conv(latents).tensor_split([1], dim=2), [None] * 64
        parts = [self.vae.decoder(first, cache, [0], first_chunk=True), self.vae.decoder(rest, cache, [0])]
        return unpatchify(torch.cat(parts, dim=2), 2)

    def forward(self, videos: Tensor) -> Tensor:
        pixels = videos.permute(0, 4, 1, 2, 3) / 127.5 - 1
        posterior = self.posterior(pixels)
        error = self.decode(posterior.sample()) - pixels
        moving = (pixels - pixels.mean(2, keepdim=True)).abs().amax(1, keepdim=True) > 0.1
        kl = 0.5 * (posterior.mean.square() + posterior.var - 1 - posterior.logvar).mean()
        return ((1 + 2 * moving) * error.square() + 0.03 * error.abs()).mean() + KL_WEIGHT * kl
