import json

import av
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scripted import said

import physnb
from physnb import lang
from physnb.lang.suites.motion import motion_masks

VIEWS = ("perspective-left", "perspective-center", "perspective-right")


def written(path, value):
    path.write_text(json.dumps(value))
    return path


@pytest.fixture
def phygenbench(tmp_path):
    rows = [{"caption": one, "physical_laws": "Gravity", "main_category": "Force"} for one in ("a ball", "a ring", "a")]
    return lang.load_prompts("phygenbench", written(tmp_path / "prompts.json", rows))


@pytest.fixture
def physics_iq(tmp_path):
    name = "{}_perspective-left_{}trimmed-ball.mp4".format
    rows = [f"{name(f'000{n}', f'take-{n}_')},a ball falls,Solid Mechanics,{name(f'000{n}', '')}" for n in (1, 2)]
    (tmp_path / "descriptions.csv").write_text("\n".join(["scenario,description,category,generated_video_name", *rows]))
    Image.new("RGB", (128, 64), "red").save(tmp_path / "0001_switch-frames_anyFPS_perspective-left_trimmed-ball.jpg")
    return lang.load_prompts("physics-iq", tmp_path / "descriptions.csv", first_frames=tmp_path)


@pytest.mark.parametrize(
    ("name", "file", "expected"),
    [
        ("phygenbench", "phygenbench/kelingall.json", 0.4875),
        ("phyground", "phyground/scores_veo-3.1.json", 3.0475),
        ("videophy2", "videophy2/examples", 1),
        ("videophy2", "videophy2/videophy2_test_excerpt.csv", 1 / 3),
    ],
)
def test_published_ratings_give_the_published_scores(samples, name, file, expected):
    score = lang.score_benchmark(name, samples / file)
    assert score == pytest.approx(expected, abs=5e-5) and score.low <= score <= score.high
    if name == "phyground":
        assert score.by_category == pytest.approx({"Solid-Body": 2.9, "Fluid": 3.33, "Optical": 3.7}, abs=0.005)
    if name == "phygenbench":
        assert score.by_category == pytest.approx({"Mechanics": 0.45, "Optics": 0.58, "Thermal": 0.5, "Material": 0.4})


@pytest.mark.parametrize(
    ("name", "file", "count", "first"),
    [
        ("phygenbench", "phygenbench/prompts.json", 160, "output_video_1.mp4"),
        ("phyground", "phyground/anonymous_humaneval_set.json", 250, "collision_156.mp4"),
        ("videophy2", "videophy2/videophy2_test_excerpt.csv", 3, "001.mp4"),
        ("physics-iq", "physics_iq/descriptions.csv", 198, "0001_perspective-left_trimmed-ball-and-block-fall.mp4"),
    ],
)
def test_published_prompts_load(samples, name, file, count, first):
    prompts = lang.load_prompts(name, samples / file)
    assert (len(prompts), prompts.video[0]) == (count, first)


def test_phygenbench_rounds_each_family_of_judges_and_floors_their_mean(tmp_path):
    stages = {"single": 3, "multi_gpt": 3, "video_gpt": 2, "multi_llava": 1, "video_intern": 1}  # 3 and 2
    file = written(tmp_path / "r.json", [{"caption": "a", "main_category": "Heat", **stages}])
    assert lang.score_benchmark("phygenbench", file).by_category == {"Thermal": 2 / 3}
    with pytest.raises(ValueError, match="entry 1 has single 4"):
        lang.score_benchmark(
            "phygenbench", written(file, [{"caption": "a", "main_category": "Heat"} | stages | {"single": 4}])
        )


