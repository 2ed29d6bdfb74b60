"""See what the cache holds, and prune it."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path

import pandas as pd

from physnb.disk import cache_folder, clear_scratch

KINDS = ("features", "sweeps", "latents", "prompts", "readable", "files", "replies", "tuning", "widths", "scratch")
_CHEAP = KINDS[:6]  # the others were paid for, or are checkpoints, or are in use
_DAY = 86_400


def _files() -> pd.DataFrame:
    """Only what is in our own folders: PHYSNB_CACHE may hold other things."""
    root, rows = cache_folder(), []
    for kind in KINDS:
        for top in [root / kind] if kind in KINDS[-3:] else root.glob(f"v[0-9]/{kind}"):
            for folder, _, names in os.walk(top):
                for path in (os.path.join(folder, name) for name in names):
                    with suppress(FileNotFoundError):
                        status = os.lstat(path)
                        rows.append((kind, path, status.st_size / 1e9, (time.time() - status.st_mtime) / _DAY))
    return pd.DataFrame(rows, columns=["kind", "path", "gigabytes", "days"]).astype({"gigabytes": float, "days": float})


def cache_size() -> pd.DataFrame:
    """The number of `files` and the `gigabytes` of each kind of entry in the cache, and their total."""
    table = _files().groupby("kind").gigabytes.agg(files="size", gigabytes="sum").reindex(KINDS, fill_value=0)
    table.loc["total"] = table.sum()
    return table.astype({"files": int}).rename_axis(str(cache_folder()))


def prune_cache(
    *, days: float | None = None, gigabytes: float | None = None, kinds: Sequence[str] = _CHEAP
) -> pd.DataFrame:
    """Delete what killed runs left behind, and any entries that are asked for. Returns `cache_size()`.

    Args:
        days: delete the entries that have not been used for so long.
        gigabytes: delete those used longest ago, until the `kinds` take no more than this.
        kinds: rows of `cache_size`. By default language models' replies and training checkpoints are spared.
    """
    if kinds is not _CHEAP and days is gigabytes is None:
        raise ValueError("With kinds=, say how much must go: days=0 is all of it.")
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    if unknown := [str(kind) for kind in kinds if kind not in KINDS[:-1]]:
        raise ValueError(f"{', '.join(unknown)} cannot be pruned; the kinds are {', '.join(KINDS[:-1])}.")
    for name, value in {"days": days, "gigabytes": gigabytes}.items():
        if not (value is None or (isinstance(value, Real) and value >= 0)):
            raise ValueError(f"{name} must be a number from 0, not {value!r}.")
    clear_scratch()
    files = _files().query("kind != 'scratch'").sort_values("days")
    unfinished = files.path.map(lambda path: path.endswith(".tmp")).astype(bool)
    entries = files[files.kind.isin(kinds) & ~unfinished]
    old = entries.days >= (float("inf") if days is None else days)
    over = entries.gigabytes.cumsum() > (float("inf") if gigabytes is None else gigabytes)
    for path in [*entries.path[old | over], *files.path[unfinished & (files.days > 1 / 24)]]:
        Path(path).unlink(missing_ok=True)
    return cache_size()
