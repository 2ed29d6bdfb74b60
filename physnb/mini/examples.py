"""The clips and captions that the small models are trained on."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from physnb.mini.captions import describe
from physnb.mini.draw import draw
from physnb.mini.scenes import balanced_material, random_shot, stream

SIZE = 32
Examples = tuple[Tensor, list[tuple[str, str, str]]]


def examples(purpose: str, indices: Sequence[int], balanced: bool = False) -> Examples:
    """Plausible clips with their empty, plain and physics captions. `balanced` makes no material rare."""
    videos, captions = [], []
    for index in indices:
        rng = stream(purpose, index)
        shot = random_shot(rng, balanced_material(index) if balanced else None)
        words = describe(shot, rng)
        videos.append(draw(shot, SIZE))
        captions.append(("", words.plain, words.physics))
    return torch.from_numpy(np.stack(videos)), captions


def batches(purpose: str, indices: range, device: torch.device, balanced: bool = False) -> Iterator[Examples]:
    """`examples` in order, on `device`. A GPU leaves the processor's cores free to draw them."""
    size, workers = (16, 0) if device.type == "cpu" else (128, min(8, (os.cpu_count() or 1) // 3))
    collate = partial(examples, purpose, balanced=balanced)
    for videos, captions in DataLoader(indices, size, num_workers=workers, collate_fn=collate):  # type: ignore[arg-type,var-annotated]
        yield videos.to(device), captions
