"""Targets of any type as small integers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from fastlogit._inputs import as_array, checked_sparse, is_instance, is_sparse, not_finite
from fastlogit._warn import warn

Ids = NDArray[np.uint32]

# Labels are looked up among the classes of a sample this large, which avoids sorting them all.
_SAMPLE = 4096


@dataclass(frozen=True)
class Labels:
    """Either one class for each row, as `ids` into the sorted `classes`, or an `indicator`."""

    classes: NDArray[Any]
    ids: Ids | None = None
    indicator: Any = None  # rows x labels, boolean, Fortran-ordered or CSC

    @property
    def rows(self) -> int:
        return self.indicator.shape[0] if self.ids is None else len(self.ids)

    def column(self, label: int) -> Ids:
        """One label of the indicator, as 0 and 1."""
        if not is_sparse(self.indicator):
            return self.indicator[:, label].astype(np.uint32)
        start, stop = self.indicator.indptr[label : label + 2]
        ids = np.zeros(self.rows, np.uint32)
        ids[self.indicator.indices[start:stop]] = self.indicator.data[start:stop]
        return ids

    def among(self, classes: NDArray[Any]) -> Labels:
        """The same labels, numbered by their place in `classes`."""
        if self.ids is None:
            if len(classes) != len(self.classes):
                raise ValueError(f"y has {len(self.classes)} labels, but the model {len(classes)}")
            return self
        places = {label: place for place, label in enumerate(classes.tolist())}
        present = self.classes.tolist()
        if unknown := [label for label in present if label not in places]:
            raise ValueError(f"y has the labels {unknown[:10]}, which are not in classes {classes}")
        return Labels(classes, np.array([places[label] for label in present], np.uint32)[self.ids])


def read_labels(y: Any) -> Labels:
    """A column of labels, or a matrix of 0 and 1 with at least two columns."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None")
    if is_sparse(y):
        if y.ndim == 2 and y.shape[1] > 1:
            return _read_indicator(checked_sparse(y).tocsc(copy=True))
        y = checked_sparse(y).toarray()
    if (factorized := _factorize(y)) is not None:
        return factorized
    values = as_array(y)
    if values.ndim == 2 and values.shape[1] > 1:
        return _read_indicator(values)
    if values.ndim == 2 and values.shape[1] == 1:
        warn(
            "A column-vector y was passed when a 1d array was expected. It is read as one target; "
            "pass y.ravel() to say so.",
            DataConversionWarning,
        )
        values = values[:, 0]
    if values.ndim != 1 or not len(values):
        raise ValueError(f"y should be a 1d array of labels, but has shape {values.shape}")
    labels = Labels(*_encode(values))
    if values.dtype.kind == "U" and not isinstance(y, np.ndarray) and "nan" in labels.classes:
        # NumPy turns a NaN in a list of strings into the word.
        _encode_objects(np.asarray(y, dtype=object).ravel())
    return labels


def are_plain_labels(y: Any, predicted: NDArray[Any]) -> bool:
    """Whether both are columns of one length, of integers or of strings, with none missing."""
    dtype = getattr(y, "dtype", None)
    if not isinstance(dtype, np.dtype) or is_sparse(y) or y.shape != predicted.shape:
        return False
    kinds = {dtype.kind, predicted.dtype.kind}
    return predicted.ndim == 1 and len(y) > 0 and (kinds <= set("biu") or kinds == {"U"})


