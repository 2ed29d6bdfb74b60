"""PhyWorld's parabolas (Kang et al.): an HDF5 file whose rows are whole MP4 files, with their true positions."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import h5py
import numpy as np
import pandas as pd

from physnb.clips import Clips
from physnb.files import digest_array
from physnb.video import read_video

FILE = "parabola_eval.hdf5"
_STREAMS = ("video_streams", "position_streams", "init_streams")


def _open(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)  # a lock would fail on a read-only share
    except OSError as error:
        raise ValueError(f"{path} cannot be read as HDF5: {error}") from error


@dataclass(frozen=True)
class Packed:
    drawn: ClassVar[bool] = False
    path: Path
    shard: str
    row: int

    def _content(self) -> np.ndarray:
        with _open(self.path) as file:
            return file[f"video_streams{self.shard}"][self.row]

    def read(self, frames: int | None, size: int | None) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            (video := Path(folder, "clip.mp4")).write_bytes(self._content().tobytes())
            try:
                return read_video(video, frames, size)
            except ValueError as error:
                raise ValueError(str(error).replace(str(video), f"{self.path}{self.shard}/{self.row}")) from error

    def digest(self) -> str:
        return digest_array(self._content())

    def check(self) -> None:
        self.read(1, 1)


def load(root: Path) -> Clips:
    """`x0` and `y0` come from the first stored position. Column 0 of `init_streams` is the radius, not a position."""
    path = next(filter(Path.is_file, (root, root / FILE, root / "id_ood_data" / FILE)), None)
    if path is None:
        raise ValueError(f"{root} is not PhyWorld: it is no HDF5 file, and holds no {FILE}.")
    tables, sources = [], []
    with _open(path) as file:
        if absent := [name for name in _STREAMS if name not in file]:
            raise ValueError(f"{path} is not one of PhyWorld's parabola files: it has no {', '.join(absent)}.")
        merged = isinstance(file["video_streams"], h5py.Group)  # the generator's own output has no shards
        for shard in [f"/{name}" for name in sorted(file["video_streams"])] if merged else [""]:
            videos, positions, starts = (file.get(name + shard, np.empty(0)) for name in _STREAMS)
            if starts.shape != (len(videos), 2) or positions.shape[::2] != (len(videos), 2) or positions.ndim != 3:
                found = f"{len(videos)} videos, positions {positions.shape} and starts {starts.shape}"
                raise ValueError(f"{path}{shard} has {found}. Only files of one ball are supported.")
            names = [f"{path.stem}{shard}/{row}" for row in range(len(videos))]
            columns = dict(zip(("x0", "y0", "radius", "vx0"), (*positions[:, 0].T, *starts[:].T), strict=True))
            tables.append(pd.DataFrame({"path": names, "scene": names, "category": path.stem.split("_")[0]} | columns))
            sources += [Packed(path, shard, row) for row in range(len(videos))]
    if not sources:
        raise ValueError(f"{path} holds no clips.")
    table = pd.concat(tables)
    inside = table.radius.between(0.7 - 1e-4, 1.4 + 1e-4) & table.vx0.between(1 - 1e-4, 4 + 1e-4)
    return Clips(table.assign(in_distribution=inside), sources)
