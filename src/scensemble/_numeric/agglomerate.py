"""Hierarchical clustering of a square matrix of dissimilarities."""

import numpy as np

from .._types import Array


def agglomerate(dissimilarities: Array, method: str) -> Array:
    """A linkage matrix in SciPy's format. Besides SciPy's methods, there is R's ``"ward.D"``."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    if len(dissimilarities) < 2:
        return np.empty((0, 4))
    pairs = squareform(dissimilarities, checks=False)
    if method != "ward.D":
        return linkage(pairs, method)
    # R's ward.D takes its input as already squared, and reports squared heights.
    tree = linkage(np.sqrt(pairs), "ward")
    tree[:, 2] **= 2
    return tree
