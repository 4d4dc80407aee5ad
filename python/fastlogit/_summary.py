"""`Summary`: a model's coefficients and their uncertainty, as arrays and as a table."""

from __future__ import annotations

import html
import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special

from fastlogit._weights import Floats

_COLUMNS = ("coef", "std_err", "z", "p_value", "odds_ratio", "ci_low", "ci_high")
# Beyond these, a printed table shows the strongest features of the first classes.
_MOST_ROWS, _MOST_CLASSES = 80, 20


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """What an estimator's `summary` returns. Whatever would not be valid is None.

    `coef` and the arrays like it have one entry for each of `names`, intercept first. With more
    than two classes they have a row of those for each of `classes`, which stands against
    `reference`, or against the rest if that is None.

    `covariance` follows `coef.ravel()`; against the rest, there is one matrix for each class.
    `errors` is its kind, and `reason` says why there is none.
    """

    names: list[str]
    classes: list[Any]
    reference: Any
    coef: Floats
    has_intercept: bool
    n_obs: float
    per_sd: bool
    level: float
    reason: str | None = None
    errors: str | None = None
    covariance: Floats | None = None
    log_likelihood: float | None = None
    null_log_likelihood: float | None = None
    n_parameters: int | None = None

    @property
    def odds_ratio(self) -> Floats:
        return _exp(self.coef)

    @property
    def std_err(self) -> Floats | None:
        if self.covariance is None:
            return None
        return np.sqrt(self.covariance.diagonal(axis1=-2, axis2=-1)).reshape(self.coef.shape)

    @property
    def z(self) -> Floats | None:
        errors = self.std_err
        if errors is None:
            return None
        return np.divide(self.coef, errors, out=np.full_like(errors, np.nan), where=errors > 0)

    @property
    def p_value(self) -> Floats | None:
        """Two-sided, by Wald's test."""
        z = self.z
        return None if z is None else 2 * scipy.special.ndtr(-abs(z))

    @property
    def ci_low(self) -> Floats | None:
        """The lower end of the odds ratio's interval."""
        return self._odds_ratio_at((1 - self.level) / 2)

    @property
    def ci_high(self) -> Floats | None:
        """The upper end of the odds ratio's interval."""
        return self._odds_ratio_at((1 + self.level) / 2)

    @property
    def aic(self) -> float | None:
        return self._criterion(2.0)

    @property
    def bic(self) -> float | None:
        return self._criterion(math.log(self.n_obs))

    @property
    def pseudo_r2(self) -> float | None:
        """McFadden's: the share of the intercept-only model's log loss that this one removes."""
        if self.log_likelihood is None or not self.null_log_likelihood:
            return None
        return 1 - self.log_likelihood / self.null_log_likelihood

    def to_dict(self) -> dict[str, Any]:
        """The table's columns, for any data frame library."""
        count = len(self.classes)
        table: dict[str, Any] = {"feature": self.names * count}
        if self.coef.ndim == 2:
            table = {"class": [label for label in self.classes for _ in self.names], **table}
        return table | {name: values.ravel() for name, values in self._columns().items()}

    def to_frame(self) -> Any:
        """A pandas data frame, indexed by feature, or by class and feature."""
        import pandas

        index = ["class", "feature"] if self.coef.ndim == 2 else "feature"
        return pandas.DataFrame(self.to_dict()).set_index(index)

    def __repr__(self) -> str:
        blocks = self._blocks()
        everything = [row for _, rows in blocks for row in rows]
        widths = [max(map(len, column)) for column in zip(*everything, strict=True)]
        lines = self._heading()
        for title, rows in blocks:
            lines += ["", title]
            for name, *numbers in rows:
                cells = map(str.rjust, numbers, widths[1:])
                lines.append("  ".join([name.ljust(widths[0]), *cells]))
        notes = [textwrap.fill(note, 88) for note in self._notes()]
        return "\n".join([*lines, "", *notes]).rstrip()

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            name, *numbers = map(_markup, cells)
            numbers = [f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in numbers]
            return f'<tr><th style="text-align:left">{name}</th>{"".join(numbers)}</tr>'

        parts = [f"<p>{'<br>'.join(map(_markup, self._heading()))}</p>"]
        for title, (header, *rows) in self._blocks():
            body = "".join(row(cells, "td") for cells in rows)
            parts.append(
                f"<table><caption>{_markup(title)}</caption><thead>{row(header, 'th')}</thead>"
                f"<tbody>{body}</tbody></table>"
            )
        parts += [f"<p>{_markup(note)}</p>" for note in self._notes()]
        # Notebooks would otherwise typeset whatever stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _odds_ratio_at(self, quantile: float) -> Floats | None:
        errors = self.std_err
        return None if errors is None else _exp(self.coef + scipy.special.ndtri(quantile) * errors)

    def _criterion(self, cost: float) -> float | None:
        if self.log_likelihood is None or self.n_parameters is None:
            return None
        return cost * self.n_parameters - 2 * self.log_likelihood

    def _columns(self) -> dict[str, Floats]:
        return {name: values for name in _COLUMNS if (values := getattr(self, name)) is not None}

    def _heading(self) -> list[str]:
        lines = [f"Logistic regression on {self.n_obs:,.10g} observations"]
        if self.log_likelihood is not None:
            lines.append(
                f"log-likelihood {self.log_likelihood:.3f}   AIC {self.aic:.3f}   "
                f"BIC {self.bic:.3f}   pseudo R-squared {self.pseudo_r2:.4f}"
            )
        return lines

    def _blocks(self) -> list[tuple[str, list[list[str]]]]:
        """For each class a title, and rows of text under a header."""
        columns = {name: np.atleast_2d(values) for name, values in self._columns().items()}
        against = "the rest" if self.reference is None else repr(self.reference)
        blocks = []
        for k, label in enumerate(self.classes[:_MOST_CLASSES]):
            strength = abs(columns["coef"][k])
            strength[: self.has_intercept] = np.inf
            shown = np.sort(np.argsort(-strength, kind="stable")[:_MOST_ROWS])
            rows = [
                [printable(self.names[j]), *(_number(n, v[k, j]) for n, v in columns.items())]
                for j in shown
            ]
            blocks.append((f"{label!r} against {against}", [["", *columns], *rows]))
        return blocks

    def _notes(self) -> list[str]:
        notes = [self.reason] if self.reason else []
        if self.errors:
            notes.append(
                f"Standard errors are {self.errors}. ci_low and ci_high bound the odds ratio with "
                f"{100 * self.level:g}% confidence."
            )
        if self.per_sd:
            notes.append("Coefficients and odds ratios are per standard deviation of the feature.")
        if len(self.names) > _MOST_ROWS:
            notes.append(
                f"These are the largest {_MOST_ROWS} of {len(self.names):,} coefficients; "
                "to_frame() has them all."
            )
        if len(self.classes) > _MOST_CLASSES:
            notes.append(f"to_frame() has the other {len(self.classes) - _MOST_CLASSES} classes.")
        return notes


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that a terminal does not obey them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _markup(text: str) -> str:
    return html.escape(text).replace("$", "<span>$</span>")


def _number(column: str, value: float) -> str:
    if column == "z":
        return f"{value:.2f}"
    if column == "p_value":
        return "<1e-300" if value < 1e-300 else f"{value:.3f}" if value >= 1e-3 else f"{value:.0e}"
    return f"{value:.4f}" if value == 0 or 1e-2 <= abs(value) < 1e5 else f"{value:.2e}"


def _exp(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(values)
