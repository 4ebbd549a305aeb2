"""Numbers as people write them."""

from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Floats

# What programs write for a gap. In a category these are levels like any other.
GAP_WORDS = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"])
_USUAL_GAP_WORDS = pa.array(["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "\\N"])

SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 100_000
_SIGN, _EXPONENT = "[-+\u2212]?", r"([eE][-+]?\d+)?"
_SPACES = " '\u00a0\u202f\u2019"


def _pattern(mark: str, grouping: str) -> str:
    grouped = rf"|[1-9]\d{{0,2}}(([{grouping}]\d{{3}})+|(,\d\d)+,\d{{3}})"
    return rf"^{_SIGN}((\d+{grouped})([{mark}]\d*)?|[{mark}]\d+){_EXPONENT}$"


_POINT, _COMMA = _pattern(".", "," + _SPACES), _pattern(",", "." + _SPACES).replace(r"|(,\d\d)+,\d{3}", "")
UNIT_SIGNS = "$€£¥₹%"
DOUBTFUL = rf"^{_SIGN}[{UNIT_SIGNS} ]*[1-9]\d{{0,2}}[.,]\d{{3}}[{UNIT_SIGNS}{_SPACES}]*$"


class Decimal(Enum):
    """What is known of a column's decimal mark, and so of what 1.234 and 1,234 mean."""

    POINT = "."
    COMMA = ","
    LIKELY_POINT = "likely"  # 1.234 is a little over one; 1,234 is in doubt
    UNKNOWN = "unknown"  # both are in doubt


def having(texts: pa.Array, pattern: str) -> Bools:
    """Which texts match a regular expression."""
    return as_mask(pc.match_substring_regex(texts, pattern))


def as_mask(truths: pa.Array) -> Bools:
    return np.asarray(truths.fill_null(False).to_numpy(zero_copy_only=False))


def is_gap_word(words: pa.Array) -> Bools:
    return as_mask(pc.is_in(pc.ascii_lower(words), GAP_WORDS))


def decimal_marks(columns: list[pa.Array], usual: Decimal) -> list[Decimal]:
    """Each column's mark: by its own first values, else by the other columns', else the `usual` one."""
    own = _evident_marks(columns)
    evident = set(own) - {None}
    # Where points are usual, a stray "1,5" in some note must not turn another column's 1.234 into 1234.
    if evident == {Decimal.POINT} or (evident == {Decimal.COMMA} and usual is not Decimal.LIKELY_POINT):
        usual = next(mark for mark in own if mark)
    elif evident == {Decimal.COMMA}:
        usual = Decimal.UNKNOWN
    return [mark or usual for mark in own]


def _evident_marks(columns: list[pa.Array]) -> list[Decimal | None]:
    """The mark under which more of a column's first values are numbers."""
    rows = min(SAMPLE_ROWS, _SAMPLE_CELLS // len(columns))
    no_text = pa.array([], pa.string())
    samples = [column.slice(0, rows) if pa.types.is_string(column.type) else no_text for column in columns]
    texts = pc.utf8_trim_whitespace(pa.concat_arrays(samples))
    owners = np.repeat(np.arange(len(columns)), [len(sample) for sample in samples])
    balance = np.bincount(owners, having(texts, _POINT).astype(int) - having(texts, _COMMA), len(columns))
    return [Decimal.POINT if votes > 0 else Decimal.COMMA if votes < 0 else None for votes in balance]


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
