"""Hold an adapter to its stock pipeline, and to what the rest of the package takes for granted."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack
from operator import itemgetter
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from physnb.backbones.pipeline import Adapter
from physnb.clips import raise_all
from physnb.flow import field, generate, invert
from physnb.hooks import Corrupt, pooled, video_tokens
from physnb.integrators import integrate

_STEPS = 2  # in two steps, DDIM and UniPC are Euler's method too
_ROUNDING, _LOOSE = 2e-3, 0.05
_OTHER_PROMPT = "a red ball falls to the floor"
_ADVICE = {
    "shapes": "`strides` must be the VAE's, in time and in space, and `frame_step` give lengths that it keeps whole",
    "time direction": "`grid` must fall from noise at 1 to 0 through the stock levels, and `velocity` must give the "
    "network the stock timestep and text, and return d(latents)/d(sigma), which points towards noise",
    "prompts": "`_embed` must give each prompt the stock embedding, and `velocity` give each clip its own text",
    "latent scaling": "`_statistics` must be the mean and std that the stock pipeline undoes before decoding",
    "round trip": "`velocity` must be a smooth function of each clip, its level and its text, and of nothing else",
    "hooks": "`blocks` must list each block once, in the order of running. Each must give [clip, token, width] for "
    "the tokens of `token_grid`, alone or first in a tuple",
}


def _distance(found: Tensor, expected: Tensor, start: Tensor | float = 0) -> float:
    """As a share of the way from `start` to `expected`."""
    return float((found - expected).norm() / (expected - start).norm()) if found.shape == expected.shape else np.inf


def _given_to_decoder(model: Adapter, work: Any) -> Tensor:
    with patch.object(model.vae, "decode", wraps=model.vae.decode) as decode:
        work()
    return decode.call_args.args[0]


def _shape_faults(model: Adapter) -> int:
    faults = 0
    for frames in (model.frames, model.frame_step + 1):
        videos = np.zeros((1, frames, model.size, model.size, 3), np.uint8)
        latents, expected = model.encode(videos), ((frames - 1) // model.strides[0] + 1, *model.extents()[1:])
        faults += latents.shape[2:] != expected or model.decode(latents).shape != videos.shape
    return faults


def _whole_timestep(sigma: float) -> float:
    """Some stock schedulers round their timesteps down."""
    return int(1000 * sigma) / 1000


def _against_stock(model: Adapter, noise: Tensor) -> Iterator[float]:
    pipeline, order = model.stock_pipeline(), model.to_stock(torch.arange(noise.numel()).view_as(noise)).flatten()
    frames = "num_frames" if "num_frames" in inspect.signature(pipeline).parameters else "frames"
    shape = {frames: model.frames, "height": model.size, "width": model.size, "num_inference_steps": _STEPS}

    def sample(kind: str, prompt: str = model.prompt) -> Tensor:
        start = model.to_stock(noise).clone()
        try:
            return pipeline(prompt=prompt, latents=start, output_type=kind, **shape, **model.stock_options())[0]
        except (RuntimeError, TypeError, ValueError) as error:
            advice = "`to_stock` must lay latents out as it takes them, and `stock_options` give its other keywords"
            raise ValueError(f"The stock pipeline did not run ({error}). {advice}.") from error

    prompts, grid = [model.prompt, _OTHER_PROMPT], np.array(model.grid(_STEPS, noise.shape))
    stock, other = (sample("latent", prompt).flatten()[order.argsort()].view_as(noise) for prompt in prompts)
    falls = len(grid) == _STEPS + 1 and grid[0] > 0.9 and grid[-1] == 0 and (np.diff(grid) < 0).all()
    fields = (field(model, model.embed(prompts), told=told) for told in (float, _whole_timestep))
    ends = [list(integrate(one, torch.cat([noise, noise]), grid.tolist(), "euler"))[-1] for one in fields]
    error, end = min(((_distance(end[:1], stock, noise), end) for end in ends), key=itemgetter(0))
    yield error if falls else np.inf
    yield _distance(end[1:] - end[:1], other - stock) if error <= _ROUNDING else 0  # else the cause is the first's

    expected, pixels = _given_to_decoder(model, lambda: sample("np")), model.decode(stock)
    there = model.vae.encode(torch.from_numpy(pixels).to(model.device).permute(0, 4, 1, 2, 3) / 127.5 - 1)
    back = _given_to_decoder(model, lambda: model.decode(model.encode(pixels)))
    ours = _given_to_decoder(model, lambda: model.decode(stock))
    yield max(_distance(ours, expected), _distance(back, there.latent_dist.mode()))


def _round_trip(model: Adapter, noise: Tensor) -> float:
    """Over the noisier half, since a trained model's field is too sharp near the clean end for a few steps."""
    half = generate(model, noise, 20, "heun", stop=0.5)
    velocity, both = field(model, model.embed(model.prompt)), torch.cat([noise, half])
    alone = _distance(velocity(both, 0.5)[1:], velocity(half, 0.5))
    return max(alone, _distance(invert(model, half, 20, "heun", start=0.5), noise, half))


