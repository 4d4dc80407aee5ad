"""Fits that other libraries get wrong while saying nothing."""

import numpy as np
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression as Reference

SOLVERS = ["auto", "lbfgs", "saga", "newton-cg", "newton-cholesky"]
WIDE_SOLVERS = SOLVERS[:-1]
each_solver = pytest.mark.parametrize("solver", SOLVERS)
each_container = pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])


def test_study_hours():
    hours, passed = [[2], [3], [4], [5], [6], [7]], [0, 0, 0, 1, 1, 1]
    model = LogisticRegression().fit(hours, passed)
    assert model.coef_[0, 0] == pytest.approx(1.12061, abs=5e-6)
    assert model.intercept_[0] == pytest.approx(-5.04274, abs=5e-6)
    assert model.predict_proba([[4.6]])[0, 1] == pytest.approx(0.528, abs=5e-4)
    model.fit([*hours, [12]], [*passed, 1])
    assert -model.intercept_[0] / model.coef_[0, 0] == pytest.approx(4.5, abs=5e-3)


@each_solver
def test_two_row_orders_draw_together_as_tol_shrinks(solver):
    rng = np.random.default_rng(0)
    X, y, order = rng.random((300, 200)), rng.integers(2, size=300), rng.permutation(300)
    for tol in 1e-4, 1e-7, 1e-10:
        model = LogisticRegression(solver=solver, tol=tol)
        first = model.fit(X, y).coef_.copy()
        # With unit curvature from the penalty, an excess e allows a distance of sqrt(2 e).
        allowed = 2 * np.sqrt(2 * tol * model.report_.objective)
        assert np.linalg.norm(model.fit(X[order], y[order]).coef_ - first) <= allowed


@pytest.fixture(scope="module")
def rare_words(cases):
    """A million rows. The last 20 words occur five times each, always with the label 1."""
    rng = np.random.default_rng(0)
    rows = 1_000_000
    X = cases.words(rng, rows, 3000, 4) / 2
    y = (X @ rng.normal(size=3000) + rng.logistic(size=rows) > 1).astype(int)
    where = rng.choice(rows, 100, replace=False)
    y[where] = 1
    rare = sp.csr_matrix((np.ones(100), (where, np.arange(100) % 20)), (rows, 20))
    case = cases.Case(sp.hstack([X, rare], format="csr"), y)
    return case, case.fit(solver="newton-cg", tol=1e-10)


@pytest.mark.parametrize("solver", WIDE_SOLVERS)
def test_rare_words_are_not_left_behind(rare_words, solver):
    case, tight = rare_words
    model = case.fit(solver=solver)
    assert case.worst_coefficient(model) <= 0.25
    p = tight.predict_proba(case.X)[:, 1]
    standard_errors = (case.X[:, -20:].T @ (p * (1 - p)) + 1) ** -0.5
    assert (np.abs(model.coef_ - tight.coef_)[0, -20:] <= standard_errors / 4).all()


@pytest.mark.parametrize("solver", WIDE_SOLVERS)
def test_a_warm_start_learns_new_words(rare_words, solver):
    case, tight = rare_words
    old = case.X[:, -20:].getnnz(axis=1) == 0
    model = LogisticRegression(solver=solver, warm_start=True).fit(case.X[old], case.y[old])
    assert not model.coef_[0, -20:].any()
    model.fit(case.X, case.y)
    np.testing.assert_allclose(model.coef_[0, -20:], tight.coef_[0, -20:], atol=0.18)


