"""A classifier that says whether one text follows from another."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers

from physnb.cpu import fast_kernels
from physnb.disk import read_entry, write_entry
from physnb.files import digest
from physnb.lang.text import sentences
from physnb.lang.weights import Weights

_BATCH = 16
_LABELS = ("entailment", "contradiction", "neutral")


class Entailment:
    """A judge that reads text alone."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.name = weights, weights.checkpoint.source
        labels = {name.lower(): int(index) for index, name in weights.checkpoint.index.get("id2label", {}).items()}
        if set(labels) != set(_LABELS):
            raise ValueError(f"{self.name} is a classifier whose labels are not {', '.join(_LABELS)}.")
        self._order = [labels[name] for name in _LABELS]

    def __repr__(self) -> str:
        return f"<entailment model {self.name}>"

    def digest(self) -> str:
        return self.weights.digest

    @cached_property
    def tokenizer(self) -> Any:
        options = {"trust_remote_code": False, "split_special_tokens": True}
        return transformers.AutoTokenizer.from_pretrained(self.weights.folder, **options)

    @cached_property
    def network(self) -> Any:
        return self.weights.network(transformers.AutoModelForSequenceClassification, half=False)

    def _passages(self, premise: str, claim: str) -> list[str]:
        """The premise, in runs of whole sentences if it is too long to go with the claim. Nothing is cut off."""
        limit, passages = min(self.tokenizer.model_max_length, self.network.config.max_position_embeddings - 2), [""]

        def fits(passage: str) -> bool:
            return len(self.tokenizer(passage, claim, verbose=False).input_ids) <= limit

        for sentence in [premise] if fits(premise) else sentences(premise):
            if not fits(sentence):
                raise ValueError(f"{self.name} reads {limit} tokens, too few for {sentence[:40]!r} and {claim[:40]!r}.")
            longer = f"{passages[-1]} {sentence}".strip()
            passages[-1:] = [longer] if fits(longer) else [passages[-1], sentence]
        return passages

    @torch.no_grad()
    def _verdicts(self, pairs: Sequence[tuple[str, str]]) -> list[int]:
        """Of a premise in several passages, the one that is surest either way decides."""
        rows = [
            (index, part, claim) for index, (text, claim) in enumerate(pairs) for part in self._passages(text, claim)
        ]
        owners, premises, claims = map(list, zip(*rows, strict=True))
        inputs = self.tokenizer(premises, claims, padding=True, return_tensors="pt").to(self.weights.device)
        with fast_kernels():
            shares = self.network(**inputs).logits.softmax(1)[:, self._order].cpu().numpy()
        mine = (shares[np.equal(owners, index)] for index in range(len(pairs)))
        return [int(one[one[:, 2].argmin()].argmax()) for one in mine]

    def follows(self, pairs: Sequence[tuple[str, str]]) -> list[int]:
        """For each (premise, claim): 0 if the claim follows, 1 if it is contradicted, and 2 if neither."""
        keys = {pair: f"replies/{self.digest()}/{digest(pair)}" for pair in pairs}
        known = {pair: int(entry["verdict"][0]) for pair, key in keys.items() if (entry := read_entry(key))}
        new = sorted(keys.keys() - known.keys(), key=lambda pair: (len("".join(pair)), pair))
        for batch in (new[start : start + _BATCH] for start in range(0, len(new), _BATCH)):
            for pair, verdict in zip(batch, self._verdicts(batch), strict=True):
                write_entry(keys[pair], {"verdict": np.array([verdict])})
                known[pair] = verdict
        return [known[pair] for pair in pairs]
