"""The estimator inside scikit-learn's own checks and meta-estimators."""

import numpy as np
import pytest
import sklearn
from fastlogit import LogisticRegression, LogisticRegressionCV
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, StackingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks


@estimator_checks.parametrize_with_checks([LogisticRegression()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_feature_name_checks():
    estimator_checks.check_dataframe_column_names_consistency("ours", LogisticRegression())


def test_every_parameter_of_scikit_learn_is_taken():
    theirs = linear_model.LogisticRegression().get_params()
    assert theirs.keys() <= LogisticRegression().get_params().keys()


def test_the_cross_validated_estimator_counts_as_a_logistic_regression():
    assert isinstance(LogisticRegressionCV(), LogisticRegression)
    assert not hasattr(LogisticRegressionCV(), "partial_fit")


@pytest.mark.parametrize(
    ("wrap", "method"),
    [
        (lambda base: make_pipeline(StandardScaler(), base), "predict_proba"),
        (
            lambda base: GridSearchCV(base, {"C": [0.01, 1]}, scoring="neg_log_loss"),
            "predict_proba",
        ),
        (CalibratedClassifierCV, "predict_proba"),
        (lambda base: AdaBoostClassifier(base, n_estimators=3), "decision_function"),
        (lambda base: StackingClassifier([("first", base)], base), "predict_proba"),
        (OneVsRestClassifier, "predict_proba"),
        (OneVsOneClassifier, "decision_function"),
        (SelectFromModel, "transform"),
        (RFE, "transform"),
    ],
)
def test_meta_estimators_give_what_they_give_with_scikit_learns(make_data, wrap, method):
    X, y = make_data(3)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10)
    ours, theirs = (
        getattr(wrap(base).fit(X, y), method)(X) for base in (LogisticRegression(), peer)
    )
    assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_bagging_may_draw_samples_that_miss_a_class(make_data, classes, class_weight):
    X, y = make_data()
    y = y if classes == 3 else 0 * y
    y[0] = classes - 1
    base = LogisticRegression(class_weight=class_weight)
    bag = BaggingClassifier(base, n_estimators=6, random_state=0).fit(X, y)
    members = zip(bag.estimators_, bag.estimators_samples_, strict=True)
    missed = [(member, rows) for member, rows in members if 0 not in rows]
    assert missed
    for member, rows in missed:
        assert member.predict_proba(X)[:, -1].max() < 1e-4
        if classes == 3 and class_weight is None:
            # Two scores share what one would carry, which halves the penalty.
            others = LogisticRegression(C=2).fit(X[rows], y[rows])
            assert_allclose(member.predict_proba(X)[:, :2], others.predict_proba(X), atol=1e-4)
    assert np.isfinite(bag.predict_log_proba(X)).all()


def test_weights_and_offsets_are_routed(make_data):
    X, y = make_data()
    metadata = {"sample_weight": np.linspace(0.1, 2, len(y)), "offset": np.linspace(-1, 1, len(y))}
    train, test = np.arange(150), np.arange(150, len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        requests = dict.fromkeys(metadata, True)
        estimator = LogisticRegression().set_fit_request(**requests).set_score_request(**requests)
        routed = cross_validate(estimator, X, y, cv=[(train, test)], params=metadata)["test_score"]
    estimator.fit(X[train], y[train], **{k: v[train] for k, v in metadata.items()})
    assert routed == estimator.score(X[test], y[test], **{k: v[test] for k, v in metadata.items()})


@pytest.mark.parametrize("kind", [LogisticRegression, linear_model.LogisticRegression])
@pytest.mark.parametrize(
    ("X", "y", "opening"),
    [
        ([[0], [np.nan]], [0, 1], "Input X contains NaN"),
        ([[0], [np.inf]], [0, 1], "Input X contains infinity"),
        ([[0], [1]], [0, np.nan], "Input y contains NaN"),
        ([[0], [1]], [0, 1, 1], "Found input variables with inconsistent numbers of samples"),
        ([0, 1], [0, 1], "Expected 2D array, got 1D array instead"),
        ([[0], [1]], [1, 1], "This solver needs samples of at least 2 classes in the data"),
        ([[0], [1]], [0.5, 1], "Unknown label type: "),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_common_errors_open_as_scikit_learns_do(kind, X, y, opening):
    with pytest.raises(ValueError, match=f"^{opening}"):
        kind().fit(X, y)


@pytest.mark.parametrize("kind", [LogisticRegression, linear_model.LogisticRegression])
def test_one_handler_serves_both_libraries(make_data, kind):
    with pytest.raises(TypeError, match="'C' parameter"):
        kind(C=-1).fit(*make_data())
    with pytest.warns(ConvergenceWarning, match="^lbfgs failed to converge"):
        kind(solver="lbfgs", max_iter=1).fit(*make_data())


def test_a_subclass_is_scored_by_its_own_predict(make_data):
    class Cautious(LogisticRegression):
        def predict(self, X):
            return self.predict_proba(X)[:, 1] > 0.9

    X, y = make_data()
    assert Cautious().fit(X, y).score(X, y) == (
        LogisticRegression(threshold=0.9).fit(X, y).score(X, y)
    )
