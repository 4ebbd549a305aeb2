"""What the protocol says about one column."""

import re
import zoneinfo
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator
from pydantic.json_schema import SkipJsonSchema

from deliverycli.expressions.spans import Span, delays_in, span_of
from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import ColumnType
from deliverycli.protocol.section import Derivation, Number, Section, SpanText, Text, Texts, Whole

Role = Literal[
    "feature", "target", "id", "group", "time", "weight", "exposure", "known_at", "after", "ignore"
]
NUMERIC_ROLES: tuple[Role, ...] = ("target", "weight", "exposure")
LATE_ROLES: tuple[Role, ...] = ("target", "known_at", "after")  # not known at the moment of prediction

# Columns that the loader adds to a forecast.
AHEAD, ORIGIN, SCALE = IMPLIED = ("(ahead)", "(origin)", "(scale)")

_End = Annotated[Number | None, BeforeValidator(lambda end: None if str(end).lstrip("+-.") == "inf" else end)]


def _date_format(text: str) -> str:
    codes = re.findall("%(.?)", text.replace("%%", ""))
    remedy = 'Write it as in "%d/%m/%Y %H:%M:%S", where %m is the month and %M the minute.'
    if not codes or not set(codes) <= set("aAbBdfGHIjmMpSuUVwWyYzq") or len(set(codes)) < len(codes):
        raise ValueError(f"{text!r} is not a date format", remedy)
    if "M" in codes and not {"H", "I"} & set(codes):
        raise ValueError(f"{text!r} has minutes and no hour", remedy)
    return text


def _time_zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone", "Name one such as UTC or America/New_York.") from None
    return name


def _one_span_or_two(written: Any) -> str | tuple[str, ...]:
    spans = tuple(map(str, written)) if isinstance(written, list | tuple) else (str(written),)
    if len(spans) not in (1, 2):
        raise ValueError("a horizon is one span, or the two ends of a range", "Write 1d, or [1d, 28d].")
    for span in spans:
        span_of(span)
    return spans if spans[1:] else spans[0]


_SPAN: dict[str, Any] = {"type": ["string", "number"]}
Horizon = Annotated[
    str | tuple[str, str],
    BeforeValidator(_one_span_or_two),
    WithJsonSchema({"anyOf": [_SPAN, {"type": "array", "items": _SPAN, "minItems": 1, "maxItems": 2}]}),
]


class Timeline(Section):
    """What a formula looks back along."""

    time: Text
    series: tuple[Text, ...] = ()
    horizon: SpanText | None = None  # of a range, its nearer end
    farthest: SpanText | None = None  # its other end
    from_origins: bool | None = None  # it serves more than lags and windows at one horizon
    known_at: Text | None = None
    outcomes: tuple[Text, ...] | None = None  # the columns that wait for `known_at`
    target: Text | None = None  # set on AHEAD alone, which is measured from where its values end

    @property
    def columns(self) -> list[str]:
        """The columns that place a row."""
        return list(dict.fromkeys([self.time, *self.series]))

    @property
    def uses(self) -> list[str]:
        return [*self.columns, *filter(None, [self.known_at, self.target])]


