"""Applying the protocol's columns to a source: types, marks of a gap, ranges and formulas."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.casting import Cast, as_ids, cast, infer_type
from deliverycli.data.rows import Values, frame_of
from deliverycli.errors import DataError
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import ColumnType, type_of
from deliverycli.files.affixes import is_unit
from deliverycli.files.header import match_names
from deliverycli.files.numbers import DOUBTFUL, Decimal, having
from deliverycli.files.raw import RawColumn, Source, from_series
from deliverycli.protocol.columns import Column
from deliverycli.wording import listing

MAX_MAGNITUDE = 1e100  # sums of squares must neither overflow nor vanish
DECIMAL_REMEDY = 'Use one decimal mark throughout, and name it under data: decimal: "." or decimal: ",".'


@dataclass
class Typed:
    """Every row of a source, with the positions of the values that break a rule."""

    source: Source
    columns: dict[str, Column]
    header: dict[str, str]  # each column that was read, mapped to the source's name for it
    values: dict[str, Values] = field(default_factory=dict)
    types: dict[str, ColumnType] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)
    wrong_type: dict[str, Ints] = field(default_factory=dict)
    out_of_range: dict[str, Ints] = field(default_factory=dict)

    def frame(self, names: Iterable[str]) -> pd.DataFrame:
        """Those of the named columns that are there."""
        return frame_of({name: self.values[name] for name in names if name in self.values}, len(self.source))


def source_names(columns: dict[str, Column]) -> list[str]:
    return [name for name, column in columns.items() if not column.formula]


def text_names(columns: dict[str, Column]) -> list[str]:
    """The columns whose spelling may matter."""
    numeric = ("number", "boolean")
    return [
        name for name, column in columns.items() if column.role == "id" or column.declared_type not in numeric
    ]


def apply_columns(
    source: Source,
    columns: dict[str, Column],
    marks: tuple[str, ...] = (),
    optional: Collection[str] = (),
    idle: Collection[str] = (),
) -> Typed:
    """An `optional` column that the source lacks is left out, as is all that is derived from it.

    Nothing depends on an `idle` column, so whatever it holds is no reason to stop.
    """
    header = match_names(source_names(columns), source.columns, source.name, source.repeated_names, optional)
    typed = Typed(source, columns, header)
    uses = {name: names_in(column.formula) if column.formula else [] for name, column in columns.items()}
    for name in TopologicalSorter(uses).static_order():
        column = columns[name]
        if name in header:
            raw, gap_marks = source.columns[header[name]], (*marks, *column.missing)
            kind = column.declared_type or _own_type(raw, column, name in idle)
            if kind in ("number", "boolean") and name not in idle and column.role != "id":
                _check_affix(source, name, source.affixes.get(header[name]), column.unit)
        elif column.formula and all(used in typed.values for used in uses[name]):
            operands = typed.frame(uses[name])
            raw = from_series(evaluate(column.formula, operands), Decimal.POINT, keep_spelling=True)
            kind, gap_marks = column.declared_type or _formula_type(column, typed.types), column.missing
        else:
            continue
        is_id = column.role == "id"
        result = as_ids(raw, gap_marks) if is_id else cast(raw, kind, gap_marks, column.format)
        typed.types[name] = "category" if is_id else kind
        if name not in idle:
            _refuse_doubts(source, name, raw, result)
        typed.values[name] = result.values if name in idle else _checked(typed, name, result)
        if column.role == "target":
            _refuse_extreme_size(typed, name)
    return typed


def _own_type(raw: RawColumn, column: Column, is_idle: bool) -> ColumnType:
    kind = infer_type(raw)
    if column.role == "time":
        return "number" if kind == "number" else "datetime"
    if kind == "boolean" and having(raw.words, "(?i)^(yes|no|[yntf])$").any():
        return "category"  # words stay words unless a boolean is declared
    return "category" if is_idle and kind == "datetime" and raw.dates().rivals else kind


def _formula_type(column: Column, types: dict[str, ColumnType]) -> ColumnType:
    if column.role in ("id", "group"):
        return "category"
    found = type_of(column.formula or "", dict(types))
    return found if found in ("boolean", "category", "datetime") and column.role != "target" else "number"


def _check_affix(source: Source, name: str, affix: str | None, unit: str | None) -> None:
    """Or miles in one file would pass for the kilometres of another."""
    if affix and not is_unit(affix, unit):
        declared = f"its unit is {unit!r}" if unit else "it has no unit"
        raise DataError(
            f"{source.place(0)} and below, column {name!r}: "
            f"the numbers are written with {affix!r}, and {declared}.",
            f'Give the column unit: "{affix}" if they are in that unit, or type: category if they are codes.',
        )


def _refuse_doubts(source: Source, name: str, raw: RawColumn, result: Cast) -> None:
    """A value with two readings is not invalid, so no rule may make it a gap."""
    if result.dates and result.dates.rivals:
        choices = listing((f'format: "{spelling}"' for spelling in result.dates.rivals), "or")
        raise DataError(
            f"{source.place(int(np.argmin(raw.is_empty())))} and below, column {name!r}: "
            "the dates can be read day first or month first.",
            f"Give the column type: datetime and {choices}, or write its dates year first.",
        )
    if not result.dates and result.wrong is not None and result.wrong.any():
        doubtful = result.wrong & np.isnan(raw.numbers) & raw.per_cell(having(raw.words, DOUBTFUL), False)
        if doubtful.any():
            raise DataError(
                f"{source.place(int(doubtful.argmax()))}, column {name!r}: "
                "the number's point or comma may mark decimals or thousands.",
                DECIMAL_REMEDY,
            )


def _checked(typed: Typed, name: str, result: Cast) -> Values:
    column, values = typed.columns[name], result.values
    if result.dates and result.dates.format and not column.format:
        typed.formats[name] = result.dates.format
    if result.wrong is not None and result.wrong.any():
        typed.wrong_type[name] = np.flatnonzero(result.wrong)
    if column.range and typed.types[name] in ("number", "boolean"):
        low, high = column.range
        outside = (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))
        if outside.any():
            typed.out_of_range[name] = np.flatnonzero(outside)
            if column.invalid == "missing":
                return np.where(outside, np.nan, values)
    return values


def _refuse_extreme_size(typed: Typed, name: str) -> None:
    sizes = np.fmax(np.abs(typed.values[name]), 0)
    if typed.columns[name].invalid == "drop":
        sizes[typed.out_of_range.get(name, [])] = 0
    if (largest := sizes.max(initial=0)) > MAX_MAGNITUDE:
        raise DataError(
            f"{typed.source.place(int(sizes.argmax()))}, column {name!r}: "
            f"the number is beyond ±{MAX_MAGNITUDE:g}.",
            "If it marks a gap, list it under the column's missing; else rescale the column.",
        )
    if 0 < largest < 1 / MAX_MAGNITUDE:
        raise DataError(
            f"{typed.source.name}, column {name!r}: every number is within ±{1 / MAX_MAGNITUDE:g}.",
            "Rescale the column.",
        )
