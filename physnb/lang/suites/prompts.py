"""A suite's prompts, each with the name that its official scorer gives the video."""

import re
from pathlib import Path

import pandas as pd

from physnb.files import PathLike
from physnb.frames import IMAGE_SUFFIXES
from physnb.lang.suites.reading import PHYGENBENCH, bare, csv_table, family, hard, having, json_table

FROM_PICTURES = ("physics-iq", "phyground")


def _phygenbench(path: PathLike) -> pd.DataFrame:
    table = having(json_table(path), ["caption", "main_category", "physical_laws"], path)
    videos = [f"output_video_{row + 1}.mp4" for row in table.index]
    columns = {"category": table.main_category.replace(PHYGENBENCH), "laws": table.physical_laws}
    return pd.DataFrame({"video": videos, "prompt": table.caption, **columns})


def _videophy2(path: PathLike) -> pd.DataFrame:
    table = csv_table(path, "caption")
    having(table, list(table.filter(["caption", "video_url"])), path)  # a row of totals is no prompt
    table = table.assign(prompt=bare(table.caption)).drop_duplicates("prompt", ignore_index=True)
    table["video"] = [f"{row + 1:03d}.mp4" for row in table.index]
    return table.filter(["video", "prompt", "category", "is_hard"])


def _physics_iq(path: PathLike) -> pd.DataFrame:
    """The second takes are the reference, and are not generated."""
    table = having(csv_table(path, "scenario"), ["scenario", "description", "category", "generated_video_name"], path)
    table = table[table.scenario.str.contains("_take-1_")]
    return pd.DataFrame({"video": table.generated_video_name, "prompt": table.description, "category": table.category})


def _phyground(path: PathLike) -> pd.DataFrame:
    table = json_table(path, "prompts")
    stem = "id_stem" if "id_stem" in table else "video"
    having(table, [stem, "prompt", "physical_laws"], path)
    return pd.DataFrame(
        {"video": table[stem].astype(str) + ".mp4", "prompt": table.prompt, "laws": table.physical_laws}
    )


_READERS = {"phygenbench": _phygenbench, "videophy2": _videophy2, "physics-iq": _physics_iq, "phyground": _phyground}


def _check_names(videos: pd.Series, source: object) -> None:
    """A name from a file must not lead out of the folder of videos."""
    if odd := [name for name in videos if not re.fullmatch(r"[^./\\:][^/\\:]*\.mp4", str(name))]:
        raise ValueError(f"In {source}, {odd[0]!r} is not the plain name of an .mp4 file.")
    if twice := videos[videos.duplicated()].tolist():
        raise ValueError(f"In {source}, {twice[0]} is named twice.")


def check_prompts(name: str, prompts: pd.DataFrame) -> None:
    if not isinstance(prompts, pd.DataFrame):
        raise TypeError(f"prompts must be the table that load_prompts returns, not a {type(prompts).__name__}.")
    _check_names(having(prompts, ["video", "prompt"], "prompts").video, "prompts")
    if family(loaded := prompts.attrs.get("benchmark", name)) != family(name):
        raise ValueError(f"These prompts are those of {loaded}, not of {name}.")


def _first_frames(videos: pd.Series, folder: Path) -> list[str]:
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder.")
    pictures = (file for file in sorted(folder.rglob("[!.]*")) if file.suffix.lower() in IMAGE_SUFFIXES)
    found = {file.stem.replace("_switch-frames_anyFPS", ""): str(file.absolute()) for file in pictures}
    if missing := [name for name in videos if Path(name).stem not in found]:
        raise FileNotFoundError(f"{folder} has no picture for {len(missing)} videos, such as {missing[0]}.")
    return [found[Path(name).stem] for name in videos]


def load_prompts(name: str, path: PathLike, first_frames: PathLike | None = None) -> pd.DataFrame:
    """A row for each `video` to generate, with its `prompt`, from the suite's own file.

    Args:
        first_frames: Physics-IQ's folder `switch-frames`, or PhyGround's `first_images`. It adds `first_frame`.
    """
    if first_frames is not None and family(name) not in FROM_PICTURES:
        raise ValueError(f"{name} generates from text alone, and takes no first_frames.")
    table = _READERS[family(name)](path)
    table = (hard(table, path) if name.endswith("-hard") else table).reset_index(drop=True)
    _check_names(having(table, ["video", "prompt"], path).video, path)
    if first_frames is not None:
        table["first_frame"] = _first_frames(table.video, Path(first_frames).expanduser())
    table.attrs["benchmark"] = name
    return table
