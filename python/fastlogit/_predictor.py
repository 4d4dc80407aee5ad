"""The one prediction path, shared by the estimators and `Model`."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlogit import _fastlogit
from fastlogit._inputs import (
    FLOATS,
    borrowable,
    check_names,
    is_sparse,
    name_column,
    read_floats,
    read_matrix,
    read_offsets,
    read_stored,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from fastlogit._fastlogit import _Parts as Parts

_FLOAT64 = FLOATS[0]
# From this many scores on, it pays to sort sparse entries into rows, which all threads can share.
_WIDE = 8


class Predictor:
    """Predicts from `coef_` and `intercept_` as they are at the time of the call."""

    coef_: Any
    intercept_: Any
    classes_: NDArray[Any]
    threshold: Any
    n_jobs: int | None
    _needs_offset = False

    if TYPE_CHECKING:

        @property
        def _link(self) -> str:
            """One of "multinomial", "ovr" and "multilabel". One row of `coef_` is two classes."""

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The scores `X @ coef_.T + intercept_ + offset`: for two classes, one to a row."""
        return self._evaluate(X, offset, "scores")

    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The probability of each class or label, in the order of `classes_`."""
        return self._evaluate(X, offset, "proba")

    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The logarithms of the probabilities, finite even where those round to 0."""
        return self._evaluate(X, offset, "log_proba")

    def predict(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The likeliest class of each row, or for a multilabel model a matrix of 0 and 1.

        With a `threshold`, a positive is predicted when its probability is at least that.
        """
        values = self._evaluate(X, offset, "scores" if self.threshold is None else "proba")
        multilabel = self._link == "multilabel"
        if self.threshold is not None:
            cut = read_threshold(self.threshold, values.shape[1], multilabel)
            chosen = (values if multilabel else values[:, 1]) >= np.atleast_1d(cut)
        elif multilabel or values.ndim == 1:
            chosen = values > 0
        else:
            chosen = values.argmax(axis=1)
        return chosen.astype(np.int64) if multilabel else np.asarray(self.classes_).take(chosen)

    def _evaluate(self, X: Any, offset: ArrayLike | None, output: str) -> NDArray[Any]:
        try:
            coef, intercept = self.coef_, self.intercept_
        except AttributeError:
            self._check_fitted()
            raise
        if not (isinstance(coef, np.ndarray) and coef.ndim == 2) and not is_sparse(coef):
            coef = np.atleast_2d(coef)
        width, columns = coef.shape
        readable = _is_readable(coef)
        parts, names, layout = read_stored(X, readable and (width < _WIDE or not is_sparse(X)))
        rows = parts[0]
        if names is not None or parts[1] != columns or "feature_names_in_" in self.__dict__:
            self._check_columns(parts[1], names, columns)
        offsets = None
        if offset is not None or self._needs_offset:
            self._check_offset_given(offset)
            offsets = read_offsets(offset, rows, width)
        if not readable:
            parts, coef = _readable_coefficients(parts, coef)
        if not _is_readable(intercept) or intercept.size != width:
            intercept = read_intercepts(intercept, width)
        shape: tuple[int, ...] = (rows, width)
        if width == 1:
            shape = (rows,) if output == "scores" else (rows, 2)
        results = np.empty(shape, _FLOAT64 if coef.itemsize == 8 else parts[2].dtype)
        job = coef, intercept, offsets, self._link, output, results, self.n_jobs
        if layout != "rows":
            with suppress(ValueError):
                _fastlogit.predict(parts, layout, *job)
                return results
            parts = read_matrix(X)[0]  # Only in rows can the core name the first fault.
        try:
            _fastlogit.predict(parts, "rows", *job)
        except ValueError as error:
            name_column(error, names)
            raise
        return results

    def _check_fitted(self) -> None:
        """Raises a better error than AttributeError if there are no coefficients yet."""

    def _check_columns(self, count: int, names: NDArray[Any] | None, expected: int) -> None:
        fitted = getattr(self, "feature_names_in_", None)
        if names is not None and fitted is not None:
            check_names(names, fitted)
        if count != expected:
            raise ValueError(
                f"X has {count} features, but {type(self).__name__} is expecting {expected} "
                "features as input."
            )

    def _check_offset_given(self, offset: Any) -> None:
        if offset is None and self._needs_offset:
            raise ValueError(
                "This model was fitted with an offset, so it needs one here too. "
                "Pass offset=0 if none is meant."
            )

    def _dense_coefficients(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """`coef_` and `intercept_` as float arrays of shapes (width, columns) and (width,)."""
        self._check_fitted()
        coef = dense_coefficients(self.coef_)
        return coef, read_intercepts(self.intercept_, len(coef))


def score_count(classes: NDArray[Any], link: str) -> int:
    """The rows of `coef_`."""
    return 1 if len(classes) == 2 and link != "multilabel" else len(classes)


def read_intercepts(intercept: Any, width: int) -> NDArray[Any]:
    values = borrowable(np.asarray(intercept), FLOATS).ravel()
    if values.size not in (1, width):
        raise ValueError(f"intercept_ has {values.size} values, but coef_ has {width} rows")
    return np.resize(values, width)


def read_threshold(threshold: Any, n_classes: int, multilabel: bool) -> NDArray[np.float64]:
    if not multilabel and n_classes != 2:
        raise ValueError(
            f"threshold needs two classes or multilabel targets, not {n_classes} classes"
        )
    cut = read_floats(threshold, "threshold")
    if cut.shape not in ((), (n_classes,) if multilabel else ()) or cut.min() < 0 or cut.max() > 1:
        each = f", or one for each of the {n_classes} labels" if multilabel else ""
        raise ValueError(f"threshold must be a probability{each}, not {threshold!r}")
    return cut


def _is_readable(array: Any) -> bool:
    if not isinstance(array, np.ndarray):
        return False
    flags = array.flags
    return flags.forc and flags.aligned and array.dtype in FLOATS


def dense_coefficients(coef: Any) -> NDArray[Any]:
    coef = np.atleast_2d(coef.toarray() if is_sparse(coef) else np.asarray(coef))
    return coef if _is_readable(coef) else borrowable(coef.T, FLOATS).T


def _readable_coefficients(parts: Parts, coef: Any) -> tuple[Parts, NDArray[Any]]:
    """Converts sparse, strided or oddly typed coefficients: for a few sparse rows, only theirs."""
    rows, columns, values, indices, indptr = parts
    # Faulty input goes the long way, so that the core reports its real columns.
    if (
        indices is None
        or len(indices) >= columns // 8
        or not (((indices >= 0) & (indices < columns)).all() and np.isfinite(values).all())
    ):
        return parts, dense_coefficients(coef)
    # Column 0 keeps the choice from being empty.
    used = np.union1d(indices, [0])
    chosen = _sparse_columns(coef.tocsr(), used) if is_sparse(coef) else coef[:, used]
    return (rows, len(used), values, used.searchsorted(indices), indptr), dense_coefficients(chosen)


def _sparse_columns(coef: Any, used: NDArray[Any]) -> Any:
    """`coef[:, used]`, which SciPy would compute in time proportional to all of the columns."""
    if not coef.has_canonical_format:
        return coef[:, used]
    chosen = np.zeros((coef.shape[0], len(used)), coef.dtype)
    used = used.astype(coef.indices.dtype)
    for row, start, stop in zip(chosen, coef.indptr, coef.indptr[1:], strict=False):
        if start < stop:
            found = start + coef.indices[start : stop - 1].searchsorted(used)
            row[:] = np.where(coef.indices[found] == used, coef.data[found], 0)
    return chosen
