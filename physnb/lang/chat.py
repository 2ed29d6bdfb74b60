"""What every language model does alike: check replies, retry, cache, and count tokens against a budget."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Condition, Event
from typing import Any

import numpy as np
from tqdm import tqdm

from physnb.disk import read_entry, write_entry
from physnb.files import digest, digest_array
from physnb.lang.text import finished, sentences, without_preamble, wording

ATTEMPTS = 3
_METHOD = 1  # part of a reply's key: raise it when the same request would get another reply
_LISTED = 20
_REFUSAL = re.compile(
    r"\W*(I'?m sorry|I am sorry|sorry,|I apologi[sz]e|as an AI|"
    r"(unfortunately, )?I( am|'m)? (cannot|can'?t|unable|won'?t)|"
    r"I (do not|don'?t) (see|have access to) (any|a|the) (video|image|frame)|"
    r"(there (is|are) )?no (video|image|frame)s? )",
    re.IGNORECASE,
)


class ReplyError(RuntimeError):
    """A model gave no usable reply."""


class BudgetError(RuntimeError):
    """A call was not made, since it could pass the model's budget."""


@dataclass(frozen=True)
class Request:
    """`turns` are the user's and the model's in turn, and `frames` come before the first.

    The reply is one of `choices` if there are any, and otherwise from one to `sentences` sentences. With `new`,
    none of those may repeat one of the turns' sentences.
    """

    turns: tuple[str, ...]
    frames: np.ndarray | None = None
    sentences: int = 1
    choices: tuple[str, ...] = ()
    new: bool = False

    def messages(self, picture: Callable[[np.ndarray], dict[str, Any]]) -> list[dict[str, Any]]:
        said: list[Any] = list(self.turns)
        if self.frames is not None:
            said[0] = [*map(picture, self.frames), {"type": "text", "text": said[0]}]
        return [{"role": ("user", "assistant")[index % 2], "content": one} for index, one in enumerate(said)]


@dataclass
class Reply:
    """As it came. `shares` are the probabilities of the request's choices, from a model that shows them."""

    text: str
    read: int
    written: int
    cut: bool = False
    refused: bool = False
    malformed: bool = False
    shares: dict[str, float] = field(default_factory=dict)


def _accepted(request: Request, reply: Reply) -> str | dict[str, float]:
    text = " ".join(reply.text.replace("\u2019", "'").split())
    if reply.malformed:
        raise ReplyError(f"the server sent no chat completion, but {text[:200]!r}. Check the url")
    if reply.refused or _REFUSAL.match(text):
        raise ReplyError(f"it refused: {text[:80]!r}")
    if request.choices:
        words = set(re.findall(r"\w+", text.lower()))
        named = [choice for choice in request.choices if choice.lower() in words]
        if reply.shares or (len(named) == 1 and re.match(rf"\W*{named[0]}\W*($|[.,:;!])", text, re.IGNORECASE)):
            return reply.shares or {choice: float(choice in named) for choice in request.choices}
        raise ReplyError(f"it answered {text[:80]!r}, and not one of {', '.join(request.choices)}")
    found = sentences(without_preamble(reply.text))
    if reply.cut and len(found) <= request.sentences:
        raise ReplyError(f"its reply was cut short: ...{text[-60:]!r}")
    if not (found and re.search(r"[^\W\d]", found[0])):
        raise ReplyError(f"its reply holds no sentence: {text[:80]!r}")
    said = {wording(one) for turn in request.turns for one in sentences(turn)} if request.new else set()
    if not (kept := [one for one in found[: request.sentences] if wording(one) not in said]):
        raise ReplyError(f"it only repeated what had been said: {text[:80]!r}")
    return " ".join(map(finished, kept))


