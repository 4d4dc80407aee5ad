"""Without a penalty, separated classes have no best coefficients."""

import numpy as np
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression
from fastlogit.exceptions import SeparationWarning

SOLVERS = ["auto", "lbfgs", "saga", "sgd", "newton-cg", "newton-cholesky"]
each_solver = pytest.mark.parametrize("solver", SOLVERS)


def separated(X, y, solver, **parameters):
    with pytest.warns(SeparationWarning, match="separation"):
        model = LogisticRegression(solver=solver, **{"C": np.inf} | parameters).fit(X, y)
    assert not model.report_.converged
    assert np.isfinite(model.predict_log_proba(X)).all()
    return model


@each_solver
@pytest.mark.parametrize("shift", [0, 10])
def test_complete_and_quasi_complete(solver, shift):
    X, y = np.array([[-2], [-1], [1], [2], [0], [0]]) + shift, np.array([0, 0, 1, 1, 0, 1])
    separated(X, y, solver)
    model = separated(X[:4], y[:4], solver)
    assert solver == "sgd" or (model.predict(X[:4]) == y[:4]).all()


@each_solver
def test_a_rare_bin_without_positives_is_named(solver):
    rows = 200_000 if solver == "sgd" else 1_000_000
    rng = np.random.default_rng(0)
    bins, y = rng.integers(4, size=rows), rng.random(rows) < 0.3
    bins[:7], y[:7] = 4, False
    X = sp.csr_array((np.ones(rows), bins, np.arange(rows + 1)))
    assert separated(X, y, solver, max_iter=3 if solver == "sgd" else None).report_.separating == (
        4,
    )


@each_solver
@pytest.mark.parametrize("classes", [2, 3])
def test_a_dropped_level_separates_through_the_others(solver, classes):
    rng = np.random.default_rng(0)
    level, y = rng.integers(3, size=600), rng.integers(classes, size=600)
    y[level == 0] = 0
    X = np.column_stack([rng.normal(size=600), level == 1, level == 2])
    assert separated(X, y, solver).report_.separating == (1, 2)


def test_only_unpenalised_columns_can_separate():
    X, y = np.array([[-2, 1], [-1, -1], [1, 1], [2, -1]]), [0, 0, 1, 1]
    assert separated(X, y, "auto", C=1, penalty_factor=[0, 1]).report_.separating == (0,)
    assert LogisticRegression(penalty_factor=[1, 0]).fit(X, y).report_.converged


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "saga", "newton-cg"])
def test_a_near_miss_is_no_separation(solver):
    x = np.append(np.linspace(-5, 5, 200), 0.1)
    y = np.append(x[:-1] > 0, False)
    assert LogisticRegression(C=np.inf, solver=solver).fit(x[:, None], y).report_.converged
