"""Proposes the ways in which rows might be related: partitions into groups, and orders in time.

Nothing here reads the target. Each structure can be written in a protocol, as a column or a formula.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import numbers_of
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import in_formula
from deliverycli.expressions.types import ROW_NUMBER
from deliverycli.profiling.dates import as_date, dates_in, holds_years
from deliverycli.profiling.statistics import codes_of, is_number, is_text, is_time_of_day, present
from deliverycli.profiling.table import MANY_ROWS, Table
from deliverycli.stats import combined_codes

FEWEST_PARTS = 5  # one for each held-out split, and some to learn from
BLOCKS = 5  # along each side of an area: a test then has about five, and each is wide enough to be new

_MOST_PAIRED = 8  # columns that are tried in pairs


class Structure(NamedTuple):
    columns: tuple[str, ...]
    formula: str | None = None  # None where the one column serves as it is

    @property
    def written(self) -> str:
        """As `--group` and `--time` take it."""
        return self.formula or self.columns[0]

    def values(self, table: Table) -> pd.Series:
        if self == FILE_ORDER:
            return pd.Series(table.positions, dtype=float)
        return evaluate(self.formula, table.frame) if self.formula else table.frame[self.columns[0]]

    def codes(self, table: Table) -> Ints:
        """Each row's group. Where one value fills half of the rows, as 0 or "guest" may, it is no group."""
        codes = codes_of(self.values(table))
        return np.where(2 * np.bincount(codes + 1)[codes + 1] > len(codes), -1, codes)

    def moments(self, table: Table) -> Floats:
        values = self.values(table)
        return numbers_of(
            pd.to_numeric(values.astype(object), errors="coerce") if is_text(values) else values
        )


FILE_ORDER = Structure((ROW_NUMBER,), ROW_NUMBER)


def can_split(codes: Ints) -> bool:
    """Whether there are enough groups or moments to hold some out."""
    return len(np.unique(codes[codes >= 0])) >= FEWEST_PARTS


def partitions(table: Table, names: list[str]) -> Iterator[tuple[Structure, Ints]]:
    """Each column's values, the rare combinations of two, and one-hot encoded columns, with their codes."""
    coded = {name: Structure((name,)).codes(table) for name in names}
    yield from ((Structure((name,)), codes) for name, codes in coded.items())
    sizes = {name: codes.max() + 1 for name, codes in coded.items() if is_text(table.frame[name])}
    paired = [name for name in sizes if FEWEST_PARTS <= sizes[name] <= len(table) / MANY_ROWS]
    for first, second in combinations(paired[:_MOST_PAIRED], 2):
        codes = combined_codes(coded[first], coded[second])
        # A few of the possible combinations are things, as routes are. All of them are an interaction.
        if (
            2 * max(sizes[first], sizes[second])
            < codes.max()
            < min(sizes[first] * sizes[second], len(table)) / 2
        ):
            yield Structure((first, second), f"concat({in_formula(first)}, {in_formula(second)})"), codes
    yield from ((one_hot, one_hot.codes(table)) for one_hot in _one_hot_sets(table))


def _one_hot_sets(table: Table) -> Iterator[Structure]:
    """Runs of many columns of 0 and 1, of which no row sets two."""
    runs: list[list[str]] = [[]]
    taken = np.zeros(len(table))
    for name, column in table.frame.items():
        if is_number(column) and np.all(((values := column.to_numpy()) == 0) | (values == 1)):
            if taken @ values:
                runs.append([])
                taken = np.zeros(len(table))
            runs[-1].append(str(name))
            taken += values
    for run in runs:
        if MANY_ROWS <= len(run) <= MANY_ROWS**2:  # more would not fit a formula
            terms = (f"{place} * {in_formula(name)}" for place, name in enumerate(run, 1))
            yield Structure(tuple(run), f"max({', '.join(terms)})")


def pieces(name: str, column: pd.Series, from_the_end: bool) -> list[Structure]:
    """The starts or ends of a code such as P17-3, which may name a group."""
    first, text = str(column.dropna().iloc[0]), in_formula(name)
    sizes = range(1, 0 if first.isdigit() else min(len(first), MANY_ROWS))  # a number has only its order
    if from_the_end:
        return [Structure((name,), f"right({text}, {size})") for size in sizes]
    before = [Structure((name,), f'before({text}, "{sign}")') for sign in "-_/. " if sign in first]
    return before + [Structure((name,), f"left({text}, {size})") for size in sizes]


def grid(frame: pd.DataFrame, names: tuple[str, ...], cells: int = BLOCKS) -> Structure:
    """Blocks of about a fifth of each column's range, or of another number of `cells`."""
    sides = []
    for name in names:
        low, high = np.quantile(present(frame[name].to_numpy()) / cells, [0.01, 0.99])
        sides.append(f"{in_formula(name)} // {float(f'{high - low:.2g}') or 1:g}")
    return Structure(names, f"concat({', '.join(sides)})" if sides[1:] else sides[0])


def orders(table: Table, names: list[str]) -> Iterator[tuple[Structure, bool]]:
    """Dates, then each other column that has an order, then the file's own; and whether each is a date."""
    dates = list(dates_in(table.frame[names]))
    yield from ((Structure(date.columns, date.formula), True) for date in dates)
    for name in names:
        column = table.frame[name]
        if any(name in date.columns for date in dates) or not column.count() or is_time_of_day(column):
            continue
        if not is_text(column):
            yield (
                Structure(
                    (name,), None if holds_years(numbers_of(column)) else as_date(name, column).formula
                ),
                False,
            )
        elif order := order_of_labels(name, column):
            yield order, False
    if table.positions is not None:
        yield FILE_ORDER, False


def order_of_labels(name: str, column: pd.Series) -> Structure | None:
    """The order of labels such as `Week 17`, `FY09-P01` or `INV-0042`: by their digits, with a year first."""
    labels = pd.Series(column.dropna().unique()[: MANY_ROWS**2], dtype=str)
    if labels.str.isdigit().all():
        return Structure((name,))
    runs = labels.str.extract(r"(\d+)(?:\D+(\d+))?(?:\D+(\d+))?").astype(float).dropna(axis=1)
    varying = [place for place in runs.columns if runs[place].nunique() > 1]
    if not varying:
        return None
    varying.sort(key=lambda place: not holds_years(runs[place].to_numpy()))
    first, *rest = (f"number({in_formula(name)}, {int(place) + 1})" for place in varying)
    # A period within a year has two digits at most.
    has_a_period = rest and runs[varying[1]].max() < 100
    return Structure((name,), f"{first} * 100 + {rest[0]}" if has_a_period else first)
