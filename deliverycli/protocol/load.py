"""Loads and checks a protocol, and reports every mistake at once in the protocol's own terms.

Loading comes first: YAML, grids of candidates, the schema, and then the checks between sections. The second
half words pydantic's errors.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from deliverycli.errors import ProtocolError
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.candidates import Candidate
from deliverycli.protocol.checks import cross_check
from deliverycli.protocol.columns import Column
from deliverycli.protocol.lags import at_its_source, with_timelines
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.section import Section
from deliverycli.protocol.sources import Files
from deliverycli.protocol.yaml import NOT_A_PROTOCOL, Document, Key, Mistake, read_document
from deliverycli.wording import count, did_you_mean, listing, nearest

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

MAX_CANDIDATES = 1000

# A list under one of these keys is a value in its own right, or a mistake for the schema to name.
_NOT_AXES = (
    "name",
    "model",
    "class",
    "params",
    "grid",
    "samples",
    "by",
    "of",
    "formula",
    "files",
    "features",
)

_TYPO = 0.87  # as alike as a name of eight letters with one of them wrong

_STAND_INS: dict[str, Any] = {
    "version": 1,
    "name": "study",
    "data": {"path": "rows.csv"},
    "candidates": [{"name": "", "model": "median"}],
}


def load_protocol(path: Path) -> Protocol:
    return load_with_document(path)[0]


def load_with_document(path: Path) -> tuple[Protocol, Document]:
    """The protocol, and the document that knows the line of each of its keys."""
    return _checked(*read_document(path))


def protocol_from(values: dict[str, Any]) -> Protocol:
    """A protocol from plain values, checked like one from a file."""
    return _checked(values, Document("the protocol"), [])[0]


def _checked(values: Any, document: Document, mistakes: list[Mistake]) -> tuple[Protocol, Document]:
    """The protocol of these values. Raises one error with all its mistakes, and those found before."""
    if not isinstance(values, dict):
        raise ProtocolError(f"{document.name} is not a protocol: it has no keys.", NOT_A_PROTOCOL)
    if isinstance(version := values.get("version"), int) and version > 1:
        raise ProtocolError(
            f"{document.place(('version',))}: version {version} is newer than this deliverycli reads.",
            "Upgrade deliverycli, or write version: 1.",
        )
    values = _without_blanks(values)
    if isinstance(values.get("candidates"), list):
        values["candidates"], document = _expand_grids(values["candidates"], document)
    try:
        protocol = Protocol.model_validate(values)
    except ValidationError as error:
        unsound = _schema_mistakes(error, values)
        raise _protocol_error(document, mistakes + unsound + _in_the_sound_parts(values, unsound)) from None
    protocol, crossed = _completed(protocol, set())
    if mistakes or crossed:
        raise _protocol_error(document, mistakes + crossed)
    return protocol, document


def _completed(protocol: Protocol, unsound: set[str]) -> tuple[Protocol, list[Mistake]]:
    """The protocol with the columns that it implies, and the mistakes between its sections."""
    protocol = _with_implied_columns(with_timelines(protocol))
    if protocol.objective and (answers := protocol.answers):  # which answers that question, for the audit too
        waiting = tuple(question for question in answers.open if question.kind != "objective")
        protocol = protocol.model_copy(update={"answers": answers.model_copy(update={"open": waiting})})
    return protocol, [at_its_source(protocol, mistake) for mistake in cross_check(protocol, unsound)]


def _without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    """The values, with each section or column that has nothing after its name left to its defaults."""
    values = {
        key: value for key, value in values.items() if value is not None or key not in Protocol.model_fields
    }
    if isinstance(values.get("columns"), dict):
        values["columns"] = {
            name: {} if entry is None else entry for name, entry in values["columns"].items()
        }
    return values


def _expand_grids(declared: list[Any], document: Document) -> tuple[list[Any], Document]:
    """One candidate for each point of each grid, and the document that knows where each was declared."""
    candidates: list[Any] = []
    positions: list[int] = []
    for position, entry in enumerate(declared):
        for candidate in _combinations(entry) if isinstance(entry, dict) else [entry]:
            if len(candidates) == MAX_CANDIDATES:
                problem = f"this brings the candidates to over {MAX_CANDIDATES:,}"
                mistake = Mistake(("candidates", position), problem, "Try fewer values.")
                raise _protocol_error(document, [mistake])
            candidates.append(candidate)
            positions.append(position)
    return candidates, replace(document, declared_positions=tuple(positions))


def _combinations(entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One named candidate for each combination of the values that its settings and its `grid` list."""
    axes = {key: values for key, values in entry.items() if key not in _NOT_AXES and _is_axis(values)}
    grid, params = entry.get("grid"), entry.get("params", {})
    is_estimator = entry.get("model") == "estimator" and isinstance(params, dict)
    if is_estimator and isinstance(grid, dict) and all(map(_is_axis, grid.values())):
        entry = entry | {"grid": None}
    else:
        grid = {}  # if there is one, the schema says what is wrong with it
    name = entry.get("name", str(entry.get("model")))
    for values in itertools.product(*axes.values(), *grid.values()):
        chosen = list(zip([*axes, *grid], values, strict=True))
        candidate = entry | dict(chosen[: len(axes)]) | {"name": name}
        if grid:
            candidate["params"] = params | dict(chosen[len(axes) :])
        if chosen and not isinstance(name, list | dict):
            spelled = (f"{key}={'none' if value is None else value}" for key, value in chosen)
            candidate["name"] = " ".join([str(name), *spelled])
        yield candidate


