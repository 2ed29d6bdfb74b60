import pytest
import torch
from torch.nn import functional

from physnb.cpu import fast_kernels


@pytest.fixture(autouse=True)
def wide(monkeypatch):
    monkeypatch.setattr(fast_kernels, "wide", torch.backends.mkldnn.is_available())


def test_training_gets_the_same_values_and_gradients():
    layer, x = torch.nn.Linear(24, 40), torch.randn(16, 7, 24)
    plain = layer(x)
    with fast_kernels():
        fast = layer(x)
    assert (type(fast.grad_fn) is not type(plain.grad_fn)) == fast_kernels.wide
    torch.testing.assert_close(fast, plain)
    gradients = [torch.autograd.grad(y.square().mean(), layer.weight)[0] for y in (fast, plain)]
    torch.testing.assert_close(*gradients)


def keys(count):
    return torch.randn(2, 3, 20, 8), torch.randn(2, 3, count, 8), torch.randn(2, 3, count, 8)


CASES = {
    "linear": lambda: functional.linear(torch.randn(4, 300, 128), torch.randn(96, 128) / 11, torch.randn(96)),
    "strided linear": lambda: functional.linear(torch.randn(4, 128, 300).mT, torch.randn(128, 96).T / 11),
    "gelu": lambda: functional.gelu(torch.tensor([-1e4, -3, -0.1, 0, 0.1, 3, 1e4]), approximate="tanh"),
    "few keys": lambda: functional.scaled_dot_product_attention(*keys(3)),
    "biased keys": lambda: functional.scaled_dot_product_attention(*keys(3), attn_mask=torch.randn(2, 1, 1, 3)),
    "masked keys": lambda: functional.scaled_dot_product_attention(*keys(3), torch.tensor([[True, False, True]])),
    "scaled keys": lambda: functional.scaled_dot_product_attention(*keys(3), scale=2.0),
}


@pytest.mark.parametrize("case", CASES)
@torch.no_grad()
def test_each_kernel_gives_torchs_own_values(case):
    torch.manual_seed(0)
    expected = CASES[case]()
    torch.manual_seed(0)
    with fast_kernels():
        found = CASES[case]()
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)
