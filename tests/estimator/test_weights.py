import numpy as np
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

pytestmark = pytest.mark.filterwarnings("ignore:.*SGD gains digits slowly")


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_very_unequal_weights_give_the_closed_form(options, atol, solver, container):
    X, y, weights = container([[0.0], [0], [1], [1]]), [0, 1, 0, 1], [3, 1, 1000, 3000]
    fitted = LogisticRegression(C=np.inf, **options).fit(X, y, weights)
    assert_allclose(fitted.intercept_ + fitted.coef_[0], np.log(3), atol=atol)
    if solver != "sgd":
        assert_allclose(fitted.intercept_, -np.log(3), atol=1e-3)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(("classes", "multi_class"), [(2, "ovr"), (3, "ovr"), (3, "multinomial")])
def test_integer_weights_repeat_rows(make_data, options, atol, classes, multi_class, class_weight):
    X, y = make_data(classes)
    weights = np.random.default_rng(0).integers(5, size=len(y))
    estimator = LogisticRegression(class_weight=class_weight, multi_class=multi_class, **options)
    weighted = estimator.fit(X, y, weights).predict_proba(X)
    repeated = estimator.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X)
    assert_allclose(weighted, repeated, atol=atol)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 2, 2: 0.5}])
def test_class_weights_mean_what_they_do_in_scikit_learn(make_data, options, atol, class_weight):
    X, y = make_data(3)
    peer = linear_model.LogisticRegression(class_weight=class_weight, solver="newton-cg", tol=1e-10)
    fitted = LogisticRegression(class_weight=class_weight, **options).fit(X, y)
    assert_allclose(fitted.predict_proba(X), peer.fit(X, y).predict_proba(X), atol=atol)


def test_labels_that_are_digits_take_their_weights_by_string_or_by_number(make_data):
    X, y = make_data()
    expected = LogisticRegression(class_weight={1: 3}).fit(X, y).coef_
    for key in ("1", 1):
        fitted = LogisticRegression(class_weight={key: 3}).fit(X, y.astype(str))
        assert_array_equal(fitted.coef_, expected)


def test_fitting_twice_gives_the_same_bits_and_changes_no_input(make_data, solver):
    X, y = make_data()
    inputs = X, y.astype(np.uint32), np.linspace(0.5, 2, len(y)), np.linspace(-1, 1, len(y))
    before = [array.tobytes() for array in inputs]
    estimator = LogisticRegression(solver=solver, class_weight={0: 1, 1: 7})
    first = estimator.fit(*inputs).coef_
    assert_array_equal(estimator.fit(*inputs).coef_, first)
    assert [array.tobytes() for array in inputs] == before
    assert estimator.class_weight == {0: 1, 1: 7}


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"b": 0}])
def test_a_class_without_weight_is_named(make_data, solver, class_weight, multi_class):
    X, y = make_data(3)
    weights = None if isinstance(class_weight, dict) else y != 1
    estimator = LogisticRegression(
        solver=solver, class_weight=class_weight, multi_class=multi_class
    )
    with pytest.raises(ValueError, match="class 'b' has a total weight of zero"):
        estimator.fit(X, np.array(["a", "b", "c"])[y], weights)


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "message"),
    [
        (None, [1, -1, 1, 1], "negative, but is -1.0 at row 1"),
        (None, [1, 1], r"shape \(2,\), but X has 4 rows"),
        (None, ["a"] * 4, "sample_weight must hold numbers"),
        ({0: -1}, None, "class_weight must not be negative"),
        ({0: np.nan}, None, "class_weight contains NaN"),
        ({"1": 5}, None, "not in class_weight"),
    ],
)
def test_bad_weights_are_named(class_weight, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(class_weight=class_weight).fit(np.eye(4), [0, 1, 0, 1], sample_weight)


@pytest.fixture(scope="module")
def rare():
    """About 2% positives, from a known model."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 2))
    return X, X @ [1.0, -0.5] - 4.5 + rng.logistic(size=len(X)) > 0


@pytest.mark.parametrize("class_weight", ["balanced", {True: 20}])
def test_restore_priors_recovers_the_calibration_of_rare_positives(rare, class_weight):
    X, y = rare
    tilted = LogisticRegression(class_weight=class_weight).fit(X, y)
    restored = LogisticRegression(class_weight=class_weight, restore_priors=True).fit(X, y)
    assert tilted.predict_proba(X)[:, 1].mean() > 5 * y.mean()
    assert restored.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.03)
    assert restored.intercept_[0] == pytest.approx(-4.5, abs=0.1)
    assert_array_equal(restored.coef_, tilted.coef_)


def test_a_known_base_rate_undoes_sampling_down(rare):
    X, y = rare
    kept, rate = y | (np.arange(len(y)) % 10 == 0), y.mean()
    for rates in (rate, [1 - rate, rate], {True: rate, False: 1 - rate}):
        fitted = LogisticRegression(restore_priors=rates).fit(X[kept], y[kept])
        assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(rate, rel=0.05)


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
def test_restored_priors_of_several_classes_are_exact_without_features(multi_class):
    X, y = np.zeros((100, 1)), np.repeat([0, 1, 2], [80, 15, 5])
    for setting, rates in [(True, [0.8, 0.15, 0.05]), ([0.2, 0.3, 0.5], [0.2, 0.3, 0.5])]:
        estimator = LogisticRegression(
            class_weight="balanced", restore_priors=setting, multi_class=multi_class
        )
        assert_allclose(estimator.fit(X, y).predict_proba([[0]])[0], rates, atol=1e-6)


@pytest.mark.parametrize("rates", [0.0, 1.5, [0.5, 0.2], [0.1, 0.2, 0.7], {0: 0.5}, "yes", None])
def test_impossible_base_rates_are_refused(rates):
    with pytest.raises(ValueError, match="restore_priors"):
        LogisticRegression(restore_priors=rates).fit(np.eye(2), [0, 1])
