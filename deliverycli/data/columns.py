"""Applies the protocol's columns to a source: types, missing codes, ranges and formulas.

`apply_columns` does it. The rest of the file refuses values that could be read in more than one way.
"""

import ast
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from graphlib import TopologicalSorter
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.casting import Cast, cast, in_one_case, with_date_settings, with_type
from deliverycli.data.history import Recall
from deliverycli.data.origins import Plan, keyed
from deliverycli.data.rows import Values, frame_of
from deliverycli.errors import DataError
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import names_in, parse
from deliverycli.files.dates import Dates
from deliverycli.files.numbers import DOUBTFUL, NUMERAL, Decimal, count_units, having, without_unit
from deliverycli.files.raw import RawColumn, Source, from_series
from deliverycli.files.table import match_names
from deliverycli.protocol.columns import Column
from deliverycli.wording import listing

MAX_MAGNITUDE = 1e100  # sums of squares must neither overflow nor vanish
_TWO_READINGS = "the number's point or comma may mark decimals or thousands"
DECIMAL_REMEDY = 'Use one decimal mark throughout, and name it under data: decimal: "." or decimal: ",".'


@dataclass
class Typed:
    """Every row of a source, with the positions of the values that break a rule."""

    source: Source
    columns: dict[str, Column]  # with all that was worked out
    header: dict[str, str]  # each column that was read, mapped to the source's name for it
    values: dict[str, Values] = field(default_factory=dict)
    recased: list[str] = field(default_factory=list)  # columns in which levels were joined
    wrong_type: dict[str, Ints] = field(default_factory=dict)
    out_of_range: dict[str, Ints] = field(default_factory=dict)
    before: pd.DataFrame | None = None  # the typed rows of earlier files

    def frame(self, names: Iterable[str]) -> pd.DataFrame:
        """A frame of the named columns, without any that the source lacks."""
        return frame_of({name: self.values[name] for name in names if name in self.values}, len(self.source))

    def as_history(self, names: Iterable[str]) -> pd.DataFrame:
        """The `frame` that lags read: whatever rests on a value that `invalid: drop` rejects is missing."""
        frame = self.frame(names)
        for name in frame.select_dtypes("float").columns:
            if len(rejected := self._rejected(name)):
                frame[name] = frame[name].mask(frame.index.isin(rejected))
        return frame

    def _rejected(self, name: str) -> Ints:
        column, none = self.columns[name], np.zeros(0, np.int64)
        own = self.out_of_range.get(name, none) if column.invalid == "drop" else none
        return np.concatenate([own, *map(self._rejected, [] if column.timeline else column.uses)])


def read_columns(columns: dict[str, Column]) -> dict[str, Column]:
    """The columns that are read from a file, and not derived by a formula."""
    return {name: column for name, column in columns.items() if not column.formula}


def with_levels(columns: dict[str, Column], frame: pd.DataFrame) -> dict[str, Column]:
    """The columns with the levels that they have in these rows, so that other rows spell them alike."""
    return columns | {
        name: column.model_copy(update={"levels": (*(column.levels or ()), *frame[name].cat.categories)})
        for name, column in read_columns(columns).items()
        if _has_levels(column)
    }


def _has_levels(column: Column) -> bool:
    return column.type == "category" and column.role != "id" and not column.formula


def apply_columns(
    source: Source,
    columns: dict[str, Column],
    missing_codes: tuple[str, ...] = (),
    optional: Collection[str] = (),
    idle: Collection[str] = (),
    where: str | None = None,
    before: pd.DataFrame | None = None,
    plan: Plan = keyed,
) -> Typed:
    """Reads or derives each column in its type, and notes the values that break its rules.

    An `optional` column that the source lacks is left out, as is all that is derived from it. Nothing depends
    on an `idle` column, so whatever it holds is no reason to stop. The typed rows `before` serve as history,
    and under a range of horizons the `plan` gives the rows their origins.
    """
    header = match_names(read_columns(columns), source.columns, source.name, source.repeated_names, optional)
    typed = Typed(source, dict(columns), header, before=before)
    expressions = list(filter(None, [where, *(column.formula for column in columns.values())]))
    _fill(typed, columns, plan, missing_codes, idle, set().union(*map(_quoted, expressions)))
    if not source.is_foreign:
        refuse_other_zones(typed.columns, expressions)
    return typed


