"""Scoring models on held-out rows with scikit-learn's scorers."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import _safe_indexing

from fastlogit._data import TrainingData
from fastlogit._inputs import is_sparse
from fastlogit._labels import Ids
from fastlogit._logistic import LogisticRegression

Scorer = Callable[..., float]


class Candidate(LogisticRegression):
    """A model for a scorer, which knows of no offsets: it carries those of the scorer's rows."""

    _offset: Any = None

    @classmethod
    def like(cls, estimator: Any, attributes: Mapping[str, Any], offset: Any) -> Candidate:
        candidate = cls(threshold=estimator.threshold, n_jobs=estimator.n_jobs)
        candidate._replace_fit({**attributes, "_offset": offset})
        return candidate

    def _evaluate(self, X: Any, offset: ArrayLike | None, output: str) -> NDArray[Any]:
        return super()._evaluate(X, self._offset if offset is None else offset, output)


def label_log_loss(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Minus the mean log loss of the labels. scikit-learn's would count the present ones alone."""
    scores = estimator.decision_function(X).astype(float)
    present = y.toarray() if is_sparse(y) else np.asarray(y)
    losses = np.logaddexp(0, np.where(present, -scores, scores))
    losses = np.minimum(losses, -np.log(np.finfo(float).eps))
    return -float(np.average(losses.mean(axis=1), weights=sample_weight))


def knowing_classes(scorer: Any, classes: NDArray[Any]) -> Scorer:
    """The scorer, told of all classes if its metric asks, since a fold may lack some."""
    metric = getattr(scorer, "_score_func", None)
    accepted = inspect.signature(metric).parameters if metric else {}
    if "labels" not in accepted:
        return scorer
    known = {"labels": classes}
    if len(classes) == 2 and "pos_label" in accepted:
        known["pos_label"] = classes[1]
    scorer = copy.copy(scorer)
    scorer._kwargs = known | scorer._kwargs
    return scorer


def plain_inputs(X: Any, data: TrainingData) -> tuple[Any, Any]:
    """`X` as an array or a CSR matrix, and `y` as an array, for splitters and scorers."""
    rows, columns, values, indices, indptr = data.parts
    if indices is None or indptr is None:
        X = values
    elif not (is_sparse(X) and X.format == "csr"):
        X = scipy.sparse.csr_matrix((values, indices, indptr), shape=(rows, columns))
    labels = data.labels
    if labels.ids is not None:
        return X, labels.classes[labels.ids]
    return X, labels.indicator.tocsr() if is_sparse(labels.indicator) else labels.indicator


def take_rows(params: Mapping[str, Any], rows: Ids, count: int) -> dict[str, Any]:
    """The parameters, with those that have one entry for each of `count` rows cut to `rows`."""

    def is_by_row(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return len(value) == count
        return getattr(value, "shape", ())[:1] == (count,)

    return {k: _safe_indexing(v, rows) if is_by_row(v) else v for k, v in params.items()}
