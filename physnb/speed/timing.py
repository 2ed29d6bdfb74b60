"""Time several ways of doing one piece of work, in turns."""

import platform
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

Arms = Mapping[str, Callable[[], Any]]


def hardware() -> str:
    described = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", described.read_text()) if described.exists() else []
    cpu = f"{names[0] if names else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
    gpu = f"{torch.cuda.get_device_name()}, " if torch.cuda.is_available() else ""
    return f"{gpu}{cpu}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


def in_turns(arms: Arms, repeats: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Seconds [repeat, arm], and each arm's last result. Taking turns spreads a machine's slow spells over all arms."""
    seconds, results = pd.DataFrame(np.nan, range(repeats), list(arms)), {}
    for repeat in range(repeats):
        for arm, work in arms.items():
            seconds.loc[repeat, arm], results[arm] = timed(work)
    return seconds, results


def _distance(found: Any, expected: Any) -> float:
    found, expected = (torch.as_tensor(one).cpu().double() for one in (found, expected))
    return float((found - expected).norm() / expected.norm())


def rows(work: str, case: str, seconds: pd.DataFrame, results: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A row for each arm. `speedup` and the relative `difference` of the results are against the first arm."""
    first, median = seconds.columns[0], seconds.median()
    table = pd.DataFrame({"work": work, "case": case, "arm": seconds.columns, "seconds": median}, seconds.columns)
    table = table.assign(low=seconds.min(), high=seconds.max(), speedup=median[first] / median)
    differences = {arm: _distance(found, results[first]) for arm, found in results.items()} if results else {}
    return table.assign(difference=pd.Series(differences, dtype=float)).reset_index(drop=True)
