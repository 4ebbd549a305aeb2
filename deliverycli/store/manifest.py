"""The record of what a step read and wrote, and the SHA-256 digests in it."""

import hashlib
import json
from pathlib import Path
from typing import Any

from deliverycli.errors import ChainError
from deliverycli.files.location import Location, files_at, root_of
from deliverycli.records import Record, if_set
from deliverycli.store.steps import Step

FORMAT = 3
MANIFEST = "manifest.json"
RESULT = "result.json"

Content = bytes | memoryview
Defaults = dict[str, dict[str, Any]]  # by kind of mapping, such as "candidates.boosting", and then by key


def sha256(content: Content) -> str:
    return hashlib.sha256(content).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def as_hashed(content: bytes, digest: str | None) -> bytes | None:
    """The bytes that have the digest: these, or these with the line ends that git changed on checkout."""
    if sha256(content) == digest:
        return content
    unix = content.replace(b"\r\n", b"\n")
    return next((text for text in (unix, unix.replace(b"\n", b"\r\n")) if sha256(text) == digest), None)


def is_unchanged(path: Path, digest: str) -> bool:
    # Streaming keeps memory flat; only a file that differs is read whole.
    return file_sha256(path) == digest or as_hashed(path.read_bytes(), digest) is not None


def rows_sha256(location: Location) -> str:
    """The digest of a file; of the names and contents of several; or of rows that are no file's."""
    if not isinstance(location, Path):
        from deliverycli.files.memory import table_sha256

        return table_sha256(location.table)
    if location.is_file():
        return file_sha256(location)
    root = root_of(location)
    return value_sha256({file.relative_to(root).as_posix(): file_sha256(file) for file in files_at(location)})


def value_sha256(value: Any) -> str:
    """The digest of a value as JSON. The order of keys counts, as that of columns shapes a study."""
    return sha256(json.dumps(value, separators=(",", ":")).encode())


class UsedSection(Record):
    """A section of the protocol, as a step used it."""

    sha256: str
    values: Any  # kept so that an error can name the key that changed
    defaults: Defaults | None = if_set()  # of the release that resolved it; None before format 3


class Manifest(Record):
    """What a step read and wrote. With no time or absolute path, it has the same digest anywhere."""

    format: int = FORMAT
    step: Step
    files: dict[str, str]
    parents: dict[Step, str]  # the digests of the manifests that it read
    sources: dict[str, str]  # by path from the protocol's folder, or by a query's key
    sections: dict[str, UsedSection]
    versions: dict[str, str]
    digest: str = ""

    @property
    def section_values(self) -> dict[str, Any]:
        return {name: used.values for name, used in self.sections.items()}

    def with_digest(self) -> "Manifest":
        return self.model_copy(
            update={"digest": value_sha256(self.model_dump(mode="json", exclude={"digest"}))}
        )

    def to_json(self) -> bytes:
        return _spelled(self.model_dump(mode="json"))


class Damaged(Exception):
    """A step's file is not as it was written; the argument says how."""


def _spelled(values: Any) -> bytes:
    return json.dumps(values, indent=2).encode() + b"\n"


def read_manifest(folder: Path) -> Manifest:
    """Raises `Damaged` unless every byte is as it was written, line ends apart."""
    try:
        content = (folder / MANIFEST).read_bytes().replace(b"\r\n", b"\n")
        values = json.loads(content)
        digest = values["digest"]
        intact = digest == value_sha256({key: value for key, value in values.items() if key != "digest"})
        if intact and values["format"] > FORMAT:
            raise ChainError(
                f"{folder} has format {values['format']}, and this deliverycli reads up to format {FORMAT}.",
                "A newer release wrote it: upgrade deliverycli.",
            )
        manifest = Manifest.model_validate(values)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise Damaged(f"{folder / MANIFEST} is missing") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Damaged(f"{folder / MANIFEST} cannot be read") from None
    if not intact or content != _spelled(values) or any(Path(name).name != name for name in manifest.files):
        raise Damaged(f"{folder / MANIFEST} has changed")
    return manifest


def read_verified(folder: Path, manifest: Manifest, name: str) -> bytes:
    """A file's bytes, hashed as they are read, so that what is parsed is what was checked."""
    try:
        content = as_hashed((folder / name).read_bytes(), manifest.files.get(name))
    except (FileNotFoundError, IsADirectoryError):
        raise Damaged(f"{folder / name} is missing") from None
    if content is None:
        raise Damaged(f"{folder / name} has changed")
    return content
