"""mini-wan's transformer at other widths, trained on the same latents for the same steps."""

from dataclasses import asdict
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from physnb.backbones.base import Generator
from physnb.backbones.text import rows_in_use
from physnb.cpu import fast_kernels
from physnb.disk import cache_folder
from physnb.files import digest, replacing
from physnb.mini.examples import batches
from physnb.mini.loop import Budget, train
from physnb.mini.models.wan import HEAD, build_transformer, flow_loss

VALIDATION_CLIPS = 384


class _Uncaptioned(nn.Module):
    """Every clip gets the prompt that it will be probed with, so no time goes on captions."""

    def __init__(self, transformer: Any, text: Tensor) -> None:
        super().__init__()
        self.transformer, self.text, self.length = transformer, text[:, : rows_in_use(text) + 1], text.shape[1]

    def forward(self, latents: Tensor) -> Tensor:
        lengths = torch.tensor([self.length], device=latents.device)
        with fast_kernels():
            return flow_loss(self.transformer, latents, self.text.expand(len(latents), -1, -1), lengths)


def _latents(parent: Generator, purpose: str, count: int, run: str) -> Tensor:
    file = cache_folder() / "widths" / run / f"{purpose}.safetensors"
    if not file.exists():
        parts = [parent.encode(videos.numpy()) for videos, _ in batches(purpose, range(count), torch.device("cpu"))]
        with replacing(file) as scratch:
            save_file({"latents": torch.cat(parts).contiguous()}, scratch)
    return load_file(file)["latents"].to(parent.device)


def train_at_width(parent: Generator, width: int, seed: int, blocks: int, budget: Budget) -> tuple[Any, list[float]]:
    """A new transformer for `parent`'s VAE and prompt, and the last row of its log. It resumes from the cache.

    `seed` decides the initial weights, the order of the clips and their noise.
    """
    if width < HEAD or width % HEAD:
        raise ValueError(f"A width must be a multiple of {HEAD}, the size of an attention head, not {width}.")
    run = digest([parent.settings(), budget.clips])
    data, held_out = _latents(parent, "train", budget.clips, run), _latents(parent, "validation", VALIDATION_CLIPS, run)
    torch.manual_seed(seed)
    objective = _Uncaptioned(build_transformer(width, blocks), parent.embed(parent.prompt).float())
    name = f"{width}-{seed}-{digest([blocks, asdict(budget)])[:12]}.safetensors"
    checkpoint = cache_folder() / "widths" / run / name
    log = train(objective, [data], budget, checkpoint, lambda: objective(held_out).item(), seed)
    return objective.transformer.eval().requires_grad_(False), log[-1]
