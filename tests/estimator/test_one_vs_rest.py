import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression, _solve
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*SGD gains digits slowly")


def peer(**parameters):
    binary = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10, **parameters)
    return OneVsRestClassifier(binary)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_one_vs_rest_matches_scikit_learn(make_data, options, atol, class_weight):
    X, y = make_data(4)
    fitted = LogisticRegression(multi_class="ovr", class_weight=class_weight, **options).fit(X, y)
    expected = peer(class_weight=class_weight).fit(X, y)
    assert_allclose(fitted.predict_proba(X), expected.predict_proba(X), atol=atol)
    assert fitted.n_iter_.shape == (4,)
    assert fitted.report_.objective == sum(each.objective for each in fitted.report_.per_class)


@pytest.mark.parametrize(
    "container", [np.asarray, np.float32, sp.csr_array, sp.coo_matrix, pd.DataFrame]
)
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 3}])
def test_multilabel_matches_scikit_learn(make_data, container, class_weight):
    X, y = make_data(4)
    Y = np.c_[y < 2, y % 2 == 0]
    fitted = LogisticRegression(class_weight=class_weight).fit(X, container(Y))
    expected = peer(class_weight=class_weight).fit(X, Y)
    assert_allclose(fitted.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    assert_array_equal(fitted.predict(X), expected.predict(X))
    assert fitted.score(X, Y) == expected.score(X, Y)


def test_labels_fitted_in_several_groups_keep_their_places(make_data, monkeypatch):
    X, y = make_data(5)
    offset = np.random.default_rng(0).normal(size=(len(y), 5))
    monkeypatch.setattr(_solve, "_GROUP_ROWS", 2 * len(y))
    fitted = LogisticRegression(multi_class="ovr", n_jobs=2).fit(X, y, offset=offset)
    for k in range(5):
        alone = LogisticRegression().fit(X, y == k, offset=offset[:, k])
        assert_allclose(fitted.coef_[k], alone.coef_[0], atol=1e-8)


def test_a_label_that_never_varies_gets_a_constant_and_one_warning(make_data):
    X, y = make_data()
    with pytest.warns(UserWarning, match="labels 0, 2 are the same in every row") as caught:
        fitted = LogisticRegression().fit(X, np.c_[0 * y, y, 0 * y + 1])
    assert len(caught) == 1
    proba = fitted.predict_proba(X)
    assert_allclose(proba[:, [0, 2]], [[0, 1]] * len(y), atol=1 / len(y))
    assert_allclose(proba[:, 1], LogisticRegression().fit(X, y).predict_proba(X)[:, 1])


def test_classes_that_stop_short_share_one_warning(make_data):
    X, y = make_data(3)
    with pytest.warns(ConvergenceWarning, match="0, 1, 2 against the rest") as caught:
        fitted = LogisticRegression(multi_class="ovr", solver="lbfgs", max_iter=1).fit(X, y)
    assert len(caught) == 1
    assert not fitted.report_.converged
