"""The laws of the simulated world.

Lengths are fractions of the frame's side, with y up; time is in frames. The world has a floor and a ceiling and is
open at both sides. Objects do not spin and never touch each other.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pymunk

FRAMES = 17
FLOOR = 3 / 32
RADIUS = 4 / 32
GRAVITY = 0.02
WALL_HALF_WIDTH = 0.045
SCREEN_HALF_WIDTH = 0.19
REST_HEIGHT = FLOOR + RADIUS
SHAPES = ("ball", "ring", "cross")
ABSENT = -1

_UNITS = 1000  # pymunk's contact tolerances assume lengths of the order of pixels
_SUBSTEPS = 12


@dataclass(frozen=True)
class Material:
    colour: tuple[int, int, int]
    behaviour: str
    gravity: float = -GRAVITY
    elasticity: float = 0.0
    friction: float = 0.0
    sticky: bool = False


MATERIALS = {
    "rubber": Material((250, 80, 70), "bounces", elasticity=0.85),
    "ice": Material((70, 190, 255), "slides", friction=0.2),
    "helium": Material((90, 235, 110), "floats", gravity=0.3 * GRAVITY),
    "clay": Material((255, 210, 50), "sticks", sticky=True),
}
RARE = "clay"
COMMON = tuple(name for name in MATERIALS if name != RARE)


@dataclass(frozen=True)
class Track:
    """One object through a clip: `xy` is [frame, 2]; `shape` [frame] indexes SHAPES, or is ABSENT."""

    material: str
    xy: np.ndarray
    shape: np.ndarray
    velocity: tuple[float, float]


@dataclass(frozen=True)
class Shot:
    """Everything in one clip. `wall` and `screen` are the x of a solid wall and of an occluder in front."""

    tracks: tuple[Track, ...]
    wall: float | None = None
    screen: float | None = None


def simulate(
    material: str, shape: str, position: tuple[float, float], velocity: tuple[float, float], wall: float | None = None
) -> Track:
    """Throw one object, and follow it for FRAMES frames."""
    law = MATERIALS[material]
    space = pymunk.Space()
    space.gravity = (0, law.gravity * _UNITS)
    depth = 0.2
    solids = [((-9.0, y), (9.0, y), depth) for y in (FLOOR - depth, 1 + depth)]
    if wall is not None:
        solids.append(((wall, -1), (wall, 2), WALL_HALF_WIDTH))
    for (ax, ay), (bx, by), half_width in solids:
        ends = (ax * _UNITS, ay * _UNITS), (bx * _UNITS, by * _UNITS)
        solid = pymunk.Segment(space.static_body, *ends, half_width * _UNITS)
        solid.elasticity = solid.friction = 1.0  # pymunk multiplies the two sides, so the material decides
        space.add(solid)

    body = pymunk.Body(1.0, float("inf"))
    body.position = pymunk.Vec2d(*position) * _UNITS
    body.velocity = pymunk.Vec2d(*velocity) * _UNITS
    outline = pymunk.Circle(body, RADIUS * _UNITS)
    outline.elasticity, outline.friction = law.elasticity, law.friction
    space.add(body, outline)

    def stick(*_: object) -> None:
        space.gravity = body.velocity = (0, 0)

    if law.sticky:
        space.on_collision(post_solve=stick)
    path = [body.position]
    for _ in range(FRAMES - 1):
        for _ in range(_SUBSTEPS):
            space.step(1 / _SUBSTEPS)
        path.append(body.position)
    return Track(material, np.array(path) / _UNITS, np.full(FRAMES, SHAPES.index(shape)), velocity)


def hidden(x: np.ndarray, screen: float | None) -> np.ndarray:
    """Where an object centred at `x` is wholly behind the screen."""
    return np.zeros(len(x), bool) if screen is None else np.abs(x - screen) <= SCREEN_HALF_WIDTH - RADIUS


def in_view(x: np.ndarray, screen: float | None = None) -> np.ndarray:
    """Where an object centred at `x` is wholly visible."""
    clear = True if screen is None else np.abs(x - screen) >= SCREEN_HALF_WIDTH + RADIUS
    return (np.abs(x - 0.5) <= 0.5 - RADIUS) & clear


def apart(a: Track, b: Track) -> bool:
    """Whether two objects never touch."""
    return bool(np.linalg.norm(a.xy - b.xy, axis=1).min() > 2.1 * RADIUS)
