"""Find the objects in a video of the simulated world, from its pixels alone."""

from dataclasses import dataclass

import numpy as np

from physnb.mini.draw import SCREEN, WALL, draw, silhouette
from physnb.mini.world import MATERIALS, SCREEN_HALF_WIDTH, SHAPES, WALL_HALF_WIDTH, Shot

SIZE = 32
MIN_AREA = 10  # pixels of colour that count as a sighting; the smallest object has 34
_CENTRES = (np.arange(SIZE) + 0.5) / SIZE


@dataclass(frozen=True)
class Sighting:
    """One material through a video. Each array is [frame, ...], and means nothing where `seen` is false.

    `fill` is the area found over the area that the object should show there; `misfit` is the share of that area
    by which its picture differs from the closest shape's; `exposed` is the share of it that nothing covers.
    """

    material: str
    seen: np.ndarray
    xy: np.ndarray
    shape: np.ndarray
    fill: np.ndarray
    misfit: np.ndarray
    exposed: np.ndarray


def _panel(video: np.ndarray, colour: tuple[int, int, int], half_width: float) -> float | None:
    """The x of a wall or screen: where the columns keep its colour."""
    sky = np.median(draw(Shot(()), SIZE)[0], axis=(0, 1))
    columns, direction = np.median(video, axis=(0, 1)) - sky, np.subtract(colour, sky)
    share = columns @ direction / (direction @ direction)
    share = np.where(np.linalg.norm(columns - share[:, None] * direction, axis=1) < 18, share, 0).clip(0, 1)
    if share.max() < 0.6:
        return None
    candidates = np.linspace(0, 1, 257)
    models = np.clip(0.5 - (np.abs(_CENTRES - candidates[:, None]) - half_width) * SIZE, 0, 1)
    return float(candidates[np.square(models - share).sum(1).argmin()])


def uncovered(screen: float | None) -> np.ndarray:
    """The share of each column of pixels that the screen leaves free."""
    return (
        np.ones(SIZE) if screen is None else np.clip(0.5 + (np.abs(_CENTRES - screen) - SCREEN_HALF_WIDTH) * SIZE, 0, 1)
    )


def exposure(xy: np.ndarray, screen: float | None) -> np.ndarray:
    """The share of a ball at each of `xy` that is in the frame and not behind the screen."""
    ball = np.zeros(len(xy), int)
    whole = silhouette(np.full((1, 2), 0.5), ball[:1], SIZE).sum()
    return (silhouette(xy, ball, SIZE) * uncovered(screen)).sum((1, 2)) / whole


def _centroid(coverage: np.ndarray) -> np.ndarray:
    moments = np.stack([coverage.sum(1) @ _CENTRES, coverage.sum(2) @ (1 - _CENTRES)], axis=1)
    return moments / (coverage.sum((1, 2))[:, None] + 1e-9)


def _follow(material: str, coverage: np.ndarray, screen: float | None) -> Sighting:
    """Slide each shape until the centroid of its visible part lies on that of the colour found."""
    frames, target, fits = np.arange(len(coverage)), _centroid(coverage), []
    for shape in range(len(SHAPES)):
        xy = target.copy()
        for _ in range(6):
            model = silhouette(xy, np.full(len(xy), shape), SIZE) * uncovered(screen)
            xy += (target - _centroid(model)).clip(-0.04, 0.04)
        fits.append((xy, model.sum((1, 2)) + 1e-9, np.square(model - coverage).sum((1, 2))))
    places, areas, errors = map(np.array, zip(*fits, strict=True))
    best, found = errors.argmin(0), coverage.sum((1, 2))
    xy, area = places[best, frames], areas[best, frames]
    return Sighting(
        material, found >= MIN_AREA, xy, best, found / area, errors[best, frames] / area, exposure(xy, screen)
    )


def track(video: np.ndarray) -> tuple[list[Sighting], float | None, float | None]:
    """The objects, wall and screen of a uint8 [frame, 32, 32, 3] video. Materials are told apart by colour."""
    wall, screen = _panel(video, WALL, WALL_HALF_WIDTH), _panel(video, SCREEN, SCREEN_HALF_WIDTH)
    empty = draw(Shot((), wall, screen), SIZE)[0].astype(np.float32)
    colours = np.array([law.colour for law in MATERIALS.values()] + [WALL, SCREEN], np.float32)
    change, directions = video - empty, colours[:, None, None] - empty
    along = np.einsum("fyxc,myxc->mfyx", change, directions)
    length = np.square(directions).sum(-1)[:, None] + 1
    share = (along / length).clip(0, 1)
    closest = (share * (2 * along - share * length)).argmax(0)  # the colour that explains most of the change
    sightings = []
    for index, material in enumerate(MATERIALS):
        coverage = share[index] * (closest == index) * (share[index] > 0.15)
        if (coverage.sum((1, 2)) >= MIN_AREA).any():
            sightings.append(_follow(material, coverage, screen))
    return sightings, wall, screen
