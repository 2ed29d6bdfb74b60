"""Attention processors that stand around the stock ones, and give the same result for less work."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


def hooked_inside(layer: nn.Module) -> bool:
    return any(part._forward_hooks or part._forward_pre_hooks for part in layer.modules() if part is not layer)


def untouched(layers: Iterable[Any]) -> list[Any]:
    """The attention layers with neither a processor nor an inner hook of the user's, which must see the stock work."""
    return [one for one in layers if type(one.processor) is one._default_processor_cls and not hooked_inside(one)]


@contextmanager
def wrapped(layers: Iterable[Any], wrap: Callable[[Any], Any]) -> Iterator[None]:
    with ExitStack() as undo:
        for layer in layers:
            undo.callback(setattr, layer, "processor", layer.processor)
            layer.processor = wrap(layer.processor)
        yield


@dataclass
class Biased:
    """Adds `bias` to the logits. Unlike a hook, it is seen by a compiled block."""

    stock: Any
    bias: Tensor

    def __call__(self, layer: Any, video: Tensor, text: Tensor, _mask: None, positions: None) -> Tensor:
        return self.stock(layer, video, text, self.bias, positions)


@dataclass
class OneKey:
    """With one row of text, every token gets the same from it. So one token asks."""

    stock: Any

    def __call__(self, layer: Any, video: Tensor, text: Tensor, mask: Tensor | None, positions: None) -> Tensor:
        return self.stock(layer, video[:, :1], text, mask, positions).expand_as(video)


@dataclass
class Rotated:
    """Rotary positions as one complex product, where the stock processors make many strided passes. For fp32."""

    stock: Any

    def __call__(self, layer: Any, video: Tensor, text: None, mask: None, positions: tuple[Tensor, Tensor]) -> Tensor:
        cos, sin = (table.flatten(2)[:, :, None, ::2].float() for table in positions)
        turns = torch.complex(cos, sin)

        def rotate(_norm: nn.Module, _inputs: Any, rows: Tensor) -> Tensor:
            pairs = torch.view_as_complex(rows.contiguous().unflatten(2, (-1, turns.shape[3], 2)))
            return torch.view_as_real(pairs * turns).flatten(2)

        with layer.norm_q.register_forward_hook(rotate), layer.norm_k.register_forward_hook(rotate):
            return self.stock(layer, video, text, mask, None)
