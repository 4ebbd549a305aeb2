"""Dates and times: reading a column by its one format, and working that format out.

`read_dates` is the way in. Parsing by a known format follows it, and then inferring one.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Ints
from deliverycli.files.numbers import having, is_missing_word

Moments = NDArray[np.datetime64]

NO_MOMENT = np.datetime64("NaT", "us")
USUAL_FIRST_YEAR = 1969  # of two-digit years, in POSIX
_LATEST_MIDDLE = 2040  # two-digit years that centre later than this are a century older
_SAMPLE = 100  # texts from which formats are proposed
_DAYS_IN_EVERY_MONTH = 28
_DAYS_OF_MONTHLY_ROWS = (1, 15, 28, 29, 30, 31)

# In English, German, French, Spanish, Portuguese, Italian and Dutch.
_MONTHS = (
    "jan(uary|uar|uari|v|vier|eiro)?|jän(ner)?|ene(ro)?|gen(naio)?",
    "feb(ruary|ruar|ruari|rero|braio)?|f[ée]v(r|rier|ereiro)?",
    "mar(ch|s|zo|ço)?|märz?|mrz|maart|mrt",
    "apr(il|ile)?|a[bv]r(il)?",
    "mayo?|maio?|mag(gio)?|mei",
    "jun(e|i|io|ho)?|juin|giu(gno)?",
    "jul(y|i|io|ho)?|juil(l|let)?|lug(lio)?",
    "aug(ust|ustus)?|août|ago(sto)?",
    "sep(t|tember|tembre|tiembre)?|set(embro|tembre)?",
    "o[ck]t(ober|obre|ubre)?|out(ubro)?|ott(obre)?",
    "nov(ember|embre|iembre|embro)?",
    "d[eé][cz](ember|embre|embro)?|dic(iembre|embre)?",
)
_WEEKDAYS = (
    "mon(day)?",
    "tue(sday)?",
    "wed(nesday)?",
    "thu(rsday)?",
    "fri(day)?",
    "sat(urday)?",
    "sun(day)?",
)
# What strptime would read in the language of the program that calls us, and the code that reads its number.
_NAMED = (("%[bB]", _MONTHS, "%m"), ("%[aA]", _WEEKDAYS, "%u"))
_CLOCK = re.compile(
    r"(?:(?:(?<![\d:])|(?<=\d{4}:))\d\d?:\d\d(?::\d\d)?"
    r"|(?<=\d[ T]|, )\d\d?(?:\.\d\d\.|h)\d\d|(?<=\d[T_])\d{6})"
    r"(?P<fraction>[.,]\d+)?(?P<half> ?[AaPp][Mm])?(?P<zone> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?"
)
_ZONE_NAME = r"(?P<clock>:\d\d) (?P<name>[A-Z]{1,2}[DES]T)$"
_ZONED = r"\d:?\d\d(\.\d+)? ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
# What each number or word of a date may stand for. The first pattern that fits it counts.
_FIELDS = {
    r"[12]\d{3}[01]\d[0-3]\d": ["%Y%m%d"],
    r"(1[6-9]|2[0-2])\d\d|9999": ["%Y"],
    r"\d\d": ["%d", "%m", "%y", "%V", "%W"],
    r"\d": ["%d", "%m", "%V", "%W", "%q"],
    r"mon|tue|wed|thu|fri|sat|sun": ["%a"],
    r"(mon|tues|wednes|thurs|fri|satur|sun)day": ["%A"],
    rf"(?=...$)({'|'.join(_MONTHS)})": ["%b"],
    "|".join(_MONTHS): ["%B"],
}
_FILLERS = r"[-/.,' ]+|[:_]|t|at|of|de|m|q|fy|w|wk|week|[kc]w|[年月日]"
# The orders that dates have, likeliest first, and what the text must hold to be read so.
_ORDERS = {
    **dict.fromkeys(["Yq", "qY", "yq", "qy"], "q"),
    **dict.fromkeys(["YV", "VY", "YW", "WY"], "w"),
    **dict.fromkeys(["dbY", "bdY", "Ybd", "dby", "bdy", "bY", "Yb", "by", "yb"], ""),
    **dict.fromkeys(["Ymd", "dmY", "mdY"], r"[-/.年]|\d{8}"),
    **dict.fromkeys(["dmy", "mdy"], r"\d([-/.])\d+\1\d"),
    "ymd": r"\d([-/])\d+\1\d",
    **dict.fromkeys(["Ym", "mY"], r"^\d+([-/年]|[- ]?m)\d+月?$"),
}


@dataclass(frozen=True)
class Dates:
    """A column read as dates, and how it was read."""

    moments: Moments  # NaT where a text is no date; a time alone falls on 1900-01-01
    zoned: Bools  # these came with a zone or an offset, and are in UTC
    format: str | None = None  # None for ISO 8601
    first_year: int | None = None  # of the century in which two-digit years were placed
    rivals: tuple[str, ...] = ()  # formats that fit equally well and disagree; `moments` follows the first
    zone_names: tuple[str, ...] = ()  # such as CET; too many zones share a name for these to be converted
    zone: str | None = None  # that the source itself gives the column

    def found(self) -> int:
        """The number of texts that were read as dates."""
        return int(np.count_nonzero(~np.isnat(self.moments)))


def read_dates(
    words: pa.Array, format: str | None = None, first_year: int | None = None, any_spelling: bool = False
) -> Dates:
    """Parse trimmed texts as dates, inferring the format and the century unless they are given.

    With `any_spelling`, texts that the format leaves are read by other formats that agree with it.
    """
    if _admits_iso(format) and (plain := _plain_iso(words)):
        return plain
    encoded = words.dictionary_encode()
    texts, cells = _simplified(encoded.dictionary), encoded.indices.to_numpy()
    dates = _parse(texts, format, first_year) if format or any_spelling else _infer_format(texts, first_year)
    if any_spelling and order_of(format or "") != "Ydm":
        dates = _with_other_spellings(dates, texts, first_year)
    named = pc.extract_regex(encoded.dictionary.filter(pc.ends_with(encoded.dictionary, "T")), _ZONE_NAME)
    names = tuple(sorted(named.drop_null().field("name").unique().to_pylist()))
    return replace(dates, moments=dates.moments[cells], zoned=dates.zoned[cells], zone_names=names)


def share_like_dates(words: pa.Array) -> float:
    """The share of a sample that has a date's shape: a quick screen before any parsing."""
    sample = _simplified(_sample(words)).to_pylist()
    return sum(bool(_formats_of(text)) for text in sample) / max(len(sample), 1)


