"""Proposes the time column, and the features that a model can take from it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.drafting.draft import Draft, Line
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.functions import date_part
from deliverycli.expressions.syntax import in_formula
from deliverycli.expressions.types import ROW_NUMBER
from deliverycli.profiling.clocks import Clock, dates_the_rows, possible_clocks
from deliverycli.profiling.names import names_a_birth, names_something_earlier
from deliverycli.profiling.relations import unexplained_by
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    codes_of,
    complete_numbers,
    follows,
    is_date,
    is_number,
    is_time_of_day,
    rank_correlation,
    rank_scores,
    sample_of,
)
from deliverycli.protocol.columns import Role

_MOST_UNDATED = 0.1  # of the rows, since they are left out
_MOST_AT_ONCE = 0.25  # of the rows; a larger moment would fill a held-out split alone
_IN_STEP = 0.8  # leaves room for delays between dates that belong together
_TRENDING, _FEWEST_FOR_A_TREND = 0.5, 20  # a rank correlation that chance seldom gives on so many rows
_LASTING, _STRETCHES = 0.1, 10  # of the variance, as a steady drift that correlates by 0.3 gives
_FAR_DAYS = 20 * 365  # beyond all other dates, and beyond their span: a mark such as 9999-12-31
_FEWEST_MOMENTS = 5  # one for each held-out split, and some to learn and to probe from
_WHY_TIME = "the split follows it, so that the model is scored on later rows"
_IF_NO_FORECAST = "Will you predict rows later than these? If order truly plays no part, use role: ignore."
_IF_A_TRAIT = (
    "Does {source} describe the thing, as a car's year does, and not when its row arose? "
    "Then remove its role, this line and all that uses {name}."
)
_IF_NEWEST_FIRST = "Are the newest rows at the top of the file? Then put a minus before the formula."
# A part helps only where the training rows see its whole cycle.
_DAYS_NEEDED = {"hour": 3, "weekday": 21, "month": 700}
_DAYS_TO_MEET_EVERY_MONTH = 450  # the last fifth is the test


def propose_time(draft: Draft, frame: pd.DataFrame) -> None:
    free = draft.with_role("feature")
    marked = {name: _without_marks(draft.columns[name], frame[name]) for name in free if is_date(frame[name])}
    frame = frame.assign(**marked).iloc[sample_of(len(frame))].reset_index(drop=True)
    clocks = [name for name in free if is_time_of_day(frame[name])]
    for first in clocks[:1]:
        _set_later_dates_aside(draft, frame[clocks], first)
    clocks = [name for name in clocks if draft.columns[name].role == "feature"]
    for name in clocks:
        draft.columns[name].propose("a time of day", role="ignore")
    dates = [name for name in free if dates_the_rows(name, frame[name]) and _can_split(frame[name])]
    if dates:
        stem = _moment_of_the_row(frame, dates)
        _set_later_dates_aside(draft, frame, stem)
        moments = frame[stem]
        if clocks and moments.dt.normalize().equals(moments):
            draft.columns[stem].propose("the day", role="ignore")
            formula = f"combine({in_formula(stem)}, {in_formula(clocks.pop(0))})"
            stem, moments = draft.derive("moment", formula, ""), evaluate(formula, frame)
        _make_time(draft, frame, stem, moments)
    else:
        plain = (clock for clock in _clocks_among(draft, frame, "feature", "ignore") if clock.is_plain)
        if found := next((clock for clock in plain if _can_split(pd.Series(clock.moments(frame)))), None):
            follow(draft, frame, found)
    for name in clocks:
        clock = in_formula(name)
        draft.derive(f"{name}_hour", f"hour({clock}) + minute({clock}) / 60", f"{name} as a number")


def doubtful_clocks(draft: Draft, frame: pd.DataFrame) -> list[Clock]:
    """What could be the time, though `propose_time` was not sure of it."""
    frame = frame.iloc[sample_of(len(frame))]
    clocks = _clocks_among(draft, frame, "feature", "id")
    return [clock for clock in clocks if can_follow(pd.Series(clock.moments(frame)))]


def can_follow(moments: pd.Series) -> bool:
    return bool(moments.isna().mean() <= _MOST_UNDATED and moments.nunique() >= _FEWEST_MOMENTS)


def _clocks_among(draft: Draft, frame: pd.DataFrame, *roles: Role) -> list[Clock]:
    amounts = set(draft.amounts)
    return possible_clocks(
        frame[[name for name in draft.with_role(*roles) if name in frame and name not in amounts]]
    )


def follow(draft: Draft, frame: pd.DataFrame, clock: Clock, evidence: str = "") -> None:
    """Makes the clock the study's time."""
    features = draft.with_role("feature")
    frame = frame.iloc[sample_of(len(frame))].reset_index(drop=True)
    if clock.formula:
        moments = evaluate(clock.formula, frame)
        name = "date" if is_date(moments) else "period" if clock.columns else "row"
        name = draft.derive(name, clock.formula, clock.meaning)
        for source in clock.columns[:1]:
            if draft.columns[source].role != "id":
                draft.columns[source].propose(f"{name} stands in for it", role="ignore")
        for part in clock.columns[1:]:
            draft.columns[part].settings["type"] = "number"
    else:
        name, moments = clock.columns[0], frame[clock.columns[0]]
    draft.columns[name].propose(evidence)
    if len(clock.columns) == 1 and clock.formula and clock.columns[0] in features:
        draft.columns[name].ask(_IF_A_TRAIT.format(name=name, source=clock.columns[0]))
    if is_date(moments):
        _set_later_dates_aside(draft, frame.assign(**{name: moments}), name)
        _make_time(draft, frame, name, moments)
    else:
        question = _IF_NO_FORECAST if clock.columns else _IF_NEWEST_FIRST
        draft.columns[name].propose(_WHY_TIME, question, role="time")


