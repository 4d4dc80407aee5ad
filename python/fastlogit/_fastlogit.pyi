from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

# (rows, columns, values, indices, indptr), the last two None if dense. Arrays are C-ordered,
# aligned and native: float32 or float64 values, int32 or int64 positions.
_Parts: TypeAlias = tuple[int, int, NDArray[Any], NDArray[Any] | None, NDArray[Any] | None]
_Floats: TypeAlias = NDArray[np.float64]
_Ids: TypeAlias = NDArray[np.uint32]

__version__: str

def allowed_threads(n_jobs: int | None = None) -> int: ...
def set_thread_limit(limit: int | None) -> None: ...
def release_threads() -> None: ...
def simd_level() -> str: ...
def predict(
    parts: _Parts,
    layout: str,
    coefficients: NDArray[Any],
    intercepts: NDArray[Any],
    offsets: _Floats | None,
    link: str,
    output: str,
    results: NDArray[Any],
    n_jobs: int | None,
) -> None:
    """Fills the C-ordered `results` with "scores", "proba" or "log_proba", checking the matrix.

    `layout` is "rows"; "columns" if the arrays are those of the transpose; or "triplets" if
    each entry's row stands in place of `indptr`.

    `coefficients` is (width, columns), in C or Fortran order. `link` is "multinomial", "ovr" or
    "multilabel"; a width of 1 means two classes.
    """

# Fitting. "width" is 1 for two classes and n_classes otherwise. Coefficients are float64 arrays
# of shape (columns + 1, width), with the intercepts in the last row.

@final
class Matrix:
    """A borrowed matrix, validated once. Duplicate entries are summed in a copy."""

    def __new__(cls, parts: _Parts, n_jobs: int | None = None) -> Matrix: ...
    @property
    def shape(self) -> tuple[int, int]: ...

@final
class Problem:
    """The loss `sum_i weights_i * logloss(labels_i, x_i.w + b + offsets_i)` over `rows`.

    `labels`, `weights` and `offsets` (rows x width) have one entry for each row of the matrix.
    With `positive`, the problem is binary: that label against the rest.
    """

    def __new__(
        cls,
        matrix: Matrix,
        labels: _Ids,
        n_classes: int,
        *,
        weights: _Floats | None = None,
        offsets: _Floats | None = None,
        rows: _Ids | None = None,
        positive: int | None = None,
        intercept: bool = True,
    ) -> Problem: ...

@final
class Penalty:
    """`sum_j factors_j * (l1 * |w_j| + l2 / 2 * w_j^2)`, and the intercept's own (l1, l2)."""

    def __new__(
        cls,
        l1: float,
        l2: float,
        factors: _Floats | None = None,
        intercept: tuple[float, float] = (0.0, 0.0),
    ) -> Penalty: ...

