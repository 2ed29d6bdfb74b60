"""The same fp32 arithmetic, faster on a CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MIN_BATCH = 16  # below this, torch keeps a 1x1 convolution away from oneDNN
_MIN_ROWS = 512  # below this, reordering the weights for oneDNN costs more than it saves


def _as_convolution(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if input.ndim != 3 or not input.is_cpu or input.dtype != torch.float32:
        return functional.linear(input, weight, bias)
    if len(input) < _MIN_BATCH:
        rows = len(input) * input.shape[1]
        if rows % _MIN_BATCH or rows < _MIN_ROWS:
            return functional.linear(input, weight, bias)
        return _as_convolution(input.reshape(_MIN_BATCH, -1, input.shape[2]), weight, bias).view(*input.shape[:2], -1)
    image = input.unsqueeze(2).permute(0, 3, 1, 2)
    return functional.conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).squeeze(2)


class fast_linear(TorchFunctionMode):
    """Within this context, linear layers run as 1x1 convolutions where the processor has AVX-512.

    torch gives matrix products to MKL, which leaves AVX-512 unused on AMD processors, and convolutions to oneDNN,
    which uses it. The arithmetic is the same.
    """

    pays = torch.backends.cpu.get_cpu_capability() == "AVX512"

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_as_convolution if func is functional.linear and self.pays else func)(*args, **(kwargs or {}))


def channels_last(network: torch.nn.Module) -> None:
    """Store the weights of 3-D convolutions in the order that oneDNN computes in, to spare a copy at every layer."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv3d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last_3d)
