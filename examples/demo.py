"""From raw text to a saved model: which library does a piece of Python source come from?

    python examples/demo.py [MODEL.npz]

The text is the installed source of NumPy, SciPy and scikit-learn, so nothing is downloaded.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastlogit
import numpy as np
import scipy
import sklearn
from fastlogit.text import TextClassifier
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

C, COLUMNS, LINES = 10, 2**16, 6


def read_snippets(held_out: bool) -> tuple[list[str], list[str]]:
    """Every fifth file is held out whole, since neighbouring snippets give each other away."""
    texts, labels = [], []
    for library in (np, scipy, sklearn):
        for number, path in enumerate(sorted(Path(library.__file__).parent.rglob("*.py"))):
            if (number % 5 == 0) == held_out:
                source = path.read_text("utf-8", errors="replace")
                lines = [line for line in source.splitlines() if line.strip()]
                starts = range(0, len(lines), LINES)
                texts += ["\n".join(lines[start : start + LINES]) for start in starts]
                labels += [library.__name__] * len(starts)
    return texts, labels


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def main(path: Path) -> None:
    (texts, labels), (test_texts, test_labels) = read_snippets(False), read_snippets(True)
    print(f"{len(texts):,} snippets of source to train on, and {len(test_texts):,} held out.\n")

    ours = TextClassifier(fastlogit.LogisticRegression(C=C), n_features=COLUMNS)
    _, our_seconds = timed(ours.fit, texts, labels)

    hashing = HashingVectorizer(n_features=COLUMNS, norm=None, alternate_sign=False)
    features = make_pipeline(hashing, TfidfTransformer())
    X, feature_seconds = timed(features.fit_transform, texts)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs, fit_seconds = timed(linear_model.LogisticRegression(C=C).fit, X, labels)

    print(f"{'text to model':14}{'seconds':>9}{'objective':>12}{'held-out accuracy':>19}")
    X_test = features.transform(test_texts)
    for name, fitted, seconds in [
        ("fastlogit", ours.classifier_, our_seconds),
        ("scikit-learn", theirs, feature_seconds + fit_seconds),
    ]:
        loss = log_loss(labels, fitted.predict_proba(X), normalize=False)
        objective = C * loss + (fitted.coef_**2).sum() / 2
        print(f"{name:14}{seconds:9.2f}{objective:12,.0f}{fitted.score(X_test, test_labels):19.2%}")
    print("Both minimise the same objective, with their default solver and tolerance.\n")

    ours.save(path)
    model = fastlogit.load(path)
    print(f"Saved {path.name} ({path.stat().st_size / 1e6:.1f} MB) and loaded it again.")
    for text in ["fit the estimator and predict the labels", "integrate the spline by quadrature"]:
        why, probability = model.explain(text, top=2), model.predict_proba([text]).max()
        words = " and ".join(repr(term) for term, _ in why.terms)
        print(f"{text!r}: {why.label} ({probability:.1%}), mostly for {words}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "libraries.npz"))
