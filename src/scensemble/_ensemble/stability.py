"""How well each cluster comes back when the cells are resampled."""

import numpy as np
from scipy import sparse

from .._numeric.groups import group_sums
from .._numeric.trees import link_points, real_splits
from .._runtime import parallel_map
from .._types import Array

_N_ROUNDS = 10
_SHARE_OF_CELLS = 0.8
_MOST_CELLS = 1500
_USUAL_SPLITS = 50


def resample(
    points: Array, leaf: Array, n_clusters: int, rng: np.random.Generator
) -> dict[str, Array | sparse.csr_matrix]:
    """Cluster random subsets anew, and count each leaf's cells in each branch that is found.

    Counts by leaf let any later level or merge be judged without the cells.
    """
    n_leaves = leaf.max() + 1
    size = min(int(np.ceil(_SHARE_OF_CELLS * len(points))), _MOST_CELLS)

    def one_round(rows: Array) -> Array:
        splits = real_splits(link_points(points[rows], "ward"), 1, _USUAL_SPLITS + 2 * n_clusters)
        branches = [rows, *(rows[side] for split in splits for side in (split.left, split.right))]
        return np.column_stack([np.bincount(leaf[cells], minlength=n_leaves) for cells in branches])

    tables = parallel_map(
        one_round, [rng.permutation(len(points))[:size] for _ in range(_N_ROUNDS)]
    )
    return {
        "branches": sparse.csr_matrix(np.hstack(tables).astype(np.int32)),
        "n_branches": np.array([table.shape[1] for table in tables]),
    }


def stability(rounds: dict[str, Array | sparse.csr_matrix], leaf_cluster: Array) -> Array:
    """Each cluster's best Jaccard index with any branch, averaged over the rounds that held it."""
    overlaps = group_sums(rounds["branches"], leaf_cluster)
    total, n_rounds = np.zeros(len(overlaps)), np.zeros(len(overlaps))
    for table in np.split(overlaps, np.cumsum(rounds["n_branches"])[:-1], axis=1):
        sizes = table[:, :1]
        total += (table / np.maximum(sizes + table.sum(axis=0) - table, 1)).max(axis=1)
        n_rounds += sizes[:, 0] > 0
    return total / np.maximum(n_rounds, 1)
