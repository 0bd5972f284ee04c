"""Preprocessing: one gene score at a time."""

from ._genes import nkae, select_genes

__all__ = ["nkae", "select_genes"]
