"""Finds features that were worked out from the targets of many rows: a category's, or a series'."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.echoes import echoes
from deliverycli.profiling.relations import STRONG, are_free
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    can_be_a_label,
    codes_of,
    is_number,
    sample_of,
    standardised,
)
from deliverycli.profiling.windows import windows_of_targets

_MOST_ROWS, _MOST_LABELS = 3_000, 20  # bound the time, which is then linear in the features
_ROUNDING = 1e-9  # of a value: a spread that is as good as none

_FEWEST_IN_A_LEVEL, _SURE_LEVEL = 4, 30  # distinct targets: a line fits fewer by chance, and more never
_RANKED_STEPS = 10  # in most levels, of a count from 0 or 1; a dose or a visit has fewer
_UNEXPLAINED, _UNEXPLAINED_IN_PART = 0.01, 0.001  # of a level's variance: in most levels, or in only some
_SOME_ROWS = 0.1  # a leak in fewer hardly moves the score
_FALLING = -0.7  # a correlation; that of a mean of the other rows is -1 but for rounding
_MOVES = 2  # times as far as such a mean should, since rounding adds to it
_FOLLOWS = 0.3  # a correlation, which a mean of ten rows has with each of them
_SMALL_LEVEL = 10  # rows; a mean of more holds too little of each to flatter
_STANDARD_ERRORS = 4  # a chance of about one in 30,000, since every feature is tried

_ROWS_FOR_A_LINE, _LINES = 300, 24  # enough that some pair has both its rows on the line
_ON_THE_LINE, _BESIDE = 0.01, 10  # of the target's interquartile range, and times that
_FILLED = 0.4  # of the rows; in fewer, one common rate or discount may be the cause


@dataclass(frozen=True)
class Derived:
    column: str
    evidence: str  # completes "COLUMN ..."
    may_be_known: bool = False  # as an early reading of the outcome is


def derived_features(
    frame: pd.DataFrame, target: str, inputs: list[str], time: str | None, positions: Ints | None
) -> list[Derived]:
    """The `inputs` that give the target away. Any column of `frame` may be a category or a series.

    `positions` are those of the rows in their file, if they come from one.
    """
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
    found += [Derived(*each) for each in windows_of_targets(frame, target, numbers, labels, time, positions)]
    echo = f"is {target} with some noise, as an effect of it is: beside {target}, no other input bears on it"
    found += [Derived(name, echo, True) for name in echoes(sample[inputs], sample[target].to_numpy())]
    first = {derived.column: derived for derived in reversed(found)}
    return [first[name] for name in inputs if name in first]


def _labels(frame: pd.DataFrame) -> list[str]:
    """The columns whose values repeat, as a category's do: text, then numbers, each with the finest first."""
    levels = {name: frame[name].nunique() for name in frame.columns if can_be_a_label(frame[name])}
    names = [name for name in levels if 2 <= levels[name] <= len(frame) / 2]
    ranks = {name: (is_number(frame[name]), -levels[name]) for name in names}
    return sorted(ranks, key=ranks.__getitem__)[:_MOST_LABELS]


def _own_means(frame: pd.DataFrame, target: str, numbers: list[str]) -> Iterator[Derived]:
    """Means or sums of the target over a few rows, the row itself among them, even if they were smoothed.

    No line through what is known beforehand lies nearer to the mean of n rows than chance allows: of their
    squared distances from it, that of their mean takes 1/n or more.
    """
    observed = frame[target].to_numpy()
    for name in numbers:
        filled = ~np.isnan(values := frame[name].to_numpy())
        if np.count_nonzero(filled) < _SOME_ROWS * len(frame):
            continue
        x, y = standardised(values[filled]), standardised(observed[filled])
        if abs(slope := np.mean(x * y)) < _FOLLOWS:
            continue
        levels, misses = pd.factorize(values[filled])[0], y - slope * x
        sizes, sums, squares = (np.bincount(levels, weights) for weights in (None, misses, misses**2))
        small = (sizes > 1) & (sizes <= _SMALL_LEVEL) & (squares > _ROUNDING)
        n, shares = sizes[small], sums[small] ** 2 / (sizes * squares)[small]
        spread = np.sqrt(np.sum(2 * (n - 1) / (n**2 * (n + 2))))
        if n.sum() >= _SOME_ROWS * len(frame) and np.sum(1 / n - shares) > _STANDARD_ERRORS * spread:
            yield Derived(name, f"is a mean or a sum of {target} over a few rows, the row's own among them")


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
    steps = _steps_in_order(values, observed[rows], codes[rows], starts)
    is_exact = (misfit <= _UNEXPLAINED_IN_PART) | (steps >= _SURE_LEVEL)
    # A column of a few codes can step as often, by turning back among equal targets.
    counts_up = tells & (steps >= _RANKED_STEPS) & (steps <= np.fmax.reduceat(values, starts))
    is_rank = np.average(counts_up, axis=0, weights=weights) > 0.5
    is_rank &= np.any((values == 0) | (values == 1), axis=0) & ~np.any(values % 0.5 > 0, axis=0)
    mostly |= is_rank
    partly = weights @ (is_sure & is_exact) >= _SOME_ROWS
    # A mean of the other rows falls as the row's own target rises, and stays near the level's mean.
    falls = np.average((lines.correlation < _FALLING) & lines.share_a_mean, axis=0, weights=weights) > 0.5
    for place in np.flatnonzero(falls | mostly | partly):
        name = numbers[place]
        # What comes from the target has about as many values; a dose or a year has a few, in every level.
        is_varied = is_rank[place] or frame[name].nunique() >= frame[target].nunique() / 2
        if falls[place] or (may_leak and is_varied and may_leak(name)):
            where = "each value" if mostly[place] or falls[place] else "some values"
            yield Derived(name, f"gives {target} away within {where} of {label}")


def _steps_in_order(values: Floats, observed: Floats, codes: Ints, starts: Ints) -> Ints:
    """For each level and column, how often it moves with the target, if only one way as a rank does."""
    order = np.lexsort((observed, codes))
    values, observed = values[order], observed[order]
    is_step = (np.diff(codes, append=-1) == 0) & (np.diff(observed, append=observed[-1]) > 0)
    following = np.roll(values, -1, axis=0)
    rises, falls = (
        np.add.reduceat(moves & is_step[:, None], starts, dtype=np.int64)
        for moves in (following > values, following < values)
    )
    return np.where(np.minimum(rises, falls) == 0, np.maximum(rises, falls), 0)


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
