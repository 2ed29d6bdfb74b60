"""The development set of IntPhys 2019 (Riochet et al.): dev/<block>/<quadruplet>/<1 to 4>/{status.json, scene/}."""

import json
from pathlib import Path

import pandas as pd

from physnb.clips import Clips, VideoFile, raise_all
from physnb.frames import frame_files, natural

CATEGORIES = {"O1": "permanence", "O2": "shape", "O3": "continuity"}


def _plausible(status: Path) -> bool:
    if not status.is_file():
        raise ValueError(f"{status} is missing. Only the dev set has labels.")
    try:
        label = json.loads(status.read_bytes())["header"]["is_possible"]
    except ValueError, KeyError, TypeError:
        label = None
    if not isinstance(label, bool):
        raise ValueError(f"{status} has no header.is_possible that is true or false, as IntPhys 2019 has.")
    return label


def _quadruplet(folder: Path) -> list[bool]:
    """Its four labels. The implausible clips are splices of the plausible ones, so all have one length."""
    clips = [folder / number for number in "1234"]
    labels = [_plausible(clip / "status.json") for clip in clips]
    if sum(labels) != 2:
        raise ValueError(f"{folder} has {sum(labels)} plausible clips, where every quadruplet has two.")
    if len(set(lengths := [len(frame_files(clip / "scene")) for clip in clips])) > 1:
        raise ValueError(f"The clips of {folder} have {lengths} frames. Was it unpacked to the end?")
    return labels


def load(root: Path) -> Clips:
    dev = root / "dev" if (root / "dev").is_dir() else root
    folders = sorted((one for block in CATEGORIES for one in dev.glob(f"{block}/[0-9]*") if one.is_dir()), key=natural)
    if not folders:
        raise ValueError(f"{root} is not IntPhys: it has no dev/O1/01 or the like.")
    rows, problems = [], []
    for folder in folders:
        scene, category = folder.relative_to(dev).as_posix(), CATEGORIES[folder.parent.name]
        try:
            labels = _quadruplet(folder)
        except (OSError, ValueError) as error:
            problems.append(str(error))
        else:
            rows += [(f"{scene}/{number}/scene", label, scene, category) for number, label in enumerate(labels, 1)]
    raise_all(f"The IntPhys in {root} cannot be used:", problems)
    table = pd.DataFrame(rows, columns=["path", "plausible", "scene", "category"])
    return Clips(table, [VideoFile(dev / path) for path in table.path])
