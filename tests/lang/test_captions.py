import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scripted import said
from tiny import GENERATORS

import physnb
from physnb import lang
from physnb.lang.captions import assemble
from physnb.lang.text import sentences
from physnb.lang.writing import QUESTIONS

FORMAT_1 = (
    '{"format":1,"source":"a.mp4","base":"A ball drops.","physics_reasoning":{"entities":["It is rubber."],'
    '"causes":["Gravity pulls it.","The floor pushes it."],"principles":[],"evolution":["It speeds up."],'
    '"effects":["It bounces."]},"physics_negative_prompt":"It floats. It melts."}'
)
CAPTION = lang.Caption.model_validate_json(FORMAT_1)
texts = st.text(st.characters(exclude_categories=["Cs"]), min_size=1).map(lambda text: f"a{text}")


def words(text):
    return len(text.split())


def test_a_stored_caption_opens_as_a_windows_editor_saves_it(tmp_path):
    (file := tmp_path / "c.jsonl").write_bytes(f"\ufeff{FORMAT_1}\r\n\r\n".encode())
    (found,) = lang.load_captions(file)
    assert (
        found.prompt == "A ball drops. It is rubber. Gravity pulls it. The floor pushes it. It speeds up. It bounces."
    )
    assert found.negative == "It floats. It melts."


@given(st.lists(st.fixed_dictionaries(dict.fromkeys(QUESTIONS, texts)), max_size=3))
def test_any_text_survives_the_file(tmp_path, fields):
    captions = [assemble(one["base"], one) for one in fields]
    lang.save_captions(captions, tmp_path / "c.jsonl")
    assert lang.load_captions(tmp_path / "c.jsonl") == captions


def test_every_faulty_line_is_named(tmp_path):
    lines = [
        FORMAT_1,
        FORMAT_1[:50],
        FORMAT_1.replace('"format":1', '"format":2'),
        FORMAT_1.replace("A ball drops.", " "),
    ]
    (file := tmp_path / "c.jsonl").write_text("\n".join(lines))
    with pytest.raises(ValueError, match=r"(?s)line 2: Invalid JSON.*line 3: format.*line 4: base"):
        lang.load_captions(file)


def test_sentences_are_cut_as_a_reader_would():
    text = '1. It falls at 9.8 m/s, e.g. here.\n- It **stops**\nHe said "Go." It went'
    assert sentences(text) == ["It falls at 9.8 m/s, e.g. here.", "It stops", 'He said "Go."', "It went"]


def test_a_chatty_reply_is_kept_to_what_was_asked(server, remote):
    wrong, right = "Sure! Here is one:\n\nIt floats up. In reality it would fall.", "E is approx. 0.5*m*v**2."
    server.script = lambda body: wrong if "impossible" in said(body) else right
    (caption,) = lang.upsample("A ball drops.", remote)
    assert (caption.physics_reasoning.entities, caption.negative) == ((right,), "It floats up.")


@given(st.integers(3, 25))
def test_a_limit_drops_whole_sentences_and_keeps_the_base(limit):
    held = CAPTION.within(limit, words)
    assert words(held.prompt) <= limit and words(held.negative) <= limit and held.base == CAPTION.base
    assert set(sentences(held.prompt)) <= set(sentences(CAPTION.prompt)) and (held == CAPTION) == (limit >= 18)


def test_a_base_over_the_limit_is_an_error():
    with pytest.raises(ValueError, match="base description alone has 3 tokens"):
        CAPTION.within(2, words)


def test_a_captioner_sees_the_frames_and_no_name_or_label(server, remote, clips):
    found = lang.caption(clips[2:4], remote, frames=3, instruction="Use {braces} and %s.")
    assert [one.source for one in found] == clips.table.path[2:4].tolist() and len(server.requests) == 14
    assert all(
        len(body["messages"][0]["content"]) == 4 and "{braces} and %s" in said(body, 0) for body in server.requests
    )
    assert clips.table.category[2] not in json.dumps(server.requests)
    assert all(found[0].parts().values())


def test_upsampling_keeps_the_prompt_and_fits_a_generator(server, remote):
    model = physnb.load_backbone("mini-cogvideox")
    server.script = lambda body: f"The ball falls {len(body['messages'])} times, and then it rises again."
    (long,), (held,) = (lang.upsample("A ball {0} is thrown", remote, tokenizer=one) for one in (None, model))
    assert long.base == held.base == "A ball {0} is thrown" and long.prompt != held.prompt
    assert model.embed(held.prompt).shape[1] == model.text_length
    with pytest.raises(ValueError, match="pass the generator"):
        lang.upsample("A ball.", remote, limit=50)


@pytest.mark.parametrize("copied", ["A ball drops!", "It falls."])
def test_a_negative_that_repeats_the_caption_is_never_returned(server, remote, copied):
    server.script = lambda body: copied if "impossible" in said(body) else "It falls."
    with pytest.raises(lang.ReplyError, match="only repeated"):
        lang.upsample("A ball drops", remote)


@pytest.mark.parametrize("kind", GENERATORS)
def test_generate_takes_a_caption_and_its_negative(folder_of, kind):
    model = physnb.load_backbone(folder_of(kind), device="cpu")
    caption = assemble("", dict.fromkeys(QUESTIONS, "a ball") | {"causes": "floats", "physics_negative_prompt": "a"})
    noise = torch.randn(2, model.channels, *model.extents())

    def generated(prompt, negative):
        return physnb.generate(model, noise, 2, prompt=prompt, negative=negative, guidance=2)

    expected = generated("a ball. floats", "a")
    torch.testing.assert_close(generated(caption, [caption, caption]), expected, atol=1e-4, rtol=0)
    assert not np.allclose(generated(caption, None), expected)
    with pytest.raises(ValueError, match="nothing at guidance=1"):
        physnb.generate(model, noise, 2, prompt=caption, negative=caption)
