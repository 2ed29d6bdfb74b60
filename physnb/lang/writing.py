"""Write physics captions a field at a time, so that even a small model's have the schema."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from physnb.clips import Clips
from physnb.lang.captions import NEGATIVE, Caption, assemble
from physnb.lang.chat import Language
from physnb.lang.frames import FRAMES, OPENING, check_clips, seen
from physnb.lang.models import CAPTIONER, writer

INSTRUCTION = "Describe the physics of the scene in short sentences that each state one fact."
QUESTIONS = {
    "base": "What happens in this video?",
    "entities": "What are the objects, and what are they made of?",
    "causes": "Which force or action causes the motion?",
    "principles": "Which law of physics or property of the material is at work?",
    "evolution": "How does the scene change from the first frame to the last?",
    "effects": "What is the result at the end?",
    NEGATIVE: "Now describe a physically impossible version of this scene, as if it happened.",
}


def _counter(model: Language, limit: int | None, tokenizer: Any) -> tuple[int, Callable[[str], int]] | None:
    if limit is None and tokenizer is None:
        return None
    limit = getattr(tokenizer, "text_length", None) if limit is None else limit
    if not isinstance(limit, Integral) or limit < 1:
        raise ValueError(f"limit must be a whole number of tokens, not {limit!r}.")
    tokenizer = model.tokenizer if tokenizer is None else getattr(tokenizer, "tokenizer", tokenizer)
    if not callable(tokenizer):
        raise ValueError("To count tokens for limit=, pass the generator, its pipeline or its tokenizer as tokenizer=.")
    return int(limit), lambda text: len(tokenizer(text, verbose=False).input_ids)


def questions(instruction: str, sentences: int, prompt: str | None = None) -> dict[str, str]:
    """The user's turn for each field: of a captioner, or with a `prompt` of an upsampler."""
    length = "one full sentence" if sentences == 1 else f"at most {sentences} sentences"
    asked = {name: f"{question} Answer in {length}." for name, question in QUESTIONS.items()}
    if prompt is None:
        return asked | {"base": f"{OPENING} {instruction}\n{asked['base']}"}
    del asked["base"]
    return asked | {"entities": f"Imagine a video that shows this.\n{prompt}\n{instruction}\n{asked['entities']}"}


def _written(model: Language, asked: dict[str, str], frames: np.ndarray | None, sentences: int) -> dict[str, str]:
    """From one conversation, in which each answer sees those before it.

    The negative must be new: one that repeated the caption would push a generator away from its own prompt.
    """
    turns = list[str]()
    for name, question in asked.items():
        turns += [question, model.write(*turns, question, frames=frames, sentences=sentences, new=name == NEGATIVE)]
    return dict(zip(asked, turns[1::2], strict=True))


def check_wording(instruction: str, sentences: int) -> None:
    if not isinstance(instruction, str) or not isinstance(sentences, Integral) or sentences < 1:
        raise ValueError("instruction must be a string, and sentences a whole number from 1.")


def caption(
    clips: Clips,
    model: Any = CAPTIONER,
    *,
    instruction: str = INSTRUCTION,
    frames: int = FRAMES,
    sentences: int = 3,
    limit: int | None = None,
    tokenizer: Any = None,
) -> list[Caption]:
    """A physics caption of each clip. The model sees its frames, and neither its name nor its labels.

    Args:
        model: a hub id, a folder, or what `load_model` returns.
        sentences: the most in each of the seven fields.
        limit, tokenizer: hold `.prompt` and `.negative` to `limit` tokens of a generator, a pipeline or a tokenizer,
            by default the language model's. A generator's own limit is the default.
    """
    check_wording(instruction, sentences)
    paths, model = check_clips(clips, frames), writer(model)
    held, asked = _counter(model, limit, tokenizer), questions(instruction, sentences)

    def one(row: int) -> Caption:
        return assemble(paths[row], _written(model, asked, seen(clips, row, frames), sentences))

    return [found.within(*held) if held else found for found in model.each(one, range(len(clips)), paths)]


def upsample(
    prompts: str | Sequence[str],
    model: Any = CAPTIONER,
    *,
    instruction: str = INSTRUCTION,
    sentences: int = 3,
    limit: int | None = None,
    tokenizer: Any = None,
) -> list[Caption]:
    """For each prompt, a caption whose base is that prompt unchanged. The keywords are `caption`'s."""
    check_wording(instruction, sentences)
    prompts = [prompts] if isinstance(prompts, str) else list(prompts)
    if blank := [str(row) for row, one in enumerate(prompts) if not (isinstance(one, str) and one.strip())]:
        raise ValueError(f"Each prompt must be a string with some text. Those at {', '.join(blank[:20])} are not.")
    model = writer(model)
    held = _counter(model, limit, tokenizer)

    def one(prompt: str) -> Caption:
        fields = _written(model, questions(instruction, sentences, prompt), None, sentences)
        return assemble(prompt, {"base": prompt} | fields)

    names = [repr(prompt[:40]) for prompt in prompts]
    return [found.within(*held) if held else found for found in model.each(one, prompts, names)]
