"""Warnings for a fit that stopped short, each with its cause and its cure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from fastlogit._data import Schema
from fastlogit._report import Report
from fastlogit._warn import warn
from fastlogit.exceptions import SeparationWarning


def warn_if_short(
    report: Report, schema: Schema, tol: float, max_iter: int | None, where: str = ""
) -> None:
    """One warning for each reason for which the report's problems did not converge."""
    if report.converged:
        return
    reports = report.per_class or (report,)
    for reason in dict.fromkeys(each.stop_reason for each in reports if not each.converged):
        places = [k for k, each in enumerate(reports) if each.stop_reason == reason]
        labels = listed(schema.classes[places].tolist())
        which = f"{where} for {labels} against the rest" if report.per_class else where
        # Warning filters written for scikit-learn look for "lbfgs failed to converge".
        failed = f"{report.solver or 'The fit'} failed to converge{which}"
        gap = max(reports[k].gap for k in places)
        shortfall = f"a relative gap of {gap:.1e} (tol={tol:g})"
        if gap <= tol:
            shortfall = f"some coefficients not yet within tol={tol:g}"
        if reason == "separation":
            warn(_separation(f"The fit{which}", report.separating, schema), SeparationWarning)
        elif reason == "constant":
            warn(
                f"The labels {labels} are the same in every row that has weight, so they get a "
                "constant probability. Drop them, or add rows in which they differ."
            )
        elif reason == "max_iter" and max_iter is not None:
            warn(
                f"{failed}: it reached max_iter={max_iter} with {shortfall}. "
                "Raise max_iter, or leave it at None to go on until the fit converges.",
                ConvergenceWarning,
            )
        elif reason != "callback":
            cure = "Rounding may not allow this precision: raise tol, lower C or rescale X."
            if report.solver == "sgd":
                cure = "SGD gains digits slowly: use solver='auto', or raise tol."
            warn(f"{failed}: it stalled with {shortfall}. {cure}", ConvergenceWarning)


def _separation(subject: str, columns: Sequence[int], schema: Schema) -> str:
    culprit = "a combination of the columns"
    if columns:
        names = columns if schema.names is None else [schema.names[j] for j in columns]
        culprit = f"the column{'s' * (len(columns) > 1)} {listed(names)}"
    return (
        f"{subject} found complete or quasi-complete separation of the classes by {culprit}. "
        "Without a penalty the best coefficients are infinite, so the size of those returned is "
        "arbitrary. Penalise them (a finite C, and penalty_factor above 0), or drop or merge the "
        "columns."
    )


def listed(items: Sequence[Any], most: int = 10) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more
