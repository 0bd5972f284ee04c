"""Documentation that several tools share."""

import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_PARTS = {
    "matrix": """
layer
    The layer to read; `.X` by default.
use_raw
    Read `.raw.X`. It is never read unasked.
values
    What the matrix holds: "counts" (any linear unit, TPM too), "log" or "scaled". "auto" tells
    from the values. Logged values are unlogged first, and scaled values are used as they are.
""",
    "genes": """
mask_var
    The candidate genes, as booleans or the name of a `.var` column. Cell totals still use all
    genes. `highly_variable` is not used unasked.
feature_types
    Which of the `.var["feature_types"]` to read, where that column exists.
""",
    "cells": """
use_rep
    One or more `.obsm` keys to cluster as they are, instead of genes. Each is one view.
batch_key
    One or more `.obs` columns. Cells then group by type, not by batch. With `use_rep`, this
    changes which cells are neighbours, and leaves your embedding alone.
restrict_to
    A column and some of its groups, as in `sc.tl.leiden`. They are clustered again on their own
    genes, and the other cells keep their labels. `n_clusters` counts only the new clusters.
""",
    "recipe": """
transforms
    Any of "log" (to the median total), "log_cpm", "scaled" (z-scores of "log") and "sqrt", which
    compare cells by angle, and the published "log2" (not normalised) and "log2_cpm".
selectors
    Any of "excess" and "dispersion" (variance over the trend, as a difference or a ratio),
    "smoothness" (likeness among neighbouring cells), "variance", "laplacian", "spec", "mcfs",
    "nkae" and "all".
n_genes
    One or more gene counts; under 1, a share of the genes. Each transform, selector and count
    gives one view.
min_detected
    The share of cells in which a gene must be detected. At 0, three cells are enough.
nkae_genes
    How many genes the NKAE passes on to the selectors; 0 skips it.
clusterers
    Any of "leiden", "average", "ward", "kmeans", "sc3", "seurat", "sharp", "cidr", "sincera",
    "pcareduce", "phenograph", "monocle", "raceid" and "gene_draws", or your own
    ``function(view, n_clusters, rng)`` that returns a label for each row of ``view.values``.
    Each runs on each view. Scaled values and embeddings leave out "cidr" and "raceid".
n_pcs, resolutions
    The first four clusterers run once for each number of components, and Leiden also for each
    resolution.
flavor
    The library for Leiden: "igraph" or "leidenalg".
options
    Keyword arguments for selectors and clusterers, by name: ``{"sc3": {"n_starts": 50}}``.
prune
    The share of members to drop for adding the least variety.
consensus
    "average" (linkage on co-association) or "wmetac".
split
    Test the clusters: merge those that noise explains, and split each again on its own genes
    while there is a gap.
sketch_size
    The most cells that the members cluster. The others are labelled from them.
n_neighbors
    The size of a neighbourhood in the stored graph.
""",
    "run": """
copy
    Return a changed copy, instead of writing to `adata`.
rng
    A seed or a generator. It alone decides the result, whatever `n_jobs` and the storage are.
device
    "cpu", or a torch device such as "cuda" for the heavy steps.
n_jobs
    The cores to use. By default all that the process may use, at most `OMP_NUM_THREADS`.
""",
    "slots": """
- `.obs[key]`: the labels "0", "1", ..., largest cluster first.
- `.obs[key + "_confidence"]`: from 0 to 1, how firmly the ensemble holds the cell in its cluster.
- `.obs[key + "_leaf"]`: the cell's leaf in the tree that `tl.cut` cuts.
- `.obsm[key + "_membership"]`: a data frame of cells by clusters, whose rows sum to 1.
- `.obsm[key + "_partitions"]`: each member's labels, refined where a cluster was split again.
- `.uns[key]`: the settings, the tree, the score of each count and each cluster's stability.
""",
    "graph": """
- `.obsp[key + "_connectivities"]` and `.obsp[key + "_distances"]`: for `neighbors_key=key`.
- `.var[key + "_" + selector]` and `.var[key + "_selected"]`: gene scores, and the genes used.
""",
}


def with_shared_docs(function: Function) -> Function:
    """Replace each line like ``{matrix}`` of the docstring with the shared text."""
    lines = []
    for line in (function.__doc__ or "").splitlines():
        part = _PARTS.get(line.strip()[1:-1]) if line.strip().startswith("{") else None
        margin = line[: len(line) - len(line.lstrip())]
        lines.append(line if part is None else textwrap.indent(part.strip("\n"), margin))
    function.__doc__ = "\n".join(lines)
    return function
