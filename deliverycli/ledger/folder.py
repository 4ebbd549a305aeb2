"""A ledger in a folder, where taking the next number's name is the lock.

An entry is a hard link, or where the file system has none, a folder that holds it. Each appears whole, and
neither can replace the other or its like.
"""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from deliverycli.errors import LedgerError
from deliverycli.ledger.entries import MAX_BYTES
from deliverycli.store.disk import SCRATCH_PREFIX, remove, rename, sync_folder, write_synced

_IN_FOLDER = "entry.json"
# How FAT, exFAT and many network shares refuse a hard link.
_NO_LINKS = {errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


@contextmanager
def as_ledger_error(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LedgerError(
            f"cannot {action} {path}: {error.strerror or error}.",
            "Check that it is mounted and open to you, and has room; then run again. "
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


def _place_unless_taken(scratch: Path, path: Path) -> None:
    try:
        try:
            os.link(scratch, path)
        except OSError as error:
            if error.errno not in _NO_LINKS or path.exists():
                raise
            _place_in_folder(scratch, path)
    except OSError:  # a rival that won also sweeps our scratch files away
        if not path.exists():
            raise


def _place_in_folder(scratch: Path, path: Path) -> None:
    _make_folder(folder := scratch.with_name(f"{scratch.name}-folder"))
    try:
        rename(scratch, folder / _IN_FOLDER)
        sync_folder(folder)
        folder.rename(path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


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
                _place_unless_taken(scratch, self.path / name)
                sync_folder(self.path)
            finally:
                scratch.unlink(missing_ok=True)
        # Whoever else was writing this entry has lost, or was killed.
        for leftover in self.path.glob(f"{SCRATCH_PREFIX}{name}-*"):
            with suppress(OSError):
                remove(leftover)

    def _read(self, name: str) -> bytes:
        if (path := self.path / name).is_dir():
            path /= _IN_FOLDER
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_BYTES) + 1)
