"""The `LogisticRegression` estimator for Dask collections."""

from __future__ import annotations

from typing import Any, Self

import dask.array as da
from dask import is_dask_collection
from numpy.typing import ArrayLike

from fastlogit import _logistic
from fastlogit._inputs import _column_names
from fastlogit._model import Model
from fastlogit._parameters import SOLVERS, check_parameters, is_count
from fastlogit._summary import Summary
from fastlogit.dask import _predict
from fastlogit.dask._cluster import Cluster
from fastlogit.dask._data import read_on
from fastlogit.dask._graph import has_shape
from fastlogit.dask._solve import ClusterSolver


class LogisticRegression(_logistic.LogisticRegression):
    """`fastlogit.LogisticRegression` for a Dask array of dense or CSR blocks, or a Dask data frame.

    It fits on the cluster of the current `distributed.Client`, and predicts lazily. An X that is
    not a Dask collection is fitted and predicted in this process. The parameters are the same,
    except as follows.

    Parameters
    ----------
    solver : str, default="auto"
        "auto" starts from the blocks' own fits. "saga", "sag" and "sgd" are not available.
    n_jobs : int, optional
        The threads of each task. None means one, since a worker runs a task on each of its threads.

    Attributes
    ----------
    n_rounds_ : int
        How often the fit waited for the cluster.
    """

    n_rounds_: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fits the model. If this fails or is interrupted, an earlier fit stays as it was.

        `y`, `sample_weight` and `offset` are matched to X by position. They may be chunked in any
        way, or be in memory.
        """
        if not is_dask_collection(X):
            super().fit(X, y, sample_weight, offset)
            self.n_rounds_ = 0
            return self
        check_parameters(self, self._rules)
        method = SOLVERS[self.solver]
        if method in ("saga", "sgd"):
            raise ValueError(
                f"solver={self.solver!r} needs all rows in one process. On Dask, use 'auto', "
                "'lbfgs' or one of the Newton solvers."
            )
        seed = self.random_state if is_count(self.random_state) else 0
        threads = self.n_jobs or 1
        with Cluster() as cluster:
            data = read_on(cluster, X, y, sample_weight, offset, self._multi_class, threads)
            data.check_weights(self.class_weight)
            self._check_schema(data.schema)
            solver = ClusterSolver(
                **vars(self._own_solver(data.schema)),
                local_seed=seed if method == "auto" and self.max_iter != 0 else None,
            )
            self._fit(data, solver, X, y, sample_weight)
        self.n_rounds_ = cluster.rounds
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Learns from one batch that is in memory."""
        _refuse_collection(X, "partial_fit", "Use fit with warm_start=True, or pass one block.")
        return super().partial_fit(X, y, classes, sample_weight, offset)

    def summary(self, X: Any, *arguments: Any, **options: Any) -> Summary:
        """The table of `fastlogit.LogisticRegression.summary`, for data that is in memory."""
        _refuse_collection(X, "summary", "Pass X.compute() if it fits.")
        return super().summary(X, *arguments, **options)

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The scores; for a Dask collection, as a lazy array."""
        return self._apply("decision_function", X, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """The probability of each class; for a Dask collection, as a lazy array."""
        return self._apply("predict_proba", X, offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """The logarithms of the probabilities; for a Dask collection, as a lazy array."""
        return self._apply("predict_log_proba", X, offset)

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The class of each row; for a Dask collection, as a lazy array."""
        return self._apply("predict", X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of `predict`, counted where the blocks are."""
        if not is_dask_collection(X):
            return super().score(X, y, sample_weight, offset)
        return _predict.accuracy(self._model_for(X), X, y, sample_weight, offset)

    def _apply(self, method: str, X: Any, offset: Any) -> Any:
        if not is_dask_collection(X):
            return getattr(super(), method)(X, offset)
        return _predict.predict(self._model_for(X), method, X, offset)

    def _model_for(self, X: Any) -> Model:
        """A copy for the workers, once X's columns have been checked where they are known."""
        model = self.to_model().with_n_jobs(self.n_jobs or 1)
        if has_shape(X) and X.ndim == 2:
            count = X.shape[1]
            names = None if isinstance(X, da.Array) else _column_names(list(X.columns))
            if is_count(count):
                self._check_columns(count, names, model.n_features_in_)
        return model


def _refuse_collection(X: Any, method: str, cure: str) -> None:
    if is_dask_collection(X):
        raise TypeError(f"{method} would load the whole Dask collection into this process. {cure}")
