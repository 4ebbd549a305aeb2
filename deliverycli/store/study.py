"""A protocol together with its folder under `runs/`: the only way that steps read and write."""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from deliverycli.errors import ChainError, UsageError
from deliverycli.files.location import Frame, Location, Query, files_at, paths_of
from deliverycli.progress import Progress
from deliverycli.protocol.load import load_with_document
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import FRAME, QUERY, Simulation
from deliverycli.protocol.yaml import Document
from deliverycli.shell import command_line
from deliverycli.store.archive import SCORED, keep_scored_chain, kept_chains
from deliverycli.store.chain import Chain, Link, R
from deliverycli.store.changes import describe_changes, resolved_sections
from deliverycli.store.defaults import defaults_of, with_recorded_defaults
from deliverycli.store.disk import replacing_file, replacing_folder, sweep, write_synced
from deliverycli.store.manifest import (
    MANIFEST,
    RESULT,
    Damaged,
    Manifest,
    UsedSection,
    is_unchanged,
    rows_sha256,
    value_sha256,
)
from deliverycli.store.steps import OPTIONAL_SECTIONS, Step

if TYPE_CHECKING:
    from deliverycli.store.publishing import Output

DEFAULT_RUNS = Path("runs")

T = TypeVar("T")


def usable_cores() -> int:
    # A container or a batch job may be confined to some of the machine's cores; only Linux tells.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class Study:
    """A protocol, the chain of steps in its folder, and the means to read and publish them."""

    path: Path
    protocol: Protocol
    document: Document
    runs: Path
    jobs: int
    progress: Progress
    key: Path | None = None  # a custodian's private one
    older_sections: dict[str, UsedSection] = field(default_factory=dict)  # which keep an earlier default
    frame: Frame | None = None  # the rows, if a caller holds them
    _lock_held: bool = False
    _memory: dict[Hashable, tuple[str, Any]] = field(default_factory=dict)
    _kept: dict[Path, Chain] = field(default_factory=dict)

    @classmethod
    def open(
        cls,
        path: Path,
        runs: Path = DEFAULT_RUNS,
        jobs: int | None = None,
        progress: Progress | None = None,
        loaded: tuple[Protocol, Document] | None = None,
    ) -> Self:
        """The study of the protocol at `path`, or of a `loaded` one that counts as lying there."""
        if jobs is not None and jobs < 1:
            raise UsageError(f"jobs must be 1 or more, and is {jobs}.", "Leave it out to use all cores.")
        protocol, document = loaded or load_with_document(path)
        protocol, older = with_recorded_defaults(protocol, runs / protocol.name)
        return cls(
            path, protocol, document, runs, jobs or usable_cores(), progress or Progress(), None, older
        )

    def moved_to(self, runs: Path) -> "Study":
        """The same protocol with another folder of runs."""
        return replace(self, runs=runs, _lock_held=False, _memory={}, _kept={})

    @property
    def base(self) -> Path:
        """The folder that the protocol's paths start from."""
        return self.path.parent

    @property
    def folder(self) -> Path:
        return self.runs / self.protocol.name

    @cached_property
    def sections(self) -> dict[str, Any]:
        """The protocol's sections as plain values, which is how manifests and claims know them."""
        return resolved_sections(self.protocol) | {
            name: used.values for name, used in self.older_sections.items()
        }

    @cached_property
    def queries(self) -> dict[str, Query]:
        """The protocol's queries, by their keys."""
        data = self.protocol.data
        sections = {QUERY: data} | {f"stress.{name}.query": one for name, one in self.protocol.stress.items()}
        return {
            key: Query(
                getattr(one, "database", None) or getattr(data, "database", None) or "", text, self.base, True
            )
            for key, one in sections.items()
            if (text := getattr(one, "query", None))
        }

    @cached_property
    def _held(self) -> dict[str, str]:
        """The digests of those sources without files whose rows this command has seen."""
        return {FRAME: rows_sha256(self.frame)} if self.frame else {}

    def locate(self, source: str) -> Location:
        """Where the rows of a source are, given its path in the protocol or its query's key."""
        if source != FRAME:
            return self.queries.get(source) or self.base / source
        if self.frame is None:
            raise UsageError(
                "the study's rows are a data frame, and none was given.",
                "Pass it, as in deliverycli.run(protocol, data=frame), or name a file under data.path.",
            )
        return self.frame

    def paths_of(self, source: str) -> list[Path]:
        return paths_of(self.queries.get(source) or self.base / source)

    def has_source(self, source: str) -> bool:
        """Whether a source can be compared with its digest, without asking a database."""
        return source in self._held or bool(files_at(self.base / source))

    def query_again(self, step: Step) -> None:
        """Runs the queries of a step that is done, which is stale from then on if their rows have changed."""
        if not self.queries or not self.is_done(step):
            return
        for source, digest in self.chain.manifest(step).sources.items():
            if (query := self.queries.get(source)) and source not in self._held:
                with self.progress.task("Running the query"):
                    self._held[source] = rows_sha256(query)
                if self._held[source] == digest:
                    query.release()
                else:
                    self.chain.doubt(step)

    @cached_property
    def chain(self) -> Chain:
        return Chain(self.folder, self._outside_changes)

    @property
    def kept(self) -> list[Chain]:
        """The chains of models that were scored and then replaced, oldest first. Each is examined once."""
        return [self._kept.setdefault(chain.root, chain) for chain in kept_chains(self.folder)]

    def command(self, name: str, *options: str) -> str:
        """The command to type, ready to paste. `name` may be a step."""
        if name == Step.DATA:
            name = "simulate" if isinstance(self.protocol.data, Simulation) else "split"
        runs = () if self.runs == DEFAULT_RUNS else ("--runs", str(self.runs))
        return command_line(["deliverycli", *name.split(), str(self.path), *runs, *options])

    @property
    def steps(self) -> list[Step]:
        """The steps that apply: stress only if it is declared or was altered, and refit once there is one."""
        stressed = self.protocol.stress or self.chain.alone(Step.STRESS).state == "altered"
        counts = {Step.STRESS: stressed, Step.REFIT: (self.folder / Step.REFIT).exists()}
        return [step for step in Step if counts.get(step, True)]

    @property
    def has_custodian(self) -> bool:
        return not isinstance(self.protocol.data, Simulation) and self.protocol.data.seal is not None

    def is_done(self, step: Step) -> bool:
        return self.chain.link(step).state == "done"

    def require(self, step: Step) -> None:
        """Raises `ChainError` unless the step is done."""
        if (link := self.chain.link(step)).state != "done":
            raise self.chain_error(link)

    def chain_error(self, link: Link) -> ChainError:
        step = link.step
        refresh = self.command("run" if step in Step.TEST.needs else step)
        at_once = f"\nOr run all the steps up to freeze: {refresh}" if step in Step.TEST.needs else ""
        problem, hint = {
            "missing": ("has not been run", f"Run it with: {self.command(step)}{at_once}"),
            "stale": (
                "is stale",
                f"Put back what changed, or bring it up to date with: {refresh}",
            ),
            "altered": ("was altered", f"Restore its files, or write them again with: {self.command(step)}"),
        }[link.state]
        return ChainError("\n  ".join([f"the {step} step {problem}.", *link.reasons]), hint)

    def read(self, step: Step, name: str) -> bytes:
        """The verified bytes of a file that a step wrote."""
        try:
            return self.chain.read(step, name)
        except Damaged as damage:
            raise self.chain_error(Link(step, "altered", (str(damage),))) from None

    def parsed(self, step: Step, name: str, parse: Callable[[bytes], T]) -> T:
        """A verified file, parsed once for all the steps of a `run`. Callers must not change the value."""
        digest = self.chain.manifest(step).files.get(name, "")
        if self._memory.get((step, name), (None,))[0] != digest:
            self._memory[step, name] = digest, parse(self.read(step, name))
        value: T = self._memory[step, name][1]
        return value

    def result(self, step: Step, record: type[R]) -> R:
        return self.parsed(step, RESULT, record.model_validate_json)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes this the only command that writes to the study. The system frees the lock if it is killed."""
        if self._lock_held:
            yield
            return
        from filelock import FileLock, Timeout

        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            self.progress.notice(f"Waiting for another command that is working in {self.folder}.")
            lock.acquire()
        self._lock_held = True
        try:
            self._prepare_folder()
            yield
        finally:
            self._lock_held = False
            lock.release()

    @contextmanager
    def publish(self, step: Step) -> Iterator["Output"]:
        """Gives an `Output`, whose files appear together with their manifest if the block ends well."""
        from concurrent.futures import ThreadPoolExecutor

        from deliverycli.store.publishing import Output

        with self.locked():
            with replacing_folder(self.folder / step) as folder, ThreadPoolExecutor(2) as background:
                output = Output(folder, self.locate, background)
                yield output
                files, sources = output.finish()
                manifest = Manifest(
                    step=step,
                    files=files,
                    parents=self.chain.parents_for(step),
                    sources=sources,
                    sections={name: self._used(name) for name in step.sections if name in self.sections},
                    versions=output.versions,
                ).with_digest()
                write_synced(folder / MANIFEST, manifest.to_json())
                keep_scored_chain(self.chain, manifest)
            self.chain.published(manifest)
            for source in sources.keys() & self.queries.keys():
                self._held[source] = sources[source]
                self.queries[source].release()

    def _used(self, section: str) -> UsedSection:
        values = self.sections[section]
        return self.older_sections.get(section) or UsedSection(
            sha256=value_sha256(values), values=values, defaults=defaults_of(self.protocol, section)
        )

    def _prepare_folder(self) -> None:
        self.chain.forget()
        sweep(self.folder)
        sweep(self.folder / SCORED)
        # Git must not change line ends in hashed files.
        if not (self.runs / ".gitattributes").exists():
            with replacing_file(self.runs / ".gitattributes") as file:
                file.write(b"* -text\n")

    def _outside_changes(self, manifest: Manifest) -> list[str]:
        """How the protocol and the source files differ from those that a manifest records."""
        changes = []
        for name, used in manifest.sections.items():
            if used.sha256 != value_sha256(now := self.sections.get(name)):
                changes += describe_changes(name, used.values, now, self.document)
        for name in OPTIONAL_SECTIONS:
            if name in manifest.step.sections and name in self.sections and name not in manifest.sections:
                changes += describe_changes(name, None, self.sections[name], self.document)
        # A source that is absent has not changed: a reviewer may hold the study without it.
        return changes or [
            f"the rows of {source} have changed"
            if source in self._held
            else f"{self.base / source} has changed"
            for source, digest in manifest.sources.items()
            if self.has_source(source) and not self._is_unchanged(source, digest)
        ]

    def _is_unchanged(self, source: str, digest: str) -> bool:
        if (path := self.base / source).is_file():
            return is_unchanged(path, digest)
        return (self._held.get(source) or rows_sha256(path)) == digest
