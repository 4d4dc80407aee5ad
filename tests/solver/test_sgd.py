"""One sweep of `partial_fit` comes close to the exact fit, in large batches and in small."""

import numpy as np
import pytest
from fastlogit import LogisticRegression
from sklearn.metrics import log_loss


@pytest.mark.parametrize("batch", [500, 5000], ids=["every row", "sampled"])
@pytest.mark.parametrize(
    ("classes", "bias"), [(2, 0), (2, 7), (4, 0)], ids=["even", "rare", "many"]
)
def test_one_sweep_predicts_nearly_as_well_as_a_fit(cases, batch, classes, bias):
    rng = np.random.default_rng(0)
    X = cases.words(rng, 150_000, 500, 10) / 3
    scores = X @ rng.normal(scale=2, size=(500, classes)) + rng.gumbel(size=(150_000, classes))
    scores[:, 0] += bias
    X, y, X_test, y_test = (
        X[:100_000],
        scores[:100_000].argmax(1),
        X[100_000:],
        scores[100_000:].argmax(1),
    )
    model = LogisticRegression()
    for start in range(0, len(y), batch):
        model.partial_fit(X[start : start + batch], y[start : start + batch], range(classes))
    exact = LogisticRegression().fit(X, y).predict_proba(X_test)
    learned = model.predict_proba(X_test)
    assert log_loss(y_test, learned) <= 1.03 * log_loss(y_test, exact)
    np.testing.assert_allclose(learned.mean(axis=0), exact.mean(axis=0), rtol=0.15)
