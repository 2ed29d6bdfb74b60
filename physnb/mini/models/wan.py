"""mini-wan."""

from typing import Any, ClassVar

import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from diffusers.models.autoencoders.autoencoder_kl_wan import patchify, unpatchify
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution
from torch import Tensor, nn
from transformers import UMT5EncoderModel

from physnb.backbones.wan import padding_bias, padding_counted
from physnb.mini.models.base import Autoencoding, Denoising, channel_statistics, shifted
from physnb.mini.models.text import TEXT_LENGTH, TEXT_WIDTH, build_text_encoder

CHANNELS, HEAD = 16, 32
SHIFT = 3.0
SCHEDULE = {"prediction_type": "flow_prediction", "use_flow_sigmas": True, "flow_shift": SHIFT}  # Wan 2.1's
STOCK_LENGTH, STOCK_SHARE = 512, 0.2


class WanAutoencoding(Autoencoding):
    """17x32x32 pixels to 5x4x4 latents: the strides of the published VAE."""

    def build(self) -> Any:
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
        vae.quant_conv.bias.data[CHANNELS:] = -6
        return vae

    def normalise(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = channel_statistics(latents)
        self.vae.register_to_config(latents_mean=mean.flatten().tolist(), latents_std=std.flatten().tolist())
        return mean, std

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


def build_transformer(width: int = 128, blocks: int = 8) -> Any:
    transformer: Any = WanTransformer3DModel(
        patch_size=(1, 1, 1),
        num_layers=blocks,
        num_attention_heads=width // HEAD,
        attention_head_dim=HEAD,
        ffn_dim=width * 5 // 2,
        freq_dim=64,
        text_dim=TEXT_WIDTH,
        in_channels=CHANNELS,
        out_channels=CHANNELS,
        rope_max_seq_len=128,
    )
    nn.init.zeros_(transformer.proj_out.weight)
    return transformer


def flow_loss(transformer: Any, latents: Tensor, text: Tensor, lengths: Tensor) -> Tensor:
    """`text` ends in a row of padding, which stands for as many as bring each clip's text to `lengths`."""
    sigma, noise = shifted(Denoising.levels(latents), SHIFT), torch.randn_like(latents)
    mixture = torch.lerp(latents, noise, sigma.view(-1, 1, 1, 1, 1))
    with padding_counted(transformer, padding_bias(text.shape[1], lengths)):
        return nn.functional.mse_loss(transformer(mixture, 1000 * sigma, text).sample, noise - latents)


class WanDenoising(Denoising):
    """Eight blocks of width 128, which predict noise - latents from their mixture."""

    autoencoding, pipeline_class, text_length = WanAutoencoding, WanPipeline, TEXT_LENGTH
    recipe: ClassVar = {"shift": SHIFT, "stock_length_share": STOCK_SHARE}

    def __init__(self, vocabulary: int) -> None:
        super().__init__(vocabulary)
        self.transformer = build_transformer()
        self.text_encoder = build_text_encoder(UMT5EncoderModel, vocabulary)
        self.scheduler = UniPCMultistepScheduler(**SCHEDULE)

    def loss(self, latents: Tensor, ids: Tensor) -> Tensor:
        ids = ids[:, : int((ids > 0).sum(1).max()) + 1]
        text = self.text_encoder(ids, ids > 0).last_hidden_state * (ids > 0)[..., None]
        # Wan attends to its padding. Some clips get the stock pipeline's length, so that its defaults work too.
        lengths = torch.where(torch.rand(len(ids), device=ids.device) < STOCK_SHARE, STOCK_LENGTH, TEXT_LENGTH)
        return flow_loss(self.transformer, latents, text, lengths)
