"""A ledger in a folder, where a hard link to the next number is the lock."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from deliverycli.errors import LedgerError
from deliverycli.ledger.entries import MAX_BYTES
from deliverycli.store.disk import SCRATCH_PREFIX, sync_folder, write_synced


@contextmanager
def as_ledger_error(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LedgerError(
            f"cannot {action} {path}: {error.strerror or error}.",
            "Check that it is mounted and open to you, has room and allows hard links; then run again. "
            "DELIVERYCLI_HOME moves the local ledger.",
        ) from None


def expanded(path: str) -> Path:
    """The path with a leading `~` replaced by the home folder."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise LedgerError(
            f"the ledger's path {path} starts in a home folder that this machine does not know.",
            "Write the path in full.",
        ) from None


def _link_unless_taken(scratch: Path, path: Path) -> None:
    try:
        os.link(scratch, path)
    except (FileExistsError, FileNotFoundError):  # a rival that won also sweeps our scratch file away
        if not path.exists():
            raise


def _make_folder(path: Path) -> None:
    """Creates a folder that is open to those who may use its parent, whatever the umask."""
    try:
        path.mkdir(parents=True)
    except FileExistsError:
        return
    parent = path.parent.stat()
    if path.stat().st_gid != parent.st_gid:
        with suppress(OSError):  # only a member can give it to the parent's group
            shutil.chown(path, group=parent.st_gid)
    rights = stat.S_IMODE(parent.st_mode)
    if path.stat().st_gid != parent.st_gid:
        rights = rights & ~stat.S_IRWXG | (rights & stat.S_IRWXO) << 3
    _grant(path, rights)


def _share_with_readers(file: Path) -> None:
    """Lets all who can read the folder read the file, as they need not be in its group."""
    folder = file.parent.stat().st_mode
    if folder & (stat.S_IRGRP | stat.S_IROTH):
        others_only_pass = folder & stat.S_IXOTH and not folder & stat.S_IROTH
        _grant(file, stat.S_IRGRP if others_only_pass else stat.S_IRGRP | stat.S_IROTH)


def _grant(path: Path, rights: int) -> None:
    with suppress(OSError):  # some shares set all rights themselves
        path.chmod(stat.S_IMODE(path.stat().st_mode) | rights)


class Folder:
    def __init__(self, path: Path, label: str | None = None) -> None:
        self.path = path
        self.address = str(path)
        self.label = label or f"folder {path}"

    def names(self) -> list[str]:
        with as_ledger_error("read the ledger in", self.path), suppress(FileNotFoundError):
            return [file.name for file in self.path.iterdir()]
        return []

    def load(self, names: list[str]) -> list[bytes]:
        with as_ledger_error("read the ledger in", self.path):
            return [self._read(name) for name in names]

    def offer(self, name: str, content: bytes) -> None:
        scratch = self.path / f"{SCRATCH_PREFIX}{name}-{secrets.token_hex(6)}"
        with as_ledger_error("write to the ledger in", self.path):
            _make_folder(self.path)
            try:
                write_synced(scratch, content)
                _share_with_readers(scratch)
                # Unlike a rename, a link never replaces; and unlike a new file, it appears whole.
                _link_unless_taken(scratch, self.path / name)
                sync_folder(self.path)
            finally:
                scratch.unlink(missing_ok=True)
        # Whoever else was writing this entry has lost, or was killed.
        for leftover in self.path.glob(f"{SCRATCH_PREFIX}{name}-*"):
            with suppress(OSError):
                leftover.unlink()

    def _read(self, name: str) -> bytes:
        path = self.path / name
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_BYTES) + 1)
