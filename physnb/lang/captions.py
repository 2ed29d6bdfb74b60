"""A physics caption: its schema, the strings that a pipeline takes, and its file."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints

from physnb.files import PathLike
from physnb.lang.lines import read_lines, write_lines
from physnb.lang.text import finished, sentences, wording

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Reasoning(Schema):
    """Short sentences of one fact each. A part is empty if it only repeated another, or had to give way to a limit."""

    entities: tuple[Text, ...]
    causes: tuple[Text, ...]
    principles: tuple[Text, ...]
    evolution: tuple[Text, ...]
    effects: tuple[Text, ...]


class Caption(Schema):
    """`source` is the clip's path, or the prompt that was upsampled."""

    format: Literal[1] = 1
    source: str = ""
    base: Text
    physics_reasoning: Reasoning
    physics_negative_prompt: Text

    def parts(self) -> dict[str, list[str]]:
        """The sentences of the prompt, by field."""
        return {"base": sentences(self.base)} | {name: list(part) for name, part in self.physics_reasoning}

    @property
    def reasoning(self) -> str:
        return " ".join(sentence for _, part in self.physics_reasoning for sentence in part)

    @property
    def prompt(self) -> str:
        return f"{finished(self.base)} {self.reasoning}" if self.reasoning else self.base

    @property
    def negative(self) -> str:
        return self.physics_negative_prompt

    def within(self, limit: int, count: Callable[[str], int]) -> Caption:
        """With as few whole sentences dropped as brings `count` of its prompt and of its negative down to `limit`.

        The longest part of the reasoning gives way first, from its end. The base is never cut.
        """
        parts, negative = {name: list(part) for name, part in self.physics_reasoning}, sentences(self.negative)
        while count(" ".join(negative)) > limit and len(negative) > 1:
            negative.pop()
        for name, text in {"base description": self.base, "negative's first sentence": " ".join(negative)}.items():
            if count(text) > limit:
                raise ValueError(f"The {name} alone has {count(text)} tokens, over the limit of {limit}: {text[:60]!r}")
        held = self if count(self.negative) <= limit else self.model_copy(update={NEGATIVE: " ".join(negative)})
        while count(held.prompt) > limit:
            max(parts.values(), key=len).pop()
            held = held.model_copy(update={"physics_reasoning": Reasoning.model_validate(parts)})
        return held


NEGATIVE = "physics_negative_prompt"
_AS_IT_SHOULD_BE = re.compile(r"(in reality|in real life|in the real world|normally|realistically)\b", re.IGNORECASE)


def assemble(source: str, fields: dict[str, str]) -> Caption:
    """From each field's text. A sentence of the reasoning that was said before is left out.

    So is a negative's account of what would really happen, which guidance would otherwise push away from.
    """
    said, reasoning = set(map(wording, sentences(fields["base"]))), dict[str, list[str]]()
    for name in Reasoning.model_fields:
        reasoning[name] = []
        for sentence in sentences(fields[name]):
            reasoning[name] += [] if wording(sentence) in said else [sentence]
            said.add(wording(sentence))
    wrong = list(takewhile(lambda one: not _AS_IT_SHOULD_BE.match(one), sentences(fields[NEGATIVE])))
    fields = fields | {NEGATIVE: " ".join(wrong) or fields[NEGATIVE]}
    return Caption.model_validate(
        {"source": source, "base": fields["base"], "physics_reasoning": reasoning, NEGATIVE: fields[NEGATIVE]}
    )


def save_captions(captions: Sequence[Caption], path: PathLike) -> None:
    """Write JSON Lines, a caption to a line."""
    if not isinstance(captions, Sequence) or not all(isinstance(one, Caption) for one in captions):
        raise TypeError("save_captions takes a list of Caption, and then a path.")
    write_lines(path, captions)


def load_captions(path: PathLike) -> list[Caption]:
    return read_lines(path, Caption)
