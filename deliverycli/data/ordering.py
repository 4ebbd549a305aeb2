"""Sorting and banding rows quickly, and alike on every CPU."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deliverycli.arrays import Floats, Ints


def ordered_by(first: NDArray[Any], *others: NDArray[Any]) -> Ints:
    """As a stable sort by each key in turn, which is many times slower where ties are few. Gaps come last."""
    order = np.argsort(first)
    values = first[order]
    is_gap = values != values
    tied = np.zeros(len(order) + 1, bool)
    tied[1:-1] = (values[1:] == values[:-1]) | is_gap[:-1]
    spots = np.flatnonzero(tied[1:] | tied[:-1])
    rows = np.sort(order[spots])
    order[spots] = rows[np.lexsort([key[rows] for key in (*reversed(others), first)])]
    return order


def band_of(edges: ArrayLike, values: Floats) -> Ints:
    """How many of the rising `edges` lie below each value. For under 256, counting beats a binary search."""
    limits = np.asarray(edges, np.float64)
    return len(limits) - (values <= limits[:, None]).sum(axis=0, dtype=np.uint8).astype(np.int64)