def _is_axis(values: Any) -> bool:
    return isinstance(values, list) and bool(values)


def _with_implied_columns(protocol: Protocol) -> Protocol:
    """Adds each unlisted column that `where`, `series` or a formula names, unless it looks like a typo."""
    if not isinstance(protocol.data, Files):
        return protocol
    texts = [protocol.data.where, *(column.formula for column in protocol.columns.values())]
    named = dict.fromkeys([*(name for text in texts if text for name in names_in(text)), *protocol.series])
    unlisted = [name for name in named if name not in protocol.columns]
    implied = {name: Column(role="ignore") for name in unlisted if not nearest(name, protocol.columns, _TYPO)}
    return protocol.model_copy(update={"columns": protocol.columns | implied})


def _in_the_sound_parts(values: dict[str, Any], mistakes: list[Mistake]) -> list[Mistake]:
    """The mistakes between the sections that passed the schema, with stand-ins for those that did not."""
    sound: dict[str, Any] = {
        key: value.copy() if isinstance(value, dict | list) else value for key, value in values.items()
    }
    for mistake in mistakes:
        match mistake.key:
            case ("columns", name, *_):
                sound["columns"][name] = {"role": "ignore"}
            case ("candidates", position, *_):
                sound["candidates"][position] = {"name": f"#{position}", "model": "median"}
            case (str(section), *_) if section in _STAND_INS:
                sound[section] = _STAND_INS[section]
            case (str(section), name, *_):
                sound[section].pop(name, None)
            case (str(section),):
                sound.pop(section, None)
    try:
        protocol = Protocol.model_validate(sound)
    except ValidationError:  # without columns there is nothing to check against
        return []
    return _completed(protocol, {str(mistake.key[0]) for mistake in mistakes})[1]


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a protocol as it is written, before the loader expands grids and fills in names."""
    schema = Protocol.model_json_schema()
    definitions = schema["$defs"]
    for model in get_args(get_args(Candidate)[0]):
        definition = definitions[model.__name__]
        definition["required"].remove("name")
        for key, setting in definition["properties"].items():
            if key not in _NOT_AXES:
                notes = {note: setting.pop(note) for note in ("description", "default") if note in setting}
                grid = {"type": "array", "items": setting, "minItems": 1}
                definition["properties"][key] = {"anyOf": [setting, grid], **notes}
    definitions["LedgerPlace"] = {"anyOf": [{"const": "local"}, definitions["LedgerPlace"]]}
    definitions["Column"]["type"] = ["object", "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _protocol_error(document: Document, mistakes: list[Mistake]) -> ProtocolError:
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


def _schema_mistakes(error: ValidationError, values: dict[str, Any]) -> list[Mistake]:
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
    """Words pydantic's errors at one key as a problem and a remedy."""
    detail = min(details, key=lambda detail: detail["type"].endswith(("_type", "literal_error")))
    kind, context, given = detail["type"], detail.get("ctx", {}), detail["input"]
    words = _choices(details)
    if kind == "value_error":
        problem, *advice = context["error"].args
        return Mistake(key, problem, advice[0] if advice else "Correct the value.")
    if kind in ("extra_forbidden", "invalid_key"):
        return Mistake(key, "unknown key", _unknown_key_remedy(detail))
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
    """The literal values that the errors say would have been accepted."""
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


def _unknown_key_remedy(detail: ErrorDetails) -> str:
    known = _keys_at(detail["loc"][:-1])
    if guess := did_you_mean(str(detail["loc"][-1]), known):
        return guess
    if detail["input"] is None:
        return "Inside { }, YAML ends a value at a comma: put quotes around a value that holds one."
    return f"The keys here are {listing(known, most=99)}."


def _keys_at(location: Key) -> list[str]:
    """The keys that the schema allows at one of pydantic's locations."""
    sections: list[type[Section]] = [Protocol]
    for part in location:
        if len(sections) > 1:
            sections = [section for section in sections if part in _tags(section)] or sections
        elif field := sections[0].model_fields.get(str(part)):
            sections = list(_sections_in(field.annotation)) or sections
    return [field.alias or name for name, field in sections[0].model_fields.items() if name != "timeline"]


def _tags(section: type[Section]) -> tuple[str, ...]:
    """The values of `model` or `source` that select this section."""
    fields = section.model_fields
    return get_args((fields.get("model") or fields["source"]).annotation)


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, Section):
        yield annotation
    for inner in get_args(annotation):
        yield from _sections_in(inner)
