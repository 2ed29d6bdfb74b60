"""Run a model's sampler in either direction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from physnb import cluster
from physnb.backbones.base import Generator
from physnb.hooks import Edit, check_edits, edited, interruptible
from physnb.integrators import Field, check_integrator, integrate


@runtime_checkable
class Captioned(Protocol):
    """Such as a caption of `physnb.lang`."""

    @property
    def prompt(self) -> str: ...

    @property
    def negative(self) -> str: ...


Prompt = str | Captioned | Sequence[str | Captioned] | None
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
    edits: Sequence[Edit] = (),
    names: Sequence[str] = (),
    told: Callable[[float], float] = float,
    held: bool = False,
) -> Field:
    """The model's velocity as a function of (x, sigma), run in batches.

    `text` is `model.embed` of one prompt, or of one for each clip. `names` seed each clip's noise in `edits`.
    `told` maps the true level to the one whose timestep the network is given. `held` keeps the first frame as it is.
    """
    check_edits(model.blocks, edits)

    @torch.no_grad()
    def velocity(x: Tensor, sigma: float) -> Tensor:
        parts = []
        for rows in model.split(x.shape):
            calls = [f"{name} {sigma:.6f}" for name in names[rows]]
            given = x[rows], sigma, text if len(text) == 1 else text[rows]
            with edited(model.blocks, edits, calls), model.tuned():
                parts.append(model.velocity_held(*given) if held else model.velocity_told(*given, told(sigma)))
        found = torch.cat(parts)
        if held:
            found[:, :, 0] = 0
        return found

    return velocity


def _signature(clip: Tensor) -> str:
    """A name for a clip that, unlike a hash, survives the rounding by which its latents differ from batch to batch."""
    return str([bool(clip.flatten()[offset::31].sum() > 0) for offset in range(31)])


def _words(given: Any, part: str) -> Any:
    """A caption's `part` in place of each caption."""
    if isinstance(given, list | tuple):
        return [_words(one, part) for one in given]
    return getattr(given, part) if isinstance(given, Captioned) else given


def _embedded(model: Generator, x: Tensor, given: Prompt, negative: bool) -> Tensor:
    prompt = _words(given, "prompt")
    if not (prompt is None or isinstance(prompt, str) or len(prompt) == len(x)):
        raise ValueError(f"There are {len(prompt)} prompts for {len(x)} clips.")
    return model.embed_for(model.prompt if prompt is None else prompt, x.shape, negative)


def _named(x: Tensor, edits: Sequence[Edit], names: Names) -> list[str]:
    if names is None:
        return [_signature(clip) for clip in x.cpu()] if edits else []
    if len(names) != len(x):
        raise ValueError(f"There are {len(names)} names for {len(x)} clips.")
    return list(names)


def _start(model: Generator, x: Tensor) -> Tensor:
    if not isinstance(model, Generator):
        raise TypeError(f"Sampling needs a generator, such as mini-wan; this is a {type(model).__name__}.")
    return model.as_latents(x)


def check_first_frames(model: Generator) -> None:
    if not model.takes_first_frame:
        raise ValueError(f"{type(model).__name__} makes video from text alone; LTX and Cosmos3 take a first frame.")


def _starting_from(model: Any, x: Tensor, pictures: np.ndarray) -> Tensor:
    """The VAEs are causal: the first latent frame is that of the first picture alone."""
    check_first_frames(model)
    pictures, shape = np.asarray(pictures), [len(x), *(side * model.strides[1] for side in x.shape[3:]), 3]
    if pictures.dtype != np.uint8 or list(pictures.shape) != shape:
        found = f"{pictures.dtype} {list(pictures.shape)}"
        raise ValueError(f"For this noise, first_frames must be uint8 {shape}, not {found}. Resize them to that.")
    return torch.cat([model.encode(pictures[:, None]), x[:, :, 1:]], dim=2)


def _points(steps: int, integrator: str, start: float, stop: float, direction: int) -> range:
    check_steps(steps)
    check_integrator(integrator)
    points = range(grid_index(start, steps), grid_index(stop, steps) + direction, direction)
    if not points:
        raise ValueError(f"start={start}, stop={stop} runs the wrong way: t is 1 at the clean latents and 0 at noise.")
    return points


