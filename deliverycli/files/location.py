"""Where rows come from: a file, a folder or pattern of files, a query, or a data frame.

No heavy library is imported until rows are fetched, since `status` asks which files a location has.
"""

import glob
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from deliverycli.errors import DataError, UsageError
from deliverycli.protocol.queries import EXAMPLES, database_file, is_address, is_ordered, without_secrets

if TYPE_CHECKING:
    import pyarrow as pa

_TABLE_FILE = re.compile(r"(?i)\.(parquet|pq|[ct]sv(\.gz)?)$")
_WILDCARD = re.compile(r"[*?[]")


@dataclass
class Frame:
    """Rows that a caller holds in memory."""

    table: "pa.Table"

    def __str__(self) -> str:
        return "the data frame"


@dataclass
class Query:
    """The rows of an SQL query, which is run once, when they are first needed."""

    address: str = field(repr=False)
    text: str
    base: Path = Path()  # from which the path of a database's file starts
    is_repeatable: bool = False  # without an `order by`, the rows get an order that depends on them alone
    _table: "pa.Table | None" = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"the query at {without_secrets(self.address)}"

    @property
    def table(self) -> "pa.Table":
        from deliverycli.files.database import fetch
        from deliverycli.files.memory import in_fixed_order

        if self._table is None:
            table = fetch(self.address, self.text, self.base)
            self._table = in_fixed_order(table) if self.is_repeatable and not is_ordered(self.text) else table
        return self._table

    def release(self) -> None:
        self._table = None


Location = Path | Query | Frame


def location_of(data: str, query: str | None) -> Path | Query:
    """The rows that a command's DATA and `--query` name."""
    if query is not None and not is_address(data):
        raise UsageError("--query needs a database's address as DATA.", f"Give one such as {EXAMPLES}.")
    if is_address(data) and not (query or "").strip():
        raise UsageError(
            f"{without_secrets(data)} is an address, and no --query says which rows to read.",
            'Add one, as in --query "select * from sales". A file must be on this machine.',
        )
    return Query(data, query) if query else Path(data)


def files_at(location: Location) -> list[Path]:
    """The files that hold the rows, in the order of their names, with part-2 before part-10.

    A folder gives its Parquet and CSV files at any depth, without those whose name or folder starts with a
    dot or an underscore: writers keep their notes and unfinished parts there.
    """
    if not isinstance(location, Path):
        return []
    root = root_of(location)
    pattern = os.fspath(location.relative_to(root))
    matches = [root] if root == location else [root / name for name in _matching(pattern, root)]
    found = {file for match in matches for file in (_within(match) if match.is_dir() else [match])}
    return sorted(
        (file for file in found if file.is_file() and not _is_hidden(file.relative_to(root))), key=_natural
    )


def paths_of(location: Location) -> list[Path]:
    """All that holds the rows on this machine's disk: a path and its files, or a database's file."""
    if isinstance(location, Query):
        return list(filter(None, [database_file(location.address, location.base)]))
    return [location, *files_at(location)] if isinstance(location, Path) else []


def required_files(path: Path) -> list[Path]:
    """The files at a path, of which there must be one."""
    if files := files_at(path):
        return files
    if path.is_dir():
        raise DataError(
            f"the folder {path} has no Parquet or CSV file.",
            f"If its files have other endings, give a pattern, such as {path / '*.txt'}.",
        )
    raise DataError(
        f"there is no file {path}.", "Check the path; in a protocol, it starts from the protocol's folder."
    )


def root_of(path: Path) -> Path:
    """The part of a path before its pattern. A name that exists is no pattern, even with [ ] in it."""
    for part in (*reversed(path.parents), path):
        if _WILDCARD.search(part.name) and not os.path.lexists(part):
            return part.parent
    return path


def _matching(pattern: str, root: Path) -> list[str]:
    return glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 - Path.glob skips linked folders


def _within(folder: Path) -> list[Path]:
    return [folder / name for name in _matching("**", folder) if _TABLE_FILE.search(name)]


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _natural(path: Path) -> tuple[list[int | str], str]:
    pieces = re.split("([0-9]+)", name := path.as_posix())
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)], name
