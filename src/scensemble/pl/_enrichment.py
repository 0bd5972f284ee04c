"""Plots of enriched gene sets."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._labels import find_names
from ..tl._markers import MAX_P_ADJUSTED
from . import _canvas as canvas
from ._canvas import Drawn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_TERM = 84
_USUAL_ROWS = 24
_SIGNIFICANCE = "-log₁₀ adjusted p"


def enrichment_bars(
    terms: pd.DataFrame,
    groups: str | Iterable[str] | None = None,
    *,
    n_terms: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw each cluster's top terms as bars, coloured by source.

    The dashed line is an adjusted p-value of 0.05. Each bar says how many of the term's genes
    are markers.

    Parameters
    ----------
    terms
        The table from :func:`~scensemble.tl.enrich`, or some of its rows.
    groups
        The clusters to draw. `None` means all.
    n_terms
        The terms for each cluster. `None` takes up to 20, and fewer for many clusters.
    """
    terms = _of_clusters(terms, groups)
    best = _best(terms, n_terms)
    names, rows = _term_names(best), np.arange(len(best))
    sources = list(terms["source"].unique())
    colors = dict(zip(sources, canvas.palette(len(sources)), strict=True))

    room = canvas.room_for(names, _LONGEST_TERM) + canvas.room_for(best["cluster"])
    ax = canvas.new_axes(ax, 3.6 + room, max(2, 1.1 + 0.2 * len(best)))
    lengths = canvas.significance(best["p_adjusted"])
    bars = ax.barh(rows, lengths, color=[colors[source] for source in best["source"]])
    overlaps = [f"{a}/{b}" for a, b in zip(best["n_overlap"], best["n_term"], strict=True)]
    ax.bar_label(bars, overlaps, padding=2, size=7)
    ax.axvline(-np.log10(MAX_P_ADJUSTED), color="black", linestyle="--", linewidth=0.8)
    ax.set(xlim=(0, 1.2 * max(lengths.max(), 2)), ylim=(len(best) - 0.4, -0.6))
    canvas.name_rows(ax, names, longest=_LONGEST_TERM)
    firsts = np.flatnonzero(~best["cluster"].duplicated()).tolist()
    for row in firsts:
        name = canvas.as_text(best["cluster"].iloc[row])
        place = ax.get_yaxis_transform()
        ax.text(1.01, row, name, transform=place, va="center", size=canvas.SMALL, weight="bold")
    for row in firsts[1:]:
        ax.axhline(row - 0.5, color="#dddddd", linewidth=0.6)
    shown = dict(zip(best["source"], bars, strict=True))
    canvas.add_legend(
        ax, list(shown.values()), shown, loc="lower right", bbox_to_anchor=(1, 1), ncols=2
    )
    canvas.name_axes(ax, _SIGNIFICANCE)
    return canvas.finish(ax, show, return_fig)


