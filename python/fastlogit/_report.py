"""How a fit went."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple


class Step(NamedTuple):
    """One measured iterate."""

    seconds: float
    passes: float
    objective: float
    gap: float


_as_step = partial(tuple.__new__, Step)


@dataclass(frozen=True)
class Report:
    """An estimator's `report_`.

    The objective is `C` times the weighted log loss, plus the penalty; with no penalty it is the
    loss alone. `gap` is its relative distance from the minimum, by the means in `gap_kind`.
    A one-vs-rest or multilabel fit sums up the reports of its problems, which are in `per_class`.
    """

    solver: str
    converged: bool
    stop_reason: str
    objective: float
    gap: float
    gap_kind: str
    iterations: int
    passes: float
    seconds: float
    threads: int
    separating: tuple[int, ...] = ()
    history: tuple[Step, ...] = field(default=(), repr=False)
    per_class: tuple[Report, ...] = field(default=(), repr=False)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any], scale: float = 1.0) -> Report:
        """From the core's report, whose objectives need `scale`, or from a saved one."""
        known = {name: fields[name] for name in cls.__dataclass_fields__ if name in fields}
        known["objective"] *= scale
        known["separating"] = tuple(known.get("separating") or ())
        known["history"] = tuple(
            Step(seconds, passes, objective * scale, gap)
            for seconds, passes, objective, gap in known.get("history", ())
        )
        known["per_class"] = tuple(map(cls.from_dict, known.get("per_class", ())))
        return cls(**known)

    def __getstate__(self) -> dict[str, Any]:
        # Plain tuples are pickled ten times faster than named ones.
        return vars(self) | {"history": tuple(map(tuple, self.history))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, history=tuple(map(_as_step, state["history"])))

    def to_dict(self) -> dict[str, Any]:
        """The fields, as `from_dict` takes them."""
        return vars(self) | {"per_class": [report.to_dict() for report in self.per_class]}

    @classmethod
    def combine(cls, reports: Sequence[Report], seconds: float, threads: int) -> Report:
        worst = next((report for report in reports if not report.converged), reports[0])
        methods = (name for report in reports for name in report.solver.split("+") if name)
        kinds = {report.gap_kind for report in reports}
        return cls(
            solver="+".join(dict.fromkeys(methods)),
            converged=worst.converged,
            stop_reason=worst.stop_reason,
            objective=sum(report.objective for report in reports),
            gap=max(report.gap for report in reports),
            gap_kind=kinds.pop() if len(kinds) == 1 else "estimate",
            iterations=max(report.iterations for report in reports),
            passes=sum(report.passes for report in reports),
            seconds=seconds,
            threads=threads,
            separating=tuple(sorted({j for report in reports for j in report.separating})),
            per_class=tuple(reports),
        )
