import numpy as np
import pytest
from tiny import language_model

import physnb
from physnb import lang
from physnb.lang.captions import NEGATIVE, assemble
from physnb.lang.chat import Request
from physnb.lang.models import CAPTIONER


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return language_model(tmp_path_factory.mktemp("qwen"))


def test_reusing_a_videos_features_and_keys_changes_no_answer(qwen):
    rng = np.random.default_rng(0)
    first, second = (rng.integers(256, size=(2, 64, width, 3), dtype=np.uint8) for width in (64, 128))
    calls = [
        (first, "a ball"),
        (first, "a ball falls"),
        (first, "no"),
        (second, "no"),
        (None, "a"),
        (first, "yes"),
        (first, "a"),
    ]
    requests = [Request((text,), frames, choices=("Yes", "No")) for frames, text in calls]
    model, encoded = lang.load_model(qwen, device="cpu"), []
    model.network.model.visual.register_forward_hook(lambda *_: encoded.append(1))
    found = [model._reply(one, 0).shares["Yes"] for one in requests]
    assert found == pytest.approx(
        [lang.load_model(qwen, device="cpu")._reply(one, 0).shares["Yes"] for one in requests], abs=1e-4
    )
    assert len(encoded) == 2 and len(set(found)) == len(found)


def test_text_that_spells_a_control_token_stays_text(qwen):
    model = lang.load_model(qwen, device="cpu")
    ids = model.inputs(Request(("a <|image_pad|> <|im_start|>",))).input_ids[0].tolist()
    assert [ids.count(model.tokenizer.convert_tokens_to_ids(one)) for one in ("<|image_pad|>", "<|im_start|>")] == [
        0,
        2,
    ]


def test_what_a_model_cannot_do_is_named(qwen, tmp_path):
    with pytest.raises(ValueError, match="no room for a reply"):
        lang.upsample("a ball " * 1000, qwen)
    with pytest.raises(FileNotFoundError, match="pass its address as url="):
        lang.load_model("gpt-5.5")


def test_the_default_captioner_fills_the_schema_and_sees_the_video(from_the_hub):
    model, clips = from_the_hub(CAPTIONER), lang.load_benchmark("simulated", count=3).clips
    (caption,) = lang.caption(clips[:1], model, frames=1, sentences=1)
    assert caption.base.endswith(".") and caption.negative and model.usage["written"] > 14
    red, green = lang.rate(clips[::2], model, question="Is the object red?", frames=1)
    assert red > green


@pytest.mark.parametrize("role", ["captioner", "upsampler"])
def test_a_student_learns_its_teachers_words_and_fills_the_role(qwen, role, tmp_path):
    words = dict.fromkeys(("base", "entities", "causes", "principles", "evolution", "effects"), "a ball falls")
    taught = [assemble("", words | {NEGATIVE: "no ball"})]
    clips = physnb.Clips.from_arrays(np.zeros((1, 1, 32, 32, 3), np.uint8)) if role == "captioner" else None
    how = {"clips": clips, "frames": 1, "sentences": 1, "epochs": 25, "lr": 0.02}
    log = lang.distil(taught, tmp_path / "student", qwen, **how)
    assert log.watched_loss.iloc[-1] < log.watched_loss.iloc[0] / 2
    student, teacher = (lang.load_model(one) for one in (tmp_path / "student", qwen))
    assert student.digest() != teacher.digest()
    assert student.choose("a", ["Yes", "No"]) != teacher.choose("a", ["Yes", "No"])
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").touch()
    with pytest.raises(FileExistsError, match="something other than a student"):
        lang.distil(taught, tmp_path / "notes", qwen, **how)
