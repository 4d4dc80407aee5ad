"""Cross-validation beside scikit-learn, and `summary` beside statsmodels.

python benches/selection.py [breast-cancer] [reviews] [summary]
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import corpora
import fastlogit
import numpy as np
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits


def timed(call: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return min(times), result


def compare_searches(
    fit: Callable[[Any], Any], options: dict[str, Any], peers: list[dict[str, Any]], repeats: int
) -> None:
    """Times each search, and measures its fold scores against those of far tighter fits."""
    options = options | {"scoring": "neg_log_loss", "use_legacy_attributes": False}
    entrants = {"fastlogit": fastlogit.LogisticRegressionCV(**options)}
    for peer in peers:
        name = "scikit-learn " + " ".join(f"{key}={value}" for key, value in peer.items())
        entrants[name] = linear_model.LogisticRegressionCV(**options, **peer)
    exact, ours = fastlogit.LogisticRegressionCV(**options, tol=1e-7), None
    fit(exact)
    for name, search in entrants.items():
        seconds, _ = timed(lambda search=search: fit(search), repeats)
        ours = ours or seconds
        error = abs(search.scores_ - exact.scores_).max()
        print(
            f"  {name:<48} {seconds:8.3f} s {seconds / ours:6.1f}x   C {search.C_:<9.5g} "
            f"largest error of a fold score {error:.1e}",
            flush=True,
        )


def breast_cancer() -> None:
    X, y = load_breast_cancer(return_X_y=True)
    X, _, y, _ = train_test_split(X, y, test_size=0.25, stratify=y, random_state=0)
    solvers = ("lbfgs", "newton-cholesky", "liblinear")
    # On so small a table, BLAS threads only slow scikit-learn down. Its folds may use every core.
    with threadpool_limits(1, user_api="blas"):
        compare_searches(
            lambda search: make_pipeline(StandardScaler(), search).fit(X, y),
            {"Cs": 20, "cv": 5, "penalty": "l2", "max_iter": 5000},
            [{"solver": solver, "n_jobs": jobs} for solver in solvers for jobs in (1, -1)],
            repeats=5,
        )


def reviews() -> None:
    X, y = corpora.load("reviews")
    peers = [{"solver": "newton-cg", "n_jobs": -1}]
    compare_searches(lambda search: search.fit(X, y), {"Cs": 10, "cv": 5}, peers, repeats=1)


def summary() -> None:
    import statsmodels.api as sm

    X, y = corpora.load("table")
    design = sm.add_constant(X)
    for errors, cov_type in [("classical", "nonrobust"), ("sandwich", "HC0")]:
        clf = fastlogit.LogisticRegression(C=np.inf)
        ours, table = timed(lambda c=clf, e=errors: c.fit(X, y).summary(X, y, errors=e), 3)
        theirs, peer = timed(lambda c=cov_type: sm.Logit(y, design).fit(disp=0, cov_type=c), 1)
        error = abs(np.array([table.coef / peer.params, table.std_err / peer.bse]) - 1).max()
        print(
            f"  {errors:<10} fastlogit {ours:6.2f} s   statsmodels {theirs:6.2f} s "
            f"{theirs / ours:6.1f}x   largest relative difference {error:.1e}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    benchmarks = {"breast-cancer": breast_cancer, "reviews": reviews, "summary": summary}
    for name in sys.argv[1:] or benchmarks:
        print(name)
        benchmarks[name]()
