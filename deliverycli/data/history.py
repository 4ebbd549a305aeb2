"""Lags, windows and latest values of each series, found by time and never by a row's place.

`History` finds the rows that each call reads, `Recall` joins earlier files to them, and the rest checks that
rows to predict have history enough.
"""

from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.origins import Panel, Plan, from_the_end, keyed, last_origin, nearest, series_of
from deliverycli.data.rows import AnyFrame, Values, as_frame, numbers_of, ordered_by, spell, stacked
from deliverycli.data.times import Times, comparable, distance, earlier, known_from, month_numbers, phases
from deliverycli.data.windows import window_statistic
from deliverycli.errors import DataError
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.functions import is_missing
from deliverycli.expressions.spans import SMOOTHING, WINDOWS, LookBack, span_of
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.columns import AHEAD, Column, Timeline, ancestry_in
from deliverycli.wording import count, listing

Side = Literal["left", "right"]

# A full window has its first row one step after its start. The half allows for months of unequal length.
_FIRST_STEPS = 1.5

_TOO_SHORT = "history is too short"
_TOO_FAR = "past the horizon"


class _Shelf:
    """Some rows in the order of their group and a moment, so that one search finds a moment in a group."""

    def __init__(self, rows: Ints, groups: Ints, moments: Times, *ties: NDArray[Any]) -> None:
        ranks, self._moments = pd.factorize(moments[rows], sort=True)
        self._width = len(self._moments) + 1
        spots = groups[rows] * self._width + ranks
        order = ordered_by(spots, *(tie[rows] for tie in ties))
        self.rows, self.spots = rows[order], spots[order]

    def find(self, groups: Ints, moments: Times, side: Side) -> Ints:
        """Where each moment falls among the rows of its group."""
        return self.spots.searchsorted(groups * self._width + self._moments.searchsorted(moments, side))

    def bounds(self, groups: Ints) -> tuple[Ints, Ints]:
        """Where each group's rows start and end."""
        return self.spots.searchsorted(groups * self._width), self.spots.searchsorted(
            (groups + 1) * self._width
        )

    def back_from(self, groups: Ints, ends: Ints, nth: int) -> tuple[Ints, Ints]:
        """The start and end of the rows at each group's nth latest moment before `ends`; equal if none."""
        edges = np.append(np.flatnonzero(np.diff(self.spots, prepend=-1)), len(self.spots))
        runs = edges.searchsorted(ends) - nth
        starts, stops = edges.take(runs, mode="clip"), edges.take(runs + 1, mode="clip")
        return starts, np.where((runs >= 0) & (starts >= self.bounds(groups)[0]), stops, starts)


