"""Very wide and very tall problems."""

import numpy as np
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "saga", "newton-cg", "newton-cholesky"])
def test_empty_columns_change_nothing(cases, solver):
    rng = np.random.default_rng(0)
    X, y = cases.words(rng, 200, 40, 5), rng.integers(4, size=200)
    places = rng.choice(1 << 20, 40, replace=False)
    wide = sp.csr_array((X.data, places[X.indices], X.indptr), (200, 1 << 20))
    model = LogisticRegression(solver=solver, tol=1e-10)
    narrow = model.fit(X, y).coef_.copy()
    np.testing.assert_allclose(model.fit(wide, y).coef_[:, places], narrow, atol=1e-3)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(narrow)


def test_only_cholesky_by_name_squares_the_width():
    X, y = np.random.default_rng(0).normal(size=(100, 50_000)), np.arange(100) % 2
    with pytest.raises(MemoryError, match=r"20\.0 GB"):
        LogisticRegression(solver="newton-cholesky").fit(X, y)
    assert LogisticRegression().fit(X, y).report_.converged


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("classes", [2, 3])
def test_tall_tables_are_solved_from_samples(cases, classes, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 6)) + rng.normal(size=(200_000, 1))
    y = (X @ rng.normal(size=(6, classes)) + rng.gumbel(size=(200_000, classes))).argmax(axis=1)
    # A sample is likely to miss the last column altogether.
    X[12:, -1] = 0
    case = cases.Case(
        (X + np.array([0, 0, 5, 50, 0, 0])) * [1, 100, 0.1, 1, 1, 1], y, 1.0, l1_ratio
    )
    model = case.fit()
    assert case.objective(model) <= case.minimum() * (1 + 1e-4)
    assert case.worst_coefficient(model) <= 0.25
