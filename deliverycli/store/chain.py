"""Whether each step of a study is done, missing, stale or altered, and why."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from deliverycli.records import Record
from deliverycli.store.manifest import (
    MANIFEST,
    RESULT,
    Damaged,
    Manifest,
    is_unchanged,
    read_manifest,
    read_verified,
)
from deliverycli.store.steps import STUDY_STEPS, Step

RESTORE = "Restore the study's files from a backup or from version control."

State = Literal["done", "missing", "stale", "altered"]
R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Link:
    """One step's state, with the reasons if it is stale or altered."""

    step: Step
    state: State
    reasons: tuple[str, ...] = ()
    manifest: Manifest | None = None

    @property
    def digest(self) -> str | None:
        return self.manifest.digest if self.manifest else None


class Chain:
    """The step folders under one root. Each is examined once, until `forget` is called."""

    def __init__(self, root: Path, outside_changes: Callable[[Manifest], list[str]] = lambda _: []) -> None:
        """`outside_changes` says how the protocol and the source files differ from a manifest."""
        self.root = root
        self._outside_changes = outside_changes
        self._alone: dict[Step, Link] = {}

    def link(self, step: Step) -> Link:
        """The step's state, given its whole ancestry."""
        link = self.alone(step)
        if link.state != "done" or link.manifest is None:
            return link
        if step == Step.REPORT:
            current = link.manifest.parents == self.parents_for(step)
            return link if current else Link(step, "stale", ("the study has moved on",), link.manifest)
        for earlier in step.needs:
            if (state := self.alone(earlier).state) != "done":
                return Link(step, "stale", (f"it rests on {earlier}, which is {state}",), link.manifest)
        for child in (*step.needs, step):
            for parent, digest in self.manifest(child).parents.items():
                if parent not in child.needs or self.manifest(parent).digest != digest:
                    return Link(step, "stale", (f"{parent} was run again after {child}",), link.manifest)
        return link

    def alone(self, step: Step) -> Link:
        """The step's state by its own files, sections and sources, whatever became of its ancestors."""
        if step not in self._alone:
            self._alone[step] = self._examine(step)
        return self._alone[step]

    def as_stored(self) -> "Chain":
        """The same folders, judged without the protocol and the source files. Nothing is hashed again."""
        plain = Chain(self.root)
        for step, link in self._alone.items():
            plain._alone[step] = Link(step, "done", (), link.manifest) if link.state == "stale" else link
        return plain

    def parents_for(self, step: Step) -> dict[Step, str]:
        """The digests of the manifests that the step would read now."""
        done = (parent for parent in STUDY_STEPS if self.link(parent).state == "done")
        return {
            parent: self.manifest(parent).digest for parent in (done if step == Step.REPORT else step.reads)
        }

    def manifest(self, step: Step) -> Manifest:
        manifest = self.alone(step).manifest
        if manifest is None:
            raise Damaged(f"{self.root / step / MANIFEST} is missing or has changed")
        return manifest

    def read(self, step: Step, name: str) -> bytes:
        return read_verified(self.root / step, self.manifest(step), name)

    def result(self, step: Step, record: type[R]) -> R:
        return record.model_validate_json(self.read(step, RESULT))

    def published(self, manifest: Manifest) -> None:
        """Notes a step that was just written, which needs no second hashing."""
        self._alone[manifest.step] = Link(manifest.step, "done", (), manifest)

    def doubt(self, step: Step) -> None:
        """Drops what is known of a step, whose sources have been looked at again."""
        self._alone.pop(step, None)

    def forget(self) -> None:
        """Drops what is known of each step that another process may have changed since."""
        for step, link in list(self._alone.items()):
            try:
                unchanged = link.state == "done" and read_manifest(self.root / step) == link.manifest
            except Damaged:
                unchanged = False
            if not unchanged:
                del self._alone[step]

    def _examine(self, step: Step) -> Link:
        folder = self.root / step
        if not folder.exists():
            return Link(step, "missing")
        try:
            manifest = read_manifest(folder)
        except Damaged as damage:
            return Link(step, "altered", (str(damage),))
        if manifest.step != step:
            return Link(step, "altered", (f"{folder} holds the files of {manifest.step}",))
        if damages := tuple(_damages(folder, manifest)):
            return Link(step, "altered", damages, manifest)
        changes = tuple(self._outside_changes(manifest))
        return Link(step, "stale" if changes else "done", changes, manifest)


def _damages(folder: Path, manifest: Manifest) -> Iterator[str]:
    for name, digest in manifest.files.items():
        if not (folder / name).is_file():
            yield f"{folder / name} is missing"
        elif not is_unchanged(folder / name, digest):
            yield f"{folder / name} has changed"
