"""Proposes the time column, and the features that a model can take from it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from deliverycli.audit.records import Question
from deliverycli.data.rows import numbers_of
from deliverycli.drafting.answers import NONE, Given
from deliverycli.drafting.draft import Draft, Line
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.functions import date_part
from deliverycli.expressions.syntax import in_formula, names_in
from deliverycli.expressions.types import is_file_order
from deliverycli.profiling.dates import Date, as_date, dates_in, holds_years, hours_of
from deliverycli.profiling.names import names_a_birth, names_a_time, names_a_trait, names_an_id
from deliverycli.profiling.panels import panel_in
from deliverycli.profiling.statistics import (
    codes_of,
    is_constant_within,
    is_date,
    is_number,
    is_text,
    is_time_of_day,
    is_whole,
    rank_correlation,
    sample_of,
)
from deliverycli.profiling.structures import order_of_labels
from deliverycli.profiling.table import MOST_INPUTS
from deliverycli.protocol.schema import Answers
from deliverycli.wording import listing

_MOST_UNDATED = 0.1  # of the rows, since they are left out
_MOST_AT_ONCE = 0.25  # of the rows; a larger moment would fill a held-out split alone
_IN_STEP = 0.8  # leaves room for delays between dates that belong together
_FEWEST_FOR_A_TREND = 20  # rows
_FAR_DAYS = 20 * 365  # beyond all other dates, and beyond their span: a missing code such as 9999-12-31
_WHY_TIME = "the split follows it, so that the model is scored on later rows"
# A part helps only where the training rows see its whole cycle.
_DAYS_NEEDED = {"hour": 3, "weekday": 21, "month": 700}
_DAYS_TO_MEET_EVERY_MONTH = 450  # the last fifth is the test


def propose_time(draft: Draft, frame: pd.DataFrame, given: Given) -> None:
    """Makes the time of what was given or, unasked, of the date at which each row arose."""
    free = draft.with_role("feature")
    marked = {
        name: _without_missing_codes(draft.columns[name], frame[name])
        for name in free
        if is_date(frame[name])
    }
    whole, frame = frame, frame.assign(**marked).iloc[sample_of(len(frame))].reset_index(drop=True)
    clocks = [name for name in free if is_time_of_day(frame[name])]
    for first in clocks[:1]:
        _set_later_dates_aside(draft, frame[clocks], first)
    clocks = [name for name in clocks if draft.columns[name].role == "feature"]
    for name in clocks:
        draft.columns[name].propose("a time of day", role="ignore")
    dates = list(dates_in(frame[[name for name in free if name not in draft.amounts]]))
    if given.time == NONE:
        draft.answers = Answers(not_time=tuple(name for date in dates for name in date.columns))
    elif given.time:
        _follow(draft, frame, _date_given(draft, frame, given.time, dates), clocks)
    elif date := _date_of_the_rows(
        frame, [date for date in dates if date.columns[0] not in given.after]
    ) or _period_of_a_panel(whole[[name for name in free if name not in given.after]], given):
        _follow(draft, frame, date, clocks)
        text = (
            f"The latest rows by {listing(date.columns)} will be the test. "
            "Will you predict rows that are later than those in this file?"
        )
        careful, plain = ("--time", date.written), ("--time", NONE)
        draft.questions.append(
            Question(kind="time", columns=date.columns, open=False, text=text, careful=careful, plain=plain)
        )
    for name in clocks:
        clock = in_formula(name)
        draft.derive(f"{name}_hour", f"hour({clock}) + minute({clock}) / 60", f"{name} as a number")


def _date_given(draft: Draft, frame: pd.DataFrame, written: str, dates: list[Date]) -> Date:
    if date := next((date for date in dates if written in (date.written, date.columns[0])), None):
        return date
    if written not in frame:
        return Date(() if is_file_order(written) else tuple(names_in(written)), written, "")
    if not is_text(frame[written]):
        return as_date(written, frame[written])
    order = order_of_labels(written, frame[written])
    return Date((written,), (order and order.formula) or f"number({in_formula(written)}, 1)", "its digits")


def _date_of_the_rows(frame: pd.DataFrame, dates: list[Date]) -> Date | None:
    """The first date that keeps step with the last: the order's, not the shipping or the joining date.

    One whose name suggests a trait is left to a question.
    """
    dates = [date for date in dates if not names_a_trait(date.columns[0])]
    moments = {
        date: evaluate(date.formula, frame) if date.formula else frame[date.columns[0]] for date in dates
    }
    dates = [date for date in dates if _can_split(moments[date])]
    dates = [date for date in dates if not date.formula] or dates[:1]
    seconds = {date: numbers_of(moments[date]) for date in dates}
    dates.sort(key=lambda date: float(np.nanmean(seconds[date])))
    return next((d for d in dates if rank_correlation(seconds[d], seconds[dates[-1]]) >= _IN_STEP), None)


def _period_of_a_panel(frame: pd.DataFrame, given: Given) -> Date | None:
    """A year in which each of several series has a row; once a forecast is asked for, any such number."""
    is_asked = bool(given.series) or given.horizon not in (None, NONE)
    numbers = [name for name in frame.columns if is_number(frame[name]) and name not in given.series]
    years = [name for name in numbers if holds_years(frame[name].to_numpy()) and not names_a_trait(name)]
    counts = [name for name in numbers if is_asked and is_whole(frame[name].to_numpy())]
    # Stores that are numbered in turn follow on as evenly as the periods do, and a row number does too.
    counts.sort(key=lambda name: (not names_a_time(name), names_an_id(name), frame[name].is_unique))
    for name in list(dict.fromkeys([*years, *counts]))[:MOST_INPUTS]:
        panel = panel_in(frame, frame[name].to_numpy(), [*frame.columns.drop(name)], given.series)
        if panel.is_regular and (panel.names or is_asked):
            return as_date(name, frame[name])
    return None


def _follow(draft: Draft, frame: pd.DataFrame, date: Date, clocks: list[str]) -> None:
    """Makes the date the study's time. It takes the first of the `clocks` if it has no time of day."""
    if not date.columns:
        draft.derive("row", date.written, _WHY_TIME, role="time")
        return
    name, moments = date.columns[0], evaluate(date.formula, frame) if date.formula else frame[date.columns[0]]
    if is_date(moments) and (hours := hours_of(frame[draft.features_in(frame)], date, moments)):
        formula = f"combine({date.formula or in_formula(name)}, {hours})"
        date, moments = Date(date.columns, formula, "a date and its hour"), evaluate(formula, frame)
    if date.formula:
        name = draft.derive(_noun(moments), date.formula, date.meaning)
        if not frame[date.columns[0]].is_unique or not is_text(frame[date.columns[0]]):
            draft.columns[date.columns[0]].propose(f"{name} stands in for it", role="ignore")
        for part in (part for part in date.columns[1:] if is_number(frame[part])):
            draft.columns[part].settings["type"] = "number"
    if not is_date(moments):
        draft.columns[name].settings.pop("type", None)
        draft.columns[name].propose(_WHY_TIME, role="time")
        return
    _set_later_dates_aside(draft, frame.assign(**{name: moments}), name)
    if clocks and not date.formula and moments.dt.normalize().equals(moments):
        draft.columns[name].propose("the day", role="ignore")
        formula = f"combine({in_formula(name)}, {in_formula(clocks.pop(0))})"
        name, moments = draft.derive("moment", formula, ""), evaluate(formula, frame)
    _make_time(draft, frame, name, moments)


