"""What the simulated tables are made from. Each starts as `ordinary` rows, whose noise has a deviation of 1.

The effects of periods and groups are drawn alike for known and fresh rows, so an honest split gives a figure
that the fresh rows bear out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike

TARGET = "cost"
FRESH_ROWS = 4000
EFFECT = 4  # the deviation of a period's or a group's effect: missing it multiplies the error by about 4
ROW_NUMBER = "row_number()"  # stands for the file's order where a column is named

Columns = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Facts:
    """What a table's owner knows and no file holds. It gives the true answer to any question."""

    after: tuple[str, ...] = ()
    """The columns that are not known at the moment of prediction, as the file holds them."""
    new: tuple[str, ...] = ()
    """The columns that name, locate or betray the things that will be new at prediction."""
    time: tuple[str, ...] = ()
    """The columns that order the rows in time, with `row_number()` if the file's order does."""


@dataclass(frozen=True)
class Sample:
    known: pd.DataFrame
    """The file that the study is given."""
    fresh: pd.DataFrame
    """What new rows will really be like, with the same columns."""
    merged: bool = False
    """The file is a workbook, in which equal neighbours in the first column are one cell."""
    facts: Facts = Facts()


Kind = Callable[[Generator], Sample]


def with_facts(sample: Sample, **facts: tuple[str, ...]) -> Sample:
    """The same rows, with these fields of their facts replaced."""
    return replace(sample, facts=replace(sample.facts, **facts))


def in_date_order(sample: Sample) -> Sample:
    """The same rows, with the fact that `date` and the file's order both tell the time."""
    return with_facts(sample, time=("date", ROW_NUMBER))


def ordinary(generator: Generator, rows: int) -> pd.DataFrame:
    size, distance = generator.uniform(1, 10, rows), generator.gamma(4, 2, rows)
    grade = generator.integers(0, 3, rows)
    cost = 30 + size + 2 * np.sqrt(distance) + 1.5 * grade + generator.normal(size=rows)
    grades = np.array(["basic", "plus", "best"])[grade]
    return pd.DataFrame({"size": size, "distance": distance, "grade": grades, TARGET: cost}).round(2)


def led_by(columns: Columns, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: np.asarray(values) for name, values in columns.items()}).join(rows)


def shuffled(generator: Generator, rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sample(frac=1, random_state=generator, ignore_index=True)


def wander(generator: Generator, steps: int, memory: float) -> np.ndarray:
    """A stationary series of deviation 1, whose neighbours correlate by `memory`."""
    values = generator.normal(size=steps)
    for step in range(1, steps):
        values[step] = memory * values[step - 1] + np.sqrt(1 - memory**2) * values[step]
    return values


def independent(
    generator: Generator, change: Callable[[pd.DataFrame], Columns], rows: int = 1000, sort: str | None = None
) -> Sample:
    """Unrelated rows, with the columns that `change` adds or replaces."""
    table = ordinary(generator, rows + FRESH_ROWS)
    table = table.assign(**change(table))
    return Sample(table[:rows].sort_values(sort) if sort else table[:rows], table[rows:])


def over_time(
    generator: Generator,
    spell: Callable[[pd.DatetimeIndex], Columns],
    step: str,
    periods: int,
    each: int,
    order: str = "oldest first",
    memory: float = 0.5,
) -> Sample:
    """`each` rows in a period share an effect and a temperature. The fresh rows are as many periods again."""
    period = np.repeat(np.arange(2 * periods), each)
    times = pd.date_range("2009-01-05", periods=2 * periods, freq=step)[period]
    temperature = (15 + 6 * wander(generator, 2 * periods, memory)).round(1)[period]
    spelled = spell(times)
    table = led_by({**spelled, "temperature": temperature}, ordinary(generator, len(period)))
    table[TARGET] += EFFECT * wander(generator, 2 * periods, memory)[period]
    known = table[period < periods]
    orders = {"oldest first": known, "newest first": known[::-1], "shuffled": shuffled(generator, known)}
    time = tuple(spelled) if order == "shuffled" else (*spelled, ROW_NUMBER)
    facts = Facts(new=(*spelled, "temperature"), time=time)
    return Sample(orders[order], table[period >= periods], facts=facts)


def in_groups(
    generator: Generator, label: Callable[[np.ndarray], Columns], sizes: ArrayLike, together: bool = True
) -> Sample:
    """The rows of a group share an effect and an age. The fresh rows are four times as many new groups."""
    groups = len(sizes)
    group = np.repeat(np.arange(5 * groups), np.tile(sizes, 5))
    number = generator.permutation(5 * groups)[group]
    age = generator.integers(20, 70, 5 * groups)[group]
    shared = {**label(number), "age": age}
    table = led_by(shared, ordinary(generator, len(group)))
    table[TARGET] += generator.normal(0, EFFECT, 5 * groups)[group]
    known = table[group < groups]
    facts = Facts(new=tuple(shared))
    return Sample(known if together else shuffled(generator, known), table[group >= groups], facts=facts)


def with_copies(
    generator: Generator, alter: Callable[[pd.DataFrame], Columns], originals: int = 400, times: int = 4
) -> Sample:
    """Noisy rows that each stand `times` times in the file, changed by `alter`. Fresh rows stand once."""
    count = originals + FRESH_ROWS
    table = ordinary(generator, count).assign(
        weight=generator.normal(70, 10, count).round(2), height=generator.normal(170, 9, count).round(2)
    )
    table[TARGET] += generator.normal(0, EFFECT, count)
    copies = shuffled(generator, pd.concat([table[:originals]] * times))
    both = pd.concat([copies, table[originals:]], ignore_index=True)
    both = both.assign(**alter(both))
    facts = Facts(new=("size", "distance", "weight", "height"))
    return Sample(both[: len(copies)], both[len(copies) :], facts=facts)


def unknown_later(sample: Sample, *columns: str) -> Sample:
    """The columns are empty when a prediction is needed."""
    fresh = sample.fresh.assign(**dict.fromkeys(columns, np.nan))
    return with_facts(replace(sample, fresh=fresh), after=sample.facts.after + columns)


def useless_later(generator: Generator, sample: Sample, *columns: str) -> Sample:
    """The columns look the same when a prediction is needed, and say nothing of the row."""
    others = shuffled(generator, sample.fresh)
    fresh = sample.fresh.assign(**{name: others[name].to_numpy() for name in columns})
    return with_facts(replace(sample, fresh=fresh), after=sample.facts.after + columns)


def daily(generator: Generator, derive: Callable[[pd.Series], Columns], days: int = 900) -> Sample:
    """One row a day, with the columns that `derive` makes of the series of targets."""
    dates = pd.date_range("2015-01-01", periods=2 * days).strftime("%Y-%m-%d")
    table = led_by({"date": dates}, ordinary(generator, 2 * days))
    table[TARGET] = (table[TARGET] + EFFECT * wander(generator, 2 * days, 0.8)).round(2)
    table = table.assign(**derive(table[TARGET]))
    return in_date_order(Sample(table[:days], table[days:]))
