"""What the rest of the package asks of a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from physnb.batches import Batches, fitting
from physnb.clips import Clips
from physnb.disk import has_entry, read_entry, write_entry
from physnb.files import digest, digest_array

Level = float | np.ndarray


def digest_weights(network: Any) -> dict[str, str]:
    """Fingerprints of the weights as they are in memory, so that no edit can hide behind a stale cache entry."""

    def of_one(weight: Tensor) -> str:
        return digest_array(weight.detach().reshape(-1).view(torch.uint8).cpu().numpy())

    weights = network.state_dict()
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # hashing frees the interpreter
        return dict(zip(weights, pool.map(of_one, weights.values()), strict=True))


def digest_network(network: Any) -> str:
    """A fingerprint of a diffusers network, with its config and the state of its LoRAs."""
    adapters = [
        [name, layer.scaling, layer.active_adapters, layer.disable_adapters]
        for name, layer in network.named_modules()
        if hasattr(layer, "lora_A")
    ]
    config = {name: value for name, value in network.config.items() if not name.startswith("_")}
    return digest([digest_weights(network), adapters, config])


def check_videos(videos: np.ndarray) -> np.ndarray:
    videos = np.asarray(videos)
    if videos.dtype != np.uint8 or videos.ndim != 5 or videos.shape[-1] != 3:
        found = f"{videos.dtype} {list(videos.shape)}"
        raise ValueError(f"videos must be uint8 [clip, frame, height, width, 3], not {found}.")
    return videos


def check_prompts(prompt: str | Sequence[str]) -> list[str]:
    prompts = [prompt] if isinstance(prompt, str) else list(prompt)
    if not prompts or not all(isinstance(text, str) for text in prompts):
        raise ValueError("A prompt must be a string, or a list of strings with one for each clip.")
    return prompts


class Backbone(ABC):
    """Anything that `activations` can record: it sees clips of `frames` x `size` x `size`."""

    source: str
    blocks: Sequence[nn.Module]
    width: int
    frames: int
    size: int
    device: torch.device
    crop = 1.0  # the share of a picture's short side that it sees
    workers: int | None = None
    loader: Callable[[], Backbone]  # how a worker gets its copy

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Everything about the model that decides its features."""

    @abstractmethod
    def batch_size(self) -> int:
        """How many clips to run at once, memory permitting."""

    @cached_property
    def batches(self) -> Batches:
        return Batches()

    def hooked(self) -> bool:
        """Whether any of its networks has a hook."""
        networks = [*self.blocks, *(part for part in vars(self).values() if isinstance(part, nn.Module))]
        return any(part._forward_hooks or part._forward_pre_hooks for one in networks for part in one.modules())

    def read(self, clips: Clips) -> np.ndarray:
        """The pixels that the model sees: uint8 [clip, frame, size, size, 3]."""
        return clips.read(self.frames, self.size)

    def __repr__(self) -> str:
        shape = f"{self.frames}x{self.size}x{self.size}"
        return f"<{type(self).__name__}: {len(self.blocks)} blocks of width {self.width}, clips of {shape}>"


class Encoder(Backbone):
    """A backbone that sees the clean clip once, so it has the one level t = 1."""

    @abstractmethod
    def features(self, videos: np.ndarray) -> Tensor:
        """fp32 [clip, block, channel], from uint8 [clip, frame, height, width, 3]."""


