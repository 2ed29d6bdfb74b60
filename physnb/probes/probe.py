"""One probe, to keep and to score new clips with."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from physnb.clips import raise_all
from physnb.files import PathLike, check_format, replacing
from physnb.probes.grid import by_category
from physnb.probes.logistic import CS, Regressions
from physnb.probes.splits import FOLDS, deal, labels, split_name
from physnb.probes.statistics import at_level, picked
from physnb.protocols import PROTOCOLS
from physnb.store import of_encoder, with_all_axes

FORMAT = 1


def one_level(acts: xr.DataArray, t: float) -> xr.DataArray:
    """An encoder sees only the clean clip, so its one level stands for any."""
    acts = with_all_axes(acts)
    if acts["t"].values.tolist() == [1] and of_encoder(acts):
        return acts.isel(t=0)
    if not (found := np.isclose(acts["t"].values, t)).any():
        raise ValueError(f"These activations have no level t = {t}; their levels are {acts['t'].values.tolist()}.")
    return acts.isel(t=int(found.argmax()))


def _block(acts: xr.DataArray, block: int) -> xr.DataArray:
    if block not in acts["block"].values:
        raise ValueError(f"These activations have no block {block}; their blocks are {acts['block'].values.tolist()}.")
    return acts.sel(block=block)


@dataclass(frozen=True, eq=False)
class Probe:
    """A linear readout of one block at one level, with the `settings` of its activations and its training `scenes`."""

    t: float
    block: int
    C: float
    category: str | None
    bias: float = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    scenes: list[str] = field(repr=False)
    weight: np.ndarray = field(repr=False)

    def check(self, settings: dict[str, Any]) -> None:
        differences = [
            f"{name} is {settings.get(name)!r}, where the probe had {self.settings.get(name)!r}"
            for name in self.settings | settings
            if settings.get(name) != self.settings.get(name)
        ]
        raise_all("These activations were not made like the probe's:", differences)

    def surprise(self, acts: xr.DataArray) -> xr.DataArray:
        """logit(implausible) - logit(plausible) for each clip. Activations made in another way are refused."""
        cell = _block(one_level(acts, self.t), self.block)
        self.check(acts.attrs.get("settings", {}))
        return cell.isel(channel=0).copy(data=cell.values @ self.weight + self.bias).rename("surprise").drop_attrs()

    def save(self, path: PathLike) -> None:
        """Write one safetensors file."""
        about = {name: value for name, value in vars(self).items() if name != "weight"}
        with replacing(path) as scratch:
            scratch.write_bytes(save({"weight": self.weight}, {"physnb_probe": json.dumps(about | {"format": FORMAT})}))


def load_probe(path: PathLike) -> Probe:
    """Open what `Probe.save` wrote."""
    try:
        with safe_open(Path(path).expanduser(), "numpy") as file:
            about, weight = json.loads((file.metadata() or {})["physnb_probe"]), file.get_tensor("weight")
    except (SafetensorError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is not a physnb probe, or is damaged.") from error
    check_format(path, about.pop("format"), FORMAT)
    return Probe(**about, weight=weight)


def _fitted(
    level: xr.DataArray,
    block: int,
    strengths: list[float],
    category: str | None,
    implausible: np.ndarray,
    scenes: np.ndarray,
    training: np.ndarray,
) -> list[Probe]:
    """A probe for each of `strengths` and of the masks `training`."""
    regressions = Regressions(_block(level, block).values, implausible)
    weights, biases = regressions.in_raw_units(*regressions.fit(training, np.array(strengths)))
    t, settings = float(level["t"]), level.attrs.get("settings", {})
    return [
        Probe(t, int(block), C, category, float(bias), settings, sorted(set(scenes[rows].tolist())), weight)
        for C, weight, bias, rows in zip(strengths, weights, biases, training, strict=True)
    ]


def fit_probe(
    acts: xr.DataArray,
    t: float = 0.5,
    block: int | None = None,
    category: str | None = None,
    *,
    independent: bool = False,
) -> Probe:
    """Fit one probe on all these clips, or on one category's.

    Its regularisation, and its block unless one is given, are picked by five folds of the scenes. `independent` is as
    for `probe_grid`.
    """
    level = one_level(acts, t)
    if category is not None:
        if category not in (categories := level["category"].values):
            raise ValueError(f"There is no category {category!r}; there are {sorted(set(categories))}.")
        level = level.isel(clip=np.flatnonzero(categories == category))
    implausible, scenes = labels(level, independent)
    folds = deal(implausible, scenes, seed=0) == np.arange(FOLDS)[:, None]

    blocks = level["block"].values.tolist() if block is None else [block]
    losses = np.concatenate(
        [Regressions(_block(level, one).values, implausible).cross_validate(folds[None]) for one in blocks]
    )
    best, strength = np.unravel_index(losses.argmin(), losses.shape)
    everything = np.ones((1, len(scenes)), bool)
    return _fitted(level, blocks[best], [CS[strength]], category, implausible, scenes, everything)[0]


def held_out_surprise(acts: xr.DataArray, t: float, block: int, *, independent: bool = False) -> xr.DataArray:
    """Each clip's surprise at one cell of the heatmap, by a probe of its category that was fitted without its scene."""
    cell = _block(one_level(acts, t), block)
    found, features = np.empty(len(cell)), cell.values
    for rows, implausible, _, (fold,) in by_category(cell, 1, independent).values():
        regressions, folds = Regressions(features[rows], implausible), fold == np.arange(FOLDS)[:, None]
        inner = np.stack([np.delete(folds, one, 0) for one in range(FOLDS)])
        C = np.array(CS)[regressions.cross_validate(inner).argmin(1)]
        found[rows] = regressions.logits(*regressions.fit(~folds, C)).numpy()[fold, np.arange(len(rows))]
    return cell.isel(channel=0).copy(data=found).rename("surprise").drop_attrs()


def split_probes(acts: xr.DataArray, scores: pd.DataFrame, t: float = 0.5) -> dict[tuple[str, int], Probe]:
    """The probe behind each of the headline's (category, seed), from `scores = probe_grid(acts)`.

    Each is fitted on its split's training scenes, which it lists, so it can be tried on any other clips.
    """
    level, chosen = one_level(acts, t), picked(at_level(scores, t))
    if set(chosen.selection) != {"training"}:
        raise ValueError("split_probes takes scores under our own protocol.")
    categories, probes = by_category(level, chosen.seed.max() + 1), dict[tuple[str, int], Probe]()
    for (category, block), splits in chosen.groupby(["category", "block"], sort=False):
        rows, implausible, scenes, folds = categories[category]
        training = ~np.isin(folds[splits.seed], PROTOCOLS["ours"].test_folds)
        if [split_name(scenes[~mask]) for mask in training] != splits.split.tolist():
            raise ValueError(f"These scores were made on other clips: their splits of {category!r} differ.")
        fitted = _fitted(level.isel(clip=rows), block, splits.C.tolist(), category, implausible, scenes, training)
        probes |= {(category, seed): probe for seed, probe in zip(splits.seed, fitted, strict=True)}
    return {key: probes[key] for key in zip(chosen.category, chosen.seed, strict=True)}
