"""On random problems, every fit converges, and is as close to the minimum as it says."""

import warnings

import pytest

PENALTIES = (0.0, 0.0, 0.5, 1.0)


def check(case, minimum, solver):
    model = case.fit(solver=solver)
    assert model.report_.converged
    assert case.objective(model) <= minimum * (1 + 1e-4), model.report_
    assert case.worst_coefficient(model) <= 0.25 + 1e-6
    return model.report_


@pytest.mark.parametrize("seed", range(60))
def test_small_problems(cases, seed):
    case = cases.random_case(seed, (30, 1500), (2, 60), PENALTIES)
    minimum = case.minimum()
    for solver in "auto", "lbfgs", "saga", "newton-cg", "newton-cholesky":
        check(case, minimum, solver)


def test_l1_with_very_unequal_weights_converges(cases):
    case = cases.random_case(18, (2000, 5000), (300, 3000), (0.5, 1.0, 1.0))
    case.X = case.X[:, :500]
    model = case.fit()
    assert model.report_.converged
    assert case.objective(model) <= case.objective(case.fit(solver="newton", tol=1e-7)) * 1.0001


@pytest.mark.parametrize("seed", range(16))
def test_problems_too_wide_to_polish(cases, seed):
    case = cases.random_case(seed, (2000, 5000), (300, 3000))
    minimum = case.minimum()
    for solver in "auto", "lbfgs", "saga", "newton-cg":
        check(case, minimum, solver)


@pytest.mark.parametrize("seed", [1, 20, 32, 37, 379])
def test_a_weak_l1_penalty_does_not_end_on_a_plateau(cases, seed):
    case = cases.random_case(seed, (2000, 8000), (2100, 6000), (1.0, 1.0, 0.5))
    model = case.fit()
    assert model.report_.converged
    reached = case.objective(model)
    with warnings.catch_warnings(action="ignore"):
        model.set_params(warm_start=True, solver="newton", tol=1e-7, max_iter=10)
        model.fit(case.X, case.y, case.weight)
    assert reached <= case.objective(model) * (1 + 1e-4)
