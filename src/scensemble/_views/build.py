"""Builds the views that a recipe asks for."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .._recipe import Recipe
from .._runtime import parallel_map
from .._types import Array
from .batches import align_batches, align_values
from .cells import Cells, EmbeddedCells, GeneCells
from .selection import GenePool
from .transforms import TRANSFORMS
from .view import View


@dataclass
class GeneChoices:
    """Which genes each view used, and each score. Genes are given by position in the input."""

    by_view: dict[str, Array] = field(default_factory=dict)
    scores: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    filter_skipped: bool = False


def build_views(
    cells: Cells, recipe: Recipe, n_clusters: int, rng: np.random.Generator
) -> tuple[dict[str, View], GeneChoices]:
    """One view for each transform, selector and gene count, less those that come out the same."""
    choices = GeneChoices()
    if isinstance(cells, EmbeddedCells):
        return {
            name: View(align_batches(points - points.mean(0), cells.batches), is_embedding=True)
            for name, points in cells.embeddings.items()
        }, choices

    # Scaled values take no transform.
    names = recipe.transforms[:1] if cells.is_scaled else recipe.transforms
    tasks = zip(names, rng.spawn(len(names)), strict=True)
    selected = parallel_map(lambda task: _select(cells, recipe, n_clusters, *task), tasks)
    builders = {}
    for name, (pool, gene_sets) in zip(names, selected, strict=True):
        choices.filter_skipped |= pool.filter_skipped
        for selector, scores in pool.scores.items():
            choices.scores.setdefault(selector, (cells.genes, scores))
        for label, columns in gene_sets.items():
            view_name = f"{'as_given' if cells.is_scaled else name}-{label}"
            choices.by_view[view_name] = cells.genes[columns]
            builders[view_name] = partial(_gene_view, cells, pool, name, columns)
    views = parallel_map(lambda build: build(), builders.values())
    return dict(zip(builders, views, strict=True)), choices


def _select(
    cells: GeneCells, recipe: Recipe, n_clusters: int, transform: str, rng: np.random.Generator
) -> tuple[GenePool, dict[str, Array]]:
    pool = GenePool(cells, TRANSFORMS[transform], recipe.min_detected)
    if not len(pool.columns):
        return pool, {}
    if 0 < recipe.nkae_genes < len(pool.columns):
        pool.score("nkae", n_clusters, rng, recipe.options.get("nkae", {}))
        pool.narrow(pool.best("nkae", recipe.nkae_genes))
    gene_sets = {}
    for selector, own_rng in zip(recipe.selectors, rng.spawn(len(recipe.selectors)), strict=True):
        for count in map(pool.count, recipe.n_genes):
            if selector == "all" or count == len(pool.columns):
                gene_sets["all"] = pool.columns
                continue
            if selector not in pool.scores:
                pool.score(selector, n_clusters, own_rng, recipe.options.get(selector, {}))
            gene_sets[f"{selector}-{count}"] = pool.best(selector, count)
    return pool, gene_sets


def _gene_view(cells: GeneCells, pool: GenePool, transform: str, columns: Array) -> View:
    values, pcs = align_values(TRANSFORMS[transform].finish(pool.dense(columns)), cells.batches)

    def linear() -> Array:
        counts = cells.matrix[:, columns].toarray()
        if cells.batches is None:
            return counts
        return np.expm1(np.maximum(align_values(np.log1p(counts), cells.batches)[0], 0))

    return View(values, None if cells.is_scaled else linear, pcs=pcs)
