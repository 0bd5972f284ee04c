"""Plots of how genes were chosen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._anndata.read import gene_table
from .._anndata.stored import stored_record
from ..tl._group_means import gene_names
from . import _canvas as canvas
from ._canvas import Drawn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOWER_IS_BETTER = ("laplacian", "spec")
_MOST_WRITTEN = 15


def gene_scores(
    adata: AnnData,
    key: str = "scefsc",
    *,
    n_genes: int = 8,
    gene_symbols: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Show each gene score against its rank, with the genes that some view used in blue.

    Parameters
    ----------
    adata, key
        The object, and the key of a result in it.
    n_genes
        How many of the best genes to name in each panel.
    gene_symbols
        A `.var` column to name the genes by.
    """
    source = stored_record(adata, key)["source"]
    genes, selected = gene_table(adata), f"{source}_selected"
    owned = stored_record(adata, source)["slots"].get("var", [])
    columns = [name for name in owned if name != selected and name in genes]
    if not columns:
        raise ValueError(f"The result {key!r} has no gene scores: it used all genes, or none.")
    names = gene_names(adata, False, gene_symbols)
    is_used = genes[selected].to_numpy(bool)

    axes = canvas.new_panels(ax, len(columns), 3.6, 3)
    for panel, column in zip(axes, columns, strict=True):
        method, scores = column.removeprefix(f"{source}_"), genes[column].to_numpy(float)
        is_rising = method in _LOWER_IS_BETTER
        order = np.argsort(scores if is_rising else -scores, kind="stable")
        order = order[np.isfinite(scores[order])]
        colors = np.where(is_used[order], canvas.BLUE, canvas.GREY)
        ranks = np.arange(1, len(order) + 1)
        panel.scatter(ranks, scores[order], 8, colors, linewidths=0, rasterized=True)
        panel.locator_params(axis="x", nbins=4)
        best = "\n".join(canvas.as_text(name) for name in names[order[:n_genes]])
        y, side = (0.03, "bottom") if is_rising else (0.97, "top")
        panel.text(0.97, y, best, transform=panel.transAxes, ha="right", va=side, size=canvas.SMALL)
        better = "lower" if is_rising else "higher"
        canvas.name_axes(panel, "Rank", f"Score ({better} is better)", canvas.as_text(method))
    return canvas.finish(axes, show, return_fig)


def selector_overlap(
    adata: AnnData,
    key: str = "scefsc",
    *,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Show how many genes each pair of views shares, shaded by the Jaccard index.

    Parameters
    ----------
    adata, key
        The object, and the key of a result in it.
    """
    stored = stored_record(adata, key).get("view_genes", {})
    views = {name: set(genes) for name, genes in stored.items() if len(genes)}
    if not views:
        raise ValueError(f"The result {key!r} chose no genes.")
    shared = np.array([[len(a & b) for b in views.values()] for a in views.values()])
    jaccard = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared)

    is_written = len(views) <= _MOST_WRITTEN
    side = max(2.2, len(views) * (0.42 if is_written else canvas.INCHES_PER_ROW))
    side += canvas.room_for(views)
    ax = canvas.new_axes(ax, side + 1, side + 0.5)
    canvas.draw_heatmap(ax, jaccard, "Jaccard index")
    if is_written:
        canvas.write_in_cells(ax, jaccard, shared.astype(str))
    canvas.name_rows(ax, views)
    canvas.name_columns(ax, views)
    canvas.name_axes(ax, title="Genes that views share")
    return canvas.finish(ax, show, return_fig)
