"""A probe for every category, level and block, scored on scenes that it has not seen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import rankdata
from tqdm import tqdm

from physnb.clips import Clips, raise_all
from physnb.probes.adam import adam_logits
from physnb.probes.logistic import CS, Regressions
from physnb.probes.splits import FOLDS, deal, labels, missing, split_columns
from physnb.protocols import Protocol, named
from physnb.store import labelled, of_encoder, with_all_axes


def scene_pairs(implausible: np.ndarray, scenes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each clip's scene as a number; and for each implausible clip, the plausible ones in its scene and before it."""
    _, scene = np.unique(scenes, return_inverse=True)
    plausible = np.bincount(scene, ~implausible)
    return scene, plausible[scene[implausible]], (plausible.cumsum() - plausible)[scene[implausible]]


def metrics(
    logits: np.ndarray, implausible: np.ndarray, test: np.ndarray, pairs: tuple[np.ndarray, ...]
) -> dict[str, np.ndarray]:
    """Per-clip accuracy, pairwise accuracy and AUC of `logits` [split, clip] on the masks `test`. A tie counts half.

    Pairs are counted through ranks, since a scene of many clips has too many to list.
    """
    scene, rivals, before = pairs
    by_scene = scene * (len(scene) + 1) + rankdata(logits, axis=1)
    wins = rankdata(by_scene, axis=1)[:, implausible] - rankdata(by_scene[:, implausible], axis=1) - before
    compared = (test[:, implausible] * rivals).sum(1)
    positives, negatives = (test & implausible).sum(1), (test & ~implausible).sum(1)
    ranks = rankdata(np.where(test, logits, np.inf), axis=1)
    return {
        "accuracy": (((logits > 0) == implausible) & test).sum(1) / test.sum(1),
        "pairwise": (wins * test[:, implausible]).sum(1) / np.where(compared > 0, compared, np.nan),
        "auc": ((ranks * (test & implausible)).sum(1) - positives * (positives + 1) / 2) / (positives * negatives),
    }


Fits = Iterator[tuple[tuple[int, int], np.ndarray, dict[str, Any]]]  # (level, block), logits [split, clip], columns


def _logistic(acts: xr.DataArray, implausible: np.ndarray, folds: np.ndarray, protocol: Protocol) -> Fits:
    inner = np.stack([folds == fold for fold in range(FOLDS) if fold not in protocol.test_folds], axis=1)
    for level, block in np.ndindex(acts.shape[1:3]):
        regressions = Regressions(acts.variable[:, level, block].values, implausible)
        losses = regressions.cross_validate(inner)
        C = np.array(CS)[losses.argmin(1)]
        logits = regressions.logits(*regressions.fit(~np.isin(folds, protocol.test_folds), C)).numpy()
        yield (level, block), logits, {"C": C, "inner_loss": losses.min(1)}


def _adam(acts: xr.DataArray, implausible: np.ndarray, folds: np.ndarray, protocol: Protocol) -> Fits:
    """As many cells together as fit in 256 MB."""
    assert protocol.adam_batch is not None
    cells, together = list(np.ndindex(acts.shape[1:3])), max(1, 2**26 // (acts.sizes["clip"] * acts.sizes["channel"]))
    for some in (cells[start : start + together] for start in range(0, len(cells), together)):
        features = np.stack([acts.variable[:, level, block].values for level, block in some], 1, dtype=np.float32)
        masks = ~np.isin(folds, protocol.test_folds)
        logits = [adam_logits(features, implausible, mask, protocol.adam_batch, n) for n, mask in enumerate(masks)]
        for cell, of_cell in zip(some, np.stack(logits, axis=1), strict=True):
            yield (cell[0], cell[1]), of_cell, {"C": np.nan, "inner_loss": np.nan}


def _cells(
    acts: xr.DataArray, implausible: np.ndarray, scenes: np.ndarray, folds: np.ndarray, protocol: Protocol
) -> Iterator[pd.DataFrame]:
    """The scores of one category, a level and block at a time."""
    test = np.isin(folds, protocol.test_folds)
    shares = (test & implausible).sum(1) / test.sum(1)
    splits: dict[str, Any] = {
        "encoder": of_encoder(acts),
        "majority": np.maximum(shares, 1 - shares),
        **pd.DataFrame([split_columns(scenes, rows) for rows in test]).to_dict("list"),
        "selection": protocol.selection,
    }
    pairs, fits = scene_pairs(implausible, scenes), _logistic if protocol.adam_batch is None else _adam
    for (level, block), logits, about in fits(acts, implausible, folds, protocol):
        cell = {name: acts[name].values[i] for name, i in (("t", level), ("sigma", level), ("block", block))}
        scores = metrics(logits, implausible, test, pairs)
        yield pd.DataFrame(cell | {"seed": range(len(folds))} | scores | about | splits)


def by_category(
    acts: xr.DataArray, seeds: int, independent: bool = False, split_by: str = "scene"
) -> dict[str, tuple[np.ndarray, ...]]:
    """For each category: its rows, which are implausible, their scenes, and their folds [split, clip]."""
    if split_by in acts.coords:
        acts = acts.assign_coords(scene=acts[split_by])
    (implausible, scenes), categories = labels(acts, independent), acts["category"].values
    unnamed = list(acts["path"].values[missing(categories)])
    raise_all("Give every clip a `category`, or none. It is missing for:", unnamed)
    found: dict[str, tuple[np.ndarray, ...]] = {}
    for name in pd.unique(categories):
        rows = np.flatnonzero(categories == name)
        folds = [deal(implausible[rows], scenes[rows], seed, f"Category {name!r}") for seed in range(seeds)]
        found[name] = rows, implausible[rows], scenes[rows], np.stack(folds)
    return found


def check_labels(clips: Clips, protocol: str = "ours", independent: bool = False) -> None:
    """Raise now what `probe_grid` would raise of these clips' labels, after their activations had been paid for."""
    nothing = labelled(np.zeros((len(clips), 1, 1, 1)), clips, [1], [0], {})
    nothing["fingerprint"] = "clip", clips.digests()
    by_category(nothing, 1, independent, named(protocol).split_by)


def probe_grid(
    acts: xr.DataArray, seeds: int | None = None, *, independent: bool = False, protocol: str = "ours"
) -> pd.DataFrame:
    """Fit and score a standardised logistic probe for each category, level, block and 60/40 split of the scenes.

    Returns a row for each, with `accuracy`, `pairwise` and `auc` on the test scenes. `C` is picked here, and the
    block in `summarize`, by `inner_loss`: the log-loss of three folds within the training scenes.

    Args:
        seeds: the number of splits; by default 20. Activations of the same clips get the same splits, so scores can be
            paired.
        independent: treat each clip that has no `scene` as a scene of its own.
        protocol: "paper" or "released" puts the authors' probe, split, five seeds and choice of block in place of ours.
    """
    how = named(protocol)
    if (seeds := how.seeds if seeds is None else seeds) < 1:
        raise ValueError(f"seeds must be at least 1, not {seeds}.")
    acts = with_all_axes(acts)
    categories, tables = by_category(acts, seeds, independent, how.split_by), []
    with tqdm(total=len(categories) * acts.sizes["t"] * acts.sizes["block"], unit="probe", delay=2) as bar:
        for name, (rows, implausible, scenes, folds) in categories.items():
            for table in _cells(acts.isel(clip=rows), implausible, scenes, folds, how):
                table.insert(0, "category", name)
                tables.append(table)
                bar.update()
    return pd.concat(tables, ignore_index=True)
