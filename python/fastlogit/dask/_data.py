"""Training data that stays on the workers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from distributed import Future
from numpy.typing import NDArray

from fastlogit._data import TrainingData
from fastlogit._inputs import check_names, read_matrix, read_offsets
from fastlogit._labels import Ids, read_labels
from fastlogit.dask._block import Block, Features, Survey, assemble, read_classes, read_features
from fastlogit.dask._cluster import Cluster
from fastlogit.dask._graph import Graph, count_rows, has_rows
from fastlogit.dask._sums import Subset


@dataclass(frozen=True)
class ClusterData(TrainingData):
    """The driver's view. As `TrainingData` it has one empty row for each class, with that class's
    total weight, from which the schema, class weights and priors follow as in a local fit."""

    cluster: Cluster
    blocks: list[Future]  # those that have rows
    used: Ids  # the columns in use
    sizes: tuple[float, float]  # of the usual and of the largest value
    n_jobs: int  # the threads of a task


def read_on(
    cluster: Cluster,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    multi_class: str,
    n_jobs: int,
) -> ClusterData:
    """Takes two rounds: one to read X and find the classes, and one to join the targets to X."""
    if not has_rows(y):
        read_labels(y)  # which says what is wrong
    targets = {"y": y, "sample_weight": sample_weight, "offset": offset}
    found = _survey(
        cluster, X, {name: each for name, each in targets.items() if has_rows(each)}, n_jobs
    )
    rows = [survey.rows for survey in found.surveys]
    filled = [index for index, count in enumerate(rows) if count]
    if not filled or not found.used.size:
        raise ValueError(f"X is empty: its shape is {(sum(rows), found.used.size)}")

    graph = Graph()
    columns = [
        graph.align(name, found.pieces[name], found.lengths[name], rows)
        if name in found.pieces
        else [value] * len(rows)
        for name, value in targets.items()
    ]
    surveys = [found.surveys[index] for index in filled]
    summary = _summary(surveys, found.used.size, _merge_classes(found.classes), multi_class)
    classes, width = summary.schema.classes, summary.schema.width
    shared = graph.share(found.used), graph.share(classes), width
    blocks = [
        graph.add(
            assemble, found.features[index], index, *shared, *(each[index] for each in columns)
        )
        for index in filled
    ]
    counts = [graph.add(Block.class_totals, block, len(classes)) for block in blocks]
    spent = [*found.features, *(each for some in found.pieces.values() for each in some)]
    totals, kept = cluster.run(graph, counts, blocks, spent)

    has_offset = has_rows(offset) or read_offsets(offset, 1, width) is not None
    usual, largest = zip(*(survey.sizes for survey in surveys), strict=True)
    whole = replace(
        summary,
        schema=replace(summary.schema, has_offset=has_offset),
        sample_weight=np.sum(totals, axis=0),
    )
    return ClusterData(
        **vars(whole),
        cluster=cluster,
        blocks=kept,
        used=np.flatnonzero(found.used.mask()).astype(np.uint32),
        sizes=(min(usual), max(largest)),
        n_jobs=n_jobs,
    )


@dataclass(frozen=True)
class _Findings:
    features: list[Future]
    surveys: list[Survey]
    used: Subset
    classes: list[NDArray[Any] | None]  # of each piece of y
    pieces: dict[str, list[Future]]  # of each target, as it was chunked
    lengths: dict[str, list[int]]


def _survey(cluster: Cluster, X: Any, targets: dict[str, Any], n_jobs: int) -> _Findings:
    graph = Graph()
    features = [
        graph.add(read_features, block, index, n_jobs)
        for index, block in enumerate(graph.row_blocks(X))
    ]
    # Under keys of our own, the pieces can be released whoever else wants them.
    pieces = {
        name: [graph.add(_hold, piece) for piece in graph.row_blocks(target)]
        for name, target in targets.items()
    }
    fetch = {
        "surveys": [graph.add(_survey_of, each) for each in features],
        "used": graph.reduce(Subset.union, [graph.add(_used_by, each) for each in features]),
        "classes": [graph.add(read_classes, each, index) for index, each in enumerate(pieces["y"])],
        **{name: [graph.add(count_rows, each) for each in some] for name, some in pieces.items()},
    }
    values, futures = cluster.run(graph, fetch, {"X": features, **pieces})
    return _Findings(
        futures.pop("X"),
        values.pop("surveys"),
        Subset.union(*values.pop("used")),
        values.pop("classes"),
        futures,
        values,
    )


# These two need names of their own. Many tasks of one name on few inputs look to Dask like the
# roots of a graph, which it spreads over the workers with no regard to where their inputs are.
def _survey_of(features: Features) -> Survey:
    return features.survey


def _used_by(features: Features) -> Subset:
    return features.used


def _hold(piece: Any) -> Any:
    return piece


def _merge_classes(found: list[NDArray[Any] | None]) -> NDArray[Any]:
    classes = [each for each in found if each is not None]
    kinds = {each.dtype.kind for each in classes}
    # NumPy would turn numbers into words to join them to words.
    return np.concatenate(classes, dtype=None if len(kinds) == 1 or kinds <= {*"biuf"} else object)


def _summary(
    surveys: list[Survey], columns: int, labels: NDArray[Any], multi_class: str
) -> TrainingData:
    names = surveys[0].names
    for survey in surveys:
        if names is not None and survey.names is not None:
            check_names(survey.names, names)
    classes = read_labels(labels).classes
    dtype = np.result_type(*{survey.dtype for survey in surveys})
    parts, _ = read_matrix(scipy.sparse.csr_array((len(classes), columns), dtype=dtype))
    return TrainingData.read((parts, names), classes, multi_class=multi_class)