@each_solver
@each_container
def test_scaled_and_shifted_columns_need_no_preprocessing(cases, solver, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = (X.sum(axis=1) + rng.logistic(size=200) > 0).astype(int)
    X[:, 0] *= 1e5
    exact = Reference(solver="newton-cholesky", tol=1e-12).fit(X, y)
    shifted = cases.Case(container(X + np.array([0, 1e5, 0])), y)
    assert (
        shifted.objective(shifted.fit(solver=solver)) <= cases.Case(X, y).objective(exact) * 1.0001
    )
    model = shifted.fit(solver=solver, tol=1e-12)
    np.testing.assert_allclose(model.coef_, exact.coef_, rtol=1e-4)
    assert model.intercept_[0] + 1e5 * model.coef_[0, 1] == pytest.approx(
        exact.intercept_[0], abs=1e-4
    )


@each_solver
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_sentinel_does_not_hide_its_column(cases, solver, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = (2 * X[:, 0] + rng.logistic(size=2000) > 0).astype(int)
    sentinels = np.flatnonzero(y)[:20]
    ordinary = cases.Case(np.delete(X, sentinels, 0), np.delete(y, sentinels), l1_ratio=l1_ratio)
    X[sentinels, 0] = 999999999
    case = cases.Case(X, y, l1_ratio=l1_ratio)
    assert case.objective(case.fit(solver=solver)) <= ordinary.minimum() * 1.0001


@pytest.mark.parametrize("solver", [*SOLVERS, "sgd"])
def test_extreme_values_end_promptly(solver):
    with pytest.raises(ValueError, match="magnitude"):
        LogisticRegression(solver=solver).fit([[0], [1e150]], [0, 1])
    model = LogisticRegression(solver=solver).fit([[0], [1e-200]], [0, 1])
    np.testing.assert_allclose(model.predict_proba([[0], [1e-200]]), 0.5, atol=0.01)


@each_solver
@each_container
def test_empty_rows_give_the_prior(solver, container):
    model = LogisticRegression(solver=solver).fit(
        container(np.zeros((100, 3))), np.arange(100) < 90
    )
    assert model.intercept_[0] == pytest.approx(np.log(9), abs=0.03)
    assert not model.coef_.any()


@each_solver
def test_standing_still_is_not_convergence(solver):
    X, y = [[0], [0], [1], [-1]], [0, 1, 1, 0]
    for seed in range(100):
        model = LogisticRegression(C=1.05, l1_ratio=1, solver=solver, random_state=seed)
        # At the minimum, 2 C sigmoid(-w) = 1.
        assert model.fit(X, y).coef_[0, 0] == pytest.approx(np.log(1.1), abs=1e-3)


@each_solver
@pytest.mark.parametrize("classes", [2, 3])
def test_collinear_columns_give_the_right_probabilities(solver, classes):
    rng = np.random.default_rng(0)
    x, group, y = (
        rng.normal(size=400),
        np.eye(3)[np.arange(400) % 3],
        rng.integers(classes, size=400),
    )
    independent = np.column_stack([x, group[:, 1:]])
    exact = Reference(C=np.inf, solver="newton-cg", tol=1e-10).fit(independent, y)
    X = np.column_stack([x, x, group])
    model = LogisticRegression(C=np.inf, solver=solver, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), exact.predict_proba(independent), atol=1e-4)


@each_solver
@each_container
@pytest.mark.parametrize("rows", [120, 20_000])
@pytest.mark.parametrize("classes", [2, 3])
def test_an_unpenalised_constant_column_changes_nothing(cases, solver, container, rows, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    y = (X[:, :classes] + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    exact = Reference(C=np.inf, solver="newton-cg", tol=1e-10).fit(X, y)
    case = cases.Case(container(np.column_stack([X, np.ones(rows)])), y, np.inf)
    model = case.fit(solver=solver)
    assert case.objective(model) <= cases.Case(X, y, np.inf).objective(exact) * 1.0001
    assert np.abs(model.coef_).max() < 5


@each_solver
def test_very_unequal_weights(solver):
    model = LogisticRegression(C=np.inf, solver=solver)
    model.fit([[0], [0], [1], [1]], [0, 1, 0, 1], [3, 1, 1000, 3000])
    assert model.intercept_[0] == pytest.approx(-np.log(3), abs=1e-3)
    assert model.coef_[0, 0] == pytest.approx(2 * np.log(3), abs=1e-3)


@each_solver
def test_max_iter_caps_all_methods_together(cases, solver):
    case = cases.random_case(3, (500, 501), (30, 31))
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = case.fit(solver=solver, max_iter=1, tol=1e-14)
    assert model.n_iter_[0] == 1
    assert model.report_.objective == pytest.approx(case.C * case.objective(model))


@each_solver
def test_an_unreachable_tolerance_ends(cases, solver):
    case = cases.random_case(3, (500, 501), (30, 31))
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = case.fit(solver=solver, tol=0)
    assert case.objective(model) <= case.minimum() * (1 + 1e-5)
