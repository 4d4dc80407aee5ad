"""Small fits, learning in batches and one-vs-rest beside scikit-learn, and scaling with threads.

python benches/solvers.py [small] [batches] [one-vs-rest] [two-threads] [many-threads]
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import corpora
import numpy as np
from fastlogit import LogisticRegression, _fastlogit
from fastlogit._inputs import read_matrix
from measure import CORES, TARGET, isolated, objective, unpin_blas
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale


def best_time(call: Callable[[], Any], repeat: int = 3, number: int = 1) -> float:
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number


def show(name: str, seconds: float, baseline: float, note: str = "") -> None:
    print(f"  {name:44}{seconds * 1e3:11.2f} ms{seconds / baseline:7.2f}x  {note}", flush=True)


def small() -> None:
    X, y = load_breast_cancer(return_X_y=True)
    X, ours = scale(X), None
    entrants = {"fastlogit": LogisticRegression, "scikit-learn": linear_model.LogisticRegression}
    for name, make in entrants.items():
        seconds = best_time(lambda make=make: make().fit(X, y), repeat=7, number=50)
        ours, model = ours or seconds, make().fit(X, y)
        value = objective(X, y, 1, 0, model.coef_, model.intercept_)
        show(name, seconds, ours, f"objective {value:.6f}")


def batches() -> None:
    X, y = corpora.load("kernel")
    rows, size = len(y) * 9 // 10, 10_000
    X, y, X_test, y_test = X[:rows], y[:rows], X[rows:], y[rows:]
    parts = [(X[start : start + size], y[start : start + size]) for start in range(0, rows, size)]

    def sweep(make: Callable[[], Any]) -> Any:
        model = make()
        for part in parts:
            model.partial_fit(*part, classes=[0, 1])
        return model

    sgd, ours = partial(linear_model.SGDClassifier, loss="log_loss", random_state=0), None
    for name, make in {
        "fastlogit": LogisticRegression,
        "SGDClassifier, default penalty": sgd,
        "SGDClassifier, the same penalty": partial(sgd, alpha=1 / rows),
    }.items():
        seconds = best_time(partial(sweep, make))
        ours, loss = ours or seconds, log_loss(y_test, sweep(make).predict_proba(X_test))
        show(name, seconds, ours, f"held-out log loss {loss:.4f}")


def one_vs_rest() -> None:
    """Each of scikit-learn's solvers gets the loosest tolerance that solves the problem."""
    (X, y), C = corpora.load("glosses"), 10
    X.sort_indices()  # liblinear would do it in joblib's read-only copy, and fail

    def total(model: Any) -> float:
        if isinstance(model, OneVsRestClassifier):
            fits = [(each.coef_[0], each.intercept_) for each in model.estimators_]
        else:
            fits = list(zip(model.coef_, model.intercept_, strict=True))
        return sum(objective(X, (y == k) * 1, C, 0, [w], b) for k, (w, b) in enumerate(fits))

    def run(model: Any, patience: float = 600) -> Any:
        warm_up = partial(model.fit, X[:300], np.arange(300) % 3)  # starts joblib's workers
        return isolated(partial(model.fit, X, y), total, warm_up, patience)

    optimum = run(LogisticRegression(C=C, multi_class="ovr", tol=1e-7)).result
    runs = [run(LogisticRegression(C=C, multi_class="ovr")) for _ in range(3)]
    ours, patience = min(runs, key=attrgetter("seconds")), 60.0
    show("fastlogit", ours.seconds, ours.seconds, f"excess {ours.result / optimum - 1:.1e}")
    for solver, loosest, options in [
        ("newton-cg", 1e-5, {}),
        # It penalises the intercept, and so solves the same problem only with a large scaling.
        ("liblinear", 1.0, {"dual": True, "intercept_scaling": 3}),
        ("saga", 1e-1, {}),
        ("lbfgs", 1e-6, {}),
    ]:
        peer = linear_model.LogisticRegression(C=C, solver=solver, max_iter=10_000, **options)
        for tol in loosest / 3.0 ** np.arange(7):
            peer.set_params(tol=tol, random_state=0)
            theirs = run(OneVsRestClassifier(peer, n_jobs=CORES), patience)
            if theirs is None or theirs.result <= optimum * (1 + TARGET):
                break
        if theirs is None:
            print(f"  scikit-learn {solver}: not solved in {patience:.1f} s")
            continue
        excess, patience = (
            theirs.result / optimum - 1,
            min(patience, theirs.seconds) if theirs.result <= optimum * (1 + TARGET) else patience,
        )
        note = f"excess {excess:.1e}" + (", NOT solved" if excess > TARGET else "")
        show(f"scikit-learn {solver}, tol={tol:.0e}", theirs.seconds, ours.seconds, note)


def two_threads() -> None:
    X, y = corpora.load("kernel")
    problem = _fastlogit.Problem(_fastlogit.Matrix(read_matrix(X)[0]), y.astype(np.uint32), 2)
    point = np.random.default_rng(0).normal(size=(X.shape[1] + 1, 1))
    for name, call in {
        "gradient pass": lambda jobs: _fastlogit.loss_and_gradient(problem, point, jobs),
        "SAGA": lambda jobs: LogisticRegression(solver="saga", n_jobs=jobs).fit(X, y),
    }.items():
        one, two = (best_time(partial(call, jobs), repeat=5) for jobs in (1, 2))
        show(f"{name}, 2 threads", two, two)
        show(f"{name}, 1 thread", one, two)


def many_threads() -> None:
    """Passes and memory do not depend on how many cores there are to run the threads."""
    X, y = corpora.load("kernel")
    for solver in ("auto", "saga", "lbfgs"):
        for jobs in (1, 2, 8, 16, 64):
            model = LogisticRegression(solver=solver, n_jobs=jobs)
            run = isolated(partial(model.fit, X, y), attrgetter("report_"))
            print(
                f"  {solver:6}{jobs:3} threads {run.seconds:6.2f} s {run.result.passes:4.0f} passes"
                f" {run.extra_mb:5.0f} MB  objective {run.result.objective:.1f}"
                f"  {run.result.stop_reason}",
                flush=True,
            )


if __name__ == "__main__":
    unpin_blas()
    parts = (small, batches, one_vs_rest, two_threads, many_threads)
    benchmarks = {part.__name__.replace("_", "-"): part for part in parts}
    for name in sys.argv[1:] or benchmarks:
        print(name, flush=True)
        benchmarks[name]()
