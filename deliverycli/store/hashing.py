"""SHA-256 of bytes, files and plain values."""

import hashlib
import json
from pathlib import Path
from typing import Any

Content = bytes | memoryview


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


def value_sha256(value: Any) -> str:
    """The order of keys counts, as the order of columns and draws shapes a study."""
    return sha256(json.dumps(value, separators=(",", ":")).encode())
