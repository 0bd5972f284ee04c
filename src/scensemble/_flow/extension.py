"""Labels cells from the nearest cells of the sketch."""

from typing import NamedTuple

import numpy as np

from .._numeric.neighbors import nearest
from .._runtime import parallel_imap
from .._types import Array

_N_VOTERS = 10
_CELLS_AT_ONCE = 8192


class Sketch(NamedTuple):
    """The clustered cells, as far as labelling others needs them."""

    points: Array
    leaf: Array
    partitions: Array


class Extension(NamedTuple):
    """For each labelled cell; `voters` are rows of the sketch, nearest first."""

    leaf: Array
    partitions: Array
    voters: Array
    distance: Array


def extend(sketch: Sketch, leaf_cluster: Array, points: Array) -> Extension:
    """The neighbours vote on the cluster, and the nearest of the winners gives the leaf.

    The members take turns in which neighbour they copy, so that a cell between clusters gets
    mixed partitions and a low confidence, as it would inside the sketch.
    """
    k, n_members = min(_N_VOTERS, len(sketch.points)), sketch.partitions.shape[1]
    # Nearer cells count for more, so that a cluster of a few cells can win its own.
    weights = 1 / np.arange(2, k + 2)
    turns = np.searchsorted(np.cumsum(weights) / weights.sum(), _spread_out(n_members))

    def label(start: int) -> Extension:
        voters, distances = nearest(points[start : start + _CELLS_AT_ONCE], sketch.points, k)
        clusters = leaf_cluster[sketch.leaf[voters]]
        support = ((clusters[:, :, None] == clusters[:, None, :]) * weights).sum(axis=2)
        winner = voters[np.arange(len(voters)), support.argmax(axis=1)]
        partitions = sketch.partitions[voters[:, turns], np.arange(n_members)]
        return Extension(sketch.leaf[winner], partitions, voters, distances[:, :3].mean(axis=1))

    starts = range(0, max(len(points), 1), _CELLS_AT_ONCE)
    blocks = parallel_imap(label, starts, "Labelling the cells")
    return Extension(*map(np.concatenate, zip(*blocks, strict=True)))


def _spread_out(n: int) -> Array:
    """Numbers in [0, 1), with every run of them evenly spread, as like members lie together."""
    return np.arange(n) * (np.sqrt(5) - 1) / 2 % 1
