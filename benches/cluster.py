"""Fits on two one-thread worker processes, beside a local fit and beside dask-ml.

python benches/cluster.py [kernel | rounds | table [dask-ml's solver ...]]

The blocks are on the workers before the clock starts. Bytes are all that crossed the loopback
interface, so they count twice what goes through the scheduler. `table` needs dask-ml.
"""

import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import corpora
import dask.array as da
import fastlogit
import numpy as np
import psutil
from distributed import Client, LocalCluster
from fastlogit.dask import LogisticRegression


def place(client: Client, values: Any, blocks: int) -> da.Array:
    workers, arrays = sorted(client.nthreads()), []
    for index, rows in enumerate(pairwise(np.linspace(0, values.shape[0], blocks + 1, dtype=int))):
        block, worker = values[slice(*rows)], workers[index % len(workers)]
        (future,) = client.scatter([block], workers=[worker], hash=False, direct=True)
        arrays.append(da.from_delayed(future, block.shape, meta=block[:0]))
    return da.concatenate(arrays)


def loopback_bytes() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return sum(each.bytes_sent for name, each in counters.items() if name in ("lo", "lo0"))


def best_of(repeats: int, fit: Callable[..., Any], *data: Any) -> tuple[float, int, Any]:
    """The seconds, the bytes and the result of the fastest run."""
    runs = []
    for _ in range(repeats):
        began, sent = time.perf_counter(), loopback_bytes()
        result = fit(*data)
        runs.append((time.perf_counter() - began, loopback_bytes() - sent, result))
    return min(runs, key=lambda run: run[0])


def objective(model: Any, X: Any, y: Any) -> float:
    coef = np.ravel(model.coef_)
    margins = (2 * y - 1) * (X @ coef + np.ravel(model.intercept_))
    return float(np.logaddexp(0, -margins).sum() + coef @ coef / 2)


def show(name: str, run: tuple[float, int, Any], X: Any, y: Any, least: float) -> float:
    seconds, sent, model = run
    line = f"{name:<44} {seconds:6.2f} s   excess {objective(model, X, y) / least - 1:8.1e}"
    if rounds := getattr(model, "n_rounds_", 0):
        line += f"   {rounds} rounds of {sent / rounds / 1e6:.2f} MB"
    print(line, flush=True)
    return seconds


def load(name: str) -> tuple[Any, Any, float]:
    X, y = corpora.load(name)
    return X, y, objective(fastlogit.LogisticRegression(tol=1e-7, n_jobs=2).fit(X, y), X, y)


def kernel(client: Client) -> None:
    X, y, _ = data = load("kernel")
    local = fastlogit.LogisticRegression(solver="lbfgs", n_jobs=2)
    base = show("kernel, local L-BFGS on 2 threads", best_of(2, local.fit, X, y), *data)
    for blocks, solver in [(2, "auto"), (8, "auto")]:
        placed = place(client, X, blocks), place(client, y, blocks)
        run = best_of(2, LogisticRegression(solver=solver).fit, *placed)
        seconds = show(f"kernel, {blocks} blocks, {solver}", run, *data)
        print(f"    {seconds / base:.2f}x the local time")


def table(client: Client) -> None:
    from dask_ml.linear_model import LogisticRegression as Peer

    X, y, _ = data = load("table")
    placed = place(client, X, 4), place(client, y, 4)
    ours = show("table, 4 blocks, fastlogit", best_of(3, LogisticRegression().fit, *placed), *data)
    for solver in sys.argv[2:] or ("newton", "lbfgs", "admm"):
        run = best_of(1, Peer(solver=solver).fit, *placed)
        print(f"    {show(f'table, 4 blocks, dask-ml {solver}', run, *data) / ours:.1f}x our time")


def rounds(client: Client) -> None:
    """What Dask itself takes for a round, on blocks too small to need any arithmetic."""
    rng = np.random.default_rng(0)
    for blocks in (2, 64, 512):
        X = rng.normal(size=(20 * blocks, 3))
        y = X[:, 0] + rng.logistic(size=len(X)) > 0
        model = LogisticRegression(solver="lbfgs").fit(da.from_array(X, (20, 3)), y)
        each = model.report_.seconds / (model.n_rounds_ - 2)
        print(f"{blocks:>4} tiny blocks: {1e3 * each:6.1f} ms a round", flush=True)


if __name__ == "__main__":
    benchmarks = {"kernel": kernel, "table": table, "rounds": rounds}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        for name in sys.argv[1:2] or benchmarks:
            benchmarks[name](client)
