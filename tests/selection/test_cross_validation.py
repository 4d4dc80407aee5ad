"""`LogisticRegressionCV` against plain fits, and against scikit-learn's."""

import os
import pickle
import signal
import sys
import threading
import tracemalloc
import warnings

import fastlogit
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from fastlogit import LogisticRegression, LogisticRegressionCV
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks


def search(**parameters):
    return LogisticRegressionCV(
        **{"Cs": [0.01, 0.3, 10], "cv": 3, "use_legacy_attributes": False, **parameters}
    )


# Some of the checks' tiny data sets have a class with a single row.
@pytest.mark.filterwarnings("ignore:The (classes|labels|least populated)")
@estimator_checks.parametrize_with_checks([LogisticRegressionCV(Cs=3, cv=3)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_breast_cancer_pipeline_has_its_known_values():
    X, y = load_breast_cancer(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=0)
    clf = LogisticRegressionCV(Cs=20, cv=5, penalty="l2", scoring="neg_log_loss", max_iter=5000)
    proba = make_pipeline(StandardScaler(), clf).fit(X, y).predict_proba(X_test)[:, 1]
    assert_allclose(clf.C_, [0.61585], atol=5e-6)
    assert_allclose(metrics.roc_auc_score(y_test, proba), 0.9948, atol=5e-5)
    assert_allclose(metrics.log_loss(y_test, proba), 0.0883, atol=5e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"l1_ratios": [0.0], "fit_intercept": False}, {"refit": False}]
)
def test_attributes_are_scikit_learns(make_data, classes, legacy, options):
    X, y = make_data(classes)
    options = {"Cs": [1, 0.01, 30], "cv": 4, "use_legacy_attributes": legacy, **options}
    ours = LogisticRegressionCV(**options).fit(X, y)
    if "use_legacy_attributes" not in linear_model.LogisticRegressionCV().get_params():
        pytest.skip("this scikit-learn has only the older layout")
    with warnings.catch_warnings(action="ignore"):
        theirs = linear_model.LogisticRegressionCV(
            solver="newton-cg", tol=1e-10, scoring="neg_log_loss", **options
        ).fit(X, y)
    assert theirs.get_params().keys() <= ours.get_params().keys()
    for name in ("coef_", "intercept_", "C_", "Cs_", "scores_", "coefs_paths_"):
        mine, other = getattr(ours, name), getattr(theirs, name)
        if isinstance(other, dict):
            assert list(mine) == list(other)
            mine, other = list(mine.values()), list(other.values())
        assert np.shape(mine) == np.shape(other)
        assert_allclose(mine, other, atol=1e-6)
    for name in ("n_iter_", "l1_ratio_", "l1_ratios_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_each_cell_is_a_fit_on_its_own_and_the_refit_a_plain_fit(make_data, container, classes):
    X, y = make_data(classes)
    # Noise that L1 drops, and empty columns that the path leaves out.
    X = container(np.hstack([np.zeros((len(y), 40)), X, 1e-3 * X[::-1]]))
    Cs, ratios, factors = [3, 0.05, 0.4], [1.0, 0.5, 0.2, 0.9], np.linspace(0.5, 2, X.shape[1])
    clf = search(Cs=Cs, l1_ratios=ratios, cv=2, penalty_factor=factors, tol=1e-12).fit(X, y)
    plain = LogisticRegression(penalty_factor=factors, tol=1e-12)
    folds = list(StratifiedKFold(2).split(X, y))
    for fold, ratio, step in np.ndindex(clf.scores_.shape):
        train, test = folds[fold]
        plain.set_params(C=Cs[step], l1_ratio=ratios[ratio]).fit(X[train], y[train])
        assert_allclose(clf.coefs_paths_[fold, ratio, step, :, :-1], plain.coef_, atol=1e-5)
        loss = metrics.log_loss(y[test], plain.predict_proba(X[test]))
        assert_allclose(clf.scores_[fold, ratio, step], -loss, rtol=1e-6)
    plain.set_params(C=clf.C_, l1_ratio=clf.l1_ratio_).fit(X, y)
    assert_array_equal(clf.coef_, plain.coef_)
    assert not clf.coef_[:, -4:].any()
    legacy = clf.set_params(use_legacy_attributes=True).fit(X, y)
    assert legacy.coefs_paths_[1].shape == (2, 3, 4, X.shape[1] + 1)


@pytest.mark.parametrize(
    ("classes", "scoring", "options"),
    [
        (2, None, {}),
        (3, "accuracy", {}),
        (2, "accuracy", {"threshold": 0.2}),
        (2, "roc_auc", {}),
        (3, "f1_macro", {"class_weight": "balanced"}),
        (2, "neg_log_loss", {"class_weight": {1: 9}, "restore_priors": True}),
        (3, "neg_log_loss", {"class_weight": "balanced", "restore_priors": True}),
        (3, "neg_log_loss", {"multi_class": "ovr"}),
        (2, "neg_log_loss", {"solver": "liblinear", "intercept_scaling": 0.1, "tol": 1e-12}),
        (2, lambda model, X, y: -abs(model.coef_).sum(), {}),
    ],
)
def test_scores_are_those_of_cross_val_score(make_data, classes, scoring, options):
    X, y = make_data(classes)
    clf = search(scoring=scoring, **options).fit(X, y)
    for C, scores in zip(clf.Cs_, clf.scores_[:, 0].T, strict=True):
        plain = LogisticRegression(C=C, **options)
        assert_allclose(scores, cross_val_score(plain, X, y, cv=3, scoring=scoring), rtol=1e-6)


def test_it_selects_by_log_loss_while_score_is_accuracy(make_data):
    X, y = make_data()
    default, named = search().fit(X, y), search(scoring="neg_log_loss").fit(X, y)
    assert_array_equal(default.scores_, named.scores_)
    assert default.score(X, y) == metrics.accuracy_score(y, default.predict(X))
    assert_allclose(named.score(X, y), -metrics.log_loss(y, named.predict_proba(X)))


@pytest.mark.parametrize("scoring", ["auto", None, "neg_brier_score"])
def test_integer_weights_give_the_fold_scores_of_repeated_rows(make_data, scoring):
    X, y = make_data()
    counts, groups = np.random.default_rng(0).integers(0, 5, len(y)), np.arange(len(y)) % 3

    def scores(rows, weights):
        cv = [(groups[rows] != k, groups[rows] == k) for k in range(3)]
        clf = search(cv=cv, scoring=scoring, class_weight="balanced")
        return clf.fit(X[rows], y[rows], weights).scores_

    rows = np.arange(len(y))
    assert_allclose(scores(rows, counts), scores(rows.repeat(counts), None), rtol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "saga", "lbfgs"])
