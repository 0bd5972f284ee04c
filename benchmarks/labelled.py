"""One run on one labelled h5ad file, and its scores."""

import time

import anndata as ad
import numpy as np
import pandas as pd
from harness import confidence_auroc, is_right
from sklearn.neighbors import NearestNeighbors

import scensemble as se

SCORES = ("ari", "nmi", "best_f1", "count_error", "pair_jaccard", "purity", "inverse_purity")


def read(path):
    """The object without anything that could tell of the types, and the types."""
    stored = ad.read_h5ad(path)
    adata = ad.AnnData(stored.X, obs=stored.obs.filter(["batch"]), var=stored.var[[]])
    return adata, stored.obs["cell_type"].to_numpy()


def n_cells(path):
    return ad.read_h5ad(path, backed="r").n_obs


def in_form(adata, form):
    """As people keep their objects: "logged", or cut to variable genes and "scaled"."""
    import scanpy as sc

    adata.X = adata.X.astype(np.float32)
    sc.pp.filter_genes(adata, min_cells=3)
    if adata.X.max() > 30:
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    if form == "logged":
        return adata
    sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    adata.X = adata.to_df().to_numpy()
    sc.pp.scale(adata, max_value=10)
    return adata


def score_run(path, seed, tool="scefsc", count=False, form=None, sketch_share=None, **settings):
    adata, truth = read(path)
    adata = in_form(adata, form) if form else adata
    n_clusters = len(set(truth)) if count else None
    if sketch_share:
        settings["sketch_size"] = int(sketch_share * adata.n_obs)
    if "batch" in adata.obs:
        settings.setdefault("batch_key", "batch")
    start = time.process_time()
    getattr(se.tl, tool)(adata, n_clusters, rng=seed, n_jobs=1, key_added="found", **settings)
    seconds = time.process_time() - start

    labels = adata.obs["found"].cat.codes.to_numpy()
    scores = score_labels(truth, labels)
    scores["auroc"] = confidence_auroc(is_right(truth, labels), adata.obs["found_confidence"])
    scores["neighbors"] = neighbor_purity(adata.obsm["X_found"], truth)
    if tool == "grace":
        scores["svm"] = se.metrics.svm_separability(adata.obsm["X_found"], labels, truth=truth)
    if tool == "scefsc" and settings.get("preset") == "paper":
        scores["parts"] = score_parts(adata, truth, n_clusters)
    return scores | {"seconds": seconds, "labels": labels}


def score_labels(truth, labels):
    scores = {name: getattr(se.metrics, name)(truth, labels) for name in SCORES}
    return scores | {"n_types": len(set(truth)), "n_found": len(set(labels))}


def score_parts(adata, truth, n_clusters):
    """The ARI of each clusterer, as a mean over the views, and of each selector's consensus."""
    members = adata.uns["found"]["members"]
    partitions = pd.DataFrame(adata.obsm["found_partitions"]).rename(columns=str)
    alone = partitions.apply(lambda labels: se.metrics.ari(truth, labels))
    parts = alone.groupby(members["clusterer"].to_numpy()).mean().to_dict()
    for selector in ("laplacian", "variance", "spec", "mcfs"):
        # A set with few genes has one view, which stands for every selector.
        own = members["view"].str.contains(selector) | (members["view"].nunique() == 1)
        votes = ad.AnnData(obs=partitions.loc[:, own.to_numpy()].rename(index=str))
        keys = list(votes.obs.columns)
        count = min(n_clusters, len(votes.obs.drop_duplicates()))
        se.tl.consensus(votes, keys, count, method="wmetac", prune=2 / 9, n_jobs=1)
        parts[f"{selector} alone"] = se.metrics.ari(truth, votes.obs["consensus"])
    return parts


def score_scanpy(path, resolution):
    """Scanpy's usual steps, with no batch correction."""
    import scanpy as sc

    adata, truth = read(path)
    adata = in_form(adata, "logged")
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata, 50)
    sc.pp.neighbors(adata, transformer="sklearn")
    sc.tl.leiden(adata, resolution=resolution, flavor="igraph", n_iterations=2)
    scores = score_labels(truth, adata.obs["leiden"].to_numpy())
    return scores | {"neighbors": neighbor_purity(adata.obsm["X_pca"], truth)}


def neighbor_purity(points, truth):
    """The share of a cell's 15 nearest neighbours that are of its type."""
    neighbors = NearestNeighbors(n_neighbors=15).fit(points).kneighbors(return_distance=False)
    return (truth[neighbors] == truth[:, None]).mean()
