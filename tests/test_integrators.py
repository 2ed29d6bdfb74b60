import numpy as np
import pytest
import torch

from physnb.integrators import CALLS, integrate

STD = 0.5


def spread(sigma):
    return ((1 - sigma) ** 2 * STD**2 + sigma**2) ** 0.5


def gaussian_field(x, sigma):
    """The exact flow of data drawn from N(0, STD^2): a point moves as x(sigma) = c spread(sigma)."""
    return x * (sigma - (1 - sigma) * STD**2) / spread(sigma) ** 2


@pytest.mark.parametrize(("start", "stop"), [(1, 0), (0, 1)], ids=["generate", "invert"])
@pytest.mark.parametrize(("integrator", "order"), [("euler", 1), ("heun", 2), ("multistep", 2)])
def test_order_of_convergence(integrator, order, start, stop):
    x, errors = torch.tensor([1.3], dtype=torch.float64), []
    for steps in (100, 200, 400):
        *_, end = integrate(gaussian_field, x, np.linspace(start, stop, steps + 1), integrator)
        errors.append(float(abs(end - x * spread(stop) / spread(start))))
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(order, abs=0.1)


def test_on_path_sees_the_states_and_not_heuns_trials():
    seen, x = [], torch.ones(1)

    def watching(x, sigma):
        seen.append(x)
        return gaussian_field(x, sigma)

    states = list(integrate(gaussian_field, x, [0, 0.3, 0.6, 1], "heun", on_path=watching))
    assert seen == [x, *states[:-1]]


def test_multistep_stays_second_order_on_an_uneven_grid():
    x, errors = torch.tensor([1.3], dtype=torch.float64), []
    for steps in (100, 200, 400):
        *_, end = integrate(gaussian_field, x, np.r_[0, np.cumsum([1, 3] * steps)] / (4 * steps), "multistep")
        errors.append(float(abs(end - x * spread(1) / spread(0))))
    assert np.log2(np.divide(errors[:-1], errors[1:])).min() > 1.9


@pytest.mark.parametrize("integrator", CALLS)
def test_a_step_costs_the_stated_calls(integrator):
    levels = []
    list(integrate(lambda x, sigma: levels.append(sigma) or x, torch.ones(1), np.linspace(0, 1, 6), integrator))
    assert len(levels) == 5 * CALLS[integrator]
