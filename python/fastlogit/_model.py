"""`Model`: a fitted model for serving, which needs only NumPy."""

from __future__ import annotations

import operator
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from fastlogit import _archive
from fastlogit._inputs import FLOATS, read_n_jobs
from fastlogit._predictor import (
    Predictor,
    dense_coefficients,
    read_intercepts,
    read_threshold,
    score_count,
)
from fastlogit._report import Report

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike, NDArray

    from fastlogit._archive import Arrays, File, Header

# A header's "kind", and the module and class whose `_from_contents` reads such a file.
_KINDS = {"linear": ("fastlogit._model", "Model"), "text": ("fastlogit._text_model", "TextModel")}

_LINKS = ("multinomial", "ovr", "multilabel")

# The positions of a compact file have 32 bits. This also bounds what a tiny file can ask for.
_MOST_COMPACT = 2**32


def load(file: File, n_jobs: int | None = None) -> Model:
    """Reads a model that `save` wrote, from a path or a seekable binary stream.

    Nothing in the file is executed. One that is damaged, foreign or from a newer release raises
    ValueError. `n_jobs` limits the threads of the model's predictions.
    """
    n_jobs = read_n_jobs(n_jobs)
    with _archive.reading(file) as (header, arrays):
        if header["kind"] not in _KINDS:
            raise _archive.NewerFile(f"a model of the kind {header['kind']!r}")
        module, name = _KINDS[header["kind"]]
        return getattr(import_module(module), name)._from_contents(header, arrays, n_jobs)


