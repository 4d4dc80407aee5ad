"""Any solver takes any penalty, weights, offsets, loss and container."""

import itertools
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression as Reference

CONTAINERS = {
    "csr": sp.csr_array,
    "csr32": lambda X: sp.csr_array(X.astype(np.float32)),
    "dense": lambda X: X.toarray(),
    "dense32": lambda X: X.toarray().astype(np.float32),
}


def make(cases, rows, columns, classes, l1_ratio, extras):
    rng = np.random.default_rng(0)
    X = cases.words(rng, rows, columns, 12) / 4
    y = (X @ rng.normal(size=(columns, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    case = cases.Case(X, y, 2.0, l1_ratio)
    if extras:
        case.weight = rng.integers(4, size=rows).astype(float)
        case.offset = rng.normal(size=(rows, classes) if classes > 2 else rows)
        case.factor = rng.uniform(0.5, 2, columns)
    return case


@pytest.mark.parametrize("extras", [False, True], ids=["plain", "weights, offsets, factors"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("classes", [2, 3, 11])
def test_every_solver_reaches_the_same_optimum(cases, classes, l1_ratio, extras):
    case = make(cases, 600, 21, classes, l1_ratio, extras)
    minimum, X = case.minimum(), case.X
    solvers = ["auto", "lbfgs", "saga", "newton", "newton-cg", "newton-cholesky", "sgd"]
    for solver, container in itertools.product(solvers, CONTAINERS.values()):
        case.X = container(X)
        with warnings.catch_warnings():
            if solver == "sgd":
                warnings.simplefilter("ignore", ConvergenceWarning)
            model = case.fit(solver=solver)
        allowed = 1e-4 if model.report_.converged else 1e-2
        assert case.objective(model) <= minimum * (1 + allowed), model.report_
        assert solver == "auto" or model.report_.solver.startswith(solver)
        assert classes == 2 or abs(model.intercept_.sum()) < 1e-5


@pytest.mark.parametrize("container", ["csr", "dense32"])
@pytest.mark.parametrize("extras", [False, True], ids=["plain", "weights, offsets"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("classes", [2, 5])
def test_the_dual_method_reaches_it_too(cases, classes, l1_ratio, extras, container):
    case = make(cases, 2000, 2100, classes, l1_ratio, extras)
    case.factor = None
    minimum = case.minimum()
    case.X = CONTAINERS[container](case.X)
    model = case.fit()
    assert model.report_.solver.startswith("dual")
    assert case.objective(model) <= minimum * (1 + 1e-4)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "saga", "newton-cg", "newton-cholesky"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_coefficients_and_exact_zeros_match_scikit_learn(cases, solver, l1_ratio):
    case = make(cases, 300, 40, 3, l1_ratio, extras=False)
    exact = Reference(
        C=2.0, l1_ratio=l1_ratio, solver="saga", tol=1e-10, max_iter=10**5, random_state=0
    )
    exact.fit(case.X, case.y)
    model = case.fit(solver=solver, tol=1e-12)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-4)
    np.testing.assert_array_equal(model.coef_ == 0, exact.coef_ == 0)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "saga", "newton-cg"])
@pytest.mark.parametrize("classes", [2, 4])
def test_any_thread_count_is_right_and_repeatable(cases, solver, classes):
    case = make(cases, 100_000, 3000, classes, 0, extras=False)
    minimum, alone = case.minimum(), case.fit(solver=solver, n_jobs=1).report_
    assert alone.threads == 1
    for threads in 2, 8, 64:
        model = case.fit(solver=solver, n_jobs=threads)
        assert case.objective(model) <= minimum * (1 + 1e-4)
        assert model.report_.passes <= 2 * alone.passes + 2
        np.testing.assert_array_equal(model.coef_, case.fit(solver=solver, n_jobs=threads).coef_)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_many_labels_in_one_pass_match_their_own_fits(cases, fit_intercept):
    case = make(cases, 3000, 2500, 20, 0, extras=False)
    case.weight = np.random.default_rng(0).integers(4, size=3000).astype(float)
    model = case.fit(multi_class="ovr", fit_intercept=fit_intercept, n_jobs=2)
    for label, report in enumerate(model.report_.per_class):
        alone = cases.Case(case.X, (case.y == label).astype(int), case.C, weight=case.weight)
        tight = alone.fit(solver="newton-cg", tol=1e-9, fit_intercept=fit_intercept)
        lowest = alone.objective(tight)
        tight.coef_, tight.intercept_ = model.coef_[[label]], model.intercept_[[label]]
        assert alone.objective(tight) <= lowest * (1 + 1e-4)
        assert alone.worst_coefficient(tight) <= 0.25 or not fit_intercept
        assert report.objective == pytest.approx(case.C * alone.objective(tight), rel=1e-6)
