"""Numbers as people write them, with or without a unit of measure: 1.234,5, $1,200, 35% or 2h 50m."""

import re
from collections.abc import Callable
from enum import Enum

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Floats, Ints

# What programs write for a gap. In a category these are levels like any other.
_GAP_WORDS = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"])
_LONGEST_GAP_WORD = 4
_USUAL_GAP_WORDS = pa.array(["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "\\N"])

_SIGN, _EXPONENT = "[-+\u2212]?", r"([eE][-+]?\d+)?"
_SPACES = " '\u00a0\u202f\u2019"


def _pattern(mark: str, grouping: str) -> str:
    grouped = rf"|[1-9]\d{{0,2}}(([{grouping}]\d{{3}})+|(,\d\d)+,\d{{3}})"
    return rf"^{_SIGN}((\d+{grouped})([{mark}]\d*)?|[{mark}]\d+){_EXPONENT}$"


_POINT, _COMMA = _pattern(".", "," + _SPACES), _pattern(",", "." + _SPACES).replace(r"|(,\d\d)+,\d{3}", "")
# Units of measure that may stand before and after a number.
BEFORE = r"[$€£¥₹%]|Rs\.?|R\$|USD|EUR|GBP|CHF|INR"
AFTER = r"[$€£¥₹%]|sq\.? ?[a-z]+|[A-Za-z°µ][A-Za-z²³/]{0,7}"
_UNIT = rf"^({_SIGN})(?:{BEFORE})[{_SPACES}]*|[{_SPACES}]*(?:{AFTER})$"
NUMERAL = f"{_POINT}|{_COMMA}"
DOUBTFUL = rf"^{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}$"
_HUNDREDS = r"^[^\d.,-]*([1-8]\d\d|9[0-8]\d)($|[^\d.,])"  # -200 and 999 are likelier marks of a gap
_MOST_SETTLED = 10  # numbers that one telling cell may turn into thousands; a slip must not turn a column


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
    known = truths.fill_null(False) if truths.null_count else truths
    return np.asarray(known.to_numpy(zero_copy_only=False))


def is_gap_word(words: pa.Array) -> Bools:
    found: Bools = pc.binary_length(words).fill_null(0).to_numpy() <= _LONGEST_GAP_WORD
    found[found] = as_mask(pc.is_in(pc.ascii_lower(words.filter(found)), _GAP_WORDS))
    return found


def _counter(columns: list[pa.Array]) -> tuple[pa.Array, Callable[[Bools], Ints]]:
    """All of their texts, and what counts some of those by column."""
    owners = np.repeat(np.arange(len(columns)), [len(column) for column in columns])
    texts = pa.concat_arrays([pa.array([], pa.string()), *columns])
    return texts, lambda cells: np.bincount(owners[cells], minlength=len(columns))


def decimal_mark(columns: list[pa.Array], usual: Decimal, may_group: bool) -> Decimal:
    """The mark that most of the telling cells have, as 2,5 and 1,234.5 are; else the `usual` one.

    If points `may_group` digits, 13.749 beside 842 is in doubt.
    """
    texts, by_column = _counter(columns)
    texts = pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), _UNIT, r"\1")
    point, comma = having(texts, _POINT), having(texts, _COMMA)
    is_numeric = 2 * by_column(point | comma) >= by_column(having(texts, r"\d"))
    telling = {".": by_column(point & ~comma), ",": by_column(comma & ~point)}
    doubtful = {mark: by_column(point & comma & having(texts, f"[{mark}]")) for mark in telling}
    mark, other = sorted(telling, key=lambda mark: -telling[mark][is_numeric].sum())
    if not (votes := telling[mark][is_numeric].sum()):
        is_mixed = (doubtful["."] > 0) & (by_column(having(texts, r"^-?\d{1,3}$")) > 0) & is_numeric
        return Decimal.UNKNOWN if may_group and is_mixed.any() else usual
    # Where points are usual, "1,5" in one column must not turn another's 1.234 into 1234.
    is_lone = usual is Decimal.LIKELY_POINT and mark == "," and doubtful["."][telling[","] == 0].any()
    return usual if is_lone or _MOST_SETTLED * votes < doubtful[other].sum() else Decimal(mark)


def marks_in_doubt(columns: list[pa.Array], decimal: Decimal, is_comma_separated: bool) -> list[str]:
    """For each column, any mark that its own cells belie: the comma beside 4.253, or the point beside 842."""
    mark, other = ",." if decimal is Decimal.COMMA else ".,"
    texts, by_column = _counter([cells.unique() for cells in columns])
    shapes = rf"[{mark}]\d", rf"[{mark}]\d{{3}}", rf"[{other}]\d{{3}}[.,]", _two_ways(mark), _HUNDREDS
    fractions, fine, grouped, doubtful, hundreds = (by_column(having(texts, shape)) for shape in shapes)
    # Decimals that are cut short give 4.25 far more often than 842, and where most have some, so has 4,250.
    may_group = np.minimum(hundreds, doubtful) > _MOST_SETTLED * (fractions - doubtful)
    may_group &= not is_comma_separated  # There, 312.457 beside 842 is likelier a mean that fills a gap.
    may_part = ((fine > 0) | (2 * fractions > by_column(as_mask(texts.is_valid())))) & (grouped == 0)
    return list(np.select([may_group, may_part], [mark, other], ""))


