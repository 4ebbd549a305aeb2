"""Model columns as *signals*: numbers of about unit size, with no far outliers.

A number's signal is `z / sqrt(1 + (z / 3)²)`, where `z = (value - centre) * scale`, so it stays within ±3
however far the value lies. A category's signal is 1 where its level equals `centre`, and else 0. Stored:

`columns`  the model column of each signal
`centres`, `scales`
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.models.encoding import most_telling, one_hot_widths
from deliverycli.store.arrays import require, stored

BOUND = 3.0  # of a signal; stored models rely on it
MOST_NUMBERS = 384
"""Of more numbers than this, those that tell least about the target by themselves are left out."""
MOST_LEVELS = 384  # one-hot signals, of all categories together
FEWEST_LEVEL_ROWS = 3  # a rarer level would only fit its rows' noise
LEARNING_ROWS = 20_000  # ample for a median and a spread
GRID = 2.0**-18  # far coarser than the rounding in which CPUs differ


@dataclass(frozen=True)
class Scaling:
    """Robust scaling with smooth clipping for numbers, and one-hot encoding for categories."""

    levels: Ints
    columns: Ints
    centres: Floats
    scales: Floats

    def __len__(self) -> int:
        return len(self.columns)

    def apply(self, matrix: Floats) -> Floats:
        """The signals of `matrix`, of shape (rows, signals)."""
        values = np.ascontiguousarray(matrix[:, self.columns])
        with np.errstate(over="ignore"):
            far = np.clip((values - self.centres) * self.scales, -1e100, 1e100)
        signals = far / np.sqrt(1 + np.square(far / BOUND))
        return np.where(self.levels[self.columns] > 0, values == self.centres, signals)

    def to_arrays(self) -> Arrays:
        return {"columns": self.columns, "centres": self.centres, "scales": self.scales}

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints) -> Self:
        columns = stored(arrays, "columns", np.int64)
        require(bool(np.all((columns >= 0) & (columns < len(levels)))), "columns")
        centres, scales = (stored(arrays, name, np.float64, len(columns)) for name in ("centres", "scales"))
        return cls(levels, columns, centres, scales)


def learn_scaling(matrix: Floats, levels: Ints, target: Floats, bands: int = 0) -> Scaling:
    """Learn each number's median and robust deviation, and each category's common levels.

    With `bands`, a number gets up to so many more signals, each steep over one band of its values.
    """
    stride = -(-len(matrix) // LEARNING_ROWS)
    rows = np.random.default_rng(0).permutation(len(matrix))[::stride]
    numbers = {
        column: ordered
        for column in np.flatnonzero(levels == 0).tolist()
        if _robust_deviation(ordered := np.sort(matrix[rows, column]))
    }
    if len(numbers) > MOST_NUMBERS:
        numbers = {column: numbers[column] for column in most_telling(matrix, numbers, target, MOST_NUMBERS)}
    signals = [
        (column, ordered[len(rows) // 2], 1 / _robust_deviation(ordered))
        for column, ordered in numbers.items()
    ]
    for column, ordered in numbers.items():
        signals += [(column, *band) for band in _bands(ordered, min(bands, MOST_NUMBERS // len(numbers) - 1))]
    for column, width in enumerate(one_hot_widths(levels, MOST_LEVELS).tolist()):
        counts = np.bincount(matrix[rows, column].astype(np.int64))[:width] if width else np.empty(0)
        signals += [(column, level, 1.0) for level in np.flatnonzero(counts >= FEWEST_LEVEL_ROWS).tolist()]
    columns, centres, scales = np.array(signals, np.float64).reshape(-1, 3).T.copy()
    return Scaling(levels, columns.astype(np.int64), centres, scales)


def on_grid(values: Floats) -> Floats:
    """Round values to multiples of `GRID`, as the last digit of a logarithm or sine depends on the CPU."""
    return np.rint(values / GRID) * GRID


def standardised(target: Floats) -> tuple[Floats, float, float]:
    """The target in standard deviations from its mean, then the mean and the standard deviation."""
    size = float(np.abs(target).max()) or 1.0  # In units of the largest value, squares cannot overflow.
    mean, deviation = float(np.mean(target / size)), float(np.std(target / size))
    return on_grid((target / size - mean) / (deviation or 1.0)), mean * size, deviation * size


def _robust_deviation(ordered: Floats) -> float:
    """About a standard deviation of sorted values, from their interdecile range; 0 for a constant.

    Where that range is empty, a wider one is used.
    """
    last = len(ordered) - 1
    for one_in, deviations in ((10, 2.5), (100, 2.0), (len(ordered), 2.0)):
        low, high = ordered[last // one_in], ordered[last - last // one_in]
        if high / 2 - low / 2 > max(1e-14 * abs(high), 1e-300):
            return float(high / deviations - low / deviations)
    return 0.0


def _bands(ordered: Floats, count: int) -> list[tuple[float, float]]:
    """The centre and scale of a signal that rises over each of `count` equal shares of the values."""
    edges = np.unique(ordered[np.arange(count + 1) * (len(ordered) - 1) // max(count, 1)]) / 2
    widths = np.maximum(np.diff(edges), 1e-300)
    return list(zip(edges[:-1] + edges[1:], BOUND / widths, strict=True)) if len(edges) > 2 else []