def _noun(moments: pd.Series) -> str:
    return (
        "period" if not is_date(moments) else "date" if moments.dt.normalize().equals(moments) else "moment"
    )


def propose_trend(draft: Draft, train: pd.DataFrame) -> str | None:
    """Adds the time as a feature, and returns its name. The backtests then show whether to carry it on."""
    time = draft.time
    # New rows have no place in the file's order.
    if (
        not time
        or is_file_order(draft.columns[time].settings.get("formula"))
        or len(train) < _FEWEST_FOR_A_TREND
    ):
        return None
    at = in_formula(time)
    years = f"year({at}) + (dayofyear({at}) + hour({at}) / 24) / 366"
    return draft.derive("trend", years if is_date(train[time]) else at, "lets a model follow a moving level")


def _without_missing_codes(line: Line, dates: pd.Series) -> pd.Series:
    """The dates without a first or last one that recurs far from the others, which is declared missing."""
    for end in dates.dropna().agg(["min", "max"]).dropna().unique():
        rest = dates[dates != end]
        if not rest.count() or (dates == end).sum() < 2:
            continue
        # Days, since pandas cannot hold a span of thousands of years.
        low, high, day = (moment.toordinal() for moment in (rest.min(), rest.max(), end))
        if max(low - day, day - high) > max(_FAR_DAYS, high - low):
            mark = (
                end.strftime(line.settings["format"])
                if "format" in line.settings
                else str(end).removesuffix(" 00:00:00")
            )
            line.propose(
                f"{mark} recurs far from the other dates", missing=[*line.settings.get("missing", ()), mark]
            )
            return _without_missing_codes(line, dates.mask(dates == end))
    return dates


