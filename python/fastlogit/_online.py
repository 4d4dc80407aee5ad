"""`partial_fit`: one sweep of SGD over a batch, at a cost that follows the batch alone."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlogit import _fastlogit
from fastlogit._base import BaseLogistic, report_attributes
from fastlogit._curvature import stiffen
from fastlogit._data import TrainingData
from fastlogit._labels import read_labels
from fastlogit._report import Report
from fastlogit._solve import Solver


def read_batch(
    estimator: BaseLogistic, X: Any, y: Any, classes: Any, sample_weight: Any, offset: Any
) -> TrainingData:
    """Checks a batch against the model so far."""
    if estimator.class_weight == "balanced":
        raise ValueError(
            "class_weight='balanced' is not supported by partial_fit, which never sees all of y. "
            "Pass a dict, for example from sklearn.utils.compute_class_weight on a sample."
        )
    if classes is not None:
        classes = read_labels(list(classes) if isinstance(classes, set) else classes).classes
    if estimator.__sklearn_is_fitted__() and hasattr(estimator, "classes_"):
        known = np.asarray(estimator.classes_)
        if classes is not None and set(classes.tolist()) != set(known.tolist()):
            raise ValueError(f"classes={classes} is not the same as the model's classes, {known}")
        classes = known
    if classes is None and np.shape(y)[1:] in ((), (1,)):
        raise ValueError("classes must be passed on the first call to partial_fit.")
    data = estimator._read_more(X, y, sample_weight, offset, classes)
    if estimator._fitted_link not in (None, data.schema.link):
        raise ValueError("y must be multilabel in every batch or in none")
    estimator._check_schema(data.schema)
    return data


def learn(estimator: BaseLogistic, data: TrainingData, solver: Solver) -> None:
    """Updates the estimator, in place if it has learned before, or raises and leaves it alone."""
    schema, began = data.schema, time.perf_counter()
    # A split model is a stack of problems with one score each, any other a stack of one.
    count, width = (schema.width, 1) if schema.is_split else (1, schema.width)
    if estimator.__sklearn_is_fitted__():
        attributes: dict[str, Any] = {}
        coef, intercept = estimator._dense_coefficients()
        if len(coef) != schema.width:
            raise ValueError(f"coef_ has {len(coef)} rows, for the classes {schema.classes}")
    else:
        table = np.zeros(
            (schema.columns + 1, schema.width), schema.dtype, "F" if count > 1 else "C"
        )
        attributes = estimator._model_attributes(schema, table)
        coef, intercept = attributes["coef_"], attributes["intercept_"]
    coef = np.require(coef, requirements=["C" if schema.is_split else "F", "W"])
    stack = coef[:, :, None] if schema.is_split else coef.T[None]
    intercepts = (intercept.astype(np.float64) - estimator._prior_shift).reshape(count, width)
    state = _carried(estimator._sgd_state, (count, schema.columns + 1, width, 2), np.float32)
    for problem_state, curvature in zip(state, estimator._curvature, strict=False):
        if curvature is not None:
            stiffen(problem_state, curvature)
    totals = _carried(estimator._class_totals, (count, 2, max(width, 2)), np.float64).copy()

    reports = []
    with _all_or_nothing(data, stack, state):
        for k, task in enumerate(data.tasks(solver.class_weight)):
            if not task.total_weight:
                continue
            problem = task.problem(solver.intercept)
            fields = _fastlogit.learn(
                problem, solver.penalty, solver.settings, stack[k], intercepts[k], state[k]
            )
            reports.append(Report.from_dict(fields, solver.scale))
            if solver.keeps_totals:
                totals[k] += task.totals
    if not reports:
        # A first batch without weight still declares the classes and the columns.
        estimator.__dict__.update(attributes)
        return
    report = reports[0]
    if schema.is_split:
        report = Report.combine(reports, time.perf_counter() - began, report.threads)
    shift = estimator._shift(schema, totals if solver.keeps_totals else None)
    estimator.__dict__.update(
        attributes | report_attributes(report),
        coef_=coef,
        intercept_=(intercepts.ravel() + shift).astype(coef.dtype),
        classes_=schema.classes,
        n_features_in_=schema.columns,
        _fitted_link=schema.link,
        _needs_offset=estimator._needs_offset or schema.has_offset,
        _prior_shift=shift,
        _sgd_state=state,
        _curvature=(),
        _class_totals=totals,
    )


def _carried(array: NDArray[Any] | None, shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """State from earlier batches, or zeros if there is none for a model of this shape."""
    if array is None or array.shape != shape:
        return np.zeros(shape, dtype)
    return np.require(array, dtype, ["C", "A", "W"])


@contextmanager
def _all_or_nothing(data: TrainingData, stack: NDArray[Any], state: NDArray[Any]) -> Iterator[None]:
    """Undoes a split model's earlier problems if a later one fails. The core undoes its own."""
    if len(stack) == 1:
        yield
        return
    indices, indptr = data.parts[3:]
    if indices is None or indptr is None:
        columns = np.arange(data.schema.columns)
    else:
        columns = np.unique(indices[: indptr[-1]])
    with_intercept = np.append(columns, -1)
    before = stack[:, columns], state[:, with_intercept]
    try:
        yield
    except BaseException:
        stack[:, columns], state[:, with_intercept] = before
        raise
