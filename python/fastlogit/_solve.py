"""Running the core on prepared data."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlogit import _fastlogit
from fastlogit._curvature import Curvature
from fastlogit._data import Task, TrainingData
from fastlogit._monitor import Monitor
from fastlogit._report import Report
from fastlogit._weights import Floats

# Problems that are fitted side by side hold labels and weights for at most this many rows in all.
_GROUP_ROWS = 1 << 25


@dataclass(frozen=True)
class Solution:
    """The optimum of the objective, before any shift of the intercepts."""

    table: NDArray[Any]  # (columns + 1, width), with the intercepts in the last row
    report: Report
    curvature: Sequence[Curvature | None]  # for each problem
    totals: Floats | None = None  # as `prior_shift` takes them, if they were asked for


@dataclass(frozen=True)
class Solver:
    """Everything about a fit other than its data."""

    penalty: _fastlogit.Penalty
    settings: _fastlogit.Settings
    scale: float  # from the core's objective to the user's
    intercept: bool
    class_weight: Any
    n_jobs: int | None
    keeps_totals: bool

    def solve(
        self, data: TrainingData, start: Floats | None = None, monitor: Monitor | None = None
    ) -> Solution:
        """Fits the data, from a `start` shaped like a solution's table."""
        tasks = data.tasks(self.class_weight)
        if data.schema.is_split:
            return self._solve_each(data, tasks, start, monitor)
        task = next(tasks)
        table, fields = _fastlogit.fit(
            task.problem(self.intercept),
            self.penalty,
            self.settings,
            None if start is None else np.ascontiguousarray(start),
            *self._progress(monitor),
        )
        totals = task.totals[None] if self.keeps_totals else None
        report = Report.from_dict(fields, self.scale)
        return Solution(table, report, [fields["curvature"]], totals)

    def _progress(self, monitor: Monitor | None) -> tuple[Callable[..., bool] | None, bool]:
        if monitor is None:
            return None, False

        def progress(iterations: int, objective: float, gap: float, table: Floats | None) -> bool:
            return monitor.step(iterations, objective * self.scale, gap, table)

        return progress, monitor.wants_coefficients

    def _solve_each(
        self,
        data: TrainingData,
        tasks: Iterator[Task],
        start: Floats | None,
        monitor: Monitor | None,
    ) -> Solution:
        began, width = time.perf_counter(), data.schema.width
        threads = _fastlogit.allowed_threads(self.n_jobs)
        table = np.zeros((data.schema.columns + 1, width), order="F")
        totals = np.zeros((width, 2, 2))
        curvature: list[Curvature | None] = [None] * width
        reports: dict[int, Report] = {}
        size = max(threads, _GROUP_ROWS // max(data.labels.rows, len(table)))
        numbered = enumerate(tasks)
        while group := list(islice(numbered, size)):
            problems = {}
            for k, task in group:
                if self.keeps_totals or data.labels.ids is None:
                    totals[k] = task.totals
                if totals[k].any() and not totals[k, 1].all():
                    table[-1, k], reports[k] = self._constant(totals[k, 1])
                else:
                    problems[k] = task.problem(self.intercept)
            starts = None if start is None else [start[:, [k]].copy() for k in problems]
            fits = _fastlogit.fit_each(list(problems.values()), self.penalty, self.settings, starts)
            for k, (column, fields) in zip(problems, fits, strict=True):
                table[:, k], reports[k] = column[:, 0], Report.from_dict(fields, self.scale)
                curvature[k] = fields["curvature"]
            if monitor is not None:
                done = reports.values()
                monitor.show(len(done), sum(r.objective for r in done), max(r.gap for r in done))
        ordered = [reports[k] for k in range(width)]
        report = Report.combine(ordered, time.perf_counter() - began, min(threads, width))
        return Solution(table, report, curvature, totals if self.keeps_totals else None)

    def _constant(self, totals: Floats) -> tuple[float, Report]:
        """A label that never varies has no optimum; it gets the odds of half a row against all."""
        odds = 2 * max(totals.sum(), 1) + 1
        loss = float(totals.sum() * math.log1p(1 / odds))
        report = Report("", False, "constant", loss * self.scale, 0.0, "estimate", 0, 0.0, 0.0, 1)
        return math.log(odds) * (1 if totals[1] else -1), report
