"""Spreadsheets: xlsx, xls and ods."""

import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import reduce
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
)

from deliverycli.errors import DataError
from deliverycli.files.table import MAX_LINES_ABOVE, Batch, Request, Table, header_score, name_key
from deliverycli.wording import listing

MAX_WORKBOOK_CELLS = 50_000_000  # a sheet is loaded as a full grid, however little it holds

_FAR_CORNER = re.compile(rb'dimension ref="[A-Z]+[0-9]+:([A-Z]{1,3})([0-9]{1,9})"')
_CELL = 'c r="([A-Z]{1,3})([0-9]{1,9})"'


def open_workbook(path: Path, request: Request) -> Table:
    """The sheet that has the wanted columns, as a table of one batch."""
    file, keys = request.name, set(map(name_key, request.columns))
    try:
        _refuse_huge(path, file)
        with path.open("rb") as content, CalamineWorkbook.from_filelike(content) as workbook:
            names = [found.name for found in workbook.sheets_metadata if found.typ == SheetTypeEnum.WorkSheet]
            sheets = [
                workbook.get_sheet_by_name(n, load_merged_cells=True) for n in _sheets_to_try(names, request)
            ]
        chosen = _choose_sheet(sheets, keys, file)
        rows: list[list[Any]] = chosen.to_python(preserve_errors=True, empty_as_none=True)
        top = _header_row(rows, keys)[1]
        _fill_merged(rows, chosen, top)
        _spell_percentages(rows, chosen, top, path, request)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError, RuntimeError) as error:
        raise DataError(
            f"{file} cannot be opened as a workbook: {error}.",
            "Save it as xlsx without a password, or unpack it.",
        ) from None
    header, body = list(map(_spell, rows[top])), rows[top + 1 :]
    lines = np.arange(len(body)) + (chosen.start or (0, 0))[0] + top + 2
    batches = [lambda: Batch(list(map(_column, zip(*body, strict=True))), lines)] if body else []
    return Table("workbook", header, iter(batches), sheet=chosen.name if len(names) > 1 else None)


def _fill_merged(rows: list[list[Any]], sheet: CalamineSheet, top: int) -> None:
    """Copy a merged cell's value down its rows, but not across: such a cell is a title or a note."""
    first_row, first_column = sheet.start or (0, 0)
    try:
        ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # in ods
        return
    for (start, column), (end, _) in ranges:
        start, column = start - first_row, column - first_column
        if start >= 0 and start != top and 0 <= column < sheet.width:
            for cells in rows[start + 1 : end - first_row + 1]:
                cells[column] = rows[start][column]


def _spell_percentages(
    rows: list[list[Any]], sheet: CalamineSheet, top: int, path: Path, request: Request
) -> None:
    """Rewrite cells that are shown as 35% as that text, in columns whose unit is % or may be."""
    declared = {name_key(name) for name, column in request.columns.items() if column.unit == "%"}
    wanted = {
        i for i, cell in enumerate(rows[top]) if request.is_survey or name_key(_spell(cell)) in declared
    }
    if not wanted or request.reading.is_format_1:
        return
    first_row, first_column = sheet.start or (0, 0)
    for row, column in _shown_in_percent(path, sheet.name):
        row, column = row - first_row, column - first_column
        if column in wanted and top < row < len(rows) and type(share := rows[row][column]) in (int, float):
            rows[row][column] = _spell(float(f"{100 * share:.15g}")) + "%"


def _position(letters: bytes, digits: bytes) -> tuple[int, int]:
    """The row and column of a cell such as B7, counted from 0."""
    return int(digits) - 1, reduce(lambda total, letter: 26 * total + letter - ord("@"), letters, 0) - 1


