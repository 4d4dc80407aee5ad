"""The maximum of one problem's likelihood, and the covariance of the coefficients there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from fastlogit import _fastlogit
from fastlogit._diagnosis import listed
from fastlogit._weights import Floats

# Each copy of the covariance matrix then takes 200 MB.
MOST_PARAMETERS = 5000
# Past this variance inflation, rounding reaches the sixth digit of a standard error.
_LARGEST_INFLATION = 1e10
# The squared length, in standard errors, of a Newton step that no longer matters.
_SETTLED = 1e-14


class NoInference(Exception):
    """Says why standard errors would not be valid."""


def separation(names: Sequence[str]) -> NoInference:
    culprit = listed(names) if names else "a combination of the columns"
    return NoInference(
        f"There is separation of the classes by {culprit}, so the likelihood has no maximum and "
        "the size of these coefficients is arbitrary."
    )


@dataclass(frozen=True)
class Likelihood:
    """A problem in the parameters that are identified: those of every score but `reference`.

    Columns are centred on `shifts` throughout, so that a large mean costs no digits. Vectors and
    matrices are in the order of a table: by column, then by score, with the intercepts last.
    """

    problem: _fastlogit.Problem
    names: Sequence[str]  # of the columns, then of the intercept
    width: int
    reference: int
    intercept: bool
    shifts: Floats
    mean_weight: float
    n_jobs: int | None

    @property
    def free(self) -> np.ndarray:
        """Which entries of a table are parameters."""
        free = np.ones((len(self.names), self.width), bool)
        free[-1] = self.intercept
        if self.width > 1:
            free[:, self.reference] = False
        return free

    def maximise(self, table: Floats) -> tuple[Floats, float, Floats]:
        """From a table near the maximum: the one there, its loss, and the inverse Hessian."""
        table, before = table.copy(), np.array(np.inf)
        loss, slopes = _fastlogit.loss_and_gradient(self.problem, table, self.n_jobs)
        for _ in range(6):
            inverse = self._inverse_hessian(table)
            variances = inverse.diagonal()
            settled = bool((abs(variances - before) <= 1e-6 * variances).all())
            # A gradient costs a fraction of a Hessian, so each of those serves several steps.
            for taken in range(8):
                slopes[:-1] -= np.outer(self.shifts, slopes[-1])
                gradient = slopes[self.free]
                step = inverse @ gradient
                table[self.free] -= self._uncentred(step)
                arrived = gradient @ step <= _SETTLED * self.mean_weight
                if settled or (arrived and not taken):
                    return table, loss, inverse
                loss, slopes = _fastlogit.loss_and_gradient(self.problem, table, self.n_jobs)
                if arrived:
                    break
            before = variances
        # Only along a direction of separation do the variances keep growing.
        raise separation([])

    def sandwich(self, inverse: Floats, table: Floats, meat: _fastlogit.Problem) -> Floats:
        """The robust covariance, from the gradients of the rows as `meat` weighs them."""
        upper = _fastlogit.gradient_products(meat, table, self.shifts.tolist(), self.n_jobs)
        upper = np.triu(self._free_part(upper))
        return inverse @ (upper + np.triu(upper, 1).T) @ inverse

    def for_raw_columns(self, covariance: Floats) -> Floats:
        covariance = self._uncentred(self._uncentred(covariance).T)
        return (covariance + covariance.T) / 2

    def _free_part(self, square: Floats) -> Floats:
        free = self.free.ravel()
        return square if free.all() else square[np.ix_(free, free)]

    def _uncentred(self, values: Floats) -> Floats:
        """Changes along the first axis to the parameters of the columns as they were given."""
        if not self.intercept:
            return values
        by_column = values.reshape(len(self.names), -1).copy()
        by_column[-1] -= self.shifts @ by_column[:-1]
        return by_column.reshape(values.shape)

    def _inverse_hessian(self, table: Floats) -> Floats:
        hessian = _fastlogit.full_hessian(self.problem, table, self.shifts.tolist(), self.n_jobs)
        hessian = self._free_part(hessian)
        if not np.isfinite(hessian).all():
            raise NoInference("The values of X are too large to square. Rescale them.")
        scale = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0))
        hessian /= np.outer(scale, scale)
        try:
            inverse = scipy.linalg.cho_solve(scipy.linalg.cho_factor(hessian), np.eye(len(scale)))
        except np.linalg.LinAlgError:
            raise self._collinearity(hessian, scale) from None
        if inverse.diagonal().max() > _LARGEST_INFLATION:
            raise self._collinearity(hessian, scale)
        return inverse / np.outer(scale, scale)

    def _collinearity(self, correlations: Floats, scale: Floats) -> NoInference:
        values, vectors = np.linalg.eigh(correlations)
        flat = vectors[:, values <= max(values[0], 1 / _LARGEST_INFLATION)]
        parts = abs(self._uncentred(flat / scale[:, None]) * scale[:, None]).max(axis=1)
        involved = (parts > 1e-4).reshape(-1, max(self.width - 1, 1)).any(axis=1)
        names = [self.names[j] for j in np.flatnonzero(involved).tolist()]
        fault = "are collinear, or nearly so" if len(names) > 1 else "is collinear: it is all zeros"
        return NoInference(
            f"The column{'s' * (len(names) > 1)} {listed(names, 20)} {fault}, so the data does not "
            "determine every coefficient. Drop a column from each dependent set, and fit again."
        )
