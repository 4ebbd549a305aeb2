"""`history`: list a study's development runs, compare two, or put one's protocol back."""

import difflib
import shutil
from itertools import count
from pathlib import Path

from deliverycli.errors import ChainError, ProtocolError, UsageError
from deliverycli.models.runs import (
    HISTORY,
    Gain,
    ListedRun,
    Run,
    gain_between,
    listed_runs,
    read_runs,
    read_sections,
    run_file,
    run_numbers,
)
from deliverycli.protocol.load import load_protocol
from deliverycli.protocol.schema import Protocol
from deliverycli.records import Record, if_set
from deliverycli.shell import command_line
from deliverycli.store.disk import replacing_file
from deliverycli.store.edits import edits
from deliverycli.store.manifest import is_unchanged
from deliverycli.store.study import DEFAULT_RUNS
from deliverycli.wording import redacted


class Difference(Record):
    """From one run to another."""

    changes: tuple[str, ...]
    lines: tuple[str, ...]  # of a unified diff of their protocols
    gain: Gain | None  # of the second; None if they were not compared


class Restoring(Record):
    number: int
    file: str
    backup: str | None  # of the file as it was, unless it was missing or the same
    changed_since: tuple[str, ...]  # files that the run read, of which no copy is kept
    next: str


class Listing(Record):
    runs: tuple[ListedRun, ...]  # all, or those that were asked about
    unreadable: tuple[int, ...] = ()
    diff: Difference | None = if_set()
    restored: Restoring | None = if_set()


class History:
    """The runs of the protocol at `path`, which may since have been broken or deleted."""

    def __init__(self, path: Path, runs: Path) -> None:
        self._path, self._runs_folder = path, runs
        self._protocol: Protocol | None = None
        try:
            self._protocol = load_protocol(path)
            self._folder = runs / self._protocol.name
        except ProtocolError:
            studies = (folder.parent for folder in runs.glob(f"*/{HISTORY}"))
            own = [study for study in studies if [run.file for run in read_runs(study)[-1:]] == [path.name]]
            if len(own) != 1:
                raise
            self._folder = own[0]
        self._runs = read_runs(self._folder)
        self._listed = {run.number: run for run in listed_runs(self._runs)}

    def command(self, name: str, *options: str) -> str:
        runs = () if self._runs_folder == DEFAULT_RUNS else ("--runs", str(self._runs_folder))
        return command_line(["deliverycli", name, str(self._path), *runs, *options])

    def listing(self) -> Listing:
        unreadable = (number for number in run_numbers(self._folder) if number not in self._listed)
        return Listing(runs=tuple(self._listed.values()), unreadable=tuple(unreadable))

    def diff(self, first: int, second: int) -> Listing:
        gain = gain_between(self._runs, self._run(second), self._run(first))
        was, now = (read_sections(self._folder, number) for number in (first, second))
        old, new = ((self._text(run) or b"").decode(errors="replace").splitlines() for run in (first, second))
        lines = difflib.unified_diff(old, new, f"run {first}", f"run {second}", n=1, lineterm="")
        difference = Difference(
            changes=tuple(edits(was, now)) if was and now else (),
            lines=tuple(lines) if old and new else (),
            gain=gain,
        )
        return Listing(runs=(self._listed[first], self._listed[second]), diff=difference)

    def restore(self, number: int) -> Listing:
        """Writes a run's protocol over the present one, which is first copied to a new file beside it."""
        self._run(number)
        if not (text := self._text(number)):
            raise ChainError(
                f"{run_file(self._folder, number, 'yaml')}, the protocol of run {number}, is missing.",
                f"See what to put back with: {self.command('history')}",
            )
        # The history holds no credentials, so the ledger's are taken from the present file.
        if self._protocol and (address := self._protocol.ledger.git):
            text = text.replace(redacted(address).encode(), address.encode())
        present, backup = self._path.read_bytes() if self._path.exists() else None, None
        if present != text:
            backup = None if present is None else self._back_up(present)
            with replacing_file(self._path.resolve()) as file:
                file.write(text)
            if backup:
                shutil.copymode(backup, self._path)
        sources = (read_sections(self._folder, number) or {}).get("sources", {})
        files = {self._path.parent / name: digest for name, digest in sources.items()}
        restored = Restoring(
            number=number,
            file=str(self._path),
            backup=str(backup) if backup else None,
            changed_since=tuple(
                str(f) for f, digest in files.items() if f.is_file() and not is_unchanged(f, digest)
            ),
            next=self.command("run"),
        )
        return Listing(runs=(self._listed[number],), restored=restored)

    def _back_up(self, present: bytes) -> Path:
        names = (self._path.with_name(f"{self._path.name}.{number}.bak") for number in count(1))
        backup = next(name for name in names if not name.exists())
        with replacing_file(backup) as file:
            file.write(present)
        shutil.copymode(self._path, backup)
        return backup

    def _run(self, number: int) -> Run:
        if run := next((run for run in self._runs if run.number == number), None):
            return run
        if not self._runs:
            raise UsageError(f"{self._folder} has no runs yet.", f"Make one with: {self.command('run')}")
        raise UsageError(
            f"there is no run {number}; the latest is {self._runs[-1].number}.",
            f"List them with: {self.command('history')}",
        )

    def _text(self, number: int) -> bytes | None:
        file = run_file(self._folder, number, "yaml")
        return file.read_bytes() if file.is_file() else None
