import numpy as np
import pytest
from helpers import as_activations, quadruplets
from sklearn.metrics import accuracy_score, roc_auc_score

import physnb
from physnb.probes.grid import metrics, scene_pairs
from physnb.probes.splits import deal
from physnb.protocols import PROTOCOLS

TEST = PROTOCOLS["ours"].test_folds


def test_the_grid_finds_the_block_with_the_signal():
    scores = physnb.probe_grid(quadruplets(np.random.default_rng(0), signal=(0, 4, 0), levels=2), seeds=5)
    assert len(scores) == 2 * 3 * 5
    summary = physnb.summarize(scores)
    assert summary.t.tolist() == [0.5, 0.8]
    assert (summary.block == 1).all()
    assert (summary.accuracy > 0.88).all()
    assert summary.mean_over_blocks.tolist() == pytest.approx((summary.accuracy + 1) / 3, abs=0.05)


def test_test_scenes_have_no_say_in_the_choices():
    acts = quadruplets(np.random.default_rng(0), signal=(1, 1, 1))
    test = np.isin(deal(~acts.plausible.values, acts.scene.values.astype(str), 0), TEST)
    other = acts.copy(deep=True)
    other[test] = 3 * np.random.default_rng(1).normal(size=other[test].shape) + 2
    ours, theirs = physnb.probe_grid(acts, 1), physnb.probe_grid(other, 1)
    assert ours.C.tolist() == theirs.C.tolist()
    assert ours.inner_loss.tolist() == pytest.approx(theirs.inner_loss.tolist(), abs=0.005)


def test_metrics_match_their_definitions():
    implausible, scenes = np.array([0, 0, 1, 1, 0, 1, 0, 1], bool), np.array(list("aaaabbcc"))
    logits, test = np.array([[-1, 2, 2, 3, 1, 0.5, 9, -9]]), (scenes != "c")[None]
    found = metrics(logits, implausible, test, scene_pairs(implausible, scenes))
    assert found["accuracy"] == pytest.approx(accuracy_score(implausible[:6], logits[0, :6] > 0))
    assert found["auc"] == pytest.approx(roc_auc_score(implausible[:6], logits[0, :6]))
    assert found["pairwise"] == pytest.approx((1 + 1 + 0.5 + 1 + 0) / 5)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"plausible": True, "scene": list("abcdefghijkl")}, "0 an implausible one.*both classes"),
        ({"plausible": [True, False] * 6, "scene": list("aaaabbbbcccc")}, "at least 5 scenes"),
        ({"plausible": [True, False] * 6}, "independent=True"),
        ({"label": [True, False] * 6}, "a column named `plausible`"),
        ({"plausible": [True, False] * 5 + [True, None], "scene": list("abcdefghijkl")}, "(?s)plausible.*array-11"),
        ({"plausible": ["no", "yes"] * 6, "scene": list("abcdefghijkl")}, "true or false"),
    ],
)
def test_unusable_labels_say_what_is_needed(columns, message):
    acts = as_activations(np.zeros((12, 1, 1, 2)), **columns)
    for probe in (physnb.probe_grid, physnb.fit_probe):
        with pytest.raises(ValueError, match=message):
            probe(acts)


def test_independent_clips_need_no_scene():
    plausible = np.arange(20) < 10
    values = plausible[:, None, None, None] + 0.1 * np.random.default_rng(0).normal(size=(20, 1, 1, 2))
    scores = physnb.probe_grid(as_activations(values, plausible=plausible), 3, independent=True)
    assert (scores.accuracy == 1).all()
    assert scores.pairwise.isna().all()
