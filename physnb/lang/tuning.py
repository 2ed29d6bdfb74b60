"""Tune a generator on captioned clips, with a LoRA on its attention's q, k, v and o."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from peft import get_peft_model_state_dict
from safetensors.torch import save
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from tqdm import tqdm

from physnb.backbones.base import Generator
from physnb.backbones.lora import LORA_FORMAT, lora_record
from physnb.backbones.shortcuts import wrapped
from physnb.clips import Clips
from physnb.cpu import fast_kernels
from physnb.disk import read_entry, write_entry
from physnb.files import PathLike, digest, replacing
from physnb.hooks import interruptible
from physnb.lang.captions import Caption
from physnb.lang.lora import Recipe
from physnb.lang.scoring import check_order
from physnb.mini.loop import Adapting, process
from physnb.mini.models.base import Denoising

TEXT_DROPOUT, CLIP = 0.1, 0.1
RECOMPUTED_FROM = 1024  # the width from which a block's states are computed twice, and not held for the backward pass
_EMBEDDED_AT_ONCE = 256


class _Latents:
    """Each clip's latents, encoded once and then read from the cache, so that a training set need not fit in memory."""

    def __init__(self, model: Generator, clips: Clips) -> None:
        self.model, self.clips, folder = model, clips, digest(model.vae_latents.settings())
        self.keys = [f"latents/{folder}/{name}" for name in clips.digests()]

    def __getitem__(self, rows: Sequence[int]) -> Tensor:
        entries = {row: read_entry(self.keys[row]) for row in rows}
        if new := [row for row, entry in entries.items() if not entry]:
            for row, latents in zip(new, self.model.encode(self.model.read(self.clips[new])).cpu(), strict=True):
                entries[row] = {"latents": latents.numpy()}
                write_entry(self.keys[row], entries[row])
        return torch.from_numpy(np.stack([entries[row]["latents"] for row in rows]))


class _FlowMatching(nn.Module):
    """Noise levels are spread as the sampler's own grid spreads them."""

    def __init__(self, model: Generator, latents: _Latents, texts: list[str]) -> None:
        super().__init__()
        self.transformer, self.model, self.latents, self.texts = model.transformer, model, latents, texts
        self.grid = model.grid(100)

    def forward(self, rows: Tensor) -> Tensor:
        clean = self.latents[rows.tolist()].to(self.model.device)
        text = self.model.embed(["" if torch.rand(()) < TEXT_DROPOUT else self.texts[row] for row in rows.tolist()])
        sigma = np.interp(Denoising.levels(clean).cpu(), np.linspace(0, 1, len(self.grid)), self.grid)
        noise, share = torch.randn_like(clean), torch.from_numpy(sigma).to(clean).view(-1, 1, 1, 1, 1)
        with nullcontext() if self.transformer.is_gradient_checkpointing else fast_kernels():
            return nn.functional.mse_loss(self.model.velocity(clean.lerp(noise, share), sigma, text), noise - clean)


def _recomputed(block: Any, *arguments: Any) -> Any:
    """The second pass comes after `velocity` has taken its attention processors off, so they are put back for it."""
    block = getattr(block, "__self__", block)  # Cosmos3 hands over a block's __call__
    processors = {layer: layer.processor for layer in block.modules() if hasattr(layer, "processor")}

    def run(*arguments: Any) -> Any:
        held = iter(processors.values())
        with wrapped(processors, lambda _: next(held)):
            return block(*arguments)

    return checkpoint(run, *arguments, use_reentrant=False)


@contextmanager
def _adapted(model: Generator, recipe: Recipe) -> Iterator[None]:
    """The model has a LoRA to train inside this context, and is afterwards as it was."""
    transformer = model.transformer
    with ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng([model.device] if model.device.type == "cuda" else []))
        undo.callback(transformer.unload_lora)
        transformer.add_adapter(recipe.config(model.lora_targets))
        if model.width >= RECOMPUTED_FROM:
            undo.callback(transformer.disable_gradient_checkpointing)
            transformer.enable_gradient_checkpointing(_recomputed)
        yield


