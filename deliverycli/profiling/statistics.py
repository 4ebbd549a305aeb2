"""What kind of column one is, and how closely it goes with another."""

from functools import lru_cache

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data import rows as data_rows
from deliverycli.stats import centred_ranks, standardised

FEWEST_ROWS = 100  # with fewer, chance alone makes leaks and groups
SAMPLE_ROWS = 6_000  # enough to give a correlation to 0.015, and few enough for a forest to be quick
STANDARD_ERRORS = 3.5  # chance goes so far about once in 4,000 tries, and every column is tried
NEARLY_ALL = 0.9  # a share that leaves room for missing values and slips

_EVEN = 0.985  # between the 0.977 of normal values and the 1 of uniform ones
_TUKEY = 0.135  # the power at which his lambda distribution is nearest to the normal


@lru_cache(maxsize=16)
def sample_of(rows: int, most: int = SAMPLE_ROWS) -> Ints:
    """The positions of a seeded sample, the same for every column. Callers must not change them."""
    return data_rows.sample_of(rows, most)


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind == "f"


def is_date(column: pd.Series) -> bool:
    return column.dtype.kind == "M"


def is_time_of_day(column: pd.Series) -> bool:
    """Whether it holds times without a date, which are all read onto one day, long past."""
    if not is_date(column) or not column.count():
        return False
    return bool(column.min().date() == column.max().date() and column.max().year <= 1970)


def is_text(column: pd.Series) -> bool:
    return not is_number(column) and not is_date(column)


def is_whole(values: Floats) -> bool:
    return not np.any(values - np.floor(values) > 0)


def has_one_value(column: pd.Series) -> bool:
    """Whether every row has the same value, and it is not missing."""
    values = column.array
    return bool(values[0] == values[-1]) and bool(np.all(values == values[0]))


def can_be_a_label(column: pd.Series) -> bool:
    """Whether it is text or whole numbers."""
    return is_whole(column.to_numpy()) if is_number(column) else not is_date(column)


def is_row_number(column: pd.Series, rows: int) -> bool:
    """Whether it could number the `rows` of its file: whole, distinct, and using half of its range."""
    if not is_number(column) or not is_whole(column.to_numpy()[sample := sample_of(len(column))]):
        return False
    return bool(len(column) - 1 <= column.max() - column.min() < 2 * rows) and column.iloc[sample].is_unique


def is_sorted(values: Floats) -> bool:
    """Whether nearly all of its changes go one way. It may start again, as each series of a panel does."""
    steps = np.sign(np.diff(present(values)))
    return bool(max(np.sum(steps > 0), np.sum(steps < 0)) >= NEARLY_ALL * np.count_nonzero(steps))


def codes_of(column: pd.Series) -> Ints:
    """One number from 0 up for each distinct value, and -1 for a missing one."""
    return pd.factorize(column)[0].astype(np.int64, copy=False)


def present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def is_constant_within(codes: Ints, groups: Ints) -> bool:
    """Whether `codes` is the same throughout each group. Both are as `codes_of` gives them."""
    of_group = np.zeros(groups.max() + 2, np.int64)
    of_group[groups] = codes
    return np.array_equal(of_group[groups], codes)


def rank_scores(values: Floats) -> Floats:
    """Ranks with mean 0 and standard deviation 1."""
    return standardised(centred_ranks(values))


def rank_shares(values: Floats) -> Floats:
    """Each value's rank as a share from 0 to 1. A missing value takes the middle."""
    shares, known = np.full(len(values), 0.5), ~np.isnan(values)
    shares[known] += centred_ranks(values[known]) / (np.count_nonzero(known) or 1)
    return shares


def normal_scores(values: Floats) -> Floats:
    """Ranks, spread out as a standard normal's values are, by Tukey's lambda approximation."""
    shares = rank_shares(values)
    return standardised(shares**_TUKEY - (1 - shares) ** _TUKEY)


def correlation(first: Floats, second: Floats) -> float:
    """Pearson's correlation; 0 where it is undefined."""
    return float(np.mean(standardised(first) * standardised(second))) if len(first) else 0.0


def rank_correlation(first: Floats, second: Floats) -> float:
    """Spearman's correlation on the rows that have both; 0 where it is undefined."""
    both = ~np.isnan(first) & ~np.isnan(second)
    return correlation(centred_ranks(first[both]), centred_ranks(second[both])) if both.any() else 0.0


def is_evenly_spread(values: Floats) -> bool:
    """Whether the values rise in a straight line with their ranks, more closely than a normal's do."""
    return correlation(present(values), centred_ranks(present(values))) > _EVEN


def level_means(codes: Ints, values: Floats, shrinkage: float = 0) -> Floats:
    """For each row, the mean of its level, as if that had `shrinkage` more rows of 0."""
    return np.asarray(
        np.bincount(codes + 1, values)[codes + 1] / (np.bincount(codes + 1)[codes + 1] + shrinkage)
    )


def share_explained(codes: Ints, values: Floats) -> float:
    """The adjusted R² of the levels' means, which chance leaves at 0 however many levels there are."""
    codes, values = codes[codes >= 0], values[codes >= 0]
    freedom = len(codes) - np.count_nonzero(np.bincount(codes))
    if freedom < np.sqrt(FEWEST_ROWS) or not (values := standardised(values)).any():
        return 0.0
    return 1 - float(np.sum((values - level_means(codes, values)) ** 2) / freedom / values.var(ddof=1))


def linear_spline(shares: Floats, pieces: int) -> Floats:
    """The hat functions of a line in `pieces` equal pieces from 0 to 1, of shape (rows, pieces + 1)."""
    return np.maximum(0, 1 - np.abs(shares[:, None] * pieces - np.arange(pieces + 1)))
