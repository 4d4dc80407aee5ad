"""`choose_threshold` against trying every threshold."""

import numpy as np
import pytest
from fastlogit import LogisticRegression, choose_threshold
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("goal", "merit"),
    [
        ({}, lambda tp, fp, fn: 2 * tp / (2 * tp + fp + fn)),
        ({"beta": 3}, lambda tp, fp, fn: 10 * tp / (10 * tp + fp + 9 * fn)),
        ({"cost_fn": 6}, lambda tp, fp, fn: -fp - 6 * fn),
        ({"cost_fp": 9, "cost_fn": 0.5}, lambda tp, fp, fn: -9 * fp - 0.5 * fn),
        ({"min_precision": 0.75}, lambda tp, fp, fn: tp if tp >= 3 * fp else -1),
        ({"min_recall": 0.8}, lambda tp, fp, fn: tp / (tp + fp) if tp >= 4 * fn else -1),
    ],
)
def test_no_other_threshold_does_better(goal, merit, seed, weighted):
    rng = np.random.default_rng(seed)
    proba, weights = rng.random(80).round(1 + seed % 2), rng.integers(0, 4, 80)
    y, proba[proba == 0] = rng.random(80) < proba, -0.0
    weights = weights if weighted else np.ones(80)

    def merit_at(threshold):
        taken = proba >= threshold
        return merit(weights @ (taken & y), weights @ (taken & ~y), weights @ (~taken & y))

    chosen = choose_threshold(y, proba, sample_weight=weights if weighted else None, **goal)
    assert 0 <= chosen <= 1
    assert_allclose(merit_at(chosen), max(map(merit_at, [*proba, 1])))


def test_costs_lead_to_the_bayes_threshold_on_calibrated_probabilities():
    rng = np.random.default_rng(0)
    proba = rng.random(200_000)
    assert_allclose(choose_threshold(rng.random(200_000) < proba, proba, cost_fn=4), 0.2, atol=0.02)


def test_the_chosen_threshold_holds_in_predict(make_data):
    X, y = make_data()
    X, y = X.astype(np.float32), np.array(["ham", "spam"])[y]
    clf = LogisticRegression().fit(X, y)
    clf.set_params(threshold=choose_threshold(y, clf.predict_proba(X), min_recall=0.95))
    assert 0.95 <= (clf.predict(X)[y == "spam"] == "spam").mean() < 1


def test_each_label_gets_its_own():
    Y, proba = [[0, 1], [1, 0], [1, 0]], [[0.25, 0.25], [0.75, 0.125], [1.0, 0.0]]
    assert_array_equal(choose_threshold(Y, proba), [0.5, 0.1875])


@pytest.mark.parametrize(
    ("y", "proba", "goal", "message"),
    [
        ([0, 1], [0.9, 0.1], {"min_precision": 0.9}, "best on these rows is 0.5"),
        ([0, 1], [0.1, 0.9], {"beta": 2, "cost_fn": 2}, "one goal"),
        ([0, 1], [0.1, 0.9], {"min_recall": 90}, "min_recall"),
        ([0, 1], [0.1, 0.9], {"sample_weight": [1, 0]}, "no positives"),
        ([0, 1], [-2.0, 3.0], {}, "between 0 and 1"),
        ([0, 1], [0.1, np.nan], {}, "NaN"),
        ([0, 1], [0.1], {}, "shape"),
        ([0, 1, 2], [0.1, 0.2, 0.3], {}, "two classes"),
    ],
)
def test_impossible_requests_are_named(y, proba, goal, message):
    with pytest.raises(ValueError, match=message):
        choose_threshold(y, proba, **goal)
