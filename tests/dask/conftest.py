import os
import uuid
from contextlib import contextmanager
from itertools import pairwise
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster


@contextmanager
def _start_cluster(**options):
    """Two worker processes on loopback."""
    # Starting them sets OMP_NUM_THREADS in this process too.
    with (
        mock.patch.dict(os.environ),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def start_cluster():
    return _start_cluster


@pytest.fixture(scope="module")
def shared_client():
    with _start_cluster() as client:
        yield client


@pytest.fixture
def client(shared_client):
    with shared_client.as_current(), dask.config.set(scheduler=shared_client):
        yield shared_client


@pytest.fixture
def make_data():
    def make(rows=600, columns=12, classes=2, sparse=False):
        """Sparse data has columns that no row uses, and columns that few rows do."""
        rng = np.random.default_rng(0)
        X = rng.normal(size=(rows, columns))
        if sparse:
            X *= rng.random(X.shape) < 2 / np.arange(2, columns + 2) ** 1.2
            X[:, 1::5] = 0
        scores = X @ rng.normal(size=(columns, classes)) + 2 * rng.gumbel(size=(rows, classes))
        return sp.csr_array(X) if sparse else X, scores.argmax(axis=1)

    return make


@pytest.fixture
def split():
    def in_blocks(values, *cuts):
        """A Dask array of the rows between the cuts. A repeated cut gives an empty block."""
        edges = [0, *cuts, values.shape[0]]
        name = f"rows-{uuid.uuid4().hex}"
        others = (0,) * (values.ndim - 1)
        graph = {(name, k, *others): values[a:b] for k, (a, b) in enumerate(pairwise(edges))}
        chunks = tuple(np.diff(edges).tolist()), *((size,) for size in values.shape[1:])
        return da.Array(graph, name, chunks, meta=values[:0])

    return in_blocks
