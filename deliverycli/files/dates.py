"""Dates and times as people write them. A time with a zone becomes UTC; a time alone falls on 1900-01-01."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deliverycli.files.numbers import having, is_gap_word

Moments = NDArray[np.datetime64]
Texts = NDArray[Any]  # of str, or None

NO_MOMENT = np.datetime64("NaT", "us")
_MOST_SPELLINGS = 12  # in one column
_SAMPLE = 200

# A spelling, and the formats that it may mean.
_DAYS = {
    r"\d{4}([-/.])\d\d?\1\d\d?": [r"%Y\1%m\1%d"],
    r"\d\d?([-/.])\d\d?\1\d{4}": [r"%d\1%m\1%Y", r"%m\1%d\1%Y"],
    r"\d\d?/\d\d?/\d\d": ["%d/%m/%y", "%m/%d/%y"],
    r"\d\d?-\d\d?-\d\d": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    r"\d\d?\.\d\d?\.\d\d": ["%d.%m.%y", "%m.%d.%y", "%H.%M.%S"],
    r"[12]\d{3}[01]\d[0-3]\d": ["%Y%m%d"],
    r"[12]\d{3}([-/])[01]\d": [r"%Y\1%m"],
    r"\d\d?(\.? |[-/]?)[a-z]{3}(,? |[-/]?)\d{4}": [r"%d\1%b\2%Y"],
    r"\d\d?([- /])[a-z]{3}\1\d\d": [r"%d\1%b\1%y"],
    r"\d\d?(\.? )[a-z]{4,9}(,? )\d{4}": [r"%d\1%B\2%Y"],
    r"[a-z]{3}(\.? )\d\d?(,? )\d{4}": [r"%b\1%d\2%Y"],
    r"[a-z]{4,9} \d\d?(,? )\d{4}": [r"%B %d\1%Y"],
}
_CLOCKS = {
    r"\d\d?:\d\d": "%H:%M",
    r"\d\d?([:.])\d\d\1\d\d": r"%H\1%M\1%S",
    r"\d\d?:\d\d:\d\d([.,])\d+": r"%H:%M:%S\1%f",
    r"\d\d?:\d\d( ?)[ap]m": r"%I:%M\1%p",
    r"\d\d?:\d\d:\d\d( ?)[ap]m": r"%I:%M:%S\1%p",
    r"\d{6}": "%H%M%S",
}
_PARTS = re.compile(
    r"(?:(?P<day>.{6,20}?)(?P<joint>T|,? +))??(?P<clock>\d\d?[:.]\d\d[\d:.,]*(?: ?[ap]m)?|(?<=T)\d{6})"
    r"(?:(?P<space> ?)(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dates:
    moments: Moments  # NaT where a text is no date
    format: str | None = None  # the main spelling, unless it is ISO 8601
    rivals: tuple[str, ...] = ()  # formats that fit equally well and disagree; then `moments` is a guess


def looks_like_dates(words: pa.Array) -> bool:
    """A quick look at a few texts, which spares most columns of words the parsing."""
    sample = words.slice(0, 20).to_pylist()
    return 2 * sum(bool(_formats_of(word)) for word in sample) > len(sample)


def parse_dates(words: pa.Array, declared: str | None = None) -> Dates:
    """Reads trimmed texts. Besides the declared format, any spelling that agrees with it is understood."""
    swaps_iso = declared is not None and re.match(r"%Y.?%d", declared) is not None
    if not swaps_iso and (moments := _iso(pc.if_else(is_gap_word(words), None, words))) is not None:
        return Dates(moments)
    distinct = words.dictionary_encode()
    # pandas would read "today" and "now".
    with_digits = pc.if_else(having(distinct.dictionary, r"\d"), distinct.dictionary, None)
    texts = with_digits.to_numpy(zero_copy_only=False)
    if declared:
        found = Dates(_parse(texts, declared)) if swaps_iso else _read(texts, declared[:2], declared)
    else:
        found = _best_reading(texts)
    return replace(found, moments=found.moments[distinct.indices.to_numpy()])


def _best_reading(texts: Texts) -> Dates:
    """Day first, month first or otherwise: whichever reads the most."""
    sample = np.array(_spread(texts), object)
    openings = [spelling[:2] for text in sample if len(found := _formats_of(text)) > 1 for spelling in found]
    if not openings:
        return _read(texts, None)
    on_sample = {opening: _failures(_read(sample, opening)) for opening in dict.fromkeys(openings)}
    readings: list[Dates] = []
    for opening in sorted(on_sample, key=on_sample.__getitem__):
        fewest = min(map(_failures, readings), default=len(texts))
        if on_sample[opening] <= fewest:
            readings.append(_read(texts, opening))
    best = min(readings, key=_failures)
    tied = (other for other in readings if _failures(other) == _failures(best))
    rivals = [other for other in tied if not np.array_equal(other.moments, best.moments, equal_nan=True)]
    return replace(best, rivals=tuple(str(reading.format) for reading in (best, *rivals)) if rivals else ())


def _failures(reading: Dates) -> int:
    return int(np.isnat(reading.moments).sum())


def has_day_or_month_first(spelling: str) -> bool:
    """Whether it starts with the day and the month as numbers, which can be mistaken for each other."""
    return re.match("%d.?%m|%m.?%d", spelling) is not None


def _iso(words: pa.Array) -> Moments | None:
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            words.slice(0, 32).cast(kind)
            return np.asarray(words.cast(kind).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            continue
    return None


def _read(texts: Texts, opening: str | None, declared: str | None = None) -> Dates:
    """Takes one spelling after another; one with several meanings gets the format that has the `opening`."""
    moments = np.full(len(texts), NO_MOMENT)
    pending = np.flatnonzero(pd.notna(texts))
    used: dict[str, int] = {}
    while len(pending) and len(used) < _MOST_SPELLINGS:
        spelling = declared if declared and not used else _next_spelling(texts[pending], opening, list(used))
        if spelling is None:
            break
        moments[pending] = found = _parse(texts[pending], spelling)
        used[spelling] = int((~np.isnat(found)).sum())
        pending = pending[np.isnat(found)]
    # The format to declare is one that settles the order of day and month.
    main = max(used, key=lambda spelling: (spelling[:2] == opening, used[spelling]), default=None)
    return Dates(moments, main)


def _next_spelling(texts: Texts, opening: str | None, used: list[str]) -> str | None:
    for text in _spread(texts):
        found = _formats_of(text)
        for spelling in found:
            agrees = not used or _kind(spelling) == _kind(used[0])
            if spelling not in used and agrees and (len(found) == 1 or spelling[:2] == opening):
                return spelling
    return None


def _kind(spelling: str) -> tuple[bool, bool]:
    """Times with and without a date, or a zone, cannot be compared."""
    return "%y" in spelling.lower(), spelling.lower().endswith(("%z", "utc", "gmt"))


def _spread(texts: Texts) -> list[str]:
    return [text for text in texts[:: len(texts) // _SAMPLE + 1] if text]


def _parse(texts: Texts, spelling: str) -> Moments:
    parsed = pd.to_datetime(texts, format=spelling, errors="coerce", utc=True, cache=False)
    return parsed.tz_localize(None).to_numpy("datetime64[us]")


def _formats_of(text: str) -> list[str]:
    if not 4 <= len(text) <= 60 or not re.search(r"\d", text):
        return []
    if whole := _day_formats(text):
        return whole
    parts = _PARTS.fullmatch(text)
    if not parts:
        return []
    matches = ((re.fullmatch(pattern, parts["clock"], re.I), clock) for pattern, clock in _CLOCKS.items())
    clock = next((match.expand(clock) for match, clock in matches if match), None)
    if clock is None:
        return []
    if zone := parts["zone"]:
        clock += parts["space"] + (zone if len(zone) == 3 and zone.isalpha() else "%z")
    if not parts["day"]:
        return [clock]
    return [day + parts["joint"] + clock for day in _day_formats(parts["day"]) if not day.startswith("%H")]


def _day_formats(text: str) -> list[str]:
    for pattern, formats in _DAYS.items():
        if match := re.fullmatch(pattern, text, re.IGNORECASE):
            return [match.expand(spelling) for spelling in formats]
    return []
