"""The vectorizer returns scikit-learn's matrix, bit for bit."""

import io
import pickle
import sys
import threading
import weakref
from itertools import islice, repeat

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
from fastlogit.text import HashingVectorizer
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import HashingVectorizer as Reference
from sklearn.utils import murmurhash3_32

ANALYZERS = ["word", "char", "char_wb"]
TEXTS = ["The quick brown fox, the FOX.", "", "Ünïcode ΟΔΟΣ  straße\n\n東京 a b", " x "]
# Characters whose case, width, class or normal form is special.
AWKWARD = "aAbZ_9 \t\n\x1c\x85\xa0\u3000.'ΣσςΑİıẞßǅÅé\u0301\u0345\u00ad²½ﬁﷺ¨東😀𐐀\x00"


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    assert actual.shape == expected.shape
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), strict=True)


def assert_matches(texts, **options):
    expected = Reference(**options).transform(texts)
    assert_same(HashingVectorizer(**options).transform(texts), expected)


def random_texts(count, words):
    rng = np.random.default_rng(0)
    vocabulary = ["".join(rng.choice(list("abcDEéЖ東"), n)) for n in rng.integers(1, 12, 3000)]
    picks = (rng.zipf(1.3, n) % 3000 for n in rng.integers(0, 2 * words, count))
    return [" ".join(vocabulary[pick] for pick in row) for row in picks]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    texts=st.lists(st.text() | st.text(AWKWARD, max_size=150), min_size=1, max_size=4),
    analyzer=st.sampled_from(ANALYZERS),
    ngram_range=st.tuples(st.integers(1, 5), st.integers(1, 5)).map(sorted).map(tuple),
    n_features=st.sampled_from([1, 2, 7, 64, 1000, 2**20, 2**21 + 1, 2**31 - 2]),
    lowercase=st.booleans(),
    strip_accents=st.sampled_from([None, "ascii", "unicode"]),
    binary=st.booleans(),
    norm=st.sampled_from([None, "l1", "l2"]),
    alternate_sign=st.booleans(),
    dtype=st.sampled_from([np.float64, np.float32, np.int64, np.int8, bool]),
)
def test_arbitrary_text_and_options_match(texts, **options):
    assert_matches(texts, **options)


def test_every_code_point_follows_the_running_python():
    # The later planes hold only ideographs, tags and private use, so they are sampled.
    codes = [*range(0x20000), *range(0xE0000, 0xE0200), *range(0x20000, sys.maxunicode, 30011)]
    texts = ["".join(f"a{chr(c)}Σ {chr(c)}Σ " for c in codes[i::500]) for i in range(500)]
    assert_matches(texts, norm=None)


@pytest.mark.parametrize("strip_accents", [None, "ascii", "unicode"])
@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_whitespace_and_accents_of_the_basic_plane_match(analyzer, strip_accents):
    codes = [*range(0x3400), *range(0xFB00, 0x10000)]
    texts = ["".join(f"x{chr(c)}{chr(c)}" for c in codes[i::50]) for i in range(50)]
    assert_matches(texts, analyzer=analyzer, strip_accents=strip_accents, ngram_range=(2, 2))


@pytest.mark.parametrize("n_features", [50, 5000, 2**20, 2**30 + 1])
@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_many_short_documents_and_a_long_one_keep_their_order(analyzer, n_features):
    texts = random_texts(1500, 6)
    texts.insert(700, " ".join(texts))
    assert_matches(texts, analyzer=analyzer, ngram_range=(1, 2), n_features=n_features)


def test_a_document_of_megabytes_that_folding_lengthens_matches():
    assert_matches(["İİ " * 20 + ("x" * 997 + "İé ") * 2500], ngram_range=(1, 2))


def test_words_of_every_length_at_every_offset_match():
    texts = [" " * offset + "w" * size for offset in (0, 1, 63, 64) for size in range(200)]
    assert_matches(texts + [f"{text} end" for text in texts], ngram_range=(1, 2))


def test_float32_rounds_large_counts_as_the_parent_does():
    assert_matches(["aa " * 4099 + "bb " * 5001 + "cc"], dtype=np.float32)


def test_the_hash_without_an_absolute_value_has_the_parents_column():
    assert murmurhash3_32("akqlrggi") == -(2**31)
    assert_matches(["akqlrggi"], n_features=1000)


def test_an_unbounded_ngram_range_ends_at_the_documents_length():
    for analyzer in ANALYZERS:
        assert_matches(TEXTS, analyzer=analyzer, ngram_range=(2, 10**12))


@pytest.mark.parametrize("stop_words", ["english", ["fox", "οδος"], []])
def test_stop_words_go_before_ngrams_are_formed(stop_words):
    assert_matches(TEXTS, stop_words=stop_words, ngram_range=(1, 3))


def test_stop_words_that_cannot_match_are_reported():
    with pytest.warns(UserWarning, match="stop_words may be inconsistent"):
        HashingVectorizer(stop_words=["Don't"]).transform(TEXTS)


def test_changed_parameters_take_effect():
    vectorizer = HashingVectorizer(stop_words=["fox"])
    vectorizer.transform(TEXTS)
    vectorizer.stop_words.append("quick")
    vectorizer.n_features = 99
    copy = pickle.loads(pickle.dumps(vectorizer))
    expected = Reference(stop_words=["fox", "quick"], n_features=99).transform(TEXTS)
    assert_same(vectorizer.transform(TEXTS), expected)
    assert_same(copy.fit_transform(TEXTS), expected)


