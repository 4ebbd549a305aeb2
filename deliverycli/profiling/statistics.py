"""The small measurements that several checks share."""

from contextlib import AbstractContextManager
from functools import lru_cache

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from deliverycli.arrays import Floats, Ints

SAMPLE_ROWS = 10_000


def single_threaded() -> AbstractContextManager[object]:
    """The matrices here are small, so threads would only cost time and change the last bits."""
    limit: AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limit


@lru_cache(maxsize=16)
def sample_of(rows: int, most: int = SAMPLE_ROWS) -> Ints:
    """Positions of up to `most` rows, in order, and the same every time. Callers must not change them."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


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


def has_one_value(column: pd.Series) -> bool:
    """Whether every row has the same value, which is no gap."""
    values = column.array
    return bool(values[0] == values[-1]) and bool(np.all(values == values[0]))


def can_be_a_label(column: pd.Series) -> bool:
    """Whether it is text or whole numbers."""
    return is_whole(column.to_numpy()) if is_number(column) else not is_date(column)


def codes_of(column: pd.Series) -> Ints:
    """One number from 0 up for each distinct value, and -1 for a gap."""
    return pd.factorize(column)[0].astype(np.int64, copy=False)


def numbers_of(column: pd.Series) -> Floats:
    """A number as it is, a date in seconds and text as codes, with NaN for a gap."""
    if is_number(column):
        return column.to_numpy()
    if is_date(column):
        return np.asarray((column.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    codes = codes_of(column)
    return np.where(codes < 0, np.nan, codes)


def present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def ranks(values: Floats) -> Floats:
    """Ranks from 1, with ties sharing their mean."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places])


def standardised(values: Floats) -> Floats:
    """Each column with mean 0 and standard deviation 1; a constant one is all 0."""
    largest = np.abs(values).max(axis=0)
    scaled = values / np.where(largest > 0, largest, 1)  # so that no square overflows
    spread = scaled.std(axis=0)
    return np.asarray((scaled - scaled.mean(axis=0)) / np.where(spread > 1e-13, spread, np.inf))


def rank_correlation(first: Floats, second: Floats) -> float:
    """Spearman's correlation on the rows that have both; 0 where it is undefined."""
    both = ~np.isnan(first) & ~np.isnan(second)
    if not both.any():
        return 0.0
    return float(np.mean(standardised(ranks(first[both])) * standardised(ranks(second[both]))))


def share_explained(codes: Ints, values: Floats) -> float:
    """The share of variance between levels, adjusted so that chance gives 0 however many levels there are."""
    codes, values = codes[codes >= 0], values[codes >= 0]
    counts = np.bincount(codes)
    freedom = len(codes) - np.count_nonzero(counts)
    if freedom < 10 or not (values := standardised(values)).any():
        return 0.0
    means = np.bincount(codes, values) / np.maximum(counts, 1)
    return 1 - float(np.sum((values - means[codes]) ** 2) / freedom / values.var(ddof=1))