def _ours(path: Path) -> bool:
    try:
        return lora_record(path) is not None
    except ValueError, OSError:
        return False


def _save(model: Generator, recipe: Recipe, path: Path) -> None:
    """alpha / rank is multiplied in, so that a loader needs nothing but the matrices."""
    weights = {
        f"transformer.{name}": (weight * (recipe.alpha / recipe.rank if "lora_B" in name else 1)).cpu().contiguous()
        for name, weight in get_peft_model_state_dict(model.transformer, save_embedding_layers=False).items()
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(weights, {"physnb_lora": json.dumps({"format": LORA_FORMAT, **asdict(recipe)})}))


def _texts(clips: Clips, captions: Sequence[Caption | str] | None) -> list[str]:
    if not isinstance(clips, Clips) or len(clips) == 0:
        raise ValueError("clips must be a Clips with at least one clip, from load_clips or Clips.from_arrays.")
    if isinstance(captions, str) or (captions is None and "caption" not in clips.table):
        raise ValueError("Give captions, a list with one for each clip, or clips whose table has a `caption` column.")
    if captions is None and (bare := clips.table.path[clips.table.caption.isna()].tolist()):
        raise ValueError(f"{len(bare)} clips have no caption, such as {bare[0]}.")
    check_order(given := list(clips.table.caption if captions is None else captions), clips.table.path.tolist())
    if wrong := clips.table.path[clips.table.plausible.isin([False])].tolist():
        advice = "A model would learn what they show, so leave them out."
        raise ValueError(f"{len(wrong)} clips are labelled implausible, such as {wrong[0]}. {advice}")
    return [one.prompt if isinstance(one, Caption) else one for one in given]


def tune(
    model: Generator,
    clips: Clips,
    path: PathLike,
    captions: Sequence[Caption | str] | None = None,
    *,
    steps: int = 300,
    batch: int = 16,
    rank: int = 16,
    alpha: float = 32,
    lr: float = 5e-4,
    seed: int = 0,
) -> pd.DataFrame:
    """Train a LoRA and write it to `path`, a safetensors file for `load_backbone(lora=)` or `load_lora_weights`.

    The model itself is left as it was. The same call resumes a stopped run, and under `accelerate launch` its
    processes share the work. Returns the loss at each checkpoint.

    Args:
        captions: one for each clip; by default the `caption` column of their table. A `Caption` gives its base and
            its reasoning, and never its negative.
        batch: clips in a step, over all processes. A device takes as many at once as suit it.
    """
    recipe, path = Recipe(steps, batch, rank, alpha, lr, seed), Path(path).expanduser()
    if not isinstance(model, Generator) or getattr(model.transformer, "peft_config", None):
        raise ValueError("Tuning needs a generator from physnb.load_backbone, loaded without a LoRA.")
    if path.suffix != ".safetensors" or (path.exists() and not _ours(path)):
        raise ValueError(f"{path} must end in .safetensors, and be new or an earlier result of tune.")
    texts, state, size = _texts(clips, captions), process(), model.batch_size()
    path.parent.mkdir(parents=True, exist_ok=True)
    mine = range(state.process_index, len(clips), state.num_processes)
    clips[list(mine)].check()
    for start in range(0, len(mine), _EMBEDDED_AT_ONCE):
        model.embed(["", *(texts[row] for row in mine[start : start + _EMBEDDED_AT_ONCE])])
    latents = _Latents(model, clips)
    for start in tqdm(range(0, len(mine), size), "Encoding", unit="batch", delay=2, leave=False):
        latents[mine[start : start + size]]
    state.wait_for_everyone()
    inputs, adapting = [model.settings(), latents.keys, texts], Adapting(model.device, size, CLIP)
    with interruptible(model.transformer), _adapted(model, recipe):
        log = recipe.fit(_FlowMatching(model, latents, texts), len(clips), inputs, adapting)
        if state.is_main_process:
            _save(model, recipe, path)
    state.wait_for_everyone()
    return log
