"""Numbers that are written with their unit of measure, as in $1,200, 35%, 12 km or 2h 50m."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.files.numbers import AFTER, BEFORE, Decimal, having, parse_numbers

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
