"""GRACE."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from anndata import AnnData

from .._anndata.levels import stored_level
from .._anndata.read import GENE_EXPRESSION
from .._anndata.stored import stored_cells, stored_record
from .._flow.grace import GRACE_PRESETS, StoredEnsemble, run_grace
from .._recipe import resolve
from .._types import Array, Seed
from ._docs import with_shared_docs
from ._run import run_tool

_MEMBER_SETTINGS = ("clusterers", "resolutions", "options", "prune")


@with_shared_docs
def grace(
    adata: AnnData,
    n_clusters: int | None = None,
    *,
    preset: str | Mapping[str, Any] = "default",
    layer: str | None = None,
    use_raw: bool = False,
    values: str = "auto",
    mask_var: str | Array | None = None,
    feature_types: str | Sequence[str] = GENE_EXPRESSION,
    use_rep: str | Sequence[str] | None = None,
    batch_key: str | Sequence[str] | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    transforms: str | Sequence[str] | None = None,
    selectors: str | Sequence[str] | None = None,
    n_genes: float | Sequence[float] | None = None,
    min_detected: float | None = None,
    nkae_genes: int | None = None,
    clusterers: Sequence[str | Callable[..., Any]] | None = None,
    n_pcs: int | Sequence[int] | None = None,
    resolutions: float | Sequence[float] | None = None,
    flavor: str | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    prune: float | None = None,
    consensus: str | None = None,
    split: bool | None = None,
    sketch_size: int | None = None,
    n_neighbors: int | None = None,
    ensemble: str | None = None,
    weighted: bool | None = None,
    max_neighbors: int | None = None,
    n_features: int | None = None,
    widths: Sequence[int] | None = None,
    n_steps: int | None = None,
    learning_rate: float | None = None,
    n_pairs: int | None = None,
    count: str | None = None,
    max_clusters: int | None = None,
    sensitivity: float | None = None,
    n_starts: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
    rng: Seed = 0,
    device: str = "cpu",
    n_jobs: int | None = None,
) -> AnnData | None:
    """Embed an ensemble of clusterings with a graph autoencoder, and cluster the embedding.

    Adapted from GRACE (Ha and Jeong 2023). The arguments from `transforms` to `n_starts` are the
    recipe; each takes the preset's value unless you give it. The constants of the published
    ensemble are `options` of "gene_draws": `n_draws`, `draw_share`, `n_groups`, `perplexity`,
    `n_early_iterations`, `n_iterations`, `angle` and `n_starts`.

    Parameters
    ----------
    adata
        Cells by genes, best as raw counts: in memory, backed, or as a Dask array.
    n_clusters
        The exact number of clusters. By default it is chosen from the data.
    preset
        "default", "paper" (as published, with its faults corrected), or the
        `.uns[key]["params"]` of an earlier run, to use its recipe again.
    {matrix}
    {genes}
    {cells}
    {recipe}
    ensemble
        The key of a stored result, such as "scefsc". Its members are used, and none is run, so
        nothing is written to `.var`. Its matrix or embedding, and its `batch_key`, are read unless
        you name others.
    weighted
        Weight the edges of the graph by co-association. Otherwise one shared cluster is an edge.
    max_neighbors
        How many of its edges each cell keeps.
    n_features
        How many principal components the autoencoder reads; 0 for all, by angle.
    widths
        The widths of its two layers. The second is that of the embedding.
    n_steps, learning_rate, n_pairs
        Adam's steps and rate, and the pairs of cells sampled for each step.
    count
        "ensemble" takes the ensemble's tested clusters, and lets the embedding place the cells
        that lie between them. "elbow" runs k-means, with the count at the elbow of its curve.
    max_clusters, sensitivity, n_starts
        The last count on that curve, the sensitivity of the Kneedle rule, and the starts of each
        k-means.
    key_added
        The `key` of the slots: "grace" by default, or "grace_R" with `restrict_to`.
    {run}

    Returns
    -------
    AnnData or None
        The copy, if `copy=True`. These slots are written, and the loss curve to `.uns[key]`:

        {slots}
        - `.obsm["X_" + key]`: the autoencoder's embedding.
        {graph}
    """
    arguments = dict(locals())
    given = [name for name in _MEMBER_SETTINGS if arguments[name] is not None]
    name, recipe = resolve(arguments.pop("preset"), GRACE_PRESETS, arguments)
    stored = None
    if ensemble is not None:
        if given:
            raise ValueError(f"{given} set the members, and with `ensemble` none is run.")
        record = stored_record(adata, ensemble)
        stored = _read_ensemble(adata, record)
        arguments |= _input_of_run(record["params"], arguments)
    return run_tool("grace", partial(run_grace, stored=stored), name, recipe, **arguments)


def _read_ensemble(adata: AnnData, record: Mapping[str, Any]) -> StoredEnsemble:
    leaf, partitions = stored_cells(adata, record)
    members = record["members"].drop(columns="n_clusters")
    return StoredEnsemble(partitions, members, stored_level(record).of_leaf[leaf])


def _input_of_run(params: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with which the stored run read its input, where the user gave no others."""
    found = {} if given["batch_key"] is not None else {"batch_key": params.get("batch_key")}
    if given["use_raw"] or any(given[n] is not None for n in ("layer", "use_rep", "mask_var")):
        return found
    if "input_rep" in params:
        return found | {"use_rep": params["input_rep"]}
    return found | {"layer": params.get("layer"), "use_raw": bool(params.get("use_raw"))}
