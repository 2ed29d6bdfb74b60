import numpy as np
import pytest
from helpers import as_activations
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import physnb
from physnb.probes.statistics import interval, picked


@pytest.fixture
def acts():
    """Two clips a scene. Block 1 holds `speed`; `luck` is the same within a scene, and in no block."""
    rng, scene = np.random.default_rng(0), np.repeat(np.arange(60), 2)
    values = rng.normal(size=(60, 1, 2, 40))[scene] + 0.01 * rng.normal(size=(120, 1, 2, 40))
    speed = values[:, 0, 1, :3].sum(1) + 0.01 * rng.normal(size=120)
    columns = {"scene": [f"s{number}" for number in scene], "speed": speed, "luck": rng.normal(size=60)[scene]}
    return as_activations(values * np.logspace(-2, 2, 40), **columns)


def test_a_target_is_found_in_its_block_and_scenes_do_not_leak(acts):
    scores = physnb.ridge_grid(acts, ["speed", "luck"], seeds=5)
    best = picked(scores).groupby("category")
    assert set(best.get_group("speed").block) == {1} and interval(best.get_group("speed"), "r2").r2 > 0.6
    assert interval(best.get_group("luck"), "r2").r2 < 0.05
    assert set(zip(scores.train_scenes, scores.test_scenes, strict=True)) == {(36, 24)}
    control = physnb.ridge_grid(acts.sel(block=[0]), ["speed", "luck"], seeds=5)
    assert physnb.compare(scores, control, value="r2").set_index("category").verdict.speed == "holds"


def test_predictions_are_scikit_learns_from_the_training_clips_alone(acts):
    x, y = acts.values[:, 0, 1].astype(float), acts.speed.values
    row = physnb.ridge_grid(acts.sel(block=[1]), ["speed"], seeds=1).iloc[0]
    test = np.isin(y, row.true)
    reference = make_pipeline(StandardScaler(), Ridge(row.alpha * x[~test].size, solver="svd")).fit(x[~test], y[~test])
    np.testing.assert_allclose(row.predicted, reference.predict(x[test]), atol=1e-6)
    other = physnb.ridge_grid(acts.sel(block=[1]).assign_coords(speed=("clip", y + 9 * test)), ["speed"], 1).iloc[0]
    np.testing.assert_array_equal(other.predicted, row.predicted)


def test_unusable_targets_are_listed_together(acts):
    acts = acts.assign_coords(flat=("clip", [1] * 120), words=("clip", ["1.5"] * 119 + ["fast"]))
    with pytest.raises(ValueError, match=r"(?s)no column 'mass'.*flat is the same.*words is not a number for 1 clips"):
        physnb.ridge_grid(acts, ["mass", "flat", "words"])
