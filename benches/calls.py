"""Every public call, on problems of many kinds and through every container, beside scikit-learn.

python benches/calls.py [KIND ...]

Each cell is scikit-learn's time over fastlogit's. Both are at their defaults, where scikit-learn's
fits often stop short; breadth.py holds them to the same accuracy.
"""

import io
import pickle
import signal
import sys
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import fastlogit
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse as sp
import skops.io
from kinds import KINDS, Problem
from measure import objective, unpin_blas
from sklearn import linear_model, metrics

Calls = dict[str, tuple[Callable[[], Any], Callable[[], Any]]]
PREDICTIONS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
GRID = np.logspace(-2, 0, 5)
# One kind of each shape.
USUAL = ("digits", "100-rows", "embeddings", "one-hot", "weights", "raw-counts")
# scikit-learn is stopped once it has taken this many times as long.
PATIENCE = 4


def with_wide_indices(X: Any) -> Any:
    wide = sp.csr_array(X)
    wide.indices, wide.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return wide


def containers(X: Any) -> Iterator[tuple[str, Any]]:
    yield "as is", X
    other = np.float32 if X.dtype == np.float64 else np.float64
    yield other.__name__, X.astype(other)
    if sp.issparse(X):
        yield "64-bit", with_wide_indices(X)
        yield "CSC", X.tocsc()
        yield "COO", X.tocoo(copy=False)
        return
    names = [f"x{column}" for column in range(X.shape[1])]
    yield "Fortran", np.asfortranarray(X)
    yield "pandas", pd.DataFrame(X, columns=names)
    yield "polars", pl.DataFrame(X, schema=names, orient="row")
    yield "Arrow", pa.table(list(X.T.copy()), names=names)
    yield "CSR", sp.csr_matrix(X)
    if X.size < 1e6:
        yield "list", X.tolist()


def container_calls(problem: Problem, X: Any) -> Calls:
    _, y, C, weight, *_ = problem
    ours = fastlogit.LogisticRegression(C=C).fit(X, y, weight)
    fitted = ours, ours.to_sklearn()
    fresh = fastlogit.LogisticRegression(C=C), linear_model.LogisticRegression(C=C)
    online = fresh[0], linear_model.SGDClassifier(loss="log_loss", alpha=1 / (C * len(y)))
    labels = np.unique(y)
    return {
        "fit": tuple(partial(each.fit, X, y, weight) for each in fresh),
        "partial_fit": tuple(partial(each.partial_fit, X, y, labels, weight) for each in online),
        **{name: tuple(partial(getattr(each, name), X) for each in fitted) for name in PREDICTIONS},
        "score": tuple(partial(each.score, X, y) for each in fitted),
    }


def round_trip(save: Callable[[Any], Any], load: Callable[[Any], Any]) -> Any:
    file = io.BytesIO()
    save(file)
    file.seek(0)
    return load(file)


def warm_path(problem: Problem) -> None:
    model = linear_model.LogisticRegression(warm_start=True)
    for C in problem.C * GRID:
        model.set_params(C=C).fit(problem.X, problem.y, problem.weight)


def equal_sweeps(problem: Problem) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """One sweep of ours, and as many of SGDClassifier's as reach the same objective, up to ten."""
    X, y, C, weight, *_ = problem
    labels, ours = np.unique(y), partial(fastlogit.LogisticRegression, C=C)
    theirs = partial(linear_model.SGDClassifier, "log_loss", alpha=1 / (C * len(y)), random_state=0)

    def sweep(make: Callable[[], Any], times: int = 1) -> Any:
        model = make()
        for _ in range(times):
            model.partial_fit(X, y, labels, weight)
        return model

    def reached(model: Any) -> float:
        return objective(X, y, C, 0, model.coef_, model.intercept_, weight)

    goal, peer, times = reached(sweep(ours)), sweep(theirs), 1
    while times < 10 and reached(peer) > goal:
        peer, times = peer.partial_fit(X, y, labels, weight), times + 1
    return partial(sweep, ours), partial(sweep, theirs, times)


def other_calls(problem: Problem) -> Calls:
    X, y, C, weight, *_ = problem
    ours = fastlogit.LogisticRegression(C=C).fit(X, y, weight)
    fitted, grid = (ours, ours.to_sklearn()), {"Cs": C * GRID, "cv": 3, "scoring": "neg_log_loss"}
    searches = fastlogit.LogisticRegressionCV(**grid), linear_model.LogisticRegressionCV(**grid)
    sparse = [pickle.loads(pickle.dumps(each)).sparsify() for each in fitted]
    names, positive, chances = y.astype(str).astype(object), y == 1, ours.predict_proba(X)[:, 1]
    fresh = fastlogit.LogisticRegression(C=C), linear_model.LogisticRegression(C=C)
    return {
        "text labels": tuple(partial(each.fit, X, names, weight) for each in fresh),
        "CV": tuple(partial(each.fit, X, y, weight) for each in searches),
        "path": (
            partial(fastlogit.regularization_path, X, y, Cs=C * GRID, sample_weight=weight),
            partial(warm_path, problem),
        ),
        # With more classes, SGDClassifier has another objective.
        **({"partial_fit to the same objective": equal_sweeps(problem)} if y.max() == 1 else {}),
        "one row": tuple(partial(each.predict_proba, X[:1]) for each in fitted),
        "sparsified": tuple(partial(each.predict_proba, X) for each in sparse),
        "pickle": tuple(
            partial(round_trip, partial(pickle.dump, each), pickle.load) for each in fitted
        ),
        **{
            f"save and load beside {library.__name__}": (
                partial(round_trip, ours.save, fastlogit.load),
                partial(round_trip, partial(library.dump, fitted[1]), library.load),
            )
            for library in (skops.io, joblib)
        },
        "threshold": (
            partial(fastlogit.choose_threshold, positive, chances),
            partial(metrics.precision_recall_curve, positive, chances),
        ),
    }


def give_up(*_: Any) -> None:
    raise TimeoutError


def seconds(call: Callable[[], Any], patience: float = 0) -> float | None:
    """The best of a few runs, or one run of a slow call. None if that outlasts `patience`."""
    signal.signal(signal.SIGALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, patience)
        first = timeit.timeit(call, number=1)
    except TimeoutError:
        return None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return min([first, *timeit.repeat(call, number=1, repeat=min(int(0.1 / first), 30))])


def cell(name: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> str:
    # OpenBLAS's threads spin for a while after scikit-learn's last call.
    time.sleep(0.1)
    own = seconds(ours)
    try:
        other = seconds(theirs, PATIENCE * own + 0.2)
    except ValueError:
        return f"{name} (scikit-learn refuses)"
    ratio = f"{other / own:.1f}" if other else f">{PATIENCE}"
    return f"{name} {ratio}" + (f" (SLOWER: {own:.2g} s)" if other and other < own else "")


def show(title: str, calls: Calls) -> None:
    print(f"{title}:", ", ".join(cell(name, *pair) for name, pair in calls.items()), flush=True)


def main() -> None:
    unpin_blas()
    warnings.simplefilter("ignore")
    for kind in sys.argv[1:] or USUAL:
        problem = KINDS[kind]()
        for container, X in containers(problem.X):
            show(f"{kind}, {container}", container_calls(problem, X))
            del X  # Three copies of the largest problem would not fit.
        show(kind, other_calls(problem))


if __name__ == "__main__":
    main()
