"""`choose_threshold`: where to cut probabilities into decisions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlogit._inputs import read_floats
from fastlogit._labels import read_labels
from fastlogit._parameters import is_real
from fastlogit._weights import Floats, read_sample_weight

# From the true and false positives at each cut, and all positives, to the position of the best.
_Goal = Callable[[Floats, Floats, float], int]
# Sums of weights are rounded, and a rate that is exactly the least asked for must pass.
_SLACK = 1 - 1e-12


def choose_threshold(
    y: Any,
    proba: ArrayLike,
    *,
    cost_fp: float | None = None,
    cost_fn: float | None = None,
    beta: float | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """The `threshold` that does best on these rows, which the model should not have been fitted to.

    `proba` is the result of `predict_proba`, or its second column. The second class is the positive
    one. A multilabel `y` gets an array, with a threshold for each label. Give one goal, or none
    for the best F1:

    cost_fp, cost_fn
        The least total cost of false positives and false negatives. One that is left out is 1.
    beta
        The best F-beta, in which recall counts `beta` times as much as precision.
    min_precision
        The most recall at this precision or better.
    min_recall
        The best precision at this recall or better.

    The threshold lies halfway between two of the probabilities, so that rounding moves no row.
    """
    goal = _read_goal(cost_fp, cost_fn, beta, min_precision, min_recall)
    labels, chances = read_labels(y), read_floats(proba, "proba")
    weights = read_sample_weight(sample_weight, labels.rows)
    if labels.ids is not None and len(labels.classes) != 2:
        raise ValueError(f"y must have two classes or be multilabel, but has {len(labels.classes)}")
    if labels.ids is not None and chances.shape == (labels.rows, 2):
        chances = chances[:, 1]
    shape = (labels.rows,) if labels.ids is not None else labels.indicator.shape
    if chances.shape != shape:
        raise ValueError(f"proba has shape {np.shape(proba)}, but y has {shape}")
    if chances.min() < 0 or chances.max() > 1:
        raise ValueError("proba must lie between 0 and 1, as the results of predict_proba do")
    if labels.ids is not None:
        return _best_cut(labels.ids, chances, weights, goal)
    cuts = np.empty(len(labels.classes))
    for label in range(len(cuts)):
        try:
            cuts[label] = _best_cut(labels.column(label), chances[:, label], weights, goal)
        except ValueError as error:
            raise ValueError(f"For the label {label}: {error}") from None
    return cuts


def _ranked(
    positive: NDArray[Any], chances: Floats, weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """The probabilities from high to low, and each such row's weight as a hit and as an alarm."""
    if weights is None:
        # Probabilities sort as their bits do, and have one to spare for the label. Sorting values
        # is several times faster than sorting positions.
        keys = np.sort(chances.view(np.uint64) << 1 | positive.astype(np.uint64))[::-1]
        hits = (keys & 1).astype(np.float64)
        return (keys >> 1).view(np.float64), hits, 1 - hits
    order = np.flatnonzero(weights)
    order = order[np.argsort(-chances[order])]
    weights = weights[order]
    hits = weights * positive[order]
    return chances[order], hits, weights - hits


def _best_cut(
    positive: NDArray[Any], chances: Floats, weights: Floats | None, goal: _Goal
) -> float:
    chances, *gains = _ranked(positive, chances, weights)
    if not gains[0].any():
        raise ValueError("y has no positives with any weight, so there is nothing to find")
    ends = np.flatnonzero(np.append(chances[1:] != chances[:-1], True))
    # Cut k takes the rows of the k highest probabilities. A probability of 1 is always taken.
    first = int(chances[0] == 1)
    hits, alarms = (np.append(0.0, np.cumsum(gain)[ends])[first:] for gain in gains)
    levels = np.concatenate([[1.0], chances[ends], [0.0]])[first:]
    best = goal(hits, alarms, hits[-1])
    middle = (levels[best] + levels[best + 1]) / 2
    return float(middle if middle > levels[best + 1] else levels[best])


def _read_goal(cost_fp: Any, cost_fn: Any, beta: Any, min_precision: Any, min_recall: Any) -> _Goal:
    sizes = {"cost_fp": cost_fp, "cost_fn": cost_fn, "beta": beta}
    rates = {"min_precision": min_precision, "min_recall": min_recall}
    given = {name: value for name, value in (sizes | rates).items() if value is not None}
    if len({name.startswith("cost") or name for name in given}) > 1:
        raise ValueError(f"choose_threshold takes one goal, but got {' and '.join(given)}")
    for name, value in given.items():
        if not (is_real(value) and 0 < value < math.inf and (name in sizes or value <= 1)):
            wanted = "a positive number" if name in sizes else "above 0 and at most 1"
            raise ValueError(f"{name} must be {wanted}, not {value!r}")

    def by_cost(hits: Floats, alarms: Floats, positives: float) -> int:
        return int(np.argmin((cost_fp or 1) * alarms + (cost_fn or 1) * (positives - hits)))

    def by_f_beta(hits: Floats, alarms: Floats, positives: float) -> int:
        return int(np.argmax(hits / ((beta or 1) ** 2 * positives + hits + alarms)))

    def by_precision(hits: Floats, alarms: Floats, positives: float) -> int:
        precision = _precision(hits, alarms)
        enough = precision >= min_precision * _SLACK
        if not enough.any():
            raise ValueError(
                f"No threshold reaches a precision of {min_precision}: the best on these rows is "
                f"{precision.max():.4g}"
            )
        return int(np.argmax(hits * enough))

    def by_recall(hits: Floats, alarms: Floats, positives: float) -> int:
        precision = _precision(hits, alarms) * (hits >= min_recall * positives * _SLACK)
        # Among equals, the last has the most recall.
        return int(np.flatnonzero(precision == precision.max())[-1])

    goals = {"cost_fp": by_cost, "cost_fn": by_cost, "beta": by_f_beta}
    goals |= {"min_precision": by_precision, "min_recall": by_recall}
    return goals[next(iter(given), "beta")]


def _precision(hits: Floats, alarms: Floats) -> Floats:
    return np.divide(hits, hits + alarms, out=np.zeros(len(hits)), where=hits > 0)