@final
class Settings:
    """`solver` is auto, lbfgs, saga, sgd, newton, newton-cg or newton-cholesky."""

    def __new__(
        cls,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> Settings: ...

# A report has these keys. Objectives are loss plus penalty, so not yet multiplied by C.
#   solver        the methods that ran, such as "saga" or "saga+newton-cg"
#   converged     bool
#   stop_reason   "converged", "max_iter", "stalled", "separation" or "callback"
#   objective, gap (relative), gap_kind ("duality gap" or "estimate")
#   iterations, passes, seconds, threads
#   history       a list of (seconds, passes, objective, gap), one for each measured iterate
#   separating    the columns that separate the classes, where they are known
#   curvature     after a fit: (the columns in use or None for all, the Hessian's diagonal there
#                 and at the intercepts, as flat float32)
_Report: TypeAlias = dict[str, Any]

def fit(
    problem: Problem,
    penalty: Penalty,
    settings: Settings,
    start: _Floats | None = None,
    progress: Callable[[int, float, float, _Floats | None], bool] | None = None,
    progress_coefficients: bool = False,
) -> tuple[_Floats, _Report]:
    """`progress(iterations, objective, gap, coefficients)` follows each iteration; True stops."""

def fit_each(
    problems: Sequence[Problem],
    penalty: Penalty,
    settings: Settings,
    starts: Sequence[_Floats] | None = None,
) -> list[tuple[_Floats, _Report]]:
    """Fits the problems side by side."""

def learn(
    problem: Problem,
    penalty: Penalty,
    settings: Settings,
    coefficients: NDArray[Any],
    intercepts: _Floats,
    state: NDArray[np.float32],
) -> _Report:
    """One sweep of SGD that updates its arrays in place, or raises and leaves them alone.

    `coefficients` is C-ordered (columns, width), float32 or float64. `state` starts as zeros of
    shape (columns + 1, width, 2). To go on from a fit, `state[..., 0]` starts as its curvature.
    """

# The columns (None for all), their coefficients, the report and the held-out score.
_Step: TypeAlias = tuple[_Ids | None, _Floats, _Report, float | None]

def trace(
    paths: Sequence[Any], settings: Settings, budget: int, side_by_side: int
) -> list[list[_Step]]:
    """Warm-started fits over one matrix.

    A path has a `problem`, its `penalties`, a `start` of (columns, coefficients) or None, and
    `held_out`: None, or (problem, "neg_log_loss" or "accuracy", a shift of the intercepts). Paths
    end early once the results pass `budget` bytes. Threads are shared among `side_by_side` fits.
    """

def trace_abreast(paths: Sequence[Any], settings: Settings) -> list[list[_Step]]:
    """As many first steps of each path as can be fitted many to a pass, possibly none."""

# Inference. Squares are in the order of the coefficients, for columns less their `shifts`.

def loss_and_gradient(
    problem: Problem, coefficients: _Floats, n_jobs: int | None
) -> tuple[float, _Floats]: ...
def penalty_value(penalty: Penalty, coefficients: _Floats, width: int) -> float: ...
def full_hessian(
    problem: Problem, coefficients: _Floats, shifts: list[float], n_jobs: int | None
) -> _Floats: ...
def gradient_products(
    problem: Problem, coefficients: _Floats, shifts: list[float], n_jobs: int | None
) -> _Floats:
    """The sum of each row's gradient times itself. Only the upper triangle is valid."""

def deviations(problem: Problem, n_jobs: int | None) -> _Floats:
    """The weighted standard deviation of each column."""

# The two halves of a fit whose rows lie elsewhere: the sums over one block, and their solver.

def compact(
    parts: _Parts, n_jobs: int | None
) -> tuple[tuple[_Ids, _Ids] | None, tuple[float, float]]:
    """Validates a matrix, and returns the usual and the largest size of its values, after the
    columns in use and the indices among those, if it is sparse and leaves some columns empty."""

def penalty_terms(penalty: Penalty) -> tuple[float, float, _Floats | None, tuple[float, float]]:
    """The arguments that made the penalty."""

@final
class Loss:
    """Sums over the rows of a problem. Vectors are flat, in the order of the coefficients."""

    def __new__(cls, problem: Problem, n_jobs: int | None) -> Loss: ...
    def outline(self) -> tuple[int, int, list[float], float]:
        """The rows with weight, their mean length, each class's weight, and the least weight."""
    def evaluate(self, coefficients: _Floats, depth: int) -> tuple[float, list[_Floats]]:
        """The loss, and the first `depth` of: gradient, diagonal, coupling to the intercepts."""
    def product(self, coefficients: _Floats, direction: _Floats) -> _Floats: ...
    def hessian(
        self,
        coefficients: _Floats,
        columns: _Ids,
        shifts: _Floats,
        fraction: float,
        threshold: float,
    ) -> _Floats: ...
    def magnitudes(self) -> _Floats:
        """For each column's nonzero values: the largest, the sum of the exponents, the count."""

def minimize(
    loss: Any,
    penalty: Penalty,
    settings: Settings,
    start: _Floats | None = None,
    progress: Callable[[int, float, float, _Floats | None], bool] | None = None,
    progress_coefficients: bool = False,
) -> tuple[_Floats, _Report]:
    """`fit` for any object with the methods of `Loss`, and the attributes `columns`, `intercept`,
    `has_offsets` and `sizes` (as from `compact`). Its exceptions pass through."""

# Text. Rows come as SciPy's (data, indices, indptr), sorted and summed. `single` asks for float32.

_Csr: TypeAlias = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]

@final
class Alphabet:
    """`describe(start, stop)` gives (folded UTF-8, space, cased, ignorable) for each code point."""

    def __new__(
        cls,
        analyzer: str,
        lowercase: bool,
        describe: Callable[[int, int], list[tuple[bytes, bool, bool, bool]]],
    ) -> Alphabet: ...

@final
class Hasher:
    """`as_text(document, row)` converts or refuses whatever is neither a string nor good bytes."""

    def __new__(
        cls,
        alphabet: Alphabet,
        *,
        ngram_range: tuple[int, int],
        n_features: int,
        alternate_sign: bool,
        stop_words: list[str],
        binary: bool,
        sublinear_tf: bool,
        norm: str | None,
        encoding: str,
        as_text: Callable[[Any, int], str],
    ) -> Hasher: ...
    def transform(
        self,
        documents: Any,
        idf: _Floats | None = None,
        single: bool = False,
        n_jobs: int | None = None,
    ) -> _Csr: ...
    def fit_transform(self, documents: Any, n_jobs: int | None = None) -> tuple[_Csr, _Floats]:
        """The rows, weighted by the idf of these documents, and that idf."""
    def terms(self, document: Any) -> dict[str, tuple[int, int]]:
        """The column and the count of each term."""

@final
class SvmlightReader:
    def __new__(
        cls,
        file: Any,
        name: str,
        *,
        gzip: bool,
        single: bool,
        zero_based: bool,
        n_features: int | None,
        multilabel: bool,
        query_id: bool,
    ) -> SvmlightReader: ...
    def read(
        self, batch_size: int | None, n_jobs: int | None
    ) -> tuple[_Csr, int, Any, NDArray[np.int64]]:
        """(rows, width, labels, qid) for the rest of the file, or for its next few batches."""
