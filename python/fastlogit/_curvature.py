"""The curvature that a fit leaves for `partial_fit`, which makes each coefficient that stiff.

An estimator keeps only its power of two, in one byte, so that it adds little to a pickle.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlogit._labels import Ids

# The columns in use (None for all), and the Hessian's diagonal there and at the intercepts:
# float32 values, or their exponents as uint8.
Curvature = tuple[Ids | None, NDArray[Any]]

# The middle of each finite float32 exponent's range.
_MIDDLES = np.append(0, 2.0 ** np.arange(-125.5, 128)).astype(np.float32)


def coarsen(curvature: Curvature | None) -> Curvature | None:
    if curvature is None:
        return None
    used, diagonal = curvature
    exponents = np.empty(diagonal.shape, np.uint8)
    return used, np.right_shift(diagonal.view(np.uint32), 23, out=exponents, casting="unsafe")


def stiffen(state: NDArray[Any], curvature: Curvature) -> None:
    """Writes the curvature into SGD's state, unless the model has changed its shape since."""
    used, diagonal = curvature
    if diagonal.dtype == np.uint8:
        diagonal = _MIDDLES.take(diagonal, mode="clip")
    columns = np.arange(len(state)) if used is None else np.append(used, len(state) - 1)
    if diagonal.size == len(columns) * state.shape[1] and columns.max() < len(state):
        state[columns, :, 0] = diagonal.reshape(len(columns), -1)
