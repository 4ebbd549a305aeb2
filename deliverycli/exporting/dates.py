"""The Gregorian calendar in plain arithmetic. A moment is in microseconds since 1970; NaN stays NaN.

`PARTS` mirrors `expressions.functions.date_part`, and adds the parts that `models.encoding.Numeric` takes.
"""

from collections.abc import Callable

import numpy as np

from deliverycli.exporting.graph import Tensor

SECOND = 1e6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_MONTH_STARTS = np.cumsum([0.0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_FOLLOWS_LEAP_DAY = (np.arange(13) >= 2).astype(np.float64)
_MEAN_YEAR = 365.2425
_DAYS_BEFORE_1970 = 719_162


def date(moments: Tensor) -> Tensor:
    return _floor_divide(moments, DAY) * DAY


def time_of_day(moments: Tensor) -> Tensor:
    return moments - date(moments)


def make_date(year: Tensor, month: Tensor, day: Tensor) -> Tensor:
    """Midnight of that day, or NaN if there is none. Mirrors `expressions.functions._make_date`."""
    months = _month_starts(year) * month.as_column().equals(np.arange(1.0, 14)).cast()
    moments = (_new_year(year) + months.row_sums() + day.op("Floor") - 1) * DAY
    is_real = _year(moments).equals(year) & _month(moments).equals(month) & _day(moments).equals(day)
    return (is_real & (year >= 1) & (year <= 9999)).choose(moments, np.nan)


def _floor_divide(amount: Tensor, unit: float) -> Tensor:
    return (amount / unit).op("Floor")


def _new_year(year: Tensor) -> Tensor:
    """1 January of the year, in days since 1970."""
    past = year - 1
    return (
        365 * past
        + _floor_divide(past, 4)
        - _floor_divide(past, 100)
        + _floor_divide(past, 400)
        - _DAYS_BEFORE_1970
    )


def _year(moments: Tensor) -> Tensor:
    days = _floor_divide(moments, DAY)
    nearest = (days / _MEAN_YEAR).op("Round") + 1970
    return nearest - (days < _new_year(nearest)).cast()


def _days_into_year(moments: Tensor) -> Tensor:
    return _floor_divide(moments, DAY) - _new_year(_year(moments))


def _month_starts(year: Tensor) -> Tensor:
    """The days of the year before each month and before the next year, of shape (rows, 13)."""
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
    since_a_monday = _floor_divide(moments, DAY) + 3
    return since_a_monday - 7 * _floor_divide(since_a_monday, 7)


def _week(moments: Tensor) -> Tensor:
    """The ISO week, which belongs to the year of its Thursday."""
    return _floor_divide(_days_into_year(moments + (3 - _weekday(moments)) * DAY), 7) + 1


PARTS: dict[str, Callable[[Tensor], Tensor]] = {
    "elapsed": lambda moments: moments / DAY,
    "year": _year,
    "quarter": lambda moments: _floor_divide(_month(moments) + 2, 3),
    "month": _month,
    "week": _week,
    "day": _day,
    "dayofyear": lambda moments: _days_into_year(moments) + 1,
    "weekday": _weekday,
    "time_of_day": lambda moments: time_of_day(moments) / HOUR,
    "hour": lambda moments: _floor_divide(time_of_day(moments), HOUR),
    "minute": lambda moments: _floor_divide(moments - _floor_divide(moments, HOUR) * HOUR, MINUTE),
    "second": lambda moments: _floor_divide(moments - _floor_divide(moments, MINUTE) * MINUTE, SECOND),
}
