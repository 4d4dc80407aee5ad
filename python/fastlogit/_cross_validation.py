"""The `LogisticRegressionCV` estimator."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from fastlogit._base import BaseLogistic
from fastlogit._cell import Cell
from fastlogit._data import Schema
from fastlogit._logistic import LogisticRegression
from fastlogit._monitor import has_callbacks
from fastlogit._parameters import (
    BOOLEAN,
    SHARED_RULES,
    Rule,
    apply_penalty_name,
    one_of,
    read_grid,
    read_l1_ratios,
)
from fastlogit._scoring import Candidate, knowing_classes, label_log_loss
from fastlogit._search import Judge, Search, StoredPaths, best_place, mean_and_error
from fastlogit._solve import Solver
from fastlogit._weights import Floats

# With store_paths="auto", the most bytes that the compact paths may take.
_STORED_BYTES = 1 << 29


def _is_unset(value: Any) -> bool:
    """scikit-learn's defaults are "warn", and arrive here with copied parameters."""
    return isinstance(value, str) and value in ("auto", "warn")


_BOOLEAN_OR_AUTO: Rule = (lambda v: BOOLEAN[0](v) or _is_unset(v), "True, False or 'auto'")


# For `isinstance`, as in scikit-learn. A real subclass would inherit a `partial_fit` without a C.
@LogisticRegression.register
class LogisticRegressionCV(BaseLogistic):
    """`LogisticRegression` that chooses `C` and `l1_ratio` by cross-validation.

    Parameters
    ----------
    Cs : int or list of float, default=10
        The values of `C` to try, or how many to spread from 1e-4 to 1e4.
    l1_ratios : list of float, optional
        The values of `l1_ratio` to try. None means 0, or what `penalty` implies.
    cv : int, splitter or iterable of (train, test), optional
        By default 5 stratified folds.
    scoring : str, callable or None, default="auto"
        "auto" selects by log loss, and leaves `score` as the accuracy. Any other scorer serves
        both. None is the accuracy.
    refit : bool, default=True
        Whether to fit all rows at the chosen values. If not, each fold's best model is averaged.
    one_standard_error : bool, default=False
        Chooses the least `C` whose mean score is within one standard error of the best.
    store_paths : bool or "auto", default="auto"
        Whether to keep the coefficients for `coefs_paths_`. "auto" does if they fit in 512 MB
        without their zeros.
    use_legacy_attributes : bool, default=True
        Which of scikit-learn's two layouts the attributes below have.

    The other parameters are those of `LogisticRegression`.

    Attributes
    ----------
    Cs_, l1_ratios_ : array
        The grid.
    C_, l1_ratio_ : float
        The choice. Legacy: repeated for each row of `coef_`.
    scores_, n_iter_ : array of shape (n_folds, n_l1_ratios, n_Cs)
        Legacy: (n_folds, n_Cs), and a last axis if `l1_ratios` is given; `scores_` has that in a
        dict by class, and `n_iter_` behind an axis of length 1.
    coefs_paths_ : array of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_features + 1)
        Made on first use. Legacy: laid out like `scores_`, with the features last.
    report_ : Report
        Of the refit.
    """

    __metadata_request__score: ClassVar[dict[str, str]] = {"sample_weight": UNUSED}

    _rules: ClassVar[dict[str, Rule]] = {
        **SHARED_RULES,
        "penalty": one_of("l1", "l2", "elasticnet", "deprecated"),
        "scoring": (
            lambda v: v is None or isinstance(v, str) or callable(v),
            "a scorer's name, a callable or None",
        ),
        "refit": BOOLEAN,
        "one_standard_error": BOOLEAN,
        "store_paths": _BOOLEAN_OR_AUTO,
        "use_legacy_attributes": _BOOLEAN_OR_AUTO,
    }

    Cs_: Floats
    l1_ratios_: NDArray[Any]
    C_: Any
    l1_ratio_: Any
    scores_: Any
    _scores: Floats  # (folds, l1_ratios, Cs), whatever the layout
    _paths: StoredPaths
    _has_intercepts: bool

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = "auto",
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
        one_standard_error: bool = False,
        store_paths: bool | str = "auto",
        multi_class: str = "multinomial",
        penalty_factor: Any = None,
        threshold: Any = None,
        restore_priors: Any = False,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.one_standard_error = one_standard_error
        self.store_paths = store_paths
        self.multi_class = multi_class
        self.penalty_factor = penalty_factor
        self.threshold = threshold
        self.restore_priors = restore_priors

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Cross-validates and fits. If this fails or is interrupted, an earlier fit stays.

        `params` may hold `groups` for the splitter, and with metadata routing whatever the
        splitter or the scorer requests. The weights count in the scores too.
        """
        data = self._read(X, y, sample_weight, offset)
        if self.one_standard_error and not self.refit:
            raise ValueError("one_standard_error chooses across the folds, so it needs refit=True")
        schema, Cs, (given, ratios) = data.schema, read_grid(self.Cs), self._read_ratios()
        split_params, score_params = self._route("fit", data.sample_weight, params)
        search = Search(self, X, data, self.cv, split_params, Cs, ratios)
        room = _STORED_BYTES if _is_unset(self.store_paths) else math.inf if self.store_paths else 0
        paths = StoredPaths(schema, search.shape, room)
        leaders: dict[int, tuple[tuple[float, int, int], Cell]] = {}
        for (fold, ratio, step), cell in search.run(self._judge(schema, score_params)):
            paths.add((fold, ratio, step), cell)
            rank = (search.scores[fold, ratio, step], -step, -ratio)
            if not (self.refit or math.isnan(rank[0])) and (
                fold not in leaders or rank > leaders[fold][0]
            ):
                leaders[fold] = rank, cell
        ratio, step = self._choose(search.scores, Cs)
        results = {"Cs_": Cs, "l1_ratios_": given, "_scores": search.scores, "_paths": paths}
        results["_has_intercepts"] = bool(self.fit_intercept)
        if self.refit:
            C, l1_ratio = float(Cs[step]), ratios[ratio]
            solver = self._solver(schema, C, l1_ratio)
            if has_callbacks(self):
                solution = self._solve_monitored(data, solver, None, (X, y, sample_weight))
            else:
                solution = solver.solve(data)
            self._adopt(
                schema, solution, **results, **self._laid_out(schema, search, given, C, l1_ratio)
            )
            return self
        # A fold that lacks a class would drag that class's mean score down without limit.
        folds = [fold for fold in leaders if not search.lacking[fold].any()] or list(leaders)
        ranks, cells = zip(*(leaders[fold] for fold in folds), strict=True)
        C, l1_ratio = np.mean([(Cs[-step], ratios[-ratio]) for _, step, ratio in ranks], axis=0)
        table: Any = sum(cell.table(schema) for cell in cells)
        results |= self._laid_out(schema, search, given, float(C), float(l1_ratio))
        self._replace_fit(self._model_attributes(schema, table / len(cells)) | results)
        return self

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> float:
        """The accuracy, or the score by `scoring` if that was given."""
        _, params = self._route("score", sample_weight, params)
        self._check_fitted()
        if _is_unset(self.scoring):
            return super().score(X, y, params.get("sample_weight"), offset)
        model = self if offset is None else Candidate.like(self, vars(self), offset)
        return self._scorer_for(self.classes_, self._link)(model, X, y, **params)

    @property
    def coefs_paths_(self) -> Any:
        """The coefficients of every fit, with the intercept last if there is one."""
        self._check_fitted()
        paths = self._paths.dense()
        if paths is None:
            raise AttributeError(
                "coefs_paths_ was not kept, to save memory. Fit with store_paths=True to have it."
            )
        paths = paths if self._has_intercepts else paths[..., :-1]
        if not isinstance(self.scores_, dict):
            return paths
        by_class = (_legacy(paths[:, :, :, k], self.l1_ratios_) for k in range(paths.shape[3]))
        return dict(zip(self.scores_, by_class, strict=True))

    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` and `score` send their metadata."""
        splitting = MethodMapping().add(caller="fit", callee="split")
        scoring = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=splitting)
            .add(scorer=self._scorer(), method_mapping=scoring.add(caller="score", callee="score"))
        )

    def _own_solver(self, schema: Schema) -> Solver:
        return self._solver(schema, float(np.ravel(self.C_)[0]), float(np.ravel(self.l1_ratio_)[0]))

    @property
    def _scoring(self) -> Any:
        if self.scoring is None:
            return "accuracy"
        return "neg_log_loss" if _is_unset(self.scoring) else self.scoring

    def _scorer(self) -> Any:
        scorer = get_scorer(self._scoring)
        if isinstance(self._scoring, str) and _is_routing():
            # A name cannot carry a request, so it gets the weights as it does without routing.
            scorer.set_score_request(sample_weight=True)
        return scorer

    def _scorer_for(self, classes: NDArray[Any], link: str) -> Any:
        if link != "multilabel":
            return knowing_classes(self._scorer(), classes)
        return label_log_loss if self._scoring == "neg_log_loss" else self._scorer()

    def _judge(self, schema: Schema, params: dict[str, Any]) -> Judge:
        native = ("neg_log_loss", "accuracy") if self.threshold is None else ("neg_log_loss",)
        metric = self._scoring if self._scoring in native else None
        return Judge(self._scorer_for(schema.classes, schema.link), params, metric)

    def _route(
        self, method: str, sample_weight: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The parameters of the splitter and of the scorer."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if _is_routing():
            routed = process_routing(self, method, **weights, **params)
            return dict(routed.splitter.split) if method == "fit" else {}, dict(routed.scorer.score)
        if unknown := params.keys() - ({"groups"} if method == "fit" else set()):
            raise ValueError(
                f"Passing {sorted(unknown)} to {type(self).__name__}.{method} is only supported if "
                "enable_metadata_routing=True, which sklearn.set_config sets."
            )
        return params, weights

    def _read_ratios(self) -> tuple[NDArray[Any], list[float]]:
        """`l1_ratios_`, and the ratios that hold once `penalty` has had its say."""
        unset = self.l1_ratios is None or _is_unset(self.l1_ratios)
        if unset and self.penalty == "elasticnet":
            raise ValueError("l1_ratios must be specified when penalty is elasticnet.")
        given = np.array([None]) if unset else read_l1_ratios(self.l1_ratios)
        return given, [apply_penalty_name(self.penalty, 1.0, ratio)[1] for ratio in given.tolist()]

    def _choose(self, scores: Floats, Cs: Floats) -> tuple[int, int]:
        mean, error = mean_and_error(scores)
        ratio, step = best_place(mean)
        if self.one_standard_error:
            close = np.flatnonzero(mean[ratio] >= mean[ratio, step] - error[ratio, step])
            step = int(min([step, *close], key=Cs.__getitem__))
        return ratio, step

    def _laid_out(
        self, schema: Schema, search: Search, given: NDArray[Any], C: float, l1_ratio: float
    ) -> dict[str, Any]:
        if not self.use_legacy_attributes:
            return {
                "C_": C,
                "l1_ratio_": l1_ratio,
                "scores_": search.scores,
                "n_iter_": search.iterations,
            }
        labels = schema.classes[-schema.width :]
        return {
            "C_": np.full(schema.width, C),
            "l1_ratio_": np.full(schema.width, l1_ratio),
            "scores_": {label: _legacy(search.scores, given).copy() for label in labels},
            "n_iter_": _legacy(search.iterations, given)[None],
        }


def _is_routing() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def _legacy(values: NDArray[Any], l1_ratios: NDArray[Any]) -> NDArray[Any]:
    """From (folds, l1_ratios, Cs, ...) to the older order, which omits ratios that are unset."""
    return values[:, 0] if l1_ratios[0] is None else values.swapaxes(1, 2)
