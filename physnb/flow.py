"""Run a model's sampler in either direction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral

import torch
from torch import Tensor
from tqdm import tqdm

from physnb.backbones.base import Generator
from physnb.hooks import Corrupt, check_edits, edited
from physnb.integrators import Field, check_integrator, integrate

Prompt = str | Sequence[str] | None
Names = Sequence[str] | None
MAX_STEPS = 10_000


@dataclass(frozen=True)
class Step:
    """What a callback gets after each step: the state of all clips, at grid position `t` and noise level `sigma`."""

    t: float
    sigma: float
    x: Tensor


def check_steps(steps: int) -> None:
    if not isinstance(steps, Integral) or not 1 <= steps <= MAX_STEPS:
        raise ValueError(f"steps must be a whole number from 1 to {MAX_STEPS}, not {steps!r}.")


def grid_index(t: float, steps: int) -> int:
    """The number of steps from pure noise to `t`, which must lie on the grid."""
    if not (0 <= t <= 1 and abs(t * steps - round(t * steps)) < 1e-4):
        raise ValueError(f"t = {t} is not on the grid of {steps} steps: use a multiple of 1/{steps} from 0 to 1.")
    return round(t * steps)


def field(
    model: Generator,
    text: Tensor,
    edits: Sequence[Corrupt] = (),
    names: Sequence[str] = (),
    told: Callable[[float], float] = float,
) -> Field:
    """The model's velocity as a function of (x, sigma), run in batches.

    `text` is `model.embed` of one prompt, or of one for each clip. `names` seed each clip's noise in `edits`.
    `told` maps the true level to the one whose timestep the network is given.
    """
    check_edits(model.blocks, edits)

    @torch.no_grad()
    def velocity(x: Tensor, sigma: float) -> Tensor:
        size, parts = model.batch_size(x.shape), []
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            calls = [f"{name} {sigma:.6f}" for name in names[rows]]
            with edited(model.blocks, edits, calls), model.tuned():
                parts.append(model.velocity_told(x[rows], sigma, text if len(text) == 1 else text[rows], told(sigma)))
        return torch.cat(parts)

    return velocity


def _signature(clip: Tensor) -> str:
    """A name for a clip that, unlike a hash, survives the rounding by which its latents differ from batch to batch."""
    return str([bool(clip.flatten()[offset::31].sum() > 0) for offset in range(31)])


def _prompted(model: Generator, x: Tensor, prompt: Prompt, edits: Sequence[Corrupt], names: Names) -> Field:
    for what, given in (("prompts", prompt), ("names", names)):
        if not (given is None or isinstance(given, str) or len(given) == len(x)):
            raise ValueError(f"There are {len(given)} {what} for {len(x)} clips.")
    if names is None:
        names = [_signature(clip) for clip in x.cpu()] if edits else []
    return field(model, model.embed(model.prompt if prompt is None else prompt), edits, list(names))


def _start(model: Generator, x: Tensor) -> Tensor:
    if not isinstance(model, Generator):
        raise TypeError(f"Sampling needs a generator, such as mini-wan; this is a {type(model).__name__}.")
    return model.as_latents(x)


def _points(steps: int, integrator: str, start: float, stop: float, direction: int) -> range:
    check_steps(steps)
    check_integrator(integrator)
    points = range(grid_index(start, steps), grid_index(stop, steps) + direction, direction)
    if not points:
        raise ValueError(f"start={start}, stop={stop} runs the wrong way: t is 1 at the clean latents and 0 at noise.")
    return points


def _run(
    velocity: Field,
    x: Tensor,
    grid: list[float],
    points: range,
    integrator: str,
    callback: Callable[[Step], object] | None,
) -> Tensor:
    states = integrate(velocity, x, [grid[point] for point in points], integrator)
    for point in tqdm(points[1:], unit="step", delay=2, leave=False):
        x = next(states)
        if callback is not None:
            callback(Step(point / (len(grid) - 1), grid[point], x))
    if not x.isfinite().all():
        raise FloatingPointError("The sampler reached values that are not finite. Under fp16, try bf16 or fp32.")
    return x


def invert(
    model: Generator,
    latents: Tensor,
    steps: int = 100,
    integrator: str = "euler",
    *,
    start: float = 1.0,
    stop: float = 0.0,
    prompt: Prompt = None,
    edits: Sequence[Corrupt] = (),
    names: Names = None,
    callback: Callable[[Step], object] | None = None,
) -> Tensor:
    """Recover the noise behind `latents`, by running the sampler backwards from t = `start` to t = `stop`."""
    x, points = _start(model, latents), _points(steps, integrator, start, stop, -1)
    return _run(_prompted(model, x, prompt, edits, names), x, model.grid(steps, x.shape), points, integrator, callback)


def generate(
    model: Generator,
    noise: Tensor,
    steps: int = 100,
    integrator: str = "euler",
    *,
    start: float = 0.0,
    stop: float = 1.0,
    prompt: Prompt = None,
    negative: Prompt = None,
    guidance: float = 1.0,
    edits: Sequence[Corrupt] = (),
    names: Names = None,
    callback: Callable[[Step], object] | None = None,
) -> Tensor:
    """Sample latents from `noise`, from t = `start` to t = `stop`.

    `prompt` and `negative` are one string, or one for each clip. At a `guidance` other than 1, the velocity is pushed
    away from that of `negative` (by default the empty prompt), at twice the cost. `names`, one for each clip, seed
    the noise of `edits`; by default a clip is known by its starting state.
    """
    if negative is not None and guidance == 1:
        raise ValueError("A negative prompt does nothing at guidance=1. Raise guidance, or leave the negative out.")
    x, points = _start(model, noise), _points(steps, integrator, start, stop, 1)
    velocity = wanted = _prompted(model, x, prompt, edits, names)
    if guidance != 1:
        unwanted = _prompted(model, x, "" if negative is None else negative, edits, names)

        def velocity(x: Tensor, sigma: float) -> Tensor:
            return torch.lerp(unwanted(x, sigma), wanted(x, sigma), guidance)

    return _run(velocity, x, model.grid(steps, x.shape), points, integrator, callback)
