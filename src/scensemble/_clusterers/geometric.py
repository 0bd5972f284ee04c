"""Members that go by distance alone. Unlike modularity, linkage leaves a large type whole."""

import numpy as np

from .._numeric.kmeans import kmeans as run_kmeans
from .._numeric.neighbors import nearest
from .._numeric.trees import apply_splits, link_points, real_splits
from .._types import Array
from .._views.view import View


def average(
    view: View, n_clusters: int, rng: np.random.Generator, *, n_pcs: int = 25, max_cells: int = 1200
) -> Array:
    return _cut_of_sample(view.points(n_pcs), n_clusters, rng, "average", max_cells)


def ward(
    view: View, n_clusters: int, rng: np.random.Generator, *, n_pcs: int = 25, max_cells: int = 1200
) -> Array:
    return _cut_of_sample(view.points(n_pcs), n_clusters, rng, "ward", max_cells)


def kmeans(
    view: View, n_clusters: int, rng: np.random.Generator, *, n_pcs: int = 25, n_starts: int = 2
) -> Array:
    return run_kmeans(view.points(n_pcs), n_clusters, rng, n_starts=n_starts)


def _cut_of_sample(
    points: Array, n_clusters: int, rng: np.random.Generator, method: str, max_cells: int
) -> Array:
    """Link a sample. Strays, and the cells outside it, join their nearest clustered cell."""
    sample = np.sort(rng.permutation(len(points))[:max_cells])
    splits = real_splits(link_points(points[sample], method), min_size=3, most=n_clusters - 1)
    labels = apply_splits(np.zeros(len(sample), int), splits)
    placed = labels >= 0
    return labels[placed][nearest(points, points[sample[placed]], 1)[0][:, 0]]
