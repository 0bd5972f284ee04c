"""Discounts the directions in which cells of one kind differ."""

import numpy as np

from .._types import Array
from .neighbors import nearest, unit_rows, without_self

_MOST_PROBES = 500
_N_NEIGHBORS = 15
# Added to each direction's variance, as a share of the mean, so that no faint one is blown up.
_RIDGE = 0.5


def whiten_locally(scores: Array) -> Array:
    """Rescale so that the steps between neighbours are about as long in every direction.

    Neighbours are mostly of one type, so their steps show depth, noise and cell state.
    """
    directions = unit_rows(scores)
    probes = np.random.default_rng(0).permutation(len(scores))[:_MOST_PROBES]
    k = min(_N_NEIGHBORS, round(np.sqrt(len(scores))))
    neighbors = without_self(*nearest(directions[probes], directions, k + 1), probes)[0]
    steps = (scores[neighbors] - scores[probes, None]).reshape(-1, scores.shape[1])
    variances, axes = np.linalg.eigh((steps.T @ steps).astype(np.float64))
    if not variances.mean() > 0:
        return scores
    return scores @ (axes / np.sqrt(variances / variances.mean() + _RIDGE)).astype(np.float32)
