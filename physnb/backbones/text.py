"""Embed prompts with a pipeline's T5, which is larger than the rest of the model and needed once."""

import gc
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer

from physnb.backbones.checkpoint import Checkpoint, load_network

_LARGEST_AS_STORED = 12e9  # bytes; a larger text encoder is loaded in bf16
MAX_LENGTHS = 16  # the longest prompt, in multiples of the text length


def load_tokenizer(checkpoint: Checkpoint, part: str = "tokenizer") -> Any:
    return AutoTokenizer.from_pretrained(checkpoint.part(part), trust_remote_code=False)


def window_starts(count: int, length: int) -> list[int]:
    """Windows overlap by three eighths, as Physis-Lang's 192 of 512. The last is whole, and ends with the prompt."""
    return [*range(0, count - length, length - length * 3 // 8), max(0, count - length)]


def _joined(windows: list[Tensor], starts: list[int]) -> Tensor:
    """[row, channel], where a row that several windows hold is their mean."""
    length = len(windows[0])
    total, held = torch.zeros(starts[-1] + length, windows[0].shape[1]), torch.zeros(starts[-1] + length, 1)
    for start, rows in zip(starts, windows, strict=True):
        total[start : start + length] += rows
        held[start : start + length] += 1
    return total / held


@torch.no_grad()
def embed_prompts(
    kind: Any, checkpoint: Checkpoint, prompts: list[str], length: int, device: torch.device, masked: bool, zeroed: bool
) -> list[Tensor]:
    """fp32 [row, channel] for each prompt. Weights wait on the CPU, and compute in fp32 a layer at a time.

    `masked` hides the padding from the text encoder, and `zeroed` sets its rows to zero afterwards. Such a model takes
    any number of rows, so a prompt of over `length` tokens gets a row for each, from overlapping windows.
    """
    tokenizer, limit = load_tokenizer(checkpoint), length * (MAX_LENGTHS if zeroed else 1)
    whole = [tokenizer(prompt, verbose=False).input_ids for prompt in prompts]
    for prompt, ids in zip(prompts, whole, strict=True):
        if len(ids) > limit:
            advice = "Shorten it; physnb.lang's captions take tokenizer= for that."
            raise ValueError(f"The prompt {prompt[:40]!r}... has {len(ids)} tokens; this model takes {limit}. {advice}")
    starts = [window_starts(len(ids), length) for ids in whole]
    tokens = [ids[start : start + length] for ids, own in zip(whole, starts, strict=True) for start in own]
    folder = checkpoint.part("text_encoder")
    large = sum(file.stat().st_size for file in folder.glob("*.safetensors")) > _LARGEST_AS_STORED
    encoder = load_network(kind, folder, dtype=torch.bfloat16 if large else "auto")
    stored = encoder.dtype

    def fetch(layer: Any, _: Any) -> None:
        layer.to(device, torch.float32)

    def release(layer: Any, *_: Any) -> None:
        layer.to("cpu", stored)

    for layer in (*encoder.encoder.block, encoder.encoder.final_layer_norm):
        layer.register_forward_pre_hook(fetch)
        layer.register_forward_hook(release)
    padding = {"padding": "longest"} if masked else {"padding": "max_length", "max_length": length}
    embeddings: list[Tensor] = []
    for start in range(0, len(tokens), 16):
        ids = {"input_ids": tokens[start : start + 16]}
        batch = tokenizer.pad(ids, padding_side="right", return_tensors="pt", **padding)
        words, mask = encoder.get_input_embeddings()(batch.input_ids).to(device, torch.float32), batch.attention_mask
        rows = encoder(inputs_embeds=words, attention_mask=mask.to(device) if masked else None).last_hidden_state.cpu()
        rows = rows * mask[..., None] if zeroed else rows
        embeddings += torch.nn.functional.pad(rows, (0, 0, 0, length - rows.shape[1])).unbind()
    del encoder, layer
    gc.collect()
    windows = iter(embeddings)
    return [_joined([next(windows) for _ in own], own) for own in starts]


def rows_in_use(text: Tensor) -> int:
    """How many rows of [prompt, row, channel] come before those that are zero for every prompt."""
    return int(text.any(2).any(0).nonzero().max()) + 1
