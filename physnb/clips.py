"""A set of clips: a table of labels, and for each row something that yields pixels."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd
from tqdm import tqdm

from physnb.disk import has_entry, remembered_digest, write_entry
from physnb.files import digest, digest_array
from physnb.frames import frame_files
from physnb.memory import check_room
from physnb.video import READER, check_video, fit, read_video, spread

LABELS = ("plausible", "scene", "category")
_LISTED = 100


class Source(Protocol):
    drawn: ClassVar[bool]  # whether it is drawn at the size asked for, and so has no resolution of its own

    def read(self, frames: int | None, size: int | None) -> np.ndarray:
        """uint8 [frame, height, width, 3]."""

    def digest(self) -> str:
        """A fingerprint of the content, whatever its name."""

    def check(self) -> None:
        """Raise ValueError or OSError if the clip cannot be read."""


@dataclass(frozen=True)
class VideoFile:
    drawn: ClassVar[bool] = False
    path: Path
    start: float | None = None
    end: float | None = None

    def read(self, frames: int | None, size: int | None) -> np.ndarray:
        return read_video(self.path, frames, size, self.start, self.end)

    def digest(self) -> str:
        files = frame_files(self.path) if self.path.is_dir() else [self.path]
        return digest([READER, [remembered_digest(file) for file in files], self.start, self.end])

    def check(self) -> None:
        """A pass is remembered, so that a dataset is decoded for this once."""
        if not (self.path.exists() and has_entry(f"readable/{self.digest()}")):
            check_video(self.path, self.start, self.end)
            write_entry(f"readable/{self.digest()}", {}, optional=True)


@dataclass(frozen=True)
class VideoArray:
    drawn: ClassVar[bool] = False
    video: np.ndarray

    def read(self, frames: int | None, size: int | None) -> np.ndarray:
        return np.stack([fit(self.video[index], size) for index in spread(len(self.video), frames)])

    def digest(self) -> str:
        return digest_array(self.video)

    def check(self) -> None:
        video = self.video
        if video.dtype != np.uint8 or video.ndim != 4 or video.shape[-1] != 3 or video.size == 0:
            raise ValueError(f"A video must be uint8 [frame, height, width, 3], not {video.dtype} {list(video.shape)}.")


def raise_all(heading: str, problems: Sequence[str]) -> None:
    """One error for a list of problems, if there are any."""
    if problems:
        more = [f"and {len(problems) - _LISTED} more"] if len(problems) > _LISTED else []
        raise ValueError("\n- ".join([heading, *problems[:_LISTED], *more]))


def _problem(source: Source) -> str | None:
    try:
        source.check()
    except (OSError, ValueError) as error:
        return str(error)
    return None


def unreadable(sources: Sequence[Source]) -> list[str | None]:
    """For each source, why it cannot be read, or None. Decoding frees the interpreter, so threads share the work."""
    pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
    try:
        return list(tqdm(pool.map(_problem, sources), "Checking", len(sources), leave=False, unit="clip", delay=2))
    finally:
        pool.shutdown(cancel_futures=True)


class Clips:
    """Clips with their labels. Index with a slice, a list of positions or a mask; nothing is decoded until read.

    Attributes:
        table: a row for each clip, with `path`, `plausible`, `scene`, `category` and whatever else is known.
            A label that is not known is missing (NA).
    """

    def __init__(self, table: pd.DataFrame, sources: Sequence[Source]) -> None:
        unknown: dict[str, Any] = {"plausible": None, "scene": None, "category": "all"}
        table = table.assign(**{name: unknown[name] for name in LABELS if name not in table})
        self.table = table.reset_index(drop=True)
        self.sources, self._positions = list(sources), np.arange(len(sources))

    @classmethod
    def from_arrays(cls, videos: Any, **columns: Any) -> Clips:
        """Clips from uint8 [clip, frame, height, width, 3]. Keywords, such as `plausible=`, become columns."""
        sources = [VideoArray(np.array(video)) for video in videos]
        for source in sources:
            source.check()
        table = pd.DataFrame({"path": [f"array-{index}" for index in range(len(sources))]})
        listed = {name: list(value) if isinstance(value, pd.Series) else value for name, value in columns.items()}
        return cls(table.assign(**listed), sources)

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, which: Any) -> Clips:
        rows = np.atleast_1d(self._positions[which])
        return Clips(self.table.iloc[rows], [self.sources[row] for row in rows])

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {count}" for name, count in self.table.category.value_counts(sort=False).items())
        return f"<{len(self)} clips: {counts}>"

    def digests(self) -> list[str]:
        try:
            return [source.digest() for source in self.sources]
        except OSError, ValueError:
            self.check()  # name them all, not just the first
            raise

    def digest(self) -> str:
        """One fingerprint of all the clips and their table."""
        return digest([self.digests(), self.table.to_json()])

    def check(self) -> None:
        """Decode every clip, and name all that cannot be read."""
        raise_all("Some clips cannot be read:", list(filter(None, unreadable(self.sources))))

    def read(self, frames: int | None = None, size: int | None = None) -> np.ndarray:
        """uint8 [clip, frame, height, width, 3]; `frames` and `size` are as for `read_video`."""
        if not self.sources:
            raise ValueError("There are no clips.")
        first = self.sources[0].read(frames, size)
        if len(self) == 1:
            return np.ascontiguousarray(first)[None]
        check_room(len(self) * first.nbytes, f"These {len(self)} clips")
        videos = np.empty((len(self), *first.shape), np.uint8)
        for row, source in enumerate(self.sources):
            if (video := source.read(frames, size) if row else first).shape != first.shape:
                raise ValueError("The clips have different shapes; pass frames= and size= to give them one.")
            videos[row] = video
        return videos

    def uncropped(self, frames: int, side: int) -> Iterator[np.ndarray]:
        """Each clip's whole picture at its own resolution. A clip that has none is drawn `side` pixels high."""
        return (source.read(frames, side if source.drawn else None) for source in self.sources)
