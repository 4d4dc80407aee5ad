"""The strongest features of a model, and each feature's share in a prediction."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression, Model, explain, strongest_features
from fastlogit.text import TextClassifier
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TEXTS = ["great film", "great cast", "awful film", "awful plot", "dull cast", "dull plot"]
LABELS = ["good", "good", "bad", "bad", "flat", "flat"]


def test_each_of_two_classes_has_its_own_side_of_the_coefficients():
    model = Model([[1, -2, 0, 3]], [0.5], ["no", "yes"], feature_names=list("abcd"))
    assert strongest_features(model) == {"no": [("b", 2)], "yes": [("d", 3), ("a", 1)]}
    assert strongest_features(model, 1)["yes"] == [("d", 3)]
    assert explain(model, [2, 3, 9, 0]) == ("no", 3.5, -0.5, [("b", 6), ("a", -2)])
    assert explain(model, [2, 3, 9, 0], "yes", top=1) == ("yes", -3.5, 0.5, [("b", -6)])


@pytest.mark.parametrize("hashed", [False, True])
def test_text_models_name_their_words(hashed):
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = (TextClassifier() if hashed else model).fit(TEXTS, LABELS)
    strongest = strongest_features(model, 1, texts=TEXTS if hashed else None)
    words = {label: features[0][0] for label, features in strongest.items()}
    assert words == {"bad": "awful", "flat": "dull", "good": "great"}
    why = explain(model, "a great plot")
    assert (why.label, why.terms[0][0]) == ("good", "great")
    assert_allclose(why.score, model.decision_function(["a great plot"]).max())
    assert_allclose(why.score, why.intercept + sum(share for _, share in why.terms))


def test_a_row_may_come_in_any_container(make_data):
    X, y = make_data(3)
    frame = pd.DataFrame(X, columns=list("abcd"))
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(frame, y)
    why = explain(pipeline, frame.iloc[5], label=2)
    assert why == explain(pipeline, frame.iloc[[5]], label=2)
    shares = pipeline[0].transform(frame)[5] * pipeline[1].coef_[2]
    assert dict(why.terms) == pytest.approx(dict(zip("abcd", shares, strict=True)))
    clf = LogisticRegression().fit(X, y).sparsify()
    repeated = sp.csr_array(([1.0, 5, 3], [2, 0, 2], [0, 3]), shape=(1, 4))
    assert explain(clf, repeated) == explain(clf, np.array([5, 0, 4, 0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: explain(model, np.eye(2)), "one row"),
        (lambda model: explain(model, [1, 2, 3]), "3 features"),
        (lambda model: explain(model, [1, 2], label=5), "label"),
        (lambda model: strongest_features(model, -1), "top"),
        (lambda model: strongest_features(model, feature_names=["a"]), "feature_names"),
        (lambda _: strongest_features(TextClassifier().fit(TEXTS, LABELS)), "texts"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(Model([[1, 2]], [0], [0, 1]))
