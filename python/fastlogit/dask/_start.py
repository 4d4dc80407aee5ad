"""A starting point from the blocks' own fits, which costs one round and saves tens.

Each block is fitted alone, under its share of the penalty. Its loss is then taken as a parabola
in each coefficient, and the start is the minimum of the summed parabolas under the whole penalty.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof
from numpy.typing import NDArray

from fastlogit import _fastlogit
from fastlogit._weights import Floats
from fastlogit.dask._block import Block, Outline, Question, outline
from fastlogit.dask._loss import ClusterLoss, add_outlines
from fastlogit.dask._sums import Sums, add

Part = tuple[Sums, Outline]

_MOST_ITERATIONS = 20
# A solver keeps a few hundred bytes for each coefficient. A block is fitted only where that is
# little, or no more than about twice the block, since workers are sized for their blocks.
_BYTES_PER_COEFFICIENT, _LITTLE = 200, 1 << 28


class Terms(NamedTuple):
    """The arguments of `_fastlogit.Penalty`, which can travel."""

    l1: float
    l2: float
    factors: Floats | None
    intercept: tuple[float, float]

    def restricted(self, columns: NDArray[Any], share: float = 1.0) -> Terms:
        factors = None if self.factors is None else self.factors[columns]
        l1, l2 = self.intercept
        return Terms(self.l1 * share, self.l2 * share, factors, (l1 * share, l2 * share))

    def strengths(self, columns: int) -> tuple[Floats, Floats]:
        """L1 and L2 for each row of a table of coefficients."""
        factors = np.ones(columns) if self.factors is None else self.factors
        l1, l2 = self.intercept
        return np.append(self.l1 * factors, l1)[:, None], np.append(self.l2 * factors, l2)[:, None]


def merged_fits(loss: ClusterLoss, terms: Terms, totals: Floats, seed: int) -> Floats | None:
    """The start, unless it is no better than none, as when the rows are sorted by their label.

    `totals` has the weight of each of the problem's classes.
    """
    sums, loss.known_outline = loss.total(fit_alone, _add_parts, terms, totals.sum(), seed)
    pull, curvature = (plane.reshape(loss.columns + 1, -1) for plane in sums.planes)
    if not pull.any():
        return None
    l1, l2 = terms.strengths(loss.columns)
    curvature = curvature + l2
    start = np.divide(
        pull - pull.clip(-l1, l1), curvature, np.zeros(pull.shape), where=curvature > 0
    )
    if not abs(start).max() < 1e100:
        return None
    penalty = (l1 * abs(start) + l2 / 2 * start**2).sum()
    priors = totals / totals.sum() if loss.intercept else np.full(len(totals), 1 / len(totals))
    return start if loss.look_ahead(start.ravel()) + penalty < -totals @ np.log(priors) else None


def fit_alone(block: Block, question: Question, terms: Terms, total: float, seed: int) -> Part:
    """The block's parabolas: minus their slopes at zero, and their curvatures. The outline
    comes along, to save a round."""
    pull, curvature = np.zeros((2, len(block.places), question.width))
    rows, _, weights, _ = counts = outline(block, question)
    affordable = pull.size * _BYTES_PER_COEFFICIENT <= max(2 * sizeof(block), _LITTLE)
    if affordable and np.count_nonzero(weights) > 1:
        own = terms.restricted(block.places[:-1], sum(weights) / total)
        # Sampling alone puts the block's optimum about this far off, so a closer fit is wasted.
        tol = min(pull.size / rows, 1e-2)
        settings = _fastlogit.Settings("auto", tol, _MOST_ITERATIONS, seed, question.n_jobs)
        table, report = _fastlogit.fit(block.problem(question), _fastlogit.Penalty(*own), settings)
        used, diagonal = report["curvature"]
        curvature[slice(None) if used is None else np.append(used, -1)] = diagonal.reshape(
            -1, question.width
        )
        l1, l2 = own.strengths(len(table) - 1)
        # At the block's optimum, the slope of its loss is minus that of its penalty.
        pull = (curvature + l2) * table + l1 * np.sign(table)
    return block.sums(0.0, pull, curvature), counts


def _add_parts(*parts: Part) -> Part:
    sums, outlines = zip(*parts, strict=True)
    return add(*sums), add_outlines(*outlines)
