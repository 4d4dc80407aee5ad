"""Running the core's warm-started paths, over all rows or over folds."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlogit import _fastlogit
from fastlogit._base import BaseLogistic
from fastlogit._data import Schema, Task, TrainingData
from fastlogit._diagnosis import warn_if_short
from fastlogit._inputs import read_floats
from fastlogit._labels import Ids
from fastlogit._parameters import is_count
from fastlogit._report import Report
from fastlogit._solve import Solver
from fastlogit._weights import Floats

# The core hands back its results whenever they reach this many bytes. It is also about the most
# that the folds which run side by side hold between their fits.
_BUDGET = 1 << 28
# The score of a class that a fold never saw. Its probability is 0 to every scorer, whatever C is.
_ABSENT = -100.0


class Point(NamedTuple):
    """One problem's coefficients in `columns` (None for all), with the intercepts last."""

    columns: Ids | None
    values: Floats


@dataclass(frozen=True)
class Cell:
    """One model of a path, kept compactly."""

    points: Sequence[Point]
    shift: Floats | float

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for point in self.points for part in point if part is not None)

    def write(self, table: NDArray[Any]) -> NDArray[Any]:
        """Fills in `table`, which is zeros of shape (columns + 1, width)."""
        for k, (columns, values) in enumerate(self.points):
            target = table[:, k : k + values.shape[1]]
            target[:-1][slice(None) if columns is None else columns] = values[:-1]
            target[-1] = values[-1]
        table[-1] += self.shift
        return table

    def table(self, schema: Schema) -> Floats:
        return self.write(np.zeros((schema.columns + 1, schema.width)))


class Fitted(NamedTuple):
    """A cell, its place in the grid, and how it went."""

    fold: Fold
    ratio: int
    step: int
    cell: Cell
    iterations: int
    score: float | None


class _Piece:
    """One task of a fold. A class without weight there has no optimum, so it is left out."""

    def __init__(self, task: Task, intercept: bool) -> None:
        self.totals = task.totals
        self.present = self.totals[1] > 0
        if not self.present.any():
            raise ValueError("A training fold has no rows, or none with any weight")
        self.is_reduced = intercept and not self.present.all()
        self.problem: _fastlogit.Problem | None = None
        if not self.is_reduced:
            self.problem = task.problem(intercept)
        elif self.present.sum() > 1:
            self.problem = self._reduced(task).problem(intercept)

    def _reduced(self, task: Task) -> Task:
        kept, offsets = np.flatnonzero(self.present), task.offsets
        if offsets is not None:
            offsets = offsets.take(kept, axis=1)
            offsets = np.diff(offsets) if len(kept) == 2 else offsets
        ids = np.maximum(self.present.cumsum() - 1, 0).astype(np.uint32)[task.ids]
        rows = np.arange(len(ids), dtype=np.uint32) if task.rows is None else task.rows
        factors = None if task.factors is None else dict(enumerate(task.factors[kept]))
        rows = rows[self.present[task.ids[rows]]]
        return Task(task.data, ids, np.arange(len(kept)), None, offsets, rows, factors)

    def whole(self, point: Point | None) -> Point:
        """The coefficients for all classes, from those of `problem`."""
        if point is None:
            scores = np.where(self.present, 0.0, _ABSENT)[None]
            return Point(np.empty(0, np.uint32), np.diff(scores) if scores.size == 2 else scores)
        if not self.is_reduced:
            return point
        values = np.zeros((len(point.values), len(self.present)))
        values[-1] = _ABSENT
        halves = [-0.5, 0.5] if point.values.shape[1] == 1 else 1.0
        values[:, self.present] = point.values * halves
        return Point(point.columns, values)


class Fold:
    """The problems that some rows pose. `held_out` asks the core to score each fit."""

    def __init__(
        self, estimator: BaseLogistic, data: TrainingData, rows: Ids | None = None, number: int = 0
    ) -> None:
        self.number = number
        self.held_out: tuple[_fastlogit.Problem, str, list[float]] | None = None
        self._estimator, self._data = estimator, data
        tasks = data.tasks(estimator.class_weight, rows)
        self.pieces = [_Piece(task, bool(estimator.fit_intercept)) for task in tasks]

    @cached_property
    def shift(self) -> Floats | float:
        if not self._estimator._restores_priors:
            return 0.0
        totals = np.array([piece.totals for piece in self.pieces])
        return self._estimator._shift(self._data.schema, totals)

    @property
    def lacking(self) -> NDArray[np.bool_]:
        """For each class, whether it has no weight here; for each label, whether it is constant."""
        if not self._data.schema.is_split:
            return ~self.pieces[0].present
        multilabel = self._data.schema.link == "multilabel"
        return ~np.array([p.present.all() if multilabel else p.present[1] for p in self.pieces])

    def score_in_core(self, metric: str, rows: Ids, weights: Floats | None) -> None:
        """Has each fit scored on `rows`, unless it takes more than one problem's own scores."""
        if not self._data.schema.is_split and not self.pieces[0].is_reduced:
            task = next(replace(self._data, sample_weight=weights).tasks(None, rows))
            problem = task.problem(bool(self._estimator.fit_intercept))
            self.held_out = problem, metric, np.atleast_1d(self.shift).tolist()


@dataclass
class _Course:
    """One problem's way along the grid."""

    problem: _fastlogit.Problem
    penalties: list[_fastlogit.Penalty]  # those still to fit
    held_out: tuple[_fastlogit.Problem, str, list[float]] | None
    start: Point | None = None
    results: deque[tuple[Point, dict[str, Any], float | None]] = field(default_factory=deque)

    def take(self, steps: Sequence[_fastlogit._Step]) -> None:
        self.penalties = self.penalties[len(steps) :]
        for columns, values, report, score in steps:
            self.start = Point(columns, values)
            self.results.append((self.start, report, score))


