"""Task graphs over the blocks of rows of Dask collections."""

from __future__ import annotations

import uuid
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import dask
import numpy as np
import scipy.sparse
from dask.task_spec import DataNode, List, Task, TaskRef

from fastlogit._inputs import as_array, is_sparse, unequal_lengths

# A node of a summing tree fetches this many results. More would mean fewer tasks, but a slower one.
_FAN_IN = 8


class Graph:
    """Tasks under keys of their own, so that cancelling them touches nothing of the caller's."""

    def __init__(self) -> None:
        self.tasks: dict[Any, Any] = {}
        self._token = uuid.uuid4().hex

    def add(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = self.name(function.__name__), len(self.tasks)
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def share(self, value: Any) -> TaskRef:
        """Sends a value once. Unlike a scattered one, it outlives the workers that hold it."""
        key = self.name("value"), len(self.tasks)
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def bundle(self, tasks: Sequence[TaskRef]) -> TaskRef:
        """The list of these tasks' results, which is quicker to fetch than each of them."""
        return self.add(list, List(*tasks))

    def reduce(self, combine: Callable[..., Any], parts: list[TaskRef]) -> list[TaskRef]:
        """Combines neighbours until two are left, which are quicker to fetch than to combine."""
        while len(parts) > 2:
            groups = [parts[first : first + _FAN_IN] for first in range(0, len(parts), _FAN_IN)]
            parts = [self.add(combine, *group) for group in groups]
        return parts

    def row_blocks(self, collection: Any) -> list[TaskRef]:
        """The blocks of whole rows of a Dask array or frame. Anything else is one block."""
        if not dask.is_dask_collection(collection):
            return [self.share(collection)]
        if not has_shape(collection) or collection.ndim not in (1, 2):
            raise ValueError(
                f"Expected a Dask data frame, series or array of rows, but got {collection!r}"
            )
        # Optimised apart, X and y would each read their source, and each shuffle it their own way.
        self.tasks.update(collection.__dask_graph__())
        blocks = []
        for keys in collection.__dask_keys__():
            tiles = [TaskRef(key) for key in (keys if isinstance(keys, list) else [keys])]
            blocks.append(tiles[0] if len(tiles) == 1 else self.add(_side_by_side, *tiles))
        return blocks

    def align(
        self, name: str, pieces: Sequence[Any], lengths: Sequence[int], wanted: Sequence[int]
    ) -> list[List]:
        """For each block of the `wanted` lengths, its rows of `pieces`, which have `lengths`."""
        if sum(lengths) != sum(wanted):
            raise unequal_lengths(name, sum(wanted), sum(lengths))
        starts, blocks, row = [0, *accumulate(lengths)], [], 0
        for end in accumulate(wanted):
            slices = []
            while row < end:
                at = bisect_right(starts, row) - 1
                first, last = row - starts[at], min(end - starts[at], lengths[at])
                whole = last - first == lengths[at]
                slices.append(pieces[at] if whole else self.add(_slice, pieces[at], first, last))
                row += last - first
            blocks.append(List(*slices))
        return blocks

    def name(self, words: str) -> str:
        # Dask learns how long tasks take by the words that their keys start with.
        return f"fastlogit-{words.strip('_').replace('_', '-')}-{self._token}"


def has_shape(collection: Any) -> bool:
    """Asks the class, since a delayed object has every attribute."""
    return hasattr(type(collection), "ndim")


def has_rows(value: Any) -> bool:
    """Whether an argument has something for each row, and is not absent or one number for all."""
    if dask.is_dask_collection(value):
        return True
    return not (value is None or np.isscalar(value) or getattr(value, "ndim", 1) == 0)


def count_rows(block: Any) -> int:
    return block.shape[0] if hasattr(block, "shape") else len(block)


def stack(pieces: Any) -> Any:
    """The list that `align` made, as one array. None and single numbers pass through."""
    if not isinstance(pieces, list):
        return pieces
    return np.concatenate([as_array(piece) for piece in pieces])


def _slice(piece: Any, first: int, last: int) -> Any:
    return getattr(piece, "iloc", piece)[first:last]


def _side_by_side(*tiles: Any) -> Any:
    if any(map(is_sparse, tiles)):
        return scipy.sparse.hstack([scipy.sparse.csr_array(tile) for tile in tiles], format="csr")
    return np.hstack([as_array(tile) for tile in tiles])
