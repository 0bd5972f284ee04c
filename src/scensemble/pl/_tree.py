"""The tree of a result, across its levels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._anndata.levels import kept_labels
from .._anndata.stored import stored_cells, stored_record
from .._labels import read_labels
from .._numeric.trees import cut_tree
from .._types import Array
from . import _canvas as canvas
from ._canvas import Drawn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FINER_LEVELS = 8


def tree(
    adata: AnnData,
    key: str = "scefsc",
    *,
    max_clusters: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Show which cluster splits at each level: what :func:`~scensemble.tl.cut` would give.

    A branch is as thick as the root of its number of cells. It has the colour of the cluster that
    it lies in, and is grey while it holds several.

    Parameters
    ----------
    adata, key
        The object, and the key of a result in it.
    max_clusters
        The finest level to draw. `None` goes eight levels beyond the result.
    """
    from matplotlib.collections import LineCollection
    from matplotlib.ticker import MaxNLocator

    record = stored_record(adata, key)
    linkage, labels = np.asarray(record["tree"]), read_labels(adata, key, "key")
    # The labels outside a restriction are the last leaves, and join last. They are not drawn.
    n_leaves, n_kept = len(linkage) + 1, len(kept_labels(record))
    n_chosen = len(record["stability"]) - n_kept
    if max_clusters is not None and max_clusters < 1:
        raise ValueError(f"max_clusters must be at least 1, not {max_clusters}.")
    n_tips = min(max_clusters or n_chosen + _FINER_LEVELS, n_leaves - n_kept)
    children = linkage[:, :2].astype(int)
    # Counted from the cells, so that the plot is right for a subset too.
    counts = np.zeros((2 * n_leaves - 1, len(labels.categories)), int)
    labelled = labels.codes >= 0
    np.add.at(counts, (stored_cells(adata, record)[0][labelled], labels.codes[labelled]), 1)
    for step, pair in enumerate(children):
        counts[n_leaves + step] = counts[pair].sum(axis=0)

    tips = tips_in_order(linkage, n_tips + n_kept)
    tips = [tip for tip in tips if not n_leaves - n_kept <= tip < n_leaves]
    places = {tip: (n_tips + 0.5, float(row)) for row, tip in enumerate(tips)}
    branches = {}
    for step in range(n_leaves - n_kept - n_tips, n_leaves - n_kept - 1):
        x = n_leaves - n_kept - step - 0.5
        y = (places[children[step, 0]][1] + places[children[step, 1]][1]) / 2
        places[n_leaves + step] = (x, y)
        for child in children[step]:
            branches[child] = [(x, y), (x, places[child][1]), places[child]]
    root = max(places)
    branches[root] = [(0.5, places[root][1]), places[root]]

    palette = canvas.cluster_colors(adata, key, labels)
    held = {node: np.flatnonzero(counts[node]) for node in branches}
    colors = [palette[own[0]] if len(own) == 1 else canvas.GREY for own in held.values()]
    widths = 0.8 + 6 * np.sqrt(counts[list(branches)].sum(axis=1) / max(counts[root].sum(), 1))
    names = [
        f"{canvas.as_text(', '.join(labels.categories[held[tip]]))}  ({counts[tip].sum():,})"
        for tip in tips
    ]
    width = 4.5 + n_tips / 25 + canvas.room_for(labels.categories)
    ax = canvas.new_axes(ax, width, max(2.5, 0.8 + canvas.INCHES_PER_ROW * n_tips))
    ax.add_collection(LineCollection(list(branches.values()), colors=colors, linewidths=widths))
    if n_chosen <= n_tips and _is_level(linkage, record["leaf_cluster"], n_chosen + n_kept):
        ax.axvline(n_chosen, color="black", linestyle="--", linewidth=0.8)
    ax.set(xlim=(0.5, n_tips + 0.5), ylim=(n_tips - 0.3, -0.7))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_yticks(range(n_tips), names)
    ax.tick_params(left=False, labelleft=False, labelright=True)
    ax.spines["left"].set_visible(False)
    ax.yaxis.set_label_position("right")
    canvas.name_axes(ax, "Number of clusters", f"{canvas.as_text(key)} (cells)")
    return canvas.finish(ax, show, return_fig)


def tips_in_order(linkage: Array, n_tips: int) -> list[int]:
    """The nodes of the level with `n_tips` clusters, in an order in which no branches cross."""
    n_leaves = len(linkage) + 1
    tips, waiting = [], [2 * n_leaves - 2]
    while waiting:
        node = waiting.pop()
        if node < 2 * n_leaves - n_tips:
            tips.append(node)
        else:
            waiting += [int(child) for child in linkage[node - n_leaves, [1, 0]]]
    return tips


def _is_level(linkage: Array, leaf_cluster: Array, n_clusters: int) -> bool:
    """Clusters that the user merged need not be a level of the tree."""
    return len(set(zip(cut_tree(linkage, n_clusters), leaf_cluster, strict=True))) == n_clusters
