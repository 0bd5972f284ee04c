"""Chooses genes under one transform."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._genes import SELECTORS, top_genes
from .._genes.trend import TREND_SCORES, Moments, moments
from .._types import Array
from .cells import GeneCells
from .transforms import Transform
from .view import View

SELECTOR_NAMES = ("all", *TREND_SCORES, *SELECTORS)

# A gene seen in fewer cells cannot mark a cluster.
_FEWEST_DETECTIONS = 3


class GenePool:
    """The genes that a selector may choose from, as columns of the cells' matrix.

    Attributes
    ----------
    scores
        Each score that was computed, for all columns; NaN outside the pool.
    filter_skipped
        Whether the detection filter was dropped, as it would have left too few genes.
    """

    def __init__(self, cells: GeneCells, transform: Transform, min_detected: float = 0) -> None:
        self.values = transform.sparse_values(cells)
        self._is_scaled = cells.is_scaled
        self._moments = moments(self.values, cells.batches)
        if not self._moments.variance.any():
            self._moments = moments(self.values)
        varies = self._moments.variance > 0
        fewest = min_detected * len(cells) if min_detected else _FEWEST_DETECTIONS
        passes = varies & (self._moments.n_detected >= fewest)
        self.filter_skipped = bool(passes.sum() < min(2, varies.sum()))
        self.columns = np.flatnonzero(varies if self.filter_skipped else passes)
        self.scores: dict[str, Array] = {}
        self._view: View | None = None

    def score(
        self, selector: str, n_clusters: int, rng: np.random.Generator, options: Mapping[str, Any]
    ) -> None:
        found = np.full(self.values.shape[1], np.nan)
        pooled = Moments(*(part[self.columns] for part in self._moments))
        if selector in TREND_SCORES and self._is_scaled:
            found[self.columns] = self._shared_variance(selector)
        elif selector in TREND_SCORES:
            found[self.columns] = TREND_SCORES[selector](pooled, **options)
        elif len(self.columns):
            found[self.columns] = SELECTORS[selector].score(self._dense, n_clusters, rng, **options)
        self.scores[selector] = found

    def best(self, selector: str, n_genes: float) -> Array:
        """The columns of a scored selector's best genes. A count under 1 is a share of the pool."""
        higher_is_better = selector in TREND_SCORES or SELECTORS[selector].higher_is_better
        scores, variances = (
            self.scores[selector][self.columns],
            self._moments.variance[self.columns],
        )
        count = self.count(n_genes)
        return self.columns[top_genes(scores, variances, count, higher_is_better=higher_is_better)]

    def count(self, n_genes: float) -> int:
        wanted = n_genes if n_genes >= 1 else max(n_genes * len(self.columns), 20)
        return min(int(wanted), len(self.columns))

    def narrow(self, columns: Array) -> None:
        self.columns, self._view = columns, None

    def dense(self, columns: Array) -> Array:
        return self.values[:, columns].toarray()

    @property
    def _dense(self) -> View:
        if self._view is None:
            self._view = View(self.dense(self.columns))
        return self._view

    def _shared_variance(self, selector: str) -> Array:
        """Scaling erases the trend, so rank genes by their part in the leading components."""
        if not len(self.columns):
            return np.zeros(0)
        axes = self._dense.pcs(25)
        axes = axes / (np.linalg.norm(axes, axis=0) + 1e-12)
        shared = ((axes.T @ self._dense.values) ** 2).sum(axis=0) / len(axes)
        return shared if selector == "excess" else shared / self._moments.variance[self.columns]


def informative_columns(
    cells: GeneCells, transform: Transform, n_genes: int
) -> tuple[GenePool, Array]:
    """The quick choice of genes, for steps that need one good view."""
    pool = GenePool(cells, transform)
    pool.score("excess", 0, np.random.default_rng(0), {})
    return pool, pool.best("excess", n_genes)
