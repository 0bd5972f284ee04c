"""k-means with a result that does not depend on threads."""

import numpy as np

from .._runtime import single_openmp_thread
from .._types import Array


def kmeans(
    points: Array,
    n_clusters: int,
    rng: np.random.Generator,
    *,
    n_starts: int = 1,
    init: str = "k-means++",
) -> Array:
    """Label the points; with fewer clusters than asked where there are fewer distinct points."""
    from sklearn.cluster import KMeans

    # A generic projection tells distinct rows apart far faster than comparing them whole.
    fingerprint = (points * np.sqrt(np.arange(2, points.shape[1] + 2))).sum(axis=1)
    distinct, identity = np.unique(fingerprint, return_inverse=True)
    if len(distinct) <= n_clusters:
        return identity
    model = KMeans(n_clusters, init=init, n_init=n_starts, random_state=int(rng.integers(2**31)))
    with single_openmp_thread():
        return model.fit(points).labels_