def _two_ways(mark: str) -> str:
    return rf"^\D*[1-9]\d{{0,2}}[{mark}]\d{{3}}($|[^\d.,])"


def rows_in_doubt(texts: pa.Array, mark: str) -> Ints:
    is_there = ord(mark) in np.frombuffer(texts.buffers()[2] or b"", np.uint8)  # spares most the search
    return np.flatnonzero(is_there and having(texts, _two_ways(mark)))


def plain_numbers(texts: pa.Array, decimal: Decimal) -> Floats | None:
    """The quick way, for a column of nothing but plain finite numbers and gaps; else None."""
    # A cast is slow to fail, so a few values go first.
    if len(texts) > 1000 and plain_numbers(texts.slice(0, 32), decimal) is None:
        return None
    if decimal in (Decimal.COMMA, Decimal.UNKNOWN) and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    if decimal is Decimal.COMMA:
        texts = pc.replace_substring(texts, ",", ".")
    numbers = _cast(texts)
    if numbers is None:
        numbers = _cast(pc.if_else(pc.is_in(texts, _USUAL_GAP_WORDS), None, texts))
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


def spell_numbers(numbers: Floats) -> pa.Array:
    """Numbers as text: 7, not 7.0."""
    is_whole = (np.abs(numbers) < 2**63) & (numbers == np.round(numbers))
    whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
    if is_whole.all():
        return whole
    return pc.replace_with_mask(whole, pa.array(~is_whole), pa.array(map(repr, numbers[~is_whole].tolist())))


_CURRENCIES = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_MINUS, _DIGITS, _SPACE = "[-+\u2212]?", "[0-9](?:[0-9.,'\u2019 \u00a0\u202f]*[0-9])?", "[ \u00a0\u202f]*"
_WITH_DIGITS = r"(?:[A-Za-zµ$€£]{1,3}/)?(?:[ckm]?m|ft|in)\^?[23]|[A-Za-z]{1,3}/100 ?[a-z]{1,2}"
_KEYED, _MEASURE = (
    rf"^{_MINUS}(?:(?P<before>{BEFORE}){_SPACE}{_MINUS}{_DIGITS}|{_DIGITS}{_SPACE}(?P<after>{after}))$"
    for after in (AFTER, f"{AFTER}|{_WITH_DIGITS}")
)
_SECONDS_IN = {"d|days?": 86400, "h|hrs?|hours?": 3600, "m|mins?|minutes?": 60, "s|secs?|seconds?": 1}
_PARTS = "".join(
    rf"(?:(?P<p{size}>\d+(?:\.\d+)?) ?(?:{names})[, T]*)?" for names, size in _SECONDS_IN.items()
)
_DURATION = rf"(?i)^(?:PT?)?{_PARTS}(?:(?P<c3600>\d+):(?P<c60>\d\d):(?P<c1>\d\d(?:\.\d+)?))?$"


def units_of(words: pa.Array) -> "pd.Series[str]":
    """What is written beside each word's number; empty where nothing is, or it is no number."""
    sides = pc.extract_regex(words.cast(pa.string()), _MEASURE).flatten()
    units: pd.Series[str] = pc.binary_join_element_wise(*sides, "").fill_null("").to_pandas()
    return units


def has_unit(words: pa.Array, unit: str) -> Bools:
    """Which words are a number with that very unit. Rows' keys rest on it, so it must not widen."""
    sign, number = re.escape(unit), "[-+\u22120-9.,' \u00a0\u202f]+"
    return having(words, _KEYED) & having(words, f"^({_MINUS}{sign}{number}|{number}{sign})$")


def count_units(words: pa.Array, counts: Ints) -> dict[str, int]:
    """The cells that have each unit, commonest first. Durations in several units count as minutes."""
    cells = pd.Series(counts).groupby(units_of(words)).sum().drop("", errors="ignore")
    found: dict[str, int] = {}
    for unit in cells.sort_values(ascending=False, kind="stable").index[:20]:
        same = next((known for known in found if re.fullmatch(_spellings(known), unit)), unit)
        found[same] = found.get(same, 0) + int(cells[unit])
    durations = int(counts[having(words, _DURATION)].sum())
    return {"min": durations} if durations > max(found.values(), default=0) else found


def _spellings(unit: str) -> str:
    """In any letter case and in the plural, except that mW is not MW, nor ms the plural of m."""
    stem = re.escape(unit.removesuffix("s")) + "s?" if len(unit.removesuffix("s")) > 1 else re.escape(unit)
    case = "" if len(unit) <= 2 and unit[0] in "mM" else "i"
    return f"(?{case}:{stem}|{re.escape(_CURRENCIES.get(unit, unit))})"


def without_unit(words: pa.Array, unit: str) -> pa.Array:
    """The numbers alone. A unit without a number leaves nothing, and any other word stays."""
    sign = f"{_SPACE}{_spellings(unit)}?{_SPACE}"
    return pc.replace_substring_regex(words, rf"^({_MINUS}){sign}({_MINUS}{_DIGITS})?{sign}$", r"\1\2")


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
