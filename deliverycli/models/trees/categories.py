"""The levels of a category as at most 256 codes, in the order of their mean target."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.models.compiling import kernel

Bytes = NDArray[np.uint8]

MAX_CODES = 256
POOLS = 32
"""Codes that the rare levels share."""
POOL_ROWS = 20
"""Fewest rows that are worth a pool."""
COMMON = 5
"""Rows from which a level can have a code of its own."""
STEPS = 16
"""In the step function that stands for a numeric column's effect."""
FOLDS = 5
FOLD_SEED = 0x5EED_F01D  # Unlike any that a simulated table is likely to have been drawn with.
PRIOR = 5
"""Rows' worth of the overall mean that is mixed into each level's."""


def code_levels(column: Floats, count: int, target: Floats) -> tuple[Bytes, Bytes]:
    """A code for each of `count` levels, to predict with, and one for each row, to train on.

    Rare levels are pooled with others of a like mean. Their rows are pooled by the mean without their own
    fold: otherwise each would bring its target along, and serial numbers would beat any real feature.
    """
    level = column.astype(np.int64)
    cell = level * FOLDS + np.random.default_rng(FOLD_SEED).integers(0, FOLDS, len(level))
    fold_sums = np.bincount(cell, target - target.mean(), count * FOLDS).reshape(count, FOLDS)
    fold_rows = np.bincount(cell, minlength=count * FOLDS).reshape(count, FOLDS)
    sums, rows = fold_sums.sum(axis=1, keepdims=True), fold_rows.sum(axis=1, keepdims=True)
    # One column for each fold left out, and a last one for new rows.
    means = np.hstack([sums - fold_sums, sums]) / (np.hstack([rows - fold_rows, rows]) + PRIOR)

    largest = np.argsort(-rows[:, 0], kind="stable")[: MAX_CODES - POOLS]
    common = largest[rows[largest, 0] >= COMMON]
    fold_rows[common] = 0
    pools = _pool_means(means[:, :FOLDS], fold_rows)
    codes = _ranks(np.concatenate([pools, means[common, FOLDS]]))
    table = codes[np.searchsorted(pools[:-1] / 2 + pools[1:] / 2, means)]
    table[common] = codes[len(pools) :, None]
    return table[:, FOLDS], table[:, :FOLDS].ravel()[cell]


def recode_crowded(codes: NDArray[Any], matrix: Floats, levels: Ints, target: Floats) -> dict[int, Bytes]:
    """Pool the categories that have more levels than codes again, net of what other columns explain.

    That takes most of the noise out of a rare level's mean. Rewrites their rows of `codes`, of shape
    (columns, rows), and returns their new level codes.
    """
    recoded: dict[int, Bytes] = {}
    effects: dict[int, Floats] = {}
    rest = target - target.mean()
    for sweep, column in product(range(2), np.argsort(levels, kind="stable").tolist()):
        groups = codes[column].astype(np.int64)
        if not levels[column]:
            groups = groups * STEPS // (groups.max() + 1)
        if sweep:
            rest += effects[column][groups]
        if levels[column] > MAX_CODES:
            recoded[column], codes[column] = code_levels(matrix[:, column], levels[column], rest)
            groups = codes[column].astype(np.int64)
        effects[column] = np.bincount(groups, rest) / (np.bincount(groups) + PRIOR)
        rest -= effects[column][groups]
    return recoded


def order_by_mean(codes: Bytes, count: int, target: Floats) -> Bytes:
    """The rank of each of `count` codes by its mean target."""
    sums, rows = np.bincount(codes, target - target.mean(), count), np.bincount(codes, minlength=count)
    return _ranks(sums / (rows + PRIOR))


def _ranks(means: Floats) -> Bytes:
    return np.argsort(np.argsort(means, kind="stable")).astype(np.uint8)


def _pool_means(means: Floats, rows: Ints) -> Floats:
    """Evenly spaced quantiles of the rare rows' means; or the overall mean if such rows are few."""
    pools = min(POOLS, rows.sum() // POOL_ROWS)
    if pools <= 1:
        return np.zeros(1)
    shares = (np.arange(pools) + 0.5) / pools
    return np.unique(np.quantile(means.ravel(), shares, weights=rows.ravel(), method="inverted_cdf"))


@kernel
def apply_codes(columns: Floats, levels: Ints, level_codes: Bytes) -> None:
    """Replace levels by codes in `columns`, of shape (columns, rows). A stray number is the last level."""
    first = 0
    for column in range(len(levels)):
        count, values = levels[column], columns[column]
        for row in range(len(values) if count else 0):
            level = int(values[row]) if 0 <= values[row] < count else count - 1
            values[row] = level_codes[first + level]
        first += count
