"""Lags and rolling windows: earlier values of each series, found by time and never by a row's place.

Arithmetic on times comes first, then window statistics, then `History`, which finds each row's window, and
last the check that rows to predict have history enough.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.hashing import hash_columns
from deliverycli.data.rows import AnyFrame, Values, as_frame, stacked
from deliverycli.errors import DataError
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.functions import is_missing
from deliverycli.expressions.spans import span_of
from deliverycli.protocol.columns import Column, Timeline, ancestry_in
from deliverycli.wording import count, listing

Times = NDArray[Any]  # datetime64[us] or float64, none missing

_DECIMALS = 9  # so that 0.3 - 0.1 is 0.2
_DAY = np.timedelta64(1, "D")
_LAST_WEEK = 7 * _DAY  # a month's last trading day, or its last weekly row, lies within it

_Statistics = tuple[Floats, ...]
_Join = Callable[[_Statistics, _Statistics, Ints | int, int], _Statistics]  # two blocks, and their sizes

# A full window has its first row one step after its start. The half allows for months of unequal length.
_FIRST_STEPS = 1.5

_TOO_SHORT = "history is too short"


def comparable(times: Times) -> Times:
    """The times, rounded as `earlier` rounds its results so that the two can be compared."""
    return times if times.dtype.kind == "M" else np.round(times, _DECIMALS)


def earlier(times: Times, written: str) -> Times:
    """Each time less a span.

    A month back is the same day of that month, or its last if it is too short. Where all the times are the
    last days of their months, so are the earlier ones.
    """
    span = span_of(written)
    if span.is_for_dates != (times.dtype.kind == "M"):
        held, remedy = (
            ("numbers", "Write the span as a plain number, or give the time column type: datetime.")
            if span.is_for_dates
            else ("dates", f"Give the span its unit, as in {written}d: min, h, d, w or mo.")
        )
        raise DataError(f"the span {written} does not fit the time column, which holds {held}.", remedy)
    if not span.is_for_dates:
        return comparable(times - span.steps)
    if not span.months:
        return times - np.timedelta64(round(span.minutes * 60e6), "us")
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    wanted = months - np.timedelta64(span.months, "M")
    same_days = np.minimum(wanted + (days - months), _last_days(wanted))
    return np.asarray(
        (_last_days(wanted) if (days == _last_days(months)).all() else same_days) + (times - days)
    )


def known_by(times: Times, moment: Times, horizon: str) -> NDArray[np.bool_]:
    """Which rows' outcomes are known when the prediction for a moment is made, one horizon before it."""
    return np.asarray(comparable(times) <= earlier(np.append(times, moment), horizon)[-1])


def in_last(times: Times, written: str) -> NDArray[np.bool_]:
    """Which times lie in the period of this length that ends with the latest.

    Months that end in a month's last week are calendar months, so that February takes no day of January.
    """
    latest = times.max(keepdims=True)
    start = earlier(latest, written)
    if span_of(written).months and _last_days(latest.astype("M8[M]")) - latest.astype("M8[D]") < _LAST_WEEK:
        return np.asarray(times.astype("M8[M]") > start.astype("M8[M]"))
    return np.asarray(comparable(times) > start)


def _last_days(months: Times) -> Times:
    return np.asarray((months + np.timedelta64(1, "M")).astype("M8[D]") - _DAY)


def window_statistic(function: str, values: Floats, starts: Ints, ends: Ints) -> Floats:
    """A rolling function of each `values[start:end]`; NaN for too few values. None may be missing."""
    sizes = ends - starts
    if function == "rolling_std":
        _, squares = _doubling_reduce((values, np.zeros(len(values))), starts, sizes, _join_moments)
        return np.sqrt(squares / np.where(sizes > 1, sizes - 1, np.nan))
    operation = {"rolling_mean": np.add, "rolling_min": np.minimum, "rolling_max": np.maximum}[function]
    (found,) = _doubling_reduce((values,), starts, sizes, lambda a, b, *_: (operation(a[0], b[0]),))
    return found / np.maximum(sizes, 1) if function == "rolling_mean" else found


def _join_moments(
    first: _Statistics, second: _Statistics, first_size: Ints | int, second_size: int
) -> _Statistics:
    """The mean and the sum of squared deviations of two blocks together, by Chan's formula."""
    step, share = second[0] - first[0], second_size / (first_size + second_size)
    return first[0] + step * share, first[1] + second[1] + step * step * (first_size * share)


