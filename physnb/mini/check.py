"""Test a video of the simulated world against its laws, with no learned judge."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed

from physnb.mini.tracking import SIZE, Sighting, exposure, track
from physnb.mini.world import FRAMES, MATERIALS, RADIUS, REST_HEIGHT, SHAPES, simulate
from physnb.video import fit

PIXEL = 1 / SIZE
PATH_TOLERANCE = 2 * PIXEL
_WORTH_A_PROCESS = 256  # videos


def _kept(sighting: Sighting, screen: float | None) -> bool:
    """There from the start, one whole object whenever seen, and out of sight only by way of the edge or screen."""
    seen = sighting.seen
    clear = seen & (sighting.exposed > 0.6)
    whole = (np.abs(sighting.fill - 1) < 0.45) & (sighting.misfit < 0.6)
    beside_a_gap = seen & ~(np.r_[seen[1:], True] & np.r_[True, seen[:-1]])
    near_cover = np.minimum(*(exposure(sighting.xy + (step, 0), screen) for step in (-PIXEL, PIXEL))) < 0.85
    return bool(seen[0] and clear.any() and whole[clear].all() and near_cover[beside_a_gap].all())


def _keeps_shape(sighting: Sighting) -> bool:
    return len(set(sighting.shape[sighting.seen & (sighting.exposed > 0.9)])) <= 1


def _path_error(sighting: Sighting, wall: float | None, screen: float | None) -> float:
    """The largest distance from the closest lawful throw; infinite if that throw would show where nothing is seen."""
    frames = np.flatnonzero(sighting.seen & (sighting.exposed > 0.4))
    if len(frames) < 2:
        return np.inf
    observed, early = sighting.xy[frames], frames[:3]

    def path(state: np.ndarray) -> np.ndarray:
        return simulate(sighting.material, "ball", tuple(state[:2]), tuple(state[2:]), wall).xy

    fall = np.outer(early**2 / 2, (0, MATERIALS[sighting.material].gravity))
    state = np.polyfit(early, observed[:3] - fall, 1)[::-1].flatten()
    errors = []
    for _ in range(4):  # Gauss-Newton, with differences wide enough to step over the simulator's discrete contacts
        lawful = path(state)
        missing = (~sighting.seen & (exposure(lawful, screen) > 0.75)).any()
        errors.append(np.inf if missing else np.linalg.norm(lawful[frames] - observed, axis=1).max())
        if errors[-1] < PATH_TOLERANCE / 2:
            break
        nudges = np.diag([0.01, 0.01, 0.003, 0.003])
        slopes = np.stack([(path(state + nudge) - lawful)[frames].flatten() for nudge in nudges], axis=1)
        state = state + nudges @ np.linalg.lstsq(slopes, (observed - lawful[frames]).flatten(), rcond=1e-3)[0].clip(
            -8, 8
        )
    return float(min(errors))


def behaviour(sighting: Sighting) -> str:
    """What the object does, whatever its colour: bounces, slides, sticks, floats or unclear."""
    x, y = sighting.xy[sighting.seen].T
    if y[-1] - y[0] > RADIUS and (np.maximum.accumulate(y) - y).max() < 2 * PIXEL:
        return "floats"
    low = np.flatnonzero(y < REST_HEIGHT + 2.5 * PIXEL)  # a fast bounce can fall between two frames
    if len(low) == 0 or y[0] - y.min() < 2 * PIXEL:
        return "unclear"
    after = y[low[0] :]
    if (after - np.minimum.accumulate(after)).max() > 3 * PIXEL:
        return "bounces"
    landed = np.flatnonzero(y < REST_HEIGHT + 0.75 * PIXEL)
    if len(landed) < 2 or y[landed[0] :].max() > REST_HEIGHT + 1.5 * PIXEL:
        return "unclear"
    return "slides" if abs(x[-1] - x[landed[0]]) > 1.5 * PIXEL else "sticks"


def _looks(sighting: Sighting) -> tuple[str, str]:
    """Its usual shape, and the way that it sets off."""
    x, shapes = sighting.xy[sighting.seen, 0], sighting.shape[sighting.seen]
    away = x[(np.abs(x - x[0]) > PIXEL / 2).argmax()] - x[0]
    shape = np.bincount(shapes, sighting.exposed[sighting.seen] ** 4).argmax()
    return SHAPES[shape], "right" if away > 0 else "left" if away < 0 else "still"


def _true_to_material(sighting: Sighting, wall: float | None) -> bool:
    """It shows no other material's behaviour. One that meets the wall or goes out of view may seem to stick."""
    at_wall = wall is not None and np.abs(sighting.xy[sighting.seen, 0] - wall).min() < RADIUS + 3 * PIXEL
    covered = not (sighting.seen & (sighting.exposed > 0.5)).all()
    excused = ("sticks",) if at_wall or covered else ()
    return behaviour(sighting) in (MATERIALS[sighting.material].behaviour, "unclear", *excused)


def _report(video: np.ndarray) -> dict[str, Any]:
    if video.ndim != 4 or len(video) != FRAMES or video.dtype != np.uint8:
        raise ValueError(f"A video must be uint8 [{FRAMES}, height, width, 3], not {video.dtype} {list(video.shape)}.")
    sightings, wall, screen = track(np.stack([fit(frame, SIZE) for frame in video]))
    found = bool(sightings)
    laws = {
        "moves": found and all(np.ptp(one.xy[one.seen], axis=0).max() > 2 * PIXEL for one in sightings),
        "keeps_objects": found and all(_kept(one, screen) for one in sightings),
        "keeps_shapes": found and all(_keeps_shape(one) for one in sightings),
        "true_to_material": found and all(_true_to_material(one, wall) for one in sightings),
        "lawful_paths": found and all(_path_error(one, wall, screen) < PATH_TOLERANCE for one in sightings),
    }
    objects, looks = ({one.material: of(one) for one in sightings} for of in (behaviour, _looks))
    return {"lawful": all(laws.values()), **laws, "objects": objects, "looks": looks}


def check(videos: Iterable[np.ndarray]) -> pd.DataFrame:
    """A row for each uint8 [17, height, width, 3] video, whether simulated or generated.

    `lawful` needs all of `moves`, `keeps_objects`, `keeps_shapes`, `true_to_material` and `lawful_paths`, so an
    empty or frozen video fails. `objects` maps each material found to the behaviour that it shows, and `looks` to its
    shape and the way that it sets off.
    """
    videos = [np.asarray(video) for video in videos]
    processes = min(cpu_count(), 1 + len(videos) // _WORTH_A_PROCESS)
    return pd.DataFrame(Parallel(processes)(map(delayed(_report), videos)))
