"""`summary` against statsmodels, and where it must hold back."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from fastlogit import LogisticRegression, LogisticRegressionCV, SeparationWarning
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning


def free(**options):
    return LogisticRegression(C=np.inf, **options)


def assert_agrees(summary, peer, likelihood=True):
    pairs = {"coef": "params", "std_err": "bse", "z": "tvalues", "p_value": "pvalues"}
    for ours, theirs in pairs.items():
        assert_allclose(getattr(summary, ours), getattr(peer, theirs).T, rtol=1e-6)
    if likelihood:
        assert_allclose([summary.log_likelihood, summary.aic], [peer.llf, peer.aic], rtol=1e-9)


def assert_holds_back(summary, reason):
    assert reason in summary.reason
    assert summary.std_err is summary.p_value is summary.covariance is summary.ci_low is None
    assert list(summary.to_frame()) == ["coef", "odds_ratio"]
    assert "p_value" not in str(summary) + summary._repr_html_()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("errors", "cov_type"), [(None, "nonrobust"), ("sandwich", "HC0")])
def test_it_agrees_with_statsmodels(make_data, container, classes, errors, cov_type):
    X, y = make_data(classes)
    X[:, 1] = 50 * X[:, 1] + 200
    model = (sm.Logit if classes == 2 else sm.MNLogit)(y, sm.add_constant(X))
    peer = model.fit(disp=0, tol=1e-12, cov_type=cov_type)
    summary = free().fit(container(X), y).summary(container(X), y, errors=errors, level=0.9)
    assert summary.names == ["intercept", "x0", "x1", "x2", "x3"]
    assert_agrees(summary, peer)
    assert_allclose(summary.covariance, peer.cov_params(), rtol=1e-6)
    intervals = np.stack([summary.ci_low, summary.ci_high], axis=-1)
    assert_allclose(intervals, np.exp(peer.conf_int(0.1)), rtol=1e-6)
    assert_allclose([summary.bic, summary.pseudo_r2], [peer.bic, peer.prsquared], rtol=1e-6)


def test_the_sandwich_of_short_sparse_rows_agrees_too():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 40)) * (rng.random((3000, 40)) < 0.05), rng.integers(0, 3, 3000)
    X[:, 7] = 5 + rng.normal(size=3000)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12, cov_type="HC0")
    X = sp.csr_array(X)
    assert_agrees(free().fit(X, y).summary(X, y, errors="sandwich"), peer)


@pytest.mark.parametrize("intercept", [True, False])
def test_weights_and_offsets_agree_with_statsmodels(make_data, intercept):
    X, y = make_data()
    rng, design = np.random.default_rng(1), sm.add_constant(X) if intercept else X
    counts, offset = rng.integers(0, 5, len(y)), rng.normal(size=len(y))
    clf, rows = free(fit_intercept=intercept).fit(X, y, counts, offset), np.arange(len(y))
    rows = rows.repeat(counts)
    repeated = sm.GLM(y[rows], design[rows], sm.families.Binomial(), offset=offset[rows])
    for errors, cov_type in [("classical", "nonrobust"), ("sandwich", "HC0")]:
        peer = repeated.fit(tol=1e-13, cov_type=cov_type)
        summary = clf.summary(X, y, counts, offset, errors=errors)
        assert_agrees(summary, peer)
        assert_allclose([summary.bic, summary.null_log_likelihood], [peer.bic_llf, peer.llnull])


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_class_weights_and_sampling_weights_get_the_sandwich(make_data):
    X, y = make_data()
    weights = np.where(y, 7.0, 1.0)
    model = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=weights)
    peer, by_class = model.fit(tol=1e-13, cov_type="HC0"), free(class_weight={1: 7}).fit(X, y)
    by_row = free().fit(X, y, weights).summary(X, y, weights, weights="sampling")
    for summary in (by_class.summary(X, y), by_row):
        assert_agrees(summary, peer, likelihood=False)
        assert (summary.errors, summary.aic) == ("sandwich", None)
    with pytest.raises(ValueError, match="sandwich"):
        by_class.summary(X, y, errors="classical")
    restored = by_class.set_params(restore_priors=True).fit(X, y)
    assert_allclose(restored.summary(X, y).coef[0], restored.intercept_[0])


@pytest.mark.parametrize("options", [{"solver": "sgd", "tol": 0.05}, {"solver": "lbfgs"}])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_rough_fit_is_finished_and_left_alone(make_data, options, dtype):
    X, y = make_data(3)
    X = X.astype(dtype)
    clf = free(**options).fit(X, y)
    before = clf.coef_.copy()
    peer = sm.MNLogit(y, sm.add_constant(X.astype(float))).fit(disp=0, tol=1e-12)
    assert_agrees(clf.summary(X, y), peer)
    assert_array_equal(clf.coef_, before)


def test_a_fit_that_was_cut_short_is_finished(make_data):
    X, y = make_data()
    with pytest.warns(ConvergenceWarning):
        clf = free(max_iter=1, solver="lbfgs").fit(X, y)
    assert_agrees(clf.summary(X, y), sm.Logit(y, sm.add_constant(X)).fit(disp=0))


def test_a_large_mean_costs_no_digits(make_data):
    X, y = make_data()
    near, far = (free().fit(Z, y).summary(Z, y) for Z in (X, X + np.array([1e7, 0, 0, 0])))
    assert_allclose(far.std_err[1:], near.std_err[1:], rtol=1e-6)
    assert_allclose(far.coef[1:], near.coef[1:], rtol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_any_class_can_be_the_reference(make_data, classes):
    X, y = make_data(classes)
    labels = np.array(["a", "b", "c"])[y]
    summary = free().fit(X, labels).summary(X, labels, reference="b")
    peer = sm.MNLogit(np.array([1, 0, 2])[y], sm.add_constant(X)).fit(disp=0)
    assert (summary.classes, summary.reference) == (["a", "c"][: classes - 1], "b")
    assert_allclose(summary.to_frame()["z"], peer.tvalues.T.ravel(), rtol=1e-6)


def test_each_class_against_the_rest_is_a_binary_summary(make_data):
    X, y = make_data(3)
    summary = free(multi_class="ovr").fit(X, y).summary(X, y)
    for k in range(3):
        peer = sm.Logit(y == k, sm.add_constant(X)).fit(disp=0)
        assert_allclose(summary.p_value[k], peer.pvalues, rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_per_standard_deviation_is_the_summary_of_scaled_columns(make_data, container):
    X, y = make_data(3)
    X, counts = X * [1, 10, 0.1, 5] + [0, 1e4, 0, 1], np.arange(len(y)) % 3
    summary = free().fit(container(X), y, counts).summary(container(X), y, counts, per_sd=True)
    X = X / X.repeat(counts, axis=0).std(axis=0)
    expected = free().fit(X, y, counts).summary(X, y, counts)
    assert_allclose(summary.coef, expected.coef, rtol=1e-6)
    assert_allclose(summary.covariance, expected.covariance, rtol=1e-5)


@pytest.mark.parametrize(
    "clf", [LogisticRegression(l1_ratio=0.5), LogisticRegressionCV(Cs=3), free(solver="liblinear")]
)
def test_only_a_penalty_takes_the_p_values_away(make_data, clf):
    X, y = make_data()
    summary = clf.fit(X, y).summary(X, y)
    assert_allclose(summary.odds_ratio, np.exp([*clf.intercept_, *clf.coef_[0]]), rtol=1e-3)
    if getattr(clf, "C", 1) == np.inf:
        assert summary.reason is None
    else:
        assert_holds_back(summary, "penalty")


@pytest.mark.parametrize("ties", [0, 1])
def test_separation_gets_no_standard_errors(ties):
    X, y = np.array([-2, -1, 1, 2] + [0, 0] * ties)[:, None], [0, 0, 1, 1] + [0, 1] * ties
    with pytest.warns(SeparationWarning):
        clf = free().fit(X, y)
    assert_holds_back(clf.summary(X, y), "separation of the classes by 'x0'")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("extra", "names"),
    [
        (lambda X: X[:, [1]], "'x1', 'x4' are"),
        (lambda X: X[:, [0]] - 1e3 * X[:, [2]], "'x0', 'x2', 'x4' are"),
        (lambda X: np.eye(3)[np.arange(len(X)) % 3], "'x4', 'x5', 'x6', 'intercept' are"),
        (lambda X: np.full((len(X), 1), 0.3), "'x4', 'intercept' are"),
        (lambda X: np.zeros((len(X), 1)), "'x4' is"),
    ],
)
def test_collinear_columns_are_named(make_data, classes, extra, names):
    X, y = make_data(classes)
    X = np.hstack([X, extra(X)])
    summary = free().fit(X, y).summary(X, y)
    assert_holds_back(summary, "collinear")
    assert summary.reason.split(" ", 2)[2].startswith(names)


def test_a_wide_model_says_so_and_prints_briefly(make_data):
    X, y = make_data()
    X = sp.hstack([sp.csr_array((len(y), 6000)), X], format="csr")
    summary = free().fit(X, y).summary(X, y)
    assert_holds_back(summary, "too wide")
    assert "x6003" in str(summary)
    assert len(str(summary).splitlines()) < 100


@pytest.mark.parametrize("C", [1, np.inf])
def test_other_data_is_noticed(make_data, C):
    X, y = make_data()
    clf = LogisticRegression(C=C).fit(X, y)
    for other in [(X[1:], y[1:]), (X, y[::-1]), (X * 1.1, y), (X, y, np.full(len(y), 2))]:
        with pytest.raises(ValueError, match="not the data of the fit"):
            clf.summary(*other)
    assert_allclose(clf.summary(X[::-1], y[::-1]).coef, clf.summary(X, y).coef)


def test_assigned_coefficients_need_to_be_the_best_for_the_data(make_data):
    X, y = make_data()
    fitted, clf = free().fit(X, y), free()
    clf.coef_, clf.intercept_, clf.classes_ = fitted.coef_.round(2), fitted.intercept_, [0, 1]
    assert_allclose(clf.summary(X, y).z, fitted.summary(X, y).z, rtol=1e-6)
    assert_holds_back(clf.summary(X, y[::-1]), "do not maximise")


def test_names_stay_text(make_data):
    X, y = make_data()
    X = pd.DataFrame(X, columns=["<script>", "a&b", "$x$", "red\x1b[31m\n"])
    y = np.array(["<i>", "<u>"])[y]
    summary = free().fit(X, y).summary(X, y)
    assert list(summary.to_frame().index) == ["intercept", *X]
    markup = summary._repr_html_()
    assert "&lt;script&gt;" in markup
    assert not any(raw in markup for raw in ("<script>", "<i>", "<u>", "a&b", "$x$"))
    assert r"red\x1b[31m\n" in str(summary)


@pytest.mark.parametrize(
    "options",
    [
        {"level": 95},
        {"errors": "HC3"},
        {"weights": "x"},
        {"reference": 7},
        {"feature_names": ["a"]},
    ],
)
def test_bad_options_are_named(make_data, options):
    X, y = make_data()
    with pytest.raises(ValueError, match=next(iter(options))):
        free().fit(X, y).summary(X, y, **options)