@lru_cache(4096)
def order_of(format: str) -> str:
    """The order of a format's date fields, such as "dmy", without the weekday and the time."""
    return "".join(re.findall("%([YymdbBqVW])", format)).replace("B", "b")


def _admits_iso(format: str | None) -> bool:
    """Whether ISO 8601, in which a workbook's own dates arrive, is safe to read beside this format."""
    return not format or order_of(format) not in ("", "Ydm")


def _plain_iso(words: pa.Array) -> Dates | None:
    """The dates by one quick cast, or None unless all are ISO 8601 or missing."""
    words = pc.if_else(is_missing_word(words), None, words)
    for zone in (None, "UTC"):
        try:
            words.slice(0, 32).cast(pa.timestamp("us", zone))  # a cast is slow to fail
            moments = words.cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            continue
        return Dates(moments, ~np.isnat(moments) & bool(zone))
    return None


def _simplified(texts: pa.Array) -> pa.Array:
    """The texts with plain spaces, and without 4th's th, 10:30 CET's zone, and a period's end."""
    texts = pc.replace_substring_regex(texts, r"\p{Zs}", " ")
    texts = pc.replace_substring_regex(texts, _ZONE_NAME, r"\1")
    texts = pc.replace_substring_regex(texts, r"(\d)(st|nd|rd|th)\b", r"\1")
    return pc.replace_substring_regex(texts, r"^(\d{4}-\d\d-\d\d)(/| - | to )\d{4}-\d\d-\d\d$", r"\1")


def _parse(texts: pa.Array, format: str | None, first_year: int | None) -> Dates:
    """Parse texts by one format, and the rest as ISO 8601 where the format admits that."""
    moments, zoned = np.full(len(texts), NO_MOMENT), having(texts, _ZONED) & having(texts, r":|\dT\d")
    for spelling in _clock_variants(format) if format else ():
        rows = np.isnat(moments)
        moments[rows] = _strptime(texts.filter(rows), spelling)
    if is_short := "%y" in (format or "") and "%Y" not in (format or ""):
        years = _years(moments[~np.isnat(moments)])
        first_year = first_year or infer_first_year(np.unique(years % 100))
        moments[~np.isnat(moments)] = _in_century(moments[~np.isnat(moments)], years, first_year)
    is_iso = np.isnat(moments) & having(texts, r"^\d{4}-\d\d-\d\d")
    # Apart, since pandas lends a time's offset to the next one that has none.
    for rows in (is_iso & zoned, is_iso & ~zoned) if _admits_iso(format) else ():
        moments[rows] = _to_datetime(
            pc.replace_substring_regex(texts.filter(rows), " ?(UTC|GMT)$", "Z"), "ISO8601"
        )
    return Dates(moments, zoned & ~np.isnat(moments), format, first_year if is_short else None)


