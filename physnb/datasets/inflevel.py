"""InfLevel-Lab (Weihs et al.), whose labels are in its file names."""

from pathlib import Path

import pandas as pd

from physnb.clips import Clips, VideoFile, raise_all

_CONTAINER = {"ui": True, "cv": True, "uv": False, "ci": False}
PLAUSIBLE = {
    "gravity": _CONTAINER,
    "solidity": _CONTAINER,
    "continuity": {"vv": True, "ii": True, "vi": False, "iv": False},
}


def _row(category: str, name: str) -> dict[str, object]:
    """A `scene` is one cover and object, from every camera and direction."""
    fields = name.removesuffix(".mp4").split("__")
    camera, named, cover, thing, trial, direction = [*fields, *[""] * 5][:6]
    directions = ("LR", "RL") if category == "continuity" else ("",)
    known = camera in ("center", "left", "right") and trial in PLAUSIBLE[category] and direction in directions
    if not known or named != category or len(fields) > 6:
        pattern = f"<camera>__{category}__<cover>__<object>__<{'|'.join(PLAUSIBLE[category])}>"
        raise ValueError(f"{category}/{name} is not named {pattern}{'__<LR|RL>' if directions[0] else ''}.mp4")
    scene = f"{category}/{cover}/{thing}"
    labels = {"path": f"{category}/{name}", "plausible": PLAUSIBLE[category][trial], "scene": scene}
    group = f"{scene}/{camera}/{direction}".rstrip("/")
    return labels | {"category": category, "official_group": group, "camera": camera, "trial": trial}


def load(root: Path) -> Clips:
    """Whole clips: in gravity and solidity, only the opening shows whether the container is cut."""
    lab = root / "inflevel_lab" if (root / "inflevel_lab").is_dir() else root
    rows, problems = [], []
    for category in PLAUSIBLE:
        for file in sorted(lab.glob(f"{category}/[!.]*.mp4")):  # the archive holds macOS's ._ files too
            try:
                rows.append(_row(category, file.name))
            except ValueError as error:
                problems.append(str(error))
    raise_all(f"The InfLevel-Lab in {root} cannot be used:", problems)
    if not rows:
        raise ValueError(f"{root} is not InfLevel-Lab: it has no videos in {', '.join(PLAUSIBLE)}.")
    table = pd.DataFrame(rows)
    return Clips(table, [VideoFile(lab / path) for path in table.path])
