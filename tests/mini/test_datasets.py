import re

import numpy as np
import pytest

import physnb
from physnb.mini import datasets, voe
from physnb.mini.captions import IMPOSSIBLE, PHRASES
from physnb.mini.models.text import TEXT_LENGTH
from physnb.mini.scenes import random_shot, stream
from physnb.mini.train import examples
from physnb.mini.world import GRAVITY, RARE, REST_HEIGHT, simulate


@pytest.fixture(scope="module")
def many():
    return physnb.load_clips("voe", scenes=10)


def quadruplets_of(clips, category):
    part = clips[clips.table.category == category]
    return zip(part.read().reshape(-1, 4, 17, 32, 32, 3), part.table[2::4].itertuples(), strict=True)


def frames(videos):
    return sorted(frame.tobytes() for video in videos for frame in video)


def test_each_material_behaves_as_it_is_named():
    rubber, ice, helium, clay = (
        simulate(name, "ball", (0.2, 0.5), (0.06, 0)).xy for name in ("rubber", "ice", "helium", "clay")
    )
    assert np.diff(rubber[:5, 1], 2) == pytest.approx(-GRAVITY)
    assert rubber[7:, 1].max() - REST_HEIGHT == pytest.approx(0.85**2 * (0.5 - REST_HEIGHT), abs=0.03)
    assert (np.diff(helium[:, 1]) >= -0.005).all() and helium[-1, 1] > 0.85
    assert np.ptp(clay[7:], axis=0).max() < 0.01
    assert ice[-1, 0] - clay[-1, 0] > 0.1 and ice[-1, 0] - ice[-2, 0] < 0.002


@pytest.mark.parametrize("category", voe.SPLICED)
def test_violations_are_splices_and_the_screen_hides_the_cut(many, category):
    for (a, b, ab, ba), row in quadruplets_of(many, category):
        cut = row.violation_frame
        np.testing.assert_array_equal(ab, np.concatenate([a[:cut], b[cut:]]))
        np.testing.assert_array_equal(ba, np.concatenate([b[:cut], a[cut:]]))
        assert (np.abs(a[cut].astype(int) - b[cut]).max() < 60) == row.occluded
        assert len({video.tobytes() for video in (a, b, ab, ba)}) == 4


@pytest.mark.parametrize("category", voe.MATCHED)
def test_a_matched_violation_has_its_twins_frames_in_another_order(many, category):
    for (lawful, _, violated, _), _ in quadruplets_of(many, category):
        assert frames([lawful]) == frames([violated])
        np.testing.assert_array_equal(lawful[[0, -1]], violated[[0, -1]])
        assert not np.array_equal(lawful, violated)


@pytest.mark.parametrize("baseline", [physnb.baselines.first_minus_last, physnb.baselines.order_free])
def test_change_baselines_fail_on_the_matched_categories(many, baseline):
    scores = physnb.probe_grid(baseline(many[many.table.category.isin(list(voe.MATCHED))]))
    assert (physnb.summarize(scores).accuracy < 0.6).all()


def test_scenes_are_seeded_and_independent_of_how_many_are_drawn(many, clips):
    assert clips.digests() == many[many.table.path.isin(clips.table.path)].digests()
    other = physnb.load_clips("voe", scenes=2, seed=1)
    assert not {*clips.digests(), *clips.table.scene} & {*other.digests(), *other.table.scene}


def test_training_shares_no_seed_with_evaluation_and_keeps_one_material_rare():
    purposes = ["train", "train-vae", "validation", "samples", "parabolas", "voe-permanence", "voe-shape"]
    assert len({stream(purpose, index).random() for purpose in purposes for index in range(100)}) == 700
    shots = [random_shot(stream("train", index)) for index in range(300)]
    assert 0 < np.mean([shot.tracks[0].material == RARE for shot in shots]) < 0.05


def test_any_size_shows_the_same_picture(clips):
    large = clips[:4].read(size=128).reshape(4, 17, 32, 4, 32, 4, 3).mean((3, 5))
    assert np.abs(large - clips[:4].read()).mean() < 1


def test_parabolas_start_as_their_table_says():
    clips = physnb.load_clips("parabolas", scenes=5)
    for row, source in zip(clips.table.itertuples(), clips.sources, strict=True):
        expected = [[row.x0, row.y0], [row.x0 + row.vx0, row.y0 + row.vy0 - GRAVITY / 2]]
        np.testing.assert_allclose(source.shot.tracks[0].xy[:2], expected, atol=2e-3)


def test_a_saved_dataset_is_the_simulated_one(tmp_path):
    datasets.save("parabolas", tmp_path)
    saved, fresh = physnb.load_clips("parabolas", root=tmp_path), physnb.load_clips("parabolas", scenes=3)
    assert saved[:3].digests() == fresh.digests()
    assert saved[:3].table.equals(fresh.table)
    with pytest.raises(ValueError, match="not 'voe'"):
        physnb.load_clips("voe", root=tmp_path)


def test_captions_name_the_material_and_teach_every_word_of_the_negatives(many):
    for row in many.table.itertuples():
        assert row.tags.split()[0] in row.plain_caption
        assert row.physics_caption.startswith(row.plain_caption + " The ")
    taught = set(re.findall(r"\w+", str(examples("train", range(600))[1]).lower()))
    needed = [*many.table.negative_caption, *IMPOSSIBLE, *PHRASES.values()]
    assert set(re.findall(r"\w+", str(needed).lower())) <= taught
    assert physnb.load_backbone("mini-wan").embed(list(many.table.physics_caption)).shape[1] == TEXT_LENGTH
