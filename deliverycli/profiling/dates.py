"""Finds a table's dates, also those spelled as numbers: 202205, Unix seconds, or a year and a month."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.expressions.syntax import in_formula
from deliverycli.files.dates import infer_first_year
from deliverycli.profiling.names import names_a_time, names_a_trait, part_of_a_date, words_of
from deliverycli.profiling.statistics import (
    NEARLY_ALL,
    is_date,
    is_number,
    is_sorted,
    is_time_of_day,
    is_whole,
    present,
)

_YEARS = (1900, 2100)
_SERIALS = (29_221, 51_136)  # a spreadsheet's days from 1980 to 2039
_UNIX_SECONDS = (5e8, 2.2e9)  # from 1985 to 2039
_PER_HOUR = {3600: "seconds", 3_600_000: "milliseconds", 3.6e9: "microseconds", 3.6e12: "nanoseconds"}
_HOURS = 24
_CYCLES = {"month": 12, "week": 53, "quarter": 4}
# The digits of year, month, week, quarter and day; the dots are a time of day.
_FULL_YEARS = ("yyyymm", "yyyyww", "yyyyq", *("yyyymmdd" + ".." * pairs for pairs in range(4)))
_LAYOUTS = (*_FULL_YEARS, "mmyyyy", "ddmmyyyy", "mmddyyyy", "yymm", "mmyy", "yymmdd", "ddmmyy", "mmddyy")


class Date(NamedTuple):
    columns: tuple[str, ...]  # the first is the one that never comes round again
    formula: str | None = None  # gives the dates; None where the column serves as it is
    meaning: str = "a date"

    @property
    def written(self) -> str:
        """As `--time` takes it."""
        return self.formula or self.columns[0]


def dates_in(frame: pd.DataFrame) -> Iterator[Date]:
    """The columns that surely hold dates. A number's size alone is not enough: an amount may lie there too.

    The frame has its rows in the file's order, and lacks the target.
    """
    filled = [name for name in frame.columns if 2 * frame[name].count() >= len(frame)]
    for name in filled:
        if is_date(frame[name]) and frame[name].nunique() > 1 and not is_time_of_day(frame[name]):
            yield Date((name,))
    numbers = {name: frame[name].to_numpy() for name in filled if is_number(frame[name])}
    for name, values in numbers.items():
        is_likely = names_a_time(name) or is_sorted(values)
        date = _in_parts(name, numbers) or _in_digits(name, values, is_likely)
        # Sorted salaries lie among a spreadsheet's dates.
        if date and (names_a_time(name) or not _within(present(values), *_SERIALS)):
            yield date


def as_date(name: str, column: pd.Series) -> Date:
    """The date that a column spells, given that it is a time; failing that, the column as it is."""
    if not is_number(column) or not column.count():
        return Date((name,))
    if holds_years(column.to_numpy()):
        return Date((name,), f"make_date({in_formula(name)}, 1, 1)", "a year")
    return _in_digits(name, column.to_numpy(), is_likely=True) or Date((name,))


def hours_of(frame: pd.DataFrame, date: Date, days: pd.Series) -> str | None:
    """The formula of the hour that completes a day: a count of the 24, so named or next after its parts."""
    if not days.dt.normalize().equals(days):
        return None
    last = max((place for place, name in enumerate(frame) if name in date.columns[2:]), default=-2)
    for place, name in enumerate(frame.columns):
        taken = np.unique(present(frame[name].to_numpy())) if is_number(frame[name]) else np.empty(0)
        is_placed = place == last + 1 and len(taken) == _HOURS
        if (is_placed or part_of_a_date(name) == "hour") and len(taken) > 1 and not frame[name].hasnans:
            for first in (0, 1):
                if _counts_to(np.add(taken, 1 - first), _HOURS) and 2 * len(taken) > _HOURS:
                    return in_formula(name) + " - 1" * first
    return None


def holds_years(values: Floats) -> bool:
    return _within(present(values), *_YEARS) and is_whole(values)


def _in_digits(name: str, values: Floats, is_likely: bool) -> Date | None:
    """A date within one number. Unless it `is_likely` a time, only a layout with the whole year counts."""
    ticks, spelled = np.unique(present(values)), in_formula(name)
    if len(ticks) <= 2:
        return None
    for layout in _LAYOUTS:
        if (is_likely or "yyyy" in layout) and (date := _in_layout(name, ticks, layout)):
            return date
    if is_likely and _within(ticks, *_YEARS) and not is_whole(ticks) and names_a_time(name):
        return Date((name,), None, "a year with its fraction")
    if is_likely and _within(ticks, *_SERIALS):
        return Date((name,), f"combine(make_date(1899, 12, 30), {spelled} * 24)", "a spreadsheet's dates")
    for per_hour, unit in _PER_HOUR.items() if is_likely else ():
        # Serial numbers of this size rise too, but one at a time.
        if _within(ticks * (3600 / per_hour), *_UNIX_SECONDS) and np.ptp(ticks) > 2 * len(ticks):
            return Date(
                (name,), f"combine(make_date(1970, 1, 1), {spelled} / {per_hour:.0f})", f"Unix {unit}"
            )
    return None


def _in_layout(name: str, ticks: Floats, layout: str) -> Date | None:
    if len(f"{ticks[-1]:.0f}") != len(layout):
        return None
    values, spelled = {}, {}
    for letter in dict.fromkeys(layout.rstrip(".")):
        scale, size = 10 ** layout[::-1].index(letter), 10 ** layout.count(letter)
        values[letter] = ticks // scale if scale > 1 else ticks
        spelled[letter] = in_formula(name) + f" // {scale}" * (scale > 1)
        if letter != layout[0]:
            values[letter], spelled[letter] = values[letter] % size, f"{spelled[letter]} % {size}"
    part = next(part for part in _CYCLES if part[0] in layout)
    years, numbers = values["y"], values[part[0]]
    if not _counts_to(numbers, _CYCLES[part]) or ("d" in values and not _counts_to(values["d"], 31)):
        return None
    if "yyyy" not in layout:
        years, spelled["y"] = _in_full(years, spelled["y"])
    # Codes and prices can fit a layout too, but leave most of the periods between them empty.
    periods = np.unique(years * _CYCLES[part] + numbers)
    is_unbroken = len(periods) > max(2, (NEARLY_ALL if "yyyy" not in layout else 0.25) * np.ptp(periods))
    if not holds_years(years) or not (is_unbroken or layout.startswith("yyyymmdd")):
        return None
    if "d" in layout:
        return Date((name,), "make_date({y}, {m}, {d})".format(**spelled), "a date in digits")
    return Date((name,), _start_of(part, spelled["y"], spelled[part[0]]), f"a year and a {part}")


def _in_parts(name: str, numbers: dict[str, Floats]) -> Date | None:
    """A year with a month, week or quarter in another column, and perhaps a day in a third."""
    year, is_named = in_formula(name), not {"year", "yr"}.isdisjoint(words_of(name))
    if not holds_years(numbers[name]):
        if not is_named or not _counts_to(present(numbers[name]) + 1, 100):
            return None
        _, year = _in_full(present(numbers[name]), year)
    if names_a_trait(name):
        return None
    places = {other: place for place, other in enumerate(numbers)}
    beside = [other for other in numbers if abs(places[other] - places[name]) == 1]
    # A month goes with the year that stands nearest to it, as with that of a sale and not of a repair.
    rivals = [places[other] for other in numbers if other != name and holds_years(numbers[other])]
    own = [
        n for n in numbers if all(abs(places[n] - places[name]) <= abs(places[n] - each) for each in rivals)
    ]
    for part, length in _CYCLES.items():
        for other in dict.fromkeys([*beside, *(own if is_named else ())]):
            taken = np.unique(present(numbers[other]))
            is_its_name = part_of_a_date(other) == part and len(taken) > 1
            is_whole_cycle = other in beside and part != "quarter" and len(taken) >= NEARLY_ALL * length
            if not _counts_to(taken, length) or not (is_its_name or is_whole_cycle):
                continue
            days = [
                day for day in numbers if part_of_a_date(day) == "day" and 7 < np.nanmax(numbers[day]) <= 31
            ]
            if part == "month" and days:
                formula = f"make_date({year}, {in_formula(other)}, {in_formula(days[0])})"
                return Date((name, other, days[0]), formula, "a date in parts")
            return Date((name, other), _start_of(part, year, in_formula(other)), f"a year and a {part}")
    return None


def _in_full(years: Floats, formula: str) -> tuple[Floats, str]:
    """Two-digit years in the century that a file's dates would get, and the formula that puts them there."""
    first = infer_first_year(np.unique(years).astype(np.int64))
    return first + (years - first) % 100, f"{first} + ({formula} + {-first % 100}) % 100"


def _start_of(part: str, year: str, number: str) -> str:
    if part == "week":
        return f"combine(make_date({year}, 1, 1), ({number} - 1) * 7 * 24)"
    return f"make_date({year}, {number if part == 'month' else f'{number} * 3 - 2'}, 1)"


def _within(values: Floats, low: float, high: float) -> bool:
    return bool(len(values) and low <= values.min() and values.max() <= high)


def _counts_to(values: Floats, length: int) -> bool:
    return _within(values, 1, length) and is_whole(values)