def derived_again(typed: Typed, names: Collection[str], plan: Plan) -> Typed:
    """The rows with the named derived columns computed again, from the plan's origins."""
    kept = {
        key: {name: value for name, value in getattr(typed, key).items() if name not in names}
        for key in ("values", "wrong_type", "out_of_range")
    }
    again = replace(typed, columns=dict(typed.columns), **kept)  # type: ignore[arg-type]
    _fill(again, names, plan)
    return again


def _fill(
    typed: Typed,
    names: Collection[str],
    plan: Plan,
    missing_codes: tuple[str, ...] = (),
    idle: Collection[str] = (),
    quoted: Collection[str] = (),
) -> None:
    """Reads or derives the named columns, each after those that it uses."""
    source, header, recall = typed.source, typed.header, None
    # The origins of rows to predict depend on where the target ends.
    ending = [c.timeline.target for c in typed.columns.values() if c.timeline and c.timeline.target]
    uses = {name: column.uses + ending * bool(column.timeline) for name, column in typed.columns.items()}
    for name in filter(names.__contains__, TopologicalSorter(uses).static_order()):
        column = typed.columns[name]
        if name in header:
            raw, own_codes = source.columns[header[name]], (*missing_codes, *column.missing)
        elif column.formula and all(used in typed.values for used in uses[name]):
            if timeline := column.timeline:
                placing, zone = [*timeline.uses, *ending], typed.columns[timeline.time].timezone
                recall = recall or Recall(typed.as_history(placing), timeline, zone, plan, typed.before)
                derived = recall.evaluate(column.formula, typed.as_history(column.uses))
            else:
                derived = evaluate(column.formula, typed.frame(uses[name]))
            raw, own_codes = from_series(derived, Decimal.POINT, keep_spelling=True), column.missing
        else:
            continue
        column = with_type(raw, column, typed.columns, name in idle)
        result = cast(raw, column, own_codes, source)
        typed.columns[name] = with_date_settings(column, result.dates, source) if result.dates else column
        if _has_levels(column) and not source.reading.is_format_1 and not source.is_simulated:
            levels = len(result.values.categories)
            result = Cast(in_one_case(result.values, column.levels or (), quoted))
            if len(result.values.categories) < levels and name not in idle:
                typed.recased.append(name)
        typed.values[name] = result.values if name in idle else _checked(typed, name, raw, result)


def local_time(moment: datetime | float, timezone: str | None, place: str) -> datetime | float:
    """The moment as a column in `timezone` holds it: local, and without a zone. `place` is for the error."""
    if not isinstance(moment, datetime) or not moment.tzinfo:
        return moment
    if not timezone:
        raise DataError(
            f"{place} has a time with a zone, and the column's times have none.",
            "Write it without the zone, or name the column's, as in timezone: Europe/Paris.",
        )
    return moment.astimezone(ZoneInfo(timezone)).replace(tzinfo=None)


def refuse_other_zones(columns: dict[str, Column], expressions: list[str]) -> None:
    """Refuses a quoted time whose offset is not its column's, since expressions take times as written."""
    for text in expressions:
        dates = [
            columns[name] for name in names_in(text) if name in columns and columns[name].type == "datetime"
        ]
        for column, literal in product(dates, sorted(_quoted(text))):
            with suppress(ValueError, OverflowError):  # it is no time
                moment = datetime.fromisoformat(literal)
                if (local := local_time(moment, column.timezone, f"`{text}`")) != moment.replace(tzinfo=None):
                    raise DataError(
                        f"`{text}` has a time in another zone than the column's, {column.timezone}.",
                        f'Write it as "{local}".',
                    )


def _quoted(expression: str) -> set[str]:
    """The text literals in an expression."""
    nodes = ast.walk(parse(expression))
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _refuse_doubtful_dates(typed: Typed, name: str, raw: RawColumn, dates: Dates) -> None:
    """Refuses dates whose order or zone is in doubt, whatever the column's `invalid` says."""
    column, source = typed.columns[name], typed.source
    if dates.rivals:
        choices = listing((f'format: "{spelling}"' for spelling in dates.rivals), "or")
        raise DataError(
            f"{source.place(int(np.argmin(raw.is_empty())))} and below, column {name!r}: "
            "the dates can be read in more than one order of day, month and year.",
            f"Give the column type: datetime and {choices}, or write its dates as 2024-01-31.",
        )
    if dates.zone_names and not source.reading.is_format_1:
        _refuse_unknown_zone_names(typed, name, raw, dates.zone_names)
    if dates.zoned.any() and not column.timezone:
        is_odd = dates.zoned if source.is_foreign else dates.zoned != (2 * dates.zoned.sum() > dates.found())
        row = int(np.argmax(is_odd & ~np.isnat(dates.moments)))
        raise DataError(
            f"{source.place(row)}, column {name!r}: the time has {'a' if dates.zoned[row] else 'no'} zone "
            "or offset, unlike the study's other times.",
            "Write all of the times alike, or name their zone in the protocol, as in timezone: Europe/Paris.",
        )