@dataclass(frozen=True)
class _Path:
    """One run of the sampler, apart from its clips."""

    grid: list[float]
    points: range
    integrator: str
    edits: Sequence[Edit]
    callback: Callable[[Step], object] | None
    guidance: float = 1.0
    held: bool = False

    def follow(self, model: Generator, x: Tensor, texts: list[Tensor], names: list[str]) -> Tensor:
        """`texts` holds the prompt's embedding, and under guidance the negative's."""
        wanted, *unwanted = (field(model, text.to(model.device), self.edits, names, held=self.held) for text in texts)

        def velocity(x: Tensor, sigma: float) -> Tensor:
            return torch.lerp(unwanted[0](x, sigma), wanted(x, sigma), self.guidance) if unwanted else wanted(x, sigma)

        sigmas, home = [self.grid[point] for point in self.points], x.device
        states = integrate(partial(model.batches.halving, velocity), x.to(model.device), sigmas, self.integrator)
        with interruptible(model.transformer):
            for point in tqdm(self.points[1:], unit="step", delay=2, leave=False):
                x = next(states)
                if self.callback is not None:
                    self.callback(Step(point / (len(self.grid) - 1), self.grid[point], x))
        if not x.isfinite().all():
            raise FloatingPointError("The sampler reached values that are not finite. Under fp16, try bf16 or fp32.")
        return x.to(home)

    def run(self, model: Generator, x: Tensor, prompts: list[Prompt], names: Names) -> Tensor:
        """A callback sees all the clips at each step, so it keeps the run in this process."""
        check_edits(model.blocks, self.edits)
        named, texts = _named(x, self.edits, names), [_embedded(model, x, one, n > 0) for n, one in enumerate(prompts)]
        size = model.batch_size(x.shape)
        runs = [slice(start, start + size) for start in range(0, len(x), size)]
        if self.callback is not None or not cluster.spreads(model, len(runs)):
            return self.follow(model, x, texts, named)

        def part(values: Tensor, rows: slice) -> Tensor:
            return (values if len(values) == 1 else values[rows]).to("cpu", copy=True)  # a view would send them all

        jobs = [(part(x, rows), [part(text, rows) for text in texts], named[rows]) for rows in runs]
        done = dict(tqdm(cluster.each(model, self.follow, jobs), total=len(jobs), unit="batch", delay=2, leave=False))
        return torch.cat([done[index] for index in range(len(jobs))]).to(x.device)


def invert(
    model: Generator,
    latents: Tensor,
    steps: int = 100,
    integrator: str = "euler",
    *,
    start: float = 1.0,
    stop: float = 0.0,
    prompt: Prompt = None,
    edits: Sequence[Edit] = (),
    names: Names = None,
    callback: Callable[[Step], object] | None = None,
) -> Tensor:
    """Recover the noise behind `latents`, by running the sampler backwards from t = `start` to t = `stop`."""
    x, points = _start(model, latents), _points(steps, integrator, start, stop, -1)
    return _Path(model.grid(steps, x.shape), points, integrator, edits, callback).run(model, x, [prompt], names)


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
    first_frames: np.ndarray | None = None,
    edits: Sequence[Edit] = (),
    names: Names = None,
    callback: Callable[[Step], object] | None = None,
) -> Tensor:
    """Sample latents from `noise`, from t = `start` to t = `stop`.

    `prompt` and `negative` are one string or caption, or one for each clip. A caption gives its own prompt to the
    first, and its own negative to the second. At a `guidance` other than 1, the velocity is pushed away from that of
    `negative` (by default the empty prompt), at twice the cost. `names`, one for each clip, seed the noise of `edits`;
    by default a clip is known by its starting state. `first_frames`, uint8 [clip, height, width, 3], are pictures for
    the clips to start from; LTX and Cosmos3 take them.
    """
    if negative is not None and guidance == 1:
        raise ValueError("A negative prompt does nothing at guidance=1. Raise guidance, or leave the negative out.")
    x, points = _start(model, noise), _points(steps, integrator, start, stop, 1)
    x = x if first_frames is None else _starting_from(model, x, first_frames)
    path = _Path(model.grid(steps, x.shape), points, integrator, edits, callback, guidance, first_frames is not None)
    unwanted = "" if negative is None else _words(negative, "negative")
    return path.run(model, x, [prompt] if guidance == 1 else [prompt, unwanted], names)