class Column(Section):
    role: Role = "feature"
    """What the column is for. `after` marks what is known only after the prediction, and `known_at` the
    moment at which a row's outcome became known."""
    type: ColumnType | Literal["text"] | None = None
    """Default: a formula's own type, category for id and group, number for features, target, weight
    and exposure, and whatever the file holds for the other roles."""
    unit: Text | None = None
    """Shown beside the column's values."""
    range: tuple[_End, _End] | None = None
    """The lowest and highest plausible value, both included; `null` or `.inf` leaves an end open."""
    missing: Texts = ()
    """Extra codes for a missing value, such as -200."""
    format: Annotated[Text, AfterValidator(_date_format)] | None = None
    """How dates are spelled, such as "%d/%m/%Y"."""
    first_year: Annotated[Whole, Field(ge=1700, le=2100)] | None = None
    """The earliest year that two digits may stand for: with 1940, 40 is 1940 and 39 is 2039."""
    timezone: Annotated[Text, AfterValidator(_time_zone)] | None = None
    """The zone of the column's times, such as Europe/Paris. A time with an offset is converted to it."""
    zone_names: Texts | None = None
    """Names, such as CET, that may follow its local times. A time with another is refused."""
    levels: Texts | None = None
    """Spellings of levels to keep. Any other that differs only in letter case is read as one of them."""
    invalid: Literal["fail", "missing", "drop"] = "fail"
    """What a value outside the type or range does: stop the study, become missing, or drop its row."""
    formula: Derivation | None = None
    """Derives the column from other columns."""
    # The loader sets it where the formula looks back, so that a frozen model's columns need nothing else.
    timeline: SkipJsonSchema[Timeline | None] = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        low, high = self.range or (None, None)
        if low is not None and high is not None and low > high:
            raise ValueError(f"range runs backwards, from {low:g} to {high:g}", "Put the lower end first.")
        if self.range and self.type in ("category", "text", "datetime"):
            raise ValueError(f"a {self.type} column cannot have a range", "Remove range, or the type.")
        for key in ("format", "first_year", "timezone", "zone_names"):
            if (
                getattr(self, key)
                and self.type != "datetime"
                and (self.type or self.role not in ("time", "known_at"))
            ):
                raise ValueError(f"{key} is for dates", f"Add type: datetime, or remove {key}.")
        if self.levels and self.declared_type != "category":
            raise ValueError("levels is for categories", "Add type: category, or remove levels.")
        if self.role in NUMERIC_ROLES and self.type not in (None, "number"):
            raise ValueError(f"the {self.role} must be a number, not a {self.type}", "Remove its type.")
        if self.role in ("time", "known_at") and self.type in ("category", "text", "boolean"):
            raise ValueError(f"a {self.type} has no order in time", "Use type: datetime or type: number.")
        return self

    @property
    def declared_type(self) -> ColumnType | None:
        """The type that the column has whatever the file holds or its formula gives; else None."""
        if self.type == "text":
            return "category"  # the two are read and held alike, and differ only in what is learned
        if self.type or self.formula:
            return self.type
        if self.role in ("id", "group"):
            return "category"
        if self.format or self.first_year or self.timezone:
            return "datetime"
        return "number" if self.role in ("feature", *NUMERIC_ROLES) or self.range else None

    @property
    def uses(self) -> list[str]:
        """The columns that it is derived from."""
        named = names_in(self.formula) if self.formula else []
        return list(dict.fromkeys([*named, *(self.timeline.uses if self.timeline else ())]))

    @property
    def may_be_text(self) -> bool:
        """Whether the spelling of its cells may matter, as that of 007 does."""
        return self.role == "id" or self.declared_type not in ("number", "boolean")


def is_a_measure(unit: str | None) -> bool:
    """Whether numbers with that unit are surely amounts. One capital may as well end an id, as in 104A."""
    return bool(unit) and not re.fullmatch("[A-Z]", unit or "")


def ancestry_in(columns: dict[str, Column], names: list[str]) -> list[str]:
    """The named columns, then those that their formulas draw on. A name that is no column is left out."""
    found = [name for name in dict.fromkeys(names) if name in columns]
    seen = set(found)
    for name in found:
        new = [used for used in columns[name].uses if used in columns and used not in seen]
        found += new
        seen.update(new)
    return found


def recent_ancestry_in(
    columns: dict[str, Column], names: list[str], horizon: str | None, waits: bool = False
) -> set[str]:
    """The part of their ancestry whose values the named columns read before those are one horizon old.

    Without a horizon, `waits` says that whatever looks back waits until each outcome is known.
    """
    span = span_of(horizon) if horizon else None
    found, waiting = set(), [(name, Span()) for name in names]
    while waiting:
        name, age = reading = waiting.pop()
        if (
            name in columns
            and reading not in found
            and not (age.covers(span) if span else waits and any(age))
        ):
            found.add(reading)
            if formula := columns[name].formula:
                waiting += [
                    (used, age.plus(delay)) for used, delay in delays_in(formula, span or Span(steps=1))
                ]
    return {name for name, _ in found}
