"""A unit of measure that is written beside each number, as in $1,200, 35% or 12 km."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.files.numbers import UNIT_SIGNS, as_mask, having, is_gap_word
from deliverycli.files.raw import RawColumn

_CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
_MINUS, _DIGITS, _SPACE = "[-+\u2212]?", "[0-9](?:[0-9.,' \u00a0\u202f]*[0-9])?", "[ \u00a0\u202f]*"
_AFFIXED = re.compile(
    rf"{_MINUS}(?:([{UNIT_SIGNS}]){_SPACE}{_MINUS}{_DIGITS}|{_DIGITS}{_SPACE}([{UNIT_SIGNS}]|[A-Za-z°µ][A-Za-z²³/]{{0,7}}))"
)
_SAMPLE = 30


def common_affix(column: pa.Array) -> str | None:
    """The affix of most of a column's first values, if no other occurs among them."""
    if not pa.types.is_string(column.type):
        return None
    sample = [text.strip() for text in column.filter(having(column, "[0-9]")).slice(0, _SAMPLE).to_pylist()]
    matches = (_AFFIXED.fullmatch(text) for text in sample if len(text) < 40)
    found = Counter(match[1] or match[2] for match in matches if match)
    return next(iter(found)) if len(found) == 1 and 2 * found.total() >= len(sample) else None


def without_affix(column: pa.Array, affix: str) -> pa.Array:
    sign = rf"(?:\Q{affix}\E)?"
    pattern = rf"^{_SPACE}({_MINUS}){sign}{_SPACE}({_MINUS}{_DIGITS}){_SPACE}{sign}{_SPACE}$"
    return pc.replace_substring_regex(column, pattern, r"\1\2")


def unless_mixed(raw: RawColumn, affix: str) -> RawColumn:
    """Takes the affixed cells for words again, unless the whole column has the affix.

    The first values found it, and which those are depends on the rows' order.
    """
    is_affixed = raw.per_cell(as_mask(pc.match_substring(raw.words, affix)), False)
    has_text = raw.per_cell(having(raw.words, r"[\pL\pN]") & ~is_gap_word(raw.words), False)
    if (is_affixed & ~np.isnan(raw.numbers))[has_text].all():
        return raw
    return replace(raw, numbers=np.where(is_affixed, np.nan, raw.numbers))


def is_unit(affix: str, unit: str | None) -> bool:
    return unit in (affix, _CURRENCIES.get(affix, affix))
