"""Fast, converged logistic regression for large sparse and dense data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastlogit import _threads
from fastlogit._fastlogit import __version__

if TYPE_CHECKING:
    from fastlogit._logistic import LogisticRegression
    from fastlogit._model import Model, load
    from fastlogit._report import Report
    from fastlogit._svmlight import load_svmlight
    from fastlogit.exceptions import SeparationWarning

# Names are imported on first use, so that serving a saved model never imports scikit-learn.
_HOMES: dict[str, str] = {
    "LogisticRegression": "_logistic",
    "Model": "_model",
    "Report": "_report",
    "SeparationWarning": "exceptions",
    "exceptions": "exceptions",
    "load": "_model",
    "load_svmlight": "_svmlight",
    "text": "text",
}

__all__ = [
    "LogisticRegression",
    "Model",
    "Report",
    "SeparationWarning",
    "__version__",
    "load",
    "load_svmlight",
]

_threads.register()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES[name]}")
    value = module if _HOMES[name] == name else getattr(module, name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