class History:
    """What each row may read of the others. A row without a series or time has no history, and is in none."""

    def __init__(
        self, frame: pd.DataFrame, timeline: Timeline, zone: str | None = None, plan: Plan = keyed
    ) -> None:
        self.panel, self._timeline = Panel(frame, timeline, zone), timeline
        self._plan, self.repeats = plan if timeline.farthest else nearest, self.panel.repeats

    @cached_property
    def origins(self) -> Times:
        return self._plan(self.panel)

    def look_back(self, call: LookBack, values: Values, by: list[Values], is_nested: bool) -> Values:
        """The call's result for each row. Missing values are skipped, and rows of one time are averaged."""
        panel = self.panel
        if call.function == "origin":
            return self.in_own_order(self.origins)
        if call.function == "ahead":
            return self.in_own_order(distance(panel.times, self.origins, self._timeline.horizon or ""))
        is_number = values.dtype.kind == "f"
        numbers = (values if is_number else np.where(is_missing(values), np.nan, pd.factorize(values)[0]))[
            panel.rows
        ]
        if call.function == SMOOTHING:
            return self.in_own_order(self._smoothed(call, numbers, self._groups(call, by), is_nested))
        rows, starts, ends = self._read_by(call, numbers, self._groups(call, by), is_nested)
        if is_number:
            statistic = call.function if call.function in WINDOWS else "rolling_mean"
            return self.in_own_order(window_statistic(statistic, numbers[rows], starts, ends))
        # Text and dates have no mean, so the rows of one time must agree.
        codes, rows = np.append(numbers[rows], np.nan), np.append(panel.rows[rows], -1)
        agreed = np.where((ends > starts) & (codes[starts] == codes[ends - 1]), rows[starts], -1)
        return pd.api.extensions.take(values, self.in_own_order(agreed, -1), allow_fill=True)

    def _groups(self, call: LookBack, by: list[Values]) -> Ints:
        """The rows that a call keeps together, numbered from 0; -1 for one whose `by` is missing."""
        panel, groups = self.panel, self.panel.series
        keys = [pd.factorize(values)[0][panel.rows] for values in by]
        if call.function == "last_season":
            keys.append(phases(panel.distinct, call.span or "")[panel.ranks])
        for key in keys:
            joint = pd.factorize(groups * (key.max(initial=0) + 1) + key)[0]
            groups = np.where((groups < 0) | (key < 0), -1, joint)
        return groups

    def _read_by(
        self, call: LookBack, numbers: Values, groups: Ints, is_nested: bool
    ) -> tuple[Ints, Ints, Ints]:
        """Rows in some order, and the start and end of those that each row reads."""
        times, known = self.panel.times, self._known_from(call)
        rows = np.flatnonzero(~np.isnan(numbers) & pd.notna(known) & (groups >= 0))
        origins, side = self._cutoff(call, is_nested)
        # Ties are put in the order of their values, so that the file's order cannot move a sum's last bit.
        if call.function in ("lag", "lead"):
            shelf, moments = _Shelf(rows, groups, times, known, numbers), self._moments(call)
            starts, ends = shelf.find(groups, moments, "left"), shelf.find(groups, moments, "right")
            if known is not times:
                runs = np.zeros(len(times), np.int64)
                runs[shelf.rows] = shelf.spots.searchsorted(shelf.spots)
                ends = np.clip(_Shelf(rows, runs, known).find(starts, origins, side), starts, ends)
            return shelf.rows, starts, ends
        shelf = _Shelf(rows, groups, known, numbers)
        ends = shelf.find(groups, origins, side)
        if call.function in WINDOWS:
            return shelf.rows, shelf.find(groups, earlier(origins, call.span or ""), "right"), ends
        return shelf.rows, *shelf.back_from(groups, ends, call.nth)

    def _smoothed(self, call: LookBack, numbers: Floats, groups: Ints, is_nested: bool) -> Floats:
        from deliverycli.data.smoothing import Points, smoothed  # which brings numba

        panel, known, distinct = self.panel, self._known_from(call), self.panel.distinct
        rows = np.flatnonzero(np.isfinite(numbers) & pd.notna(known) & (groups >= 0))
        shelf = _Shelf(rows, groups, known, numbers)
        edges = np.append(np.flatnonzero(np.diff(shelf.spots, prepend=-1)), len(shelf.spots))
        means = window_statistic("rolling_mean", numbers[shelf.rows], edges[:-1], edges[1:])
        steps, cycle = self._in_steps(call.span)
        in_cycle = phases(distinct, call.span) if call.span else np.zeros(len(distinct), np.int64)
        wanted = Points(groups, steps[panel.ranks], in_cycle[panel.ranks])
        ends = edges.searchsorted(shelf.find(groups, *self._cutoff(call, is_nested)))
        return smoothed(wanted.take(shelf.rows[edges[:-1]]), means, cycle, wanted, ends)

    def _in_steps(self, span: str | None) -> tuple[Floats, float]:
        """Each distinct time, and the length of any span, counted in the usual step of a series."""
        panel = self.panel
        times = np.append(panel.distinct, earlier(panel.distinct[:1], span) if span else panel.distinct[:1])
        numbers = month_numbers(times) if panel.is_monthly else numbers_of(times)
        steps = numbers / (self._usual_step(numbers[panel.ranks]) or 1)
        return steps[:-1], float(np.sum(steps[:1] - steps[-1:]))

    def _known_from(self, call: LookBack) -> Times:
        """When each row's value of the operand becomes known."""
        panel, timeline = self.panel, self._timeline
        if not call.operand or set(timeline.outcomes or ()).isdisjoint(names_in(call.operand)):
            return panel.times
        return comparable(known_from(panel.times, panel.frame[timeline.known_at].to_numpy()[panel.rows]))

    def _cutoff(self, call: LookBack, is_nested: bool) -> tuple[Times, Side]:
        """The moment up to which each row may read, and whether that is included ("right").

        A nested call is read in rows that are already behind the origin, and counts from each of them.
        """
        if not self._timeline.horizon or (is_nested and call.function not in WINDOWS):
            return self.panel.times, "left"
        return nearest(self.panel) if is_nested else self.origins, "right"

    def _moments(self, call: LookBack) -> Times:
        """The time that a lag or lead reads for each row."""
        panel, horizon = self.panel, self._timeline.horizon
        moments = earlier(panel.distinct, call.span or "", -1 if call.function == "lead" else 1)
        if call.function == "lag" and horizon and span_of(call.span).covers(span_of(horizon)):
            moments = np.minimum(moments, panel.nearest)  # which differ over a change of clocks
        return np.asarray(moments[panel.ranks])

    def is_short(self, call: LookBack, values: Values) -> Bools:
        """Which rows look to before their series' first known value, or to after its last."""
        panel, series = self.panel, self.panel.series
        shelf = _Shelf(np.flatnonzero(~is_missing(values)[panel.rows]), series, panel.times)
        if not len(shelf.rows):
            return np.ones(len(values), bool)
        begins, ends = shelf.bounds(series)
        oldest, newest = (panel.times[shelf.rows.take(place, mode="clip")] for place in (begins, ends - 1))
        if call.function in ("lag", "lead"):
            is_short = (oldest > (moments := self._moments(call))) | (newest < moments)
        elif self._timeline.known_at:  # under which outcomes may be open anywhere
            is_short = oldest > self.origins
        else:
            # Times may be irregular, so the history ends too early only if a blank row follows it.
            every = _Shelf(np.arange(len(series)), series, panel.times)
            is_short = every.find(series, self.origins, "right") > every.find(series, newest, "right")
            if call.function in WINDOWS:
                first = earlier(self.origins, call.span or "")
                is_short |= (oldest > first + _FIRST_STEPS * self._usual_step(panel.times)) | (
                    newest <= first
                )
            else:
                is_short |= oldest > earlier(panel.times, call.span or "", call.nth) if call.span else False
                is_short |= shelf.find(series, self.origins, "right") - begins < call.nth
        return np.asarray(self.in_own_order((begins == ends) | is_short, True))

    def _usual_step(self, times: Times) -> Times:
        """The median time from one row of a series to the next, given each row's time."""
        panel = self.panel
        steps = np.diff(times)[(np.diff(panel.series) == 0) & (np.diff(panel.ranks) > 0)]
        return np.asarray(np.median(steps) if len(steps) else np.sum(times[:0] - times[:0]))

    def in_own_order(self, found: NDArray[Any], otherwise: float | None = None) -> Values:
        """The values back in the frame's order, with `otherwise` for rows without a series or time."""
        values = np.full(len(self.panel.frame), otherwise, found.dtype)
        values[self.panel.rows] = found
        return values


