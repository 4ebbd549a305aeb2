"""A step's files while they are being written."""

import platform
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cache
from importlib import metadata
from pathlib import Path

from deliverycli.errors import DataError
from deliverycli.records import Record
from deliverycli.store.disk import write_synced
from deliverycli.store.manifest import RESULT, Content, file_sha256, sha256

_LIBRARIES = ("deliverycli", "numba", "numpy", "pandas", "pyarrow")


class Output:
    """Hashes and writes in the background, while the step computes its next file."""

    def __init__(self, folder: Path, base: Path, background: Executor) -> None:
        self._folder = folder
        self._base = base
        self._background = background
        self._files: dict[str, Future[str]] = {}
        self._writes: list[Future[None]] = []
        self._sources: dict[str, Callable[[], str]] = {}
        self.versions = dict(library_versions())

    def write(self, name: str, content: Content) -> None:
        self._files[name] = self._background.submit(sha256, content)
        self._writes.append(self._background.submit(write_synced, self._folder / name, content))

    def result(self, record: Record) -> None:
        """Writes the step's result, which is shown again whenever the step is up to date."""
        self.write(RESULT, record.to_json())

    def source(self, declared: str) -> Path:
        """Records a file that the step is about to read, named as in the protocol, and returns its path."""
        path = self._base / declared
        if not path.is_file():
            raise DataError(
                f"there is no file {path}.",
                "Check the path in the protocol; it starts from the protocol's folder.",
            )
        before = _signature(path)
        hashing = self._background.submit(file_sha256, path)

        def digest() -> str:
            hashed = hashing.result()
            if _signature(path) != before:
                raise DataError(f"{path} changed while it was being read.", "Run again once it is saved.")
            return hashed

        self._sources[declared] = digest
        return path

    def finish(self) -> tuple[dict[str, str], dict[str, str]]:
        """The hashes of the files written, and of the sources read."""
        for write in self._writes:
            write.result()
        files = {name: self._files[name].result() for name in sorted(self._files)}
        return files, {name: self._sources[name]() for name in sorted(self._sources)}


def _signature(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: metadata.version(name) for name in _LIBRARIES}}
