"""Naming the keys in which a protocol differs from the one that a step recorded."""

import json
from collections.abc import Iterator
from typing import Any

from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.yaml import Document, Key
from deliverycli.wording import redacted

MAX_CHANGES_SHOWN = 6

# Mappings whose order shapes a result. In any other, moving a line changes nothing.
_ORDERED = (("columns",), ("data", "draw"))


def resolved_sections(protocol: Protocol) -> dict[str, Any]:
    """Each section as plain values, with defaults filled in and None left out."""
    values = protocol.model_dump(mode="json", by_alias=True, exclude_none=True)
    # The audit looks at these, and at nothing else of the candidates.
    values["side_inputs"] = protocol.side_inputs
    if protocol.ledger.git:
        values["ledger"]["git"] = redacted(protocol.ledger.git)
    return {name: canonical(section, (name,)) for name, section in values.items()}


def canonical(value: Any, key: Key) -> Any:
    """The value at `key` with its mappings sorted, except those whose order shapes a result."""
    if isinstance(value, dict):
        names = value if key in _ORDERED or key[-1] == "choice" else sorted(value)
        return {name: canonical(value[name], (*key, name)) for name in names}
    return [canonical(item, (*key, 0)) for item in value] if isinstance(value, list) else value


def differences(was: Any, now: Any, key: Key) -> Iterator[tuple[Key, Any, Any]]:
    """Each place at which two nested values differ, with what stands there in each."""
    if isinstance(was, dict) and isinstance(now, dict):
        for name in was | now:
            yield from differences(was.get(name), now.get(name), (*key, name))
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for position, pair in enumerate(zip(was, now, strict=True)):
            yield from differences(*pair, (*key, position))
    elif was != now:
        yield key, was, now


def describe_changes(section: str, was: Any, now: Any, document: Document) -> list[str]:
    """A line for each change in a section, such as `candidates[4].max_depth was 6 and is now 8`."""
    found = list(differences(was, now, (section,)))
    # Another kind of model or source has other settings, most of them defaults that nobody wrote.
    replaced = {key[:-1] for key, *_ in found if _is_kind(key)}
    found = [one for one in found if _is_kind(one[0]) or replaced.isdisjoint((one[0][:1], one[0][:2]))]
    changes = [change for one in found for change in _worded(*one)]
    # A grid's values are part of its candidates' names, so the name would say everything twice.
    telling = [change for change in changes if change[0][2:] != ("name",)] or changes
    telling = telling or [((section,), "is in another order")]
    lines = list(
        dict.fromkeys(f"{document.spell(key)} {how} ({document.place(key)})" for key, how in telling)
    )
    hidden = len(lines) - MAX_CHANGES_SHOWN
    return lines[:MAX_CHANGES_SHOWN] + ([f"and {hidden:,} more in {section}"] if hidden > 0 else [])


def _is_kind(key: Key) -> bool:
    return key == ("data", "source") or (key[0] == "candidates" and key[2:] == ("model",))


def _worded(key: Key, was: Any, now: Any) -> Iterator[tuple[Key, str]]:
    if key[0] == "side_inputs":
        yield ("candidates",), f"read {_shown(was)} beside the features, and now {_shown(now)}"
    elif key == ("candidates",):
        before, after = ([candidate["name"] for candidate in side] for side in (was, now))
        yield from ((key, f"has lost {name!r}") for name in before if name not in after)
        yield from ((key, f"has gained {name!r}") for name in after if name not in before)
    elif key[0] in ("columns", "stress") and len(key) == 2:
        yield key, "is new" if was is None else "was removed"
    else:
        yield key, f"was {_shown(was)} and is now {_shown(now)}"


def _shown(value: Any) -> str:
    if value is None:
        return "not set"
    text = json.dumps(_plain(value), ensure_ascii=False)
    return text if len(text) <= 80 else text[:79] + "…"


def _plain(value: Any) -> Any:
    """The value with whole floats as integers, since the schema makes 30.0 of a user's 30."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and repr(value).endswith(".0") else value
