"""From a fitted estimator and its data to a `Summary`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special

from fastlogit import _fastlogit
from fastlogit._data import Task, TrainingData
from fastlogit._explain import place_of, read_names
from fastlogit._inference import MOST_PARAMETERS, Likelihood, NoInference, separation
from fastlogit._parameters import is_real
from fastlogit._report import Report
from fastlogit._solve import Solver
from fastlogit._summary import Summary
from fastlogit._weights import Floats

if TYPE_CHECKING:
    from fastlogit._base import BaseLogistic


@dataclass(frozen=True)
class Request:
    """The options of `summary`."""

    errors: str | None
    weights: str
    level: float
    reference: Any
    per_sd: bool
    feature_names: Any

    def __post_init__(self) -> None:
        if self.errors not in (None, "classical", "sandwich"):
            raise ValueError(f"errors must be 'classical', 'sandwich' or None, not {self.errors!r}")
        if self.weights not in ("frequency", "sampling"):
            raise ValueError(f"weights must be 'frequency' or 'sampling', not {self.weights!r}")
        if not (is_real(self.level) and 0 < self.level < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {self.level!r}")


def summarise(
    estimator: BaseLogistic, X: Any, y: Any, sample_weight: Any, offset: Any, request: Request
) -> Summary:
    coef, intercept = estimator._dense_coefficients()
    data = estimator._read_more(X, y, sample_weight, offset, np.asarray(estimator.classes_))
    if data.schema.link != estimator._link:
        raise ValueError("This is not the data of the fit: only one of the two is multilabel.")
    schema, solver = data.schema, estimator._own_solver(data.schema)
    given = request.feature_names
    names = read_names(schema.names if given is None else given, estimator, schema.columns)
    names = [*map(str, names), "intercept"]
    table = np.vstack([coef.T, intercept], dtype=float)
    table[-1] -= estimator._prior_shift
    # After `partial_fit` the report is of the last batch alone.
    report = getattr(estimator, "report_", None) if estimator._sgd_state is None else None
    reports = [None] * schema.width if report is None else report.per_class or [report]
    reference = _reference(request.reference, data)
    weighted = request.weights == "sampling" and data.sample_weight is not None
    weighted |= any(_has_class_weights(task) for task in data.tasks(solver.class_weight))
    if weighted and request.errors == "classical":
        raise ValueError(
            "Classical standard errors are wrong under class weights or sampling weights. "
            "Leave `errors` unset, or ask for 'sandwich'."
        )
    errors = request.errors or ("sandwich" if weighted else "classical")

    finished, covariances, losses, reason = table.copy(), [], [], None
    for k, task in enumerate(data.tasks(solver.class_weight)):
        scores = slice(k, k + 1) if schema.is_split else slice(None)
        fit = _Fit(task, solver, np.ascontiguousarray(table[:, scores]), reports[k], names)
        fit.check_data(coef.dtype)
        if reason is None:
            try:
                finished[:, scores], loss, covariance = fit.infer(reference, errors, request)
            except NoInference as refusal:
                reason = str(refusal)
            else:
                covariances.append(covariance)
                losses.append(loss)

    shown = finished if reason is None else table
    shown[-1] += estimator._prior_shift
    scale = np.ones(len(names))
    if request.per_sd:
        scale[:-1] = _fastlogit.deviations(next(data.tasks()).problem(True), solver.n_jobs)
    order = np.arange(schema.columns)
    if solver.intercept or intercept.any():
        order = np.append(schema.columns, order)
    labels = schema.classes.tolist()
    contrasts = _contrasts(shown * scale[:, None], reference, data)[order].T
    counts = data.sample_weight if request.weights == "frequency" else None
    summary = Summary(
        names=[names[j] for j in order],
        classes=labels if schema.is_split else labels[:reference] + labels[reference + 1 :],
        reference=None if schema.is_split else labels[reference],
        coef=contrasts[0] if schema.width == 1 else contrasts,
        has_intercept=len(order) > schema.columns,
        n_obs=_rows(data) if counts is None else float(counts.sum()),
        per_sd=bool(request.per_sd),
        level=float(request.level),
        reason=reason,
    )
    if reason is not None:
        return summary
    stacked = np.array([_by_class(each, scale, order, solver.intercept) for each in covariances])
    summary = replace(summary, errors=errors, covariance=stacked if schema.is_split else stacked[0])
    if weighted or schema.is_split:
        return summary
    null_loss = _null_loss(next(data.tasks()), solver)
    return replace(
        summary,
        log_likelihood=-losses[0],
        null_log_likelihood=-null_loss,
        n_parameters=len(covariances[0]),
    )


@dataclass(frozen=True)
class _Fit:
    """One problem of the model, and the coefficients that the estimator has for it."""

    task: Task
    solver: Solver
    table: Floats
    report: Report | None
    names: Sequence[str]

    def check_data(self, dtype: np.dtype[Any]) -> None:
        """The objective is a fingerprint of the data: on any other it comes out differently."""
        if self.report is None or self.report.stop_reason == "constant":
            return
        solver = self.solver
        problem = self.task.problem(solver.intercept)
        loss, _ = _fastlogit.loss_and_gradient(problem, self.table, solver.n_jobs)
        objective = solver.scale * (loss + self._penalty(self.table))
        slack = 1e-5 if dtype.itemsize == 8 else 1e-4
        if not math.isclose(objective, self.report.objective, rel_tol=slack, abs_tol=1e-12):
            raise ValueError(
                f"This is not the data of the fit: its objective is {objective:.8g}, where the "
                f"fit's was {self.report.objective:.8g}. Pass the same X, y, sample_weight and "
                "offset as to fit. If coef_ or the parameters have changed since, fit again."
            )

    def infer(self, reference: int, errors: str, request: Request) -> tuple[Floats, float, Floats]:
        """The table at the maximum of the likelihood, the loss there, and the covariance."""
        task, solver, table = self.task, self.solver, self.table
        if self._penalty(np.ones_like(table)):
            raise NoInference(
                "The fit has a penalty, which shrinks the coefficients, so the usual standard "
                "errors and p-values are not valid. Fit with C=np.inf to have them."
            )
        if table.size > MOST_PARAMETERS:
            raise NoInference(
                f"The model is too wide: it has {table.size:,} coefficients, and a covariance "
                f"matrix is computed for at most {MOST_PARAMETERS:,}."
            )
        if not task.totals[1].all():
            raise NoInference("A class or label never occurs, so the likelihood has no maximum.")
        problem = task.problem(solver.intercept)
        table = self._near_maximum(problem)
        likelihood = Likelihood(
            problem,
            self.names,
            table.shape[1],
            reference,
            solver.intercept,
            self._shifts(),
            task.total_weight / _rows(task.data),
            solver.n_jobs,
        )
        table, loss, covariance = likelihood.maximise(table)
        if self.report is None:
            self._check_close(problem, loss, likelihood.mean_weight)
        if errors == "sandwich":
            covariance = likelihood.sandwich(covariance, table, self._meat(request))
        return table, loss, likelihood.for_raw_columns(covariance)

    def _penalty(self, table: Floats) -> float:
        if not self.solver.intercept:
            table = np.vstack([table[:-1], np.zeros(table.shape[1])])
        return _fastlogit.penalty_value(self.solver.penalty, table, table.shape[1])

    def _near_maximum(self, problem: _fastlogit.Problem) -> Floats:
        """A fit that stopped early needs the core's line search, and its test for separation."""
        table, report = self.table, self.report
        if report is None or (
            report.stop_reason != "separation" and not (report.converged and report.gap <= 1e-4)
        ):
            settings = _fastlogit.Settings("newton", 1e-8, n_jobs=self.solver.n_jobs)
            table, fields = _fastlogit.fit(problem, self.solver.penalty, settings, table)
            report = Report.from_dict(fields)
        if report.stop_reason == "separation":
            raise separation([self.names[j] for j in report.separating])
        return table

    def _check_close(self, problem: _fastlogit.Problem, least: float, mean_weight: float) -> None:
        """Coefficients that no `fit` vouches for must be within a standard error of the best."""
        loss, _ = _fastlogit.loss_and_gradient(problem, self.table, self.solver.n_jobs)
        if loss - least > max(0.5 * mean_weight, 1e-4 * least):
            raise NoInference(
                "These coefficients do not maximise the likelihood of this data: either it is not "
                "the data of the fit, or they did not come from `fit`."
            )

    def _shifts(self) -> Floats:
        """Typical values of the columns that are mostly nonzero. The others stay sparse."""
        rows, columns, values, indices, indptr = self.task.data.parts
        if not self.solver.intercept:
            return np.zeros(columns)
        weights = self.task.weights
        chosen = np.arange(rows) if weights is None else np.flatnonzero(weights)
        chosen = chosen[:: len(chosen) // 256 + 1]
        if indices is None or indptr is None:
            sample = values[chosen]
        else:
            sample = np.zeros((len(chosen), columns))
            for line, row in zip(sample, chosen, strict=True):
                entries = slice(indptr[row], indptr[row + 1])
                np.add.at(line, indices[entries], values[entries])
        return np.median(sample, axis=0).astype(float)

    def _meat(self, request: Request) -> _fastlogit.Problem:
        """A gradient is squared with its weight, but a row that stands for n counts n times."""
        task, counts = self.task, self.task.data.sample_weight
        if counts is not None and request.weights == "frequency":
            factors = None if task.factors is None else dict(enumerate(task.factors))
            task = replace(
                task,
                data=replace(task.data, sample_weight=np.sqrt(counts)),
                classes=np.arange(len(task.classes)),
                class_weight=factors,
            )
        return task.problem(self.solver.intercept)


def _rows(data: TrainingData) -> int:
    weights = data.sample_weight
    return data.labels.rows if weights is None else max(int(np.count_nonzero(weights)), 1)


def _has_class_weights(task: Task) -> bool:
    return task.factors is not None and bool((task.factors != 1).any())


def _reference(label: Any, data: TrainingData) -> int:
    if label is None:
        return 0
    if data.schema.is_split:
        raise ValueError("reference does not apply where each class stands against the rest")
    return place_of(label, data.schema.classes.tolist(), "reference")


def _contrasts(table: Floats, reference: int, data: TrainingData) -> Floats:
    """The log odds of each other class against the reference."""
    if data.schema.is_split or data.schema.width == 1:
        return 0.0 - table if reference else table
    return np.delete(table - table[:, [reference]], reference, axis=1)


def _by_class(covariance: Floats, scale: Floats, order: np.ndarray, intercept: bool) -> Floats:
    """From the order of a table to that of the summary's flattened `coef`."""
    classes = len(covariance) // (len(scale) - (not intercept))
    if not intercept:
        # An intercept that only `restore_priors` set is a constant.
        covariance = np.pad(covariance, (0, classes))
    places = (order * classes + np.arange(classes)[:, None]).ravel()
    factors = np.tile(scale[order], classes)
    return covariance[np.ix_(places, places)] * np.outer(factors, factors)


def _null_loss(task: Task, solver: Solver) -> float:
    """The loss with intercepts and offsets alone."""
    if task.offsets is None:
        return -float(scipy.special.xlogy(task.counts, task.counts / task.counts.sum()).sum())
    rows = len(task.ids)
    blank = _fastlogit.Matrix((rows, 1, np.zeros((rows, 1), np.float32), None, None))
    problem = replace(task, data=replace(task.data, matrix=blank)).problem(True)
    settings = _fastlogit.Settings("newton", 1e-12, n_jobs=solver.n_jobs)
    return _fastlogit.fit(problem, _fastlogit.Penalty(0.0, 1.0), settings)[1]["objective"]
