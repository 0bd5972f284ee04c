"""Tiny and degenerate inputs, each drawn from a seed."""

import numpy as np
from anndata import AnnData

KINDS = (
    *("random", "twins", "few_distinct", "proportional", "constant_genes", "mostly_empty"),
    *("scaled", "one_cell_batches", "line", "plane"),
)


def draw(seed):
    """An object, the arguments that read it, and how many distinct non-empty cells it has."""
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    n_cells, n_genes = int(rng.integers(5, 41)), int(rng.choice([1, 2, 3, 6, 7, 12, 18]))
    values = rng.poisson(rng.choice([1, 5, 50]), (n_cells, n_genes)).astype(np.float32)
    values[:5, 0] += 1
    if kind == "twins":
        values[n_cells // 2 :] = values[: n_cells - n_cells // 2]
    elif kind == "few_distinct":
        values = values[rng.integers(rng.integers(1, 4), size=n_cells)]
    elif kind == "proportional":
        values = values[:1] * rng.integers(1, 9, (n_cells, 1))
    elif kind == "constant_genes":
        values[:, 1:] = rng.integers(0, 3, n_genes - 1)
    elif kind == "mostly_empty":
        values[5:] *= rng.random(values[5:].shape) < 0.05
    elif kind == "scaled":
        values = values - values.mean(axis=0) - 0.01
    adata, arguments = AnnData(values), {}
    points = values[values.any(axis=1)]
    if kind == "one_cell_batches":
        adata.obs["batch"] = np.maximum(np.arange(n_cells) - (n_cells - 3), 0)
        arguments["batch_key"] = "batch"
    elif kind in ("line", "plane"):
        points = adata.obsm["points"] = values[:, 0] if kind == "line" else values[:, :2]
        arguments["use_rep"] = "points"
    return adata, arguments, len(np.unique(points, axis=0))
