"""Gives a raw column its type.

`cast` reads cells as a known type, `infer_type` works a type out from them, and `with_type` chooses between
that and what the protocol declares.
"""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Floats
from deliverycli.data.rows import Values, categorical, texts_of
from deliverycli.expressions.evaluate import as_data_error
from deliverycli.expressions.types import ColumnType, type_of
from deliverycli.files.dates import NO_MOMENT, USUAL_FIRST_YEAR, Dates, order_of, read_dates, share_like_dates
from deliverycli.files.numbers import (
    NUMERAL,
    Decimal,
    as_mask,
    as_written,
    count_units,
    having,
    is_missing_word,
    parse_numbers,
    units_of,
    without_unit,
)
from deliverycli.files.raw import RawColumn, Source
from deliverycli.protocol.columns import Column

_TRUE = pa.array(["true", "yes", "t", "y"])
_FALSE = pa.array(["false", "no", "f", "n"])
TRUE_OR_FALSE = "(?i)^(true|false)$"
# Programs write the ends of what they can hold for "no value" and "no end": 9999-12-31, or -1.797e308.
_FIRST_DATE = np.datetime64("0002-01-01", "us")
_LAST_DATE = np.datetime64("2900-01-01", "us")
_LARGEST_SINGLE = 3.4028e38
_LARGEST_DOUBLE = 1.797e308

_MOSTLY = 0.9  # a column is of a type if this share of its values are
_COMMONEST_OF_THREE = 1 / 3  # the least share of the leading spelling, where dates come in up to three
_MOST_WORDS = 50_000  # a sample of this many cells tells as much as all of them
_SCALES = ("k", "K", "M", "mn", "B", "bn", "lakh", "cr")  # no units where 800 stands beside 1.5k
_FEWEST_MEASURES = 10  # fewer distinct values with several endings are codes, as 1st and 2nd are
_MANY_NUMBERS = 25  # fewer beside a word or two may be levels, as the 22 chromosomes beside X and Y are
_FEWEST_OF_A_LEVEL = 2  # rows; a word that stands once among numbers is likelier a slip
_NOTE = r"^\pL{3,}[ :,]"  # starts with a word, as no code does
_AMOUNT = r"^[^\pL\d]{0,2}\d+([.,]\d+)?( ?[^\d\s.,:/-]\D{0,7}(m[23])?)?$"  # as 850 g, <0.5 and 12+ are

Doubt = Literal["codes", "versions", "amounts"]


@dataclass(frozen=True)
class Cast:
    values: Values  # missing wherever `wrong` is true
    wrong: Bools | None = None  # cells that hold something, but not of the type
    dates: Dates | None = None


def cast(
    raw: RawColumn, column: Column, missing_codes: tuple[str, ...] = (), source: Source | None = None
) -> Cast:
    """The cells in the column's declared type, and which of them do not fit it.

    `missing_codes` are the user's extra spellings of a missing value. Without a `source`, the column counts
    as the study's own.
    """
    if column.declared_type == "category":
        spelled = raw.spelled()
        words, codes = canonical_text(spelled.words), spelled.codes
        if missing_codes:
            listed = canonical_text(pa.array([code.strip() for code in missing_codes], words.type))
            codes = np.where(spelled.per_cell(as_mask(pc.is_in(words, listed)), False), -1, codes)
        if column.role == "id":
            return Cast(words.take(pa.array(codes, mask=codes < 0)).to_pandas().array)
        return Cast(categorical(codes, words))
    keep_extremes = source is not None and source.reading.is_format_1
    if column.declared_type == "datetime":
        is_foreign = source is not None and source.is_foreign
        first_year = column.first_year or (USUAL_FIRST_YEAR if is_foreign else None)
        dates = raw.dates(column.format, first_year, is_foreign)
        zone = column.timezone or (None if is_foreign else dates.zone)
        return _as_dates(raw, dates, zone, missing_codes, keep_extremes)
    if raw.moments is not None:
        return Cast(np.full(len(raw), np.nan), ~raw.is_empty())
    if (
        raw.is_single and getattr(source and source.reading, "format", 3) >= 3
    ):  # older models saw all the digits
        raw = replace(raw, numbers=as_written(raw.numbers))
    return _as_numbers(raw, column, missing_codes, keep_extremes)


