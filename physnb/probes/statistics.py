"""Intervals and verdicts from the scores of repeated splits."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

ALPHA, POWER = 0.05, 0.8
MARGIN = 0.05  # the smallest gain in accuracy that counts


def _estimate(values: pd.Series, splits: pd.DataFrame) -> tuple[float, float, int]:
    """Mean, standard error and degrees of freedom. Splits overlap, hence the correction of Nadeau and Bengio (2003)."""
    overlap = splits.test_scenes.mean() / splits.train_scenes.mean()
    return values.mean(), np.sqrt(values.var() * (1 / len(values) + overlap)), len(values) - 1


def interval(splits: pd.DataFrame, value: str = "accuracy") -> pd.Series:
    """The mean of `value` over a row for each split, with the `low` and `high` ends of its 95% interval."""
    mean, error, freedom = _estimate(splits[value], splits)
    reach = error * stats.t.isf(ALPHA / 2, freedom)
    return pd.Series({value: mean, "low": mean - reach, "high": mean + reach})


def mean_interval(values: pd.Series, name: str = "mean") -> pd.Series:
    """The mean of independent values, such as those of scenes or of training seeds, with its 95% t interval."""
    reach = values.sem() * stats.t.isf(ALPHA / 2, values.count() - 1)
    return pd.Series({name: values.mean(), "low": values.mean() - reach, "high": values.mean() + reach})


def check_scores(*tables: pd.DataFrame) -> None:
    if not all(isinstance(table, pd.DataFrame) and "inner_loss" in table and len(table) for table in tables):
        raise TypeError("Expected the scores that probe_grid returns, with at least one row.")


def picked(scores: pd.DataFrame) -> pd.DataFrame:
    """For each category, level and split, the row of the block that did best within the training scenes.

    Under the authors' protocols it is the block that did best on the test clips, or the mean over blocks as block -1.
    """
    scores = scores.reset_index(drop=True)
    splits = scores.groupby(["category", "t", "seed"], sort=False)
    selections = set(scores.get("selection", ["training"]))
    if selections == {"training"}:
        return scores.loc[splits.inner_loss.idxmin()]
    if selections == {"test"}:
        return scores.loc[splits.accuracy.idxmax()]
    if selections != {"mean"}:
        raise ValueError("These scores mix protocols; summarise each apart.")
    means = splits[["accuracy", "pairwise", "auc"]].transform("mean")
    return scores.assign(**means, block=-1).loc[splits.head(1).index]


def at_level(table: pd.DataFrame, t: float) -> pd.DataFrame:
    """The rows at level `t`. An encoder sees only the clean clip, so its one level stands for any."""
    check_scores(table)
    levels = sorted(table.t.unique().tolist())
    rows = table if table.encoder.all() else table[np.isclose(table.t, t)]
    if rows.empty:
        raise ValueError(f"There are no scores at t = {t}; the levels are {levels}.")
    return rows


def summarize(scores: pd.DataFrame) -> pd.DataFrame:
    """The headline table: a row for each category and level.

    `accuracy`, with its 95% interval `low` to `high`, `pairwise` and `auc` are those of the block picked on training
    scenes alone; `block` is the one picked most often (for other protocols, see `picked`).
    `majority` is what always guessing the larger class scores.
    The paper's statistics follow: `best_on_test`, which is optimistic, and `mean_over_blocks`.
    """
    check_scores(scores)
    rows = []
    for (category, t), cell in scores.groupby(["category", "t"], sort=False):
        chosen = picked(cell)
        row: dict[str, Any] = {"category": category, "t": t, "sigma": cell.sigma.iloc[0]}
        row |= interval(chosen).clip(0, 1).to_dict() | {"block": chosen.block.mode()[0]}
        row |= {name: chosen[name].mean() for name in ("pairwise", "auc", "majority")}
        row |= {"best_on_test": cell.groupby("seed").accuracy.max().mean(), "mean_over_blocks": cell.accuracy.mean()}
        rows.append(row)
    return pd.DataFrame(rows)


def verdict(low: float, high: float) -> str:
    """What an interval for a gain in accuracy says of the claim that there is one."""
    if low > 0:
        return "negligible" if high < MARGIN else "holds"
    return "does not hold" if high < MARGIN else "undecided"


def verdict_of_none(low: float, high: float) -> str:
    """What an interval for a gain says of the claim that there is none: "absent", or "on par"."""
    if low > -MARGIN and high < MARGIN:
        return "holds"
    return "does not hold" if low > MARGIN or high < -MARGIN else "undecided"


def verdict_of_no_loss(low: float, high: float) -> str:
    """Likewise, of the claim that nothing is lost. Any gain will do."""
    return "holds" if low > -MARGIN else "does not hold" if high < -MARGIN else "undecided"


def _reach(offset: np.ndarray, error: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Half-widths of intervals that leave out 0 just where Holm's procedure rejects `offset` = 0."""
    p = 2 * stats.t.sf(np.abs(offset) / (error + 1e-12), freedom)
    alpha, remaining = np.empty(len(p)), len(p)
    for row in np.argsort(p):  # the level relaxes after each rejection, and stays put from the first failure on
        alpha[row] = ALPHA / remaining
        remaining -= int(p[row] < alpha[row])
    return error * stats.t.isf(alpha / 2, freedom)


