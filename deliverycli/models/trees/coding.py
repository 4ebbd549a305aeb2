"""Codes columns as small whole numbers, once for all the trees that are grown on them.

`code_columns` is the way in. The binning of numbers follows it, and then the target encoding of categories.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.errors import CandidateError
from deliverycli.kernels.compiling import kernel
from deliverycli.models.trees.vectors import LANES, count_below
from deliverycli.threads import in_threads

Bytes = NDArray[np.uint8]
CodeArray = NDArray[Any]

MAX_BINS = 256  # of a number, so that a bin fits a byte
MAX_CODES = 256  # of a category, likewise
MAX_COLUMNS = 65_535  # a node holds its column in 16 bits
SKETCH = 8192
"""Distinct values among which edges are chosen; more are thinned to about this many."""
POOLS = 32
"""Codes that the rare levels share."""
POOL_ROWS = 20
"""Fewest rows that are worth a pool."""
COMMON = 5
"""Rows from which a level can have a code of its own."""
STEPS = 16
"""Steps in the function that stands for a numeric column's effect."""
FOLDS = 5  # of the out-of-fold target encoding
FOLD_SEED = 0x5EED_F01D  # Unlike any that a simulated table is likely to have been drawn with.
PRIOR = 5
"""Rows' worth of the overall mean that is mixed into each level's."""
_TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Coding:
    """What turns a row into the numbers that trees compare with their cuts."""

    levels: Ints
    """For each column, its number of levels, or 0 if it is numeric."""
    level_codes: Bytes
    """The code of every level, column after column."""
    edges: Floats | None
    """(columns, MAX_BINS), padded with infinity; a value on an edge is in the bin below. None if exact."""

    def apply(self, matrix: Floats) -> CodeArray:
        """Bins, or exact values, of shape (columns, rows)."""
        columns = np.array(matrix.T, np.float64, order="C")
        if len(self.level_codes):
            apply_codes(columns, self.levels, self.level_codes)
        if self.edges is None:
            return columns
        codes = np.empty(columns.shape, np.uint8)
        find_bins(columns, self.edges, codes)
        return codes


class CodedRows(NamedTuple):
    """Training rows as the grower reads them: a byte for each bin or rank, or four if ranks are many."""

    by_row: CodeArray
    by_column: CodeArray
    starts: NDArray[np.uint32]
    """Where each column's codes begin in `places` and in a histogram, and where the last one's end."""
    places: Floats
    """What each code stands for in a cut: a bin for itself, a rank for its value."""
    is_category: Bools


@dataclass(frozen=True)
class Coded:
    """Training rows in codes, with the coding that gave them."""

    coding: Coding
    rows: CodedRows

    def comparable(self) -> CodeArray:
        """The training rows in the form that `Coding.apply` gives."""
        if self.coding.edges is None:
            return self.rows.places[self.rows.by_column + self.rows.starts[:-1, None]]
        return self.rows.by_column

    def reordered(self, target: Floats, known: Bools) -> "Coded":
        """A copy with each category's codes ordered by the `known` targets alone, so that none leaks."""
        levels, rows = self.coding.levels, self.rows
        if not levels.any():
            return self
        codes, level_codes = rows.by_column.copy(), np.split(self.coding.level_codes, np.cumsum(levels))
        for column in np.flatnonzero(levels):
            count = rows.starts[column + 1] - rows.starts[column]
            order = order_by_mean(codes[column][known], count, target[known])
            codes[column], level_codes[column] = order[codes[column]], order[level_codes[column]]
        return Coded(
            replace(self.coding, level_codes=np.concatenate(level_codes)),
            rows._replace(by_row=np.ascontiguousarray(codes.T), by_column=codes),
        )


def code_columns(
    matrix: Floats, levels: Ints, target: Floats, bins: int | Literal["exact"], jobs: int
) -> Coded:
    """Code `matrix`, of shape (rows, columns). A column with at most `bins` values loses nothing."""
    rows, columns = matrix.shape
    if not 0 < columns <= MAX_COLUMNS:
        raise CandidateError(
            f"Trees take 1 to {MAX_COLUMNS:,} model columns, and there are {columns:,}.",
            "Change which columns have the role `feature`.",
        )
    codes = np.empty((columns, rows), np.uint32 if bins == "exact" else np.uint8)
    edges = np.full((columns, MAX_BINS), np.inf)
    level_codes = dict.fromkeys(range(columns), np.empty(0, np.uint8))
    places: dict[int, Floats] = {}

    def code(column: int) -> None:
        values = np.require(matrix[:, column], np.float64, ["C", "W"])
        if levels[column]:
            level_codes[column], codes[column] = code_levels(values, levels[column], target)
        elif bins == "exact":
            places[column], codes[column] = np.unique(values, return_inverse=True)
        else:
            found = _find_edges(values, bins)
            edges[column, : len(found)], places[column] = found, np.arange(len(found) + 1.0)
            find_bins(values[None], edges[column][None], codes[column][None])

    in_threads(code, range(columns), jobs if rows > SKETCH else 1)
    if levels.max() > MAX_CODES:
        level_codes |= recode_crowded(codes, matrix, levels, target)
    for column in np.flatnonzero(levels).tolist():
        highest = int(max(level_codes[column].max(), codes[column].max()))
        edges[column, :highest], places[column] = np.arange(highest) + 0.5, np.arange(highest + 1.0)

    in_order = [places[column] for column in range(columns)]
    if max(map(len, in_order)) <= MAX_BINS:
        codes = codes.astype(np.uint8, copy=False)
    starts = np.cumsum([0, *map(len, in_order)], dtype=np.uint32)
    all_level_codes = np.concatenate(list(level_codes.values()))
    return Coded(
        Coding(np.array(levels, np.int64), all_level_codes, None if bins == "exact" else edges),
        CodedRows(np.ascontiguousarray(codes.T), codes, starts, np.concatenate(in_order), levels > 0),
    )


