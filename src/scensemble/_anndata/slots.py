"""Writes a result's slots, all at once, and finds them again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._runtime import uninterrupted
from .._types import Array
from .levels import CellSlots, Level, describe_clusters, stored_level, with_names
from .read import check_size, in_memory, obs_column

FORMAT_VERSION = 1

Slots = dict[str, dict[str, Any]]

_CELLS_CHECKED = 2000
_LOOK_ALIKES = str.maketrans("/\\", "\N{DIVISION SLASH}\N{SET MINUS}")
_RESERVED_NAMES = ("", ".", "..", "_index")


def stored_record(adata: AnnData, key: str) -> Mapping[str, Any]:
    """The record, in step with clusters that the user renamed or merged in `.obs`."""
    record = _checked_record(adata, key)
    return _following_obs(adata, key, record) or record


def shown_record(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Like `stored_record`, for steps that would lose the labels given to single cells."""
    record = _checked_record(adata, key)
    if shown := _following_obs(adata, key, record):
        return shown
    stored_cells(adata, record)
    raise ValueError(
        f"Single cells were given other labels in .obs[{key!r}], which its tree cannot follow. "
        "Make such changes in a copy of the column; tl.cut can write the result's own labels again."
    )


def _following_obs(adata: AnnData, key: str, record: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """None where the labels in `.obs` split a cluster."""
    leaf_key = f"{record['source']}_leaf"
    if not {key, leaf_key} <= set(adata.obs.columns):
        return record
    level, labels = stored_level(record), obs_column(adata, key, "key").astype("category")
    leaf = obs_column(adata, leaf_key, "key").fillna(-1).to_numpy(int)
    codes = labels.cat.codes.to_numpy()
    if not ((leaf >= 0) & (leaf < len(level.of_leaf))).all():
        return None
    clusters, codes = level.of_leaf[leaf[codes >= 0]], codes[codes >= 0]
    code_of = np.full(len(level.names), -1)
    code_of[clusters] = codes
    if (code_of[clusters] != codes).any():
        return None
    shown = [str(name) for name in labels.cat.categories]
    used = {shown[code] for code in code_of if code >= 0}
    # A cluster that a subset lacks keeps its name, unless the user gave that name to another.
    absent = [f"{name} (absent)" if name in used else name for name in level.names]
    names = [name if code < 0 else shown[code] for name, code in zip(absent, code_of, strict=True)]
    if names == level.names:
        return record
    return {**record, **describe_clusters(record, with_names(level, names))}


def _checked_record(adata: AnnData, key: str) -> Mapping[str, Any]:
    record = adata.uns.get(key)
    if not is_record(record):
        others = [name for name, entry in adata.uns.items() if is_record(entry)]
        cause = (
            f".obs[{key!r}] is there, but its record in .uns is not. Labels from "
            "tl.transfer or another tool have none, and anndata.concat drops it."
            if key in adata.obs.columns
            else "Run tl.scefsc or tl.grace first."
        )
        found = f" Stored results: {others}." if others else ""
        raise KeyError(f"There is no scensemble result under the key {key!r}. {cause}{found}")
    if record["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f".uns[{key!r}] has format {record['format_version']}, and this scensemble reads up "
            f"to {FORMAT_VERSION}. Upgrade scensemble."
        )
    source = adata.uns.get(record["source"])
    if not is_record(source) or source["run"] != record["run"]:
        raise ValueError(
            f"{key!r} was made from {record['source']!r}, which has since been run again or "
            f"removed. Its labels are still in .obs, but make {key!r} anew to work on with it."
        )
    return in_memory(record)


def stored_cells(adata: AnnData, record: Mapping[str, Any]) -> tuple[Array, Array]:
    """Each cell's leaf and partitions."""
    source = record["source"]
    if f"{source}_leaf" not in adata.obs.columns or f"{source}_partitions" not in adata.obsm:
        raise KeyError(
            f".obs['{source}_leaf'] or .obsm['{source}_partitions'] was removed. "
            "Run the clustering again."
        )
    leaf = obs_column(adata, f"{source}_leaf", "key").fillna(-1).to_numpy(int)
    partitions = np.asarray(adata.obsm[f"{source}_partitions"])
    if not _are_of_run(record, leaf, partitions):
        raise ValueError(
            f"Some cells were not part of the run that .uns[{source!r}] describes, as after "
            "anndata.concat. Run the clustering again, or label them with tl.transfer."
        )
    return leaf, partitions


def is_record(entry: Any) -> bool:
    return isinstance(entry, Mapping) and "format_version" in entry and "leaf_cluster" in entry


def check_target(adata: AnnData, key: str, copy: bool) -> None:
    """Refuse, before any work, a result that could not be stored."""
    check_size(adata)
    if not isinstance(key, str) or _storable(key) != key:
        raise ValueError(f"key_added must be a name without slashes, not {key!r}.")
    for name in adata.uns:
        if name != key and key in _owned(adata, name).get("obs", []):
            raise ValueError(f"key_added={key!r} would overwrite a part of the result {name!r}.")
    if adata.isbacked and adata.is_view and not copy:
        raise ValueError(
            "A view of a backed object cannot hold a result. Pass copy=True, or use restrict_to "
            "on the whole object."
        )


def target_object(adata: AnnData, copy: bool) -> AnnData:
    if not copy:
        return adata
    return adata.to_memory(copy=True) if adata.isbacked else adata.copy()


def level_slots(adata: AnnData, key: str, level: Level, cells: CellSlots) -> Slots:
    columns = pd.Index([_storable(name) for name in level.names], object)
    table = pd.DataFrame(cells.membership, adata.obs_names, columns, copy=False)
    return {
        "obs": {key: cells.labels, f"{key}_confidence": cells.confidence},
        "obsm": {f"{key}_membership": table},
    }


def write_level(
    adata: AnnData, key: str, record: Mapping[str, Any], level: Level, cells: CellSlots
) -> None:
    """Store another level of a result. Under the result's own key, the other slots stay."""
    slots = level_slots(adata, key, level, cells)
    record = {**record, **describe_clusters(record, level)}
    write_slots(adata, key, slots, record, keep_others=key == record["source"])


def write_slots(
    adata: AnnData,
    key: str,
    slots: Slots,
    record: dict[str, Any] | None,
    *,
    keep_others: bool = False,
) -> None:
    """Replace all that the key owns. Nothing in here can fail on the user's input."""
    owned = _owned(adata, key)
    written = {place: list(entries) for place, entries in slots.items() if entries}
    with uninterrupted():
        for place, entries in slots.items():
            for name, value in entries.items():
                store(adata, place, name, value)
        for place, names in ({} if keep_others else owned).items():
            for name in set(names) - set(written.get(place, [])):
                _discard(adata, place, name)
        # What scanpy derived from the old labels would be wrong for the new ones.
        for name in (key, f"{key}_colors", f"{key}_sizes", f"dendrogram_{key}"):
            _discard(adata, "uns", name)
        if record is not None:
            adata.uns[key] = record | {"slots": owned if keep_others else written}


def store(adata: AnnData, place: str, name: str, value: Any) -> None:
    holder = getattr(adata, place)
    if _is_lazy_table(holder, place):
        # A lazily read table takes a column together with the name of its dimension.
        value = (holder.index_dim, value)
    elif isinstance(value, pd.DataFrame) and _has_unread_cell_names(adata):
        # The table must follow .obs when its stand-in index gives way to the real names.
        columns, value = value, adata.obs[[adata.obs.true_index_dim]]
        value.true_index_dim = adata.obs.true_index_dim
        for label, column in columns.items():
            value[label] = (value.index_dim, column.to_numpy())
    holder[name] = value


def _owned(adata: AnnData, key: str) -> dict[str, list[str]]:
    slots = in_memory(adata.uns[key]["slots"]) if is_record(adata.uns.get(key)) else {}
    return {place: [str(name) for name in names] for place, names in slots.items()}


def _discard(adata: AnnData, place: str, name: str) -> None:
    holder = getattr(adata, place)
    if name in holder:
        del (holder.ds if _is_lazy_table(holder, place) else holder)[name]


def _is_lazy_table(holder: Any, place: str) -> bool:
    return place in ("obs", "var") and not isinstance(holder, pd.DataFrame)


def _has_unread_cell_names(adata: AnnData) -> bool:
    return _is_lazy_table(adata.obs, "obs") and adata.obs.true_index_dim != adata.obs.index_dim


def _storable(name: str) -> str:
    """In a file each column is a path, so a name like "T/NK" takes a look-alike of the slash."""
    return f"{name} " if name in _RESERVED_NAMES else name.translate(_LOOK_ALIKES)


def _are_of_run(record: Mapping[str, Any], leaf: Array, partitions: Array) -> bool:
    """Whether the run saw each cell's labels in that cell's leaf, judged on a sample."""
    profiles, n_labels = record["leaf_profiles"], record["members"]["n_clusters"].to_numpy()
    if partitions.shape[1] != len(n_labels) or not ((leaf >= 0) & (leaf < profiles.shape[0])).all():
        return False
    stride = max(1, len(leaf) // _CELLS_CHECKED)
    leaf, labels = leaf[::stride], partitions[::stride]
    if not (labels <= n_labels).all():
        return False
    starts = np.cumsum(n_labels + 1) - (n_labels + 1)
    seen = profiles.toarray()[leaf[:, None], starts + labels.astype(int)] > 0
    # Empty cells have the last label, and are not counted.
    return bool((seen | (labels == n_labels)).all())
