"""The adapter for LTX-Video pipelines."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from diffusers import AutoencoderKLLTXVideo, LTXPipeline, LTXVideoTransformer3DModel
from diffusers.pipelines.ltx.pipeline_ltx import calculate_shift
from torch import Tensor

from physnb.backbones.base import Level
from physnb.backbones.pipeline import Adapter
from physnb.backbones.shortcuts import OneKey, untouched, wrapped
from physnb.backbones.text import rows_in_use


def log_shift(scheduler: Any, tokens: int) -> float:
    """LTX spends more of its steps at high noise the more tokens a clip has."""
    names = ("base_image_seq_len", "max_image_seq_len", "base_shift", "max_shift")
    return calculate_shift(tokens, *(scheduler.config[name] for name in names))


def call(
    transformer: Any, x: Tensor, timestep: Tensor, text: Tensor, mask: Tensor | None, scale: Sequence[float]
) -> Tensor:
    """The network on latents [clip, channel, frame, height, width]. `scale` is a token's seconds, height and width."""
    tokens = transformer(
        hidden_states=x.flatten(2).transpose(1, 2),
        encoder_hidden_states=text,
        timestep=timestep,
        encoder_attention_mask=mask,
        rope_interpolation_scale=scale,
        **dict(zip(("num_frames", "height", "width"), x.shape[2:], strict=True)),
    ).sample
    return tokens.transpose(1, 2).reshape(x.shape)


class LTX(Adapter):
    """Rectified flow, as Wan. Like the stock pipeline, it hides padding from the transformer but not from T5."""

    pipeline_class, vae_class, transformer_class = LTXPipeline, AutoencoderKLLTXVideo, LTXVideoTransformer3DModel
    defaults: ClassVar = {"frames": 97, "size": 256, "text_length": 128, "prompt": "a video", "frame_rate": 25}
    rotary = takes_first_frame = True

    def _check_parts(self, scheduler: dict[str, Any]) -> None:
        if (name := scheduler["_class_name"]) != "FlowMatchEulerDiscreteScheduler":
            raise ValueError(f"{self.source} needs a FlowMatchEulerDiscreteScheduler; it has a {name}.")

    def _describe(self) -> None:
        config = self.transformer.config
        if (config.patch_size_t, config.patch_size) != (1, 1):
            raise ValueError(f"{self.source} has patches of several latents; the published LTX models have one.")
        self.blocks, self.channels = self.transformer.transformer_blocks, self.vae.config.latent_channels
        self.strides, self.patch = (self.vae.temporal_compression_ratio, self.vae.spatial_compression_ratio), (1, 1)
        self.frame_step = self.strides[0]
        self.scale = self.strides[0] / self.frame_rate, self.strides[1], self.strides[1]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"frame_rate": self.frame_rate}

    def grid(self, steps: int, latents: Sequence[int] | None = None) -> list[float]:
        if steps == 1:  # the stock scheduler would divide by zero
            return [1.0, 0.0]
        shift = log_shift(self.scheduler, self.tokens(latents))
        self.scheduler.set_timesteps(sigmas=np.linspace(1, 1 / steps, steps), mu=shift)
        return self.scheduler.sigmas.tolist()

    def velocity(self, x: Tensor, sigma: Level, text: Tensor) -> Tensor:
        return self._at(x, self._timesteps(1000 * sigma, len(x)), text)

    def velocity_held(self, x: Tensor, sigma: float, text: Tensor) -> Tensor:
        timestep = torch.full_like(x[:, 0], 1000 * sigma)
        timestep[:, 0] = 0
        return self._at(x, timestep.flatten(1), text)

    def _at(self, x: Tensor, timestep: Tensor, text: Tensor) -> Tensor:
        text = text[:, : rows_in_use(text)]
        mask, text = None if len(text) == 1 else text.any(2), text.expand(len(x), -1, -1)
        constant = untouched(block.attn2 for block in self.blocks) if text.shape[1] == 1 else []
        # All clips have the same positions, so the table is made for one.
        one_table = self.transformer.rope.register_forward_pre_hook(lambda _, args: (args[0][:1], *args[1:]))
        with one_table, wrapped(constant, OneKey):
            return call(self.transformer, x.to(self.dtype), timestep, text, mask, self.scale).float()

    def _statistics(self) -> tuple[Any, Any]:
        return self.vae.latents_mean, self.vae.latents_std.float() / self.vae.config.scaling_factor

    def to_stock(self, latents: Tensor) -> Tensor:
        return latents.flatten(2).transpose(1, 2)

    def stock_options(self) -> dict[str, Any]:
        return super().stock_options() | {"frame_rate": self.frame_rate}

    def _decode(self, latents: Tensor, *_: Any) -> Tensor:
        timestep = self._timesteps(0, len(latents)) if self.vae.config.timestep_conditioning else None
        with torch.random.fork_rng([self.device] if latents.is_cuda else []):  # the 0.9.1 decoder draws noise
            torch.default_generator.manual_seed(0)
            if latents.is_cuda:
                torch.cuda.default_generators[latents.device.index].manual_seed(0)
            return super()._decode(latents, timestep)

    def _embed(self, prompts: list[str]) -> list[Tensor]:
        return self._t5(prompts, masked=False, zeroed=True)  # a row of zeros stands for a masked row
