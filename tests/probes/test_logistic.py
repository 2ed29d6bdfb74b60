import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from physnb.probes.logistic import CS, Regressions


@pytest.mark.parametrize(("clips", "channels", "signal"), [(200, 12, 1), (120, 128, 2), (40, 600, 1), (200, 16, 30)])
def test_fits_match_scikit_learn(clips, channels, signal):
    rng = np.random.default_rng(0)
    labels = rng.random(clips) < 0.4
    x = rng.normal(size=(clips, 6)) @ rng.normal(size=(6, channels)) + 0.2 * rng.normal(size=(clips, channels))
    x[:, 0] += signal * labels
    x = x * np.geomspace(1e-3, 1e3, channels) + 50
    rows = rng.random((len(CS), clips)) < 0.6
    x[:, 1], x[:, 2] = 7, ~rows[0]  # constant everywhere, and constant on the first fit's rows
    regressions = Regressions(x, labels)
    weights, biases = regressions.in_raw_units(*regressions.fit(rows, np.array(CS)))
    for fit, C in enumerate(CS):
        exact = LogisticRegression(alpha=1 / C, tol=1e-10, solver="newton-cholesky")
        reference = make_pipeline(StandardScaler(), exact)
        expected = reference.fit(x[rows[fit]], labels[rows[fit]]).decision_function(x)
        np.testing.assert_allclose(x @ weights[fit] + biases[fit], expected, atol=0.02 * expected.std())


def test_constant_features_give_the_base_rate():
    regressions = Regressions(np.ones((20, 3)), np.arange(20) < 5)
    logits = regressions.logits(*regressions.fit(np.ones((1, 20), bool), np.ones(1)))
    assert logits.sigmoid().numpy() == pytest.approx(0.25, abs=1e-3)
