"""A language model's files, in a folder or on the hub."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from physnb.backbones.checkpoint import Checkpoint, load_network
from physnb.files import PathLike, digest


class Weights:
    """Nothing large is fetched or loaded until a call is not in the cache."""

    def __init__(self, name: PathLike, device: str | torch.device | None, revision: str | None) -> None:
        try:
            self.checkpoint = Checkpoint.find(str(name), [], revision)
        except FileNotFoundError:
            advice = "For a model on a server, pass its address as url= to physnb.lang.load_model."
            raise FileNotFoundError(f"{str(name)!r} is neither a folder nor a hub id. {advice}") from None
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))

    @cached_property
    def digest(self) -> str:
        return digest([self.checkpoint.revision or self.checkpoint.digest(""), self.device.type])

    @cached_property
    def folder(self) -> Path:
        return self.checkpoint.part(more=("*.jinja", "merges.txt", "*.model"))

    def network(self, kind: Any, half: bool) -> Any:
        """With `half`, in bf16 on CUDA."""
        dtype = torch.bfloat16 if half and self.device.type == "cuda" else torch.float32
        return load_network(kind, self.folder, dtype=dtype, trust_remote_code=False).to(self.device)
