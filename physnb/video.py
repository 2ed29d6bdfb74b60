"""Decode a video file, or a folder of frames, into the pixels that a model sees."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from PIL import Image

from physnb.files import PathLike
from physnb.frames import frame_files, pictures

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


def _duration(frame: av.VideoFrame) -> float:
    return float(frame.duration * (frame.time_base or 0))


def _decode(path: Path) -> Iterator[tuple[av.VideoFrame, float]]:
    """Each frame of the main video stream, with its pixel aspect."""
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is an empty file.")
    last = None
    try:
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise ValueError(f"{path} has no video stream.")
            for last in container.decode(stream):
                yield last, float(stream.sample_aspect_ratio or 1)
            whole = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
            declared = float((stream.duration or 0) * (stream.time_base or 0)) or whole
    except av.FFmpegError as error:
        raise ValueError(f"{path} cannot be read as a video: {error.strerror}.") from error
    if last is None:
        raise ValueError(f"{path} holds no frames.")
    if last.time is not None and (end := last.time + _duration(last)) < 0.9 * declared - 0.5:
        raise ValueError(f"{path} seems to be cut short: its frames end at {end:.1f} s of a stated {declared:.1f} s.")


def _upright(frame: av.VideoFrame, size: int | None, aspect: float) -> np.ndarray:
    """Turned and mirrored as the file's display matrix asks, which takes (x, y) to (ax + cy, bx + dy)."""
    picture, matrix = frame.to_ndarray(format="rgb24"), frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5]
    if abs(b) > abs(a):
        picture, aspect, a, d = picture.transpose(1, 0, 2), 1 / aspect, c, b
    return fit(picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1], size, aspect)


def each_frame(path: Path) -> Iterator[np.ndarray]:
    """A file's frames one at a time, for one too large to hold."""
    return (_upright(frame, None, aspect) for frame, aspect in _decode(path))


@lru_cache(maxsize=2**14)
def _stamps(path: Path, *_identity: int) -> np.ndarray:
    """[frame, (time, duration)]. Headers lie about length, so this decodes the file, once while it is unchanged."""
    return np.array([(frame.time, _duration(frame)) for frame, _ in _decode(path)], float)


def _chosen(path: Path, frames: int | None, start: float | None, end: float | None) -> np.ndarray:
    """Indices of the frames nearest to evenly spaced times."""
    status = path.stat()
    stamps = _stamps(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    if np.isnan(stamps).any():
        if start is not None or end is not None:
            raise ValueError(f"{path} has no timestamps, so start and end cannot be applied to it.")
        return spread(len(stamps), frames)
    times = np.maximum.accumulate(stamps[:, 0]) - stamps[0, 0]
    length = times[-1] + stamps[-1, 1]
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
        kept = [fit(picture, size) for picture in pictures([files[i] for i in spread(len(files), frames)])]
    else:
        repeats, kept = np.bincount(_chosen(path, frames, start, end)), []
        for times, (frame, aspect) in zip(repeats, _decode(path), strict=False):
            if times:
                kept += [_upright(frame, size, aspect)] * times
    if len({frame.shape for frame in kept}) > 1:
        raise ValueError(f"The frames of {path} differ in size; pass size= to bring them to one.")
    return np.stack(kept)