class Model(Predictor):
    """An immutable fitted model, safe to share among threads and forked processes.

    It usually comes from `fastlogit.load`, an estimator's `to_model` or `Model.from_sklearn`.

    Parameters
    ----------
    coef, intercept, classes
        As an estimator's `coef_`, `intercept_` and `classes_`.
    link : {"multinomial", "ovr", "multilabel"}
        How several scores become probabilities.
    feature_names : sequence of str, optional
        The columns that a data frame must have, in order.
    threshold : float, optional
        As the estimators' parameter.
    needs_offset : bool
        Whether predicting without an `offset` is an error.
    report : Report, optional
        How the fit went.
    n_jobs : int, optional
        The most threads for a large prediction. A small one runs on the calling thread.
    copy : bool
        False borrows `coef`, which the caller must then leave alone.
    """

    link: str
    needs_offset: bool
    n_features_in_: int
    feature_names_in_: NDArray[Any]
    report_: Report | None

    def __init__(
        self,
        coef: Any,
        intercept: ArrayLike,
        classes: ArrayLike,
        *,
        link: str = "multinomial",
        feature_names: Sequence[str] | NDArray[Any] | None = None,
        threshold: ArrayLike | None = None,
        needs_offset: bool = False,
        report: Report | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        if link not in _LINKS:
            raise ValueError(f"link must be one of {_LINKS}, not {link!r}")
        coef, labels = dense_coefficients(coef), np.array(classes)
        if labels.ndim != 1 or len(labels) < 2:
            raise ValueError(f"A model needs a list of at least 2 classes, not {classes!r}")
        if coef.ndim != 2 or not coef.size or len(coef) != score_count(labels, link):
            raise ValueError(f"coef of shape {coef.shape} does not suit {len(labels)} classes")
        cut: Any = threshold
        if cut is not None:
            cut = read_threshold(cut, len(labels), link == "multilabel")
            cut = cut.copy() if cut.ndim else float(cut)
        state = {
            "coef_": coef.copy(order="F") if copy else coef.view(),
            "intercept_": read_intercepts(intercept, len(coef)),
            "classes_": labels,
            "n_features_in_": coef.shape[1],
            "link": link,
            "threshold": cut,
            "needs_offset": bool(needs_offset),
            "report_": report,
            "n_jobs": read_n_jobs(n_jobs),
        }
        if feature_names is not None:
            names = state["feature_names_in_"] = np.array(feature_names, dtype=object)
            if names.shape != coef.shape[1:] or not all(isinstance(name, str) for name in names):
                raise ValueError(f"feature_names must be {coef.shape[1]} strings")
        self.__setstate__(state)

    @classmethod
    def from_sklearn(cls, estimator: Any, n_jobs: int | None = None) -> Model:
        """The model of a fitted scikit-learn estimator, or an error if none predicts the same."""
        from fastlogit._convert import from_sklearn

        return from_sklearn(estimator).with_n_jobs(n_jobs)

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn estimator that predicts the same, or an error if there is none."""
        from fastlogit._convert import to_sklearn

        return to_sklearn(self)

    def with_n_jobs(self, n_jobs: int | None) -> Self:
        """The same model, sharing its arrays, with another thread limit."""
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__() | {"n_jobs": read_n_jobs(n_jobs)})
        return twin

    def save(self, file: File) -> None:
        """Writes a file for `fastlogit.load`. A path is replaced whole, or not at all."""
        _archive.write(file, *self._contents())

    def __repr__(self) -> str:
        link = "binary" if len(self.coef_) == 1 else self.link
        sizes = f"{len(self.classes_)} classes, {self.n_features_in_} features"
        return f"<fastlogit.{type(self).__name__}: {link}, {sizes}>"

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable, so {name!r} cannot be set")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable, so {name!r} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_link", "_needs_offset")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state, _link=state["link"], _needs_offset=state["needs_offset"])

    def _contents(self) -> tuple[Header, Arrays]:
        """What goes into the file. docs/production.md describes it."""
        names = getattr(self, "feature_names_in_", None)
        header: Header = {
            "kind": "linear",
            "link": self.link,
            "shape": self.coef_.shape,
            "classes": None,
            "feature_names": None if names is None else names.tolist(),
            "threshold": np.asarray(self.threshold).tolist(),
            "needs_offset": self.needs_offset,
            "report": None if self.report_ is None else self.report_.to_dict(),
        }
        arrays = {"intercept": self.intercept_, **_packed(self.coef_)}
        _check_finite(arrays)
        if self.classes_.dtype.hasobject:
            header["classes"] = [_as_json(label) for label in self.classes_.tolist()]
        else:
            arrays["classes"] = self.classes_
        return header, arrays

    @classmethod
    def _from_contents(cls, header: Header, arrays: Arrays, n_jobs: int | None) -> Model:
        _check_finite(arrays)
        listed, report = header["classes"], header["report"]
        return Model(
            _unpacked(
                arrays, tuple(map(operator.index, header["shape"])), len(arrays["intercept"])
            ),
            arrays["intercept"],
            arrays["classes"] if listed is None else np.array(listed, dtype=object),
            link=header["link"],
            feature_names=header["feature_names"],
            threshold=header["threshold"],
            needs_offset=header["needs_offset"],
            report=None if report is None else Report.from_dict(report),
            n_jobs=n_jobs,
            copy=False,
        )


def _as_json(label: Any) -> Any:
    plain = label.item() if isinstance(label, np.generic) else label
    if type(plain) not in (str, int, float, bool):
        raise ValueError(
            f"The class {label!r} cannot be saved without pickle. Use labels that are strings, "
            "numbers or an array of a NumPy type."
        )
    return plain


def _check_finite(arrays: Arrays) -> None:
    for name in ("intercept", "coef", "coef_values"):
        if name in arrays:
            if arrays[name].dtype.newbyteorder("=") not in FLOATS:
                raise ValueError(f"{name} has the type {arrays[name].dtype}")
            if not np.isfinite(arrays[name]).all():
                raise ValueError(f"The model's {name.split('_')[0]}_ contains NaN or infinity")


def _packed(coef: NDArray[Any]) -> Arrays:
    """The coefficients in feature-major order: all of them, or the nonzero ones if that is less."""
    flat = coef.ravel(order="F")
    # NumPy counts and finds booleans many times faster than nonzero floats.
    kept = flat != 0
    if flat.size > _MOST_COMPACT or np.count_nonzero(kept) * (flat.itemsize + 4) >= flat.nbytes:
        return {"coef": flat.reshape(coef.shape, order="F")}
    positions = np.flatnonzero(kept)
    return {"coef_positions": positions.astype(np.uint32), "coef_values": flat[positions]}


def _unpacked(arrays: Arrays, shape: tuple[int, ...], intercepts: int) -> NDArray[Any]:
    width, columns = shape
    if width != intercepts:
        raise ValueError(f"it states the shape {shape}, but has {intercepts} intercepts")
    if "coef" in arrays:
        if arrays["coef"].shape != shape:
            raise ValueError(f"it states the shape {shape}, but has {arrays['coef'].shape}")
        return arrays["coef"]
    positions, values = arrays["coef_positions"], arrays["coef_values"]
    if not 0 < width * columns <= _MOST_COMPACT or columns > 2**31:
        raise ValueError(f"it states the impossible shape {shape}")
    if positions.dtype.kind != "u" or positions.shape != values.shape:
        raise ValueError("its coefficients do not match their positions")
    flat = np.zeros(width * columns, values.dtype.newbyteorder("="))
    flat[positions] = values
    return flat.reshape(shape, order="F")
