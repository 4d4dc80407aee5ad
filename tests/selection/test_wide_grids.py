"""Binary L2 grids on wide sparse data are fitted many to a pass, and meet the same rule."""

import numpy as np
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression, LogisticRegressionCV, _fastlogit, regularization_path
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

CS = np.logspace(-4, 4, 7)
# Whether sharing passes pays depends on the fits that there are to a thread.
FULL_GROUP = np.logspace(-4, 4, 16)


@pytest.fixture(scope="module")
def counts():
    """Word counts with a long tail, sorted by their labels, of which a quarter are positive."""
    rng = np.random.default_rng(0)
    words = (8000 ** rng.random(600 * 40)).astype(np.int32)
    X = sp.csr_array((np.ones(len(words)), words, np.arange(0, len(words) + 1, 40)), (600, 20_000))
    X.sum_duplicates()
    scores = X @ rng.normal(size=20_000) + rng.logistic(size=600)
    return X[np.argsort(scores)], np.arange(600) >= 450


@pytest.fixture
def abreast(monkeypatch):
    """The reports of the fits that were done many to a pass."""
    reports, trace = [], _fastlogit.trace_abreast

    def recording(*arguments):
        paths = trace(*arguments)
        reports.extend(step[2] for steps in paths for step in steps)
        return paths

    monkeypatch.setattr(_fastlogit, "trace_abreast", recording)
    return reports


def assert_converged(X, y, weights, C, coef, intercept, tol=1e-4):
    """Checks both parts of the stopping rule, and returns the least objective."""

    def objective(coef, intercept):
        margins = np.where(y, 1, -1) * (X @ coef + (intercept or 0))
        return weights @ np.logaddexp(0, -margins) + coef @ coef / (2 * C)

    peer = linear_model.LogisticRegression(
        C=C, solver="newton-cg", tol=1e-11, fit_intercept=intercept is not None
    ).fit(X.astype(float), y, weights)
    least = objective(peer.coef_[0], peer.intercept_[0])
    assert objective(coef, intercept) <= least * (1 + tol)
    proba = expit(X @ coef + (intercept or 0))
    slopes = X.T @ (weights * (proba - y)) + coef / C
    curvatures = X.power(2).T @ (weights * proba * (1 - proba)) + 1 / C
    assert (slopes**2 <= 625 * tol * weights[weights > 0].mean() * curvatures).all()
    return least


@pytest.mark.parametrize(
    ("dtype", "intercept", "tol", "weighted"),
    [("f8", True, 1e-4, False), ("f4", True, 1e-6, True), ("f8", False, 1e-4, True)],
)
def test_each_fit_meets_the_stopping_rule(counts, abreast, dtype, intercept, tol, weighted):
    X, y = normalize(counts[0]).astype(dtype), counts[1]
    weights = 2.5 * (np.arange(600) % 4) if weighted else np.ones(600)
    options = {"fit_intercept": intercept, "tol": tol, "n_jobs": 1}
    path = regularization_path(X, y, Cs=FULL_GROUP, sample_weight=weights, **options)
    fits = list(zip(FULL_GROUP, path.coefs, path.intercepts, abreast, strict=True))
    for C, coef, (b,), report in fits[::3]:
        least = assert_converged(X, y, weights, C, coef[0], b if intercept else None, tol)
        assert least * (1 - 1e-7) <= report["objective"]
        assert report["objective"] * (1 - report["gap"]) <= least * (1 + 1e-7)


def test_fits_that_are_too_slow_for_it_go_to_the_other_solvers(counts, abreast):
    X, y = counts
    X = X @ sp.diags_array(np.where(np.arange(20_000) < 5, 30.0, 1.0))
    path = regularization_path(X, y, Cs=np.logspace(-7, -1, 16), n_jobs=1)
    assert 0 < len(abreast) < 16
    for C, coef, intercept in list(zip(path.Cs, path.coefs, path.intercepts, strict=True))[::3]:
        assert_converged(X, y, np.ones(600), C, coef[0], intercept[0])


@pytest.mark.parametrize("budget", [1 << 28, 1 << 20])
def test_folds_keep_to_their_own_rows(counts, abreast, monkeypatch, budget):
    monkeypatch.setattr("fastlogit._trace._BUDGET", budget)
    X, y = normalize(counts[0]), counts[1]
    rng = np.random.default_rng(0)
    cv = [(rng.integers(0, 200, 400) * 3 + k, np.arange((k + 1) % 3, 600, 3)) for k in range(3)]
    options = {"class_weight": "balanced", "tol": 1e-6, "n_jobs": 1}
    clf = LogisticRegressionCV(Cs=CS, cv=cv, **options).fit(X, y)
    assert len(abreast) > 12
    for scores, (train, test) in zip(clf.scores_[True], cv, strict=True):
        for score, C in zip(scores[::3], CS[::3], strict=True):
            plain = LogisticRegression(C=C, solver="newton-cg", **options).fit(X[train], y[train])
            assert_allclose(-score, log_loss(y[test], plain.predict_proba(X[test])), rtol=2e-3)
    assert_array_equal(clf.scores_[True], clf.fit(X, y).scores_[True])


def test_classes_against_the_rest_share_the_passes(counts, abreast):
    X, y = normalize(counts[0]), np.arange(600) // 200
    path = regularization_path(X, y, Cs=[0.1, 10, 11, 12], multi_class="ovr", n_jobs=1)
    assert len(abreast) == 12
    for k in range(3):
        assert_converged(X, y == k, np.ones(600), 10, path.coefs[1, k], path.intercepts[1, k])


def test_a_few_fits_on_several_threads_take_turns(counts, abreast):
    X, y = normalize(counts[0]), counts[1]
    path = regularization_path(X, y, Cs=CS[:5], n_jobs=2)
    assert not abreast
    assert_converged(X, y, np.ones(600), 1 / 1e4, path.coefs[0, 0], path.intercepts[0, 0])
