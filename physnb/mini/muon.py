"""The Muon optimiser (Jordan et al., 2024), in fp32: torch's own computes in bf16, which most CPUs emulate."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of each of [matrix, row, column] towards 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised per weight matrix and scaled so that AdamW's learning rates apply."""

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.95) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if "average" not in self.state[weight]:
                    self.state[weight]["average"] = torch.zeros_like(weight)
                by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                gradients, averages = [w.grad for w in weights], [self.state[w]["average"] for w in weights]
                torch._foreach_lerp_(averages, gradients, 1 - group["momentum"])
                directions = torch.stack(gradients).lerp(torch.stack(averages), group["momentum"]).flatten(2)
                updates = orthogonalize(directions).reshape(-1, *shape).unbind()
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(weights, updates, alpha=group["lr"] * 0.2 * max(directions.shape[1:]) ** 0.5)
