"""Nearest neighbours among many points, in time close to linear."""

import numpy as np

from .._runtime import parallel_imap
from .._types import Array
from .groups import group_sums
from .neighbors import nearest

_EXACT_UP_TO = 12_000
_POINTS_IN_A_BIN = 500
_BINS_OF_A_POINT = 8
_TRAINING_POINTS_IN_A_BIN = 25


def approximate_nearest(
    queries: Array, points: Array, k: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Like `nearest`. Each point enters several k-means bins, and each query searches its own."""
    if len(points) <= _EXACT_UP_TO:
        return nearest(queries, points, k)
    centres = _centres(points, len(points) // _POINTS_IN_A_BIN, rng)
    entered = approximate_nearest(points, centres, _BINS_OF_A_POINT, rng)[0]
    home = (entered if queries is points else approximate_nearest(queries, centres, 1, rng)[0])[
        :, 0
    ]
    askers, holders = _rows_by_bin(home[:, None], len(centres)), _rows_by_bin(entered, len(centres))

    def search(bin_: int) -> tuple[Array, Array]:
        held = holders[bin_] if len(holders[bin_]) >= k else np.arange(len(points))
        if len(held) > 4 * _EXACT_UP_TO and len(holders[bin_]) >= k:
            # Only masses of near-identical points fill a bin so; any of them will do.
            held = held[:: len(held) // _EXACT_UP_TO]
        found, distances = nearest(queries[askers[bin_]], points[held], k)
        return held[found], distances

    index, distance = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)
    bins = [bin_ for bin_, rows in enumerate(askers) if len(rows)]
    for bin_, found in zip(bins, parallel_imap(search, bins, "Finding neighbours"), strict=True):
        index[askers[bin_]], distance[askers[bin_]] = found
    return index, distance


def _centres(points: Array, n_bins: int, rng: np.random.Generator) -> Array:
    sample = points[rng.choice(len(points), n_bins * _TRAINING_POINTS_IN_A_BIN, replace=False)]
    centres = sample[:n_bins]
    for _ in range(5):
        bins = approximate_nearest(sample, centres, 1, rng)[0][:, 0]
        sizes = np.bincount(bins)
        centres = (group_sums(sample, bins)[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)
    return centres


def _rows_by_bin(bins: Array, n_bins: int) -> list[Array]:
    rows = (np.argsort(bins.ravel(), kind="stable") // bins.shape[1]).astype(np.int32)
    return np.split(rows, np.cumsum(np.bincount(bins.ravel(), minlength=n_bins))[:-1])
