"""Lengths of time, as a protocol writes them."""

import re
from typing import NamedTuple

_MINUTES = {"min": 1, "h": 60, "d": 24 * 60, "w": 7 * 24 * 60}
_SPELLING = re.compile(r"(\d{1,12}(?:\.\d{1,9})?) ?(min|h|d|w|mo|)", re.ASCII)
_MONTH_DAYS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MOST_YEARS = 1000  # far more would overflow a date
_REMEDY = 'Write it as "30min", "6h", "7d", "2w" or "1mo"; if the time column holds numbers, as a number.'


class Span(NamedTuple):
    """Calendar months and minutes; or `steps`, for a time column that holds numbers."""

    months: int = 0
    minutes: float = 0.0
    steps: float = 0.0

    @property
    def is_for_dates(self) -> bool:
        return not self.steps

    def plus(self, other: "Span") -> "Span":
        return Span(self.months + other.months, self.minutes + other.minutes, self.steps + other.steps)

    def covers(self, other: "Span") -> bool:
        """Whether it reaches at least as far back, from any day of the calendar."""
        months = self.months - other.months
        days = min(_days_in(months, leap=0)) if months >= 0 else -max(_days_in(-months, leap=1))
        return self.minutes + days * _MINUTES["d"] >= other.minutes and self.steps >= other.steps


def span_of(written: object) -> Span:
    """Raises `ValueError(problem, remedy)`."""
    if not (found := _SPELLING.fullmatch(str(written).strip())) or not float(found[1]):
        raise ValueError(f"{written!r} is not a span of time above 0", _REMEDY)
    amount, unit = float(found[1]), found[2]
    if not unit:
        return Span(steps=amount)
    if unit == "mo" and amount % 1:
        raise ValueError(f"{written!r} is not a whole number of months", "Write it in days, as in 45d.")
    span = Span(months=int(amount)) if unit == "mo" else Span(minutes=amount * _MINUTES[unit])
    if span.covers(Span(months=12 * _MOST_YEARS)):
        raise ValueError(f"{written!r} is {_MOST_YEARS:,} years or more", "Write a shorter span.")
    return span


def _days_in(months: int, leap: int) -> list[int]:
    """How long so many months last, starting from each of the twelve."""
    years, rest = divmod(months, 12)
    lengths = [days + leap if days == 28 else days for days in _MONTH_DAYS] * 2
    return [years * (365 + leap) + sum(lengths[first : first + rest]) for first in range(12)]
