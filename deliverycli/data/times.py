"""Arithmetic on a time column, which holds dates or numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.errors import DataError
from deliverycli.expressions.spans import span_of, unit_of

Times = NDArray[Any]  # datetime64[us] or float64, none missing

_DECIMALS = 9  # so that 0.3 - 0.1 is 0.2
_DAY = np.timedelta64(1, "D")
_LAST_WEEK = 7 * _DAY  # a month's last trading day, or its last weekly row, lies within it
_DAYS_IN_MONTH = 365.25 / 12


def comparable(times: Times) -> Times:
    """The times, rounded as `earlier` rounds its results so that the two can be compared."""
    return times if times.dtype.kind == "M" else np.round(times, _DECIMALS)


def earlier(times: Times, written: str, spans: int = 1) -> Times:
    """Each time less so many spans.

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
        return comparable(times - spans * span.steps)
    if not span.months:
        return times - np.timedelta64(round(spans * span.minutes * 60e6), "us")
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    wanted = months - np.timedelta64(spans * span.months, "M")
    same_days = np.minimum(wanted + (days - months), _last_days(wanted))
    return np.asarray(
        (_last_days(wanted) if (days == _last_days(months)).all() else same_days) + (times - days)
    )


def at_least_earlier(times: Times, written: str, zone: str | None) -> Times:
    """`earlier`, and further back where a change of clocks would cut a span of hours or minutes short."""
    by_clock = earlier(times, written)
    if not zone or unit_of(written) not in ("1h", "1min"):
        return by_clock
    latest = earlier(_in_utc(times, zone, is_first=True), written)
    moments = np.minimum(by_clock, pd.DatetimeIndex(latest, tz="UTC").tz_convert(zone).tz_localize(None))
    # An hour that comes twice is known only once it has come again.
    is_early = _in_utc(moments, zone, is_first=False) > latest
    return np.asarray(moments - is_early * np.timedelta64(1, "h"), times.dtype)


def _in_utc(times: Times, zone: str, is_first: bool) -> Times:
    local = pd.DatetimeIndex(times).tz_localize(zone, np.full(len(times), is_first), "shift_forward")
    return np.asarray(local.tz_convert(None), times.dtype)


def known_by(times: Times, moment: Times, horizon: str | None) -> Bools:
    """Which outcomes, known from these times on, are known when the prediction for a moment is made.

    That is one horizon before the moment, or without a horizon just before it. A missing time is never known.
    """
    if not horizon:
        return np.asarray(times < moment)
    return np.asarray(comparable(times) <= earlier(np.append(times[pd.notna(times)], moment), horizon)[-1])


def known_from(times: Times, known_at: Times | None) -> Times:
    """When each row's outcome is known: at `known_at`, and never before the row's own time."""
    if known_at is None:
        return times
    if known_at.dtype.kind != times.dtype.kind:
        raise DataError(
            "the known_at column and the time column hold different kinds of time.",
            "Give both type: datetime, or both type: number.",
        )
    return np.asarray(np.maximum(times, known_at))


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


def month_numbers(times: Times) -> Ints:
    return times.astype("M8[M]").astype(np.int64)


def month_ends(numbers: Ints) -> Times:
    """The last day of each month, counted as `month_numbers` does."""
    return _last_days(numbers.astype("M8[M]")).astype("M8[us]")


def distance(times: Times, origins: Times, written: str) -> Floats:
    """How far each time lies after its origin, in the unit that a span is written in."""
    unit = span_of(unit_of(written))
    if not unit.is_for_dates:
        return comparable(times - origins)
    if not unit.months:
        return np.asarray((times - origins) / np.timedelta64(round(unit.minutes), "m"))
    first, second = (_day_in_month(moments) for moments in (origins, times))
    is_whole = (times == month_ends(month_numbers(times))) & (origins == month_ends(month_numbers(origins)))
    part = np.where(is_whole, 0, (second - first) / _DAY / _DAYS_IN_MONTH)
    return np.asarray(month_numbers(times) - month_numbers(origins) + part)


def phases(times: Times, written: str) -> Ints:
    """Each time's point in a cycle of this length, as a number from 0."""
    earlier(times[:0], written)  # refuses a span of the wrong kind
    span = span_of(written)
    if not span.is_for_dates:
        points = comparable(comparable(times % span.steps) % span.steps)
    elif not span.months:
        points = times.astype(np.int64) % max(round(span.minutes * 60e6), 1)
    else:
        months = month_numbers(times)
        days = 0 if (times == month_ends(months)).all() else _day_in_month(times).astype(np.int64)
        points = pd.factorize(np.broadcast_to(days, len(times)))[0] * span.months + months % span.months
    return pd.factorize(points)[0]


def _day_in_month(times: Times) -> Times:
    return np.asarray(times - times.astype("M8[M]"))
