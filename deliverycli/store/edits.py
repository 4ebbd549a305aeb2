"""What was edited between two runs of a study, in the protocol and in the files that it names."""

from collections.abc import Iterator
from typing import Any

from deliverycli.protocol.yaml import Document
from deliverycli.store.changes import describe_changes
from deliverycli.store.manifest import value_sha256
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import listing

_NOWHERE = Document("")


def sections_with_sources(study: Study) -> dict[str, Any]:
    """The protocol's sections, and under `sources` the digests of what the data and select steps read."""
    sources = study.chain.manifest(Step.DATA).sources | study.chain.manifest(Step.SELECT).sources
    written = {name: values for name, values in study.sections.items() if name != "side_inputs"}
    return written | {"sources": sources}


def edits(was: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    """A line for each difference between two results of `sections_with_sources`."""
    for name in was | now:
        if name == "candidates":
            yield from _of_candidates(*({one["name"]: one for one in side[name]} for side in (was, now)))
        elif name == "sources":
            yield from (
                f"{file} changed" for file, then in was[name].items() if now[name].get(file, then) != then
            )
        else:
            yield from _described(name, was.get(name), now.get(name))


def _of_candidates(was: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    """By name, since one that is added moves all those below it."""
    for word, names, others in (("added", now, was), ("removed", was, now)):
        if found := [name for name in names if name not in others]:
            yield f"{word} {listing(found)}"
    both = [name for name in was if name in now]
    for name in both:
        yield from _described(f"candidates.{name}", was[name], now[name])
    if both != [name for name in now if name in was]:
        yield "the candidates are in another order"


def _described(section: str, was: Any, now: Any) -> list[str]:
    if value_sha256(was) == value_sha256(now):
        return []
    # A line's number would point into a file that has changed since.
    place = f" ({_NOWHERE.place(())})"
    return [line.removesuffix(place) for line in describe_changes(section, was, now, _NOWHERE)]
