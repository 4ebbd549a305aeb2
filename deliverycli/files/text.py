"""Finding the header and the separator of a text file."""

import csv
import gzip
import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from deliverycli.errors import DataError
from deliverycli.files.header import MAX_LINES_ABOVE, likeness, name_key
from deliverycli.files.numbers import having
from deliverycli.files.table import Batch, Table
from deliverycli.protocol.sources import Reading
from deliverycli.wording import count

_SEPARATORS = (",", ";", "\t", "|")


@dataclass(frozen=True)
class Layout:
    file: str
    encoding: str
    separator: str
    header: list[str]
    header_lines: int  # the header and all above it
    width: int  # cells in a row; differs from the header's where only one of them ends in a separator


class _Score(NamedTuple):
    named: int  # wanted columns
    fits: bool  # the next row is as wide
    size: int


def records(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of lines up to its end."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def find_layout(head: list[str], file: str, reading: Reading, keys: set[str]) -> Layout:
    """The header is the first line that names the most wanted columns, under any separator."""
    best, top = None, _Score(-1, False, 0)
    for start, line in enumerate(head):
        if top.named > 0 and (line in head[:start] or (len(keys) == 1 and min(keys) not in name_key(line))):
            continue
        for separator in _separators_of(line, reading):
            layout = _layout_from(head, start, separator, file, reading.encoding)
            named, lettered = likeness(layout.header, keys)
            score = _Score(
                named, layout.width > 1 and _fits(head, layout), lettered if named else len(layout.header)
            )
            if score > top:
                best, top = layout, score
        # One name alone may stand in a note above the table, and one may be an id that is absent.
        if top.fits and top.named >= max(2, len(keys) - 1):
            break
    if best is None:
        raise DataError(f"{file} is empty.", "Give a file with a header and rows.")
    return best


def _separators_of(line: str, reading: Reading) -> list[str]:
    if not line.strip():
        return []
    if reading.separator and reading.separator in line:
        return [reading.separator]
    # Spaces part words as well as cells, so they count only where nothing else does.
    return [separator for separator in _SEPARATORS if separator in line] or [",", " "]


def _first_row(lines: list[str], separator: str) -> list[str]:
    return next((cells for _, cells in records(lines, separator) if not is_blank(cells)), [])


def _layout_from(head: list[str], start: int, separator: str, file: str, encoding: str) -> Layout:
    length, header = next(records(islice(head, start, start + 10), separator))
    row = _first_row(head[start + length :], separator)
    if separator == " " and len(header) == len(row) + 1 and header[0].endswith((":", "#")):
        header = header[1:]  # a label or a comment sign before the names
    only_empties_differ = row and is_blank([*header[len(row) :], *row[len(header) :]])
    return Layout(
        file, encoding, separator, header, start + length, len(row if only_empties_differ else header)
    )


def _fits(head: list[str], layout: Layout) -> bool:
    return len(_first_row(head[layout.header_lines :], layout.separator)) == layout.width


MAX_LINE = 1 << 22
BLOCK = 1 << 21  # characters parsed at a time

csv.field_size_limit(max(csv.field_size_limit(), 16 * MAX_LINE))


def open_text(
    path: Path, file: str, reading: Reading, wanted: Collection[str], zipped: bool, stack: ExitStack
) -> Table:
    opener = gzip.open if zipped else open
    # Bytes that the encoding lacks are let through, to be refused where their line is known.
    text = stack.enter_context(opener(path, "rt", encoding=reading.encoding, errors="surrogateescape"))
    head = _head(text, file)
    _encoded("".join(head), 1, file, reading.encoding)
    layout = find_layout(head, file, reading, {name_key(name) for name in wanted})
    blocks = _blocks("".join(head[layout.header_lines :]), text, layout)
    return Table(
        layout.header[: layout.width],
        (partial(_parse, block, line, layout) for block, line in blocks),
        layout.separator,
    )


def _head(text: TextIO, file: str) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) <= MAX_LINES_ABOVE and size < 2 * MAX_LINE and (line := text.readline(MAX_LINE)):
        if len(line) == MAX_LINE:
            raise _too_long(file, len(lines) + 1)
        lines.append(line if lines else line.removeprefix("\ufeff"))
        size += len(line)
    return lines


def _too_long(file: str, line: int) -> DataError:
    return DataError(
        f"{file}, line {line} is over {MAX_LINE:,} characters long.", "Check that it is a table."
    )


