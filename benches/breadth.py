"""Default fits on problems of many kinds, beside our named solvers and scikit-learn's best.

python benches/breadth.py [--ours] [KIND ...]

scikit-learn gets each of its likely solvers, at the loosest tolerance that solves the problem.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import corpora
import numpy as np
import scipy.sparse as sp
from fastlogit import LogisticRegression
from fastlogit.text import HashingVectorizer
from measure import TARGET, isolated, unpin_blas
from scipy.special import logsumexp
from sklearn import linear_model
from sklearn.preprocessing import normalize


class Problem(NamedTuple):
    X: Any
    y: Any
    C: float = 1.0
    weight: Any = None
    tol: float = TARGET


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


def one_hot_logs() -> Problem:
    rng, sizes = np.random.default_rng(0), np.array([3, 7, 24, 50, 200, 2000, 30_000, 200_000])
    rows = 1_000_000
    columns = (sizes ** rng.random((rows, len(sizes)))).astype(int) + np.cumsum(sizes) - sizes
    starts = np.arange(rows + 1) * len(sizes)
    X = sp.csr_matrix((np.ones(columns.size), columns.ravel(), starts), (rows, sizes.sum()))
    scores = X @ rng.normal(scale=0.5, size=sizes.sum()) + rng.logistic(size=rows)
    return Problem(X, (scores > np.quantile(scores, 0.999)).astype(int))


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


def ten_kernels() -> Problem:
    X, y = corpora.load("kernel")
    return Problem(sp.vstack([X] * 10, format="csr"), np.tile(y, 10), 0.1)


def digits() -> Problem:
    from sklearn.datasets import load_digits

    return Problem(*load_digits(return_X_y=True))


KINDS: dict[str, Callable[[], Problem]] = {
    "by-label": lambda: sorted_by(lambda y, _: y),
    "by-source": lambda: sorted_by(lambda _, subsystem: subsystem),
    "one-hot": one_hot_logs,
    "char-grams": character_grams,
    "raw-counts": raw_counts,
    "many-classes": many_classes,
    "embeddings": lambda: embeddings(2),
    "embeddings-10": lambda: embeddings(10),
    "weights": lambda: kernel(
        200_000, weight=10 ** np.random.default_rng(0).uniform(-3, 3, 200_000)
    ),
    "C=1e-3": lambda: kernel(200_000, C=1e-3),
    "C=1e2": lambda: kernel(200_000, C=1e2),
    "C=1e4": lambda: kernel(200_000, C=1e4),
    "tol=1e-8": lambda: kernel(200_000, tol=1e-8),
    "ten-kernels": ten_kernels,
    "100-rows": lambda: kernel(100),
    "digits": digits,
}


def objective(problem: Problem, model: Any) -> float:
    coef = model.coef_.astype(float)
    scores = problem.X @ coef.T + model.intercept_
    if len(coef) == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), problem.y]
    weighted = losses if problem.weight is None else losses * problem.weight
    return float(problem.C * weighted.sum() + (coef**2).sum() / 2)


def timed(problem: Problem, model: Any, patience: float) -> Any:
    def summarise(fitted: Any) -> tuple[float, Any]:
        return objective(problem, fitted), getattr(fitted, "report_", None)

    warm_up = partial(model.fit, np.eye(4), [0, 1, 0, 1])
    return isolated(
        partial(model.fit, problem.X, problem.y, problem.weight), summarise, warm_up, patience
    )


def best_of_scikit_learn(problem: Problem, bar: float, patience: float) -> str:
    size = problem.X.shape[1] * (problem.y.max() + 1)
    solvers = ["newton-cholesky"] * (size < 5000) + ["newton-cg", "lbfgs", "saga"]
    best = f"none within {patience:.1f} s"
    for solver in solvers:
        for tol in 10.0 ** -np.arange(3, 13):
            model = linear_model.LogisticRegression(
                C=problem.C, solver=solver, tol=tol, max_iter=10**5, random_state=0
            )
            if not (run := timed(problem, model, patience)):
                break
            if run.result[0] <= bar:
                if run.seconds < patience:
                    best, patience = f"{solver} {run.seconds:.3f} s", run.seconds
                break
    return best


def main() -> None:
    unpin_blas()
    for kind in [name for name in sys.argv[1:] if name != "--ours"] or KINDS:
        problem = KINDS[kind]()
        ours = partial(LogisticRegression, C=problem.C, tol=problem.tol)
        auto = timed(problem, ours(), 120)
        lowest, report = auto.result
        line = f"{kind}: auto {auto.seconds:.3f} s"
        line += f" ({report.solver}, {report.passes} passes, {report.stop_reason})"
        for solver in "lbfgs", "saga", "newton":
            run = timed(problem, ours(solver=solver), 1.5 * auto.seconds + 0.1)
            line += f" | {solver} " + (f"{run.seconds:.3f} s" if run else "slower")
        if "--ours" not in sys.argv:
            # Our result bounds the minimum from above, so this bar favours scikit-learn.
            patience = min(10 * auto.seconds + 0.5, 20)
            bar = lowest * (1 + problem.tol)
            line += f" | scikit-learn {best_of_scikit_learn(problem, bar, patience)}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