def enrichment_dots(
    terms: pd.DataFrame,
    groups: str | Iterable[str] | None = None,
    *,
    n_terms: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw each cluster's top terms across all clusters, sized by the number of markers in them.

    Parameters
    ----------
    terms, groups, n_terms
        As in :func:`enrichment_bars`.
    """
    terms = _of_clusters(terms, groups)
    best = _best(terms, n_terms).drop_duplicates(["source", "term"])
    clusters, names = list(terms["cluster"].unique()), _term_names(best)
    shown = terms.merge(best[["source", "term"]].assign(row=np.arange(len(best))))
    places = (shown["row"], pd.Index(clusters).get_indexer(shown["cluster"]))
    overlaps, significance = np.zeros((2, len(best), len(clusters)))
    overlaps[places] = shown["n_overlap"]
    significance[places] = canvas.significance(shown["p_adjusted"])

    ax = canvas.new_axes(
        ax,
        max(1, 0.2 * len(clusters)) + 1.8 + canvas.room_for(names, _LONGEST_TERM),
        max(1.6, 0.2 * len(best)) + 0.4 + canvas.room_for(clusters),
    )
    most = overlaps.max()
    key = {f"{n:.0f}": n / most for n in np.ceil(most * np.array([0.1, 0.5, 1]))}
    canvas.draw_dots(ax, overlaps / most, significance, _SIGNIFICANCE, "Markers", key)
    canvas.name_rows(ax, names, longest=_LONGEST_TERM)
    canvas.name_columns(ax, clusters)
    return canvas.finish(ax, show, return_fig)


def enrichment_network(
    terms: pd.DataFrame,
    group: str | None = None,
    *,
    n_terms: int = 8,
    n_genes: int = 40,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Link one cluster's top terms to its markers, to show which terms rest on the same genes.

    Parameters
    ----------
    terms
        The table from :func:`~scensemble.tl.enrich`, or some of its rows.
    group
        The cluster. `None` means the first in the table.
    n_terms, n_genes
        The most terms and genes to draw. Each term adds its best markers in turn.
    """
    terms = _of_clusters(terms, group)
    best = _best(terms[terms["cluster"] == terms["cluster"].iloc[0]], n_terms)
    links = best["genes"].str.split(";").reset_index(drop=True).explode()
    links = links.rename_axis("term").reset_index(name="gene")
    turn = links.groupby("term").cumcount().sort_values(kind="stable").index
    links = links[links["gene"].isin(links["gene"][turn].unique()[:n_genes])]
    # A gene at the mean height of its terms gives few crossings.
    genes = links.groupby("gene", sort=False)["term"].mean().sort_values(kind="stable").index
    gene_at, term_at = ((np.arange(n) + 0.5) / n for n in (len(genes), len(best)))
    names, colors = _term_names(best), canvas.palette(len(best))

    room = canvas.room_for(names, _LONGEST_TERM) + canvas.room_for(genes)
    height = 0.6 + canvas.INCHES_PER_ROW * max(len(genes), 1.5 * len(best), 10)
    ax = canvas.new_axes(ax, 3.2 + room, height)
    x = np.linspace(0, 1, 20)
    for term, gene in zip(links["term"], genes.get_indexer(links["gene"]), strict=True):
        y = term_at[term] + (gene_at[gene] - term_at[term]) * x**2 * (3 - 2 * x)
        ax.plot(x, y, color=colors[term], linewidth=0.9, alpha=0.6, zorder=1)
    sizes = 30 + 170 * best["n_overlap"] / best["n_overlap"].max()
    ax.scatter(np.zeros(len(best)), term_at, sizes, colors, zorder=2)
    ax.scatter(np.ones(len(genes)), gene_at, 14, "#555555", zorder=2)
    for gene, y in zip(genes, gene_at, strict=True):
        ax.text(1.04, y, canvas.as_text(gene), va="center", size=canvas.SMALL)
    ax.set(xlim=(-0.06, 1.03), ylim=(1, 0), xticks=[])
    canvas.name_rows(ax, names, term_at, _LONGEST_TERM)
    ax.tick_params(left=False)
    ax.spines[:].set_visible(False)
    canvas.name_axes(ax, title=canvas.as_text(best["cluster"].iloc[0]))
    return canvas.finish(ax, show, return_fig)


def _of_clusters(terms: pd.DataFrame, groups: object) -> pd.DataFrame:
    if not isinstance(terms, pd.DataFrame) or not {"cluster", "term", "genes"} <= set(terms):
        raise TypeError("Expected the table that tl.enrich returns.")
    if terms.empty:
        raise ValueError("The table of terms is empty.")
    terms = terms.assign(cluster=terms["cluster"].astype(str))
    if groups is None:
        return terms
    return terms[terms["cluster"].isin(find_names(groups, terms["cluster"].unique(), "groups"))]


def _best(terms: pd.DataFrame, n_terms: int | None) -> pd.DataFrame:
    clusters, names = pd.factorize(terms["cluster"])
    ranked = terms.iloc[np.lexsort((terms["p_value"], terms["p_adjusted"], clusters))]
    return ranked.groupby("cluster").head(n_terms or int(np.clip(_USUAL_ROWS // len(names), 1, 20)))


def _term_names(terms: pd.DataFrame) -> list[str]:
    """Without the GO id, which takes room that the words need."""
    return [re.sub(r" \(GO:\d+\)$", "", str(term)) for term in terms["term"]]
