"""What is asked of a file, the `Table` that every kind is opened as, and how its header is recognised."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Ints
from deliverycli.errors import DataError
from deliverycli.files.location import Location
from deliverycli.files.numbers import as_mask
from deliverycli.files.raw import trimmed
from deliverycli.protocol.columns import Column
from deliverycli.protocol.schema import MAX_COLUMNS
from deliverycli.protocol.sources import Reading
from deliverycli.wording import did_you_mean, listing

MAX_LINES_ABOVE = 200  # titles and notes that may stand above a header
_BATCH_CELLS = 1 << 20

_IGNORED = re.compile(r"[\s_\ufeff\u200b]+")
_LETTER = re.compile(r"[^\W\d]")


def name_key(name: str) -> str:
    """What is left of a name without letter case, spaces and underscores."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name).casefold())


def header_score(cells: Sequence[str], keys: set[str]) -> tuple[int, int]:
    """How much a row looks like the header: the number of wanted names, then of cells with letters."""
    cells = cells[: MAX_COLUMNS + 1]
    return len(keys.intersection(map(name_key, cells))), sum(bool(_LETTER.search(cell)) for cell in cells)


def batch_rows(columns: int) -> int:
    return max(_BATCH_CELLS // (columns or 1), 4096)


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def column_names(cells: Sequence[str], file: str) -> tuple[list[str], frozenset[str]]:
    """A distinct name for each column, and the names that the header repeats."""
    if len(cells) > MAX_COLUMNS:
        raise DataError(
            f"{file} has over {MAX_COLUMNS:,} columns.", "Save it with the columns that you need."
        )
    names = [" ".join(cell.split()) or unnamed(position) for position, cell in enumerate(cells)]
    repeated = frozenset(name for name, times in Counter(names).items() if times > 1)
    return [f"{name} ({unnamed(i)})" if name in repeated else name for i, name in enumerate(names)], repeated


def match_names(
    wanted: Collection[str],
    header: Collection[str],
    file: str,
    repeated: Collection[str] = (),
    optional: Collection[str] = (),
) -> dict[str, str]:
    """Each wanted name mapped to the header's spelling of it. Refuses one that is absent or repeated."""
    matched = {name: name for name in wanted if name in header}
    if len(matched) == len(wanted):
        return matched
    spare = [name for name in header if name not in matched]
    by_key: dict[str, list[str]] = {}
    for name in (*spare, *repeated, *repeated):
        by_key.setdefault(name_key(name), []).append(name)
    for name in [name for name in wanted if name not in matched]:
        found = by_key.pop(name_key(name), [])
        if len(found) > 1:
            raise DataError(
                f"{file} has more than one column named {name!r}.", "Rename or remove all but one of them."
            )
        if found:
            matched[name] = found[0]
    if absent := [name for name in wanted if name not in matched and name not in optional]:
        known = listing((repr(name[:60]) for name in header), most=20)
        raise DataError(
            f"{file} has no column named {listing(map(repr, absent), 'or')}.",
            did_you_mean(absent[0], [name for name in spare if name not in matched.values()])
            or (f"Its columns are {known}." if header else "Give it a header with the columns' names."),
        )
    return matched


@dataclass(frozen=True)
class Request:
    """Rows to read, and what is known of them beforehand."""

    location: Location
    name: str  # for messages
    reading: Reading
    columns: dict[str, Column]  # their names find the header
    optional: Collection[str] = ()
    is_foreign: bool = False  # not the study's own file, so it may have been saved another way
    is_survey: bool = False  # there is no protocol yet, so any column may turn out to be text
    spells_unlisted: bool = False  # for rows that go to someone who may yet declare 007 a code


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a file, and the line on which each starts."""

    columns: list[pa.Array]  # one for each cell of the header
    lines: Ints
    file: str | None = None  # if it is one of several

    def only(self, rows: Bools) -> "Batch":
        if rows.all():
            return self
        return Batch([cells.filter(rows) for cells in self.columns], self.lines[rows], self.file)

    def is_empty_row(self) -> Bools:
        empty = np.ones(len(self.lines), bool)
        for column in self.columns:
            if not empty.any():
                break
            blank = as_mask(column.is_null(nan_is_null=True))
            if pa.types.is_string(column.type):
                blank = blank | as_mask(pc.equal(trimmed(column), ""))
            empty &= blank
        return empty

    def without_empty_rows(self) -> "Batch":
        return self.only(~self.is_empty_row())


@dataclass(frozen=True)
class Table:
    """Open rows of any kind. Parquet files, queries and frames are `typed`."""

    kind: Literal["text", "workbook", "typed"]
    header: list[str]
    batches: Iterator[Callable[[], Batch]]  # the calls do the parsing, and may run on any thread
    separator: str | None = None
    sheet: str | None = None
    types: Sequence[pa.DataType] = ()  # of a Parquet file's columns
