import copy
import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression, _fastlogit
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

KINDS = [(2, "multinomial"), (3, "multinomial"), (3, "ovr")]


def stream(estimator, X, y, batch=200, **arguments):
    for start in range(0, len(y), batch):
        estimator.partial_fit(X[start : start + batch], y[start : start + batch], **arguments)
    return estimator


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, np.float32])
@pytest.mark.parametrize(("classes", "multi_class"), KINDS)
def test_one_sweep_comes_near_the_batch_fit(make_data, classes, multi_class, container):
    X, y = make_data(classes, rows=6000)
    X = container(X)
    online = stream(LogisticRegression(multi_class=multi_class), X, y, classes=range(classes))
    batch = LogisticRegression(multi_class=multi_class).fit(X, y)
    assert online.coef_.shape == batch.coef_.shape
    assert online.coef_.dtype == online.intercept_.dtype == X.dtype
    assert log_loss(y, online.predict_proba(X)) < 1.02 * log_loss(y, batch.predict_proba(X))


def test_multilabel_batches_learn_each_label_on_its_own(make_data):
    X, y = make_data(3, rows=1000)
    Y = np.c_[y == 0, y > 0, y == 2]
    together = stream(LogisticRegression(), X, Y)
    for k in range(3):
        alone = stream(LogisticRegression(), X, Y[:, k], classes=[False, True])
        assert_allclose(together.predict_proba(X)[:, k], alone.predict_proba(X)[:, 1])
    with pytest.raises(ValueError, match="multilabel in every batch"):
        together.partial_fit(X, y)


def test_the_penalty_counts_once_over_all_rows(make_data):
    X, y = make_data(rows=6000)
    online = stream(LogisticRegression(C=0.003), X, y, batch=50, classes=[0, 1])
    size = np.linalg.norm(LogisticRegression(C=0.003).fit(X, y).coef_)
    assert np.linalg.norm(online.coef_) == pytest.approx(size, rel=0.25)


@pytest.mark.filterwarnings("ignore:.*SGD gains digits slowly")
@pytest.mark.parametrize(("classes", "multi_class"), KINDS)
def test_a_fit_goes_on_learning_without_forgetting(make_data, solver, classes, multi_class):
    X, y = make_data(classes, rows=4000)
    estimator = LogisticRegression(solver=solver, multi_class=multi_class).fit(X[:3900], y[:3900])
    before, loss = estimator.coef_.copy(), log_loss(y, estimator.predict_proba(X))
    estimator.partial_fit(X[3900:], y[3900:])
    assert (estimator.coef_ != before).any()
    assert log_loss(y, estimator.predict_proba(X)) < 1.01 * loss


@pytest.mark.parametrize(("classes", "multi_class"), KINDS)
def test_learning_resumes_exactly_after_pickling(tmp_path, make_data, classes, multi_class):
    X, y = make_data(classes, rows=600)
    estimator = LogisticRegression(multi_class=multi_class).fit(X[:200], y[:200])
    estimator.partial_fit(X[200:400], y[200:400])
    joblib.dump(estimator, tmp_path / "model")
    twins = [
        pickle.loads(pickle.dumps(estimator)),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        copy.deepcopy(estimator).sparsify(),
    ]
    estimator.partial_fit(X[400:], y[400:])
    for twin in twins:
        assert_array_equal(twin.partial_fit(X[400:], y[400:]).coef_, estimator.coef_)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_fit_hands_on_its_curvature_roughly(make_data, scale):
    X, y = make_data(rows=600)
    X = X * scale
    rough = LogisticRegression(C=scale**-2).fit(X[:550], y[:550])
    spread = rough.predict_proba(X[:550]).prod(axis=1)
    diagonal = np.append(spread @ X[:550] ** 2, spread.sum())
    # Earlier pickles hold the values themselves.
    exact, before = copy.deepcopy(rough), rough.coef_.copy()
    exact._curvature = [(None, diagonal.astype(np.float32))]
    for each in (rough, exact):
        each.partial_fit(X[550:], y[550:])
    assert_allclose(rough._sgd_state[0, :, 0, 0], exact._sgd_state[0, :, 0, 0], rtol=0.42)
    assert np.linalg.norm(rough.coef_ - exact.coef_) < 0.42 * np.linalg.norm(exact.coef_ - before)


