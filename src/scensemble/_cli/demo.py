"""``scensemble demo``: a whole run on data that comes with scanpy."""

from argparse import Namespace

import pandas as pd
from anndata import AnnData

from .. import metrics, tl
from ..tl._markers import top_markers


def run_demo(arguments: Namespace) -> None:
    import scanpy as sc

    bundled = sc.datasets.pbmc68k_reduced()
    # Its .X is scaled, and .raw holds the logged values. The method never sees the labels.
    adata = AnnData(bundled.raw.X, var=bundled.raw.var[[]])
    known, key = bundled.obs["bulk_labels"].to_numpy(), arguments.method
    getattr(tl, key)(adata, values="log", n_jobs=arguments.threads)

    markers = top_markers(tl.markers(adata, key, values="log", n_jobs=arguments.threads), 4)
    clusters = adata.obs.groupby(key, observed=True)
    shares = pd.crosstab(adata.obs[key].array, known, normalize="index")
    table = pd.DataFrame(
        {
            "cells": clusters.size(),
            "confidence": clusters[f"{key}_confidence"].mean().map("{:.2f}".format),
            "top markers": markers.groupby("cluster", observed=True)["gene"].agg(" ".join),
            "commonest bundled label": shares.idxmax(axis=1)
            + shares.max(axis=1).map(" ({:.0%})".format),
        }
    )
    print(f"{len(table)} clusters in scanpy's pbmc68k_reduced, {adata.n_obs} blood cells:\n")
    print(_left_aligned(table.fillna("").rename_axis("cluster").reset_index()))
    print(
        f"\nAgreement with the {len(set(known))} bundled labels, which came from matching cells to "
        f"sorted populations:\nadjusted Rand index {metrics.ari(known, adata.obs[key]):.2f}, "
        f"normalised mutual information {metrics.nmi(known, adata.obs[key]):.2f}.\n\n"
        "For your own data: scensemble cluster INPUT -o cells.h5ad --report cells.html"
    )


def _left_aligned(table: pd.DataFrame) -> str:
    columns = [[name, *map(str, column)] for name, column in table.items()]
    padded = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))
