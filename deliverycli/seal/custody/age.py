"""Encrypting to a custodian's SSH or age key. All the cryptography is age's own."""

import os
from pathlib import Path
from typing import Any

import pyrage

from deliverycli.errors import UsageError

_PUBLIC = "Give an ssh-ed25519, ssh-rsa or age1... public key, or its file, such as custodian.pub."
_PRIVATE = "Give the file of an SSH or age private key that has no passphrase."


def public_key(given: str) -> str:
    """The key in the named file, or the text itself, without its comment."""
    is_file = os.path.isfile(given)  # noqa: PTH113 - `Path.is_file` raises for a key too long to be a name
    if not is_file and not given.startswith(("ssh-", "ecdsa-", "sk-", "age1")):
        raise UsageError(f"--to: there is no file {given[:200]!r}.", _PUBLIC)
    lines = _lines(Path(given).read_text("utf-8", "replace") if is_file else given)
    words = lines[0].split() if len(lines) == 1 else [""]
    key = " ".join(words[:2]) if words[0].startswith("ssh-") else words[0]
    try:
        _recipient(key)
    except pyrage.RecipientError:
        raise UsageError("--to does not give one public key that age can encrypt to.", _PUBLIC) from None
    return key


def encrypt(content: bytes, key: str) -> bytes:
    return bytes(pyrage.encrypt(content, [_recipient(key)]))


def decrypt(content: bytes, key_file: Path) -> bytes | None:
    """The plain content, or None if it was encrypted to another key or has been changed."""
    try:
        return bytes(pyrage.decrypt(content, _identities(key_file)))
    except pyrage.DecryptError:
        return None


def is_ssh_key(key_file: Path) -> bool:
    return key_file.read_bytes().lstrip().startswith(b"-----BEGIN")


def _recipient(key: str) -> Any:
    return (pyrage.ssh if key.startswith("ssh-") else pyrage.x25519).Recipient.from_str(key)


def _identities(key_file: Path) -> list[Any]:
    if not key_file.is_file():
        raise UsageError(f"--key: there is no file {key_file}.", _PRIVATE)
    try:
        if is_ssh_key(key_file):
            return [pyrage.ssh.Identity.from_buffer(key_file.read_bytes())]
        return [
            pyrage.x25519.Identity.from_str(line) for line in _lines(key_file.read_text("utf-8", "replace"))
        ]
    except pyrage.IdentityError:
        raise UsageError(f"--key: {key_file} is no private key that age can use.", _PRIVATE) from None


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]
