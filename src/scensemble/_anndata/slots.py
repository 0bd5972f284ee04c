"""Writes a result's slots, all at once."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from .._runtime import uninterrupted
from .levels import CellSlots, Level, describe_clusters
from .read import check_size, in_memory
from .stored import is_record

Slots = dict[str, dict[str, Any]]

_LOOK_ALIKES = str.maketrans("/\\", "\N{DIVISION SLASH}\N{SET MINUS}")
_RESERVED_NAMES = ("", ".", "..", "_index")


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
    names = adata.obs_names
    # A lazily read index with no name has a stand-in, which must not reach the user's files.
    names = names.rename(None) if str(names.name).startswith("_anndata_") else names
    table = pd.DataFrame(cells.membership, names, columns, copy=False)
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
