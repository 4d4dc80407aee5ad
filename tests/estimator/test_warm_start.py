import numpy as np
import pandas as pd
import pytest
from fastlogit import LogisticRegression
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*SGD gains digits slowly")


def start_of(estimator, X, y):
    """The model that the next fit begins from."""
    with pytest.warns(ConvergenceWarning):
        return estimator.set_params(max_iter=0).fit(X, y)


@pytest.mark.parametrize(("classes", "multi_class"), [(2, "ovr"), (3, "ovr"), (3, "multinomial")])
def test_a_warm_fit_ends_where_a_cold_one_does(make_data, options, atol, classes, multi_class):
    X, y = make_data(classes)
    options |= {"multi_class": multi_class, "class_weight": "balanced", "restore_priors": True}
    warm = LogisticRegression(C=0.01, warm_start=True, **options).fit(X[:100], y[:100])
    earlier, kept = warm.coef_, warm.coef_.copy()
    cold = LogisticRegression(**options).fit(X, y)
    assert_allclose(
        warm.set_params(C=1).fit(X, y).predict_proba(X), cold.predict_proba(X), atol=atol
    )
    assert (earlier == kept).all()


@pytest.mark.parametrize("restore_priors", [False, True])
def test_a_warm_start_at_the_optimum_has_little_to_do(make_data, restore_priors):
    X, y = make_data(3)
    estimator = LogisticRegression(
        solver="lbfgs",
        tol=1e-10,
        class_weight={0: 9},
        restore_priors=restore_priors,
        warm_start=True,
    )
    assert estimator.fit(X, y).n_iter_[0] > 3
    assert estimator.set_params(tol=1e-4).fit(X, y).n_iter_[0] <= 1


def test_coefficients_follow_their_label_when_a_class_appears(make_data, solver):
    X, y = make_data(3)
    y = np.array(["a", "b", "c"])[y]
    estimator = LogisticRegression(solver=solver, warm_start=True).fit(X[y != "b"], y[y != "b"])
    c_against_a = estimator.decision_function(X)
    scores = start_of(estimator, X, y).decision_function(X)
    assert_allclose(scores[:, 2] - scores[:, 0], c_against_a, atol=1e-6)


def test_coefficients_follow_their_label_when_a_class_goes(make_data, solver):
    X, y = make_data(3)
    estimator = LogisticRegression(solver=solver, warm_start=True).fit(X, y)
    scores = estimator.decision_function(X)
    start = start_of(estimator, X[y > 0], np.where(y[y > 0] == 1, 1, 2))
    assert_allclose(start.decision_function(X), scores[:, 2] - scores[:, 1], atol=1e-6)


def test_assigned_coefficients_are_a_start(make_data):
    X, y = make_data()
    estimator = LogisticRegression(warm_start=True)
    estimator.coef_, estimator.intercept_ = np.full((1, 5), 0.25), np.ones(1)
    assert_allclose(start_of(estimator, X, y).coef_, 0.25)


def test_changed_columns_are_refused(make_data, solver):
    X, y = make_data()
    frame = pd.DataFrame(X, columns=list("abcde"))
    estimator = LogisticRegression(solver=solver, warm_start=True).fit(frame, y)
    with pytest.raises(ValueError, match=r"warm_start .* 4 features where it had 5"):
        estimator.fit(frame.iloc[:, :4], y)
    with pytest.raises(ValueError, match=r"(?s)warm_start .*unseen at fit time:\n- z"):
        estimator.fit(frame.rename(columns={"a": "z"}), y)
    assert estimator.feature_names_in_.tolist() == list("abcde")