def _clock_variants(format: str) -> list[str]:
    """The format, then its day with each usual way to write a time, or with none."""
    # Programs leave out seconds that are zero, and midnight altogether.
    day = re.sub("[ T,:_]*%[HI].*", "", format)
    if "%d" not in day and day:
        return [format]
    clocks = (f"{day} {clock}".strip() for clock in ("", "%H:%M", "%H:%M:%S", "%H:%M:%S.%f"))
    return list(dict.fromkeys(filter(None, [format, *clocks])))


def _strptime(texts: pa.Array, format: str) -> Moments:
    """Parse by a strptime format, extended to foreign months, quarters (%q), weeks and seasons."""
    format = re.sub(r"\s", " ", format)
    for code, names, numeric in _NAMED:
        for number, name in enumerate(names if re.search(code, format) else (), 1):
            pattern = rf"(?i)(^|\PL)(?:{name.replace('(', '(?:')})\.?(\PL|$)"
            texts = pc.replace_substring_regex(texts, pattern, rf"\1<{number}>\2")
        format = re.sub(rf"{code}\.?", f"<{numeric}>", format)
    if "%p" in format:  # Without it, %I is an hour of the morning.
        bare = pc.replace_substring_regex(texts, r"(?i)(^|\PL)[ap]m(\PL|$)", r"\1<>\2")
        is_later = having(texts, r"(?i)(^|\PL)pm(\PL|$)") & ("%I" in format)
        return _strptime(bare, format.replace("%p", "<>")) + is_later * np.timedelta64(12, "h")
    if re.fullmatch("%Y.%y", format):  # a season, such as 1998/99, is its first year
        return _to_datetime(pc.replace_substring_regex(texts, r"^(\d{4})\D\d\d$", r"\1"), "%Y")
    if "%q" in format:
        moments = _to_datetime(texts, format.replace("%q", "%m"))
        years = moments.astype("datetime64[Y]")
        quarters = moments.astype("datetime64[M]") - years
        return np.where(quarters < np.timedelta64(4, "M"), years + 3 * quarters, NO_MOMENT)
    format = format.replace("%Y", "%G") if "%V" in format else format
    if re.search("%[UVW]", format) and not re.search("%[uw]", format):
        texts, format = pc.replace_substring_regex(texts, "(.)$", r"\1 1"), f"{format} %w"  # its Monday
    return _to_datetime(texts, format)


def _to_datetime(texts: pa.Array, format: str) -> Moments:
    """Parse with pandas, to UTC; NaT where a text does not fit."""
    # pandas would read "today" and "now".
    cells = pc.if_else(having(texts, r"\d"), texts, None).to_numpy(zero_copy_only=False)
    try:
        parsed = pd.to_datetime(cells, format=format, errors="coerce", utc=True, cache=False)
    except ValueError:  # a declared format that names no date, such as a week without a year
        return np.full(len(texts), NO_MOMENT)
    return parsed.tz_localize(None).to_numpy("datetime64[us]")


def _years(moments: Moments) -> Ints:
    return moments.astype("datetime64[Y]").astype(np.int64) + 1970


