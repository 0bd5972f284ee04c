"""Z-scores and correlations that stay finite on constant input."""

import numpy as np

from .._types import Array
from .neighbors import unit_rows


def centred_columns(values: Array) -> Array:
    """A float32 copy in which constant columns are exactly zero."""
    # A mean in single precision would leave a rounding error, which scaling then blows up.
    mean = values.mean(axis=0, dtype=np.float64).astype(values.dtype)
    return (values - mean).astype(np.float32, copy=False)


def z_scores(values: Array) -> Array:
    """Scale each column to mean 0 and sample variance 1. A constant column becomes 0."""
    centred = centred_columns(values)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / max(len(values) - 1, 1))
    centred /= np.where(spread > 0, spread, 1)
    return centred


def correlation_rows(values: Array) -> Array:
    """Centre and scale each row, so that dot products are Pearson correlations."""
    return unit_rows(centred_columns(values.T).T)


def correlation_distances(values: Array) -> Array:
    """One minus Pearson, between all rows. A constant row is uncorrelated with every other."""
    rows = correlation_rows(values)
    distances = rows @ rows.T
    np.subtract(1, distances, out=distances)
    np.fill_diagonal(distances, 0)
    return np.maximum(distances, 0, out=distances)
