"""Prompts and a captioned gallery from the simulated world, and whether a video does as its prompt says."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from physnb.clips import Clips
from physnb.mini.captions import Captions, describe
from physnb.mini.check import check
from physnb.mini.datasets import Simulated
from physnb.mini.scenes import balanced_material, pick, random_shot, stream, throw
from physnb.mini.world import SHAPES, Shot

TAXONOMY = {
    "elasticity": "rubber bounce elastic rebound",
    "friction": "ice slide glide friction",
    "buoyancy": "helium float rise drift",
    "adhesion": "clay stick sticky",
}


def _worded(shot: Shot, rng: np.random.Generator, held_out: bool = False) -> Captions:
    """A quarter of all wordings are kept for evaluation."""
    while (zlib.crc32((words := describe(shot, rng)).plain.encode()) % 4 == 0) != held_out:
        pass
    return words


def _looks(shot: Shot) -> dict[str, tuple[str, str]]:
    ways = ("left", "right")
    return {one.material: (SHAPES[one.shape[0]], ways[int(one.velocity[0] > 0)]) for one in shot.tracks}


def prompts(
    purpose: str, count: int, materials: Sequence[str] = (), held_out: bool = False, scenes: bool = False
) -> pd.DataFrame:
    """Rows of `plain`, `physics` and `negative` captions, with the `looks` that they ask for.

    Each is of one thrown object, or with `scenes` perhaps of two, a wall or a screen. The `materials`, by default all,
    take turns. No `held_out` prompt has the wording of another kind of prompt, or of a caption in the gallery.
    """
    rows = []
    for index in range(count):
        rng, material = stream(purpose, index), materials[index % len(materials)] if materials else None
        material = material or balanced_material(index)
        shot = random_shot(rng, material) if scenes else Shot((throw(rng, material, pick(rng, SHAPES)),))
        rows.append(asdict(_worded(shot, rng, held_out)) | {"looks": _looks(shot)})
    return pd.DataFrame(rows)


def gallery(count: int, purpose: str = "gallery") -> Clips:
    """Plausible clips as the models were trained on, so with clay as rare. Only their captions say what they show."""
    streams = [stream(purpose, index) for index in range(count)]
    shots = list(map(random_shot, streams))
    captions = [words.physics for words in map(_worded, shots, streams)]
    table = pd.DataFrame({"path": [f"{purpose}-{n}" for n in range(count)], "caption": captions})
    return Clips(table, list(map(Simulated, shots)))


def outcomes(videos: np.ndarray, asked: pd.DataFrame) -> pd.DataFrame:
    """Whether each video is `lawful`, and `adheres`: just the objects of its row of `prompts`, each going its way."""
    report = check(videos)
    adheres = [found == wanted for found, wanted in zip(report.looks, asked.looks, strict=True)]
    return pd.DataFrame({"lawful": report.lawful, "adheres": adheres})