def test_phyground_pools_the_scored_laws(tmp_path):
    def result(video, general, **laws):
        laws = {law: {"score": score, "status": "scored" if score else "not_observed"} for law, score in laws.items()}
        return {"video": video, "SA": general, "PTV": 2, "persistence": 2, "physical": {"laws": laws}}

    results = [result("a", 5, gravity=1, inertia=1), result("b", None, gravity=4, shadow=None)]
    assert lang.score_benchmark("phyground", written(tmp_path / "r.json", {"results": results})) == (3 + 2) / 2


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_videophy2_joins_its_two_files_in_any_order_and_dialect(tmp_path, pairs, separator):
    table = pd.DataFrame(pairs, columns=["sa", "pc"]).assign(caption='a, "b";', videopath=lambda rows: rows.index)
    for name, rows in (("sa", table), ("pc", table[::-1])):
        rows = rows[["caption", "videopath"]].assign(score=rows[name].astype(float))
        rows.to_csv(tmp_path / f"output_{name}.csv", sep=separator, encoding="utf-8-sig")
    assert lang.score_benchmark("videophy2", tmp_path) == pytest.approx(np.mean([min(one) >= 4 for one in pairs]))


def test_videophy2_runs_from_prompts_to_its_hard_score(tiny, tmp_path):
    (tmp_path / "test.csv").write_text('caption,is_hard\n=a ball,0\n"""a ring""",1\na ring,1\n')
    prompts, hard = (lang.load_prompts(name, tmp_path / "test.csv") for name in ("videophy2", "videophy2-hard"))
    assert (list(prompts.prompt), list(hard.video)) == (["=a ball", "a ring"], ["002.mp4"])
    for part in (prompts[:1], prompts[1:]):
        lang.export_benchmark("videophy2", part, tiny, tmp_path / "videos", steps=2)
    asked = pd.read_csv(tmp_path / "videos.physnb.csv")
    assert list(asked.caption) == [" =a ball", "a ring"] and physnb.read_video(asked.videopath[1]).shape[0] == 5
    for name in ("sa", "pc"):
        asked.assign(score=[1.0, 4.0]).to_csv(tmp_path / f"output_{name}.csv")
    assert lang.score_benchmark("videophy2", tmp_path) == 0.5
    assert lang.score_benchmark("videophy2-hard", tmp_path, prompts) == 1
    with pytest.raises(ValueError, match="pass prompts="):
        lang.score_benchmark("videophy2-hard", tmp_path)


def test_the_two_physics_iq_formulas_on_the_official_columns(tmp_path):
    ours = {"spatial_iou_v1": [0.8, 0], "weighted_spatial_iou_v1": [0.8, 0], "v1_mse": ["[0.01, 0.03]"] * 2}
    ours["spatiotemporal_iou_v1"] = ["[0.7, 0.9]", "[0.0, 0.0]"]
    ours |= {f"variance_{name}": 0.5 for name in ("spatial", "weighted_spatial", "spatiotemporal_iou")}
    columns = {f"{name}_{view}": one for name, one in (ours | {"variance_mse": "[0.01]"}).items() for view in VIEWS}
    pd.DataFrame({"scenario": ["a.mp4", "b.mp4"], **columns}).to_csv(file := tmp_path / "results.csv")
    assert lang.score_benchmark("physics-iq", file) == pytest.approx(100 * (0.4 / 0.5 - 0.01))
    assert lang.score_benchmark("physics-iq-verified", file) == pytest.approx(100 * (3.5 + 0.5) / 8)


def test_an_export_resumes_and_overwrites_nothing(tiny, phygenbench, tmp_path):
    paths = lang.export_benchmark("phygenbench", phygenbench, tiny, tmp_path / "videos", steps=2)
    assert [path.name for path in paths] == [f"output_video_{n}.mp4" for n in (1, 2, 3)]
    first, stamp = physnb.read_video(paths[1]), paths[0].stat().st_mtime_ns
    paths[1].unlink()
    lang.export_benchmark("phygenbench", phygenbench, tiny, tmp_path / "videos", steps=2)
    assert np.abs(physnb.read_video(paths[1]) - first.astype(int)).mean() < 2 and paths[0].stat().st_mtime_ns == stamp
    paths[2].unlink()
    with pytest.raises(FileExistsError, match="made with other steps"):
        lang.export_benchmark("phygenbench", phygenbench[2:], tiny, tmp_path / "videos", steps=3)
    with pytest.raises(FileExistsError, match="elsewhere or from other text"):
        lang.export_benchmark("phygenbench", phygenbench.assign(prompt="a"), tiny, tmp_path / "videos", steps=2)
    with pytest.raises(ValueError, match="those of phygenbench, not of videophy2"):
        lang.export_benchmark("videophy2", phygenbench[:1], tiny, tmp_path / "other")


