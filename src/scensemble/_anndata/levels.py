"""One level of a stored tree: its names, membership, confidence and stability."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._ensemble.membership import membership, typicality
from .._ensemble.stability import stability
from .._numeric.groups import group_sums
from .._numeric.trees import by_first_appearance, cut_tree
from .._types import Array


class Level(NamedTuple):
    """The names of the clusters in order, and each leaf's place among them."""

    names: list[str]
    of_leaf: Array


class CellSlots(NamedTuple):
    """What a level says of each cell."""

    labels: pd.Categorical
    confidence: Array
    membership: Array


def stored_level(record: Mapping[str, Any]) -> Level:
    names = record["stability"].index
    return Level(names.tolist(), names.get_indexer(np.asarray(record["leaf_cluster"], object)))


def kept_labels(record: Mapping[str, Any]) -> list[str]:
    """The labels outside a restriction. Their leaves come last."""
    return [str(name) for name in record.get("restriction", {}).get("kept", [])]


def is_kept(record: Mapping[str, Any], leaf: Array) -> Array:
    """Whether each of these leaves lies outside a restriction."""
    return leaf >= len(record["leaf_cluster"]) - len(kept_labels(record))


def commonest_partitions(record: Mapping[str, Any]) -> Array:
    """Leaves by members: the label that each member gave to most cells of the leaf."""
    ends = np.cumsum(record["members"]["n_clusters"].to_numpy() + 1)
    tables = np.split(record["leaf_profiles"].toarray(), ends[:-1], axis=1)
    return np.column_stack([table.argmax(axis=1) for table in tables])


def with_names(level: Level, names: Sequence[str]) -> Level:
    """A new name for each cluster. Those with the same name are merged."""
    distinct = list(dict.fromkeys(names))
    return Level(distinct, np.array([distinct.index(name) for name in names])[level.of_leaf])


def leaf_sizes(record: Mapping[str, Any]) -> Array:
    return np.asarray(record["leaf_profiles"].sum(axis=1)).ravel() // len(record["members"])


def level_of_count(record: Mapping[str, Any], n_clusters: int) -> Level:
    """Clusters are numbered by size. After a restriction, only the new ones are counted."""
    kept = kept_labels(record)
    groups = cut_tree(record["tree"], n_clusters + len(kept))
    sizes = np.bincount(groups, leaf_sizes(record))[:n_clusters]
    place = np.argsort(np.argsort(-sizes, kind="stable"))
    restriction = record.get("restriction", {})
    prefix, before = restriction.get("prefix", ""), int(restriction.get("position", 0))
    names = [*kept[:before], *(f"{prefix}{i}" for i in range(n_clusters)), *kept[before:]]
    kept_place = np.arange(len(kept))
    kept_place[before:] += n_clusters
    return Level(names, np.concatenate([place + before, kept_place])[groups])


def describe_cells(
    record: Mapping[str, Any], level: Level, leaf: Array, partitions: Array
) -> CellSlots:
    members = record["members"]
    by_leaf = record["leaf_profiles"].astype(np.float64)
    widths, kept = members["n_clusters"].to_numpy() + 1, members["kept"].to_numpy()
    shares = membership(partitions, widths, kept, group_sums(by_leaf, level.of_leaf))
    codes = level.of_leaf[leaf]
    # Merging clusters must not make the cells of the smaller one look out of place.
    of_run = cut_tree(record["tree"], record["n_found"] + len(kept_labels(record)))
    part = by_first_appearance(level.of_leaf * len(of_run) + of_run)
    typical = typicality(partitions, widths, kept, group_sums(by_leaf, part), part[leaf])
    confidence = shares[np.arange(len(leaf)), codes] * typical**2
    shares[partitions[:, 0] == widths[0] - 1] = 1 / len(level.names)
    labels = pd.Categorical.from_codes(codes, level.names).remove_unused_categories()
    return CellSlots(labels, confidence, shares)


def describe_clusters(record: Mapping[str, Any], level: Level) -> dict[str, Any]:
    """The entries of the record that belong to the level."""
    n_fitted = record["resampling"]["branches"].shape[0]
    found = np.full(len(level.names), np.nan)
    present, codes = np.unique(level.of_leaf[:n_fitted], return_inverse=True)
    found[present] = stability(record["resampling"], codes)
    return {
        "leaf_cluster": np.array(level.names, object)[level.of_leaf],
        "stability": pd.DataFrame({"stability": found}, index=pd.Index(level.names, dtype=object)),
    }
