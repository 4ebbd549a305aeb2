"""Finds features that were taken from a series' targets, the row's own or later ones among them."""

from collections.abc import Iterator
from itertools import chain, combinations

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.ordering import ordered_by
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    codes_of,
    is_date,
    is_row_number,
    present,
    standardised,
)
from deliverycli.wording import listing

_MOST_ROWS, _MOST_ORDERS = 3_000, 6  # bound the time, which is then linear in the features
_SCANNED = 200_000  # the earliest rows, which hold enough of each of thousands of series
_REACH = 28  # rows ahead and back: a day of hours, or four weeks of days
_ROWS_PER_TERM = 10
_REBUILT, _BY_THEM = 0.01, 0.25  # left unexplained: of the variance, and of what fewer of the targets leave
_EXACT = 1e-4  # of the variance: what earlier rows give as closely as this owes nothing to later ones
_OFTEN_EQUAL = 0.3  # of rows; under a random split, only some of a row's successors are there to compare
_NEARLY_ALL = 0.95  # of rows; leaves room for slips
_FEWEST_SERIES = 30  # whose first rows may all agree by chance
_FEWEST_VALUES = 20  # what comes from a target has many, and a flag for December has two


def windows_of_targets(
    frame: pd.DataFrame,
    target: str,
    numbers: list[str],
    labels: list[str],
    time: str | None,
    positions: Ints | None,
) -> Iterator[tuple[str, str]]:
    """Each of the `numbers` that is one, with words that complete its name. `labels` may name a series."""
    clock = time or _clock(frame)
    if (times := numbers_of(frame[clock]) if clock else positions) is None:
        return
    earliest = ordered_by(times := times.astype(np.float64))[: min(len(present(times)), _SCANNED)]
    frame = frame.iloc[earliest]
    labels = [name for name in labels if name != clock]
    if not clock:  # The file may merely be sorted, and a few common values then agree with those nearby.
        distinct = frame[[target, *numbers]].iloc[:_MOST_ROWS].nunique()
        numbers = [name for name in numbers if distinct[name] >= max(_FEWEST_VALUES, distinct[target] / 2)]
    if not numbers:
        return
    for label in labels:
        for name in _to_date(frame.iloc[:_MOST_ROWS], target, numbers, label):
            yield name, f"sums up the {target} of each {label} to date, the row's own included"
    for names, series in _series(frame, times[earliest], labels):
        rows = np.argsort(series, kind="stable")[:_MOST_ROWS]
        sizes = np.bincount(series[rows])
        reach = int(min(_REACH, np.median(sizes[series[rows]]) // 3, len(rows) // (4 * _ROWS_PER_TERM)))
        if reach < 1:
            continue
        windows = np.lib.stride_tricks.sliding_window_view(rows, 2 * reach + 1)
        windows = windows[series[windows[:, 0]] == series[windows[:, -1]]]
        targets, values = frame[target].to_numpy()[windows], frame[numbers].iloc[windows[:, reach]].to_numpy()
        same = f" of the same {listing(names)}" if names else ""
        later, own = _picked(values, targets) | _summed(values, targets)
        yield from (
            (numbers[place], f"holds the {target} of later rows{same}") for place in np.flatnonzero(later)
        )
        for place in np.flatnonzero(own) if clock else ():
            yield numbers[place], f"holds the row's own {target} with those of earlier rows{same}"


def _clock(frame: pd.DataFrame) -> str | None:
    """What may order the rows though the split ignores it: a date, or else a row number."""
    dates = (name for name in frame.columns if is_date(frame[name]))
    numberings = (name for name in frame.columns if is_row_number(frame[name], 2 * len(frame)))
    return next(chain(dates, numberings), None)


def _to_date(frame: pd.DataFrame, target: str, numbers: list[str], label: str) -> list[str]:
    """Any mean, sum or extreme so far starts as the first row's target, and then parts from the target."""
    is_first, observed = ~frame[label].duplicated().to_numpy(), frame[target].to_numpy()
    if len(np.unique(observed[is_first])) < _FEWEST_SERIES or is_first.all():
        return []
    equal = frame[numbers].to_numpy() == observed[:, None]
    found = (equal[is_first].mean(axis=0) >= _NEARLY_ALL) & (equal[~is_first].mean(axis=0) < 0.5)
    return [numbers[place] for place in np.flatnonzero(found)]


def _series(frame: pd.DataFrame, times: Floats, labels: list[str]) -> Iterator[tuple[tuple[str, ...], Ints]]:
    """Ways to part the rows into series that have one row at a time: by no column, by one, or else by two."""
    first = frame.iloc[:_MOST_ROWS]
    coded = {name: codes_of(first[name]) for name in labels}
    moments = codes_of(pd.Series(times[:_MOST_ROWS]))

    def is_one_at_a_time(names: tuple[str, ...]) -> bool:
        keys = _combinations([moments, *(coded[name] for name in names)], len(first))
        return bool(keys.max() >= _NEARLY_ALL * len(first))

    ways = list(filter(is_one_at_a_time, [(), *combinations(labels, 1)]))
    for names in (ways or list(filter(is_one_at_a_time, combinations(labels, 2))))[:_MOST_ORDERS]:
        yield names, _combinations([codes_of(frame[name]) for name in names], len(frame))


def _combinations(columns: list[Ints], rows: int) -> Ints:
    """One code for each combination of the columns' codes."""
    keys = np.zeros(rows, np.int64)
    for codes in columns:
        keys = keys * (rows + 1) + codes + 1
    return pd.factorize(keys)[0].astype(np.int64, copy=False)


def _picked(values: Floats, targets: Floats) -> Bools:
    """For each column, whether it is a later target; and whether it is a recent one, at times the row's own.

    `targets` has the row's own in its middle column. Only changes count, since flat stretches agree.
    """
    reach = targets.shape[1] // 2
    found, own = np.zeros((2, values.shape[1]), bool), targets[:, reach]
    is_new = (targets[:, :reach] != own[:, None]).all(axis=1)
    for place in np.flatnonzero(np.isin(values, own).mean(axis=0) >= _OFTEN_EQUAL / 2):
        column, filled = values[:, place], ~np.isnan(values[:, place])
        changes, equal = (targets != own[:, None]) & filled[:, None], targets == column[:, None]
        shares = (changes & equal).sum(axis=0) / np.maximum(changes.sum(axis=0), FEWEST_ROWS // 2)
        found[0, place] = shares[reach + 1 :].max() >= shares[:reach].max() + _OFTEN_EQUAL
        is_own, is_earlier = equal[filled & is_new, reach], equal[filled & is_new, :reach].any(axis=1)
        if min(is_own.sum(), is_earlier.sum()) >= max(_FEWEST_SERIES, len(column) / _ROWS_PER_TERM):
            found[1, place] = np.mean(is_own | is_earlier) >= _NEARLY_ALL
    return found


def _summed(values: Floats, targets: Floats) -> Bools:
    """For each column, whether it is a weighted sum with later targets; and whether with the row's own."""
    reach = targets.shape[1] // 2
    found, gaps = np.zeros((2, values.shape[1]), bool), np.isnan(values)
    # One fit serves all the columns that have their gaps in the same rows.
    patterns = pd.factorize(np.array([column.tobytes() for column in gaps.T], object))[0]
    for pattern in np.unique(patterns):
        alike = patterns == pattern
        rows = ~gaps[:, alike.argmax()]
        if np.count_nonzero(rows) < max(FEWEST_ROWS // 2, 2 * targets.shape[1]):
            continue
        table, terms = standardised(values[rows][:, alike]), standardised(targets[rows])
        with np.errstate(all="ignore"):
            growth = np.nan_to_num(targets[rows, reach] / targets[rows, reach - 1], nan=0, posinf=0, neginf=0)
        terms = np.column_stack([standardised(growth), terms])
        parts = (terms, terms[:, : reach + 2], terms[:, 1 : reach + 1], terms[:, reach + 1, None])
        by_all, to_date, by_past, by_own = (_left_by(part, table) for part in parts)
        found[0, alike] = (by_all <= np.minimum(_REBUILT, _BY_THEM * to_date)) & (to_date > _EXACT)
        # What the row's own target explains alone may well be its cause.
        fewer = np.minimum(by_past, by_own)
        found[1, alike] = (to_date <= np.minimum(_REBUILT, _BY_THEM * fewer)) & (fewer > _EXACT)
    for place in np.flatnonzero(found.any(axis=0)):
        found[:, place] &= len(np.unique(present(values[:, place]))) >= _FEWEST_VALUES
    return found


def _left_by(terms: Floats, table: Floats) -> Floats:
    """Each standardised column's variance about its fit, adjusted for the number of terms."""
    slopes = np.linalg.lstsq(terms.T @ terms, terms.T @ table)[0]
    return np.asarray(np.sum((table - terms @ slopes) ** 2, axis=0) / (len(terms) - terms.shape[1] - 1))
