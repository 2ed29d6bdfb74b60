"""Rate a suite's videos without its official scorer. The questions are ours, so the score is not the leaderboard's."""

from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from physnb.clips import Clips, VideoFile
from physnb.files import PathLike
from physnb.lang.frames import FRAMES, OPENING, check_clips, seen
from physnb.lang.models import writer
from physnb.lang.suites.motion import measures, real_files
from physnb.lang.suites.prompts import check_prompts
from physnb.lang.suites.reading import family

_FIVE, _FOUR = ("not at all", "slightly", "partly", "mostly", "fully"), ("not at all", "slightly", "mostly", "fully")
_SHOWS, _NATURAL = "show what the prompt describes", "move as real things would"


def _questions(name: str, row: Any) -> dict[str, str]:
    if name == "videophy2":
        return {"sa": _SHOWS, "pc": _NATURAL}
    if name == "phygenbench":
        key = f"show the effect of this law: {row.laws!r}"
        return {"key": key, "order": "show events in the order of cause and effect", "natural": _NATURAL}
    laws = {law: f"respect the physics of {law.replace('_', ' ')!r}" for law in row.laws}
    return {"sa": _SHOWS, "ptv": _NATURAL, "persistence": "keep each object in existence and unchanged", **laws}


def _judged(name: str, prompts: pd.DataFrame, clips: Clips, judge: Any, frames: int) -> pd.DataFrame:
    levels, lowest = (_FOUR, 0) if name == "phygenbench" else (_FIVE, 1)
    letters = ascii_uppercase[: len(levels)]
    scale = "\n".join(f"{letter}. {level}" for letter, level in zip(letters, levels, strict=True))

    def of_video(index: int) -> dict[str, int]:
        row, video, ratings = prompts.iloc[index], seen(clips, index, frames), {}
        for column, task in _questions(name, row).items():
            asked = (
                f"{OPENING} Its prompt was {row.prompt!r}. How far does it {task}?\n{scale}\nAnswer with one letter."
            )
            shares = judge.choose(asked, list(letters), video)
            ratings[column] = lowest + int(np.argmax([shares[letter] for letter in letters]))
        return ratings

    table = pd.DataFrame(judge.each(of_video, range(len(clips)), list(prompts.video)))
    return table.assign(rating=table.mean(axis=1).round()) if name == "phygenbench" else table


def rate_benchmark(
    name: str,
    prompts: pd.DataFrame,
    folder: PathLike,
    judge: Any = None,
    *,
    real: PathLike | None = None,
    frames: int = FRAMES,
) -> pd.DataFrame:
    """Ratings of the videos in `folder`, for `score_benchmark`. Their `rater` column says that they are not official.

    Args:
        judge: a chat model that sees video. Physics-IQ takes none.
        real: for Physics-IQ, the folder of its videos and masks: the Verified ones for "physics-iq-verified".
    """
    by_motion = family(name) == "physics-iq"
    if (real is not None, judge is None) != (by_motion, by_motion):
        raise ValueError(f"{name} takes {'real=, and no judge' if by_motion else 'a judge, and no real='}.")
    check_prompts(name, prompts)
    files = [Path(folder).expanduser().absolute() / video for video in prompts.video]
    check_clips(clips := Clips(pd.DataFrame({"path": list(prompts.video)}), list(map(VideoFile, files))), frames)
    if real is None:
        table = _judged(family(name), prompts, clips, judge := writer(judge), frames)
        rater = f"physnb's own judge ({judge.name}), not the official scorer"
    else:
        found = real_files(Path(real).expanduser())
        table = pd.DataFrame([measures(file, found) for file in tqdm(files, name, unit="video", delay=2)])
        rater = "physnb's own motion masks, not the official scorer"
    return prompts.filter(["video", "category", "is_hard"]).reset_index(drop=True).join(table).assign(rater=rater)
