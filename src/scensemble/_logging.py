"""Messages and progress bars."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

logger = logging.getLogger("scensemble")

_SECONDS_BEFORE_A_BAR = 3


def progress(items: Iterable[T], description: str | None) -> Iterable[T]:
    """Show a bar for a named step once it proves slow, unless the logger is set to errors only."""
    if description is None or not logger.isEnabledFor(logging.WARNING):
        return items
    return tqdm(items, desc=description, delay=_SECONDS_BEFORE_A_BAR, leave=False)
