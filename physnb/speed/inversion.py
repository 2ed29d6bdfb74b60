"""Inversion with capture at full size, against the authors' recipe and the device's rate for matrix products."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

import physnb
from physnb.cpu import fast_kernels
from physnb.record import along_path
from physnb.speed import full_size, recipe
from physnb.speed.timing import in_turns, rows, timed

STEPS = 100
_CPU_TOKENS = 768  # from here on, a larger batch makes a CPU no faster
_UNCOUNTED = {  # by torch's counter
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: sdpa_flop_count(q, k, v)
}


def _product_rate(model: Any, repeats: int) -> pd.Series:
    """Operations a second of one large linear layer, by the fastest kernel that we have."""
    side = 8192 if model.device.type == "cuda" else 2048
    x = torch.randn(side, side, device=model.device, dtype=model.dtype)
    with fast_kernels():
        seconds, _ = in_turns({"product": partial(torch.nn.functional.linear, x, x)}, 5 * repeats)
    return 2 * side**3 / seconds["product"].nsmallest(repeats).reset_index(drop=True)


def measure(model: Any, case: str, repeats: int) -> pd.DataFrame:
    """A run is the start of an inversion, its last call recorded: ten calls on a GPU, and one on a CPU."""
    cuda = model.device.type == "cuda"
    clips, calls = (recipe.BATCH, 10) if cuda else (min(recipe.BATCH, -(-_CPU_TOKENS // model.tokens())), 1)
    latents = torch.randn(clips, model.channels, *model.extents(), device=model.device)
    grid, text = model.grid(STEPS), model.embed(model.prompt)
    sigmas = grid[::-1][:calls]

    def ours() -> Tensor:
        return along_path(model, latents, grid, [STEPS + 1 - calls], text)

    def stock_products() -> Tensor:
        with patch.object(fast_kernels, "wide", False):
            return ours()

    def eager() -> Tensor:
        with torch.compiler.set_stance("force_eager"):
            return ours()

    arms = {"recipe": lambda: recipe.features(model, latents, sigmas, sigmas[-1:], text), "physnb": ours}
    arms |= {"physnb with torch's own products": stock_products} if fast_kernels.wide and not cuda else {}
    arms |= {"physnb, not compiled": eager} if model.compiled.forwards else {}
    first, _ = timed(ours)
    with torch.compiler.set_stance("force_eager"), FlopCounterMode(display=False, custom_mapping=_UNCOUNTED) as counter:
        stock_products()
    seconds, results = in_turns(arms, repeats)
    seconds["ceiling"] = counter.get_total_flops() / _product_rate(model, repeats)
    extra = pd.DataFrame({"physnb": [max(0, first - seconds["physnb"].median())]})
    start = rows("first run's extra, with any compiling", case, extra).assign(speedup=float("nan"))
    return pd.concat([rows("inversion of a clip", case, seconds * STEPS / calls / clips, results), start])


def at_full_size(name: str, repeats: int, compile: bool | None = None) -> pd.DataFrame:
    """The paper's shape on a GPU, and 17 frames on a CPU."""
    with tempfile.TemporaryDirectory() as folder:
        written = full_size.write_folder(name, Path(folder))
        model = physnb.load_backbone(written, frames=None if torch.cuda.is_available() else 17, compile=compile)
        return measure(model, f"{name}, {model.frames} frames", repeats)
