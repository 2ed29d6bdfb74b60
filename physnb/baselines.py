"""Features that know no physics. A probe shows physics only where it beats them."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from physnb.cache import METHOD, FeatureCache
from physnb.clips import Clips, VideoFile
from physnb.container import header
from physnb.frames import frame_files, pictures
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


def _file_facts(source: VideoFile) -> dict[str, float]:
    if source.path.is_dir():
        files = frame_files(source.path)
        (height, width, _), size = next(pictures(files)).shape, sum(file.stat().st_size for file in files)
        stated = {"width": width, "height": height, "rate": 1, "seconds": len(files)}
    else:
        stated, size = header(source.path), source.path.stat().st_size
    seconds = (source.end or stated["seconds"]) - (source.start or 0)
    return {"bytes": size, **stated, "seconds": seconds, "bitrate": 8 * size / (stated["seconds"] or np.inf)}


def file_facts(clips: Clips) -> pd.DataFrame:
    """Each clip's `bytes`, `width`, `height`, `rate`, `seconds` and `bitrate`. A folder counts a frame as a second."""
    files = [source for source in clips.sources if isinstance(source, VideoFile)]
    if len(files) < len(clips):
        raise ValueError("Only clips that are files, or folders of frames, have metadata.")
    return pd.DataFrame(map(_file_facts, tqdm(files, unit="clip", delay=2)))


def file_metadata(clips: Clips) -> xr.DataArray:
    """The logarithms of `file_facts`, laid out as activations: what can be told without seeing a picture."""
    values = np.log1p(file_facts(clips).clip(lower=0).to_numpy(np.float32))
    return labelled(values[:, None, None], clips, [1.0], [0.0], {"baseline": "file_metadata"})


def first_minus_last(clips: Clips, frames: int = 17, size: int = 32) -> xr.DataArray:
    """The absolute difference between the statistics of the first and the last frame, laid out as activations."""
    return _baseline("first_minus_last", lambda each: np.abs(each[0] - each[-1]), clips, frames, size)


def order_free(clips: Clips, frames: int = 17, size: int = 32) -> xr.DataArray:
    """The mean and standard deviation over time of the frames' statistics, laid out as activations."""
    return _baseline("order_free", lambda each: np.r_[each.mean(0), each.std(0)], clips, frames, size)


def largest_jump(clips: Clips, frames: int = 17, size: int = 32) -> xr.DataArray:
    """The largest change of each statistic between neighbouring frames, laid out as activations."""
    return _baseline("largest_jump", lambda each: np.abs(np.diff(each, axis=0)).max(0), clips, frames, size)