def infer_first_year(years: Ints) -> int:
    """The first of the hundred years that two-digit `years`, sorted and distinct, stand for.

    The years are taken to start after their longest break, and the century is centred on them.
    """
    if not len(years):
        return USUAL_FIRST_YEAR
    breaks = np.diff(years, prepend=years[-1] - 100)
    first, span = 2000 + int(years[breaks.argmax()]), 100 - int(breaks.max())
    if first + span / 2 > _LATEST_MIDDLE:
        first -= 100
    return min(max(round(first + span // 2 - 50, -1), first + span - 99), first)


def _in_century(moments: Moments, years: Ints, first_year: int) -> Moments:
    """Move moments, whose `years` are given, by whole centuries into the one from `first_year`."""
    months = moments.astype("datetime64[M]")
    shift = 12 * (first_year + (years - first_year) % 100 - years)
    return np.asarray(months + shift.astype("timedelta64[M]") + (moments - months))


def _sample(texts: pa.Array) -> pa.Array:
    return texts.take(np.arange(0, len(texts), len(texts) // _SAMPLE + 1))


def _with_other_spellings(dates: Dates, texts: pa.Array, first_year: int | None) -> Dates:
    """Fill in the dates that the format left, so that each is read alike in any company."""
    used = [dates.format or "%Y"]  # ISO 8601 says no more than that there is a date
    while (unread := np.isnat(dates.moments) & having(texts, r"\d")).any() and not dates.rivals:
        rest = _infer_format(texts.filter(unread), first_year, agreeing=used)
        if not rest.found():
            break
        dates = replace(dates, format=dates.format or rest.format, rivals=rest.rivals)
        dates.moments[unread], dates.zoned[unread] = rest.moments, rest.zoned
        used.append(rest.format or "%Y")
    return dates


def _agrees(format: str, known: str) -> bool:
    """Whether a format says as much as the known one, and cannot swap its day, month and year."""
    ours, theirs = (re.sub("Y$", "y", order_of(spelling)) for spelling in (format, known))
    is_swapped = ours != theirs and {ours, theirs} <= {"dmy", "mdy", "ymd"}
    return bool(ours) == bool(theirs) and ("d" in ours or "d" not in theirs) and not is_swapped


def _infer_format(texts: pa.Array, first_year: int | None, agreeing: Sequence[str] = ()) -> Dates:
    """The dates by the format that reads the most texts, of those that agree with all of `agreeing`."""
    sample = _sample(texts)
    shapes = dict.fromkeys(format for text in sample.to_pylist() for format in _formats_of(text))
    formats = [format for format in shapes if all(_agrees(format, known) for known in agreeing)]
    fits = {format: _parse(sample, format, first_year).found() for format in [None, *formats]}
    # The sample picks one spelling for each order. A single date among the rest may settle the order.
    by_order: dict[str | None, str | None] = {}
    for format in sorted(fits, key=lambda format: -fits[format]):
        if 2 * fits[format] >= max(fits.values()):
            by_order.setdefault(format and order_of(format), format)
    readings = [_parse(texts, format, first_year) for format in fits if format in by_order.values()]
    readings = [dates for dates in readings if not _takes_days_for_years(dates)]
    best = max(readings or [_parse(texts, None, None)], key=Dates.found)
    rivals = [other.format for other in readings if _is_rival(other, best)]
    return replace(best, rivals=tuple(map(str, [best.format, *rivals]))) if rivals else best


def _takes_days_for_years(dates: Dates) -> bool:
    """Whether the two-digit years run from about 1 to 31, and so are likelier days."""
    if not dates.first_year:
        return False
    years = np.unique(_years(dates.moments[~np.isnat(dates.moments)]) % 100)
    return len(years) >= _DAYS_IN_EVERY_MONTH and years[0] >= 1 and years[-1] <= 31


def _is_rival(other: Dates, best: Dates) -> bool:
    """Whether another plausible reading fits as many texts as the best, and gives other dates."""
    disagree = (other.moments < best.moments) | (other.moments > best.moments)
    if other.found() < best.found() or not disagree.any():
        return False
    order = order_of(other.format or "")
    if order != "ymd":
        return "W" not in order and "V" not in order
    # Nearly any 31/01/24 can be read year first, so that needs a sign: years that vary less than days do.
    moments = pd.DatetimeIndex(other.moments).dropna()
    is_monthly = moments.day.isin(_DAYS_OF_MONTHLY_ROWS).all()
    return len(moments) > 1 and bool(is_monthly or moments.year.nunique() <= moments.day.nunique())


def _formats_of(text: str) -> list[str]:
    """Every format that a text has the shape of."""
    if not 4 <= len(text) <= 60 or not re.search(r"\d", text):
        return []
    clock = _CLOCK.search(text)
    if clock and clock[0] == text:
        return [_clock_format(clock)]
    day = text.replace(clock[0], "\0") if clock else text
    parts = re.findall(r"\d+|[^\W\d]+|[-/.,' ]+|.", day)
    choices = [[_clock_format(clock)] if clock and part == "\0" else _fields_of(part) for part in parts]
    if sum(len(fields) > 1 for fields in choices) > 3:
        return []
    shapes = {order_of("".join(fields)): "".join(fields) for fields in product(*choices)}
    bare = re.sub(r"(?i)[a-z]+day|wed", "", day)
    orders = [order for order, sign in _ORDERS.items() if order in shapes and re.search(sign, bare, re.I)]
    if "Ym" in orders or "mY" in orders:
        orders += [order for order in ("YV", "YW") if order in shapes]  # 2024-01 may go on to 2024-52
    formats = [shapes[order] for order in orders if not clock or "d" in order]
    return [*formats, "%H.%M.%S"] if re.fullmatch(r"\d\d?\.\d\d\.\d\d", text) else formats


@lru_cache(4096)
def _fields_of(part: str) -> list[str]:
    """The format codes that one number or word of a date may stand for."""
    fitting = (fields for pattern, fields in _FIELDS.items() if re.fullmatch(pattern, part, re.I))
    return [part] if re.fullmatch(_FILLERS, part, re.I) else next(fitting, [])


def _clock_format(clock: re.Match[str]) -> str:
    """The format of a time of day that `_CLOCK` matched."""
    codes = iter(["%I" if clock["half"] else "%H", "%M", "%S"])
    format = re.sub(
        r"\d\d?", lambda _: next(codes), clock[0][: len(clock[0]) - len("".join(clock.groups("")))]
    )
    if clock["fraction"]:
        format += clock["fraction"][0] + "%f"
    return format + re.sub(r"\S+", "%p", clock["half"] or "") + re.sub(r"Z|[-+].*", "%z", clock["zone"] or "")
