"""Each parameter means what the documented objective says."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from fastlogit import LogisticRegression, SeparationWarning
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss


def test_the_study_hours_example():
    hours, passed = [[2], [3], [4], [5], [6], [7]], [0, 0, 0, 1, 1, 1]
    fitted = LogisticRegression().fit(hours, passed)
    assert (fitted.coef_[0, 0], fitted.intercept_[0]) == pytest.approx(
        (1.12061, -5.04274), abs=1e-5
    )
    assert fitted.predict_proba([[4.6]])[0, 1] == pytest.approx(0.528, abs=5e-4)
    fitted.fit([*hours, [12]], [*passed, 1])
    assert -fitted.intercept_[0] / fitted.coef_[0, 0] == pytest.approx(4.5, abs=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("C", "l1_ratio"), [(0.3, 0.0), (7.0, 0.4), (np.inf, 0.0)])
def test_the_report_gives_the_documented_objective(make_data, classes, C, l1_ratio):
    X, y = make_data(classes)
    weights, factors = np.linspace(0.1, 3, len(y)), np.array([0, 1, 2, 0.5, 1])
    fitted = LogisticRegression(C=C, l1_ratio=l1_ratio, penalty_factor=factors).fit(X, y, weights)
    loss = log_loss(y, fitted.predict_proba(X), sample_weight=weights, normalize=False)
    penalty = np.sum(
        factors * ((1 - l1_ratio) / 2 * fitted.coef_**2 + l1_ratio * abs(fitted.coef_))
    )
    report = fitted.report_
    assert report.objective == pytest.approx(loss if np.isinf(C) else C * loss + penalty, rel=1e-9)
    assert report.history[-1].objective == pytest.approx(report.objective, rel=1e-4)
    assert (report.converged, report.stop_reason) == (True, "converged")
    assert fitted.n_iter_.tolist() == [report.iterations]


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"penalty": "l2"}, {}),
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None}, {"C": np.inf}),
        ({"l1_ratio": None, "dual": True}, {}),
        ({"solver": "sag"}, {"solver": "saga"}),
        ({"multi_class": "auto"}, {}),
        ({"multi_class": "deprecated"}, {}),
        (
            {"solver": "liblinear", "multi_class": "auto"},
            {"solver": "liblinear", "multi_class": "ovr"},
        ),
        ({"solver": "saga", "random_state": None}, {"solver": "saga", "random_state": np.int64(0)}),
    ],
)
def test_older_spellings_give_the_same_fit(make_data, older, newer):
    X, y = make_data(3)
    assert_array_equal(*(LogisticRegression(**each).fit(X, y).coef_ for each in (older, newer)))


@pytest.mark.parametrize("clash", [{"penalty": None, "C": 3}, {"penalty": "l2", "l1_ratio": 0.5}])
def test_an_overridden_parameter_is_pointed_out(make_data, clash):
    with pytest.warns(UserWarning, match="penalty="):
        LogisticRegression(**clash).fit(*make_data())


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Inconsistent values")
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("scaling", [0.5, 1, 10])
def test_liblinear_penalises_the_intercept_as_scikit_learn_does(make_data, penalty, scaling):
    X, y = make_data()
    y[:100] = 1
    shared = {"solver": "liblinear", "C": 0.1, "intercept_scaling": scaling, "tol": 1e-9}
    expected = linear_model.LogisticRegression(penalty, max_iter=10_000, **shared).fit(X, y)
    fitted = LogisticRegression(penalty, **shared).fit(X, y)
    assert_allclose(fitted.intercept_, expected.intercept_, atol=1e-4)
    assert_allclose(fitted.coef_, expected.coef_, atol=1e-4)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (9, 0), (0, 5), (9, 10)])
def test_from_strengths_meets_its_optimality_conditions(make_data, l1, l2):
    X, y = make_data()
    fitted = LogisticRegression.from_strengths(l1=l1, l2=l2, tol=1e-12).fit(X, y)
    w = fitted.coef_[0]
    gradient = X.T @ (fitted.predict_proba(X)[:, 1] - y) + l2 * w
    assert_allclose(gradient[w != 0], -l1 * np.sign(w[w != 0]), atol=1e-4)
    assert (abs(gradient[w == 0]) <= l1).all()


def test_penalty_factor_goes_by_position_or_by_name(make_data):
    X, y = make_data()
    frame = pd.DataFrame(X, columns=list("abcde"))
    # Dividing a column by 2 is the same as 4 times its L2 penalty.
    expected = LogisticRegression(C=0.05).fit(X / [1, 2, 1, 1, 1], y).coef_ / [1, 2, 1, 1, 1]
    for factor in ([1, 4, 1, 1, 1], {"b": 4}, {1: 4}, pd.Series({"e": 1, "b": 4})):
        fitted = LogisticRegression(C=0.05, penalty_factor=factor).fit(frame, y)
        assert_allclose(fitted.coef_, expected, atol=1e-6)
    freed = LogisticRegression(C=1e-6, l1_ratio=1, penalty_factor={"c": 0}).fit(frame, y)
    assert np.flatnonzero(freed.coef_).tolist() == [2]
    twice = freed.fit(frame.rename(columns={"a": "c"}), y)
    assert np.flatnonzero(twice.coef_).tolist() == [0, 2]


def test_an_offset_matches_statsmodels_and_is_needed_to_predict(make_data):
    X, y = make_data()
    offset = np.linspace(-2, 2, len(y))
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), offset=offset).fit()
    fitted = LogisticRegression(C=np.inf).fit(X, y, offset=offset)
    assert_allclose(fitted.predict_proba(X, offset=offset)[:, 1], expected.fittedvalues, atol=1e-7)
    assert fitted.score(X, y, offset=offset) == np.mean((expected.fittedvalues > 0.5) == y)
    assert_allclose(fitted.decision_function(X, offset=0), X @ fitted.coef_[0] + fitted.intercept_)
    for call in (fitted.predict, lambda X: fitted.score(X, y), lambda X: fitted.partial_fit(X, y)):
        with pytest.raises(ValueError, match="Pass offset=0"):
            call(X)
    assert fitted.fit(X, y).predict(X).shape == y.shape


def test_an_offset_for_several_classes_has_a_column_for_each(make_data):
    X, y = make_data(3)
    plain = LogisticRegression().fit(X, y)
    shifted = LogisticRegression().fit(X, y, offset=np.tile([1.0, 0, -1], (len(y), 1)))
    assert_allclose(shifted.intercept_, plain.intercept_ - [1, 0, -1], atol=1e-7)
    with pytest.raises(ValueError, match=r"offset must .* \(240, 3\), not \(240,\)"):
        plain.fit(X, y, offset=y)


def test_stopping_short_warns_with_cause_and_cure_at_the_callers_line(make_data, solver):
    with pytest.warns(ConvergenceWarning, match=r"max_iter=1 .*Raise max_iter") as caught:
        fitted = LogisticRegression(solver=solver, max_iter=1, tol=1e-10).fit(*make_data())
    assert [warning.filename for warning in caught] == [__file__]
    assert (fitted.report_.stop_reason, fitted.n_iter_[0]) == ("max_iter", 1)


def test_separation_has_its_own_warning_that_names_the_column(make_data):
    X, y = make_data()
    frame = pd.DataFrame({"noise": X[:, 0], "rare_bin": (y == 0) & (np.arange(len(y)) < 20)})
    with pytest.warns(SeparationWarning, match="separation .* column 'rare_bin'"):
        fitted = LogisticRegression(C=np.inf).fit(frame, y)
    assert np.isfinite(fitted.predict_log_proba(frame)).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("C", value) for value in (0, -1, np.nan, "1", None)],
        *[("tol", value) for value in (-1, np.nan)],
        *[("max_iter", value) for value in (-1, 2.5)],
        *[("penalty_factor", value) for value in ([1], [1, 1, 1, 1, -1], {"a": 1}, {5: 1}, np.nan)],
        ("l1_ratio", 1.5),
        ("penalty", "l3"),
        ("solver", "adam"),
        ("multi_class", "ovo"),
        ("class_weight", "auto"),
        ("fit_intercept", "no"),
        ("intercept_scaling", 0),
        ("random_state", -1),
        ("n_jobs", 0),
        ("threshold", 2),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_the_fit_intact(make_data, name, value):
    X, y = make_data()
    estimator = LogisticRegression().fit(X, y).set_params(**{name: value})
    before = pickle.dumps(estimator)
    with pytest.raises(ValueError, match=name):
        estimator.fit(X, 5 - y)
    assert pickle.dumps(estimator) == before


def test_a_warning_raised_as_an_error_leaves_the_fit_intact(make_data):
    estimator = LogisticRegression().fit(*make_data()).set_params(max_iter=1, solver="lbfgs")
    before = pickle.dumps(estimator)
    with pytest.raises(ConvergenceWarning):
        estimator.fit(*make_data(3, columns=2))
    assert pickle.dumps(estimator) == before
