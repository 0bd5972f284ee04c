"""Simulated counts with planted cell types."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ._types import Array

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["simulate"]

# Small enough to stay in the processor's cache.
_ENTRIES_AT_ONCE = 2**18
_GENE_MEAN_SPREAD = 1.7
# Inverting the distribution takes a step for each count, so it only pays for small means.
_INVERT_UP_TO = 2


def simulate(
    n_cells: int = 1000,
    n_genes: int = 2000,
    *,
    types: int | Sequence[float] = 5,
    subtypes: int = 1,
    marker_share: float = 0.05,
    marker_effect: float = 3.0,
    subtype_marker_share: float = 0.02,
    subtype_marker_effect: float = 2.5,
    depth: float = 2000,
    depth_spread: float = 0.3,
    dispersion: float = 0.3,
    gradient: float = 0,
    ambient: float = 0,
    n_batches: int = 1,
    batch_effect: float = 0.5,
    rng: int | np.random.Generator | None = 0,
) -> "AnnData":
    """Draw negative binomial counts for cells of known types.

    Gene means are log-normal, and each type raises a random set of marker genes. Cells are drawn
    a few at a time, so little memory is needed beyond the result.

    Parameters
    ----------
    n_cells, n_genes
        The shape of the matrix.
    types
        The number of equally large types, or the proportion of each. Sizes are exact, up to
        rounding, and the cells are shuffled.
    subtypes
        Turns each type into a family of this many equally large, close relatives.
    marker_share, marker_effect
        The share of genes that mark a family, and their mean log2 fold change.
    subtype_marker_share, subtype_marker_effect
        The same for the genes that set a relative apart from its family.
    depth, depth_spread
        The median of the counts expected in a cell, and the standard deviation of their log.
    dispersion
        A count with mean ``m`` has variance ``m + dispersion * m**2``. 0 gives Poisson counts.
    gradient
        The mean log2 fold change between the two ends of a continuous programme. Each family has
        its own, on `marker_share` of the genes, and its cells lie evenly along it.
    ambient
        The share of each cell's counts that comes from the average of all cells.
    n_batches
        The number of equally large batches. Cells fall into them regardless of type.
    batch_effect
        The standard deviation of each gene's log2 fold change in each batch.
    rng
        A seed or a generator.

    Returns
    -------
    An object with CSR float32 counts in `.X`, and the categorical columns ``cell_type``,
    ``family`` and ``batch`` in `.obs`.

    Examples
    --------
    >>> adata = simulate(400, types=[0.9, 0.1])
    >>> adata.obs["cell_type"].value_counts().to_dict()
    {'type_0': 360, 'type_1': 40}
    """
    import pandas as pd
    from anndata import AnnData

    _check_counts(n_cells=n_cells, n_genes=n_genes, subtypes=subtypes, n_batches=n_batches)
    _check_range(
        1, marker_share=marker_share, subtype_marker_share=subtype_marker_share, ambient=ambient
    )
    _check_range(
        np.inf,
        marker_effect=marker_effect,
        subtype_marker_effect=subtype_marker_effect,
        depth=depth,
        depth_spread=depth_spread,
        dispersion=dispersion,
        gradient=gradient,
        batch_effect=batch_effect,
    )
    rng = np.random.default_rng(rng)
    family_sizes = _apportion(n_cells, _proportions(types))
    sizes = np.concatenate([_apportion(size, np.ones(subtypes)) for size in family_sizes])
    if sizes.min() == 0:
        raise ValueError(
            f"{n_cells} cells leave one of the {len(sizes)} types empty. "
            "Raise `n_cells`, or ask for fewer or more even types."
        )
    n_families, n_types = len(family_sizes), len(sizes)

    # The cap keeps a single gene from taking most of the counts.
    base = np.exp(_GENE_MEAN_SPREAD * np.minimum(rng.standard_normal(n_genes), 3))
    families = base * _fold_changes(n_families, n_genes, marker_share, marker_effect, rng)
    profiles = families.repeat(subtypes, axis=0)
    if subtypes > 1:
        profiles *= _fold_changes(
            n_types, n_genes, subtype_marker_share, subtype_marker_effect, rng
        )
    programmes = _fold_changes(n_families, n_genes, marker_share, gradient, rng)
    starts = _shares(profiles)
    slopes = _shares(profiles * programmes.repeat(subtypes, axis=0)) - starts
    soup = np.average(starts + slopes / 2, axis=0, weights=sizes)
    starts = ((1 - ambient) * starts + ambient * soup).astype(np.float32)
    slopes = ((1 - ambient) * slopes).astype(np.float32)

    cell_type = rng.permutation(np.arange(n_types).repeat(sizes))
    batch = rng.permutation(np.arange(n_cells) % n_batches)
    position = rng.random((n_cells, 1), dtype=np.float32)
    totals = (depth * rng.lognormal(0, depth_spread, (n_cells, 1))).astype(np.float32)
    batch_folds = np.exp2(rng.normal(0, batch_effect, (n_batches, n_genes))).astype(np.float32)

    def blocks() -> Iterator[sparse.csr_matrix]:
        height = max(1, _ENTRIES_AT_ONCE // n_genes)
        for start in range(0, n_cells, height):
            cells = slice(start, start + height)
            means = starts[cell_type[cells]]
            if gradient:
                means += position[cells] * slopes[cell_type[cells]]
            if n_batches > 1:
                means *= batch_folds[batch[cells]]
            means *= totals[cells] / means.sum(axis=1, keepdims=True)
            yield _negative_binomial(means, dispersion, rng)

    family_names = [f"type_{family}" for family in range(n_families)]
    type_names = family_names
    if subtypes > 1:
        type_names = [f"{name}.{relative}" for name in family_names for relative in range(subtypes)]
    obs = pd.DataFrame(
        {
            "cell_type": pd.Categorical.from_codes(cell_type, type_names),
            "family": pd.Categorical.from_codes(cell_type // subtypes, family_names),
            "batch": pd.Categorical.from_codes(batch, [f"batch_{b}" for b in range(n_batches)]),
        },
        index=[f"cell_{cell}" for cell in range(n_cells)],
    )
    var = pd.DataFrame(index=[f"gene_{gene}" for gene in range(n_genes)])
    return AnnData(_stack(blocks(), n_cells, n_genes), obs=obs, var=var)


def _check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"`{name}` must be a whole number of at least 1, not {count!r}.")


def _check_range(highest: float, **values: float) -> None:
    for name, value in values.items():
        if not (np.isfinite(value) and 0 <= value <= highest):
            allowed = f"between 0 and {highest}" if np.isfinite(highest) else "finite and 0 or more"
            raise ValueError(f"`{name}` must be {allowed}, not {value!r}.")


def _proportions(types: int | Sequence[float]) -> Array:
    if isinstance(types, int | np.integer):
        _check_counts(types=types)
        return np.ones(types)
    shares = np.asarray(types, dtype=float)
    if shares.ndim != 1 or len(shares) == 0 or not np.all(np.isfinite(shares) & (shares > 0)):
        raise ValueError(f"`types` must be a whole number or positive proportions, not {types!r}.")
    return shares


def _apportion(total: int, weights: Array) -> Array:
    """Whole parts that sum to the total, by largest remainder."""
    exact = total * weights / weights.sum()
    parts = exact.astype(int)
    parts[np.argsort(parts - exact, kind="stable")[: total - parts.sum()]] += 1
    return parts


def _fold_changes(
    n_rows: int, n_genes: int, share: float, effect: float, rng: np.random.Generator
) -> Array:
    folds = np.ones((n_rows, n_genes))
    for row in folds:
        markers = rng.choice(n_genes, int(np.ceil(share * n_genes)), replace=False)
        row[markers] = np.exp2(effect * rng.uniform(0.5, 1.5, len(markers)))
    return folds


def _shares(profiles: Array) -> Array:
    return profiles / profiles.sum(axis=1, keepdims=True)


def _negative_binomial(
    means: Array, dispersion: float, rng: np.random.Generator
) -> sparse.csr_matrix:
    # A count is positive with a chance of at most its mean, so one comparison settles most zeros.
    uniform = rng.random(means.shape, dtype=np.float32)
    entries = np.flatnonzero(uniform < means)
    mean = means.take(entries)
    large = np.flatnonzero(mean > _INVERT_UP_TO)
    rate = mean[large]
    if dispersion:
        rate = rng.gamma(1 / dispersion, dispersion * rate)
    mean[large] = 0
    counts = _invert_tail(uniform.take(entries), mean, dispersion)
    counts[large] = rng.poisson(rate)

    detected = np.flatnonzero(counts > 0)
    entries = entries[detected].astype(np.int32)
    n_rows, n_genes = means.shape
    indptr = np.searchsorted(entries, np.arange(n_rows + 1, dtype=np.int32) * n_genes)
    return sparse.csr_matrix((counts[detected], entries % n_genes, indptr), shape=means.shape)


def _invert_tail(uniform: Array, mean: Array, dispersion: float) -> Array:
    """The smallest count that is exceeded with a chance of at most `uniform`."""
    dispersion = float(dispersion)
    mass = np.exp(-np.log1p(dispersion * mean) / dispersion if dispersion else -mean)
    ratio = mean / (1 + dispersion * mean)
    excess = 1 - mass - uniform
    counts = np.zeros(len(mean), np.float32)
    active = np.arange(len(mean))
    count = 0
    while len(active):
        # Rounding can leave an excess that the remaining mass would never use up.
        go_on = np.flatnonzero((excess > 0) & (mass > 1e-8))
        active, ratio = active.take(go_on), ratio.take(go_on)
        mass = mass.take(go_on) * ratio * ((1 + dispersion * count) / (count + 1))
        excess = excess.take(go_on) - mass
        count += 1
        counts[active] = count
    return counts


def _stack(blocks: Iterator[sparse.csr_matrix], n_rows: int, n_columns: int) -> sparse.csr_matrix:
    """Join blocks of rows in growing arrays; `sparse.vstack` would hold everything twice."""
    data, indices = np.empty(0, np.float32), np.empty(0, np.int32)
    indptr = np.zeros(n_rows + 1, np.int64)
    row = 0
    for block in blocks:
        start, stop = indptr[row], indptr[row] + block.nnz
        if stop > len(data):
            for array in (data, indices):
                array.resize(stop + stop // 32, refcheck=False)
        data[start:stop], indices[start:stop] = block.data, block.indices
        indptr[row + 1 : row + 1 + block.shape[0]] = start + block.indptr[1:]
        row += block.shape[0]
    for array in (data, indices):
        array.resize(indptr[-1], refcheck=False)
    return sparse.csr_matrix((data, indices, indptr), shape=(n_rows, n_columns))
