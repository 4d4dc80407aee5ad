"""A block of rows as a worker holds it, and the pure tasks that run on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastlogit import _fastlogit
from fastlogit._inputs import borrowable, name_column, read_matrix, read_offsets
from fastlogit._labels import Ids, read_labels
from fastlogit._weights import Floats, read_sample_weight
from fastlogit.dask._graph import count_rows, stack
from fastlogit.dask._sums import Subset, Sums, spread

if TYPE_CHECKING:
    from fastlogit._fastlogit import _Parts as Parts


# The rows with weight, their mean length, the weight of each class, and the least weight.
Outline = tuple[int, int, list[float], float]


@contextmanager
def naming_block(index: int, of: str = "X") -> Iterator[None]:
    """Rows in messages are counted within a block, so the message must say which."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In block {index} of {of}: {error}") from None


@dataclass(frozen=True)
class Survey:
    """What the driver learns of a block of X."""

    rows: int
    names: NDArray[Any] | None
    dtype: np.dtype[Any]
    sizes: tuple[float, float]  # of its usual and of its largest value


@dataclass(frozen=True)
class Features:
    """A valid block of X without the columns that it leaves empty."""

    parts: Parts
    used: Subset
    ranks: Ids  # where each of `used` stands in `parts`, which has the commonest first
    survey: Survey

    def __sizeof__(self) -> int:
        return _bytes([*self.parts, self.ranks])


def read_features(X: Any, index: int, n_jobs: int) -> Features:
    with naming_block(index):
        parts, names = read_matrix(X)
        rows, columns, values, _, indptr = parts
        used, renumbering, sizes = np.full(columns, rows > 0), None, (np.inf, 0.0)
        try:
            if rows and columns:
                renumbering, sizes = _fastlogit.compact(parts, n_jobs)
        except ValueError as error:
            name_column(error, names)
            raise
    ranks = np.arange(columns, dtype=np.uint32)
    if renumbering is not None:
        kept, indices = renumbering
        used[:] = False
        used[kept], ranks[kept] = True, np.arange(len(kept))
        parts = rows, len(kept), values[: len(indices)], indices.view(np.int32), indptr
    return Features(parts, Subset.of(used), ranks[used], Survey(rows, names, values.dtype, sizes))


def read_classes(y: Any, index: int) -> NDArray[Any] | None:
    if not count_rows(y):
        return None
    with naming_block(index, "y"):
        labels = read_labels(y)
    if labels.ids is None:
        raise ValueError("A fit on Dask takes one label for each row: fit each column of y alone")
    return labels.classes


@dataclass(frozen=True)
class Question:
    """What turns a block into a problem."""

    classes: int
    positive: int | None  # the class that stands against the rest
    factors: Floats | None  # the weight of each class
    intercept: bool
    n_jobs: int

    @property
    def width(self) -> int:
        return 1 if self.positive is not None or self.classes == 2 else self.classes


