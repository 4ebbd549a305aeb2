"""Numbers as people write them, with or without a unit of measure: 1.234,5, $1,200, 35% or 2h 50m.

The patterns come first, then finding the decimal mark, parsing numbers, and units of measure.
"""

import re
from collections.abc import Callable
from enum import Enum

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Floats, Ints

# What programs write for a missing value. In a category these are levels like any other.
_MISSING_WORDS = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"])
_LONGEST_MISSING_WORD = 4
_USUAL_MISSING_WORDS = pa.array(["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "\\N"])
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # all that a float holds exactly

_SIGN = "[-+\u2212]?"
_SPACES = " '\u00a0\u202f\u2019"  # any of which may group digits


def _numeral(mark: str, groups: str) -> str:
    """The pattern of a number with this decimal mark, whose first digits may be followed by `groups`."""
    return rf"^{_SIGN}((\d+|[1-9]\d{{0,2}}({groups}))([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


_POINT = _numeral(".", rf"([,{_SPACES}]\d{{3}})+|(,\d\d)+,\d{{3}}")  # India writes 1,20,000
_COMMA = _numeral(",", rf"([.{_SPACES}]\d{{3}})+")
NUMERAL = f"{_POINT}|{_COMMA}"
DOUBTFUL = rf"^{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}$"  # 1.234 and 1,234, which either mark can read
_BELOW_THOUSAND = r"^[^\d.,]{0,5}\d{1,3}[^\d.,]{0,9}$"  # a whole number, with room for a unit of measure
_HUNDREDS = r"^[^\d.,-]*([1-8]\d\d|9[0-8]\d)($|[^\d.,])"  # -200 and 999 are likelier missing codes
_MOST_SETTLED = 10  # numbers that one unambiguous cell may turn into thousands; a slip must not turn a column

# Units of measure that may stand before and after a number.
_BEFORE = r"[$€£¥₹%]|Rs\.?|R\$|USD|EUR|GBP|CHF|INR"
_AFTER = r"[$€£¥₹%]|sq\.? ?[a-z]+|[A-Za-z°µ][A-Za-z²³/]{0,7}"
_AFTER_WITH_DIGITS = r"(?:[A-Za-zµ$€£]{1,3}/)?(?:[ckm]?m|ft|in)\^?[23]|[A-Za-z]{1,3}/100 ?[a-z]{1,2}"
_UNIT = rf"^({_SIGN})(?:{_BEFORE})[{_SPACES}]*|[{_SPACES}]*(?:{_AFTER})$"
_CURRENCIES = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
# Only the price of a litre or the like has three decimals, and it is a small one.
_THOUSANDS_OF_MONEY = rf"^{_SIGN}(?:[$€£¥₹]|{'|'.join(_CURRENCIES)}) ?[1-9]\d\d?,\d{{3}}$"
_DIGITS = "[0-9](?:[0-9.,'\u2019 \u00a0\u202f]*[0-9])?"
_SPACE = "[ \u00a0\u202f]*"


def _measure(after: str) -> str:
    """The pattern of a number with a unit of measure, which it captures."""
    return rf"^{_SIGN}(?:(?P<before>{_BEFORE}){_SPACE}{_SIGN}{_DIGITS}|{_DIGITS}{_SPACE}(?P<after>{after}))$"


_MEASURE = _measure(f"{_AFTER}|{_AFTER_WITH_DIGITS}")
_KEYED_MEASURE = _measure(_AFTER)  # the keys of rows rest on it, so it must never match more
_SECONDS_IN = {"d|days?": 86400, "h|hrs?|hours?": 3600, "m|mins?|minutes?": 60, "s|secs?|seconds?": 1}
_PARTS = "".join(
    rf"(?:(?P<p{size}>\d+(?:\.\d+)?) ?(?:{names})[, T]*)?" for names, size in _SECONDS_IN.items()
)
_DURATION = rf"(?i)^(?:PT?)?{_PARTS}(?:(?P<c3600>\d+):(?P<c60>\d\d):(?P<c1>\d\d(?:\.\d+)?))?$"


class Decimal(Enum):
    """What is known of a file's decimal mark, and so of what 1.234 and 1,234 mean."""

    POINT = "."
    COMMA = ","
    LIKELY_POINT = "likely"  # 1.234 is a little over one; 1,234 is in doubt
    UNKNOWN = "unknown"  # both are in doubt

    @property
    def mark(self) -> str | None:
        return self.value if self in (Decimal.POINT, Decimal.COMMA) else None


def having(texts: pa.Array, pattern: str) -> Bools:
    """Which texts match a regular expression."""
    return as_mask(pc.match_substring_regex(texts, pattern))


def as_mask(truths: pa.Array) -> Bools:
    """Arrow's booleans as NumPy's, with False for null."""
    known = truths.fill_null(False) if truths.null_count else truths
    return np.asarray(known.to_numpy(zero_copy_only=False))


def is_missing_word(words: pa.Array) -> Bools:
    """Which words are a program's spelling of a missing value, such as NA or null, in any case."""
    found: Bools = pc.binary_length(words).fill_null(0).to_numpy() <= _LONGEST_MISSING_WORD
    found[found] = as_mask(pc.is_in(pc.ascii_lower(words.filter(found)), _MISSING_WORDS))
    return found


def _pooled(columns: list[pa.Array]) -> tuple[pa.Array, Callable[[Bools], Ints]]:
    """The texts of all the columns, and a function that counts a mask of those by column."""
    owners = np.repeat(np.arange(len(columns)), [len(column) for column in columns])
    texts = pa.concat_arrays([pa.array([], pa.string()), *columns])
    return texts, lambda cells: np.bincount(owners[cells], minlength=len(columns))


def decimal_mark(columns: list[pa.Array], usual: Decimal) -> Decimal | None:
    """The decimal mark of most unambiguous cells, such as 2,5 and 1,234.5; None if there is no such cell.

    Where they are too few to settle the other cells, it is the `usual` one.
    """
    texts, by_column = _pooled(columns)
    written = pc.utf8_trim_whitespace(texts)
    texts = pc.replace_substring_regex(written, _UNIT, r"\1")
    point, comma = having(texts, _POINT), having(texts, _COMMA)
    is_numeric = 2 * by_column(point | comma) >= by_column(having(texts, r"\d"))
    unambiguous = {".": by_column(point & ~comma), ",": by_column(comma & ~point)}
    doubtful = {mark: by_column(point & comma & having(texts, f"[{mark}]")) for mark in unambiguous}
    mark, other = sorted(unambiguous, key=lambda mark: -unambiguous[mark][is_numeric].sum())
    if not (votes := unambiguous[mark][is_numeric].sum()):
        return Decimal.POINT if having(written, _THOUSANDS_OF_MONEY).any() else None
    # Where points are usual, "1,5" in one column must not turn another's 1.234 into 1234.
    is_lone = usual is Decimal.LIKELY_POINT and mark == "," and doubtful["."][unambiguous[","] == 0].any()
    return usual if is_lone or _MOST_SETTLED * votes < doubtful[other].sum() else Decimal(mark)


def marks_in_doubt(
    columns: list[pa.Array], decimal: Decimal, is_comma_separated: bool, is_guess: bool
) -> list[str]:
    """For each column of texts, the mark that its own cells put in doubt, or "".

    The decimal mark is in doubt where it may group digits, as in 1.374 beside 842. The other mark is in doubt
    where it may be decimal, as in 4,250 beside 4.253. If `decimal` `is_guess`, 97 counts as 842 does.
    """
    mark, other = ",." if decimal is Decimal.COMMA else ".,"
    texts, by_column = _pooled([cells.unique() for cells in columns])

    def count(pattern: str) -> Ints:
        return by_column(having(texts, pattern))

    fractions, ambiguous = count(rf"[{mark}]\d"), count(_ambiguous(mark))
    # Decimals that are cut short give 4.25 far more often than 842.
    wholes = count(_BELOW_THOUSAND if is_guess else _HUNDREDS)
    may_group = np.minimum(wholes, ambiguous) > _MOST_SETTLED * (fractions - ambiguous)
    may_group &= not is_comma_separated  # There, 312.457 beside 842 is likelier an imputed mean.
    # Where some numbers have three decimals, or most have any, 4,250 may have them too.
    has_decimals = (count(rf"[{mark}]\d{{3}}") > 0) | (2 * fractions > by_column(as_mask(texts.is_valid())))
    may_be_decimal = has_decimals & (count(rf"[{other}]\d{{3}}[.,]") == 0)
    return list(np.select([may_group, may_be_decimal], [mark, other], ""))


def _ambiguous(mark: str) -> str:
    """The pattern of a number, with any unit of measure, in which `mark` may be decimal or group digits."""
    return rf"^\D*[1-9]\d{{0,2}}[{mark}]\d{{3}}($|[^\d.,])"


def rows_in_doubt(texts: pa.Array, mark: str) -> Ints:
    """The positions of the texts in which `mark` may be decimal or group digits."""
    is_there = ord(mark) in np.frombuffer(texts.buffers()[2] or b"", np.uint8)  # spares most the search
    return np.flatnonzero(is_there and having(texts, _ambiguous(mark)))


def plain_numbers(texts: pa.Array, decimal: Decimal) -> Floats | None:
    """The texts as floats by one quick cast, or None unless all are plain finite numbers or missing."""
    # A cast is slow to fail, so a few values go first.
    if len(texts) > 1000 and plain_numbers(texts.slice(0, 32), decimal) is None:
        return None
    if decimal in (Decimal.COMMA, Decimal.UNKNOWN) and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    if decimal is Decimal.COMMA:
        texts = pc.replace_substring(texts, ",", ".")
    numbers = _cast(texts)
    if numbers is None:
        numbers = _cast(pc.if_else(pc.is_in(texts, _USUAL_MISSING_WORDS), None, texts))
    return None if numbers is None or np.isinf(numbers).any() else numbers


def _cast(texts: pa.Array) -> Floats | None:
    try:
        return np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def parse_numbers(words: pa.Array, decimal: Decimal) -> Floats:
    """Each trimmed text's number, correctly rounded; NaN where it is none, or in doubt."""
    if (plain := plain_numbers(words, decimal)) is not None:
        return plain
    readable = having(words, _COMMA if decimal is Decimal.COMMA else _POINT)
    if not readable.any():
        return np.full(len(words), np.nan)
    if decimal in (Decimal.LIKELY_POINT, Decimal.UNKNOWN):
        doubtful = having(words, DOUBTFUL)
        readable &= ~(doubtful if decimal is Decimal.UNKNOWN else doubtful & having(words, ","))
    grouping = ("." if decimal is Decimal.COMMA else ",") + _SPACES
    bare = pc.replace_substring_regex(words.filter(readable), f"[{grouping}]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), "\u2212", "-")
    numbers = np.full(len(words), np.nan)
    numbers[readable] = bare.cast(pa.float64()).to_numpy(zero_copy_only=False)
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def as_written(singles: Floats) -> Floats:
    """Single-precision numbers as the shortest decimals that round to them: 0.2, not 0.200000003."""
    numbers = singles.copy()
    # Beyond these ends a number is whole, or its power of ten is not exact.
    rows = np.flatnonzero((np.abs(singles) > 1e-14) & (singles != np.floor(singles)))
    values = singles[rows]
    digits = np.floor(np.log10(np.abs(values))).astype(int) + 1  # before the point
    for kept in range(6, 10):  # 6 digits always survive single precision, and 9 always tell its numbers apart
        scale = _POWERS_OF_TEN[np.clip(kept - digits, 0, len(_POWERS_OF_TEN) - 1)]
        rounded = np.rint(values * scale) / scale
        fits = rounded.astype(np.float32) == values
        numbers[rows[fits]] = rounded[fits]
        rows, values, digits = rows[~fits], values[~fits], digits[~fits]
    return numbers


def spell_numbers(numbers: Floats) -> pa.Array:
    """Numbers as text: 7, not 7.0."""
    is_whole = (np.abs(numbers) < 2**63) & (numbers == np.round(numbers))
    whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
    if is_whole.all():
        return whole
    return pc.replace_with_mask(whole, pa.array(~is_whole), pa.array(map(repr, numbers[~is_whole].tolist())))


def units_of(words: pa.Array) -> "pd.Series[str]":
    """The unit of measure beside each word's number; empty where there is none, or no number."""
    sides = pc.extract_regex(words.cast(pa.string()), _MEASURE).flatten()
    units: pd.Series[str] = pc.binary_join_element_wise(*sides, "").fill_null("").to_pandas()
    return units


def has_unit(words: pa.Array, unit: str) -> Bools:
    """Which words are a number with exactly this unit of measure."""
    sign, number = re.escape(unit), "[-+\u22120-9.,' \u00a0\u202f]+"
    return having(words, _KEYED_MEASURE) & having(words, f"^({_SIGN}{sign}{number}|{number}{sign})$")


def count_units(words: pa.Array, counts: Ints) -> dict[str, int]:
    """The number of cells with each unit of measure, commonest first, given the `counts` of each word.

    Durations in several units, such as 2h 50m, count as minutes.
    """
    cells = pd.Series(counts).groupby(units_of(words)).sum().drop("", errors="ignore")
    found: dict[str, int] = {}
    for unit in cells.sort_values(ascending=False, kind="stable").index[:20]:
        same = next((known for known in found if re.fullmatch(_spellings(known), unit)), unit)
        found[same] = found.get(same, 0) + int(cells[unit])
    durations = int(counts[having(words, _DURATION)].sum())
    return {"min": durations} if durations > max(found.values(), default=0) else found


def _spellings(unit: str) -> str:
    """The pattern of a unit in any case and in the plural, except that mW is not MW, nor ms a plural of m."""
    stem = re.escape(unit.removesuffix("s")) + "s?" if len(unit.removesuffix("s")) > 1 else re.escape(unit)
    case = "" if len(unit) <= 2 and unit[0] in "mM" else "i"
    return f"(?{case}:{stem}|{re.escape(_CURRENCIES.get(unit, unit))})"


def without_unit(words: pa.Array, unit: str) -> pa.Array:
    """The words without this unit of measure. The unit alone becomes empty, and other words stay."""
    sign = f"{_SPACE}{_spellings(unit)}?{_SPACE}"
    return pc.replace_substring_regex(words, rf"^({_SIGN}){sign}({_SIGN}{_DIGITS})?{sign}$", r"\1\2")


def parse_measures(words: pa.Array, unit: str, decimal: Decimal) -> Floats:
    """Each word's number in that unit; NaN where it is none."""
    numbers = parse_numbers(without_unit(words, unit), decimal)
    size = next((size for names, size in _SECONDS_IN.items() if re.fullmatch(names, unit)), None)
    if size is None or unit == "m":  # metres
        return numbers
    parts = pc.extract_regex(words, _DURATION)
    amounts = np.array([parse_numbers(part.fill_null(""), Decimal.POINT) for part in parts.flatten()])
    seconds = np.array([float(field.name[1:]) for field in parts.type]) @ np.nan_to_num(amounts)
    return np.where(np.isnan(numbers) & ~np.isnan(amounts).all(axis=0), seconds / size, numbers)
