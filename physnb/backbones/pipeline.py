"""What the adapters of diffusers pipelines share: loading the parts, LoRA, and the limits on a clip's shape."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import diffusers
import numpy as np
import torch
import transformers
from torch import Tensor

from physnb.backbones import compiled
from physnb.backbones.base import Generator, Level
from physnb.backbones.checkpoint import (
    Checkpoint,
    load_network,
    load_weights,
    quietly,
    read_json,
    untrained,
)
from physnb.backbones.lora import apply_lora
from physnb.backbones.options import Options
from physnb.backbones.shortcuts import Rotated, untouched, wrapped
from physnb.backbones.text import embed_prompts, load_tokenizer
from physnb.cpu import channels_last, fast_kernels


class Adapter(Generator):
    """The base of a pipeline's adapter. The folder's scheduler supplies the grid and nothing else.

    A subclass names its classes and `defaults`, and has `_describe`, `_statistics`, `grid`, `velocity` and `_embed`.
    """

    pipeline_class: Any
    vae_class: Any
    transformer_class: Any
    defaults: ClassVar[dict[str, Any]]
    rotary = False  # whether self-attention turns its queries and keys by their positions, just after their norms

    strides: tuple[int, int]  # of the VAE, in time and in space
    patch: tuple[int, int]  # of the transformer, likewise
    frame_step: int  # a clip has a multiple of this many frames, plus one

    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self.checkpoint, self.source, self.device = checkpoint, checkpoint.source, options.device
        self.code = options.code
        self.extras = options.over(checkpoint, self.defaults)
        if absent := {"frames", "size", "text_length"} - self.extras.keys():
            raise ValueError(f"{type(self).__name__}.defaults must give {', '.join(sorted(absent))}.")
        self.frames, self.size = self.extras["frames"], self.extras["size"]
        self.text_length, self.prompt = self.extras["text_length"], self.extras.get("prompt", "")
        self.frame_rate = self.extras.get("frame_rate", 16)

        config = read_json(checkpoint.part("scheduler") / "scheduler_config.json")
        self._check_parts(config)
        self.scheduler = getattr(diffusers, config["_class_name"]).from_config(config)
        self.vae = load_network(self.vae_class, checkpoint.part("vae"), dtype=torch.float32).to(self.device)
        channels_last(self.vae)
        self.transformer = self._transformer(options).eval().to(self.device)
        self.dtype = self.transformer.proj_out.weight.dtype
        if options.lora is not None:
            apply_lora(self, Path(options.lora))

        self.width, channels = self._sizes()
        self._describe()
        if (len(self.strides), len(self.patch)) != (2, 2):
            raise ValueError("An adapter's strides and patch must each be two numbers: in time, and in space.")
        if channels != self.channels:
            raise ValueError(f"The transformer takes {channels} channels; the VAE gives {self.channels}.")
        self.check_shape(self.frames, self.size, self.size)
        self.compiled = compiled.CompiledBlocks(self.blocks, self.width, self.device, options.compile)

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.checkpoint)

    def tuned(self) -> AbstractContextManager[Any]:
        if self.compiled.forwards:
            return self.compiled.active()
        return self._on_a_cpu() if (self.device.type, self.dtype) == ("cpu", torch.float32) else nullcontext()

    @contextmanager
    def _on_a_cpu(self) -> Iterator[None]:
        layers = untouched(map(self.self_attention, range(len(self.blocks)))) if self.rotary else []
        with fast_kernels(), wrapped(layers, Rotated):
            yield

    def _check_parts(self, scheduler: dict[str, Any]) -> None:
        """Raise ValueError, before any weights are fetched, if the pipeline is of a kind that is not supported."""

    @abstractmethod
    def _describe(self) -> None:
        """Set `blocks`, `channels`, `strides`, `patch` and `frame_step` from the loaded parts."""

    @abstractmethod
    def _statistics(self) -> tuple[Any, Any]:
        """The mean and std that the VAE's latents are normalised by: numbers, or one for each channel."""

    def _scaling(self) -> Iterator[Tensor]:
        return (torch.as_tensor(one, device=self.device).float().view(-1, 1, 1, 1) for one in self._statistics())

    def _encode(self, pixels: Tensor) -> Tensor:
        mean, std = self._scaling()
        return (self.vae.encode(pixels).latent_dist.mode() - mean) / std

    def _decode(self, latents: Tensor, *more: Any) -> Tensor:
        mean, std = self._scaling()
        return self.vae.decode(latents * std + mean, *more).sample

    def _t5(self, prompts: list[str], masked: bool, zeroed: bool) -> list[Tensor]:
        """`_embed` for a pipeline whose text encoder is a kind of T5. The options are `embed_prompts`'s."""
        kind = getattr(transformers, self.checkpoint.index["text_encoder"][1])
        return embed_prompts(kind, self.checkpoint, prompts, self.text_length, self.device, masked, zeroed)

    def stock_pipeline(self) -> Any:
        """The library's own pipeline around this transformer and VAE, to check an adapter against."""
        parts = {"transformer": self.transformer, "vae": self.vae}
        for name, entry in self.checkpoint.index.items():
            if isinstance(entry, list) and all(entry) and name not in parts:
                folder, kind = self.checkpoint.part(name), getattr(transformers, entry[1], type(None))
                if issubclass(kind, transformers.PreTrainedModel):
                    parts[name] = load_network(kind, folder, dtype=torch.float32).to(self.device)
        with quietly():
            pipeline = self.pipeline_class.from_pretrained(self.checkpoint.folder, use_safetensors=True, **parts)
        pipeline.set_progress_bar_config(disable=True)
        return pipeline

    def to_stock(self, latents: Tensor) -> Tensor:
        """[clip, channel, frame, height, width], rearranged as the stock pipeline takes its `latents`."""
        return latents

    def stock_options(self) -> dict[str, Any]:
        """What makes the stock pipeline sample as `generate` does by default."""
        return {"guidance_scale": 1.0, "max_sequence_length": self.text_length}

    def _sizes(self) -> tuple[int, int]:
        """The transformer's width, and the channels that it takes."""
        config = self.transformer.config
        return config.num_attention_heads * config.attention_head_dim, config.in_channels

    def _transformer(self, options: Options) -> Any:
        transformer = options.transformer
        if isinstance(transformer, Path) and not transformer.exists():
            raise FileNotFoundError(f"The transformer {transformer} does not exist.")
        if isinstance(transformer, Path) and transformer.is_file():
            transformer = load_weights(self.transformer_class, transformer, self.checkpoint, options.dtype)
        elif not isinstance(transformer, torch.nn.Module):
            folder = self.checkpoint.part("transformer") if transformer is None else Path(transformer)
            folder = folder / "transformer" if (folder / "model_index.json").is_file() else folder
            wanted = self.transformer_class.__name__
            if (found := read_json(folder / "config.json").get("_class_name", wanted)) != wanted:
                raise ValueError(f"{self.source} takes a {wanted}, and {folder} holds a {found}.")
            transformer = load_network(self.transformer_class, folder, dtype=options.dtype)
        elif not isinstance(transformer, self.transformer_class):
            raise ValueError(f"{self.source} takes a {self.transformer_class.__name__}, not {type(transformer)}.")
        elif options.lora is not None:
            transformer = copy.deepcopy(transformer)  # the caller's own stays as it is
        return transformer if options.random_weights is None else untrained(transformer, options.random_weights)

    def _load_lora(self, path: Path) -> None:
        parts = {"vae": self.vae, "scheduler": self.scheduler, "transformer": self.transformer}
        pipeline = self.pipeline_class(tokenizer=None, text_encoder=None, **parts)
        folder, name = (path, None) if path.is_dir() else (path.parent, path.name)
        pipeline.load_lora_weights(folder, weight_name=name, use_safetensors=True)

    def check_shape(self, frames: int, height: int, width: int) -> None:
        name, multiple = type(self).__name__, self.strides[1] * self.patch[1]
        if frames < 1 or (frames - 1) % self.frame_step:
            raise ValueError(f"This {name} takes {self.frame_step}n + 1 frames, such as 17 or 81, not {frames}.")
        if min(height, width) < 1 or height % multiple or width % multiple:
            raise ValueError(f"This {name} takes sides that are multiples of {multiple}, not {height}x{width}.")

    def extents(self, latents: Sequence[int] | None = None) -> Sequence[int]:
        """The frames, height and width of such latents, or of those of a clip of the default shape."""
        side = self.size // self.strides[1]
        return latents[2:] if latents else ((self.frames - 1) // self.strides[0] + 1, side, side)

    def token_grid(self, latents: Sequence[int] | None = None) -> tuple[int, ...]:
        extents, patch = self.extents(latents), [*self.patch, self.patch[1]]
        if any(extent % side for extent, side in zip(extents, patch, strict=True)):
            raise ValueError(f"Latents of {list(extents)} do not divide into this model's patches of {patch}.")
        return tuple(extent // side for extent, side in zip(extents, patch, strict=True))

    def self_attention(self, block: int) -> torch.nn.Module:
        return self.blocks[block].get_submodule("attn1")

    def text_settings(self) -> dict[str, Any]:
        return {"text_encoder": self.checkpoint.digest("text_encoder", "tokenizer"), "text_length": self.text_length}

    def _timesteps(self, value: Level, count: int) -> torch.Tensor:
        """In fp32 whatever the network's precision: bf16 would turn 999 into 1000."""
        if isinstance(value, np.ndarray):
            return torch.tensor(value, dtype=torch.float32, device=self.device)
        return torch.full((count,), value, dtype=torch.float32, device=self.device)
