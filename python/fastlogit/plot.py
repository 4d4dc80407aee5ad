"""Pictures of models. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

try:
    from matplotlib import colormaps, ticker
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("fastlogit.plot needs matplotlib: pip install 'fastlogit[plot]'") from error

from fastlogit._explain import check_top, place_of, read_names, score_of
from fastlogit._inputs import is_instance, is_sparse, read_matrix
from fastlogit._search import mean_and_error
from fastlogit._summary import Summary, printable

if TYPE_CHECKING:
    from fastlogit._cross_validation import LogisticRegressionCV
    from fastlogit._path import RegularizationPath

__all__ = [
    "coefficient_path",
    "convergence",
    "cv_curve",
    "odds_ratios",
    "probability_curve",
    "probability_map",
]

_GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.9, "zorder": 1}
# More points than this hide each other, and make a slow picture.
_MOST_POINTS = 2000


def odds_ratios(
    summary: Summary, *, label: Any = None, top: int | None = 20, ax: Axes | None = None
) -> Axes:
    """The `top` odds ratios that are furthest from 1, with their intervals if they have any.

    `label` picks one class of several; by default all are shown.
    """
    check_top(top)
    every = range(len(summary.classes))
    classes = every if label is None else [place_of(label, summary.classes)]
    coef = np.atleast_2d(summary.coef)[classes]
    first = int(summary.has_intercept)
    shown = first + np.argsort(-abs(coef[:, first:]).max(axis=0), kind="stable")[:top]
    shown = shown[np.argsort(coef[0, shown], kind="stable")]
    ax, handles = _axes(ax), []
    for place, (k, color) in enumerate(zip(classes, _colors(len(classes)), strict=True)):
        heights = np.arange(len(shown)) - 0.6 * ((place + 0.5) / len(classes) - 0.5)
        ratios, low, high = (
            None if values is None else np.atleast_2d(values)[k, shown].clip(1e-100, 1e100)
            for values in (summary.odds_ratio, summary.ci_low, summary.ci_high)
        )
        handles += ax.plot(np.asarray(ratios), heights, "o", color=color, markersize=5)
        if low is not None and high is not None:
            ax.hlines(heights, low, high, color=color)
    ax.axvline(1, **_GUIDE)
    ax.set_xscale("log")
    low_end, high_end = ax.get_xlim()
    if high_end < 1e3 * low_end:
        steps = (1, 2, 5) if high_end > 8 * low_end else None
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=steps) if steps else ticker.AutoLocator())
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.set_yticks(range(len(shown)), [_text(summary.names[j]) for j in shown], parse_math=False)
    against = "the rest" if summary.reference is None else _text(summary.reference)
    subject = f"of {_text(summary.classes[classes[0]])} " if len(classes) == 1 else ""
    title = f"odds ratio {subject}against {against}" + ", per standard deviation" * summary.per_sd
    interval = f" ({100 * summary.level:g}% interval)" if summary.errors else ""
    ax.set_xlabel(title + interval, parse_math=False)
    if len(classes) > 1:
        _legend(ax, handles, summary.classes, "lower right")
    return ax


def coefficient_path(
    path: RegularizationPath,
    *,
    label: Any = None,
    top: int | None = 10,
    feature_names: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Coefficients against C. The `top` with the largest mean share are named, 200 more grey.

    `label` picks the class whose score is shown; by default the last.
    """
    check_top(top)
    classes, schema = path.classes.tolist(), path._schema
    position = len(classes) - 1 if label is None else place_of(label, classes)
    row, sign = score_of(position, schema.width)
    order = [index for index in np.argsort(path.Cs) if np.isfinite(path.Cs[index])]
    # Two sweeps over the compact path, since all of a wide one may not fit in memory.
    reach = np.zeros(schema.columns)
    for index in order:
        sizes = abs(path._cells[index].table(schema)[:-1, row])
        reach += sizes / (sizes.sum() or 1)
    shown = np.argsort(-reach, kind="stable")[: np.count_nonzero(reach)]
    shown = shown if top is None else shown[: top + 200]
    lines = sign * np.array([path._cells[index].table(schema)[shown, row] for index in order]).T
    given = path.feature_names if feature_names is None else feature_names
    names = [read_names(given, None, schema.columns)[j] for j in shown[:top]]
    ax, handles = _axes(ax), []
    for line in lines[len(names) :]:
        ax.plot(path.Cs[order], line, color="0.8", linewidth=0.7)
    for line, color in zip(lines, _colors(len(names)), strict=False):
        handles += ax.plot(path.Cs[order], line, color=color)
    ax.axhline(0, **_GUIDE)
    ax.set(xscale="log", xlabel="C (weaker penalty to the right)")
    ax.set_ylabel(f"coefficient for {_text(classes[position])}", parse_math=False)
    _legend(ax, handles, names)
    return ax


