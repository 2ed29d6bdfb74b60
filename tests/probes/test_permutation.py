import numpy as np
import pytest
from helpers import quadruplets

import physnb
from physnb.probes.permutation import p_values


def test_each_labelling_scores_as_the_whole_probe_grid_would():
    acts = quadruplets(np.random.default_rng(0), signal=(0, 1.5, 1))
    scores = physnb.permutation_scores(acts, permutations=3, seeds=4).set_index("permutation")
    _, scene = np.unique(acts.scene, return_inverse=True)
    flips = np.random.default_rng(0).random((4, 30))[:, scene] < 0.5
    for permutation, plausible in [(0, acts.plausible.values), (2, acts.plausible.values ^ flips[2])]:
        expected = physnb.summarize(physnb.probe_grid(acts.assign_coords(plausible=("clip", plausible)), 4)).iloc[0]
        for name in ("accuracy", "best_on_test"):
            assert scores.loc[permutation, name] == pytest.approx(expected[name], abs=0.006)


def test_noise_is_rejected_at_the_stated_rate_and_a_signal_always():
    rng = np.random.default_rng(0)

    def p(signal):
        return p_values(physnb.permutation_scores(quadruplets(rng, signal=signal), permutations=19, seeds=1)).item()

    of_noise = np.array([p((0, 0, 0)) for _ in range(60)])
    assert (of_noise <= 0.05).mean() <= 0.1 and 0.4 < of_noise.mean() < 0.68
    assert p((0, 4, 0)) == 1 / 20
