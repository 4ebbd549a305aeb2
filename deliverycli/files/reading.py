"""Reading the rows at any location into raw columns, whole or in batches."""

import csv
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deliverycli.errors import DataError
from deliverycli.files.folder import open_folder
from deliverycli.files.location import required_files
from deliverycli.files.numbers import Decimal, decimal_mark, marks_in_doubt, rows_in_doubt
from deliverycli.files.raw import RawColumn, Source, from_arrow, joined, plain_array
from deliverycli.files.table import Batch, Request, Table, batch_rows, column_names, match_names, unnamed
from deliverycli.files.text import open_text
from deliverycli.protocol.sources import MAX_CELLS

_MANY_ROWS = 2_000_000  # from which it pays to hand Arrow's memory back after each column
_SAMPLE_ROWS = 2000  # from which the decimal mark is worked out
_SAMPLE_CELLS = 100_000  # so that a wide file is sampled in fewer rows


def read_file(request: Request, jobs: int = 1) -> Source:
    """Every column, without the empty rows."""
    with _opened(request) as table, ThreadPoolExecutor(jobs) as pool:
        reader = _Reader(request, table, only_wanted=False)
        parts: dict[str, list[RawColumn]] = {name: [] for name in reader.names}
        lines, rows, doubts = [], 0, dict[str, str]()
        starts: dict[str, int] = {}
        for batch in _in_order(pool, jobs, (partial(reader.read, parse) for parse in reader.batches)):
            starts.setdefault(batch.name, rows)
            rows += len(batch)
            if rows * len(parts) > MAX_CELLS:
                raise DataError(f"{request.name} has over {MAX_CELLS:,} cells.", "Use fewer rows or columns.")
            lines.append(batch.lines)
            doubts = batch.doubts | doubts
            for name, column in batch.columns.items():
                parts[name].append(column)
    if not rows:
        raise DataError(f"{request.name} has a header and no rows.", "Give a table with rows.")
    columns = {}
    for position, name in enumerate(reader.names):
        column = joined(parts.pop(name))
        if rows > _MANY_ROWS:
            pa.default_memory_pool().release_unused()  # or the whole file would be held twice
        if name != unnamed(position) or not column.is_empty().all():
            columns[name] = column
    whole = replace(batch, name=request.name, columns=columns, lines=np.concatenate(lines), doubts=doubts)
    return replace(whole, starts=starts)


def read_batches(request: Request) -> Iterator[Source]:
    """The wanted columns of a file, a batch at a time; one empty batch if it has no rows."""
    with _opened(request) as table:
        reader = _Reader(request, table, only_wanted=True)
        batches: Iterator[Batch] = (parse() for parse in reader.batches)
        if table.kind != "typed":  # in which an empty row is a record
            # With no id or other column beside the inputs, only its position tells which row is which.
            is_bare = len(reader.names) == len(request.columns) - len(request.optional)
            batches = _up_to_last_record(batches) if is_bare else map(Batch.without_empty_rows, batches)
        batches = (batch for batch in batches if len(batch.lines))
        yield from map(reader.convert, chain([next(batches, _no_rows(table))], batches))


@contextmanager
def _opened(request: Request) -> Iterator[Table]:
    location = request.location
    with ExitStack() as stack:
        if not isinstance(location, Path):
            yield _open_table(location.table)
        elif (files := required_files(location)) == [location]:
            yield stack.enter_context(_opened_file(location, request))
        else:
            yield open_folder(location, files, request, stack, _opened_file)