def judged(gain: np.ndarray, error: np.ndarray, freedom: np.ndarray) -> dict[str, Any]:
    """`gain`, `low`, `high` and `verdict` for a family of claims, from their standard errors and degrees of freedom.

    Each end of an interval has Holm's correction across the family, for the question that it answers: `low` for
    whether the gain is above 0, and `high` for whether it is below the margin.
    """
    low, high = gain - _reach(gain, error, freedom), gain + _reach(gain - MARGIN, error, freedom)
    return {"gain": gain, "low": low, "high": high, "verdict": list(map(verdict, low, high))}


def judged_means(gains: pd.DataFrame, grain: float = 0.0) -> pd.DataFrame:
    """`judged`, for a family of claims that are the columns of `gains`, whose rows are independent.

    Counts move in steps of `grain`, and can all be equal by luck. Their error is at least that of one row a step apart.
    """
    estimates = gains.mean(), gains.sem().clip(lower=grain / gains.count()), gains.count() - 1
    return pd.DataFrame(judged(*(one.to_numpy() for one in estimates)), gains.columns)


def with_interval(table: pd.DataFrame, value: str = "accuracy") -> pd.Series:
    """Each row's `value`, `low` and `high` as one string."""
    return table.apply(lambda row: f"{row[value]:.2f} ({row.low:.2f} to {row.high:.2f})", axis=1)


def in_words(claims: pd.DataFrame) -> pd.Series:
    """Each row of a table of verdicts as one string."""
    return claims.apply(lambda row: f"{row.gain:+.2f} ({row.low:+.2f} to {row.high:+.2f}) {row.verdict}", axis=1)


def by_split(scores: pd.DataFrame, t: float = 0.5) -> pd.DataFrame:
    """The headline at level `t`, a row for each category and split: all that an interval or a contrast needs."""
    columns = ["category", "seed", "split", "train_scenes", "test_scenes", "block", "accuracy", "pairwise"]
    return picked(at_level(scores, t))[columns]


def over_categories(splits: pd.DataFrame) -> pd.DataFrame:
    """Each split's mean over the categories, as the one category "mean"."""
    groups = splits.groupby("seed")
    names = groups.split.agg(lambda names: "".join(sorted(names)))
    return groups.mean(numeric_only=True).assign(category="mean", split=names).reset_index()


def paired(ours: pd.DataFrame, theirs: pd.DataFrame, value: str = "accuracy", power: float = 0) -> pd.DataFrame:
    """`compare`, for tables with one row for each category and split."""
    both = ours.merge(theirs, on=["category", "seed", "split"], suffixes=("", "_control"))
    if not len(both) == len(ours) == len(theirs):
        raise ValueError("These scores cannot be paired: they differ in their categories, scenes or number of seeds.")
    groups = both.groupby("category", sort=False)
    table = groups[[value, f"{value}_control"]].mean().rename(columns={f"{value}_control": "control"})
    estimates = [_estimate(rows[value] - rows[f"{value}_control"], rows) for _, rows in groups]
    gain, error, freedom = np.array(estimates).T
    # Equal differences on every split, as at the ceiling, are no proof of none: allow for one clip of a pair differing.
    error = np.where(error < 1e-9, 0.5 / (groups.train_scenes.mean() + groups.test_scenes.mean()), error)
    table = table.assign(**judged(gain, error, freedom))
    if power:
        table["detectable"] = error * (stats.t.isf(ALPHA / 2 / len(table), freedom) + stats.t.ppf(power, freedom))
    return table.reset_index()


def contrast(ours: pd.DataFrame, theirs: pd.DataFrame, value: str = "accuracy") -> pd.DataFrame:
    """`paired`, where the category "mean" is a claim of its own, outside the categories' correction."""
    families = [[table[(table.category == "mean") == mean] for table in (ours, theirs)] for mean in (False, True)]
    return pd.concat([paired(a, b, value) for a, b in families if len(a)], ignore_index=True)


def compare(scores: pd.DataFrame, control: pd.DataFrame, t: float = 0.5, value: str = "accuracy") -> pd.DataFrame:
    """Does `scores` beat `control` in `value` at level `t`? A row for each category, from paired differences.

    The two must have the same splits. The intervals have Holm's correction across the categories. `detectable` is the
    smallest true difference that data like these would show four times in five. The same t can be two noise levels,
    so `sigma` and `sigma_control` give them.
    """
    ours, theirs = picked(at_level(scores, t)), picked(at_level(control, t))
    return paired(ours, theirs, value, POWER).assign(sigma=ours.sigma.iloc[0], sigma_control=theirs.sigma.iloc[0])
