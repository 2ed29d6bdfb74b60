"""A probe for every category, level and block, scored on scenes that it has not seen."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import rankdata
from tqdm import tqdm

from physnb.clips import raise_all
from physnb.files import digest
from physnb.probes.logistic import CS, Regressions
from physnb.probes.splits import TEST, TRAINING, deal, labels, missing
from physnb.store import with_all_axes


def _pairs(implausible: np.ndarray, scenes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of every implausible and plausible clip that share a scene."""
    table = pd.DataFrame({"scene": scenes, "row": np.arange(len(scenes))})
    pairs = table[implausible].merge(table[~implausible], on="scene")
    return pairs.row_x.to_numpy(), pairs.row_y.to_numpy()


def metrics(
    logits: np.ndarray, implausible: np.ndarray, test: np.ndarray, pairs: tuple[np.ndarray, np.ndarray]
) -> dict[str, np.ndarray]:
    """Per-clip accuracy, pairwise accuracy and AUC of `logits` [split, clip] on the masks `test`. A tie counts half."""
    wrong, right = pairs
    wins, compared = (np.sign(logits[:, wrong] - logits[:, right]) + 1) / 2, test[:, wrong]
    positives, negatives = (test & implausible).sum(1), (test & ~implausible).sum(1)
    ranks = rankdata(np.where(test, logits, np.inf), axis=1)
    return {
        "accuracy": (((logits > 0) == implausible) & test).sum(1) / test.sum(1),
        "pairwise": (wins * compared).sum(1) / np.where(compared.any(1), compared.sum(1), np.nan),
        "auc": ((ranks * (test & implausible)).sum(1) - positives * (positives + 1) / 2) / (positives * negatives),
    }


def _cells(
    acts: xr.DataArray, implausible: np.ndarray, scenes: np.ndarray, folds: np.ndarray
) -> Iterator[pd.DataFrame]:
    """The scores of one category, a level and block at a time."""
    test, inner = np.isin(folds, TEST), np.stack([folds == fold for fold in TRAINING], axis=1)
    tested = [np.unique(scenes[rows]).tolist() for rows in test]
    shares = (test & implausible).sum(1) / test.sum(1)
    splits: dict[str, Any] = {
        "encoder": "steps" not in acts.attrs.get("settings", {}),
        "majority": np.maximum(shares, 1 - shares),
        "train_scenes": [len(set(scenes)) - len(names) for names in tested],
        "test_scenes": [len(names) for names in tested],
        "split": [digest(names)[:8] for names in tested],
    }
    pairs = _pairs(implausible, scenes)
    for level, block in product(range(acts.sizes["t"]), range(acts.sizes["block"])):
        regressions = Regressions(acts.variable[:, level, block].values, implausible)
        losses = regressions.cross_validate(inner)
        C = np.array(CS)[losses.argmin(1)]
        scores = metrics(regressions.logits(*regressions.fit(~test, C)).numpy(), implausible, test, pairs)
        cell = {name: acts[name].values[i] for name, i in (("t", level), ("sigma", level), ("block", block))}
        yield pd.DataFrame(cell | {"seed": range(len(folds))} | scores | {"C": C, "inner_loss": losses.min(1)} | splits)


def probe_grid(acts: xr.DataArray, seeds: int = 20, *, independent: bool = False) -> pd.DataFrame:
    """Fit and score a standardised logistic probe for each category, level, block and 60/40 split of the scenes.

    Returns a row for each, with `accuracy`, `pairwise` and `auc` on the test scenes. `C` is picked here, and the
    block in `summarize`, by `inner_loss`: the log-loss of three folds within the training scenes.

    Args:
        seeds: the number of splits. Activations of the same clips get the same splits, so scores can be paired.
        independent: treat each clip that has no `scene` as a scene of its own.
    """
    if seeds < 1:
        raise ValueError(f"seeds must be at least 1, not {seeds}.")
    acts = with_all_axes(acts)
    (implausible, scenes), categories = labels(acts, independent), acts["category"].values
    raise_all(
        "Give every clip a `category`, or none. It is missing for:", list(acts["path"].values[missing(categories)])
    )
    members = {name: np.flatnonzero(categories == name) for name in pd.unique(categories)}
    folds = {
        name: np.stack([deal(implausible[rows], scenes[rows], seed, f"Category {name!r}") for seed in range(seeds)])
        for name, rows in members.items()
    }
    tables = []
    with tqdm(total=len(members) * acts.sizes["t"] * acts.sizes["block"], unit="probe", delay=2) as bar:
        for name, rows in members.items():
            for table in _cells(acts.isel(clip=rows), implausible[rows], scenes[rows], folds[name]):
                table.insert(0, "category", name)
                tables.append(table)
                bar.update()
    return pd.concat(tables, ignore_index=True)
