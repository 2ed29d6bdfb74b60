"""Show clips: playing, or as strips of frames."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image, ImageDraw, ImageFont

from physnb.extras import require
from physnb.plot.style import figure
from physnb.video import spread

if TYPE_CHECKING:
    from physnb.backbones.base import Backbone
    from physnb.clips import Clips

_PREVIEWED = 16


@dataclass(frozen=True)
class Animation:
    """An animated PNG, which plays wherever a notebook's images are shown and needs no script or codec."""

    png: bytes

    def _repr_png_(self) -> bytes:
        return self.png

    def __repr__(self) -> str:
        return "<animation>"


def play(
    videos: np.ndarray, titles: Sequence[str] = (), columns: int = 4, height: int = 128, fps: int = 8
) -> Animation:
    """Play uint8 [clip, frame, height, width, 3] side by side, with a pause at the end."""
    width, gap, top = round(height * videos.shape[3] / videos.shape[2]), 8, 18 if len(titles) else 0
    corners = [(i % columns * (width + gap), i // columns * (top + height + gap)) for i in range(len(videos))]
    sheet = Image.new("RGB", (min(columns, len(videos)) * (width + gap), corners[-1][1] + top + height), "white")
    for (x, y), title in zip(corners, titles, strict=False):
        ImageDraw.Draw(sheet).text((x, y + 2), str(title), "black", ImageFont.load_default(12))
    resample = Image.Resampling.NEAREST if height > videos.shape[2] else Image.Resampling.BILINEAR
    frames = [sheet.copy() for _ in videos[0]]
    for (x, y), video in zip(corners, videos, strict=True):
        for frame, pixels in zip(frames, video, strict=True):
            frame.paste(Image.fromarray(pixels).resize((width, height), resample), (x, y + top))
    # One palette for all frames keeps a notebook small.
    palette = Image.fromarray(np.vstack([np.asarray(frame) for frame in frames])).quantize(
        256, Image.Quantize.FASTOCTREE
    )
    frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    durations = [1000 // fps] * (len(frames) - 1) + [700]
    frames[0].save(
        png := io.BytesIO(), "PNG", save_all=True, append_images=frames[1:], duration=durations, optimize=True
    )
    return Animation(png.getvalue())


def _strip(ax: Any, video: np.ndarray, shown: np.ndarray, numbered: bool) -> None:
    gap = max(1, video.shape[2] // 32)
    spaced = np.pad(video[shown], ((0, 0), (0, 0), (0, gap), (0, 0)), constant_values=255)
    ax.imshow(np.hstack(list(spaced)), interpolation="nearest" if video.shape[1] < 100 else "auto")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    if numbered:
        ax.set_xticks((np.arange(len(shown)) + 0.5) * (video.shape[2] + gap), shown)
        ax.set_xlabel("frame")


def filmstrip(videos: np.ndarray, labels: Sequence[str], frames: int = 9, title: str = "") -> Figure:
    """A labelled row of evenly spaced frames for each of uint8 [clip, frame, height, width, 3]."""
    with figure(len(videos), size=(0.75 * frames + 1.8, 0.78 * len(videos) + 0.7), title=title) as (drawn, axes):
        for ax, video, label in zip(axes, videos, labels, strict=True):
            _strip(ax, video, spread(videos.shape[1], frames), ax is axes[-1])
            ax.set_ylabel(label, rotation=0, ha="right", va="center")
    return drawn


def preview(model: Backbone, clips: Clips, frames: int = 8, title: str = "") -> Figure:
    """A row for each of a few clips: its first picture with the crop marked, and some frames that the model sees."""
    if not 1 <= len(clips) <= _PREVIEWED:
        raise ValueError(f"A preview takes 1 to {_PREVIEWED} clips, such as clips[:4], not {len(clips)}.")
    shown = spread(model.frames, min(frames, model.frames))
    size, ratios = (0.85 * len(shown) + 2.2, 1.15 * len(clips) + 0.7), [1.8, len(shown)]
    with figure(len(clips), 2, size, title, width_ratios=ratios) as (drawn, axes):
        for row, (left, right) in enumerate(axes.reshape(-1, 2)):
            ((whole,),), (video,) = clips[row].uncropped(1, model.size), model.read(clips[row])
            (height, width), side = whole.shape[:2], model.crop * min(whole.shape[:2])
            left.imshow(whole, extent=(0, width, height, 0))
            corner = (width - side) / 2, (height - side) / 2
            left.add_patch(Rectangle(corner, side, side, fill=False, edgecolor="orange", linewidth=1.5, clip_on=False))
            left.set_title(f"{width}x{height}", fontsize=7)
            left.set_axis_off()
            _strip(right, video, shown, row == len(clips) - 1)
            right.set_title(str(clips.table.path[row])[-90:], fontsize=7, loc="left")
    return drawn


def choose(show: Callable[..., Any], options: Mapping[str, Any], **first: Any) -> None:
    """Menus for the keywords of `show`, and below them what it gives. Without ipywidgets, how to install it."""
    try:
        require("notebooks", "A menu", "ipywidgets")
    except ImportError as error:
        return print(error)
    from IPython.display import display
    from ipywidgets import Dropdown, HBox, interactive_output

    menus = {name: Dropdown(options=np.asarray(values).tolist(), description=name) for name, values in options.items()}
    for name, value in first.items():
        menus[name].index = menus[name].options.index(value)
    display(HBox(list(menus.values())), interactive_output(lambda **chosen: display(show(**chosen)), menus))
