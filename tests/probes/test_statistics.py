import numpy as np
import pandas as pd
import pytest
from helpers import quadruplets
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import physnb
from physnb.probes.splits import deal
from physnb.probes.statistics import (
    by_split,
    contrast,
    judged_means,
    over_categories,
    paired,
    picked,
    verdict,
    verdict_of_none,
)
from physnb.protocols import PROTOCOLS

TEST = PROTOCOLS["ours"].test_folds


def test_the_headline_is_at_chance_on_shuffled_labels_and_best_on_test_is_not():
    rng, rows = np.random.default_rng(0), []
    for _ in range(30):
        acts = quadruplets(rng, signal=[2] * 8)
        shuffled = rng.permuted(acts.plausible.values.reshape(-1, 4), axis=1).ravel()
        rows.append(physnb.summarize(physnb.probe_grid(acts.assign_coords(plausible=("clip", shuffled)), seeds=5)))
    table = pd.concat(rows)
    assert table.accuracy.mean() == pytest.approx(0.5, abs=0.015)
    assert table.best_on_test.mean() > 0.55


def accuracy_on_new_scenes(acts, scores, population):
    """The truth behind the interval: what each split's chosen probe, refitted by scikit-learn, scores on new scenes."""
    labels, found = acts.plausible.values, []
    for row in picked(scores).itertuples():
        train = ~np.isin(deal(~labels, acts.scene.values.astype(str), row.seed), TEST)
        scaler = StandardScaler().fit(x := acts.values[train, 0, row.block])
        probe = LogisticRegression(alpha=1 / row.C).fit(scaler.transform(x), labels[train])
        guesses = probe.predict(scaler.transform(population.values[:, 0, row.block]))
        found.append((guesses == population.plausible.values).mean())
    return np.mean(found)


def test_the_interval_covers_the_truth_when_there_is_a_signal():
    rng, signal, covered, widths = np.random.default_rng(0), (0.5, 1.5, 1.0), [], []
    population = quadruplets(rng, scenes=2000, signal=signal)
    for _ in range(200):
        scores = physnb.probe_grid(acts := quadruplets(rng, signal=signal))
        (row,) = physnb.summarize(scores).itertuples()
        covered.append(row.low <= accuracy_on_new_scenes(acts, scores, population) <= row.high)
        widths.append(row.high - row.low)
    print(f"coverage {np.mean(covered):.3f}")
    assert np.mean(covered) >= 0.92
    assert np.mean(widths) < 0.25


def made_up(**accuracies):
    fixed = {"t": 0.5, "sigma": 0.75, "block": 0, "inner_loss": 0, "train_scenes": 18, "test_scenes": 12}
    splits = {"seed": range(20), "split": range(20), "pairwise": 0, "auc": 0, "majority": 0.5, "encoder": False}
    return pd.concat([pd.DataFrame({"category": k, "accuracy": v} | fixed | splits) for k, v in accuracies.items()])


WOBBLE = np.tile([0.02, -0.02], 10)
ERROR = np.sqrt(WOBBLE.var(ddof=1) * (1 / 20 + 12 / 18))


def test_the_interval_is_nadeau_and_bengios():
    (row,) = physnb.summarize(made_up(a=0.8 + WOBBLE)).itertuples()
    assert (row.low, row.high) == pytest.approx(stats.t.interval(0.95, 19, 0.8, ERROR))


def test_contrasts_are_paired_and_corrected_by_holm():
    shared = np.linspace(0.5, 0.7, 20)
    scores = made_up(clear=shared + 0.2 + WOBBLE, slight=shared + 0.038 + WOBBLE, none=shared + WOBBLE)
    table = physnb.compare(scores, made_up(clear=shared, slight=shared, none=shared))
    assert table.verdict.tolist() == ["holds", "undecided", "does not hold"]
    for reach, tests_left in [(table.gain - table.low, [3, 2, 2]), (table.high - table.gain, [3, 1, 2])]:
        assert reach.tolist() == pytest.approx(ERROR * stats.t.isf(0.025 / np.array(tests_left), 19))
    assert verdict(0.01, 0.04) == "negligible"


def test_scores_of_other_splits_cannot_be_compared():
    scores = made_up(a=0.8 + WOBBLE)
    with pytest.raises(ValueError, match="cannot be paired"):
        physnb.compare(scores, scores.assign(split=scores.split + 1))


def test_only_an_encoders_one_level_stands_for_another():
    scores = made_up(a=0.8 + WOBBLE)
    assert physnb.compare(scores, scores.assign(t=1.0, encoder=True)).gain.tolist() == [0]
    with pytest.raises(ValueError, match=r"no scores at t = 0\.5"):
        physnb.compare(scores, scores.assign(t=1.0))


def test_the_mean_over_categories_is_judged_apart_from_them():
    rng, categories = np.random.default_rng(0), ("clip", ["first"] * 60 + ["rest"] * 60)
    ours, theirs = (
        by_split(physnb.probe_grid(quadruplets(rng, signal=[size]).assign_coords(category=categories)))
        for size in (2, 0)
    )
    found = contrast(*(pd.concat([rows, over_categories(rows)]) for rows in (ours, theirs)))
    pd.testing.assert_frame_equal(found[:2], paired(ours, theirs))
    gains = (ours.accuracy.to_numpy() - theirs.accuracy.to_numpy()).reshape(2, 20).mean(0)
    reach = stats.t.isf(0.025, 19) * np.sqrt(gains.var(ddof=1) * (1 / 20 + 2 / 3))
    assert found.iloc[2][["gain", "low"]].tolist() == pytest.approx([gains.mean(), gains.mean() - reach])


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(-0.04, 0.04, "holds"), (0.01, 0.08, "undecided"), (0.06, 0.2, "does not hold"), (-0.2, -0.06, "does not hold")],
)
def test_absence_needs_an_interval_within_the_margin(low, high, expected):
    assert verdict_of_none(low, high) == expected


def test_a_few_scenes_without_a_hit_rule_nothing_out():
    verdicts = [judged_means(pd.DataFrame({"hit": np.zeros(count)}), grain=0.5).verdict.item() for count in (8, 200)]
    assert verdicts == ["undecided", "does not hold"]