def _refuse_unknown_zone_names(typed: Typed, name: str, raw: RawColumn, zones: tuple[str, ...]) -> None:
    column = typed.columns[name]
    local = [
        datetime(2020, month, 1, tzinfo=ZoneInfo(column.timezone)).tzname()
        for month in (1, 7)
        if column.timezone
    ]
    known = {_all_year(zone or "") for zone in (*local, *(column.zone_names or ()))}
    for zone in zones:
        if _all_year(zone) not in known:
            row = int(raw.per_cell(having(raw.words, f" {zone}$"), False).argmax())
            raise DataError(
                f"{typed.source.place(row)}, column {name!r}: "
                f"the time is in {zone}, and the study's times are not known to be.",
                "Write it as a local time without the name, or list the name under the column's zone_names.",
            )


def _all_year(zone: str) -> str:
    """A zone's name without its season, so that CEST goes with CET, and EDT with EST."""
    return re.sub("[DS]?T$", "", zone)


def _refuse_doubtful_numbers(typed: Typed, name: str, raw: RawColumn, wrong: Bools, sound: int) -> None:
    """Refuses numbers with two readings, or mostly in another unit or decimal mark, despite `invalid`."""
    unit, source = typed.columns[name].unit, typed.source
    bare, unread = without_unit(raw.words, unit) if unit else raw.words, wrong & np.isnan(raw.numbers)
    doubtful, numerals = (unread & raw.per_cell(having(bare, shape), False) for shape in (DOUBTFUL, NUMERAL))
    for cells, most, fault in (
        (doubtful, 0, _TWO_READINGS),
        (numerals, sound, "the number has another decimal mark than the one that the file is read by"),
    ):
        if cells.sum() > most:
            raise DataError(f"{source.place(int(cells.argmax()))}, column {name!r}: {fault}.", DECIMAL_REMEDY)
    for written, rows in count_units(*raw.words_in(wrong)).items():
        if written != unit and rows > sound:
            declared = f"its unit is {unit!r}" if unit else "it has no unit"
            raise DataError(
                f"{source.place(int(wrong.argmax()))} and below, column {name!r}: "
                f"the numbers are written with {written!r}, and {declared}.",
                f'If that is their unit, give the column unit: "{written}"; for codes, type: category. '
                "Otherwise write them in full.",
            )


def _checked(typed: Typed, name: str, raw: RawColumn, result: Cast) -> Values:
    """The column's values after its rules. Notes in `typed` the rows that break them."""
    column, values = typed.columns[name], result.values
    if result.dates:
        _refuse_doubtful_dates(typed, name, raw, result.dates)
    elif column.type == "number" and (place := typed.source.doubts.get(typed.header.get(name, ""))):
        raise DataError(f"{place}, column {name!r}: {_TWO_READINGS}.", DECIMAL_REMEDY)
    if result.wrong is not None and result.wrong.any():
        if not result.dates:
            _refuse_doubtful_numbers(typed, name, raw, result.wrong, int(np.sum(~np.isnan(values))))
        typed.wrong_type[name] = np.flatnonzero(result.wrong)
    if column.range and column.type in ("number", "boolean"):
        low, high = column.range
        outside = (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))
        if outside.any():
            typed.out_of_range[name] = np.flatnonzero(outside)
            if column.invalid == "missing":
                values = np.where(outside, np.nan, values)
    if column.role == "target":
        _refuse_extreme_size(typed, name, np.fmax(np.abs(values), 0))
    return values


def _refuse_extreme_size(typed: Typed, name: str, sizes: Floats) -> None:
    if typed.columns[name].invalid == "drop":
        sizes[typed.out_of_range.get(name, [])] = 0
    if (largest := sizes.max(initial=0)) > MAX_MAGNITUDE:
        raise DataError(
            f"{typed.source.place(int(sizes.argmax()))}, column {name!r}: "
            f"the number is beyond ±{MAX_MAGNITUDE:g}.",
            "If it is a missing code, list it under the column's missing; else rescale the column.",
        )
    if 0 < largest < 1 / MAX_MAGNITUDE:
        raise DataError(
            f"{typed.source.name}, column {name!r}: every number is within ±{1 / MAX_MAGNITUDE:g}.",
            "Rescale the column.",
        )
