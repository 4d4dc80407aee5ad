import dask
import dask.array as da
import fastlogit
import numpy as np
import pytest
from fastlogit.dask import LogisticRegression


def test_without_a_client_only_data_in_memory_can_be_fitted(make_data, split):
    X, y = make_data()
    with pytest.raises(RuntimeError, match=r"distributed\.Client"):
        LogisticRegression().fit(split(X, 9), y)
    fitted = LogisticRegression().fit(X, y)
    np.testing.assert_array_equal(fitted.coef_, fastlogit.LogisticRegression().fit(X, y).coef_)
    assert fitted.score(split(X, 9), y) == fitted.score(X, y)


def test_shards_beyond_the_memory_of_the_workers_spill_and_fit(start_cluster, tmp_path):
    shards, limit, rng = 16, 10e6, np.random.default_rng(0)
    X = rng.normal(size=(5_000, 50))
    y = X[:, 0] - X[:, 1] + rng.logistic(size=len(X)) > 0
    assert shards * X.nbytes > 2 * limit
    np.save(tmp_path / "shard.npy", X)
    reads = (dask.delayed(np.load)(tmp_path / "shard.npy") for _ in range(shards))
    blocks = da.concatenate([da.from_delayed(read, X.shape, float) for read in reads])
    # The limit is on data alone, since the interpreter itself takes more than this.
    data_only = {
        f"distributed.worker.memory.{act}": False for act in ("spill", "pause", "terminate")
    }
    with (
        dask.config.set(data_only),
        start_cluster(memory_limit=limit, local_directory=tmp_path) as client,
        client.as_current(),
    ):
        workers = client.run(lambda dask_worker: dask_worker.id)
        fitted = LogisticRegression().fit(blocks, np.tile(y, shards))
        spilled = client.run(lambda dask_worker: dask_worker.data.cumulative_metrics)
        assert client.run(lambda dask_worker: dask_worker.id) == workers
    assert sum(metrics["disk-read", "bytes"] for metrics in spilled.values()) > limit
    local = fastlogit.LogisticRegression(tol=1e-10).fit(X, y, sample_weight=shards)
    assert fitted.report_.objective == pytest.approx(local.report_.objective, rel=1e-4)
