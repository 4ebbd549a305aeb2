"""Proposes what names a series, the horizon, and a test that suits it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.audit.records import Question
from deliverycli.data.rows import numbers_of
from deliverycli.drafting.answers import NONE, Given
from deliverycli.drafting.draft import Draft, Line
from deliverycli.errors import UsageError
from deliverycli.expressions.spans import span_of
from deliverycli.expressions.types import is_file_order
from deliverycli.profiling.panels import panel_in
from deliverycli.profiling.statistics import is_date, is_number

_MINUTE = 60e6  # in microseconds, as dates are counted
_DAY = 24 * 60 * _MINUTE
_UNITS = {"mo": 365.25 / 12 * _DAY, "w": 7 * _DAY, "d": _DAY, "h": 60 * _MINUTE, "min": _MINUTE}
_UNEVEN = 0.09  # of a unit: months differ by so much, though a usual step of four weeks is no month
_FEWEST_ROWS = 60  # fewer can seem to remember by chance
_TESTED_ROWS = 4000  # enough to give a score to about 2%
_TESTED_TIMES = 12  # since the series of one time share their shocks


class Step(NamedTuple):
    """The time from one row of a series to the next."""

    amount: float
    unit: str  # none if the time is a number

    @classmethod
    def nearest(cls, length: float, is_for_dates: bool) -> "Step":
        """The length in the largest unit that fits it a whole number of times."""
        if not is_for_dates:
            return cls(round(length, 9) or 1, "")
        for unit, size in _UNITS.items():
            amount = round(length / size)
            if amount and abs(length / size - amount) < _UNEVEN and (unit, length) != ("mo", 28 * _DAY):
                return cls(amount, unit)
        return cls(max(1, amount), "min")

    @property
    def length(self) -> float:
        return self.amount * _UNITS.get(self.unit, 1)

    def span(self, steps: int = 1) -> str:
        if self.unit in ("min", "h") and not (steps * self.length) % _DAY:
            return f"{steps * self.length / _DAY:.0f}d"
        return f"{self.amount * steps:.9f}".rstrip("0").rstrip(".") + self.unit

    def steps_in(self, span: str) -> float:
        """How many steps the span holds."""
        months, minutes, steps = span_of(span)
        return (months * _UNITS["mo"] + minutes * _MINUTE + steps) / self.length


@dataclass(frozen=True)
class Series:
    time: str
    names: tuple[str, ...]
    step: Step
    horizon: tuple[str, ...]  # one span, or the two ends of a range
    is_told: bool  # the horizon was given

    @property
    def ahead(self) -> tuple[int, int]:
        """The fewest and the most steps from an origin to a row."""
        first, last = (max(1, round(self.step.steps_in(self.horizon[end]))) for end in (0, -1))
        return first, last


def series_in(draft: Draft, train: pd.DataFrame, given: Given) -> Series | None:
    """The series to forecast: those that were named or given a horizon, or else regular ones."""
    time, is_told = draft.time, given.horizon not in (None, NONE)
    if not time or is_file_order(draft.columns[time].settings.get("formula")):
        if is_told or given.series:
            raise UsageError("--horizon and --series need a column that is the time.", "Name it with --time.")
        return None
    if given.series:
        _declare_names(draft, train, given.series, "")
    # A new group has no earlier targets, and events have no steps.
    if given.horizon == NONE or not (
        is_told or (len(train) >= _FEWEST_ROWS and not draft.with_role("group", "known_at"))
    ):
        return None
    names = [name for name in draft.with_role("group", "feature", "ignore") if name in train]
    names = [name for name in names if "formula" not in draft.columns[name].settings]
    panel = panel_in(train, numbers_of(train[time]), names, given.series)
    if not (panel.is_regular or is_told or (given.series and panel.step)):
        return None
    step = Step.nearest(panel.step or (_DAY if is_date(train[time]) else 1), is_date(train[time]))
    return Series(time, panel.names, step, _horizon(given.horizon, step), is_told)


def _horizon(asked: str | None, step: Step) -> tuple[str, ...]:
    """Every step up to the span asked for. Beside dates, a plain number counts steps."""
    ends = []
    for span in (asked or step.span()).split(","):
        is_for_dates = span_of(span).is_for_dates
        if (is_for_dates and not step.unit) or (step.unit and not is_for_dates and float(span) % 1):
            raise UsageError(
                f"--horizon {span} does not fit the time column.",
                "For dates give a span such as 28d, or a count of steps; for numbers, a plain number.",
            )
        ends.append(step.span(int(float(span))) if step.unit and not is_for_dates else span)
    if ends[1:]:
        return tuple(dict.fromkeys(sorted(ends, key=step.steps_in)))
    return (step.span(), *ends) if round(step.steps_in(ends[0])) > 1 else tuple(ends)


def propose_horizon(draft: Draft, train: pd.DataFrame, series: Series) -> None:
    """Declares the series and the horizon, and asks for that unless it was given."""
    if series.names and "series" not in draft.data:
        _declare_names(draft, train, series.names, f"each has its own rows, {series.step.span()} apart")
    ends = [_plain(span) for span in series.horizon]
    reason = "every step between the two is predicted" if ends[1:] else "how far ahead predictions are made"
    draft.data["horizon"] = Line({"horizon": ends if ends[1:] else ends[0]}, reason)
    if not series.is_told:
        text = (
            f"Earlier values of {draft.target} tell of later ones, so the model will use them. How far ahead "
            f"will you predict, counted from the latest {draft.target} that you will know?"
        )
        careful, plain = ("--horizon", NONE), ("--horizon", series.horizon[0])
        draft.questions.append(
            Question(
                kind="horizon", columns=(series.time,), open=False, text=text, careful=careful, plain=plain
            )
        )


def propose_test(draft: Draft, train: pd.DataFrame, series: Series) -> bool:
    """Makes the test a few whole horizons, so that the model learns from recent rows. False if none fits."""
    first, last = series.ahead
    times = numbers_of(train[series.time])
    at_once = np.count_nonzero(times > times.max() - series.step.length / 2)
    # The usual test has a third as many rows as the training split.
    room = len(train) / 3 // (at_once * last)
    if first == last or not room:
        return False
    horizons = int(min(room, math.ceil(max(_TESTED_ROWS / at_once, _TESTED_TIMES) / last)))
    draft.data["test_last"] = Line({"test_last": _plain(series.step.span(horizons * last))}, "whole horizons")
    draft.data["sizes"] = Line({"sizes": {"train": 0.8, "validation": 0.2}}, "of the rows before the test")
    return True


def _declare_names(draft: Draft, train: pd.DataFrame, names: tuple[str, ...], reason: str) -> None:
    draft.data["series"] = Line({"series": list(names)}, reason)
    for name in names:
        if is_number(train[name]) and draft.columns[name].role == "feature":
            draft.columns[name].settings["type"] = "category"


def _plain(span: str) -> str | float:
    """A span as a value that YAML writes without quotes."""
    return span if span[-1].isalpha() else int(span) if span.isdigit() else float(span)
