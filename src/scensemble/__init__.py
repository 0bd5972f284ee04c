"""Cell types from single-cell RNA-seq by ensemble clustering."""

from importlib.metadata import version

from . import datasets, metrics

__all__ = ["datasets", "metrics"]

__version__ = version("scensemble")
