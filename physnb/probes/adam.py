"""The paper's probe: a linear layer on unstandardised features, after a fixed 50 epochs of Adam."""

import numpy as np
import torch

EPOCHS, RATE = 50, 1e-3


def adam_logits(features: np.ndarray, labels: np.ndarray, training: np.ndarray, batch: int, seed: int) -> np.ndarray:
    """[probe, clip], from a probe for each of `features` [clip, probe, channel], fitted on the mask `training`.

    The paper's layer has two logits. Adam moves them by opposite amounts, so their difference is trained here
    instead, at twice the rate.
    """
    if not np.isfinite(features).all():
        raise ValueError("The activations hold values that are not finite.")
    x, y, rows = (
        torch.from_numpy(features),
        torch.from_numpy(labels).float(),
        torch.from_numpy(np.flatnonzero(training)),
    )
    generator, (probes, width) = torch.Generator().manual_seed(seed), x.shape[1:]
    start = (2 * torch.rand(2, width + 1, generator=generator) - 1) / width**0.5  # as torch's own layer starts
    weight, bias = (start[1] - start[0])[:-1].repeat(probes, 1), (start[1] - start[0])[-1].repeat(probes)
    optimizer = torch.optim.Adam([weight, bias], 2 * RATE, fused=True)
    for _ in range(EPOCHS):
        for some in rows[torch.randperm(len(rows), generator=generator)].split(batch):
            seen = x[some]
            error = (torch.sigmoid(torch.linalg.vecdot(seen, weight) + bias) - y[some, None]) / len(some)
            weight.grad, bias.grad = (error[..., None] * seen).sum(0), error.sum(0)
            optimizer.step()
    return (torch.einsum("cpw,pw->pc", x, weight) + bias[:, None]).numpy()
