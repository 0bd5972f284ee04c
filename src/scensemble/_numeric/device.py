"""Lets one piece of array code run on NumPy or, for another device, on torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from .._runtime import current_device, single_threaded_torch
from .._types import Array


@contextmanager
def array_module() -> Iterator[tuple[ModuleType, Callable[[Array], Any]]]:
    """The module for the current device, and a function that puts an array there."""
    device = current_device()
    if device == "cpu":
        yield np, np.asarray
        return
    with single_threaded_torch() as torch:
        yield torch, lambda array: torch.tensor(np.ascontiguousarray(array), device=device)


def to_host(array: Any) -> Array:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def sparse_product(block: sparse.csr_matrix, dense: Array) -> Array:
    with array_module() as (module, place):
        if module is np:
            return block @ dense
        # Summing rows of a table by offsets is a CSR product, and is stable on every device.
        product = module.nn.functional.embedding_bag(
            place(block.indices.astype(np.int64)),
            place(dense),
            place(block.indptr[:-1].astype(np.int64)),
            mode="sum",
            per_sample_weights=place(block.data),
        )
        return to_host(product)
