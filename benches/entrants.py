"""Each library as a function (X, y, C, l1_ratio, tol) -> (coef, intercept).

All minimise C * sum(log loss) + (1 - l1_ratio) / 2 * |w|^2 + l1_ratio * |w|_1, on every core that
they can use. A `tol` of None leaves fastlogit and scikit-learn at their defaults.
"""

from functools import partial
from importlib import metadata

import numpy as np
import scipy.sparse as sp
from measure import CORES

ENOUGH = 100_000  # iterations


def fastlogit(X, y, C, l1_ratio, tol, solver="auto"):
    from fastlogit import LogisticRegression

    stop = {"tol": tol} if tol else {}
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, solver=solver, **stop).fit(X, y)
    if not tol and not model.report_.converged:
        raise RuntimeError(f"fastlogit did not converge: {model.report_}")
    return model.coef_, model.intercept_


def sklearn(X, y, C, l1_ratio, tol, **options):
    from sklearn.linear_model import LogisticRegression

    stop = {"tol": tol, "max_iter": ENOUGH} if tol else {}
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, random_state=0, **options, **stop).fit(X, y)
    return model.coef_, model.intercept_


def liblinear(X, y, C, l1_ratio, tol):
    from liblinear.liblinearutil import train

    options = f"-s {6 if l1_ratio else 0} -c {C} -e {tol} -B 1 -R -m {CORES} -q"
    model = train(y.astype(float), sp.csr_matrix(X), options)
    sign = 1 if model.get_labels()[0] == 1 else -1
    weights = sign * np.ctypeslib.as_array(model.w, (X.shape[1] + 1,))
    return weights[None, :-1], weights[-1:]


def snapml(X, y, C, l1_ratio, tol):
    from snapml import LogisticRegression

    model = LogisticRegression(
        regularizer=1 / C,
        penalty="l1" if l1_ratio else "l2",
        dual=not l1_ratio,
        tol=tol,
        max_iter=ENOUGH,
        fit_intercept=True,
        n_jobs=CORES,
        random_state=0,
    )
    model.fit(X, y)
    return model.coef_.reshape(1, -1), np.ravel(model.intercept_)


def cyanure(X, y, C, l1_ratio, tol):
    from cyanure.estimators import Classifier

    strength, mixed = 1 / (C * len(y)), 0 < l1_ratio < 1
    model = Classifier(
        loss="logistic" if y.max() == 1 else "multiclass-logistic",
        penalty="elasticnet" if mixed else "l1" if l1_ratio else "l2",
        lambda_1=strength * l1_ratio if mixed else strength,
        lambda_2=strength * (1 - l1_ratio) * mixed,
        tol=tol,
        max_iter=ENOUGH,
        verbose=False,
        n_threads=CORES,
        duality_gap_interval=2,
    )
    model.fit(X, y)
    return model.coef_.reshape(X.shape[1], -1).T, np.ravel(model.intercept_)


def glum(X, y, C, l1_ratio, tol):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial", alpha=1 / (C * len(y)), l1_ratio=l1_ratio, gradient_tol=tol
    )
    model.fit(X, y)
    return model.coef_[None], np.ravel(model.intercept_)


# A name's first word is its package on PyPI.
PEERS = {
    "liblinear-multicore": liblinear,
    "snapml": snapml,
    "cyanure": cyanure,
    "glum": glum,
    "scikit-learn liblinear-dual": partial(sklearn, solver="liblinear", dual=True),
    **{
        f"scikit-learn {solver}": partial(sklearn, solver=solver)
        for solver in ("lbfgs", "saga", "newton-cg", "newton-cholesky")
    },
}


def is_installed(peer: str) -> bool:
    return any(metadata.distributions(name=peer.split()[0]))
