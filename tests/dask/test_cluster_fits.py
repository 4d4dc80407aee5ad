"""One module, so that one cluster serves all of it."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import fastlogit
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fastlogit.dask import LogisticRegression
from scipy.special import logsumexp
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.exceptions import ConvergenceWarning, NotFittedError

pytestmark = pytest.mark.usefixtures("client")

EXAMPLE = Path(__file__).parents[2] / "examples" / "dask_shards.py"


def objective(model, X, y):
    scores = X @ model.coef_.T + model.intercept_
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    loss = (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).sum()
    l1, l2 = abs(model.coef_).sum(), (model.coef_**2).sum() / 2
    return model.C * loss + model.l1_ratio * l1 + (1 - model.l1_ratio) * l2


def assert_same_model(fitted, X, y, atol=1e-3, **arguments):
    local = fastlogit.LogisticRegression(**fitted.get_params()).fit(X, y, **arguments)
    assert fitted.report_.converged
    assert fitted.report_.objective == pytest.approx(local.report_.objective, rel=fitted.tol)
    np.testing.assert_array_equal(fitted.classes_, local.classes_)
    np.testing.assert_allclose(fitted.coef_, local.coef_, atol=atol)
    np.testing.assert_allclose(fitted.intercept_, local.intercept_, atol=atol)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def tasks_left(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


# The same model


@pytest.mark.parametrize(
    ("classes", "sparse", "l1_ratio"),
    [(2, False, 0), (2, True, 0.5), (2, True, 1), (3, False, 0.5), (3, True, 0), (3, True, 1)],
)
def test_the_objective_is_that_of_a_local_fit(make_data, split, classes, sparse, l1_ratio):
    X, y = make_data(columns=200 if sparse else 12, classes=classes, sparse=sparse)
    fitted = LogisticRegression(l1_ratio=l1_ratio).fit(split(X, 100, 100, 350), split(y, 7, 400))
    local = fastlogit.LogisticRegression(l1_ratio=l1_ratio, tol=1e-10).fit(X, y)
    assert objective(fitted, X, y) == pytest.approx(objective(local, X, y), rel=1e-4)
    assert fitted.report_.objective == pytest.approx(objective(fitted, X, y), rel=1e-10)


@pytest.mark.parametrize("solver", ["lbfgs", "newton-cg", "newton-cholesky"])
def test_each_batch_solver_matches_scikit_learn(make_data, split, solver):
    X, y = make_data(columns=40, classes=3, sparse=True)
    fitted = LogisticRegression(solver=solver, tol=1e-9).fit(split(X, 30, 300), y)
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert fitted.report_.solver.startswith(solver)
    np.testing.assert_allclose(fitted.predict_proba(X), peer.predict_proba(X), atol=1e-4)


def test_a_wide_fit_starts_from_the_blocks_own_fits_and_saves_rounds(split):
    rng = np.random.default_rng(0)
    rows, words = np.arange(30_000).repeat(12), rng.zipf(1.3, 360_000) % 20_000
    X = sp.csr_array((np.full(len(rows), 0.3), (rows, words)), shape=(30_000, 2**18))
    y = (X @ rng.normal(size=2**18) + rng.logistic(size=30_000) > 0).astype(int)
    blocks = split(X, 10_000, 20_000)
    started, cold = (LogisticRegression(solver=s).fit(blocks, y) for s in ("auto", "lbfgs"))
    best = objective(fastlogit.LogisticRegression(tol=1e-9).fit(X, y), X, y)
    assert [objective(m, X, y) for m in (started, cold)] == pytest.approx([best] * 2, rel=1e-4)
    assert started.n_rounds_ < cold.n_rounds_


@pytest.mark.parametrize(
    "parameters",
    [
        {"class_weight": "balanced", "restore_priors": True},
        {"class_weight": "balanced", "restore_priors": True, "multi_class": "ovr"},
        {"class_weight": {0: 3, 1: 1, 2: 0.5}, "fit_intercept": False},
        {"penalty_factor": {0: 0, 7: 30}, "n_jobs": 2},
        {"solver": "liblinear", "multi_class": "ovr"},
    ],
    ids=str,
)
def test_weights_and_offsets_in_chunks_of_their_own(make_data, split, parameters):
    X, y = make_data(columns=20, classes=3, sparse=True)
    rng = np.random.default_rng(1)
    weights, offset = rng.integers(0, 4, 600).astype(float), rng.normal(size=(600, 3))
    weights[:50] = 0
    fitted = LogisticRegression(tol=1e-10, **parameters).fit(
        split(X, 50, 300), split(y, 0, 299), split(weights, 1, 2), da.from_array(offset, (250, 2))
    )
    assert_same_model(fitted, X, y, sample_weight=weights, offset=offset)


@pytest.mark.parametrize(
    "names",
    [np.array(["a", "bb", "ccc"]), np.array(["x", "y", "z"], object), np.array([-5, 3, 2**40])],
    ids=["str", "object", "int"],
)
def test_rows_sorted_by_label_so_that_blocks_lack_classes(make_data, split, names):
    X, y = make_data(classes=3)
    X, y = X[y.argsort()], names[np.sort(y)]
    fitted = LogisticRegression(tol=1e-10).fit(split(X, 50, 300, 590), split(y, 50, 590))
    assert_same_model(fitted, X, y)


def test_many_blocks_of_mixed_kinds_and_one_row(make_data, split):
    X, y = make_data(columns=30, sparse=True)
    X = sp.vstack([sp.csr_array((3, 30)), X[3:]], format="csr")
    blocks = split(X, 3, 4, *range(30, 600, 30))
    mixed = blocks.map_blocks(
        lambda b, block_id: b.toarray() if block_id[0] == 5 else b.tocoo(), meta=X[:0]
    )
    assert_same_model(LogisticRegression(tol=1e-10).fit(mixed, y.tolist()), X, y)


def test_a_shifted_column_that_a_block_lacks(make_data, split):
    X, y = make_data(columns=6)
    X[:, 2] += 1000
    X[:3, 2] = 0
    X = sp.csr_array(X)
    fitted = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(split(X, 3, 300), y)
    assert_same_model(fitted, X, y)
    # A wrong Hessian would reach the same point, by other steps.
    assert fitted.n_iter_ == clone(fitted).fit(X, y).n_iter_


def test_a_sentinel_that_fills_a_block_of_its_own(make_data, split):
    X, y = make_data(rows=3000, columns=4)
    X[:2, 0], y[:2] = 999_999_999, np.corrcoef(X[:, 0], y)[0, 1] > 0
    fitted = LogisticRegression(solver="lbfgs").fit(split(X, 2, 1500), y)
    best = objective(fastlogit.LogisticRegression(tol=1e-12).fit(X, y), X, y)
    assert objective(fitted, X, y) == pytest.approx(best, rel=1e-4)


def test_float32_with_chunked_columns(make_data):
    X, y = make_data()
    X = X.astype(np.float32)
    blocks = da.from_array(X, (250, 5))
    fitted = LogisticRegression(tol=1e-9).fit(blocks, y)
    assert_same_model(fitted, X, y)
    lazy = fitted.predict_proba(blocks)
    assert fitted.coef_.dtype == lazy.dtype == lazy.compute().dtype == np.float32


def test_a_filtered_and_shuffled_data_frame(make_data):
    X, y = make_data(columns=3)
    table = pd.DataFrame(X, columns=[*"abc"]).assign(label=np.where(y, "yes", "no"), row=range(600))
    frame = dd.from_pandas(table, npartitions=4)
    frame, table = frame[frame.row >= 160].shuffle("row"), table[160:]
    fitted = LogisticRegression(tol=1e-10).fit(frame[[*"abc"]], frame.label, frame.row)
    assert_same_model(fitted, table[[*"abc"]], table.label, sample_weight=table.row)
    assert fitted.feature_names_in_.tolist() == [*"abc"]
    ordered = dd.from_pandas(table, npartitions=3)
    expected = fitted.predict(table[[*"abc"]])
    np.testing.assert_array_equal(fitted.predict(ordered[[*"abc"]]).compute(), expected)
    assert fitted.score(ordered[[*"abc"]], ordered.label) == (expected == table.label).mean()
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame[[*"cba"]])


def test_a_warm_start_a_cap_and_partial_fit(make_data, split):
    X, y = make_data(columns=40, sparse=True)
    fitted = LogisticRegression(solver="lbfgs", tol=1e-9, max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        fitted.fit(split(X, 300), y)
    assert_same_model(fitted.set_params(max_iter=None).fit(split(X, 300), y), X, y)
    assert fitted.fit(split(X, 300), y).n_iter_ == 0
    before = fitted.coef_.copy()
    assert 0 < abs(fitted.partial_fit(X[:5], y[:5]).coef_ - before).max() < 1
    with pytest.raises(TypeError, match="whole Dask collection"):
        fitted.partial_fit(split(X, 300), y)


def test_complete_separation_warns(split):
    X = np.array([[-2.0], [1], [-1], [2]])
    with pytest.warns(fastlogit.SeparationWarning):
        fitted = LogisticRegression(C=np.inf).fit(split(X, 2), [0, 1, 0, 1])
    assert fitted.predict(X).tolist() == [0, 1, 0, 1]


def test_blocks_stay_where_they_are(client, make_data):
    X, y = make_data(rows=40_000, columns=50)
    workers = sorted(client.nthreads()) * 2
    futures = [
        client.scatter([block], workers=[worker], hash=False)[0]
        for block, worker in zip(np.split(X, 4), workers, strict=True)
    ]
    blocks = da.concatenate([da.from_delayed(each, (10_000, 50), float) for each in futures])

    def received(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)

    before = sum(client.run(received).values())
    # A slow network, so that moving a block never pays even on a busy machine.
    with mock.patch.object(client.cluster.scheduler, "bandwidth", 1.0):
        LogisticRegression().fit(blocks, y.astype(bool))
    assert sum(client.run(received).values()) - before < X.nbytes / 4


# Predictions


def test_predictions_are_lazy_and_those_of_the_saved_model(make_data, split, tmp_path):
    X, y = make_data(columns=20, classes=3, sparse=True)
    blocks, offset = split(X, 100, 100, 350), np.random.default_rng(0).normal(size=(600, 3))
    fitted = LogisticRegression().fit(blocks, y, offset=offset)
    fitted.save(tmp_path / "model.npz")
    model = fastlogit.load(tmp_path / "model.npz")
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        lazy = getattr(fitted, method)(blocks, split(offset, 222))
        expected = getattr(model, method)(X, offset)
        assert (lazy.chunks[0], lazy.shape, lazy.dtype) == (
            blocks.chunks[0],
            expected.shape,
            expected.dtype,
        )
        np.testing.assert_array_equal(lazy.compute(), expected)
    weights = np.arange(600) // 100
    twin = pickle.loads(pickle.dumps(fitted))
    expected = np.average(model.predict(X, 0) == y, weights=weights)
    assert twin.score(blocks, split(y, 5), weights, offset=0) == pytest.approx(expected)
    with pytest.raises(ValueError, match="needs one here too"):
        fitted.predict(blocks)
    never = da.from_delayed(dask.delayed(divmod)(1, 0), (5, 20), float)
    assert fitted.predict(never, 0).shape == (5,)
    with pytest.raises(ValueError, match="X has 19 features"):
        fitted.predict(never[:, 1:], 0)
    with pytest.raises(NotFittedError):
        LogisticRegression().predict(blocks)


def test_the_example_fits_svmlight_shards_on_its_own_cluster_or_a_given_one(
    client, make_data, tmp_path
):
    X, y = make_data(columns=40, sparse=True)
    for k in range(3):
        dump_svmlight_file(X[k::3].toarray(), y[k::3], str(tmp_path / f"{k}.svm"))
    best = fastlogit.LogisticRegression(tol=1e-10).fit(X, y)

    def check(name, *options):
        shards = sorted(tmp_path.glob("*.svm"))
        command = [sys.executable, EXAMPLE, tmp_path / name, *shards, "--features=40", *options]
        subprocess.run(command, check=True, timeout=300)
        proba = fastlogit.load(tmp_path / name).predict_proba(X)
        np.testing.assert_allclose(proba, best.predict_proba(X), atol=0.02)

    check("own.npz")
    check("given.npz", "--scheduler", client.scheduler.address)


# Bad input


@pytest.mark.parametrize("names", [np.array([b"no", b"yes"]), np.array([3, 7], object)])
def test_labels_that_scikit_learns_metrics_refuse_are_scored(make_data, split, names):
    X, y = make_data()
    fitted = LogisticRegression().fit(X, names[y])
    assert fitted.score(split(X, 200), names[y]) == np.mean(fitted.predict(X) == names[y])


def test_bad_input_is_named_and_leaves_the_fit_and_the_cluster_as_they_were(
    client, make_data, split
):
    X, y = make_data()
    blocks = split(X, 200, 400)
    fitted = LogisticRegression().fit(blocks, y)
    coef, holed = fitted.coef_, X.copy()
    holed[403, 5] = np.nan
    wrong_index = sp.csr_array(([1.0], [12], [0, 1]), shape=(1, 12))
    narrow = da.from_delayed(dask.delayed(np.ones)((1, 3)), (1, 12), float)
    words = da.from_delayed(dask.delayed(np.array)(["a"]), (1,), int)
    for arguments, message in [
        ((split(holed, 200, 400), y), "block 2 of X: Input X contains NaN at row 3, column 5"),
        ((da.from_delayed(dask.delayed(wrong_index), (1, 12), float), [0]), "block 0 of X.*12"),
        ((da.concatenate([blocks[:599], narrow]), y), "same columns, but one has 12 and another 3"),
        ((blocks, split(y[1:], 9)), "inconsistent numbers of samples: X has 600, and y has 599"),
        ((blocks, y, np.ones(601)), "X has 600, and sample_weight has 601"),
        ((blocks, y, np.arange(600.0)[::-1] - 1), "block 2.*must not be negative"),
        ((blocks, y, y), "class 0 has a total weight of zero"),
        ((blocks, None), "requires y"),
        ((blocks, split(y + 0.5, 9)), "continuous"),
        ((blocks, da.concatenate([split(y[1:]), words])), "cannot be sorted"),
        ((blocks, y * 0), "only one class"),
        ((blocks, np.column_stack([y, y])), "one label for each row"),
        ((split(X[:0]), y[:0]), "X is empty"),
        ((split(y, 9), y), "Expected 2D array"),
        ((dask.delayed(X), y), "Expected a Dask data frame"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.fit(*arguments)
    with pytest.raises(ValueError, match="needs all rows in one process"):
        fitted.set_params(solver="saga").fit(blocks, y)
    assert fitted.coef_ is coef
    wait_until(lambda: not tasks_left(client))


# Failures


class AtIteration:
    """A scikit-learn callback that does something once, in mid-fit."""

    def __init__(self, action):
        self.action, self.iterations = action, 0

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        self.iterations += 1
        if self.iterations == 2:
            self.action()


@pytest.mark.skipif(os.name != "posix", reason="sends a signal to this process")
def test_ctrl_c_cancels_the_work_on_the_cluster(client, make_data, split, tmp_path):
    X, y = make_data()
    fitted = LogisticRegression().fit(X, y)
    coef = fitted.coef_

    def read_slowly(block, block_id):
        (tmp_path / str(block_id[0])).touch()
        time.sleep(0.3)
        return block

    def interrupt():
        wait_until(lambda: any(tmp_path.iterdir()))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    # The exceptions are kept, as a notebook keeps them.
    with pytest.raises(KeyboardInterrupt) as while_reading:
        fitted.fit(split(X, *range(6, 600, 6)).map_blocks(read_slowly, meta=X[:0]), y)
    wait_until(lambda: not tasks_left(client))
    assert len(list(tmp_path.iterdir())) < 50
    fitted.set_callbacks(AtIteration(lambda: signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt) as while_solving:
        fitted.set_params(solver="lbfgs").fit(split(X, 200, 400), y)
    wait_until(lambda: not tasks_left(client))
    assert while_reading.tb and while_solving.tb and fitted.coef_ is coef


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_worker_changes_no_bit_of_the_model(client, make_data, split):
    X, y = make_data(columns=300, classes=3, sparse=True)
    blocks = split(X, *range(60, 600, 60))
    calm = LogisticRegression(solver="lbfgs").fit(blocks, y)
    killed = []

    def kill_the_fullest_worker():
        held = client.has_what()
        address = max(held, key=lambda worker: len(held[worker]))
        killed.append(client.run(os.getpid, workers=[address])[address])
        os.kill(killed[0], signal.SIGKILL)

    shaken = LogisticRegression(solver="lbfgs").set_callbacks(AtIteration(kill_the_fullest_worker))
    shaken.fit(blocks, y)
    assert killed and shaken.n_iter_ > 2
    np.testing.assert_array_equal(shaken.coef_, calm.coef_)
    np.testing.assert_array_equal(shaken.intercept_, calm.intercept_)
