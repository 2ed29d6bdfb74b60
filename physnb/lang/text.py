"""Cut text into sentences and claims."""

import re

_CLOSERS = "\"')\u201d\u2019"
_END = rf"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!\bapprox\.)\s+|(?<=[.!?][{_CLOSERS}])\s+|(?<=\u3002)|\n"
_BULLET = r"(?m)^\s*(?:[-*\u2022#]+|\d+[.)])(?:\s+|$)"
_BOLD = r"(?<!\w)\*\*(.+?)\*\*(?!\w)"
_PREAMBLE = r"(?i)^\s*((sure|certainly|of course|okay)\s*[!.,]\s*)?(here(?:'s| is| are)\b[^:.\n]*:\s*)?"


def without_preamble(reply: str) -> str:
    """Without the "Sure! Here is the answer:" that a chat model may open with."""
    return re.sub(_PREAMBLE, "", reply, count=1)


def sentences(text: str) -> list[str]:
    """A line of a list is a sentence. The last may be unfinished."""
    parts = re.split(_END, re.sub(_BOLD, r"\1", re.sub(_BULLET, "", text)))
    return [" ".join(part.split()) for part in parts if re.search(r"\w", part)]


def finished(text: str) -> str:
    """With a full stop, if it lacks one."""
    return text if text.rstrip(_CLOSERS).endswith((".", "!", "?", "\u3002")) else f"{text.rstrip(':;,')}."


def wording(sentence: str) -> str:
    """The same for two sentences that differ only in case, spacing or punctuation."""
    return " ".join(re.findall(r"\w+", sentence.casefold()))
