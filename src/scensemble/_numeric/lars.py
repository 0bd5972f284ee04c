"""Least-angle regression from inner products alone.

scikit-learn's version copies and permutes the whole Gram matrix for each target. This one reads
one row of it a step, so that many targets can share it.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from .._types import Array

# Both are relative, and well above the rounding error of single precision.
_COLLINEAR = 1e-4
_FITTED = 1e-5


def least_angle(gram_row: Callable[[int], Array], covariances: Array, n_steps: int) -> Array:
    """The coefficients once `n_steps` columns have entered, or the fit is perfect.

    For centred columns X and a target y, `gram_row(j)` is ``X.T @ X[:, j]`` and `covariances`
    is ``X.T @ y``.
    """
    covariances = covariances.astype(np.float64)
    n_columns = len(covariances)
    n_steps = min(n_steps, n_columns)
    # Every column's coordinates in an orthonormal basis of the active ones.
    coordinates = np.empty((n_steps, n_columns), np.float32)
    direction, fit = np.zeros(n_steps), np.zeros(n_steps)
    slopes = np.zeros(n_columns)
    active: list[int] = []
    waiting = np.ones(n_columns, bool)
    entering = int(np.abs(covariances).argmax())
    level = start = abs(covariances[entering])

    while len(active) < n_steps and level > _FITTED * start:
        size = len(active)
        waiting[entering] = False
        products, known = gram_row(entering), coordinates[:size, entering].copy()
        remainder = products[entering] - known @ known
        if remainder > _COLLINEAR * products[entering]:
            length = np.sqrt(remainder)
            coordinates[size] = (products - known @ coordinates[:size]) / length
            direction[size] = (np.sign(covariances[entering]) - slopes[entering]) / length
            slopes += direction[size] * coordinates[size]
            active.append(entering)
        entering, stride = _next_to_enter(covariances, slopes, level, waiting)
        fit += stride * direction
        covariances -= stride * slopes
        level -= stride

    coefficients = np.zeros(n_columns)
    if active:
        triangle = coordinates[: len(active), active]
        coefficients[active] = scipy.linalg.solve_triangular(triangle, fit[: len(active)])
    return coefficients


def _next_to_enter(
    covariances: Array, slopes: Array, level: float, waiting: Array
) -> tuple[int, float]:
    """The first column whose covariance meets the falling level of the active ones, and when."""
    tiny = level * 1e-12
    from_below = (1 - slopes) / np.maximum(level - covariances, tiny)
    from_above = (1 + slopes) / np.maximum(level + covariances, tiny)
    speeds = np.maximum(from_below, from_above) * waiting
    column = int(speeds.argmax())
    return column, level if speeds[column] * level <= 1 else 1 / speeds[column]
