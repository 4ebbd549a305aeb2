"""Mistakes in what a key refers to: an unknown name, an ill-typed expression, or a value known too late."""

from collections.abc import Generator, Iterable

from deliverycli.expressions.types import (
    MISPLACED_ROW_NUMBER,
    Accepted,
    Types,
    UnknownName,
    ValueType,
    is_file_order,
    type_of,
)
from deliverycli.protocol.lags import DECLARE_HORIZON
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.yaml import Key, Mistake, Mistakes
from deliverycli.wording import listing

LIST_IT = " For another column of the file, list it under columns with role: ignore."


def expression_mistakes(
    key: Key, text: str, types: Types, accepted: Accepted, advice: str = LIST_IT
) -> Generator[Mistake, None, ValueType]:
    """Yields the expression's mistake, or returns its type."""
    if is_file_order(text):
        yield Mistake(key, *MISPLACED_ROW_NUMBER)
        return None
    try:
        return type_of(text, types, accepted)
    except ValueError as error:
        problem, remedy = error.args
        yield Mistake(key, problem, remedy + advice if isinstance(error, UnknownName) else remedy)
        return None


def unknown_name(key: Key, name: str, known: Iterable[str], advice: str = "") -> Mistakes:
    if name not in known:
        problem, remedy = UnknownName(name, known).args
        yield Mistake(key, problem, remedy + advice)


def leaks(protocol: Protocol, key: Key, names: list[str]) -> Mistakes:
    """A prediction may draw on nothing that is known only afterwards."""
    recent, horizon = protocol.recent_ancestry(names), protocol.horizon
    if not (late := listing(name for name in recent if protocol.columns[name].role in ("target", "after"))):
        return
    if not any(protocol.columns[name].timeline for name in recent):
        problem = f"this depends on {late}, which cannot be known at the moment of prediction"
        yield Mistake(key, problem, "Use only what is known by then.")
    elif horizon:
        problem = f"this reads values of {late} that are not yet known at the horizon, {horizon} ahead"
        yield Mistake(
            key, problem, f"Lag them by {horizon} or more, or shorten data.horizon if that is true."
        )
    else:
        yield Mistake(
            key, f"this looks back on {late}, and no horizon says when that is known", DECLARE_HORIZON
        )
