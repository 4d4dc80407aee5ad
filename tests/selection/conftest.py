import numpy as np
import pytest


@pytest.fixture
def make_data():
    """Makes overlapping classes, from columns that are half zeros."""

    def make(classes=2, rows=300, columns=4, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.5)
        scores = X @ rng.normal(size=(columns, classes)) + rng.gumbel(size=(rows, classes))
        return X, scores.argmax(axis=1)

    return make