@contextmanager
def _opened_file(path: Path, request: Request) -> Iterator[Table]:
    """Open a file as the kind that its first bytes show. Any failure to read it becomes a `DataError`."""
    try:
        with path.open("rb") as file, ExitStack() as stack:
            magic = file.read(5)
            if magic == b"PAR1\x15" or path.suffix == ".parquet":
                yield _open_parquet(path, stack)
            elif magic[:4] in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
                from deliverycli.files.workbook import open_workbook

                yield open_workbook(path, request)
            else:
                yield open_text(path, request, stack, is_zipped=magic[:2] == b"\x1f\x8b")
    except (OSError, EOFError, UnicodeError, zlib.error, csv.Error, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        raise DataError(
            f"{request.name} cannot be read: {str(error).strip()[:200]}.",
            "Check that it is a whole CSV, Parquet or Excel file, its encoding, and that you may read it.",
        ) from None


def _numbered(batches: Iterable[list[pa.Array]]) -> Iterator[Callable[[], Batch]]:
    """Batches of typed columns, with their rows counted from 1."""
    start = 1
    for columns in batches:
        rows = np.arange(start, start + (len(columns[0]) if columns else 0))
        yield partial(Batch, columns, rows)
        start += len(rows)


def _open_table(table: pa.Table) -> Table:
    def batches() -> Iterator[list[pa.Array]]:
        for batch in table.to_batches(batch_rows(table.num_columns)):
            yield batch.columns

    return Table("typed", table.column_names, _numbered(batches()))


def _open_parquet(path: Path, stack: ExitStack) -> Table:
    def batches() -> Iterator[list[pa.Array]]:
        for batch in file.iter_batches(batch_rows(len(header)), use_threads=False):
            batch.validate(full=True)
            yield list(map(plain_array, batch.columns))

    # In nanoseconds, which is the default, a date after 2262 would wrap round.
    file = stack.enter_context(
        pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")
    )
    header = file.schema_arrow.names
    return Table("typed", header, _numbered(batches()), types=file.schema_arrow.types)


class _Reader:
    """Turns a table's batches into raw columns. What the first rows show holds for the rest."""

    def __init__(self, request: Request, table: Table, only_wanted: bool) -> None:
        self.names, repeated = column_names(table.header, request.name)
        matched = match_names(request.columns, self.names, request.name, repeated, request.optional)
        declared = {theirs: request.columns[ours] for ours, theirs in matched.items()}
        self._wanted = set(declared if only_wanted else self.names)

        parsed = (parse() for parse in table.batches)
        first = next((batch for batch in parsed if len(batch.lines)), _no_rows(table))
        self.batches = chain([lambda: first], table.batches)
        rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // (len(self.names) or 1))
        columns = dict(zip(self.names, first.columns, strict=True))
        sample = {name: cells.slice(0, rows) for name, cells in columns.items()}
        codes = {name for name, column in declared.items() if column.type in ("category", "datetime")}
        texts = [name for name in sample if name not in codes and pa.types.is_string(sample[name].type)]
        self._decimal, self._in_doubt = _decide_marks(request, table, {n: columns[n] for n in texts}, rows)
        if request.is_survey:
            self._as_text = {name for name in sample if not self._has_fractions(sample[name])}
        else:
            self._as_text = {name for name, column in declared.items() if column.may_be_text}
        if request.spells_unlisted:
            self._as_text |= set(self.names) - set(declared)

        found = {"separator": table.separator, "decimal": self._decimal.mark, "sheet": table.sheet}
        reading, word = request.reading.model_copy(update=found), "line" if table.kind == "text" else "row"
        self._source = Source(request.name, {}, first.lines, word, repeated, reading, request.is_foreign)

    def _has_fractions(self, cells: pa.Array) -> bool:
        return bool((from_arrow(cells, self._decimal, keep_spelling=False).numbers % 1 > 0).any())

    def read(self, parse: Callable[[], Batch]) -> Source:
        """Parse a batch and convert it, without its empty rows."""
        return self.convert(parse().without_empty_rows())

    def convert(self, batch: Batch) -> Source:
        """The wanted columns of a batch, with the first place in each where a number is in doubt."""
        source = replace(
            self._source, name=batch.file or self._source.name, columns={}, lines=batch.lines, doubts={}
        )
        for name, cells in zip(self.names, batch.columns, strict=True):
            if name in self._wanted:
                source.columns[name] = from_arrow(cells, self._decimal, name in self._as_text)
                if (mark := self._in_doubt.get(name)) and len(rows := rows_in_doubt(cells, mark)):
                    source.doubts[name] = source.place(rows[0])
        return source


def _decide_marks(
    request: Request, table: Table, texts: dict[str, pa.Array], rows: int
) -> tuple[Decimal, dict[str, str]]:
    """The file's decimal mark, and any mark that is in doubt in each column, from `rows` of its `texts`."""
    declared, separator = request.reading.decimal, request.reading.separator
    # The study's mark is final for a file that is laid out as the study's was.
    if declared and (not request.is_foreign or (separator and separator == table.separator)):
        return Decimal(declared), {}
    if declared and not separator:
        usual = Decimal(declared)
    elif table.separator == ";" or table.kind == "workbook":
        usual = Decimal.UNKNOWN
    else:
        usual = Decimal.LIKELY_POINT
    shown = decimal_mark([cells.slice(0, rows) for cells in texts.values()], usual)
    decimal = shown or usual
    if declared:
        return decimal, {}
    is_guess = not shown and usual is Decimal.LIKELY_POINT and table.kind == "text" and not request.is_foreign
    # The rows may be sorted, so these are taken from all over.
    spread = [cells.take(np.arange(0, len(cells), len(cells) // rows + 1)) for cells in texts.values()]
    marks = marks_in_doubt(spread, decimal, table.separator == ",", is_guess)
    # One column's doubt undoes a guess for the whole file.
    return Decimal.UNKNOWN if is_guess and "." in marks else decimal, dict(zip(texts, marks, strict=True))


def _no_rows(table: Table) -> Batch:
    return Batch([pa.array([], pa.string())] * len(table.header), np.arange(0))


def _up_to_last_record(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The batches without the empty rows at the end of the file; other empty rows stay."""
    held: list[Batch] = []
    for batch in batches:
        is_inside = np.logical_or.accumulate(~batch.is_empty_row()[::-1])[::-1]
        if is_inside.any():
            yield from (*held, batch.only(is_inside))
            held.clear()
        held.append(batch.only(~is_inside))


def _in_order(
    pool: ThreadPoolExecutor, ahead: int, tasks: Iterator[Callable[[], Source]]
) -> Iterator[Source]:
    """Each task's result, in order. Unlike `Executor.map`, it submits only `ahead` tasks in advance."""
    running: deque[Future[Source]] = deque()
    for task in tasks:
        running.append(pool.submit(task))
        if len(running) > ahead:
            yield running.popleft().result()
    yield from (future.result() for future in running)
