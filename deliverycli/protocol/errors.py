"""Wording a protocol's mistakes, with pydantic's errors put in the protocol's own terms."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from deliverycli.errors import ProtocolError
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.section import Section
from deliverycli.protocol.yaml import Document, Key, Mistake
from deliverycli.wording import count, did_you_mean, listing

MAX_MISTAKES_SHOWN = 40

# What was wanted, and how to write it, by the start of pydantic's name for the error.
_SHAPES = {
    ("model_", "dict_"): ("keys with values", "Write {key: value}, or indent the keys below it."),
    ("tuple_", "list_"): ("a list", "Write [a, b], or one item to a line after a dash."),
    ("int_",): ("a whole number", "Write digits only, as in 200."),
    ("float_", "finite_"): ("a number", "Write it as 0.25, with a point and no unit."),
    ("bool_",): ("true or false", "Write true or false."),
    ("string_",): ("text", "Write the text, in quotes if it holds : or brackets."),
}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_EXAMPLES = {
    "version": "version: 1",
    "name": "name: my-study",
    "columns": "columns: {x: {}, y: {role: target}}",
    "data": "data: {source: file, path: rows.csv}",
    "candidates": "candidates: [{name: ridge, model: ridge}]",
    "model": "model: ridge",
    "path": "path: rows.csv",
    "sizes": "sizes: {train: 600, validation: 200, test: 200}",
}


def protocol_error(document: Document, mistakes: list[Mistake]) -> ProtocolError:
    """All the mistakes in one error, in the order of their lines."""
    found = sorted(
        {(m.line or document.line(m.key), document.spell(m.key), m.problem, m.remedy) for m in mistakes}
    )
    if len(found) == 1:
        line, place, problem, remedy = found[0]
        return ProtocolError(f"{document.name}, line {line}: {place}: {problem}.", remedy)
    shown = [f"  line {line}: {place}: {problem}.\n    {remedy}" for line, place, problem, remedy in found]
    return ProtocolError(
        "\n".join([f"{document.name} has {count(len(found), 'mistake')}.", *shown[:MAX_MISTAKES_SHOWN]]),
        "Correct them and run again. Every key is described by: deliverycli schema",
    )


def explain(error: ValidationError, values: dict[str, Any]) -> list[Mistake]:
    """One mistake for each key; a union's branches each fail, and the closest fit speaks."""
    by_key: dict[Key, list[ErrorDetails]] = {}
    for detail in error.errors():
        by_key.setdefault(_key(detail, values), []).append(detail)
    parents = {key[:length] for key in by_key for length in range(len(key))}
    return [_mistake(key, details) for key, details in by_key.items() if key not in parents]


def _key(detail: ErrorDetails, values: Any) -> Key:
    """The error's location without the names that pydantic gives to a union's branches."""
    parts = list(detail["loc"])
    tag_at = {"data": 1, "candidates": 2}.get(str(parts[0]), len(parts)) if parts else 0
    del parts[tag_at : tag_at + 1]
    key: list[str | int] = []
    for part in parts:
        children = dict(enumerate(values)) if isinstance(values, list) else values
        if isinstance(children, dict) and part in children:
            key.append(part)
            values = children[part]
    if detail["type"] == "missing" and isinstance(parts[-1], str):
        key.append(parts[-1])
    if detail["type"].startswith("union_tag"):
        key.append("source" if key == ["data"] else "model")
    return tuple(key)


def _mistake(key: Key, details: list[ErrorDetails]) -> Mistake:
    detail = min(details, key=lambda detail: detail["type"].endswith(("_type", "literal_error")))
    kind, context, given = detail["type"], detail.get("ctx", {}), detail["input"]
    words = _choices(details)
    if kind == "value_error":
        problem, *advice = context["error"].args
        return Mistake(key, problem, advice[0] if advice else "Correct the value.")
    if kind in ("extra_forbidden", "invalid_key"):
        return Mistake(key, "unknown key", _for_unknown(detail))
    if kind == "union_tag_not_found" or (kind == "missing" and isinstance(detail["loc"][-1], str)):
        example = _EXAMPLES.get(str(key[-1]))
        return Mistake(key, "this key is required", f"Add it, as in {example}." if example else "Add it.")
    if kind in ("missing", "too_long", "too_short"):
        return _wrong_length(key, detail)
    if kind in ("literal_error", "union_tag_invalid"):
        given = context.get("tag", given)
        remedy = did_you_mean(str(given), words) or "Write one of those."
        return Mistake(key, f"must be {listing(words, 'or', most=99)}, not {_shown(given)}", remedy)
    for name, phrase in _BOUNDS.items():
        if name in context:
            bound = f"{phrase} {context[name]:,}".removesuffix(".0")
            is_share = name in ("lt", "le") and context[name] == 1
            remedy = "Give a fraction, as in 0.9 for 90%." if is_share else f"Give a value that is {bound}."
            return Mistake(key, f"must be {bound}, not {_shown(given)}", remedy)
    wanted, how = next(
        (shape for starts, shape in _SHAPES.items() if kind.startswith(starts)),
        (detail["msg"], "Correct it."),
    )
    return Mistake(key, f"must be {listing([wanted, *words], 'or')}, not {_shown(given)}", how)


def _choices(details: list[ErrorDetails]) -> list[str]:
    contexts = [detail.get("ctx", {}) for detail in details]
    expected = " ".join(context.get("expected", context.get("expected_tags", "")) for context in contexts)
    return [quoted or number for quoted, number in re.findall(r"'([^']*)'|(\d+)", expected)]


def _wrong_length(key: Key, detail: ErrorDetails) -> Mistake:
    context = detail.get("ctx", {})
    if detail["type"] == "too_short":
        least = count(context["min_length"], "entry", "entries")
        return Mistake(
            key, f"must have at least {least}, and has {context['actual_length']}", "Add to the list."
        )
    if context.get("max_length", 2) == 2:
        return Mistake(key, f"must be two values, not {len(detail['input'])}", "Write [first, second].")
    return Mistake(key, f"has over {context['max_length']:,} entries", "Keep fewer.")


def _shown(given: Any) -> str:
    if isinstance(given, dict | list):
        return "keys with values" if isinstance(given, dict) else "a list"
    return "nothing" if given is None else repr(given)[:100]


def _for_unknown(detail: ErrorDetails) -> str:
    known = _keys_at(detail["loc"][:-1])
    if guess := did_you_mean(str(detail["loc"][-1]), known):
        return guess
    if detail["input"] is None:
        return "Inside { }, YAML ends a value at a comma: put quotes around a value that holds one."
    return f"The keys here are {listing(known, most=99)}."


def _keys_at(location: Key) -> list[str]:
    sections: list[type[Section]] = [Protocol]
    for part in location:
        if len(sections) > 1:
            sections = [section for section in sections if part in _tags(section)] or sections
        elif field := sections[0].model_fields.get(str(part)):
            sections = list(_sections_in(field.annotation)) or sections
    return [field.alias or name for name, field in sections[0].model_fields.items() if name != "timeline"]


def _tags(section: type[Section]) -> tuple[str, ...]:
    fields = section.model_fields
    return get_args((fields.get("model") or fields["source"]).annotation)


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, Section):
        yield annotation
    for inner in get_args(annotation):
        yield from _sections_in(inner)
