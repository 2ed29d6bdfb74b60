"""Integrate dx/dsigma = field(x, sigma) along a grid. A falling grid generates; a rising one inverts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from torch import Tensor

Field = Callable[[Tensor, float], Tensor]


def euler(field: Field, x: Tensor, u: Tensor, sigma: float, target: float) -> Tensor:
    """First order. `u` is the velocity where the step starts, so inversion needs no implicit solve."""
    return x + (target - sigma) * u


def heun(field: Field, x: Tensor, u: Tensor, sigma: float, target: float) -> Tensor:
    """Second order: the mean of the velocities at both ends of an Euler step, for a second call."""
    return x + (target - sigma) * (u + field(euler(field, x, u, sigma, target), target)) / 2


INTEGRATORS = {"euler": euler, "heun": heun}


def check_integrator(name: str) -> None:
    if name not in INTEGRATORS:
        raise ValueError(f"integrator must be one of {', '.join(INTEGRATORS)}, not {name!r}.")


def integrate(
    field: Field, x: Tensor, sigmas: Sequence[float], integrator: str, on_path: Field | None = None
) -> Iterator[Tensor]:
    """Yield the state at each of sigmas[1:].

    `on_path` stands in for `field` at the states on the path, as against the trial states in between.
    """
    check_integrator(integrator)
    for sigma, target in pairwise(sigmas):
        x = INTEGRATORS[integrator](field, x, (on_path or field)(x, sigma), sigma, target)
        yield x
