"""Working out what a protocol leaves unsaid about a column: its type, its unit and its dates' format."""

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.data.casting import TRUE_OR_FALSE, cast, truths_of
from deliverycli.data.rows import Values
from deliverycli.expressions.evaluate import as_data_error
from deliverycli.expressions.types import ColumnType, type_of
from deliverycli.files.dates import Dates, order_of, share_like_dates
from deliverycli.files.measures import count_units
from deliverycli.files.numbers import NUMERAL, having, is_gap_word
from deliverycli.files.raw import RawColumn, Source
from deliverycli.protocol.columns import Column

_MOSTLY = 0.9  # a column is of a type if this share of its values are
_MOST_WORDS = 50_000  # a sample of this many cells tells as much as all of them
_SCALES = ("k", "K", "M", "mn", "B", "bn", "lakh", "cr")  # no units where 800 stands beside 1.5k
_FEWEST_MEASURES = 10  # fewer distinct values with several endings are codes, as 1st and 2nd are
_MANY_NUMBERS = 25  # fewer beside a word or two may be levels, as the 22 chromosomes beside X and Y are
_AMOUNT = r"^[^\pL\d]{0,2}\d+([.,]\d+)?( ?[^\d\s.,:/-]\D{0,7}(m[23])?)?$"  # as 850 g, <0.5 and 12+ are

Doubt = Literal["codes", "versions", "amounts"]


