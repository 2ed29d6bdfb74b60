"""Improve a captioner's instruction: caption, critique, rewrite, score, and keep the best."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import pandas as pd

from physnb.clips import raise_all
from physnb.lang.benchmark import Benchmark, check_benchmark
from physnb.lang.chat import Language
from physnb.lang.models import CAPTIONER, JUDGE, given, writer
from physnb.lang.scoring import f1, judge_captions
from physnb.lang.writing import INSTRUCTION, caption

_SHOWN = 6  # faults of each kind, for the critic


@dataclass(frozen=True)
class Evolution:
    """`history` has a row for each iteration, scored on the selection videos. `instruction` is the best.

    `first` and `best` are the verdicts on the test videos, under the first instruction and under the best.
    """

    instruction: str
    history: pd.DataFrame
    first: pd.DataFrame
    best: pd.DataFrame


def _check_apart(**sets: Benchmark) -> None:
    check_benchmark(*sets.values())
    raise_all("These have no videos:", [name for name, one in sets.items() if not len(one)])
    known = {name: dict(zip(one.clips.digests(), one.clips.table.path, strict=True)) for name, one in sets.items()}
    shared = [
        f"{known[a][key]}, in {a} and {b}" for a, b in combinations(known, 2) for key in known[a] if key in known[b]
    ]
    raise_all("Development, selection and test videos must be disjoint. These are not:", shared)


def _critique(critic: Language, judged: pd.DataFrame, iteration: int) -> str:
    """Each iteration draws other faults, so that a rewrite that failed is not followed by the same one."""
    headings, lines = {"missed": "True facts that they left out", "incorrect": "False claims that they made"}, []
    for verdict, heading in headings.items():
        faults = judged.text[judged.verdict == verdict].drop_duplicates()
        lines.append(f"{heading}: {' '.join(faults.sample(frac=1, random_state=iteration)[:_SHOWN]) or 'None.'}")
    task = "What kinds of fact should the captions add or correct? Answer in two sentences."
    return critic.write("\n".join(["We checked some captions of physics videos.", *lines, task]), sentences=2)


def _rewrite(evolver: Language, instruction: str, critique: str, failed: list[str]) -> str:
    lines = [f"A model captions videos under this instruction: {instruction}", f"A critic says: {critique}"]
    lines += [f"This rewrite did not help: {one}" for one in failed]
    task = "Write a better instruction, for any video, that mends these faults. Reply with the new instruction alone."
    return evolver.write("\n".join([*lines, task]), sentences=len(instruction.split(". ")) + 2).strip('"')


def evolve(
    development: Benchmark,
    selection: Benchmark,
    test: Benchmark,
    model: Any = CAPTIONER,
    *,
    critic: Any = None,
    evolver: Any = None,
    judge: Any = JUDGE,
    instruction: str = INSTRUCTION,
    iterations: int = 9,
    patience: int = 3,
    captioning: Mapping[str, Any] | None = None,
    judging: Mapping[str, Any] | None = None,
) -> Evolution:
    """The critic sees only the development videos' faults, the selection videos pick, and the test videos report.

    Every call is cached, so a run that is stopped carries on.

    Args:
        model, critic, evolver: chat models. The critic is by default the captioner, and the evolver the critic.
        iterations, patience: stop after so many rewrites, or so many in a row that do not raise F1.
        captioning, judging: keywords for `caption` and for `judge_captions`.
    """
    if iterations < 1 or patience < 1:
        raise ValueError(f"iterations and patience must be at least 1, not {iterations} and {patience}.")
    _check_apart(development=development, selection=selection, test=test)
    model, judge = writer(model), given(judge)
    critic = writer(critic or model)
    evolver = writer(evolver or critic)

    def judged(videos: Benchmark, instruction: str) -> pd.DataFrame:
        captions = caption(videos.clips, model, instruction=instruction, **(captioning or {}))
        return judge_captions(captions, videos, judge, **(judging or {}))

    def scored(instruction: str, critique: str) -> dict[str, Any]:
        return {"instruction": instruction, "critique": critique, **f1(judged(selection, instruction)).loc["all"]}

    history: list[dict[str, Any]] = [scored(instruction, "") | {"kept": True}]
    best = 0
    while len(history) <= min(iterations, best + patience):
        kept, failed = history[best]["instruction"], [row["instruction"] for row in history[best + 1 :]]
        critique = _critique(critic, judged(development, kept), len(history))
        row = scored(_rewrite(evolver, kept, critique, failed), critique)
        history.append(row | {"kept": row["f1"] > history[best]["f1"]})
        best = len(history) - 1 if history[-1]["kept"] else best
    winner, table = history[best]["instruction"], pd.DataFrame(history).rename_axis("iteration").reset_index()
    return Evolution(winner, table, judged(test, instruction), judged(test, winner))
