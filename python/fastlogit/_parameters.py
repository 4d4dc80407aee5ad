"""What the estimators' parameters may be, and what they mean to the core."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import InvalidParameterError

from fastlogit._data import Schema
from fastlogit._inputs import is_instance, is_n_jobs, read_floats
from fastlogit._warn import warn
from fastlogit._weights import Floats

# A test of a value, and the words for the values that pass it.
Rule = tuple[Callable[[Any], bool], str]

SOLVERS = {
    **{name: name for name in ("auto", "lbfgs", "saga", "sgd", "newton")},
    **{name: name for name in ("newton-cg", "newton-cholesky")},
    "sag": "saga",
    "liblinear": "auto",
}


def is_real(value: Any) -> bool:
    return isinstance(value, (float, int, Real))


def is_count(value: Any) -> bool:
    return isinstance(value, (int, Integral)) and 0 <= int(value) < 2**63


def one_of(*options: str | None) -> Rule:
    def accepts(value: Any) -> bool:
        return (value is None or isinstance(value, str)) and value in options

    return accepts, "one of " + ", ".join(map(repr, options))


BOOLEAN: Rule = (lambda value: isinstance(value, (bool, np.bool_)), "True or False")

# Parameters whose meaning depends on the data are checked where they are read.
SHARED_RULES: dict[str, Rule] = {
    "penalty": one_of("l1", "l2", "elasticnet", None, "deprecated"),
    "dual": BOOLEAN,
    "tol": (lambda v: is_real(v) and 0 <= v < math.inf, "a number of at least 0"),
    "fit_intercept": BOOLEAN,
    "intercept_scaling": (lambda v: is_real(v) and 0 < v < math.inf, "a positive number"),
    "class_weight": (
        lambda v: v is None or isinstance(v, dict) or (isinstance(v, str) and v == "balanced"),
        "a dict, 'balanced' or None",
    ),
    "random_state": (
        lambda v: v is None or is_count(v) or isinstance(v, np.random.RandomState),
        "an integer of at least 0, a RandomState or None",
    ),
    "solver": one_of(*SOLVERS),
    "max_iter": (lambda v: v is None or is_count(v), "an integer of at least 0, or None"),
    "verbose": (lambda v: is_count(v) or isinstance(v, np.bool_), "an integer of at least 0"),
    "n_jobs": (is_n_jobs, "a nonzero integer or None"),
    "multi_class": one_of("multinomial", "ovr", "auto", "deprecated"),
}


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    for name, (accepts, wanted) in rules.items():
        value = getattr(estimator, name)
        if not accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {wanted}. "
                f"Got {value!r} instead."
            )


def apply_penalty_name(
    penalty: str | None, C: float, l1_ratio: float | None
) -> tuple[float, float]:
    """The `C` and `l1_ratio` that hold once the older `penalty` parameter has had its say."""
    if penalty is None:
        if C not in (1.0, math.inf):
            warn("Setting penalty=None will ignore the C and l1_ratio parameters")
        return math.inf, 0.0
    if penalty in ("l1", "l2"):
        implied = float(penalty == "l1")
        if l1_ratio not in (None, 0.0, implied):
            warn(f"penalty={penalty!r} overrides l1_ratio={l1_ratio}. Use l1_ratio alone.")
        return float(C), implied
    if penalty == "elasticnet" and l1_ratio is None:
        raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
    return float(C), float(l1_ratio or 0.0)


def objective_scale(C: float) -> float:
    """What turns the core's objective, the loss plus the penalty over `C`, into the user's."""
    return C if math.isfinite(C) else 1.0


def read_penalty_factor(factor: Any, schema: Schema) -> Floats | None:
    """One factor for each column, from a sequence or from a mapping by name or position."""
    if factor is None:
        return None
    if is_instance(factor, "pandas", "Series"):
        factor = factor.to_dict()
    if isinstance(factor, Mapping):
        places: dict[str, list[int]] = {}
        for column, name in enumerate(() if schema.names is None else schema.names):
            places.setdefault(name, []).append(column)
        listed = read_floats(list(factor.values()), "penalty_factor")
        factors = np.ones(schema.columns)
        for key, value in zip(factor, listed, strict=True):
            if key not in places and not (is_count(key) and key < schema.columns):
                hint = " (X has no feature names)" if isinstance(key, str) and not places else ""
                raise ValueError(f"penalty_factor has {key!r}, which is not a column of X{hint}")
            factors[places.get(key) or int(key)] = value
    else:
        factors = read_floats(factor, "penalty_factor")
    if factors.shape != (schema.columns,):
        raise ValueError(
            f"penalty_factor has shape {factors.shape}, but X has {schema.columns} columns"
        )
    if factors.min() < 0:
        raise ValueError(f"penalty_factor is negative for column {factors.argmin()}")
    return factors


def read_grid(Cs: Any) -> Floats:
    """`Cs` as an array. A count spreads that many from 1e-4 to 1e4."""
    if is_count(Cs) and Cs > 0:
        return np.logspace(-4, 4, Cs)
    try:
        grid = np.array(Cs, float)
    except (TypeError, ValueError):
        grid = np.empty(0)
    if grid.ndim != 1 or not grid.size or not (grid > 0).all():
        raise ValueError(f"Cs must be a count of at least 1 or a list of positive numbers: {Cs!r}")
    return grid


def read_l1_ratios(l1_ratios: Any) -> Floats:
    ratios = read_floats(l1_ratios, "l1_ratios")
    if ratios.ndim != 1 or not ratios.size or ratios.min() < 0 or ratios.max() > 1:
        raise ValueError(f"l1_ratios must be a list of numbers between 0 and 1, not {l1_ratios!r}")
    return ratios.copy()
