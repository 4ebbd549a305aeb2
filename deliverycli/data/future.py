"""The rows that follow each series' end, with their inputs: given, or made where all are foreseeable."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.calendars import continued
from deliverycli.data.casting import cast
from deliverycli.data.columns import Typed, derived_again, read_columns
from deliverycli.data.history import plan_for_new_rows
from deliverycli.data.origins import Panel, last_origins, series_of
from deliverycli.data.rows import Values, frame_of, numbers_of, spell, stacked, values_of
from deliverycli.data.times import Times, distance
from deliverycli.errors import DataError, UsageError
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import in_formula
from deliverycli.expressions.types import DATE_PARTS
from deliverycli.files.numbers import Decimal
from deliverycli.files.raw import from_series
from deliverycli.protocol.columns import LATE_ROLES, Column, Timeline, ancestry_in, recent_ancestry_in
from deliverycli.protocol.schema import Protocol
from deliverycli.wording import count, listing

Foreseen = dict[
    str, str | None
]  # a source column's formula of the time, or None if each series keeps its value


def foreseen_in(protocol: Protocol, frame: pd.DataFrame, names: list[str]) -> Foreseen | None:
    """Those of the source's columns whose future these rows tell: a series' traits, and parts of the date."""
    if not (protocol.horizon and protocol.timeline and protocol.time):
        return None
    series, time = series_of(frame, protocol.series), in_formula(protocol.time)
    dates = frame.drop_duplicates(protocol.time) if frame[protocol.time].dtype.kind == "M" else None
    found: Foreseen = {}
    for name in protocol.sources_of(names):
        if name == protocol.time or protocol.columns[name].role in LATE_ROLES:
            continue
        formulas = () if dates is None else _date_formulas(dates, name, time)
        if formula := next((one for one in formulas if _gives(one, frame, name)), None):
            found[name] = formula
        elif frame[name].groupby(series).nunique().max() <= 1:
            found[name] = None
    return found


def _date_formulas(dates: pd.DataFrame, name: str, time: str) -> Iterator[str]:
    """Formulas of the time that give the column in these rows: its date, or a part plus a constant."""
    if dates[name].dtype.kind == "M":
        yield f"date({time})"
        return
    for part in DATE_PARTS:
        shifts = np.unique(_as_numbers(dates[name]) - evaluate(f"{part}({time})", dates).to_numpy())
        # A column that never changes matches any part that has not changed yet, unless it is that year.
        is_telling = dates[name].nunique() > 1 or (part == "year" and not shifts.any())
        if len(shifts) == 1 and np.isfinite(shifts[0]) and is_telling:
            yield f"{part}({time}) + {shifts[0]:.17g}"


def _gives(formula: str, frame: pd.DataFrame, name: str) -> bool:
    column = frame[name]
    return bool(
        (evaluate(formula, frame) == (column if column.dtype.kind == "M" else _as_numbers(column))).all()
    )


def _as_numbers(column: "pd.Series[float]") -> Floats:
    return np.asarray(pd.to_numeric(column.astype(object), errors="coerce"), np.float64)


@dataclass(frozen=True)
class Future:
    """A history and the rows that follow it, with every column derived."""

    frame: pd.DataFrame
    rows: Ints  # those to forecast, by series and time
    ahead: Floats
    given: int  # the rows after so many were made
    notices: list[str]


@dataclass(frozen=True)
class Forecaster:
    """Finds or makes the rows to forecast, for a frozen model's columns and the `inputs` among them."""

    columns: dict[str, Column]
    inputs: list[str]
    target: str
    foreseen: Foreseen

    @cached_property
    def timeline(self) -> Timeline:
        timeline = next((column.timeline for column in self.columns.values() if column.timeline), None)
        if not (timeline and timeline.horizon and self.target in self.columns):
            raise UsageError(
                f"this model does not predict from the history of {self.target} at a horizon.",
                "Give the rows to predict to `predict`, or make a study with one, as in: init --horizon 28d.",
            )
        return timeline

    @cached_property
    def plain(self) -> dict[str, Column]:
        """The columns to read first: the source's, and those that place a row or give its target."""
        names = ancestry_in(self.columns, [*read_columns(self.columns), *self.timeline.uses, self.target])
        return {name: column for name, column in self.columns.items() if name in names}

    @cached_property
    def needed(self) -> list[str]:
        """The source's columns whose future values the model reads, and that cannot be foreseen."""
        timeline = self.timeline
        # The seal knows a row by the source's columns, so those behind its time must be right too.
        recent = recent_ancestry_in(
            self.columns, [*self.inputs, timeline.time], timeline.farthest or timeline.horizon
        )
        known = {timeline.time, *ancestry_in(self.columns, list(timeline.series)), *self.foreseen}
        return [name for name in read_columns(self.columns) if name in recent and name not in known]

    def future(self, read: Callable[[dict[str, Column]], Typed]) -> Future:
        """The future of the rows that `read` types by the columns that it is given."""
        typed = read(self.plain)
        frame, name = typed.frame(self.plain), typed.source.name
        if frame[self.target].isna().all():
            raise DataError(f"{name} has no row with a {self.target}.", "Give each series' history.")
        made = self._made(frame)
        if made is None and not len(self._to_forecast(frame)[0]):
            raise DataError(
                f"the times of {name} follow no calendar that can be carried on.",
                f"Give a longer history, or add the rows to forecast, with their {self.target} left empty.",
            )
        whole = frame if made is None else stacked([frame, made])
        rows, ahead = self._to_forecast(whole)
        notices, is_given = [], rows < len(frame)
        if self.needed:
            notices = self._missing(name, whole, rows[is_given], rows[~is_given])
            whole, rows, ahead = frame, *self._to_forecast(frame)
        values = {name: values_of(whole[name]) for name in self.plain} | self._foreseen(whole, rows)
        source = replace(typed.source, lines=np.resize(typed.source.lines, len(whole)))
        typed = replace(typed, source=source, columns=self.columns | typed.columns, values=values)
        typed = derived_again(typed, self.columns.keys() - self.plain.keys(), plan_for_new_rows(self.columns))
        return Future(typed.frame(self.columns), rows, ahead, len(frame), notices)

    def _panel(self, frame: pd.DataFrame) -> Panel:
        return Panel(frame, self.timeline, self.columns[self.timeline.time].timezone)

    def _to_forecast(self, frame: pd.DataFrame) -> tuple[Ints, Floats]:
        """The rows after each series' last outcome that the horizon reaches, and how far ahead they are."""
        panel = self._panel(frame)
        is_wanted, origins = last_origins(self.target, panel)
        is_wanted &= panel.farthest[panel.ranks] <= origins
        if self.timeline.farthest:
            is_wanted &= panel.nearest[panel.ranks] >= origins
        ahead = distance(panel.times[is_wanted], origins[is_wanted], self.timeline.horizon or "")
        return panel.rows[is_wanted], ahead

    def _made(self, frame: pd.DataFrame) -> pd.DataFrame | None:
        """The rows of each series' calendar that the frame lacks, as copies of its last without outcomes."""
        panel, timeline = self._panel(frame), self.timeline
        is_past = ~last_origins(self.target, panel)[0]
        times = frame[timeline.time].to_numpy()[panel.rows]
        found = continued(panel.series[is_past], times[is_past], timeline.farthest or timeline.horizon or "")
        if found is None:
            return None
        lasts, coming = np.flatnonzero(is_past)[found[0]], found[1]
        is_new = ~_is_among(
            panel.series[lasts], panel.on_axis(coming), panel.series[~is_past], panel.times[~is_past]
        )
        rows = panel.rows[lasts[is_new]]
        late = [name for name, column in self.plain.items() if column.role in LATE_ROLES]
        values = {
            name: pd.api.extensions.take(
                values_of(frame[name]), np.full(len(rows), -1) if name in late else rows, allow_fill=True
            )
            for name in self.plain
        }
        return frame_of(values | {timeline.time: coming[is_new].astype(times.dtype)}, len(rows))

    def _foreseen(self, frame: pd.DataFrame, rows: Ints) -> dict[str, Values]:
        """The foreseeable columns, filled in for the rows to forecast."""
        series, filled = series_of(frame, self.timeline.series), {}
        is_wanted = frame.index.isin(rows)
        for name, formula in self.foreseen.items():
            if name not in frame:
                continue
            if formula:
                raw = from_series(evaluate(formula, frame.iloc[rows]), Decimal.POINT, keep_spelling=True)
                both = stacked(
                    [frame[[name]], frame_of({name: cast(raw, self.columns[name]).values}, len(rows))]
                )
                places = np.arange(len(frame))
                places[rows] = len(frame) + np.arange(len(rows))
                filled[name] = values_of(both[name]).take(places)
            else:
                column = frame[name]
                filled[name] = values_of(
                    column.mask(is_wanted & column.isna(), column.groupby(series).transform("last"))
                )
        return filled

    def _missing(self, name: str, frame: pd.DataFrame, given: Ints, absent: Ints) -> list[str]:
        """Notices of the future inputs that are missing. Refuses rows in which one is missing throughout."""
        blanks = {column: frame[column].isna().to_numpy()[given] for column in self.needed}
        if unknown := [column for column, is_blank in blanks.items() if is_blank.all()]:
            raise DataError(
                f"the model needs the future values of {listing(unknown)}, and {name} has none for "
                f"{self._named(frame, np.append(given, absent))}.",
                f"Add those rows with their {listing(self.needed)}, and {self.target} left empty. If that is "
                "not known in advance, make a study in which it has role: after.",
            )
        notices = [
            f"{column} is missing in {self._named(frame, given[is_blank])}."
            for column, is_blank in blanks.items()
            if is_blank.any()
        ]
        if len(absent):
            lacking = f"{name} has no {listing(self.needed)} for {self._named(frame, absent)}"
            notices.append(f"{lacking}. Add those rows to have them forecast.")
        return notices

    def _named(self, frame: pd.DataFrame, rows: Ints) -> str:
        if not len(rows):
            return "any row within the horizon"
        first, time = frame.iloc[rows[:1]], self.timeline.time
        moment = spell(numbers_of(first[time])[0], self.columns[time].type or "number")
        series = "".join(f", {name} {first[name].iloc[0]}" for name in self.timeline.series)
        return f"{count(len(rows), 'future row')}, first at {time} {moment}{series}"


def _is_among(series: Ints, times: Times, other_series: Ints, other_times: Times) -> Bools:
    own, others = (pd.MultiIndex.from_arrays(pair) for pair in ([series, times], [other_series, other_times]))
    return np.asarray(own.isin(others))
