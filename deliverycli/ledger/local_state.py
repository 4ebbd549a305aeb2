"""This machine's own ledger, its copies of shared ones, and its notes of looks and of models tried."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TypeVar

import platformdirs
from pydantic import ValidationError

from deliverycli.errors import LedgerError, UsageError
from deliverycli.format_1.records import Format1Look
from deliverycli.ledger.entries import Entry
from deliverycli.ledger.folder import Folder, as_ledger_error, expanded
from deliverycli.ledger.git import GitBranch
from deliverycli.ledger.log import Log, Storage
from deliverycli.ledger.records import Look
from deliverycli.records import Record
from deliverycli.store.disk import replacing_file
from deliverycli.store.manifest import sha256
from deliverycli.store.study import Study
from deliverycli.wording import redacted

HOME_VARIABLE = "DELIVERYCLI_HOME"
LOCAL = "local"

# Most services set CI. These do not: Azure Pipelines, Jenkins, TeamCity, Bamboo, AWS CodeBuild and GoCD.
_CI_VARIABLES = (
    "CI",
    "TF_BUILD",
    "JENKINS_URL",
    "TEAMCITY_VERSION",
    "bamboo_buildKey",
    "CODEBUILD_BUILD_ID",
    "GO_PIPELINE_NAME",
)

R = TypeVar("R", bound=Record)


class LocalState:
    """This machine's folder of ledgers and notes."""

    def __init__(self) -> None:
        named = os.environ.get(HOME_VARIABLE)
        self.path = expanded(named).absolute() if named else platformdirs.user_state_path("deliverycli")
        self._local = Folder(self.path / "ledger", f"{LOCAL}, in {self.path / 'ledger'}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the machine's lock, so that one command at a time decides, whichever ledger it names."""
        from filelock import FileLock

        lock = FileLock(self.path / ".lock")
        with as_ledger_error("use the local ledger in", self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def log(self, study: Study) -> Log:
        """The ledger that the protocol names."""
        declared = study.protocol.ledger
        storage: Storage
        if declared.git:
            storage = GitBranch(declared.git, study.base, self.path / "git")
        elif folder := shared_folder(study):
            storage = Folder(folder)
        else:
            return Log(self._local)
        return Log(storage, Folder(self._folder_for("copies", storage)), study.command("ledger create"))

    def read(self, study: Study, log: Log) -> list[Entry]:
        """A ledger's entries. Only a shared one takes the lock, since reading updates its copy here."""
        with self.locked() if is_shared(study) else nullcontext():
            return log.read()

    def known(self, study: Study, must_reach: bool = False) -> tuple[list[Entry], list[Entry]]:
        """The entries of the protocol's ledger, and those that this machine has from other ledgers.

        Unless it `must_reach` a shared ledger, this machine's copy stands in for one that cannot be read.
        """
        try:
            log = self.log(study)
            return self.read(study, log), self.entries_beside(log)
        except LedgerError as failure:
            if must_reach or not is_shared(study):
                raise
            study.progress.notice(f"Going by this machine's copy of the ledger, since {_cause(failure)}")
            return [], self.entries_beside()

    def share(self, study: Study, looks: Iterable[Look]) -> None:
        """Appends looks to the protocol's shared ledger, with any that earlier commands could not append.

        Where the ledger cannot be written, they wait in an outbox and the command goes on.
        """
        try:
            log = self.log(study)
            outbox = self._folder_for("outbox", log.storage)
            with self.locked(), as_ledger_error("write to", outbox):
                for look in looks:
                    if not (outbox / f"{look.key}.sent").exists():
                        write_note(outbox, look.key, look)
                for look in sorted(read_notes(outbox, Look), key=lambda look: look.date):
                    log.append(partial(_unless_present, look))
                    (outbox / f"{look.key}.sent").touch()
                    (outbox / f"{look.key}.json").unlink(missing_ok=True)
        except LedgerError as failure:
            study.progress.notice(
                f"The note of which rows were seen waits on this machine, since {_cause(failure)}"
            )

    def entries_beside(self, log: Log | None = None) -> list[Entry]:
        """What this machine knows from every ledger but `log`."""
        copies = Folder(self.path / "copies")
        folders = [
            self._local,
            *(Folder(copies.path / name) for name in sorted(copies.names()) if name.isalnum()),
        ]
        others = (folder for folder in folders if not (log and log.is_kept_in(folder)))
        return [entry for folder in others for entry in Log(folder).read()]

    def format_1_looks(self) -> list[Format1Look]:
        return read_notes(self.path / "uses", Format1Look)

    def _folder_for(self, purpose: str, storage: Storage) -> Path:
        return self.path / purpose / sha256(os.fsencode(storage.address))[:16]


def _unless_present(look: Look, entries: list[Entry]) -> Look | None:
    return None if any(isinstance(e.body, Look) and e.body.key == look.key for e in entries) else look


def _cause(failure: LedgerError) -> str:
    return failure.message.splitlines()[0]


def write_note(folder: Path, name: str, note: Record) -> None:
    """Writes a note, unless one of that name exists."""
    if not (path := folder / f"{name}.json").exists():
        with as_ledger_error("write to", folder):
            folder.mkdir(parents=True, exist_ok=True)
            with replacing_file(path) as file:
                file.write(note.to_json())


def read_notes(folder: Path, record: type[R]) -> list[R]:
    storage = Folder(folder)
    names = sorted(name for name in storage.names() if name.endswith(".json") and name[0] != ".")
    notes = []
    for name, content in zip(names, storage.load(names), strict=True):
        try:
            notes.append(record.model_validate_json(content))
        except ValidationError:
            raise LedgerError(
                f"{folder / name} cannot be read.",
                "If a newer release wrote it, upgrade deliverycli; else put it back from a backup.",
            ) from None
    return notes


def is_shared(study: Study) -> bool:
    return bool(study.protocol.ledger.git or study.protocol.ledger.folder)


def shared_folder(study: Study) -> Path | None:
    declared = study.protocol.ledger.folder
    return (study.base / expanded(declared)).resolve() if declared else None


def declared_label(study: Study) -> str:
    """The ledger as the protocol names it, which is the same on every machine."""
    declared = study.protocol.ledger
    if declared.git:
        return f"git {redacted(declared.git)}"
    return f"folder {declared.folder}" if declared.folder else LOCAL


def refuse_throwaway_ledger(study: Study) -> None:
    signs = [name for name in _CI_VARIABLES if os.environ.get(name, "").lower() not in ("", "0", "false")]
    if signs and not is_shared(study) and not os.environ.get(HOME_VARIABLE):
        raise UsageError(
            f"{signs[0]} is set and the ledger is local: a ledger that dies with the job protects nothing.",
            f"Add `ledger: {{git: origin}}` to {study.path} and run `{study.command('ledger create')}` once, "
            f"or set {HOME_VARIABLE} to a folder that outlives the job.",
        )
