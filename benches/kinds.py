"""Problems of many kinds, for the benchmarks of breadth."""

from collections.abc import Callable
from typing import Any, NamedTuple

import corpora
import numpy as np
import scipy.sparse as sp
from fastlogit.text import HashingVectorizer
from measure import TARGET
from sklearn.datasets import load_digits, make_classification
from sklearn.preprocessing import normalize


class Problem(NamedTuple):
    X: Any
    y: Any
    C: float = 1.0
    weight: Any = None
    tol: float = TARGET
    l1_ratio: float = 0.0


def kernel(rows: int, **more: Any) -> Problem:
    X, y = corpora.load("kernel")
    return Problem(X[:rows], y[:rows], **more)


def subsystems(rows: int) -> tuple[Any, Any]:
    X, names = corpora.load("kernel_subsystems")
    return X[:rows], np.unique(names[:rows], return_inverse=True)[1]


def sorted_by(key: Callable[[Any, Any], Any]) -> Problem:
    X, subsystem = subsystems(500_000)
    y = subsystem % 2
    order = np.argsort(key(y, subsystem), kind="stable")
    return Problem(normalize(X)[order], y[order])


def one_hot_logs(rows: int, positive: float) -> Problem:
    rng, sizes = np.random.default_rng(0), np.array([3, 7, 24, 50, 200, 2000, 30_000, 200_000])
    columns = (sizes ** rng.random((rows, len(sizes)))).astype(int) + np.cumsum(sizes) - sizes
    starts = np.arange(rows + 1) * len(sizes)
    X = sp.csr_matrix((np.ones(columns.size), columns.ravel(), starts), (rows, sizes.sum()))
    scores = X @ rng.normal(scale=0.5, size=sizes.sum()) + rng.logistic(size=rows)
    return Problem(X, (scores > np.quantile(scores, 1 - positive)).astype(int))


def with_numbers(problem: Problem) -> Problem:
    """Adds unscaled columns that say a little about the label: a count, a price and a year."""
    rng, y = np.random.default_rng(0), problem.y
    count, price = np.floor(rng.lognormal(1 + 0.3 * y, 1.5)), rng.lognormal(8, 1.5, len(y))
    numbers = np.column_stack([count, price, 2000 + rng.integers(20, size=len(y)) + y])
    return problem._replace(X=sp.hstack([problem.X, numbers], format="csr"))


def under_l1(problem: Problem) -> Problem:
    return problem._replace(l1_ratio=1.0)


def character_grams() -> Problem:
    table = corpora.review_table().query("source == 'imdb'").sample(10_000, random_state=0)
    hasher = HashingVectorizer(analyzer="char", ngram_range=(3, 5), alternate_sign=False)
    return Problem(hasher.transform(table.text), table.label.to_numpy(), 10.0)


def raw_counts() -> Problem:
    X, subsystem = subsystems(100_000)
    return Problem(X, subsystem % 5)


def many_classes() -> Problem:
    X, subsystem = subsystems(40_000)
    labels = np.unique(2 * subsystem + (X.getnnz(axis=1) > 20), return_inverse=True)[1]
    return Problem(normalize(X)[:, np.flatnonzero(X.getnnz(axis=0) > 3)], labels)


def embeddings(classes: int) -> Problem:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 384)) * np.arange(1, 385) ** -0.5 + 0.1
    X = normalize(X @ np.linalg.qr(rng.normal(size=(384, 384)))[0])
    scores = X @ rng.normal(scale=4, size=(384, classes)) + rng.gumbel(size=(len(X), classes))
    return Problem(X.astype(np.float32), scores.argmax(axis=1))


def correlated(rows: int, columns: int, classes: int, decades: float = 0) -> Problem:
    """Dense columns with 20 factors in common, whose sizes span so many decades."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(rows, 20)) @ rng.normal(scale=0.3, size=(20, columns))
    X = shared + rng.normal(size=(rows, columns))
    scores = X[:, :50] @ rng.normal(scale=0.3, size=(50, classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return Problem((X + 2) * 10 ** (decades * rng.uniform(-0.4, 0.6, columns)), y)


def synthetic() -> Problem:
    return Problem(*make_classification(20_000, 1000, n_informative=250, random_state=0))


def ten_kernels() -> Problem:
    X, y = corpora.load("kernel")
    return Problem(sp.vstack([X] * 10, format="csr"), np.tile(y, 10), 0.1)


KINDS: dict[str, Callable[[], Problem]] = {
    "by-label": lambda: sorted_by(lambda y, _: y),
    "by-source": lambda: sorted_by(lambda _, subsystem: subsystem),
    "one-hot": lambda: one_hot_logs(1_000_000, 0.001),
    "logs+numbers-l1": lambda: under_l1(with_numbers(one_hot_logs(500_000, 0.2))),
    "text+numbers": lambda: with_numbers(kernel(300_000)),
    "text+numbers-l1": lambda: under_l1(with_numbers(kernel(300_000))),
    "char-grams": character_grams,
    "raw-counts": raw_counts,
    "many-classes": many_classes,
    "embeddings": lambda: embeddings(2),
    "embeddings-10": lambda: embeddings(10),
    "wide": lambda: correlated(1000, 20_000, 2),
    "wide-l1": lambda: under_l1(correlated(1000, 20_000, 2)),
    "unscaled": lambda: correlated(10_000, 600, 5, decades=2.5),
    "unscaled-l1": lambda: under_l1(correlated(10_000, 600, 5, decades=2.5)),
    "synthetic": synthetic,
    "synthetic-l1": lambda: under_l1(synthetic()),
    "weights": lambda: kernel(
        200_000, weight=10 ** np.random.default_rng(0).uniform(-3, 3, 200_000)
    ),
    "C=1e-3": lambda: kernel(200_000, C=1e-3),
    "C=1e2": lambda: kernel(200_000, C=1e2),
    "C=1e4": lambda: kernel(200_000, C=1e4),
    "tol=1e-8": lambda: kernel(200_000, tol=1e-8),
    "C=1e2-l1": lambda: kernel(200_000, C=1e2, l1_ratio=1.0),
    "raw-counts-l1": lambda: under_l1(raw_counts()),
    "tenth": lambda: kernel(243_553),
    "kernel": lambda: kernel(2_435_529),
    "ten-kernels": ten_kernels,
    "100-rows": lambda: kernel(100),
    "digits": lambda: Problem(*load_digits(return_X_y=True)),
}
