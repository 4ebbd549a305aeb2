"""Many files as one table, with a column for each partition such as year=2024."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from deliverycli.errors import DataError
from deliverycli.files.location import root_of
from deliverycli.files.table import Batch, Request, Table, column_names, name_key
from deliverycli.wording import listing

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")  # 007 is a code, and stays text

Opener = Callable[[Path, Request], AbstractContextManager[Table]]


def open_folder(path: Path, files: list[Path], request: Request, stack: ExitStack, opened: Opener) -> Table:
    """The files at `path` in turn, with their columns in the order of the first. `stack` closes them."""
    root = root_of(path)
    # A file is named as the user would name it, starting from the folder or pattern that they gave.
    shown = Path(
        *Path(request.name).parts[: len(Path(request.name).parts) - len(path.relative_to(root).parts)]
    )
    names = [str(shown / file.relative_to(root)) for file in files]
    with opened(files[0], replace(request, name=names[0])) as first:
        header = _with_partitions(first, names[0], _partitions(files[0], root))
    keys = list(map(name_key, header))

    def batches() -> Iterator[Callable[[], Batch]]:
        dated: dict[str, str] = {}
        for file, name in zip(files, names, strict=True):
            with opened(file, replace(request, name=name)) as table:
                partitions = _partitions(file, root)
                own = _with_partitions(table, name, partitions)
                _refuse_other_columns(own, header, name, names[0])
                _refuse_other_layout(table, first, dated, name, names[0])
                values = [_typed(partitions[column]) for column in own[len(table.header) :]]
                order = list(map(list(map(name_key, own)).index, keys)) if own != header else range(len(own))
                for parse in table.batches:
                    yield partial(_completed, parse, values, list(order), name, table.kind != "typed")

    return replace(first, header=header, batches=stack.enter_context(closing(batches())))  # type: ignore[type-var]


def _partitions(file: Path, root: Path) -> dict[str, str]:
    """The values that the file's folders name: those below the root, and those that end the root's path."""
    above = takewhile(lambda part: "=" in part, reversed(root.parts))
    parts = [*reversed(list(above)), *file.relative_to(root).parts[:-1]]
    return {unquote(key): unquote(value) for key, sign, value in (p.partition("=") for p in parts) if sign}


def _with_partitions(table: Table, file: str, partitions: dict[str, str]) -> list[str]:
    """The file's own header, and then the partitions that it does not hold itself."""
    held = set(map(name_key, column_names(table.header, file)[0]))
    return [*table.header, *(key for key in partitions if name_key(key) not in held)]


def _typed(value: str) -> pa.Scalar:
    if _WHOLE.fullmatch(value):
        return pa.scalar(int(value))  # which is read far more quickly than its text
    return pa.scalar(None if value == _NO_VALUE else value, pa.string())


def _completed(
    parse: Callable[[], Batch], values: list[pa.Scalar], order: list[int], file: str, has_blanks: bool
) -> Batch:
    batch = parse()
    if values and has_blanks:  # or a partition's value would make a row of an empty line
        batch = batch.without_empty_rows()
    columns = [*batch.columns, *(pa.repeat(value, len(batch.lines)) for value in values)]
    return Batch([columns[position] for position in order], batch.lines, file)


def _refuse_other_columns(own: list[str], header: list[str], file: str, first: str) -> None:
    ours, theirs = (
        {name_key(name): name for name in column_names(cells, file)[0]} for cells in (own, header)
    )
    lacks = [repr(name) for key, name in theirs.items() if key not in ours]
    adds = [repr(name) for key, name in ours.items() if key not in theirs]
    if lacks or adds:
        faults = [
            f"{verb} {listing(names, most=5)}" for verb, names in (("lacks", lacks), ("has", adds)) if names
        ]
        raise DataError(
            f"{file} has other columns than {first}: it {' and '.join(faults)}.",
            "Give all the files the same columns, or choose some of them with a pattern, such as *.parquet.",
        )


def _refuse_other_layout(
    table: Table, first: Table, dated: dict[str, str], file: str, first_file: str
) -> None:
    """Refuses a file that would be misread as the others are. `dated` gathers what each column holds."""
    if (table.kind, table.separator) != (first.kind, first.separator):
        raise DataError(
            f"{file} is not saved as {first_file} is: its format or separator differs.",
            "Save all the files alike, or choose some of them with a pattern, such as *.parquet.",
        )
    for name, kind in zip(table.header, table.types, strict=False):
        held = "dates" if pa.types.is_timestamp(kind) or pa.types.is_date(kind) else "no dates"
        held = f"times in {kind.tz}" if getattr(kind, "tz", None) else held
        if not pa.types.is_null(kind) and (earlier := dated.setdefault(name_key(name), held)) != held:
            raise DataError(
                f"{file}, column {name!r} holds {held}, and the files before it hold {earlier}.",
                "Save the column with one type in all the files.",
            )
