"""The baseline: the study as the authors' released code does it, written afresh on the stock eager models."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from physnb.backbones import ltx
from physnb.backbones.cogvideox import CogVideoX
from physnb.hooks import Corrupt, edited, video_tokens
from physnb.integrators import integrate
from physnb.probes.logistic import CS
from physnb.protocols import PROTOCOLS

BATCH = 16


def _stock_velocity(model: Any, x: Tensor, sigma: float, text: Tensor) -> Tensor:
    """The stock eager network, on the stock length of text."""
    text, timestep = text.expand(len(x), -1, -1), torch.full((len(x),), 1000 * sigma, device=x.device)
    if isinstance(model, CogVideoX):
        k, index = 1 / math.hypot(1 - sigma, sigma), np.interp(sigma, model.sigmas, range(len(model.sigmas)))
        v = model.transformer((k * x).transpose(1, 2).to(model.dtype), text, timestep.fill_(float(index))).sample
        return k * ((2 * sigma - 1) * k * x + v.transpose(1, 2).float())
    if isinstance(model, ltx.LTX):
        return ltx.call(model.transformer, x.to(model.dtype), timestep, text, text.any(2), model.scale).float()
    return model.transformer(x.to(model.dtype), timestep, text).sample.float()


def _captured(model: Any, network: Any, *arguments: Any) -> tuple[Any, Tensor]:
    """A call's result, and [clip, block, channel]. Every block's tokens are copied to the host and pooled there."""
    means = []

    def keep(_block: Any, _inputs: Any, output: Any) -> None:
        means.append(video_tokens(output).float().cpu().mean(1))

    with ExitStack() as hooks:
        for block in model.blocks:
            hooks.enter_context(block.register_forward_hook(keep))
        return network(*arguments), torch.stack(means, dim=1)


@torch.no_grad()
def features(model: Any, latents: Tensor, sigmas: Sequence[float], kept: Sequence[float], text: Tensor) -> Tensor:
    """[clip, level, block, channel] at the levels `kept` of an Euler path through `sigmas`, the noisiest first."""
    batches = []
    for x in latents.split(BATCH):
        levels: list[Tensor] = []
        for sigma, target in pairwise([*sigmas, sigmas[-1]]):
            if sigma in kept:
                velocity, means = _captured(model, _stock_velocity, model, x, sigma, text)
                levels.insert(0, means)
            else:
                velocity = _stock_velocity(model, x, sigma, text)
            x = x + (target - sigma) * velocity
        batches.append(torch.stack(levels, dim=1))
    return torch.cat(batches)


@torch.no_grad()
def activations(model: Any, clips: Any, steps: int) -> np.ndarray:
    """From clips to features at the eleven levels, or at an encoder's one."""

    def of_batch(videos: np.ndarray) -> Tensor:
        if not hasattr(model, "vae"):
            pixels = model._processed(videos, do_resize=False, do_center_crop=False).to(model.device, model.dtype)
            return _captured(model, model.network, pixels)[1][:, None]
        grid = model.grid(steps)
        kept = [grid[round(steps * tenth / 10)] for tenth in range(11)]
        return features(model, model.encode(videos), grid[::-1], kept, model.embed(model.prompt))

    return torch.cat([of_batch(model.read(clips[i : i + BATCH])) for i in range(0, len(clips), BATCH)]).numpy()


@torch.no_grad()
def intervened(model: Any, noise: Tensor, names: list[str], edit: Corrupt, steps: int, integrator: str) -> Tensor:
    """[clip, block, channel] at t = 0.5 of each clip regenerated under `edit`, one clip at a time."""
    grid, text, found = model.grid(steps), model.embed(model.prompt), []
    for x, name in zip(noise.split(1), names, strict=True):

        def velocity(x: Tensor, sigma: float, name: str = name) -> Tensor:
            with edited(model.blocks, [edit], [f"{name} {sigma:.6f}"]):
                return _stock_velocity(model, x, sigma, text)

        *_, latents = integrate(velocity, x, grid, integrator)
        half = grid[steps // 2 :][::-1]
        found.append(features(model, model.encode(model.decode(latents)), half, half[-1:], text)[:, 0])
    return torch.cat(found)


def _logits(x: np.ndarray, y: np.ndarray, training: np.ndarray, strengths: Sequence[float], rows: np.ndarray) -> Any:
    scaler = StandardScaler().fit(x[training])
    seen, unseen = scaler.transform(x[training]), scaler.transform(x[rows])
    probes = (LogisticRegression(alpha=1 / C, max_iter=1000).fit(seen, y[training]) for C in strengths)
    return np.stack([probe.decision_function(unseen) for probe in probes])


def accuracies(values: np.ndarray, implausible: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """[level, block, split], by `probe_grid`'s fits in a scikit-learn loop: twelve to pick C, and one more."""
    found = np.empty((*values.shape[1:3], len(splits)))
    for level, block, seed in np.ndindex(found.shape):
        x, folds, losses = values[:, level, block], splits[seed], np.zeros(len(CS))
        test = np.isin(folds, PROTOCOLS["ours"].test_folds)
        for inner in (folds == fold for fold in np.unique(folds[~test])):
            logits = _logits(x, implausible, ~test & ~inner, CS, inner)
            losses += np.logaddexp(0, logits * (1 - 2 * implausible[inner])).sum(1)
        (logits,) = _logits(x, implausible, ~test, [CS[losses.argmin()]], test)
        found[level, block, seed] = ((logits > 0) == implausible[test]).mean()
    return found
