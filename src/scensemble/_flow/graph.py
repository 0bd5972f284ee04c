"""The ensemble as a sparse graph over all cells."""

import numpy as np
from scipy import sparse

from .._numeric.approximate import approximate_nearest
from .._numeric.neighbors import without_self
from .._runtime import parallel_map
from .._types import Array

_CELLS_AT_ONCE = 4096
# Sparse matrices lose their zeros, and twins must stay linked.
_SHORTEST_DISTANCE = 1e-8


def neighbor_graph(
    points: Array, partitions: Array, rows: Array, n_neighbors: int, rng: np.random.Generator
) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Connectivities and distances among `rows`. As in scanpy, `n_neighbors` counts the cell.

    Most cells of a cluster tie in co-association, so the embedding gives the edges and
    co-association only weights them.
    """
    own = points if len(rows) == len(points) else points[rows]
    found = approximate_nearest(own, own, n_neighbors, rng)
    index, distance = without_self(*found, np.arange(len(rows)))
    index = rows.astype(np.int32)[index]

    def co_association(start: int) -> Array:
        block = slice(start, start + _CELLS_AT_ONCE)
        agree = partitions[index[block]] == partitions[rows[block], None]
        # Half a vote keeps an edge that no member backs.
        return np.maximum(agree.sum(axis=2, dtype=np.float32), 0.5) / partitions.shape[1]

    weights = np.vstack(parallel_map(co_association, range(0, len(rows), _CELLS_AT_ONCE)))
    pointers = np.zeros(len(points) + 1, np.int64)
    pointers[rows + 1] = index.shape[1]

    def as_matrix(values: Array) -> sparse.csr_matrix:
        parts = (values.ravel(), index.flatten(), np.cumsum(pointers))
        matrix = sparse.csr_matrix(parts, shape=(len(points), len(points)))
        matrix.sort_indices()
        return matrix

    directed = as_matrix(weights)
    return directed.maximum(directed.T), as_matrix(np.maximum(distance, _SHORTEST_DISTANCE))
