"""Estimates with their intervals, drawn into axes that a notebook lays out."""

from typing import Any

import numpy as np
import pandas as pd

from physnb.plot.style import colour

MARKERS = "osD^vPX"  # so that no two arms differ in colour alone


def chance(ax: Any, level: float = 0.5, vertical: bool = False, label: str = "chance") -> None:
    (ax.axvline if vertical else ax.axhline)(level, color="0.2", linewidth=0.8, linestyle="--", label=label)


def _reach(rows: pd.DataFrame, value: str) -> list[pd.Series]:
    return [(rows[value] - rows.low).clip(lower=0), (rows.high - rows[value]).clip(lower=0)]


def curves(ax: Any, table: pd.DataFrame, x: str, by: str, value: str = "accuracy", log: bool = True) -> None:
    """`value` from `low` to `high` against `x`, a line for each value of `by`, set a little apart."""
    groups = table.groupby(by, sort=False)
    for index, (name, rows) in enumerate(groups):
        rows = rows.sort_values(x)
        apart = (index - (len(groups) - 1) / 2) * 0.025
        at = rows[x] * np.exp(apart) if log else rows[x] + apart * (table[x].max() - table[x].min()) / 3
        look = {"marker": MARKERS[index % len(MARKERS)], "markersize": 4, "elinewidth": 0.8, "color": colour(index)}
        ax.errorbar(at, rows[value], _reach(rows, value), label=name, **look)
    ticks = np.unique(table[x])
    if log:
        ax.set_xscale("log")
        gap, spaced = (ticks[-1] / ticks[0]) ** 0.09, [ticks[-1]]
        for tick in ticks[-2::-1]:  # only as many as have room
            spaced += [tick] * int(spaced[-1] / tick > gap)
        ticks = np.array(spaced)
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()
    ax.set(xlabel=x, ylabel=value)


def dots(ax: Any, table: pd.DataFrame, y: str, by: str | None = None, value: str = "accuracy") -> None:
    """`value` from `low` to `high`: a row for each value of `y`, and within it a dot for each value of `by`."""
    names, groups = pd.Index(table[y].unique()), list(table.groupby(by, sort=False)) if by else [(None, table)]
    for index, (name, rows) in enumerate(groups):
        heights = names.get_indexer(rows[y]) + 0.7 * ((index + 0.5) / len(groups) - 0.5)
        look = {"fmt": MARKERS[index % len(MARKERS)], "markersize": 3.5, "elinewidth": 0.9, "color": colour(index)}
        ax.errorbar(rows[value], heights, xerr=_reach(rows, value), label=name, **look)
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel=value, ylim=(len(names) - 0.5, -0.5))
    ax.grid(axis="y", color="0.93")
