"""Text hashing, svmlight reading and the text classifier, beside scikit-learn.

    python benches/text.py [hashing] [containers] [single] [svmlight] [classifier]

Matrices and probabilities are also checked to be the same on both sides.
"""

import bz2
import gzip
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import fastlogit
import fastlogit.text
import numpy as np
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.feature_extraction import text as sklearn_text
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

ANALYSES = {
    "words": {},
    "word pairs": {"ngram_range": (1, 2)},
    "stop words, accents": {"stop_words": "english", "strip_accents": "unicode"},
    "char 2-4": {"analyzer": "char", "ngram_range": (2, 4)},
    "char_wb 3-5": {"analyzer": "char_wb", "ngram_range": (3, 5)},
}


def timed(call: Callable[[], Any], budget: float = 0.3) -> tuple[float, Any]:
    """The median time over as many calls as fit the budget, and the result."""
    times: list[float] = []
    while sum(times) < budget:
        result = None
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def report(name: str, theirs: float, ours: float, note: str = "") -> None:
    print(f"{name:46}{theirs * 1e3:12.3f} ms{ours * 1e3:12.3f} ms{theirs / ours:8.1f}x  {note}")


def race(name: str, theirs: Callable[[], Any], ours: Callable[[], Any], note: str = "") -> None:
    """Times two calls that return the same sparse matrix."""
    (slow, expected), (fast, actual) = timed(theirs), timed(ours)
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(actual, part), getattr(expected, part))
    report(name, slow, fast, note)


def race_hashing(name: str, texts: Callable[[], Any], **options: Any) -> None:
    theirs = sklearn_text.HashingVectorizer(**options)
    ours = fastlogit.text.HashingVectorizer(**options)
    race(name, lambda: theirs.transform(texts()), lambda: ours.transform(texts()))


def reviews(source: str) -> list[str]:
    table = corpora.review_table()
    return table.text[table.source == source].tolist()


def respelled(texts: list[str], first_letter: str) -> list[str]:
    """The same texts in another script."""
    letters = {ord("a") + i: ord(first_letter) + i for i in range(26)}
    return [text.translate(letters) for text in texts]


def hashing() -> None:
    long, short = reviews("imdb")[:4000], reviews("rotten_tomatoes") * 4
    collections = {
        "long": long,
        "short": short,
        "two words": [" ".join(text.split()[:2]) for text in short] * 2,
        "long Cyrillic": respelled(long, "\N{CYRILLIC SMALL LETTER A}"),
        "short CJK": respelled(short, "東"),
        "huge": [" ".join(long[:2000]), " ".join(long[2000:])],
    }
    for kind, texts in collections.items():
        for analysis, options in ANALYSES.items():
            sample = texts[: max(1, len(texts) // 4)] if "analyzer" in options else texts
            race_hashing(f"{kind}: {analysis}", sample.copy, **options)


def containers() -> None:
    import pandas as pd
    import polars as pl

    texts = reviews("rotten_tomatoes") * 10
    race_hashing("short words: generator", lambda: (text for text in texts))
    encoded = [text.encode() for text in texts]
    race_hashing("short words: bytes", lambda: encoded)
    for name, make in {"pandas": pd.Series, "polars": pl.Series, "NumPy": np.array}.items():
        race_hashing(f"short words: {name}", partial(lambda column: column, make(texts)))


def single() -> None:
    for analysis, options in ANALYSES.items():
        race_hashing(f"one string: {analysis}", lambda: ["A fine film, well acted."], **options)


def peak_over_matrix(path: Path) -> float:
    """The growth of a fresh process's peak memory during a load, over the matrix's size."""

    def memory(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) * 1024

    load = fastlogit.load_svmlight
    before = memory("VmRSS:")
    X, _ = load(path)
    return (memory("VmHWM:") - before) / (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes)


def svmlight_files(folder: Path) -> Iterator[Path]:
    X, y = corpora.load("kernel")
    X, y = X[:400_000], y[:400_000]
    ones = sp.csr_array((np.ones(X.nnz, int), X.indices, X.indptr), X.shape)
    wide = sp.csr_array((ones.data, X.indices * 2000, X.indptr), (len(y), 2**31 - 1))
    for name, matrix in {"tf-idf": X, "binary": ones, "ten-digit-indices": wide}.items():
        dump_svmlight_file(matrix, y, str(folder / name))
        yield folder / name
    for name in ("tf-idf", "binary"):
        (folder / f"{name}.gz").write_bytes(gzip.compress((folder / name).read_bytes(), 4))
        yield folder / f"{name}.gz"
    (folder / "binary.bz2").write_bytes(bz2.compress((folder / "binary").read_bytes()))
    yield folder / "binary.bz2"


def svmlight() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for path in svmlight_files(Path(folder)):
            note = f"{path.stat().st_size / 1e6:.0f} MB"
            if sys.platform == "linux":
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    note += f", peak {process.submit(peak_over_matrix, path).result():.2f}x"
            race(
                f"svmlight: {path.name}",
                lambda path=path: load_svmlight_file(path, zero_based=True)[0],
                lambda path=path: fastlogit.load_svmlight(path)[0],
                note,
            )


def kernel_snippets() -> tuple[list[str], np.ndarray]:
    """Every 8 lines of the kernel's C files, shuffled: is this networking code?"""
    texts, labels = [], []
    for path, source in corpora.kernel_files(".c"):
        lines = [line for line in source.splitlines() if line.strip()]
        snippets = [" ".join(lines[start : start + 8]) for start in range(0, len(lines), 8)]
        texts += snippets
        labels += [path.startswith(("net/", "drivers/net/"))] * len(snippets)
    order = np.random.default_rng(0).permutation(len(texts))
    return [texts[row] for row in order], np.array(labels)[order]


def classifier() -> None:
    """Both sides run at their defaults, so scikit-learn's objective may be the worse one."""
    texts, y = kernel_snippets()
    ours = fastlogit.text.TextClassifier()
    fast, _ = timed(lambda: ours.fit(texts, y))
    features = make_pipeline(
        sklearn_text.HashingVectorizer(norm=None, alternate_sign=False),
        sklearn_text.TfidfTransformer(),
    )
    hashing_time, X = timed(lambda: features.fit_transform(texts))
    solver_time, theirs = timed(lambda: LogisticRegression().fit(X, y))

    def objective(model: Any) -> float:
        scores = X @ model.coef_[0] + model.intercept_
        return np.logaddexp(0, np.where(y, -scores, scores)).sum() + (model.coef_**2).sum() / 2

    note = f"objectives {objective(theirs):.0f} and {objective(ours.classifier_):.0f}"
    report(f"{len(texts):,} strings to a model", hashing_time + solver_time, fast, note)

    pipeline, model, text = ours.to_sklearn(), ours.to_model(), texts[:1]
    slow, expected = timed(lambda: pipeline.predict_proba(text))
    fast, actual = timed(lambda: model.predict_proba(text))
    np.testing.assert_allclose(actual, expected)
    report("one string to its probability", slow, fast)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (hashing, containers, single, svmlight, classifier)}
    print(f"{'':46}{'scikit-learn':>15}{'fastlogit':>15}")
    for name in sys.argv[1:] or parts:
        parts[name]()
