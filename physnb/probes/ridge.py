"""Ridge regression of numbers from activations, scored on scenes that it has not seen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold
from tqdm import tqdm

from physnb.clips import raise_all
from physnb.probes.splits import FOLDS, missing, split_columns
from physnb.protocols import PROTOCOLS
from physnb.store import of_encoder, with_all_axes

ALPHAS = 10.0 ** np.arange(-8, 2)  # times the features' total sum of squares over the training clips


def check_targets(table: pd.DataFrame, targets: Sequence[str]) -> None:
    """Raise if these columns of a table of clips cannot be regressed."""
    problems = [f"there is no column {name!r}" for name in targets if name not in table]
    for name in (name for name in targets if name in table):
        if (bad := ~np.isfinite(values := pd.to_numeric(table[name], errors="coerce").astype(float))).any():
            problems.append(f"{name} is not a number for {bad.sum()} clips, such as {table.path[bad].iloc[0]}")
        elif values.nunique() == 1:
            problems.append(f"{name} is the same for every clip")
    if (absent := missing(table.scene.to_numpy())).any():
        problems.append(f"`scene` is missing for {absent.sum()} clips, such as {table.path[absent].iloc[0]}")
    elif table.scene.nunique() < FOLDS:
        problems.append(f"there are {table.scene.nunique()} scenes, and a split needs {FOLDS}")
    raise_all("These targets cannot be regressed:", problems if targets else ["none is named"])


def _predict(x: np.ndarray, y: np.ndarray, training: np.ndarray, standardise: bool) -> np.ndarray:
    """[clip, alpha, target]. With a copy of the targets for each alpha, one decomposition serves them all."""
    if standardise:
        x = x / np.where((spread := x[training].std(0)) > 1e-12, spread, np.inf)
    alphas = np.repeat(ALPHAS, y.shape[1]) * (x[training].var(0).sum() * training.sum() or 1)
    fitted = Ridge(alphas, solver="svd").fit(x[training], np.tile(y[training], len(ALPHAS)))
    return fitted.predict(x).reshape(len(x), len(ALPHAS), -1)


def ridge_grid(
    acts: xr.DataArray, targets: Sequence[str], seeds: int = 20, *, standardise: bool = True
) -> pd.DataFrame:
    """Regress each of `targets`, columns of the clips' table, for each level, block and 60/40 split of the scenes.

    Returns rows like `probe_grid`'s, with the target's name as `category`, `r2` on the test scenes, and their `true`
    and `predicted` values. `alpha` is picked by `inner_loss`, the squared error of three folds within the training
    scenes. Leave features that share a unit, such as pixels, unstandardised.
    """
    acts = with_all_axes(acts)
    table = pd.DataFrame({name: acts[name].values for name in acts.coords if acts[name].dims == ("clip",)})
    check_targets(table, targets)
    if seeds < 1:
        raise ValueError(f"seeds must be at least 1, not {seeds}.")
    y, scenes, rows = table[list(targets)].to_numpy(float), table.scene.to_numpy(str), []
    dealt = np.empty((seeds, len(y)), int)
    for seed in range(seeds):
        for fold, (_, held) in enumerate(GroupKFold(FOLDS, shuffle=True, random_state=seed).split(y, None, scenes)):
            dealt[seed, held] = fold
    for level, block in tqdm(list(np.ndindex(acts.shape[1:3])), unit="block", delay=2):
        if not np.isfinite(x := acts.variable[:, level, block].values.astype(float)).all():
            raise ValueError("The activations hold values that are not finite.")
        cell = {name: acts[name].values[i] for name, i in (("t", level), ("sigma", level), ("block", block))}
        cell["encoder"] = of_encoder(acts)
        for seed, folds in enumerate(dealt):
            test = np.isin(folds, PROTOCOLS["ours"].test_folds)
            inner = [folds == fold for fold in np.unique(folds[~test])]
            errors = [(_predict(x, y, ~test & ~held, standardise) - y[:, None])[held] for held in inner]
            losses, predicted = np.square(np.concatenate(errors)).mean(0), _predict(x, y, ~test, standardise)[test]
            split = {"seed": seed} | split_columns(scenes, test)
            for column, (name, best) in enumerate(zip(targets, losses.argmin(0), strict=True)):
                true, guess = y[test, column], predicted[:, best, column].copy()
                scores = {"r2": r2_score(true, guess), "alpha": ALPHAS[best], "inner_loss": losses[best, column]}
                rows.append({"category": name} | cell | split | scores | {"true": true, "predicted": guess})
    return pd.DataFrame(rows)
