"""scEFSC."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from anndata import AnnData

from .._anndata.read import GENE_EXPRESSION
from .._flow.pipeline import run_scefsc
from .._recipe import SCEFSC_PRESETS, resolve
from .._types import Array, Seed
from ._docs import with_shared_docs
from ._run import run_tool


@with_shared_docs
def scefsc(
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
    key_added: str | None = None,
    copy: bool = False,
    rng: Seed = 0,
    device: str = "cpu",
    n_jobs: int | None = None,
) -> AnnData | None:
    """Find cell types as the consensus of several clusterers on several gene selections.

    Adapted from scEFSC (Bian et al. 2022). The arguments from `transforms` to `n_neighbors` are
    the recipe; each takes the preset's value unless you give it.

    Parameters
    ----------
    adata
        Cells by genes, best as raw counts: in memory, backed, or as a Dask array.
    n_clusters
        The exact number of clusters. By default it is chosen from the data.
    preset
        "default", "paper" (as published, with its faults corrected; it needs `n_clusters`), or
        the `.uns[key]["params"]` of an earlier run, to use its recipe again.
    {matrix}
    {genes}
    {cells}
    {recipe}
    key_added
        The `key` of the slots: "scefsc" by default, or "scefsc_R" with `restrict_to`.
    {run}

    Returns
    -------
    AnnData or None
        The copy, if `copy=True`. These slots are written:

        {slots}
        - `.obsm["X_" + key]`: the embedding that the graph was built on.
        {graph}
    """
    arguments = dict(locals())
    name, recipe = resolve(arguments.pop("preset"), SCEFSC_PRESETS, arguments)
    if name == "paper" and n_clusters is None:
        raise ValueError("preset='paper' needs n_clusters: the published scEFSC cannot choose it.")
    return run_tool("scefsc", run_scefsc, name, recipe, **arguments)
