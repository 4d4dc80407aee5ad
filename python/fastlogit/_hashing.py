"""Text to sparse rows, without scikit-learn, so that a saved text model can use it too."""

import re
import reprlib
import sys
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastlogit._fastlogit import Alphabet, Hasher

# What each analyzer splits at. These characters are folded to spaces.
_SEPARATORS = {"word": r"\W", "char": " ", "char_wb": r"\s"}
_ROWS_PER_SLICE = 4096


class Hashing(NamedTuple):
    """All that decides a document's row, named as in scikit-learn."""

    analyzer: str
    ngram_range: tuple[int, int]
    n_features: int
    lowercase: bool
    strip_accents: str | None
    stop_words: frozenset[str] | None
    binary: bool
    norm: str | None
    alternate_sign: bool = False
    sublinear_tf: bool = False
    encoding: str = "utf-8"
    decode_error: str = "strict"


class Unsupported(ValueError):
    """The core does not implement these settings."""


def _check(settings: Hashing) -> None:
    shortest, longest = settings.ngram_range
    holds = {
        "analyzer": settings.analyzer in _SEPARATORS,
        "strip_accents": settings.strip_accents in (None, "ascii", "unicode"),
        "norm": settings.norm in (None, "l1", "l2"),
        "ngram_range": all(isinstance(n, Integral) for n in settings.ngram_range)
        and 1 <= shortest <= longest < sys.maxsize,
        "n_features": isinstance(settings.n_features, Integral) and 0 < settings.n_features < 2**31,
        "stop_words": all(isinstance(word, str) for word in settings.stop_words or ()),
    }
    for name, valid in holds.items():
        if not valid:
            raise Unsupported(f"{name} cannot be {reprlib.repr(getattr(settings, name))}")


@lru_cache(maxsize=64)
def hasher_for(settings: Hashing) -> Hasher:
    _check(settings)
    return Hasher(
        _alphabet(settings.analyzer, settings.lowercase, settings.strip_accents),
        ngram_range=settings.ngram_range,
        n_features=settings.n_features,
        alternate_sign=settings.alternate_sign,
        stop_words=list(settings.stop_words or ()),
        binary=settings.binary,
        sublinear_tf=settings.sublinear_tf,
        norm=settings.norm,
        encoding=settings.encoding,
        as_text=partial(as_text, encoding=settings.encoding, errors=settings.decode_error),
    )


@cache
def _alphabet(analyzer: str, lowercase: bool, strip_accents: str | None) -> Alphabet:
    separator = re.compile(_SEPARATORS[analyzer])

    def describe(character: str) -> tuple[bytes, bool, bool, bool]:
        folded = character.lower() if lowercase else character
        if strip_accents is not None:
            # Normalising reorders only combining marks, which go, so it needs no context.
            parts = unicodedata.normalize("NFKD", folded)
            if strip_accents == "ascii":
                folded = "".join(filter(str.isascii, parts))
            else:
                folded = "".join(part for part in parts if not unicodedata.combining(part))
        # Python shows these two properties only through the way that it lowers a sigma.
        cased, ignorable = (
            f"{before}{character}\N{GREEK CAPITAL LETTER SIGMA}".lower()[-1] == "ς"
            for before in ("", "a")
        )
        encoded = separator.sub(" ", folded).encode("utf-8", "surrogatepass")
        return encoded, character.isspace(), cased, ignorable

    return Alphabet(
        analyzer, lowercase, lambda start, stop: [describe(chr(c)) for c in range(start, stop)]
    )


def require_text(document: Any, row: int) -> Any:
    """The document, if it is a string or bytes."""
    if isinstance(document, str | bytes):
        return document
    missing = (
        document is None
        or (isinstance(document, float | np.floating) and np.isnan(document))
        or type(document).__name__ in ("NAType", "NaTType", "MaskedConstant")
    )
    if missing:
        raise ValueError(
            f"the document in row {row} is missing ({document}); drop it, or fill it with ''"
        )
    raise ValueError(f"the document in row {row} is of type {type(document).__name__}, not text")


def as_text(document: Any, row: int, *, encoding: str, errors: str) -> str:
    if isinstance(require_text(document, row), str):
        return document
    try:
        return document.decode(encoding, errors)
    except UnicodeDecodeError as error:
        error.reason += f", in the document in row {row}"
        raise


def documents(texts: Any) -> Iterable[Any]:
    """The items of a container. Columns are converted in slices, far faster than item by item."""
    if type(texts) is list:
        return texts
    if isinstance(texts, str | bytes):
        raise ValueError(
            "Iterable over raw text documents expected, string object received. "
            "For one document, pass [text]."
        )
    shape = getattr(texts, "shape", None)
    if shape is not None and len(shape) != 1:
        raise ValueError(
            f"expected one column of documents, not a {type(texts).__name__} of shape {shape}"
        )
    library = type(texts).__module__.partition(".")[0]
    if library == "pandas":
        column = getattr(texts, "array", texts)
        convert = partial(np.asarray, dtype=object)
    elif library == "polars" and shape is not None:
        column, convert = texts, type(texts).to_list
    elif library == "pyarrow":
        column, convert = texts, type(texts).to_pylist
    elif type(texts) is np.ndarray:
        column, convert = texts, partial(np.asarray, dtype=object)
    else:
        return texts
    starts = range(0, len(column), _ROWS_PER_SLICE)
    return chain.from_iterable(convert(column[start : start + _ROWS_PER_SLICE]) for start in starts)
