"""Figures in one style, and clips that play in a notebook."""

from physnb.plot.clips import filmstrip, play
from physnb.plot.interventions import shift_by_block
from physnb.plot.models import accuracy_by_model, depth_by_model
from physnb.plot.regression import predicted, r2_by_block
from physnb.plot.scores import bars, heatmap
from physnb.plot.style import figure

__all__ = [
    "accuracy_by_model",
    "bars",
    "depth_by_model",
    "figure",
    "filmstrip",
    "heatmap",
    "play",
    "predicted",
    "r2_by_block",
    "shift_by_block",
]
