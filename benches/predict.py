"""Prediction beside scikit-learn, with the same coefficients and the same input.

python benches/predict.py [one-row] [batches] [dense] [cold-start]
"""

import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import fastlogit
import joblib
import numpy as np
import scipy.sparse as sp


def seconds(call: Callable[[], object], number: int = 1) -> float:
    return min(timeit.repeat(call, number=number, repeat=7)) / number


def show(name: str, ours: float, theirs: float) -> None:
    unit, scale = ("us", 1e6) if ours < 1e-4 else ("ms", 1e3)
    times = f"fastlogit {ours * scale:7.2f} {unit}   scikit-learn {theirs * scale:8.2f} {unit}"
    print(f"{name:<48} {times}   {theirs / ours:5.1f}x", flush=True)


def make_estimator(classes: int, columns: int, dtype: Any = np.float64) -> Any:
    """Time does not depend on the coefficients' values. Their layout is that of a fit, in both."""
    rng, width = np.random.default_rng(0), 1 if classes == 2 else classes
    estimator = fastlogit.LogisticRegression()
    estimator.coef_ = rng.normal(size=(columns, width)).astype(dtype).T
    estimator.intercept_ = rng.normal(size=width).astype(dtype)
    estimator.classes_ = np.arange(classes)
    return estimator


def compare(name: str, predictor: Any, X: Any, number: int = 1) -> None:
    calls = [partial(each.predict_proba, X) for each in (predictor, predictor.to_sklearn())]
    np.testing.assert_allclose(calls[0](), calls[1](), atol=1e-4 if X.dtype == "f4" else 1e-12)
    show(name, *(seconds(call, number) for call in calls))


def one_row() -> None:
    for classes, columns in [(2, 2**20), (20, 1000), (20, 2**20)]:
        positions = np.arange(10, dtype=np.int32) * (columns // 10)
        row = sp.csr_matrix((np.full(10, 0.3), positions, [0, 10]), shape=(1, columns))
        estimator, name = make_estimator(classes, columns), f"{columns} columns, {classes} classes"
        compare(f"one row, {name}, Model", estimator.to_model(), row, 1000)
        compare(f"one row, {name}, estimator", estimator, row, 1000)


def batches() -> None:
    for name in ("kernel", "glosses"):
        X, y = corpora.load(name)
        compare(f"all of {name}", make_estimator(len(np.unique(y)), X.shape[1], X.dtype), X)


def dense() -> None:
    for rows, columns, classes, dtype in [
        (500_000, 50, 2, "float64"),
        (30_000, 784, 10, "float64"),
        (30_000, 768, 10, "float32"),
        (30_000, 768, 200, "float32"),
    ]:
        X = np.random.default_rng(1).random((rows, columns), dtype) / 10
        name = f"{rows} x {columns} {dtype}, {classes} classes"
        compare(name, make_estimator(classes, columns, dtype), X)


def cold_start() -> None:
    estimator = make_estimator(2, 30)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "model.npz"), Path(folder, "model.joblib")
        estimator.save(ours)
        joblib.dump(estimator.to_sklearn(), theirs)
        scripts = [
            f"import {library}; {library}.load({str(path)!r}).predict_proba([[0.5] * 30])"
            for library, path in (("fastlogit", ours), ("joblib", theirs))
        ]
        calls = [partial(subprocess.check_call, [sys.executable, "-c", each]) for each in scripts]
        show("a new process imports, loads and predicts", *map(seconds, calls))


BENCHMARKS = {"one-row": one_row, "batches": batches, "dense": dense, "cold-start": cold_start}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[chosen]()
