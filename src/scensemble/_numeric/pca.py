"""Principal components of a dense matrix."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from .._types import Array
from .device import array_module, to_host

_EXACT_UP_TO = 500
_EXTRA_DIRECTIONS = 15
_POWER_STEPS = 4


class Components(NamedTuple):
    """Scores are ``(values - mean) @ loadings``, and are not whitened."""

    scores: Array
    loadings: Array
    mean: Array


def pca(values: Array, n_components: int) -> Components:
    """The leading components; fewer where the matrix has fewer. Always the same for one input."""
    n_components = max(1, min(n_components, values.shape[0] - 1, values.shape[1]))
    mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
    with array_module() as (_, place):
        centred = place(np.subtract(values, mean, dtype=np.float32))
        loadings = _leading_directions(centred, n_components, place)
        # The sign of a direction is arbitrary, so fix it.
        largest = np.abs(loadings).argmax(axis=0)
        loadings *= np.where(loadings[largest, np.arange(n_components)] < 0, -1, 1)
        return Components(to_host(centred @ place(loadings)), loadings, mean)


def _leading_directions(centred: Any, n_components: int, place: Any) -> Array:
    n_rows, n_columns = centred.shape
    if n_columns <= min(n_rows, _EXACT_UP_TO):
        return _top_eigenvectors(to_host(centred.T @ centred), n_components)
    if n_rows <= _EXACT_UP_TO:
        left = _top_eigenvectors(to_host(centred @ centred.T), n_components)
        return _orthonormal(to_host(centred.T @ place(left)))
    width = min(n_components + _EXTRA_DIRECTIONS, n_rows, n_columns)
    # Any generic start converges, and a fixed one keeps seeds from moving the components.
    basis = np.random.default_rng(0).standard_normal((n_columns, width), dtype=np.float32)
    for _ in range(_POWER_STEPS):
        basis = _orthonormal(to_host(((centred @ place(basis)).T @ centred).T))
    scores = to_host(centred @ place(basis))
    return basis @ _top_eigenvectors(scores.T @ scores, n_components)


def _top_eigenvectors(gram: Array, count: int) -> Array:
    vectors = np.linalg.eigh(gram)[1]
    return np.ascontiguousarray(vectors[:, : -count - 1 : -1])


def _orthonormal(columns: Array) -> Array:
    return scipy.linalg.qr(columns, mode="economic", check_finite=False)[0]
