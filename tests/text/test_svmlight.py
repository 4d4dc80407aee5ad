"""svmlight files are read exactly, or refused with their line."""

import bz2
import gzip
import io
import lzma
import re

import numpy as np
import pytest
import scipy.sparse as sp
from fastlogit import load_svmlight
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lambda text: lzma.compress(text, preset=0),
}


def parse(text, **options):
    return load_svmlight(io.BytesIO(text), **options)


def assert_same(actual, expected):
    assert actual.shape == expected.shape
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


class Trickle(io.BytesIO):
    """Gives a few bytes at a time, as a pipe may, so that chunks end everywhere."""

    def __init__(self, text, step):
        super().__init__(text)
        self.step = step

    def read(self, size):
        return super().read(self.step)


@pytest.fixture(scope="module")
def large():
    """A file of many chunks, and its contents by scikit-learn."""
    rng = np.random.default_rng(0)
    X = sp.random(3000, 5000, density=0.002, format="csr", random_state=0)
    X.data = rng.normal(size=X.nnz) * 10.0 ** rng.integers(-20, 20, X.nnz)
    X.data[::3] = rng.integers(1, 10 ** rng.integers(1, 12, len(X.data[::3])))
    file = io.BytesIO()
    dump_svmlight_file(X, rng.integers(-1, 3, 3000), file, query_id=np.arange(3000) // 7)
    file.seek(0)
    return file.getvalue(), *load_svmlight_file(file, zero_based=True, query_id=True)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_files_are_unpacked_by_their_extension(tmp_path, large, suffix):
    text, *expected = large
    path = tmp_path / f"data.svm{suffix}"
    # Parallel compressors write several members.
    path.write_bytes(COMPRESSORS[suffix](text[:1000]) + COMPRESSORS[suffix](text[1000:]))
    X, y, qid = load_svmlight(path, query_id=True)
    assert_same(X, expected[0])
    assert X.indices.dtype == X.indptr.dtype == np.int32
    np.testing.assert_array_equal(y, expected[1], strict=True)
    np.testing.assert_array_equal(qid, expected[2], strict=True)


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
def test_a_cut_or_misnamed_archive_is_refused(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"
    for content in (COMPRESSORS[suffix](b"1 1:2\n" * 100)[:-4], b"1 1:2\n" * 100):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"data\{suffix} cannot be unpacked"):
            load_svmlight(path)


@pytest.mark.parametrize("n_jobs", [1, 3, 64])
def test_float32_is_the_rounded_float64_on_any_number_of_threads(large, n_jobs):
    X, _ = parse(large[0], dtype=np.float32, n_jobs=n_jobs)
    assert X.dtype == np.float32
    assert_same(X, large[1].astype(np.float32))


@pytest.mark.parametrize("batch_size", [7, 1000, 2999, 10**6])
def test_batches_add_up_to_the_file(large, batch_size):
    text, X, y, qid = large
    batches = list(parse(text, batch_size=batch_size, n_features=X.shape[1], query_id=True))
    sizes = [min(batch_size, 3000 - first) for first in range(0, 3000, batch_size)]
    matrices, labels, ids = zip(*batches, strict=True)
    assert [matrix.shape[0] for matrix in matrices] == sizes
    assert_same(sp.vstack(matrices), X)
    np.testing.assert_array_equal(np.concatenate(labels), y)
    np.testing.assert_array_equal(np.concatenate(ids), qid)


def test_batches_are_read_lazily_from_one_file_after_another():
    files = [io.BytesIO(b"1 0:1\n" * 10**6), io.BytesIO(b"# nothing\n" * 10**5 + b"2 1:1")]
    batches = load_svmlight(files, batch_size=100_000, n_features=2, n_jobs=2)
    next(batches)
    assert files[0].tell() < 2 * 10**6
    assert [(len(y), y[0]) for _, y in batches] == [(100_000, 1)] * 9 + [(1, 2)]


def test_the_base_is_never_guessed():
    train, test = b"1 0:1 2:3\n", b"0 1:5\n"
    assert parse(test, n_features=3)[0].toarray().tolist() == [[0, 5, 0]]
    pairs = load_svmlight([io.BytesIO(train), io.BytesIO(test)])
    assert [X.toarray().tolist() for X, _ in pairs] == [[[1, 0, 3]], [[0, 5, 0]]]
    assert parse(test, zero_based=False)[0].toarray().tolist() == [[5]]


@pytest.mark.parametrize("step", [1, 2, 5, 1000])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_untidy_files_are_parsed_exactly(newline, step):
    lines = [b"\xef\xbb\xbf# caf\xe9", b"+1\t3:1e2  1:-.5 # 9:9", b"", b" -1", b"2.5 qid:4 0:+7.#"]
    X, y = load_svmlight(Trickle(newline.join(lines), step))
    assert X.toarray().tolist() == [[0, -0.5, 0, 100], [0, 0, 0, 0], [7, 0, 0, 0]]
    assert X.indices.tolist() == [1, 3, 0]
    assert y.tolist() == [1, -1, 2.5]
    with pytest.raises(ValueError, match="line 6:"):
        load_svmlight(Trickle(newline.join([*lines, b"oops"]), step))


def test_a_carriage_return_in_a_comment_starts_no_row():
    X, y = parse(b"1 1:2 # quoted text\r5\n-1 2:1 # more\r0 3:1")
    assert (X.toarray().tolist(), y.tolist()) == ([[0, 2, 0], [0, 0, 1]], [1, -1])


def test_large_indices_and_ids_keep_every_bit():
    text = b"0 qid:-1 5:1\n" * 10_000 + f"1 qid:{2**60 + 1} {2**32}:2 {2**63 - 2}:3".encode()
    X, _, qid = parse(text, query_id=True)
    assert X.shape == (10_001, 2**63 - 1)
    assert X.indices[-3:].tolist() == [5, 2**32, 2**63 - 2]
    assert qid[-2:].tolist() == [-1, 2**60 + 1]


def test_indices_of_every_length_are_read():
    indices = [int("1234567890123456789"[:length]) for length in range(1, 20)]
    assert parse(b"1 " + b" ".join(b"%d:1" % i for i in indices))[0].indices.tolist() == indices


def test_a_row_longer_than_a_chunk_is_read():
    X, _ = parse(b"1 " + b" ".join(b"%d:%d" % (i, i) for i in range(50_000, 0, -1)))
    np.testing.assert_array_equal(X.toarray()[0], np.arange(50_001))


def test_multilabel_rows_have_any_number_of_labels():
    text = b"2,0 qid:1 1:1\n qid:2 2:1\n3 qid:3\n" * 5000
    expected = load_svmlight_file(io.BytesIO(text), multilabel=True, zero_based=True)
    X, y = parse(text, multilabel=True)
    assert_same(X, expected[0])
    assert y == expected[1]
    batches = parse(text, multilabel=True, batch_size=1001, n_features=3)
    assert [labels for _, batch in batches for labels in batch] == y


def test_an_empty_file_has_no_rows():
    X, y = parse(b"", n_features=4)
    assert (X.shape, y.shape) == ((0, 4), (0,))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.floats(), st.sampled_from(["{!r}", "{:.3f}", "{:+.25E}", "{:.0f}"]))
