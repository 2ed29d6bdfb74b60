"""Record what each block holds along each clip's path back to noise."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from physnb.backbones.base import Backbone, Encoder, Generator
from physnb.cache import METHOD, FeatureCache
from physnb.clips import Clips
from physnb.files import digest
from physnb.flow import check_steps, field, grid_index
from physnb.hooks import Edit, check_edits, interruptible, pooled
from physnb.integrators import check_integrator, integrate
from physnb.recorder import Recorder
from physnb.store import assembled, labelled


def along_path(
    model: Generator,
    x: Tensor,
    grid: list[float],
    points: list[int],
    text: Tensor,
    integrator: str = "euler",
    timestep: str = "source",
    edits: Sequence[Edit] = (),
    names: Sequence[str] = (),
    stepped: Callable[[float], object] = float,
    reading: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> Tensor:
    """[clip, level, block, channel] of the latents `x`. The path ends at the noisiest of `points`.

    The network's call at each of those levels runs within `reading()`.
    """
    told = dict(zip(grid, [grid[0], *grid] if timestep == "destination" else grid, strict=False))
    velocity = field(model, text, edits, names, told.__getitem__)
    sigmas, levels = grid[min(points) :][::-1], {grid[point]: torch.empty(0) for point in points}

    def recorded(x: Tensor, sigma: float) -> Tensor:
        with pooled(model.blocks) as means, reading():
            u = velocity(x, sigma)
        levels[sigma] = torch.stack([torch.cat(calls) for calls in means], dim=1)
        return u

    def recording(x: Tensor, sigma: float) -> Tensor:
        u = model.batches.halving(recorded if sigma in levels else velocity, x, sigma)
        stepped(1 / len(sigmas))
        return u

    with interruptible(model.transformer):
        for state in integrate(partial(model.batches.halving, velocity), x, sigmas, integrator, on_path=recording):
            x = state
        recording(x, sigmas[-1])  # no step starts at the last level, so its features cost one more call
    return torch.stack(list(levels.values()), dim=1)


def path_settings(
    model: Generator,
    steps: int = 100,
    integrator: str = "euler",
    prompt: str | None = None,
    edits: Sequence[Edit] = (),
    timestep: str = "source",
    grid: Sequence[float] | None = None,
) -> dict[str, Any]:
    """Everything but the clip and the level that decides a generator's features, checked."""
    if not isinstance(prompt := model.prompt if prompt is None else prompt, str):
        raise ValueError("prompt must be one string for all clips: a prompt for each could carry its label.")
    check_steps(steps)
    check_integrator(integrator)
    check_edits(model.blocks, edits)
    if timestep != "source" and (timestep, integrator) != ("destination", "euler"):
        raise ValueError(f"timestep must be 'source', or 'destination' with Euler steps, not {timestep!r}.")
    settings = model.settings() | {"method": METHOD} | ({} if timestep == "source" else {"timestep": timestep})
    levels = np.round(model.grid(steps) if grid is None else grid, 6)
    falls = len(levels) == steps + 1 and levels[0] <= 1 and levels[-1] == 0 and (np.diff(levels) < 0).all()
    if grid is not None and not falls:
        raise ValueError(f"grid must be {steps + 1} noise levels that fall from 1 or less to 0, as model.grid gives.")
    settings |= {"steps": int(steps), "grid": digest(levels.tolist()), "integrator": integrator}
    return settings | {"prompt": prompt, "edits": [edit.describe() for edit in edits]}


def _grid_points(t: float | Sequence[float] | None, steps: int) -> list[int]:
    if t is None:
        return sorted({round(steps * tenth / 10) for tenth in range(11)})
    if not (points := sorted({grid_index(float(level), steps) for level in np.ravel(t)})):
        raise ValueError("t names no level.")
    return points


def activations(
    model: Backbone,
    clips: Clips,
    steps: int = 100,
    integrator: str = "euler",
    *,
    t: float | Sequence[float] | None = None,
    prompt: str | None = None,
    edits: Sequence[Edit] = (),
    timestep: str = "source",
    grid: Sequence[float] | None = None,
    cache: bool = True,
    batch_size: int | None = None,
) -> xr.DataArray:
    """Invert each clip and return every block's mean over tokens, as fp32 [clip, t, block, channel].

    A result of over 256 MB stays on disk, and is read as it is used.

    Args:
        t: positions on the grid, 1 clean and 0 noise; by default the nearest to 0, 0.1, ..., 1. They come back in
            rising order. An encoder has the one level t = 1, and no use for `steps` or `integrator`.
        prompt: one prompt for all clips, so that it cannot carry a label; by default the model's.
        timestep: the end of each Euler step whose noise level the network is told. The paper's equation has the
            `source`; its released code has the `destination`.
        grid: noise levels to step through in place of the model's own. Another model's `grid(steps)` gives both the
            same sigma at every t.
        cache: whether to use the cache of features, which is written after every batch.
    """
    if not isinstance(model, Backbone):
        raise TypeError(f"model must come from load_backbone; it is a {type(model).__name__}.")
    if not isinstance(clips, Clips) or len(clips) == 0:
        raise ValueError("clips must be a Clips with at least one clip, from load_clips or Clips.from_arrays.")
    if batch_size is not None and batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
    settings: dict[str, Any]
    if isinstance(model, Encoder):
        if edits or prompt is not None or grid is not None or (t is not None and list(np.ravel(t)) != [1]):
            raise ValueError("An encoder takes no prompt, edits or grid, and has the one level t = 1.")
        settings, steps, points, sigmas = model.settings() | {"method": METHOD}, 1, [1], [0.0]
    else:
        assert isinstance(model, Generator)
        settings = path_settings(model, steps, integrator, prompt, edits, timestep, grid)
        path, points = model.grid(steps) if grid is None else list(map(float, grid)), _grid_points(t, steps)
        sigmas = [path[point] for point in points]

    def compute(model: Any, videos: np.ndarray, names: list[str], stepped: Callable[[float], object]) -> Tensor:
        if isinstance(model, Encoder):
            features = model.features(videos)[:, None]
            stepped(1)
            return features
        x, text = model.encode(videos), model.embed(settings["prompt"])
        return along_path(model, x, path, points, text, integrator, timestep, edits, names, stepped)

    store = FeatureCache(settings) if cache else None
    recorder = Recorder(model, clips, points, settings.get("prompt"), compute, store, batch_size or model.batch_size())
    nothing = np.broadcast_to(np.float32(0), (len(clips), len(points), len(model.blocks), model.width))
    layout = labelled(nothing, clips, [point / steps for point in points], sigmas, settings)
    with recorder.bar:
        return assembled(layout.assign_coords(fingerprint=("clip", np.array(recorder.names, object))), recorder.slab)
