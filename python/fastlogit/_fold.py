"""The problems that a subset of the rows poses, also where it lacks a class."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastlogit import _fastlogit
from fastlogit._base import BaseLogistic
from fastlogit._cell import Point
from fastlogit._data import Task, TrainingData
from fastlogit._labels import Ids
from fastlogit._weights import Floats

# The score of a class that a fold never saw. Its probability is 0 to every scorer, whatever C is.
_ABSENT = -100.0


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
