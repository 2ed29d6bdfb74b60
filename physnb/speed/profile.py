"""Where a piece of work spends its time on a CPU."""

import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import pandas as pd
from torch.overrides import TorchFunctionMode

from physnb.speed.timing import timed

_KINDS = {"linear layers": "linear", "attention": "attention|matmul|softmax", "convolutions": r"conv\dd"}
_REST = "norms and elementwise"


class _Stopwatch(TorchFunctionMode):
    def __init__(self) -> None:
        self.seconds: Any = Counter()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        started, result = time.perf_counter(), func(*args, **(kwargs or {}))
        self.seconds[func.__name__] += time.perf_counter() - started
        return result


def by_kind(work: Callable[[], Any]) -> pd.DataFrame:
    """One row: the seconds in each kind of torch's functions, and outside them."""
    with _Stopwatch() as stopwatch:
        total, _ = timed(work)
    seconds = dict.fromkeys([*_KINDS, _REST], 0.0)
    for name, spent in stopwatch.seconds.items():
        seconds[next((kind for kind, names in _KINDS.items() if re.search(names, name)), _REST)] += spent
    return pd.DataFrame([seconds | {"Python": total - sum(seconds.values())}])
