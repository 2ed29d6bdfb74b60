"""Many logistic regressions on one matrix, solved together.

Each is scikit-learn's `StandardScaler` then `LogisticRegression` on its own rows. Standardising a column is the
same as scaling its penalty by its variance, so all the fits can share the matrix, and every step is a few large
matrix products. The steps are conjugate gradients, preconditioned by the matrix's own spectrum.
"""

import numpy as np
import torch
from torch import Tensor

from physnb.cpu import linear

CS = (0.01, 0.1, 1.0, 10.0)
_MAX_STEPS = 2000


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.vecdot(a, b)[:, None]


def _left(done: Tensor, *parts: Tensor) -> list[Tensor]:
    rows = (~done).nonzero()[:, 0]
    return [part.index_select(0, rows) for part in parts]


def _principal(x: Tensor) -> tuple[Tensor, Tensor]:
    """The squared singular values, and the principal axes, each as long as its singular value."""
    wide = len(x) < x.shape[1]
    spectrum, vectors = torch.linalg.eigh(x @ x.T if wide else x.T @ x)
    spectrum = spectrum.clamp(min=0)
    return spectrum.float(), (vectors.T @ x if wide else (vectors * spectrum.sqrt()).T).float().contiguous()


class Regressions:
    """Fits of `labels` [clip] on subsets of the rows of `features` [clip, channel]."""

    def __init__(self, features: np.ndarray, labels: np.ndarray) -> None:
        if not np.isfinite(features).all():
            raise ValueError("The activations hold values that are not finite.")
        raw = torch.from_numpy(np.array(features, np.float64))
        self.mean = raw.mean(0)
        varies = (raw != raw[0]).any(0)
        self.scale = torch.where(varies, raw.sub_(self.mean).square().mean(0).sqrt(), torch.inf)
        self.exact = raw.div_(self.scale)
        self.spectrum, self.axes = _principal(self.exact)
        self.x, self.squares = self.exact.float(), self.exact.square()
        self.y = torch.from_numpy(np.array(labels, np.float32))

    def logits(self, weight: Tensor, bias: Tensor) -> Tensor:
        """[fit, clip], on all the rows."""
        return linear(weight, self.x) + bias

    def in_raw_units(self, weight: Tensor, bias: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Weights and biases that apply to the features as they were given."""
        raw = weight / self.scale
        return raw.numpy(), (bias[:, 0] - raw @ self.mean).numpy()

    @torch.inference_mode()
    def fit(
        self,
        rows: np.ndarray,
        C: np.ndarray,
        start: tuple[Tensor, Tensor] | None = None,
        tolerance: float = 1e-6,
        labels: np.ndarray | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Weights [fit, channel] and biases [fit, 1], for the masks `rows` [fit, clip] and the strengths `C` [fit].

        A fit stops when the loss that it has left to lose, per clip, is estimated to be under `tolerance`.
        `labels` [fit, clip] gives each fit its own.
        """
        y = self.y.expand(rows.shape) if labels is None else torch.from_numpy(labels.astype(np.float32))
        mask = torch.from_numpy(rows.astype(np.float64))
        count = mask.sum(1, keepdim=True)
        variance = mask @ self.squares / count - (mask @ self.exact / count).square()
        free = (variance > 1e-10).float()  # a column that is constant on a fit's rows keeps weight 0
        mask, count, strength = mask.float(), count.float(), torch.tensor(1 / C, dtype=torch.float32)[:, None]
        penalty = strength * variance.float()
        weight, bias = (torch.zeros_like(free), torch.zeros_like(count)) if start is None else map(torch.clone, start)

        # Only the fits still running are kept in these, and `active` says which they are.
        active, w, b, z = torch.arange(len(mask)), weight.clone(), bias.clone(), self.logits(weight, bias)
        dw, db, old_w, old_b, old_size = *(torch.zeros_like(a) for a in (w, b, w, b)), torch.ones_like(b)
        for _ in range(_MAX_STEPS):
            p = torch.sigmoid(z)
            residual, curvature = (p - y) * mask, torch.addcmul(p, p, p, value=-1) * mask
            gw, gb = linear(residual, self.x.T).addcmul_(penalty, w).mul_(free), residual.sum(1, keepdim=True)
            total = curvature.sum(1, keepdim=True) + 1e-6
            along = linear(gw, self.axes) / (self.spectrum + strength * len(self.x) / total)
            sw, sb = (gw - linear(along, self.axes.T)).mul_(free).div_(strength), gb / total
            size = _dot(gw, sw) + gb * sb

            done = (size < tolerance * count)[:, 0]
            if done.sum() * 4 >= len(done):
                weight[active[done]], bias[active[done]] = w[done], b[done]
                if done.all():
                    return weight, bias
                active, mask, count, y = _left(done, active, mask, count, y)
                strength, penalty, free = _left(done, strength, penalty, free)
                w, b, z, dw, db, old_w, old_b, old_size = _left(done, w, b, z, dw, db, old_w, old_b, old_size)
                curvature, gw, gb, sw, sb, size = _left(done, curvature, gw, gb, sw, sb, size)

            beta = ((size - _dot(gw, old_w) - gb * old_b) / old_size).clamp(min=0)  # Polak-Ribiere
            dw, db, old_w, old_b, old_size = beta * dw - sw, beta * db - sb, sw, sb, size + 1e-30
            dz = self.logits(dw, db)
            bend = _dot(curvature * dz, dz) + _dot(penalty * dw, dw) + 1e-30
            step = -(_dot(gw, dw) + gb * db) / bend  # Newton's, along this direction
            step = step / (1 + (step * dz * mask).abs().amax(1, keepdim=True) / 8)  # curvature holds only nearby
            w, b, z = torch.addcmul(w, step, dw), torch.addcmul(b, step, db), torch.addcmul(z, step, dz)
        raise FloatingPointError(f"A probe did not converge in {_MAX_STEPS} steps.")

    def cross_validate(self, held_out: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """The mean log-loss [split, C] over the folds `held_out` [split, fold, clip], each fitted on the others.

        `labels` [split, clip] gives each split its own.
        """
        labels = None if labels is None else np.repeat(labels, held_out.shape[1], axis=0)
        signs = 1 - 2 * (self.y if labels is None else torch.from_numpy(labels.astype(np.float32)))
        rows = (held_out.any(1, keepdims=True) & ~held_out).reshape(-1, held_out.shape[2])
        fits, losses = None, []
        for C in CS:
            fits = self.fit(rows, np.full(len(rows), C), fits, tolerance=1e-4, labels=labels)
            loss = torch.nn.functional.softplus(self.logits(*fits) * signs).numpy().reshape(held_out.shape)
            losses.append((loss * held_out).sum((1, 2)) / held_out.sum((1, 2)))
        return np.stack(losses, axis=1)
