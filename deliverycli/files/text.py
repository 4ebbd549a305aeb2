"""Text files: find the header line and the separator, and let pyarrow read the rest as text."""

import csv
import gzip
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from deliverycli.arrays import Ints
from deliverycli.errors import DataError
from deliverycli.files.numbers import having
from deliverycli.files.table import MAX_LINES_ABOVE, Batch, Request, Table, header_score, name_key
from deliverycli.wording import count

MAX_LINE = 1 << 22  # characters; a file with a longer line is no table
BLOCK = 1 << 21  # characters parsed at a time
_MOST_RESERVED = 1 << 29  # bytes; Arrow reserves a whole block for each column of text, unless it is encoded
_QUOTED = '"(?:[^"]|"")*"'
_FEW_LONG_ROWS = 0.1  # where more rows than this span lines, line breaks in cells are the file's habit

csv.field_size_limit(max(csv.field_size_limit(), 16 * MAX_LINE))


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    header_lines: int  # the header and all above it
    width: int  # cells in a row; differs from the header's where only one of them ends in a separator
    fits: bool  # the first row has that many


def open_text(path: Path, request: Request, stack: ExitStack, is_zipped: bool) -> Table:
    """A delimited file as a table, whose batches are blocks of whole rows. `stack` closes the file."""
    opener, encoding = gzip.open if is_zipped else open, request.reading.encoding
    # Bytes that the encoding lacks are let through, to be refused where their line is known.
    text = stack.enter_context(opener(path, "rt", encoding=encoding, errors="surrogateescape"))
    head: list[str] = []
    size = 0
    while len(head) <= MAX_LINES_ABOVE and size < 2 * MAX_LINE and (line := text.readline(MAX_LINE)):
        head.append(line if size else line.removeprefix("\ufeff"))
        size += len(_checked_utf8(line, line, len(head), request))
    layout = _find_layout(head, request)

    def blocks() -> Iterator[Callable[[], Batch]]:
        start, line = "".join(head[layout.header_lines :]), layout.header_lines + 1
        while block := start + text.read(BLOCK * min(1 + layout.width // 50, 16)):
            block += (rest := text.readline(MAX_LINE))
            if '"' in block and block.count('"') % 2:
                block += _rest_of_quote(text)
            content = _checked_utf8(block, rest, line, request)
            lines = int(np.count_nonzero(np.frombuffer(content, np.uint8)[:-1] == ord("\n"))) + 1
            yield partial(_parse, content, np.arange(line, line + lines), layout, request.name)
            start, line = "", line + lines

    return Table("text", layout.header[: layout.width], blocks(), layout.separator)


def _rest_of_quote(text: TextIO) -> str:
    """The next lines, up to the one that closes an open quote."""
    lines, size = [], 0
    for line in iter(partial(text.readline, MAX_LINE), ""):
        lines.append(line)
        size += len(line)
        if line.count('"') % 2 or size > MAX_LINE:
            break
    return "".join(lines)


def _checked_utf8(text: str, last_line: str, first: int, request: Request) -> bytes:
    """Lines as UTF-8, refused if the last is too long or any was not decoded. `first` numbers the first."""
    file, encoding = request.name, request.reading.encoding
    if len(last_line) == MAX_LINE:
        line = first + text.count("\n", 0, -1)
        raise DataError(
            f"{file}, line {line} is over {MAX_LINE:,} characters long.", "Check that it is a table."
        )
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = first + text.count("\n", 0, error.start)
        raise DataError(
            f"{file}, line {line} is not {encoding} text.",
            "Save it as UTF-8, or add its encoding under data, such as encoding: cp1252 or encoding: utf-16.",
        ) from None


def _find_layout(head: list[str], request: Request) -> _Layout:
    """The layout whose header is the first line to name the most wanted columns, under any separator."""
    declared, keys = request.reading.separator, set(map(name_key, request.columns))
    best, top = None, (-1, False, 0)
    for start, line in enumerate(head):
        is_hopeless = line in head[:start] or (len(keys) == 1 and min(keys) not in name_key(line))
        if not line.strip() or (top[0] > 0 and is_hopeless):
            continue
        # Spaces part words as well as cells, so they count only where nothing else does.
        separators = [sign for sign in ",;\t|" if sign in line] or [declared or ",", " "]
        for separator in [declared] if declared and declared in line else separators:
            layout = _layout_from(head, start, separator)
            named, lettered = header_score(layout.header, keys)
            if (score := (named, layout.fits, lettered if named else len(layout.header))) > top:
                best, top = layout, score
        # One name alone may stand in a note above the table, and one may be an id that is absent.
        if top[1] and top[0] >= max(2, len(keys) - 1):
            break
    if best is None:
        raise DataError(f"{request.name} is empty.", "Give a file with a header and rows.")
    return best


def _layout_from(head: list[str], start: int, separator: str) -> _Layout:
    """The layout that the file has if `head[start]` is its header."""
    lines = (line.replace("\t", " ").strip() if separator == " " else line for line in head[start:])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header, end = next(reader), start + reader.line_num
    rows = list(islice((cells for cells in reader if "".join(cells).strip()), 3))
    row = rows[0] if rows else []
    if separator == " " and len(header) == len(row) + 1 and header[0].endswith((":", "#")):
        header = header[1:]  # a label or a comment sign before the names
    # R gives each row a name that has no heading. Unquoted, it must be a number, and a comma could be a slip.
    is_quoted = all(line.startswith('"') for line in head[start : end + 1])
    has_names = {len(cells) for cells in rows} == {len(header) + 1} and len({c[0] for c in rows}) == len(rows)
    if has_names and row[-1] and is_quoted + (separator in " \t") + row[0].isdigit() >= 2:
        header = ["", *header]
    only_empties_differ = row and not "".join([*header[len(row) :], *row[len(header) :]]).strip()
    width = len(row if only_empties_differ else header)
    return _Layout(separator, header, end, width, len(row) == width > 1)


def _parse(content: bytes, lines: Ints, layout: _Layout, file: str) -> Batch:
    """Split a block into columns of text, and refuse ragged rows. `lines` numbers the block's lines."""
    content, uneven, names = _unpadded(content, layout.separator), [], list(map(str, range(layout.width)))

    def set_aside(row: Any) -> str:
        uneven.append(row)
        return "skip"

    is_wide = layout.width * len(content) > _MOST_RESERVED
    kind = pa.dictionary(pa.int32(), pa.string()) if is_wide else pa.string()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, kind),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    columns = [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns]
    columns = [cells.dictionary_decode() for cells in columns] if is_wide else columns
    is_even = np.ones(table.num_rows + len(uneven), bool)
    is_even[[row.number - 1 for row in uneven]] = False
    first = int(lines[0])
    if len(is_even) < len(lines):
        spans = np.ones(len(is_even), np.int64)
        spans[is_even] += sum(pc.count_substring(cells, "\n").fill_null(0).to_numpy() for cells in columns)
        spans[~is_even] += np.array([row.text.count("\n") for row in uneven], np.int64)
        _check_quotes(content, spans, first, layout, file)
        lines = lines[np.cumsum(spans) - spans]
    for row in uneven:
        if row.text.strip(f'{layout.separator}" \t'):
            raise _ragged_row_error(f"{file}, line {lines[row.number - 1]}", row.actual_columns, layout)
    lines = lines[: len(is_even)][is_even]
    for cells in columns[len(layout.header) :]:
        if (is_filled := having(cells, r"\S")).any():
            raise _ragged_row_error(f"{file}, line {lines[is_filled.argmax()]}", layout.width, layout)
    batch = Batch(columns[: len(layout.header)], lines)
    if layout.width > 1 and columns[0].null_count and (b"\n\n" in content or content.startswith(b"\n")):
        # An empty line is no row, whereas a line of separators is a row of missing values.
        batch = batch.only(np.array(list(map(bool, content.split(b"\n"))))[lines - first])
    return batch


def _unpadded(content: bytes, separator: str) -> bytes:
    """The content without the spaces that pyarrow would take for cells, or for the start of one."""
    if separator == " ":
        content = re.sub(rf"[ \t]*({_QUOTED}|[^ \t\n]+)".encode(), rb" \1", content)
        return re.sub(rb"(?m)^ |[ \t]+$", b"", content) or b"\n"
    start = rf"[{re.escape(separator)}\n]"
    # A search for one byte is many times quicker than for two.
    if b'"' in content and b' "' in content and re.search(rf'{start} +"'.encode(), b"\n" + content):
        return re.sub(rf"(^|{start}) *({_QUOTED})".encode(), rb"\1\2", content)
    return content


def _check_quotes(content: bytes, spans: Ints, first: int, layout: _Layout, file: str) -> None:
    """Refuse a stray quote, which would swallow the rows below it. `spans` counts each row's lines."""
    separator, lines = layout.separator.encode(), content.split(b"\n")
    sign = rf"\x{ord(separator):02x}"
    cell = rf'(?:{_QUOTED} *|[^"{sign}\n][^{sign}\n]*)?'
    starts = (np.cumsum(spans) - spans)[spans > 1]
    records = [lines[start : start + span] for start, span in zip(starts, spans[spans > 1], strict=True)]
    texts = pa.array(map(b"\n".join, records), pa.binary())
    is_open = ~having(texts, rf"^{cell}(?:{sign}{cell})*$")
    # Two stray quotes pair up. Then each line that they span is a whole row by itself.
    is_rows = np.array(
        [all(0 < line.count(separator) == layout.width - 1 for line in rows) for rows in records]
    )
    is_ditto = having(texts, rf'(^|{sign})"[{sign}\n]')
    is_rare = is_rows.all() and len(records) <= _FEW_LONG_ROWS * len(spans)
    if (is_stray := is_open | (is_rows & (is_ditto | is_rare))).any():
        raise DataError(
            f"{file}, line {first + starts[is_stray.argmax()]} opens a quote that is not closed in that row.",
            'Close it or remove it; for a ditto mark, write the value. Inside quotes, write a quote as "".',
        )


def _ragged_row_error(place: str, cells: int, layout: _Layout) -> DataError:
    expected = len(layout.header) if cells != len(layout.header) else layout.width
    other = "the header" if expected == len(layout.header) else "the first row"
    return DataError(
        f"{place} has {count(cells, 'cell')}, and {other} has {expected}.",
        f"Put quotes around a value that holds the separator {layout.separator!r}, or remove the extra cells."
        if cells > expected
        else "Complete the row, or remove it if it is a note or was cut short.",
    )
