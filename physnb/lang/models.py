"""Load the model that fills a role."""

from __future__ import annotations

import os
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

from physnb.files import PathLike
from physnb.lang.chat import Language

if TYPE_CHECKING:
    import torch

CAPTIONER = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
JUDGE = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
SERVER_BUDGET = 2_000_000


def load_model(
    name: PathLike = CAPTIONER,
    *,
    url: str | None = None,
    key_variable: str | None = None,
    budget: int | None = None,
    concurrency: int = 8,
    timeout: float = 120,
    device: str | torch.device | None = None,
    revision: str | None = None,
) -> Any:
    """A chat model or an entailment model by hub id or folder, or with `url` a model on an OpenAI-compatible server.

    Args:
        key_variable: the environment variable that holds the server's API key. By default none is sent, except
            OPENAI_API_KEY to api.openai.com.
        budget: the most tokens that this object may read and write; by default two million on a server.
        concurrency, timeout: a server's calls at once, and the seconds to wait for each.
        device, revision: of a local model, as for `load_backbone`.
    """
    for option, value in {"budget": 1 if budget is None else budget, "concurrency": concurrency}.items():
        if not isinstance(value, Integral) or value < 1:
            raise ValueError(f"{option} must be a whole number from 1, not {value!r}.")
    if url is not None:
        from physnb.lang.server import Server

        return Server(str(name), url, key_variable, budget or SERVER_BUDGET, concurrency, timeout)
    from physnb.lang import entailment, local, weights

    found = weights.Weights(name, device, revision)
    classifies = any(one.endswith("SequenceClassification") for one in found.checkpoint.index.get("architectures", []))
    return entailment.Entailment(found) if classifies else local.Local(found, budget)


@lru_cache(maxsize=2)
def _of_the_hub(name: str) -> Any:
    return load_model(name)


def given(model: Any) -> Any:
    """A model, from itself or its name. A hub's stays loaded for the next call; a folder's may have changed."""
    if not isinstance(model, str | os.PathLike):
        return model
    return load_model(model) if os.path.exists(os.path.expanduser(model)) else _of_the_hub(str(model))


def writer(model: Any) -> Language:
    if not isinstance(model := given(model), Language):
        raise TypeError(f"This role needs a chat model, by name or from physnb.lang.load_model, not {model!r}.")
    return model
