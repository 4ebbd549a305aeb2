"""What each function of the expression language computes."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Floats
from deliverycli.expressions.types import DATE_PARTS, DURATION_UNITS, ELEMENTWISE

# Floats, datetime64[us], timedelta64[us] or a Categorical of text; types are checked before anything runs.
Operand = Any

EARTH_RADIUS_KM = 6371.0088
_MICROSECONDS_IN_HOUR = 3.6e9
_ARROW_NAMES = {"week": "iso_week", "weekday": "day_of_week", "dayofyear": "day_of_year"}


def is_missing(values: Operand) -> Bools:
    return np.asarray(pd.isna(values))


def is_moment(values: Operand) -> bool:
    return bool(values.dtype.kind == "M")


def truth(holds: Bools, unknown: Bools) -> Floats:
    """A condition as 1 or 0, with NaN where it is `unknown`."""
    return np.where(unknown, np.nan, holds)


def as_text(values: Operand) -> pd.Categorical:
    """Text as it is, and numbers as people write them: 7, not 7.0."""
    if isinstance(values, pd.Categorical):
        return values
    return _map_levels(pd.Categorical(values + 0.0), lambda number: repr(number).removesuffix(".0"))


def date_part(part: str, moments: Operand) -> Floats:
    """One of `DATE_PARTS` of each moment. Weekdays run from Monday, 0; weeks are ISO weeks."""
    found = pc.call_function(_ARROW_NAMES.get(part, part), [pa.array(moments)])
    return np.asarray(found.to_numpy(zero_copy_only=False), np.float64)


def combine(dates: Operand, times: Operand) -> Operand:
    """The date of the first at the time of day of the second, which may be a number of hours."""
    if is_moment(times):
        return _date(dates) + (times - _date(times))
    plausible = np.where(np.abs(times) < 1e7, times, np.nan)
    return _date(dates) + np.round(plausible * _MICROSECONDS_IN_HOUR).astype("timedelta64[us]")


def _date(moments: Operand) -> Operand:
    return moments.astype("datetime64[D]").astype("datetime64[us]")


def _make_date(year: Floats, month: Floats, day: Floats) -> Operand:
    """Midnight of each day, or NaT if the calendar has no such day."""
    parts = {"year": (year, 9999), "month": (month, 12), "day": (day, 31)}
    sound = np.all([(part >= 1) & (part <= most) & (part % 1 == 0) for part, most in parts.values()], axis=0)
    months = np.where(sound, (year - 1970) * 12 + month - 1, np.nan).astype("timedelta64[M]")
    first = np.datetime64("1970-01") + months
    dates = first.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    # 30 February would run on into March.
    return np.where(dates.astype("datetime64[M]") == first, dates, np.datetime64("NaT", "D")).astype("M8[us]")


def _in_units(unit: str, durations: Operand) -> Floats:
    return np.asarray(durations / np.timedelta64(timedelta(**{unit: 1})))


def _round(values: Floats, digits: Floats | None = None) -> Floats:
    scale = 1.0 if digits is None else 10.0**digits
    return np.asarray(np.round(values * scale) / scale)


def _haversine(*degrees: Floats) -> Floats:
    """The great-circle distance in kilometres between two points, each a latitude and a longitude."""
    lat1, lon1, lat2, lon2 = map(np.radians, degrees)
    chord = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(chord, 1))))


def _map_levels(text: pd.Categorical, change: Callable[[Any], str]) -> pd.Categorical:
    levels = pd.Categorical([change(level) for level in text.categories.tolist()])
    return pd.Categorical.from_codes(np.append(levels.codes, -1)[text.codes], levels.categories)


def _map_pairs(left: pd.Categorical, right: pd.Categorical, join: Callable[[str, str], Any]) -> Any:
    """`join` of each row's two texts, or None if either is missing. It is called once for each pair."""
    width = len(right.categories)
    unknown = is_missing(left) | is_missing(right)
    which, pairs = pd.factorize(np.where(unknown, -1, left.codes.astype(np.int64) * width + right.codes))
    firsts, seconds = left.categories.tolist(), right.categories.tolist()
    joined = [None if pair < 0 else join(firsts[pair // width], seconds[pair % width]) for pair in pairs]
    return np.array(joined, dtype=object)[which]


def _concat(*parts: Operand) -> pd.Categorical:
    return reduce(lambda a, b: pd.Categorical(_map_pairs(a, b, "{} {}".format)), map(as_text, parts))


def _substring(piece: Callable[[str, int], str], text: pd.Categorical, characters: Floats) -> pd.Categorical:
    """The `piece` of each text with so many `characters`; a negative count is of those to leave out."""
    return pd.Categorical(_map_pairs(text, as_text(characters), lambda a, count: piece(a, int(float(count)))))


def _before(text: pd.Categorical, part: pd.Categorical) -> pd.Categorical:
    """Each text up to the last occurrence of `part`, or all of a text that lacks it."""
    return pd.Categorical(_map_pairs(text, part, lambda a, b: a.rsplit(b, 1)[0] if b else a))


def _number(text: str, place: str) -> float | None:
    """The run of digits at that place, counted from 1."""
    runs = dict(enumerate(re.findall(r"[0-9]+", text), 1))
    return float(runs[int(place)]) if place.isdigit() and int(place) in runs else None


IMPLEMENTATIONS: dict[str, Callable[..., Operand]] = {
    **{name: getattr(np, name) for name in ELEMENTWISE},
    **{part: partial(date_part, part) for part in DATE_PARTS},
    **{unit: partial(_in_units, unit) for unit in DURATION_UNITS},
    "round": _round,
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "clip": np.clip,
    "missing": lambda values: is_missing(values).astype(np.float64),
    "fill": lambda values, filling: np.where(is_missing(values), filling, values),
    "haversine": _haversine,
    "date": _date,
    "make_date": _make_date,
    "combine": combine,
    "lower": lambda text: _map_levels(text, str.lower),
    "contains": lambda text, part: _map_pairs(text, part, str.__contains__).astype(np.float64),
    "left": partial(_substring, lambda text, count: text[:count]),
    "right": partial(_substring, lambda text, count: text[-count:] if count else ""),
    "before": _before,
    "number": lambda text, place: _map_pairs(text, as_text(place), _number).astype(np.float64),
    "concat": _concat,
}
