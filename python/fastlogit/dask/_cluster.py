"""One fit's dealings with the cluster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, Self

import dask
from dask.task_spec import TaskRef
from distributed import Future, get_client

from fastlogit.dask._graph import Graph


class Cluster:
    """Runs graphs and counts them. On leaving, whatever it still holds or runs is given up."""

    def __init__(self) -> None:
        try:
            self.client = get_client()
        except ValueError:
            raise RuntimeError(
                "Fitting a Dask collection needs a cluster. Create a distributed.Client first."
            ) from None
        self.rounds = 0
        self._held: set[Future] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # A traceback would keep the futures, and so their work and memory, alive.
        self.release(list(self._held))

    def run(
        self, graph: Graph, fetch: Any, keep: Any = (), spent: Sequence[Future] = ()
    ) -> tuple[Any, Any]:
        """One round: the values of `fetch`, and futures for `keep`, which stays on the workers.

        Each is a list of the graph's tasks, or a dictionary of such lists. The futures in `spent`
        are given up at once, so that each is freed as soon as this round has used it.
        """
        self.rounds += 1
        fetched, kept = _flat(fetch), _flat(keep)
        if bundled := len(fetched) > 2:
            fetched = [graph.bundle(fetched)]
        # Dask takes a large graph for data sent by mistake; here it is the coefficients.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            futures = self.client.get(graph.tasks, [t.key for t in fetched + kept], sync=False)
        self._held.update(futures)
        self.release(spent)
        values = self.client.gather(futures[: len(fetched)])
        self.release(futures[: len(fetched)])
        values = values[0] if bundled else values
        return _like(fetch, iter(values)), _like(keep, iter(futures[len(fetched) :]))

    def release(self, futures: Sequence[Future]) -> None:
        for future in futures:
            future.release()
        self._held.difference_update(futures)


def _flat(tasks: Any) -> list[TaskRef]:
    return [*chain(*tasks.values())] if isinstance(tasks, dict) else [*tasks]


def _like(tasks: Any, values: Iterator[Any]) -> Any:
    if isinstance(tasks, dict):
        return {name: _like(some, values) for name, some in tasks.items()}
    return [*islice(values, len(tasks))]
