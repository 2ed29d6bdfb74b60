"""The adapter for CogVideoX-2B and models built like it."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from diffusers import AutoencoderKLCogVideoX, CogVideoXPipeline, CogVideoXTransformer3DModel
from torch import Tensor

from physnb.backbones.base import Level
from physnb.backbones.pipeline import Adapter


class CogVideoX(Adapter):
    """v-prediction, in flow coordinates, where the stock DDIM step is exactly an Euler step.

    The network takes cos(phi) latents + sin(phi) noise, which is k x for sigma = sin(phi) / k and
    k = cos(phi) + sin(phi). No timestep is clean, so levels below the first are given timestep 0.
    """

    pipeline_class, vae_class = CogVideoXPipeline, AutoencoderKLCogVideoX
    transformer_class = CogVideoXTransformer3DModel
    defaults: ClassVar = {
        "frames": 81,
        "size": 256,
        "text_length": None,
        "prompt": "a video of an object",
        "frame_rate": 8,
    }

    def _check_parts(self, scheduler: dict[str, Any]) -> None:
        name, known = scheduler["_class_name"], ("CogVideoXDDIMScheduler", "CogVideoXDPMScheduler")
        if name not in known or scheduler.get("prediction_type") != "v_prediction":
            raise ValueError(f"{self.source} needs a {' or '.join(known)} set to v_prediction; it has a {name}.")

    def _describe(self) -> None:
        vae, config = self.vae.config, self.transformer.config
        if config.use_rotary_positional_embeddings or config.patch_size_t is not None:
            raise ValueError(f"{self.source} is built like CogVideoX-5B or 1.5; the supported layout is the 2B's.")
        self.blocks, self.channels = self.transformer.transformer_blocks, vae.latent_channels
        self.strides = int(vae.temporal_compression_ratio), 2 ** (len(vae.block_out_channels) - 1)
        self.patch, self.text_length = (1, config.patch_size), config.max_text_seq_length
        self.frame_step = 2 * self.strides[0]  # with an even count of latent frames, the decoder adds frames
        signal = self.scheduler.alphas_cumprod.double().numpy()
        self.sigmas = np.sqrt(1 - signal) / (np.sqrt(signal) + np.sqrt(1 - signal))  # of each timestep

    def grid(self, steps: int, latents: Sequence[int] | None = None) -> list[float]:
        if steps > len(self.sigmas):
            raise ValueError(f"This CogVideoX has {len(self.sigmas)} timesteps, too few for {steps} steps.")
        self.scheduler.set_timesteps(steps)
        return [*self.sigmas[self.scheduler.timesteps[:steps].numpy()].tolist(), 0.0]  # 61 steps would give it 62

    def _keep_positions(self, frames: int, height: int, width: int) -> None:
        """Make this shape the network's default: for any other, it works out its table of positions at every call."""
        embed, shape = self.transformer.patch_embed, (height, width, (frames - 1) * self.strides[0] + 1)
        if (embed.sample_height, embed.sample_width, embed.sample_frames) != shape:
            embed.pos_embedding = embed._get_positional_embeddings(*shape, device=self.device)
            embed.sample_height, embed.sample_width, embed.sample_frames = shape

    def velocity(self, x: Tensor, sigma: Level, text: Tensor) -> Tensor:
        return self.velocity_told(x, sigma, text, sigma)

    def velocity_told(self, x: Tensor, sigma: Level, text: Tensor, told: Level) -> Tensor:
        self._keep_positions(*x.shape[2:])
        norm, timestep = np.hypot(1 - sigma, sigma), np.interp(told, self.sigmas, range(len(self.sigmas)))
        k, skip = (self._timesteps(one, len(x)).view(-1, 1, 1, 1, 1) for one in (1 / norm, (2 * sigma - 1) / norm))
        v = self.transformer(
            hidden_states=(k * x).transpose(1, 2).to(self.dtype),
            encoder_hidden_states=text.expand(len(x), -1, -1),
            timestep=self._timesteps(timestep, len(x)),
        ).sample
        return k * (skip * x + v.transpose(1, 2).float())

    def _statistics(self) -> tuple[Any, Any]:
        return 0, 1 / self.vae.config.scaling_factor

    def to_stock(self, latents: Tensor) -> Tensor:
        return latents.transpose(1, 2)

    def _embed(self, prompts: list[str]) -> list[Tensor]:
        return self._t5(prompts, masked=False, zeroed=False)
