"""Which features drive a model, and one of its predictions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastlogit._hashing import documents, hasher_for
from fastlogit._inputs import is_instance, is_sparse, read_matrix
from fastlogit._predictor import Predictor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class Explanation(NamedTuple):
    """Why a row got its score for `label`. The intercept and all terms add up to `score`."""

    label: Any
    score: float
    intercept: float
    terms: list[tuple[str, float]]


class _Numbered(Sequence[Any]):
    """x0, x1 and so on, without making a million strings to show ten."""

    def __init__(self, count: int) -> None:
        self._positions = range(count)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, position: Any) -> str:
        return f"x{self._positions[position]}"


def strongest_features(
    model: Any,
    top: int | None = 10,
    *,
    feature_names: ArrayLike | None = None,
    texts: Iterable[str] | None = None,
) -> dict[Any, list[tuple[str, float]]]:
    """For each class, the `top` features that speak for it most, as (name, coefficient).

    `model` is a fitted estimator, a `Model`, or a pipeline that ends in one and names its features.
    A `TextClassifier` keeps no vocabulary, so it needs `texts` in which to look the words up.
    """
    check_top(top)
    model = model._as_model(copy=False) if hasattr(model, "classifier_") else model
    if hasattr(model, "hashing") != (texts is not None):
        raise ValueError("texts must be given for a text model, which hashes words, and only then")
    _, linear, feature_names = _unwrap(model, feature_names)
    coef, _ = linear._dense_coefficients()
    names: Any
    if texts is None:
        names, columns = read_names(feature_names, linear, coef.shape[1]), np.arange(coef.shape[1])
    else:
        names = _commonest_terms(model, texts)
        columns = np.array(sorted(names), int)
    strongest = {}
    for position, label in enumerate(np.asarray(linear.classes_).tolist()):
        row, sign = score_of(position, len(coef))
        weights = sign * coef[row, columns]
        chosen = np.flatnonzero(weights > 0)
        chosen = chosen[np.argsort(-weights[chosen], kind="stable")[:top]]
        strongest[label] = [(str(names[columns[j]]), float(weights[j])) for j in chosen]
    return strongest


def explain(
    model: Any,
    row: Any,
    label: Any = None,
    top: int | None = 10,
    *,
    feature_names: ArrayLike | None = None,
) -> Explanation:
    """The `top` features that moved one row's score for `label` most, for it or against it.

    A feature's share is its value times its coefficient. `model` is as for `strongest_features`,
    and `row` is one row of what it predicts on, such as a text. By default `label` is the predicted
    class, or a multilabel model's highest-scoring label. An offset is left out.
    """
    if hasattr(model, "explain"):
        return model.explain(row, label, top)
    check_top(top)
    steps, linear, feature_names = _unwrap(model, feature_names)
    X = _as_rows(row) if steps is None else steps.transform(_as_rows(row))
    (count, width, values, indices, indptr), _ = read_matrix(X)
    if count != 1:
        raise ValueError(f"explain takes one row, but got {count}")
    position = position_of(linear, X, label)
    coef, intercepts = linear._dense_coefficients()
    if indices is None or indptr is None:
        columns, values = np.arange(width), values[0]
    else:
        columns, places = np.unique(indices[: indptr[1]], return_inverse=True)
        values = np.bincount(places, values[: indptr[1]], len(columns))
    score, sign = score_of(position, len(coef))
    shares = sign * values.astype(float) * coef[score, columns]
    order = np.argsort(-abs(shares), kind="stable")[: np.count_nonzero(shares)][:top]
    names = read_names(feature_names, linear, width)
    intercept = sign * float(intercepts[score])
    return Explanation(
        np.asarray(linear.classes_).tolist()[position],
        intercept + float(shares.sum()),
        intercept,
        [(str(names[columns[j]]), float(shares[j])) for j in order],
    )


def check_top(top: int | None) -> None:
    if top is not None and not (isinstance(top, int | np.integer) and top >= 0):
        raise ValueError(f"top must be at least 0, or None for all, not {top!r}")


def score_of(position: int, width: int) -> tuple[int, int]:
    """The row of `coef_` that scores a class, and the sign with which it does."""
    return (0, 2 * position - 1) if width == 1 else (position, 1)


def position_of(model: Predictor, X: Any, label: Any) -> int:
    """The place of `label` among the classes. For None, that of what one row is predicted as."""
    scores, classes = model.decision_function(X, offset=0), np.asarray(model.classes_).tolist()
    if label is None:
        if model._link == "multilabel":
            return int(scores.argmax())
        label = model.predict(X, offset=0).tolist()[0]
    return place_of(label, classes)


def place_of(label: Any, classes: list[Any], argument: str = "label") -> int:
    if label not in classes:
        raise ValueError(f"{argument} must be one of {classes}, not {label!r}")
    return classes.index(label)


def read_names(names: Any, model: Any, columns: int) -> Sequence[Any] | NDArray[Any]:
    """The given names, or else the model's, or else x0, x1 and so on."""
    if names is None:
        names = getattr(model, "feature_names_in_", None)
    if names is None:
        return _Numbered(columns)
    names = np.asarray(names, dtype=object)
    if names.shape != (columns,):
        raise ValueError(f"feature_names has shape {names.shape}, but there are {columns} features")
    return names


def _unwrap(model: Any, names: Any) -> tuple[Any, Predictor, Any]:
    """A pipeline's transformers if there are any, the linear model, and its features' names."""
    steps = None
    if is_instance(model, "sklearn.pipeline", "Pipeline"):
        steps, model = model[:-1] if len(model) > 1 else None, model[-1]
    if not isinstance(model, Predictor):
        raise TypeError(f"Expected a fitted model of fastlogit's, not {model!r}")
    model._check_fitted()
    if names is None and steps is not None:
        named = (hasattr(s, "get_feature_names_out") or s in (None, "passthrough") for s in steps)
        names = steps.get_feature_names_out() if all(named) else None
    return steps, model, names


def _as_rows(row: Any) -> Any:
    if isinstance(row, str | bytes | dict):
        return [row]
    if is_instance(row, "pandas", "Series"):
        return row.to_frame().T.infer_objects()
    if is_sparse(row):
        return row.reshape(1, -1) if row.ndim == 1 else row
    is_texts = isinstance(row, list | tuple) and all(isinstance(item, str) for item in row)
    return np.asarray(row)[None] if np.ndim(row) == 1 and not is_texts else row


def _commonest_terms(model: Any, texts: Iterable[str]) -> dict[int, str]:
    """For each column that the texts use, the term that is there in most of them."""
    hasher = hasher_for(model.hashing)
    counts: Counter[tuple[int, str]] = Counter()
    for text in documents(texts):
        counts.update((column, term) for term, (column, _) in hasher.terms(text).items())
    return dict(entry for entry, _ in reversed(counts.most_common()))
