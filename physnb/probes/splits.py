"""Labels, and splits that never part a scene."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from physnb.clips import raise_all
from physnb.files import digest

FOLDS = 5


def missing(values: np.ndarray) -> np.ndarray:
    return pd.isna(values) | (values.astype(object) == "")


def _check_copies(acts: xr.DataArray, scenes: np.ndarray) -> None:
    """A probe would be tested on a copy of what it was fitted on, or be taught both answers."""
    table = pd.DataFrame({name: acts[name].values for name in ("fingerprint", "category", "path", "plausible")})
    kinds = table.assign(scene=scenes).drop_duplicates(["fingerprint", "category", "scene", "plausible"])
    copies = kinds[kinds.duplicated(["fingerprint", "category"], keep=False)].groupby(["fingerprint", "category"])
    heading = "These are one video, in different scenes or with different labels. Keep one of each:"
    raise_all(heading, [", ".join(map(str, rows.path)) for _, rows in copies])


def labels(acts: xr.DataArray, independent: bool) -> tuple[np.ndarray, np.ndarray]:
    """Whether each clip is implausible, and its scene. A missing label is an error that names the clip."""
    if acts.sizes["clip"] == 0:
        raise ValueError("There are no clips to probe.")
    plausible, paths = acts["plausible"].values, acts["path"].values
    unknown = [str(path) for path, label in zip(paths, plausible, strict=True) if label not in (0, 1)]
    if missing(plausible).all():
        ways = "a manifest with a column named `plausible`, or folders named plausible and implausible (see classes=)"
        raise ValueError(f"These clips have no labels. Probing needs {ways}.")
    raise_all("Probing needs `plausible` (true or false) for every clip. It is missing for:", unknown)
    scenes = np.array([str(scene) for scene in acts["scene"].values], object)
    absent = missing(acts["scene"].values)
    if not independent:
        advice = "so that related clips stay on one side of a split. If no two are related, pass independent=True"
        raise_all(f"Probing needs `scene` for every clip, {advice}. It is missing for:", list(paths[absent]))
    pairs = acts["pair"].values if "pair" in acts.coords else np.full(len(scenes), "")
    scenes[absent] = [f"pair {pairs[row]}" if pairs[row] != "" else f"clip {row}" for row in np.flatnonzero(absent)]
    if "fingerprint" in acts.coords:
        _check_copies(acts, scenes)
    return ~plausible.astype(bool), scenes.astype(str)


def deal(implausible: np.ndarray, scenes: np.ndarray, seed: int, name: str = "These clips") -> np.ndarray:
    """Each clip's fold, from 0 to 4. It depends on the scenes' names and labels, not on the order of the clips.

    Scenes are shuffled, lined up as all plausible, mixed, all implausible, and dealt in turn. Each class is then an
    unbroken run of scenes, so five scenes with it put it in every fold.
    """
    _, scene = np.unique(scenes, return_inverse=True)
    has = [np.bincount(scene, implausible == label) > 0 for label in (False, True)]
    if min(counts := [int(some.sum()) for some in has]) < FOLDS:
        raise ValueError(
            f"{name}: {counts[0]} scenes have a plausible clip and {counts[1]} an implausible one. "
            f"A probe needs both classes, each in at least {FOLDS} scenes."
        )
    rng = np.random.default_rng(seed)
    order = np.lexsort((rng.random(len(has[0])), has[1].astype(int) - has[0]))
    return ((np.argsort(order) + rng.integers(FOLDS)) % FOLDS)[scene]


def split_name(tested: np.ndarray) -> str:
    """A name for a split, from the scenes of its test clips. Scores are paired by it."""
    return digest(np.unique(tested).tolist())[:8]


def split_columns(scenes: np.ndarray, test: np.ndarray) -> dict[str, Any]:
    """What the statistics need to know of the split whose test clips are the mask `test`."""
    tested = len(set(scenes[test]))
    return {"train_scenes": len(set(scenes)) - tested, "test_scenes": tested, "split": split_name(scenes[test])}
