"""Moves from a cut of the tree to the boundaries that have evidence."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from .._numeric.groups import group_means, group_rows
from .._numeric.neighbors import nearest
from .._numeric.trees import apply_splits, by_first_appearance, link_points, real_splits
from .._runtime import parallel_map
from .._types import Array
from .tree import fewest_cells

Test = Callable[[Array, Array, np.random.Generator], bool]

# The share of members that must part two groups for the split to be tested.
_LEAST_DISSENT = 0.4
_FEWEST_CELLS_A_SIDE = 5
# The highest split may only shed a few odd cells, and hide a real one.
_SPLITS_TRIED = 3


def merge_unproven(labels: Array, space: Array, are_two: Test, rng: np.random.Generator) -> Array:
    """Test each cluster against its closest in `space`, and merge the pairs that fail."""
    proven: set[tuple[bytes, ...]] = set()
    lengths = (space**2).sum(axis=1)
    while labels.max() > 0:
        groups = group_rows(labels)
        centres = group_means(space, labels)
        mean_length = np.array([lengths[rows].mean() for rows in groups])
        distances = mean_length[:, None] + mean_length - 2 * centres @ centres.T
        np.fill_diagonal(distances, np.inf)
        closest = {(min(a, b), max(a, b)) for a, b in enumerate(distances.argmin(axis=1).tolist())}

        # Each cluster is in one test a round, so that a small one cannot bridge two others.
        pairs, busy = [], set[int]()
        for a, b in sorted(closest, key=lambda pair: (distances[pair], pair)):
            if not busy & {a, b} and (groups[a].tobytes(), groups[b].tobytes()) not in proven:
                pairs.append((groups[a], groups[b], rng.spawn(1)[0]))
                busy |= {a, b}
        if not pairs:
            break
        labels = labels.copy()
        verdicts = parallel_map(lambda pair: are_two(*pair), pairs)
        for (left, right, _), verdict in zip(pairs, verdicts, strict=True):
            if verdict:
                proven |= {(left.tobytes(), right.tobytes()), (right.tobytes(), left.tobytes())}
            else:
                labels[right] = labels[left[0]]
        labels = by_first_appearance(labels)
    return labels


def split_proven(labels: Array, space: Array, are_two: Test, rng: np.random.Generator) -> Array:
    """Follow the tree down each cluster, while a large minority of members and the test agree.

    Close relatives are often joined by a few cells, so that most members miss their boundary.
    """
    min_size = max(_FEWEST_CELLS_A_SIDE, fewest_cells(len(labels)))

    def parts_of(rows: Array, rng: np.random.Generator) -> list[Array]:
        for split in real_splits(link_points(space[rows], "average"), min_size, _SPLITS_TRIED):
            if split.height > _LEAST_DISSENT and are_two(rows[split.left], rows[split.right], rng):
                side = apply_splits(np.zeros(len(rows), int), [split])
                closer = nearest(space[rows], group_means(space[rows], side), 1)[0][:, 0]
                side = np.where(side < 0, closer, side)
                return parts_of(rows[side == 0], rng) + parts_of(rows[side == 1], rng)
        return [rows]

    groups = group_rows(labels)
    tasks = zip(groups, rng.spawn(len(groups)), strict=True)
    labels = labels.copy()
    for label, rows in enumerate(chain(*parallel_map(lambda task: parts_of(*task), tasks))):
        labels[rows] = label
    return by_first_appearance(labels)
