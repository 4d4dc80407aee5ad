"""What the estimators share: from parameters to a `Solver`, and from a `Solution` to attributes.

A `fit` reads its data (`_read`), solves (`_solver(...).solve`), and only then changes the
estimator, in one step (`_adopt`). So a fit that fails or is interrupted leaves the last one whole.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy.sparse
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from fastlogit import _fastlogit
from fastlogit._archive import File
from fastlogit._curvature import Curvature, coarsen
from fastlogit._data import Schema, TrainingData
from fastlogit._diagnosis import warn_if_short
from fastlogit._inputs import is_sparse, read_matrix
from fastlogit._labels import are_plain_labels, comparable
from fastlogit._model import Model
from fastlogit._monitor import CallbackSupport, Monitor, with_callbacks
from fastlogit._parameters import (
    SHARED_RULES,
    SOLVERS,
    Rule,
    check_parameters,
    objective_scale,
    read_penalty_factor,
)
from fastlogit._predictor import Predictor, read_threshold
from fastlogit._progress import Display
from fastlogit._report import Report
from fastlogit._solve import Solution, Solver
from fastlogit._warn import warn
from fastlogit._weights import Floats, prior_shift, read_base_rates

if TYPE_CHECKING:
    from fastlogit._summary import Summary


class BaseLogistic(CallbackSupport, Predictor, ClassifierMixin, BaseEstimator, ABC):
    """A subclass has the parameters annotated here, `threshold` and `n_jobs`, and a `fit`."""

    _rules: ClassVar[dict[str, Rule]] = SHARED_RULES

    penalty: str | None
    dual: bool
    tol: float
    fit_intercept: bool
    intercept_scaling: float
    class_weight: Any
    random_state: Any
    solver: str
    max_iter: int | None
    verbose: int
    multi_class: str
    penalty_factor: Any
    restore_priors: Any

    n_features_in_: int
    feature_names_in_: NDArray[Any]
    n_iter_: NDArray[np.int32]
    report_: Report

    # These defaults serve an estimator that was given `coef_` and `intercept_` without a fit.
    _fitted_link: str | None = None
    _prior_shift: Floats | float = 0.0  # what `restore_priors` added to the intercepts
    _curvature: Sequence[Curvature | None] = ()  # of a fit, until `partial_fit` takes it over
    _class_totals: Floats | None = None
    _sgd_state: NDArray[np.float32] | None = None

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """The accuracy of `predict`."""
        from sklearn.metrics import accuracy_score

        # A subclass that was written for scikit-learn may have a `predict` that takes X alone.
        predicted = self.predict(X) if offset is None else self.predict(X, offset)
        if sample_weight is None and are_plain_labels(y, predicted):
            # scikit-learn's checks would take many times as long as the prediction did.
            return float(np.mean(np.asarray(y) == predicted))
        truth, predicted = comparable(y, predicted)
        return float(accuracy_score(truth, predicted, sample_weight=sample_weight))

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        errors: str | None = None,
        weights: str = "frequency",
        level: float = 0.95,
        reference: Any = None,
        per_sd: bool = False,
        feature_names: ArrayLike | None = None,
    ) -> Summary:
        """Coefficients, odds ratios and, where they are valid, standard errors and p-values.

        It takes the data of the fit, and refuses any other. The estimator is left as it is.

        errors : {"classical", "sandwich"}, optional
            By default classical, unless there are class weights or sampling weights.
        weights : {"frequency", "sampling"}, default="frequency"
            Whether `sample_weight` counts repeated rows, or undoes unequal sampling.
        level : float, default=0.95
            The confidence of the intervals.
        reference : label, optional
            The class that the others are compared with. By default the first.
        per_sd : bool, default=False
            Gives each feature's effect per standard deviation, and not per unit.
        feature_names : sequence of str, optional
            By default the columns of a data frame.
        """
        from fastlogit._summarise import Request, summarise

        request = Request(errors, weights, level, reference, per_sd, feature_names)
        return summarise(self, X, y, sample_weight, offset, request)

    def to_model(self) -> Model:
        """An immutable copy of the fitted model, for serving."""
        return self._as_model(copy=True)

    def save(self, file: File) -> None:
        """Writes a file for `fastlogit.load`. A path is replaced whole, or not at all."""
        self._as_model(copy=False).save(file)

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn estimator that predicts the same, or an error if there is none."""
        return self._as_model(copy=False).to_sklearn()

    def sparsify(self) -> Self:
        """Stores `coef_` as a CSR matrix, which saves memory when most of it is zero."""
        self._check_fitted()
        self.coef_ = csr_class()(self.coef_)
        return self

    def densify(self) -> Self:
        """Stores `coef_` as an array again."""
        self._check_fitted()
        if is_sparse(self.coef_):
            self.coef_ = self.coef_.toarray(order="F")
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_") and hasattr(self, "intercept_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _link(self) -> str:
        return self._fitted_link or self._multi_class

    @property
    def _multi_class(self) -> str:
        if self.multi_class in ("auto", "deprecated"):  # As in scikit-learn before 1.8.
            return "ovr" if self.solver == "liblinear" else "multinomial"
        return self.multi_class

    def _as_model(self, copy: bool) -> Model:
        return Model(
            *self._dense_coefficients(),
            self.classes_,
            link=self._link,
            feature_names=getattr(self, "feature_names_in_", None),
            threshold=self.threshold,
            needs_offset=self._needs_offset,
            report=getattr(self, "report_", None),
            n_jobs=self.n_jobs,
            copy=copy,
        )

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            ) from None

    def _check_columns(self, count: int, names: NDArray[Any] | None, expected: int) -> None:
        super()._check_columns(count, names, expected)
        name, named = type(self).__name__, hasattr(self, "feature_names_in_")
        if names is None and named:
            warn(f"X does not have valid feature names, but {name} was fitted with feature names")
        elif names is not None and not named:
            warn(f"X has feature names, but {name} was fitted without feature names")

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> TrainingData:
        """Checks the parameters and the data of a `fit`."""
        check_parameters(self, self._rules)
        data = TrainingData.read(
            read_matrix(X),
            y,
            sample_weight,
            offset,
            multi_class=self._multi_class,
            n_jobs=self.n_jobs,
        )
        data.check_weights(self.class_weight)
        self._check_schema(data.schema)
        return data

    def _read_more(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, classes: NDArray[Any] | None
    ) -> TrainingData:
        """Reads data that must suit the model so far, if there is one, and may lack `classes`."""
        parts, names = read_matrix(X)
        if self.__sklearn_is_fitted__():
            self._check_columns(parts[1], names, np.shape(self.coef_)[-1])
            self._check_offset_given(offset)
        return TrainingData.read(
            (parts, names),
            y,
            sample_weight,
            offset,
            multi_class="multinomial" if self._link == "multinomial" else "ovr",
            classes=classes,
            n_jobs=self.n_jobs,
        )

    def _check_schema(self, schema: Schema) -> None:
        """Refuses, before any time is spent, parameters that do not suit these classes."""
        multilabel = schema.link == "multilabel"
        if self.threshold is not None:
            read_threshold(self.threshold, len(schema.classes), multilabel)
        read_base_rates(self.restore_priors, schema.classes, multilabel)

    @abstractmethod
    def _own_solver(self, schema: Schema) -> Solver:
        """The solver with this estimator's own penalty."""

    def _solver(self, schema: Schema, C: float, l1_ratio: float) -> Solver:
        l1, l2 = l1_ratio / C, (1 - l1_ratio) / C
        on_intercept = (0.0, 0.0)
        if self.solver == "liblinear":
            # There the intercept is the coefficient of a column of `intercept_scaling`.
            scaling = float(self.intercept_scaling)
            on_intercept = (l1 / scaling, l2 / scaling / scaling)
        factors = read_penalty_factor(self.penalty_factor, schema)
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31 - 1)
        return Solver(
            _fastlogit.Penalty(l1, l2, factors, on_intercept),
            _fastlogit.Settings(
                SOLVERS[self.solver], self.tol, self.max_iter, seed or 0, self.n_jobs
            ),
            objective_scale(C),
            bool(self.fit_intercept),
            self.class_weight,
            self.n_jobs,
            self._restores_priors,
        )

    @with_callbacks
    def _solve_monitored(
        self, data: TrainingData, solver: Solver, start: Floats | None, given: tuple[Any, ...]
    ) -> Solution:
        """Solves for `verbose` and callbacks, which are told the `given` X, y and weights."""
        schema = data.schema
        unit, total = ("class", schema.width) if schema.is_split else ("iteration", self.max_iter)
        with Display(self.verbose, type(self).__name__, unit, total) as display:
            monitor = Monitor(self, display, partial(self._model_attributes, schema), *given)
            solution = solver.solve(data, start, monitor=monitor)
            monitor.finish(solution.table, solution.totals, solution.report)
        return solution

    @property
    def _restores_priors(self) -> bool:
        return not isinstance(self.restore_priors, (bool, np.bool_)) or bool(self.restore_priors)

    def _shift(self, schema: Schema, totals: Floats | None) -> Floats | float:
        if totals is None:
            return 0.0
        rates = read_base_rates(self.restore_priors, schema.classes, schema.link == "multilabel")
        return prior_shift(totals, rates)

    def _model_attributes(
        self, schema: Schema, table: NDArray[Any], totals: Floats | None = None
    ) -> dict[str, Any]:
        """The attributes that predicting needs. `coef_` is a view of `table` where it can be."""
        shift = self._shift(schema, totals)
        dtype = np.float64 if self.solver == "liblinear" else schema.dtype  # As in scikit-learn.
        attributes = {
            "coef_": table[:-1].T.astype(dtype, copy=False),
            "intercept_": (table[-1] + shift).astype(dtype),
            "classes_": schema.classes,
            "n_features_in_": schema.columns,
            "_fitted_link": schema.link,
            "_needs_offset": schema.has_offset,
            "_prior_shift": shift,
        }
        if schema.names is not None:
            attributes["feature_names_in_"] = schema.names
        return attributes

    def _adopt(self, schema: Schema, solution: Solution, **more: Any) -> None:
        """Warns if the solution fell short, then makes it, and `more` attributes, the fit."""
        warn_if_short(solution.report, schema, self.tol, self.max_iter)
        self._replace_fit(
            self._model_attributes(schema, solution.table, solution.totals)
            | report_attributes(solution.report)
            | {"_curvature": tuple(map(coarsen, solution.curvature))}
            | {"_class_totals": solution.totals, **more}
        )

    def _replace_fit(self, attributes: dict[str, Any]) -> None:
        stale = ("feature_names_in_", "report_", "_curvature", "_class_totals", "_sgd_state")
        self.__dict__ = {k: v for k, v in vars(self).items() if k not in stale} | attributes


def csr_class() -> type:
    """The one that scikit-learn is set to return. Its older releases have no such setting."""
    arrays = sklearn.get_config().get("sparse_interface") == "sparray"
    return scipy.sparse.csr_array if arrays else scipy.sparse.csr_matrix


def report_attributes(report: Report) -> dict[str, Any]:
    iterations = [each.iterations for each in report.per_class or (report,)]
    return {"report_": report, "n_iter_": np.array(iterations, np.int32)}
