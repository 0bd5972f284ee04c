"""Passes over a Dask array, on whichever scheduler the user has set up."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import dask
import numpy as np
from scipy import sparse

from .._runtime import current_workers

R = TypeVar("R")


def map_dask_blocks(
    array: Any,
    starts: range,
    as_block: Callable[[Any], sparse.csr_matrix],
    function: Callable[[sparse.csr_matrix, int], R],
) -> Iterator[R]:
    """Cut the user's chunks into our blocks on the workers; only the results come back."""
    chunks = array.to_delayed()
    edges = np.cumsum([0, *array.chunks[0]]).tolist()

    def on_block(grid: list[list[Any]], spans: list[slice], start: int) -> R:
        bands = [
            sparse.hstack([as_block(chunk[span]) for chunk in band], format="csr")
            for band, span in zip(grid, spans, strict=True)
        ]
        return function(sparse.vstack(bands, format="csr"), start)

    # As a node of its own, the function and the arrays that it holds are sent once.
    shared = dask.delayed(_call, pure=False)
    work = dask.delayed([on_block], traverse=False)
    tasks = []
    for start in starts:
        stop = min(start + starts.step, starts.stop)
        bands = [i for i in range(len(chunks)) if edges[i] < stop and edges[i + 1] > start]
        spans = [slice(max(start - edges[i], 0), stop - edges[i]) for i in bands]
        tasks.append(shared(work, [list(chunks[i]) for i in bands], spans, start))
    return iter(dask.compute(*tasks, num_workers=current_workers()))


def _call(work: list[Callable[..., R]], *arguments: Any) -> R:
    return work[0](*arguments)
