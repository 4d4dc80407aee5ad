"""Time to the optimum: fastlogit at its defaults, beside the fastest peer that is installed.

The clock covers the whole call, from the matrix to the coefficients. A peer runs at the loosest
tolerance that brings its objective within 1e-4 of the optimum. fastlogit gets no tuning, and must
itself report convergence. `pip install --group peers` installs all peers.
"""

import argparse
import sys
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import corpora
import entrants
import numpy as np
from measure import CORES, TARGET, Run, isolated, objective, unpin_blas

HERE = Path(__file__).resolve().parent
WORKLOADS = tomllib.loads((HERE / "workloads.toml").read_text())


@dataclass
class Workload:
    name: str
    problem: tuple[Any, Any, float, float]  # X, y, C, l1_ratio
    optimum: float
    peers: dict[str, float]  # the installed ones, fastest first, with their tolerances
    patience: float

    @classmethod
    def load(cls, name: str, patience: float) -> "Workload":
        record = WORKLOADS[name]
        X, y = corpora.load(record["corpus"])
        peers = {k: tol for k, tol in record.get("peers", {}).items() if entrants.is_installed(k)}
        problem = (X, y, record["C"], record["l1_ratio"])
        workload = cls(name, problem, record["optimum"], peers, patience)
        if f"{X.shape} {X.sum():.6g} {y.sum()}" != record["checksum"]:
            print(f"{name}: not the recorded corpus, so the optimum is fastlogit's at tol=1e-8")
            tight = workload.run(entrants.fastlogit, 1e-8) or sys.exit(f"{name}: that fit failed")
            workload.optimum = tight.result
        return workload

    def run(self, entrant: Callable, tol: float | None = None) -> Run | None:
        """One fit, with its objective. A tiny fit first keeps imports off the clock."""
        X, y, _, l1_ratio = self.problem
        tiny = np.random.default_rng(0).normal(size=(300, 20)).astype(X.dtype)
        tiny = tiny if isinstance(X, np.ndarray) else type(X)(tiny)
        return isolated(
            lambda: entrant(*self.problem, tol),
            lambda fitted: objective(*self.problem, *fitted),
            lambda: entrant(tiny, np.arange(300) % (y.max() + 1), 1.0, l1_ratio, 0.1),
            self.patience,
        )

    def excess(self, run: Run) -> float:
        return run.result / self.optimum - 1

    def solve(self, peer: str) -> Run | None:
        """The peer's first run that solves the problem, from its recorded tolerance down."""
        for _ in range(8):
            run = self.run(entrants.PEERS[peer], self.peers[peer])
            if run is None or self.excess(run) <= TARGET:
                return run
            self.peers[peer] /= 2
        return None

    def show(self, entrant: str, runs: list[Run], note: str = "") -> None:
        seconds, excess = median(run.seconds for run in runs), max(map(self.excess, runs))
        figures = f"{seconds:8.3f} s {runs[0].extra_mb:6.0f} MB  excess {excess:8.1e}"
        print(f"{self.name:16}{entrant:30}{figures}  {note}", flush=True)


def race(workload: Workload, solver: str, repeats: int, all_peers: bool) -> float | None:
    """The speed-up over the fastest peer: None without one, and 0 if fastlogit fell short."""
    peers = [peer for peer in workload.peers if solver in ("auto", peer.split()[-1])]
    ours: list[Any] = []
    theirs: dict[str, list[Any]] = {peer: [] for peer in (peers if all_peers else peers[:1])}
    for _ in range(repeats):  # in turns, so that a busy spell slows both sides
        ours.append(workload.run(partial(entrants.fastlogit, solver=solver)))
        for peer, runs in theirs.items():
            runs.append(workload.solve(peer) if all(runs) else None)
    if not all(run and workload.excess(run) <= TARGET for run in ours):
        print(f"{workload.name:16}fastlogit did NOT solve it: {ours}")
        return 0
    workload.show("fastlogit", ours, "" if peers else "no installed peer is known to solve it")
    speedups = []
    for peer, runs in theirs.items():
        if all(runs):
            speedups.append(median(b.seconds / a.seconds for a, b in zip(ours, runs, strict=True)))
            workload.show(peer, runs, f"{speedups[-1]:.1f}x")
        else:
            print(f"{workload.name:16}{peer} failed, or did not solve it in time")
    return min(speedups, default=None)


def plot(workload: Workload, solver: str, folder: Path) -> None:
    """Each point is a whole call at some tolerance, since not every peer shows its iterates."""
    from matplotlib.figure import Figure

    ours = partial(entrants.fastlogit, solver=solver)
    curves = {"fastlogit": (ours, [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6])}
    for peer, tol in workload.peers.items():
        curves[peer] = (entrants.PEERS[peer], [tol * factor for factor in (30, 5, 1, 0.3)])
    if workload.problem[3] == 0:
        curves["scikit-learn at its defaults"] = (entrants.sklearn, [None])
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    ax, floor = figure.subplots(), 1e-8
    for name, (entrant, tolerances) in curves.items():
        runs = [run for tol in tolerances if (run := workload.run(entrant, tol))]
        excesses = [max(workload.excess(run), floor) for run in runs]
        ax.loglog([run.seconds for run in runs], excesses, "o-", label=name)
    ax.axhline(TARGET, color="grey", linestyle=":", label="solved")
    rows, columns = workload.problem[0].shape
    ax.set_title(f"{workload.name}: {rows:,} rows, {columns:,} columns, {CORES} cores")
    ax.set(xlabel="seconds", ylabel="objective above the optimum, relative")
    ax.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path := folder / f"race-{workload.name}.png", dpi=130)
    print(f"wrote {path}")


def main() -> None:
    unpin_blas()
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    solvers = ["auto", "lbfgs", "saga", "newton-cg", "newton-cholesky"]
    add("--solver", choices=solvers, default="auto", help="race scikit-learn's of the same name")
    add("--repeats", type=int, default=3)
    add("--patience", type=float, default=120, help="seconds before a fit is given up")
    add("--all-peers", action="store_true", help="not only the fastest")
    add("--plot", action="store_true", help="draw objective against time instead")
    add("--folder", type=Path, default=HERE.parent / "docs", help="where plots go")
    args = parser.parse_args()
    if unknown := set(args.names) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)}; the workloads are {', '.join(WORKLOADS)}")
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    speedups = []
    for name in args.names or WORKLOADS:
        workload = Workload.load(name, args.patience)
        if args.plot:
            plot(workload, args.solver, args.folder)
        else:
            speedups.append(race(workload, args.solver, args.repeats, args.all_peers))
    if 0 in speedups:
        sys.exit(1)
    if len(raced := [speedup for speedup in speedups if speedup]) > 1:
        print(f"geometric mean of {len(raced)}: {geometric_mean(raced):.1f}x")


if __name__ == "__main__":
    main()
