"""mini-cogvideox."""

from typing import Any, ClassVar

import torch
from diffusers import AutoencoderKLCogVideoX, CogVideoXDDIMScheduler, CogVideoXPipeline, CogVideoXTransformer3DModel
from torch import Tensor, nn
from transformers import T5EncoderModel

from physnb.mini.models.base import Autoencoding, Denoising
from physnb.mini.models.text import TEXT_LENGTH, TEXT_WIDTH, build_text_encoder

CHANNELS = 4
SCHEDULE = {  # CogVideoX-2B's
    "prediction_type": "v_prediction",
    "rescale_betas_zero_snr": True,
    "snr_shift_scale": 3.0,
    "timestep_spacing": "trailing",
    "clip_sample": False,
}


class CogVideoXAutoencoding(Autoencoding):
    """17x32x32 pixels to 5x8x8 latents, which the transformer takes in patches of 2x2."""

    def build(self) -> Any:
        vae: Any = AutoencoderKLCogVideoX(
            down_block_types=("CogVideoXDownBlock3D",) * 3,
            up_block_types=("CogVideoXUpBlock3D",) * 3,
            block_out_channels=(8, 16, 32),
            latent_channels=CHANNELS,
            layers_per_block=1,
            norm_num_groups=4,
        )
        vae.encoder.conv_out.conv.bias.data[CHANNELS:] = -6
        return vae

    def normalise(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The stock pipeline has one factor for all channels, and no mean."""
        self.vae.register_to_config(scaling_factor=1 / float(std := latents.std()))
        return torch.zeros_like(std), std


class CogVideoXDenoising(Denoising):
    """Eight blocks of width 128 over text and video together, which predict v."""

    autoencoding, pipeline_class, text_length = CogVideoXAutoencoding, CogVideoXPipeline, TEXT_LENGTH
    recipe: ClassVar = {"schedule": SCHEDULE}

    def __init__(self, vocabulary: int) -> None:
        super().__init__(vocabulary)
        self.transformer = CogVideoXTransformer3DModel(
            num_layers=8,
            num_attention_heads=4,
            attention_head_dim=32,
            time_embed_dim=16,
            text_embed_dim=TEXT_WIDTH,
            max_text_seq_length=TEXT_LENGTH,
            in_channels=CHANNELS,
            out_channels=CHANNELS,
            sample_frames=17,
            sample_height=8,
            sample_width=8,
            spatial_interpolation_scale=1.0,
        )
        nn.init.zeros_(self.transformer.proj_out.weight)
        self.text_encoder = build_text_encoder(T5EncoderModel, vocabulary)
        self.scheduler = CogVideoXDDIMScheduler(**SCHEDULE)

    def loss(self, latents: Tensor, ids: Tensor) -> Tensor:
        timesteps = (1000 * self.levels(latents)).long().clamp(max=999)
        latents, text = latents.transpose(1, 2), self.text_encoder(ids).last_hidden_state
        noise = torch.randn_like(latents)
        v = self.transformer(self.scheduler.add_noise(latents, noise, timesteps), text, timesteps).sample
        return nn.functional.mse_loss(v, self.scheduler.get_velocity(latents, noise, timesteps))
