"""From svmlight shards on disk to a saved model, on a Dask cluster.

    python examples/dask_shards.py model.npz shards/*.svm.gz --features 1048576
    python examples/dask_shards.py model.npz /data/*.svm --features 1048576 --scheduler HOST:PORT

Without `--scheduler` it starts a cluster on this machine. Each worker reads its own shards, so
they must be at the same paths everywhere.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path

import dask
import dask.array as da
import fastlogit
import numpy as np
import scipy.sparse
from distributed import Client, LocalCluster
from fastlogit.dask import LogisticRegression


def read_shards(paths: list[Path], features: int) -> tuple[da.Array, da.Array]:
    """Lazy X and y, with one block for each file. Their lengths need not be known."""
    no_rows, X, y = scipy.sparse.csr_array((0, features)), [], []
    for path in paths:
        shard = dask.delayed(fastlogit.load_svmlight)(path.resolve(), n_features=features)
        X.append(da.from_delayed(shard[0], (np.nan, features), meta=no_rows))
        y.append(da.from_delayed(shard[1], (np.nan,), float))
    return da.concatenate(X), da.concatenate(y)


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits svmlight shards on a Dask cluster.")
    parser.add_argument("model", type=Path, help="the file to write")
    parser.add_argument("shards", type=Path, nargs="+")
    parser.add_argument("--features", type=int, required=True, help="the number of columns")
    parser.add_argument("--scheduler", help="the address of a running cluster")
    parser.add_argument("-C", type=float, default=1.0, help="the inverse of the penalty")
    options = parser.parse_args()

    with ExitStack() as stack:
        cluster = options.scheduler or stack.enter_context(
            LocalCluster(
                dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
            )
        )
        stack.enter_context(Client(cluster))
        X, y = read_shards(options.shards, options.features)
        estimator = LogisticRegression(C=options.C).fit(X, y)
        estimator.save(options.model)
        print(f"{estimator.n_rounds_} rounds, training accuracy {estimator.score(X, y):.4f}")


if __name__ == "__main__":
    main()
