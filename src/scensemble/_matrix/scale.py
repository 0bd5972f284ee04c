"""Tells counts from logged and scaled values."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._types import Array
from .blocks import row_sums

SCALES = ("counts", "log", "scaled")

_BASES = (np.e, 2.0, 10.0)
# The log2 of a billion: no unit of expression logs to more.
LARGEST_LOG = 30


class Extremes(NamedTuple):
    """What one pass learns about all the values."""

    lowest: float
    highest: float
    whole: bool


def detect_scale(extremes: Extremes, sample: sparse.csr_matrix) -> str | None:
    """One of `SCALES`, or None where the values do not tell. `sample` holds non-empty cells."""
    if extremes.lowest < 0:
        return "scaled"
    if extremes.whole or extremes.highest > LARGEST_LOG or not sample.nnz:
        return "counts"
    if _proven_base(sample):
        return "log"
    if _are_equal(row_sums(sample)) or np.mean(sample.data % 1 == 0) > 0.25:
        return "counts"
    # Raising counts to a power lets each cell's largest gene swamp its total, so that totals
    # spread over orders of magnitude. Real libraries do not.
    totals = row_sums(sample, unlog(sample.data, log_base(extremes, sample)))
    low, high = np.quantile(totals, [0.1, 0.9])
    return "log" if high < 100 * low else None


def log_base(extremes: Extremes, sample: sparse.csr_matrix) -> float:
    """The base that restores counts or equal totals; else e, unless that gives over a million."""
    return _proven_base(sample) or (2.0 if extremes.highest > np.log1p(1e6) else np.e)


def unlog(values: Array, base: float) -> Array:
    return np.expm1(values * np.float32(np.log(base)))


def _proven_base(sample: sparse.csr_matrix) -> float | None:
    for base in _BASES:
        linear = unlog(sample.data, base)
        if _are_equal(row_sums(sample, linear)) or np.allclose(linear, linear.round(), rtol=1e-4):
            return base
    return None


def _are_equal(totals: Array) -> bool:
    if len(totals) < 2:
        return False
    low, high = np.quantile(totals, [0.1, 0.9])
    return bool(high < 1.01 * low)
