import numpy as np
import pytest


@pytest.fixture(params=["auto", "lbfgs", "saga", "sgd", "newton-cg", "newton-cholesky"])
def solver(request):
    return request.param


@pytest.fixture
def options(solver):
    """Parameters under which two equivalent fits agree to within `atol`."""
    return {"solver": solver, "tol": 1e-3 if solver == "sgd" else 1e-12}


@pytest.fixture
def atol(solver):
    return 0.1 if solver == "sgd" else 1e-4


@pytest.fixture
def make_data():
    """Makes overlapping classes, from columns that are half zeros and exact in float32."""

    def make(classes=2, rows=240, columns=5, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.integers(-8, 9, (rows, columns)) / 4 * (rng.random((rows, columns)) < 0.5)
        scores = X @ rng.normal(size=(columns, classes)) + rng.gumbel(size=(rows, classes))
        return X, scores.argmax(axis=1)

    return make
