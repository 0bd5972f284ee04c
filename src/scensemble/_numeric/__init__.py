"""Numerical building blocks that know nothing of cells or genes."""
