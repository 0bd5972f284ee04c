"""Writes a result's slots, all at once, and finds them again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._types import Array
from .levels import CellSlots, Level, describe_clusters
from .read import obs_column

FORMAT_VERSION = 1

Slots = dict[str, dict[str, Any]]


def stored_record(adata: AnnData, key: str) -> Mapping[str, Any]:
    record = adata.uns.get(key)
    if not is_record(record):
        others = [name for name, entry in adata.uns.items() if is_record(entry)]
        cause = (
            f".obs[{key!r}] is there, but its record in .uns is not; anndata.concat drops it."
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
    if "run" in record and adata.uns.get(record["source"], {}).get("run") != record["run"]:
        raise ValueError(
            f"{key!r} was made from {record['source']!r}, which has since been run again or "
            f"removed. Its labels are still in .obs, but make {key!r} anew to work on with it."
        )
    return record


def stored_cells(adata: AnnData, record: Mapping[str, Any]) -> tuple[Array, Array]:
    """Each cell's leaf and partitions."""
    leaf, partitions = f"{record['source']}_leaf", f"{record['source']}_partitions"
    if partitions not in adata.obsm:
        raise KeyError(f".obsm[{partitions!r}] was removed. Run the clustering again.")
    return obs_column(adata, leaf, "key").to_numpy(int), np.asarray(adata.obsm[partitions])


def is_record(entry: Any) -> bool:
    return isinstance(entry, Mapping) and "format_version" in entry and "leaf_cluster" in entry


def check_key(key: str) -> None:
    if not isinstance(key, str) or not key or "/" in key or key == "_index":
        raise ValueError(f"key_added must be a name without '/', not {key!r}.")


def target_object(adata: AnnData, copy: bool) -> AnnData:
    if not copy:
        return adata
    return adata.to_memory(copy=True) if adata.isbacked else adata.copy()


def check_writable(adata: AnnData, copy: bool) -> None:
    if adata.isbacked and adata.is_view and not copy:
        raise ValueError(
            "A view of a backed object cannot hold a result. Pass copy=True, or use restrict_to "
            "on the whole object."
        )


def level_slots(adata: AnnData, key: str, level: Level, cells: CellSlots) -> Slots:
    # In a file each column is a path, so a name like "T/NK" takes a look-alike of the slash.
    columns = pd.Index([name.replace("/", "\N{DIVISION SLASH}") for name in level.names], object)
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
    if key == record["source"]:
        for place, names in adata.uns[key]["slots"].items():
            held = getattr(adata, place)
            slots[place] = {name: held[name] for name in names if name in held} | slots.get(
                place, {}
            )
    write_slots(adata, key, slots, {**record, **describe_clusters(record, level)})


def write_slots(adata: AnnData, key: str, slots: Slots, record: dict[str, Any] | None) -> None:
    """Replace all that the key owns. Nothing in here can fail on the user's input."""
    previous = adata.uns.get(key)
    owned = previous["slots"] if is_record(previous) else {}
    for place, entries in slots.items():
        for name, value in entries.items():
            store(adata, place, name, value)
    for place, names in owned.items():
        for name in set(names) - set(slots.get(place, {})):
            if name in getattr(adata, place):
                del getattr(adata, place)[name]
    # What scanpy derived from the old labels would be wrong for the new ones.
    for name in (key, f"{key}_colors", f"{key}_sizes", f"dendrogram_{key}"):
        if name in adata.uns:
            del adata.uns[name]
    if record is not None:
        names = {place: list(entries) for place, entries in slots.items() if entries}
        adata.uns[key] = record | {"slots": names}


def store(adata: AnnData, place: str, name: str, value: Any) -> None:
    holder = getattr(adata, place)
    if place in ("obs", "var") and not isinstance(holder, pd.DataFrame):
        # A lazily read table takes a column together with the name of its dimension.
        value = (holder.index_dim, value)
    holder[name] = value
