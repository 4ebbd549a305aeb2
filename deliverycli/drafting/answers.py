"""The answers that `init` has been given, by flags or at the terminal, checked against the file."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from deliverycli.audit.records import Question
from deliverycli.data.survey import Survey
from deliverycli.errors import DataError, UsageError
from deliverycli.expressions.spans import span_of
from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import STORABLE, Types, is_file_order, type_of
from deliverycli.files.table import match_names
from deliverycli.protocol.schema import MAX_QUANTILES
from deliverycli.wording import listing

NONE = "none"

# What each flag that may repeat says of its column.
_LISTS = {
    "--after": ("after",),
    "--feature": ("known", "recur"),
    "--group": ("groups",),
    "--place": ("places",),
    "--series": ("series",),
}
_SINGLE = ("time", "horizon", "objective", "exposure", "assume")
_PLAIN_LISTS = {"after": "known", "group": "recur", "place": "recur"}


@dataclass(frozen=True)
class Given:
    after: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    recur: tuple[str, ...] = ()
    not_time: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # columns or formulas
    places: tuple[str, ...] = ()  # each is two columns with a comma between them
    series: tuple[str, ...] = ()
    time: str | None = None
    horizon: str | None = None
    objective: str | None = None
    exposure: str | None = None
    assume: str | None = None

    def with_flags(self, flags: Sequence[str]) -> "Given":
        """These answers and those of the arguments, each a flag followed by its value."""
        given = self
        for flag, value in zip(flags[::2], flags[1::2], strict=True):
            for field in _LISTS.get(flag, ()):
                given = given.with_more(field, [value])
            if flag not in _LISTS:
                changes: dict[str, Any] = {flag.removeprefix("--"): value}
                given = replace(given, **changes)
        return given

    @property
    def flags(self) -> list[tuple[str, str]]:
        """The flags that give these answers, as nearly as flags can."""
        many = [(flag, name) for flag, fields in _LISTS.items() for f in fields for name in getattr(self, f)]
        single = [(f"--{key}", getattr(self, key)) for key in _SINGLE]
        return list(dict.fromkeys([*many, *((flag, value) for flag, value in single if value)]))

    def with_plain(self, question: Question, columns: Iterable[str]) -> "Given":
        """These answers and the plain one about some of the columns. Unlike `--feature`, it says no more."""
        if question.kind in _PLAIN_LISTS:
            return self.with_more(_PLAIN_LISTS[question.kind], columns)
        return self.with_flags(question.plain)

    def with_more(self, field: str, names: Iterable[str]) -> "Given":
        changes: dict[str, Any] = {field: tuple(dict.fromkeys([*getattr(self, field), *names]))}
        return replace(self, **changes)


def given_by(flags: Sequence[str], found: Survey) -> Given:
    """The answers of these arguments, each a flag followed by its value."""
    checked = []
    for flag, value in zip(flags[::2], flags[1::2], strict=True):
        try:
            is_a_list = flag in ("--after", "--feature", "--series") and value not in found.columns
            for part in map(str.strip, value.split(",")) if is_a_list and "," in value else [value]:
                checked += [flag, _checked(flag, part, found)]
        except ValueError as error:
            raise UsageError(f"{flag}: {error.args[0]}.", error.args[1]) from None
    given = Given().with_flags(checked)
    if both := [
        name for name in given.after if name in (*given.known, given.time, given.exposure, *given.series)
    ]:
        raise UsageError(
            f"--after says that {listing(both)} is not known at prediction, and another flag needs it then.",
            "Leave one of them out.",
        )
    return given


def checked_setting(flag: str, value: str) -> str:
    """The value of `--horizon`, `--objective` or `--assume`. Raises `ValueError(problem, remedy)`."""
    value = value.strip().lower()
    if flag == "--horizon" and value != NONE:
        for span in value.split(",", 1):
            span_of(span)
    if flag == "--assume" and value != "careful":
        raise ValueError(f"{value!r} cannot be assumed", "Use --assume careful, or answer each question.")
    if flag == "--objective" and value not in ("median", "mean"):
        with suppress(ValueError):
            words = [word.strip() for word in value.split(",")]
            shares = {float(word[:-1]) / 100 if word.endswith("%") else float(word) for word in words}
            if all(0 < share < 1 for share in shares) and len(shares) <= MAX_QUANTILES:
                return ",".join(f"{share:g}" for share in sorted(shares))
        remedy = f"Give median, mean, or up to {MAX_QUANTILES} quantiles, such as 0.9 or 0.5,0.9."
        raise ValueError(f"{value!r} is no objective", remedy)
    return value.replace(" ", "")


def _checked(flag: str, value: str, found: Survey) -> str:
    if flag in ("--horizon", "--objective", "--assume"):
        return checked_setting(flag, value)
    if flag == "--place":
        pair = [_column(flag, name.strip(), found) for name in value.split(",")]
        if len(set(pair)) != 2 or any(found.columns[name].type != "number" for name in pair):
            raise ValueError(
                f"{value!r} is no pair of coordinates", "Name two number columns, as in lat,lon."
            )
        return ",".join(pair)
    if flag == "--time" and (value.lower() == NONE or is_file_order(value)):
        return value.lower()
    try:
        return _column(flag, value, found)
    except DataError:
        if flag not in ("--time", "--group") or names_in(value) == [value]:
            raise
    types: Types = {name: column.type for name, column in found.columns.items()}
    type_of(value, types, STORABLE if flag == "--group" else ("number", "datetime"))
    return value


def _column(flag: str, typed: str, found: Survey) -> str:
    name = match_names([typed], found.columns, found.source.name)[typed]
    if name == found.target and flag in ("--time", "--series", "--place", "--exposure"):
        raise ValueError(f"{name} is the target", "Name another column.")
    if flag == "--exposure" and found.columns[name].type != "number":
        raise ValueError(f"{name} holds no numbers", "Name each row's time at risk, such as years insured.")
    return name
