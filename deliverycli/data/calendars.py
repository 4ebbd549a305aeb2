"""Carrying on the calendar of each series: a fixed step, perhaps on only some days or hours, or months."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Ints
from deliverycli.data.times import Times, comparable, earlier, month_ends, month_numbers

_DAY = np.timedelta64(1, "D")
_WEEK = 7 * _DAY
_COMMON = 0.05  # of the gaps; a rarer one is a holiday or a lapse, and says nothing of the step
_FILLED = 0.5  # of a calendar's times must have rows, or it is not theirs
_SERIES_CYCLES = 8  # a series that has skipped a day of the week so often does not do so by chance
_TABLE_CYCLES = 2


def continued(series: Ints, times: Times, horizon: str) -> tuple[Ints, Times] | None:
    """The times that follow each series, to the horizon or a little beyond; None if there is no calendar.

    The rows come in order of series and time. Each new time comes with the place of its series' last row.
    """
    lasts = np.flatnonzero(np.diff(series, append=-1))
    is_next = (np.diff(series) == 0) & (times[1:] > times[:-1])
    gaps, reach = np.diff(times)[is_next], (earlier(times[-1:], horizon, -1) - times[-1:])[0]
    if times.dtype.kind == "M" and len(gaps):
        months = np.diff(month_numbers(times))[is_next]
        if months.all() and (gaps % _WEEK).any():
            return _by_months(times, lasts, _commonest(months), reach)
    if not len(gaps):
        return None
    if times.dtype.kind != "M":
        step = _commonest(comparable(gaps))
        rows, later = _steps(lasts, round(reach / step) + 1)
        is_regular = len(np.unique(times)) >= _FILLED * np.ptp(times) / step
        return (rows, comparable(times[rows] + later * step)) if is_regular else None
    sizes, counts = np.unique(gaps, return_counts=True)
    if not len(common := sizes[counts >= _COMMON * len(gaps)]):
        return None
    return _by_step(series, times, lasts, np.gcd.reduce(common.astype(np.int64)).astype(gaps.dtype), reach)


def _commonest(gaps: Times) -> Times:
    sizes, counts = np.unique(gaps, return_counts=True)
    return np.asarray(sizes[counts.argmax()])


def _steps(lasts: Ints, steps: int) -> tuple[Ints, Ints]:
    """Each of the rows with each number of steps from 1."""
    return np.repeat(lasts, steps), np.tile(np.arange(1, steps + 1), len(lasts))


def _by_step(series: Ints, times: Times, lasts: Ints, step: Times, reach: Times) -> tuple[Ints, Times] | None:
    """Times a fixed step apart, at those points of the week or else the day that the history has."""
    distinct = np.unique(times)
    cycles = (
        one for one in (_WEEK, _DAY) if step < one and _TABLE_CYCLES * one <= np.ptp(distinct) + one / 2
    )
    cycle = np.asarray(next(cycles, step))
    usual = np.unique(_points(distinct, cycle))
    if len(distinct) < _FILLED * np.ptp(distinct) / cycle * (len(usual) if cycle > step else 1):
        return None
    rows, later = _steps(lasts, int((reach + cycle) / step))
    coming = times[rows] + later * step
    is_kept = np.isin(_points(coming, cycle), usual) & _is_own(series, times, rows, coming, cycle)
    return rows[is_kept], coming[is_kept]


def _points(times: Times, cycle: Times) -> Ints:
    return np.asarray(((times - np.datetime64(0, "us")) % cycle).astype(np.int64))


def _is_own(series: Ints, times: Times, rows: Ints, coming: Times, cycle: Times) -> Bools:
    """Whether each coming time is at a point of the cycle that its series has had, or may yet have."""
    points, every = pd.factorize(_points(np.append(times, coming), cycle))
    spots = np.append(series, series[rows]) * len(every) + points
    had = np.unique(spots[: len(times)])
    is_long = np.bincount(series) >= _SERIES_CYCLES * np.bincount(had // len(every))
    return np.asarray(np.isin(spots[len(times) :], had) | ~is_long[series[rows]])


def _by_months(times: Times, lasts: Ints, step: Times, reach: Times) -> tuple[Ints, Times]:
    """Times whole months apart: on the same day, or the first or last working day, as most of them are."""
    days, months = times.astype("M8[D]"), month_numbers(times)
    firsts = np.append(0, lasts[:-1] + 1)
    latest = np.repeat(np.maximum.reduceat(days - times.astype("M8[M]"), firsts), lasts - firsts + 1)

    def by_each_rule(rows: Ints, months: Ints) -> Times:
        first, last = months.astype("M8[M]").astype("M8[D]"), month_ends(months).astype("M8[D]")
        working = np.busday_offset(last, 0, "backward"), np.busday_offset(first, 0, "forward")
        return np.array([np.minimum(first + latest[rows], last), *working])

    rule = np.argmax((by_each_rule(np.arange(len(days)), months) == days).sum(axis=1))
    rows, later = _steps(lasts, int(reach / (28 * _DAY) / step) + 1)
    return rows, by_each_rule(rows, months[rows] + later * step)[rule] + (times - days)[rows]
