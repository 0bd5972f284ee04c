"""Many k-means runs at once, each on the first few columns of one matrix."""

import numpy as np
from scipy import sparse

from .._types import Array

_MOST_ITERATIONS = 30
_ROUNDING = 1e-5


def nested_kmeans(
    points: Array, widths: Array, n_clusters: int, rng: np.random.Generator, *, n_starts: int
) -> Array:
    """For each width, the labels of the best of `n_starts` runs on that many columns."""
    points = np.ascontiguousarray(points[:, : widths.max()], dtype=np.float32)
    columns = np.arange(points.shape[1]) < widths[:, None]
    labels, explained = _run(points, columns, n_clusters, rng)
    for _ in range(n_starts - 1):
        rival, rival_explained = _run(points, columns, n_clusters, rng)
        better = rival_explained > explained
        labels[better], explained[better] = rival[better], rival_explained[better]
    return labels


def _run(points: Array, columns: Array, k: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """One run for each row of the mask `columns`: labels, and the sum of squares they explain.

    Points move by Hartigan's rule, as in R. In many dimensions Lloyd's rule stalls at once,
    because each point pulls its own centre towards itself.
    """
    n_runs, n_points = len(columns), len(points)
    norms = columns.astype(np.float32) @ (points**2).T
    seeds = np.array([rng.choice(n_points, k, replace=False) for _ in range(n_runs)])
    labels = _squares(points, norms, points[seeds] * columns[:, None]).argmin(axis=1)
    live, everyone = np.arange(n_runs), np.arange(n_points)
    for _ in range(_MOST_ITERATIONS):
        centres, sizes = _centres(points, labels[live], columns[live], k)
        costs = _squares(points, norms[live], centres)
        own = (np.arange(len(live))[:, None], labels[live], everyone)
        # A point alone in its cluster lies on its centre, and stays.
        staying = costs[own] * (sizes / np.maximum(sizes - 1, 1))[own[:2]]
        costs *= (sizes / (sizes + 1))[:, :, None]
        costs[own] = staying
        run, point = np.nonzero(costs.min(axis=1) < staying - _ROUNDING * norms[live])
        # If all moved at once, pairs of points could swap places for ever.
        moves = rng.random(len(run)) < 0.8
        labels[live[run[moves]], point[moves]] = costs[run[moves], :, point[moves]].argmin(axis=1)
        live = live[np.unique(run)]
        if len(live) == 0:
            break
    centres, sizes = _centres(points, labels, columns, k)
    return labels, (sizes * (centres**2).sum(axis=2)).sum(axis=1)


def _centres(points: Array, labels: Array, columns: Array, k: int) -> tuple[Array, Array]:
    n_runs, n_points = labels.shape
    clusters = (labels + k * np.arange(n_runs)[:, None]).T.ravel()
    members = sparse.csc_matrix(
        (np.ones(len(clusters), np.float32), clusters, np.arange(n_points + 1) * n_runs),
        shape=(n_runs * k, n_points),
    )
    sizes = np.bincount(clusters, minlength=n_runs * k).reshape(n_runs, k).astype(np.float32)
    sums = (members @ points).reshape(n_runs, k, -1) * columns[:, None]
    return sums / np.maximum(sizes, 1)[:, :, None], sizes


def _squares(points: Array, norms: Array, centres: Array) -> Array:
    """Runs by centres by points."""
    n_runs, k, width = centres.shape
    squares = ((-2 * centres).reshape(-1, width) @ points.T).reshape(n_runs, k, -1)
    squares += (centres**2).sum(axis=2)[:, :, None]
    squares += norms[:, None]
    return squares
