"""Random plausible scenes. Each purpose draws from its own stream of seeds, so training never meets evaluation."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from physnb.mini.world import (
    COMMON,
    MATERIALS,
    RADIUS,
    RARE,
    REST_HEIGHT,
    SHAPES,
    WALL_HALF_WIDTH,
    Shot,
    Track,
    apart,
    in_view,
    simulate,
)

RARE_SHARE = 0.02


def stream(purpose: str, index: int, seed: int = 0) -> np.random.Generator:
    """The random numbers of one scene. It does not depend on how many scenes are drawn."""
    return np.random.default_rng([zlib.crc32(purpose.encode()), seed, index])


def pick[T](rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def until[T](attempt: Callable[[], T | None]) -> T:
    """Rejection sampling: the first attempt that is not None."""
    while (result := attempt()) is None:
        pass
    return result


def throw(rng: np.random.Generator, material: str, shape: str, wall: float | None = None) -> Track:
    """A throw that starts in view and stays in the frame long enough to show what its material does."""

    def attempt() -> Track | None:
        x = rng.uniform(RADIUS, 1 - RADIUS)
        if wall is not None and abs(x - wall) < RADIUS + WALL_HALF_WIDTH + 0.04:
            return None
        speed = rng.uniform(0.055, 0.095) if material == "ice" else rng.uniform(0.02, 0.07)
        if material == "helium":
            y, rise = rng.uniform(REST_HEIGHT + 0.02, 0.55), rng.uniform(-0.01, 0.02)
        else:
            y, rise = rng.uniform(0.3, 0.55) if material == "ice" else rng.uniform(0.45, 0.8), rng.uniform(-0.03, 0.05)
        track = simulate(material, shape, (x, y), (pick(rng, (-1, 1)) * speed, rise), wall)
        return track if np.abs(track.xy[:11, 0] - 0.5).max() < 0.5 else None

    return until(attempt)


def companion(rng: np.random.Generator, tracks: Sequence[Track], wall: float | None = None) -> Track | None:
    """A second object, of another common material, that touches none of `tracks`; None if none is found."""
    material = pick(rng, [name for name in COMMON if name != tracks[0].material])
    for _ in range(8):
        other = throw(rng, material, pick(rng, SHAPES), wall)
        if all(apart(other, track) for track in tracks):
            return other
    return None


def random_shot(rng: np.random.Generator, material: str | None = None) -> Shot:
    """A scene as the models are trained on: one or two objects, and at times a wall or a screen."""
    name = material or (RARE if rng.random() < RARE_SHARE else pick(rng, COMMON))
    prop, pair = rng.choice(["none", "wall", "screen"], p=[0.5, 0.2, 0.3]), rng.random() < 0.25

    def attempt() -> Shot | None:
        wall = 0.5 + pick(rng, (-1, 1)) * rng.uniform(0.2, 0.42) if prop == "wall" else None
        screen = rng.uniform(0.17, 0.83) if prop == "screen" else None
        tracks = [throw(rng, name, pick(rng, SHAPES), wall)]
        if pair:
            if (other := companion(rng, tracks, wall)) is None:
                return None
            tracks.append(other)
        starts_in_view = all(in_view(track.xy[:1, 0], screen)[0] for track in tracks)
        return Shot(tuple(tracks), wall, screen) if starts_in_view else None

    return until(attempt)


def balanced_material(index: int) -> str:
    """The materials in turn, the rare one as often as any other."""
    return list(MATERIALS)[index % len(MATERIALS)]