def _doubling_reduce(blocks: _Statistics, starts: Ints, sizes: Ints, join: _Join) -> _Statistics:
    """Each window's statistics, joined from blocks of 1, 2, 4, ... values.

    So a result depends on its window's values alone, to the last bit. Differences of running sums would carry
    the rounding of every value before it.
    """
    totals = tuple(np.full(len(starts), np.nan) for _ in blocks)
    for power in range(int(sizes.max(initial=0)).bit_length()):
        width = 1 << power
        if half := width // 2:
            blocks = join(tuple(b[:-half] for b in blocks), tuple(b[half:] for b in blocks), half, half)
        rows = np.flatnonzero(sizes & width)
        done = sizes[rows] & (width - 1)
        added = tuple(block[starts[rows] + done] for block in blocks)
        joined = join(tuple(total[rows] for total in totals), added, done, width)
        for total, alone, both in zip(totals, added, joined, strict=True):
            total[rows] = np.where(done > 0, both, alone)
    return totals


class History:
    """Rows in the order of their series and time. A row without either has no history, and is in none."""

    def __init__(self, frame: pd.DataFrame, timeline: Timeline) -> None:
        self._horizon, self._size = timeline.horizon, len(frame)
        times, series = frame[timeline.time].to_numpy(), series_of(frame, timeline.series)
        placed = np.flatnonzero(pd.notna(times) & (series >= 0))
        ranks, self._times = pd.factorize(comparable(times[placed]), sort=True)
        # One number says where a row stands, so that one search finds a time within a series.
        self._width = len(self._times) + 1
        spots = series[placed] * self._width + ranks
        order = np.argsort(spots)
        self._rows, self._spots, self._ranks = placed[order], spots[order], ranks[order]
        self._bases = self._spots - self._ranks

    @cached_property
    def repeats(self) -> int:
        """How many rows have the series and time of another."""
        return int(np.count_nonzero(np.diff(self._spots) == 0))

    def is_ahead(self, targets: Floats) -> Bools:
        """The rows that a forecast is for: each series' last, and all that follow its last known target."""
        _, spots = self._known(targets)
        later_known = spots.searchsorted(self._bases + self._width) - spots.searchsorted(self._spots)
        return np.asarray(
            self._in_own_order((later_known == 0) | (np.diff(self._bases, append=-1) != 0), True)
        )

    def look_back(self, function: str, values: Values, span: str) -> Values:
        """A lag or a window's statistic for each row. Missing values are skipped."""
        is_number = values.dtype.kind == "f"
        numbers = values if is_number else pd.factorize(values)[0].astype(np.float64)
        rows, spots = self._known(values)
        if self.repeats:  # so that the file's order cannot move a sum's last bit
            rows = rows[np.lexsort((numbers[rows], spots))]
        first, last = self._reach(function, span)
        starts = self._find(spots, first, "left" if function == "lag" else "right")
        ends = self._find(spots, last, "right")
        if is_number:
            statistic = "rolling_mean" if function == "lag" else function
            return self._in_own_order(window_statistic(statistic, numbers[rows], starts, ends), np.nan)
        # Text and dates have no mean, so the rows of one time must agree.
        codes, rows = np.append(numbers[rows], np.nan), np.append(rows, -1)
        agreed = np.where((ends > starts) & (codes[starts] == codes[ends - 1]), rows[starts], -1)
        return pd.api.extensions.take(values, self._in_own_order(agreed, -1), allow_fill=True)

    def is_short(self, function: str, values: Values, span: str) -> Bools:
        """Which rows look back to before their series' first known value, or to after its last."""
        _, spots = self._known(values)
        if not len(spots):
            return np.ones(self._size, bool)
        begins, ends = (spots.searchsorted(self._bases + offset) for offset in (0, self._width))
        oldest, newest = (spots.take(place, mode="clip") % self._width for place in (begins, ends - 1))
        first, last = (times[self._ranks] for times in self._reach(function, span))
        is_early, is_late = self._times[oldest] > first, self._times[newest] < last
        if function != "lag":
            is_early = self._times[oldest] > first + _FIRST_STEPS * self._usual_step()
            # Times may be irregular, so a window ends too late only if it is empty or holds a blank row.
            reached = self._find(self._spots, self._reach(function, span)[1], "right")
            has_blank = reached > self._spots.searchsorted(self._bases + newest, "right")
            is_late &= has_blank | (self._times[newest] <= first)
        return np.asarray(self._in_own_order((begins == ends) | is_early | is_late, True))

    def _known(self, values: Values) -> tuple[Ints, Ints]:
        """The positions and spots of the rows that have a value, in order of series and time."""
        kept = ~is_missing(values)[self._rows]
        return self._rows[kept], self._spots[kept]

    def _reach(self, function: str, span: str) -> tuple[Times, Times]:
        """For each distinct time, where its window starts (exclusive) and ends; a lag's are one time."""
        if function == "lag":
            return (moments := earlier(self._times, span)), moments
        assert self._horizon, "the protocol's checks ask for one"
        ends = earlier(self._times, self._horizon)
        return earlier(ends, span), ends

    def _find(self, spots: Ints, moments: Times, side: Literal["left", "right"]) -> Ints:
        """For each row, where a moment falls among the `spots` of its own series."""
        return spots.searchsorted(self._bases + self._times.searchsorted(moments, side)[self._ranks])

    def _usual_step(self) -> Times:
        """The median time from one row of a series to the next."""
        is_next = (np.diff(self._bases) == 0) & (np.diff(self._ranks) > 0)
        steps = np.diff(self._times[self._ranks])[is_next]
        return np.asarray(np.median(steps) if len(steps) else self._times[0] - self._times[0])

    def _in_own_order(self, found: Floats | Ints | Bools, otherwise: float) -> Values:
        """The values back in the frame's order, with `otherwise` for rows without a series or time."""
        values = np.full(self._size, otherwise, found.dtype)
        values[self._rows] = found
        return values


