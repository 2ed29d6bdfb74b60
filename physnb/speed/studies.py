"""The heatmap study, the intervention sweep and the probe grid, against the authors' recipe."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from threadpoolctl import threadpool_limits

import physnb
from physnb.probes.grid import by_category
from physnb.speed import recipe
from physnb.speed.profile import by_kind
from physnb.speed.timing import in_turns, rows
from physnb.store import labelled

SEEDS = 5  # the authors'


def one_category(scenes: int) -> physnb.Clips:
    clips = physnb.load_clips("voe", scenes=scenes)
    return clips[(clips.table.category == clips.table.category[0]).to_numpy()]


def _probe_arms(acts: xr.DataArray) -> dict[str, Callable[[], Any]]:
    """Each gives accuracies [level, block, split]."""

    def loop() -> np.ndarray:
        ((_, implausible, _, splits),) = by_category(acts, SEEDS).values()
        with threadpool_limits(1):  # on matrices this small, more threads slow scikit-learn down several times
            return recipe.accuracies(acts.values, implausible, splits)

    def ours() -> np.ndarray:
        physnb.summarize(scores := physnb.probe_grid(acts, SEEDS))
        return scores.accuracy.to_numpy(copy=True).reshape(*acts.shape[1:3], SEEDS)

    return {"recipe": loop, "physnb": ours}


def heatmap(name: str, repeats: int, scenes: int = 30, steps: int = 20) -> pd.DataFrame:
    """From one category's clips to its table. The whole is the sum of its two parts, turn by turn."""
    model, clips = physnb.load_backbone(name), one_category(scenes)
    recipe.activations(model, clips[:1], steps)
    arms = {
        "recipe": lambda: recipe.activations(model, clips, steps),
        "physnb": lambda: physnb.activations(model, clips, steps, cache=False),
    }
    recording, found = in_turns(arms, repeats)
    probing, accuracies = in_turns(_probe_arms(found["physnb"]), repeats)
    tables = [
        rows("heatmap study", name, recording + probing),
        rows("its activations", name, recording, found | {"physnb": found["physnb"].values}),
        rows("its probes", name, probing, accuracies),
    ]
    return pd.concat(tables)


def _sweep_arms(name: str, count: int, steps: int) -> dict[str, Callable[[], Any]]:
    """One block of notebook 03's sweep: regenerate under corruption, decode, and invert half-way."""
    model = physnb.load_backbone(name)
    clips, edit = one_category(count)[:count], physnb.Corrupt(len(model.blocks) // 2)
    noise, names = physnb.invert(model, model.encode(model.read(clips)), steps), clips.digests()

    def ours() -> np.ndarray:
        videos = model.decode(physnb.generate(model, noise, steps, "heun", edits=[edit], names=names))
        return physnb.activations(model, physnb.Clips.from_arrays(videos), steps, t=0.5, cache=False).values[:, 0]

    return {"recipe": lambda: recipe.intervened(model, noise, names, edit, steps, "heun"), "physnb": ours}


def interventions(name: str, repeats: int, count: int = 32, steps: int = 20) -> pd.DataFrame:
    """On a CPU, with where our arm's time goes."""
    arms = _sweep_arms(name, count, steps)
    table = rows("intervention sweep", name, *in_turns(arms, repeats))
    if torch.cuda.is_available():
        return table
    profile = rows("profile of our sweep", name, by_kind(arms["physnb"]))
    return pd.concat([table, profile.assign(speedup=np.nan)])


def _made_up(clips: int, cells: int, width: int) -> xr.DataArray:
    """Features like a network's: a power-law spectrum, a part that a scene shares, and a signal of any strength."""
    rng, plausible, scene = np.random.default_rng(0), np.arange(clips) % 4 < 2, np.arange(clips) // 4
    z = rng.normal(size=(clips, cells, width)) + rng.normal(size=(clips, cells, width))[scene]
    z[~plausible, :, 5:25] += np.linspace(0.2, 1.2, cells)[:, None]
    values = ((z / np.arange(1, width + 1) ** 0.75) @ rng.normal(size=(width, width))).astype("f4")
    table = physnb.Clips.from_arrays(np.zeros((clips, 1, 1, 1, 3), np.uint8), plausible=plausible, scene=scene)
    return labelled(values[:, None], table, [0.5], [0.5], {})


def probes(clips: int, cells: int, repeats: int, width: int = 1536) -> pd.DataFrame:
    """Cells are fitted one after another in both arms, so some of the 330 stand for all."""
    seconds, accuracies = in_turns(_probe_arms(_made_up(clips, cells, width)), repeats)
    return rows("probe grid of 330 cells", f"{clips:,} clips", seconds * 330 / cells, accuracies)
