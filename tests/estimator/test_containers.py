"""Every container gives the fit of the plain array, and every bad one an error with its cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression, Model
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore:.*SGD gains digits slowly")


def unaligned(array):
    result = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    result[...] = array
    return result


def csr_with(X, data=np.asarray, indices=np.asarray, indptr=np.asarray):
    X = sp.csr_array(X)
    X.data, X.indices, X.indptr = data(X.data), indices(X.indices), indptr(X.indptr)
    return X


def named(X):
    return {f"x{j}": column for j, column in enumerate(X.T)}


CONTAINERS = {
    "list": np.ndarray.tolist,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": unaligned,
    "float16": lambda X: X.astype(np.float16),
    "object": lambda X: X.astype(object),
    "masked": np.ma.masked_array,
    "pandas": lambda X: pd.DataFrame(named(X)),
    "pandas unnamed": pd.DataFrame,
    "pandas nullable": lambda X: pd.DataFrame(named(X)).convert_dtypes(),
    "pandas sparse": lambda X: pd.DataFrame(named(X)).astype(pd.SparseDtype(float, 0)),
    "pandas sparse around 1": lambda X: pd.DataFrame(named(X)).astype(pd.SparseDtype(float, 1)),
    "polars": lambda X: pl.DataFrame(named(X)),
    "arrow": lambda X: pa.table(named(X)),
    "csr_matrix": sp.csr_matrix,
    "int64 positions": lambda X: csr_with(X, indices=np.int64, indptr=np.int64),
    "int64 indices": lambda X: csr_with(X, indices=np.int64),
    "int64 indptr": lambda X: csr_with(X, indptr=np.int64),
    "odd CSR arrays": lambda X: csr_with(X, unaligned, np.uint16, lambda a: a.astype(">i4")),
    **{name: getattr(sp, f"{name}_array") for name in ("csc", "coo", "bsr", "lil", "dok", "dia")},
}


@pytest.mark.parametrize("classes", [2, 3])
def test_every_container_gives_the_same_model(make_data, options, atol, classes):
    X, y = make_data(classes, rows=90)
    expected = LogisticRegression(**options).fit(X, y)
    for name, container in CONTAINERS.items():
        fitted = LogisticRegression(**options).fit(container(X), y)
        assert_allclose(fitted.coef_, expected.coef_, atol=atol, err_msg=name)
        scores = np.squeeze(X @ fitted.coef_.T + fitted.intercept_)
        assert_allclose(fitted.decision_function(container(X)), scores, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, pd.DataFrame, pl.DataFrame])
def test_float32_stays_float32(make_data, container):
    X, y = make_data()
    narrow = container(X.astype(np.float32))
    fitted = LogisticRegression().fit(narrow, y)
    assert fitted.coef_.dtype == fitted.intercept_.dtype == np.float32
    assert fitted.predict_proba(narrow).dtype == np.float32
    assert LogisticRegression(solver="liblinear").fit(narrow, y).coef_.dtype == np.float64
    assert fitted.predict_proba(container(X)).dtype == np.float64
    assert_allclose(fitted.coef_, LogisticRegression().fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_read_only_mapped_csr_with_unsorted_indices(tmp_path, make_data, options, atol, dtype):
    dense, y = make_data()
    dense *= 4
    X = sp.csr_array(dense[:, ::-1].astype(dtype))
    X.indices = dense.shape[1] - 1 - X.indices
    for name in ("data", "indices", "indptr"):
        np.save(tmp_path / f"{name}.npy", getattr(X, name))
        setattr(X, name, np.load(tmp_path / f"{name}.npy", mmap_mode="r"))
    fitted = LogisticRegression(**options).fit(X, y)
    expected = LogisticRegression(**options).fit(dense, y)
    assert_allclose(fitted.predict_proba(X), expected.predict_proba(dense), atol=atol)


def test_duplicate_entries_and_stored_zeros_count_as_their_sum(make_data, options, atol):
    dense, y = make_data(columns=3, rows=40)
    dense[0] = [5, 0, 4]
    rest = sp.csr_array(dense[1:])
    arrays = (
        np.r_[1, 5, 3, 0, rest.data],
        np.r_[2, 0, 2, 1, rest.indices],
        np.r_[0, rest.indptr + 4],
    )
    X = sp.csr_array(arrays, shape=dense.shape)
    fitted = LogisticRegression(**options).fit(X, y)
    assert_allclose(fitted.coef_, LogisticRegression(**options).fit(dense, y).coef_, atol=atol)
    assert_allclose(fitted.predict_proba(X), fitted.predict_proba(dense))
    assert X.indices[:4].tolist() == [2, 0, 2, 1]


def every_entry_point(solver, y, columns):
    classes = np.unique(y)
    yield lambda X: LogisticRegression(solver=solver).fit(X, y)
    yield lambda X: LogisticRegression().partial_fit(X, y, classes)
    yield Model(np.zeros((1, columns)), 0, [0, 1]).predict
    yield Model(np.zeros((5, columns)), 0, range(5)).predict_proba
    yield Model(np.zeros((5, columns)), 0, range(5), copy=False).decision_function


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("array", "position", "value", "message"),
    [
        ("indices", 4, 3, "column index 3 in row 1"),
        ("indices", 4, -1, "column index -1 in row 1"),
        ("indptr", 2, 1, "indptr falls"),
        ("indptr", 2, -5, "indptr falls"),
        ("indptr", 4, 99, "indptr reaches 99"),
        ("indptr", 0, 1, "indptr must start at 0"),
    ],
)
def test_broken_csr_is_refused(solver, index_type, array, position, value, message):
    X = csr_with(np.ones((4, 3)), indices=index_type, indptr=index_type)
    getattr(X, array)[position] = value
    for call in every_entry_point(solver, [0, 1, 0, 1], 3):
        with pytest.raises(ValueError, match=message):
            call(X)


@pytest.mark.parametrize(
    ("make", "array"),
    [
        (sp.csc_array, "indices"),
        (sp.csc_array, "indptr"),
        (sp.coo_array, "row"),
        (sp.bsr_array, "indices"),
    ],
)
def test_other_broken_formats_are_refused_before_scipy_converts_them(make, array):
    X = make(np.ones((4, 3)))
    getattr(X, array)[int(array == "indptr")] = 10**8
    for call in every_entry_point("auto", [0, 1, 0, 1], 3):
        with pytest.raises(ValueError, match=r"ind(ex|ices|ptr)"):
            call(X)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, sp.csc_array, np.float32])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_the_first_non_finite_value_is_located(make_data, solver, container, value, word):
    X, y = make_data(rows=3000)
    X[2100, 3] = X[2100, 4] = X[2900, 0] = value
    for call in every_entry_point(solver, y, 5):
        with pytest.raises(ValueError, match=f"X contains {word} at row 2100, column 3"):
            call(container(X))


@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_arguments_are_located(make_data, argument, value):
    X, y = make_data()
    faulty = y.astype(float)
    faulty[[17, 30]] = value
    with pytest.raises(ValueError, match=f"{argument} contains (NaN|infinity) at row 17"):
        LogisticRegression().fit(X, **{"y": y, argument: faulty})


def test_masked_values_are_missing_values():
    X = np.ma.masked_equal([[1, 2], [3, -999]], -999)
    with pytest.raises(ValueError, match="NaN at row 1, column 1"):
        LogisticRegression().fit(X, [0, 1])


def mixed_columns(rows=300):
    rng = np.random.default_rng(0)
    visits, member, cents = (
        rng.integers(9, size=rows),
        rng.random(rows) < 0.5,
        rng.integers(999, size=rows),
    )
    income = np.where(rng.random(rows) < 0.05, 999999999, rng.integers(20_000, 90_000, rows))
    columns = {
        "visits": visits.tolist(),
        "member": member.tolist(),
        "price": [Decimal(int(value)) / 100 for value in cents],
        "income": income.tolist(),
    }
    y = visits / 4 + member - cents / 500 + rng.logistic(size=rows) > 0
    return columns, np.c_[visits, member, cents / 100, income], y


def nullable_pandas(columns):
    return pd.DataFrame(columns).astype({"visits": "Int64", "member": "boolean"})


FRAMES = [nullable_pandas, pl.DataFrame, pa.table]


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_of_mixed_types_with_a_sentinel_converges(frame, solver):
    columns, X, y = mixed_columns()
    fitted = LogisticRegression(solver=solver).fit(frame(columns), y)
    assert fitted.feature_names_in_.tolist() == list(columns)
    assert_allclose(
        fitted.decision_function(frame(columns)), X @ fitted.coef_[0] + fitted.intercept_
    )
    if solver != "sgd":
        exact = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
        assert fitted.report_.objective == pytest.approx(exact.report_.objective, rel=1e-4)


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("column", ["visits", "member", "price"])
def test_a_missing_value_names_its_column(frame, column):
    columns, _, y = mixed_columns()
    fitted = LogisticRegression().fit(frame(columns), y)
    columns[column][7] = None
    for call in (fitted.predict, lambda X: fitted.fit(X, y)):
        with pytest.raises(ValueError, match=rf"NaN at row 7, column \d \('{column}'\)"):
            call(frame(columns))


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("value", ["Oslo", pd.Timestamp("2020-01-01").to_pydatetime()])
def test_a_column_that_is_not_numeric_is_named(frame, value):
    columns, _, y = mixed_columns()
    with pytest.raises(ValueError, match="Column 'extra' of X is not numeric"):
        LogisticRegression().fit(frame(columns | {"extra": [value] * len(y)}), y)


@pytest.mark.parametrize("frame", FRAMES)
def test_columns_in_another_order_are_named(frame):
    columns, X, y = mixed_columns()
    fitted = LogisticRegression().fit(frame(columns), y)
    with pytest.raises(ValueError, match=r"(?s)same order.*income stands where visits was"):
        fitted.predict(frame(dict(reversed(columns.items()))))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(fitted.predict(X), fitted.predict(frame(columns)))
    assert not hasattr(fitted.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pl.LazyFrame({"a": [0, 1]}), "in memory, not a LazyFrame"),
        ({"a": [0, 1]}, "not a dict"),
        (["good film", "bad film"], "TextClassifier"),
        (pd.Series(["good film", "bad film"]), "TextClassifier"),
    ],
)
def test_what_no_reshaping_would_mend_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(X, [0, 1])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_spare_room_after_the_last_row_is_never_used(method):
    rng = np.random.default_rng(0)
    clean = sp.random(300, 3000, density=0.004, format="csr", random_state=0)
    y, roomy = rng.integers(2, size=300), clean.copy()
    roomy.indices = np.append(clean.indices, np.full(16, 2**31 - 1, clean.indices.dtype))
    roomy.data = np.append(clean.data, np.full(16, np.nan))
    arguments = (y,) if method == "fit" else (y, [0, 1])
    fits = [getattr(LogisticRegression(), method)(X, *arguments) for X in (clean, roomy)]
    assert_allclose(fits[1].coef_, fits[0].coef_, atol=1e-2)
