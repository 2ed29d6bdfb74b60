"""Draw a shot at any size, anti-aliased by signed distances."""

from __future__ import annotations

import numpy as np

from physnb.mini.world import ABSENT, FLOOR, FRAMES, MATERIALS, RADIUS, SCREEN_HALF_WIDTH, WALL_HALF_WIDTH, Shot

SKY_TOP, SKY_BOTTOM, GROUND = (18, 22, 46), (40, 46, 80), (74, 70, 88)
WALL, SCREEN = (215, 212, 220), (112, 84, 160)


def _axes(size: int) -> tuple[np.ndarray, np.ndarray]:
    """World coordinates of the pixel centres: x as a row, y as a column."""
    centres = (np.arange(size, dtype=np.float32) + 0.5) / size
    return centres[None, :], 1 - centres[:, None]


def _coverage(distance: np.ndarray, size: int) -> np.ndarray:
    return np.clip(0.5 - distance * size, 0, 1)


def _paint(image: np.ndarray, coverage: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    return image + coverage[..., None] * (np.array(colour, np.float32) - image)


def backdrop(size: int) -> np.ndarray:
    """The empty world, float [height, width, 3] in 0 to 255."""
    _, y = _axes(size)
    sky = _paint(np.full((size, size, 3), SKY_BOTTOM, np.float32), y, SKY_TOP)
    return _paint(sky, _coverage(y - FLOOR, size), GROUND)


def silhouette(xy: np.ndarray, shape: np.ndarray, size: int) -> np.ndarray:
    """The share of each pixel that an object covers, [frame, height, width]."""
    x, y = _axes(size)
    centre = xy.astype(np.float32)[:, :, None, None]
    dx, dy = np.abs(x - centre[:, 0]), np.abs(y - centre[:, 1])
    r = np.sqrt(dx * dx + dy * dy)
    ball = r - RADIUS
    outlines = [ball, np.maximum(ball, 0.58 * RADIUS - r), np.maximum(ball, np.minimum(dx, dy) - 0.3 * RADIUS)]
    shape = shape[:, None, None]
    return _coverage(np.choose(np.maximum(shape, 0), outlines), size) * (shape != ABSENT)


def draw(shot: Shot, size: int = 32) -> np.ndarray:
    """The clip, uint8 [frame, size, size, 3]."""
    x, y = _axes(size)

    def panel(centre: float, half_width: float) -> np.ndarray:
        return _coverage(np.maximum(np.abs(x - np.float32(centre)) - half_width, FLOOR - y), size)

    video = backdrop(size)
    if shot.wall is not None:
        video = _paint(video, panel(shot.wall, WALL_HALF_WIDTH), WALL)
    for track in shot.tracks:
        video = _paint(video, silhouette(track.xy, track.shape, size), MATERIALS[track.material].colour)
    if shot.screen is not None:
        video = _paint(video, panel(shot.screen, SCREEN_HALF_WIDTH), SCREEN)
    return np.broadcast_to(video, (FRAMES, size, size, 3)).round().astype(np.uint8)
