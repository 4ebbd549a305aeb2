"""A step's files while they are being written."""

import platform
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cache
from importlib import metadata
from pathlib import Path

from deliverycli.errors import DataError
from deliverycli.files.location import Location, required_files
from deliverycli.records import Record
from deliverycli.store.disk import write_synced
from deliverycli.store.manifest import RESULT, Content, rows_sha256, sha256

_LIBRARIES = ("deliverycli", "numba", "numpy", "pandas", "pyarrow")


class Output:
    """Hashes and writes in the background, while the step computes its next file."""

    def __init__(self, folder: Path, locate: Callable[[str], Location], background: Executor) -> None:
        self._folder = folder
        self._locate = locate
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
        path = self.rows(declared)
        if not isinstance(path, Path) or not path.is_file():
            raise DataError(f"{declared} is not a single file.", "Give the path of one.")
        return path

    def rows(self, declared: str) -> Location:
        """As `source`, for rows at any location."""
        location = self._locate(declared)
        before = _signature(location)
        hashing = self._background.submit(rows_sha256, location)

        def digest() -> str:
            hashed = hashing.result()
            if _signature(location) != before:
                raise DataError(f"{location} changed while it was being read.", "Run again once it is saved.")
            return hashed

        self._sources[declared] = digest
        return location

    def finish(self) -> tuple[dict[str, str], dict[str, str]]:
        """The hashes of the files written, and of the sources read."""
        for write in self._writes:
            write.result()
        files = {name: self._files[name].result() for name in sorted(self._files)}
        return files, {name: self._sources[name]() for name in sorted(self._sources)}


def _signature(location: Location) -> object:
    """What tells that the rows were replaced. A query is run for it, so that both readers get one result."""
    if not isinstance(location, Path):
        return id(location.table)
    found = {file: file.stat() for file in required_files(location)}
    return {file: (status.st_ino, status.st_size, status.st_mtime_ns) for file, status in found.items()}


@cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: metadata.version(name) for name in _LIBRARIES}}
