"""Integrate dx/dsigma = field(x, sigma) along a grid. A falling grid generates; a rising one inverts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # every stage's launcher imports this module, and torch would cost each two seconds
    from torch import Tensor

Field = Callable[["Tensor", float], "Tensor"]
CALLS = {"euler": 1, "heun": 2, "multistep": 1}  # of the network, in one step


def check_integrator(name: str) -> None:
    if name not in CALLS:
        raise ValueError(f"integrator must be one of {', '.join(CALLS)}, not {name!r}.")


def integrate(
    field: Field, x: Tensor, sigmas: Sequence[float], integrator: str, on_path: Field | None = None
) -> Iterator[Tensor]:
    """Yield the state at each of sigmas[1:].

    Euler's method is first order. It takes the velocity where a step starts, so inversion needs no implicit solve.
    The other two are second order. Heun's averages that velocity with the one where an Euler step would end. The
    multistep method (Adams-Bashforth) extrapolates it to the middle of the step from the step before, for no call.

    `on_path` stands in for `field` at the states on the path, as against the trial states in between.
    """
    check_integrator(integrator)
    before = None
    for sigma, target in pairwise(sigmas):
        step = target - sigma
        slope = u = (on_path or field)(x, sigma)
        if integrator == "heun":
            slope = (u + field(x + step * u, target)) / 2
        elif integrator == "multistep" and before is not None:
            slope = u + (u - before[0]) * (step / 2 / before[1])
        x, before = x + step * slope, (u, step) if step else before
        yield x
