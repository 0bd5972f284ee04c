"""Scores each level of the tree by how well the members agree with it."""

import numpy as np
import pandas as pd

from .._types import Array
from .membership import leaf_profiles, widths_of
from .tree import Tree


def score_counts(tree: Tree, partitions: Array) -> pd.DataFrame:
    """The mean adjusted Rand index between each level and the members."""
    widths = widths_of(partitions)
    starts = np.cumsum(widths) - widths
    n_leaves = len(tree.linkage) + 1
    tables = list(leaf_profiles(tree.leaf, n_leaves, partitions, widths).toarray().astype(float))
    sizes = np.bincount(tree.leaf).astype(float).tolist()

    def pairs_by_member(counts: Array) -> Array:
        return np.add.reduceat(counts, starts, axis=-1)

    leaves = np.array(tables)
    in_all = len(tree.leaf) * (len(tree.leaf) - 1) / 2
    in_member = pairs_by_member(leaves.sum(axis=0) * (leaves.sum(axis=0) - 1) / 2)
    in_both = [pairs_by_member((leaves * (leaves - 1) / 2).sum(axis=0))]
    in_level = [sum(size * (size - 1) / 2 for size in sizes)]
    for left, right in tree.linkage[:, :2].astype(int):
        in_both.append(in_both[-1] + pairs_by_member(tables[left] * tables[right]))
        in_level.append(in_level[-1] + sizes[left] * sizes[right])
        tables.append(tables[left] + tables[right])
        sizes.append(sizes[left] + sizes[right])

    level = np.array(in_level)[:, None]
    expected = level * in_member / max(in_all, 1)
    room = (level + in_member) / 2 - expected
    agreement = np.divide(in_both - expected, room, out=np.ones_like(room), where=room > 1e-6)
    return pd.DataFrame(
        {"n_clusters": np.arange(1, n_leaves + 1), "score": agreement.mean(1)[::-1]}
    )


def best_count(counts: pd.DataFrame) -> int:
    return int(counts["n_clusters"].iloc[counts["score"].argmax()])
