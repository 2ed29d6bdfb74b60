"""Batches that fit the device's memory."""

import gc
import sys
from collections.abc import Callable, Iterator

import numpy as np
import torch

from physnb.memory import available

WORKING_BYTES = 100  # that a block takes for each value of its input, with room to spare


def fitting(hidden: int, device: torch.device) -> int:
    """How many clips of `hidden` values a block keep the device busy. On a CPU, more would fall out of its caches."""
    return int(np.clip((2**19 if device.type == "cpu" else 2**25) // hidden, 1, 256))


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return available()
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def _out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)


class Batches:
    """Splits one network's work, and remembers any size at which it ran out of memory."""

    def __init__(self) -> None:
        self.limit, self.running = sys.maxsize, 0

    def split(self, count: int, size: int, hidden: int, device: torch.device) -> Iterator[slice]:
        """Runs of up to `size` of `count` clips, each of which has `hidden` values in a layer."""
        room = max(1, free_bytes(device) // (WORKING_BYTES * hidden))
        self.running = size = min(count, size, room, self.limit)
        yield from (slice(start, start + size) for start in range(0, count, size))
        self.running = 0

    def halving[T](self, work: Callable[..., T], *arguments: object) -> T:
        """`work(*arguments)`, again from its start with batches half the size whenever memory runs out.

        Hooks that collect must be set within `work`, so that a failed attempt leaves nothing in them.
        """
        while True:
            self.running = 0
            try:
                return work(*arguments)
            except RuntimeError as error:
                if not (self.running and _out_of_memory(error)):
                    raise
                if self.running == 1:
                    advice = "Free some memory, or load the model with fewer frames= or a smaller size=."
                    raise MemoryError(f"Even one clip at a time does not fit in memory. {advice}") from error
            self.limit = self.running // 2
            gc.collect()
            torch.cuda.empty_cache()
