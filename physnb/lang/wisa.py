"""WISA-80K, the general training set of Physis-Lang: its annotations, filtered as the paper describes."""

from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from physnb.clips import Clips, VideoFile
from physnb.files import PathLike
from physnb.lang.suites.reading import json_table

_NAMES = {"video_name": "path", "captions": "caption", "motion_score": "motion", "visual_quality_score": "quality"}
_NUMBERS = ["motion", "quality", "width", "height", "fps", "duration"]
_CUT, _RATIO = 25, 4  # a jump in mean grey levels, and over the larger of the jumps on either side


def _with_files(table: pd.DataFrame, folder: Path) -> Clips:
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder.")
    files = {file.name: file for file in folder.rglob("[!.]*.mp4")}
    if not (found := table.path.isin(files)).any():
        raise FileNotFoundError(f"{folder} holds none of the {len(table)} videos, such as {table.path.iloc[0]}.")
    table.attrs["dropped"]["not in the folder"] = int((~found).sum())
    held = [files[name] for name in table.path[found]]
    paths = [file.relative_to(folder).as_posix() for file in held]
    return Clips(table[found].assign(path=paths), [VideoFile(file.absolute()) for file in held])


def load_wisa(path: PathLike, videos: PathLike | None = None, *, motion: float = 0.05, quality: float = 0.05) -> Any:
    """The records of `wisa-80k.json` that pass, as a table whose `attrs["dropped"]` counts the rest by cause.

    Args:
        videos: the folder of unpacked videos. With it the result is `Clips`, of those that are there.
        motion, quality: the share of records to drop for the least motion, and for the lowest visual quality.
    """
    if not (0 <= motion < 1 and 0 <= quality < 1):
        raise ValueError("motion and quality are the shares to drop, from 0 to below 1.")
    table = json_table(path)
    if missing := [name for name in _NAMES if name not in table]:
        raise ValueError(f"{path} has no {', '.join(missing)}. It should be WISA-80K's data/wisa-80k.json.")
    table = table.rename(columns=_NAMES).reindex(columns=["path", "caption", "label", "physical_annotation", *_NUMBERS])
    table["law"] = [one.get("phys_law") if isinstance(one, dict) else None for one in table.pop("physical_annotation")]
    table[_NUMBERS] = table[_NUMBERS].apply(pd.to_numeric, errors="coerce")
    for name in ("path", "caption", "label", "law"):
        table[name] = pd.Series(
            [(one.strip() or None) if isinstance(one, str) else None for one in table[name]], dtype="str"
        )
    whole = table.dropna().assign(label=lambda rows: rows.label.str.lower())
    whole["path"] = [PureWindowsPath(name).name for name in whole.path]
    once = whole.drop_duplicates("path")
    still, poor = (
        once[name] < once[name].quantile(share) for name, share in (("motion", motion), ("quality", quality))
    )
    if (kept := once[~still & ~poor].reset_index(drop=True)).empty:
        raise ValueError(f"No record of {path} is complete: {table.isna().sum().idxmax()} is missing most often.")
    dropped = {"incomplete": len(table) - len(whole), "repeated": len(whole) - len(once)}
    kept.attrs["dropped"] = dropped | {"little motion": int(still.sum()), "low quality": int((poor & ~still).sum())}
    return kept if videos is None else _with_files(kept, Path(videos).expanduser())


def single_shot(clips: Clips) -> np.ndarray:
    """For each clip, whether it has no hard cut: one change of picture far larger than those on either side."""

    def uncut(source: Any) -> bool:
        jumps = np.abs(np.diff(source.read(None, 32).astype("f4"), axis=0)).mean((1, 2, 3))
        beside = np.pad(jumps, 1)
        return not ((jumps > _CUT) & (jumps > _RATIO * np.maximum(beside[:-2], beside[2:]))).any()

    clips.check()
    return np.array([uncut(source) for source in tqdm(clips.sources, "Finding cuts", unit="clip", delay=2)], bool)
