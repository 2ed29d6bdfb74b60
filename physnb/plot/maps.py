"""Maps of tokens, laid over a clip."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from physnb.plot.style import figure
from physnb.video import spread

_LOOKS = {"evidence": ("RdBu_r", "logit; red is implausible"), "attention": ("magma", "share of attention")}


def overlay(videos: np.ndarray, maps: xr.Dataset, labels: Sequence[str], frames: int = 7, title: str = "") -> Figure:
    """Each clip's frames, with each of its `token_maps` over them in the rows below. A star marks the peak.

    `videos` is `model.read(clips)`. A map's colours mean the same for all the clips.
    """
    if not len(videos) == len(labels) == maps.sizes["clip"]:
        raise ValueError(
            f"There are {len(videos)} videos, {len(labels)} labels and maps of {maps.sizes['clip']} clips."
        )
    slices = spread(maps.sizes["frame"], min(frames, maps.sizes["frame"]))
    shown, names = maps["frame"].values[slices], [name for name in _LOOKS if name in maps]
    size = max(6.5, len(videos) * (0.9 * len(slices) + 0.2) + 1.5), 1.05 * (len(names) + 1) + 1
    with figure(len(names) + 1, len(videos), size, title, sharex=True) as (drawn, flat):
        axes, extent = flat.reshape(len(names) + 1, -1), (0, len(slices), 1, 0)
        for ax, video, label in zip(axes[0], videos, labels, strict=True):
            ax.imshow(np.hstack(list(video[shown])), extent=extent, interpolation="nearest")
            ax.set_title(label)
        for row, name in zip(axes[1:], names, strict=True):
            values, (colours, meaning) = maps[name].values, _LOOKS[name]
            top = np.abs(values).max()
            look = {"cmap": colours, "vmin": -top * (name == "evidence"), "vmax": top, "interpolation": "nearest"}
            for ax, video, one in zip(row, videos, values, strict=True):
                ax.imshow(np.hstack(list(video[shown].max(-1))), "gray", extent=extent, interpolation="nearest")
                image = ax.imshow(np.hstack(list(one[slices])), extent=extent, alpha=0.72, **look)
                frame, y, x = np.unravel_index(one.argmax(), one.shape)
                for place in np.flatnonzero(slices == frame):
                    peak = place + (x + 0.5) / one.shape[2], (y + 0.5) / one.shape[1]
                    ax.plot(*peak, "*", ms=11, color="white", mec="black")
            row[0].set_ylabel(name)
            drawn.colorbar(image, ax=row, aspect=7, pad=0.01).set_label(meaning, fontsize=6)
        for ax in flat:
            ax.vlines(range(1, len(slices)), 0, 1, color="white", linewidth=1)
            ax.set(yticks=[], xlim=extent[:2], ylim=extent[2:])
            ax.spines[:].set_visible(False)
        for ax in axes[-1]:
            ax.set_xticks(np.arange(len(slices)) + 0.5, shown)
            ax.set_xlabel("frame")
    return drawn
