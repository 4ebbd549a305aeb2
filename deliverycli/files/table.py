"""What is asked of a file, and what every kind of file is opened as."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa

from deliverycli.arrays import Bools, Ints
from deliverycli.protocol.columns import Column
from deliverycli.protocol.sources import Reading


@dataclass(frozen=True)
class Request:
    path: Path
    name: str  # for messages
    reading: Reading
    columns: dict[str, Column]  # their names find the header
    optional: Collection[str] = ()
    is_foreign: bool = False  # not the study's own file, so it may have been saved another way
    is_survey: bool = False  # there is no protocol yet, so any column may turn out to be text
    spells_unlisted: bool = False  # for rows that go to someone who may yet declare 007 a code


@dataclass(frozen=True)
class Batch:
    columns: list[pa.Array]  # one for each cell of the header
    lines: Ints

    def only(self, rows: Bools) -> "Batch":
        return self if rows.all() else Batch([cells.filter(rows) for cells in self.columns], self.lines[rows])


@dataclass(frozen=True)
class Table:
    kind: Literal["text", "workbook", "parquet"]
    header: list[str]
    batches: Iterator[Callable[[], Batch]]  # the calls do the parsing, and may run on any thread
    separator: str | None = None
    sheet: str | None = None
