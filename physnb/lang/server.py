"""A model behind an OpenAI-compatible server."""

import base64
import io
import os
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import openai
from PIL import Image

from physnb.files import digest
from physnb.lang.chat import Language, Reply, ReplyError, Request

_ROOM = 512  # tokens, four times as many at each further attempt: a reasoning model spends them before it answers
_OF_ONE_REQUEST = (400, 413, 422)  # any other refusal would befall every call
_RETRIES = 5  # by the client, with its own back-off, of a rate limit, a time-out or a server's error


def _picture(frame: np.ndarray) -> dict[str, Any]:
    Image.fromarray(frame).save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"},
    }


class Server(Language):
    def __init__(
        self, name: str, url: str, key_variable: str | None, budget: int | None, concurrency: int, timeout: float
    ) -> None:
        super().__init__(budget)
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError("url must be like http://localhost:8000/v1, with no key in it: see key_variable=.")
        if key_variable is None and (parts.scheme, parts.hostname) == ("https", "api.openai.com"):
            key_variable = "OPENAI_API_KEY"  # which goes to no other host unasked
        if key_variable is not None and not os.environ.get(key_variable):
            raise ValueError("key_variable must name an environment variable that is set to the server's API key.")
        self.name, self.url, self.concurrency, self._openais = (
            name,
            url.rstrip("/"),
            concurrency,
            parts.hostname == "api.openai.com",
        )
        key = os.environ[key_variable].strip() if key_variable else "no-key"
        self._client = openai.OpenAI(base_url=url, api_key=key, timeout=timeout, max_retries=_RETRIES)

    def digest(self) -> str:
        return digest([self.url, self.name])

    def room(self, request: Request, attempt: int) -> int:
        return _ROOM * 4**attempt

    def _scrubbed(self, text: object) -> str:
        """A server may repeat the key in what it says."""
        return str(text).replace(self._client.api_key, "[key]")

    def _completion(self, request: Request, attempt: int) -> Any:
        how: dict[str, Any] = {"max_tokens": self.room(request, attempt), "temperature": 0.7 if attempt else 0}
        if self._openais:  # whose reasoning models refuse both
            how = {"max_completion_tokens": how["max_tokens"]}
        messages: Any = request.messages(_picture)
        try:
            return self._client.chat.completions.create(model=self.name, messages=messages, seed=attempt, **how)
        except openai.APITimeoutError:
            raise ReplyError(f"no reply came within timeout={self._client.timeout} seconds") from None
        except openai.APIResponseValidationError as error:  # not JSON
            return getattr(error, "doc", error.body)
        except openai.APIError as error:
            if (status := getattr(error, "status_code", 0)) in _OF_ONE_REQUEST or status >= 500:
                raise ReplyError(f"the server failed: {self._scrubbed(error)[:300]}") from None
            raise ConnectionError(f"{self.url} did not serve {self.name}: {self._scrubbed(error)[:300]}") from None

    def _reply(self, request: Request, attempt: int) -> Reply:
        completion = self._completion(request, attempt)
        choice = (getattr(completion, "choices", None) or [None])[0]
        message, usage = getattr(choice, "message", None), getattr(completion, "usage", None)
        text = content if isinstance(content := getattr(message, "content", None), str) else ""
        read = getattr(usage, "prompt_tokens", None) or self.guess(request)
        written = getattr(usage, "completion_tokens", None) or len(text) // 2
        if message is None:
            return Reply(self._scrubbed(getattr(completion, "error", completion)), read, written, malformed=True)
        ended = getattr(choice, "finish_reason", None)
        refused = ended == "content_filter" or bool(getattr(message, "refusal", None))
        text = text.rpartition("</think>")[2].partition("<think>")[0]
        return Reply(self._scrubbed(text), read, written, ended == "length", refused)