class Language(ABC):
    """A model that can fill any role. `usage` counts its calls, and the tokens that it has read and written."""

    name: str
    concurrency = 1
    tokenizer: Any = None

    def __init__(self, budget: int | None) -> None:
        self.budget, self._held, self._lock = budget, 0, Condition()
        self.usage = Counter(calls=0, cached=0, read=0, written=0)

    @abstractmethod
    def digest(self) -> str:
        """A fingerprint of all that decides its replies."""

    @abstractmethod
    def room(self, request: Request, attempt: int) -> int:
        """The most tokens that a reply may have."""

    @abstractmethod
    def _reply(self, request: Request, attempt: int) -> Reply:
        """One call. The first attempt is greedy, where that can be asked for."""

    def __repr__(self) -> str:
        return f"<language model {self.name}>"

    @property
    def spent(self) -> int:
        return self.usage["read"] + self.usage["written"]

    @staticmethod
    def guess(request: Request) -> int:
        """A generous guess at the tokens to read."""
        pictures = 0 if request.frames is None else len(request.frames)
        return sum(len(turn.encode()) for turn in request.turns) // 2 + 800 * pictures + 50

    def _counted(self, request: Request, attempt: int) -> Reply:
        """A call in flight holds the most that it may take, so that calls at once cannot pass the budget."""
        held = self.guess(request) + self.room(request, attempt)
        with self._lock:
            while self.budget is not None and (spent := self.spent) + self._held + held > self.budget:
                if self._held:
                    self._lock.wait()
                    continue
                advice = "Finished calls are cached, so raise budget= and run again to carry on."
                used = f"{self.name} has used {spent:,} of its budget of {self.budget:,} tokens"
                raise BudgetError(f"{used}, and the next call may take {held:,}. {advice}")
            self._held += held
        reply = None
        try:
            return (reply := self._reply(request, attempt))
        finally:
            with self._lock:
                self._held -= held
                self._lock.notify_all()
                self.usage.update({"calls": 1, "read": reply.read, "written": reply.written} if reply else {})

    def _answer(self, request: Request) -> Any:
        seen = None if request.frames is None else digest_array(request.frames)
        asked = digest([_METHOD, request.turns, seen, request.sentences, request.choices, request.new])
        if entry := read_entry(key := f"replies/{self.digest()}/{asked}"):
            with self._lock:
                self.usage["cached"] += 1
            return json.loads(entry["json"].tobytes())
        for attempt in range(ATTEMPTS):
            reply = self._counted(request, attempt)
            try:
                answer = _accepted(request, reply)
            except ReplyError as error:
                fault = error
                continue
            write_entry(key, {"json": np.frombuffer(json.dumps(answer).encode(), np.uint8)})
            return answer
        raise ReplyError(f"after {ATTEMPTS} attempts, {fault}")

    def write(self, *turns: str, frames: np.ndarray | None = None, sentences: int = 1, new: bool = False) -> str:
        """The model's next turn, of up to so many whole sentences. With `new`, they are none of the turns'."""
        return self._answer(Request(turns, frames, sentences, new=new))

    def choose(self, question: str, choices: Sequence[str], frames: np.ndarray | None = None) -> dict[str, float]:
        """The probability of each one-word choice. A server shows only its answer, which gets 1."""
        return self._answer(Request((question,), frames, choices=tuple(choices)))

    def each[T, R](self, function: Callable[[T], R], items: Sequence[T], names: Sequence[str]) -> list[R]:
        """`function` of every item. Those with no usable reply are named together, once the rest are cached."""
        stopped = Event()

        def attempt(item: T) -> Any:
            try:
                return None if stopped.is_set() else function(item)
            except ReplyError as error:
                return error
            except BaseException:
                stopped.set()
                raise

        with ThreadPoolExecutor(self.concurrency) as pool:
            try:
                done = (pool.map if self.concurrency > 1 else map)(attempt, items)
                results = list(tqdm(done, self.name, len(items), leave=False, delay=2))  # type: ignore[call-overload]
            finally:
                stopped.set()
        if failed := [
            f"{name}: {one}" for name, one in zip(names, results, strict=True) if isinstance(one, ReplyError)
        ]:
            heading = f"{self.name} gave no usable reply for {len(failed)} of {len(items)}. Good replies are cached."
            raise ReplyError("\n- ".join([heading, *failed[:_LISTED]]))
        return results