def test_a_fold_may_repeat_rows(make_data, solver):
    X, y = make_data()
    train, test = np.random.default_rng(0).integers(0, 200, 200), np.arange(200, 300)
    clf = search(Cs=[1], cv=[(train, test)], solver=solver, tol=1e-10).fit(X, y)
    expected = LogisticRegression().fit(X[train], y[train]).coef_
    assert_allclose(clf.coefs_paths_[0, 0, 0, :, :-1], expected, atol=1e-3)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_weights_reach_the_splitter_and_the_scorer(make_data, routing):
    X, y = make_data()
    groups, weights = np.arange(len(y)) % 7, np.linspace(0.1, 3, len(y))
    expected = search(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y, weights).scores_
    with sklearn.config_context(enable_metadata_routing=routing):
        clf = search(cv=GroupKFold(3)).fit(X, y, weights, groups=groups)
        assert clf.score(X, y, weights) == np.average(clf.predict(X) == y, weights=weights)
    assert_array_equal(clf.scores_, expected)


def test_offsets_count_in_fits_and_in_every_scorer(make_data):
    X, y = make_data()
    offset, cv = np.linspace(-2, 2, len(y)), TimeSeriesSplit(2)
    own = search(cv=cv).fit(X, y, offset=offset)
    other = search(cv=cv, scoring=metrics.get_scorer("neg_log_loss")).fit(X, y, offset=offset)
    assert_allclose(own.scores_, other.scores_)
    train, test = next(cv.split(X))
    plain = LogisticRegression(C=10).fit(X[train], y[train], offset=offset[train])
    loss = metrics.log_loss(y[test], plain.predict_proba(X[test], offset[test]))
    assert_allclose(own.scores_[0, 0, 2], -loss)
    loss = metrics.log_loss(y, other.predict_proba(X, offset))
    assert_allclose(other.score(X, y, offset=offset), -loss)


@pytest.mark.parametrize(
    "options", [{}, {"multi_class": "ovr"}, {"refit": False}, {"class_weight": {"ant": 2}}]
)
def test_a_class_with_one_row_gets_one_warning_and_finite_scores(options):
    X = np.random.default_rng(0).normal(size=(13, 2))
    y = np.repeat(["ant", "bee", "cat"], [6, 6, 1])
    with pytest.warns(UserWarning, match="'cat'") as caught:
        clf = search(scoring="neg_log_loss", **options).fit(X, y)
    assert len(caught) == 1
    assert clf.coefs_paths_.shape == (3, 1, 3, 3, 3)
    assert np.isfinite(clf.scores_).all()
    assert clf.predict_proba(X)[-1, 2] > 0.01


@pytest.mark.parametrize("classes", [3, 4])
def test_a_fold_that_lacks_a_class_is_the_fit_of_the_others(make_data, classes):
    X, y = make_data(classes)
    train = np.flatnonzero(y != 1)
    with pytest.warns(UserWarning, match="missing"):
        clf = search(Cs=[1], cv=[(train, train)], class_weight="balanced").fit(X, y)
    plain = LogisticRegression(class_weight="balanced").fit(X[train], y[train])
    assert_allclose(clf.scores_, -metrics.log_loss(y[train], plain.predict_proba(X[train])))


