"""What every kind of file is opened as."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from deliverycli.arrays import Bools, Ints


@dataclass(frozen=True)
class Batch:
    columns: list[pa.Array]  # one for each cell of the header
    lines: Ints

    def only(self, rows: Bools) -> "Batch":
        return self if rows.all() else Batch([cells.filter(rows) for cells in self.columns], self.lines[rows])


@dataclass(frozen=True)
class Table:
    header: list[str]
    batches: Iterator[Callable[[], Batch]]  # the calls do the parsing, and may run on any thread
    separator: str | None = None  # of a text file
    sheet: str | None = None
    has_layout: bool = True  # people lay out text and sheets, with empty rows that are not records

    @property
    def is_workbook(self) -> bool:
        return self.has_layout and not self.separator

    @property
    def line_word(self) -> str:
        return "line" if self.separator else "row"
