"""Predictions against NumPy and SciPy, for every layout of X and of the coefficients."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression, Model
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.exceptions import NotFittedError

FLOATS = (np.float32, np.float64)
CONTAINERS = (np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array, sp.coo_array)


def assigned(coef, intercept, **parameters):
    estimator = LogisticRegression(**parameters)
    estimator.coef_, estimator.intercept_ = coef, intercept
    estimator.classes_ = np.arange(max(np.size(intercept), 2))
    return estimator


def sparse_rows(rng, rows, columns, density=0.3):
    return rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)


@pytest.mark.parametrize("width", [1, 3, 4, 5, 7, 8, 13, 17, 32, 45, 70])
@pytest.mark.parametrize("rows", [0, 1, 15, 401])
def test_scores_and_probabilities_match_numpy(width, rows):
    rng = np.random.default_rng(width)
    dense, coef, intercept = (
        sparse_rows(rng, rows, 19),
        rng.normal(size=(width, 19)),
        rng.normal(size=width),
    )
    for x_type, coef_type, order, container in itertools.product(FLOATS, FLOATS, "CF", CONTAINERS):
        X, weights = dense.astype(x_type), coef.astype(coef_type, order=order)
        estimator = assigned(weights, intercept)
        scores = X.astype(float) @ weights.astype(float).T + intercept
        per_class = np.hstack([0 * scores, scores]) if width == 1 else scores
        dtype = np.result_type(x_type, coef_type)
        close = dict.fromkeys(("rtol", "atol"), 5e-6 if dtype == np.float32 else 1e-13)
        X = container(X)
        assert estimator.predict_proba(X).dtype == dtype
        assert_allclose(
            estimator.decision_function(X), scores[:, 0] if width == 1 else scores, **close
        )
        assert_allclose(estimator.predict_proba(X), softmax(per_class, axis=1), **close)
        assert_allclose(estimator.predict_log_proba(X), log_softmax(per_class, axis=1), **close)
        assert_array_equal(estimator.predict(X), per_class.argmax(axis=1))


def test_one_vs_rest_normalises_sigmoids_and_multilabel_does_not():
    rng = np.random.default_rng(0)
    X, coef, intercept = rng.normal(size=(50, 4)), rng.normal(size=(5, 4)), rng.normal(size=5)
    scores = X @ coef.T + intercept
    normalised = expit(scores) / expit(scores).sum(axis=1, keepdims=True)
    ovr, multilabel = (
        Model(coef, intercept, range(5), link=link) for link in ("ovr", "multilabel")
    )
    assert_allclose(ovr.predict_proba(X), normalised, rtol=1e-12)
    assert_allclose(ovr.predict_log_proba(X), np.log(normalised), rtol=1e-12)
    assert_allclose(multilabel.predict_proba(X), expit(scores), rtol=1e-12)
    assert_allclose(multilabel.predict_log_proba(X), log_expit(scores), rtol=1e-12)
    assert_array_equal(multilabel.predict(X), scores > 0)


@pytest.mark.parametrize("scores", [[-900.0, -901, -902], [900.0, 901, 902]])
def test_extreme_scores_give_finite_ordered_probabilities(scores):
    model = Model(np.eye(3), 0, range(3))
    assert_allclose(model.predict_proba([scores])[0], softmax(scores), rtol=1e-14)
    assert_allclose(model.predict_log_proba([scores])[0], log_softmax(scores), rtol=1e-12)
    ovr = Model(np.eye(3), 0, range(3), link="ovr")
    assert_allclose(ovr.predict_proba([scores])[0], softmax(log_expit(scores)), rtol=1e-14)
    binary = Model([[1.0]], 0, [0, 1]).predict_log_proba(np.c_[scores])
    assert_allclose(binary, log_expit(np.c_[np.negative(scores), scores]))


def test_small_probabilities_keep_their_digits():
    assert_allclose(Model([[1.0]], 0, [0, 1]).predict_proba([[50]])[0, 0], expit(-50), rtol=1e-14)
    log_proba = Model(np.eye(3), 0, range(3)).predict_log_proba([[50, 0, 0]])
    assert_allclose(log_proba[0, 0], -2 * np.exp(-50), rtol=1e-14)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("width", [1, 6])
def test_threads_and_coefficient_order_change_no_bit(container, width):
    rng = np.random.default_rng(1)
    X, coef = container(sparse_rows(rng, 30_011, 40)), rng.normal(size=(width, 40))
    for rows in (X, X[:3]):
        expected = assigned(coef, np.ones(width), n_jobs=1).predict_proba(rows)
        for n_jobs, order in itertools.product((2, 7), "CF"):
            estimator = assigned(coef.copy(order), np.ones(width), n_jobs=n_jobs)
            assert_array_equal(estimator.predict_proba(rows), expected)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("width", [1, 3])
def test_no_layout_is_copied_and_each_names_its_first_fault(container, width):
    dense = np.ones((20_000, 50))
    X, estimator = container(dense), assigned(np.ones((width, 50)), np.zeros(width))
    tracemalloc.start()
    estimator.decision_function(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dense.nbytes / 10
    dense[7, 9], dense[8, 2] = np.nan, np.inf
    with pytest.raises(ValueError, match="NaN at row 7, column 9"):
        estimator.predict(container(dense))


def test_entries_in_one_place_add_up():
    X = sp.coo_array(([1.0, 5, 3], ([1, 0, 1], [2, 0, 2])), shape=(2, 3))
    assert assigned(np.array([[1.0, 10, 100]]), 0).decision_function(X).tolist() == [5, 400]


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("position", [-1, 4, 2**31 - 1])
@pytest.mark.parametrize(
    ("container", "array"),
    [
        (sp.csc_array, "indices"),
        (sp.csc_array, "indptr"),
        (sp.coo_array, "row"),
        (sp.coo_array, "col"),
    ],
)
def test_positions_out_of_range_are_refused_in_every_layout(container, array, position, width):
    X = container(np.eye(4))
    getattr(X, array)[1] = position
    with pytest.raises(ValueError, match=r"ind|ptr"):
        assigned(np.ones((width, 4)), np.zeros(width)).predict(X)


COEFFICIENT_FORMS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": lambda coef: coef.astype(np.float32),
    "float16": lambda coef: coef.astype(np.float16),
    "integer": lambda coef: coef.astype(int),
    "big-endian": lambda coef: coef.astype(">f8"),
    "strided": lambda coef: np.hstack([coef, coef])[:, : coef.shape[1]],
    "sparse": sp.csr_matrix,
}


@pytest.mark.parametrize("form", COEFFICIENT_FORMS)
def test_one_sparse_row_reads_only_its_own_coefficients(form):
    rng = np.random.default_rng(2)
    coef = rng.integers(-1, 2, size=(3, 200_000)).astype(float)
    columns = [199_999, 0, 77, 5000, 77]
    row = sp.csr_array((rng.normal(size=5), columns, [0, 5]), shape=(1, 200_000))
    estimator = pickle.loads(pickle.dumps(assigned(None, np.zeros(3))))
    estimator.coef_ = COEFFICIENT_FORMS[form](coef)
    estimator.decision_function(row)
    tracemalloc.start()
    scores = estimator.decision_function(row)
    empty = estimator.decision_function(sp.csr_array((1, 200_000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(scores[0], coef[:, columns] @ row.data, atol=1e-15)
    assert_array_equal(empty, 0)
    assert peak < 50_000
    assert_allclose(estimator.decision_function(row.toarray()), scores, atol=1e-15)


def test_predictions_follow_edited_and_assigned_coefficients():
    estimator = assigned(np.array([[1.0, 2.0]]), np.array([0.5]))
    estimator.coef_[0, 1] = -1
    assert estimator.decision_function([[1, 1]]) == 0.5
    estimator.coef_, estimator.intercept_ = [3, 4], 1
    assert estimator.decision_function([[1, 1]]) == 8


def test_coefficients_that_cannot_predict_are_named():
    with pytest.raises(NotFittedError):
        LogisticRegression().predict([[1]])
    with pytest.raises(ValueError, match="coefficients contain NaN"):
        assigned(np.array([[np.nan]]), np.zeros(1)).predict([[1]])
    with pytest.raises(ValueError, match="score of row 1 is not finite"):
        assigned(np.array([[1e300]]), np.zeros(1)).predict([[1], [1e300]])
    with pytest.raises(ValueError, match="intercept_ has 2 values, but coef_ has 3 rows"):
        assigned(np.eye(3), np.zeros(2)).predict(np.eye(3))
    with pytest.raises(ValueError, match="X has 2 features, but LogisticRegression is expecting 3"):
        assigned(np.eye(3), np.zeros(3)).predict(np.eye(2))


def test_threshold_moves_predict_alone():
    X = np.c_[[-2.0, 0.0, 2.0]]
    assert Model([[1.0]], 0, ["no", "yes"]).predict(X).tolist() == ["no", "no", "yes"]
    for threshold, expected in [(0.1, [1, 1, 1]), (0.5, [0, 1, 1]), (0.9, [0, 0, 0])]:
        model = Model([[1.0]], 0, [0, 1], threshold=threshold)
        assert model.predict(X).tolist() == expected
        assert_allclose(model.predict_proba(X)[:, 1], expit(X[:, 0]))
    model = Model([[1.0], [1.0]], 0, [0, 1], link="multilabel", threshold=[0.1, 0.6])
    assert model.predict(X).tolist() == [[1, 0], [1, 0], [1, 1]]


@pytest.mark.parametrize(("width", "threshold"), [(1, 1.5), (1, np.nan), (1, [0.2, 0.3]), (3, 0.5)])
def test_meaningless_thresholds_are_refused(width, threshold):
    with pytest.raises(ValueError, match="threshold"):
        assigned(np.ones((width, 1)), np.zeros(width), threshold=threshold).predict([[1]])
