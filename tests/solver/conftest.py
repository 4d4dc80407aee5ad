"""Random problems, and the truth about them from NumPy alone."""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp, softmax, xlogy


@dataclass
class Case:
    X: object
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    factor: np.ndarray | None = None

    def fit(self, **parameters):
        from fastlogit import LogisticRegression

        model = LogisticRegression(C=self.C, l1_ratio=self.l1_ratio, penalty_factor=self.factor)
        return model.set_params(**parameters).fit(self.X, self.y, self.weight, self.offset)

    def _parts(self, table):
        """Weights, scores of all classes, and the penalty's strengths, for a (d + 1, k) table."""
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        scores = self.X @ table[:-1] + table[-1]
        if self.offset is not None:
            scores = scores + self.offset.reshape(len(scores), -1)
        if table.shape[1] == 1:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        factor = np.ones(len(table) - 1) if self.factor is None else self.factor
        factor = np.append(factor, 0)[:, None] / self.C
        return weight, scores, self.l1_ratio * factor, (1 - self.l1_ratio) * factor

    def objective(self, model):
        """Divided by C."""
        table = table_of(model)
        weight, scores, l1, l2 = self._parts(table)
        loss = logsumexp(scores - scores[np.arange(len(scores)), self.y, None], axis=1)
        return weight @ loss + (l1 * np.abs(table) + l2 / 2 * table**2).sum()

    def _sums(self, X, values):
        return np.vstack([X.T @ values, values.sum(axis=0)])

    def worst_coefficient(self, model):
        """The largest subgradient over the root of its curvature, for weights of mean 1."""
        table = table_of(model)
        weight, scores, l1, l2 = self._parts(table)
        p = softmax(scores, axis=1)
        slopes = (p - np.eye(p.shape[1])[self.y])[:, -table.shape[1] :]
        p = p[:, -table.shape[1] :]
        gradient = self._sums(self.X, weight[:, None] * slopes) + l2 * table
        squares = self.X.multiply(self.X) if sp.issparse(self.X) else self.X**2
        curvature = self._sums(squares, weight[:, None] * p * (1 - p)) + l2
        at_zero = np.maximum(np.abs(gradient) - l1, 0)
        least = np.where(table == 0, at_zero, np.abs(gradient + l1 * np.sign(table)))
        return (least / np.sqrt(curvature * weight[weight > 0].mean() + 1e-300)).max()

    def minimum(self):
        """A lower bound on the objective from duality, which holds whoever proposed the point.

        It is within 1e-5 of an objective that was reached, and so of the minimum.
        """
        for parameters in (
            {"solver": "newton", "tol": 1e-13},
            {},
            {"solver": "newton", "tol": 1e-22},
        ):
            with warnings.catch_warnings(action="ignore"):
                model = self.fit(max_iter=150, **parameters)
            if (bound := self.lower_bound(model)) == pytest.approx(self.objective(model), rel=1e-5):
                return bound
        pytest.fail("no fit was close enough to the minimum to prove it")

    def lower_bound(self, model):
        """On the objective, by duality. It is tight only for a model very near the minimum."""
        table = table_of(model)
        weight, scores, l1, l2 = self._parts(table)
        own = np.eye(scores.shape[1])[self.y]
        slopes = softmax(scores, axis=1) * (1 - own)
        slopes -= own * slopes.sum(axis=1, keepdims=True)
        pull = self._sums(self.X, weight[:, None] * slopes[:, -table.shape[1] :])
        if self.l1_ratio == 1:
            shrink = min(1, (l1[:-1] / (np.abs(pull[:-1]) + 1e-300)).min())
            slopes, pull = slopes * shrink, pull * shrink
        bound = -weight @ xlogy(slopes + own, slopes + own).sum(axis=1) + pull[-1] @ table[-1]
        if self.l1_ratio < 1:
            bound -= (np.maximum(np.abs(pull) - l1, 0)[:-1] ** 2 / (2 * l2[:-1])).sum()
        if self.offset is not None:
            offset = self.offset.reshape(len(scores), -1)
            bound += weight @ (slopes[:, -table.shape[1] :] * offset).sum(axis=1)
        return bound - np.abs(pull[-1]).sum()


def table_of(model):
    return np.vstack([model.coef_.T, model.intercept_]).astype(float)


def words(rng, rows, columns, length):
    """Counts of words with Zipf's frequencies, in topics, so that columns are correlated."""
    ranks = (columns ** rng.random((rows, length))).astype(int) - 1
    topic = rng.integers(8, size=(rows, 1)) * (rng.random((rows, length)) < 0.5)
    where = np.repeat(np.arange(rows), length), ((ranks + 37 * topic) % columns).ravel()
    return sp.csr_matrix((np.ones(rows * length), where), (rows, columns))


def random_case(seed, rows, columns, l1_ratios=(0.0,)):
    rng = np.random.default_rng(seed)
    rows, columns = (int(np.exp(rng.uniform(*np.log(span)))) for span in (rows, columns))
    classes = rng.choice([2, 2, 3, 5])
    kind = rng.choice(["counts", "unit rows", "correlated", "unscaled", "mixed"])
    if kind in ("correlated", "unscaled"):
        columns = min(columns, 600 // classes)
        shared = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns))
        X = rng.normal(size=(rows, columns)) + shared * 10 ** rng.uniform(-1, 1)
    else:
        X = words(rng, rows, columns, rng.integers(3, 30))
        if kind != "counts":
            X = sp.diags(np.asarray(X.multiply(X).sum(axis=1)).ravel() ** -0.5) @ X
    truth = rng.normal(size=(columns, classes)) * (rng.random((columns, 1)) < rng.uniform(0.1, 1))
    scores = X @ truth
    scores *= 10 ** rng.uniform(-0.5, 1) / (scores.std() + 1e-9)
    if kind == "unscaled":
        X = (X + rng.uniform(0, 30, columns)) * 10 ** rng.uniform(-2, 3, columns)
    if kind == "mixed":
        # Two large, nearly equal columns, whose difference is what matters.
        year, sign = rng.normal(2000, 20, rows), rng.normal(size=rows)
        scores[:, 0] += sign
        X = sp.hstack([X, np.column_stack([year, year + 0.1 * sign])], format="csr")
    scores[:, 0] += rng.choice([0, 2, 5])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:classes] = np.arange(classes)
    weight = 10 ** rng.uniform(-3, 3, rows) if rng.random() < 0.2 else None
    order = np.argsort(y, kind="stable") if rng.random() < 0.4 else np.arange(rows)
    return Case(X[order], y[order], 10 ** rng.uniform(-4, 4), rng.choice(l1_ratios), weight)


@pytest.fixture(scope="session")
def cases():
    """This module, which test files cannot import by name."""
    return sys.modules[__name__]