def infer(raw: RawColumn) -> Column:
    """The type that a column's cells have, and the unit that most of its numbers carry."""
    if raw.moments is not None:
        return Column(type="datetime")
    words, counts = raw.other_words()
    if not len(words):
        return Column(type="number")
    if len(words) > _MOST_WORDS:
        drawn = np.random.default_rng(0).choice(len(words), _MOST_WORDS, p=counts / counts.sum())
        words, counts = words.take(drawn), np.diff(counts.sum() * np.arange(_MOST_WORDS + 1) // _MOST_WORDS)
    numbers = int(np.count_nonzero(~np.isnan(raw.numbers)))
    # Such as ? and --, which stand for a gap.
    is_sign = having(words, r"^[[:punct:]\x{2013}\x{2014}]{1,4}$")
    filled = numbers + counts[~is_sign].sum()
    if (like_dates := share_like_dates(words.filter(~is_sign))) > 1 / 2:
        dates = raw.dates()
        # Dates in several spellings are dates still: as a category, they would hide the rows' order in time.
        is_sure = like_dates >= _MOSTLY and not numbers and order_of(dates.format or "%Y")
        if is_sure and "d" not in order_of(dates.format or "%d"):  # many a code has the shape of 2024-05
            is_sure = raw.dates(any_spelling=True).found() >= _MOSTLY * filled
        if dates.found() >= (1 / 3 if is_sure else _MOSTLY) * filled:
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
    words = words.filter(~is_sign)
    truths = truths_of(words)
    # No or F alone may as well be a level.
    is_plain = len(set(truths[:1000])) == 2 or having(words.slice(0, 1), TRUE_OR_FALSE).any()
    return Column(type="boolean" if is_plain and not numbers and not np.isnan(truths).any() else "category")


def infer_for_draft(raw: RawColumn) -> tuple[Column, Doubt | None]:
    """A draft guesses more boldly, since it shows the user. Says why digits became a category."""
    column = infer(raw)
    if column.type == "category" and _are_marks(raw):
        column = Column(type="number")
    if column.type == "number":
        if has_codes(raw):
            return Column(type="category"), "codes"
        return Column(type="datetime") if _are_compact_dates(raw) else column, None
    words = raw.words[:_MOST_WORDS].unique()
    digits = words.filter(having(words, r"\d"))
    if _are_seasons(digits):
        return Column(type="datetime", format=f"%Y{digits[0].as_py()[4]}%y"), None
    if column.type == "datetime":
        return (Column(type="category"), "versions") if _are_versions(digits) else (column, None)
    amounts = having(digits, _AMOUNT).sum()
    return column, "amounts" if amounts >= max(_MANY_NUMBERS, _MOSTLY * len(digits)) else None


def _are_marks(raw: RawColumn) -> bool:
    """Whether one or two words, in whatever language, stand for the gaps among many different numbers."""
    numbers = raw.numbers[~np.isnan(raw.numbers)]
    if len(np.unique(numbers[:_MOST_WORDS])) < _MANY_NUMBERS:
        return False
    words, counts = raw.other_words()
    marks = pd.Series(counts).groupby(pc.utf8_lower(words).to_pandas().mask(having(words, r"\d"))).sum()
    return bool(counts.sum() - marks.nlargest(2).sum() <= (1 - _MOSTLY) * len(numbers))


def _are_seasons(words: pa.Array) -> bool:
    is_shaped = len(words) > 1 and having(words, r"^\d{4}[-/]\d\d$").all()
    return bool(is_shaped) and all((int(word[:4]) + 1) % 100 == int(word[5:]) for word in words.to_pylist())


def _are_versions(words: pa.Array) -> bool:
    """Such as 2.3.14. Dates would have a leading zero, a late day, or always the first of the month."""
    minor = "[1-9]?" if having(words, r"\.0\.").any() else "1?"  # no day is 0
    is_shaped = having(words, rf"^(\d|1[0-2])\.{minor}\d\.[1-9]?\d$").all()
    return bool(len(words) and is_shaped and not any(having(words, day).all() for day in (r"^1\.", r"\.1\.")))


def _are_compact_dates(raw: RawColumn) -> bool:
    """Such as 20141013. A larger number is an open end, as 99991231 is."""
    numbers = raw.numbers[raw.numbers < 9999_00_00]
    if not len(numbers) or numbers.min() < 1900_01_01 or numbers.max() > 2100_12_31:
        return False
    return raw.dates().found() == np.count_nonzero(~np.isnan(raw.numbers))


def has_codes(raw: RawColumn) -> bool:
    """Whether its spelling was kept, and has digits that a number would lose."""
    return bool(having(raw.words, r"^(0\d+|\d{16,})$").any())


def inferred(raw: RawColumn, marks: tuple[str, ...] = ()) -> Values:
    """A column that nobody declared: what does not fit its type is a gap."""
    column = infer(raw)
    if column.type == "category":
        marks = (*marks, *pc.unique(raw.words.filter(is_gap_word(raw.words))).to_pylist())
    return cast(raw, column, marks).values


def with_type(raw: RawColumn, column: Column, others: dict[str, Column], is_idle: bool) -> Column:
    """A protocol's column with its type. Only an idle one may have a unit that it does not declare."""
    kind: str | None = column.type or column.declared_type
    if kind != "text" and (column.role == "id" or (column.role == "group" and not kind)):
        kind = "category"
    elif not kind:
        kind = _formula_type(column, others) if column.formula else _open_type(raw, column, is_idle)
    if is_idle and kind == "number" and not column.unit:
        return column.model_copy(update={"type": kind, "unit": infer(raw).unit})
    return column if kind == column.type else column.model_copy(update={"type": kind})


def _formula_type(column: Column, others: dict[str, Column]) -> ColumnType:
    with as_data_error(formula := column.formula or ""):
        found = type_of(formula, {name: others[name].declared_type or "category" for name in column.uses})
    return found if found in ("boolean", "category", "datetime") and column.role != "target" else "number"


def _open_type(raw: RawColumn, column: Column, is_idle: bool) -> ColumnType:
    """For a column whose role leaves its type open."""
    kind = infer(raw).declared_type or "category"
    if column.role == "time":
        return "number" if kind == "number" else "datetime"
    if kind == "boolean" and having(raw.words, "(?i)^(yes|no|[yntf])$").any():
        return "category"  # words stay words unless a boolean is declared
    return "category" if is_idle and kind == "datetime" and raw.dates().rivals else kind


def with_date_settings(column: Column, dates: Dates, source: Source) -> Column:
    """With the format, century and zone by which its dates were read. A doubtful format stays unset."""
    is_zoned = not source.is_foreign and 0 < dates.zoned.sum() == dates.found()
    found = {
        "format": None if dates.rivals else dates.format,
        "first_year": dates.first_year,
        "timezone": "UTC" if is_zoned or source.reading.is_format_1 else None,
        "zone_names": None if source.is_foreign or column.timezone else dates.zone_names or None,
    }
    return column.model_copy(update={key: getattr(column, key) or value for key, value in found.items()})
