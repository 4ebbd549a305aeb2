"""From a file to a checked protocol, with every mistake reported at once."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from deliverycli.errors import ProtocolError
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.checks import cross_check
from deliverycli.protocol.columns import Column
from deliverycli.protocol.document import NOT_A_PROTOCOL, Document, Mistake, read_document
from deliverycli.protocol.explaining import explain
from deliverycli.protocol.grids import expand
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files
from deliverycli.wording import count, nearest

MAX_MISTAKES_SHOWN = 40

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
    document, repeats = read_document(path)
    return _checked(document.root.values(), document, repeats)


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
    values, document = _normalised(values, document, mistakes)
    try:
        protocol = Protocol.model_validate(values)
    except ValidationError as error:
        unsound = explain(error, values)
        raise _report(document, mistakes + unsound + _in_the_sound_parts(values, unsound)) from None
    protocol = _with_implied_columns(protocol)
    if mistakes := mistakes + cross_check(protocol, set()):
        raise _report(document, mistakes)
    return protocol, document


def _normalised(
    values: dict[str, Any], document: Document, mistakes: list[Mistake]
) -> tuple[dict[str, Any], Document]:
    """Grids expanded, and a section or column with nothing after its name left to its defaults."""
    values = {
        key: value for key, value in values.items() if value is not None or key not in Protocol.model_fields
    }
    if isinstance(values.get("columns"), dict):
        values["columns"] = {
            name: {} if entry is None else entry for name, entry in values["columns"].items()
        }
    if isinstance(values.get("candidates"), list):
        values["candidates"], positions, too_many = expand(values["candidates"])
        if too_many:
            raise _report(document, mistakes + too_many)
        document = replace(document, declared_positions=tuple(positions))
    return values, document


def _with_implied_columns(protocol: Protocol) -> Protocol:
    """A file's column that `where` or a formula names needs no entry, unless it looks like a typo."""
    if not isinstance(protocol.data, Files):
        return protocol
    texts = [protocol.data.where, *(column.formula for column in protocol.columns.values())]
    named = dict.fromkeys(name for text in texts if text for name in names_in(text))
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
    return cross_check(_with_implied_columns(protocol), {str(mistake.key[0]) for mistake in mistakes})


def _report(document: Document, mistakes: list[Mistake]) -> ProtocolError:
    lines = sorted(
        {
            (mistake.line or document.line(mistake.key), document.spell(mistake.key), *mistake[1:3])
            for mistake in mistakes
        }
    )
    if len(lines) == 1:
        line, key, problem, remedy = lines[0]
        return ProtocolError(f"{document.name}, line {line}: {key}: {problem}.", remedy)
    shown = [f"  line {line}: {key}: {problem}.\n    {remedy}" for line, key, problem, remedy in lines]
    return ProtocolError(
        "\n".join([f"{document.name} has {count(len(lines), 'mistake')}.", *shown[:MAX_MISTAKES_SHOWN]]),
        "Correct them and run again. Every key is described by: deliverycli schema",
    )
