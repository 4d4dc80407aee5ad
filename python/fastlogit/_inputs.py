"""The caller's containers as arrays that the core can borrow.

Nothing here reads a matrix's values: the core checks them in a pass that it makes anyway. NumPy
is the only import, since a container's library is already loaded if the caller has one.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from fastlogit._fastlogit import _Parts as Parts

# The first of each is what other types are converted to.
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_POSITIONS = (np.dtype(np.int64), np.dtype(np.int32))
_LAYOUTS = {"csc": "columns", "coo": "triplets"}


class CoreRows(tuple[Any, ...]):
    """Parts that the core itself made, so that predicting on them needs no SciPy."""


def read_matrix(X: Any) -> tuple[Parts, NDArray[Any] | None]:
    """`X` as (rows, columns, values, indices, indptr), and its column names if it has any."""
    return read_stored(X, False)[:2]


def read_stored(X: Any, any_layout: bool) -> tuple[Parts, NDArray[Any] | None, str]:
    """The same, and its layout: "rows", or else "columns" or "triplets" where that saves a copy."""
    names = None
    if type(X) is not np.ndarray:
        if type(X) is CoreRows:
            return X, None, "rows"
        if is_sparse(X):
            return _sparse_parts(X, None, any_layout)
        if is_instance(X, "pandas", "DataFrame"):
            names, X = _column_names(X.columns.tolist()), _from_pandas(X)
            if is_sparse(X):
                return _sparse_parts(X, names, any_layout)
        elif is_instance(X, "polars", "DataFrame"):
            names, X = _column_names(X.columns), _from_polars(X, "fortran" if any_layout else "c")
        elif is_instance(X, "pyarrow", "Table"):
            names, X = _column_names(X.column_names), _from_arrow(X)
        else:
            given, X = type(X).__name__, as_array(X)
            if not X.ndim:
                raise ValueError(
                    f"X must be an array, a sparse matrix or a data frame in memory, not a {given}"
                )
    if X.ndim != 2:
        if X.ndim == 1 and len(X) and isinstance(X[0], str):
            raise ValueError(
                "X must be a matrix of numbers, but is one column of strings. For text, use "
                "fastlogit.text.TextClassifier, or vectorize it first."
            )
        raise _not_a_matrix(X.shape)
    rows, columns = X.shape
    if any_layout and X.flags.fnc:
        return (rows, columns, borrowable(X.T, FLOATS), None, None), names, "columns"
    return (rows, columns, borrowable(X, FLOATS), None, None), names, "rows"


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def is_instance(value: Any, library: str, name: str) -> bool:
    """`isinstance` for a class of a library that may not be loaded."""
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def as_array(values: Any) -> NDArray[Any]:
    """`np.asarray`, except that masked entries become NaN and not whatever they hide."""
    if is_instance(values, "numpy.ma", "MaskedArray") and values.mask.any():
        values = values.astype(float if values.dtype.kind in "biuf" else object).filled(np.nan)
    return np.asarray(values)


def borrowable(array: NDArray[Any], dtypes: tuple[np.dtype[Any], ...]) -> NDArray[Any]:
    """`array` itself if it is C-ordered, aligned and of one of `dtypes`, or else such a copy."""
    flags = array.flags
    if array.dtype in dtypes and flags.c_contiguous and flags.aligned:
        return array
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.dtype.kind in "mMV":
        raise ValueError(f"Expected numbers, got values of type {array.dtype}")
    same = (dtype for dtype in dtypes if dtype.char == array.dtype.char)
    return np.array(array, next(same, dtypes[0]), order="C")


def read_floats(values: Any, name: str) -> NDArray[np.float64]:
    """An argument other than X as finite float64 values."""
    try:
        array = borrowable(as_array(values), FLOATS[:1])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from None
    finite = np.isfinite(array)
    if not finite.all():
        position = np.unravel_index(finite.argmin(), array.shape)
        raise not_finite(name, array[position], position)
    return array


def not_finite(name: str, value: Any, position: Iterable[Any]) -> ValueError:
    place = ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), position, strict=False))
    fault = "NaN" if np.isnan(value) else "infinity"
    return ValueError(
        f"Input {name} contains {fault} at {place}" if place else f"{name} is {fault}"
    )


def unequal_lengths(name: str, rows: int, count: int) -> ValueError:
    return ValueError(
        "Found input variables with inconsistent numbers of samples: "
        f"X has {rows}, and {name} has {count}"
    )


def read_offsets(offset: Any, rows: int, width: int) -> NDArray[np.float64] | None:
    """`offset` with shape (rows, width), or None if it is absent or the number 0."""
    if offset is None:
        return None
    offsets = read_floats(offset, "offset")
    if offsets.ndim == 0:
        return np.full((rows, width), offsets) if offsets else None
    shape = (rows,) if width == 1 else (rows, width)
    if offsets.shape not in (shape, (rows, width)):
        raise ValueError(f"offset must be a number or have shape {shape}, not {offsets.shape}")
    return offsets.reshape(rows, width)


def is_n_jobs(value: Any) -> bool:
    return value is None or (isinstance(value, int | np.integer) and 0 < abs(int(value)) < 2**31)


def read_n_jobs(n_jobs: Any) -> int | None:
    if not is_n_jobs(n_jobs):
        raise ValueError(f"n_jobs must be a nonzero integer or None, not {n_jobs!r}")
    return n_jobs


def name_column(error: ValueError, names: NDArray[Any] | None) -> None:
    """Gives the core's error for a bad value scikit-learn's opening, and the column's name."""
    if found := re.fullmatch(r"X .* at row \d+, column (\d+)", str(error)):
        name = "" if names is None else f" ({names[int(found[1])]!r})"
        error.args = (f"Input {error}{name}",)


