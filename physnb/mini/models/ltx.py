"""mini-ltx."""

import math
from typing import Any, ClassVar

import torch
from diffusers import AutoencoderKLLTXVideo, FlowMatchEulerDiscreteScheduler, LTXPipeline, LTXVideoTransformer3DModel
from torch import Tensor, nn
from transformers import T5EncoderModel

from physnb.backbones import ltx
from physnb.mini.models.base import Autoencoding, Denoising, channel_statistics, shifted
from physnb.mini.models.text import TEXT_WIDTH, build_text_encoder

CHANNELS = 16
SCALE = 4 / 25, 8, 8  # a token's seconds, at the stock pipeline's frame rate, and its pixels
SCHEDULE = {  # LTX-Video 2B's
    "use_dynamic_shifting": True,
    "base_image_seq_len": 1024,
    "max_image_seq_len": 4096,
    "base_shift": 0.95,
    "max_shift": 2.05,
    "shift_terminal": 0.1,
}


class LTXAutoencoding(Autoencoding):
    """17x32x32 pixels to 5x4x4 latents. The blocks are those of LTX 0.9.5, whose shortcuts train faster."""

    def build(self) -> Any:
        vae: Any = AutoencoderKLLTXVideo(
            latent_channels=CHANNELS,
            patch_size=2,
            block_out_channels=(16, 32, 32),
            layers_per_block=(1, 1, 1),
            down_block_types=("LTXVideo095DownBlock3D",) * 2,
            downsample_type=("spatiotemporal",) * 2,
            spatio_temporal_scaling=(True, True),
            decoder_block_out_channels=(32, 32),
            decoder_layers_per_block=(1, 1, 1),
            decoder_spatio_temporal_scaling=(True, True),
            decoder_inject_noise=(False,) * 3,
            upsample_residual=(True, True),
            upsample_factor=(2, 1),
        )
        vae.encoder.conv_out.conv.bias.data[CHANNELS] = -6
        return vae

    def normalise(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = channel_statistics(latents)
        self.vae.latents_mean, self.vae.latents_std = mean.flatten(), std.flatten()
        return mean, std


class LTXDenoising(Denoising):
    """Eight blocks of width 112, since LTX's feed-forward layers cannot be narrowed. They predict noise - latents."""

    autoencoding, pipeline_class, text_length = LTXAutoencoding, LTXPipeline, 128
    recipe: ClassVar = {"schedule": SCHEDULE}

    def __init__(self, vocabulary: int) -> None:
        super().__init__(vocabulary)
        self.transformer = LTXVideoTransformer3DModel(
            num_layers=8,
            num_attention_heads=4,
            attention_head_dim=28,
            cross_attention_dim=112,
            caption_channels=TEXT_WIDTH,
            in_channels=CHANNELS,
            out_channels=CHANNELS,
        )
        nn.init.zeros_(self.transformer.proj_out.weight)
        self.text_encoder = build_text_encoder(T5EncoderModel, vocabulary)
        self.scheduler = FlowMatchEulerDiscreteScheduler(**SCHEDULE)

    def loss(self, latents: Tensor, ids: Tensor) -> Tensor:
        padded = nn.functional.pad(ids, (0, self.text_length - ids.shape[1]))  # T5 reads the padding
        text = self.text_encoder(padded).last_hidden_state[:, : ids.shape[1]]
        shift = math.exp(ltx.log_shift(self.scheduler, latents[0, 0].numel()))
        sigma, noise = shifted(self.levels(latents), shift), torch.randn_like(latents)
        mixture = torch.lerp(latents, noise, sigma.view(-1, 1, 1, 1, 1))
        velocity = ltx.call(self.transformer, mixture, 1000 * sigma, text, ids > 0, SCALE)
        return nn.functional.mse_loss(velocity, noise - latents)