def _as_numbers(raw: RawColumn, column: Column, missing_codes: tuple[str, ...], keep_extremes: bool) -> Cast:
    numbers, is_boolean = raw.numbers, column.type == "boolean"
    has_extremes = not keep_extremes and bool(
        ((numbers >= _LARGEST_SINGLE) | (numbers <= -_LARGEST_SINGLE)).any()
    )
    if not (len(raw.words) or missing_codes or is_boolean or has_extremes):
        return Cast(numbers)
    if len(raw.words) and not np.isnan(values := _numbers_in_words(raw, column)).all():
        numbers = np.where(np.isnan(numbers), raw.per_cell(values, np.nan), numbers)
    missing = _is_missing(raw, numbers, missing_codes, column.unit)
    if has_extremes:
        sizes = np.abs(numbers)
        missing |= (sizes >= _LARGEST_DOUBLE) | np.isclose(sizes, _LARGEST_SINGLE, rtol=1e-4)
    sound = (numbers == 0) | (numbers == 1) if is_boolean else ~np.isnan(numbers)
    unchanged = (sound & ~missing).sum() == np.count_nonzero(~np.isnan(numbers))
    return Cast(numbers if unchanged else np.where(sound & ~missing, numbers, np.nan), ~sound & ~missing)


def _numbers_in_words(raw: RawColumn, column: Column) -> Floats:
    """The number in each of the column's words, as a truth or a measure with its unit; else NaN."""
    values = truths_of(raw.words)
    if column.type != "boolean" and not np.isnan(values).all():
        # Programs write true and false for 1 and 0; yes and no are words unless a boolean was declared.
        values[~having(raw.words, TRUE_OR_FALSE)] = np.nan
    return np.where(np.isnan(values), raw.measures(column.unit), values) if column.unit else values


def truths_of(words: pa.Array) -> Floats:
    """1 for each word that means true, 0 for false, and NaN for any other."""
    lower = pc.ascii_lower(words)
    return np.select([as_mask(pc.is_in(lower, _TRUE)), as_mask(pc.is_in(lower, _FALSE))], [1.0, 0.0], np.nan)


def _is_missing(
    raw: RawColumn, numbers: Floats, missing_codes: tuple[str, ...], unit: str | None = None
) -> Bools:
    """Which cells are empty, a usual word for a missing value, or one of the missing codes.

    With a `unit`, so is that unit without a number, and a number whose own unit is a missing code.
    """
    missing = is_missing_word(raw.words)
    if missing_codes:
        listed = pa.array([code.strip().lower() for code in missing_codes], pa.string())
        missing |= as_mask(pc.is_in(pc.utf8_lower(raw.words), listed))
    if unit and len(raw.words) and (unread := np.isnan(raw.measures(unit)) & ~missing).any():
        words = raw.words.filter(unread)
        missing[unread] = is_missing_word(without_unit(words, unit)) | units_of(words).isin(
            set(missing_codes) - {""}
        )
    return raw.is_empty() | raw.per_cell(missing, False) | np.isin(numbers, _numeric_codes(missing_codes))


@cache
def _numeric_codes(missing_codes: tuple[str, ...]) -> Floats:
    """The missing codes as numbers, under either decimal mark and in single precision too."""
    words = pa.array([code.strip() for code in missing_codes], pa.string())
    with_point = parse_numbers(words, Decimal.POINT)
    numbers = np.where(np.isnan(with_point), parse_numbers(words, Decimal.COMMA), with_point)
    with np.errstate(over="ignore"):
        return np.unique(np.append(numbers, numbers.astype(np.float32)))


def _as_dates(
    raw: RawColumn, dates: Dates, zone: str | None, missing_codes: tuple[str, ...], keep_extremes: bool
) -> Cast:
    """The dates in the column's zone, with unreadable cells marked wrong.

    Missing codes become missing, and so do placeholders such as the year 9999 unless `keep_extremes`.
    """
    missing = _is_missing(raw, raw.numbers, missing_codes)
    for code in missing_codes:
        missing |= dates.moments == read_dates(pa.array([code]), dates.format, dates.first_year).moments[0]
    if not keep_extremes:
        missing |= (dates.moments < _FIRST_DATE) | (dates.moments >= _LAST_DATE)
        if (unread := np.isnat(dates.moments) & ~missing).any():  # pandas 2 ends in 2262
            missing |= unread & raw.per_cell(having(raw.words, r"\b9999\b"), False)
    moments = np.where(missing, NO_MOMENT, dates.moments)
    if zone not in (None, "UTC"):
        local = pd.DatetimeIndex(moments[dates.zoned], tz="UTC").tz_convert(zone)
        moments[dates.zoned] = local.tz_localize(None).to_numpy("datetime64[us]")
    return Cast(moments, np.isnat(moments) & ~missing, dates)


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


