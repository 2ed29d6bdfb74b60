"""Compile a transformer one block at a time: one graph serves all blocks, and hooks on the blocks stay eager."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import nn


def _hooked_inside(block: nn.Module) -> bool:
    return any(part._forward_hooks or part._forward_pre_hooks for part in block.modules() if part is not block)


class CompiledBlocks:
    """The blocks run compiled only inside `active`, so the model itself is left as it was."""

    def __init__(self, blocks: Sequence[nn.Module]) -> None:
        self.forwards = [(block, torch.compile(block.forward)) for block in blocks]

    @contextmanager
    def active(self) -> Iterator[None]:
        """A compiled graph would skip a hook added within a block, so such a block stays eager."""
        with ExitStack() as undo:
            for block, forward in self.forwards:
                if "forward" not in vars(block) and not _hooked_inside(block):
                    vars(block)["forward"] = forward
                    undo.callback(vars(block).pop, "forward")
            yield