def check_names(names: NDArray[Any], fitted: NDArray[Any]) -> None:
    """Refuses columns other than those of the fit, in words that scikit-learn's checks expect."""
    given, known = names.tolist(), list(fitted)
    if given == known:
        return
    faults = {
        "Feature names unseen at fit time:": sorted(set(given) - set(known)),
        "Feature names seen at fit time, yet now missing:": sorted(set(known) - set(given)),
    }
    if not any(faults.values()):
        pairs = zip(given, known, strict=False)
        moved = [f"{name} stands where {other} was" for name, other in pairs if name != other]
        faults = {"Feature names must be in the same order as they were in fit.": moved or given}
    lines = ["The feature names should match those that were passed during fit."]
    for heading, items in faults.items():
        if items:
            lines += [heading, *(f"- {item}" for item in items[:5]), *["- ..."] * (len(items) > 5)]
    raise ValueError("\n".join(lines) + "\n")


def _not_a_matrix(shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"Expected 2D array, got {len(shape)}D array instead: X has shape {shape}. Reshape your "
        "data with X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row."
    )


def _sparse_parts(
    X: Any, names: NDArray[Any] | None, any_layout: bool
) -> tuple[Parts, NDArray[Any] | None, str]:
    shape, layout = X.shape, "rows"
    if len(shape) != 2:
        raise _not_a_matrix(shape)
    if X.format != "csr":
        layout = _LAYOUTS.get(X.format, "rows") if any_layout else "rows"
        if layout == "rows":
            X = checked_sparse(X).tocsr()
    indices, indptr = (X.col, X.row) if layout == "triplets" else (X.indices, X.indptr)
    indices, indptr = borrowable(indices, _POSITIONS), borrowable(indptr, _POSITIONS)
    return (shape[0], shape[1], borrowable(X.data, FLOATS), indices, indptr), names, layout


def checked_sparse(matrix: Any) -> Any:
    """A twin of `matrix` with checked positions: SciPy's conversions write wherever they point."""
    if matrix.format == "coo":
        return type(matrix)((matrix.data, (matrix.row, matrix.col)), shape=matrix.shape)
    if matrix.format in ("csr", "csc", "bsr"):
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("The indptr of a sparse matrix must not fall")
        matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        matrix.check_format(full_check=True)
    return matrix


def _column_names(labels: list[Any]) -> NDArray[Any] | None:
    textual = [isinstance(label, str) for label in labels]
    if not any(textual):
        return None
    if not all(textual):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            f"the column {labels[textual.index(False)]!r}. Use X.columns = X.columns.astype(str)."
        )
    return np.array(labels, dtype=object)


def _not_numeric(name: Any, cause: Any) -> ValueError:
    return ValueError(f"Column {name!r} of X is not numeric ({cause}). Encode it, or drop it.")


def _omits_zeros(dtype: Any) -> bool:
    sparse = is_instance(dtype, "pandas", "SparseDtype")
    return sparse and np.isscalar(dtype.fill_value) and dtype.fill_value == 0


def _from_pandas(frame: Any) -> Any:
    dtypes = set(frame.dtypes)
    if dtypes and all(map(_omits_zeros, dtypes)):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy(FLOATS[dtypes == {FLOATS[1]}])
    values = np.empty(frame.shape, order="F")
    for position, (name, column) in enumerate(frame.items()):
        if column.dtype.kind in "cmM":
            raise _not_numeric(name, column.dtype)
        try:
            values[:, position] = column.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise _not_numeric(name, error) from None
    return values


def _from_polars(frame: Any, order: str) -> NDArray[Any]:
    polars, dtypes = sys.modules["polars"], frame.dtypes
    kinds = set(map(type, dtypes))
    if kinds not in ({polars.Float32}, {polars.Float64}):
        for name, dtype in zip(frame.columns, dtypes, strict=True):
            if not dtype.is_numeric() and dtype not in (polars.Boolean, polars.Null):
                raise _not_numeric(name, dtype)
        frame = frame.cast(polars.Float64)
    return frame.to_numpy(order=order)


def _from_arrow(table: Any) -> NDArray[Any]:
    arrow, types = sys.modules["pyarrow"], table.schema.types
    narrow = set(types) == {arrow.float32()}
    wanted = arrow.float32() if narrow else arrow.float64()
    values = np.empty(table.shape, FLOATS[narrow], order="F")
    for position, (column, kind) in enumerate(zip(table.columns, types, strict=True)):
        try:
            values[:, position] = (
                column if kind == wanted else column.cast(wanted, safe=False)
            ).to_numpy()
        except (NotImplementedError, ValueError) as error:
            raise _not_numeric(table.column_names[position], error) from None
    return values
