"""Columns as a source holds them, before the protocol gives them a type."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.files.dates import NO_MOMENT, Dates, Moments, read_dates
from deliverycli.files.numbers import (
    Decimal,
    is_missing_word,
    parse_measures,
    parse_numbers,
    plain_numbers,
    spell_numbers,
)
from deliverycli.protocol.sources import Reading

Codes = NDArray[np.int32]

_NO_WORDS = pa.array([], pa.large_string())
_DAYS_IN_MONTH = 30  # in an interval, as SQL counts it
_PADDING = " \t\r\n\v\f\0\u00a0\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True)
class RawColumn:
    """A column whose cells are each a number, a word, both (a spelling was kept), a moment, or empty."""

    numbers: Floats  # NaN where the cell is no finite number
    codes: Codes  # the cell's place in `words`, or -1
    words: pa.Array = field(default_factory=lambda: _NO_WORDS)  # trimmed; may repeat
    moments: Moments | None = None  # for a column that the source itself types as dates
    zone: str | None = None  # that the moments came with; they are held in UTC
    is_single: bool = False  # the numbers were stored in single precision
    decimal: Decimal = Decimal.POINT  # of any numbers among the words, as in 2,5 km
    # Typing, casting and hashing a column each ask for these, which are slow to read.
    _dates: dict[tuple[str | None, int | None, bool], Dates] = field(default_factory=dict, init=False)
    _measures: dict[str, Floats] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.numbers)

    def per_cell(self, per_word: NDArray[Any], otherwise: Any) -> NDArray[Any]:
        """Spreads one value for each word over the cells."""
        return np.append(per_word, np.array(otherwise, per_word.dtype))[self.codes]

    def is_empty(self) -> Bools:
        empty = np.isnan(self.numbers) & (self.codes < 0)
        return empty if self.moments is None else np.isnat(self.moments)

    def words_in(self, cells: Bools) -> tuple[pa.Array, Ints]:
        """The words of some cells, and how many of those hold each."""
        counts = np.bincount(self.codes[cells] + 1, minlength=len(self.words) + 1)[1:]
        return (self.words, counts) if counts.all() else (self.words.filter(counts > 0), counts[counts > 0])

    def other_words(self) -> tuple[pa.Array, Ints]:
        """The words that are neither numbers nor spellings of a missing value, and their counts."""
        if not len(self.words):
            return self.words, np.zeros(0, np.int64)
        words, counts = self.words_in(np.isnan(self.numbers))
        kept = ~is_missing_word(words)
        return (words, counts) if kept.all() else (words.filter(kept), counts[kept])

    def spelled(self) -> "RawColumn":
        """The same column with a word for every cell that is not empty."""
        unspelled = (self.codes < 0) & ~self.is_empty()
        if not unspelled.any():
            return self
        values: NDArray[Any] = self.numbers if self.moments is None else self.moments
        codes, distinct = pd.factorize(values[unspelled])
        added = spell_numbers(distinct) if self.moments is None else _spell_moments(distinct)
        all_codes = self.codes.copy()
        all_codes[unspelled] = codes + len(self.words)
        return RawColumn(
            self.numbers, all_codes, pa.concat_arrays([self.words, added.cast(pa.large_string())])
        )

    def texts_at(self, rows: Ints) -> list[str]:
        """The text of the cells at `rows`, none of which may be empty."""
        spelled = self.spelled()
        return list(spelled.words.take(spelled.codes[rows]).to_pylist())

    def measures(self, unit: str) -> Floats:
        """Each word's number in that unit."""
        if unit not in self._measures:
            self._measures[unit] = parse_measures(self.words, unit, self.decimal)
        return self._measures[unit]

    def dates(
        self, format: str | None = None, first_year: int | None = None, any_spelling: bool = False
    ) -> Dates:
        """One moment for each cell. What is not given is worked out."""
        if self.moments is not None:
            return Dates(self.moments, ~np.isnat(self.moments) & bool(self.zone), zone=self.zone)
        if (key := (format, first_year, any_spelling)) not in self._dates:
            spelled = self.spelled()
            found = read_dates(spelled.words, *key)
            moments, zoned = spelled.per_cell(found.moments, NO_MOMENT), spelled.per_cell(found.zoned, False)
            self._dates[key] = found = replace(found, moments=moments, zoned=zoned)
            if not format and not found.rivals:  # a draft goes on to declare what was found
                self._dates[found.format, found.first_year, any_spelling] = found
        return self._dates[key]


def _spell_moments(moments: Moments) -> pa.Array:
    return pc.replace_substring_regex(pa.array(moments).cast(pa.string()), r"( 00:00:00)?\.000000$", "")


def _constant(value: Any, rows: int) -> NDArray[Any]:
    """A read-only array of one value, which takes no memory."""
    return np.broadcast_to(value, rows)