def test_a_fold_with_one_class_predicts_that_class():
    with pytest.warns(UserWarning, match="2 of 2 folds"):
        clf = search(cv=KFold(2), scoring=None).fit(np.arange(4)[:, None], [0, 0, 1, 1])
    assert not clf.scores_.any()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_multilabel_targets_are_scored_by_the_mean_log_loss_of_their_labels(make_data, container):
    X, y = make_data(4)
    Y = np.column_stack([y < 2, y % 2]).astype(int)
    each = [search(cv=KFold(3)).fit(X, column).scores_ for column in Y.T]
    assert_allclose(search().fit(X, container(Y)).scores_, np.mean(each, axis=0))


def test_the_one_standard_error_rule_takes_the_strongest_penalty_that_is_as_good(make_data):
    X, y = make_data()
    Cs = np.logspace(2, -3, 16)
    best, simple = (search(Cs=Cs, one_standard_error=rule).fit(X, y) for rule in (False, True))
    mean, error = best.scores_.mean(axis=0)[0], best.scores_.std(axis=0, ddof=1)[0] / np.sqrt(3)
    assert Cs[mean >= mean.max() - error[mean.argmax()]].min() == simple.C_ < best.C_


def test_a_fold_without_a_score_does_not_decide(make_data):
    X, y = make_data()
    weights = (np.arange(len(y)) >= 100).astype(float)
    clf = search(cv=KFold(3)).fit(X, y, weights)
    assert np.isnan(clf.scores_[0]).all()
    assert clf.Cs_[clf.scores_[1:].mean(axis=0).argmax()] == clf.C_ > 0.01


def test_results_do_not_depend_on_how_the_work_is_cut(make_data, monkeypatch, capsys):
    X, y = make_data(3)
    X = sp.hstack([sp.csr_array((len(y), 50)), X], format="csr")
    options = {"l1_ratios": [0, 1], "multi_class": "ovr", "solver": "lbfgs"}
    whole = search(**options).fit(X, y)
    assert_array_equal(search(verbose=1, **options).fit(X, y).coefs_paths_, whole.coefs_paths_)
    assert "LogisticRegressionCV" in capsys.readouterr().err
    monkeypatch.setattr("fastlogit._trace._BUDGET", 1)
    assert_array_equal(search(**options).fit(X, y).coefs_paths_, whole.coefs_paths_)


def test_a_million_columns_take_memory_only_where_they_are_used():
    rng = np.random.default_rng(0)
    entries = (np.ones(600), rng.choice(2**20, 60)[rng.integers(0, 60, 600)], np.arange(0, 601, 3))
    X, y = sp.csr_array(entries, shape=(200, 2**20)), np.arange(200) % 20
    tracemalloc.start()
    clf = LogisticRegressionCV(Cs=np.logspace(-3, 0, 10), solver="lbfgs").fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * clf.coef_.nbytes
    assert len(pickle.dumps(clf.sparsify())) < 5e6


def test_paths_that_are_too_large_are_not_kept_and_say_so(make_data, monkeypatch):
    X, y = make_data()
    monkeypatch.setattr("fastlogit._cross_validation._STORED_BYTES", 100)
    lean, full = search().fit(X, y), search(store_paths=True).fit(X, y)
    assert_array_equal(lean.coef_, full.coef_)
    assert pickle.loads(pickle.dumps(full)).coefs_paths_.shape == (3, 1, 3, 1, 5)
    with pytest.raises(AttributeError, match="store_paths=True"):
        _ = lean.coefs_paths_


def test_fits_that_stop_short_get_one_warning(make_data):
    with pytest.warns(ConvergenceWarning, match=r"C=.* of the 9 .*max_iter=1") as caught:
        search(max_iter=1, tol=1e-12, refit=False).fit(*make_data())
    assert len(caught) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_leaves_the_earlier_fit(make_data):
    clf = search().fit(*make_data())
    before, (X, y) = clf.scores_, make_data(10, rows=20_000, columns=100)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            clf.set_params(Cs=1000, solver="newton-cholesky").fit(X, y)
    finally:
        timer.cancel()
    assert clf.scores_ is before


def test_the_chosen_model_is_saved_with_its_threshold(make_data, tmp_path):
    X, y = make_data()
    for refit in (True, False):
        clf = search(threshold=0.2, refit=refit).fit(X, y)
        clf.save(tmp_path / "model.npz")
        predicted = fastlogit.load(tmp_path / "model.npz").predict(X)
        assert_array_equal(predicted, clf.predict_proba(X)[:, 1] >= 0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"Cs": Cs}, "Cs must") for Cs in (0, 1.5, [], [1, -1], [np.nan], "ten")),
        *(({"l1_ratios": ratios}, "l1_ratios must") for ratios in (0.5, [], [2], ["a"])),
        ({"penalty": "elasticnet"}, "l1_ratios must"),
        ({"scoring": "best"}, "scoring"),
        ({"scoring": lambda *_: {"a": 1}}, "one number"),
        ({"scoring": lambda *_: np.nan}, "Every score is NaN"),
        ({"cv": []}, "no folds"),
        ({"cv": [([0, 999], [1])]}, "positions"),
        ({"cv": [([], [1])]}, "no rows"),
        ({"one_standard_error": True, "refit": False}, "refit=True"),
    ],
)
def test_bad_parameters_are_named(make_data, options, message):
    with pytest.raises(ValueError, match=message):
        search(**options).fit(*make_data())
