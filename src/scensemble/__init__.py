"""Cell types from single-cell RNA-seq by ensemble clustering."""

from importlib.metadata import version

__version__ = version("scensemble")
