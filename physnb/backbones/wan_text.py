"""Wan's text: the prompt's rows from UMT5, then rows of zeros, which the transformer attends to as well."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from diffusers.pipelines.wan.pipeline_wan import prompt_clean
from torch import Tensor
from transformers import AutoTokenizer, UMT5EncoderModel
from transformers.utils import logging

from physnb.backbones.checkpoint import Checkpoint, load_network

_LARGEST_AS_STORED = 12e9  # bytes; a larger text encoder is loaded in bf16


@contextmanager
def _no_progress_bar() -> Iterator[None]:
    """transformers draws a bar as it loads, which would make a cell's output depend on the cache of prompts."""
    previous = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


@torch.no_grad()
def embed_prompts(checkpoint: Checkpoint, prompts: list[str], length: int, device: torch.device) -> list[Tensor]:
    """fp32 [length, channel] for each prompt. Weights wait on the CPU, and compute in fp32 a layer at a time."""
    tokenizer: Any = AutoTokenizer.from_pretrained(checkpoint.part("tokenizer"), trust_remote_code=False)
    tokens = [tokenizer(prompt_clean(prompt)).input_ids for prompt in prompts]
    for prompt, ids in zip(prompts, tokens, strict=True):
        if len(ids) > length:
            raise ValueError(f"The prompt {prompt[:40]!r}... has {len(ids)} tokens; this model takes {length}.")
    folder = checkpoint.part("text_encoder")
    large = sum(file.stat().st_size for file in folder.glob("*.safetensors")) > _LARGEST_AS_STORED
    with _no_progress_bar():
        encoder = load_network(UMT5EncoderModel, folder, dtype=torch.bfloat16 if large else "auto")
    stored = encoder.dtype

    def fetch(layer: Any, _: Any) -> None:
        layer.to(device, torch.float32)

    def release(layer: Any, *_: Any) -> None:
        layer.to("cpu", stored)

    for layer in (*encoder.encoder.block, encoder.encoder.final_layer_norm):
        layer.register_forward_pre_hook(fetch)
        layer.register_forward_hook(release)
    embeddings: list[Tensor] = []
    for start in range(0, len(tokens), 16):
        batch = tokenizer.pad({"input_ids": tokens[start : start + 16]}, padding_side="right", return_tensors="pt")
        words, mask = encoder.get_input_embeddings()(batch.input_ids).to(device, torch.float32), batch.attention_mask
        rows = encoder(inputs_embeds=words, attention_mask=mask.to(device)).last_hidden_state.cpu() * mask[..., None]
        embeddings += torch.nn.functional.pad(rows, (0, 0, 0, length - rows.shape[1])).unbind()
    del encoder, layer
    gc.collect()
    return embeddings


@contextmanager
def padding_counted(transformer: Any, rows: int, lengths: Tensor) -> Iterator[None]:
    """Make `rows` rows of text, the last of them padding, act as if padded to `lengths` ([clip], or one for all).

    Attention to m identical rows equals attention to one of them with log m added to its logit.
    """
    bias = torch.zeros(len(lengths), 1, 1, rows, device=lengths.device)
    bias[:, 0, 0, -1] = (lengths - rows + 1).log()

    def add_bias(_: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        video, text, _mask, positions = args
        return video, text, bias.to(text.dtype), positions

    with ExitStack() as hooks:
        for block in transformer.blocks:
            hooks.enter_context(block.attn2.register_forward_pre_hook(add_bias))
        yield
