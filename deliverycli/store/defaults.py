"""Keeping a study up to date when a later release changes a default, or adds a key that has one.

A manifest records each section's values, and the defaults of the release that wrote it. If today's protocol
gives those very values under those defaults, the user has not edited the section, and it keeps them.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from deliverycli.errors import ChainError
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.section import Section
from deliverycli.protocol.yaml import Key
from deliverycli.store.archive import kept_chains
from deliverycli.store.changes import canonical, resolved_sections
from deliverycli.store.manifest import Damaged, Defaults, UsedSection, read_manifest, value_sha256
from deliverycli.store.steps import Step

# Formats 1 and 2 recorded no defaults, and these were theirs. Never change them.
_RELEASED_DEFAULTS: Defaults = {
    "columns": {"invalid": "fail", "missing": [], "role": "feature"},
    "columns.timeline": {"series": []},
    "data.simulation": {"hide": {}, "source": "simulation"},
    "data.simulation.seeds": {"test": 3, "train": 1, "validation": 2},
    "data.file": {"encoding": "utf-8", "key": [], "missing": [], "seed": 0, "source": "file"},
    "audit": {"accept": {}},
    "candidates.median": {"by": []},
    "candidates.ridge": {"penalty": 0.01},
    "candidates.forest": {"bins": 256, "draws": "keyed", "min_leaf": 1, "seed": 0, "trees": 200},
    "candidates.boosting": {"bins": 256, "loss": "squared", "max_depth": 12, "min_leaf": 5, "seed": 0},
    "candidates.kernel": {"rows": 4000, "seed": 0, "steps": 40},
    "candidates.network": {
        "bands": 8,
        "epochs": 400,
        "loss": "squared",
        "members": 4,
        "seed": 0,
        "width": 64,
    },
    "candidates.auto": {"effort": "normal", "seed": 0},
    "candidates.estimator": {"params": {}},
    "selection": {"metric": "mae", "refit": False, "ties": "earlier", "within": 0.0},
    "test": {"prediction_level": 0.9, "require": [], "slices": {}},
    "test.bootstrap": {"level": 0.95, "resamples": 2000, "seed": 0},
    "explore": {"slices": {}},
    "stress": {"draw": {}},
}


class _Setting(NamedTuple):
    """An optional key, at one place in a protocol."""

    key: Key  # such as ("candidates", 2, "max_depth")
    owner: str  # the kind of mapping that holds it, such as "candidates.boosting"
    field: FieldInfo
    is_written: bool


def defaults_of(protocol: Protocol, section: str) -> Defaults:
    """This release's defaults for each kind of mapping in a section, leaving out those that are None."""
    defaults: Defaults = {}
    fields = {
        (setting.owner, str(setting.key[-1])): setting.field for setting in _settings(protocol, section)
    }
    for (owner, name), field in sorted(fields.items()):
        default = field.get_default(call_default_factory=True)
        if default is not None and not isinstance(default, Section):
            defaults.setdefault(owner, {})[name] = to_jsonable_python(default)
    return defaults


def with_recorded_defaults(protocol: Protocol, folder: Path) -> tuple[Protocol, dict[str, UsedSection]]:
    """The protocol with the defaults that its study's folder records, in each section that is unedited.

    Also returns the records of the sections in which those defaults differ from today's.
    """
    today, recorded, restored = resolved_sections(protocol), {}, []
    unsettled = set(today)
    for name, used in _recorded_sections(folder):
        if name not in unsettled:
            continue
        if used.sha256 == value_sha256(today[name]):
            unsettled.remove(name)
        elif changed := _changed_defaults(protocol, name, today[name], used):
            unsettled.remove(name)
            recorded[name] = used
            restored += changed
    if not restored:
        return protocol, {}
    written = protocol.model_dump(by_alias=True, exclude_unset=True)
    for setting, value in restored:
        # A key that did not exist then, and cannot be unset, works with today's default.
        if value is not None or type(None) in get_args(setting.field.annotation):
            _holder(written, setting.key)[setting.key[-1]] = value
    return Protocol.model_validate(written), recorded


def _recorded_sections(folder: Path) -> Iterator[tuple[str, UsedSection]]:
    """The sections in a study's manifests: the frozen model's, the other steps', then replaced models'."""
    steps = [folder / step for step in dict.fromkeys([Step.FREEZE, *Step])]
    for step in [*steps, *(chain.root / Step.FREEZE for chain in reversed(kept_chains(folder)))]:
        with suppress(Damaged, ChainError, OSError):  # which the chain reports when the step is needed
            yield from read_manifest(step).sections.items()


def _changed_defaults(
    protocol: Protocol, section: str, today: Any, used: UsedSection
) -> list[tuple[_Setting, Any]]:
    """Each unwritten key whose default has changed, with its old value; none if the section was edited."""
    defaults = _RELEASED_DEFAULTS if used.defaults is None else used.defaults
    values, changed = {section: deepcopy(today)}, []
    for setting in _settings(protocol, section):
        then, now = _value_at({section: used.values}, setting.key), _value_at(values, setting.key)
        was_default = then == defaults.get(setting.owner, {}).get(str(setting.key[-1]))
        if then != now and was_default and not setting.is_written:
            holder = _holder(values, setting.key)
            holder[setting.key[-1]] = then
            if then is None:
                del holder[setting.key[-1]]
            changed.append((setting, then))
    return changed if value_sha256(canonical(values[section], (section,))) == used.sha256 else []


def _settings(protocol: Protocol, section: str) -> Iterator[_Setting]:
    """Every optional key in a section, at any depth."""

    def walk(value: Any, key: Key, owner: str) -> Iterator[_Setting]:
        if isinstance(value, Section):
            kind = getattr(value, "model", None) or getattr(value, "source", None)
            owner = f"{owner}.{kind}" if owner in ("candidates", "data") else owner
            for name, field in type(value).model_fields.items():
                inner = (*key, field.alias or name)
                if not field.is_required():
                    yield _Setting(inner, owner, field, name in value.model_fields_set)
                yield from walk(getattr(value, name), inner, f"{owner}.{name}")
        elif isinstance(value, dict | tuple):
            items: Iterable[tuple[Any, Any]] = value.items() if isinstance(value, dict) else enumerate(value)
            for place, item in items:
                yield from walk(item, (*key, place), owner)

    return walk(getattr(protocol, section, None), (section,), section)


def _value_at(values: Any, key: Key) -> Any:
    """The value at a key of nested mappings and lists, or None if there is none."""
    try:
        for part in key:
            values = values[part]
    except (LookupError, TypeError):
        return None
    return values


def _holder(values: Any, key: Key) -> Any:
    """The mapping in which a key's last part belongs. Missing mappings on the way to it are added."""
    for part in key[:-1]:
        values = values.setdefault(part, {}) if isinstance(values, dict) else values[part]
    return values
