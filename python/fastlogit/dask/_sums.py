"""Results that cover only the columns that their rows use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlogit._weights import Floats


@dataclass(frozen=True)
class Subset:
    """Some of `size` columns, at one bit each."""

    size: int
    bits: NDArray[np.uint8]

    @classmethod
    def of(cls, mask: NDArray[np.bool_]) -> Subset:
        return cls(len(mask), np.packbits(mask))

    def mask(self) -> NDArray[np.bool_]:
        return np.unpackbits(self.bits, count=self.size).view(bool)

    def union(self, *others: Subset) -> Subset:
        for other in others:
            if other.size != self.size:
                raise ValueError(
                    f"The blocks of X must have the same columns, but one has {self.size} and "
                    f"another {other.size}"
                )
        return Subset(self.size, np.bitwise_or.reduce([each.bits for each in (self, *others)]))


@dataclass(frozen=True)
class Sums:
    """A number, and flat arrays with equally many values for each of `columns`."""

    number: float
    columns: Subset
    planes: list[Floats]

    def __sizeof__(self) -> int:
        return self.columns.bits.nbytes + sum(plane.nbytes for plane in self.planes)


def add(*parts: Sums, first_plane: Any = np.add) -> Sums:
    """The total, summed in the order given, so that its bits never depend on the workers."""
    if len(parts) == 1:
        return parts[0]
    columns = Subset.union(*(part.columns for part in parts))
    covered = columns.mask()
    count = np.count_nonzero(covered)
    width = len(parts[0].planes[0]) // int(np.count_nonzero(parts[0].columns.mask()))
    totals = [np.zeros(count * width) for _ in parts[0].planes]
    for part in parts:
        places: Any = slice(None)
        if len(part.planes[0]) < count * width:
            mask = part.columns.mask()
            places = spread(np.flatnonzero(mask if count == len(mask) else mask[covered]), width)
        for index, (total, plane) in enumerate(zip(totals, part.planes, strict=True)):
            operation = np.add if index else first_plane
            if isinstance(places, slice):
                operation(total, plane, out=total)
            else:
                operation.at(total, places, plane)
    return Sums(sum(part.number for part in parts), columns, totals)


def spread(columns: NDArray[Any], width: int) -> NDArray[Any]:
    """The places of these columns' values in a flat table."""
    return columns if width == 1 else (columns[:, None] * width + np.arange(width)).ravel()
