"""Figures in one style, and clips that play in a notebook."""

from physnb.plot.clips import choose, filmstrip, play, preview
from physnb.plot.intervals import chance, curves, dots
from physnb.plot.interventions import shift_by_block
from physnb.plot.maps import overlay
from physnb.plot.models import accuracy_by_model, bubbles, claims, depth_by_model
from physnb.plot.regression import predicted, r2_by_block
from physnb.plot.scores import bars, heatmap
from physnb.plot.style import figure

__all__ = [
    "accuracy_by_model",
    "bars",
    "bubbles",
    "chance",
    "choose",
    "claims",
    "curves",
    "depth_by_model",
    "dots",
    "figure",
    "filmstrip",
    "heatmap",
    "overlay",
    "play",
    "predicted",
    "preview",
    "r2_by_block",
    "shift_by_block",
]