def _hook_faults(model: Adapter, noise: Tensor) -> int:
    """Blocks that run out of turn, give the wrong tokens, or whose edit fails to reach just what comes after it."""
    text, shape, seen = model.embed(model.prompt), (1, model.tokens(), model.width), []
    with ExitStack() as hooks:
        for block in model.blocks:
            hooks.enter_context(block.register_forward_hook(lambda one, _, out: seen.append((one, video_tokens(out)))))
        field(model, text)(noise, 0.5)
    alike = [part for part in model.transformer.modules() if type(part) in set(map(type, model.blocks))]
    if len(alike) > len(model.blocks):
        return len(alike) - len(model.blocks)
    if [(block, tokens.shape) for block, tokens in seen] != [(block, shape) for block in model.blocks]:
        return len(model.blocks)

    def states(*edits: Corrupt) -> list[Tensor]:
        with pooled(model.blocks) as means:
            velocity = field(model, text, edits, ["clip"])(noise, 0.5)
        return [*map(torch.cat, means), velocity]

    plain, count = states(), len(model.blocks)
    moved = {
        block: [_distance(*pair) > 1e-5 for pair in zip(states(Corrupt(block, 2)), plain, strict=True)]
        for block in (0, count // 2, count - 1)
    }
    return sum(found != [later >= block for later in range(count + 1)] for block, found in moved.items())


@torch.no_grad()
def check_backbone(model: Adapter) -> pd.DataFrame:
    """Test a generator's adapter, in fp32. Random weights and a small `frames` and `size` will do.

    Returns each check's `error` and the `limit` that it met. A failure is a ValueError that says where to look.
    """
    if not isinstance(model, Adapter):
        raise TypeError(f"check_backbone takes a generator from load_backbone; this is a {type(model).__name__}.")
    if model.dtype != torch.float32:
        raise ValueError("Rounding would hide a fault in half precision. Load the model with dtype=torch.float32.")
    noise = torch.randn(1, model.channels, *model.extents(), generator=torch.Generator().manual_seed(0))
    noise, hooked = noise.to(model.device), model.hooked()
    if shape_faults := _shape_faults(model):  # the other checks could not run
        raise ValueError(f"{type(model).__name__} fails the check of shapes: {_ADVICE['shapes']}.")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        errors = [shape_faults, *_against_stock(model, noise), _round_trip(model, noise), _hook_faults(model, noise)]
    errors[-1] += model.hooked() > hooked
    table = pd.DataFrame({"error": errors, "limit": [0, _ROUNDING, _LOOSE, _ROUNDING, _LOOSE, 0]}, list(_ADVICE))
    failed = table[~(table.error <= table.limit)]
    problems = [f"{name}: off by {error:.2g}. {_ADVICE[str(name)]}." for name, error in failed.error.items()]
    raise_all(f"{type(model).__name__} fails {len(failed)} of {len(table)} checks:", problems)
    return table
