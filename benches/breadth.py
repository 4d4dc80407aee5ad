"""Default fits on problems of many kinds, beside our named solvers and scikit-learn's best.

python benches/breadth.py [--ours] [KIND ...]

scikit-learn gets each of its likely solvers, at the loosest tolerance that solves the problem.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
from fastlogit import LogisticRegression
from kinds import KINDS, Problem
from measure import isolated, objective, unpin_blas
from sklearn import linear_model


def timed(problem: Problem, model: Any, patience: float) -> Any:
    def summarise(fitted: Any) -> tuple[float, Any]:
        X, y, C, weight, _, l1_ratio = problem
        reached = objective(X, y, C, l1_ratio, fitted.coef_, fitted.intercept_, weight)
        return reached, getattr(fitted, "report_", None)

    warm_up = partial(model.fit, np.eye(4), [0, 1, 0, 1])
    return isolated(
        partial(model.fit, problem.X, problem.y, problem.weight), summarise, warm_up, patience
    )


def best_of_scikit_learn(problem: Problem, bar: float, patience: float) -> str:
    size = problem.X.shape[1] * int(problem.y.max() + 1)
    solvers = ["newton-cholesky"] * (size < 5000) + ["newton-cg", "lbfgs", "saga"]
    # liblinear's intercept is penalised, but a large scaling can make that negligible.
    liblinear = ["liblinear"] * int(problem.y.max() == 1)
    solvers = liblinear + (["saga"] if problem.l1_ratio else solvers)
    best = f"none within {patience:.1f} s"
    for solver in solvers:
        for tol in 10.0 ** -np.arange(3, 13):
            model = linear_model.LogisticRegression(
                C=problem.C, l1_ratio=problem.l1_ratio, solver=solver, tol=tol, max_iter=10**5
            ).set_params(random_state=0, intercept_scaling=10)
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
        ours = partial(LogisticRegression, C=problem.C, l1_ratio=problem.l1_ratio, tol=problem.tol)
        auto = timed(problem, ours(), 120)
        if auto.seconds < 2:
            # The first run can share the cores with OpenBLAS, which spins after making the data.
            auto = timed(problem, ours(), 120)
        lowest, report = auto.result
        line = f"{kind}: auto {auto.seconds:.3f} s, +{auto.extra_mb:.0f} MB"
        line += f" ({report.solver}, {report.passes} passes, {report.stop_reason})"
        for solver in "lbfgs", "saga", "newton":
            run = timed(problem, ours(solver=solver), 1.5 * auto.seconds + 0.1)
            line += f" | {solver} " + (f"{run.seconds:.3f} s" if run else "slower")
        if "--ours" not in sys.argv:
            # Our result bounds the minimum from above, so this bar favours scikit-learn.
            patience = min(5 * auto.seconds + 0.5, 15)
            bar = lowest * (1 + problem.tol)
            line += f" | scikit-learn {best_of_scikit_learn(problem, bar, patience)}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
