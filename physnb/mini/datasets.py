"""The simulated datasets as `Clips`, and the file that holds one."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from physnb.clips import Clips
from physnb.files import PathLike, digest, replacing
from physnb.mini import voe
from physnb.mini.captions import describe, tags
from physnb.mini.draw import draw
from physnb.mini.scenes import stream, throw, until
from physnb.mini.world import ABSENT, COMMON, FRAMES, Shot, Track
from physnb.video import spread

FORMAT = 1
FILE = "clips.jsonl"
SIZE = 32


@cache
def _renderer() -> str:
    return digest([Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("draw.py", "world.py")])


@dataclass(frozen=True)
class Simulated:
    """A clip that is drawn when it is read, at the size asked for. `shot` holds its true tracks."""

    drawn: ClassVar[bool] = True
    shot: Shot

    def read(self, frames: int | None, size: int | None) -> np.ndarray:
        return draw(self.shot, size or SIZE)[spread(FRAMES, frames)]

    def digest(self) -> str:
        return digest([_renderer(), _as_data(self.shot)])

    def check(self) -> None:
        """A simulated clip can always be read."""


def _as_data(shot: Shot) -> dict[str, Any]:
    tracks = [vars(track) | {"xy": track.xy.round(6).tolist(), "shape": track.shape.tolist()} for track in shot.tracks]
    return vars(shot) | {"tracks": tracks}


def _as_shot(data: dict[str, Any]) -> Shot:
    tracks = [
        Track(t["material"], np.array(t["xy"]), np.array(t["shape"]), tuple(t["velocity"])) for t in data["tracks"]
    ]
    return Shot(tuple(tracks), data["wall"], data["screen"])


def _words(shot: Shot, rng: np.random.Generator) -> dict[str, str]:
    present = Shot(tuple(track for track in shot.tracks if track.shape[0] != ABSENT), shot.wall, shot.screen)
    captions = {f"{kind}_caption": text for kind, text in asdict(describe(present, rng)).items()}
    return captions | {"tags": " ".join(tags(present))}


def _name(kind: str, index: int, seed: int) -> str:
    return f"{kind}-{index:03d}" + (f"-seed{seed}" if seed else "")


def _voe(scenes: int | None, seed: int, spliced_only: bool = False) -> Iterator[dict[str, Any]]:
    for category, build in (voe.SPLICED if spliced_only else voe.SPLICED | voe.CROSSED | voe.MATCHED).items():
        for index in range(scenes or (80 if category in voe.SPLICED else 60)):
            rng, occluded = stream(f"voe-{category}", index, seed), category in voe.SPLICED and index % 2 == 1
            shots, frames = until(partial(build, rng, COMMON[index % len(COMMON)], occluded))
            # An implausible clip is captioned as the plausible one that it begins like: what should have happened.
            words = [_words(shot, rng) for shot in shots[:2]] * 2
            scene = _name(category, index, seed)
            for number, shot in enumerate(shots):
                labels = {
                    "path": f"{scene}/{number + 1}",
                    "plausible": number < 2,
                    "scene": scene,
                    "category": category,
                }
                truth = {"occluded": occluded, "violation_frame": (-1, -1, *frames)[number]}
                yield labels | truth | words[number] | {"shot": _as_data(shot)}


def _voe_360(scenes: int | None, seed: int) -> Iterator[dict[str, Any]]:
    """The first 30 scenes of the three categories that IntPhys has, which makes as many clips as its dev set."""
    return _voe(scenes or 30, seed, spliced_only=True)


def _parabolas(scenes: int | None, seed: int) -> Iterator[dict[str, Any]]:
    for index in range(scenes or 400):
        rng, scene = stream("parabolas", index, seed), _name("parabola", index, seed)
        track = throw(rng, "rubber", "ball")
        labels = {"path": scene, "plausible": True, "scene": scene, "category": "parabola"}
        start = dict(zip(("x0", "y0", "vx0", "vy0"), (*track.xy[0], *track.velocity), strict=True))
        yield labels | start | _words(Shot((track,)), rng) | {"shot": _as_data(Shot((track,)))}


_DATASETS = {"voe": _voe, "voe-360": _voe_360, "parabolas": _parabolas}


def save(name: str, root: PathLike) -> None:
    """Write a dataset as JSON Lines: a header, then a line for each clip."""
    lines = [{"dataset": name, "format": FORMAT}, *_DATASETS[name](None, 0)]
    with replacing(Path(root) / FILE) as scratch:
        scratch.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")


def load(name: str, root: PathLike | None = None, scenes: int | None = None, seed: int = 0) -> Clips:
    """Simulate `scenes` scenes a category (by default the full set), or read what `save` wrote in `root`."""
    if scenes is not None and scenes < 1:
        raise ValueError(f"scenes must be at least 1, not {scenes}.")
    if root is None:
        rows = list(_DATASETS[name](scenes, seed))
    elif scenes is not None or seed != 0:
        raise ValueError("scenes= and seed= choose what to simulate; they cannot go with root=, which reads a file.")
    else:
        header, *rows = map(json.loads, (Path(root) / FILE).read_text(encoding="utf-8").splitlines())
        if header != {"dataset": name, "format": FORMAT}:
            raise ValueError(f"{root} holds {header}, not {name!r} in format {FORMAT}.")
    sources = [Simulated(_as_shot(row.pop("shot"))) for row in rows]
    return Clips(pd.DataFrame(rows), sources)
