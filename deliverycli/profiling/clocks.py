"""What may say when each row arose, where no date does: a number's shape, or the file's own order.

Every frame here has its rows in the file's order.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import in_formula
from deliverycli.expressions.types import ROW_NUMBER
from deliverycli.profiling.meters import heaps_up
from deliverycli.profiling.names import (
    names_a_clock,
    names_a_code,
    names_a_trait,
    names_a_unit,
    names_a_year,
    names_an_amount,
    part_of_a_date,
)
from deliverycli.profiling.statistics import (
    evenness,
    is_date,
    is_number,
    is_time_of_day,
    is_whole,
    present,
)

_FIRST_YEAR, _LAST_YEAR = 1900, 2100
_SERIALS, _EPOCHS = (29_221, 51_136), (5e8, 2.2e9)  # from the 1980s to 2039, in days and in seconds
_PER_HOUR = {3600: "seconds", 3_600_000: "milliseconds", 3.6e9: "microseconds", 3.6e12: "nanoseconds"}
_CYCLES = {"month": 12, "week": 53, "quarter": 4}
_CENTURY = 1950  # the first year that two digits can stand for
# The digits of year, month, week, quarter and day; the dots are a time of day.
_YEAR_FIRST = ("yyyymm", "yyyyww", "yyyyq", *("yyyymmdd" + ".." * pairs for pairs in range(4)))
_OTHER_LAYOUTS = ("mmyyyy", "wwyyyy", "ddmmyyyy", "mmddyyyy", "yymm", "mmyy", "yymmdd", "ddmmyy", "mmddyy")
_LOST_ZEROS = 3  # at most, as 000101 has lost for the first day of 2000
_RUNS = 3  # of digits in a label, as in 2024-07-0042
_TEN_DIGITS = 1e9  # Unix seconds since 2001, below which ids are far commoner
_IN_ORDER = 0.9  # of the steps from one row to the next; each series of a panel starts again
_EVEN = 0.75  # rows arise at a steady pace, whereas amounts and years of building heap up
_FEWEST_TICKS = 10  # a count with fewer values is likelier one of rooms or children
_MOST_YEARS = 15  # records seldom go further back, and what they describe often does
_CALENDAR_STEPS = (1, 7, 28, 29, 30, 31, 90, 91, 92)  # in days
_MANY_TICKS = 100  # more than a region has postcodes
_FILLED = 0.1  # of its range, by a count of which only some training rows are seen


class Clock(NamedTuple):
    columns: tuple[str, ...]  # the first is the one that never comes round again
    formula: str | None  # gives the dates; None where the column serves as it is
    meaning: str  # such as "Unix seconds"
    is_plain: bool  # its shape, with its name or its order, leaves no doubt that it is a time

    def moments(self, frame: pd.DataFrame) -> Floats:
        return numbers_of(evaluate(self.formula, frame) if self.formula else frame[self.columns[0]])


FILE_ORDER = Clock((), ROW_NUMBER, "the file's order", False)
COUNT, PERIOD, YEAR = "a count", "a period", "a year"


def dates_the_rows(name: str, column: pd.Series) -> bool:
    """Whether a column can say when each row arose: a date, but neither a time of day nor a birth date."""
    if not is_date(column) or names_a_trait(name) or column.count() < max(2, len(column) / 2):
        return False
    return bool(column.max() > column.min()) and not is_time_of_day(column)


def possible_clocks(frame: pd.DataFrame) -> list[Clock]:
    """The likeliest first. The frame must hold neither the target nor a number with a unit of measure."""
    found = [
        clock
        for clock in clocks_in(frame)
        # A row number tells nothing that the file's order does not.
        if clock.meaning != COUNT or not (np.diff(clock.moments(frame)) > 0).all()
    ]
    return sorted(found, key=lambda clock: (not clock.is_plain, clock.meaning == COUNT))


def clocks_in(frame: pd.DataFrame) -> Iterator[Clock]:
    numbers = {}
    for name in frame.columns:
        column = frame[name]
        if dates_the_rows(name, column):
            yield Clock((name,), None, "a date", True)
        elif is_number(column) and column.count() >= len(column) / 2:
            numbers[name] = column.to_numpy()
    yield from filter(None, (_clock_of(name, numbers) for name in numbers if not names_a_trait(name)))


def _clock_of(name: str, numbers: dict[str, Floats]) -> Clock | None:
    values = present(numbers[name])
    if _are_years(values):
        return _from_a_year(name, numbers)
    if names_a_year(name) and _fits(values + 1, 100):
        for other, part in _parts_beside(name, numbers):
            if part_of_a_date(other):
                formula = _start_of(part, _in_full(in_formula(name)), in_formula(other))
                return Clock((name, other), formula, f"a year and a {part}", True)
    if len(ticks := np.unique(values)) < 2:
        return None
    is_known = names_a_clock(name) or _is_in_order(values)
    if found := _from_digits(name, ticks) or _from_an_origin(name, ticks, is_known):
        return found
    return Clock((name,), None, COUNT, False) if _counts(name, values, is_known) else None


def _from_digits(name: str, ticks: Floats) -> Clock | None:
    """A number that holds its year, as 202205, 20221, 2022053114, 31052022, 2205 and 2022.37 do."""
    # A few prices or room numbers fit one of the other layouts by chance.
    for layout in _YEAR_FIRST + (_OTHER_LAYOUTS if len(ticks) >= _FEWEST_TICKS else ()):
        has_the_length = 10 ** (len(layout) - _LOST_ZEROS - 1) <= ticks[0] and ticks[-1] < 10 ** len(layout)
        if has_the_length and (clock := _in_layout(name, ticks, layout)):
            return clock
    steps = np.diff(ticks)
    if _are_years(ticks // 1) and steps.max() <= min(2 * steps.min(), 0.5):
        return Clock((name,), None, "a year with its fraction", True)
    return None


def _in_layout(name: str, ticks: Floats, layout: str) -> Clock | None:
    values, spelled = {}, {}
    for letter in dict.fromkeys(layout.rstrip(".")):
        scale, size = 10 ** layout[::-1].index(letter), 10 ** layout.count(letter)
        values[letter] = ticks // scale if scale > 1 else ticks
        spelled[letter] = in_formula(name) + f" // {scale}" * (scale > 1)
        if letter != layout[0]:
            values[letter], spelled[letter] = values[letter] % size, f"{spelled[letter]} % {size}"
    part = next(part for part in _CYCLES if part[0] in layout)
    years, numbers, is_full = values["y"], values[part[0]], "yyyy" in layout
    if not _fits(numbers, _CYCLES[part]) or ("d" in values and not _fits(values["d"], 31)):
        return None
    if not is_full:
        # Days and months could pass for years too, but would leave some of the months between them empty.
        months = np.unique((years - _CENTURY) % 100 * 12 + numbers)
        if len(str(int(ticks[-1]))) != len(layout) or len(months) < max(2, _IN_ORDER * (np.ptp(months) + 1)):
            return None
        spelled["y"] = _in_full(spelled["y"])
    elif not _are_years(years):
        return None
    is_plain = is_full or names_a_clock(name)
    if "d" in layout:
        return Clock((name,), "make_date({y}, {m}, {d})".format(**spelled), "a date in digits", is_plain)
    return Clock((name,), _start_of(part, spelled["y"], spelled[part[0]]), f"a year and a {part}", is_plain)


def _in_full(year: str) -> str:
    return f"{_CENTURY} + ({year} + {-_CENTURY % 100}) % 100"


def _from_an_origin(name: str, ticks: Floats, is_known: bool) -> Clock | None:
    """Days or seconds since some day. Salaries and sums lie there too, but spread over many decades."""
    if names_an_amount(name) and not is_known:
        return None
    spelled, span = in_formula(name), float(np.ptp(ticks))
    if _within(ticks, *_SERIALS):
        is_regular = len(ticks) >= _FEWEST_TICKS and np.isin(np.diff(ticks), _CALENDAR_STEPS).mean() > 0.5
        is_recent = len(ticks) >= _MANY_TICKS and span <= _MOST_YEARS * 365
        is_dense = np.any(ticks % 1) or len(ticks) >= _FILLED * span
        if names_a_clock(name) or (not names_a_code(name) and (is_regular or (is_recent and is_dense))):
            return Clock(
                (name,), f"combine(make_date(1899, 12, 30), {spelled} * 24)", "a spreadsheet's dates", True
            )
    for per_hour, unit in _PER_HOUR.items():
        is_recent = span / per_hour <= _MOST_YEARS * 365 * 24
        seconds = ticks * (3600 / per_hour)
        # Serial numbers of this size rise too, but one at a time, or in blocks.
        if span > 2 * len(ticks) and (is_known or is_recent) and _within(seconds, *_EPOCHS):
            if seconds[0] < _TEN_DIGITS and heaps_up(ticks) and not names_a_clock(name):
                return None
            formula = f"combine(make_date(1970, 1, 1), {spelled} / {per_hour:.0f})"
            return Clock((name,), formula, f"Unix {unit}", not names_a_unit(name))
    return None


def _from_a_year(name: str, numbers: dict[str, Floats]) -> Clock | None:
    """A year is a time if a month or the like goes with it, and may be one if the rows come year by year."""
    years, year = numbers[name], in_formula(name)
    is_recent = len(np.unique(present(years))) <= _MOST_YEARS
    for other, part in _parts_beside(name, numbers):
        is_named = part_of_a_date(other) == part and (is_recent or names_a_clock(name))
        is_whole_cycle = is_recent and part != "quarter"
        if not (is_named or is_whole_cycle or _is_in_order(present(years * 100 + numbers[other]))):
            continue
        days = [day for day in numbers if part_of_a_date(day) == "day" and _fits(present(numbers[day]), 31)]
        if part == "month" and days and np.nanmax(numbers[days[0]]) > 7:
            formula = f"make_date({year}, {in_formula(other)}, {in_formula(days[0])})"
            return Clock((name, other, days[0]), formula, "a date in parts", True)
        return Clock((name, other), _start_of(part, year, in_formula(other)), f"a year and a {part}", True)
    years = present(years)
    ticks, codes, sizes = np.unique(years, return_inverse=True, return_counts=True)
    if len(ticks) < 2:
        return None
    is_steady = evenness(codes) >= _EVEN and np.diff(ticks).max() <= np.diff(ticks).min() + 1
    is_plain = is_steady and (names_a_clock(name) or _is_in_order(years) or np.ptp(sizes) <= 1)
    if is_plain or (is_steady and is_recent) or _is_in_order(years):
        return Clock((name,), f"make_date({year}, 1, 1)", YEAR, bool(is_plain))
    return None


def _parts_beside(year: str, numbers: dict[str, Floats]) -> Iterator[tuple[str, str]]:
    """Columns that are named as a part of the year, or stand next to it and take such a part's values."""
    places = {name: place for place, name in enumerate(numbers)}
    for part, length in _CYCLES.items():
        for name, values in numbers.items():
            is_named = part_of_a_date(name) == part and not names_a_trait(name)
            if not is_named and abs(places[name] - places[year]) != 1:
                continue
            taken = np.unique(present(values))
            if (
                len(taken) > 1
                and _fits(taken, length)
                and (is_named or len(taken) >= round(length * _IN_ORDER))
            ):
                yield name, part


