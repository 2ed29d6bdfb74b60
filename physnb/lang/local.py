"""A transformers model in this process, whose decoding is held to the form that was asked for."""

import copy
import re
from functools import cached_property, wraps
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor

from physnb.cpu import fast_kernels
from physnb.files import digest_array
from physnb.lang.chat import Language, Reply, Request
from physnb.lang.text import sentences, without_preamble
from physnb.lang.weights import Weights

_SENTENCE = 64  # tokens, doubled at each further attempt
_COPIED = 5  # tokens in a row that a new sentence may not take from the conversation
_FRAMES_KEPT = 256  # whose features are held, since evolution and training see each video many times


class Local(Language):
    def __init__(self, weights: Weights, budget: int | None) -> None:
        super().__init__(budget)
        self.weights, self.name = weights, str(weights.adapter or weights.checkpoint.source)
        self.sees = "vision_config" in weights.checkpoint.index
        self._seen: dict[str, Any] = {}
        self._video, self._videos_kept = "", 0
        self._last: tuple[str, Tensor, Any] | None = None

    def digest(self) -> str:
        return self.weights.digest

    def room(self, request: Request, attempt: int) -> int:
        return 1 if request.choices else _SENTENCE * request.sentences * 2**attempt

    @cached_property
    def processor(self) -> Any:
        kind = transformers.AutoProcessor if self.sees else transformers.AutoTokenizer
        processor = kind.from_pretrained(self.weights.folder, trust_remote_code=False)
        if not processor.chat_template:
            raise ValueError(f"{self.name} has no chat template. Choose an instruction-tuned model.")
        if self.sees and hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False  # or each frame would cost 17
        return processor

    @property
    def tokenizer(self) -> Any:  # type: ignore[override]
        return getattr(self.processor, "tokenizer", self.processor)

    @cached_property
    def network(self) -> Any:
        kind = transformers.AutoModelForImageTextToText if self.sees else transformers.AutoModelForCausalLM
        network = self.weights.network(kind, half=True)
        if stock := getattr(network.base_model, "get_image_features", None):

            @wraps(stock)  # `generate` reads its signature
            def remembered(*arguments: Any, **options: Any) -> Any:
                self._seen[self._video] = self._seen.pop(self._video, None) or stock(*arguments, **options)
                while len(self._seen) > self._videos_kept:
                    del self._seen[next(iter(self._seen))]
                return copy.copy(self._seen[self._video])

            network.base_model.get_image_features = remembered
        return network

    @cached_property
    def _markers(self) -> re.Pattern[str]:
        added = {*map(str, self.tokenizer.added_tokens_decoder.values()), *self.tokenizer.all_special_tokens}
        return re.compile("|".join(re.escape(token) for token in added if len(token.strip()) > 1) or "(?!)")

    def templated(self, request: Request) -> str:
        """Text that spells a control token is broken by a space, so that it stays text."""
        if request.frames is not None and not self.sees:
            raise ValueError(f"{self.name} reads only text. This role needs a model that sees video.")
        turns = tuple(self._markers.sub(lambda found: f"{found[0][0]} {found[0][1:]}", one) for one in request.turns)
        messages = Request(turns, request.frames).messages(lambda _: {"type": "image"})
        return self.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=len(turns) % 2 == 1)

    def inputs(self, request: Request) -> Any:
        """For the network's next call."""
        text = self.templated(request)
        self._video = "" if request.frames is None else digest_array(request.frames)
        self._videos_kept = _FRAMES_KEPT // (1 if request.frames is None else len(request.frames))
        pictures = {} if request.frames is None else {"images": [Image.fromarray(one) for one in request.frames]}
        inputs = self.processor(text=text, **pictures, add_special_tokens=False, return_tensors="pt")
        context = getattr(self.network.config.get_text_config(), "max_position_embeddings", np.inf)
        if (count := inputs.input_ids.shape[1]) + self.room(request, 0) > context:
            raise ValueError(
                f"A request of {count:,} tokens leaves no room for a reply in the {context:,} of {self.name}."
            )
        return inputs.to(self.weights.device)

    def _resumed(self, inputs: Any) -> dict[str, Any]:
        """The inputs, with the keys and values of as much of the last call as this one repeats."""
        last, self._last, ids = self._last, None, inputs.input_ids[0]
        if last is None or last[0] != self._video:
            return dict(inputs)
        _, before, cache = last
        length = min(len(ids) - 1, cache.get_seq_length())
        shared = int((ids[:length] == before[:length]).cumprod(0).sum())
        unseen = (ids[shared:] == getattr(self.network.config, "image_token_id", -1)).any()
        if not shared or unseen or not all(type(layer) is transformers.DynamicLayer for layer in cache.layers):
            return dict(inputs)
        if extra := cache.get_seq_length() - shared:
            cache.crop(-extra)
        return {"input_ids": inputs.input_ids, "attention_mask": inputs.attention_mask, "cache": cache}

    def _first_tokens(self, choice: str) -> list[int]:
        spelt = {before + word for before in ("", " ") for word in (choice, choice.lower())}
        firsts = {self.tokenizer.encode(word, add_special_tokens=False)[0] for word in spelt}
        return [token for token in firsts if self.tokenizer.decode(token).strip()]

    def _reply(self, request: Request, attempt: int) -> Reply:
        inputs, room = self.inputs(request), self.room(request, attempt)
        read = inputs.input_ids.shape[1]

        def said(ids: Tensor) -> str:
            return self.tokenizer.decode(ids[0, read:], skip_special_tokens=True)

        def enough(ids: Tensor, *_: Any, **__: Any) -> Tensor:
            return torch.tensor([len(sentences(without_preamble(said(ids)))) > request.sentences], device=ids.device)

        how: dict[str, Any] = {"do_sample": True, "temperature": 0.7} if attempt else {"do_sample": False}
        how |= {"max_new_tokens": room, "min_new_tokens": min(room, 3), "output_logits": bool(request.choices)}
        how |= {"no_repeat_ngram_size": _COPIED} if request.new else {}
        with torch.random.fork_rng(), torch.no_grad(), fast_kernels():
            torch.manual_seed(attempt)
            done = self.network.generate(
                **self._resumed(inputs), **how, stopping_criteria=[enough], return_dict_in_generate=True
            )
        self._last, written = (self._video, done.sequences[0], done.cache), done.sequences.shape[1] - read
        if not request.choices:
            return Reply(said(done.sequences), read, written, cut=written == room)
        logits = torch.stack([done.logits[0][0, self._first_tokens(one)].logsumexp(0) for one in request.choices])
        return Reply("", read, written, shares=dict(zip(request.choices, logits.softmax(0).tolist(), strict=True)))
