"""Reading a file into raw columns, whole or in batches."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.arrays import Bools, Ints
from deliverycli.errors import DataError
from deliverycli.files.affixes import common_affix, without_affix
from deliverycli.files.header import column_names, match_names, unnamed
from deliverycli.files.numbers import SAMPLE_ROWS, Decimal, as_mask, decimal_marks
from deliverycli.files.opening import Request, opened
from deliverycli.files.raw import RawColumn, Source, from_arrow, from_numbers, joined, trimmed
from deliverycli.files.table import Batch, Table
from deliverycli.files.totals import refuse_totals
from deliverycli.protocol.sources import MAX_CELLS

_MANY_ROWS = 2_000_000


def read_file(request: Request, jobs: int = 1) -> tuple[Source, str | None]:
    """Every column of a file, without its empty rows; and the sheet that was read, if there was a choice."""
    with opened(request) as table, ThreadPoolExecutor(jobs) as pool:
        converter = _Converter(request, table, only_wanted=False)
        parts: dict[str, list[RawColumn]] = {name: [] for name in converter.names}
        lines, rows = [], 0
        for batch in _in_order(pool, jobs, (partial(converter.read, parse) for parse in converter.batches())):
            rows += len(batch)
            if rows * len(parts) > MAX_CELLS:
                raise DataError(f"{request.name} has over {MAX_CELLS:,} cells.", "Use fewer rows or columns.")
            lines.append(batch.lines)
            for name, column in batch.columns.items():
                parts[name].append(column)
    if not rows:
        raise DataError(
            f"{request.name} has a header and no rows.", "Give a file with rows below its header."
        )
    columns = {}
    for position, name in enumerate(converter.names):
        column = joined(parts.pop(name))
        if rows > _MANY_ROWS:
            pa.default_memory_pool().release_unused()  # or the whole file would be held twice
        if name != unnamed(position) or not column.is_empty().all():
            columns[name] = column
    source = converter.source(columns, np.concatenate(lines))
    refuse_totals(source)
    return source, table.sheet


def read_batches(request: Request) -> Iterator[Source]:
    """The wanted columns of a file, a batch at a time; one empty batch if it has no rows."""
    with opened(request) as table:
        converter = _Converter(request, table, only_wanted=True)
        batches: Iterator[Batch] = (parse() for parse in converter.batches())
        if table.has_layout:
            # With no id or other column beside the inputs, only its position tells which row is which.
            required = len(request.wanted) - len(request.optional)
            batches = (
                _up_to_last_record(batches) if len(converter.names) == required else map(_filled, batches)
            )
        sources = (converter.convert(batch) for batch in batches if len(batch.lines))
        no_rows = dict.fromkeys(converter.read_names, from_numbers(np.zeros(0)))
        last = next(sources, converter.source(no_rows, np.arange(0)))
        for source in sources:
            yield last
            last = source
        refuse_totals(last)
        yield last


def _up_to_last_record(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Keeps every empty row that has a filled one below it."""
    held: list[Batch] = []
    for batch in batches:
        is_inside = np.logical_or.accumulate(~_is_empty_row(batch)[::-1])[::-1]
        if is_inside.any():
            yield from (*held, _only(batch, is_inside))
            held.clear()
        held.append(_only(batch, ~is_inside))


def _in_order(
    pool: ThreadPoolExecutor, ahead: int, tasks: Iterator[Callable[[], Source]]
) -> Iterator[Source]:
    """Unlike `Executor.map`, takes up only a few tasks at a time."""
    running: deque[Future[Source]] = deque()
    for task in tasks:
        running.append(pool.submit(task))
        if len(running) > ahead:
            yield running.popleft().result()
    yield from (future.result() for future in running)


class _Converter:
    """Turns a table's batches into raw columns. What the first rows show holds for the rest."""

    def __init__(self, request: Request, table: Table, only_wanted: bool) -> None:
        self._request, self._table = request, table
        self.names, self._repeated = column_names(table.header, request.name)
        matched = match_names(request.wanted, self.names, request.name, self._repeated, request.optional)
        self.read_names = set(matched.values() if only_wanted else self.names)
        self._as_text = {matched[name] for name in request.as_text or () if name in matched}
        self._marks: list[Decimal] = []
        self._affixes: dict[str, str] = {}

    def batches(self) -> Iterator[Callable[[], Batch]]:
        parsed = (parse() for parse in self._table.batches)
        if first := next((batch for batch in parsed if len(batch.lines)), None):
            self._learn(first)
            yield lambda: first
            yield from self._table.batches

    def _learn(self, batch: Batch) -> None:
        affixes = zip(self.names, map(common_affix, batch.columns), strict=True)
        self._affixes = {name: affix for name, affix in affixes if affix}
        first = {
            name: self._bare(name, cells.slice(0, SAMPLE_ROWS))
            for name, cells in zip(self.names, batch.columns, strict=True)
        }
        declared = self._request.reading.decimal
        if declared and not self._request.is_foreign:
            self._marks = [Decimal(declared)] * len(self.names)
        else:
            self._marks = decimal_marks(list(first.values()), Decimal(declared or self._table.usual_decimal))
        if self._request.as_text is None:
            for (name, cells), mark in zip(first.items(), self._marks, strict=True):
                if not (from_arrow(cells, mark, False).numbers % 1 > 0).any():
                    self._as_text.add(name)

    def read(self, parse: Callable[[], Batch]) -> Source:
        return self.convert(_filled(parse()))

    def convert(self, batch: Batch) -> Source:
        columns = {
            name: self._column(name, cells, mark)
            for name, cells, mark in zip(self.names, batch.columns, self._marks, strict=True)
            if name in self.read_names
        }
        return self.source(columns, batch.lines)

    def source(self, columns: dict[str, RawColumn], lines: Ints) -> Source:
        return Source(
            self._request.name, columns, lines, self._table.line_word, self._repeated, self._affixes
        )

    def _column(self, name: str, cells: pa.Array, mark: Decimal) -> RawColumn:
        if name not in self._affixes:
            return from_arrow(cells, mark, name in self._as_text)
        # The spelling stays, since 1Fam may be a code.
        numbers = from_arrow(self._bare(name, cells), mark, keep_spelling=False).numbers
        return replace(from_arrow(cells, None, keep_spelling=True), numbers=numbers)

    def _bare(self, name: str, cells: pa.Array) -> pa.Array:
        return without_affix(cells, self._affixes[name]) if name in self._affixes else cells


def _is_empty_row(batch: Batch) -> Bools:
    empty = np.ones(len(batch.lines), bool)
    for column in batch.columns:
        if not empty.any():
            break
        blank = as_mask(column.is_null(nan_is_null=True))
        if pa.types.is_string(column.type):
            blank = blank | as_mask(pc.equal(trimmed(column), ""))
        empty &= blank
    return empty


def _filled(batch: Batch) -> Batch:
    return _only(batch, ~_is_empty_row(batch))


def _only(batch: Batch, rows: Bools) -> Batch:
    return (
        batch if rows.all() else Batch([column.filter(rows) for column in batch.columns], batch.lines[rows])
    )
