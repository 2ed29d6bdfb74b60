"""The small generators' tokenizer and text encoder."""

from collections.abc import Iterable
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

TEXT_LENGTH = 64
TEXT_WIDTH = 64


def build_tokenizer(captions: Iterable[str]) -> PreTrainedTokenizerFast:
    """Byte-level BPE: each word of `captions` is one token, and any other text is spelt in bytes."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1024,
        special_tokens=["<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(captions, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>")


def build_text_encoder(kind: Any, vocabulary: int) -> Any:
    """Two layers of T5 or UMT5."""
    sizes = {"d_model": TEXT_WIDTH, "d_kv": 16, "num_heads": 4, "d_ff": 128, "num_layers": 2}
    return kind(kind.config_class(vocab_size=vocabulary, dropout_rate=0.0, feed_forward_proj="gated-gelu", **sizes))
