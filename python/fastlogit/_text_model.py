"""`TextModel`: hashing settings, idf and coefficients as one model, which needs only NumPy."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlogit._explain import Explanation, check_top, position_of, score_of
from fastlogit._hashing import Hashing, documents, hasher_for
from fastlogit._inputs import FLOATS, CoreRows, borrowable
from fastlogit._model import Model

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from fastlogit._archive import Arrays, Header

# The settings in a file. Those that are not here always have their defaults in a text model.
_SAVED = (
    *("analyzer", "ngram_range", "n_features", "lowercase", "strip_accents", "stop_words"),
    *("binary", "norm", "sublinear_tf"),
)
# Only up to this width is the idf stored compactly, which bounds what a tiny file can ask for.
_WIDEST_COMPACT = 2**24


class TextModel(Model):
    """An immutable `Model` whose predictions take strings.

    It comes from `fastlogit.load` or `TextClassifier.to_model`, and shares the arrays of `linear`.
    """

    hashing: Hashing
    idf_: NDArray[np.float64] | None

    def __init__(self, linear: Model, hashing: Hashing, idf: NDArray[Any] | None) -> None:
        hasher_for(hashing)
        if linear.n_features_in_ != hashing.n_features:
            raise ValueError(
                f"coef_ has {linear.n_features_in_} columns, but texts get {hashing.n_features}"
            )
        if idf is not None:
            idf = borrowable(idf, FLOATS[:1]).view()
            if idf.shape != (hashing.n_features,):
                raise ValueError(f"idf_ has the shape {idf.shape}, not ({hashing.n_features},)")
        self.__setstate__(linear.__getstate__() | {"hashing": hashing, "idf_": idf})

    def explain(self, text: str, label: Any = None, top: int | None = 10) -> Explanation:
        """The `top` terms that moved the score of `label` most, for it or against it.

        By default `label` is the predicted class, or a multilabel model's highest-scoring label.
        Terms that share a column share its part by their counts. An offset is left out.
        """
        if not isinstance(text, str | bytes):
            raise ValueError(f"explain takes one text, not a {type(text).__name__}")
        check_top(top)
        position = position_of(self, [text], label)
        row, sign = score_of(position, len(self.coef_))
        hasher = hasher_for(self.hashing)
        values, columns, _ = hasher.transform([text], self.idf_)
        parts = sign * values * self.coef_[row, columns] + 0.0  # Adding 0 turns -0.0 into 0.0.
        part_of = dict(zip(columns.tolist(), parts.tolist(), strict=True))
        terms = hasher.terms(text)
        totals: Counter[int] = Counter()
        for column, count in terms.values():
            totals[column] += count
        shares = [
            (term, part_of[column] * n / totals[column]) for term, (column, n) in terms.items()
        ]
        shares.sort(key=lambda share: (-abs(share[1]), share[0]))
        intercept = sign * float(self.intercept_[row])
        score = intercept + float(parts.sum())
        return Explanation(self.classes_.tolist()[position], score, intercept, shares[:top])

    def to_sklearn(self) -> Any:
        """A fitted pipeline of scikit-learn's own classes that predicts the same."""
        from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
        from sklearn.pipeline import make_pipeline

        settings = self._settings()
        weights = {name: settings.pop(name) for name in ("norm", "sublinear_tf")}
        counts = HashingVectorizer(**settings, norm=None, alternate_sign=False)
        tfidf = TfidfTransformer(**weights, use_idf=self.idf_ is not None)
        tfidf.n_features_in_ = self.n_features_in_
        if self.idf_ is not None:
            tfidf.idf_ = self.idf_.copy()
        return make_pipeline(counts, tfidf, super().to_sklearn())

    def _evaluate(self, X: Any, offset: ArrayLike | None, output: str) -> NDArray[Any]:
        return super()._evaluate(hashed(X, self.hashing, self.idf_, self.n_jobs), offset, output)

    def _settings(self) -> dict[str, Any]:
        settings = {name: getattr(self.hashing, name) for name in _SAVED}
        words = self.hashing.stop_words
        return settings | {"stop_words": None if words is None else sorted(words)}

    def _contents(self) -> tuple[Header, Arrays]:
        header, arrays = super()._contents()
        text = self._settings() | {"tfidf": self.idf_ is not None}
        if self.idf_ is not None:
            arrays |= _packed(_finite(self.idf_))
        return header | {"kind": "text", "text": text}, arrays

    @classmethod
    def _from_contents(cls, header: Header, arrays: Arrays, n_jobs: int | None) -> TextModel:
        settings = {name: header["text"][name] for name in _SAVED}
        settings["ngram_range"] = tuple(settings["ngram_range"])
        if settings["stop_words"] is not None:
            settings["stop_words"] = frozenset(settings["stop_words"])
        linear = Model._from_contents(header, arrays, n_jobs)
        idf = _finite(_unpacked(arrays, linear.n_features_in_)) if header["text"]["tfidf"] else None
        return cls(linear, Hashing(**settings), idf)


def hashed(texts: Any, hashing: Hashing, idf: Any, n_jobs: int | None) -> CoreRows:
    values, columns, starts = hasher_for(hashing).transform(documents(texts), idf, False, n_jobs)
    return CoreRows((len(starts) - 1, hashing.n_features, values, columns, starts))


def _finite(idf: NDArray[Any]) -> NDArray[Any]:
    if idf.dtype.kind != "f" or not np.isfinite(idf).all():
        raise ValueError("The model's idf_ must be finite floats")
    return idf


def _packed(idf: NDArray[Any]) -> Arrays:
    """Columns that no training text used all have the largest idf, so that is stored once."""
    unused = idf.max(keepdims=True)
    positions = np.flatnonzero(idf != unused).astype(np.uint32)
    if len(idf) > _WIDEST_COMPACT or len(positions) * 12 >= idf.nbytes:
        return {"idf": idf}
    return {"idf_unused": unused, "idf_positions": positions, "idf_values": idf[positions]}


def _unpacked(arrays: Arrays, columns: int) -> NDArray[Any]:
    if "idf" in arrays:
        return arrays["idf"]
    positions, values = arrays["idf_positions"], arrays["idf_values"]
    if columns > _WIDEST_COMPACT or positions.dtype.kind != "u" or positions.shape != values.shape:
        raise ValueError("its idf does not match its columns")
    idf = np.full(columns, arrays["idf_unused"].item())
    idf[positions] = values
    return idf
