"""Giving each row its origin: the last moment whose values its inputs may draw on.

One horizon puts it that far before the row. Under a range, each of the plans here chooses for itself, so that
a row is predicted once however many steps there are.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Ints
from deliverycli.data.hashing import Hashes, hash_columns, hash_rows, value_bits
from deliverycli.data.rows import ordered_by
from deliverycli.data.times import Times, at_least_earlier, comparable, earlier, month_ends, month_numbers
from deliverycli.expressions.spans import span_of
from deliverycli.protocol.columns import Timeline

_USUAL_GAPS = 0.99  # of the gaps between times; takes in long weekends, and leaves out an outage


def series_of(frame: pd.DataFrame, names: tuple[str, ...]) -> Ints:
    """Each row's series as a number from 0; -1 where all of the columns that name it are missing."""
    if not names:
        return np.zeros(len(frame), np.int64)
    keys = hash_columns(frame, names)
    return np.where(frame[list(names)].isna().all(axis=1), -1, pd.factorize(keys)[0])


class Panel:
    """The rows that have a series and a time, in the order of both. `rows` are their places in the frame."""

    def __init__(self, frame: pd.DataFrame, timeline: Timeline, zone: str | None = None) -> None:
        self.frame, self.timeline, self._zone = frame, timeline, zone
        times, series = frame[timeline.time].to_numpy(), series_of(frame, timeline.series)
        placed = np.flatnonzero(pd.notna(times) & (series >= 0))
        ranks, distinct = pd.factorize(comparable(times[placed]), sort=True)
        order = ordered_by(series[placed] * len(distinct) + ranks)
        self.rows, self.series, ranks = placed[order], series[placed][order], ranks[order]
        is_next = (np.diff(self.series) == 0) & (np.diff(ranks) > 0)
        self.repeats = int(np.count_nonzero((np.diff(self.series) == 0) & ~is_next))
        self.is_monthly = bool(
            timeline.from_origins
            and timeline.horizon
            and span_of(timeline.horizon).months
            and distinct.dtype.kind == "M"
            and np.diff(month_numbers(distinct)[ranks])[is_next].all()
        )
        merged, self.distinct = pd.factorize(self.on_axis(distinct), sort=True)
        self.ranks = merged[ranks]
        self.times: Times = self.distinct[self.ranks]

    def on_axis(self, times: Times) -> Times:
        """Times as the panel compares them: monthly rows stand at the end of their month."""
        return month_ends(month_numbers(times)) if self.is_monthly else comparable(times)

    @cached_property
    def nearest(self) -> Times:
        """For each distinct time, the latest origin that it can be predicted from."""
        horizon = self.timeline.horizon
        return at_least_earlier(self.distinct, horizon, self._zone) if horizon else self.distinct

    @cached_property
    def farthest(self) -> Times:
        """For each distinct time, the earliest such origin."""
        farthest = self.timeline.farthest
        return np.minimum(earlier(self.distinct, farthest), self.nearest) if farthest else self.nearest

    def latest(self, among: Bools) -> Ints:
        """For each row, the rank of its series' latest time among some rows; -1 if it has none."""
        latest = np.full(self.series.max(initial=0) + 1, -1)
        np.maximum.at(latest, self.series[among], self.ranks[among])
        return np.asarray(latest[self.series])


Plan = Callable[[Panel], Times]  # the origins of a panel's rows, in its order


def nearest(panel: Panel) -> Times:
    return np.asarray(panel.nearest[panel.ranks])


def keyed(panel: Panel) -> Times:
    """Origins whose distances are spread evenly over the range, by a hash of each row's series and time."""
    latest, earliest = nearest(panel), panel.farthest[panel.ranks]
    if panel.is_monthly:
        latest, earliest, calendar = map(month_numbers, (latest, earliest, panel.distinct))
        return month_ends(_drawn(latest, earliest, calendar, _keys(panel)))
    return comparable(_drawn(latest, earliest, panel.distinct, _keys(panel)))


def _keys(panel: Panel) -> Hashes:
    parts = ((str(place), value_bits(panel.frame[name])) for place, name in enumerate(panel.timeline.columns))
    return np.asarray(hash_rows(parts, len(panel.frame))[panel.rows])


def _drawn(latest: Times, earliest: Times, calendar: Times, keys: Hashes) -> Times:
    """A moment between each two, a whole number of steps before the latest if the calendar has a step."""
    draws, gaps = (keys >> np.uint64(11)) / 2.0**53, np.sort(comparable_gaps(calendar))
    if not len(gaps) or np.mean(gaps == (step := gaps[len(gaps) // 2])) < 0.5:
        return np.asarray(latest - (draws * (latest - earliest)).astype((latest - earliest).dtype))
    steps = np.floor(comparable((latest - earliest) / step)) + 1
    return np.asarray(latest - (draws * steps).astype(np.int64) * step)


def comparable_gaps(times: Times) -> Times:
    gaps = np.diff(times)
    return comparable(gaps) if gaps.dtype.kind == "f" else gaps


def rolled(starts: Times, panel: Panel) -> Times:
    """Rolling origins through the periods that begin at `starts`, and keyed ones before them.

    A period's first origin comes just before its first time, and serves every row within the range. The next
    comes just before the first time that it leaves.
    """
    firsts = np.sort(panel.distinct.searchsorted(panel.on_axis(starts))).tolist()
    beyond = np.maximum.accumulate(panel.farthest).searchsorted(panel.nearest, "right").tolist()
    blocks = []
    for first, end in zip(firsts, [*firsts[1:], len(panel.distinct)], strict=True):
        while first < end:
            blocks.append(first)
            first = max(beyond[first], first + 1)
    own = np.array([0, *blocks])[np.searchsorted(blocks, panel.ranks, "right")]
    return np.where(panel.ranks < firsts[0], keyed(panel), np.minimum(panel.nearest[own], nearest(panel)))


def from_the_end(target: str, panel: Panel) -> Times:
    """The nearest origins, except that the rows after a series' last outcome share one, at that end."""
    is_open, origins = last_origins(target, panel)
    return np.where(is_open, np.minimum(origins, nearest(panel)), nearest(panel))


def last_origins(target: str, panel: Panel) -> tuple[Bools, Times]:
    """Which rows follow their series' last outcome, and the latest origin that those can have."""
    is_known = panel.frame[target].notna().to_numpy()[panel.rows]
    ends = panel.latest(is_known)
    if not (is_open := panel.ranks > ends).any():
        return is_open, panel.times
    firsts = np.full(panel.series.max() + 1, len(panel.distinct) - 1)
    np.minimum.at(firsts, panel.series[is_open], panel.ranks[is_open])
    # A series without rows for a while is predicted from where the others are.
    origins = panel.nearest[firsts[panel.series]]
    if is_known.any():
        origins = np.minimum(origins, last_origin(panel, ends.max()))
        origins = np.where(ends < 0, origins, np.maximum(origins, panel.distinct[ends]))
    return is_open, origins


def last_origin(panel: Panel, end: int) -> Times:
    """The latest origin that outcomes up to a distinct time allow: Sunday, if Monday follows Friday."""
    gaps = comparable_gaps(panel.distinct[: end + 2])
    is_next = 0 < end < len(gaps) and gaps[-1] <= np.sort(gaps[:-1])[int(_USUAL_GAPS * end)]
    return np.asarray(max(panel.distinct[end], panel.nearest[end + 1]) if is_next else panel.distinct[end])
