"""Encrypting to a custodian's SSH or age key. All the cryptography is age's own."""

import codecs
import os
from pathlib import Path
from typing import Any

import pyrage

from deliverycli.errors import UsageError

_PUBLIC = "Give an ssh-ed25519, ssh-rsa or age1... public key, or its file, such as custodian.pub."
_PRIVATE = "Give the file of an SSH or age private key that has no passphrase."
_CONVERT = "To put a copy of an SSH key in OpenSSH's own format, without a passphrase: ssh-keygen -p -f COPY"


def public_key(given: str) -> str:
    """The key in the named file, or the text itself, without its comment."""
    is_file = os.path.isfile(given)  # noqa: PTH113 - `Path.is_file` raises for a key too long to be a name
    if not is_file and not given.startswith(("ssh-", "ecdsa-", "sk-", "age1")):
        raise UsageError(f"--to: there is no file {given[:200]!r}.", _PUBLIC)
    lines = key_lines(Path(given)) if is_file else _lines(given)
    words = lines[0].split() if len(lines) == 1 else [""]
    key = " ".join(words[:2]) if words[0].startswith("ssh-") else words[0]
    try:
        _recipient(key)
    except pyrage.RecipientError:
        raise UsageError("--to does not give one public key that age can encrypt to.", _PUBLIC) from None
    return key


def check_pair(given: str, key: str) -> bool:
    """Tries the private key that lies beside a `.pub` file, and returns whether there is one.

    A public key does not show whether age can read its private half.
    """
    if not given.endswith(".pub") or not os.path.isfile(private := given.removesuffix(".pub")):  # noqa: PTH113
        return False
    try:
        opens = decrypt(encrypt(b"", key), Path(private)) is not None
    except UsageError:
        opens = False
    if not opens:
        raise UsageError(
            f"age can encrypt to {given}, but {private} would not open the rows: it has a passphrase or "
            "another format, or is another key. Nothing was sealed.",
            f"{_CONVERT}\nOr make a new pair: ssh-keygen -t ed25519",
        )
    return True


def encrypt(content: bytes, key: str) -> bytes:
    return bytes(pyrage.encrypt(content, [_recipient(key)]))


def decrypt(content: bytes, key_file: Path) -> bytes | None:
    """The plain content, or None if it was encrypted to another key or has been changed."""
    try:
        return bytes(pyrage.decrypt(content, _identities(key_file)))
    except pyrage.DecryptError:
        return None


def is_ssh_key(key_file: Path) -> bool:
    return "".join(key_lines(key_file)).startswith("-----BEGIN")


def key_lines(file: Path) -> list[str]:
    """The lines of a file of keys, without comments. PowerShell writes such a file as UTF-16."""
    content = file.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return _lines(content.decode("utf-16" if is_wide else "utf-8-sig", "replace"))


def _recipient(key: str) -> Any:
    return (pyrage.ssh if key.startswith("ssh-") else pyrage.x25519).Recipient.from_str(key)


def _identities(key_file: Path) -> list[Any]:
    if not key_file.is_file():
        raise UsageError(f"--key: there is no file {key_file}.", _PRIVATE)
    try:
        if is_ssh_key(key_file):
            return [pyrage.ssh.Identity.from_buffer(key_file.read_bytes())]
        return [pyrage.x25519.Identity.from_str(line) for line in key_lines(key_file)]
    except pyrage.IdentityError:
        raise UsageError(
            f"--key: {key_file} is no private key that age can use.", f"{_PRIVATE}\n{_CONVERT}"
        ) from None


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]
