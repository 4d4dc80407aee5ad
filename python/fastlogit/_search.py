"""Cross-validating a grid, and what is kept of it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv

from fastlogit._base import BaseLogistic
from fastlogit._cell import Cell
from fastlogit._data import Schema, TrainingData
from fastlogit._diagnosis import listed
from fastlogit._fold import Fold
from fastlogit._inputs import is_sparse
from fastlogit._labels import Ids
from fastlogit._progress import Display
from fastlogit._scoring import Candidate, Scorer, plain_inputs, take_rows
from fastlogit._trace import Fitted, Grid
from fastlogit._warn import warn
from fastlogit._weights import Floats, read_sample_weight


@dataclass(frozen=True)
class Judge:
    """How fits are scored. `metric` names the same score where the core can compute it."""

    scorer: Scorer
    params: Mapping[str, Any]
    metric: str | None


class StoredPaths:
    """The coefficients of every fit, compact until they are asked for."""

    def __init__(self, schema: Schema, shape: tuple[int, ...], most_bytes: float) -> None:
        self._shape, self._room = (*shape, schema.width, schema.columns + 1), most_bytes
        self._kept: dict[tuple[int, ...], Cell] | Floats | None = {}

    def add(self, place: tuple[int, ...], cell: Cell) -> None:
        self._room -= cell.nbytes
        if self._room < 0:
            self._kept = None
        elif isinstance(self._kept, dict):
            self._kept[place] = cell

    def dense(self) -> Floats | None:
        """(folds, l1_ratios, Cs, width, columns + 1), or None if they took too much memory."""
        kept = self._kept
        if not isinstance(kept, dict):
            return kept
        paths = np.zeros(self._shape)
        for place, cell in kept.items():
            cell.write(paths[place].T)
        self._kept = paths
        return paths


class Search:
    """Fits and scores every cell of a grid on every fold. Arrays are (folds, l1_ratios, Cs)."""

    def __init__(
        self,
        estimator: BaseLogistic,
        X: Any,
        data: TrainingData,
        cv: Any,
        split_params: Mapping[str, Any],
        Cs: Floats,
        l1_ratios: Sequence[float],
    ) -> None:
        self._estimator, self._data = estimator, data
        self._Cs, self._l1_ratios = Cs, l1_ratios
        self._X, self._y = plain_inputs(X, data)
        self._splits = self._split(cv, split_params)
        self._test_inputs: tuple[int, Any, Any, dict[str, Any]] | None = None
        self.shape = (len(self._splits), len(l1_ratios), len(Cs))
        self.scores, self.iterations = np.empty(self.shape), np.empty(self.shape, np.int32)
        self.lacking = np.zeros((len(self._splits), len(data.schema.classes)), bool)

    def run(self, judge: Judge) -> Iterator[tuple[tuple[int, int, int], Cell]]:
        """Yields each cell and its place, once `scores` has its score."""
        estimator = self._estimator
        grid = Grid(estimator, self._data, self._Cs, self._l1_ratios)
        folds, done = self._folds(judge), 0
        name = type(estimator).__name__
        with Display(estimator.verbose, name, "fit", self.scores.size) as display:
            while group := list(islice(folds, grid.folds_at_once)):
                for fitted in grid.fit(group):
                    place = (fitted.fold.number, fitted.ratio, fitted.step)
                    score = self._score(fitted, judge) if fitted.score is None else fitted.score
                    self.scores[place], self.iterations[place] = score, fitted.iterations
                    done += 1
                    display.show(done, f"C {self._Cs[fitted.step]:.3g}, score {score:.6g}")
                    yield place, fitted.cell
        self._warn_if_lacking()
        grid.warn_if_short()

    def _split(self, cv: Any, params: Mapping[str, Any]) -> list[tuple[Ids, Ids]]:
        ids = self._data.labels.ids
        splits = check_cv(cv, self._y, classifier=True).split(self._X, self._y, **params)
        if ids is not None and np.bincount(ids).min() == 1:
            # The warning that follows says more: it names the class.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The least populated class")
                splits = list(splits)
        rows = np.arange(self._data.labels.rows, dtype=np.uint32)
        try:
            read = [(np.sort(rows[_index(train)]), rows[_index(test)]) for train, test in splits]
        except IndexError as error:
            raise ValueError(f"cv must give positions among the rows of X: {error}") from None
        if not read:
            raise ValueError("cv gave no folds. If it is a generator, it may have been used up.")
        return read

    def _folds(self, judge: Judge) -> Iterator[Fold]:
        weights = None
        if judge.metric is not None:
            weights = read_sample_weight(judge.params.get("sample_weight"), self._data.labels.rows)
        for number, (train, test) in enumerate(self._splits):
            fold = Fold(self._estimator, self._data, train, number)
            self.lacking[number] = fold.lacking
            if judge.metric is not None:
                fold.score_in_core(judge.metric, test, weights)
            yield fold

    def _score(self, fitted: Fitted, judge: Judge) -> float:
        number, data = fitted.fold.number, self._data
        test = self._splits[number][1]
        if self._test_inputs is None or self._test_inputs[0] != number:
            y = self._y[test]
            params = take_rows(judge.params, test, data.labels.rows)
            self._test_inputs = number, self._X[test], y.toarray() if is_sparse(y) else y, params
        _, X, y, params = self._test_inputs
        schema = replace(data.schema, names=None, dtype=np.dtype(float))
        attributes = self._estimator._model_attributes(schema, fitted.cell.table(schema))
        attributes |= {"C": self._Cs[fitted.step], "l1_ratio": self._l1_ratios[fitted.ratio]}
        offset = None if data.offsets is None else data.offsets[test]
        score = judge.scorer(Candidate.like(self._estimator, attributes, offset), X, y, **params)
        if np.ndim(score) or isinstance(score, Mapping):
            raise ValueError(f"scoring must give one number, but gave {score!r}")
        return float(score)

    def _warn_if_lacking(self) -> None:
        if not self.lacking.any():
            return
        schema = self._data.schema
        names = listed(schema.classes[self.lacking.any(axis=0)].tolist())
        share = f"the training rows of {self.lacking.any(axis=1).sum()} of {self.shape[0]} folds"
        if schema.link == "multilabel":
            warn(f"The labels {names} never vary in {share}, which cannot learn to predict them.")
        else:
            warn(
                f"The classes {names} are missing from {share}, which cannot learn to predict "
                "them. Use stratified folds, and merge or drop classes that have a single row."
            )


def _index(rows: Any) -> NDArray[Any]:
    return np.asarray(rows) if len(rows) else np.empty(0, int)


def mean_and_error(scores: Floats) -> tuple[Floats, Floats]:
    """The mean over folds and its standard error. Folds that have no score at all are left out."""
    scored = scores[~np.isnan(scores).all(axis=(1, 2))]
    if not len(scored):
        raise ValueError("Every score is NaN, so there is nothing to choose by. Check `scoring`.")
    with np.errstate(invalid="ignore"):
        spread = scored.std(axis=0) / np.sqrt(max(len(scored) - 1, 1))
        return scored.mean(axis=0), spread


def best_place(scores: Floats) -> tuple[int, int]:
    """The (l1_ratio, C) of the highest score. Ties go to the earliest C, and NaN comes last."""
    step, ratio = divmod(int(np.where(np.isnan(scores), -np.inf, scores).T.argmax()), len(scores))
    return ratio, step
