"""Joins neighbouring clusters until every boundary has evidence."""

from collections.abc import Callable

import numpy as np

from .._numeric.groups import group_means
from .._numeric.trees import by_first_appearance
from .._runtime import parallel_map
from .._types import Array

Test = Callable[[Array, Array, np.random.Generator], bool]


def merge_unproven(labels: Array, space: Array, are_two: Test, rng: np.random.Generator) -> Array:
    """Test each cluster against its closest in `space`, and merge the pairs that fail."""
    proven: set[tuple[bytes, ...]] = set()
    lengths = (space**2).sum(axis=1)
    while labels.max() > 0:
        groups = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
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
