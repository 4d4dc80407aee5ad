"""Training data, converted and validated once, and the native problems that it poses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastlogit import _fastlogit
from fastlogit._inputs import name_column, read_offsets, unequal_lengths
from fastlogit._labels import Ids, Labels, read_labels
from fastlogit._predictor import score_count
from fastlogit._weights import (
    Floats,
    balancing_factors,
    check_totals,
    listed_factors,
    read_sample_weight,
)

if TYPE_CHECKING:
    from fastlogit._fastlogit import _Parts as Parts

_ABSENT_PRESENT = np.arange(2)


@dataclass(frozen=True)
class Schema:
    """What a fitted model keeps of its data."""

    classes: NDArray[Any]
    link: str  # "multinomial", "ovr" or "multilabel"
    columns: int
    names: NDArray[Any] | None
    dtype: np.dtype[Any]
    has_offset: bool

    @property
    def width(self) -> int:
        """The rows of `coef_`."""
        return score_count(self.classes, self.link)

    @property
    def is_split(self) -> bool:
        """Whether each row of `coef_` is a binary problem of its own."""
        return self.link != "multinomial" and self.width > 1


@dataclass(frozen=True)
class Task:
    """One native problem: the whole model, or one row of a split one."""

    data: TrainingData
    ids: Ids
    classes: NDArray[Any]  # what `ids` number
    positive: int | None  # the class that stands against the rest
    offsets: Floats | None
    rows: Ids | None
    class_weight: Any

    @cached_property
    def factors(self) -> Floats | None:
        """The weight of each of `classes`."""
        if not self.class_weight:
            return None
        if self.class_weight != "balanced":
            return listed_factors(self.class_weight, self.classes)
        factors = balancing_factors(self._pooled(self.counts))
        if self.positive is None:
            return factors
        return np.where(np.arange(len(self.classes)) == self.positive, factors[1], factors[0])

    @cached_property
    def counts(self) -> Floats:
        """The total sample weight of each of `classes` among `rows`."""
        ids, weights = self.ids, self.data.sample_weight
        if self.rows is not None:
            ids, weights = ids[self.rows], None if weights is None else weights[self.rows]
        if weights is None and len(self.classes) == 2:
            positives = np.count_nonzero(ids)
            return np.array([len(ids) - positives, positives], float)
        return np.bincount(ids, weights, len(self.classes)).astype(float)

    @property
    def weighted_counts(self) -> Floats:
        return self.counts if self.factors is None else self.counts * self.factors

    @property
    def totals(self) -> Floats:
        """The totals of the problem's classes, before and after class weights."""
        return np.array([self._pooled(self.counts), self._pooled(self.weighted_counts)])

    @cached_property
    def weights(self) -> Floats | None:
        """Sample weight times class weight, for every row of the matrix."""
        if self.factors is None:
            return self.data.sample_weight
        weights = self.factors.take(self.ids)
        if self.data.sample_weight is not None:
            weights *= self.data.sample_weight
        return weights

    @property
    def total_weight(self) -> float:
        """Of every row of the matrix."""
        return float(len(self.ids) if self.weights is None else self.weights.sum())

    def problem(self, intercept: bool) -> _fastlogit.Problem:
        return _fastlogit.Problem(
            self.data.matrix,
            self.ids,
            len(self.classes),
            weights=self.weights,
            offsets=self.offsets,
            rows=self.rows,
            positive=self.positive,
            intercept=intercept,
        )

    def _pooled(self, totals: Floats) -> Floats:
        if self.positive is None:
            return totals
        return np.array([np.delete(totals, self.positive).sum(), totals[self.positive]])


@dataclass(frozen=True)
class TrainingData:
    """Everything that `fit` was given. Folds and one-vs-rest problems all borrow from it."""

    schema: Schema
    parts: Parts
    matrix: _fastlogit.Matrix
    labels: Labels
    sample_weight: Floats | None
    offsets: Floats | None  # rows x width

    @classmethod
    def read(
        cls,
        X: tuple[Parts, NDArray[Any] | None],
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        multi_class: str = "multinomial",
        classes: NDArray[Any] | None = None,
        n_jobs: int | None = None,
    ) -> TrainingData:
        """`X` comes from `read_matrix`. `classes` declares them all, where `y` may lack some."""
        parts, names = X
        rows, columns = shape = parts[:2]
        if not rows or not columns:
            raise ValueError(
                f"X has 0 {'feature' if rows else 'sample'}(s) (shape={shape}) while a minimum "
                "of 1 is required."
            )
        labels = read_labels(y)
        if labels.rows != rows:
            raise unequal_lengths("y", rows, labels.rows)
        if classes is not None:
            labels = labels.among(classes)
        weights = read_sample_weight(sample_weight, rows)
        link = "multilabel" if labels.ids is None else multi_class
        offsets = read_offsets(offset, rows, score_count(labels.classes, link))
        try:
            matrix = _fastlogit.Matrix(parts, n_jobs)
        except ValueError as error:
            name_column(error, names)
            raise
        if len(labels.classes) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {labels.classes.tolist()[0]!r}"
            )
        schema = Schema(labels.classes, link, columns, names, parts[2].dtype, offsets is not None)
        return cls(schema, parts, matrix, labels, weights, offsets)

    def tasks(self, class_weight: Any = None, rows: Ids | None = None) -> Iterator[Task]:
        """The problems to solve over `rows`, made one at a time since each may hold a column."""
        ids, classes = self.labels.ids, self.schema.classes
        if ids is not None and not self.schema.is_split:
            yield Task(self, ids, classes, None, self.offsets, rows, class_weight)
            return
        for k in range(len(classes)):
            offsets = None if self.offsets is None else np.ascontiguousarray(self.offsets[:, [k]])
            if ids is None:
                column = self.labels.column(k)
                yield Task(self, column, _ABSENT_PRESENT, None, offsets, rows, class_weight)
            else:
                yield Task(self, ids, classes, k, offsets, rows, class_weight)

    def check_weights(self, class_weight: Any) -> None:
        """Refuses weights that leave a class of the whole data with none."""
        task = next(self.tasks(class_weight))
        if self.labels.ids is None:
            factors = np.ones(2) if task.factors is None else task.factors
            check_totals(factors * task.total_weight, task.classes)
        elif any(w is not None and w.min() == 0 for w in (self.sample_weight, task.factors)):
            check_totals(task.weighted_counts, task.classes)