@dataclass
class Block:
    """Rows with their targets. `used` is among the fit's columns, and the intercept ends it."""

    parts: Parts
    used: Subset
    ranks: Ids
    ids: Ids
    sample_weight: Floats | None
    offsets: Floats | None
    matrix: _fastlogit.Matrix | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        # Where each of this block's columns stands among the fit's.
        self.places = np.empty(len(self.ranks), np.intp)
        self.places[self.ranks] = np.flatnonzero(self.used.mask())

    def __sizeof__(self) -> int:
        return _bytes(
            [*self.parts, self.places, self.ranks, self.ids, self.sample_weight, self.offsets]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _aligned_block, (
            self.parts,
            self.used,
            self.ranks,
            self.ids,
            self.sample_weight,
            self.offsets,
        )

    def class_totals(self, classes: int) -> Floats:
        return np.bincount(self.ids, self.sample_weight, classes).astype(float)

    def problem(self, question: Question) -> _fastlogit.Problem:
        if self.matrix is None:
            # Validation holds until the block has been on a disk or a wire.
            self.matrix = _fastlogit.Matrix(self.parts, question.n_jobs)
        weights, offsets = self.sample_weight, self.offsets
        if question.factors is not None:
            weights = question.factors.take(self.ids) * (1.0 if weights is None else weights)
        if offsets is not None and question.positive is not None:
            offsets = np.ascontiguousarray(offsets[:, question.positive])
        return _fastlogit.Problem(
            self.matrix,
            self.ids,
            question.classes,
            weights=weights,
            offsets=offsets,
            positive=question.positive,
            intercept=question.intercept,
        )

    def loss(self, question: Question) -> _fastlogit.Loss:
        return _fastlogit.Loss(self.problem(question), question.n_jobs)

    def own(self, vector: Floats) -> Floats:
        """This block's part of a vector over the fit's columns."""
        return vector.reshape(self.used.size, -1).take(self.places, axis=0)

    def sums(self, number: float, *planes: Floats) -> Sums:
        """Vectors over this block's columns, put in the order of the fit's."""
        tables = (plane.reshape(len(self.ranks), -1) for plane in planes)
        return Sums(number, self.used, [each.take(self.ranks, axis=0).ravel() for each in tables])


def assemble(
    features: Features,
    index: int,
    used: Subset,
    classes: NDArray[Any],
    width: int,
    y: Sequence[Any],
    sample_weight: Any,
    offset: Any,
) -> Block:
    """`y` comes in pieces, and so do the last two unless they are None or a number."""
    rows = features.survey.rows
    with naming_block(index):
        ids = stack([read_labels(piece).among(classes).ids for piece in y])
        weights = read_sample_weight(stack(sample_weight), rows)
        offsets = read_offsets(stack(offset), rows, width)
    own = Subset.of(np.append(features.used.mask()[used.mask()], True))
    ranks = np.append(features.ranks, np.uint32(len(features.ranks)))
    return _aligned_block(features.parts, own, ranks, ids, weights, offsets)


def outline(block: Block, question: Question) -> Outline:
    return block.loss(question).outline()


def evaluate(block: Block, question: Question, coefficients: Floats, depth: int) -> Sums:
    loss, planes = block.loss(question).evaluate(block.own(coefficients), depth)
    return block.sums(loss, *planes)


def product(block: Block, question: Question, coefficients: Floats, direction: Floats) -> Sums:
    plane = block.loss(question).product(block.own(coefficients), block.own(direction))
    return block.sums(0.0, plane)


def hessian(
    block: Block,
    question: Question,
    coefficients: Floats,
    columns: Ids,
    shifts: Floats,
    *sampling: float,
) -> Floats:
    ascending = block.places[block.ranks]
    found = ascending.searchsorted(columns)
    present = np.flatnonzero(ascending[found] == columns)
    present = present[block.ranks[found[present]].argsort()]
    part: tuple[Any, ...] = block.ranks[found[present]], shifts[present], *sampling
    sums = block.loss(question).hessian(block.own(coefficients), *part)
    # Less its shift, a column that this block lacks is a multiple of the intercept's.
    slots, scales = np.full(len(columns) + 1, len(present)), np.append(-shifts, 1.0)
    slots[present], scales[present] = np.arange(len(present)), 1.0
    slots, scales = spread(slots, question.width), scales.repeat(question.width)
    whole = sums.reshape((len(present) + 1) * question.width, -1)[np.ix_(slots, slots)]
    whole *= scales
    whole *= scales[:, None]
    return whole.ravel()


def magnitudes(block: Block, question: Question) -> Sums:
    tally = block.loss(question).magnitudes().reshape(-1, 3)
    return block.sums(0.0, *(np.append(plane, 0.0) for plane in tally.T))


def _bytes(values: Sequence[Any]) -> int:
    return sum(value.nbytes for value in values if isinstance(value, np.ndarray))


def _aligned_block(parts: Parts, *others: Any) -> Block:
    """Arrays that were read from a disk or a wire may be unaligned."""

    def aligned(values: Sequence[Any]) -> Any:
        return tuple(borrowable(v, (v.dtype,)) if isinstance(v, np.ndarray) else v for v in values)

    return Block(aligned(parts), *aligned(others))
