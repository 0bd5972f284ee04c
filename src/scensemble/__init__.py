"""Cell types from single-cell RNA-seq by ensemble clustering."""

from importlib.metadata import version

from . import datasets, metrics, pl, pp, tl
from ._report import report

__all__ = ["datasets", "metrics", "pl", "pp", "report", "tl"]

__version__ = version("scensemble")
