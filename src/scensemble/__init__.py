"""Cell types from single-cell RNA-seq by ensemble clustering."""

from importlib.metadata import version

from . import datasets, metrics, tl

__all__ = ["datasets", "metrics", "tl"]

__version__ = version("scensemble")
