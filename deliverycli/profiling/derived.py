"""Finds features that were worked out from the targets of many rows: a category's, or later ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, combinations

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.echoes import echoes
from deliverycli.profiling.relations import STRONG, are_free
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    can_be_a_label,
    codes_of,
    is_date,
    is_number,
    is_row_number,
    present,
    sample_of,
    standardised,
)
from deliverycli.wording import listing

_MOST_ROWS, _MOST_LABELS, _MOST_ORDERS = 3_000, 20, 6  # bound the time, which is then linear in the features
_ROUNDING = 1e-9  # of a value: a spread that is as good as none

_FEWEST_IN_A_LEVEL, _SURE_LEVEL = 4, 30  # distinct targets: a line fits fewer by chance, and more never
_UNEXPLAINED, _UNEXPLAINED_IN_PART = 0.01, 0.001  # of a level's variance: in most levels, or in only some
_SOME_ROWS = 0.1  # a leak in fewer hardly moves the score
_FALLING = -0.7  # a correlation; that of a mean of the other rows is -1 but for rounding
_MOVES = 2  # times as far as such a mean should, since rounding adds to it
_SMALL_LEVEL = 10  # rows; a mean of more holds too little of each to flatter
_STANDARD_ERRORS = 4  # a chance of about one in 30,000, since every feature is tried

_ROWS_FOR_A_LINE, _LINES = 300, 24  # enough that some pair has both its rows on the line
_ON_THE_LINE, _BESIDE = 0.01, 10  # of the target's interquartile range, and times that
_FILLED = 0.4  # of the rows; in fewer, one common rate or discount may be the cause

_REACH = 28  # rows ahead and back: a day of hours, or four weeks of days
_ROWS_PER_TERM = 10
_REBUILT, _BY_LATER_ROWS = 0.005, 0.25  # left unexplained: of the variance, and of what earlier rows leave
_EXACT = 1e-4  # of the variance: what earlier rows give as closely as this owes nothing to later ones
_OFTEN_EQUAL = 0.3  # of rows; under a random split, only some of a row's successors are there to compare
_NEARLY_UNIQUE = 0.95  # of rows, that are alone at their time in their series


@dataclass(frozen=True)
class Derived:
    column: str
    evidence: str  # completes "COLUMN ..."
    may_be_known: bool = False  # as an early reading of the outcome is


def derived_features(frame: pd.DataFrame, target: str, inputs: list[str], time: str | None) -> list[Derived]:
    """The `inputs` that give the target away. Any column of `frame` may be a category or a series."""
    numbers = [name for name in inputs if is_number(frame[name])]
    if len(frame) < FEWEST_ROWS or not numbers:
        return []
    sample = frame.iloc[sample_of(len(frame))]
    labels = _labels(sample.drop(columns=target))
    is_no_cause = cache(lambda name: not are_free(sample[inputs], [name]))
    found = list(_own_means(sample, target, numbers))
    found += [derived for derived in _filled_in(sample, target, numbers) if is_no_cause(derived.column)]
    for label in labels:
        others = [name for name in numbers if name != label]
        found += _within(sample, target, others, label, is_no_cause if label in inputs else None, time)
    if clock := time or _clock(frame):
        found += _later_targets(frame, target, numbers, clock, labels)
    evidence = (
        f"is {target} with some noise, as an effect of it is: beside {target}, no other input bears on it"
    )
    found += [
        Derived(name, evidence, may_be_known=True)
        for name in echoes(sample[inputs], sample[target].to_numpy())
    ]
    first = {derived.column: derived for derived in reversed(found)}
    return [first[name] for name in numbers if name in first]


def _clock(frame: pd.DataFrame) -> str | None:
    """What may order the rows though the split ignores it: a date, or else a row number."""
    dates = (name for name in frame.columns if is_date(frame[name]))
    numberings = (name for name in frame.columns if is_row_number(frame[name], 2 * len(frame)))
    return next(chain(dates, numberings), None)


def _labels(frame: pd.DataFrame) -> list[str]:
    """The columns whose values repeat, as a category's do: text, then numbers, each with the finest first."""
    levels = {name: frame[name].nunique() for name in frame.columns if can_be_a_label(frame[name])}
    names = [name for name in levels if 2 <= levels[name] <= len(frame) / 2]
    ranks = {name: (is_number(frame[name]), -levels[name]) for name in names}
    return sorted(ranks, key=ranks.__getitem__)[:_MOST_LABELS]


