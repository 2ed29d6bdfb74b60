"""Figures of what corrupting a block does."""

import pandas as pd
from matplotlib.figure import Figure

from physnb.plot.style import colour, figure

_COLOURED = 8 / 30  # of the blocks, as in the paper


def shift_by_block(table: pd.DataFrame, by: str, title: str = "") -> Figure:
    """Bars of `shift` from `low` to `high` by `block`, the largest coloured: a panel for each value of `by`."""
    panels = table.groupby(by, sort=False)
    with figure(1, len(panels), (max(6, 3.2 * len(panels) + 0.6), 3.2), title, sharey=True) as (drawn, axes):
        for ax, (name, rows) in zip(axes, panels, strict=True):
            top = rows["shift"].rank(ascending=False, method="first") <= max(1, round(_COLOURED * len(rows)))
            reach = {"yerr": [rows["shift"] - rows.low, rows.high - rows["shift"]], "error_kw": {"linewidth": 0.8}}
            ax.bar(rows.block, rows["shift"], color=[colour(0) if one else "0.75" for one in top], **reach)
            ax.axhline(0, color="0.2", linewidth=0.8, linestyle="--")
            ax.set(title=str(name), xlabel="corrupted block", xticks=rows.block[:: -(-len(rows) // 10)])
        axes[0].set_ylabel("shift in surprise, in violations")
    return drawn