def _shown_in_percent(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """The positions of an xlsx sheet's cells with a percent format, which calamine does not give."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if not {"xl/styles.xml", "xl/workbook.xml"} <= set(archive.namelist()):
            return

        def elements(part: str, tag: str) -> list[dict[str, str]]:
            return [found.attrib for found in ElementTree.fromstring(archive.read(part)).iterfind(tag)]

        # A sign in quotes or brackets, or after \, _ or *, is text or padding. Formats 9 and 10 are built in.
        own = elements("xl/styles.xml", "{*}numFmts/*")
        percent = {
            "9",
            "10",
            *(f["numFmtId"] for f in own if "%" in re.sub(r'".*?"|\[.*?]|[\\_*].', "", f["formatCode"])),
        }
        styles = enumerate(elements("xl/styles.xml", "{*}cellXfs/*"))
        if not (shown := "|".join(str(i) for i, style in styles if style.get("numFmtId") in percent)):
            return
        link = next(found for found in elements("xl/workbook.xml", "{*}sheets/*") if found["name"] == sheet)
        parts = {found["Id"]: found["Target"] for found in elements("xl/_rels/workbook.xml.rels", "*")}
        part = next(parts[value] for key, value in link.items() if key.endswith("}id"))
        content = archive.read(part[1:] if part.startswith("/") else f"xl/{part}")
    for cell in re.finditer(rf'{_CELL}[^>]* s="(?:{shown})"'.encode(), content):
        yield _position(cell[1], cell[2])


def _refuse_huge(path: Path, file: str) -> None:
    """Refuse an xlsx file whose sheets span too many cells to load."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        is_huge = sum(entry.file_size for entry in archive.filelist) > 60 * MAX_WORKBOOK_CELLS
        sheets = (name for name in archive.namelist() if "worksheets/" in name)
        if is_huge or sum(_cells_spanned(archive, name) for name in sheets) > MAX_WORKBOOK_CELLS:
            raise DataError(
                f"the sheets of {file} span over {MAX_WORKBOOK_CELLS:,} cells.",
                "Delete any stray cell far from the table, or save the table as CSV.",
            )


def _cells_spanned(archive: zipfile.ZipFile, name: str) -> int:
    """The size of a sheet's grid up to its far corner, found without loading it."""
    with archive.open(name) as sheet:
        start = sheet.read(4096)
        corners = [_position(*found) for found in _FAR_CORNER.findall(start)]
        # The stated corner counts cells that are only coloured, so a far one is checked against the values.
        if any(row * column > MAX_WORKBOOK_CELLS / 10 for row, column in corners):
            filled = re.findall(f"{_CELL}[^>/]*><(?!/)".encode(), start + sheet.read())
            corners = [_position(*found) for found in filled]
    return math.prod(max(side) + 1 for side in zip(*corners, strict=True))


def _sheets_to_try(names: list[str], request: Request) -> list[str]:
    """The declared sheet, or else all. Only the study's own file must have the declared one."""
    sheet = request.reading.sheet
    found = [name for name in names if sheet and name.strip().casefold() == sheet.strip().casefold()]
    if sheet and not found and not request.is_foreign:
        raise DataError(
            f"{request.name} has no sheet named {sheet!r}.", f"Its sheets are {listing(map(repr, names))}."
        )
    return found or names


def _choose_sheet(sheets: list[CalamineSheet], keys: set[str], file: str) -> CalamineSheet:
    """The one sheet that names the most wanted columns."""
    filled = [sheet for sheet in sheets if sheet.start is not None]
    if not filled:
        raise DataError(f"{file} is empty.", "Give a workbook with a header and rows.")
    named = [_header_row(sheet.to_python(nrows=MAX_LINES_ABOVE), keys)[0] for sheet in filled]
    best = [sheet for sheet, found in zip(filled, named, strict=True) if found == max(named)]
    if len(best) > 1 and max(named):
        raise DataError(
            f"{file} has the columns on several sheets: {listing(repr(sheet.name) for sheet in best)}.",
            f"Name one under data, as in sheet: {best[0].name!r}.",
        )
    return max(best, key=lambda sheet: sheet.height)


def _header_row(rows: list[list[Any]], keys: set[str]) -> tuple[int, int]:
    """How many wanted names the header has, and its position."""
    scores = [header_score([_spell(cell) for cell in row], keys) for row in rows[:MAX_LINES_ABOVE]]
    best = max(scores, default=(0, 0))
    # The first row that has the names, unless it is a title that happens to be one of them.
    complete = (i for i, (named, lettered) in enumerate(scores) if named == best[0] > 0 and lettered > 1)
    return best[0], next(complete, scores.index(best) if scores else 0)


def _column(cells: Sequence[Any]) -> pa.Array:
    """The cells as floats if all are numbers or empty, and else as text."""
    if set(map(type, cells)) <= {float, int, type(None)}:
        return pa.array(np.array(cells, np.float64), from_pandas=True)
    return pa.array([cell if type(cell) is str else _spell(cell) for cell in cells], pa.string())


def _spell(cell: Any) -> str:
    """A cell as the text that a CSV file would hold."""
    if cell is None:
        return ""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # Beside text such as 1.234,5 a number with three decimals must not pass for thousands.
        return text + "0" * (text[-4:-3] == "." and "e" not in text)
    return cell.isoformat(" ").removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)
