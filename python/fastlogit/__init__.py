"""Fast, converged logistic regression for large sparse and dense data."""

from importlib import import_module
from typing import Any

from fastlogit._fastlogit import __version__

# Names are imported on first use, so that serving a saved model never imports scikit-learn.
_HOMES: dict[str, str] = {}

__all__ = ["__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES[name]}")
    value = module if _HOMES[name] == name else getattr(module, name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
