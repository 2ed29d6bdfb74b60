"""The adapter for Wan 2.1 text-to-video pipelines, of any size."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers import AutoencoderKLWan, WanPipeline, WanTransformer3DModel
from torch import Tensor

from physnb.backbones.base import Generator
from physnb.backbones.checkpoint import Checkpoint, load_network
from physnb.backbones.wan_text import embed_prompts, padding_counted
from physnb.cpu import channels_last
from physnb.files import PathLike

DEFAULTS = {"frames": 81, "size": 256, "text_length": 512, "prompt": ""}  # the paper's setting


class Wan(Generator):
    """Rectified flow: the network takes the timestep 1000 sigma and returns noise - latents, which is dx/dsigma."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        transformer: PathLike | torch.nn.Module | None,
        lora: PathLike | None,
        device: str | torch.device | None,
        dtype: torch.dtype | None,
        frames: int | None,
        size: int | None,
        random_weights: int | None,
    ) -> None:
        if checkpoint.index.get("boundary_ratio") is not None:
            raise ValueError(f"{checkpoint.source} switches between two transformers; only one is supported.")
        extras: dict[str, Any] = DEFAULTS | checkpoint.extras
        self.checkpoint, self.source = checkpoint, checkpoint.source
        self.frames, self.size = (
            extras["frames"] if frames is None else frames,
            extras["size"] if size is None else size,
        )
        self.text_length, self.prompt = extras["text_length"], extras["prompt"]
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.dtype = dtype or (torch.bfloat16 if self.device.type == "cuda" else torch.float32)

        self.scheduler = _scheduler(checkpoint)
        self.vae = load_network(AutoencoderKLWan, checkpoint.part("vae"), dtype=torch.float32).to(self.device)
        if self.device.type == "cpu":
            channels_last(self.vae)
        if not isinstance(transformer, torch.nn.Module):
            folder = checkpoint.part("transformer") if transformer is None else Path(transformer).expanduser()
            transformer = load_network(WanTransformer3DModel, folder, dtype=self.dtype)
        elif lora is not None:
            transformer = copy.deepcopy(transformer)  # the caller's own stays as it is
        self.transformer = transformer if random_weights is None else _untrained(transformer, random_weights)
        self.transformer.eval().to(self.device)
        self.dtype = self.transformer.patch_embedding.weight.dtype
        if lora is not None:
            self._load_lora(Path(lora).expanduser())

        config = self.transformer.config
        self.blocks, self.width = self.transformer.blocks, config.num_attention_heads * config.attention_head_dim
        self.channels = self.vae.config.z_dim
        if config.in_channels != self.channels:
            raise ValueError(f"The transformer takes {config.in_channels} channels; the VAE gives {self.channels}.")
        self.check_shape(self.frames, self.size, self.size)

    def _load_lora(self, path: Path) -> None:
        if not path.exists():
            raise FileNotFoundError(f"The LoRA {path} does not exist.")
        nothing: Any = None
        pipeline: Any = WanPipeline(nothing, nothing, self.vae, self.scheduler, self.transformer)
        folder, name = (path, None) if path.is_dir() else (path.parent, path.name)
        pipeline.load_lora_weights(folder, weight_name=name, use_safetensors=True)
        if not pipeline.get_active_adapters():
            raise ValueError(f"{path} changed nothing: its keys must start with 'transformer.'.")

    def grid(self, steps: int) -> list[float]:
        self.scheduler.set_timesteps(steps)
        return self.scheduler.sigmas.tolist()

    def velocity(self, x: Tensor, sigma: float, text: Tensor) -> Tensor:
        timestep = torch.full((len(x),), 1000 * sigma, dtype=torch.float32, device=self.device)
        padding: AbstractContextManager[None] = nullcontext()
        if self.dtype == torch.float32:  # half precision would round the bias that stands for the padding
            length = torch.tensor([text.shape[1]], device=self.device)
            text = text[:, : int(text.any(2).any(0).nonzero().max()) + 2]
            padding = padding_counted(self.transformer, text.shape[1], length)
        with padding:
            return self.transformer(x.to(self.dtype), timestep, text.expand(len(x), -1, -1)).sample.float()

    def check_shape(self, frames: int, height: int, width: int) -> None:
        stride = self.vae.config.scale_factor_temporal
        multiple = self.vae.config.scale_factor_spatial * self.transformer.config.patch_size[1]
        if frames < 1 or (frames - 1) % stride:
            raise ValueError(f"Wan takes {stride}n + 1 frames, such as 17 or 81, not {frames}.")
        if min(height, width) < 1 or height % multiple or width % multiple:
            raise ValueError(f"This Wan takes sides that are multiples of {multiple}, not {height}x{width}.")

    def tokens(self, latents: Sequence[int] | None = None) -> int:
        vae, config = self.vae.config, self.transformer.config
        side = self.size // vae.scale_factor_spatial
        extents = latents[2:] if latents else ((self.frames - 1) // vae.scale_factor_temporal + 1, side, side)
        count = 1
        for extent, patch in zip(extents, config.patch_size, strict=True):
            if extent % patch or extent // patch > config.rope_max_seq_len:
                limit = f"patches of {list(config.patch_size)}, at most {config.rope_max_seq_len} a side"
                raise ValueError(f"Latents of {list(extents)} do not divide into this Wan's {limit}.")
            count *= extent // patch
        return count

    def text_settings(self) -> dict[str, Any]:
        return {"text_encoder": self.checkpoint.digest("text_encoder", "tokenizer"), "text_length": self.text_length}

    def _statistics(self) -> tuple[Tensor, Tensor]:
        values = torch.tensor([self.vae.config.latents_mean, self.vae.config.latents_std], device=self.device)
        return values[0].view(-1, 1, 1, 1), values[1].view(-1, 1, 1, 1)

    def _encode(self, pixels: Tensor) -> Tensor:
        mean, std = self._statistics()
        return (self.vae.encode(pixels).latent_dist.mode() - mean) / std

    def _decode(self, latents: Tensor) -> Tensor:
        mean, std = self._statistics()
        return self.vae.decode(latents * std + mean).sample

    def _embed(self, prompts: list[str]) -> list[Tensor]:
        return embed_prompts(self.checkpoint, prompts, self.text_length, self.device)


def _scheduler(checkpoint: Checkpoint) -> Any:
    """The folder's own scheduler. It supplies the grid and nothing else."""
    config = json.loads((checkpoint.part("scheduler") / "scheduler_config.json").read_bytes())
    name = config["_class_name"]
    if not (name == "FlowMatchEulerDiscreteScheduler" or config.get("use_flow_sigmas")):
        raise ValueError(f"{checkpoint.source} has a {name} that is not set up for flow matching.")
    return getattr(diffusers, name).from_config(config)


def _untrained(trained: Any, seed: int) -> Any:
    """The same architecture and precisions, with the library's own initial weights."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        fresh = type(trained).from_config(trained.config).requires_grad_(False)
    for name, weight in fresh.named_parameters():
        weight.data = weight.data.to(trained.get_parameter(name).dtype)
    return fresh