def trimmed(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim(texts, _PADDING)


def from_numbers(numbers: Floats) -> RawColumn:
    """A column of numbers, in which infinity is the word "inf"."""
    infinite = np.isinf(numbers)
    if infinite.any():
        codes = np.where(infinite, 0, -1).astype(np.int32)
        return RawColumn(np.where(infinite, np.nan, numbers), codes, pa.array(["inf"], pa.large_string()))
    return RawColumn(numbers, _constant(np.int32(-1), len(numbers)))


def from_texts(texts: pa.Array, decimal: Decimal | None, keep_spelling: bool) -> RawColumn:
    """A column of texts, with the numbers that they spell; without a `decimal` mark, none is looked for.

    `keep_spelling` is for a column that may be text, in which 007 is not 7, and NA is not missing.
    """
    if decimal and not keep_spelling and (plain := plain_numbers(texts, decimal)) is not None:
        return from_numbers(plain)
    codes, words = _dictionary_encoded(texts)
    words = trimmed(words)
    values = parse_numbers(words, decimal) if decimal else np.full(len(words), np.nan)
    kept = (pc.binary_length(words).to_numpy() > 0) & (keep_spelling | np.isnan(values))
    numbers = _constant(np.nan, len(codes)) if np.isnan(values).all() else np.append(values, np.nan)[codes]
    new_codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
    return RawColumn(
        numbers,
        new_codes[codes],
        words.filter(kept).cast(pa.large_string()),
        decimal=decimal or Decimal.POINT,
    )


def _dictionary_encoded(texts: pa.Array) -> tuple[Codes, pa.Array]:
    """A code for each cell, and the words that they index. Words repeat only if few cells do."""
    if len(texts) > 1000 and len(texts.slice(0, 1000).unique()) > 990:
        return np.arange(len(texts), dtype=np.int32), texts.fill_null("")
    encoded = texts.dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary


def plain_array(array: pa.Array) -> pa.Array:
    """The same values as numbers, truths, dates, durations or plain text, which all else is spelled as."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return plain_array(array.dictionary).take(array.indices)
    if kind == pa.uuid():
        return pa.array([cell and str(cell) for cell in array.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return plain_array(array.storage)
    if pa.types.is_interval(kind):
        spans = (
            cell and (cell.months * _DAYS_IN_MONTH + cell.days) * 86400 + cell.nanoseconds / 1e9
            for cell in array.to_pylist()
        )
        return pa.array(spans, pa.float64())
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return array
    return _as_texts(array)


def from_arrow(array: pa.Array, decimal: Decimal | None, keep_spelling: bool) -> RawColumn:
    """A column from an Arrow array of any type, with durations in seconds. See `from_texts`."""
    array = plain_array(array)
    kind = array.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        moments = array.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)
        nothing = from_numbers(_constant(np.nan, len(array)))
        return replace(nothing, moments=moments, zone=_named_zone(getattr(kind, "tz", None)))
    if pa.types.is_duration(kind):
        return from_numbers(array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not keep_spelling):
        numbers = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return replace(from_numbers(numbers), is_single=kind == pa.float32())
    if pa.types.is_boolean(kind):
        return from_texts(pc.if_else(array, "True", "False"), decimal, keep_spelling)
    is_number = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    return from_texts(_as_texts(array), Decimal.POINT if decimal and is_number else decimal, keep_spelling)


def _named_zone(zone: str | None) -> str | None:
    """A zone as a protocol can declare it. An offset such as +02:00 names no place, and counts as UTC."""
    return zone and ("UTC" if zone.startswith(("+", "-")) or zone.endswith("UTC") else zone)


def _as_texts(array: pa.Array) -> pa.Array:
    try:
        return array.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        # Lists, raw bytes and the like.
        return pa.array([None if cell is None else str(cell) for cell in array.to_pylist()], pa.string())


def array_of(series: "pd.Series[Any]") -> pa.Array:
    """A pandas series of any type as a plain array."""
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # objects of several types
        array = pa.array(series.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return plain_array(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)


def from_series(series: "pd.Series[Any]", decimal: Decimal | None, keep_spelling: bool) -> RawColumn:
    """A column from a pandas series of any type. See `from_texts`."""
    if series.dtype == np.float64 or (series.dtype in (np.int64, np.bool_) and not keep_spelling):
        return from_numbers(series.to_numpy(np.float64))
    return from_arrow(array_of(series), decimal, keep_spelling)


def joined(parts: Sequence[RawColumn]) -> RawColumn:
    """Concatenate consecutive parts of one column."""
    if len(parts) == 1:
        return parts[0]
    rows = sum(map(len, parts))
    has_numbers = not all(np.isnan(part.numbers).all() for part in parts)
    numbers = np.concatenate([part.numbers for part in parts]) if has_numbers else _constant(np.nan, rows)
    words = pa.concat_arrays([part.words for part in parts])
    is_single, no_codes = any(part.is_single for part in parts), _constant(np.int32(-1), rows)
    if dated := [part for part in parts if part.moments is not None]:  # and the others are empty
        moments = [
            _constant(NO_MOMENT, len(part)) if part.moments is None else part.moments for part in parts
        ]
        return RawColumn(numbers, no_codes, moments=np.concatenate(moments), zone=dated[0].zone)
    if not len(words):
        return RawColumn(numbers, no_codes, is_single=is_single)
    starts = np.cumsum([0, *(len(part.words) for part in parts[:-1])], dtype=np.int32)
    codes = [
        np.where(part.codes < 0, -1, part.codes + start) for part, start in zip(parts, starts, strict=True)
    ]
    decimal = next(part.decimal for part in parts if len(part.words))
    return RawColumn(numbers, np.concatenate(codes), words, is_single=is_single, decimal=decimal)


@dataclass(frozen=True)
class Source:
    """Rows of a location or a simulation, by the source's own column names."""

    name: str
    columns: dict[str, RawColumn]
    lines: Ints  # where each row stands in the source, counted from 1
    line_word: str = "row"
    repeated_names: frozenset[str] = frozenset()
    reading: Reading = field(default_factory=Reading)  # with the separator, mark and sheet that were found
    is_foreign: bool = False  # it is to be read as the study's own file was
    is_simulated: bool = False
    doubts: dict[str, str] = field(default_factory=dict)  # where a column's number may be 1,000 times off
    starts: dict[str, int] = field(default_factory=dict)  # the first row of each file

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        file = next((name for name, start in reversed(self.starts.items()) if start <= row), self.name)
        return f"{file}, {self.line_word} {self.lines[row]}"
