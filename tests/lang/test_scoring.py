import json

import numpy as np
import pytest
from helpers import counting, write_video
from scripted import said

from physnb import lang
from physnb.lang.captions import assemble
from physnb.lang.judges import against_text
from physnb.lang.models import JUDGE
from physnb.lang.writing import QUESTIONS

BENCHMARK = lang.load_benchmark("simulated", count=6)


class Literal:
    """A claim follows if the text holds it, and is contradicted if the text holds it with or without "Not"."""

    def follows(self, pairs):
        def verdict(text, claim):
            if claim.startswith("Not "):
                return 1 if claim[4:] in text else 2
            return 0 if claim in text.replace(f"Not {claim}", "") else 1 if claim in text else 2

        return [verdict(*pair) for pair in pairs]


def facts(clip, benchmark=BENCHMARK):
    return benchmark.asked().query("clip == @clip").text.tolist()


def scored(*captions):
    return lang.f1(lang.judge_captions([" ".join(one) for one in captions], BENCHMARK[: len(captions)], Literal()))


def test_scores_are_micro_averages_that_leave_uncertain_claims_out():
    first, second = facts(0), facts(1)
    row = scored([*first[:3], "Who knows."], [second[0], f"Not {second[1]}"]).loc["all"]
    assert [row.precision, row.recall, row.uncertain] == pytest.approx([4 / 5, 4 / 14, 1 / 6])
    assert row.f1 == pytest.approx(2 / (5 / 4 + 14 / 4)) and row.low < row.f1 < row.high


def test_empty_padded_and_self_contradicting_captions_do_not_score_well():
    true = facts(0)
    assert scored(true).f1.isna().tolist() == [False, True, True, True]
    assert scored(true).f1["all"] == 1 and scored([]).f1["all"] == 0
    assert scored(true[:1] * 50).f1["all"] == scored(true[:1]).f1["all"] == pytest.approx(0.25)
    assert scored([*true, *(f"Not {one}" for one in true)]).f1["all"] == 0
    assert scored([*true, *(f"Filler {number}." for number in range(50))]).strict_f1["all"] < 0.25


def test_a_captions_fields_give_its_claims_their_types():
    cause = BENCHMARK.asked().query("clip == 0 and type == 'Cause'").text.tolist()
    caption = assemble("", dict.fromkeys(QUESTIONS, "Something.") | {"causes": f"{cause[0]} Not {cause[1]}"})
    table = lang.f1(lang.judge_captions([caption], BENCHMARK[:1], Literal()))
    assert table.f1.to_dict() == pytest.approx({"all": 2 / 9, "Cause": 0.5, "Law": 0, "Effect": 0})


def test_chat_models_split_claims_and_judge_them_against_the_video(server, remote):
    def script(body):
        if "Rewrite" in said(body):
            return "It is red. It is square."
        seen = not isinstance(body["messages"][0]["content"], str)
        return "Yes" if seen and "red" in said(body) else "No" if seen else "Unsure"

    server.script = script
    judged = lang.judge_captions(["It is red and square."], BENCHMARK[:1], remote, viewer=remote, splitter=remote)
    assert judged.verdict.tolist() == ["correct", "incorrect", *["missed"] * 7]


def test_captions_of_other_videos_or_in_another_order_are_refused(remote):
    captions = lang.caption(BENCHMARK.clips[:2], remote, frames=1)
    with pytest.raises(ValueError, match="out of order"):
        lang.judge_captions(captions[::-1], BENCHMARK[:2], Literal())
    moved = [one.model_copy(update={"source": f"elsewhere/{one.source}"}) for one in captions]
    assert len(lang.judge_captions(moved, BENCHMARK[:2], Literal()))
    with pytest.raises(ValueError, match="out of order"):
        lang.judge_captions(moved[::-1], BENCHMARK[:2], Literal())
    with pytest.raises(TypeError, match="load_benchmark"):
        lang.judge_captions(captions, "a.jsonl", Literal())
    with pytest.raises(ValueError, match="2 captions for 6 videos"):
        lang.judge_captions(captions, BENCHMARK, Literal())


def test_simulated_assertions_match_the_pixels():
    for clip, video in enumerate(BENCHMARK.clips.read().astype(int)):
        false, true = BENCHMARK[clip].assertions.groupby("true").text.agg(" ".join)
        (y0, x0), (y1, x1) = (np.argwhere(frame.max(2) > 150).mean(0) for frame in video[[0, 10]])
        assert ("to the right" in true) == (x1 > x0) == ("to the left" in false)
        assert ("rises" in true) == ("green" in true) and (y1 < y0 or "green" not in true)


def test_a_users_assertions_load_and_faults_are_named(tmp_path):
    write_video(tmp_path / "clips" / "é 1.mkv", counting(4))
    row = {"path": "clips/é 1.mkv", "type": "Law", "text": "It is elastic."}

    def load(*rows):
        (file := tmp_path / "a.jsonl").write_text(
            "\n".join(json.dumps(one, ensure_ascii=False) for one in rows), "utf-8"
        )
        return lang.load_benchmark(file)

    found = load(row, row, row | {"path": "./clips/é 1.mkv", "type": "Context", "text": "It is grey.", "id": 7})
    assert (len(found), len(found.asked()), found.references()) == (1, 1, ["It is grey. It is elastic."])
    for change, message in [
        ({"type": "Reason"}, "line 1: type"),
        ({"path": "x.mkv"}, "x.mkv"),
        ({"type": "Context"}, "none"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(row | change)


def test_evolution_keeps_the_best_stops_at_saturation_and_shows_the_critic_no_other_video(server, remote):
    development, selection, test = BENCHMARK[2:3], BENCHMARK[:1], BENCHMARK[4:5]
    rewrites, shown = iter(["Say 1.", "Say 3.", "Say 2.", "Say 3 again.", "Say 7."]), []

    def script(body):
        if "We checked" in said(body):
            return shown.append(said(body)) or f"Critique {len(shown)}."
        if "better instruction" in said(body):
            return next(rewrites)
        if "impossible" in said(body):
            return "It melts."
        count = int(said(body, 0).split("Say ")[1][0])
        return " ".join(facts(0)[:count]) or "Nothing."

    server.script = script
    options = {"judge": Literal(), "instruction": "Say 0.", "patience": 2, "captioning": {"frames": 1}}
    result = lang.evolve(development, selection, test, remote, **options)
    assert result.instruction == "Say 3." and result.history.kept.tolist() == [True, True, True, False, False]
    assert lang.f1(result.first).f1["all"] == 0
    assert not [one for one in set(facts(0)) - set(facts(2)) if one in " ".join(shown)]
    assert lang.evolve(development, selection, test, remote, **options).history.equals(result.history)
    with pytest.raises(ValueError, match=r"(?s)disjoint.*in selection and test"):
        lang.evolve(development, selection, BENCHMARK[:2], remote, **options)


def test_the_real_judge_reads_all_of_a_long_text(from_the_hub):
    text = "The sky is grey today. " * 120 + "The ball is red."
    claims = "The ball is red.", "The ball is green."
    assert against_text([(text, claim) for claim in claims], from_the_hub(JUDGE)) == ["correct", "incorrect"]
