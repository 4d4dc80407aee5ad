"""`auto` on kinds of problem where the wrong method takes many times the passes."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning


def labels(rng, X, classes=2):
    scores = X @ rng.normal(size=(X.shape[1], classes))
    scores -= scores.mean(axis=0)
    return (1.5 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)


def solved(case, solver, passes):
    model = case.fit(n_jobs=1)
    assert (model.report_.solver, model.report_.converged) == (solver, True)
    assert model.report_.passes <= passes
    assert case.objective(model) <= case.minimum() * (1 + 1e-4)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_independent_dense_columns_go_to_lbfgs(cases, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 900))
    solved(cases.Case(X, labels(rng, X), l1_ratio=l1_ratio), "lbfgs", 25)


def test_independent_sparse_columns_stay_with_lbfgs(cases):
    rng = np.random.default_rng(0)
    X = sp.random(40_000, 2500, density=0.01, format="csr", random_state=rng)
    solved(cases.Case(X, labels(rng, X)), "lbfgs", 15)


def test_correlated_sparse_columns_leave_lbfgs_after_a_trial(cases):
    rng = np.random.default_rng(0)
    X = cases.words(rng, 25_000, 2500, 60) / 8
    scores = X @ rng.normal(size=2500)
    y = scores + 0.2 * rng.logistic(size=25_000) > np.median(scores)
    solved(cases.Case(X, y.astype(int), C=30), "lbfgs+dual", 40)


def test_correlated_columns_of_many_sizes_go_to_lbfgs(cases):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 20)) @ rng.normal(size=(20, 400)) / 3 + rng.normal(size=(3000, 400))
    case = cases.Case(X * 10 ** rng.uniform(-1, 1.5, 400), labels(rng, X, 3), l1_ratio=1.0)
    solved(case, "lbfgs", 300)


def test_few_dense_rows_under_l1_go_to_newton(cases):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4000))
    solved(cases.Case(X, labels(rng, X[:, :10]), l1_ratio=1.0), "newton-cholesky", 50)


@pytest.mark.parametrize("shift", [0, 1e6])
def test_one_hot_groups_beside_raw_counts_take_few_passes_under_l1(cases, shift):
    rng, sizes, rows = np.random.default_rng(0), np.array([3, 7, 50, 200, 4000]), 20_000
    columns = (sizes ** rng.random((rows, len(sizes)))).astype(int) + np.cumsum(sizes) - sizes
    starts = np.arange(rows + 1) * len(sizes)
    groups = sp.csr_matrix((np.ones(columns.size), columns.ravel(), starts), (rows, sizes.sum()))
    counts = np.floor(rng.lognormal(1, 1.5, (rows, 4)))
    y = labels(rng, sp.hstack([groups, np.log1p(counts)], format="csr"))
    plain, shifted = (
        cases.Case(sp.hstack([groups, counts + by], format="csr"), y, l1_ratio=1.0)
        for by in (0, shift)
    )
    model = shifted.fit(n_jobs=1)
    assert (model.report_.solver, model.report_.converged) == ("lbfgs", True)
    assert model.report_.passes <= 40
    assert shifted.objective(model) <= plain.minimum() * (1 + 1e-4)


def test_lbfgs_takes_over_from_the_dual_method_under_l1(cases):
    solved(cases.random_case(5103, (500, 4000), (50, 800), (1, 1, 0.5)), "dual+lbfgs", 40)


def test_damped_newton_steps_reach_the_minimum_where_the_hessian_is_singular(cases):
    case = cases.random_case(5704, (500, 4000), (50, 800), (1, 1, 0.5))
    model = case.fit(n_jobs=1)
    assert (model.report_.solver, model.report_.converged) == ("newton-cholesky", True)
    assert case.objective(model) <= case.objective(case.fit(solver="lbfgs")) * (1 + 1e-4)


def test_max_iter_0_takes_no_start_from_a_sample(cases):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 5))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not cases.Case(X, labels(rng, X)).fit(max_iter=0).coef_.any()
