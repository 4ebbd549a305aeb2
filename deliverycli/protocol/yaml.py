"""A protocol's YAML as plain values that remember their lines, without YAML 1.1's surprises."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from deliverycli.errors import ProtocolError

MAX_BYTES = 2_000_000
MAX_VALUES = 500_000  # with every alias expanded
MAX_NESTING = 32

NOT_A_PROTOCOL = "If it holds data, draft its protocol with: deliverycli init DATA --target COLUMN"

Key = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_PYTHON_WORDS = {"None": None, "True": True, "False": False}
_WHOLE = re.compile(r"-?[0-9]{1,30}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")


def plain_value(text: str) -> Any:
    """A number only where it spells back as `text`; the schema converts the rest where it wants numbers."""
    if text in _WORDS:
        return _WORDS[text]
    number = int(text) if _WHOLE.fullmatch(text) else float(text) if _DECIMAL.fullmatch(text) else text
    return number if str(number) == text else text


def python_value(value: Any) -> Any:
    """The value as Python would read it, for parameters that have no schema to convert them."""
    if isinstance(value, dict):
        return {key: python_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [python_value(item) for item in value]
    if isinstance(value, str):
        return float(value) if _DECIMAL.fullmatch(value) else _PYTHON_WORDS.get(value, value)
    return value


class Mistake(NamedTuple):
    key: Key
    problem: str
    remedy: str
    line: int | None = None  # by default, the key's


Mistakes = Iterator[Mistake]


@dataclass(frozen=True)
class Document:
    """Where each key of a protocol stands in its file."""

    name: str
    lines: dict[Key, int] = field(default_factory=dict)
    # Grids expand, so a candidate's position can differ from the one at which it was declared.
    declared_positions: tuple[int, ...] = ()
    text: bytes = b""  # as it was read, since the file may be edited while a command runs

    def line(self, key: Key) -> int:
        """The key's line, or that of its nearest parent if the key is not written."""
        key = self._as_declared(key)
        while key and key not in self.lines:
            key = key[:-1]
        return self.lines.get(key, 1)

    def spell(self, key: Key) -> str:
        """The key as messages write it, such as `candidates[4].max_depth`."""
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in self._as_declared(key))
        return "".join(parts).removeprefix(".")

    def place(self, key: Key) -> str:
        """The key's file and line, such as `delivery.yaml, line 35`."""
        return f"{self.name}, line {self.line(key)}"

    def _as_declared(self, key: Key) -> Key:
        match key:
            case ("candidates", int(position), *rest) if position < len(self.declared_positions):
                return ("candidates", self.declared_positions[position], *rest)
        return key


def read_document(path: Path) -> tuple[Any, Document, list[Mistake]]:
    """The values, their lines and the repeated keys. Raises `ProtocolError` if it is not YAML at all."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ProtocolError(
            f"cannot read the protocol {path}: {error.strerror}.",
            "Check the path, or draft a protocol with: deliverycli init DATA --target COLUMN",
        ) from None
    if len(text) > MAX_BYTES:
        raise ProtocolError(f"{path} is over {MAX_BYTES:,} bytes, too large for a protocol.", NOT_A_PROTOCOL)
    reader = _YamlReader(path.name)
    return reader.read(text), Document(path.name, reader.lines, text=text), reader.repeats


class _YamlReader:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: dict[Key, int] = {}
        self.repeats: list[Mistake] = []

    def read(self, text: bytes) -> Any:
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # PyYAML may be built without libyaml
        try:
            self._check_events(yaml.parse(text, loader))
            root = yaml.compose(text, loader)
        except yaml.MarkedYAMLError as error:
            raise self._not_yaml(error) from None
        except yaml.reader.ReaderError as error:
            line = text.count(b"\n", 0, error.position) + 1
            raise ProtocolError(
                f"{self.name}, line {line}: this is not UTF-8 text ({error.reason}).",
                f"Save it as UTF-8. {NOT_A_PROTOCOL}",
            ) from None
        return root and self._value(root, (), 0)

    def _check_events(self, events: Any) -> None:
        """Refuses tags, deep nesting and aliases that expand too far.

        This comes before composing, which would overflow the stack, and drop the ! of `! busy`.
        """
        size = 0
        sizes: dict[str | None, int] = {}  # of what each anchor names
        parents: list[tuple[str | None, int]] = []
        for event in events:
            if tag := getattr(event, "tag", None):
                raise self._error(event, f"the tag {tag} means nothing here", "Remove it, or quote the text.")
            if isinstance(event, yaml.CollectionStartEvent):
                parents.append((event.anchor, size))
                self._check_depth(event, len(parents))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before = parents.pop()
                sizes[anchor] = size - before
            size += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if size > MAX_VALUES:
                problem = f"the protocol expands to over {MAX_VALUES:,} keys and values"
                raise self._error(event, problem, "Use fewer aliases.")

    def _value(self, node: yaml.Node, key: Key, depth: int) -> Any:
        self._check_depth(node, depth)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else plain_value(node.value)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth + 1)
        self.lines |= {(*key, position): _line(item) for position, item in enumerate(node.value)}
        return [self._value(item, (*key, position), depth + 1) for position, item in enumerate(node.value)]

    def _mapping(self, node: yaml.Node, key: Key, depth: int) -> dict[str, Any]:
        values: dict[str, Any] = {}
        own: dict[str, tuple[int, yaml.Node]] = {}
        for name, item in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise self._error(name, "a key must be plain text", "Put the name in quotes.")
            if name.value == "<<" and not name.style and (sources := _mappings_in(item)):
                for source in reversed(sources):  # the first one wins
                    values |= self._value(source, key, depth)
            elif name.value in own:
                problem = f"this key is repeated (first on line {own[name.value][0]})"
                self.repeats.append(Mistake((*key, name.value), problem, "Keep one of the two.", _line(name)))
            else:
                own[name.value] = _line(name), item
        for word, (line, item) in own.items():
            self.lines[*key, word] = line
            values[word] = self._value(item, (*key, word), depth)
        return values

    def _check_depth(self, at: Any, depth: int) -> None:
        if depth > MAX_NESTING:
            raise self._error(at, f"values are nested over {MAX_NESTING} deep", "Flatten them.")

    def _error(self, at: Any, problem: str, remedy: str) -> ProtocolError:
        return ProtocolError(f"{self.name}, line {_line(at)}: {problem}.", remedy)

    def _not_yaml(self, error: yaml.MarkedYAMLError) -> ProtocolError:
        line, start = (mark.line + 1 if mark else 0 for mark in (error.problem_mark, error.context_mark))
        context = f"{error.context} from line {start}, " if start and start != line else ""
        return ProtocolError(
            f"{self.name}, line {line}: this is not valid YAML ({context}{error.problem}).",
            "Keep one study in a file, define each anchor once, and quote text that starts with *."
            if isinstance(error, yaml.composer.ComposerError)
            else "Indent with spaces, close every bracket, and quote a value that holds : # % [ or {.",
        )


def _line(node_or_event: Any) -> int:
    return node_or_event.start_mark.line + 1


def _mappings_in(node: yaml.Node) -> list[yaml.Node]:
    """The mapping, or list of them, that `<<` merges; none if it is anything else."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return items if all(isinstance(item, yaml.MappingNode) for item in items) else []
