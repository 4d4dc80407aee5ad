import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning

WORDS = np.array(["pear", "apple", "fig"])
LABELS = {
    "negative": lambda y: y - 1,
    "signs": lambda y: np.where(y > 0, 1.0, -1.0),
    "gaps": lambda y: y * 7,
    "int8 extremes": lambda y: np.array([127, -128, 0], np.int8)[y],
    "far apart": lambda y: np.array([2**63 + 1, 2**63, 0], np.uint64)[y],
    "floats": lambda y: y * 2.0 - 3,
    "huge floats": lambda y: y * 1e300,
    "booleans": lambda y: y > 0,
    "big-endian": lambda y: y.astype(">i4"),
    "strings": lambda y: WORDS[y],
    "bytes": lambda y: WORDS[y].astype("S"),
    "list": lambda y: WORDS[y].tolist(),
    "object strings": lambda y: WORDS[y].astype(object),
    "object integers": lambda y: y.astype(object),
    "dates": lambda y: np.array([datetime.date(2020, 1, 3 - k) for k in y]),
    "datetime64": lambda y: y.astype("datetime64[D]"),
    "pandas strings": lambda y: pd.Series(WORDS[y], dtype="string"),
    "pandas nullable": lambda y: pd.Series(y, dtype="Int64"),
    "pandas categories": lambda y: pd.Series(pd.Categorical(WORDS[y], [*WORDS, "unused"])),
    "polars strings": lambda y: pl.Series(WORDS[y]),
    "polars categories": lambda y: pl.Series(WORDS[y], dtype=pl.Categorical),
    "polars enum": lambda y: pl.Series(WORDS[y], dtype=pl.Enum([*WORDS, "unused"])),
    "polars integers": pl.Series,
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_give_the_fit_of_their_ranks(make_data, kind):
    X, y = make_data(3)
    labels = LABELS[kind](y)
    classes, ranks = np.unique(np.asarray(labels), return_inverse=True)
    fitted, expected = LogisticRegression().fit(X, labels), LogisticRegression().fit(X, ranks)
    assert fitted.classes_.tolist() == classes.tolist()
    assert_array_equal(fitted.coef_, expected.coef_)
    assert fitted.predict(X).tolist() == classes[expected.predict(X)].tolist()


@pytest.mark.parametrize("kind", sorted(LABELS.keys() - {"huge floats"}))
def test_labels_of_any_type_are_scored(make_data, kind):
    X, y = make_data(3)
    labels, weights = LABELS[kind](y), np.linspace(0, 1, len(y))
    fitted = LogisticRegression().fit(X, labels)
    right = np.average(fitted.predict(X) == np.asarray(labels), weights=weights)
    assert fitted.score(X, labels, weights) == pytest.approx(right)


def test_words_are_not_scored_against_numbers(make_data):
    X, y = make_data()
    with pytest.raises(ValueError, match="label type"):
        LogisticRegression().fit(X, y).score(X, y.astype(str).astype(object))


@pytest.mark.parametrize("names", [[0, 1, 2], [0, 5, 9], [0, 10**12, 10**15], ["a", "b", "c"]])
def test_a_class_with_one_row_among_many_is_found(names):
    ranks = np.arange(20_000) // 10_000 * 2
    ranks[10_001] = 1
    fitted = LogisticRegression().fit(np.zeros((len(ranks), 1)), np.array(names)[ranks])
    assert fitted.classes_.tolist() == names
    assert_allclose(fitted.predict_proba([[0]])[0], np.bincount(ranks) / len(ranks), rtol=0.3)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b", None, "a"], "missing value .* at row 2"),
        (["a", "b", np.nan, "a"], "missing value .* at row 2"),
        (pd.Series(["a", "b", None, "a"], dtype="string"), "missing value .* at row 2"),
        (pd.array([True, False, None, True]), "missing value .* at row 2"),
        (pl.Series(["a", "b", None, "a"]), "missing value .* at row 2"),
        (np.array([0, 1, "NaT", 0], "datetime64[D]"), "missing value .* at row 2"),
        ([0, 1, 0.5, 1], "continuous.* 0.5"),
        (np.array([0, "a", 1, 1], object), "cannot be sorted"),
        (["a"] * 4, "only one class: 'a'"),
        ([0, 1, 0], "inconsistent numbers of samples: X has 4, and y has 3"),
        ([[0, 1], [1, 0], [2, 0], [0, 0]], "multilabel indicator .* 2 at row 2, column 0"),
        (sp.csr_array([[0, 1], [1, 0], [0, np.nan], [0, 0]]), "NaN at row 2, column 1"),
        (np.zeros((4, 2, 2)), "1d array"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(np.eye(4), y)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_one_column_is_a_single_target(make_data, container):
    X, y = make_data()
    with pytest.warns(DataConversionWarning, match="column-vector"):
        fitted = LogisticRegression().fit(X, container(y[:, None]))
    assert_array_equal(fitted.predict(X), LogisticRegression().fit(X, y).predict(X), strict=True)
