"""The adapter for Wan 2.1 text-to-video pipelines, of any size."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import torch
from diffusers import AutoencoderKLWan, WanPipeline, WanTransformer3DModel
from diffusers.pipelines.wan.pipeline_wan import prompt_clean
from torch import Tensor

from physnb.backbones.base import Level
from physnb.backbones.pipeline import Adapter
from physnb.backbones.shortcuts import Biased, wrapped
from physnb.backbones.text import rows_in_use


def padding_bias(rows: int, lengths: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Logits [clip, 1, 1, row] that make `rows` rows of text act as if they were padded to `lengths`.

    Wan attends to its padding, and attention to m rows of zeros equals attention to one with log m added to its logit.
    So the last row must be padding. In half precision the last two must be: the second makes up for rounding.
    """
    bias = torch.zeros(len(lengths), 1, 1, rows, device=lengths.device, dtype=dtype)
    count = (lengths - rows + 1).float()
    if dtype != torch.float32:
        bias[:, 0, 0, -2] = (0.95 * (count + 1)).log()
        count = count + 1 - bias[:, 0, 0, -2].float().exp()
    bias[:, 0, 0, -1] = count.log()
    return bias


def padding_counted(transformer: Any, bias: Tensor) -> AbstractContextManager[None]:
    return wrapped((block.attn2 for block in transformer.blocks), lambda stock: Biased(stock, bias))


class WithWanVae(Adapter):
    """Wan's VAE and flow scheduler, which Cosmos3 has too."""

    vae_class = AutoencoderKLWan

    def _check_parts(self, scheduler: dict[str, Any]) -> None:
        name = scheduler["_class_name"]
        if not (name == "FlowMatchEulerDiscreteScheduler" or scheduler.get("use_flow_sigmas")):
            raise ValueError(f"{self.source} has a {name} that is not set up for flow matching.")

    def _describe(self) -> None:
        vae = self.vae.config
        self.channels, self.frame_step = vae.z_dim, vae.scale_factor_temporal
        self.strides = vae.scale_factor_temporal, vae.scale_factor_spatial

    def grid(self, steps: int, latents: Sequence[int] | None = None) -> list[float]:
        self.scheduler.set_timesteps(steps)
        return self.scheduler.sigmas.tolist()

    def _statistics(self) -> tuple[Any, Any]:
        return self.vae.config.latents_mean, self.vae.config.latents_std


class Wan(WithWanVae):
    """Rectified flow: the network takes the timestep 1000 sigma and returns noise - latents, which is dx/dsigma."""

    pipeline_class, transformer_class = WanPipeline, WanTransformer3DModel
    defaults: ClassVar = {"frames": 81, "size": 256, "text_length": 512, "prompt": "", "frame_rate": 16}
    rotary = True

    def _check_parts(self, scheduler: dict[str, Any]) -> None:
        if self.checkpoint.index.get("boundary_ratio") is not None:
            raise ValueError(f"{self.source} switches between two transformers; only one is supported.")
        super()._check_parts(scheduler)

    def _describe(self) -> None:
        super()._describe()
        self.blocks, self.patch = self.transformer.blocks, tuple(self.transformer.config.patch_size[:2])

    def _condensed(self, text: Tensor) -> tuple[Tensor, Tensor | None]:
        """As few rows as will do, and the logits that make each prompt act as it would alone."""
        used, length = rows_in_use(text), min(self.text_length, text.shape[1])
        if used + 2 < length:
            return text[:, : used + 2], padding_bias(used + 2, torch.tensor([length], device=self.device), self.dtype)
        text = text[:, : max(used, length)]
        if used <= length or len(text) == 1:
            return text, None
        spare = ~text.any(2) & (torch.arange(used, device=self.device) >= length)
        return text, torch.zeros_like(spare, dtype=self.dtype).masked_fill(spare, -torch.inf)[:, None, None]

    def velocity(self, x: Tensor, sigma: Level, text: Tensor) -> Tensor:
        text, bias = self._condensed(text)
        with nullcontext() if bias is None else padding_counted(self.transformer, bias):
            timestep = self._timesteps(1000 * sigma, len(x))
            return self.transformer(x.to(self.dtype), timestep, text.expand(len(x), -1, -1)).sample.float()

    def token_grid(self, latents: Sequence[int] | None = None) -> tuple[int, ...]:
        config, extents = self.transformer.config, self.extents(latents)
        if any(n // side > config.rope_max_seq_len for n, side in zip(extents, config.patch_size, strict=True)):
            raise ValueError(f"Latents of {list(extents)} pass this Wan's {config.rope_max_seq_len} patches a side.")
        return super().token_grid(latents)

    def _embed(self, prompts: list[str]) -> list[Tensor]:
        return self._t5([prompt_clean(prompt) for prompt in prompts], masked=True, zeroed=True)
