"""From a file to a checked protocol, with every mistake reported at once."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from deliverycli.errors import ProtocolError
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.candidates import Candidate
from deliverycli.protocol.checks import cross_check
from deliverycli.protocol.columns import Column
from deliverycli.protocol.errors import explain, protocol_error
from deliverycli.protocol.lags import at_its_source, with_timelines
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files
from deliverycli.protocol.yaml import NOT_A_PROTOCOL, Document, Mistake, read_document
from deliverycli.wording import nearest

MAX_CANDIDATES = 1000

# A list under one of these keys is a value in its own right, or a mistake for the schema to name.
NOT_AXES = ("name", "model", "class", "params", "grid", "samples", "by", "of", "formula", "files", "features")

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
        unsound = explain(error, values)
        raise protocol_error(document, mistakes + unsound + _in_the_sound_parts(values, unsound)) from None
    protocol, crossed = _completed(protocol, set())
    if mistakes or crossed:
        raise protocol_error(document, mistakes + crossed)
    return protocol, document


def _completed(protocol: Protocol, unsound: set[str]) -> tuple[Protocol, list[Mistake]]:
    """With the columns that it implies, and the mistakes between its sections."""
    protocol = _with_implied_columns(with_timelines(protocol))
    return protocol, [at_its_source(protocol, mistake) for mistake in cross_check(protocol, unsound)]


def _without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    """A section or column with nothing after its name is left to its defaults."""
    values = {
        key: value for key, value in values.items() if value is not None or key not in Protocol.model_fields
    }
    if isinstance(values.get("columns"), dict):
        values["columns"] = {
            name: {} if entry is None else entry for name, entry in values["columns"].items()
        }
    return values


def _expand_grids(declared: list[Any], document: Document) -> tuple[list[Any], Document]:
    candidates: list[Any] = []
    positions: list[int] = []
    for position, entry in enumerate(declared):
        for candidate in _combinations(entry) if isinstance(entry, dict) else [entry]:
            if len(candidates) == MAX_CANDIDATES:
                problem = f"this brings the candidates to over {MAX_CANDIDATES:,}"
                mistake = Mistake(("candidates", position), problem, "Try fewer values.")
                raise protocol_error(document, [mistake])
            candidates.append(candidate)
            positions.append(position)
    return candidates, replace(document, declared_positions=tuple(positions))


def _combinations(entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One named candidate for each combination of the values that its settings and its `grid` list."""
    axes = {key: values for key, values in entry.items() if key not in NOT_AXES and _is_axis(values)}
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
    """A column that `where`, `series` or a formula names needs no entry, unless it looks like a typo."""
    if not isinstance(protocol.data, Files):
        return protocol
    texts = [protocol.data.where, *(column.formula for column in protocol.columns.values())]
    named = dict.fromkeys([*(name for text in texts if text for name in names_in(text)), *protocol.series])
    unlisted = [name for name in named if name not in protocol.columns]
    implied = {name: Column(role="ignore") for name in unlisted if not nearest(name, protocol.columns, _TYPO)}
    return protocol.model_copy(update={"columns": protocol.columns | implied})


def _in_the_sound_parts(values: dict[str, Any], mistakes: list[Mistake]) -> list[Mistake]:
    """Puts a stand-in in place of each unsound part, so that the checks between sections can still run."""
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
    """Of a protocol as it is written: before the loader expands grids and fills in names."""
    schema = Protocol.model_json_schema()
    definitions = schema["$defs"]
    for model in get_args(get_args(Candidate)[0]):
        definition = definitions[model.__name__]
        definition["required"].remove("name")
        for key, setting in definition["properties"].items():
            if key not in NOT_AXES:
                notes = {note: setting.pop(note) for note in ("description", "default") if note in setting}
                grid = {"type": "array", "items": setting, "minItems": 1}
                definition["properties"][key] = {"anyOf": [setting, grid], **notes}
    definitions["LedgerPlace"] = {"anyOf": [{"const": "local"}, definitions["LedgerPlace"]]}
    definitions["Column"]["type"] = ["object", "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
