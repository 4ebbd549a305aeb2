"""Stepping back along a time column, which holds dates or numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deliverycli.errors import DataError
from deliverycli.expressions.spans import span_of

Times = NDArray[Any]  # datetime64[us] or float64, without gaps

_DECIMALS = 9  # so that 0.3 - 0.1 is 0.2
_DAY = np.timedelta64(1, "D")
_LAST_WEEK = 7 * _DAY  # a month's last trading day, or its last weekly row, lies within it


def comparable(times: Times) -> Times:
    """The times, as `earlier` would give them."""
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
    """Which times lie in the stretch that ends with the latest.

    Months that end in a month's last week are calendar months, so that February takes no day of January.
    """
    latest = times.max(keepdims=True)
    start = earlier(latest, written)
    if span_of(written).months and _last_days(latest.astype("M8[M]")) - latest.astype("M8[D]") < _LAST_WEEK:
        return np.asarray(times.astype("M8[M]") > start.astype("M8[M]"))
    return np.asarray(comparable(times) > start)


def _last_days(months: Times) -> Times:
    return np.asarray((months + np.timedelta64(1, "M")).astype("M8[D]") - _DAY)
