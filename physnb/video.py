"""Decode a video file, or a folder of frames, into the pixels that a model sees."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import av
import numpy as np
from PIL import Image

from physnb.container import decoded, frames_at, header, stamps
from physnb.files import PathLike
from physnb.frames import frame_files, pictures
from physnb.memory import check_room

READER = 2  # part of a file's fingerprint: raise it when the same file would give other pixels


def spread(count: int, frames: int | None) -> np.ndarray:
    """Indices of `frames` frames taken evenly from `count`, the first and last included. A short clip repeats."""
    return np.arange(count) if frames is None else np.linspace(0, count - 1, frames).round().astype(int)


def fit(frame: np.ndarray, size: int | None, aspect: float = 1.0) -> np.ndarray:
    """Scale the short side to `size` and crop the centre square. `aspect` is a pixel's width over its height."""
    height, width = frame.shape[:2]
    if aspect == 1 and (size is None or height == width == size):
        return frame
    if size is None:
        return np.asarray(Image.fromarray(frame).resize((round(width * aspect), height), Image.Resampling.BILINEAR))
    across, down = min(width, height / aspect), min(height, width * aspect)
    box = (width - across) / 2, (height - down) / 2, (width + across) / 2, (height + down) / 2
    return np.asarray(Image.fromarray(frame).resize((size, size), Image.Resampling.BILINEAR, box))


def _upright(frame: av.VideoFrame, size: int | None, aspect: float) -> np.ndarray:
    """Turned and mirrored as the file's display matrix asks, which takes (x, y) to (ax + cy, bx + dy)."""
    picture, matrix = frame.to_ndarray(format="rgb24"), frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5]
    if abs(int(b)) > abs(int(a)):
        picture, aspect, a, d = picture.transpose(1, 0, 2), 1 / aspect, c, b
    return fit(picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1], size, aspect)


def each_frame(path: Path) -> Iterator[np.ndarray]:
    """A file's frames one at a time, for one too large to hold."""
    return (_upright(frame, None, aspect) for frame, aspect in decoded(path))


def _chosen(path: Path, frames: int | None, start: float | None, end: float | None) -> np.ndarray:
    """Indices of the frames nearest to evenly spaced times."""
    known = stamps(path)
    if np.isnan(known["time"]).any():
        if start is not None or end is not None:
            raise ValueError(f"{path} has no timestamps, so start and end cannot be applied to it.")
        return spread(len(known), frames)
    times = np.maximum.accumulate(known["time"]) - known["time"][0]
    length = times[-1] + known["duration"][-1]
    inside = np.flatnonzero((times >= (start or 0) - 1e-6) & (times < (np.inf if end is None else end - 1e-6)))
    if len(inside) == 0 or (end or 0) > length + 1:
        raise ValueError(f"{path} lasts {length:.2f} s, which does not hold start={start}, end={end} (in seconds).")
    if frames is None:
        return inside
    wanted = np.linspace(times[inside[0]], times[inside[-1]], frames)
    # A frame stays on screen until the next; half the shortest gap rounds to the nearest when the rate is steady.
    slack = np.diff(times).min() / 2 if len(times) > 1 else 0
    return inside[np.searchsorted(times[inside], wanted + slack + 1e-9) - 1]


def _whole_folder(path: Path, start: float | None, end: float | None) -> list[Path]:
    if start is not None or end is not None:
        raise ValueError(f"{path} is a folder of frames, which has no clock for start and end.")
    return frame_files(path)


def check_video(path: Path, start: float | None = None, end: float | None = None) -> None:
    """Decode every frame, and raise what `read_video` would."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.is_dir():
        for _ in pictures(_whole_folder(path, start, end)):
            pass
    else:
        _chosen(path, None, start, end)


def _check_stated_size(path: Path, size: int | None, start: float | None, end: float | None) -> None:
    """Refuse at once what the header shows to be far too large. The exact size is known only after decoding it all."""
    stated = header(path)
    count = stated["rate"] * (min(stated["seconds"], end or np.inf) - (start or 0))
    check_room(3 * count * (size**2 if size else stated["width"] * stated["height"]), f"All the frames of {path}", 2)


def _gathered(path: Path, frames: Iterator[np.ndarray], repeats: np.ndarray) -> np.ndarray:
    """Filled in place, since a list and its stack would take twice the memory."""
    first, ends = next(frames), np.cumsum(repeats)
    check_room(int(ends[-1]) * first.nbytes, f"{ends[-1]} frames of {path}")
    video = np.empty((ends[-1], *first.shape), np.uint8)
    for frame, count, end in zip(chain([first], frames), repeats, ends, strict=True):
        if frame.shape != first.shape:
            raise ValueError(f"The frames of {path} differ in size; pass size= to bring them to one.")
        video[end - count : end] = frame
    return video


def read_video(
    path: PathLike,
    frames: int | None = None,
    size: int | None = None,
    start: float | None = None,
    end: float | None = None,
) -> np.ndarray:
    """Read a video or a folder of frames as uint8 [frame, height, width, 3], upright and with square pixels.

    Args:
        frames: keep this many, evenly spaced in time over the whole clip. None keeps all.
        size: scale the short side to this and crop the centre square. None keeps the picture whole.
        start, end: read only this part of a video file, in seconds.
    """
    path = Path(path).expanduser()
    if any(value is not None and value < 1 for value in (frames, size)):
        raise ValueError(f"frames and size must be at least 1, not frames={frames}, size={size}.")
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.is_dir():
        files = _whole_folder(path, start, end)
        indices, repeats = np.unique(spread(len(files), frames), return_counts=True)
        return _gathered(path, (fit(picture, size) for picture in pictures([files[i] for i in indices])), repeats)
    if frames is None:
        _check_stated_size(path, size, start, end)
    indices, repeats = np.unique(_chosen(path, frames, start, end), return_counts=True)
    return _gathered(path, (_upright(frame, size, aspect) for frame, aspect in frames_at(path, indices)), repeats)
