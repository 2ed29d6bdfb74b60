import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import physnb
from physnb import lang
from physnb.mini import prompts as world

CAPTIONS = ["Water splashes.", "A glass shatters.", "Butter is melting.", "A man talks."]


def blank(count):
    return physnb.Clips.from_arrays(
        np.arange(count, dtype=np.uint8).reshape(-1, 1, 1, 1, 1) * np.ones((2, 8, 8, 3), "u1")
    )


def gallery(count):
    return pd.DataFrame({"path": [f"{n}.mp4" for n in range(count)], "caption": np.resize(CAPTIONS, count)})


def test_tags_take_whole_words_and_their_regular_forms():
    tags = lang.tag(["The ball BOUNCED, then melted.", "A white hitchhiker", None])
    assert [list(tags.columns[row]) for row in tags.to_numpy()] == [["elasticity", "thermal"], [], []]


def test_the_profile_puts_the_category_that_fails_most_first():
    failed = np.resize([True, False, False, False], 40) | (np.arange(40) == 1)
    profile = lang.deficiency(lang.diagnose(blank(40), CAPTIONS * 10, failed=failed))
    assert list(profile.index[:2]) == ["fluid", "fracture"] and profile.share.fluid == 10 / 11
    assert profile.low.fluid > profile.expected.fluid == 0.25


def test_a_judge_gives_the_verdicts_and_settles_a_failure_with_two_tags(server, remote):
    server.script = lambda body: "B" if "one letter" in json.dumps(body) else "No"
    found = lang.diagnose(blank(2), ["Water boils.", "A glass shatters."], remote)
    assert found.failed.all() and list(found.category) == ["thermal", "fracture"]


@given(st.lists(st.integers(1, 9), min_size=3, max_size=3), st.integers(1, 50), st.integers(0, 9))
def test_places_follow_the_profile(weights, count, seed):
    profile = pd.Series(weights, ["fluid", "fracture", "thermal"]) / sum(weights)
    found = lang.retrieve(gallery(200), profile.to_dict(), count, seed=seed)
    places = found.retrieved_for.value_counts().reindex(profile.index, fill_value=0)
    assert len(found) == found.path.nunique() == count and (places - count * profile).abs().max() < 1.01


def test_a_category_that_runs_out_leaves_its_places_and_too_few_is_an_error():
    found = lang.retrieve(gallery(20), {"fluid": 9, "thermal": 1}, 9, exclude=["elsewhere\\0.MP4"])
    assert found.retrieved_for.value_counts().to_dict() == {"thermal": 5, "fluid": 4} and "0.mp4" not in set(found.path)
    with pytest.raises(ValueError, match="only 5 different clips"):
        lang.retrieve(gallery(20), {"fluid": 1}, 6)


def test_copies_and_evaluation_clips_are_told_by_content():
    clips = blank(4)
    pool = physnb.Clips(gallery(6).assign(caption=CAPTIONS[0]), clips[[0, 0, 1, 1, 2, 3]].sources)
    assert sorted(lang.retrieve(pool, {"fluid": 1}, 3, exclude=clips[3]).digests()) == sorted(clips[:3].digests())


def test_what_is_excluded_may_be_a_manifest_a_folder_or_a_name_and_its_copies_go_too(tmp_path):
    for name, level in {"test/a": 0, "copy": 0, "b": 200}.items():
        physnb.write_video(tmp_path / f"{name}.mp4", np.full((2, 16, 16, 3), level, np.uint8))
    (tmp_path / "test.csv").write_text("path\ntest/a.mp4")
    pool = physnb.load_clips(tmp_path)
    pool.table["caption"] = CAPTIONS[0]
    for exclude in (tmp_path / "test.csv", str(tmp_path / "test"), ["a.mp4"]):
        with pytest.raises(ValueError, match="only 1 different"):
            lang.retrieve(pool, {"fluid": 1}, 2, exclude=exclude)
    with pytest.raises(FileNotFoundError, match="tset"):
        lang.retrieve(pool, {"fluid": 1}, 1, exclude="tset.csv")


def test_a_repeated_caption_waits_for_the_others():
    table = gallery(50).assign(caption=["Water splashes."] * 48 + ["Milk pours.", "Smoke rises."])
    assert lang.retrieve(table, {"fluid": 1}, 3).caption.nunique() == 3


def test_held_out_wordings_are_in_no_other_prompt_or_caption():
    held_out = set(world.prompts("a", 60, held_out=True).plain)
    assert held_out.isdisjoint(world.prompts("a", 60).plain)
    assert held_out.isdisjoint(one.partition(" The ")[0] for one in world.gallery(60).table.caption)


def test_outcomes_notice_the_wrong_object():
    clips = world.gallery(6)
    asked = pd.DataFrame({"looks": [world._looks(source.shot) for source in clips.sources]})
    assert world.outcomes(clips.read(17, 32), asked).all(axis=None)
    assert not world.outcomes(clips.read(17, 32)[:, :, :, ::-1], asked).adheres.any()


def record(number, **changes):
    sizes = {"width": 64, "height": 64, "fps": "24", "duration": 2}
    text = {"captions": "Water splashes.", "label": " Liquid Motion", "physical_annotation": {"phys_law": "gravity"}}
    scores = {"motion_score": str(number), "visual_quality_score": -number}
    return {"video_name": f"videos/{number}.mp4", **text, **sizes, **scores, **changes}


def test_wisa_is_filtered_and_its_videos_are_found_by_name(tmp_path):
    records = [*map(record, range(20)), record(3), record(30, captions=" "), record(31, fps="n/a")]
    (file := tmp_path / "wisa.json").write_text(json.dumps(records))
    table = lang.load_wisa(file)
    assert list(table.path) == [f"{n}.mp4" for n in range(1, 19)] and set(table.label) == {"liquid motion"}
    assert table.attrs["dropped"] == {"incomplete": 2, "repeated": 1, "little motion": 1, "low quality": 1}
    physnb.write_video(tmp_path / "videos" / "7" / "5.mp4", np.zeros((3, 16, 16, 3), np.uint8))
    clips = lang.load_wisa(file, tmp_path / "videos")
    assert clips.read().shape == (1, 3, 16, 16, 3) and clips.table.attrs["dropped"]["not in the folder"] == 17


def test_wisas_inference_file_is_refused(samples):
    with pytest.raises(ValueError, match="has no video_name"):
        lang.load_wisa(samples / "wisa" / "example.json")


def test_a_cut_is_found_and_a_fade_is_not():
    levels = np.array([[0, 0, 0, 200, 200, 200], [0, 40, 80, 120, 160, 200]], np.uint8)
    clips = physnb.Clips.from_arrays(levels[..., None, None, None] * np.ones((8, 8, 3), np.uint8))
    assert lang.single_shot(clips).tolist() == [False, True]
