"""SC3, single-cell consensus clustering (Kiselev et al., 2017)."""

from collections.abc import Iterator

import numpy as np

from .._ensemble.partitions import one_hot
from .._numeric.agglomerate import agglomerate
from .._numeric.eigen import leading_eigenpairs
from .._numeric.neighbors import squared_distances
from .._numeric.nested_kmeans import nested_kmeans
from .._numeric.standardize import correlation_distances, z_scores
from .._numeric.trees import cut_tree
from .._types import Array
from .._views.view import View

_CELLS_TIMES_STARTS = 1000


def sc3(
    view: View,
    n_clusters: int,
    rng: np.random.Generator,
    *,
    n_starts: int | None = None,
    n_widths: int = 15,
    n_power_steps: int | None = 3,
) -> Array:
    """The consensus of k-means on three distances, two transforms and many numbers of dimensions.

    By default k-means takes 1,000 starts over the number of cells, and between 1 and 10; SC3
    itself takes 1,000. ``n_power_steps=None`` solves for the eigenvectors exactly.
    """
    n_cells = view.n_cells
    if n_clusters == 1 or n_clusters >= n_cells:
        return np.arange(n_cells) % n_clusters
    if n_starts is None:
        n_starts = int(np.clip(_CELLS_TIMES_STARTS // n_cells, 1, 10))
    widths = np.arange(max(4 * n_cells // 100, 1), -(-7 * n_cells // 100) + 1)
    widths = rng.choice(widths, min(n_widths, len(widths)), replace=False)
    runs = []
    for distances in _distances(view):
        for transform in (_principal_directions, _laplacian_eigenvectors):
            embedding = transform(distances, widths.max(), rng, n_power_steps)
            runs.append(nested_kmeans(embedding, widths, n_clusters, rng, n_starts=n_starts))
    clusters = one_hot(np.vstack(runs).T).toarray()
    # Complete linkage depends only on the order of distances, so their squares serve.
    return cut_tree(agglomerate(squared_distances(clusters @ clusters.T), "complete"), n_clusters)


def _distances(view: View) -> Iterator[Array]:
    yield np.sqrt(view.squared_distances())
    yield correlation_distances(view.values)
    yield correlation_distances(_ranks(view.values))


def _ranks(values: Array) -> Array:
    """Average ranks within each row, up to a shift."""
    ranks = np.zeros_like(values)
    for row, out in zip(values, ranks, strict=True):
        # Most of a row ties at its minimum, and needs no sorting.
        above = np.flatnonzero(row > row.min())
        _, level, ties = np.unique(row[above], return_inverse=True, return_counts=True)
        out[above] = (ties.cumsum() - ties / 2 + (len(row) - len(above)) / 2)[level]
    return ranks


def _principal_directions(
    distances: Array, count: int, rng: np.random.Generator, n_power_steps: int | None
) -> Array:
    scaled = z_scores(distances)
    return leading_eigenpairs(scaled.T @ scaled, count, rng, n_power_steps=n_power_steps)[1]


def _laplacian_eigenvectors(
    distances: Array, count: int, rng: np.random.Generator, n_power_steps: int | None
) -> Array:
    affinity = np.exp(distances / -(distances.max() or 1))
    scales = affinity.sum(axis=1) ** -0.5
    affinity *= scales
    affinity *= scales[:, None]
    return leading_eigenpairs(affinity, count, rng, n_power_steps=n_power_steps)[1]
