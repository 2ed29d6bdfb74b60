"""How much more memory this process may take."""

from contextlib import suppress
from pathlib import Path

import psutil

_GROUPS = Path("/sys/fs/cgroup")


def _left_in_groups() -> list[int]:
    """Containers and Slurm jobs are capped by a control group, which the machine's own figures know nothing of."""
    left = []
    with suppress(OSError):
        own = _GROUPS / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        for group in (own, *own.parents[: len(own.parts) - len(_GROUPS.parts)]):
            with suppress(OSError, ValueError):  # no cap reads "max"
                held = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                left.append(int((group / "memory.max").read_text()) - int(held["anon"]))
    return left


def available() -> int:
    """Bytes, under the machine's memory, any control group's cap and `ulimit -v`."""
    left, process = [psutil.virtual_memory().available, *_left_in_groups()], psutil.Process()
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        left.append(cap - process.memory_info().vms)
    return max(0, min(left))


def check_room(size: float, what: str, slack: float = 1) -> None:
    """Linux would hand out the memory, and kill the process when it came to use it. `slack` allows for a guess."""
    if size > 2**26 and size > slack * (left := available()):
        advice = "Read less: pass frames= and size=, or a start and an end, or fewer clips."
        raise MemoryError(f"{what} would take {size / 1e9:,.1f} GB, and {left / 1e9:,.1f} GB is free. {advice}")
