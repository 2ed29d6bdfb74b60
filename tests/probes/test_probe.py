import numpy as np
import pytest
from helpers import quadruplets

import physnb
from physnb.probes.statistics import by_split


@pytest.fixture
def acts():
    return quadruplets(np.random.default_rng(0), signal=(0, 5), levels=2)


def test_a_saved_probe_scores_new_clips(acts, tmp_path):
    probe = physnb.fit_probe(acts, t=0.8)
    probe.save(tmp_path / "probe.safetensors")
    loaded = physnb.load_probe(tmp_path / "probe.safetensors")
    assert (loaded.t, loaded.block, loaded.scenes) == (0.8, 1, sorted(set(acts.scene.values)))
    new = quadruplets(np.random.default_rng(1), signal=(0, 5), levels=2)
    surprise = loaded.surprise(new)
    assert surprise.equals(probe.surprise(new))
    assert ((surprise > 0) == ~new.plausible).mean() > 0.93


def test_block_and_category_can_be_chosen(acts):
    acts = acts.assign_coords(category=("clip", ["first"] * 40 + ["rest"] * 80))
    probe = physnb.fit_probe(acts, block=0, category="first")
    assert (probe.block, len(probe.scenes)) == (0, 10)
    for options, message in [({"t": 0.3}, "0.5, 0.8"), ({"block": 2}, "0, 1"), ({"category": "x"}, "first")]:
        with pytest.raises(ValueError, match=message):
            physnb.fit_probe(acts, **options)


def test_activations_made_in_another_way_are_refused(acts):
    with pytest.raises(ValueError, match="weights is 'other', where the probe had 'made up'"):
        physnb.fit_probe(acts).surprise(acts.assign_attrs(settings={"weights": "other", "steps": 10}))


def test_a_file_that_is_no_probe_is_named(tmp_path):
    (tmp_path / "notes").write_text("not a probe")
    with pytest.raises(ValueError, match="notes is not a physnb probe"):
        physnb.load_probe(tmp_path / "notes")


def test_an_encoders_one_level_serves_for_the_default(acts):
    clean = acts.isel(t=[0]).assign_coords(t=[1.0])
    assert physnb.fit_probe(clean.assign_attrs(settings={})).t == 1
    with pytest.raises(ValueError, match=r"no level t = 0\.5"):
        physnb.fit_probe(clean)


def test_split_probes_are_those_behind_the_headline():
    acts = quadruplets(np.random.default_rng(0), signal=(1, 1, 1))
    acts = acts.assign_coords(category=("clip", ["first"] * 60 + ["rest"] * 60))
    scores = physnb.probe_grid(acts, seeds=4)
    probes = physnb.split_probes(acts, scores)
    for split in by_split(scores).itertuples():
        probe = probes[split.category, split.seed]
        test = acts[(acts.category == split.category) & ~acts.scene.isin(probe.scenes)]
        assert (probe.block, len(probe.scenes)) == (split.block, split.train_scenes)
        assert ((probe.surprise(test) > 0) != test.plausible).mean() == pytest.approx(split.accuracy)
    with pytest.raises(ValueError, match="our own protocol"):
        physnb.split_probes(acts, physnb.probe_grid(acts, 1, protocol="released"))
    with pytest.raises(ValueError, match="other clips"):
        physnb.split_probes(acts[4:], scores)
