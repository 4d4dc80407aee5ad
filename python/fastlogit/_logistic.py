"""The `LogisticRegression` estimator."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from fastlogit import _online
from fastlogit._base import BaseLogistic
from fastlogit._data import Schema, TrainingData
from fastlogit._monitor import has_callbacks
from fastlogit._parameters import (
    BOOLEAN,
    SHARED_RULES,
    Rule,
    apply_penalty_name,
    check_parameters,
    is_real,
)
from fastlogit._solve import Solver
from fastlogit._warm_start import starting_table


class LogisticRegression(BaseLogistic):
    """Logistic regression, fitted to the minimum of

        C * sum_i s_i * logloss(y_i, x_i.w + b + offset_i)
          + sum_j f_j * ((1 - l1_ratio) / 2 * w_j^2 + l1_ratio * |w_j|)

    where `s` is sample weight times class weight, and `f` is `penalty_factor`.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        The older way to choose the penalty. It overrides `l1_ratio`, and None overrides `C`.
    C : float, default=1.0
        The inverse of the penalty's strength. `np.inf` means no penalty.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1.
    dual : bool, default=False
        Accepted for compatibility; it changes nothing.
    tol : float, default=1e-4
        The relative distance from the minimum at which a fit has converged, for every solver.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    intercept_scaling : float, default=1
        With `solver="liblinear"`, the intercept is penalised like a column of this value.
    class_weight : dict or "balanced", optional
        A weight for each class.
    random_state : int or RandomState, optional
        The seed of the stochastic solvers. None is a fixed seed.
    solver : str, default="auto"
        "auto", "lbfgs", "saga" (or "sag"), "sgd", "newton", "newton-cg", "newton-cholesky", or
        "liblinear", which is "auto" with a penalised intercept. Each takes every penalty.
    max_iter : int, optional
        The most iterations or epochs. None goes on until the fit converges or stalls.
    verbose : int, default=0
        Above 0, shows the objective and the gap as the fit goes.
    warm_start : bool, default=False
        Whether `fit` starts from the present coefficients.
    n_jobs : int, optional
        The threads to use. None and -1 mean all allowed cores, -2 all but one.
    multi_class : {"multinomial", "ovr"}, default="multinomial"
        For three classes or more: one softmax, or each class against the rest. The "auto" of
        older scikit-learn releases means the latter with "liblinear", and else the former.
    penalty_factor : array of shape (n_features,) or dict, optional
        Scales each coefficient's penalty; 0 frees it. A dict goes by feature name or position,
        and leaves the others at 1.
    threshold : float, optional
        The least probability at which `predict` gives the second of two classes. For multilabel
        targets it may be one number for each label.
    restore_priors : bool, float, array or dict, default=False
        True shifts the intercepts after the fit to undo `class_weight`. Known base rates (that of
        the second of two classes, or one for each class) shift them to match those.

    Attributes
    ----------
    coef_ : array of shape (1, n_features) or (n_classes, n_features)
    intercept_ : array of shape (1,) or (n_classes,)
    classes_ : array of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : array of shape (n_features,), if X had string column names
    n_iter_ : array of shape (1,), or (n_classes,) for one-vs-rest and multilabel fits
    report_ : Report
        Which methods ran, whether they converged, and how close they came.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **SHARED_RULES,
        "C": (lambda v: is_real(v) and v > 0, "a positive number, or inf for no penalty"),
        "l1_ratio": (lambda v: v is None or (is_real(v) and 0 <= v <= 1), "between 0 and 1"),
        "warm_start": BOOLEAN,
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        multi_class: str = "multinomial",
        penalty_factor: Any = None,
        threshold: Any = None,
        restore_priors: Any = False,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.multi_class = multi_class
        self.penalty_factor = penalty_factor
        self.threshold = threshold
        self.restore_priors = restore_priors

    @classmethod
    def from_strengths(cls, l1: float = 0.0, l2: float = 0.0, **parameters: Any) -> Self:
        """An estimator that minimises `sum(log loss) + l1 * |w|_1 + l2 / 2 * |w|^2`."""
        for name, strength in (("l1", l1), ("l2", l2)):
            if not (is_real(strength) and 0 <= strength < math.inf):
                raise ValueError(f"{name} must be a finite number of at least 0, not {strength!r}")
        if not l1 + l2:
            return cls(C=math.inf, l1_ratio=0.0, **parameters)
        return cls(C=1 / (l1 + l2), l1_ratio=l1 / (l1 + l2), **parameters)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fits the model. If this fails or is interrupted, an earlier fit stays as it was.

        `y` has one label for each row, or is a dense or sparse multilabel matrix of 0 and 1.
        `offset` is added to the scores, and has their shape.
        """
        data = self._read(X, y, sample_weight, offset)
        return self._fit(data, self._own_solver(data.schema), X, y, sample_weight)

    def _fit(self, data: TrainingData, solver: Solver, X: Any, y: Any, sample_weight: Any) -> Self:
        warm = self.warm_start and self.__sklearn_is_fitted__()
        start = starting_table(self, data.schema) if warm else None
        if self.verbose or has_callbacks(self):
            solution = self._solve_monitored(data, solver, start, (X, y, sample_weight))
        else:
            solution = solver.solve(data, start)
        self._adopt(data.schema, solution)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Learns from one batch by a sweep of SGD, whatever `solver` is.

        The first call needs all of the `classes`, unless `fit` came before or `y` is multilabel.
        The penalty counts once over all rows seen. `coef_` is updated in place.
        """
        check_parameters(self, self._rules)
        data = _online.read_batch(self, X, y, classes, sample_weight, offset)
        _online.learn(self, data, self._own_solver(data.schema))
        return self

    def _own_solver(self, schema: Schema) -> Solver:
        return self._solver(schema, *apply_penalty_name(self.penalty, self.C, self.l1_ratio))
