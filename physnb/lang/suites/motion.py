"""Physics-IQ's measures: where and when a video moves, against a real take."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from physnb.lang.suites.export import SECONDS
from physnb.lang.suites.scores import MEASURES
from physnb.video import each_frame

Take = tuple[np.ndarray, np.ndarray]  # pixels [frame, height, width, 3] and masks [frame, height, width]
_BLUR = np.array([1, 4, 6, 4, 1]) / 16


def motion_masks(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Where each frame, grey and blurred, is over 10 levels from a running mean, less specks and holes."""
    background = None
    for frame in frames:
        grey = (frame @ (0.299, 0.587, 0.114)).round()
        for axis in (0, 1):
            grey = ndimage.correlate1d(grey, _BLUR, axis, mode="mirror")
        background = grey.round() if background is None else 0.7 * background + 0.3 * grey.round()
        moving = np.abs(grey.round() - background.round()) > 10
        yield ndimage.grey_closing(ndimage.grey_opening(moving, 5, mode="nearest"), 5, mode="nearest")


def _resized(frames: Iterable[np.ndarray], shape: tuple[int, int], count: int, source: Path) -> np.ndarray:
    def one(frame: np.ndarray) -> np.ndarray:
        planes = torch.from_numpy(np.array(np.atleast_3d(frame))).permute(2, 0, 1)[None]
        return torch.nn.functional.interpolate(planes, shape, mode="bilinear")[0].permute(1, 2, 0).numpy()

    if len(found := list(map(one, islice(frames, count)))) < count:
        raise ValueError(f"{source} has {len(found)} frames, and {SECONDS} s take {count}.")
    return np.stack(found)


def _take(video: Path, masks: Path | None, shape: tuple[int, int], count: int) -> Take:
    moving = each_frame(masks) if masks else (255 * mask.astype("u1") for mask in motion_masks(each_frame(video)))
    return _resized(each_frame(video), shape, count, video), _resized(moving, shape, count, masks or video)[
        ..., 0
    ] > 127


def _overlap(first: Any, second: Any) -> float:
    """Intersection over union, also of shares. Two that are empty agree."""
    return float(np.minimum(first, second).sum() / union) if (union := np.maximum(first, second).sum()) else 1.0


def agreement(take: Take, real: Take) -> list[float]:
    """The overlap of the masks over all time, frame by frame and weighted by time, and the pixels' squared error."""
    errors = [np.square((a.astype("f4") - b) / 255).mean() for a, b in zip(take[0], real[0], strict=True)]
    ours, theirs = take[1], real[1]
    each = float(np.mean(list(map(_overlap, ours, theirs))))
    return [_overlap(ours.any(0), theirs.any(0)), each, _overlap(ours.mean(0), theirs.mean(0)), float(np.mean(errors))]


def real_files(root: Path) -> dict[str, Path]:
    """By name less the leading id, since the folders are named in two ways and a second take has another id."""
    return {file.name.partition("_")[2]: file for file in root.rglob("[0-9]*FPS_*.mp4")}


def measures(video: Path, real: dict[str, Path]) -> dict[str, float]:
    """Of a generated video against the first take, and of the second take as the reference."""
    count, (_, view, scenario) = sum(1 for _ in each_frame(video)), video.name.split("_", 2)
    if count % SECONDS:
        raise ValueError(f"{video} has {count} frames, so does not last {SECONDS} s at a whole frame rate.")
    kinds, rate = ("testing-videos", "video-masks"), count // SECONDS
    names = [f"{kind}_{rate}FPS_{view}_take-{take}_{scenario}" for take in (1, 2) for kind in kinds]
    if missing := [name for name in names if name not in real]:
        raise FileNotFoundError(f"Physics-IQ's folder has no file that ends in {missing[0]}.")
    files = [real[name] for name in names]
    height, width, _ = next(each_frame(files[0])).shape
    pairs = (video, None), (files[0], files[1]), (files[2], files[3])
    ours, first, second = (_take(one, masks, (height // 4, width // 4), count) for one, masks in pairs)
    return dict(zip(MEASURES, agreement(ours, first) + agreement(second, first), strict=True))
