"""Lazy predictions, block by block."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse
from dask.delayed import Delayed
from dask.task_spec import Alias, TaskRef
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score

from fastlogit._labels import comparable, read_labels
from fastlogit._model import Model
from fastlogit._weights import read_sample_weight
from fastlogit.dask._block import naming_block
from fastlogit.dask._graph import Graph, count_rows, has_rows, stack


def predict(model: Model, method: str, X: Any, offset: Any) -> da.Array:
    """What `method` of the model gives, as an array with X's chunks of rows."""
    graph = Graph()
    blocks, shared = graph.row_blocks(X), graph.share(model)
    (offsets,) = _aligned(graph, X, blocks, offset=offset)
    results = [
        graph.add(_predict, shared, method, index, *arguments)
        for index, arguments in enumerate(zip(blocks, offsets, strict=True))
    ]
    # One empty row shows the shape and type of the results, and whether an offset is missing.
    narrow = all(
        dtype == np.float32 for dtype in ([X.dtype] if hasattr(type(X), "dtype") else X.dtypes)
    )
    row = scipy.sparse.csr_array((1, model.n_features_in_), dtype="f4" if narrow else "f8")
    meta = getattr(model, method)(row, 0 if has_rows(offset) else offset)[:0]
    name, others = graph.name("predictions"), (0,) * (meta.ndim - 1)
    for index, result in enumerate(results):
        graph.tasks[name, index, *others] = Alias((name, index, *others), result.key)
    chunks = _known_lengths(X, len(blocks)), *((size,) for size in meta.shape[1:])
    return da.Array(graph.tasks, name, chunks, meta=meta)


def accuracy(model: Model, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
    if not has_rows(y):
        read_labels(y)  # which says what is wrong
    graph = Graph()
    blocks, shared = graph.row_blocks(X), graph.share(model)
    targets = _aligned(graph, X, blocks, y=y, sample_weight=sample_weight, offset=offset)
    counts = [
        graph.add(_count_right, shared, index, *arguments)
        for index, arguments in enumerate(zip(blocks, *targets, strict=True))
    ]
    right, total = np.sum(_compute(graph, counts), axis=0)
    if not total:
        raise ValueError("There is nothing to score: X has no rows with a weight above zero")
    return float(right / total)


def _known_lengths(value: Any, blocks: int) -> tuple[Any, ...]:
    if isinstance(value, da.Array):
        return value.chunks[0]
    return (math.nan,) * blocks if dask.is_dask_collection(value) else (count_rows(value),)


def _aligned(graph: Graph, X: Any, blocks: list[TaskRef], **targets: Any) -> list[list[Any]]:
    """Each target for each block. Chunks of unknown size are computed now, to be counted."""
    values = {"X": X} | {name: each for name, each in targets.items() if has_rows(each)}
    pieces = {name: blocks if name == "X" else graph.row_blocks(v) for name, v in values.items()}
    lengths = {name: _known_lengths(values[name], len(some)) for name, some in pieces.items()}
    unknown = [name for name, some in lengths.items() if len(values) > 1 and math.isnan(sum(some))]
    counts = [[graph.add(count_rows, piece) for piece in pieces[name]] for name in unknown]
    found = iter(_compute(graph, [count for some in counts for count in some]))
    lengths |= {name: tuple(next(found) for _ in pieces[name]) for name in unknown}
    return [
        graph.align(name, pieces[name], lengths[name], lengths["X"])
        if name in pieces
        else [each] * len(blocks)
        for name, each in targets.items()
    ]


def _compute(graph: Graph, tasks: Sequence[TaskRef]) -> list[Any]:
    if not tasks:
        return []
    return Delayed(graph.bundle(tasks).key, graph.tasks).compute()


def _predict(model: Model, method: str, index: int, X: Any, offset: Any) -> NDArray[Any]:
    with naming_block(index):
        return getattr(model, method)(X, stack(offset) if count_rows(X) else 0)


def _count_right(
    model: Model, index: int, X: Any, y: list[Any], sample_weight: Any, offset: Any
) -> tuple[float, float]:
    if not (rows := count_rows(X)):
        return 0.0, 0.0
    predicted = _predict(model, "predict", index, X, offset)
    with naming_block(index):
        weights = read_sample_weight(stack(sample_weight), rows)
        total = rows if weights is None else weights.sum()
        if not total:
            return 0.0, 0.0
        truth, predicted = comparable(stack(y), predicted)
        return accuracy_score(truth, predicted, normalize=False, sample_weight=weights), total