def cv_curve(estimator: LogisticRegressionCV, *, ax: Axes | None = None) -> Axes:
    """The mean held-out score against C, with a band of one standard error, and the choice."""
    estimator = _last_step(estimator)
    if not hasattr(estimator, "_scores"):
        raise TypeError(f"cv_curve needs a fitted LogisticRegressionCV, not {estimator!r}")
    order = np.argsort(estimator.Cs_)
    Cs, (means, errors) = estimator.Cs_[order], mean_and_error(estimator._scores[..., order])
    ax, handles = _axes(ax), []
    for mean, spread, color in zip(means, errors, _colors(len(means)), strict=True):
        handles += ax.plot(Cs, mean, "o-", color=color, markersize=3)
        ax.fill_between(Cs, mean - spread, mean + spread, color=color, alpha=0.18, linewidth=0)
    chosen = float(np.ravel(estimator.C_)[0])
    handles.append(ax.axvline(chosen, linestyle="--", **_GUIDE))
    names, choice = ["mean and standard error"], f"chosen: C = {chosen:.3g}"
    if len(means) > 1:
        names = [f"l1_ratio = {ratio:g}" for ratio in estimator.l1_ratios_]
        choice += f", l1_ratio = {np.ravel(estimator.l1_ratio_)[0]:g}"
    scoring = estimator._scoring if isinstance(estimator._scoring, str) else "score"
    ax.set(xscale="log", xlabel="C (weaker penalty to the right)", ylabel=f"held-out {scoring}")
    _legend(ax, handles, [*names, choice])
    return ax


def convergence(
    *fits: Any, x: str = "seconds", minimum: float | None = None, ax: Axes | None = None
) -> Axes:
    """The relative gap to the minimum against "seconds" or "passes", for estimators or reports.

    The gaps are those that the solvers reported as they went. With the `minimum` of the objective,
    such as a tight fit's, they are measured from that.
    """
    if x not in ("seconds", "passes"):
        raise ValueError(f"x must be 'seconds' or 'passes', not {x!r}")
    reports = [getattr(_last_step(fit), "report_", fit) for fit in fits]
    if not reports or not all(hasattr(report, "history") for report in reports):
        raise TypeError("convergence needs fitted estimators, or their `report_`")
    ax, handles = _axes(ax), []
    for report, color in zip(reports, _colors(len(reports)), strict=True):
        for each in report.per_class or (report,):
            steps = each.history or (each,)
            gaps = np.array([abs(s.objective / minimum - 1) if minimum else s.gap for s in steps])
            gaps = np.maximum(gaps, np.finfo(float).eps)
            lines = ax.plot([getattr(step, x) for step in steps], gaps, ".-", color=color)
        handles += lines
    ax.set(yscale="log", xlabel=x, ylabel="relative gap to the minimum")
    ax.set_xlim(left=0)
    _legend(ax, handles, [report.solver for report in reports])
    return ax


