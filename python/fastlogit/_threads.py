"""Makes the core's threads answer to `fork` and to threadpoolctl."""

import os

import threadpoolctl

from fastlogit import _fastlogit


class _Uncapped(int):
    """A thread count that no limit caused. threadpoolctl hands it back when a limit ends, and it
    must then lift the cap, not fix it at what the machine happened to allow."""


class _Controller(threadpoolctl.LibController):
    user_api = internal_api = "fastlogit"
    filename_prefixes = ("_fastlogit",)
    _limit: int | None = None

    def get_num_threads(self) -> int:
        limit = _Controller._limit
        return _Uncapped(_fastlogit.allowed_threads()) if limit is None else limit

    def set_num_threads(self, num_threads: int) -> None:
        _Controller._limit = None if isinstance(num_threads, _Uncapped) else max(num_threads, 1)
        _fastlogit.set_thread_limit(_Controller._limit)

    def get_version(self) -> str:
        return _fastlogit.__version__

    def set_additional_attributes(self) -> None:
        """There are none, but older releases of threadpoolctl require this method."""


def register() -> None:
    threadpoolctl.register(_Controller)
    if hasattr(os, "register_at_fork"):
        # A child would cope without this, but Python warns about forking a threaded process.
        os.register_at_fork(before=_fastlogit.release_threads)
