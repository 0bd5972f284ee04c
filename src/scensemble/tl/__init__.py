"""Tools: clustering, and the work that follows it."""

from ._enrich import enrich
from ._markers import markers
from ._summary import summary

__all__ = ["enrich", "markers", "summary"]