def looked_back_on(columns: dict[str, Column]) -> list[str]:
    """The columns that a history must hold."""
    return list(dict.fromkeys(name for column in columns.values() if column.timeline for name in column.uses))


class Recall:
    """Computes the columns of one source that look back. `before` holds the typed rows of earlier files."""

    def __init__(
        self, own: pd.DataFrame, timeline: Timeline, zone: str | None, plan: Plan, before: pd.DataFrame | None
    ) -> None:
        self._before = None if before is None else _preceding(before, own, timeline)
        self._history = History(self._joined(own), timeline, zone, plan)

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


def plan_for_new_rows(columns: dict[str, Column]) -> Plan:
    """How rows to predict get their origins."""
    timeline = columns[AHEAD].timeline if AHEAD in columns else None
    return partial(from_the_end, timeline.target) if timeline and timeline.target else nearest


def flag_short_history(
    rows: AnyFrame,
    columns: dict[str, Column],
    inputs: list[str],
    outputs: dict[str, Any],
    only: Ints | None = None,
) -> str | None:
    """Adds a reason to each row whose inputs reach beyond the rows given, or that lies past the horizon.

    The outputs are those of all rows, or `only` of some. Returns a notice, unless all such rows are there
    only as history for others.
    """
    lagged = {name: columns[name] for name in ancestry_in(columns, inputs) if columns[name].timeline}
    timeline = next((column.timeline for column in lagged.values()), None)
    if timeline is None or not len(rows):
        return None
    frame, reasons, shown = as_frame(rows), outputs["out_of_range"], slice(None) if only is None else only
    history = History(frame, timeline, columns[timeline.time].timezone, plan_for_new_rows(columns))
    panel, target = history.panel, next((name for name in columns if columns[name].role == "target"), None)
    is_known = (frame[target].notna().to_numpy() if target else np.ones(len(frame), bool))[panel.rows]
    is_far = history.origins < panel.farthest[panel.ranks]
    if only is None and target in ancestry_in(columns, inputs) and not timeline.known_at and is_known.any():
        is_far |= _past_the_horizon(panel, panel.ranks[is_known].max())
    short = {
        name: _short_rows(history, column.formula or "", frame)[shown] for name, column in lagged.items()
    }
    is_short, is_far = np.any(list(short.values()), axis=0), history.in_own_order(is_far, False)[shown]
    for reason, flagged in ((_TOO_SHORT, is_short), (_TOO_FAR, is_far)):
        reasons[flagged & (reasons != "")] += "; "
        reasons[flagged] += reason
    # Nothing was learned about a step past the horizon, so such a row gets no range.
    outputs |= {end: np.where(is_far, np.nan, outputs[end]) for end in ("low", "high")}

    # A forecast is for each series' last row, and all that follow its last known target.
    is_last = np.diff(panel.series, append=-1) != 0
    is_wanted = history.in_own_order((panel.ranks > panel.latest(is_known)) | is_last, True)[shown]
    needs = [lagged[name].formula or "" for name, own in short.items() if (own & is_wanted).any()]
    if not needs:
        return None
    later = ", and the later rows that lead reads" if any("lead(" in formula for formula in needs) else ""
    return (
        f"The {_TOO_SHORT} for {count(int(np.sum(is_short & is_wanted)), 'row')} to predict, so "
        f"{listing(needs, most=3)} had missing values or too few rows. They are marked in out_of_range. "
        f"Give each series' earlier rows too, with their outcomes{later}."
        + (" Rows past the horizon have no range." if is_far.any() else "")
    )


