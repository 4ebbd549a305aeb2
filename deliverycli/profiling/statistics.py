"""What kind of column one is, and how closely it goes with another."""

from contextlib import AbstractContextManager
from functools import lru_cache

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from deliverycli.arrays import Floats, Ints
from deliverycli.data import rows as data_rows
from deliverycli.evaluation.metrics import centred_ranks

FEWEST_ROWS = 100  # with fewer, chance alone makes leaks and groups
SAMPLE_ROWS = 10_000  # enough to give a correlation to 0.01

_TUKEY = 0.135  # the power at which his lambda distribution is nearest to the normal
_FEWEST_REPEATS = 10  # to estimate the variance within levels from
_FEWEST_VALUES = 50  # fewer may be the steps of a scale
_MOST_BANDS, _VALUES_IN_A_BAND = 8, 4  # enough to follow a curve, and too few to follow groups


def single_threaded() -> AbstractContextManager[object]:
    """The matrices here are small, so threads would only cost time and change the last bits."""
    limit: AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limit


@lru_cache(maxsize=16)
def sample_of(rows: int, most: int = SAMPLE_ROWS) -> Ints:
    """The same positions for every column, drawn once. Callers must not change them."""
    return data_rows.sample_of(rows, most)


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind == "f"


def is_date(column: pd.Series) -> bool:
    return column.dtype.kind == "M"


def is_time_of_day(column: pd.Series) -> bool:
    """Times without a date are all read onto one day, long past."""
    if not is_date(column) or not column.count():
        return False
    return bool(column.min().date() == column.max().date() and column.max().year <= 1970)


def is_text(column: pd.Series) -> bool:
    return not is_number(column) and not is_date(column)


def is_whole(values: Floats) -> bool:
    return not np.any(values - np.floor(values) > 0)


def is_continuous(column: pd.Series) -> bool:
    """Whether it is a number without gaps, whose values seldom repeat."""
    if not is_number(column) or np.isnan(values := column.to_numpy()).any():
        return False
    return len(np.unique(values)) > max(len(values) / 4, _FEWEST_VALUES)


def has_one_value(column: pd.Series) -> bool:
    """Whether every row has the same value, which is no gap."""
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


def codes_of(column: pd.Series) -> Ints:
    """One number from 0 up for each distinct value, and -1 for a gap."""
    return pd.factorize(column)[0].astype(np.int64, copy=False)


def present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def complete_numbers(frame: pd.DataFrame) -> list[Floats]:
    """The columns that are numbers without a gap."""
    return [column.to_numpy() for _, column in frame.items() if is_number(column) and not column.hasnans]


def evenness(codes: Ints) -> float:
    """1 if every value has as many rows as any other, and near 0 if a few values have most of them."""
    sizes = np.bincount(codes[codes >= 0])
    return float(sizes.sum() ** 2 / (sizes @ sizes) / len(sizes))


def follows(codes: Ints, groups: Ints) -> bool:
    """Whether `codes` is the same throughout each group. Both are as `codes_of` gives them."""
    of_group = np.zeros(groups.max() + 2, np.int64)
    of_group[groups] = codes
    return np.array_equal(of_group[groups], codes)


def standardised(values: Floats) -> Floats:
    """Each column with mean 0 and standard deviation 1; a constant one is all 0."""
    largest = np.abs(values).max(axis=0)
    scaled = values / np.where(largest > 0, largest, 1)  # so that no square overflows
    spread = scaled.std(axis=0)
    return np.asarray((scaled - scaled.mean(axis=0)) / np.where(spread > 1e-13, spread, np.inf))


def rank_scores(values: Floats) -> Floats:
    """Ranks with mean 0 and standard deviation 1."""
    return standardised(centred_ranks(values))


def normal_scores(values: Floats) -> Floats:
    """Ranks, spread out much as a standard normal's values are. A gap takes the middle."""
    shares = np.nan_to_num((pd.Series(values).rank().to_numpy() - 0.5) / len(present(values)), nan=0.5)
    return standardised(shares**_TUKEY - (1 - shares) ** _TUKEY)


def rank_correlation(first: Floats, second: Floats) -> float:
    """Spearman's correlation on the rows that have both; 0 where it is undefined."""
    both = ~np.isnan(first) & ~np.isnan(second)
    if not both.any():
        return 0.0
    return float(np.mean(rank_scores(first[both]) * rank_scores(second[both])))


def share_explained(codes: Ints, values: Floats) -> float:
    """The share of variance between levels, adjusted so that chance gives 0 however many levels there are."""
    codes, values = codes[codes >= 0], values[codes >= 0]
    counts = np.bincount(codes)
    freedom = len(codes) - np.count_nonzero(counts)
    if freedom < _FEWEST_REPEATS or not (values := standardised(values)).any():
        return 0.0
    means = np.bincount(codes, values) / np.maximum(counts, 1)
    return 1 - float(np.sum((values - means[codes]) ** 2) / freedom / values.var(ddof=1))


def share_of_trend(column: pd.Series, values: Floats) -> float:
    """The share of variance that a few bands of a number explain; 0 for text."""
    if not is_number(column):
        return 0.0
    bands = np.clip(column.nunique() // _VALUES_IN_A_BAND, 2, _MOST_BANDS)
    return share_explained(codes_of((column.rank() - 1) * bands // column.count()), values)
