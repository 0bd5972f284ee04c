"""Scores of a clustering against known cell types.

Each takes the true labels first, as scikit-learn does. Labels may be of any type, and cells that
lack either label are left out.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ._types import Array, Seed

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

__all__ = [
    "ari",
    "best_f1",
    "compare",
    "count_error",
    "inverse_purity",
    "nmi",
    "pair_jaccard",
    "purity",
    "svm_separability",
]

_TEST_SHARE = 0.2


def ari(truth: ArrayLike, labels: ArrayLike) -> float:
    """The adjusted Rand index: agreement on which pairs of cells belong together.

    Parameters
    ----------
    truth, labels
        The true type and the cluster of each cell.

    Returns
    -------
    1 for the same partition, and about 0 for a random one.
    """
    from sklearn.metrics import adjusted_rand_score

    return float(adjusted_rand_score(*_labelled(truth, labels)))


def nmi(truth: ArrayLike, labels: ArrayLike) -> float:
    """Mutual information, divided by the arithmetic mean of the two entropies.

    Parameters
    ----------
    truth, labels
        The true type and the cluster of each cell.

    Returns
    -------
    From 0 for independent partitions to 1 for the same.
    """
    from sklearn.metrics import normalized_mutual_info_score

    return float(normalized_mutual_info_score(*_labelled(truth, labels)))


def pair_jaccard(truth: ArrayLike, labels: ArrayLike) -> float:
    """Of the pairs of cells that either partition joins, the share that both join.

    Parameters
    ----------
    truth, labels
        The true type and the cluster of each cell.

    Returns
    -------
    From 0 to 1, which is also the score where neither joins any pair.
    """
    from sklearn.metrics.cluster import pair_confusion_matrix

    (_, only_labels), (only_truth, both) = pair_confusion_matrix(*_labelled(truth, labels))
    either = both + only_labels + only_truth
    return float(both / either) if either else 1.0


def purity(truth: ArrayLike, labels: ArrayLike) -> float:
    """The share of cells that have the commonest type of their cluster.

    Parameters
    ----------
    truth, labels
        The true type and the cluster of each cell.

    Returns
    -------
    From 0 to 1. Splitting a cluster never lowers it.
    """
    table = _overlaps(*_labelled(truth, labels))
    return float(table.max(axis=0).sum() / table.sum())


def inverse_purity(truth: ArrayLike, labels: ArrayLike) -> float:
    """The share of cells that lie in the commonest cluster of their type.

    Parameters
    ----------
    truth, labels
        The true type and the cluster of each cell.

    Returns
    -------
    From 0 to 1. Merging clusters never lowers it.
    """
    table = _overlaps(*_labelled(truth, labels))
    return float(table.max(axis=1).sum() / table.sum())


def best_f1(truth: ArrayLike, labels: ArrayLike) -> float:
    """The mean, over true types, of the best F1 score with any one cluster.

    Parameters
    ----------
    truth, labels
        The true type and the cluster of each cell.

    Returns
    -------
    From 0 to 1. A rare type counts as much as a common one.
    """
    types, clusters = _labelled(truth, labels)
    table = _overlaps(types, clusters).tocoo()
    table.data = 2 * table.data / (np.bincount(types)[table.row] + np.bincount(clusters)[table.col])
    return float(table.max(axis=1).toarray().mean())


def count_error(truth: ArrayLike, labels: ArrayLike) -> int:
    """How far the number of clusters is from the number of types.

    Parameters
    ----------
    truth, labels
        The true type and the cluster of each cell.

    Returns
    -------
    The absolute difference. Unused categories do not count.
    """
    types, clusters = _labelled(truth, labels)
    return abs(int(clusters.max()) - int(types.max()))


def svm_separability(
    embedding: ArrayLike,
    labels: ArrayLike,
    *,
    truth: ArrayLike | None = None,
    n_splits: int = 10,
    max_cells: int | None = 5000,
    rng: Seed = 0,
) -> float:
    """How well straight lines separate the clusters in an embedding.

    A linear support vector machine learns the clusters from a random 80% of the cells, and is
    tested on the rest.

    Parameters
    ----------
    embedding
        Cells by dimensions. The GRACE paper uses a UMAP in two dimensions.
    labels
        The cluster of each cell.
    truth
        The true type of each cell. If given, each cluster stands for its commonest type among the
        training cells, and predictions are scored against the types instead of the clusters.
    n_splits
        The number of random splits.
    max_cells
        Each split draws at most this many cells, because training takes quadratic time.
    rng
        A seed or a generator.

    Returns
    -------
    The mean accuracy, from 0 to 1.
    """
    from sklearn.svm import SVC

    types, clusters = _codes(labels if truth is None else truth, labels)
    points = np.asarray(embedding)
    if points.ndim != 2 or len(points) != len(clusters):
        raise ValueError(
            f"`embedding` needs a row for each of {len(clusters)} cells, "
            f"but has the shape {points.shape}."
        )
    cells = np.flatnonzero((types >= 0) & (clusters >= 0))
    if len(cells[:max_cells]) < 2 or n_splits < 1:
        raise ValueError("Separability needs at least two labelled cells and one split.")
    rng = np.random.default_rng(rng)

    def accuracy() -> float:
        drawn = rng.permutation(cells)[:max_cells]
        test, train = np.split(drawn, [max(1, round(_TEST_SHARE * len(drawn)))])
        if np.ptp(clusters[train]) == 0:
            predicted = np.full(len(test), clusters[train[0]])
        else:
            machine = SVC(kernel="linear", random_state=0).fit(points[train], clusters[train])
            predicted = machine.predict(points[test])
        commonest_type = np.ravel(_overlaps(types[train], clusters[train]).argmax(axis=0))
        return float(np.mean(commonest_type[predicted] == types[test]))

    return float(np.mean([accuracy() for _ in range(n_splits)]))


def compare(
    adata: "AnnData",
    keys: str | Sequence[str],
    truth: str,
    *,
    use_rep: str | None = None,
    rng: Seed = 0,
) -> "pd.DataFrame":
    """Score several clusterings against the true types.

    Parameters
    ----------
    adata
        The cells. It is not changed.
    keys
        The `.obs` columns to score.
    truth
        The `.obs` column of true types.
    use_rep
        An `.obsm` key, such as ``"X_umap"``. Adds :func:`svm_separability` in that embedding.
    rng
        A seed or a generator, for the splits of :func:`svm_separability`.

    Returns
    -------
    A row for each key, with ``n_clusters`` and a column for each score of this module.
    """
    import pandas as pd

    keys = [keys] if isinstance(keys, str) else list(keys)
    for key in (*keys, truth):
        if key not in adata.obs:
            raise KeyError(f"{key!r} is not in .obs, which has {list(adata.obs)}.")
    if use_rep is not None and use_rep not in adata.obsm:
        raise KeyError(f"{use_rep!r} is not in .obsm, which has {list(adata.obsm)}.")
    # One seed gives every clustering the same splits.
    seed = int(np.random.default_rng(rng).integers(2**31))

    def scores(key: str) -> dict[str, float]:
        types, clusters = _labelled(adata.obs[truth], adata.obs[key])
        row: dict[str, float] = {"n_clusters": int(clusters.max()) + 1}
        for score in (count_error, ari, nmi, best_f1, pair_jaccard, purity, inverse_purity):
            row[score.__name__] = score(types, clusters)
        if use_rep is not None:
            row["svm_separability"] = svm_separability(
                adata.obsm[use_rep], adata.obs[key], rng=seed
            )
        return row

    return pd.DataFrame([scores(key) for key in keys], index=keys)


def _codes(truth: ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
    """Number both sets of labels, with -1 for a missing one."""
    import pandas as pd

    types, clusters = (pd.factorize(pd.Series(values))[0] for values in (truth, labels))
    if len(types) != len(clusters):
        raise ValueError(f"`truth` has {len(types)} cells, but `labels` has {len(clusters)}.")
    return types, clusters


def _labelled(truth: ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
    """The codes of the cells that have both labels, numbered without gaps."""
    types, clusters = _codes(truth, labels)
    known = (types >= 0) & (clusters >= 0)
    if not known.any():
        raise ValueError("No cell has both a true type and a cluster.")
    return (types, clusters) if known.all() else _codes(types[known], clusters[known])


def _overlaps(types: Array, clusters: Array) -> sparse.csr_matrix:
    """Cells in each type (rows) and cluster (columns), indexed by code."""
    return sparse.csr_matrix((np.ones(len(types)), (types, clusters)))
