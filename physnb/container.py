"""A video file's frames, their times, and what its header says."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np

type Decoded = tuple[av.VideoFrame, float]  # with its pixel aspect
_STAMP = np.dtype([("time", float), ("duration", float), ("pts", np.int64), ("key", bool)])
_WORTH_SEEKING = 48  # frames passed over


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, av.VideoStream]]:
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is an empty file.")
    try:
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise ValueError(f"{path} has no video stream.")
            yield container, stream
    except av.FFmpegError as error:
        raise ValueError(f"{path} cannot be read as a video: {error.strerror}.") from error


def _duration(frame: av.VideoFrame) -> float:
    return float(frame.duration * (frame.time_base or 0))


def _stated_seconds(stream: av.VideoStream) -> float:
    return float((stream.duration or 0) * (stream.time_base or 0))


def header(path: Path) -> dict[str, float]:
    """The stated `width`, `height`, `rate` and `seconds`; 0 where there is none."""
    with _opened(path) as (container, stream):
        seconds = _stated_seconds(stream) or (container.duration or 0) / av.time_base
        rate, codec = float(stream.average_rate or 0), stream.codec_context
        return {"width": codec.width, "height": codec.height, "rate": rate, "seconds": seconds}


def decoded(path: Path, seek: int | None = None) -> Iterator[Decoded]:
    """Each frame of the main video stream, from the start or from near the timestamp `seek`."""
    last = None
    with _opened(path) as (container, stream):
        if seek is not None:
            container.seek(seek, stream=stream)
        for last in container.decode(stream):
            yield last, float(stream.sample_aspect_ratio or 1)
        whole = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
        declared = _stated_seconds(stream) or whole
    if last is None:
        raise ValueError(f"{path} holds no frames.")
    if last.time is not None and (end := last.time + _duration(last)) < 0.9 * declared - 0.5:
        raise ValueError(f"{path} seems to be cut short: its frames end at {end:.1f} s of a stated {declared:.1f} s.")


@lru_cache(maxsize=2**14)
def _stamps(path: Path, *_identity: int) -> np.ndarray:
    rows = ((frame.time, _duration(frame), frame.pts or 0, frame.key_frame) for frame, _ in decoded(path))
    return np.fromiter(rows, _STAMP)


def stamps(path: Path) -> np.ndarray:
    """Each frame's `time`, `duration`, `pts` and `key`. Headers lie, so this decodes a file, once while unchanged."""
    status = path.stat()
    return _stamps(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def _from_key(path: Path, keys: np.ndarray) -> Iterator[Decoded] | None:
    """The frames from the last of the timestamps `keys` on. Some containers land late, and must aim at an earlier."""
    for aim in keys[::-1]:
        with suppress(ValueError, StopIteration):
            frames = decoded(path, int(aim))
            first = next(one for one in frames if one[0].pts is None or one[0].pts >= keys[-1])
            if first[0].pts == keys[-1] and first[0].key_frame:
                return chain([first], frames)
    return None


def frames_at(path: Path, indices: Iterable[int]) -> Iterator[Decoded]:
    """The frames at rising `indices`. Long gaps are jumped, where the timestamps tell which frame is which."""
    known, frames, position = stamps(path), decoded(path), 0
    keys = np.flatnonzero(known["key"] & (np.diff(known["pts"]) > 0).all())
    for index in indices:
        near = keys[: np.searchsorted(keys, index, "right")][-2:]
        if len(near) and near[-1] - position > _WORTH_SEEKING and (found := _from_key(path, known["pts"][near])):
            frames, position = found, int(near[-1])
        if (frame := next(islice(frames, index - position, None), None)) is None:
            raise ValueError(f"{path} changed while it was being read.")
        position = index + 1
        yield frame
