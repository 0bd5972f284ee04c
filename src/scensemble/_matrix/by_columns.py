"""Rows of a large matrix that is stored by columns."""

import tempfile
import threading
import weakref
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

_VALUES_AT_ONCE = 2**24


class RowsOnDisk:
    """Reads the columns once into a temporary file, from which a block of rows is cheap to get."""

    def __init__(self, source: Any, height: int) -> None:
        self.shape = source.shape
        self._height = height
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        starts = range(0, self.shape[0], height)
        self._pieces: list[list[tuple[int, int]]] = [[] for _ in starts]
        for left, right in pairwise(_column_edges(source)):
            columns = source[:, left:right]
            columns = columns.compute() if hasattr(columns, "compute") else columns
            columns = sparse.csr_matrix(columns, dtype=np.float32)
            for pieces, start in zip(self._pieces, starts, strict=True):
                piece = columns[start : start + height]
                pieces.append((self._file.tell(), right - left))
                for part in (piece.data, piece.indices, piece.indptr):
                    np.save(self._file, part)

    def __getitem__(self, rows: slice) -> sparse.csr_matrix:
        """One whole block."""
        pieces = []
        with self._lock:
            for position, width in self._pieces[rows.start // self._height]:
                self._file.seek(position)
                parts = tuple(np.load(self._file) for _ in range(3))
                pieces.append(sparse.csr_matrix(parts, shape=(rows.stop - rows.start, width)))
        return sparse.hstack(pieces, format="csr")


def _column_edges(source: Any) -> list[int]:
    if hasattr(source, "numblocks"):
        return [0, *np.cumsum(source.chunks[1]).tolist()]
    pointers = source.indptr if sparse.issparse(source) else source.group["indptr"][:]
    starts = np.unique(pointers[:-1] // _VALUES_AT_ONCE, return_index=True)[1]
    return [*starts.tolist(), source.shape[1]]
