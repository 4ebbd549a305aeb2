"""Giving a raw column its type."""

import unicodedata
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Floats
from deliverycli.data.rows import Values, categorical
from deliverycli.expressions.types import ColumnType
from deliverycli.files.dates import NO_MOMENT, Dates, looks_like_dates, parse_dates
from deliverycli.files.numbers import DOUBTFUL, Decimal, as_mask, having, is_gap_word, parse_numbers
from deliverycli.files.raw import Codes, RawColumn

_TRUE, _FALSE = pa.array(["true", "yes", "t", "y"]), pa.array(["false", "no", "f", "n"])
_MOSTLY = 0.9  # a column is of a type if this share of its values are


@dataclass(frozen=True)
class Cast:
    values: Values  # a gap wherever `wrong` is true
    wrong: Bools | None = None  # cells that hold something, but not of the type
    dates: Dates | None = None


def infer_type(raw: RawColumn) -> ColumnType:
    if raw.moments is not None:
        return "datetime"
    words, counts = raw.other_words()
    if not len(words):
        return "number"
    numbers = np.count_nonzero(~np.isnan(raw.numbers))
    if looks_like_dates(words):
        found = np.count_nonzero(~np.isnat(raw.dates().moments))
        if found >= _MOSTLY * (numbers + counts[~_are_signs(words)].sum()):
            return "datetime"
    # 1,234 is a number whatever it means.
    doubtful = having(words, DOUBTFUL)
    telling = ~_are_signs(words) & ~doubtful
    if counts[telling].sum() <= (1 - _MOSTLY) * (numbers + counts[~telling].sum()):
        return "number" if numbers or doubtful.any() else "category"
    return "boolean" if not numbers and _are_truths(words.filter(telling)) else "category"


def _are_signs(words: pa.Array) -> Bools:
    """Such as ? and --, which stand for a gap."""
    signs = pc.binary_length(words).to_numpy() <= 4
    signs[signs] = having(words.filter(signs), r"^[[:punct:]\x{2013}\x{2014}]+$")
    return np.asarray(signs)


def _are_truths(words: pa.Array) -> bool:
    truths = truths_of(words)
    # No or F alone may as well be a level.
    is_plain = len(set(truths[:1000])) == 2 or words[0].as_py().lower() in ("true", "false")
    return is_plain and not np.isnan(truths).any()


def truths_of(words: pa.Array) -> Floats:
    lower = pc.ascii_lower(words)
    return np.select([as_mask(pc.is_in(lower, _TRUE)), as_mask(pc.is_in(lower, _FALSE))], [1.0, 0.0], np.nan)


def cast(raw: RawColumn, kind: ColumnType, marks: tuple[str, ...] = (), format: str | None = None) -> Cast:
    """`marks` are the user's extra marks of a gap."""
    if kind == "category":
        codes, levels = _levels(raw, marks)
        return Cast(categorical(codes, levels))
    if kind == "datetime":
        return _as_dates(raw, marks, format)
    numbers = raw.numbers
    if raw.moments is not None:
        return Cast(np.full(len(raw), np.nan), ~raw.is_empty())
    if not len(raw.words) and not marks and kind == "number":
        return Cast(numbers)
    if len(raw.words) and not np.isnan(truths := truths_of(raw.words)).all():
        # Programs write true and false for 1 and 0; yes and no are words unless a boolean was declared.
        usable = (
            truths if kind == "boolean" else np.where(having(raw.words, "(?i)^(true|false)$"), truths, np.nan)
        )
        numbers = np.where(np.isnan(numbers), raw.per_cell(usable, np.nan), numbers)
    gap = _is_gap(raw, marks)
    sound = (numbers == 0) | (numbers == 1) if kind == "boolean" else ~np.isnan(numbers)
    unchanged = (sound & ~gap).sum() == np.count_nonzero(~np.isnan(numbers))
    return Cast(numbers if unchanged else np.where(sound & ~gap, numbers, np.nan), ~sound & ~gap)


def as_ids(raw: RawColumn, marks: tuple[str, ...]) -> Cast:
    codes, levels = _levels(raw, marks)
    return Cast(levels.take(pa.array(codes, mask=codes < 0)).to_pandas().array)


def _is_gap(raw: RawColumn, marks: tuple[str, ...]) -> Bools:
    gap = raw.is_empty()
    if len(raw.words):
        listed = pa.array([mark.strip().lower() for mark in marks], pa.string())
        gap |= raw.per_cell(
            is_gap_word(raw.words) | as_mask(pc.is_in(pc.utf8_lower(raw.words), listed)), False
        )
    for number in _marked_numbers(marks):
        gap |= raw.numbers == number
    return gap


@cache
def _marked_numbers(marks: tuple[str, ...]) -> Floats:
    """A mark is typed with a point, or copied from a file that has decimal commas."""
    words = pa.array([mark.strip() for mark in marks], pa.string())
    with_point = parse_numbers(words, Decimal.POINT)
    numbers = np.where(np.isnan(with_point), parse_numbers(words, Decimal.COMMA), with_point)
    return numbers[~np.isnan(numbers)]


def _as_dates(raw: RawColumn, marks: tuple[str, ...], format: str | None) -> Cast:
    dates = raw.dates(format)
    gap = _is_gap(raw, marks)
    for mark in marks:
        gap |= dates.moments == parse_dates(pa.array([mark]), format or dates.format).moments[0]
    return Cast(np.where(gap, NO_MOMENT, dates.moments), np.isnat(dates.moments) & ~gap, dates)


def _levels(raw: RawColumn, marks: tuple[str, ...]) -> tuple[Codes, pa.Array]:
    spelled = raw.spelled()
    levels = canonical_text(spelled.words)
    if not marks:
        return spelled.codes, levels
    listed = canonical_text(pa.array([mark.strip() for mark in marks], levels.type))
    return np.where(spelled.per_cell(as_mask(pc.is_in(levels, listed)), False), -1, spelled.codes), levels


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


def inferred(raw: RawColumn, marks: tuple[str, ...] = ()) -> Values:
    """A column that nobody declared: what does not fit its type is a gap."""
    kind = infer_type(raw)
    if kind == "category":
        marks = (*marks, *pc.unique(raw.words.filter(is_gap_word(raw.words))).to_pylist())
    return cast(raw, kind, marks).values
