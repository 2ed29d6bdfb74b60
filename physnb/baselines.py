"""Features that notice change and know no physics. A probe shows physics only where it beats them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import xarray as xr
from tqdm import tqdm

from physnb.cache import METHOD, FeatureCache
from physnb.clips import Clips
from physnb.store import labelled


def frame_statistics(video: np.ndarray) -> np.ndarray:
    """[frame, 12]: for each colour channel its mean, its standard deviation and the x and y of its centre of mass."""
    pixels = video.transpose(0, 3, 1, 2).astype(np.float64)
    columns, rows = pixels.mean(2), pixels.mean(3)
    mean = rows.mean(2)
    centres = [(profile * np.linspace(-1, 1, profile.shape[2])).mean(2) / (mean + 1e-9) for profile in (columns, rows)]
    return np.concatenate([mean, pixels.std((2, 3)), *centres], axis=1)


def _baseline(
    name: str, reduce: Callable[[np.ndarray], np.ndarray], clips: Clips, frames: int, size: int
) -> xr.DataArray:
    """The frames' statistics are cached, so the three baselines decode a clip once between them."""
    shape, values = {"frames": frames, "size": size}, []
    store = FeatureCache(shape | {"baseline": "frame_statistics", "method": METHOD})
    for source, key in zip(tqdm(clips.sources, unit="clip", delay=2), clips.digests(), strict=True):
        if (statistics := store.get(key, [0])) is None:
            store.put(key, [0], statistics := frame_statistics(source.read(frames, size))[None])
        values.append(reduce(statistics[0]))
    return labelled(np.array(values, np.float32)[:, None, None], clips, [1.0], [0.0], {"baseline": name} | shape)


def first_minus_last(clips: Clips, frames: int = 17, size: int = 32) -> xr.DataArray:
    """The absolute difference between the statistics of the first and the last frame, laid out as activations."""
    return _baseline("first_minus_last", lambda each: np.abs(each[0] - each[-1]), clips, frames, size)


def order_free(clips: Clips, frames: int = 17, size: int = 32) -> xr.DataArray:
    """The mean and standard deviation over time of the frames' statistics, laid out as activations."""
    return _baseline("order_free", lambda each: np.r_[each.mean(0), each.std(0)], clips, frames, size)


def largest_jump(clips: Clips, frames: int = 17, size: int = 32) -> xr.DataArray:
    """The largest change of each statistic between neighbouring frames, laid out as activations."""
    return _baseline("largest_jump", lambda each: np.abs(np.diff(each, axis=0)).max(0), clips, frames, size)
