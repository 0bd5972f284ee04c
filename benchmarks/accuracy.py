"""Score scensemble on a folder of labelled h5ad files, and print Markdown tables.

    python benchmarks/accuracy.py FOLDER
    python benchmarks/accuracy.py FOLDER --suites paper ablation --peers peers.csv

Each file has the true types in .obs["cell_type"], and may have .obs["batch"]. Files whose names
begin with the same word count as one study. The peers' table has the columns set, method, ari,
nmi, k_found and k_true.
"""

from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import make_parser, print_table, run_trials
from labelled import n_cells, score_run, score_scanpy

import scensemble as se

HEADLINE = ["ari", "nmi", "best_f1", "count_error", "auroc", "neighbors"]
DEFAULT_SELECTORS = ("excess", "smoothness")
DEFAULT_CLUSTERERS = ("leiden", "average")
PUBLISHED_SELECTORS = ("nkae", "variance", "laplacian", "spec", "mcfs")
PUBLISHED_CLUSTERERS = (
    *("sc3", "seurat", "sharp", "cidr", "sincera"),
    *("pcareduce", "phenograph", "monocle", "raceid"),
)
UNWHITENED = {name: {"whiten": False} for name in DEFAULT_CLUSTERERS}
ABLATIONS = {
    "default": {},
    "one transform": {"transforms": "log"},
    "no smoothness": {"selectors": "excess"},
    "no average linkage": {"clusterers": "leiden"},
    "no whitening": {"options": UNWHITENED},
    "no tests or splits": {"split": False},
    "no batch_key": {"batch_key": None},
    "+ pruning": {"prune": 2 / 9},
    "wMetaC as consensus": {"consensus": "wmetac"},
    **{f"+ {name}": {"selectors": (*DEFAULT_SELECTORS, name)} for name in PUBLISHED_SELECTORS},
    **{f"+ {name}": {"clusterers": (*DEFAULT_CLUSTERERS, name)} for name in PUBLISHED_CLUSTERERS},
}


def run(options, variants, seeds=1, paths=None):
    """A row for each variant, set and seed."""
    cases = list(product(variants, paths or options.paths, range(seeds)))
    trials = [{"path": path, "seed": seed, **variants[name]} for name, path, seed in cases]
    names = {"variant": [case[0] for case in cases], "set": [case[1].stem for case in cases]}
    return run_trials(score_run, trials, options).assign(**names)


def means(runs, columns):
    table = runs.groupby("variant", sort=False)[columns].mean()
    if runs["seed"].nunique() > 1:
        agreement = runs.groupby(["variant", "set"])["labels"].apply(mean_agreement)
        table["seeds agree"] = agreement.groupby("variant").mean()
    return table


def mean_agreement(labelings):
    return np.mean([se.metrics.ari(*pair) for pair in combinations(labelings, 2)])


def scanpy_runs(options):
    trials = [{"path": p, "resolution": r} for p, r in product(options.paths, (0.5, 1.0))]
    runs = run_trials(score_scanpy, trials, options)
    return runs.assign(variant="scanpy at " + runs["resolution"].astype(str), seed=0)


def default(options):
    variants = {"scefsc": {}, "scefsc, count given": {"count": True}, "grace": {"tool": "grace"}}
    runs = run(options, variants, options.seeds)
    scanpy = means(scanpy_runs(options), ["ari", "nmi", "best_f1", "count_error", "neighbors"])
    print_table("The defaults", pd.concat([means(runs, HEADLINE), scanpy]))

    by_set = runs.pivot_table("ari", "set", "variant", sort=False)
    own = runs[runs["variant"] == "scefsc"].groupby("set")
    by_set["types"], by_set["found"] = own["n_types"].first(), own["n_found"].median().astype(int)
    if options.peers:
        peers = pd.read_csv(options.peers).query("method != 'supervised'")
        peers["count_error"] = (peers["k_found"] - peers["k_true"]).abs()
        summary = peers.groupby("method").agg(
            sets=("ari", "size"), **{c: (c, "mean") for c in ("ari", "nmi", "count_error")}
        )
        print_table("The peers", summary)
        best = peers.loc[peers.groupby("set")["ari"].idxmax()].set_index("set")
        by_set["best peer"], by_set["its ARI"] = best["method"], best["ari"]
    print_table("ARI by set", by_set)


def forms(options):
    variants = {"as published": {}, "logged": {"form": "logged"}, "scaled": {"form": "scaled"}}
    print_table(
        "Objects as people have them", means(run(options, variants, options.seeds), ["ari"])
    )
    large = [path for path in options.paths if n_cells(path) > 2500]
    if large:
        variants = {"default": {}, "a third of the cells": {"sketch_share": 1 / 3}}
        runs = run(options, variants, options.seeds, large)
        print_table(f"A forced sketch, on {len(large)} sets", means(runs, ["ari", "auroc"]))


def grace(options):
    paper = {"tool": "grace", "preset": "paper", "batch_key": None}
    variants = {"ensemble alone": {}, "default": {"tool": "grace"}}
    runs = pd.concat([run(options, variants, options.seeds), run(options, {"paper": paper})])
    columns = ["pair_jaccard", "purity", "inverse_purity", "svm"]
    table = runs.groupby("variant", sort=False)[[*HEADLINE, *columns]].mean()
    print_table("GRACE", table)


def paper(options):
    published = {"preset": "paper", "count": True, "batch_key": None}
    variants = {f"{n} genes": published | {"n_genes": n} for n in (500, 1000, 2000, 4000)}
    runs = run(options, variants)
    print_table("scEFSC as published", means(runs, ["ari", "nmi", "seconds"]))
    parts = pd.DataFrame(list(runs.loc[runs["variant"] == "2000 genes", "parts"])).mean()
    print_table("Its parts, with 2000 genes", parts.sort_values(ascending=False).to_frame("ari"))


def ablation(options):
    runs = run(options, ABLATIONS)
    ari = runs.pivot_table("ari", "set", "variant", sort=False)
    change = ari.sub(ari["default"], axis=0)
    study = ari.index.str.extract("([A-Za-z]+)", expand=False).fillna("")
    left_out = pd.DataFrame([change[study != name].mean() for name in study.unique()])
    table = means(runs, ["ari", "count_error"])
    table["change"] = change.mean()
    table["lowest, less a study"], table["highest, less a study"] = left_out.min(), left_out.max()
    seconds = means(runs, ["seconds"])["seconds"]
    table["time / default"] = seconds / seconds["default"]
    print_table("Ablation of the default", table)

    # Were the defaults fitted to these sets, a choice made without a study would differ.
    held_out = [
        ari.loc[study == name, ari[study != name].mean().idxmax()] for name in study.unique()
    ]
    print(
        f"\nARI of the variant that is best on the other studies: {pd.concat(held_out).mean():.3f}"
    )


SUITES = {suite.__name__: suite for suite in (default, forms, grace, paper, ablation)}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("folder", type=Path, help="holds the labelled h5ad files")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=["default"])
    parser.add_argument("--seeds", type=int, default=3, help="for the default recipes")
    parser.add_argument("--peers", type=Path, help="a CSV file of other tools' scores")
    options = parser.parse_args()
    options.paths = sorted(options.folder.resolve().glob("*.h5ad"))
    if not options.paths:
        parser.error(f"there is no h5ad file in {options.folder}")
    for name in options.suites:
        SUITES[name](options)


if __name__ == "__main__":
    main()
