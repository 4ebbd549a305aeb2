"""Writing files and folders so that they appear whole or not at all."""

import errno
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from deliverycli.store.manifest import Content

SCRATCH_PREFIX = ".unfinished-"

# How Windows and some network shares say that they do not sync folders. A failing disk says otherwise.
_SYNC_UNSUPPORTED = {errno.EACCES, errno.EPERM, errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP}

# Seconds between tries. On Windows, a virus scanner or an indexer holds new files open for a moment.
_RENAME_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2) if sys.platform == "win32" else ()


def rename(source: Path, destination: Path) -> None:
    """Moves a file over any other, or a folder to a free name. It waits for what is briefly in use."""
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(pause)
    source.replace(destination)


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
        rename(scratch, path)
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
            rename(path, replaced)
        rename(scratch, path)
        sync_folder(path.parent)
    finally:
        if replaced.exists() and not path.exists():
            rename(replaced, path)
        for leftover in (scratch, replaced):
            shutil.rmtree(leftover, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Removes what a killed command left behind. Call it only under the study's lock."""
    for leftover in folder.glob(f"{SCRATCH_PREFIX}*"):
        remove(leftover)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
