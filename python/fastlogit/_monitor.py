"""Following one fit, for `verbose` and for scikit-learn's callbacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fastlogit._progress import Display
from fastlogit._report import Report
from fastlogit._weights import Floats

try:
    from sklearn.callback import CallbackSupportMixin as CallbackSupport
    from sklearn.callback import with_callbacks
except ImportError:  # scikit-learn has had callbacks since 1.9

    class CallbackSupport:  # type: ignore[no-redef]
        pass

    def with_callbacks(method: Any) -> Any:
        return method


__all__ = ["CallbackSupport", "Monitor", "has_callbacks", "with_callbacks"]


class Monitor:
    """`attributes` gives the fitted attributes of a table of coefficients."""

    def __init__(
        self,
        estimator: Any,
        display: Display,
        attributes: Callable[..., dict[str, Any]],
        X: Any,
        y: Any,
        sample_weight: Any,
    ) -> None:
        self._display, self._attributes = display, attributes
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._arguments = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self._context = None
        self._state: Callable[[], dict[str, Any]] | None = None
        if has_callbacks(estimator):
            self._context = estimator._init_callback_context(max_subtasks=None)
            self._context.call_on_fit_task_begin(**self._arguments)

    @property
    def wants_coefficients(self) -> bool:
        return self._context is not None

    def show(self, done: int, objective: float, gap: float) -> None:
        self._display.show(done, f"objective {objective:.8g}, gap {gap:.1e}")

    def step(self, iterations: int, objective: float, gap: float, table: Floats | None) -> bool:
        """Reports a finished iteration, and returns whether a callback asks to stop."""
        self.show(iterations, objective, gap)
        if self._context is None:
            return False
        task = self._context.subcontext(task_name="iteration")
        task.call_on_fit_task_begin(**self._arguments, reconstruction_attributes=self._state)
        self._state = None if table is None else lambda: self._attributes(table)
        return task.call_on_fit_task_end(**self._arguments, reconstruction_attributes=self._state)

    def finish(self, table: Floats, totals: Floats | None, report: Report) -> None:
        self.show(len(report.per_class) or report.iterations, report.objective, report.gap)
        if self._context is not None:
            self._context.call_on_fit_task_end(
                **self._arguments, reconstruction_attributes=lambda: self._attributes(table, totals)
            )


def has_callbacks(estimator: Any) -> bool:
    return bool(getattr(estimator, "_skl_callbacks", None))
