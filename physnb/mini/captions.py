"""What happens in a shot, as tags and as words. The small models know no other language."""

from dataclasses import dataclass

import numpy as np

from physnb.mini.scenes import pick
from physnb.mini.world import ABSENT, MATERIALS, RADIUS, SHAPES, WALL_HALF_WIDTH, Shot, Track, hidden

_NOUNS = ("{material} {shape}", "{material} {shape}", "{shape} of {material}", "{shape} made of {material}")
_THROWS = ("is thrown {way}", "is tossed {way}", "moves {way}", "flies {way}", "flies {way} through the air")
_PROPS = ("A {prop} stands {where}.", "There is a {prop} {where}.")
PHRASES = {
    "bounces": ("falls and bounces", "bounces off the floor", "is elastic and jumps back up", "drops and rebounds"),
    "slides": ("falls and slides to rest", "slides along the floor", "lands and glides as friction slows it"),
    "floats": ("floats up", "is lighter than air and rises", "floats up and hangs at the ceiling", "drifts upward"),
    "sticks": ("falls and sticks", "sticks where it lands", "is sticky and stops dead", "lands and freezes in place"),
    "deflected": ("turns back at the wall", "changes direction at the wall", "cannot pass through the wall"),
    "blocked": ("stops at the wall", "hits the wall", "cannot pass through the wall"),
    "reappears": ("passes behind the screen", "vanishes and appears again", "hides and keeps its shape"),
    "hidden": ("stays hidden", "vanishes behind the screen", "disappears behind the screen"),
    "leaves": ("leaves the frame", "disappears at the edge", "vanishes from view"),
}
IMPOSSIBLE = (
    "vanishes in the air",
    "appears from the air",
    "changes shape",
    "jumps through the air",
    "freezes in the air",
    "passes through the floor",
)


@dataclass(frozen=True)
class Captions:
    """`physics` is `plain` plus what the laws make happen; `negative` is what they rule out."""

    plain: str
    physics: str
    negative: str


def events(track: Track, shot: Shot) -> list[str]:
    """What one object does: its material's behaviour, then any meeting with the wall, the screen or the edge."""
    x = track.xy[:, 0]
    found = [MATERIALS[track.material].behaviour]
    if shot.wall is not None:
        if np.diff(x).min() < -0.005 and np.diff(x).max() > 0.005:
            found.append("deflected")
        elif np.abs(x - shot.wall).min() < RADIUS + WALL_HALF_WIDTH + 0.002:
            found.append("blocked")
    if (behind := hidden(x, shot.screen)).any():
        found.append("hidden" if behind[-1] else "reappears")
    if abs(x[-1] - 0.5) > 0.5 + RADIUS / 2:
        found.append("leaves")
    return found


def tags(shot: Shot) -> list[str]:
    """Materials, shapes and events."""
    found = [[track.material, _shape(track), *events(track, shot)] for track in shot.tracks]
    return list(dict.fromkeys(tag for one in found for tag in one))


def _shape(track: Track) -> str:
    return SHAPES[track.shape[track.shape != ABSENT][0]]


def describe(shot: Shot, rng: np.random.Generator) -> Captions:
    """Captions of a plausible shot, in wording drawn from `rng`."""
    plain, reasons = [], []
    for track in shot.tracks:
        noun = pick(rng, _NOUNS).format(material=track.material, shape=_shape(track))
        way = pick(rng, ("", "to the ")) + ("right" if track.velocity[0] > 0 else "left")
        plain.append(f"{'An' if noun[0] in 'aeiou' else 'A'} {noun} {pick(rng, _THROWS).format(way=way)}.")
        subject = track.material if len(shot.tracks) > 1 else pick(rng, (track.material, _shape(track)))
        reasons.append(
            f"The {subject} {', then '.join(pick(rng, PHRASES[event]) for event in events(track, shot)[:2])}."
        )
    for prop, x in (("wall", shot.wall), ("screen", shot.screen)):
        if x is not None:
            where = "on the left" if x < 0.39 else "on the right" if x > 0.61 else "in the middle"
            plain.append(pick(rng, _PROPS).format(prop=prop, where=where))
    first = shot.tracks[0]
    wrong = [pick(rng, PHRASES[law.behaviour]) for name, law in MATERIALS.items() if name != first.material]
    negative = " ".join(f"The {_shape(first)} {phrase}." for phrase in [*wrong, pick(rng, IMPOSSIBLE)])
    return Captions(" ".join(plain), " ".join(plain + reasons), negative)
