"""Fast, converged logistic regression for large sparse and dense data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastlogit import _threads
from fastlogit._fastlogit import __version__

if TYPE_CHECKING:
    from fastlogit._cross_validation import LogisticRegressionCV
    from fastlogit._explain import Explanation, explain, strongest_features
    from fastlogit._logistic import LogisticRegression
    from fastlogit._model import Model, load
    from fastlogit._path import RegularizationPath, regularization_path
    from fastlogit._report import Report
    from fastlogit._summary import Summary
    from fastlogit._svmlight import load_svmlight
    from fastlogit._threshold import choose_threshold
    from fastlogit.exceptions import SeparationWarning

# Names are imported on first use, so that serving a saved model never imports scikit-learn.
_HOMES: dict[str, str] = {
    "Explanation": "_explain",
    "LogisticRegression": "_logistic",
    "LogisticRegressionCV": "_cross_validation",
    "Model": "_model",
    "RegularizationPath": "_path",
    "Report": "_report",
    "SeparationWarning": "exceptions",
    "Summary": "_summary",
    "choose_threshold": "_threshold",
    "dask": "dask",
    "exceptions": "exceptions",
    "explain": "_explain",
    "load": "_model",
    "load_svmlight": "_svmlight",
    "plot": "plot",
    "regularization_path": "_path",
    "strongest_features": "_explain",
    "text": "text",
}

__all__ = [
    "Explanation",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "RegularizationPath",
    "Report",
    "SeparationWarning",
    "Summary",
    "__version__",
    "choose_threshold",
    "explain",
    "load",
    "load_svmlight",
    "regularization_path",
    "strongest_features",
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