def _encoded(text: str, first_line: int, file: str, encoding: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = first_line + text.count("\n", 0, error.start)
        guess = "utf-16" if "\0" in text[:100] else "cp1252"
        raise DataError(
            f"{file}, line {line} is not {encoding} text.",
            f"Save it as UTF-8, or add its encoding under data, such as encoding: {guess} "
            f"(for init, --encoding {guess}).",
        ) from None


def _blocks(start: str, text: TextIO, layout: Layout) -> Iterator[tuple[bytes, int]]:
    """Stretches of whole records in UTF-8, each with the number of its first line."""
    line = layout.header_lines + 1
    size = BLOCK * min(1 + layout.width // 50, 16)
    while block := start + text.read(size):
        block += (rest := text.readline(MAX_LINE))
        if len(rest) == MAX_LINE:
            raise _too_long(layout.file, line + block.count("\n", 0, -1))
        if '"' in block and block.count('"') % 2:
            block += _rest_of_quote(text)
        content = _encoded(block, line, layout.file, layout.encoding)
        yield content, line
        start, line = "", line + _line_count(content)


def _line_count(content: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8)[:-1] == ord("\n"))) + 1


def _rest_of_quote(text: TextIO) -> str:
    lines, size = [], 0
    for line in iter(partial(text.readline, MAX_LINE), ""):
        lines.append(line)
        size += len(line)
        if line.count('"') % 2 or size > MAX_LINE:
            break
    return "".join(lines)


def _parse(content: bytes, first_line: int, layout: Layout) -> Batch:
    batch = _parse_plain(content, first_line, layout) or _parse_closely(content.decode(), first_line, layout)
    return Batch(batch.columns[: len(layout.header)], batch.lines)


def _parse_plain(content: bytes, first_line: int, layout: Layout) -> Batch | None:
    """The batch, unless a row is empty, ragged or oddly quoted."""
    has_quotes = b'"' in content
    if layout.separator == " " or (has_quotes and f'{layout.separator} "'.encode() in content):
        return None
    names = [str(position) for position in range(layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns]
    if any(column.null_count < len(column) for column in columns[len(layout.header) :]):
        return None
    spans, lines = np.ones(table.num_rows, np.int64), _line_count(content)
    if table.num_rows != lines and has_quotes and _is_well_quoted(content, layout.separator):
        for column in columns:
            spans += pc.count_substring(column, "\n").fill_null(0).to_numpy()
    return Batch(columns, first_line + np.cumsum(spans) - spans) if spans.sum() == lines else None


def _is_well_quoted(content: bytes, separator: str) -> bool:
    end = rf"\x{ord(separator):02x}\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{end}][^{end}]*)?'
    return bool(having(pa.array([content]), rf"^{cell}(?:[{end}]{cell})*$")[0])


def _parse_closely(block: str, first_line: int, layout: Layout) -> Batch:
    lines = io.StringIO(block).readlines()
    rows, numbers, start = [], [], 0
    for end, cells in records(lines, layout.separator):
        line = first_line + start
        if end > start + 1:
            _check_quotes(lines[start:end], line, layout)
        start = end
        if layout.width == 1:
            cells = cells or [""]
        if len(cells) == layout.width and is_blank(cells[len(layout.header) :]):
            rows.append(cells)
            numbers.append(line)
        elif not is_blank(cells):
            raise _ragged(len(cells), line, layout)
    cells_in_order = pa.array(chain.from_iterable(rows), pa.string())
    starts = np.arange(len(rows)) * layout.width
    return Batch([cells_in_order.take(starts + i) for i in range(layout.width)], np.array(numbers, np.int64))


def _check_quotes(lines: list[str], line: int, layout: Layout) -> None:
    """A quote that was opened by mistake swallows the rows below it."""
    try:
        list(records([*lines[:-1], lines[-1].rstrip(" \n")], layout.separator, strict=True))
    except csv.Error:
        raise DataError(
            f"{layout.file}, line {line} opens a quote that is not closed.",
            'Close it, or remove it. Inside a quoted cell, a quote is written twice: "".',
        ) from None


def _ragged(cells: int, line: int, layout: Layout) -> DataError:
    expected = len(layout.header) if cells != len(layout.header) else layout.width
    other = "the header" if expected == len(layout.header) else "the first row"
    return DataError(
        f"{layout.file}, line {line} has {count(cells, 'cell')}, and {other} has {expected}.",
        f"Put quotes around a value that holds the separator {layout.separator!r}, or remove the extra cells."
        if cells > expected
        else "Complete the row, or remove it if it is a note or was cut short.",
    )
