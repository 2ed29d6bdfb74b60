"""The baseline: inversion as the authors' released code does it, written afresh."""

from __future__ import annotations

import math
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from physnb.backbones import ltx
from physnb.backbones.cogvideox import CogVideoX
from physnb.hooks import video_tokens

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


@torch.no_grad()
def features(model: Any, latents: Tensor, sigmas: list[float], text: Tensor) -> Tensor:
    """[clip, block, channel] at the last of `sigmas`. Every block's tokens are copied to the host and pooled there."""
    batches, means = [], []

    def keep(_block: Any, _inputs: Any, output: Any) -> None:
        means.append(video_tokens(output).float().cpu().mean(1))

    for x in latents.split(BATCH):
        for sigma, target in pairwise(sigmas):
            x = x + (target - sigma) * _stock_velocity(model, x, sigma, text)
        with ExitStack() as hooks:
            for block in model.blocks:
                hooks.enter_context(block.register_forward_hook(keep))
            _stock_velocity(model, x, sigmas[-1], text)
        batches.append(torch.stack(means, dim=1))
        means.clear()
    return torch.cat(batches)
