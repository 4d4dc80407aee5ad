"""Dense rows that are far fewer than the columns are fitted in their own span."""

import numpy as np
import pytest
from fastlogit import LogisticRegression
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning


def few_rows(cases, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 5)) @ rng.normal(size=(5, 700)) + rng.normal(size=(80, 700))
    return cases.Case(X, (X[:, :classes] + rng.gumbel(size=(80, classes))).argmax(axis=1))


@pytest.mark.parametrize("twist", ["none", "shifted", "twins", "weights", "offsets", "float32"])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_start_is_the_minimum(cases, classes, twist):
    case, rng = few_rows(cases, classes), np.random.default_rng(1)
    if twist == "shifted":
        case.X += 1e3
    elif twist == "twins":
        case.X[40:] = case.X[:40]
    elif twist == "weights":
        case.weight = rng.integers(4, size=80).astype(float)
    elif twist == "offsets":
        case.offset = rng.normal(size=80 if classes == 2 else (80, classes))
    elif twist == "float32":
        case.X = case.X.astype(np.float32)
    model = case.fit()
    assert model.report_.converged
    assert model.report_.solver == "row-space+lbfgs"
    assert model.report_.passes < 30
    assert case.objective(model) <= case.minimum() * (1 + 1e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_coefficients_are_scikit_learns(cases, fit_intercept):
    case = few_rows(cases, 3)
    ours = LogisticRegression(fit_intercept=fit_intercept, tol=1e-10).fit(case.X + 1, case.y)
    theirs = linear_model.LogisticRegression(
        fit_intercept=fit_intercept, tol=1e-12, solver="newton-cg"
    ).fit(case.X + 1, case.y)
    assert ours.report_.solver.startswith("row-space")
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)


def test_max_iter_0_leaves_the_coefficients_at_zero(cases):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not few_rows(cases, 2).fit(max_iter=0).coef_.any()


def test_a_warm_start_at_the_minimum_is_kept(cases):
    case = few_rows(cases, 2)
    model = case.fit(tol=1e-10, warm_start=True)
    assert model.set_params(tol=1e-4).fit(case.X, case.y).report_.solver == "lbfgs"


def test_a_huge_row_without_weight_spoils_nothing(cases):
    case = few_rows(cases, 2)
    case.weight = np.append(0.0, np.ones(79))
    minimum = case.minimum()
    case.X[0] = 1e9
    model = case.fit()
    assert model.report_.converged
    assert case.objective(model) <= minimum * (1 + 1e-4)
