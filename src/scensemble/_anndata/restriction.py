"""Clustering some groups again, while the others keep their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from .._types import Array
from .read import obs_column, read_clusters


@dataclass
class Restriction:
    """`groups` gives each cell's place among the `kept` labels, or -1 if it is clustered again."""

    column: str
    chosen: list[str]
    kept: list[str]
    position: int
    groups: Array
    confidence: Array | None

    def record(self) -> dict[str, Any]:
        # New clusters are named as by sc.tl.leiden: "0-3,0", "0-3,1", ...
        prefix = "-".join(self.chosen) + ","
        while any(name.startswith(prefix) for name in self.kept):
            prefix += ","
        return {
            "column": self.column,
            "chosen": self.chosen,
            "kept": self.kept,
            "position": self.position,
            "prefix": prefix,
        }

    def keep_confidence(self, confidence: Array) -> None:
        if self.confidence is not None:
            np.copyto(confidence, self.confidence, where=self.groups >= 0)


def read_restriction(
    adata: AnnData, restrict_to: tuple[str, Sequence[str]] | None
) -> Restriction | None:
    if restrict_to is None:
        return None
    if isinstance(restrict_to, str) or len(restrict_to) != 2:
        raise ValueError("restrict_to must be a column and its groups, like ('scefsc', ['0']).")
    column, groups = restrict_to
    read_clusters(adata, column, "restrict_to")
    labels = obs_column(adata, column, "restrict_to").astype("category")
    labels = labels.cat.remove_unused_categories()
    names = [str(name) for name in labels.cat.categories]
    chosen = list(dict.fromkeys(str(group) for group in np.atleast_1d(np.array(groups, object))))
    if not chosen or set(chosen) - set(names):
        raise ValueError(f"restrict_to: {chosen} must be groups of {column!r}, which has {names}.")
    is_kept = ~np.isin(names, chosen)
    place = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    confidence = None
    if f"{column}_confidence" in adata.obs.columns:
        confidence = obs_column(adata, f"{column}_confidence", "restrict_to").to_numpy(np.float32)
    kept = [name for name in names if name not in chosen]
    return Restriction(
        column, chosen, kept, int(is_kept.argmin()), place[labels.cat.codes], confidence
    )
