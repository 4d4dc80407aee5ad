"""A text model is scikit-learn's pipeline, in one estimator and one file."""

import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import fastlogit
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fastlogit import LogisticRegression
from fastlogit.text import TextClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

WORDS = {
    "bad": ["awful", "dull", "Nul", "плохо"],
    "good": ["great", "superb", "Génial", "отлично"],
    "so-so": ["fair", "passable", "Moyen", "普通"],
}
NEW = ["A great, GREAT and génial film", "dull plot, unheard-of words", ""]
SETTINGS = [
    {},
    {"tfidf": False, "binary": True, "norm": None},
    {"ngram_range": (1, 2), "sublinear_tf": True, "stop_words": "english", "n_features": 40},
    {"analyzer": "char_wb", "ngram_range": (2, 3), "strip_accents": "unicode", "norm": "l1"},
    {"analyzer": "char", "lowercase": False, "n_features": np.int64(1000), "binary": np.True_},
]


def reviews(classes=2, rows=150):
    rng = np.random.default_rng(0)
    labels = rng.choice(list(WORDS)[:classes], rows)
    anything = ["the", "film", "plot", "and", *(word for words in WORDS.values() for word in words)]
    texts = [" ".join([*rng.choice(WORDS[label], 2), *rng.choice(anything, 4)]) for label in labels]
    return texts, labels


def reloaded(model):
    model.save(file := io.BytesIO())
    return fastlogit.load(file)


@pytest.fixture(scope="module")
def fitted():
    return TextClassifier().fit(*reviews())


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("settings", SETTINGS)
def test_it_is_the_pipeline_of_scikit_learn_before_and_after_saving(settings, classes):
    texts, labels = reviews(classes)
    weights = np.arange(len(labels)) % 3 + 1.0
    hashing = {"n_features": 2**12} | settings
    ours = TextClassifier(LogisticRegression(C=3, tol=1e-12), **hashing).fit(texts, labels, weights)
    tfidf = TfidfTransformer(
        use_idf=hashing.pop("tfidf", True),
        sublinear_tf=hashing.pop("sublinear_tf", False),
        norm=hashing.pop("norm", "l2"),
    )
    theirs = make_pipeline(
        HashingVectorizer(**hashing, norm=None, alternate_sign=False),
        tfidf,
        linear_model.LogisticRegression(C=3, tol=1e-9, solver="newton-cg"),
    ).fit(texts, labels, logisticregression__sample_weight=weights)
    assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW), atol=1e-5)
    assert_allclose(ours.to_sklearn().predict_proba(NEW), ours.predict_proba(NEW), rtol=1e-12)

    loaded = reloaded(reloaded(ours))
    for model in (loaded, pickle.loads(pickle.dumps(loaded)), pickle.loads(pickle.dumps(ours))):
        for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
            assert_array_equal(getattr(model, method)(NEW), getattr(ours, method)(NEW))


