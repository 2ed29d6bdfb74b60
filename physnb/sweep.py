"""Run a notebook's own function over clips, a batch at a time, so that a killed sweep resumes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from physnb import cluster
from physnb.backbones.base import Backbone
from physnb.cache import METHOD
from physnb.clips import Clips
from physnb.disk import read_entry, write_entry
from physnb.files import digest
from physnb.fingerprint import described, fingerprint


def _arrays(
    function: Callable[..., Mapping[str, Any]], options: dict[str, Any], model: Backbone, *arguments: Any
) -> dict[str, np.ndarray]:
    results = model.batches.halving(partial(function, model, *arguments, **options))
    entry = {name: torch.as_tensor(values).cpu().numpy() for name, values in results.items()}
    if broken := [name for name, values in entry.items() if not np.isfinite(values).all()]:
        raise FloatingPointError(f"{function.__name__} gave values that are not finite: {', '.join(broken)}.")
    return entry


def resumable(
    function: Callable[..., Mapping[str, Any]], model: Backbone, clips: Clips, *columns: np.ndarray, **options: Any
) -> dict[str, np.ndarray]:
    """Join the named arrays that `function(model, some clips, *their rows of columns, **options)` returns.

    Each batch is cached under the model's settings, its clips, and all else that the function is given or reads, so
    editing it computes afresh. Batches do not move when a sweep resumes, so neither does rounding.
    """
    if not len(clips) or any(len(column) != len(clips) for column in columns):
        raise ValueError(f"There must be some clips, and a row of each column for each; there are {len(clips)} clips.")
    settings, size, parts = digest([METHOD, model.settings(), fingerprint(function, options)]), model.batch_size(), []
    missing: list[tuple[int, str, tuple[Any, ...]]] = []
    for start in range(0, len(clips), size):
        some, rows = clips[start : start + size], [column[start : start + size] for column in columns]
        parts.append(read_entry(key := f"sweeps/{settings}/{digest([some.digest(), *map(described, rows)])}"))
        missing += [] if parts[-1] else [(len(parts) - 1, key, (some, *rows))]
    done = cluster.each(model, partial(_arrays, function, options), [job for *_, job in missing])
    for index, entry in tqdm(done, function.__name__, len(missing), unit="batch", delay=2, leave=False):
        place, key, _ = missing[index]
        write_entry(key, entry)
        parts[place] = entry
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
