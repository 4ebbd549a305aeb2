"""The functions that read other rows than their own, and how far back a formula reads each column."""

import ast
from collections.abc import Iterator

from deliverycli.expressions.spans import Span, span_of
from deliverycli.expressions.syntax import parse

WINDOWS = ("rolling_mean", "rolling_min", "rolling_max", "rolling_std")
LOOK_BACKS = ("lag", *WINDOWS)


def look_backs_in(text: str | None) -> list[tuple[str, Span]]:
    """Each such function in an expression, with its span. Raises `ValueError(problem, remedy)`."""
    return [found for node in ast.walk(parse(text)) if (found := _as_look_back(node))] if text else []


def within_its_row(text: str) -> str:
    """The text, where there is no history to look back on. Raises `ValueError(problem, remedy)`."""
    if calls := look_backs_in(text):
        raise ValueError(
            f"{calls[0][0]} reads other rows, which only the formula of a column or a candidate may",
            "Derive a column with it, with role: ignore, and name that column here.",
        )
    return text


def delays_in(text: str, horizon: Span) -> Iterator[tuple[str, Span]]:
    """Each use of a column, with the age of the newest value that it reads."""
    waiting: list[tuple[ast.AST, Span]] = [(parse(text), Span())]
    while waiting:
        node, delay = waiting.pop()
        if found := _as_look_back(node):
            function, span = found
            delay = delay.plus(horizon if function in WINDOWS else span)
        if isinstance(node, ast.Name):
            yield node.id, delay
        children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        waiting += [(child, delay) for child in children]


def _as_look_back(node: ast.AST) -> tuple[str, Span] | None:
    match node:
        case ast.Call(ast.Name(name), [_, ast.Constant(span)]) if name in LOOK_BACKS:
            return name, span_of(span)
        case ast.Call(ast.Name(name)) if name in LOOK_BACKS:
            raise ValueError(f"{name} takes a column and a span above 0", f'Write {name}(x, "7d").')
    return None
