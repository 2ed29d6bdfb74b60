"""Each suite's formula, over the official scorer's ratings or our own."""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from physnb.files import PathLike
from physnb.lang.suites.official import READERS
from physnb.lang.suites.reading import DOMAINS, GENERAL, SUITES, bare, csv_table, family, hard, having, numbers

MOTION = ["spatial", "spatiotemporal", "weighted", "mse"]
MEASURES = [*MOTION, *(f"{name}_reference" for name in MOTION)]
_DRAWS = 1000


class Score(float):
    """A number with its `benchmark`, `rater`, `count` of videos, 95% interval `low` to `high` and `by_category`."""

    benchmark: str
    rater: str
    count: int
    low: float
    high: float
    by_category: dict[str, float]

    def __repr__(self) -> str:
        videos = f"{self.count} videos (a whole run has {SUITES[self.benchmark]})"
        return f"{self.benchmark} {self:.4f} ({self.low:.4f} to {self.high:.4f}) on {videos}, rated by {self.rater}"


def _physics_iq(values: np.ndarray) -> float:
    ours, reference = values.mean(0).reshape(2, 4)
    return 100 * np.clip((ours[:3] / (reference[:3] + 1e-8)).mean() - (ours[3] - reference[3]), 0, 1)


def _verified(values: np.ndarray) -> float:
    ours, reference = values[:, :4], values[:, 4:] + 1e-8
    with np.errstate(divide="ignore"):
        return 100 * np.c_[ours[:, :3] / reference[:, :3], reference[:, 3] / ours[:, 3]].clip(0, 1).mean()


def _phyground(values: np.ndarray) -> float:
    general, laws = np.split(np.ma.masked_invalid(values), [len(GENERAL)], axis=1)
    return float(np.ma.filled((general.mean(0).mean() + laws.mean()) / 2, np.nan))


# The columns, their range, and the formula over [video, column]. VideoPhy-2's rater gives 0 where it gave no answer.
_FORMULAS: dict[str, tuple[list[str], int, int, Callable[[np.ndarray], float]]] = {
    "phygenbench": (["rating"], 0, 3, lambda values: values.mean() / 3),
    "videophy2": (["sa", "pc"], 0, 5, lambda values: (values >= 4).all(1).mean()),
    "physics-iq": (MEASURES, 0, 1, _physics_iq),
    "physics-iq-verified": (MEASURES, 0, 1, _verified),
    "phyground": ([*GENERAL, *chain(*DOMAINS.values())], 1, 5, _phyground),
}


def _read(name: str, path: Path) -> pd.DataFrame:
    with suppress(ValueError, IsADirectoryError):
        return csv_table(path, "rater")  # what rate_benchmark returned
    if path.is_dir() and any(path.glob("*.mp4")) and not any(path.glob("*.csv")):
        raise ValueError(f"{path} holds videos, not ratings. Run the official scorer on them, or rate_benchmark.")
    return READERS[family(name)](path)


def _hard(table: pd.DataFrame, prompts: pd.DataFrame | None, source: object) -> pd.DataFrame:
    if "is_hard" in table:
        return hard(table, source)
    if prompts is None:
        raise ValueError(f"{source} does not say which prompts are hard: pass prompts=, from load_prompts.")
    if not (among := bare(table.caption).isin(hard(prompts, "prompts").prompt)).any():
        raise ValueError(f"None of the {len(table)} captions in {source} is a hard one of these prompts.")
    return table[among]


def _interval(name: str, formula: Callable[[np.ndarray], float], values: np.ndarray) -> list[float]:
    """Wilson's for a share, and otherwise a bootstrap, which has no answer where all the videos are rated alike."""
    if family(name) == "videophy2":
        return list(binomtest(round(formula(values) * len(values)), len(values)).proportion_ci(method="wilson"))
    draws = np.random.default_rng(0).integers(len(values), size=(_DRAWS, len(values)))
    low, high = np.nanquantile([formula(values[rows]) for rows in draws], [0.025, 0.975]).tolist()
    return [low, high] if low < high else [np.nan, np.nan]


def score_benchmark(name: str, ratings_path: PathLike | pd.DataFrame, prompts: pd.DataFrame | None = None) -> Score:
    """A suite's score by its own formula, with a 95% interval over the videos.

    Args:
        ratings_path: what the official scorer wrote, or `rate_benchmark`'s table, itself or as a CSV.
        prompts: tells the hard ones, for "videophy2-hard" on the automatic rater's files.
    """
    columns, low, high, formula = _FORMULAS.get(name) or _FORMULAS[family(name)]
    if prompts is not None and not name.endswith("-hard"):
        raise ValueError("prompts= goes with videophy2-hard alone. Any other score is over all the ratings.")
    source = "the ratings" if isinstance(ratings_path, pd.DataFrame) else Path(ratings_path).expanduser()
    table = ratings_path if isinstance(ratings_path, pd.DataFrame) else _read(name, Path(source))
    table = table.reset_index(drop=True)
    table = having(_hard(table, prompts, source) if name.endswith("-hard") else table, ["video"], source)
    if twice := table.video[table.video.duplicated()].tolist():
        raise ValueError(f"In {source}, {twice[0]!r} is rated twice.")
    given = table.reindex(columns=columns) if name == "phyground" else having(table, columns, source)
    values = np.column_stack([numbers(given[column], low, high, source) for column in columns])
    if np.isnan(score := Score(formula(values))):
        raise ValueError(f"{source} holds none of the ratings that {name} needs: {', '.join(columns)}.")
    score.low, score.high = _interval(name, formula, values)
    groups = table.groupby("category", sort=False).indices if "category" in table else {}
    score.by_category = {str(category): float(formula(values[rows])) for category, rows in groups.items()}
    if name == "phyground":
        pooled = {domain: np.ma.masked_invalid(values[:, np.isin(columns, laws)]) for domain, laws in DOMAINS.items()}
        score.by_category = {domain: float(some.mean()) for domain, some in pooled.items() if some.count()}
    raters = table.rater.unique() if "rater" in table else ["the official scorer"]
    score.benchmark, score.count, score.rater = name, len(table), " and ".join(raters)
    return score
