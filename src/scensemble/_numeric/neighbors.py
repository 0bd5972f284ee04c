"""Exact nearest neighbours by matrix products."""

from typing import Any

import numpy as np

from .._runtime import parallel_map
from .._types import Array
from .device import array_module, to_host

_PAIRS_AT_ONCE = 2**20
_GROUP = 8


def nearest(queries: Array, points: Array, k: int) -> tuple[Array, Array]:
    """Indices of the `k` points nearest to each query, nearest first, and Euclidean distances."""
    k = min(k, len(points))
    # Centring keeps the expanded square accurate in single precision.
    centre = points.mean(axis=0)
    n_padded = -(-len(points) // _GROUP) * _GROUP
    targets = np.zeros((points.shape[1] + 1, n_padded), np.float32)
    targets[:-1, : len(points)] = (points - centre).T
    targets[-1] = np.einsum("ij,ij->j", targets[:-1], targets[:-1])
    targets[-1, len(points) :] = np.finfo(np.float32).max / 4
    height = max(128, _PAIRS_AT_ONCE // n_padded)

    with array_module() as (_, place):
        placed = place(targets)

        def search(start: int) -> tuple[Array, Array]:
            block = (queries[start : start + height] - centre).astype(np.float32)
            extended = np.hstack([-2 * block, np.ones((len(block), 1), np.float32)])
            index, partial = _smallest(place(extended) @ placed, k)
            order = np.lexsort((index, partial), axis=1)
            squares = np.take_along_axis(partial, order, 1) + (block**2).sum(1, keepdims=True)
            return np.take_along_axis(index, order, 1), np.sqrt(np.maximum(squares, 0))

        found = parallel_map(search, range(0, max(len(queries), 1), height))
    return np.vstack([f[0] for f in found]).astype(np.int32), np.vstack([f[1] for f in found])


def nearest_others(points: Array, k: int) -> tuple[Array, Array]:
    """Like `nearest` among the points themselves, with each point left out of its own list."""
    return without_self(*nearest(points, points, k + 1), np.arange(len(points)))


def without_self(index: Array, distance: Array, own: Array) -> tuple[Array, Array]:
    """Drop each row's own index or, where twins crowded it out, the farthest neighbour."""
    is_self = index == own[:, None]
    is_self[~is_self.any(axis=1), -1] = True
    shape = (len(index), index.shape[1] - 1)
    return index[~is_self].reshape(shape), distance[~is_self].reshape(shape)


def squared_distances(points: Array) -> Array:
    """All pairs. Only for sketches."""
    centred = points - points.mean(axis=0)
    squares = centred @ centred.T
    norms = squares.diagonal().copy()
    squares *= -2
    squares += norms[:, None] + norms
    return np.maximum(squares, 0, out=squares)


def unit_rows(points: Array) -> Array:
    """Scale rows to length 1, so that distance measures angle. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
    return points / np.where(lengths > 0, lengths, 1)


def _smallest(scores: Any, k: int) -> tuple[Array, Array]:
    if not isinstance(scores, np.ndarray):
        values, index = scores.topk(k, dim=1, largest=False)
        return to_host(index), to_host(values)
    n_rows, n_groups = len(scores), scores.shape[1] // _GROUP
    if k == 1:
        index = scores.argmin(axis=1)[:, None]
    elif n_groups < 3 * k:
        index = np.argpartition(scores, k - 1, axis=1)[:, :k]
    else:
        # The k smallest lie in the k groups with the smallest minima, and minima are far
        # cheaper than a partition.
        minima = scores.reshape(n_rows, _GROUP, n_groups).min(axis=1)
        groups = np.argpartition(minima, k - 1, axis=1)[:, :k]
        columns = (groups[:, :, None] + n_groups * np.arange(_GROUP)).reshape(n_rows, k * _GROUP)
        values = scores.ravel().take(columns + scores.shape[1] * np.arange(n_rows)[:, None])
        index = np.take_along_axis(columns, np.argpartition(values, k - 1, axis=1)[:, :k], 1)
    return index, np.take_along_axis(scores, index, 1)