class Grid:
    """Every pair of `Cs` and `l1_ratios`, fitted from the least C to the largest."""

    def __init__(
        self, estimator: BaseLogistic, data: TrainingData, Cs: Floats, l1_ratios: Sequence[float]
    ) -> None:
        self._estimator, self._data, self._Cs = estimator, data, Cs
        self._order: list[int] = np.argsort(Cs, kind="stable").tolist()
        self._solvers: list[list[Solver]] = [
            [estimator._solver(data.schema, C, ratio) for C in Cs[self._order].tolist()]
            for ratio in l1_ratios
        ]
        self._settings = self._solvers[0][0].settings
        self._short: list[tuple[Report, int]] = []
        self._fits = 0

    @property
    def folds_at_once(self) -> int:
        """Enough to keep the threads busy, and more while they take little memory."""
        schema, (rows, columns, values, *_) = self._data.schema, self._data.parts
        problems = schema.width if schema.is_split else 1
        each = 8 * min(columns, values.size) * schema.width * len(self._solvers)
        each += 16 * rows * problems
        threads = _fastlogit.allowed_threads(self._estimator.n_jobs)
        least = -(-threads // (problems * len(self._solvers)))
        return max(least, min(_BUDGET // each, 16 * threads))

    def fit(self, folds: Sequence[Fold]) -> Iterator[Fitted]:
        """Fits the folds side by side, and yields their cells as they come."""
        runs = [
            (fold, ratio, deque(self._order), self._courses(fold, solvers))
            for fold in folds
            for ratio, solvers in enumerate(self._solvers)
        ]
        everyone = [course for *_, courses in runs for course in courses if course is not None]
        abreast = everyone
        while any(steps for _, _, steps, _ in runs):
            if abreast:
                abreast = self._advance_abreast(abreast)
            else:
                self._advance(everyone)
            for fold, ratio, steps, courses in runs:
                while steps and all(course is None or course.results for course in courses):
                    yield self._collect(fold, ratio, steps.popleft(), courses)

    def warn_if_short(self) -> None:
        """One warning for each reason for which fits did not converge."""
        for reason in dict.fromkeys(report.stop_reason for report, _ in self._short):
            alike = [each for each in self._short if each[0].stop_reason == reason]
            report, step = max(alike, key=lambda each: each[0].gap)
            where = f" at C={self._Cs[step]:.4g}"
            if len(alike) > 1:
                where += f" (like {len(alike) - 1} more of the {self._fits} fits along the grid)"
            estimator = self._estimator
            warn_if_short(report, self._data.schema, estimator.tol, estimator.max_iter, where)

    @staticmethod
    def _courses(fold: Fold, solvers: Sequence[Solver]) -> list[_Course | None]:
        penalties = [solver.penalty for solver in solvers]
        problems = (piece.problem for piece in fold.pieces)
        return [None if p is None else _Course(p, penalties, fold.held_out) for p in problems]

    def _advance_abreast(self, courses: Sequence[_Course]) -> list[_Course]:
        """Tries to fit many steps at once. Returns the courses that can go on that way."""
        _, columns, values, *_ = self._data.parts
        count = max(_BUDGET // (8 * min(columns, values.size + 1) * len(courses)), 1)
        asked = [replace(course, penalties=course.penalties[:count]) for course in courses]
        traced = _fastlogit.trace_abreast(asked, self._settings)
        for course, steps in zip(courses, traced, strict=True):
            course.take(steps)
        pairs = zip(courses, traced, strict=True)
        return [course for course, steps in pairs if len(steps) == count and course.penalties]

    def _advance(self, courses: Sequence[_Course]) -> None:
        waiting = sorted(courses, key=lambda course: -len(course.penalties))
        asked = waiting
        if self._estimator.verbose:
            asked = [replace(course, penalties=course.penalties[:1]) for course in waiting]
        traced = _fastlogit.trace(asked, self._settings, _BUDGET, len(courses))
        for course, steps in zip(waiting, traced, strict=True):
            course.take(steps)

    def _collect(self, fold: Fold, ratio: int, step: int, courses: list[_Course | None]) -> Fitted:
        points, iterations, score = [], 0, None
        for piece, course in zip(fold.pieces, courses, strict=True):
            point = None
            if course is not None:
                point, report, score = course.results.popleft()
                iterations = max(iterations, report["iterations"])
                self._fits += 1
                if not report["converged"]:
                    self._short.append((Report.from_dict(report), step))
            points.append(piece.whole(point))
        return Fitted(fold, ratio, step, Cell(points, fold.shift), iterations, score)


def read_grid(Cs: Any) -> Floats:
    """`Cs` as an array. A count spreads that many from 1e-4 to 1e4."""
    if is_count(Cs) and Cs > 0:
        return np.logspace(-4, 4, Cs)
    try:
        grid = np.array(Cs, float)
    except (TypeError, ValueError):
        grid = np.empty(0)
    if grid.ndim != 1 or not grid.size or not (grid > 0).all():
        raise ValueError(f"Cs must be a count of at least 1 or a list of positive numbers: {Cs!r}")
    return grid


def read_l1_ratios(l1_ratios: Any) -> Floats:
    ratios = read_floats(l1_ratios, "l1_ratios")
    if ratios.ndim != 1 or not ratios.size or ratios.min() < 0 or ratios.max() > 1:
        raise ValueError(f"l1_ratios must be a list of numbers between 0 and 1, not {l1_ratios!r}")
    return ratios.copy()
