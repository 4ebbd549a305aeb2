"""Commands for the user to paste, quoted for the shell that they are likely to have."""

import os
import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN_ON_WINDOWS = re.compile(r"[\w.:/\\=+-]+")


def command_line(words: Iterable[str]) -> str:
    """The words as one line: for a POSIX shell, or on Windows for both cmd and PowerShell."""
    if sys.platform != "win32" or "MSYSTEM" in os.environ:  # which Git Bash sets
        return shlex.join(words)
    return " ".join(map(_quoted_for_windows, words))


def _quoted_for_windows(word: str) -> str:
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    # No quoting of these suits both shells. PowerShell, the default, takes single quotes literally.
    if re.search(r'[$`"]', word):
        return "'" + word.replace("'", "''") + "'"
    # A backslash would escape the closing quote.
    return '"' + re.sub(r"(\\+)$", r"\1\1", word) + '"'
