"""Figures that set several models side by side, from the tables of notebook 02."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from physnb.plot.intervals import chance, dots
from physnb.plot.scores import cells, colour_bar
from physnb.plot.style import colour, figure
from physnb.probes.statistics import MARGIN


def accuracy_by_model(table: pd.DataFrame, title: str = "") -> Figure:
    """Bars with intervals: a panel for each `dataset`, a group for each `category` and a colour for each `model`.

    Those of `kind` "generator" are solid, "encoder" hatched, and "control" grey.
    """
    datasets, kinds = table.dataset.unique(), table.groupby("model", sort=False).kind.first()
    greys = iter(np.linspace(0.35, 0.9, (kinds == "control").sum()))
    colours = {
        name: f"{next(greys):.2f}" if kind == "control" else colour(n) for n, (name, kind) in enumerate(kinds.items())
    }
    with figure(len(datasets), 1, (11, 2.7 * len(datasets) + 1), title) as (drawn, axes):
        handles = {}
        for ax, dataset in zip(axes, datasets, strict=True):
            rows = table[table.dataset == dataset]
            categories, width = rows.category.unique(), 0.86 / rows.model.nunique()
            for index, (name, bars) in enumerate(rows.groupby("model", sort=False)):
                bars = bars.set_index("category").reindex(categories)
                x = np.arange(len(categories)) + (index + 0.5) * width - 0.43
                look = {"color": colours[name], "hatch": "////" * (kinds[name] == "encoder"), "edgecolor": "white"}
                reach = {"yerr": [bars.accuracy - bars.low, bars.high - bars.accuracy], "error_kw": {"linewidth": 0.8}}
                handles[name] = ax.bar(x, bars.accuracy - 0.5, width, bottom=0.5, **look, **reach)
            ax.axhline(0.5, color="0.2", linewidth=0.8, linestyle="--")
            ax.set_xticks(range(len(categories)), categories)
            ax.set(title=dataset, ylabel="per-video accuracy", ylim=(min(0.42, rows.low.min() - 0.01), 1.01))
        drawn.legend([handles[name] for name in kinds.index], kinds.index, loc="outside lower center", ncols=5)
    return drawn


def depth_by_model(table: pd.DataFrame, title: str = "") -> Figure:
    """A row for each `dataset`: each generator's `accuracy` by `block` and `t`, then the encoders' by block."""
    encoder = table.groupby("model").t.transform("nunique") == 1
    datasets, generators, encoders = (
        one.unique() for one in (table.dataset, table.model[~encoder], table.model[encoder])
    )
    columns = len(generators) + 1
    with figure(len(datasets), columns, (3.1 * columns + 1, 2.7 * len(datasets) + 0.5), title) as (drawn, axes):
        mesh = None
        for (*panels, curves), dataset in zip(axes.reshape(-1, columns), datasets, strict=True):
            rows = table[table.dataset == dataset]
            for ax, name in zip(panels, generators, strict=True):
                if (grid := rows[rows.model == name].pivot_table("accuracy", ["t", "sigma"], "block")).empty:
                    ax.set_axis_off()
                    continue
                mesh = cells(ax, grid)
                ax.set_title(f"{name}\n{dataset}")
            for index, name in enumerate(encoders):
                if len(curve := rows[rows.model == name].groupby("block").accuracy.mean()):
                    depth, label = (curve.index + 1) / len(curve), f"{name}, {len(curve)} blocks"
                    curves.plot(depth, curve, ".-", color=colour(len(generators) + index), label=label)
            curves.axhline(0.5, color="0.2", linewidth=0.8, linestyle="--")
            curves.set(title=f"encoders\n{dataset}", xlabel="share of depth", ylabel="held-out accuracy")
            curves.set(xlim=(0, 1.03), ylim=(min(0.45, curves.get_ylim()[0]), 1))
            if curves.get_legend_handles_labels()[0]:
                curves.legend(fontsize=7, loc="upper left", borderaxespad=0)
        if mesh is not None:
            colour_bar(drawn, mesh, axes, "accuracy", len(datasets))
    return drawn


def bubbles(panels: Mapping[str, pd.DataFrame], title: str = "") -> Figure:
    """`accuracy` against `width`, with an area for `parameters` and each row's name: a panel for each named table."""
    with figure(1, len(panels), (3.5 * len(panels) + 0.5, 3.6), title, sharey=True) as (drawn, axes):
        for index, (ax, (name, table)) in enumerate(zip(axes, panels.items(), strict=True)):
            areas = 420 * table.parameters / table.parameters.max()
            ax.scatter(table.width, table.accuracy, areas, [colour(index)], alpha=0.55, edgecolors="0.2")
            if "low" in table:
                ax.vlines(table.width, table.low, table.high, color="0.2", linewidth=0.9)
            if table.width.nunique() > 2:
                ends = [table.width.min(), table.width.max()]
                ax.plot(ends, np.polyval(np.polyfit(table.width, table.accuracy, 1), ends), ":", color="0.4")
            for label, x, y in zip(table.index, table.width, table.accuracy, strict=True):
                side = 1 if x > table.width.max() - 0.1 * np.ptp(table.width) or x == table.width.min() else -1
                ax.annotate(
                    label,
                    (x, y),
                    (14 * side, 0),
                    textcoords="offset points",
                    ha=("right", "left")[side > 0],
                    va="center",
                )
            chance(ax)
            reach = np.ptp(table.width) or 1 if len(table) else 1
            ax.set(title=name, xlabel="width", xticks=table.width.unique(), ylim=(0.45, 1))
            ax.set_xlim(
                ax.get_xlim()[0] - 0.15 * reach, ax.get_xlim()[1] + (0.75 if any(table.index) else 0.15) * reach
            )
        axes[0].set_ylabel("accuracy; the dashed line is chance")
    return drawn


def claims(table: pd.DataFrame, title: str = "") -> Figure:
    """`gain` from `low` to `high`: a row for each `claim` and `control`, and a dot for each `model`."""
    table = table.assign(row=table.claim + "\n(" + table.control + ")")
    with figure(size=(8.5, 0.4 * table.row.nunique() + 1.6), title=title) as (drawn, (ax,)):
        ax.axvspan(-MARGIN, MARGIN, color="0.92", label=f"within {MARGIN}")
        chance(ax, 0, vertical=True, label="no gain")
        dots(ax, table, "row", "model", "gain")
        ax.set(xlabel="gain over the control, in accuracy, alarms, R², violations, F1 or share lawful")
        ax.tick_params(axis="y", labelsize=7.5)
        drawn.legend(loc="outside lower center", ncols=5)
    return drawn
