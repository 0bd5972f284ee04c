"""Cell types from single-cell RNA-seq by ensemble clustering."""

from importlib.metadata import version

from . import datasets, metrics, pp, tl

__all__ = ["datasets", "metrics", "pp", "tl"]

__version__ = version("scensemble")
