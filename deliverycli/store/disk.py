"""Writing files and folders so that they appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from deliverycli.store.manifest import Content

SCRATCH_PREFIX = ".unfinished-"

# How Windows and some network shares say that they do not sync folders. A failing disk says otherwise.
_SYNC_UNSUPPORTED = {errno.EACCES, errno.EPERM, errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP}


@contextmanager
def synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_synced(path: Path, content: Content) -> None:
    with synced(path) as file:
        file.write(content)


def sync_folder(folder: Path) -> None:
    """Makes a rename survive a power cut, where the file system can."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _SYNC_UNSUPPORTED:
            raise


def _scratch_beside(path: Path) -> Path:
    return path.with_name(SCRATCH_PREFIX + secrets.token_hex(6))


@contextmanager
def replacing_file(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` if the block ends well."""
    scratch = _scratch_beside(path)
    try:
        with synced(scratch) as file:
            yield file
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which takes the place of `path` if the block ends well."""
    scratch, replaced = _scratch_beside(path), _scratch_beside(path)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        sync_folder(scratch)
        # A folder cannot be renamed onto a full one. A crash between the renames leaves the step missing.
        if path.exists():
            path.rename(replaced)
        scratch.rename(path)
        sync_folder(path.parent)
    finally:
        if replaced.exists() and not path.exists():
            replaced.rename(path)
        for leftover in (scratch, replaced):
            shutil.rmtree(leftover, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Removes what a killed command left behind. Call it only under the study's lock."""
    for leftover in folder.glob(f"{SCRATCH_PREFIX}*"):
        if leftover.is_dir():
            shutil.rmtree(leftover)
        else:
            leftover.unlink()