def test_a_corpus_of_many_chunks_is_weighted_as_a_whole():
    seen = []

    class Recording(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            seen.append(X)

    texts = [f"a{i % 7} b{i % 1001} a{i % 5} c{i} d{i % 3} e{i % 2}" for i in range(60_000)]
    ours = TextClassifier(Recording(), sublinear_tf=True).fit(iter(texts), None)
    tfidf = TfidfTransformer(sublinear_tf=True)
    counts = HashingVectorizer(norm=None, alternate_sign=False).transform(texts)
    assert abs(seen[0] - tfidf.fit_transform(counts)).max() < 1e-14
    assert_allclose(ours.idf_, tfidf.idf_, rtol=1e-14)


@pytest.mark.parametrize("container", [iter, np.array, pd.Series, pl.Series])
def test_containers_give_the_model_of_the_list(fitted, container):
    texts, labels = reviews()
    model = TextClassifier().fit(container(texts), labels)
    assert_array_equal(model.predict_proba(container(NEW)), fitted.predict_proba(NEW))


def test_a_saved_model_is_small_and_predicts_with_numpy_alone(fitted, tmp_path):
    fitted.save(path := tmp_path / "model.npz")
    assert path.stat().st_size < 20_000
    program = (
        "import sys, fastlogit; model = fastlogit.load(sys.argv[1]);"
        "print(model.predict_proba(['g\\xe9nial film'])[0, 1], model.explain('great').label);"
        "assert not {'sklearn', 'scipy'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert output.split() == [str(fitted.predict_proba(["génial film"])[0, 1]), "good"]


def test_a_file_of_version_1_still_opens():
    model = fastlogit.load(Path(__file__).with_name("version-1-text.npz"))
    # "great" has the coefficient 2 and the idf 3. Every other column has 0 and 4.
    assert model.decision_function(["The GRÉAT", "great film"]) == pytest.approx(
        [2 - 1, 2 * 3 / np.sqrt(3**2 + 4**2 + 4**2) - 1]
    )


def test_parameters_that_change_after_the_fit_do_not_reach_its_model():
    model = TextClassifier(stop_words=["the"]).fit(*reviews())
    before = model.predict_proba(NEW)
    model.stop_words.append("great")
    model.set_params(analyzer="char", tfidf=False)
    assert_array_equal(model.predict_proba(NEW), before)
    assert_array_equal(reloaded(model).predict_proba(NEW), before)


def test_predictions_follow_edited_coefficients_but_a_served_copy_does_not():
    model = TextClassifier().fit(*reviews())
    served, before = model.to_model(), model.predict_proba(NEW)
    model.classifier_.coef_[:] = 0
    model.idf_[:] = 1
    assert_array_equal(model.decision_function(NEW), np.repeat(model.classifier_.intercept_, 3))
    assert_array_equal(served.predict_proba(NEW), before)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("settings", SETTINGS)
def test_an_explanation_adds_up_to_the_score(settings, classes):
    model = TextClassifier(**settings).fit(*reviews(classes))
    analyze = model.to_sklearn()[0].build_analyzer()
    for text in NEW:
        (scores,) = model.decision_function([text])
        scores = [-scores, scores] if classes == 2 else scores
        for label, score in zip(model.classes_, scores, strict=True):
            why = model.explain(text, label, top=None)
            assert {term for term, _ in why.terms} == set(analyze(text))
            assert why.score == pytest.approx(score)
            assert why.intercept + sum(part for _, part in why.terms) == pytest.approx(score)


def test_an_explanation_leads_with_the_words_that_decided(fitted):
    why = fitted.explain("the dull plot: DULL, and a superb film", top=2)
    assert why.label == "bad"
    assert [(term, part > 0) for term, part in why.terms] == [("dull", True), ("superb", False)]
    with pytest.raises(ValueError, match="one of \\['bad', 'good'\\]"):
        fitted.explain("text", label="ugly")
    with pytest.raises(ValueError, match="one text"):
        fitted.explain(["text"])


def test_multilabel_targets_and_thresholds_are_saved():
    texts, labels = reviews(3)
    targets = np.column_stack([labels == label for label in WORDS]).astype(int)
    model = reloaded(TextClassifier(LogisticRegression(threshold=[0, 0.5, 1])).fit(texts, targets))
    assert model.predict(["great superb", "dull awful"]).tolist() == [[1, 1, 0], [1, 0, 0]]
    assert model.explain("great superb").label == 1


def test_a_grid_search_reaches_the_hashing_and_the_classifier():
    grid = {"classifier__C": [1e-6, 10], "n_features": [1, 1000]}
    search = GridSearchCV(TextClassifier(LogisticRegression()), grid, cv=2, scoring="neg_log_loss")
    assert search.fit(*reviews()).best_params_ == {"classifier__C": 10, "n_features": 1000}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"analyzer": str.split}, "analyzer is a callable, which a model file cannot hold"),
        ({"strip_accents": str.lower}, "strip_accents is a callable"),
        ({"ngram_range": (0, 1)}, "ngram_range"),
        ({"n_features": 0}, "n_features"),
        ({"stop_words": [1]}, "stop_words"),
        ({"tfidf": "no"}, "tfidf"),
        ({"classifier": linear_model.LogisticRegression()}, "an estimator of fastlogit's"),
    ],
)
def test_settings_that_cannot_be_saved_are_refused_before_any_text_is_read(settings, message):
    texts = iter(["first", "second"])
    with pytest.raises(ValueError, match=message):
        TextClassifier(**settings).fit(texts, [0, 1])
    assert next(texts) == "first"


def test_a_failed_fit_leaves_the_earlier_one():
    with pytest.raises(NotFittedError):
        TextClassifier().predict(NEW)
    model = TextClassifier().fit(*reviews())
    before = model.predict_proba(NEW)
    for texts, message in ((["fine", None], "row 1 is missing"), (["one"], "2"), ([], "0")):
        with pytest.raises(ValueError, match=message):
            model.fit(texts, [0, 1])
    assert_array_equal(model.predict_proba(NEW), before)


def test_a_bare_string_is_not_taken_for_its_characters(fitted):
    with pytest.raises(ValueError, match=r"pass \[text\]"):
        fitted.to_model().predict("great film")


@pytest.mark.parametrize(
    "damage",
    [
        lambda text, arrays: text.update(n_features=7),
        lambda text, arrays: text.update(analyzer="stems"),
        lambda text, arrays: text.pop("lowercase"),
        lambda text, arrays: arrays.pop("idf_values"),
        lambda text, arrays: arrays["idf_values"].fill(np.nan),
        lambda text, arrays: arrays["idf_positions"].fill(2**20),
    ],
)
def test_a_file_with_damaged_text_settings_is_refused(fitted, tmp_path, damage):
    fitted.save(path := tmp_path / "model.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    damage(header["text"], arrays)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(ValueError, match="corrupt"):
        fastlogit.load(path)


def test_a_search_reaches_the_default_classifier():
    grid = {"classifier__C": [1e-3, 10]}
    search = GridSearchCV(TextClassifier(n_features=256), grid, scoring="neg_log_loss", cv=2)
    assert search.fit(*reviews()).best_estimator_.classifier_.C == 10


def test_integers_in_an_object_column_are_scored():
    texts, labels = reviews()
    y = pd.Series(labels == "good").astype(int).astype(object)
    fitted = TextClassifier(n_features=256).fit(texts, y)
    assert fitted.score(texts, y) == np.mean(fitted.predict(texts) == y)


def test_a_namesake_classifier_is_told_apart():
    with pytest.raises(ValueError, match=r"not LogisticRegression\(\) from sklearn"):
        TextClassifier(linear_model.LogisticRegression()).fit(*reviews())
