"""Figures of probe scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from physnb.plot.style import colour, figure
from physnb.probes.statistics import at_level, check_scores, summarize

_NUMBERED_UP_TO = 12  # blocks; with more, the cells are too narrow for their numbers
_STAR = {"marker": "*", "markersize": 6.5, "color": "white", "mec": "black", "mew": 0.5, "zorder": 4}


def _row(ax: Any, y: float, values: np.ndarray, width: int, starred: bool = False) -> Any:
    """One row of cells, stretched over `width` columns, perhaps with a star in its best."""
    edges = np.linspace(-0.5, width - 0.5, len(values) + 1)
    mesh = ax.pcolormesh(edges, [y - 0.5, y + 0.5], values[None], cmap="viridis", vmin=0.5, vmax=1)
    centres, numbered = (edges[:-1] + edges[1:]) / 2, len(values) <= _NUMBERED_UP_TO
    if starred:
        ax.plot(centres[best := values.argmax()] - (0.32 + 0.08 * (values.max() >= 0.995)) * numbered, y, **_STAR)
        centres[best] += 0.16
    for x, value in zip(centres, values, strict=True) if numbered else ():
        ink = "black" if value > 0.8 else "white"
        ax.text(x, y, f"{100 * value:.0f}", ha="center", va="center_baseline", fontsize=7, color=ink)
    return mesh


def cells(ax: Any, grid: pd.DataFrame, below: Mapping[str, pd.Series] | None = None) -> Any:
    """Draw `grid` [(t, sigma), block], with a star in each level's best block and the named rows `below`."""
    width, heights, names = grid.shape[1], list(map(float, range(len(grid)))), []
    for y, ((level, sigma), values) in enumerate(grid.iterrows()):
        mesh = _row(ax, y, values.to_numpy(), width, starred=True)
        names.append(f"t {level:.2f}, \N{GREEK SMALL LETTER SIGMA} {sigma:.2f}")
    for index, (name, values) in enumerate((below or {}).items()):
        heights.append(len(grid) + 0.4 + index)
        _row(ax, heights[-1], values.to_numpy(), width)
        names.append(name)
    ticks = range(0, width, -(-width // 10))
    ax.set_xticks(ticks, grid.columns[ticks])
    ax.set_yticks(heights, names, fontsize=7.5)
    ax.set(xlabel="block", xlim=(-0.5, width - 0.5), ylim=(heights[-1] + 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return mesh


def colour_bar(drawn: Figure, mesh: Any, axes: Any, value: str, rows: int) -> None:
    label = f"held-out {value}; \N{WHITE STAR} best block"
    bar = drawn.colorbar(mesh, ax=axes, extend="min", aspect=20 * rows, pad=0.015, label=label)
    bar.set_ticks([0.5, 0.6, 0.7, 0.8, 0.9, 1], labels=["50% (chance)", "60%", "70%", "80%", "90%", "100%"])


def heatmap(
    scores: pd.DataFrame,
    controls: Mapping[str, pd.DataFrame] | None = None,
    *,
    value: str = "accuracy",
    t: float = 0.5,
    columns: int = 4,
    title: str = "",
) -> Figure:
    """Mean test score by block and level, a panel for each category. A star marks each level's best block.

    Args:
        controls: other `probe_grid` scores by name, each drawn as a row below, at level `t` if it has several.
        value: accuracy, pairwise or auc.
    """
    if value not in ("accuracy", "pairwise", "auc"):
        raise ValueError(f"value must be accuracy, pairwise or auc, not {value!r}.")
    check_scores(scores, *(controls or {}).values())
    controls, categories = controls or {}, scores.category.unique()
    columns = min(columns, len(categories))
    rows = -(-len(categories) // columns)
    size = 2.6 * columns + 2.2, max(2.6, rows * (0.19 * (scores.t.nunique() + len(controls)) + 0.7) + 0.6)
    with figure(rows, columns, size, title) as (drawn, axes):
        for number, (ax, category) in enumerate(zip(axes, categories, strict=False)):
            grid = scores[scores.category == category].pivot_table(value, ["t", "sigma"], "block", dropna=True)
            if grid.empty:
                raise ValueError(f"Category {category!r} has no {value}: no test scene holds both classes.")
            below = {
                name: at_level(control[control.category == category], t).groupby("block")[value].mean()
                for name, control in controls.items()
            }
            mesh = cells(ax, grid, below)
            ax.set_title(str(category))
            ax.tick_params(labelleft=number % columns == 0)
        for ax in axes[len(categories) :]:
            ax.set_axis_off()
        colour_bar(drawn, mesh, axes, value, rows)
    return drawn


def bars(arms: Mapping[str, pd.DataFrame], *, t: float = 0.5, title: str = "") -> Figure:
    """Headline accuracy at level `t` with its 95% interval, for each category and each named set of scores."""
    tables = {name: summarize(at_level(scores, t)).set_index("category") for name, scores in arms.items()}
    categories, width = next(iter(tables.values())).index, 0.84 / len(tables)
    inches = max(6, 1.25 * len(categories))
    with figure(size=(inches, 3.6), title=title) as (drawn, (ax,)):
        for index, (name, table) in enumerate(tables.items()):
            table, x = table.reindex(categories), np.arange(len(categories)) + (index + 0.5) * width - 0.42
            reach = [table.accuracy - table.low, table.high - table.accuracy]
            ax.bar(x, table.accuracy - 0.5, width, bottom=0.5, yerr=reach, label=name, error_kw={"linewidth": 0.8})
            ax.plot(x, table.accuracy, "o", color=colour(index), mec="black", mew=0.5, ms=3.5, clip_on=False, zorder=3)
        ax.axhline(0.5, color="0.2", linewidth=0.8, linestyle="--", label="chance")
        ax.set_xticks(range(len(categories)), categories)
        ax.set(ylabel="accuracy on held-out scenes", ylim=(min(0.4, *(one.low.min() for one in tables.values())), 1.01))
        drawn.legend(loc="outside lower center", ncols=min(len(tables) + 1, int(inches / 1.4)))
    return drawn
