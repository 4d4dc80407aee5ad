"""Running the core's batch solvers on sums that a cluster computes."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

import numpy as np

from fastlogit import _fastlogit
from fastlogit._data import Task, TrainingData
from fastlogit._monitor import Monitor
from fastlogit._report import Report
from fastlogit._solve import Solution, Solver
from fastlogit._weights import Floats
from fastlogit.dask._data import ClusterData
from fastlogit.dask._loss import ClusterLoss
from fastlogit.dask._start import Terms, merged_fits


@dataclass(frozen=True)
class ClusterSolver(Solver):
    local_seed: int | None  # of the blocks' own fits, or None to start without them

    def solve(
        self, data: TrainingData, start: Floats | None = None, monitor: Monitor | None = None
    ) -> Solution:
        assert isinstance(data, ClusterData)
        tasks = data.tasks(self.class_weight)
        if not data.schema.is_split:
            return self._solve_task(data, next(tasks), start, monitor)
        began, each = time.perf_counter(), []
        for k, task in enumerate(tasks):
            each.append(
                self._solve_task(data, task, None if start is None else start[:, [k]], None)
            )
            report = Report.combine(
                [solution.report for solution in each], time.perf_counter() - began, data.n_jobs
            )
            if monitor is not None:
                monitor.show(len(each), report.objective, report.gap)
        totals = [solution.totals for solution in each if solution.totals is not None]
        return Solution(
            np.hstack([solution.table for solution in each]),
            report,
            [solution.curvature[0] for solution in each],
            np.concatenate(totals) if totals else None,
        )

    def _solve_task(
        self, data: ClusterData, task: Task, start: Floats | None, monitor: Monitor | None
    ) -> Solution:
        began, loss = time.perf_counter(), ClusterLoss(data, task, self.intercept)
        terms = Terms(*_fastlogit.penalty_terms(self.penalty)).restricted(data.used)
        kept = np.append(data.used, data.schema.columns)
        if start is not None:
            start = np.ascontiguousarray(start[kept])
        elif self.local_seed is not None:
            start = merged_fits(loss, terms, task.totals[1], self.local_seed)

        def widen(narrow: Floats) -> Floats:
            table = np.zeros((data.schema.columns + 1, narrow.shape[1]))
            table[kept] = narrow
            return table

        show, with_table = self._progress(monitor)

        def progress(iterations: int, objective: float, gap: float, table: Floats | None) -> bool:
            wide = None if table is None else widen(table)
            return show is not None and show(iterations, objective, gap, wide)

        table, fields = _fastlogit.minimize(
            loss, _fastlogit.Penalty(*terms), self.settings, start, progress, with_table
        )
        report = replace(Report.from_dict(fields, self.scale), seconds=time.perf_counter() - began)
        totals = task.totals[None] if self.keeps_totals else None
        return Solution(widen(table), report, [(data.used, fields["curvature"][1])], totals)
