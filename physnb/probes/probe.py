"""One probe, to keep and to score new clips with."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from physnb.clips import raise_all
from physnb.files import PathLike, replacing
from physnb.probes.logistic import CS, Regressions
from physnb.probes.splits import FOLDS, deal, labels
from physnb.store import with_all_axes

FORMAT = 1


def _level(acts: xr.DataArray, t: float) -> xr.DataArray:
    """An encoder sees only the clean clip, so its one level stands for any."""
    acts = with_all_axes(acts)
    if acts["t"].values.tolist() == [1] and "steps" not in acts.attrs.get("settings", {}):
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

    def surprise(self, acts: xr.DataArray) -> xr.DataArray:
        """logit(implausible) - logit(plausible) for each clip. Activations made in another way are refused."""
        cell, settings = _block(_level(acts, self.t), self.block), acts.attrs.get("settings", {})
        differences = [
            f"{name} is {settings.get(name)!r}, where the probe had {self.settings.get(name)!r}"
            for name in self.settings | settings
            if settings.get(name) != self.settings.get(name)
        ]
        raise_all("These activations were not made like the probe's:", differences)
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
    except (SafetensorError, KeyError) as error:
        raise ValueError(f"{path} is not a physnb probe, or is damaged.") from error
    if (found := about.pop("format")) != FORMAT:
        raise ValueError(f"{path} is in format {found}; this release of physnb reads format {FORMAT}.")
    return Probe(**about, weight=weight)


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
    level = _level(acts, t)
    if category is not None:
        if category not in (categories := level["category"].values):
            raise ValueError(f"There is no category {category!r}; there are {sorted(set(categories))}.")
        level = level.isel(clip=np.flatnonzero(categories == category))
    implausible, scenes = labels(level, independent)
    folds = deal(implausible, scenes, seed=0) == np.arange(FOLDS)[:, None]

    def regressions(block: int) -> Regressions:
        return Regressions(_block(level, block).values, implausible)

    blocks = level["block"].values.tolist() if block is None else [block]
    losses = np.concatenate([regressions(candidate).cross_validate(folds[None]) for candidate in blocks])
    best, strength = np.unravel_index(losses.argmin(), losses.shape)
    winner = regressions(blocks[best])
    weight, bias = winner.in_raw_units(*winner.fit(np.ones((1, len(scenes)), bool), np.array([CS[strength]])))
    about = float(level["t"]), int(blocks[best]), CS[strength], category
    return Probe(*about, float(bias[0]), acts.attrs.get("settings", {}), sorted(set(scenes.tolist())), weight[0])
