"""Giving a raw column the type that was declared or worked out for it."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Floats
from deliverycli.data.rows import Values, categorical, texts_of
from deliverycli.files.dates import NO_MOMENT, USUAL_FIRST_YEAR, Dates, read_dates
from deliverycli.files.measures import units_of, without_unit
from deliverycli.files.numbers import Decimal, as_mask, having, is_gap_word, parse_numbers
from deliverycli.files.raw import RawColumn, Source
from deliverycli.protocol.columns import Column

_TRUE, _FALSE = pa.array(["true", "yes", "t", "y"]), pa.array(["false", "no", "f", "n"])
TRUE_OR_FALSE = "(?i)^(true|false)$"
# Programs write the ends of what they can hold for "no value" and "no end": 9999-12-31, or -1.797e308.
_FIRST_DATE, _LAST_DATE = np.datetime64("0002-01-01", "us"), np.datetime64("2900-01-01", "us")
_LARGEST_SINGLE, _LARGEST_DOUBLE = 3.4028e38, 1.797e308


@dataclass(frozen=True)
class Cast:
    values: Values  # a gap wherever `wrong` is true
    wrong: Bools | None = None  # cells that hold something, but not of the type
    dates: Dates | None = None


def cast(raw: RawColumn, column: Column, marks: tuple[str, ...] = (), source: Source | None = None) -> Cast:
    """`marks` are the user's extra marks of a gap. Without a `source`, the column is of the study's own."""
    if column.declared_type == "category":
        spelled = raw.spelled()
        words, codes = canonical_text(spelled.words), spelled.codes
        if marks:
            listed = canonical_text(pa.array([mark.strip() for mark in marks], words.type))
            codes = np.where(spelled.per_cell(as_mask(pc.is_in(words, listed)), False), -1, codes)
        if column.role == "id":
            return Cast(words.take(pa.array(codes, mask=codes < 0)).to_pandas().array)
        return Cast(categorical(codes, words))
    keep_ends = source is not None and source.reading.is_format_1
    if column.declared_type == "datetime":
        is_foreign = source is not None and source.is_foreign
        first_year = column.first_year or (USUAL_FIRST_YEAR if is_foreign else None)
        return _as_dates(raw, raw.dates(column.format, first_year, is_foreign), column, marks, keep_ends)
    if raw.moments is not None:
        return Cast(np.full(len(raw), np.nan), ~raw.is_empty())
    return _as_numbers(raw, column, marks, keep_ends)


def _as_numbers(raw: RawColumn, column: Column, marks: tuple[str, ...], keep_ends: bool) -> Cast:
    numbers, is_boolean = raw.numbers, column.type == "boolean"
    has_ends = not keep_ends and bool(((numbers >= _LARGEST_SINGLE) | (numbers <= -_LARGEST_SINGLE)).any())
    if not (len(raw.words) or marks or is_boolean or has_ends):
        return Cast(numbers)
    if len(raw.words) and not np.isnan(values := _numbers_in_words(raw, column)).all():
        numbers = np.where(np.isnan(numbers), raw.per_cell(values, np.nan), numbers)
    gap = _is_gap(raw, numbers, marks, column.unit)
    if has_ends:
        sizes = np.abs(numbers)
        gap |= (sizes >= _LARGEST_DOUBLE) | np.isclose(sizes, _LARGEST_SINGLE, rtol=1e-4)
    sound = (numbers == 0) | (numbers == 1) if is_boolean else ~np.isnan(numbers)
    unchanged = (sound & ~gap).sum() == np.count_nonzero(~np.isnan(numbers))
    return Cast(numbers if unchanged else np.where(sound & ~gap, numbers, np.nan), ~sound & ~gap)


def _numbers_in_words(raw: RawColumn, column: Column) -> Floats:
    values = truths_of(raw.words)
    if column.type != "boolean" and not np.isnan(values).all():
        # Programs write true and false for 1 and 0; yes and no are words unless a boolean was declared.
        values[~having(raw.words, TRUE_OR_FALSE)] = np.nan
    return np.where(np.isnan(values), raw.measures(column.unit), values) if column.unit else values


def truths_of(words: pa.Array) -> Floats:
    lower = pc.ascii_lower(words)
    return np.select([as_mask(pc.is_in(lower, _TRUE)), as_mask(pc.is_in(lower, _FALSE))], [1.0, 0.0], np.nan)


def _is_gap(raw: RawColumn, numbers: Floats, marks: tuple[str, ...], unit: str | None = None) -> Bools:
    """With a `unit`, so is that unit without a number, and a number in another unit that is a mark."""
    gap = is_gap_word(raw.words)
    if marks:
        listed = pa.array([mark.strip().lower() for mark in marks], pa.string())
        gap |= as_mask(pc.is_in(pc.utf8_lower(raw.words), listed))
    if unit and len(raw.words) and (unread := np.isnan(raw.measures(unit)) & ~gap).any():
        words = raw.words.filter(unread)
        gap[unread] = is_gap_word(without_unit(words, unit)) | units_of(words).isin(set(marks) - {""})
    return raw.is_empty() | raw.per_cell(gap, False) | np.isin(numbers, _marked_numbers(marks))


@cache
def _marked_numbers(marks: tuple[str, ...]) -> Floats:
    """A mark may have either decimal mark, and a file may hold it in single precision."""
    words = pa.array([mark.strip() for mark in marks], pa.string())
    with_point = parse_numbers(words, Decimal.POINT)
    numbers = np.where(np.isnan(with_point), parse_numbers(words, Decimal.COMMA), with_point)
    with np.errstate(over="ignore"):
        return np.unique(np.append(numbers, numbers.astype(np.float32)))


def _as_dates(raw: RawColumn, dates: Dates, column: Column, marks: tuple[str, ...], keep_ends: bool) -> Cast:
    gap = _is_gap(raw, raw.numbers, marks)
    for mark in marks:
        gap |= dates.moments == read_dates(pa.array([mark]), dates.format, dates.first_year).moments[0]
    if not keep_ends:
        gap |= (dates.moments < _FIRST_DATE) | (dates.moments >= _LAST_DATE)
        if (unread := np.isnat(dates.moments) & ~gap).any():  # pandas 2 ends in 2262
            gap |= unread & raw.per_cell(having(raw.words, r"\b9999\b"), False)
    moments = np.where(gap, NO_MOMENT, dates.moments)
    if column.timezone not in (None, "UTC"):
        local = pd.DatetimeIndex(moments[dates.zoned], tz="UTC").tz_convert(column.timezone)
        moments[dates.zoned] = local.tz_localize(None).to_numpy("datetime64[us]")
    return Cast(moments, np.isnat(moments) & ~gap, dates)


def canonical_text(words: pa.Array) -> pa.Array:
    """Text without the differences that saving a file brings: 7.0 for 7, no-break spaces, split accents."""
    if pc.any(pc.ends_with(words, ".0")).as_py():
        words = pc.replace_substring_regex(words, r"^(-?\d+)\.0$", r"\1")
    foreign = pc.invert(pc.string_is_ascii(words))
    if not pc.any(foreign).as_py():
        return words
    composed = [
        unicodedata.normalize("NFC", word).replace("\u00a0", " ")
        for word in words.filter(foreign).to_pylist()
    ]
    return pc.replace_with_mask(words, foreign, pa.array(composed, words.type))


def in_one_case(values: pd.Categorical, levels: Collection[str], quoted: Collection[str]) -> pd.Categorical:
    """Makes Leeds and LEEDS one level, unless both are among the known `levels`.

    It is spelled as there; else as an expression has `quoted` it, or as most rows do.
    """
    if levels and not set(values.categories.tolist()).difference(levels):
        return values
    words, known = texts_of(values.categories), texts_of(list(levels))
    if not levels and pc.count_distinct(pc.utf8_lower(words)).as_py() == len(words):
        return values
    rows = np.bincount(values.codes + 1, minlength=len(words) + 1)[1:]
    spellings = pa.concat_arrays([known, words.take(np.lexsort((-rows, ~values.categories.isin(quoted))))])
    first = spellings.take(pc.index_in(pc.utf8_lower(words), pc.utf8_lower(spellings)))
    return categorical(values.codes, pc.if_else(pc.is_in(words, known), words, first))
