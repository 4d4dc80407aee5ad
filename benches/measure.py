"""Timing one call in a process of its own, with its peak memory. Linux only."""

import ctypes
import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

CORES = len(os.sched_getaffinity(0))
TARGET = 1e-4  # solved means this close to the optimum, relatively


class Run(NamedTuple):
    seconds: float
    extra_mb: float
    result: Any


def unpin_blas() -> None:
    """Restarts the script without the variables that tie the peers' OpenBLAS to old code."""
    pins = [os.environ.pop(name, None) for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")]
    if any(pins):
        os.execv(sys.executable, sys.orig_argv)


def memory_mb(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def isolated(
    call: Callable[[], Any],
    summarise: Callable[[Any], Any],
    warm_up: Callable[[], Any] = lambda: None,
    patience: float = 600,
) -> Run | None:
    """Only `call` is on the clock. None if it fails, or outlasts `patience` seconds."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def child() -> None:
        warnings.simplefilter("ignore")
        os.environ["PYTHONWARNINGS"] = "ignore"  # for joblib's processes
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        warm_up()
        sender.send(True)
        ctypes.CDLL(None).malloc_trim(0)  # or reused heap would hide what the call allocates
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, start = memory_mb("VmRSS"), time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
        sender.send(Run(seconds, memory_mb("VmHWM") - before, summarise(result)))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    os.setpgid(process.pid, process.pid)  # so that joblib's workers end with it
    sender.close()
    try:
        is_warm = receiver.poll(120) and receiver.recv()
        return receiver.recv() if is_warm and receiver.poll(patience) else None
    except EOFError:
        return None
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.join()


def objective(
    X: Any, y: Any, C: float, l1_ratio: float, coef: Any, intercept: Any, weight: Any = None
) -> float:
    """What every entrant minimises, computed by none of them."""
    coef = np.asarray(coef, float)
    scores = X @ coef.T + intercept
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    loss = losses.sum() if weight is None else losses @ weight
    return float(C * loss + (1 - l1_ratio) / 2 * (coef**2).sum() + l1_ratio * abs(coef).sum())
