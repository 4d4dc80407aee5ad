"""Sample weights, class weights, and the shift that undoes them. All but the first function work
on per-class totals, so that they serve data in any number of pieces."""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlogit._inputs import is_instance, read_floats

Floats = NDArray[np.float64]


def read_sample_weight(sample_weight: Any, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = read_floats(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows")
    if weights.min() < 0:
        row = (weights < 0).argmax()
        raise ValueError(f"sample_weight must not be negative, but is {weights[row]} at row {row}")
    return weights


def balancing_factors(totals: Floats) -> Floats:
    """The class weights that give each class that is present the same total."""
    present = totals > 0
    share = totals.sum() / max(present.sum(), 1)
    return np.divide(share, totals, out=np.ones(len(totals)), where=present)


def listed_factors(class_weight: Mapping[Any, float], classes: NDArray[Any]) -> Floats:
    """A `class_weight` dictionary in the order of `classes`."""
    labels = classes.tolist()
    # For the label "1", recent releases of scikit-learn want the key 1.
    digits = {str(key): key for key in class_weight if isinstance(key, int | np.integer)}
    labels = [label if label in class_weight else digits.get(label, label) for label in labels]
    unlisted = [label for label in labels if label not in class_weight]
    # A key too many is normal in a fold that lacks a class. With a class left over, it is a typo.
    if unlisted and len(labels) - len(unlisted) != len(class_weight):
        raise ValueError(
            f"The classes, {unlisted}, are not in class_weight, which has {list(class_weight)}"
        )
    factors = read_floats([class_weight.get(label, 1.0) for label in labels], "class_weight")
    if factors.min() < 0:
        raise ValueError(f"class_weight must not be negative, but is {class_weight}")
    return factors


def check_totals(totals: Floats, classes: NDArray[Any]) -> None:
    """Refuses classes that were given no weight, whose intercepts would be minus infinity."""
    if not totals.any():
        raise ValueError("The weights are zero for every row; at least two classes need weight")
    if not totals.all() and not _within_bagging():
        raise ValueError(
            f"The class {classes.tolist()[totals.argmin()]!r} has a total weight of zero. Give it "
            "weight through sample_weight and class_weight, or drop its rows."
        )


def _within_bagging() -> bool:
    """`BaggingClassifier` passes a sample as weights, and nothing but the stack tells them from
    the user's. A sample may miss a rare class, which the core then drives to no probability."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(frame.f_globals.get("__name__") == "sklearn.ensemble._bagging" for frame in frames)


def read_base_rates(rates: Any, classes: NDArray[Any], multilabel: bool) -> Floats | None:
    """The known rate of each class or label, or None if `restore_priors` is a boolean."""
    if isinstance(rates, bool | np.bool_):
        return None
    if isinstance(rates, Mapping) or is_instance(rates, "pandas", "Series"):
        if lacking := [label for label in classes.tolist() if label not in rates]:
            raise ValueError(f"restore_priors has no base rate for the classes {lacking}")
        rates = [rates[label] for label in classes.tolist()]
    values = read_floats(rates, "restore_priors")
    if values.ndim == 0 and len(classes) == 2 and not multilabel:
        values = np.array([1 - values, values])
    if (
        values.shape != classes.shape
        or not ((values > 0) & (values < 1)).all()
        or not (multilabel or abs(values.sum() - 1) < 1e-3)
    ):
        each = "label" if multilabel else "class, summing to 1"
        raise ValueError(
            f"restore_priors needs a base rate between 0 and 1 for each {each}, not {rates!r}"
        )
    return values


def prior_shift(totals: Floats, rates: Floats | None) -> Floats:
    """What to add to the intercepts so that probabilities follow the true base rates.

    `totals` is (problems, 2, classes): each problem's class totals before and after class weights.
    Known `rates` replace the former. A problem that has not yet seen every class is not shifted.
    """
    true, fitted = totals[:, 0], totals[:, 1]
    if rates is not None:
        true = rates[None] if len(totals) == 1 else np.column_stack([1 - rates, rates])
    complete = (fitted > 0).all(axis=1, keepdims=True)
    logs = np.log(np.divide(true, fitted, out=np.ones_like(fitted), where=complete))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs[0] - logs[0].mean()
