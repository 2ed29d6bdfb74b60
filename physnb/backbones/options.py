"""What `load_backbone` hands to an adapter."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch

from physnb.backbones.checkpoint import Checkpoint
from physnb.files import PathLike


def chosen(device: str | torch.device | None) -> torch.device:
    """By default CUDA if there is one; under `accelerate launch`, this process's own GPU."""
    own = f"cuda:{os.environ['LOCAL_RANK']}" if "LOCAL_RANK" in os.environ else "cuda"
    return torch.device(device or (own if torch.cuda.is_available() else "cpu"))


@dataclass(frozen=True)
class Options:
    """The keywords of `load_backbone`, with the device and the precision settled."""

    device: torch.device
    dtype: torch.dtype
    transformer: PathLike | torch.nn.Module | None = None
    lora: PathLike | None = None
    frames: int | None = None
    size: int | None = None
    random_weights: int | None = None
    compile: bool | None = None
    code: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, torch.dtype):
            raise TypeError(f"dtype must be one of torch's, such as torch.bfloat16, not {self.dtype!r}.")
        for name in ("frames", "size", "random_weights"):
            if not isinstance(value := getattr(self, name), Integral | None):
                raise TypeError(f"{name} must be one whole number, not {value!r}.")

    def over(self, checkpoint: Checkpoint, defaults: dict[str, Any]) -> dict[str, Any]:
        """The caller's word, or else the folder's physnb.json, or else the architecture's default."""
        asked = {name: value for name in ("frames", "size") if (value := getattr(self, name)) is not None}
        return defaults | checkpoint.extras | asked