def propose_trend(draft: Draft, train: pd.DataFrame) -> str | None:
    """The time as a feature, but only where the target needs it: else a model carries on a chance level."""
    for time in draft.with_role("time"):
        moments, target = numbers_of(train[time]), train[draft.target].to_numpy()
        # Strong features can drown a steady drift, which later rows feel all the same.
        read = [name for name in draft.features_in(train) if "formula" not in draft.columns[name].settings]
        left = unexplained_by(complete_numbers(train[read]), target)
        close = max(rank_correlation(moments, target), -rank_correlation(moments, left), key=abs)
        # New rows have no place in the file's order.
        is_known = draft.columns[time].settings.get("formula") != ROW_NUMBER
        is_trending = abs(close) >= _TRENDING or _keeps_its_level(moments, left)
        if is_trending and len(train) >= _FEWEST_FOR_A_TREND and is_known:
            at = in_formula(time)
            years = f"year({at}) + (dayofyear({at}) + hour({at}) / 24) / 366"
            reason = "the target moves with time"
            return draft.derive("trend", years if is_date(train[time]) else at, reason)
    return None


def _keeps_its_level(moments: Floats, values: Floats) -> bool:
    """Whether the last stretch of time foretells the next clearly better than all the earlier ones do."""
    if len(values) < FEWEST_ROWS:
        return False
    stretches = np.array_split(rank_scores(values)[np.argsort(moments, kind="stable")], _STRETCHES)
    levels = np.array([stretch.mean() for stretch in stretches])
    by_all = levels[2:] - (np.cumsum(levels) / np.arange(1, _STRETCHES + 1))[1:-1]
    return bool(np.mean(by_all**2) - np.mean(np.diff(levels[1:]) ** 2) >= _LASTING)


def _without_marks(line: Line, dates: pd.Series) -> pd.Series:
    """Declares as a gap the first or last date, if it recurs far from all others."""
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
            return _without_marks(line, dates.mask(dates == end))
    return dates


def _can_split(moments: pd.Series) -> bool:
    if moments.isna().mean() > _MOST_UNDATED:
        return False
    return bool(moments.value_counts(normalize=True).iloc[0] <= _MOST_AT_ONCE)


def _moment_of_the_row(frame: pd.DataFrame, dates: list[str]) -> str:
    """The first date that keeps step with the last: the order's, not the shipping or the joining date."""
    seconds = {name: numbers_of(frame[name]) for name in dates}
    dates = sorted(dates, key=lambda name: float(np.nanmean(seconds[name])))
    return next(name for name in dates if rank_correlation(seconds[name], seconds[dates[-1]]) >= _IN_STEP)


def _set_later_dates_aside(draft: Draft, frame: pd.DataFrame, time: str) -> None:
    for name in draft.features_in(frame):
        if not is_date(frame[name]) or names_something_earlier(name):
            continue
        if (frame[name] > frame[time]).sum() > (frame[name] < frame[time]).sum():
            question = f"Is it already fixed at {time}, as a deadline is? Only then remove its role."
            draft.columns[name].propose(f"comes later than {time}", question, role="after")


def _make_time(draft: Draft, frame: pd.DataFrame, name: str, moments: pd.Series) -> None:
    draft.columns[name].propose(_WHY_TIME, _IF_NO_FORECAST, role="time")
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
        if not any(follows(codes_of(features[name]), codes_of(values)) for name in alike):
            yield part