def _start_of(part: str, year: str, number: str) -> str:
    if part == "week":
        return f"combine(make_date({year}, 1, 1), ({number} - 1) * 7 * 24)"
    return f"make_date({year}, {number if part == 'month' else f'{number} * 3 - 2'}, 1)"


def _within(values: Floats, low: float, high: float) -> bool:
    return bool(low <= values.min() and values.max() <= high)


def _are_years(values: Floats) -> bool:
    return _within(values, _FIRST_YEAR, _LAST_YEAR) and is_whole(values)


def _fits(values: Floats, length: int) -> bool:
    return _within(values, 1, length) and is_whole(values)


def _is_in_order(values: Floats) -> bool:
    """Whether nearly all of its changes go one way."""
    steps = np.sign(np.diff(values))
    return bool(max(np.sum(steps > 0), np.sum(steps < 0)) >= _IN_ORDER * np.count_nonzero(steps))


def _counts(name: str, values: Floats, is_known: bool) -> bool:
    """Whether it ticks steadily, as a day's or a row's number does, and is no hour or month that recurs."""
    ticks, codes = np.unique(values, return_inverse=True)
    if len(ticks) < _FEWEST_TICKS:
        return False
    if (part := part_of_a_date(name)) and ticks[-1] <= {"day": 31, **_CYCLES}[part]:
        return _is_in_order(values)
    if names_a_clock(name):
        return True
    # A panel has each period equally often, in whatever order; but so have hours and days of the month.
    is_known = is_known or (len(ticks) > 31 and int(np.ptp(np.bincount(codes))) <= 1)
    step = np.diff(ticks).min()
    is_steady = len(ticks) >= _FILLED * np.ptp(ticks) / step and evenness(codes) >= _EVEN
    # A rounded measurement from 0 up has steps too, but skips some and repeats others.
    is_from_the_start = 0 <= ticks[0] <= 3 * step and (is_whole(ticks) or np.ptp(np.bincount(codes)) <= 1)
    return bool(is_steady and (len(ticks) == len(values) or (is_known and is_from_the_start)))


def number_in(labels: pd.Series, meaning: str) -> Clock:
    """Of labels such as K12-0042, the run of digits that varies most; but a period's year comes first."""
    name = str(labels.name)
    formulas = (f"number({in_formula(name)}, {place + 1})" for place in range(_RUNS))
    runs = {formula: evaluate(formula, labels.to_frame()).dropna().unique() for formula in formulas}
    varying = sorted((each for each in runs if len(runs[each]) > 1), key=lambda each: -len(runs[each]))
    years = [each for each in varying if meaning == PERIOD and _are_years(runs[each])]
    if not years:
        return Clock((name,), (varying or list(runs))[0], meaning, False)
    parts = [each for each in varying if _fits(runs[each], _CYCLES["week"])]
    formula = f"{years[0]} * 100 + {parts[0]}" if len(parts) == 1 else years[0]
    return Clock((name,), formula, YEAR, False)