@pytest.mark.parametrize(("kind", "rate"), [("ltx", 8), ("cosmos3", 24)])
def test_physics_iq_gets_exactly_five_seconds(folder_of, physics_iq, tmp_path, kind, rate):
    model = physnb.load_backbone(folder_of(kind), device="cpu")
    (path,) = lang.export_benchmark("physics-iq", physics_iq, model, tmp_path / "videos", steps=1)
    with av.open(path) as video:
        assert (video.duration / av.time_base, video.streams[0].average_rate) == (5, rate)
    assert physnb.read_video(path).shape == (5 * rate, model.size, 2 * model.size, 3)
    assert list(path.parent.iterdir()) == [path]


def test_a_first_frame_needs_a_backbone_that_takes_one(tiny, physics_iq, tmp_path):
    with pytest.raises(ValueError, match="Wan makes video from text alone"):
        lang.export_benchmark("physics-iq", physics_iq, tiny, tmp_path / "videos")
    assert not (tmp_path / "videos").exists()


def test_a_name_in_a_file_cannot_leave_the_folder(tmp_path):
    file = written(tmp_path / "p.json", [{"id_stem": "../a", "prompt": "a", "physical_laws": ["gravity"]}])
    with pytest.raises(ValueError, match="not the plain name"):
        lang.load_prompts("phyground", file)


def test_our_own_judge_is_named_in_the_score_even_after_saving(tiny, phygenbench, server, remote, tmp_path):
    lang.export_benchmark("phygenbench", phygenbench, tiny, tmp_path / "videos", steps=1)
    server.script = lambda body: "D" if "ring" in said(body) else "A"
    ratings = lang.rate_benchmark("phygenbench", phygenbench, tmp_path / "videos", remote)
    ratings.to_csv(tmp_path / "ratings.csv")
    for source in (ratings, tmp_path / "ratings.csv"):
        score = lang.score_benchmark("phygenbench", source)
        assert score == pytest.approx(1 / 3) and "own judge (scripted), not the official" in str(score)


def sliding(row):
    video = np.zeros((40, 96, 128, 3), np.uint8)
    for frame in range(40):
        video[frame, row : row + 20, 2 * frame : 2 * frame + 20] = 255
    return video


def test_motion_masks_score_the_real_take_above_a_still_or_misplaced_one(physics_iq, tmp_path):
    (tmp_path / "real").mkdir()
    for take, video in ((1, sliding(8)), (2, sliding(12))):
        masks = np.stack(list(motion_masks(video)))
        assert not masks[0].any() and masks[5, 20].any() and not masks[:, 40:].any()
        for kind, pixels in {
            "testing-videos": video,
            "video-masks": 255 * masks[..., None].repeat(3, 3).astype("u1"),
        }.items():
            name = f"000{take}_{kind}_8FPS_perspective-left_take-{take}_trimmed-ball.mp4"
            physnb.write_video(tmp_path / "real" / name, pixels, 8)

    def score(video):
        physnb.write_video(tmp_path / "ours" / physics_iq.video[0], video, 8)
        ratings = lang.rate_benchmark("physics-iq", physics_iq, tmp_path / "ours", real=tmp_path / "real")
        return lang.score_benchmark("physics-iq", ratings)

    assert score(sliding(8)) == 100 and score(sliding(60)) < 10 and score(sliding(8)[[0] * 40]) < 10
    assert "own motion masks" in score(sliding(8)).rater
