"""PhysThinker: teach a small local model to write a teacher's captions, with a LoRA."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from peft import get_peft_model
from torch import Tensor, nn

from physnb.backbones.lora import LORA_FORMAT
from physnb.clips import Clips
from physnb.cpu import fast_kernels
from physnb.files import PathLike, replacing_folder
from physnb.lang.captions import NEGATIVE, Caption
from physnb.lang.chat import Request
from physnb.lang.frames import FRAMES, check_clips, seen
from physnb.lang.local import Local
from physnb.lang.lora import Recipe
from physnb.lang.models import CAPTIONER, given
from physnb.lang.scoring import check_order
from physnb.lang.weights import STUDENT
from physnb.lang.writing import INSTRUCTION, check_wording, questions
from physnb.mini.loop import Adapting, process


def _conversation(caption: Caption, asked: dict[str, str]) -> tuple[str, ...]:
    """The turns that `caption` or `upsample` would hold. A part that the teacher left empty is not asked."""
    answers = {name: " ".join(part) for name, part in caption.parts().items()} | {NEGATIVE: caption.negative}
    first = next(iter(asked))  # it holds the instruction
    answers[first] = answers[first] or caption.base
    return tuple(chain.from_iterable((question, answers[name]) for name, question in asked.items() if answers[name]))


class _Imitation(nn.Module):
    """The cross-entropy of one conversation's answers."""

    def __init__(self, student: Local, conversations: list[tuple[str, ...]], clips: Clips | None, frames: int) -> None:
        super().__init__()
        self.student, self.network, self.conversations = student, student.network, conversations
        self.clips, self.frames = clips, frames

    def forward(self, rows: Tensor) -> Tensor:
        row, student = int(rows), self.student
        whole = Request(self.conversations[row], None if self.clips is None else seen(self.clips, row, self.frames))
        inputs, upto = student.inputs(whole), range(1, len(whole.turns) + 1)
        texts = [student.templated(replace(whole, turns=whole.turns[:count])) for count in upto]
        if not all(map(texts[-1].startswith, texts)):
            raise ValueError(f"The chat template of {student.name} rewrites earlier turns, so it cannot be a student.")
        ends = torch.tensor([len(ids) for ids in student.tokenizer(texts, add_special_tokens=False).input_ids])
        ends += inputs.input_ids.shape[1] - ends[-1].item()  # the pictures' tokens come before the first
        answers = torch.cat([torch.arange(*span) for span in ends.view(-1, 2).tolist()]).to(inputs.input_ids.device)
        with fast_kernels():
            logits = self.network(**inputs, logits_to_keep=answers - 1, use_cache=False).logits[0]
        return nn.functional.cross_entropy(logits.float(), inputs.input_ids[0, answers])


def _attention(network: Any) -> list[str]:
    """The language model's q, k, v and o. The vision encoder is left alone, so its features can be kept."""
    inner, kinds = set(network.get_decoder().modules()), ("q_proj", "k_proj", "v_proj", "o_proj")
    return [name for name, layer in network.named_modules() if layer in inner and name.endswith(kinds)]


def distil(
    captions: Sequence[Caption],
    folder: PathLike,
    model: Any = CAPTIONER,
    *,
    clips: Clips | None = None,
    instruction: str = INSTRUCTION,
    frames: int = FRAMES,
    sentences: int = 3,
    epochs: int = 3,
    batch: int = 1,
    rank: int = 8,
    alpha: float = 32,
    lr: float = 1e-4,
    seed: int = 0,
) -> pd.DataFrame:
    """Teach `model` to write `captions`, and put the student in `folder`, which then names it in any role.

    With their `clips` it learns to be a captioner, and without them to upsample each caption's base. Use it with the
    same `instruction`, `frames` and `sentences`. It resumes, and returns its losses, as `tune` does.
    """
    check_wording(instruction, sentences)
    if not isinstance(captions, Sequence) or not captions or not all(isinstance(one, Caption) for one in captions):
        raise TypeError("captions must be a list of Caption, as caption, upsample and load_captions return.")
    if not isinstance(epochs, int) or epochs < 1:
        raise ValueError(f"epochs must be a whole number from 1, not {epochs!r}.")
    recipe, folder = Recipe(1, batch, rank, alpha, lr, seed), Path(folder).expanduser()
    recipe = replace(recipe, steps=-(-epochs * len(captions) // batch))
    if not isinstance(model := given(model), Local) or model.weights.adapter:
        raise TypeError(f"A student starts from a local chat model that has no LoRA yet, not from {model!r}.")
    if folder.exists() and not (folder.is_dir() and ((folder / STUDENT).is_file() or not any(folder.iterdir()))):
        raise FileExistsError(f"{folder} exists and holds something other than a student; choose a new name.")
    if clips is not None:
        check_order(captions, check_clips(clips, frames))
    asked = [questions(instruction, sentences, one.base if clips is None else None) for one in captions]
    conversations, student = list(map(_conversation, captions, asked)), Local(model.weights, None)
    inputs = [student.digest(), conversations, None if clips is None else [clips.digests(), frames]]
    base, device = model.weights.checkpoint, model.weights.device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        adapted = get_peft_model(student.network, recipe.config(_attention(student.network)), revision=base.revision)
        objective = _Imitation(student, conversations, clips, frames)
        log = recipe.fit(objective, len(captions), inputs, Adapting(device, 1, clip=1.0))
    if process().is_main_process:
        adapted.active_peft_config.base_model_name_or_path = base.source
        role = {"role": "upsampler"} if clips is None else {"role": "captioner", "frames": int(frames)}
        taught = {"instruction": instruction, "sentences": int(sentences), **asdict(recipe)}
        about = {"format": LORA_FORMAT, **role, **taught}
        with replacing_folder(folder) as scratch:
            adapted.save_pretrained(str(scratch), save_embedding_layers=False)
            (scratch / "README.md").unlink(missing_ok=True)  # peft's blank model card
            (scratch / STUDENT).write_text(json.dumps(about, indent=2) + "\n")
            shutil.copymode(scratch / STUDENT, scratch / "adapter_model.safetensors")  # which was for its owner alone
    process().wait_for_everyone()
    return log
