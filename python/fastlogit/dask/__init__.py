"""Fitting on a `dask.distributed` cluster, for data that outgrows one machine."""

try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError("fastlogit.dask needs Dask: pip install 'fastlogit[dask]'") from error

from fastlogit.dask._estimator import LogisticRegression

__all__ = ["LogisticRegression"]
