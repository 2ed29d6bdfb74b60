from itertools import pairwise

import pytest
import torch
from helpers import stock_latents
from hypothesis import given
from hypothesis import strategies as st
from transformers import UMT5EncoderModel

import physnb
from physnb.backbones.text import window_starts


def prompt(model, tokens):
    words = torch.randint(2, (tokens - 1,), generator=torch.Generator().manual_seed(tokens))
    text = " ".join(["a", "ball"][word] for word in words)
    assert len(model.tokenizer(text).input_ids) == tokens
    return text


@given(st.integers(1, 5000))
def test_windows_cover_a_prompt_and_overlap_by_at_least_192(count):
    starts = window_starts(count, 512)
    assert starts[0] == 0 and starts[-1] == max(0, count - 512)
    assert all(0 < b - a <= 320 for a, b in pairwise(starts))


def test_overlaps_are_the_mean_of_the_stock_encoders_windows(tiny):
    ids = torch.tensor(tiny.tokenizer(text := prompt(tiny, 832)).input_ids)
    encoder = UMT5EncoderModel.from_pretrained(tiny.checkpoint.part("text_encoder"), dtype=torch.float32)
    first, second = encoder(torch.stack([ids[:512], ids[320:]])).last_hidden_state.detach()
    expected = torch.cat([first[:320], (first[320:] + second[:192]) / 2, second[192:]])
    torch.testing.assert_close(tiny.embed(text)[0], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", ["wan", "ltx"])
def test_each_prompt_of_a_batch_generates_as_it_does_alone(folder_of, kind):
    model = physnb.load_backbone(folder_of(kind), device="cpu")
    prompts = [prompt(model, count) for count in (3, *(model.text_length + more for more in (-1, 0, 1, 300)))]
    noise = torch.randn(len(prompts), model.channels, *model.extents())
    alone = [physnb.generate(model, one[None], 2, prompt=text) for one, text in zip(noise, prompts, strict=True)]
    torch.testing.assert_close(physnb.generate(model, noise, 2, prompt=prompts), torch.cat(alone), atol=1e-4, rtol=0)
    rows = {"prompt_embeds": model.embed(prompts[-1])}
    rows |= {"prompt_attention_mask": rows["prompt_embeds"].any(2)} if kind == "ltx" else {}
    torch.testing.assert_close(
        alone[-1], stock_latents(model, noise[-1:], 2, guidance_scale=1, **rows), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(("kind", "lengths"), [("cogvideox", 1), ("wan", 16), ("ltx", 16)])
def test_a_prompt_past_what_the_model_takes_is_refused_rather_than_cut(folder_of, kind, lengths):
    model = physnb.load_backbone(folder_of(kind), device="cpu")
    with pytest.raises(ValueError, match=f"this model takes {lengths * model.text_length}\\."):
        model.embed(prompt(model, lengths * model.text_length + 1))
