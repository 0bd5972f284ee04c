"""A column of labels, as markers, summaries and plots see it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from ._anndata.read import check_size, obs_column
from ._types import Array, Seed


def read_labels(adata: AnnData, name: str, argument: str) -> pd.Categorical:
    """Labels as text, in the column's own order, with no empty category. Some may be missing."""
    check_size(adata)
    column = obs_column(adata, name, argument)
    if column.dtype.kind == "f" and (column.dropna() % 1 != 0).any():
        raise ValueError(f"{argument}: .obs[{name!r}] holds measurements, not labels.")
    labels = pd.Categorical(column.astype("Int64") if column.dtype.kind == "f" else column)
    present = np.bincount(labels.codes + 1, minlength=len(labels.categories) + 1)[1:] > 0
    if not present.any():
        raise ValueError(f"{argument}: .obs[{name!r}] is missing for all cells.")
    labels = labels.remove_categories(labels.categories[~present])
    return labels.rename_categories([str(category) for category in labels.categories])


def label_sizes(labels: pd.Categorical) -> Array:
    return np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.categories))


def find_names(wanted: object, present: Iterable[str], argument: str) -> list[str]:
    """One name or several, as text, each checked."""
    listed = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    names = list(dict.fromkeys(map(str, listed)))
    known = list(present)
    if not names or not set(names) <= set(known):
        unknown = [name for name in names if name not in known]
        raise KeyError(f"{argument}: {unknown or names} not found. There are {known}.")
    return names


def sample_cells(codes: Array, n_cells: int | None, least: int, rng: Seed = 0) -> Array:
    """Sorted positions of about `n_cells` cells. Cells with a negative code are left out.

    Each group gives the same share of its cells, but at least `least`, so rare groups stay.
    """
    positions = np.flatnonzero(codes >= 0)
    if n_cells is None or len(positions) <= n_cells:
        return positions
    sizes = np.bincount(codes[positions])
    shares = np.linspace(0, n_cells / len(positions), 200)[:, None]
    quotas = np.minimum(sizes, np.maximum(least, shares * sizes)).astype(int)
    quota = quotas[max(0, int((quotas.sum(axis=1) <= n_cells).sum()) - 1)]
    shuffled = np.random.default_rng(rng).permutation(positions)
    by_group = shuffled[np.argsort(codes[shuffled], kind="stable")]
    starts = np.cumsum(sizes) - sizes
    return np.sort(
        np.concatenate([by_group[s : s + n] for s, n in zip(starts, quota, strict=True)])
    )