def _past_the_horizon(panel: Panel, end: int) -> Bools:
    """The rows further than the horizon after the last outcome, whose time has the rank `end`.

    A lag shows its model that it is missing. A latest value only grows stale, so its model refuses such rows.
    """
    timeline = panel.timeline
    is_far: Bools = panel.farthest[panel.ranks] > last_origin(panel, end)
    if not (timeline.from_origins and is_far.any()):
        return is_far
    times = panel.frame[timeline.time].to_numpy()[panel.rows]
    kind = "datetime" if times.dtype.kind == "M" else "number"
    last, first = (spell(numbers_of(part).min(), kind) for part in (times[panel.ranks == end], times[is_far]))
    raise DataError(
        f"the outcomes end at {last}, and the model predicts {timeline.farthest or timeline.horizon} ahead "
        f"at most, which leaves {count(int(is_far.sum()), 'row')} {_TOO_FAR}, from {first} on.",
        "Remove those rows, or give the outcomes since. To see further, make a study with a longer horizon.",
    )


def _short_rows(history: History, formula: str, frame: pd.DataFrame) -> Bools:
    """Which rows lack history for any call in the formula."""
    found = [np.zeros(len(frame), bool)]

    def watch(call: LookBack, values: Values, by: list[Values], is_nested: bool) -> Values:
        if call.operand and not is_nested:
            found.append(history.is_short(call, values))
        return history.look_back(call, values, by, is_nested)

    evaluate(formula, frame, watch)
    return np.asarray(np.any(found, axis=0))