def _own_means(frame: pd.DataFrame, target: str, numbers: list[str]) -> Iterator[Derived]:
    """Means of the target over a few rows, the row itself among them.

    Nothing known beforehand can lie nearer to the mean of n rows than chance allows: of their squared
    distances from it, that of their mean takes 1/n or more.
    """
    observed = frame[target].to_numpy()
    for name in numbers:
        values = frame[name].to_numpy()
        # What lies so near the target has about its mean, which spares the work for most columns.
        if not len(present(values)) or not observed.min() <= np.nanmedian(values) <= observed.max():
            continue
        codes = codes_of(frame[name])
        levels, misses = codes[codes >= 0], (observed - values)[codes >= 0]
        misses = misses / (np.abs(misses).max() or 1)
        sizes, sums, squares = (np.bincount(levels, weights) for weights in (None, misses, misses**2))
        small = (sizes > 1) & (sizes <= _SMALL_LEVEL) & (squares > 0)
        n, shares = sizes[small], sums[small] ** 2 / (sizes * squares)[small]
        spread = np.sqrt(np.sum(2 * (n - 1) / (n**2 * (n + 2))))
        if n.sum() >= _SOME_ROWS * len(frame) and np.sum(1 / n - shares) > _STANDARD_ERRORS * spread:
            yield Derived(name, f"is a mean of {target} over a few rows, the row's own among them")


