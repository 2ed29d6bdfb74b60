"""A caption benchmark whose assertions are true, or false, by construction."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from physnb.clips import Clips
from physnb.lang.benchmark import TYPES, Benchmark
from physnb.lang.captions import Caption, Reasoning
from physnb.mini.captions import describe
from physnb.mini.check import check
from physnb.mini.datasets import Simulated
from physnb.mini.draw import draw
from physnb.mini.scenes import balanced_material, pick, stream, throw, until
from physnb.mini.world import MATERIALS, SHAPES, Shot, Track

_COLOURS = {"rubber": "red", "ice": "blue", "helium": "green", "clay": "yellow"}
_HEAVY = {"Cause": "Gravity pulls {it} down.", "Law": "{It} is heavier than air.", "Effect": "{It} falls to the floor."}
_LIGHT = {"Cause": "Buoyancy lifts {it}.", "Law": "{It} is lighter than air.", "Effect": "{It} rises to the top."}
_OWN = {  # for each material, a true sentence of each type and then a false one
    "rubber": {
        "Cause": ("The floor pushes {it} back up.", "The floor holds {it} fast."),
        "Law": ("{It} is elastic.", "{It} is sticky."),
        "Effect": ("{It} bounces.", "{It} sticks where it lands."),
    },
    "ice": {
        "Cause": ("Friction slows {it}.", "The floor throws {it} back up."),
        "Law": ("{It} is slippery.", "{It} is elastic."),
        "Effect": ("{It} slides along the floor.", "{It} bounces."),
    },
    "helium": {
        "Cause": ("The air pushes {it} up.", "Friction with the floor stops {it}."),
        "Law": ("{It} is buoyant.", "{It} is dense."),
        "Effect": ("{It} floats.", "{It} slides along the floor."),
    },
    "clay": {
        "Cause": ("The floor holds {it} fast.", "The floor throws {it} back up."),
        "Law": ("{It} is sticky.", "{It} is elastic."),
        "Effect": ("{It} sticks where it lands.", "{It} bounces."),
    },
}


def _clear_throw(rng: np.random.Generator, material: str) -> Track | None:
    """Only one whose pixels show its material's behaviour."""
    track = throw(rng, material, pick(rng, SHAPES))
    return track if check([draw(Shot((track,)))]).objects[0] == {material: MATERIALS[material].behaviour} else None


def _sentences(track: Track) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each type, with a true sentence and a false one."""
    colour, shape = _COLOURS[track.material], SHAPES[track.shape[0]]
    weight, other = (_LIGHT, _HEAVY) if track.material == "helium" else (_HEAVY, _LIGHT)
    way, wrong_way = ("right", "left") if track.velocity[0] > 0 else ("left", "right")
    yield "Context", (f"The video shows one object, a {colour} {shape}.", f"The video shows two {shape} shapes.")
    yield "Context", ("The background is dark blue, above a grey floor.", "The background is white.")
    yield "Context", (f"The {shape} is {colour}.", f"The {shape} is purple.")
    yield "Effect", (f"{{It}} moves to the {way}.", f"{{It}} moves to the {wrong_way}.")
    for kind, own in _OWN[track.material].items():
        yield kind, (weight[kind], other[kind])
        yield kind, own


def _clips(purpose: str, count: int) -> tuple[list[Track], Clips]:
    """One thrown object in each video, the materials in turn."""
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}.")
    tracks = [until(partial(_clear_throw, stream(purpose, n), balanced_material(n))) for n in range(count)]
    table = pd.DataFrame({"path": [f"{track.material}-{clip:03d}" for clip, track in enumerate(tracks)]})
    return tracks, Clips(table, [Simulated(Shot((track,))) for track in tracks])


def _of(track: Track, text: str) -> str:
    """An object is called by its shape, which can be seen."""
    return text.format(it=f"the {SHAPES[track.shape[0]]}", It=f"The {SHAPES[track.shape[0]]}")


def _caption(track: Track, rng: np.random.Generator) -> Caption:
    true = [(kind, _of(track, pair[0])) for kind, pair in _sentences(track)]
    context, causes, laws, effects = ([text for kind, text in true if kind == one] for one in ("Context", *TYPES))
    parts = {"entities": context[2:], "causes": causes, "principles": laws}
    reasoning = Reasoning.model_validate(parts | {"evolution": effects[:2], "effects": effects[2:]})
    base, negative = describe(Shot((track,)), rng).plain, _OWN[track.material]["Effect"][1]
    return Caption(base=base, physics_reasoning=reasoning, physics_negative_prompt=_of(track, negative))


def teacher(count: int, purpose: str = "teacher") -> tuple[Clips, list[Caption]]:
    """Videos with captions that are true by construction. The purpose "assertions" gives those of `simulated`."""
    tracks, clips = _clips(purpose, count)
    return clips, [_caption(track, stream(f"{purpose}-words", n)) for n, track in enumerate(tracks)]


def simulated(count: int) -> Benchmark:
    tracks, clips = _clips("assertions", count)
    rows = [
        (clip, kind, _of(track, text), true)
        for clip, track in enumerate(tracks)
        for kind, pair in _sentences(track)
        for text, true in zip(pair, (True, False), strict=True)
    ]
    return Benchmark(clips, pd.DataFrame(rows, columns=["clip", "type", "text", "true"]))