def probability_curve(
    model: Any, X: Any, y: Any = None, *, feature: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Probabilities over one column of `X`, with the others at their medians.

    For two classes this is the sigmoid. `y` adds the rows, and `model` may be a pipeline.
    """
    table = _Table(X, [feature])
    sweep, classes = table.sweep(0, 300), np.asarray(model.classes_).tolist()
    proba, binary = model.predict_proba(table.rows([sweep])), len(classes) == 2
    ax, handles, colors = _axes(ax), [], _colors(len(classes))
    for k in range(binary, len(classes)):
        handles += ax.plot(sweep, proba[:, k], color="black" if binary else colors[k])
    if y is not None:
        (values,), places = table.points(y, classes)
        heights = places if binary else -0.03 - 0.025 * places
        ax.scatter(values, heights, c=colors[places], marker="o" if binary else "|", alpha=0.7)
    if binary:
        threshold = getattr(_last_step(model), "threshold", None)
        ax.axhline(threshold if isinstance(threshold, float) else 0.5, linestyle=":", **_GUIDE)
    else:
        _legend(ax, handles, classes)
    ax.set_xlabel(table.names[0], parse_math=False)
    ax.set_ylabel("probability" + f" of {_text(classes[1])}" * binary, parse_math=False)
    return ax


def probability_map(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    features: Sequence[int | str] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The classes' colours, blended by probability over two columns of `X`.

    The other columns are at their medians, and `y` adds the rows. `model` may be a pipeline.
    """
    if len(features) != 2:
        raise ValueError(f"features must be two columns, not {features!r}")
    table, classes = _Table(X, features), np.asarray(model.classes_).tolist()
    side = int(np.clip(np.sqrt(2e7 / len(table.typical)), 10, 250))
    across, up = table.sweep(0, side), table.sweep(1, side)
    grid = [axis.ravel() for axis in np.meshgrid(across, up)]
    proba, colors = model.predict_proba(table.rows(grid)), _colors(len(classes))
    blend = (proba @ colors / proba.sum(axis=1, keepdims=True)).reshape(side, side, 3)
    ax, extent = _axes(ax), (across[0], across[-1], up[0], up[-1])
    image = (0.35 + 0.65 * blend).clip(0, 1)
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="bilinear")
    if y is not None:
        (first, second), places = table.points(y, classes)
        ax.scatter(first, second, c=colors[places], s=16, edgecolors="white", linewidths=0.5)
    _legend(ax, [ax.plot([], [], "o", color=color)[0] for color in colors], classes)
    ax.set_xlabel(table.names[0], parse_math=False)
    ax.set_ylabel(table.names[1], parse_math=False)
    return ax


class _Table:
    """Some columns of `X` to vary, and a typical row for the rest."""

    def __init__(self, X: Any, features: Sequence[int | str]) -> None:
        if is_sparse(X):
            raise TypeError("Probabilities are plotted over a dense array or a data frame")
        (_, width, self._values, indices, _), self._header = read_matrix(X)
        if indices is not None:
            self._values = np.asarray(X, float)
        self._polars = is_instance(X, "polars", "DataFrame")
        names = list(read_names(self._header, None, width))
        self._columns = []
        for feature in features:
            if feature not in (names if isinstance(feature, str) else range(width)):
                raise ValueError(f"X has no column {feature!r}")
            self._columns.append(names.index(feature) if isinstance(feature, str) else feature)
        self.names = [_text(names[column]) for column in self._columns]
        self.typical = np.nanmedian(self._values[:: len(self._values) // 10_000 + 1], axis=0)

    def sweep(self, which: int, count: int) -> NDArray[Any]:
        values = self._values[:, self._columns[which]]
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        margin = 0.05 * (high - low) or 1.0
        return np.linspace(low - margin, high + margin, count)

    def rows(self, varied: Sequence[NDArray[Any]]) -> Any:
        """Typical rows with these values in the chosen columns, in the container of `X`."""
        rows = np.tile(self.typical.astype(float), (len(varied[0]), 1))
        rows[:, self._columns] = np.column_stack(varied)
        if self._header is None:
            return rows
        if self._polars:
            import polars

            return polars.DataFrame(rows, schema=self._header.tolist(), orient="row")
        import pandas

        return pandas.DataFrame(rows, columns=self._header)

    def points(self, y: Any, classes: list[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The chosen columns of some rows, and the places of their classes."""
        labels = np.asarray(y)
        if labels.shape != self._values.shape[:1]:
            raise ValueError(f"y has shape {labels.shape}, but X has {len(self._values)} rows")
        some = np.random.default_rng(0).permutation(len(labels))[:_MOST_POINTS]
        places = np.array([place_of(label, classes, "y") for label in labels[some].tolist()])
        return self._values[some][:, self._columns].T, places


def _last_step(model: Any) -> Any:
    return model[-1] if is_instance(model, "sklearn.pipeline", "Pipeline") else model


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _colors(count: int) -> NDArray[Any]:
    if count <= 10:
        return colormaps["tab10"](np.arange(count))[:, :3]
    return colormaps["turbo"](np.linspace(0, 1, count))[:, :3]


def _text(name: Any) -> str:
    return printable(str(name))


def _legend(ax: Axes, handles: Sequence[Any], names: Sequence[Any], loc: Any = "best") -> None:
    """Names go in afterwards, since matplotlib reads a leading underscore or a dollar as markup."""
    if not handles:
        return
    blanks, columns = [" "] * len(handles), len(names) // 16 + 1
    legend = ax.legend(handles, blanks, loc=loc, fontsize="small", ncols=columns)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=_text(name), parse_math=False)
