"""Read and edit the blocks' outputs. Every hook lives inside a `with`, so none outlasts a call or an exception."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import _get_current_function_mode_stack

from physnb.files import digest, digest_array


@dataclass(frozen=True)
class Corrupt:
    """The paper's intervention: add alpha x (each token's std over channels) x noise to one block's output.

    The noise is fresh at every noise level, and depends on the clip and the seed but not on the batch.
    """

    block: int
    alpha: float = 0.5
    seed: int = 0

    def describe(self) -> list[Any]:
        return ["Corrupt", int(self.block), float(self.alpha), int(self.seed)]

    def apply(self, hidden: Tensor, calls: Sequence[str]) -> Tensor:
        """`hidden` is [clip, token, channel]; `calls` names this call of the network for each clip."""
        seeds = [int(digest([call, int(self.block), int(self.seed)])[:15], 16) for call in calls]
        generators = [torch.Generator(hidden.device).manual_seed(seed) for seed in seeds]
        noise = torch.stack([torch.randn(hidden.shape[1:], generator=one, device=hidden.device) for one in generators])
        return (hidden + self.alpha * hidden.float().std(-1, keepdim=True) * noise).to(hidden.dtype)


@dataclass(frozen=True, eq=False)
class Steer:
    """Move every token of one block's output along `direction`, by alpha x (its std over channels) in each channel.

    That is as far as `Corrupt` moves it at the same alpha. A probe's `-weight` points towards plausible.
    """

    block: int
    direction: np.ndarray = field(repr=False)
    alpha: float = 0.1

    def __post_init__(self) -> None:
        vars(self)["direction"] = direction = np.array(self.direction, np.float32)
        if direction.ndim != 1 or not (np.isfinite(direction).all() and direction.any()):
            raise ValueError("direction must be one finite number for each channel, and not all zeros.")

    def describe(self) -> list[Any]:
        return ["Steer", int(self.block), float(self.alpha), digest_array(self.direction)]

    def apply(self, hidden: Tensor, calls: Sequence[str]) -> Tensor:
        if len(self.direction) != hidden.shape[-1]:
            raise ValueError(f"direction has {len(self.direction)} channels, and the model {hidden.shape[-1]}.")
        step = torch.from_numpy(self.direction / np.sqrt(np.square(self.direction).mean())).to(hidden.device)
        return (hidden + self.alpha * hidden.float().std(-1, keepdim=True) * step).to(hidden.dtype)


Edit = Corrupt | Steer


def video_tokens(output: Tensor | tuple[Any, ...]) -> Tensor:
    """[clip, token, channel] of a block's output. A block that also returns text or attention puts the video first.

    Cosmos3's have no axis of clips, and put the text first.
    """
    return output if isinstance(output, Tensor) else output[1][None] if output[0].ndim == 2 else output[0]


def _with_video(output: Tensor | tuple[Any, ...], video: Tensor) -> Any:
    if isinstance(output, Tensor):
        return video
    return (output[0], video[0]) if output[0].ndim == 2 else (video, *output[1:])


def check_edits(blocks: Sequence[nn.Module], edits: Sequence[Edit]) -> None:
    if isinstance(edits, Edit):
        raise TypeError(f"edits must be a list, such as [{edits}].")
    for edit in edits:
        if edit.block not in range(len(blocks)):
            raise ValueError(f"{edit} names no block of this model, whose blocks are 0 to {len(blocks) - 1}.")


@contextmanager
def interruptible(network: nn.Module) -> Iterator[None]:
    """An interrupt can land between setting a hook and arranging its removal. So afterwards, undo whatever is new."""
    parts, grad, modes = list(network.modules()), torch.is_grad_enabled(), len(_get_current_function_mode_stack())
    before = [({*one._forward_hooks, *one._forward_pre_hooks}, dict(vars(one))) for one in parts]
    try:
        yield
    except BaseException as error:
        interrupt = error if isinstance(error, KeyboardInterrupt) else error.__context__  # a clean-up can trip over it
        if not isinstance(interrupt, KeyboardInterrupt):
            raise
        traceback.clear_frames(interrupt.__traceback__)  # contexts that it cut off end now, and not at some later time
        for part, (known, attributes) in zip(parts, before, strict=True):
            for hooks in (part._forward_hooks, part._forward_pre_hooks):
                for key in hooks.keys() - known:
                    del hooks[key]
            for name in ("processor", "forward"):
                vars(part).pop(name, None)
                vars(part).update({name: attributes[name]} if name in attributes else {})
        for mode in reversed(_get_current_function_mode_stack()[modes:]):
            mode.__exit__(None, None, None)
        torch.set_grad_enabled(grad)
        raise interrupt from None


@contextmanager
def edited(blocks: Sequence[nn.Module], edits: Sequence[Edit], calls: Sequence[str]) -> Iterator[None]:
    """Apply `edits`, ahead of any hook that reads."""

    def hook(edit: Edit, _block: nn.Module, _inputs: Any, output: Any) -> Any:
        return _with_video(output, edit.apply(video_tokens(output), calls))

    with ExitStack() as hooks:
        for edit in reversed(edits):
            hooks.enter_context(blocks[edit.block].register_forward_hook(partial(hook, edit), prepend=True))
        yield


@contextmanager
def pooled(blocks: Sequence[nn.Module]) -> Iterator[list[list[Tensor]]]:
    """Collect, for each block, the mean over tokens of each of its calls: fp32 [clip, channel], on the device."""
    means: list[list[Tensor]] = [[] for _ in blocks]

    def hook(calls: list[Tensor], _block: nn.Module, _inputs: Any, output: Any) -> None:
        calls.append(video_tokens(output).mean(1, dtype=torch.float32))

    with ExitStack() as hooks:
        for block, calls in zip(blocks, means, strict=True):
            hooks.enter_context(block.register_forward_hook(partial(hook, calls)))
        yield means
