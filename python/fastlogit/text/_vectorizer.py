"""scikit-learn's HashingVectorizer, computed by the core."""

from contextlib import suppress
from copy import copy
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
from sklearn.feature_extraction import text
from sklearn.preprocessing import normalize

from fastlogit._base import csr_class
from fastlogit._hashing import Hashing, Unsupported, documents, hasher_for, require_text

_DEFAULT_PATTERN = text.HashingVectorizer().token_pattern
_PARENTS = frozenset(text.HashingVectorizer.__mro__)
# The methods through which a subclass, such as one that stems, changes the terms.
_HOOKS = frozenset(
    {
        *("build_analyzer", "build_preprocessor", "build_tokenizer", "_get_hasher"),
        *("_word_ngrams", "_char_ngrams", "_char_wb_ngrams", "_white_spaces", "decode"),
    }
)


def _overrides_hooks(vectorizer: Any) -> bool:
    ancestors = type(vectorizer).__mro__
    owners = (vectorizer, *(cls for cls in ancestors if cls not in _PARENTS))
    return not all(_HOOKS.isdisjoint(vars(owner)) for owner in owners)


@lru_cache(maxsize=256)
def _blank(container: type, shape: tuple[int, int]) -> Any:
    return container(shape)


def sparse_matrix(values: Any, columns: Any, starts: Any, width: int) -> Any:
    container, shape = csr_class(), (len(starts) - 1, width)
    if shape[0] <= 64 and starts.dtype == columns.dtype:
        # The constructor's checks would take longer than hashing a few texts does.
        matrix = copy(_blank(container, shape))
        matrix.data, matrix.indices, matrix.indptr = values, columns, starts
    else:
        matrix = container((values, columns, starts), shape=shape)
    matrix.has_canonical_format = True
    return matrix


class HashingVectorizer(text.HashingVectorizer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns documents into a sparse matrix of hashed n-grams, on all allowed cores.

    The parameters and the matrix are those of
    `sklearn.feature_extraction.text.HashingVectorizer`. Callables, another `token_pattern` and
    subclasses that override a step of the analysis run in that class, at its speed.
    """

    def transform(self, X: Any) -> Any:
        """One row for each string or bytes object of a list, a generator or a column."""
        X = documents(X)
        dtype = np.dtype(self.dtype)
        hasher = None
        with suppress(Unsupported):
            hasher = hasher_for(self._native_settings(dtype))
        if hasher is None:
            # A callable may well take documents that are not text.
            raw = self.input == "content" and not (self.preprocessor or callable(self.analyzer))
            checked = raw and not _overrides_hooks(self)
            return super().transform(map(require_text, X, count()) if checked else X)

        if self.input != "content":
            X = map(self.decode, X)
        values, columns, starts = hasher.transform(X, None, dtype == np.float32)
        if len(starts) == 1:
            raise ValueError("Cannot vectorize empty sequence.")
        if dtype.kind != "f":
            values = values.astype(np.int64).astype(dtype, copy=False)
        matrix = sparse_matrix(values, columns, starts, self.n_features)
        if dtype.kind != "f" and self.norm is not None:
            return normalize(matrix, norm=self.norm, copy=False)
        return matrix

    def _native_settings(self, dtype: np.dtype[Any]) -> Hashing:
        words = self.analyzer == "word"
        if (
            self.preprocessor is not None
            or callable(self.analyzer)
            or callable(self.strip_accents)
            or (words and (self.tokenizer is not None or self.token_pattern != _DEFAULT_PATTERN))
            or self.norm not in (None, "l1", "l2")
            or not (dtype.char in "fd" or dtype.kind in ("ib" if self.alternate_sign else "ibu"))
            or not dtype.isnative
            or _overrides_hooks(self)
        ):
            raise Unsupported
        stop_words = self.get_stop_words() if words else None
        if stop_words is not None and id(self.stop_words) != vars(self).get("_stop_words_id"):
            self.build_analyzer()  # Warns, once for each list, of words that no token can match.
        return Hashing(
            analyzer=self.analyzer,
            ngram_range=tuple(self.ngram_range),
            n_features=self.n_features,
            lowercase=bool(self.lowercase),
            strip_accents=self.strip_accents or None,
            stop_words=None if stop_words is None else frozenset(stop_words),
            # Booleans add up by "or", so signs do not cancel.
            binary=bool(self.binary) or dtype.kind == "b",
            # Integers may wrap around before they are normalised.
            norm=self.norm if dtype.kind == "f" else None,
            alternate_sign=bool(self.alternate_sign),
            encoding=self.encoding,
            decode_error=self.decode_error,
        )
