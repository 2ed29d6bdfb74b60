"""Read where a block's self-attention falls, without ever holding the whole matrix of tokens by tokens."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

CHUNK = 2**24  # attention weights held at once


def received(query: Tensor, key: Tensor, scale: float | None = None) -> Tensor:
    """Each key's weight [clip, key], averaged over heads and queries, from [clip, head, token, channel]."""
    clips, heads, queries, channels = query.shape
    total = torch.zeros(clips, key.shape[2], device=key.device)
    for clip in range(clips):
        keys = key[clip].repeat_interleave(heads // key.shape[1], 0).float().mT * (scale or channels**-0.5)
        for some in query[clip].split(max(1, CHUNK // (heads * key.shape[2])), dim=1):
            total[clip] += (some.float() @ keys).softmax(-1).sum((0, 1))
    return total / (heads * queries)


class _Listening(TorchFunctionMode):
    """Hands on the queries and keys that the stock layer has made, with their norms and positions applied."""

    def __init__(self, listener: Callable[..., None]) -> None:
        super().__init__()
        self.listener, self.on = listener, False

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.on and func is nn.functional.scaled_dot_product_attention:
            given = dict(zip(("query", "key", "value", "attn_mask"), args, strict=False)) | (kwargs or {})
            if given.get("attn_mask") is not None:
                raise ValueError("This block's self-attention has a mask, which attention maps do not apply.")
            if not given.get("is_causal"):  # that is Cosmos3's text attending to itself
                self.listener(given["query"], given["key"], given.get("scale"))
        return func(*args, **(kwargs or {}))


@contextmanager
def attended(layer: nn.Module, tokens: int, queries: slice = slice(None)) -> Iterator[list[Tensor]]:
    """Collect, for each call of a self-attention layer, what each video token receives from `queries` of them.

    The video tokens are the last `tokens`. A layer that also holds text gives part of its attention to that.
    """
    maps: list[Tensor] = []

    def listener(query: Tensor, key: Tensor, scale: float | None) -> None:
        maps.append(received(query[:, :, -tokens:][:, :, queries], key, scale)[:, -tokens:])

    with ExitStack() as stack:
        mode = stack.enter_context(_Listening(listener))
        stack.enter_context(layer.register_forward_pre_hook(lambda *_: setattr(mode, "on", True)))
        stack.enter_context(layer.register_forward_hook(lambda *_: setattr(mode, "on", False)))
        yield maps
    if not maps:
        raise ValueError("Attention maps need torch's own attention; this model has been set to another backend.")
