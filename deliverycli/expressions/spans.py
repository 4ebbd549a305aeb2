"""Lengths of time as a protocol writes them, and how far back a formula reads each column."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from deliverycli.expressions.syntax import by_of, parse

WINDOWS = ("rolling_mean", "rolling_min", "rolling_max", "rolling_std")
SMOOTHING = "exp_smoothing"
FROM_ORIGIN = ("last", "last_season", SMOOTHING, *WINDOWS, "ahead", "origin")
LOOK_BACKS = ("lag", "lead", *FROM_ORIGIN)  # all that needs other rows, in either direction

_MINUTES = {"min": 1, "h": 60, "d": 24 * 60, "w": 7 * 24 * 60}
_SPELLING = re.compile(r"(\d{1,12}(?:\.\d{1,9})?) ?(min|h|d|w|mo|)", re.ASCII)
_MONTH_DAYS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MOST_YEARS = 1000  # far more would overflow a date
_REMEDY = 'Write it as "30min", "6h", "7d", "2w" or "1mo"; if the time column holds numbers, as a number.'


class Span(NamedTuple):
    """Calendar months and minutes; or `steps`, for a time column that holds numbers."""

    months: int = 0
    minutes: float = 0.0
    steps: float = 0.0

    @property
    def is_for_dates(self) -> bool:
        return not self.steps

    def plus(self, other: "Span") -> "Span":
        return Span(self.months + other.months, self.minutes + other.minutes, self.steps + other.steps)

    def covers(self, other: "Span") -> bool:
        """Whether it reaches at least as far back, from any day of the calendar."""
        months = self.months - other.months
        days = min(_days_in(months, leap=0)) if months >= 0 else -max(_days_in(-months, leap=1))
        return self.minutes + days * _MINUTES["d"] >= other.minutes and self.steps >= other.steps


def span_of(written: object) -> Span:
    """Parse a span such as "7d", "1mo" or 3. Raises `ValueError(problem, remedy)`."""
    if not (found := _SPELLING.fullmatch(str(written).strip())) or not float(found[1]):
        raise ValueError(f"{written!r} is not a span of time above 0", _REMEDY)
    amount, unit = float(found[1]), found[2]
    if not unit:
        return Span(steps=amount)
    if unit == "mo" and amount % 1:
        raise ValueError(f"{written!r} is not a whole number of months", "Write it in days, as in 45d.")
    span = Span(months=int(amount)) if unit == "mo" else Span(minutes=amount * _MINUTES[unit])
    if span.covers(Span(months=12 * _MOST_YEARS)):
        raise ValueError(f"{written!r} is {_MOST_YEARS:,} years or more", "Write a shorter span.")
    return span


def unit_of(written: str) -> str:
    """One of the unit that a span is written in: 1d for 28d."""
    return "1" + written.lstrip("0123456789. ")


def _days_in(months: int, leap: int) -> list[int]:
    """The days in so many months, starting from each of the twelve. `leap` adds a day to every February."""
    years, rest = divmod(months, 12)
    lengths = [days + leap if days == 28 else days for days in _MONTH_DAYS] * 2
    return [years * (365 + leap) + sum(lengths[first : first + rest]) for first in range(12)]


class LookBack(NamedTuple):
    """A call that reads other rows."""

    function: str
    operand: ast.expr | None = None
    span: str | None = None
    nth: int = 1  # counted back from the latest
    by: tuple[ast.expr, ...] = ()


def look_backs_in(formula: str | ast.expr | None) -> list[LookBack]:
    """The calls in an expression that read other rows. Raises `ValueError(problem, remedy)`."""
    if not formula:
        return []
    nodes = ast.walk(parse(formula) if isinstance(formula, str) else formula)
    return [found for node in nodes if (found := as_look_back(node))]


def within_its_row(text: str) -> str:
    """The text, if it has no lag or window. Otherwise raises `ValueError(problem, remedy)`."""
    if calls := look_backs_in(text):
        raise ValueError(
            f"{calls[0].function} reads other rows, which only the formula of a column or a candidate may",
            "Derive a column with it, with role: ignore, and name that column here.",
        )
    return text


def delays_in(text: str, horizon: Span) -> Iterator[tuple[str, Span]]:
    """Each use of a column, with the age of the newest value that it reads."""
    waiting: list[tuple[ast.AST, Span]] = [(parse(text), Span())]
    while waiting:
        node, delay = waiting.pop()
        if call := as_look_back(node):
            age = horizon if call.function in FROM_ORIGIN else Span()
            if call.function == "lag":
                age = span_of(call.span)
            waiting += [(key, delay) for key in call.by]
            waiting += [(call.operand, delay.plus(age))] if call.operand else []
        elif isinstance(node, ast.Name):
            yield node.id, delay
        else:
            children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
            waiting += [(child, delay) for child in children]


def as_look_back(node: ast.AST) -> LookBack | None:
    """The node's parts, if it is a call that reads other rows. Raises `ValueError(problem, remedy)`."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        return None
    name, by = node.func.id, by_of(node)
    if by and (name not in LOOK_BACKS or not node.args):
        raise ValueError(f"{name} takes no by=", "Give by= to a lag, a window, last or last_season.")
    match name, node.args:
        case (("ahead" | "origin"), _):
            return LookBack(name)
        case "last", [operand, *nth]:
            return LookBack(name, operand, None, _nth(name, nth), by)
        case "exp_smoothing", [operand]:
            return LookBack(name, operand, by=by)
        case "last", _:
            raise ValueError("last takes a column", "Write last(x), or last(x, 2) for the value before.")
        case _, [operand, ast.Constant(span), *nth] if name in LOOK_BACKS:
            span_of(span)
            return LookBack(name, operand, str(span), _nth(name, nth) if name == "last_season" else 1, by)
        case _ if name in LOOK_BACKS:
            raise ValueError(f"{name} takes a column and a span above 0", f'Write {name}(x, "7d").')
    return None


def _nth(name: str, arguments: list[ast.expr]) -> int:
    match arguments:
        case []:
            return 1
        case [ast.Constant(int(nth))] if 0 < nth < 2**31:
            return int(nth)
    raise ValueError(
        f"{name} counts back by a whole number above 0", "Write 2 for the value before the latest."
    )
