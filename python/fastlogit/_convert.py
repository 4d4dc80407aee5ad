"""Carrying a model to and from scikit-learn. What would predict differently is refused."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_is_fitted

from fastlogit._base import BaseLogistic
from fastlogit._model import Model


def to_sklearn(model: Model) -> Any:
    if model.needs_offset:
        raise ValueError("scikit-learn has no estimator for a model that was fitted with an offset")
    if len(model.coef_) > 1 and model.link != "multinomial":
        return _one_vs_rest(model)
    estimator = _logistic(model, slice(None), model.classes_)
    if model.threshold is None:
        return estimator
    wrapper = FixedThresholdClassifier(
        estimator, threshold=model.threshold, response_method="predict_proba"
    )
    wrapper.estimator_ = estimator
    return _with_columns(wrapper, model)


def _logistic(model: Model, rows: slice, classes: Any) -> LogisticRegression:
    estimator = LogisticRegression()
    estimator.coef_ = model.coef_[rows].copy(order="K")
    estimator.intercept_ = model.intercept_[rows].copy()
    estimator.classes_ = np.array(classes)
    estimator.n_iter_ = np.array([model.report_.iterations if model.report_ else 0], np.int32)
    return _with_columns(estimator, model)


def _one_vs_rest(model: Model) -> OneVsRestClassifier:
    if model.threshold is not None:
        raise ValueError("scikit-learn has no estimator for a multilabel model with a threshold")
    width = len(model.coef_)
    wrapper = OneVsRestClassifier(LogisticRegression())
    wrapper.estimators_ = [_logistic(model, slice(k, k + 1), [0, 1]) for k in range(width)]
    wrapper.classes_ = model.classes_.copy()
    targets = np.eye(2, width, dtype=int) if model.link == "multilabel" else model.classes_
    wrapper.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(targets)
    return _with_columns(wrapper, model)


def _with_columns(estimator: Any, model: Model) -> Any:
    estimator.n_features_in_ = model.n_features_in_
    if hasattr(model, "feature_names_in_"):
        estimator.feature_names_in_ = model.feature_names_in_.copy()
    return estimator


def from_sklearn(estimator: Any) -> Model:
    if isinstance(estimator, BaseLogistic):
        return estimator.to_model()
    # Types are matched exactly, since a subclass may predict in any way.
    kind = type(estimator)
    if kind is FrozenEstimator:
        return from_sklearn(estimator.estimator)
    if kind in (FixedThresholdClassifier, TunedThresholdClassifierCV):
        return _from_thresholded(estimator)
    if kind is OneVsRestClassifier:
        return _from_one_vs_rest(estimator)
    if kind in (LogisticRegression, LogisticRegressionCV):
        # Before version 1.8, these could be one-vs-rest.
        choice = getattr(estimator, "multi_class", "multinomial")
        is_ovr = choice == "ovr" or (choice != "multinomial" and estimator.solver == "liblinear")
        check_is_fitted(estimator)
        if (
            getattr(estimator, "multi_class", None) == "multinomial"
            and len(estimator.classes_) == 2
        ):
            raise ValueError("A two-class model with multi_class='multinomial' cannot be converted")
    elif kind is SGDClassifier and estimator.loss == "log_loss":
        is_ovr = True
        check_is_fitted(estimator)
    else:
        raise ValueError(
            f"A {kind.__name__} cannot be converted. These can: LogisticRegression, "
            "LogisticRegressionCV and SGDClassifier(loss='log_loss'), alone or inside "
            "OneVsRestClassifier, FixedThresholdClassifier or TunedThresholdClassifierCV."
        )
    return _model_of(
        estimator, estimator.coef_, estimator.intercept_, "ovr" if is_ovr else "multinomial"
    )


def _model_of(source: Any, coef: Any, intercept: Any, link: str, threshold: Any = None) -> Model:
    names = getattr(source, "feature_names_in_", None)
    return Model(
        coef, intercept, source.classes_, link=link, feature_names=names, threshold=threshold
    )


def _from_thresholded(wrapper: Any) -> Model:
    if type(wrapper) is TunedThresholdClassifierCV:
        check_is_fitted(wrapper, "estimator_")
        threshold = wrapper.best_threshold_
        # The positive class of a tuned threshold is its scorer's, which has no public name.
        positive = wrapper._curve_scorer._get_pos_label()
    else:
        threshold = 0.5 if wrapper.threshold == "auto" else wrapper.threshold
        positive = wrapper.pos_label
    model = from_sklearn(getattr(wrapper, "estimator_", wrapper.estimator))
    _refuse_offset(model)
    if wrapper.response_method == "decision_function":
        raise ValueError("Only a threshold on predict_proba can be converted")
    if positive is not None and positive != model.classes_[-1]:
        raise ValueError(
            f"Only a threshold for the second class can be converted, not {positive!r}"
        )
    return _model_of(model, model.coef_, model.intercept_, model.link, threshold)


def _from_one_vs_rest(wrapper: OneVsRestClassifier) -> Model:
    check_is_fitted(wrapper)
    if not all(hasattr(part, "coef_") for part in wrapper.estimators_):
        raise ValueError(
            "This OneVsRestClassifier cannot be converted: not every label has a linear model, "
            "which also happens when a label was the same in every row."
        )
    parts = [from_sklearn(part) for part in wrapper.estimators_]
    for part in parts:
        _refuse_offset(part)
    coef = np.concatenate([part.coef_ for part in parts])
    intercept = np.concatenate([part.intercept_ for part in parts])
    return _model_of(wrapper, coef, intercept, "multilabel" if wrapper.multilabel_ else "ovr")


def _refuse_offset(model: Model) -> None:
    if model.needs_offset:
        raise ValueError("A wrapped model that was fitted with an offset cannot be converted")
