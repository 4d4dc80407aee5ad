"""Running the core's warm-started paths, over all rows or over folds."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastlogit import _fastlogit
from fastlogit._base import BaseLogistic
from fastlogit._cell import Cell, Point
from fastlogit._data import TrainingData
from fastlogit._diagnosis import warn_if_short
from fastlogit._fold import Fold
from fastlogit._report import Report
from fastlogit._solve import Solver
from fastlogit._weights import Floats

# The core hands back its results whenever they reach this many bytes. It is also about the most
# that the folds which run side by side hold between their fits.
_BUDGET = 1 << 28


class Fitted(NamedTuple):
    """A cell, its place in the grid, and how it went."""

    fold: Fold
    ratio: int
    step: int
    cell: Cell
    iterations: int
    score: float | None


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
