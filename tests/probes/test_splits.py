import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from physnb.probes.splits import deal
from physnb.protocols import PROTOCOLS

scenes_of_labels = st.lists(st.lists(st.booleans(), min_size=1, max_size=4), min_size=12, max_size=40).filter(
    lambda scenes: all(sum(label in scene for scene in scenes) >= 5 for label in (False, True))
)

TEST = PROTOCOLS["ours"].test_folds


@given(scenes_of_labels, st.integers(0, 100))
def test_splits_keep_scenes_whole_and_both_classes_in_every_fold(groups, seed):
    labels = np.concatenate(groups)
    scenes = np.repeat([f"s{index}" for index in range(len(groups))], [len(group) for group in groups])
    folds = deal(labels, scenes, seed)
    assert all(len(set(folds[scenes == scene])) == 1 for scene in scenes)
    assert all(set(labels[folds == fold]) == {False, True} for fold in range(5))
    assert abs(len(set(scenes[np.isin(folds, TEST)])) - 0.4 * len(groups)) < 1
    order = np.random.default_rng(seed).permutation(len(labels))
    np.testing.assert_array_equal(deal(labels[order], scenes[order], seed), folds[order])


def test_seeds_give_different_splits():
    labels, scenes = np.tile([True, False], 30), np.repeat(np.arange(30), 2)
    assert len({np.isin(deal(labels, scenes, seed), TEST).tobytes() for seed in range(20)}) == 20
