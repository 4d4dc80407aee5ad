"""The `TextClassifier` estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from fastlogit._base import BaseLogistic
from fastlogit._explain import Explanation
from fastlogit._hashing import Hashing, documents, hasher_for
from fastlogit._logistic import LogisticRegression
from fastlogit._parameters import BOOLEAN, SHARED_RULES, check_parameters
from fastlogit._text_model import TextModel, hashed
from fastlogit.text._vectorizer import HashingVectorizer, sparse_matrix

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from fastlogit._archive import File
    from fastlogit._inputs import CoreRows


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Hashing, tf-idf weighting and logistic regression, as one estimator over strings.

    Parameters
    ----------
    classifier : one of fastlogit's estimators, default=LogisticRegression()
        It is cloned and fitted. Its `n_jobs` governs the hashing too.
    analyzer, ngram_range, n_features, lowercase, strip_accents, stop_words, binary
        As in `HashingVectorizer`, but no callables, since a model file holds no code.
    tfidf : bool, default=True
        Whether to weight each column by its smoothed inverse document frequency.
    sublinear_tf : bool, default=False
        Whether a count `c` becomes `1 + ln c`.
    norm : {"l2", "l1", None}, default="l2"
        How each row is scaled, last of all.

    Attributes
    ----------
    classifier_ : the fitted classifier, with `coef_`, `intercept_` and `report_`
    classes_ : array of shape (n_classes,)
    idf_ : array of shape (n_features,), or None without `tfidf`
    """

    classifier_: Any
    idf_: NDArray[np.float64] | None
    _hashing: Hashing

    def __init__(
        self,
        classifier: Any = None,
        *,
        analyzer: str = "word",
        ngram_range: tuple[int, int] = (1, 1),
        n_features: int = 2**20,
        lowercase: bool = True,
        strip_accents: str | None = None,
        stop_words: str | list[str] | None = None,
        binary: bool = False,
        tfidf: bool = True,
        sublinear_tf: bool = False,
        norm: str | None = "l2",
    ) -> None:
        self.classifier = classifier
        self.analyzer = analyzer
        self.ngram_range = ngram_range
        self.n_features = n_features
        self.lowercase = lowercase
        self.strip_accents = strip_accents
        self.stop_words = stop_words
        self.binary = binary
        self.tfidf = tfidf
        self.sublinear_tf = sublinear_tf
        self.norm = norm

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, **params: Any) -> Self:
        """Fits to a list, generator or column of texts. A failure leaves an earlier fit as it was.

        The weights and `params` go to the classifier's `fit`. The idf counts every text once.
        """
        classifier, hashing = self._new_classifier(), self._read_settings()
        hasher, idf = hasher_for(hashing), None
        if self.tfidf:
            rows, idf = hasher.fit_transform(documents(X), classifier.n_jobs)
        else:
            rows = hasher.transform(documents(X), n_jobs=classifier.n_jobs)
        matrix = sparse_matrix(*rows, hashing.n_features)
        classifier.fit(matrix, y, sample_weight=sample_weight, **params)
        self.__dict__ |= {"classifier_": classifier, "idf_": idf, "_hashing": hashing}
        return self

    def set_params(self, **params: Any) -> Self:
        """Sets parameters. Those such as `classifier__C` reach the default classifier too."""
        nested = any(name.startswith("classifier__") for name in params)
        if nested and params.get("classifier", self.classifier) is None:
            params["classifier"] = LogisticRegression()
        return super().set_params(**params)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy of `predict`."""
        rows = self._rows(X)
        return BaseLogistic.score(self.classifier_, rows, y, sample_weight)

    @property
    def classes_(self) -> NDArray[Any]:
        return self.classifier_.classes_

    def predict(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The class of each text, or for a multilabel model a matrix of 0 and 1."""
        rows = self._rows(X)
        return self.classifier_.predict(rows, offset)

    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The probability of each class or label, in the order of `classes_`."""
        rows = self._rows(X)
        return self.classifier_.predict_proba(rows, offset)

    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The logarithms of the probabilities."""
        rows = self._rows(X)
        return self.classifier_.predict_log_proba(rows, offset)

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The scores: for two classes, one to a text."""
        rows = self._rows(X)
        return self.classifier_.decision_function(rows, offset)

    def explain(self, text: str, label: Any = None, top: int | None = 10) -> Explanation:
        """The terms that moved one text's score most. See `TextModel.explain`."""
        return self._as_model(copy=False).explain(text, label, top)

    def to_model(self) -> TextModel:
        """An immutable copy of the fitted model, for serving."""
        return self._as_model(copy=True)

    def save(self, file: File) -> None:
        """Writes the settings, the idf and the coefficients as one file for `fastlogit.load`."""
        self._as_model(copy=False).save(file)

    def to_sklearn(self) -> Any:
        """A fitted pipeline of scikit-learn's own classes that predicts the same."""
        return self._as_model(copy=False).to_sklearn()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        return tags

    def _new_classifier(self) -> Any:
        if self.classifier is None:
            return LogisticRegression()
        if not isinstance(self.classifier, BaseLogistic):
            library = type(self.classifier).__module__.partition(".")[0]
            raise ValueError(
                "classifier must be an estimator of fastlogit's, such as "
                f"fastlogit.LogisticRegression(), not {self.classifier!r} from {library}"
            )
        check_parameters(self.classifier, {"n_jobs": SHARED_RULES["n_jobs"]})
        return clone(self.classifier)

    def _read_settings(self) -> Hashing:
        check_parameters(self, {"tfidf": BOOLEAN, "sublinear_tf": BOOLEAN})
        shared = self.get_params(deep=False)
        del shared["classifier"], shared["tfidf"], shared["sublinear_tf"]
        for name, value in shared.items():
            if callable(value):
                raise ValueError(
                    f"{name} is a callable, which a model file cannot hold. Prepare the texts "
                    "beforehand, or use a Pipeline with fastlogit.text.HashingVectorizer."
                )
        vectorizer = HashingVectorizer(**shared, alternate_sign=False).fit([])
        settings = vectorizer._native_settings(np.dtype(np.float64))
        hasher_for(settings)
        shortest, longest = settings.ngram_range
        # NumPy's scalars have no JSON form.
        return settings._replace(
            ngram_range=(int(shortest), int(longest)),
            n_features=int(settings.n_features),
            sublinear_tf=bool(self.sublinear_tf),
        )

    def _check_fitted(self) -> None:
        if "classifier_" not in vars(self):
            check_is_fitted(self)

    def _rows(self, texts: Any) -> CoreRows:
        self._check_fitted()
        return hashed(texts, self._hashing, self.idf_, self.classifier_.n_jobs)

    def _as_model(self, copy: bool) -> TextModel:
        self._check_fitted()
        idf = self.idf_.copy() if copy and self.idf_ is not None else self.idf_
        return TextModel(self.classifier_._as_model(copy), self._hashing, idf)