def test_surrogates_split_words_and_cannot_be_hashed_as_characters():
    texts = ["fine", "ab\ud83d\ude00cd\udc80"]
    assert_matches(texts)
    assert_matches(texts, analyzer="char", strip_accents="ascii")
    assert_matches(texts, analyzer="char", ngram_range=(8, 8))
    for analyzer in ("char", "char_wb"):
        with pytest.raises(ValueError, match="row 1 has a lone surrogate"):
            HashingVectorizer(analyzer=analyzer).transform(texts)


def test_bytes_are_decoded_as_asked():
    assert_matches([text.encode() for text in TEXTS])
    assert_matches([text.encode("utf-16") for text in TEXTS], encoding="utf-16")
    broken = [b"fine", b"caf\xe9 au lait"]
    for errors in ("ignore", "replace"):
        assert_matches(broken, decode_error=errors, analyzer="char")
    with pytest.raises(UnicodeDecodeError, match="row 1"):
        HashingVectorizer().transform(broken)


def test_files_and_file_names_are_read(tmp_path):
    (tmp_path / "a.txt").write_text(TEXTS[2], encoding="utf-8")
    assert_matches([tmp_path / "a.txt"], input="filename")
    matrix = HashingVectorizer(input="file").transform(io.StringIO(text) for text in TEXTS)
    assert_same(matrix, Reference().transform(TEXTS))


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        iter,
        np.array,
        lambda texts: list(np.array(texts)),
        lambda texts: np.array(texts, dtype=object),
        lambda texts: pd.Series(texts, index=range(len(texts), 0, -1)),
        lambda texts: pd.Series(texts, dtype=object),
        lambda texts: pd.Series(texts, dtype="category"),
        pd.Index,
        pl.Series,
        lambda texts: pl.Series(texts, dtype=pl.Categorical),
        pa.array,
        lambda texts: pa.chunked_array([texts[:5], texts[5:]]),
    ],
)
def test_every_container_gives_the_rows_of_the_list(container):
    texts = TEXTS * 1100
    vectorizer = HashingVectorizer()
    assert_same(vectorizer.transform(container(texts)), vectorizer.transform(texts))


@pytest.mark.parametrize("options", [{}, {"token_pattern": r"\S+"}])
@pytest.mark.parametrize(
    "container",
    [list, pd.Series, lambda t: pd.Series(t, dtype="string"), pl.Series, pa.array],
)
def test_a_missing_value_is_reported_with_its_row(container, options):
    with pytest.raises(ValueError, match="row 5000 is missing"):
        HashingVectorizer(**options).transform(container(["some text"] * 5000 + [None, "more"]))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one string", "string object received"),
        ([], "empty sequence"),
        (["text", 3], "row 1 is of type int"),
        (pd.DataFrame({"text": TEXTS}), "one column of documents"),
        (pl.DataFrame({"text": TEXTS}), "one column of documents"),
    ],
)
def test_input_that_is_not_a_series_of_texts_is_refused(texts, message):
    with pytest.raises(ValueError, match=message):
        HashingVectorizer().transform(texts)


@pytest.mark.parametrize(
    "options",
    [
        {"token_pattern": r"[a-z]+"},
        {"tokenizer": str.split},
        {"preprocessor": str.upper},
        {"analyzer": str.split},
        {"strip_accents": str.swapcase},
        {"ngram_range": (0, 2)},
        {"norm": "max"},
        {"dtype": np.longdouble, "norm": None},
    ],
)
def test_options_that_need_python_match(options):
    assert_matches(TEXTS, **options)


def test_a_subclass_that_overrides_a_step_is_obeyed():
    class Splitting(HashingVectorizer):
        def build_tokenizer(self):
            return str.split

    assert_same(Splitting().transform(TEXTS), Reference(tokenizer=str.split).transform(TEXTS))


def test_common_options_never_run_the_python_analyzer(monkeypatch):
    monkeypatch.delattr(Reference, "transform")
    for options in ({"stop_words": "english"}, {"analyzer": "char_wb", "strip_accents": "ascii"}):
        assert HashingVectorizer(dtype=np.int32, **options).transform(TEXTS).nnz > 0


def test_a_scikit_learn_without_the_sparse_interface_setting_gets_a_matrix(monkeypatch):
    older = {k: v for k, v in sklearn.get_config().items() if k != "sparse_interface"}
    monkeypatch.setattr(sklearn._config, "_get_threadlocal_config", lambda: older)
    assert type(HashingVectorizer().transform(["some text"])) is sp.csr_matrix


def test_the_configured_sparse_interface_is_used():
    with sklearn.config_context(sparse_interface="sparray"):
        assert_matches(TEXTS)


def test_a_stream_is_read_on_the_calling_thread_and_not_held():
    class Text(str):
        pass

    threads, alive, most_alive = set(), weakref.WeakSet(), 0

    def stream():
        nonlocal most_alive
        for number in range(20_000):
            threads.add(threading.get_ident())
            alive.add(text := Text(f"document number {number}"))
            most_alive = max(most_alive, len(alive))
            yield text

    assert HashingVectorizer().transform(stream()).shape[0] == 20_000
    assert threads == {threading.get_ident()}
    assert most_alive <= 2


def test_strings_do_not_grow_by_being_hashed():
    text = "".join(["é"] * 1000)
    size = sys.getsizeof(text)
    HashingVectorizer().transform([text])
    assert sys.getsizeof(text) == size


def test_an_exception_in_a_stream_reaches_the_caller():
    def stream():
        yield from islice(repeat("some text"), 50_000)
        raise LookupError("the source broke")

    with pytest.raises(LookupError, match="the source broke"):
        HashingVectorizer().transform(stream())
