"""Ctrl-C, fork, concurrent callers and thread limits."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from fastlogit import LogisticRegression, Model, _fastlogit
from numpy.testing import assert_array_equal

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture(scope="module")
def data():
    """Large enough to be split among threads."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 30))
    return X, (X[:, :3] + rng.gumbel(size=(len(X), 3))).argmax(axis=1)


def test_ctrl_c_stops_every_solver_and_keeps_the_earlier_fit(run):
    run("""
        import pickle, signal, threading, time
        X, y = make_data(60_000, 300, 16)
        X = np.cumsum(X, axis=1)  # Correlated columns make every solver slow.

        def interrupt():
            global spent
            while time.process_time() < begun + 0.5:
                time.sleep(0.01)
            spent = time.process_time()
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        solvers = ["auto", "lbfgs", "saga", "sgd", "newton-cg", "newton-cholesky"]
        split = {"solver": "saga", "multi_class": "ovr"}
        for options in [*({"solver": name} for name in solvers), split]:
            estimator = fastlogit.LogisticRegression().fit([[0], [1]], [0, 1])
            before = pickle.dumps(estimator.set_params(tol=0, max_iter=10**6, n_jobs=2, **options))
            begun = time.process_time()
            threading.Thread(target=interrupt).start()
            try:
                estimator.fit(X, y)
                raise AssertionError(f"{options} was not interrupted")
            except KeyboardInterrupt:
                stopped = time.process_time()
            # These bounds are on work done by two threads, which a busy machine does not change.
            assert stopped - spent < 2, (options, stopped - spent)
            time.sleep(0.1)
            assert time.process_time() - stopped < 0.05, "workers are still running"
            assert pickle.dumps(estimator) == before
    """)


@needs_fork
def test_children_fit_and_predict_after_a_threaded_fit(run):
    run("""
        X, y = make_data()
        estimator = fastlogit.LogisticRegression(n_jobs=2)
        alone = threads()
        expected = estimator.fit(X, y).predict_proba(X)
        assert threads() > alone

        def work(generations):
            assert (estimator.fit(X, y).predict_proba(X) == expected).all()
            assert threads() > 1
            return generations and in_child(lambda: work(generations - 1))

        assert work(2) == 0
    """)


@needs_fork
def test_a_fork_in_the_middle_of_another_threads_work_is_safe(run):
    run("""
        import signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About our own Python thread.
        X, _ = make_data()
        model = fastlogit.Model(np.ones((1, 30)), 0, [0, 1], n_jobs=3)
        expected, done = model.predict_proba(X), threading.Event()

        def keep_predicting():
            while not done.is_set():
                model.predict_proba(X)

        def work():
            signal.alarm(60)
            assert (model.predict_proba(X) == expected).all()

        threading.Thread(target=keep_predicting).start()
        codes = [in_child(work) for _ in range(30)]
        done.set()
        assert not any(codes), codes
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's page accounting")
def test_forked_workers_share_the_coefficients_and_start_no_threads(run, tmp_path):
    path = str(tmp_path / "large.npz")
    Model(np.ones((5, 2**20)), 0, range(5)).save(path)
    run(f"""
        import scipy.sparse as sp
        model = fastlogit.load({path!r})
        columns = np.arange(0, 2**20, 256)
        row = sp.csr_array((np.ones(len(columns)), columns, [0, len(columns)]), (1, 2**20))

        def work():
            assert (model.decision_function(row) == len(columns)).all()
            assert threads() == 1
            assert psutil.Process().memory_full_info().uss < model.coef_.nbytes / 4

        assert not any(in_child(work) for _ in range(16))
    """)


def test_eight_threads_predict_while_another_fits(data):
    X, y = data
    estimator = LogisticRegression().fit(X, y)
    model, sizes = estimator.to_model(), (1, 100, len(X))
    expected = {rows: model.predict_proba(X[:rows]) for rows in sizes}

    def predict(predictor):
        for rows in sizes * 5:
            assert_array_equal(predictor.predict_proba(X[:rows]), expected[rows])

    with ThreadPoolExecutor(9) as pool:
        second = pool.submit(LogisticRegression().fit, X, y)
        list(pool.map(predict, [model, estimator] * 4))
    assert_array_equal(second.result().coef_, estimator.coef_)


@pytest.mark.parametrize("call", ["fit", "partial_fit", "predict"])
def test_long_calls_release_the_gil(data, call, monkeypatch):
    X, y = data
    estimator = LogisticRegression(n_jobs=1).fit(X, y)
    name = "learn" if call == "partial_fit" else call
    native, inside, seen = getattr(_fastlogit, name), threading.Event(), threading.Event()

    def marked(*arguments):
        inside.set()
        try:
            return native(*arguments)
        finally:
            inside.clear()

    def watch():
        while not (inside.wait(0.01) and inside.is_set()) and not finished:
            pass
        if inside.is_set():
            seen.set()

    # With no forced switches, the watcher runs only where the GIL is given up.
    monkeypatch.setattr(_fastlogit, name, marked)
    finished, interval, watcher = False, sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(1000)
    try:
        watcher.start()
        for _ in range(200):
            if not seen.is_set():
                getattr(estimator, call)(*((X,) if call == "predict" else (X, y)))
    finally:
        finished = True
        sys.setswitchinterval(interval)
    watcher.join()
    assert seen.is_set()


@needs_fork
def test_each_kind_of_limit_keeps_the_work_on_one_thread(run):
    run("""
        import threadpoolctl
        X, y = make_data(classes=3)
        Estimator = fastlogit.LogisticRegression

        def check(limit, n_jobs=None):
            limit()
            for multi_class in ("multinomial", "ovr"):
                fitted = Estimator(n_jobs=n_jobs, multi_class=multi_class).fit(X, y)
                fitted.to_model().predict(X)
                assert fitted.report_.threads == threads() == 1

        limits = [
            lambda: check(lambda: None, n_jobs=1),
            lambda: check(lambda: os.environ.update(OMP_NUM_THREADS="1")),
            lambda: check(lambda: threadpoolctl.threadpool_limits(1), n_jobs=4),
        ]
        if hasattr(os, "sched_setaffinity"):
            core = min(os.sched_getaffinity(0))
            limits.append(lambda: check(lambda: os.sched_setaffinity(0, [core])))
        assert not any(map(in_child, limits))
    """)


def test_joblib_workers_use_their_share_of_the_cores(run):
    run("""
        import joblib

        def work():
            return fastlogit.LogisticRegression().fit(*make_data()).report_.threads

        with joblib.parallel_config("loky", inner_max_num_threads=1):
            assert joblib.Parallel(2)([joblib.delayed(work)()]) == [1]
    """)


def test_a_threadpoolctl_limit_ends_with_its_block(data):
    X, y = data
    estimator = LogisticRegression(n_jobs=3)
    assert "fastlogit" in [library["user_api"] for library in threadpoolctl.threadpool_info()]
    with threadpoolctl.threadpool_limits(2, user_api="fastlogit"):
        with threadpoolctl.threadpool_limits(1):
            assert estimator.fit(X, y).report_.threads == 1
        assert estimator.fit(X, y).report_.threads == 2
    with threadpoolctl.threadpool_limits(1, user_api="blas"):
        assert estimator.fit(X, y).report_.threads == 3
