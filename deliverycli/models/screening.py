"""Which of too many columns are worth a model's time."""

from collections.abc import Iterable

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.rows import sample_of

AMPLE_ROWS, BANDS = 20_000, 8


def most_telling(matrix: Floats, columns: Iterable[int], target: Floats, most: int) -> list[int]:
    """The `columns` that, each by itself, explain most of a target with mean 0 and deviation 1; in order."""
    rows = sample_of(len(target), AMPLE_ROWS)
    told = {column: _explained(matrix[rows, column], target[rows]) for column in columns}
    return sorted(sorted(told, key=told.__getitem__)[-most:])


def _explained(values: Floats, target: Floats) -> float:
    """The sum of squares between bands of the values, less chance; or along them, if that is more telling."""
    bands = np.searchsorted(np.sort(values)[np.arange(1, BANDS) * len(values) // BANDS], values)
    rows, sums = np.bincount(bands), np.bincount(bands, target)
    between = np.sum(np.square(sums) / np.maximum(rows, 1)) - np.count_nonzero(rows)
    places = np.arange(len(rows)) - np.mean(bands)
    along = np.square(np.sum(places * sums)) / max(np.sum(np.square(places) * rows), 1e-9)
    return float(max(between, along))
