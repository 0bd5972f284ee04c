"""What the flow knows about a clusterer."""

from collections.abc import Callable
from typing import NamedTuple

from .._types import Array


class Clusterer(NamedTuple):
    """``run(view, n_clusters, rng, **options)`` gives each cell a label, counted from 0.

    Attributes
    ----------
    takes_count
        Whether it uses `n_clusters`. The others choose their own number of clusters.
    needs_counts
        Whether it reads ``view.linear``, which scaled values and embeddings lack.
    """

    run: Callable[..., Array]
    takes_count: bool = True
    needs_counts: bool = False
