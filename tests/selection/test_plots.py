"""Each picture shows the model's own numbers, on the Axes that it is given."""

import numpy as np
import pandas as pd
import pytest
from fastlogit import LogisticRegression, LogisticRegressionCV, plot, regularization_path
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# Read as markup, the first would fail to draw, and the second would drop out of a legend.
NAMES = [r"$\oops$", "_hidden", "c", "d"]


@pytest.fixture
def ax():
    figure = Figure(figsize=(3, 2), dpi=40)
    yield figure.subplots()
    figure.draw_without_rendering()


@pytest.fixture(params=[2, 3])
def data(make_data, request):
    X, y = make_data(request.param)
    return pd.DataFrame(X, columns=NAMES), np.array(NAMES)[y]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("C", [1, np.inf])
def test_odds_ratios(data, ax, C):
    summary = LogisticRegression(C=C).fit(*data).summary(*data)
    assert plot.odds_ratios(summary, ax=ax) is ax
    shown = [summary.names.index(label.get_text()) for label in ax.get_yticklabels()]
    assert sorted(shown) == [1, 2, 3, 4]
    assert_allclose(ax.lines[0].get_xdata(), np.atleast_2d(summary.odds_ratio)[0, shown])
    if C == 1:
        assert not ax.collections
    else:
        ends = np.array(ax.collections[0].get_segments())[:, 1, 0]
        assert_allclose(ends, np.atleast_2d(summary.ci_high)[0, shown])


def test_coefficient_path(data, ax):
    path = regularization_path(*data, Cs=6, l1_ratio=1)
    assert plot.coefficient_path(path, ax=ax) is ax
    assert sorted(legend(ax)) == sorted(NAMES)
    for name, line in zip(legend(ax), ax.lines, strict=False):
        assert_allclose(line.get_ydata(), path.coefs[:, -1, NAMES.index(name)])


def test_cv_curve(data, ax):
    clf = LogisticRegressionCV(Cs=[1, 0.1, 10], l1_ratios=[0, 1], cv=3).fit(*data)
    assert plot.cv_curve(clf, ax=ax) is ax
    assert_allclose(ax.lines[1].get_ydata(), clf.scores_[NAMES[1]][:, [1, 0, 2], 1].mean(axis=0))
    assert ax.lines[-1].get_xdata()[0] == clf.C_[0]


def test_convergence(data, ax):
    fits = [LogisticRegression(solver=solver).fit(*data) for solver in ("lbfgs", "saga")]
    assert plot.convergence(*fits, x="passes", ax=ax) is ax
    assert legend(ax) == [fit.report_.solver for fit in fits]
    assert_array_equal(ax.lines[0].get_xdata(), [step.passes for step in fits[0].report_.history])


def test_probability_curve(data, ax):
    X, y = data
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    assert plot.probability_curve(model, X, y, feature=NAMES[0], ax=ax) is ax
    row = X.median().to_frame().T
    row[NAMES[0]] = ax.lines[0].get_xdata()[0]
    first = int(len(model.classes_) == 2)
    assert_allclose(ax.lines[0].get_ydata()[0], model.predict_proba(row)[0, first])


def test_probability_map_has_each_class_colour_on_its_own_side(ax):
    X, y = np.array([[0, 0], [9, 0], [0, 5], [9, 5]]), NAMES
    assert plot.probability_map(LogisticRegression(C=1e4).fit(X, y), X, y, ax=ax) is ax
    corners = ax.images[0].get_array()[[0, 0, -1, -1], [0, -1, 0, -1]]
    colors = np.array([line.get_color() for line in ax.lines])
    assert_allclose(corners, 0.35 + 0.65 * colors, atol=0.01)
    assert legend(ax) == NAMES
