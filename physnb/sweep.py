"""Run a notebook's own function over clips, a batch at a time, so that a killed sweep resumes."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from physnb.backbones.base import Backbone
from physnb.cache import METHOD
from physnb.clips import Clips
from physnb.disk import read_entry, write_entry
from physnb.files import digest, digest_array


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_read(inner)


def _fingerprint(value: Any, within: tuple[Any, ...] = ()) -> Any:
    """What stands for a value in a cache key. A function is its source and all that it reads from outside."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else digest_array(value)
    if isinstance(value, np.generic):
        return value.item()
    if inspect.ismodule(value):
        return value.__name__
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return value
    if inspect.isclass(value) or value in within or (within and value.__globals__ is not within[0].__globals__):
        return [value.__module__, value.__qualname__]  # a library's, or one that calls itself
    outside = {name: value.__globals__[name] for name in _globals_read(value.__code__) if name in value.__globals__}
    outside |= inspect.getclosurevars(value).nonlocals
    outside |= {name: one.default for name, one in inspect.signature(value).parameters.items()}
    return [inspect.getsource(value), {name: _fingerprint(one, (*within, value)) for name, one in outside.items()}]


def resumable(
    function: Callable[..., Mapping[str, Any]], model: Backbone, clips: Clips, *columns: np.ndarray, **options: Any
) -> dict[str, np.ndarray]:
    """Join the named arrays that `function(model, some clips, *their rows of columns, **options)` returns.

    Each batch is cached under the model's settings, its clips, and all else that the function is given or reads, so
    editing it computes afresh. Batches do not move when a sweep resumes, so neither does rounding.
    """
    if not len(clips) or any(len(column) != len(clips) for column in columns):
        raise ValueError(f"There must be some clips, and a row of each column for each; there are {len(clips)} clips.")
    try:
        recipe = digest([_fingerprint(function), {name: _fingerprint(value) for name, value in options.items()}])
    except TypeError as error:
        advice = "Give it only numbers, text, lists and arrays, and let it read nothing else from outside."
        raise TypeError(f"{function.__name__} uses a value whose changes cannot be told: {error}. {advice}") from error
    settings, size, parts = digest([METHOD, model.settings(), recipe]), max(16, model.batch_size()), []
    for start in tqdm(range(0, len(clips), size), function.__name__, unit="batch", delay=2, leave=False):
        some, rows = clips[start : start + size], [column[start : start + size] for column in columns]
        key = f"sweeps/{settings}/{digest([some.digest(), *map(_fingerprint, rows)])}"
        if not (entry := read_entry(key)):
            results = function(model, some, *rows, **options)
            entry = {name: torch.as_tensor(values).cpu().numpy() for name, values in results.items()}
            if broken := [name for name, values in entry.items() if not np.isfinite(values).all()]:
                raise FloatingPointError(f"{function.__name__} gave values that are not finite: {', '.join(broken)}.")
            write_entry(key, entry)
        parts.append(entry)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