def series_of(frame: pd.DataFrame, names: tuple[str, ...]) -> Ints:
    """Each row's series as a number from 0; -1 where all of the columns that name it are missing."""
    if not names:
        return np.zeros(len(frame), np.int64)
    keys = hash_columns(frame, names)
    return np.where(frame[list(names)].isna().all(axis=1), -1, pd.factorize(keys)[0])


def looked_back_on(columns: dict[str, Column]) -> list[str]:
    """The columns that a history must hold."""
    return list(dict.fromkeys(name for column in columns.values() if column.timeline for name in column.uses))


class Recall:
    """Computes the columns of one source that look back. `before` holds the typed rows of earlier files."""

    def __init__(self, own: pd.DataFrame, timeline: Timeline, before: pd.DataFrame | None = None) -> None:
        self._before = None if before is None else _preceding(before, own, timeline)
        self._history = History(self._joined(own[timeline.columns]), timeline)

    def evaluate(self, formula: str, operands: pd.DataFrame) -> "pd.Series[Any]":
        values = evaluate(formula, self._joined(operands), self._history.look_back)
        return values.iloc[len(values) - len(operands) :].reset_index(drop=True)

    def _joined(self, own: pd.DataFrame) -> pd.DataFrame:
        return own if self._before is None else stacked([self._before[own.columns], own])


def _preceding(before: pd.DataFrame, own: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    """The rows from before their series starts in `own`, so that none counts twice."""
    both = stacked([before[timeline.columns], own[timeline.columns]])
    times, series = both[timeline.time], series_of(both, timeline.series)
    starts = times.where(both.index >= len(before)).groupby(series).transform("min")
    return before[(times < starts).to_numpy()[: len(before)]]


def flag_short_history(
    rows: AnyFrame, columns: dict[str, Column], inputs: list[str], reasons: NDArray[Any]
) -> str | None:
    """Adds a reason to each row whose lags or windows reach beyond the rows given.

    Returns a notice, unless all such rows are there only as history for others.
    """
    lagged = {name: columns[name] for name in ancestry_in(columns, inputs) if columns[name].timeline}
    timeline = next((column.timeline for column in lagged.values()), None)
    if timeline is None or not len(rows):
        return None
    frame = as_frame(rows)
    history = History(frame, timeline)
    short = {name: _short_rows(history, column.formula or "", frame) for name, column in lagged.items()}
    is_short = np.any(list(short.values()), axis=0)
    reasons[is_short & (reasons != "")] += "; "
    reasons[is_short] += _TOO_SHORT

    targets = [name for name, column in columns.items() if column.role == "target"]
    is_wanted = history.is_ahead(frame[targets[0]].to_numpy() if targets else np.zeros(len(frame)))
    needs = [lagged[name].formula or "" for name, own in short.items() if (own & is_wanted).any()]
    if not needs:
        return None
    return (
        f"The {_TOO_SHORT} for {count(int(np.sum(is_short & is_wanted)), 'row')} to predict, so "
        f"{listing(needs, most=3)} had missing values or too few rows. They are marked in out_of_range. "
        "Give each series' earlier rows too, with their outcomes, and predict no further than the horizon."
    )


def _short_rows(history: History, formula: str, frame: pd.DataFrame) -> Bools:
    """Which rows lack history for any lag or window in the formula."""
    found = []

    def watch(function: str, values: Values, span: str) -> Values:
        found.append(history.is_short(function, values, span))
        return history.look_back(function, values, span)

    evaluate(formula, frame, watch)
    return np.asarray(np.any(found, axis=0))
