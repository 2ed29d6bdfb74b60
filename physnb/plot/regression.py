"""Figures of regressed numbers."""

import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import r2_score

from physnb.plot.intervals import MARKERS
from physnb.plot.style import colour, figure


def r2_by_block(table: pd.DataFrame, title: str = "") -> Figure:
    """`r2` from `low` to `high` by `block`: a panel for each `target`, and a line for each `arm`."""
    targets, last = table.target.unique(), table.block.max()
    with figure(1, len(targets), (max(6.5, 2.5 * len(targets) + 0.6), 3.6), title, sharey=True) as (drawn, axes):
        for ax, target in zip(axes, targets, strict=True):
            for index, (arm, rows) in enumerate(table[table.target == target].groupby("arm", sort=False)):
                style = "-" if len(rows) > 1 else ":"
                if len(rows) == 1:  # an arm with no blocks of its own
                    rows = pd.concat([rows.assign(block=end) for end in (0, last)])
                look = {"marker": MARKERS[index % len(MARKERS)], "markersize": 3.5, "color": colour(index)}
                ax.plot(rows.block, rows.r2, linestyle=style, label=arm, **look)
                ax.fill_between(rows.block, rows.low, rows.high, color=colour(index), alpha=0.15, linewidth=0)
            ax.axhline(0, color="0.2", linewidth=0.8, linestyle="--", label="chance")
            ax.set(title=target, xlabel="block", ylim=(-0.15, 1.03))
            ax.xaxis.get_major_locator().set_params(integer=True)
        axes[0].set_ylabel("held-out R²")
        drawn.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return drawn


def predicted(points: pd.DataFrame, by: str, title: str = "") -> Figure:
    """`predicted` against `true`: a column for each `target`, and a row for each value of the column `by`."""
    names, targets = points[by].unique(), points.target.unique()
    size = max(6, 2.2 * len(targets) + 0.6), 1.9 * len(names) + 0.8
    with figure(len(names), len(targets), size, title, sharex="col", sharey="col") as (drawn, flat):
        axes = flat.reshape(len(names), -1)
        for row, name in enumerate(names):
            for ax, target in zip(axes[row], targets, strict=True):
                some = points[(points[by] == name) & (points.target == target)]
                ends = [some.true.min(), some.true.max()]
                ax.plot(ends, ends, color="0.2", linewidth=0.8)
                ax.scatter(some.true, some.predicted, 6, [colour(row)], alpha=0.7, linewidths=0)
                ax.text(0.04, 0.96, f"R² {r2_score(some.true, some.predicted):.2f}", transform=ax.transAxes, va="top")
            axes[row, 0].set_ylabel(f"{name}\npredicted")
        for ax, target in zip(axes[-1], targets, strict=True):
            ax.set_xlabel(f"true {target}")
    return drawn
