"""What may say when each row arose, where no date does: a number's shape, or the file's own order.

Every frame here has its rows in the file's order.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import in_formula
from deliverycli.expressions.types import ROW_NUMBER
from deliverycli.profiling.names import (
    names_a_clock,
    names_a_code,
    names_a_trait,
    names_a_unit,
    part_of_a_date,
)
from deliverycli.profiling.statistics import (
    codes_of,
    evenness,
    is_date,
    is_number,
    is_text,
    is_time_of_day,
    is_whole,
    present,
)

_FIRST_YEAR, _LAST_YEAR = 1900, 2100
_SERIALS, _EPOCHS = (29_221, 51_136), (5e8, 2.2e9)  # from the 1980s to 2039, in days and in seconds
_PER_HOUR = {3600: "seconds", 3_600_000: "milliseconds", 3.6e9: "microseconds", 3.6e12: "nanoseconds"}
_CYCLES = {"month": 12, "week": 53, "quarter": 4}
_IN_ORDER = 0.9  # of the steps from one row to the next; each series of a panel starts again
_EVEN = 0.75  # rows arise at a steady pace, whereas amounts and years of building heap up
_FEWEST_TICKS = 10  # a count with fewer values is likelier one of rooms or children
_MOST_YEARS = 15  # records seldom go further back, and what they describe often does
_CALENDAR_STEPS = (1, 7, 28, 29, 30, 31, 90, 91, 92)  # in days
_MANY_TICKS = 100  # more than a region has postcodes
_FILLED = 0.1  # of its range, by a count of which only some training rows are seen
_SORTED = 0.98  # of the steps; a few rows may have been added after the sort
_ROWS_IN_A_BLOCK = 10  # with fewer, no order is left to judge within a sort's ties


class Clock(NamedTuple):
    columns: tuple[str, ...]  # the first is the one that never comes round again
    formula: str | None  # gives the dates; None where the column serves as it is
    meaning: str  # such as "Unix seconds"
    is_plain: bool  # its shape, with its name or its order, leaves no doubt that it is a time

    def moments(self, frame: pd.DataFrame) -> Floats:
        return numbers_of(evaluate(self.formula, frame) if self.formula else frame[self.columns[0]])


FILE_ORDER = Clock((), ROW_NUMBER, "the file's order", False)
COUNT, PERIOD = "a count", "a period"


def dates_the_rows(name: str, column: pd.Series) -> bool:
    """Whether a column can say when each row arose: a date, but neither a time of day nor a birth date."""
    if not is_date(column) or names_a_trait(name) or column.count() < max(2, len(column) / 2):
        return False
    return bool(column.max() > column.min()) and not is_time_of_day(column)


def possible_clocks(frame: pd.DataFrame) -> list[Clock]:
    """The likeliest first. The frame must hold neither the target nor a number with a unit of measure."""
    found = [
        clock
        for clock in _clocks(frame)
        # A row number tells nothing that the file's order does not.
        if clock.meaning != COUNT or not (np.diff(clock.moments(frame)) > 0).all()
    ]
    return sorted(found, key=lambda clock: (not clock.is_plain, clock.meaning == COUNT))


def _clocks(frame: pd.DataFrame) -> Iterator[Clock]:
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
    if len(ticks := np.unique(values)) < 2:
        return None
    is_known = names_a_clock(name) or _is_in_order(values)
    if found := _from_digits(name, ticks) or _from_an_origin(name, ticks, is_known):
        return found
    return Clock((name,), None, COUNT, False) if _counts(name, values, is_known) else None


def _from_digits(name: str, ticks: Floats) -> Clock | None:
    """A number that starts with its year, as 202205, 20221, 2022053114 and 2022.37 do."""
    if ticks[0] < _FIRST_YEAR:
        return None
    spelled = in_formula(name)
    for part, scale in (("month", 100), ("week", 100), ("quarter", 10)):
        if _are_years(ticks // scale) and _fits(ticks % scale, _CYCLES[part]):
            formula = _start_of(part, f"{spelled} // {scale}", f"{spelled} % {scale}")
            return Clock((name,), formula, f"a year and a {part}", True)
    for day in (1, 100, 10**4, 10**6):
        if (
            _are_years(ticks // (day * 10**4))
            and _fits(ticks // (day * 100) % 100, 12)
            and _fits(ticks // day % 100, 31)
        ):
            parts = f"{spelled} // {day * 10**4}, {spelled} // {day * 100} % 100, {spelled} // {day} % 100"
            return Clock((name,), f"make_date({parts})", "a date in digits", True)
    steps = np.diff(ticks)
    if _are_years(ticks // 1) and steps.max() <= min(2 * steps.min(), 0.5):
        return Clock((name,), None, "a year with its fraction", True)
    return None


def _from_an_origin(name: str, ticks: Floats, is_known: bool) -> Clock | None:
    """Days or seconds since some day. Salaries and sums lie there too, but spread over many decades."""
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
        # Serial numbers of this size rise too, but one at a time.
        if span > 2 * len(ticks) and (is_known or is_recent) and _within(ticks * (3600 / per_hour), *_EPOCHS):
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
        return Clock((name,), f"make_date({year}, 1, 1)", "a year", bool(is_plain))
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
    is_from_the_start = 0 <= ticks[0] <= 3 * step
    return bool(is_steady and (len(ticks) == len(values) or (is_known and is_from_the_start)))


def order_within_sorts(frame: pd.DataFrame) -> Floats | None:
    """Each row's place, from 0 to 1, among those that tie in the columns by which the file is sorted.

    The target comes first, and a sort by what may be a time does not count. The result is None if hardly
    any rows tie, so that the sort is all there is to the order.
    """
    frame = frame.drop(columns=[clock.columns[0] for clock in _clocks(frame.iloc[:, 1:])])
    blocks = np.zeros(len(frame), np.int64)
    columns = [frame[name] for name in frame]
    columns += [_sections(column) for column in columns if _has_few_levels(column)]
    # A sort's first column changes least often.
    steps = sorted(((column, _changes(column)) for column in columns), key=lambda each: np.abs(each[1]).sum())
    for column, changes in steps:
        if _is_sorted(column, changes, blocks):
            blocks = np.append(0, np.cumsum((changes != 0) | (np.diff(blocks) > 0)))
    sizes = np.bincount(blocks)
    if len(frame) < _ROWS_IN_A_BLOCK * len(sizes):
        return None
    return np.asarray((np.arange(len(frame)) - (np.cumsum(sizes) - sizes)[blocks]) / sizes[blocks])


def _has_few_levels(column: pd.Series) -> bool:
    return is_text(column) and column.nunique() < _FEWEST_TICKS


def _sections(column: pd.Series) -> pd.Series:
    """Numbers the stretches of rows that share no level, as a sort by a coarser category leaves them."""
    rows = pd.Series(np.arange(len(column)))
    ends = rows.groupby(codes_of(column)).transform("max").cummax() == rows
    return ends.shift(fill_value=False).cumsum().astype(np.float64)


def _changes(column: pd.Series) -> Floats:
    """From each row to the next: 1 for a rise, -1 for a fall, and 0 for neither or a gap."""
    values = pd.factorize(column, sort=True)[0] if is_text(column) else numbers_of(column)
    return np.asarray(np.nan_to_num(np.sign(np.diff(values))), np.float64)


def _is_sorted(column: pd.Series, changes: Floats, blocks: Ints) -> bool:
    """Whether, within each block, it only rises or only falls, or each of a few levels comes once."""
    changes = changes[np.diff(blocks) == 0]
    if not (total := np.count_nonzero(changes)):
        return False
    if _has_few_levels(column):
        levels = len(pd.unique(blocks * (len(column) + 1) + codes_of(column)))
        return bool(levels - blocks[-1] - 1 >= _SORTED * total)
    return bool(max(np.sum(changes > 0), np.sum(changes < 0)) >= _SORTED * total)
