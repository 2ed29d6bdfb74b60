import torch

from physnb.cpu import fast_kernels


def test_fast_kernels_gives_the_same_values_and_gradients(monkeypatch):
    monkeypatch.setattr(fast_kernels, "pays", True)
    layer, x = torch.nn.Linear(24, 40), torch.randn(16, 7, 24)
    plain = layer(x)
    with fast_kernels():
        fast = layer(x)
    assert type(fast.grad_fn) is not type(plain.grad_fn)
    torch.testing.assert_close(fast, plain)
    gradients = [torch.autograd.grad(y.square().mean(), layer.weight)[0] for y in (fast, plain)]
    torch.testing.assert_close(*gradients)
