"""The Gregorian calendar in plain arithmetic. A moment is in microseconds since 1970; NaN stays NaN."""

from collections.abc import Callable

import numpy as np

from deliverycli.exporting.graph import Tensor

SECOND, MINUTE, HOUR, DAY = 1e6, 60e6, 3600e6, 86_400e6

_MONTH_STARTS = np.cumsum([0.0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_FOLLOWS_LEAP_DAY = (np.arange(13) >= 2).astype(np.float64)
_MEAN_YEAR = 365.2425
_DAYS_BEFORE_1970 = 719_162


def date(moments: Tensor) -> Tensor:
    return _whole(moments, DAY) * DAY


def time_of_day(moments: Tensor) -> Tensor:
    return moments - date(moments)


def make_date(year: Tensor, month: Tensor, day: Tensor) -> Tensor:
    """A gap for a day that the calendar does not have."""
    months = _month_starts(year) * month.as_column().equals(np.arange(1.0, 14)).cast()
    moments = (_new_year(year) + months.row_sums() + day.op("Floor") - 1) * DAY
    is_real = _year(moments).equals(year) & _month(moments).equals(month) & _day(moments).equals(day)
    return (is_real & (year >= 1) & (year <= 9999)).choose(moments, np.nan)


def _whole(amount: Tensor, unit: float) -> Tensor:
    return (amount / unit).op("Floor")


def _new_year(year: Tensor) -> Tensor:
    """In days since 1970."""
    past = year - 1
    return 365 * past + _whole(past, 4) - _whole(past, 100) + _whole(past, 400) - _DAYS_BEFORE_1970


def _year(moments: Tensor) -> Tensor:
    days = _whole(moments, DAY)
    nearest = (days / _MEAN_YEAR).op("Round") + 1970
    return nearest - (days < _new_year(nearest)).cast()


def _days_into_year(moments: Tensor) -> Tensor:
    return _whole(moments, DAY) - _new_year(_year(moments))


def _month_starts(year: Tensor) -> Tensor:
    """Of shape (rows, 13): how many days of the year come before each month, and before the next year."""
    leap_days = _new_year(year + 1) - _new_year(year) - 365
    return leap_days.as_column() * _FOLLOWS_LEAP_DAY + _MONTH_STARTS


def _days_into_months(moments: Tensor) -> Tensor:
    return _days_into_year(moments).as_column() - _month_starts(_year(moments))


def _month(moments: Tensor) -> Tensor:
    return moments.op("IsNaN").choose(np.nan, (_days_into_months(moments) >= 0).cast().row_sums())


def _day(moments: Tensor) -> Tensor:
    days = _days_into_months(moments)
    least = (days >= 0).choose(days, np.inf).op("ReduceMin", [1], keepdims=0)
    return moments.op("IsNaN").choose(np.nan, least + 1)


def _weekday(moments: Tensor) -> Tensor:
    since_a_monday = _whole(moments, DAY) + 3
    return since_a_monday - 7 * _whole(since_a_monday, 7)


def _week(moments: Tensor) -> Tensor:
    """An ISO week belongs to the year of its Thursday."""
    return _whole(_days_into_year(moments + (3 - _weekday(moments)) * DAY), 7) + 1


PARTS: dict[str, Callable[[Tensor], Tensor]] = {
    "elapsed": lambda moments: moments / DAY,
    "year": _year,
    "quarter": lambda moments: _whole(_month(moments) + 2, 3),
    "month": _month,
    "week": _week,
    "day": _day,
    "dayofyear": lambda moments: _days_into_year(moments) + 1,
    "weekday": _weekday,
    "time_of_day": lambda moments: time_of_day(moments) / HOUR,
    "hour": lambda moments: _whole(time_of_day(moments), HOUR),
    "minute": lambda moments: _whole(moments - _whole(moments, HOUR) * HOUR, MINUTE),
    "second": lambda moments: _whole(moments - _whole(moments, MINUTE) * MINUTE, SECOND),
}
