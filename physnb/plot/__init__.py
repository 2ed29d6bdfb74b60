"""Figures in one style, and clips that play in a notebook."""

from physnb.plot.clips import filmstrip, play
from physnb.plot.scores import bars, heatmap
from physnb.plot.style import figure

__all__ = ["bars", "figure", "filmstrip", "heatmap", "play"]
