"""Compile a transformer one block at a time: one graph serves all blocks, and hooks on the blocks stay eager."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from physnb.backbones.shortcuts import hooked_inside

_WORTH_COMPILING = 1024  # the width from which a study lasts far longer than compiling does


class CompiledBlocks:
    """The blocks run compiled only inside `active`, so the model itself is left as it was.

    `asked` None compiles a large model on CUDA, and runs it eagerly if the compiler fails.
    """

    def __init__(self, blocks: Sequence[nn.Module], width: int, device: torch.device, asked: bool | None) -> None:
        self.optional = asked is None
        wanted = asked or (self.optional and device.type == "cuda" and width >= _WORTH_COMPILING)
        self.forwards = [(block, torch.compile(block.forward)) for block in blocks if wanted]

    @contextmanager
    def active(self) -> Iterator[None]:
        """A compiled graph would skip a hook added within a block, so such a block stays eager."""
        with ExitStack() as undo:
            undo.enter_context(torch._dynamo.config.patch(suppress_errors=self.optional))
            for block, forward in self.forwards:
                if "forward" not in vars(block) and not hooked_inside(block):
                    vars(block)["forward"] = forward
                    undo.callback(vars(block).pop, "forward", None)
            yield
