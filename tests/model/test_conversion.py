import numpy as np
import onnxruntime
import pandas as pd
import pytest
from fastlogit import LogisticRegression, Model
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn import linear_model
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 4)), columns=list("abcd"))
NOISY = X.to_numpy()[:, :3] + RNG.normal(size=(200, 3))
BINARY = np.where(NOISY[:, 0] > 0, "yes", "no")
SEVERAL = NOISY.argmax(axis=1) * 10
MULTILABEL = (NOISY > 0).astype(int)

OURS = {
    "binary": ({}, BINARY),
    "threshold": ({"threshold": 0.2}, BINARY),
    "multinomial": ({}, SEVERAL),
    "ovr": ({"multi_class": "ovr"}, SEVERAL),
    "multilabel": ({}, MULTILABEL),
    "two labels": ({}, MULTILABEL[:, :2]),
}


def assert_same_predictions(first, second):
    assert_array_equal(first.predict(X), second.predict(X))
    assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("kind", OURS)
def test_a_fit_goes_to_scikit_learn_and_back(kind):
    parameters, y = OURS[kind]
    fitted = LogisticRegression(**parameters).fit(X, y)
    converted = fitted.to_sklearn()
    assert type(converted).__module__.startswith("sklearn.")
    assert_same_predictions(converted, fitted)
    model = Model.from_sklearn(converted)
    assert_same_predictions(model, fitted)
    assert model.feature_names_in_.tolist() == list("abcd")


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (linear_model.LogisticRegression(), SEVERAL),
        (linear_model.LogisticRegression(solver="liblinear", fit_intercept=False), BINARY),
        (linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0), SEVERAL),
        (OneVsRestClassifier(linear_model.LogisticRegression()), BINARY),
        (OneVsRestClassifier(LogisticRegression()), SEVERAL),
        (FixedThresholdClassifier(linear_model.LogisticRegression()), BINARY),
        (TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2), MULTILABEL[:, 0]),
    ],
)
def test_scikit_learns_fits_become_models(estimator, y):
    assert_same_predictions(Model.from_sklearn(estimator.fit(X, y)), estimator)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LinearSVC(), "LinearSVC cannot be converted"),
        (linear_model.SGDClassifier("modified_huber"), "SGDClassifier cannot be converted"),
        (FixedThresholdClassifier(LogisticRegression(), pos_label="no"), "second class"),
        (
            FixedThresholdClassifier(LogisticRegression(), response_method="decision_function"),
            "threshold on predict_proba",
        ),
    ],
)
def test_what_a_model_would_predict_differently_is_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        Model.from_sklearn(estimator.fit(X, BINARY))


def test_what_scikit_learn_would_predict_differently_is_refused():
    with pytest.raises(ValueError, match="offset"):
        LogisticRegression().fit(X, BINARY, offset=NOISY[:, 1]).to_sklearn()
    with pytest.raises(ValueError, match="multilabel model with a threshold"):
        LogisticRegression(threshold=0.3).fit(X, MULTILABEL).to_sklearn()


@pytest.mark.parametrize("kind", ["binary", "multinomial", "ovr", "multilabel"])
def test_onnx_predicts_the_same(kind):
    parameters, y = OURS[kind]
    rows = X.to_numpy(np.float32)
    fitted = LogisticRegression(**parameters).fit(rows, y)
    graph = to_onnx(fitted.to_sklearn(), rows[:1], options={"zipmap": False})
    labels, proba = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})
    assert_array_equal(labels, fitted.predict(rows))
    assert_allclose(proba, fitted.predict_proba(rows), atol=1e-5)