def _can_split(moments: pd.Series) -> bool:
    if moments.isna().mean() > _MOST_UNDATED:
        return False
    return bool(moments.value_counts(normalize=True).iloc[0] <= _MOST_AT_ONCE)


def _set_later_dates_aside(draft: Draft, frame: pd.DataFrame, time: str) -> None:
    for name in draft.features_in(frame):
        if not is_date(frame[name]):
            continue
        if (frame[name] > frame[time]).sum() > (frame[name] < frame[time]).sum():
            question = f"Is it already fixed at {time}, as a deadline is? Then use --feature."
            draft.columns[name].propose(f"comes later than {time}", question, role="after")


def _make_time(draft: Draft, frame: pd.DataFrame, name: str, moments: pd.Series) -> None:
    """Gives a date the role of time, and derives the calendar features that can be learned."""
    draft.columns[name].propose(_WHY_TIME, role="time")
    if draft.end and draft.end != name:
        draft.columns[draft.end].propose("no outcome is used before then", role="known_at")
    for part in list(_useful_parts(frame[draft.features_in(frame)], moments)):
        draft.derive(part, f"{part}({in_formula(name)})", "the time column is not an input itself")
    is_short = (moments.max() - moments.min()).days < _DAYS_TO_MEET_EVERY_MONTH
    for other in draft.features_in(frame):
        if is_date(frame[other]) and names_a_birth(other):
            draft.columns[other].propose("the age stands in for it", role="ignore")
            draft.derive("age", f"days({in_formula(name)} - {in_formula(other)}) / 365.25", "", unit="years")
        elif is_short and is_number(frame[other]) and (frame[other] == moments.dt.month).mean() > _IN_STEP:
            draft.columns[other].propose("later rows have months that no model will have met", role="ignore")


def _useful_parts(features: pd.DataFrame, moments: pd.Series) -> Iterator[str]:
    """The parts of the date that vary, and that no feature holds already."""
    days = (moments.max() - moments.min()).days
    distinct = features.nunique()
    for part, needed in _DAYS_NEEDED.items():
        values = pd.Series(date_part(part, moments.to_numpy()))
        if days < needed or part in features.columns.str.casefold() or (levels := values.nunique()) < 2:
            continue
        if part == "weekday" and moments.drop_duplicates().sort_values().diff().median().days >= 7:
            continue
        alike = distinct.index[distinct == levels]
        if not any(is_constant_within(codes_of(features[name]), codes_of(values)) for name in alike):
            yield part
