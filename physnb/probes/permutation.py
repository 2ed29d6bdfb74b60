"""What the headline would be if the labels meant nothing."""

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from physnb.probes.grid import by_category
from physnb.probes.logistic import CS, Regressions
from physnb.probes.probe import one_level
from physnb.probes.splits import FOLDS
from physnb.protocols import PROTOCOLS


def permutation_scores(acts: xr.DataArray, t: float = 0.5, permutations: int = 199, seeds: int = 2) -> pd.DataFrame:
    """`accuracy` and `best_on_test` for each category and `permutation`, of which 0 has the true labels.

    A permutation flips all labels of a scene, or none. It keeps `probe_grid`'s first `seeds` splits, and picks the
    block and the regularisation again.
    """
    if min(permutations, seeds) < 1:
        raise ValueError(f"permutations and seeds must be at least 1, not {permutations} and {seeds}.")
    level, tables, test_folds = one_level(acts, t), [], PROTOCOLS["ours"].test_folds
    for name, (rows, implausible, scenes, folds) in tqdm(by_category(level, seeds).items(), unit="category", delay=2):
        names, scene = np.unique(scenes, return_inverse=True)
        flips = np.random.default_rng(0).random((permutations + 1, len(names))) < 0.5
        flips[0] = False
        labels, folds = np.repeat(flips[:, scene] ^ implausible, seeds, axis=0), np.tile(folds, (len(flips), 1))
        inner = np.stack([folds == fold for fold in range(FOLDS) if fold not in test_folds], axis=1)
        test, losses, accuracies = np.isin(folds, test_folds), [], []
        for block in range(level.sizes["block"]):
            regressions = Regressions(level.variable[rows, block].values, implausible)
            loss = regressions.cross_validate(inner, labels)
            logits = regressions.logits(*regressions.fit(~test, np.array(CS)[loss.argmin(1)], labels=labels)).numpy()
            losses.append(loss.min(1))
            accuracies.append((((logits > 0) == labels) & test).sum(1) / test.sum(1))
        picked = np.take_along_axis(np.array(accuracies), np.argmin(losses, axis=0)[None], axis=0)[0]
        scores = pd.DataFrame({"accuracy": picked, "best_on_test": np.max(accuracies, axis=0)})
        tables.append(scores.groupby(scores.index // seeds).mean().rename_axis("permutation").assign(category=name))
    return pd.concat(tables).reset_index()[["category", "permutation", "accuracy", "best_on_test"]]


def p_values(scores: pd.DataFrame) -> pd.Series:
    """For each category, the share of labellings that score at least as the true one does, itself included."""
    table = scores.pivot(index="permutation", columns="category", values="accuracy")[scores.category.unique()]
    return (table >= table.loc[0] - 1e-9).mean().rename("p")
