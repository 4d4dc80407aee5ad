"""The loss of a problem whose rows lie on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from fastlogit._data import Task
from fastlogit._inputs import FLOATS, borrowable
from fastlogit._weights import Floats
from fastlogit.dask import _block
from fastlogit.dask._block import Outline
from fastlogit.dask._data import ClusterData
from fastlogit.dask._graph import Graph
from fastlogit.dask._sums import Sums, add

# A shared value is sent once, but takes a task and a hop between workers. Below this many bytes
# in all, a copy in every task is quicker.
_COPIED_BYTES = 1 << 20


class ClusterLoss:
    """What `_fastlogit.minimize` takes, over the columns in use. Each sum is one round."""

    def __init__(self, data: ClusterData, task: Task, intercept: bool) -> None:
        self.columns, self.sizes = len(data.used), data.sizes
        self.intercept, self.has_offsets = intercept, data.schema.has_offset
        self.question = _block.Question(
            len(task.classes), task.positive, task.factors, intercept, data.n_jobs
        )
        self.known_outline: Outline | None = None
        self._data = data
        self._ahead: tuple[Floats, Sums] | None = None

    def total(
        self, function: Callable[..., Any], combine: Callable[..., Any], *arguments: Any
    ) -> Any:
        """Runs `function` on every block, and combines the results by a fixed tree."""
        graph, blocks = Graph(), self._data.blocks
        shared = [
            graph.share(each) if sizeof(each) * len(blocks) > _COPIED_BYTES else each
            for each in arguments
        ]
        parts = [graph.add(function, block, self.question, *shared) for block in blocks]
        values, _ = self._data.cluster.run(graph, graph.reduce(combine, parts))
        return combine(*values)

    def look_ahead(self, coefficients: Floats) -> float:
        """The loss at a point. If the solver then starts there, it needs no round to do so."""
        sums = self.total(_block.evaluate, add, coefficients, 3)
        self._ahead = coefficients, sums
        return sums.number

    def outline(self) -> Outline:
        return self.known_outline or self.total(_block.outline, add_outlines)

    def evaluate(self, coefficients: Floats, depth: int) -> tuple[float, list[Floats]]:
        ahead, self._ahead = self._ahead, None
        if ahead is not None and np.array_equal(ahead[0], coefficients):
            return ahead[1].number, _aligned(*ahead[1].planes)
        sums = self.total(_block.evaluate, add, coefficients, depth)
        return sums.number, _aligned(*sums.planes)

    def product(self, coefficients: Floats, direction: Floats) -> Floats:
        return _aligned(*self.total(_block.product, add, coefficients, direction).planes)[0]

    def hessian(self, coefficients: Floats, *part: Any) -> Floats:
        return _aligned(self.total(_block.hessian, _add_arrays, coefficients, *part))[0]

    def magnitudes(self) -> Floats:
        return np.column_stack(self.total(_block.magnitudes, _add_magnitudes).planes)[:-1]


def _aligned(*arrays: Floats) -> list[Floats]:
    return [borrowable(array, FLOATS) for array in arrays]


def _add_arrays(*parts: Floats) -> Floats:
    return reduce(np.add, parts)


def _add_magnitudes(*parts: Sums) -> Sums:
    return add(*parts, first_plane=np.maximum)


def add_outlines(*parts: Outline) -> Outline:
    rows, lengths, weights, lightest = zip(*parts, strict=True)
    length = round(np.dot(rows, lengths) / max(sum(rows), 1))
    return sum(rows), length, np.sum(weights, axis=0).tolist(), min(lightest)
