"""Check on cells whose types are planted, over many seeds, and print Markdown tables.

python benchmarks/planted.py
python benchmarks/planted.py --suites large
python benchmarks/planted.py --suites donors --h5ad pbmc3k.h5ad --types NK "FCGR3A+ Mono"
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import confidence_auroc, f1_of_type, is_right, make_parser, print_table, run_trials
from labelled import read
from speed import SIMULATION

import scensemble as se

ONE_POPULATION = {"types": 1, "depth_spread": 0.6}
SMALL = {
    "one population, 100 cells": {"n_cells": 100, **ONE_POPULATION},
    "one population, 1,000 cells": {"n_cells": 1000, **ONE_POPULATION},
    "one population, 20,000 cells": {"n_cells": 20_000, **ONE_POPULATION},
    "a type at 0.5% of 5,000 cells": {"n_cells": 5000, "types": (40, 30, 20, 9.5, 0.5)},
    "five types, from 70% to 1%": {"n_cells": 3000, "types": (70, 18, 8, 3, 1)},
    "ten families of eight types": {"n_cells": 4000, "types": 10, "subtypes": 8},
}
LARGE = {
    "20 types, down to 0.1% of 100,000 cells": {"n_cells": 100_000, **SIMULATION},
    "ten families of eight types, 100,000 cells": {"n_cells": 100_000, "types": 10, "subtypes": 8},
    # So faint that a share of the cells is placed wrongly, which confidence must then show.
    "faint types, 50,000 cells": {"n_cells": 50_000, "types": 8, "marker_effect": 0.8},
}
N_DONORS = 8


def score_simulation(tool, seed, **design):
    adata = se.datasets.simulate(**design, rng=seed)
    truth = adata.obs.pop("cell_type").to_numpy()
    adata.obs = adata.obs[[]]
    getattr(se.tl, tool)(adata, rng=seed, n_jobs=1)
    labels = adata.obs[tool].to_numpy()
    rarest = pd.Series(truth).value_counts().index[-1]
    scores = {
        "types": len(set(truth)),
        "found": len(set(labels)),
        "ari": se.metrics.ari(truth, labels),
        "rarest_f1": f1_of_type(truth == rarest, labels),
    }
    if tool == "scefsc":
        # The model holds the sketch's points, which tells the sketch from the other cells.
        sketch = adata.uns[tool]["model"]["points"][:, 0]
        inside = np.isin(adata.obsm[f"X_{tool}"][:, 0], sketch)
        right, confidence = is_right(truth, labels), adata.obs[f"{tool}_confidence"].to_numpy()
        for name, cells in {"auroc inside": inside, "auroc outside": ~inside}.items():
            scores[name] = confidence_auroc(right[cells], confidence[cells])
    return scores


def simulations(options, designs, n_seeds):
    cases = list(product(designs, options.tools, range(n_seeds)))
    trials = [{"tool": tool, "seed": seed, **designs[name]} for name, tool, seed in cases]
    runs = run_trials(score_simulation, trials, options)
    runs["exact"], runs["kept"] = runs["found"] == runs["types"], runs["rarest_f1"] >= 0.9
    groups = runs.groupby(np.array([f"{name}: {tool}" for name, tool, _ in cases]), sort=False)
    table = groups.agg(
        **{"exact count": ("exact", "sum"), "rarest type at F1 0.9": ("kept", "sum")},
        **{"fewest clusters": ("found", "min"), "most": ("found", "max")},
        **{"mean ARI": ("ari", "mean"), "mean F1 of the rarest": ("rarest_f1", "mean")},
    )
    return table, groups


def small(options):
    print_table(f"Of {options.seeds} seeds", simulations(options, SMALL, options.seeds)[0])


def large(options):
    table, groups = simulations(options, LARGE, 3)
    if "scefsc" in options.tools:
        table = table.join(groups[["auroc inside", "auroc outside"]].mean())
    print_table("Sketched, of 3 seeds", table)


def score_donors(path, cell_type, seed, batch_key):
    adata, truth = read(path)
    donors = np.random.default_rng(seed).integers(N_DONORS, size=adata.n_obs)
    adata.obs["donor"] = np.where(truth == cell_type, 0, donors).astype(str)
    se.tl.scefsc(adata, batch_key=batch_key, rng=seed, n_jobs=1)
    labels = adata.obs["scefsc"].to_numpy()
    return {"f1": f1_of_type(truth == cell_type, labels), "ari": se.metrics.ari(truth, labels)}


def donors(options):
    trials = [
        {"path": options.h5ad.resolve(), "cell_type": name, "seed": seed, "batch_key": key}
        for name, key, seed in product(options.types, (None, "donor"), range(5))
    ]
    runs = run_trials(score_donors, trials, options)
    names = runs["cell_type"] + np.where(runs["batch_key"].isna(), "", ", with batch_key")
    table = runs.groupby(names, sort=False)[["f1", "ari"]].mean()
    print_table(f"A type in one of {N_DONORS} random donors, mean of 5 seeds", table)


SUITES = {suite.__name__: suite for suite in (small, large, donors)}


def main():
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--suites", nargs="+", choices=SUITES, default=["small"])
    add("--tools", nargs="+", choices=("scefsc", "grace"), default=["scefsc", "grace"])
    add("--seeds", type=int, default=20, help="for the small suite")
    add("--h5ad", type=Path, help='for donors: a file with .obs["cell_type"]')
    add("--types", nargs="+", help="for donors: the types to put in one donor, in turn")
    options = parser.parse_args()
    if "donors" in options.suites and not (options.h5ad and options.types):
        parser.error("the donors suite needs --h5ad and --types")
    for name in options.suites:
        SUITES[name](options)


if __name__ == "__main__":
    main()