def infer_type(raw: RawColumn) -> Column:
    """The type that most of a column's cells have, and the unit that most of its numbers carry.

    A *word* is a cell that is no plain number. The types are tried in turn: date, number, number with a unit,
    boolean, and last category.
    """
    if raw.moments is not None:
        return Column(type="datetime")
    words, counts = raw.other_words()
    if not len(words):
        return Column(type="number")
    if len(words) > _MOST_WORDS:
        drawn = np.random.default_rng(0).choice(len(words), _MOST_WORDS, p=counts / counts.sum())
        words, counts = words.take(drawn), np.diff(counts.sum() * np.arange(_MOST_WORDS + 1) // _MOST_WORDS)
    numbers = int(np.count_nonzero(~np.isnan(raw.numbers)))
    # Such as ? and --, which stand for a missing value.
    is_placeholder = having(words, r"^[[:punct:]\x{2013}\x{2014}]{1,4}$")
    filled = numbers + counts[~is_placeholder].sum()
    if _holds_dates(raw, words.filter(~is_placeholder), filled, has_numbers=numbers > 0):
        return Column(type="datetime")
    # A number is one under either decimal mark, and with any sign for a minus, as in (5) and 5-.
    numbers += counts[having(pc.utf8_trim(words, "()-\u2013"), NUMERAL)].sum()
    if numbers and numbers >= _MOSTLY * filled:
        return Column(type="number")
    if units := count_units(words, counts):
        unit, cells = next(iter(units.items()))
        is_varied = len(units) == 1 or pc.count_distinct(words).as_py() >= _FEWEST_MEASURES
        is_scale = unit in _SCALES and bool((np.abs(raw.numbers) > 0).any())
        if (is_scale or 2 * cells >= filled) and numbers + cells >= _MOSTLY * filled and is_varied:
            return Column(type="number", unit=None if is_scale else unit)
    words = words.filter(~is_placeholder)
    truths = truths_of(words)
    # No or F alone may as well be a level.
    is_plain = len(set(truths[:1000])) == 2 or having(words.slice(0, 1), TRUE_OR_FALSE).any()
    return Column(type="boolean" if is_plain and not numbers and not np.isnan(truths).any() else "category")


def _holds_dates(raw: RawColumn, words: pa.Array, filled: int, has_numbers: bool) -> bool:
    """Whether most of the `filled` cells are dates in one format, or look like dates in several."""
    if (like_dates := share_like_dates(words)) <= 1 / 2:
        return False
    dates = raw.dates()
    fields = order_of(dates.format) if dates.format else "Ymd"  # no format means ISO 8601
    # Dates in several spellings are dates still: as a category, they would hide the rows' order in time.
    may_be_mixed = like_dates >= _MOSTLY and not has_numbers and bool(fields)
    if may_be_mixed and "d" not in fields:  # many a code has the shape of 2024-05
        may_be_mixed = raw.dates(any_spelling=True).found() >= _MOSTLY * filled
    return bool(dates.found() >= (_COMMONEST_OF_THREE if may_be_mixed else _MOSTLY) * filled)


def infer_for_draft(raw: RawColumn) -> tuple[Column, Doubt | None]:
    """A bolder guess than `infer_type`, for a draft that is read over, and why digits became a category."""
    column = infer_type(raw)
    if column.type == "category" and _has_missing_words(raw):
        column = Column(type="number")
    if column.type == "number":
        if has_codes(raw):
            return Column(type="category"), "codes"
        if not column.unit and _has_levels_as_words(raw):
            return Column(type="category"), None
        return Column(type="datetime") if _are_compact_dates(raw) else column, None
    words = raw.words[:_MOST_WORDS].unique()
    digits = words.filter(having(words, r"\d"))
    if _are_seasons(digits):
        return Column(type="datetime", format=f"%Y{digits[0].as_py()[4]}%y"), None
    if column.type == "datetime":
        return (Column(type="category"), "versions") if _are_versions(digits) else (column, None)
    amounts = having(digits, _AMOUNT).sum()
    return column, "amounts" if amounts >= max(_MANY_NUMBERS, _MOSTLY * len(digits)) else None


def _has_missing_words(raw: RawColumn) -> bool:
    """Whether one or two words in whatever language, or notes in fewer rows, stand in for many numbers."""
    numbers = raw.numbers[~np.isnan(raw.numbers)]
    if len(np.unique(numbers[:_MOST_WORDS])) < _MANY_NUMBERS:
        return False
    words, counts = raw.other_words()
    if counts[is_note := having(words, _NOTE)].sum() <= len(numbers):
        words, counts = words.filter(~is_note), counts[~is_note]
    of_word = pd.Series(counts).groupby(pc.utf8_lower(words).to_pandas().mask(having(words, r"\d"))).sum()
    return bool(counts.sum() - of_word.nlargest(2).sum() <= (1 - _MOSTLY) * len(numbers))


def _has_levels_as_words(raw: RawColumn) -> bool:
    """Whether the distinct values are words as often as numbers, as 0, a, b and c are, however rare."""
    words, counts = raw.other_words()
    is_word = having(words, r"^\pL") & np.isnan(truths_of(words))
    rows = pd.Series(counts[is_word]).groupby(words.filter(is_word).to_pandas()).sum()
    levels = (rows >= _FEWEST_OF_A_LEVEL).sum()
    return bool(levels and levels >= pd.Series(raw.numbers).nunique())


def _are_seasons(words: pa.Array) -> bool:
    """Whether every word is two years in a row, as 2023/24 is."""
    is_shaped = len(words) > 1 and having(words, r"^\d{4}[-/]\d\d$").all()
    return bool(is_shaped) and all((int(word[:4]) + 1) % 100 == int(word[5:]) for word in words.to_pylist())


def _are_versions(words: pa.Array) -> bool:
    """Whether the words are versions such as 2.3.14, and not dates.

    Dates would have a leading zero, a late day, or always the first of the month.
    """
    minor = "[1-9]?" if having(words, r"\.0\.").any() else "1?"  # no day is 0
    is_shaped = having(words, rf"^(\d|1[0-2])\.{minor}\d\.[1-9]?\d$").all()
    return bool(len(words) and is_shaped and not any(having(words, day).all() for day in (r"^1\.", r"\.1\.")))


def _are_compact_dates(raw: RawColumn) -> bool:
    """Whether the numbers are dates such as 20141013. A larger one is an open end, as 99991231 is."""
    numbers = raw.numbers[raw.numbers < 9999_00_00]
    if not len(numbers) or numbers.min() < 1900_01_01 or numbers.max() > 2100_12_31:
        return False
    return raw.dates().found() == np.count_nonzero(~np.isnan(raw.numbers))


def has_codes(raw: RawColumn) -> bool:
    """Whether its spelling was kept, and has digits that a number would lose."""
    return bool(having(raw.words, r"^(0\d+|\d{16,})$").any())


def inferred(raw: RawColumn, missing_codes: tuple[str, ...] = ()) -> Values:
    """The values of a column that nobody declared. What does not fit its inferred type is missing."""
    column = infer_type(raw)
    if column.type == "category":
        missing_codes = (*missing_codes, *pc.unique(raw.words.filter(is_missing_word(raw.words))).to_pylist())
    return cast(raw, column, missing_codes).values


def with_type(raw: RawColumn, column: Column, others: dict[str, Column], is_idle: bool) -> Column:
    """A protocol's column with its type. Only an idle one may have a unit that it does not declare."""
    kind: str | None = column.type or column.declared_type
    if kind != "text" and (column.role == "id" or (column.role == "group" and not kind)):
        kind = "category"
    elif not kind:
        kind = _formula_type(column, others) if column.formula else _open_type(raw, column, is_idle)
    if is_idle and kind == "number" and not column.unit:
        return column.model_copy(update={"type": kind, "unit": infer_type(raw).unit})
    return column if kind == column.type else column.model_copy(update={"type": kind})


def _formula_type(column: Column, others: dict[str, Column]) -> ColumnType:
    with as_data_error(formula := column.formula or ""):
        found = type_of(formula, {name: others[name].declared_type or "category" for name in column.uses})
    return found if found in ("boolean", "category", "datetime") and column.role != "target" else "number"


def _open_type(raw: RawColumn, column: Column, is_idle: bool) -> ColumnType:
    """The type of a column whose role leaves it open, from its cells."""
    kind = infer_type(raw).declared_type or "category"
    if column.role == "time":
        return "number" if kind == "number" else "datetime"
    if kind == "boolean" and having(raw.words, "(?i)^(yes|no|[yntf])$").any():
        return "category"  # words stay words unless a boolean is declared
    return "category" if is_idle and kind == "datetime" and raw.dates().rivals else kind


def with_date_settings(column: Column, dates: Dates, source: Source) -> Column:
    """The column with the format, century and zone by which its dates were read, unless in doubt."""
    is_zoned = not source.is_foreign and 0 < dates.zoned.sum() == dates.found()
    found = {
        "format": None if dates.rivals else dates.format,
        "first_year": dates.first_year,
        "timezone": "UTC" if source.reading.is_format_1 else (dates.zone or "UTC") if is_zoned else None,
        "zone_names": None if source.is_foreign or column.timezone else dates.zone_names or None,
    }
    return column.model_copy(update={key: getattr(column, key) or value for key, value in found.items()})