def test_numbers_are_rounded_as_python_rounds_them(value, style):
    field = style.format(value)
    X, y = parse(f"{field} 0:{field}".encode())
    np.testing.assert_array_equal([X.data[0], y[0]], [float(field)] * 2)


@pytest.mark.parametrize(
    ("line", "options", "cause"),
    [
        (b"spam 1:1", {}, 'the label "spam" is not a number'),
        (b"1:1 2:1", {}, "expected one label"),
        (b"1,2 1:1", {}, "pass multilabel=True"),
        (b"1,,2 1:1", {"multilabel": True}, 'the label "" is not a number'),
        (b"1 7", {}, 'expected index:value, not "7"'),
        (b"1 7:", {}, 'the value "" is not a number'),
        (b"1 7: 8", {}, 'the value "" is not a number'),
        (b"1 7:1,5", {}, 'the value "1,5" is not a number'),
        (b"1 7:1:2", {}, 'the value "1:2" is not a number'),
        (b"1 7:1e", {}, 'the value "1e" is not a number'),
        (b"1 7:1\x00", {}, "is not a number"),
        (b"1 7:1e999", {}, "too large for float64"),
        (b"1 7:1e39", {"dtype": np.float32}, "too large for float32"),
        (b"1 :1", {}, 'the index "" is not an integer'),
        (b"1 -7:1", {}, 'the index "-7" is not an integer'),
        (b"1 7.0:1", {}, 'the index "7.0" is not an integer'),
        (b"1 9223372036854775807:1", {}, "is not an integer from 0"),
        (b"1 7:1 7:2", {}, "the index 7 comes twice"),
        (b"1 7:1 3:1 7:2", {"zero_based": False}, "the index 7 comes twice"),
        (b"1 0:1", {"zero_based": False}, "index 0, but zero_based=False"),
        (b"1 7:1", {"n_features": 7}, "the index 7 is beyond n_features=7"),
        (b"1 qid:x", {}, 'the qid "x" is not a 64-bit integer'),
        (b"1 7:1 qid:1", {}, "straight after the label"),
        (b"1 7:1", {"query_id": True}, "has no qid"),
    ],
)
def test_a_malformed_line_is_named_with_its_file_and_cause(tmp_path, line, options, cause):
    path = tmp_path / "bad.svm"
    good = b"1 qid:1 1:1\n" * 20_000
    path.write_bytes(good + line + b"\n" + good + b"a later fault")
    with pytest.raises(ValueError, match=rf"bad\.svm, line 20001: .*{re.escape(cause)}"):
        load_svmlight(path, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zero_based": "auto"}, "True or False"),
        ({"dtype": int}, "float32 or float64"),
        ({"batch_size": 10}, "needs n_features"),
        ({"batch_size": 0, "n_features": 3}, "positive integer"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        parse(b"1 1:1", **options)


def test_a_file_in_text_mode_is_refused():
    with pytest.raises(TypeError, match="binary mode"):
        load_svmlight(io.StringIO("1 1:1"))
