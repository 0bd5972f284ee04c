"""Leading eigenvectors of a dense symmetric matrix."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from .._types import Array

_EXACT_UP_TO = 400
_EXTRA_DIRECTIONS = 20


def leading_eigenpairs(
    matrix: Array, count: int, rng: np.random.Generator, *, n_power_steps: int | None
) -> tuple[Array, Array]:
    """The largest eigenvalues, in falling order, and their vectors as columns.

    Large matrices take `n_power_steps` steps of subspace iteration, which resolves the vectors
    that stand out and leaves those of a flat tail mixed. ``None`` asks for the exact solution.
    """
    if n_power_steps is None or _is_small(len(matrix), count):
        values, vectors = np.linalg.eigh(matrix)
        return values[::-1][:count], vectors[:, ::-1][:, :count]
    basis = _subspace(lambda block: matrix @ block, len(matrix), count, rng, n_power_steps)
    values, vectors = np.linalg.eigh(basis.T @ (matrix @ basis))
    return values[::-1][:count], basis @ vectors[:, ::-1][:, :count]


def leading_directions(
    matrix: Array, count: int, rng: np.random.Generator, *, n_power_steps: int | None
) -> Array:
    """The same for the right singular vectors of any matrix."""
    if n_power_steps is None or _is_small(matrix.shape[1], count):
        return leading_eigenpairs(matrix.T @ matrix, count, rng, n_power_steps=None)[1]
    basis = _subspace(
        lambda block: matrix.T @ (matrix @ block), matrix.shape[1], count, rng, n_power_steps
    )
    return basis @ leading_directions(matrix @ basis, count, rng, n_power_steps=None)


def _is_small(size: int, count: int) -> bool:
    return size <= max(_EXACT_UP_TO, 2 * (count + _EXTRA_DIRECTIONS))


def _subspace(
    multiply: Callable[[Array], Array],
    size: int,
    count: int,
    rng: np.random.Generator,
    n_steps: int,
) -> Array:
    basis = rng.standard_normal((size, count + _EXTRA_DIRECTIONS), dtype=np.float32)
    for _ in range(n_steps - 1):
        # LU keeps the columns apart as well as QR does, at a fraction of the cost.
        basis = scipy.linalg.lu(multiply(basis), permute_l=True, check_finite=False)[0]
    return scipy.linalg.qr(multiply(basis), mode="economic", check_finite=False)[0]
