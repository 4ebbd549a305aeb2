"""This machine's own ledger, its copies of shared ones, and its memory of rows that guided a choice."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import platformdirs
from pydantic import ValidationError

from deliverycli.errors import LedgerError, UsageError
from deliverycli.ledger.book import Book
from deliverycli.ledger.entries import Entry
from deliverycli.ledger.folder import Folder, as_ledger_error
from deliverycli.ledger.git import GitBranch, redacted
from deliverycli.ledger.sketches import Use
from deliverycli.ledger.storage import Storage
from deliverycli.store.hashing import sha256
from deliverycli.store.study import Study

HOME_VARIABLE = "DELIVERYCLI_HOME"
LOCAL = "local"


class Home:
    def __init__(self) -> None:
        named = os.environ.get(HOME_VARIABLE)
        self.path = (
            Path(named).expanduser().absolute() if named else platformdirs.user_state_path("deliverycli")
        )
        self._local = Folder(self.path / "ledger", f"{LOCAL}, in {self.path / 'ledger'}")
        self._uses = Folder(self.path / "uses")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One command at a time decides here, whichever ledgers they name."""
        from filelock import FileLock

        lock = FileLock(self.path / ".lock")
        with as_ledger_error("use the local ledger in", self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def book(self, study: Study) -> Book:
        """The ledger that the protocol names."""
        declared = study.protocol.ledger
        storage: Storage
        if declared.git:
            storage = GitBranch(declared.git, study.base, self.path / "git")
        elif declared.folder:
            storage = Folder((study.base / Path(declared.folder).expanduser()).resolve())
        else:
            return Book(self._local)
        copy = Folder(self.path / "copies" / sha256(os.fsencode(storage.address))[:16])
        return Book(storage, copy, study.command("ledger create"))

    def read(self, study: Study, book: Book) -> list[Entry]:
        """Reading a shared ledger updates this machine's copy; the local one may be read-only."""
        with self.locked() if is_shared(study) else nullcontext():
            return book.read()

    def entries_beside(self, book: Book | None = None) -> list[Entry]:
        """What this machine knows from every ledger but `book`."""
        copies = Folder(self.path / "copies")
        folders = [
            self._local,
            *(Folder(copies.path / name) for name in sorted(copies.names()) if name.isalnum()),
        ]
        others = (folder for folder in folders if not (book and book.is_kept_in(folder)))
        return [entry for folder in others for entry in Book(folder).read()]

    def record_use(self, use: Use) -> None:
        """Notes that these rows guided a choice. The first note of the same rows stands."""
        name = f"{use.sketch.digest}.json"
        if name not in self._uses.names():
            self._uses.offer(name, use.to_json())

    def uses(self) -> list[Use]:
        """Oldest first."""
        names = sorted(name for name in self._uses.names() if name.endswith(".json") and name[0] != ".")
        uses = [self._parsed_use(*pair) for pair in zip(names, self._uses.load(names), strict=True)]
        return sorted(uses, key=lambda use: use.date)

    def _parsed_use(self, name: str, content: bytes) -> Use:
        try:
            return Use.model_validate_json(content)
        except ValidationError:
            raise LedgerError(
                f"{self._uses.path / name} cannot be read.",
                "If a newer release wrote it, upgrade deliverycli; else put it back from a backup.",
            ) from None


def is_shared(study: Study) -> bool:
    return bool(study.protocol.ledger.git or study.protocol.ledger.folder)


def declared_label(study: Study) -> str:
    """The ledger as the protocol names it, which is the same on every machine."""
    declared = study.protocol.ledger
    if declared.git:
        return f"git {redacted(declared.git)}"
    return f"folder {declared.folder}" if declared.folder else LOCAL


def refuse_passing_ledger(study: Study) -> None:
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    if in_ci and not is_shared(study) and not os.environ.get(HOME_VARIABLE):
        raise UsageError(
            "CI is set and the ledger is local: a ledger that dies with the job protects nothing.",
            f"Add `ledger: {{git: origin}}` to {study.path} and run `{study.command('ledger create')}` once, "
            f"or set {HOME_VARIABLE} to a folder that outlives the job.",
        )
