"""Lets one piece of array code run on NumPy or, for another device, on torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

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
