"""An earlier model as the starting point of a fit."""

from __future__ import annotations

import numpy as np

from fastlogit._base import BaseLogistic
from fastlogit._data import Schema
from fastlogit._inputs import check_names
from fastlogit._predictor import score_count
from fastlogit._weights import Floats


def starting_table(estimator: BaseLogistic, schema: Schema) -> Floats:
    """The estimator's coefficients as a (columns + 1, width) table for the classes of `schema`."""
    coef, intercept = estimator._dense_coefficients()
    _check_same_columns(estimator, coef.shape[1], schema)
    table = np.empty((schema.columns + 1, len(coef)))
    table[:-1] = coef.T
    table[-1] = intercept - estimator._prior_shift if estimator.fit_intercept else 0.0
    if not np.isfinite(table).all():
        raise ValueError("warm_start cannot begin from coefficients that hold NaN or infinity")
    classes = np.asarray(getattr(estimator, "classes_", schema.classes))
    if len(coef) == schema.width and classes.tolist() == schema.classes.tolist():
        return table
    if len(coef) != score_count(classes, estimator._link):
        raise ValueError(f"warm_start found {len(coef)} rows in coef_, for the classes {classes}")
    if len(coef) == 1:
        # The same model with a score for each class.
        table = table * ([-1.0, 1.0] if schema.is_split else [-0.5, 0.5])
    places = {label: place for place, label in enumerate(classes.tolist())}
    start = np.zeros((len(table), len(schema.classes)))
    for place, label in enumerate(schema.classes.tolist()):
        if label in places:
            start[:, place] = table[:, places[label]]
    return start[:, 1:] - start[:, :1] if schema.width == 1 else start


def _check_same_columns(estimator: BaseLogistic, columns: int, schema: Schema) -> None:
    cure = "Set warm_start=False to start afresh."
    if columns != schema.columns:
        raise ValueError(
            f"warm_start needs the columns of the earlier fit, but X has {schema.columns} features "
            f"where it had {columns}. {cure}"
        )
    if schema.names is not None and hasattr(estimator, "feature_names_in_"):
        try:
            check_names(schema.names, estimator.feature_names_in_)
        except ValueError as error:
            message = f"warm_start needs the columns of the earlier fit. {error}{cure}"
            raise ValueError(message) from None
