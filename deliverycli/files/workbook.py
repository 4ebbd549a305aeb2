"""Spreadsheets: xlsx, xls and ods."""

import re
import zipfile
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from deliverycli.errors import DataError
from deliverycli.files.header import MAX_LINES_ABOVE, likeness, name_key
from deliverycli.files.table import Batch, Table
from deliverycli.wording import listing

MAX_WORKBOOK_CELLS = 50_000_000

_FAR_CORNER = re.compile(rb'dimension ref="[A-Z]+[0-9]+:([A-Z]{1,3})([0-9]{1,9})"')


def open_workbook(
    path: Path, file: str, sheet: str | None, wanted: Collection[str], any_sheet: bool
) -> Table:
    keys = {name_key(name) for name in wanted}
    try:
        _refuse_huge(path, file)
        with path.open("rb") as content, CalamineWorkbook.from_filelike(content) as workbook:
            names = [found.name for found in workbook.sheets_metadata if found.typ == SheetTypeEnum.WorkSheet]
            sheets = [
                workbook.get_sheet_by_name(name, load_merged_cells=False)
                for name in _named(names, sheet, file, any_sheet)
            ]
            chosen = _choose(sheets, keys, file)
            rows = chosen.to_python(preserve_errors=True, empty_as_none=True)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        raise DataError(
            f"{file} cannot be opened as a workbook: {error}.",
            "Save it as xlsx without a password, or unpack it.",
        ) from None
    top = _header_row(rows, keys)[1]
    body = rows[top + 1 :]
    first_line = (chosen.start or (0, 0))[0] + top + 2
    batch = Batch([_column(cells) for cells in zip(*body, strict=True)], np.arange(len(body)) + first_line)
    return Table(
        [_spell(cell) for cell in rows[top]],
        iter([lambda: batch] if body else []),
        sheet=chosen.name if len(names) > 1 else None,
    )


def _refuse_huge(path: Path, file: str) -> None:
    """A sheet is loaded as a full grid up to its farthest cell, however little it holds."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        cells = 0
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(name) as sheet:
                if corner := _FAR_CORNER.search(sheet.read(4096)):
                    columns = reduce(lambda total, letter: 26 * total + letter - ord("@"), corner[1], 0)
                    cells += columns * int(corner[2])
        if (
            cells > MAX_WORKBOOK_CELLS
            or sum(entry.file_size for entry in archive.filelist) > 60 * MAX_WORKBOOK_CELLS
        ):
            raise DataError(
                f"the sheets of {file} span over {MAX_WORKBOOK_CELLS:,} cells.",
                "Delete any stray cell far from the table, or save the table as CSV.",
            )


def _named(names: list[str], sheet: str | None, file: str, any_sheet: bool) -> list[str]:
    if sheet is None:
        return names
    if found := [name for name in names if name.strip().casefold() == sheet.strip().casefold()]:
        return found
    if any_sheet:
        return names
    raise DataError(f"{file} has no sheet named {sheet!r}.", f"Its sheets are {listing(map(repr, names))}.")


def _choose(sheets: list[CalamineSheet], keys: set[str], file: str) -> CalamineSheet:
    """The one sheet that names the most wanted columns."""
    filled = [sheet for sheet in sheets if sheet.start is not None]
    if not filled:
        raise DataError(f"{file} is empty.", "Give a workbook with a header and rows.")
    named = [_header_row(sheet.to_python(nrows=MAX_LINES_ABOVE), keys)[0] for sheet in filled]
    best = [sheet for sheet, found in zip(filled, named, strict=True) if found == max(named)]
    if len(best) > 1 and max(named):
        raise DataError(
            f"{file} has the columns on several sheets: {listing(repr(sheet.name) for sheet in best)}.",
            f"Name one under data, as in sheet: {best[0].name!r} (for init, --sheet).",
        )
    return max(best, key=lambda sheet: sheet.height)


def _header_row(rows: list[list[Any]], keys: set[str]) -> tuple[int, int]:
    """How many wanted names the header has, and its position."""
    scores = [likeness([_spell(cell) for cell in row], keys) for row in rows[:MAX_LINES_ABOVE]]
    best = max(scores, default=(0, 0))
    # The first row that has the names, unless it is a title that happens to be one of them.
    complete = (i for i, (named, lettered) in enumerate(scores) if named == best[0] > 0 and lettered > 1)
    return best[0], next(complete, scores.index(best) if scores else 0)


def _column(cells: Sequence[Any]) -> pa.Array:
    if set(map(type, cells)) <= {float, int, type(None)}:
        return pa.array(np.array(cells, np.float64), from_pandas=True)
    return pa.array([cell if type(cell) is str else _spell(cell) for cell in cells], pa.string())


def _spell(cell: Any) -> str:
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
