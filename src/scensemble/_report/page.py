"""Gathers the tables and figures of the report, and fills in its template."""

import base64
import io
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from .. import pl, tl
from .._anndata.stored import stored_record
from .._atomic import whole_file
from .._labels import read_labels
from ..pl._canvas import cluster_colors
from ..pl._cells import CellMap, draw_map, map_cells
from ..tl._group_means import matrix_of_run
from ..tl._markers import can_have_markers, is_called, top_markers
from .methods import describe_method, list_settings

_MARKERS_SHOWN = 10
_DOTS_PER_INCH = 150
_CSS_PIXELS_PER_INCH = 96
_HEADINGS = {"counts": "Counts", "genes": "Genes", "mito_share": "Mitochondrial"}


def report(
    adata: AnnData,
    path: str | PathLike[str],
    key: str = "scefsc",
    *,
    title: str | None = None,
    covariates: str | Sequence[str] | None = None,
    gene_symbols: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    values: str = "auto",
    basis: str | None = None,
    markers: pd.DataFrame | None = None,
    terms: pd.DataFrame | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
) -> None:
    """Write one self-contained HTML page about a result, to send to a colleague.

    It holds a map, the summary and markers of each cluster, the choice of count, and a paragraph
    for a methods section with settings, versions and citations. It has no scripts, and loads
    nothing. `adata` is not changed.

    Parameters
    ----------
    adata
        An object with a result.
    path
        The file to write. It appears whole or not at all.
    key
        The result, which may come from :func:`~scensemble.tl.cut` or
        :func:`~scensemble.tl.relabel`.
    title
        The heading of the page.
    covariates, gene_symbols
        As in :func:`~scensemble.tl.summary` and :func:`~scensemble.tl.markers`.
    layer, use_raw, values
        The matrix for depth and markers. If none is named, the one that was clustered.
    basis
        The map, as in :func:`~scensemble.pl.embedding`.
    markers
        A table from :func:`~scensemble.tl.markers` for these clusters. `None` computes it.
    terms
        A table from :func:`~scensemble.tl.enrich`, to add a plot of the enriched gene sets.
    overwrite
        Replace an existing file.
    n_jobs
        The cores to use. `None` means all that the process may use.

    Examples
    --------
    >>> se.report(adata, "clusters.html", covariates="donor")
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from matplotlib.colors import to_hex

    path, record = Path(path), stored_record(adata, key)
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}.")
    labels = read_labels(adata, key, "key")
    layer, use_raw = matrix_of_run(adata, key, layer, use_raw)
    reading: dict[str, Any] = {"layer": layer, "use_raw": use_raw, "values": values}
    reading |= {"gene_symbols": gene_symbols, "n_jobs": n_jobs}
    summary = tl.summary(adata, key, covariates=covariates, **reading)
    if markers is None and can_have_markers(adata, key, layer, use_raw):
        markers = tl.markers(adata, key, **reading)
    if markers is not None and not set(markers["cluster"].astype(str)) <= set(labels.categories):
        raise ValueError(f"`markers` has clusters that {key!r} does not have.")

    ensemble_tool = adata.uns.get(record["params"].get("ensemble"), {}).get("tool")
    colors = map(to_hex, cluster_colors(adata, key, labels))
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        title=title or f"Clusters in {key}",
        key=key,
        n_cells=adata.n_obs,
        n_genes=adata.n_vars,
        colors=dict(zip(labels.categories, colors, strict=True)),
        summary=_in_words(summary),
        best=None if markers is None else _best_genes(markers),
        figures=_draw_figures(adata, key, map_cells(adata, key, basis, n_jobs), markers, terms),
        method=describe_method(record, key, markers, adata.n_obs, ensemble_tool),
        settings=list_settings(record["params"]),
        versions=record["versions"],
    )
    with whole_file(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _in_words(summary: pd.DataFrame) -> pd.DataFrame:
    """The summary as text, with the columns of each covariate joined into one."""
    words = pd.DataFrame({"Cells": summary["n_cells"].map("{:,}".format)})
    words["Share"] = summary["share"].map("{:.1%}".format)
    for column in summary.columns.intersection(["stability", "confidence"]):
        words[column.capitalize()] = summary[column].map("{:.2f}".format)
    for column in summary.columns:
        name, _, kind = column.rpartition("_")
        if kind == "median":
            spell = "{:.1%}".format if name == "mito_share" else _round
            words[_HEADINGS.get(name, name)] = summary[column].map(spell)
        elif kind == "top":
            parts = summary[[column, f"{name}_share_in", f"{name}_share_out"]].to_numpy()
            words[name] = [
                f"{level}: {inside:.0%}" + f" ({outside:.0%})" * pd.notna(outside)
                for level, inside, outside in parts
            ]
    return words.assign(Flags=summary["flags"])


def _round(value: float) -> str:
    return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _best_genes(markers: pd.DataFrame) -> dict[str, list[dict[Any, Any]]]:
    best = top_markers(markers, _MARKERS_SHOWN)
    best = best.assign(called=is_called(best), has_shares=best["share_in"].notna())
    by_cluster = best.groupby("cluster", observed=True)
    return {str(cluster): rows.to_dict("records") for cluster, rows in by_cluster}


def _draw_figures(
    adata: AnnData,
    key: str,
    cell_map: CellMap,
    markers: pd.DataFrame | None,
    terms: pd.DataFrame | None,
) -> dict[str, dict[str, Any]]:
    from matplotlib import pyplot as plt

    plots: dict[str, Callable[[], Any]] = {
        "clusters": lambda: draw_map(adata, key, cell_map, "cluster", None),
        "confidence": lambda: draw_map(adata, key, cell_map, "confidence", None),
        "counts": lambda: pl.cluster_counts(adata, key, show=False),
        "tree": lambda: pl.tree(adata, key, show=False),
        "consensus": lambda: pl.consensus(adata, key, show=False),
    }
    if markers is not None and markers["share_in"].notna().any():
        plots["markers"] = lambda: pl.marker_dots(markers, show=False)
    if terms is not None and len(terms):
        plots["terms"] = lambda: pl.enrichment_bars(terms, show=False)
    figures = {}
    with plt.ioff():
        for name, plot in plots.items():
            figure, png = plot().figure, io.BytesIO()
            try:
                figure.savefig(png, format="png", dpi=_DOTS_PER_INCH, facecolor="white")
            finally:
                plt.close(figure)
            width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
            figures[name] = {"png": base64.b64encode(png.getvalue()).decode(), "width": width}
    return figures
