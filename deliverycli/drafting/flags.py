"""Checks the answers on `init`'s command line against the file, and spells their columns as it does."""

from collections.abc import Sequence
from contextlib import suppress

from deliverycli.data.survey import Survey
from deliverycli.drafting.answers import NONE, Given
from deliverycli.errors import DataError, UsageError
from deliverycli.expressions.spans import span_of
from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import STORABLE, Types, is_file_order, type_of
from deliverycli.files.header import match_names
from deliverycli.wording import listing


def given_by(flags: Sequence[str], found: Survey) -> Given:
    """The answers of these arguments, each a flag followed by its value."""
    checked = []
    for flag, value in zip(flags[::2], flags[1::2], strict=True):
        try:
            checked += [flag, _checked(flag, value, found)]
        except ValueError as error:
            raise UsageError(f"{flag}: {error.args[0]}.", error.args[1]) from None
    given = Given().with_flags(checked)
    if both := [name for name in given.after if name in (*given.known, given.time, *given.series)]:
        raise UsageError(
            f"--after says that {listing(both)} is not known at prediction, and another flag needs it then.",
            "Leave one of them out.",
        )
    return given


def checked_setting(flag: str, value: str) -> str:
    """The value of `--horizon`, `--objective` or `--assume`. Raises `ValueError(problem, remedy)`."""
    value = value.strip().lower()
    if flag == "--horizon" and value != NONE:
        span_of(value)
    if flag == "--assume" and value != "careful":
        raise ValueError(f"{value!r} cannot be assumed", "Use --assume careful, or answer each question.")
    if flag == "--objective" and value not in ("median", "mean"):
        with suppress(ValueError):
            if 0 < float(value) < 1:
                return value
        raise ValueError(f"{value!r} is no objective", "Give median, mean or one quantile, such as 0.9.")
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
    if name == found.target and flag in ("--time", "--series", "--place"):
        raise ValueError(f"{name} is the target", "Name another column.")
    return name