class Generator(Backbone):
    """A video diffusion model in flow coordinates: x = (1 - sigma) latents + sigma noise.

    An adapter supplies the abstract methods; batching, checks and the cache of prompts are here.
    """

    transformer: Any
    vae: Any
    dtype: torch.dtype
    prompt: str
    channels: int
    lora_targets: tuple[str, ...] = ("to_q", "to_k", "to_v", "to_out.0")
    takes_first_frame = False
    code: str | None = None  # a fingerprint of an adapter from outside the package

    @abstractmethod
    def grid(self, steps: int, latents: Sequence[int] | None = None) -> list[float]:
        """The stock sampler's steps + 1 values of sigma, from noise down to 0, for latents of this shape."""

    @abstractmethod
    def velocity(self, x: Tensor, sigma: Level, text: Tensor) -> Tensor:
        """dx/dsigma in fp32, given a level and `embed`'s rows, each for every clip or for all."""

    @abstractmethod
    def check_shape(self, frames: int, height: int, width: int) -> None:
        """Raise ValueError if the model would drop frames or pixels of such a clip."""

    @abstractmethod
    def token_grid(self, latents: Sequence[int] | None = None) -> tuple[int, ...]:
        """The frames, rows and columns of tokens for latents of this shape, or for a clip of the default shape."""

    @abstractmethod
    def self_attention(self, block: int) -> nn.Module:
        """The layer of a block in which video tokens attend to each other."""

    @abstractmethod
    def text_settings(self) -> dict[str, Any]:
        """Everything but the prompt that decides an embedding."""

    @abstractmethod
    def _encode(self, pixels: Tensor) -> Tensor:
        """Normalised latents, from [clip, 3, frame, height, width] in [-1, 1]."""

    @abstractmethod
    def _decode(self, latents: Tensor) -> Tensor:
        """The inverse of `_encode`."""

    @abstractmethod
    def _embed(self, prompts: list[str]) -> list[Tensor]:
        """Load the text encoder, embed each prompt as fp32 [row, channel] on the CPU, and let the encoder go."""

    def tokens(self, latents: Sequence[int] | None = None) -> int:
        return math.prod(self.token_grid(latents))

    def velocity_told(self, x: Tensor, sigma: float, text: Tensor, told: float) -> Tensor:
        """`velocity` at `sigma`, with the network given the timestep of the level `told`."""
        return self.velocity(x, told, text)

    def velocity_held(self, x: Tensor, sigma: float, text: Tensor) -> Tensor:
        """`velocity`, with the network told that the first frame is clean. For a model that `takes_first_frame`."""
        raise NotImplementedError

    def embed_for(self, prompt: str | Sequence[str], latents: Sequence[int], negative: bool = False) -> Tensor:
        """`embed`, for a model whose text depends on the clips' shape, or on being the negative."""
        return self.embed(prompt)

    def tuned(self) -> AbstractContextManager[Any]:
        """A context in which `velocity` computes the same, faster."""
        return nullcontext()

    def settings(self) -> dict[str, Any]:
        weights = {"transformer": digest_network(self.transformer), "vae": digest_network(self.vae)}
        shape = {"frames": self.frames, "size": self.size}
        precision = {"precision": str(self.dtype).removeprefix("torch.")}
        return weights | shape | self.text_settings() | precision | self.adapter_settings()

    def adapter_settings(self) -> dict[str, Any]:
        return {"adapter": self.code} if self.code else {}

    def batch_size(self, latents: Sequence[int] | None = None) -> int:
        return fitting(self.tokens(latents) * self.width, self.device)

    def split(self, latents: Sequence[int]) -> Iterator[slice]:
        """The transformer's batches, for latents of this shape."""
        return self.batches.split(latents[0], self.batch_size(latents), self.tokens(latents) * self.width, self.device)

    @cached_property
    def _vae_batches(self) -> Batches:
        return Batches()

    @torch.no_grad()
    def _by_batch(self, function: Callable[[Any], Tensor], clips: Any, pixels: int) -> Tensor:
        if len(clips) == 0:
            raise ValueError("There are no clips.")
        batches, sizes = self._vae_batches, (len(clips), max(1, 2**20 // pixels), pixels, self.device)
        return batches.halving(lambda: torch.cat([function(clips[rows]) for rows in batches.split(*sizes)]))

    def encode(self, videos: np.ndarray) -> Tensor:
        """fp32 latents on the model's device, from uint8 [clip, frame, height, width, 3]."""
        videos = check_videos(videos)
        self.check_shape(*videos.shape[1:4])

        def encode(batch: np.ndarray) -> Tensor:
            return self._encode(torch.from_numpy(batch.copy()).to(self.device).permute(0, 4, 1, 2, 3) / 127.5 - 1)

        return self._by_batch(encode, videos, int(np.prod(videos.shape[1:4])))

    def as_latents(self, latents: Tensor | np.ndarray) -> Tensor:
        """fp32 on the model's device, checked to be [clip, channel, frame, height, width]."""
        latents = torch.as_tensor(latents).to(self.device, torch.float32)
        if latents.ndim != 5 or latents.shape[1] != self.channels or len(latents) == 0:
            found = list(latents.shape)
            raise ValueError(f"Latents must be [clip, {self.channels}, frame, height, width], not {found}.")
        if not latents.isfinite().all():
            raise ValueError("The latents hold values that are not finite.")
        self.tokens(latents.shape)
        return latents

    def decode(self, latents: Tensor | np.ndarray) -> np.ndarray:
        """uint8 [clip, frame, height, width, 3], from latents."""

        def decode(batch: Tensor) -> Tensor:
            return ((self._decode(batch) + 1) * 127.5).round().clamp(0, 255).to(torch.uint8).cpu()

        pixels = self._by_batch(decode, self.as_latents(latents), self.frames * self.size**2)
        return pixels.permute(0, 2, 3, 4, 1).contiguous().numpy()

    @cached_property
    def _unstored(self) -> dict[str, dict[str, np.ndarray]]:
        """Embeddings that the cache would not take."""
        return {}

    def embed(self, prompt: str | Sequence[str]) -> Tensor:
        """[prompt, row, channel], as the stock pipeline embeds. The text encoder is loaded only for a new prompt.

        A prompt past the text length is never cut: it gets more rows, or is an error if the model can take no more.
        """
        prompts, settings = check_prompts(prompt), self.text_settings() | self.adapter_settings()
        keys = {text: "prompts/" + digest([settings, text]) for text in prompts}
        entries = {text: read_entry(key) or self._unstored.get(key, {}) for text, key in keys.items()}
        if new := [text for text, entry in entries.items() if not entry]:
            with torch.no_grad():
                made = self._embed(new)
            for text, rows in zip(new, made, strict=True):
                if not (rows.isfinite().all() and rows.any()):
                    raise ValueError(f"The text encoder of {self.source} gave zeros or non-finite values.")
                entries[text] = {"rows": rows.numpy()}
                write_entry(keys[text], entries[text], optional=True)
                if not has_entry(keys[text]):
                    self._unstored[keys[text]] = entries[text]
        embedded = [torch.from_numpy(entries[text]["rows"]) for text in prompts]
        return nn.utils.rnn.pad_sequence(embedded, batch_first=True).to(self.device, self.dtype)

    @property
    def vae_latents(self) -> Encoder:
        """The paper's baseline as a backbone of one block: this model's latents, averaged over time and space."""
        return VaeLatents(self)


class VaeLatents(Encoder):
    def __init__(self, model: Generator) -> None:
        self.model, self.source, self.frames, self.size = model, model.source, model.frames, model.size
        self.blocks, self.width = [model.vae], model.channels
        self.device, self.workers = model.device, model.workers
        if model.workers is not None:
            load: Any = model.loader
            self.loader = lambda: load().vae_latents

    def settings(self) -> dict[str, Any]:
        shape = {"frames": self.frames, "size": self.size}
        return {"vae": digest_network(self.model.vae)} | shape | self.model.adapter_settings()

    def batch_size(self) -> int:
        return self.model.batch_size()

    def features(self, videos: np.ndarray) -> Tensor:
        return self.model.encode(videos).flatten(2).mean(2)[:, None]
