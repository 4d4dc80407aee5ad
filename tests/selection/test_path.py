"""`regularization_path` against plain fits."""

import numpy as np
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression, regularization_path
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {}),
        (3, {"l1_ratio": 0.5}),
        (3, {"penalty": "l1", "multi_class": "ovr"}),
        (2, {"class_weight": {1: 5}, "restore_priors": True}),
    ],
)
def test_each_model_is_a_plain_fit(make_data, classes, options):
    X, y = make_data(classes)
    weights = np.linspace(0.5, 2, len(y))
    path = regularization_path(
        sp.csr_array(X), y, Cs=[5, 0.02, np.inf, 0.2], sample_weight=weights, **options
    )
    for index, C in enumerate(path.Cs):
        plain = LogisticRegression(C=C, **options).fit(X, y, weights)
        assert_allclose(path.coefs[index], plain.coef_, atol=1e-6)
        assert_allclose(path.intercepts[index], plain.intercept_, atol=1e-6)
        assert_allclose(path.estimator(index).predict_proba(X), plain.predict_proba(X), atol=1e-6)
    assert_array_equal(path.n_nonzero, np.count_nonzero(path.coefs, axis=(1, 2)))


@pytest.mark.parametrize("with_offset", [False, True])
@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {}),
        (2, {"l1_ratio": 0.3, "class_weight": "balanced"}),
        (2, {"fit_intercept": False}),
        (2, {"penalty_factor": [0, 2, 0.5, 1]}),
        (3, {}),
        (3, {"multi_class": "ovr"}),
    ],
)
def test_the_l1_grid_begins_where_the_first_coefficient_leaves_zero(
    make_data, classes, options, with_offset
):
    X, y = make_data(classes)
    X, options = X + 3, {"l1_ratio": 1.0, "tol": 1e-12, **options}
    shape = (len(y), classes) if classes > 2 else len(y)
    offset = np.random.default_rng(1).normal(size=shape) if with_offset else None
    path = regularization_path(X, y, Cs=5, offset=offset, **options)
    penalised = np.array(options.get("penalty_factor", [1] * 4)) > 0
    assert not path.coefs[0][:, penalised].any()
    weaker = LogisticRegression(C=1.001 * path.Cs[0], **options).fit(X, y, offset=offset)
    assert weaker.coef_[:, penalised].any()


def test_warm_starts_save_iterations(make_data):
    X, y = make_data(3)
    path = regularization_path(X, y, solver="lbfgs")
    cold = [LogisticRegression(C=C, solver="lbfgs").fit(X, y).n_iter_[0] for C in path.Cs]
    assert path.n_iter.sum() < 0.7 * sum(cold)


def test_columns_without_information_get_the_usual_grid():
    path = regularization_path(np.zeros((4, 2)), [0, 1, 0, 1], Cs=3, l1_ratio=1)
    assert_allclose(path.Cs, [1e-4, 1, 1e4])
    assert not path.coefs.any()


def test_a_single_c_is_refused(make_data):
    with pytest.raises(ValueError, match="Cs"):
        regularization_path(*make_data(), C=1)
