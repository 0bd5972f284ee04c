"""Cuts of a linkage matrix in SciPy's format."""

import numpy as np

from .._types import Array


def cut_tree(linkage: Array, n_groups: int) -> Array:
    """Undo the last merges. Unlike a cut by height, this gives the exact count when heights tie.

    Groups are numbered by first appearance.
    """
    n_leaves = len(linkage) + 1
    root = np.arange(2 * n_leaves - 1)
    children = linkage[:, :2].astype(int).tolist()
    for step in range(n_leaves - min(n_groups, n_leaves) - 1, -1, -1):
        left, right = children[step]
        root[left] = root[right] = root[n_leaves + step]
    return by_first_appearance(root[:n_leaves])


def by_first_appearance(labels: Array) -> Array:
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]