def _find_edges(values: Floats, bins: int) -> Floats:
    """At most `bins - 1` increasing edges, each midway between two neighbouring values."""
    ordered = np.sort(values)
    steps = np.flatnonzero(ordered[1:] != ordered[:-1])
    if len(steps) >= bins:
        steps = np.ascontiguousarray(steps[:: max(1, len(steps) // SKETCH)])
        steps = steps[_choose_steps(ordered, steps, bins)]
    below, above = ordered[steps], ordered[steps + 1]
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)


def _choose_steps(ordered: Floats, steps: Ints, bins: int) -> Ints:
    """Which of the `steps`, the places where `ordered` rises, become the edges of bins.

    Quantiles alone would put a long tail in one bin, so half of the edges follow the root of rows times
    width, which is the spacing that loses least of a value.
    """
    rows, loss, chosen = np.empty(len(steps)), np.empty(len(steps)), np.empty(bins - 1, np.int64)
    measure_steps(ordered, steps, rows, loss)
    shares = _capped(_capped(rows, bins) + _capped(loss, bins), bins)
    return chosen[: choose_evenly(shares, chosen)]


def _capped(weights: Floats, bins: int) -> Floats:
    """Scale `weights` to sum to 1 with none above `1 / bins`, as one value can use only one bin."""
    cap_weights(weights, np.sort(weights), bins)
    weights /= weights.sum()
    return weights


@kernel
def measure_steps(ordered: Floats, steps: Ints, rows: Floats, loss: Floats) -> None:
    """Fill in each step's `rows` since the step before, and its `loss`: the root of rows times width."""
    last = -1
    for turn in range(len(steps)):
        step = steps[turn]
        rows[turn], loss[turn] = step - last, ordered[step + 1] / 2 - ordered[last + 1] / 2
        last = step
    for turn in range(len(steps)):
        loss[turn] = np.sqrt(rows[turn]) * np.sqrt(loss[turn])


@kernel
def cap_weights(weights: Floats, rising: Floats, bins: int) -> None:
    """Clip `weights`, sorted in `rising`, to what one bin can hold, and divide them by that cap."""
    cap, rest, sharing = np.inf, 0.0, len(rising) - bins + 1
    for turn in range(sharing):
        rest += rising[turn]
    for turn in range(bins - 1):
        rest += rising[sharing + turn]
        cap = min(cap, rest / (turn + 2))
    cap = max(cap, _TINY)
    for turn in range(len(weights)):
        weights[turn] = min(weights[turn], cap) / cap


@kernel
def choose_evenly(shares: Floats, chosen: Ints) -> int:
    """List where the running sum of `shares` passes evenly spaced points, once each. Returns how many."""
    running, count, passed, mark = 0.0, 0, 0, 0.5 / len(chosen)
    for turn in range(len(shares)):
        running += shares[turn]
        if running >= mark and passed < len(chosen):
            chosen[count] = turn
            count += 1
            while running >= mark:
                passed += 1
                mark = (passed + 0.5) / len(chosen)
    return count


@kernel
def find_bins(columns: Floats, edges: Floats, codes: CodeArray) -> None:
    """Fill `codes` with each value's bin, the number of edges below it, by a search in two levels."""
    for column in range(len(columns)):
        values, limits, found = columns[column], edges[column], codes[column]
        for row in range(len(values)):
            groups = 0
            for group in range(1, MAX_BINS // LANES):
                groups += limits[LANES * group - 1] < values[row]
            found[row] = LANES * groups
        for row in range(len(values)):
            found[row] += count_below(limits, found[row], values[row])


def code_levels(column: Floats, count: int, target: Floats) -> tuple[Bytes, Bytes]:
    """Target-encode a category: a code for each of `count` levels, to predict with, and for each row.

    Rare levels are pooled with others of a like mean. Their rows are pooled by the out-of-fold mean:
    otherwise each would bring its target along, and serial numbers would beat any real feature.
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
    """Code the categories with more levels than codes again, on partial residuals from backfitting.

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
