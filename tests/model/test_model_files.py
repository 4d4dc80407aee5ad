import dataclasses
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import fastlogit
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fastlogit import LogisticRegression, Model
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

FIXTURES = Path(__file__).parent / "fixtures"
METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")


def saved(model):
    stream = io.BytesIO()
    model.save(stream)
    return stream.getvalue()


def loaded(content):
    return fastlogit.load(io.BytesIO(content))


def rewritten(content, save=np.savez, arrays=None, **changes):
    members = dict(np.load(io.BytesIO(content)))
    header = json.loads(members["header"].tobytes()) | changes
    members["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    stream = io.BytesIO()
    save(stream, **(members | (arrays or {})))
    return stream.getvalue()


@pytest.fixture
def model():
    return Model([[0, 1.5, 0, 0, -2, 0]], [0.25], ["ham", "spam"], threshold=0.3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("target", ["binary", "multinomial", "ovr", "multilabel", "sparsified"])
def test_a_fit_comes_back_bit_for_bit(tmp_path, target, dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.4)).astype(dtype)
    y = {"binary": X[:, 0] > 0.2, "multilabel": X[:, :3] > 0.2}.get(target, X[:, :4].argmax(axis=1))
    estimator = LogisticRegression(
        multi_class="ovr" if target == "ovr" else "multinomial",
        l1_ratio=float(target == "sparsified"),
        threshold={"binary": 0.2, "multilabel": [0.2, 0.5, 0.7]}.get(target),
    ).fit(X, y)
    if target == "sparsified":
        estimator.sparsify()
    estimator.save(tmp_path / "model")
    model = fastlogit.load(tmp_path / "model")
    assert model.report_ == estimator.report_
    for rows in (X, X[:1], sp.csr_array(X), sp.csr_array(X[:1])):
        for method in METHODS:
            expected = getattr(estimator, method)(rows)
            assert_array_equal(getattr(model, method)(rows), expected, strict=True)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-1, 2**62]),
        np.array([1.0, 2.0], np.float32),
        np.array(["ñ", "猫"]),
        np.array(["a\0", "\udc80"], object),
        np.array([b"a", b"b"]),
        np.array([1, 2**70], object),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
    ids=lambda classes: classes.dtype.name,
)
def test_classes_keep_their_type(classes):
    assert_array_equal(loaded(saved(Model([[1]], 0, classes))).classes_, classes, strict=True)


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="cannot be saved without pickle"):
        Model([[1]], 0, [Path("a"), Path("b")]).save(tmp_path / "model")
    with pytest.raises(ValueError, match="coef_ contains NaN"):
        Model([[np.nan]], 0, [0, 1]).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_loaded_model_checks_columns_and_offsets():
    model = Model([[1, 2]], 0, [0, 1], feature_names=["age", "dose"], needs_offset=True)
    model = loaded(saved(model))
    frame = pd.DataFrame({"age": [1.0], "dose": [2.0]})
    assert model.decision_function(frame, offset=[1]) == model.decision_function([[2, 2]], 0) == 6
    with pytest.raises(ValueError, match=r"(?s)same order.*dose stands where age was"):
        model.predict(frame[["dose", "age"]], offset=0)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(frame)


def test_mostly_zero_coefficients_make_a_small_file():
    coef = np.zeros((3, 2**20))
    coef[:, ::4096] = [[1], [2], [3]]
    content = saved(Model(coef, 0, range(3)))
    assert len(content) < 12_000
    assert_array_equal(loaded(content).coef_, coef)


def test_version_1_files_still_open():
    X = np.array([[1.0, -2.0, 0.5, 3.0]])
    compact = fastlogit.load(FIXTURES / "version-1-compact.npz")
    assert_allclose(compact.predict_proba(X)[0, 1], expit(-2 * 1.5 + 0.25), rtol=1e-15)
    assert compact.classes_.tolist() == ["ham", "spam"]
    assert compact.feature_names_in_.tolist() == ["a", "b", "c", "d"]
    assert compact.threshold == 0.05
    assert compact.predict(X).tolist() == ["spam"]
    assert dataclasses.astuple(compact.report_)[:6] == (
        *("saga", True, "converged", 12.5, 1e-5, "duality gap"),
    )
    assert compact.report_.history[0].objective == 20.0
    dense = fastlogit.load(FIXTURES / "version-1-dense.npz")
    coef = np.arange(1, 13).reshape(3, 4) / 8
    assert dense.coef_.dtype == np.float32
    assert dense.classes_.tolist() == [10, 20, 30]
    assert dense.needs_offset
    assert_allclose(dense.predict_proba(X, offset=0), softmax(X @ coef.T + [1, 0, -1], axis=1))


def test_numpy_alone_reads_the_documented_format(model):
    with np.load(io.BytesIO(saved(model)), allow_pickle=False) as members:
        header = json.loads(members["header"].tobytes())
        assert (header["format"], header["version"], header["shape"]) == ("fastlogit", 1, [1, 6])
        assert members["coef_positions"].tolist() == [1, 4]
        assert members["coef_values"].tolist() == [1.5, -2]


