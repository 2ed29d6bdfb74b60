"""Run a notebook's own function over clips, a batch at a time, so that a killed sweep resumes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from physnb.backbones.base import Backbone
from physnb.cache import METHOD
from physnb.clips import Clips
from physnb.disk import read_entry, write_entry
from physnb.files import digest
from physnb.fingerprint import described, fingerprint


def resumable(
    function: Callable[..., Mapping[str, Any]], model: Backbone, clips: Clips, *columns: np.ndarray, **options: Any
) -> dict[str, np.ndarray]:
    """Join the named arrays that `function(model, some clips, *their rows of columns, **options)` returns.

    Each batch is cached under the model's settings, its clips, and all else that the function is given or reads, so
    editing it computes afresh. Batches do not move when a sweep resumes, so neither does rounding.
    """
    if not len(clips) or any(len(column) != len(clips) for column in columns):
        raise ValueError(f"There must be some clips, and a row of each column for each; there are {len(clips)} clips.")
    recipe = fingerprint(function, options)
    settings, size, parts = digest([METHOD, model.settings(), recipe]), max(16, model.batch_size()), []
    for start in tqdm(range(0, len(clips), size), function.__name__, unit="batch", delay=2, leave=False):
        some, rows = clips[start : start + size], [column[start : start + size] for column in columns]
        key = f"sweeps/{settings}/{digest([some.digest(), *map(described, rows)])}"
        if not (entry := read_entry(key)):
            results = function(model, some, *rows, **options)
            entry = {name: torch.as_tensor(values).cpu().numpy() for name, values in results.items()}
            if broken := [name for name, values in entry.items() if not np.isfinite(values).all()]:
                raise FloatingPointError(f"{function.__name__} gave values that are not finite: {', '.join(broken)}.")
            write_entry(key, entry)
        parts.append(entry)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
