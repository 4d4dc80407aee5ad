"""Weak L1 penalties on wide rows, where the other methods creep and the barrier takes over."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning


def near_twins(cases, classes, **more):
    """Nearly separable text, in which some rows come again, barely changed, with another label."""
    rng = np.random.default_rng(0)
    X = cases.words(rng, 400, 2500 // classes * 2, 8) / 3
    y = (X @ rng.normal(size=(X.shape[1], classes))).argmax(axis=1)
    twins = X[:60].copy()
    twins.data *= rng.uniform(0.99, 1.01, twins.nnz)
    X, y = sp.vstack([X, twins], format="csr"), np.append(y, (y[:60] + 1) % classes)
    # No column is empty, so none is dropped to leave a narrow problem.
    rare = (np.arange(X.shape[1]) % len(y), np.arange(X.shape[1]))
    X = X + sp.csr_matrix((np.full(X.shape[1], 1e-3), rare), X.shape)
    return cases.Case(X, y, **{"C": 1e4, "l1_ratio": 1.0} | more)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "saga"])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_barrier_reaches_the_minimum_with_exact_zeros(cases, classes, solver):
    case = near_twins(cases, classes)
    model = case.fit(solver=solver)
    assert model.report_.converged
    assert model.report_.solver.endswith("barrier")
    assert np.count_nonzero(model.coef_) < len(case.y) * (classes - 1)
    assert case.worst_coefficient(model) <= 0.25
    reached = case.objective(model)
    with warnings.catch_warnings(action="ignore"):
        model.set_params(warm_start=True, solver="newton", tol=1e-12).fit(case.X, case.y)
    assert reached <= case.lower_bound(model) * (1 + 1e-4)


def test_the_barrier_takes_weights_offsets_factors_and_dense_rows(cases):
    rng = np.random.default_rng(1)
    case = near_twins(cases, 2, l1_ratio=0.9999)
    rows, columns = case.X.shape
    case.weight, case.offset = rng.integers(4, size=rows).astype(float), rng.normal(size=rows)
    case.X, case.factor = case.X.toarray(), rng.uniform(0.5, 2, columns)
    model = case.fit(solver="lbfgs")
    assert model.report_.converged
    assert model.report_.solver.endswith("barrier")
    reached = case.objective(model)
    with warnings.catch_warnings(action="ignore"):
        model.set_params(warm_start=True, solver="newton", tol=1e-10)
        model.fit(case.X, case.y, case.weight, case.offset)
    assert reached <= case.lower_bound(model) * (1 + 1e-4)


def test_max_iter_holds_within_the_barrier(cases):
    case = near_twins(cases, 2)
    most = case.fit(solver="lbfgs").n_iter_[0] - 5
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = case.fit(solver="lbfgs", max_iter=most)
    assert model.n_iter_[0] == most
    assert model.report_.objective == pytest.approx(case.C * case.objective(model))


def test_the_barrier_can_start_from_zero(cases):
    # These weights throw SAGA so far off that it hands back its start.
    case = cases.random_case(153, (30, 3000), (2, 800), (1.0, 1.0, 0.5))
    model = case.fit(solver="saga", n_jobs=1)
    assert model.report_.converged
    assert model.report_.solver == "saga+barrier"
    assert case.worst_coefficient(model) <= 0.25


@pytest.mark.parametrize(("seed", "warm"), [(21752, False), (21013, True)])
def test_lbfgs_does_not_end_among_flat_directions(cases, seed, warm):
    case = cases.random_case(seed, (100, 3000), (200, 3000), (1, 1, 0.5))
    model = case.fit(solver="lbfgs", n_jobs=1, C=case.C / (2.3 if warm else 1))
    if warm:
        model.set_params(warm_start=True, C=case.C).fit(case.X, case.y, case.weight)
    assert model.report_.converged
    reached = case.objective(model)
    with warnings.catch_warnings(action="ignore"):
        model.set_params(warm_start=True, tol=1e-7, max_iter=300).fit(case.X, case.y, case.weight)
    assert reached <= case.objective(model) * (1 + 1e-4)
