"""The same fp32 arithmetic, faster on a CPU."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MIN_BATCH = 16  # below this, torch keeps a 1x1 convolution away from oneDNN
_MIN_PRODUCTS = 2**22  # below this, setting oneDNN up costs more than it saves
_FEW_KEYS = 8
_GELU = torch.tensor(2 * math.sqrt(2 / math.pi), device="cpu"), 2 * math.sqrt(2 / math.pi) * 0.044715


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch gives matrix products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN uses it.

    Its linear kernel has no gradient, so training reaches it through a 1x1 convolution.
    """
    learning = torch.is_grad_enabled() and any(one is not None and one.requires_grad for one in (input, weight, bias))
    if fast_kernels.wide and not learning and input.numel() * len(weight) >= _MIN_PRODUCTS:
        return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    if fast_kernels.wide and learning and input.ndim == 3 and len(input) >= _MIN_BATCH:
        image = input.unsqueeze(2).permute(0, 3, 1, 2)
        return functional.conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).squeeze(2)
    return functional.linear(input, weight, bias)


def _gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """(1 + tanh u) / 2 is the sigmoid of 2u, which takes a third of the time."""
    if approximate != "tanh" or torch.is_grad_enabled():
        return functional.gelu(input, approximate=approximate)
    return torch.addcmul(_GELU[0], input, input, value=_GELU[1]).mul_(input).sigmoid_().mul_(input)


def _attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, **options: Any) -> Tensor:
    """With a few keys, as of a short prompt, the weights are laid out so that vectors run along the queries."""
    plain = not any(options.values()) and (attn_mask is None or attn_mask.is_floating_point())
    if not (plain and key.shape[-2] <= _FEW_KEYS < query.shape[-2]):
        return functional.scaled_dot_product_attention(query, key, value, attn_mask, **options)
    logits = (key * query.shape[-1] ** -0.5) @ query.mT
    return (logits if attn_mask is None else logits + attn_mask.mT).softmax(-2).mT @ value


_KERNELS: dict[Any, Callable[..., Tensor]] = {
    functional.linear: linear,
    functional.gelu: _gelu,
    functional.scaled_dot_product_attention: _attention,
}


class fast_kernels(TorchFunctionMode):
    """Within this context, a stock model's slowest fp32 operations on a CPU are done another way."""

    wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _KERNELS:
            first = (args or [*kwargs.values()])[0]
            func = _KERNELS[func] if first.is_cpu and first.dtype == torch.float32 else func
        return func(*args, **(kwargs or {}))


def channels_last(network: torch.nn.Module) -> None:
    """Store the weights of 3-D convolutions in the order that oneDNN computes in, to spare a copy at every layer."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv3d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last_3d)
