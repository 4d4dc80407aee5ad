"""Reading files in the svmlight (LIBSVM) format."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from importlib import import_module
from numbers import Integral
from typing import IO, Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from fastlogit._fastlogit import SvmlightReader
from fastlogit._inputs import read_n_jobs

_File: TypeAlias = str | os.PathLike[str] | IO[bytes]
# The core unpacks gzip itself, faster than Python's zlib.
_DECOMPRESSORS = {".bz2": "bz2", ".xz": "lzma", ".lzma": "lzma"}


def load_svmlight(
    files: _File | Sequence[_File],
    *,
    n_features: int | None = None,
    dtype: DTypeLike = np.float64,
    multilabel: bool = False,
    zero_based: bool = True,
    query_id: bool = False,
    batch_size: int | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Reads lines of `label [qid:number] index:value ... [# comment]`, in parallel.

    Parameters
    ----------
    files : path, binary file, or a list of them
        A path that ends in .gz, .bz2, .xz or .lzma is decompressed.
    n_features : int, optional
        The number of columns. By default, enough for the largest index in any of the files.
    dtype : float64 or float32
    multilabel : bool
        Whether rows have any number of labels, with commas between them.
    zero_based : bool
        True puts index `i` in column `i`, and False in column `i - 1`. It is never guessed.
    query_id : bool
        Whether to return each row's `qid` too.
    batch_size : int, optional
        Read lazily, this many rows at a time, from one file after another. Needs `n_features`.
    n_jobs : int, optional
        The number of threads. By default, all allowed cores.

    Returns
    -------
    `(X, y)`, or `(X, y, qid)`: a `csr_array`, the labels as floats (for multilabel files, a list
    of tuples) and the int64 ids. For a list of files, a list of these with the same columns. With
    `batch_size`, an iterator over them.
    """
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    if zero_based not in (True, False):
        raise ValueError(
            f"zero_based must be True or False, not {zero_based!r}: "
            "a guess could shift the columns of one file against another's"
        )
    for name, value in (("n_features", n_features), ("batch_size", batch_size)):
        if value is not None and not (isinstance(value, Integral) and 1 <= value < 2**63):
            raise ValueError(f"{name} must be a positive integer, not {value!r}")
    n_jobs = read_n_jobs(n_jobs)
    if batch_size is not None and n_features is None:
        raise ValueError("batch_size needs n_features, so that every batch has the same columns")

    reader = partial(
        SvmlightReader,
        single=np.dtype(dtype) == np.float32,
        zero_based=bool(zero_based),
        n_features=n_features,
        multilabel=bool(multilabel),
        query_id=bool(query_id),
    )
    single = isinstance(files, str | bytes | os.PathLike) or hasattr(files, "read")
    sources: list[Any] = [files] if single else list(files)  # type: ignore[arg-type]
    if not sources:
        raise ValueError("the list of files is empty")
    tables = (table for file in sources for table in _tables(file, reader, batch_size, n_jobs))
    fields = 3 if query_id else 2
    if batch_size is not None:
        return (b[:fields] for table in tables for b in _batches(table, batch_size, n_features))

    whole = list(tables)
    width = n_features or max(1, *(width for _, width, _, _ in whole))
    results = [(_matrix(parts, width), y, qid)[:fields] for parts, _, y, qid in whole]
    return results[0] if single else results


def _tables(
    file: Any, reader: Callable[..., SvmlightReader], batch_size: int | None, n_jobs: int | None
) -> Iterator[Any]:
    """The whole file as one table, or as tables of a few batches each."""
    opened: AbstractContextManager[Any]
    if hasattr(file, "read"):
        name, suffix, opened = str(getattr(file, "name", "the file")), "", nullcontext(file)
    else:
        name = os.fsdecode(file)
        suffix = os.path.splitext(name)[1].lower()
        opened = closing(_Unpacked(name, suffix)) if suffix in _DECOMPRESSORS else open(name, "rb")  # noqa: SIM115
    with opened as stream:
        printable = name.encode("utf-8", "backslashreplace").decode()
        source = reader(stream, printable, gzip=suffix == ".gz")
        if batch_size is None:
            yield source.read(None, n_jobs)
            return
        while len((table := source.read(batch_size, n_jobs))[2]):
            yield table


class _Unpacked:
    """A compressed file whose faults are reported like those of its text."""

    def __init__(self, name: str, suffix: str) -> None:
        library = import_module(_DECOMPRESSORS[suffix])
        self._name, self._stream = name, library.open(name)
        self._faults = (EOFError, OSError, getattr(library, "LZMAError", OSError))
        self.close = self._stream.close

    def read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except self._faults as error:
            raise ValueError(f"{self._name} cannot be unpacked: {error}") from error


def _matrix(parts: tuple[Any, Any, Any], width: Any) -> Any:
    matrix = sp.csr_array(parts, shape=(len(parts[2]) - 1, width))
    matrix.has_canonical_format = True
    return matrix


def _batches(table: Any, batch_size: int, width: int | None) -> Iterator[tuple[Any, Any, Any]]:
    (values, columns, starts), _, y, qid = table
    for first in range(0, len(y), batch_size):
        rows, bounds = slice(first, first + batch_size), starts[first : first + batch_size + 1]
        entries = slice(bounds[0], bounds[-1])
        X = _matrix((values[entries], columns[entries], bounds - bounds[0]), width)
        yield X, y[rows], qid[rows]
