"""Show clips: playing, or as strips of frames."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from physnb.plot.style import figure
from physnb.video import spread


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


def filmstrip(videos: np.ndarray, labels: Sequence[str], frames: int = 9, title: str = "") -> Figure:
    """A labelled row of evenly spaced frames for each of uint8 [clip, frame, height, width, 3]."""
    shown, gap = spread(videos.shape[1], frames), max(1, videos.shape[3] // 32)
    with figure(len(videos), size=(0.75 * frames + 1.8, 0.78 * len(videos) + 0.7), title=title) as (drawn, axes):
        for ax, video, label in zip(axes, videos, labels, strict=True):
            spaced = np.pad(video[shown], ((0, 0), (0, 0), (0, gap), (0, 0)), constant_values=255)
            ax.imshow(np.hstack(list(spaced)), interpolation="nearest" if videos.shape[2] < 100 else "auto")
            ax.set(xticks=[], yticks=[])
            ax.set_ylabel(label, rotation=0, ha="right", va="center")
            ax.spines[:].set_visible(False)
        axes[-1].set_xticks((np.arange(frames) + 0.5) * (videos.shape[3] + gap), shown)
        axes[-1].set_xlabel("frame")
    return drawn