def comparable(y: Any, predicted: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
    """Both as ranks if `y` holds bytes or objects, most of which scikit-learn's metrics refuse."""
    if predicted.ndim > 1 or is_sparse(y) or (truth := np.asarray(y)).dtype.kind not in "OS":
        return y, predicted
    _, ranks = _encode_objects(np.concatenate([truth.ravel(), predicted], dtype=object))
    return ranks[: truth.size].reshape(truth.shape), ranks[truth.size :]


def _factorize(y: Any) -> Labels | None:
    """Lets a data frame library hash a text or categorical column, where none is missing."""
    if is_instance(y, "pandas", "Series") and y.dtype.kind == "O" and len(y):
        codes, distinct = y.factorize()
        if codes.min() < 0:
            raise _missing(codes.argmin())
    elif is_instance(y, "polars", "Series") and y.dtype.to_python() is str and len(y):
        if y.null_count():
            raise _missing(y.is_null().arg_max())
        distinct = y.unique()
        codes = y.replace_strict(distinct, range(len(distinct)), return_dtype=int).to_numpy()
    else:
        return None
    classes, ids = _encode(np.asarray(distinct))
    return Labels(classes, ids[codes])


def _missing(row: Any) -> ValueError:
    return ValueError(f"y contains a missing value (NaN or None) at row {row}")


def _encode(values: NDArray[Any]) -> tuple[NDArray[Any], Ids]:
    kind = values.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported")
    if kind in "OT":
        return _encode_objects(values)
    if kind in "mM" and np.isnat(values).any():
        raise _missing(np.isnat(values).argmax())
    if kind in "biuf":
        low, high = values.min(), values.max()
        if kind == "f":
            _check_whole(values, low, high)
        if (
            int(high) - int(low) <= max(len(values), 256)
            and -(2**31) < int(low) <= int(high) < 2**31
        ):
            return _encode_close_integers(values, int(low), int(high))
    classes = np.unique(values[:: len(values) // _SAMPLE + 1])
    ids = classes[:-1].searchsorted(values)
    unseen = classes[ids] != values
    if unseen.any():
        classes = np.union1d(classes, values[unseen])
        ids = classes.searchsorted(values)
    return classes, ids.astype(np.uint32)


def _check_whole(values: NDArray[Any], low: float, high: float) -> None:
    if not (np.isfinite(low) and np.isfinite(high)):
        row = np.isfinite(values).argmin()
        raise not_finite("y", values[row], [row])
    fractional = values != np.rint(values)
    if fractional.any():
        raise ValueError(
            f"Unknown label type: continuous. y must hold classes, but has the value "
            f"{values[fractional.argmax()]}"
        )


def _encode_close_integers(values: NDArray[Any], low: int, high: int) -> tuple[NDArray[Any], Ids]:
    if high - low == 2 and not np.count_nonzero(values == low + 1):  # Usually -1 and +1.
        return np.array([low, high], values.dtype), (values == high).astype(np.uint32)
    shifted = values.astype(np.int32)
    if low:
        shifted -= low
    ids = shifted.view(np.uint32)
    present = np.zeros(high - low + 1, bool)
    present[[0, -1]] = True
    # A sample usually shows that no number in between is skipped.
    for sample in (shifted[:: len(shifted) // _SAMPLE + 1], shifted):
        if not present.all():
            present[sample] = True
    if not present.all():
        ids = (present.cumsum() - 1).astype(np.uint32).take(shifted)
    return (np.flatnonzero(present) + low).astype(values.dtype), ids


def _encode_objects(values: NDArray[Any]) -> tuple[NDArray[Any], Ids]:
    items = values.tolist()
    try:
        distinct = set(items)
    except TypeError as error:
        raise ValueError(f"Unknown label type: {error}") from None
    if any(map(_is_missing, distinct)):
        raise _missing(next(row for row, item in enumerate(items) if _is_missing(item)))
    if all(isinstance(item, int | float | np.number | np.bool_) for item in distinct):
        numbers = np.array(items)
        if numbers.dtype.kind != "O":
            return _encode(numbers)
    try:
        ordered = sorted(distinct)
    except TypeError as error:
        raise ValueError(f"Unknown label type: the labels cannot be sorted ({error})") from None
    places = {label: place for place, label in enumerate(ordered)}
    ids = np.fromiter(map(places.__getitem__, items), np.uint32, len(items))
    return np.fromiter(ordered, object, len(ordered)), ids


def _is_missing(item: Any) -> bool:
    # pandas.NA compares to itself as NA, not as a boolean.
    same = item == item
    return item is None or not (isinstance(same, bool | np.bool_) and same)


def _read_indicator(matrix: Any) -> Labels:
    sparse = is_sparse(matrix)
    if sparse:
        matrix.sum_duplicates()
    values = matrix.data if sparse else matrix
    if values.dtype.kind == "O":
        values = np.where(np.frompyfunc(_is_missing, 1, 1)(values).astype(bool), np.nan, values)
    if values.dtype.kind != "b" and (wrong := (values != 0) & (values != 1)).any():
        first = wrong.argmax()
        if sparse:
            row, column = matrix.indices[first], matrix.indptr.searchsorted(first, "right") - 1
        else:
            row, column = divmod(first, matrix.shape[1])
        value = values.item(first)
        raise ValueError(
            "A y with several columns must be a multilabel indicator of 0 and 1, but has "
            f"{'NaN' if value != value else repr(value)} at row {row}, column {column}"
        )
    indicator = matrix.astype(bool) if sparse else np.asfortranarray(matrix, dtype=bool)
    return Labels(np.arange(matrix.shape[1]), indicator=indicator)