def _filled_in(frame: pd.DataFrame, target: str, numbers: list[str]) -> Iterator[Derived]:
    """Features that lie on one straight line with the target in many rows, as an imputer leaves them.

    A line through pairs of rows finds it, however the other rows scatter.
    """
    rows = frame.drop_duplicates(target)
    if len(rows) < FEWEST_ROWS:
        return
    rows = rows.iloc[sample_of(len(rows), _ROWS_FOR_A_LINE)].sort_values(target)
    observed, values = rows[target].to_numpy()[:, None], rows[numbers].to_numpy()
    found = np.zeros(len(numbers), bool)
    with np.errstate(all="ignore"):
        margin = _ON_THE_LINE * np.ptp(np.quantile(observed, [0.25, 0.75]))
        for low in np.linspace(0, len(rows) // 2 - 1, _LINES, dtype=int):
            high = low + len(rows) // 2
            slope = (observed[high] - observed[low]) / (values[high] - values[low])
            misses = np.abs(observed[low] + slope * (values - values[low]) - observed)
            # A price often equals the one asked, and a reading the one before.
            on_it = np.mean((misses <= margin) & (values != observed), axis=0)
            # A very good feature has as many rows beside the line as on it.
            beside = np.mean((misses > margin) & (misses <= _BESIDE * margin), axis=0)
            found |= on_it - beside >= _FILLED
    for place in np.flatnonzero(found):
        yield Derived(numbers[place], f"follows {target} exactly in many rows, as if filled in from it")


def _within(
    frame: pd.DataFrame,
    target: str,
    numbers: list[str],
    label: str,
    may_leak: Callable[[str], bool] | None,
    time: str | None,
) -> Iterator[Derived]:
    """Features that follow the target in a straight line, or in strict order, in each level of `label`.

    Without `may_leak`, no model sees the label, and only a mean of the other rows counts.
    """
    codes, observed = codes_of(frame[label]), frame[target].to_numpy()
    # Whole levels, since a sample of rows would leave too few of each.
    rows = np.flatnonzero(codes >= 0)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    rows = rows[pd.Series(rows).groupby(codes[rows]).cumcount() < _MOST_ROWS // 10][:_MOST_ROWS]
    distinct = pd.Series(observed[rows]).groupby(codes[rows]).transform("nunique").to_numpy()
    rows, distinct = rows[distinct >= _FEWEST_IN_A_LEVEL], distinct[distinct >= _FEWEST_IN_A_LEVEL]
    if len(rows) < FEWEST_ROWS // 2:
        return
    starts = np.flatnonzero(np.diff(codes[rows], prepend=-1))
    weights = np.bincount(codes + 1)[codes[rows[starts]] + 1] / len(frame)
    values = frame[numbers].to_numpy()[rows]
    lines = _Lines(values, observed[rows, None], starts)
    tells = lines.rows >= _FEWEST_IN_A_LEVEL
    if time:
        # Whatever grows steadily follows a target that does.
        trends = _Lines(numbers_of(frame[time])[rows, None], observed[rows, None], starts)
        tells &= np.abs(trends.correlation) < STRONG
    misfit = np.where(tells, 1 - lines.correlation**2, 1)
    is_sure = tells & (distinct[starts, None] >= _SURE_LEVEL) & (lines.rows >= _SURE_LEVEL)
    mostly = np.average(misfit <= _UNEXPLAINED, axis=0, weights=weights) > 0.5
    is_exact = (misfit <= _UNEXPLAINED_IN_PART) | _in_order(values, observed[rows], codes[rows], starts)
    partly = weights @ (is_sure & is_exact) >= _SOME_ROWS
    # A mean of the other rows falls as the row's own target rises, and stays near the level's mean.
    falls = np.average((lines.correlation < _FALLING) & lines.share_a_mean, axis=0, weights=weights) > 0.5
    for place in np.flatnonzero(falls | mostly | partly):
        name = numbers[place]
        # What comes from the target has about as many values; a dose or a year has a few, in every level.
        if falls[place] or (
            may_leak and frame[name].nunique() >= frame[target].nunique() / 2 and may_leak(name)
        ):
            where = "each value" if mostly[place] or falls[place] else "some values"
            yield Derived(name, f"gives {target} away within {where} of {label}")


def _in_order(values: Floats, observed: Floats, codes: Ints, starts: Ints) -> Bools:
    """For each level and column, whether it only rises or only falls with the target, as a rank does."""
    order = np.lexsort((observed, codes))
    values, observed = values[order], observed[order]
    is_step = (np.diff(codes, append=-1) == 0) & (np.diff(observed, append=observed[-1]) > 0)
    following = np.roll(values, -1, axis=0)
    rises, falls = (
        np.add.reduceat(moves & is_step[:, None], starts, dtype=np.int64)
        for moves in (following > values, following < values)
    )
    return np.asarray((np.maximum(rises, falls) >= _SURE_LEVEL) & (np.minimum(rises, falls) == 0))


class _Lines:
    """How each column goes with the target in each level: arrays of shape (levels, columns)."""

    def __init__(self, values: Floats, observed: Floats, starts: Ints) -> None:
        filled, sizes = ~np.isnan(values), np.diff(starts, append=len(values))
        self.rows = np.add.reduceat(filled, starts, dtype=np.int64)

        def mean(table: Floats) -> Floats:
            return np.asarray(np.add.reduceat(np.where(filled, table, 0), starts) / self.rows)

        with np.errstate(all="ignore"):
            means = mean(values), mean(observed)
            x, y = values - np.repeat(means[0], sizes, axis=0), observed - np.repeat(means[1], sizes, axis=0)
            own, theirs = mean(x * x), mean(y * y)
            varies = own > (_ROUNDING * means[0]) ** 2
            self.correlation = np.where(varies & (theirs > 0), mean(x * y) / np.sqrt(own * theirs), 0)
            # One of n rows moves the mean of the others by 1/(n - 1) of its own distance.
            moves_little = own * (self.rows - 1) ** 2 < _MOVES**2 * theirs
            self.share_a_mean = moves_little & ((means[0] - means[1]) ** 2 < theirs)


def _later_targets(
    frame: pd.DataFrame, target: str, numbers: list[str], clock: str, labels: list[str]
) -> Iterator[Derived]:
    """Features that equal a later row's target, or a weighted sum of targets with later ones among them."""
    times = numbers_of(frame[clock])
    frame = frame.iloc[np.argsort(times, kind="stable")[: len(present(times))]]
    for names, series in _series(frame, clock, [name for name in labels if name != clock]):
        rows = np.argsort(series, kind="stable")[:_MOST_ROWS]
        sizes = np.bincount(series[rows])
        reach = int(min(_REACH, np.median(sizes[series[rows]]) // 3, len(rows) // (4 * _ROWS_PER_TERM)))
        if reach < 1:
            continue
        windows = np.lib.stride_tricks.sliding_window_view(rows, 2 * reach + 1)
        windows = windows[series[windows[:, 0]] == series[windows[:, -1]]]
        targets, values = frame[target].to_numpy()[windows], frame[numbers].iloc[windows[:, reach]].to_numpy()
        same = f" of the same {listing(names)}" if names else ""
        for place in np.flatnonzero(_equals_later(values, targets) | _sums_later(values, targets)):
            yield Derived(numbers[place], f"holds the {target} of later rows{same}")


def _series(frame: pd.DataFrame, clock: str, labels: list[str]) -> Iterator[tuple[tuple[str, ...], Ints]]:
    """Ways to part the rows into series that have one row at a time: by no column, by one, or else by two."""
    first = frame.iloc[:_MOST_ROWS]
    coded = {name: codes_of(first[name]) for name in [clock, *labels]}

    def is_one_at_a_time(names: tuple[str, ...]) -> bool:
        keys = _combinations([coded[name] for name in (clock, *names)], len(first))
        return bool(keys.max() >= _NEARLY_UNIQUE * len(first))

    ways = list(filter(is_one_at_a_time, [(), *combinations(labels, 1)]))
    for names in (ways or list(filter(is_one_at_a_time, combinations(labels, 2))))[:_MOST_ORDERS]:
        yield names, _combinations([codes_of(frame[name]) for name in names], len(frame))


def _combinations(columns: list[Ints], rows: int) -> Ints:
    """One code for each combination of the columns' codes."""
    keys = np.zeros(rows, np.int64)
    for codes in columns:
        keys = keys * (rows + 1) + codes + 1
    return pd.factorize(keys)[0].astype(np.int64, copy=False)


def _equals_later(values: Floats, targets: Floats) -> Bools:
    """`targets` has the row's own in its middle column. Only changes count, since flat stretches agree."""
    reach = targets.shape[1] // 2
    found = np.zeros(values.shape[1], bool)
    for place in np.flatnonzero(np.isin(values, targets[:, reach]).mean(axis=0) >= _OFTEN_EQUAL / 2):
        changes = (targets != targets[:, reach, None]) & ~np.isnan(values[:, place, None])
        equal = np.count_nonzero(changes & (targets == values[:, place, None]), axis=0)
        shares = equal / np.maximum(np.count_nonzero(changes, axis=0), FEWEST_ROWS // 2)
        found[place] = shares[reach + 1 :].max() >= shares[:reach].max() + _OFTEN_EQUAL
    return found


def _sums_later(values: Floats, targets: Floats) -> Bools:
    found = np.zeros(values.shape[1], bool)
    gaps = np.isnan(values)
    # One fit serves all the columns that have their gaps in the same rows.
    patterns = pd.factorize(np.array([column.tobytes() for column in gaps.T], object))[0]
    for pattern in np.unique(patterns):
        alike = patterns == pattern
        rows = ~gaps[:, alike.argmax()]
        if np.count_nonzero(rows) >= max(FEWEST_ROWS // 2, 2 * targets.shape[1]):
            table, terms = standardised(values[rows][:, alike]), standardised(targets[rows])
            by_all, by_past = _left_by(terms, table), _left_by(terms[:, : terms.shape[1] // 2 + 1], table)
            found[alike] = (by_all <= np.minimum(_REBUILT, _BY_LATER_ROWS * by_past)) & (by_past > _EXACT)
    return found


def _left_by(terms: Floats, table: Floats) -> Floats:
    """Each standardised column's variance about its fit, adjusted for the number of terms."""
    slopes = np.linalg.lstsq(terms.T @ terms, terms.T @ table)[0]
    return np.asarray(np.sum((table - terms @ slopes) ** 2, axis=0) / (len(terms) - terms.shape[1] - 1))
