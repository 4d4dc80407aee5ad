"""The models of a grid, kept without their unused columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlogit._data import Schema
from fastlogit._labels import Ids
from fastlogit._weights import Floats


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
