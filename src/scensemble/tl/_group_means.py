"""Mean expression and detection of each gene in each group, from one pass over the matrix."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._anndata.read import gene_table, in_memory
from .._anndata.stored import is_record
from .._labels import label_sizes
from .._matrix.blocks import per_entry, row_sums
from .._matrix.expression import Expression, rows_in_block
from .._types import Array

_TOTAL_PER_CELL = 10_000


class GroupSums(NamedTuple):
    """`sums` and `n_detected` are groups by genes. `sample` holds the cells that were asked for."""

    sizes: Array
    sums: Array
    n_detected: Array
    sample: sparse.csr_matrix

    def profile(self, groups: int | Array) -> tuple[Array, Array]:
        """Each gene's mean, and the share of cells that have it, in these groups together."""
        rows = np.atleast_1d(groups)
        n_cells = self.sizes[rows].sum()
        return self.sums[rows].sum(axis=0) / n_cells, self.n_detected[rows].sum(axis=0) / n_cells


def sum_by_group(expression: Expression, labels: pd.Categorical, sample: Array) -> GroupSums:
    """Sum on the scale of scanpy's tests: counts are normalised and logged, the rest is kept."""
    n_groups = len(labels.categories)
    task = partial(_sum_block, expression.scale, np.asarray(labels.codes), sample)
    sums, n_detected = np.zeros((2, n_groups, expression.shape[1]))
    pieces = []
    for groups, block_sums, block_detected, piece in expression.map(task, "Summing by cluster"):
        sums[groups] += block_sums
        n_detected[groups] += block_detected
        pieces.append(piece)
    if expression.scale == "scaled":
        n_detected[:] = np.nan
    return GroupSums(label_sizes(labels), sums, n_detected, sparse.vstack(pieces, format="csr"))


def matrix_of_run(
    adata: AnnData, key: str, layer: str | None, use_raw: bool
) -> tuple[str | None, bool]:
    """The `layer` and `use_raw` that the user named, or else those that were clustered."""
    if layer is not None or use_raw or not is_record(adata.uns.get(key)):
        return layer, use_raw
    params = in_memory(adata.uns[key]["params"])
    layer = params["layer"] if params.get("layer", "") in adata.layers else None
    return layer, bool(params.get("use_raw")) and adata.raw is not None


def has_matrix(adata: AnnData, layer: str | None, use_raw: bool) -> bool:
    """An object that was clustered on an embedding need not have one."""
    return layer is not None or use_raw or (adata.n_vars > 0 and adata.X is not None)


def gene_names(adata: AnnData, use_raw: bool, gene_symbols: str | None) -> Array:
    """A gene with no symbol keeps its id."""
    table = gene_table(adata, use_raw)
    ids = table.index.astype(str).to_numpy(object)
    if gene_symbols is None:
        return ids
    if gene_symbols not in table:
        raise KeyError(
            f"gene_symbols: {'.raw' * use_raw}.var has no column {gene_symbols!r}. "
            f"It has {list(table.columns)}."
        )
    symbols = table[gene_symbols].astype("string").fillna("").to_numpy(object)
    return np.where(symbols == "", ids, symbols)


def _sum_block(
    scale: str, codes: Array, sample: Array, block: sparse.csr_matrix, start: int
) -> tuple[Array, Array, Array, sparse.csr_matrix]:
    if scale == "counts":
        totals = row_sums(block)
        block.data *= per_entry(block, _TOTAL_PER_CELL / np.where(totals > 0, totals, 1))
    if scale != "scaled":
        np.log1p(block.data, out=block.data)
    own_codes = codes[start : start + block.shape[0]]
    groups, sizes = np.unique(own_codes[own_codes >= 0], return_counts=True)
    by_group = block[np.argsort(own_codes, kind="stable")[len(own_codes) - sizes.sum() :]]
    # Joining a group's rows into one leaves repeated columns, which `toarray` adds up. That is
    # several times faster than a product with an indicator matrix.
    pointers = by_group.indptr[np.r_[0, sizes.cumsum()]]
    sums, n_detected = (
        sparse.csr_matrix(
            (data, by_group.indices, pointers), (len(groups), block.shape[1])
        ).toarray()
        for data in (by_group.data, np.ones_like(by_group.data))
    )
    return groups, sums, n_detected, rows_in_block(sample, block, start)