def test_a_recompressed_or_big_endian_file_reads_the_same(model):
    swapped = {"coef_values": np.array([1.5, -2], ">f8"), "intercept": np.array([0.25], ">f8")}
    again = loaded(rewritten(saved(model), np.savez_compressed, swapped))
    assert_array_equal(again.predict_proba(np.eye(6)), model.predict_proba(np.eye(6)))


def test_every_truncation_is_refused(model):
    content = saved(model)
    for length in range(len(content)):
        with pytest.raises(ValueError, match="truncated or corrupt"):
            loaded(content[:length])


def test_no_damaged_byte_changes_the_model(model):
    content, refused = saved(model), 0
    for position in range(len(content)):
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        try:
            survivor = loaded(damaged)
        except ValueError:
            refused += 1
        else:
            assert saved(survivor) == content
    assert refused > len(content) / 2


def test_foreign_files_are_refused_without_running_them(tmp_path, model):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    plain = io.BytesIO()
    np.savez(plain, weights=np.ones(3))
    pickled_classes = rewritten(saved(model), arrays={"classes": np.array([Trap(), Trap()])})
    other_format = rewritten(saved(model), format="other")
    for content in (
        b"a,b\n",
        pickle.dumps(Trap()),
        plain.getvalue(),
        pickled_classes,
        other_format,
    ):
        (tmp_path / "foreign").write_bytes(content)
        with pytest.raises(ValueError, match="foreign' is not a fastlogit model"):
            fastlogit.load(tmp_path / "foreign")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(FileNotFoundError):
        fastlogit.load(tmp_path / "absent")
    with pytest.raises(TypeError, match="a path or a seekable binary stream"):
        fastlogit.load(saved(model))


@pytest.mark.parametrize("change", [{"version": 2}, {"kind": "forest"}])
def test_a_newer_file_asks_for_an_upgrade(model, change):
    with pytest.raises(ValueError, match="newer release"):
        loaded(rewritten(saved(model), **change))


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [1, 10**15]},
        {"shape": [10**6, 6]},
        {"shape": [1, -6]},
        {"shape": [1, 2]},
        {"link": "probit"},
        {"threshold": 7},
        {"feature_names": ["one"]},
        {"classes": ["a", "b", "c"]},
        {"report": {"solver": "saga"}},
        {"arrays": {"coef_values": np.array([np.inf, 1])}},
        {"arrays": {"coef_positions": np.array([-1, 1])}},
    ],
    ids=str,
)
def test_inconsistent_contents_are_refused(model, change):
    with pytest.raises(ValueError, match="corrupt"):
        loaded(rewritten(saved(model), **change))


def test_an_absurd_array_is_refused_before_it_is_allocated(model):
    stream = io.BytesIO(saved(model))
    with zipfile.ZipFile(stream, "a") as archive, archive.open("coef.npy", "w") as member:
        claim = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(member, claim)
    with pytest.raises(ValueError, match="states the shape"):
        fastlogit.load(stream)


@posix_only
@pytest.mark.parametrize("on_limit", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "crash"])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, model, on_limit):
    model.save(tmp_path / "model")
    script = f"""
import resource, signal, numpy, fastlogit
model = fastlogit.Model(numpy.ones((1, 100_000)), 0, [0, 1])
signal.signal(signal.SIGXFSZ, signal.{on_limit})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
model.save({str(tmp_path / "model")!r})
"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (tmp_path / "model").read_bytes() == saved(model)
    if on_limit == "SIG_IGN":
        assert "File too large" in child.stderr
        assert os.listdir(tmp_path) == ["model"]
    else:
        assert child.returncode < 0


@posix_only
def test_saving_keeps_links_permissions_and_special_files(tmp_path, model):
    target, link, pipe = tmp_path / "target", tmp_path / "link", tmp_path / "pipe"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target)
    model.save(link)
    assert link.is_symlink()
    assert target.read_bytes() == saved(model)
    assert target.stat().st_mode & 0o777 == 0o640
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="not a regular file"):
        model.save(pipe)
    with pytest.raises(FileNotFoundError, match="absent/model"):
        model.save(tmp_path / "absent" / "model")


def test_a_model_is_immutable_also_after_pickling():
    coef = np.ones((1, 2))
    model = Model(coef, 0, [0, 1], n_jobs=1)
    coef[:] = 5
    for twin in (model, pickle.loads(pickle.dumps(model)), model.with_n_jobs(2)):
        assert twin.decision_function([[1, 1]]) == 2
        with pytest.raises(AttributeError, match="immutable"):
            twin.threshold = 0.1
        for array in (twin.coef_, twin.intercept_, twin.classes_):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
    assert (model.n_jobs, model.with_n_jobs(2).n_jobs) == (1, 2)


def test_serving_imports_neither_scikit_learn_nor_scipy(tmp_path, model):
    model.save(tmp_path / "model")
    script = f"""
import sys, fastlogit
print(fastlogit.load({str(tmp_path / "model")!r}).predict([[0, 1, 0, 0, 0, 0]])[0])
print(*sorted({{"sklearn", "scipy", "pandas"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["spam"]
