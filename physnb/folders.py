"""Clips from a folder of videos, with any labels that its subfolders give."""

import glob
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from physnb.clips import LABELS, Clips, VideoFile
from physnb.frames import IMAGE_SUFFIXES, natural

VIDEO_SUFFIXES = set(".mp4 .m4v .mov .mkv .webm .gif .avi .mpg .mpeg .wmv .flv .ogv .mts .m2ts .3gp".split())


def read_one(video: Path) -> Clips:
    return Clips(pd.DataFrame({"path": [video.name]}), [VideoFile(video.absolute())])


def _folder_labels(names: list[Path], classes: Sequence[str]) -> pd.DataFrame | None:
    """From [category/]class/[scene/]file. None unless both classes are there."""
    rows, wanted = list[tuple[object, ...]](), [normalize("NFC", name).casefold() for name in classes]
    for name in names:
        parts = [normalize("NFC", part) for part in name.parts]
        match [index for index, part in enumerate(parts[:-1]) if part.casefold() in wanted]:
            case [at]:
                category, scene = "/".join(parts[:at]) or "all", "/".join(parts[at + 1 : -1]) or None
                rows.append((parts[at].casefold() == wanted[0], scene, category, Path(parts[-1]).stem))
            case _:
                rows.append((None, None, "all", None))
    table = pd.DataFrame(rows, columns=[*LABELS, "pair"])
    return table if table.plausible.nunique() == 2 else None


def read_folder(folder: Path, classes: Sequence[str] | None = None) -> Clips:
    """Every video in a folder and below it, in natural order. Failing that, every folder of frames."""
    if classes is not None and (isinstance(classes, str) or len(set(map(str, classes))) != 2):
        raise ValueError(f"classes must be two folders' names, the plausible clips' first, not {classes!r}.")
    found = list(map(Path, glob.iglob("**", root_dir=folder, recursive=True)))  # follows links; no hidden files
    videos = {name for name in found if name.suffix.lower() in VIDEO_SUFFIXES}
    names = sorted(videos or {name.parent for name in found if name.suffix.lower() in IMAGE_SUFFIXES}, key=natural)
    if not names:
        raise ValueError(f"{folder} holds no videos ({', '.join(sorted(VIDEO_SUFFIXES))}) and no frames.")
    labels = _folder_labels(names, list(map(str, classes or ("plausible", "implausible"))))
    if classes is not None and labels is None:
        raise ValueError(f"{folder} needs clips under both {classes[0]}/ and {classes[1]}/.")
    table = pd.concat([pd.DataFrame({"path": [name.as_posix() for name in names]}), labels], axis=1)
    return Clips(table, [VideoFile(folder.absolute() / name) for name in names])
