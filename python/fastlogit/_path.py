"""`regularization_path`: the models along a grid of `C`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from fastlogit import _fastlogit
from fastlogit._cell import Cell
from fastlogit._data import Schema, TrainingData
from fastlogit._diagnosis import listed
from fastlogit._fold import Fold
from fastlogit._logistic import LogisticRegression
from fastlogit._parameters import apply_penalty_name, is_count, read_grid, read_penalty_factor
from fastlogit._progress import Display
from fastlogit._trace import Fitted, Grid
from fastlogit._warn import warn
from fastlogit._weights import Floats


class RegularizationPath:
    """The result of `regularization_path`. Each array has one entry for each of `Cs`.

    Attributes
    ----------
    Cs : array of shape (n_Cs,)
    coefs : array of shape (n_Cs, 1 or n_classes, n_features), made on first use
    intercepts : array of shape (n_Cs, 1 or n_classes)
    n_nonzero, n_iter : arrays of shape (n_Cs,)
    classes, feature_names : as an estimator's; the latter is None if X had none
    """

    def __init__(
        self, template: LogisticRegression, schema: Schema, Cs: Floats, fits: Sequence[Fitted]
    ) -> None:
        self._template, self._schema = template, schema
        self._cells: list[Cell] = [fitted.cell for fitted in fits]
        self.Cs, self.classes, self.feature_names = Cs, schema.classes, schema.names
        self.n_iter = np.array([fitted.iterations for fitted in fits])
        self.n_nonzero = np.array(
            [sum(np.count_nonzero(p.values[:-1]) for p in cell.points) for cell in self._cells]
        )
        self.intercepts = np.array(
            [np.hstack([p.values[-1] for p in cell.points]) + cell.shift for cell in self._cells]
        )

    @cached_property
    def coefs(self) -> Floats:
        tables = np.zeros((len(self.Cs), self._schema.width, self._schema.columns + 1))
        for cell, table in zip(self._cells, tables, strict=True):
            cell.write(table.T)
        return tables[..., :-1]

    def estimator(self, index: int) -> LogisticRegression:
        """The fitted model at `Cs[index]`."""
        cell, estimator = self._cells[index], clone(self._template)
        estimator.C = float(self.Cs[index])
        attributes = estimator._model_attributes(self._schema, cell.table(self._schema))
        estimator._replace_fit(attributes | {"_prior_shift": cell.shift})
        return estimator

    def __repr__(self) -> str:
        span = f"{len(self.Cs)} Cs from {self.Cs.min():.3g} to {self.Cs.max():.3g}"
        return f"<fastlogit.RegularizationPath: {span}, {self._schema.columns} features>"


def regularization_path(
    X: Any,
    y: Any,
    *,
    Cs: int | ArrayLike = 30,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    **parameters: Any,
) -> RegularizationPath:
    """Fits `LogisticRegression(C=C, **parameters)` for each of `Cs`, each from the one before.

    A count spreads `Cs` from 1e-4 to 1e4. With any L1 penalty they begin instead where the first
    coefficient leaves zero, and span four decades, or three if X has more columns than rows.
    """
    if "C" in parameters or parameters.get("penalty", "") is None:
        raise ValueError("regularization_path takes its penalties from Cs, not C or penalty=None")
    template = LogisticRegression(**parameters)
    data = template._read(X, y, sample_weight, offset)
    grid, fold = read_grid(Cs), Fold(template, data)
    _, l1_ratio = apply_penalty_name(template.penalty, 1.0, template.l1_ratio)
    if is_count(Cs) and l1_ratio and (pull := _strongest_pull(template, data, fold)):
        decades = 3 if data.schema.columns > data.labels.rows else 4
        # A hair below, so that rounding leaves the first model empty.
        grid = l1_ratio / pull * (1 - 1e-6) * np.logspace(0, decades, len(grid))
    if fold.lacking.any():
        constant = listed(data.schema.classes[fold.lacking].tolist())
        warn(f"The labels {constant} never vary, so they get a constant probability.")
    runner, fits = Grid(template, data, grid, [l1_ratio]), []
    with Display(template.verbose, "regularization_path", "fit", len(grid)) as display:
        for fitted in runner.fit([fold]):
            fits.append(fitted)
            display.show(len(fits), f"C {grid[fitted.step]:.3g}")
    runner.warn_if_short()
    return RegularizationPath(template, data.schema, grid, sorted(fits, key=lambda f: f.step))


def _strongest_pull(estimator: LogisticRegression, data: TrainingData, fold: Fold) -> float:
    """The least L1 strength at which every penalised coefficient is zero."""
    factors = read_penalty_factor(estimator.penalty_factor, data.schema)
    # A penalised intercept is one more coefficient that starts at zero.
    on_intercept = (estimator.solver == "liblinear") / estimator.intercept_scaling
    shares: NDArray[Any] = np.ones(data.schema.columns) if factors is None else factors
    shares = np.append(shares, on_intercept)
    penalised = shares > 0
    if not penalised.any():
        return 0.0
    values = data.parts[2]
    largest = max(float(values.max(initial=1)), -float(values.min(initial=0)))
    settings, pull = _fastlogit.Settings("newton", 1e-14, n_jobs=estimator.n_jobs), 0.0
    for piece in fold.pieces:
        if piece.problem is None:
            continue
        # No slope can exceed this, so only what is unpenalised gets fitted.
        l1 = 2 * largest * piece.totals[1].sum() / shares[penalised].min()
        penalty = _fastlogit.Penalty(l1, 0.0, factors, (l1 * on_intercept, 0.0))
        table, _ = _fastlogit.fit(piece.problem, penalty, settings)
        _, slopes = _fastlogit.loss_and_gradient(piece.problem, table, estimator.n_jobs)
        pull = max(pull, float((abs(slopes[penalised]).max(axis=1) / shares[penalised]).max()))
    return pull if math.isfinite(pull) else 0.0
