"""Leading eigenvectors of a dense symmetric matrix."""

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
    size, width = len(matrix), count + _EXTRA_DIRECTIONS
    if n_power_steps is None or size <= max(_EXACT_UP_TO, 2 * width):
        values, vectors = np.linalg.eigh(matrix)
        return values[::-1][:count], vectors[:, ::-1][:, :count]
    basis = rng.standard_normal((size, width), dtype=np.float32)
    for _ in range(n_power_steps - 1):
        # LU keeps the columns apart as well as QR does, at a fraction of the cost.
        basis = scipy.linalg.lu(matrix @ basis, permute_l=True, check_finite=False)[0]
    basis = scipy.linalg.qr(matrix @ basis, mode="economic", check_finite=False)[0]
    values, vectors = np.linalg.eigh(basis.T @ (matrix @ basis))
    return values[::-1][:count], basis @ vectors[:, ::-1][:, :count]
