"""Time inversion with capture against the authors' recipe, in turns, and print a CSV.

Each run is the first 10 calls of a 100-step inversion with the last one recorded, which is the paper's share of
recorded calls. Ten times its time is given as the time of a clip.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import physnb
from physnb.record import along_path
from physnb.speed import full_size, recipe

STEPS, CALLS, REPEATS = 100, 10, 3


def timed(work: Callable[[], Tensor]) -> tuple[float, Tensor]:
    """Moving the result to the host waits for the device."""
    started = time.perf_counter()
    result = work().cpu()
    return time.perf_counter() - started, result


def measure(model: Any, clips: int, repeats: int = REPEATS) -> dict[str, Any]:
    latents = torch.randn(clips, model.channels, *model.extents(), device=model.device)
    grid, text = model.grid(STEPS), model.embed(model.prompt)
    arms = {
        "physnb": lambda: along_path(model, latents, grid, [STEPS + 1 - CALLS], text)[:, 0],
        "recipe": lambda: recipe.features(model, latents, grid[::-1][:CALLS], text),
    }
    first, ours = timed(arms["physnb"])
    recipe.features(model, latents[:1], grid[-1:], text)
    seconds: dict[str, list[float]] = {arm: [] for arm in arms}
    for _ in range(repeats):
        for arm, work in arms.items():
            elapsed, features = timed(work)
            seconds[arm].append(elapsed)
    row: dict[str, Any] = {"frames": model.frames, "clips": clips, "first_run_extra": first - min(seconds["physnb"])}
    for arm, values in seconds.items():
        low, median, high = np.quantile(values, [0, 0.5, 1]) * STEPS / CALLS / clips
        row |= {arm: median, f"{arm}_low": low, f"{arm}_high": high}
    difference = float((ours - features).norm() / features.norm())
    return row | {"speedup": row["recipe"] / row["physnb"], "feature_difference": difference}


def main(names: list[str], compile: bool = False) -> pd.DataFrame:
    """The paper's shape on a GPU; one clip of 17 frames on a CPU."""
    cuda, rows = torch.cuda.is_available(), []
    hardware = torch.cuda.get_device_name() if cuda else f"CPU, {torch.get_num_threads()} threads"
    if unknown := [name for name in names if name not in full_size.NAMES]:
        raise ValueError(f"There is no benchmark of {', '.join(unknown)}; choose from {', '.join(full_size.NAMES)}.")
    for name in names or full_size.NAMES:
        with tempfile.TemporaryDirectory() as folder:
            written = full_size.write_folder(name, Path(folder))
            model = physnb.load_backbone(written, frames=None if cuda else 17, compile=compile)
            about = {"backbone": name, "hardware": hardware, "torch": torch.__version__, "compiled": compile}
            rows.append(about | measure(model, recipe.BATCH if cuda else 1))
            del model
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m physnb.speed", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(full_size.NAMES)}; by default all")
    parser.add_argument("--compile", action="store_true", help="run our arm's blocks under torch.compile")
    main(**vars(parser.parse_args())).round(4).to_csv(sys.stdout, index=False)
