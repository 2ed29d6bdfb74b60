"""Violation-of-expectation quadruplets: two plausible clips, then two implausible ones made of the same parts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from physnb.mini.scenes import companion, pick, throw, until
from physnb.mini.world import (
    ABSENT,
    FRAMES,
    RADIUS,
    SHAPES,
    Shot,
    Track,
    hidden,
    in_view,
    simulate,
)

# The four clips, and the first frame at which each of the two implausible ones is wrong.
Quadruplet = tuple[tuple[Shot, Shot, Shot, Shot], tuple[int, int]]
_LATE = 12


def splice(a: Shot, b: Shot, cut: int) -> Shot:
    """`a` before frame `cut`, and `b` from then on."""
    early = np.arange(FRAMES) < cut
    tracks = [
        replace(p, xy=np.where(early[:, None], p.xy, q.xy), shape=np.where(early, p.shape, q.shape))
        for p, q in zip(a.tracks, b.tracks, strict=True)
    ]
    return replace(a, tracks=tuple(tracks))


def _spliced(a: Shot, b: Shot, cut: int) -> Quadruplet:
    return (a, b, splice(a, b, cut), splice(b, a, cut)), (cut, cut)


def _moved(track: Track, frame: int, x: float) -> Track:
    """The same throw, shifted sideways so that it is at `x` in `frame`."""
    return replace(track, xy=track.xy + (x - track.xy[frame, 0], 0))


def _shown(track: Track, cut: int, screen: float | None) -> bool:
    """Whether a change at `cut` can be seen: in full view, or before and after the screen."""
    visible = in_view(track.xy[:, 0], screen)
    if screen is None:
        return bool(visible[: cut + 2].all())
    return bool(visible[0] and visible[cut:].any() and hidden(track.xy[:, 0], screen)[cut])


def _staged(rng: Generator, material: str, shape: str, cut: int, screen: float | None) -> Track | None:
    track = throw(rng, material, shape)
    if screen is not None:
        track = _moved(track, cut, screen + rng.uniform(-0.04, 0.04))
    return track if _shown(track, cut, screen) else None


def _stage(rng: Generator, material: str, occluded: bool) -> tuple[Track, int, float | None]:
    """A throw, the frame of the cut, and the screen that hides the cut if there is one."""

    def attempt() -> tuple[Track, int, float | None] | None:
        cut, screen = int(rng.integers(5, 11)), rng.uniform(0.46, 0.54) if occluded else None
        track = _staged(rng, material, pick(rng, SHAPES), cut, screen)
        return None if track is None else (track, cut, screen)

    return until(attempt)


def permanence(rng: Generator, material: str, occluded: bool) -> Quadruplet | None:
    """Two objects against one. In the splices an object vanishes, or comes from nowhere."""
    track, cut, screen = _stage(rng, material, occluded)
    other = companion(rng, [track])
    if other is None or not in_view(other.xy[:1, 0], screen)[0]:
        return None
    absent = replace(track, shape=np.full(FRAMES, ABSENT))
    return _spliced(Shot((other, track), screen=screen), Shot((other, absent), screen=screen), cut)


def shape(rng: Generator, material: str, occluded: bool) -> Quadruplet:
    """One throw in two shapes. In the splices each turns into the other."""
    track, cut, screen = _stage(rng, material, occluded)
    other = replace(track, shape=(track.shape + rng.integers(1, len(SHAPES))) % len(SHAPES))
    return _spliced(Shot((track,), screen=screen), Shot((other,), screen=screen), cut)


def continuity(rng: Generator, material: str, occluded: bool) -> Quadruplet | None:
    """Two throws of one object. In the splices it jumps from one path to the other."""
    a, cut, screen = _stage(rng, material, occluded)
    for _ in range(12):
        if (b := _staged(rng, material, SHAPES[a.shape[0]], cut, screen)) is None:
            continue
        seen_again = [cut + int(np.argmax(in_view(track.xy[cut:, 0], screen))) for track in (a, b)]
        if np.linalg.norm(a.xy - b.xy, axis=1)[seen_again].min() > 2 * RADIUS:
            return _spliced(Shot((a,), screen=screen), Shot((b,), screen=screen), cut)
    return None


def gravity(rng: Generator, material: str, occluded: bool) -> Quadruplet | None:
    """One throw, of helium and of something heavy. In the violations the heavy one rises and the helium falls."""
    name = pick(rng, SHAPES)
    heavy = throw(rng, "rubber" if material == "helium" else material, name)
    light = simulate("helium", name, tuple(heavy.xy[0]), heavy.velocity)
    if not 0.4 < heavy.xy[0, 1] < 0.6 or abs(heavy.velocity[1]) > 0.02 or abs(light.xy[10, 0] - 0.5) > 0.5:
        return None
    swapped = replace(light, material=heavy.material), replace(heavy, material="helium")
    return (Shot((heavy,)), Shot((light,)), Shot(swapped[:1]), Shot(swapped[1:])), (1, 1)


def _rebound(rng: Generator) -> tuple[Track, Track, float, int] | None:
    """A throw of rubber that a wall turns back; the same throw with no wall; the wall; when the two part."""
    name, wall = pick(rng, SHAPES), 0.5 + pick(rng, (-1, 1)) * rng.uniform(0.2, 0.36)
    turned = throw(rng, "rubber", name, wall)
    free = simulate("rubber", name, tuple(turned.xy[0]), turned.velocity)
    parted = np.abs(turned.xy - free.xy)[:, 0]
    frame = int(np.argmax(parted > 1e-3))
    return (turned, free, wall, frame) if 3 <= frame <= 9 and parted[-1] > 0.5 else None


def solidity(rng: Generator, material: str, occluded: bool) -> Quadruplet:
    """A throw with a wall and without. In the violations it passes through the wall, or rebounds from nothing."""
    turned, free, wall, frame = until(lambda: _rebound(rng))
    return (Shot((turned,), wall), Shot((free,)), Shot((free,), wall), Shot((turned,))), (frame, frame)


def _reordered(rng: Generator, lawful: Callable[[], Shot | None]) -> Quadruplet:
    """Two clips with a lawful change, and the very same frames with four late ones moved forward to the cut.

    The first and last frames stay in place. So nothing that looks only at those two, and nothing that ignores the
    order of the frames, can tell a violation from its twin.
    """

    def attempt() -> tuple[Shot, Shot, int] | None:
        cut = int(rng.integers(2, 7))
        if (shot := lawful()) is None:
            return None
        (track,), order = shot.tracks, np.r_[:cut, _LATE : _LATE + 4, cut:_LATE, _LATE + 4]
        plain = in_view(track.xy[: cut + 1, 0], shot.screen).all()
        far = np.linalg.norm(track.xy[cut] - track.xy[_LATE]) > 2 * RADIUS
        return (shot, replace(shot, tracks=(replace(track, xy=track.xy[order]),)), cut) if plain and far else None

    (a, a_twin, a_cut), (b, b_twin, b_cut) = until(attempt), until(attempt)
    return (a, b, a_twin, b_twin), (a_cut, b_cut)


def leaving(rng: Generator, material: str, occluded: bool) -> Quadruplet:
    """An object leaves the frame. In the violations it also blinks out on its way."""

    def lawful() -> Shot:
        track = throw(rng, material, pick(rng, SHAPES))
        beyond = 0.5 + np.sign(track.velocity[0]) * (0.5 + RADIUS + rng.uniform(0.02, 0.1))
        return Shot((_moved(track, _LATE, beyond),))

    return _reordered(rng, lawful)


def hiding(rng: Generator, material: str, occluded: bool) -> Quadruplet:
    """Ice comes to rest behind the screen. In the violations it also blinks out on its way."""

    def lawful() -> Shot | None:
        track = throw(rng, "ice", pick(rng, SHAPES))
        # Rounded, since the simulator's last digits vary by release, and would change the clip's fingerprint.
        screen = round(float(track.xy[-1, 0] + rng.uniform(-0.04, 0.04)), 8)
        stays = abs(screen - 0.5) < 0.33 and hidden(track.xy[_LATE:, 0], screen).all()
        return Shot((track,), screen=screen) if stays else None

    return _reordered(rng, lawful)


def deflection(rng: Generator, material: str, occluded: bool) -> Quadruplet:
    """A wall turns an object back. In the violations it also jumps along its path."""

    def lawful() -> Shot | None:
        track, _free, wall, _frame = until(lambda: _rebound(rng))
        return Shot((track,), wall) if in_view(track.xy[:, 0]).all() else None

    return _reordered(rng, lawful)


Builder = Callable[[Generator, str, bool], Quadruplet | None]
SPLICED: dict[str, Builder] = {"permanence": permanence, "shape": shape, "continuity": continuity}
CROSSED: dict[str, Builder] = {"gravity": gravity, "solidity": solidity}
MATCHED: dict[str, Builder] = {"leaving": leaving, "hiding": hiding, "deflection": deflection}