def test_the_curvature_adds_little_to_a_pickle():
    rng = np.random.default_rng(0)
    estimator = LogisticRegression().fit(rng.normal(size=(20, 20_000)), np.arange(20) % 2)
    assert len(pickle.dumps(estimator)) < 1.2 * estimator.coef_.nbytes


def test_fit_forgets_earlier_batches(make_data):
    X, y = make_data()
    used = LogisticRegression().partial_fit(X, 1 - y, classes=[0, 1])
    results = [each.fit(X, y).partial_fit(X, y).coef_ for each in (used, LogisticRegression())]
    assert_array_equal(*results)


@pytest.mark.parametrize(("classes", "multi_class"), KINDS)
def test_a_bad_or_weightless_batch_changes_nothing(make_data, solver, classes, multi_class):
    X, y = make_data(classes)
    estimator = LogisticRegression(solver=solver, multi_class=multi_class)
    before = pickle.dumps(estimator.partial_fit(X, y, range(classes)))
    with pytest.raises(ValueError, match=r"labels \[7\], which are not in classes"):
        estimator.partial_fit(X, np.r_[y[:-1], 7])
    with pytest.raises(ValueError, match="NaN at row 239"):
        estimator.partial_fit(np.r_[X[:-1], np.full((1, 5), np.nan)], y)
    with pytest.raises(ValueError, match="not the same as the model's classes"):
        estimator.partial_fit(X, y, classes=range(9))
    with pytest.raises(ValueError, match="X has 4 features"):
        estimator.partial_fit(X[:, :4], y)
    estimator.partial_fit(X, y, sample_weight=np.zeros(len(y)))
    assert pickle.dumps(estimator) == before


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_an_interruption_between_classes_undoes_the_batch(make_data, monkeypatch, container):
    X, y = make_data(3)
    estimator = LogisticRegression(multi_class="ovr").partial_fit(container(X), y, range(3))
    before, steps = pickle.dumps(estimator), [_fastlogit.learn] * 2

    def interrupted_on_the_third(*arguments):
        if not steps:
            raise KeyboardInterrupt
        return steps.pop()(*arguments)

    monkeypatch.setattr(_fastlogit, "learn", interrupted_on_the_third)
    with pytest.raises(KeyboardInterrupt):
        estimator.partial_fit(container(X), y)
    assert pickle.dumps(estimator) == before


def test_batches_may_lack_classes_but_the_first_must_declare_them():
    with pytest.raises(ValueError, match="classes must be passed"):
        LogisticRegression().partial_fit([[1], [2]], ["a", "b"])
    with pytest.raises(ValueError, match="'balanced' is not supported"):
        LogisticRegression(class_weight="balanced").partial_fit([[1]], ["a"], ["a", "b"])
    estimator = LogisticRegression().partial_fit([[1]], ["b"], ["c", "b", "a"], sample_weight=[0])
    assert estimator.partial_fit([[1]], ["c"]).predict([[1]]).tolist() == ["c"]


def test_class_weights_apply_and_priors_are_restored(make_data):
    X, y = make_data(rows=6000)
    rates = [
        stream(
            LogisticRegression(class_weight={1: 5}, restore_priors=restore), X, y, classes=[0, 1]
        )
        .predict_proba(X)[:, 1]
        .mean()
        for restore in (False, True)
    ]
    assert rates[0] > y.mean() + 0.15
    assert rates[1] == pytest.approx(y.mean(), abs=0.04)


@pytest.mark.parametrize(("classes", "multi_class"), KINDS)
def test_a_batch_allocates_nothing_for_unused_columns(make_data, classes, multi_class):
    X, y = make_data(classes)
    X = sp.csr_array(X)
    X.resize(len(y), 2**20)
    estimator = LogisticRegression(multi_class=multi_class).partial_fit(X, y, range(classes))
    tracemalloc.start()
    estimator.partial_fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
