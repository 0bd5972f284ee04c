"""One page that describes a result."""

from .page import report

__all__ = ["report"]
