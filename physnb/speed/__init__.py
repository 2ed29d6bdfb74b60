"""The benchmark. `python -m physnb.speed` runs it with no Jupyter, DVC or download."""

import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from unittest.mock import patch

import pandas as pd

GENERATORS = ("mini-wan", "mini-cogvideox", "mini-ltx")
FULL_SIZE = ("wan-1.3b", "cogvideox-2b", "ltx-2b")
PARTS = (*FULL_SIZE, "study", "interventions", "probes", "overheads", "scaling", "avoided")


def _measures(compile: bool | None) -> dict[str, list[Callable[[int], pd.DataFrame]]]:
    from physnb.speed import costs, inversion, studies  # late, so that --help and a refusal are quick

    return {
        **{name: [partial(inversion.at_full_size, name, compile=compile)] for name in FULL_SIZE},
        "study": [partial(studies.heatmap, name) for name in (*GENERATORS, "mini-videomae")],
        "interventions": [partial(studies.interventions, name) for name in GENERATORS],
        "probes": [partial(studies.probes, 120, 33), partial(studies.probes, 2300, 3)],
        "overheads": [costs.overheads],
        "scaling": [costs.scaling],
        "avoided": [costs.avoided],
    }


def benchmark(parts: Sequence[str] | None = None, repeats: int = 3, compile: bool | None = None) -> pd.DataFrame:
    """A row for each arm of each piece of work in `parts`, by default all. It uses a cache of its own.

    `compile` is `load_backbone`'s, for the full-size generators.
    """
    parts = [parts] if isinstance(parts, str) else parts or PARTS
    if unknown := [str(part) for part in parts if part not in PARTS]:
        raise ValueError(f"There is no benchmark of {', '.join(unknown)}; choose from {', '.join(PARTS)}.")
    if not isinstance(repeats, int) or repeats < 1:
        raise ValueError(f"repeats must be a whole number from 1, not {repeats!r}.")
    from physnb.speed.timing import hardware

    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, PHYSNB_CACHE=cache):
        tables = [measure(repeats).assign(part=part) for part in parts for measure in _measures(compile)[part]]
    columns = "part work case arm seconds low high speedup difference peak_mb".split()
    return pd.concat(tables, ignore_index=True).reindex(columns=columns).assign(hardware=hardware())
