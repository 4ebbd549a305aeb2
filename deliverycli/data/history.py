"""Earlier values of each series, found by time and never by a row's place in its file."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.hashing import hash_columns
from deliverycli.data.rows import Values, stacked
from deliverycli.data.times import Times, comparable, earlier
from deliverycli.data.windows import window_statistic
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.functions import gaps
from deliverycli.protocol.columns import Column, Timeline

# A full window has its first row one step after its start. The half allows for months of unequal length.
_FIRST_STEPS = 1.5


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
        """A lag or a window's statistic for each row. Gaps count for nothing."""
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
        kept = ~gaps(values)[self._rows]
        return self._rows[kept], self._spots[kept]

    def _reach(self, function: str, span: str) -> tuple[Times, Times]:
        """For each distinct time, where its window starts (exclusive) and ends; a lag's are one time."""
        if function == "lag":
            return (moments := earlier(self._times, span)), moments
        assert self._horizon, "the protocol's checks ask for one"
        ends = earlier(self._times, self._horizon)
        return earlier(ends, span), ends

    def _find(self, spots: Ints, moments: Times, side: Literal["left", "right"]) -> Ints:
        return spots.searchsorted(self._bases + self._times.searchsorted(moments, side)[self._ranks])

    def _usual_step(self) -> Times:
        is_next = (np.diff(self._bases) == 0) & (np.diff(self._ranks) > 0)
        steps = np.diff(self._times[self._ranks])[is_next]
        return np.asarray(np.median(steps) if len(steps) else self._times[0] - self._times[0])

    def _in_own_order(self, found: Floats | Ints | Bools, otherwise: float) -> Values:
        values = np.full(self._size, otherwise, found.dtype)
        values[self._rows] = found
        return values


def series_of(frame: pd.DataFrame, names: tuple[str, ...]) -> Ints:
    """Each row's series as a number from 0; -1 where all of the columns that name it are gaps."""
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
