"""New rows to predict."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.data.columns import Typed, apply_columns, read_columns
from deliverycli.data.history import looked_back_on
from deliverycli.data.rows import BareFrame
from deliverycli.data.type_errors import refuse_wrong_types
from deliverycli.errors import DataError
from deliverycli.files.header import column_names, match_names
from deliverycli.files.numbers import Decimal
from deliverycli.files.raw import Source, from_series
from deliverycli.files.reading import read_batches, read_file
from deliverycli.files.table import Request
from deliverycli.protocol.columns import Column
from deliverycli.protocol.sources import Reading
from deliverycli.wording import listing


def read_inputs(path: Path, columns: dict[str, Column], reading: Reading) -> Iterator[pd.DataFrame]:
    """Every row in order, a batch at a time. An id column that the file lacks is left out.

    Where columns look back there is one batch, since any row may be another's history.
    """
    columns, optional = _inputs(columns)
    request = Request(path, str(path), reading, read_columns(columns), optional, is_foreign=True)
    for source in [_with_history(request, columns)] if looked_back_on(columns) else read_batches(request):
        typed = _typed(source, columns, reading, optional)
        # Later batches are read as the first was.
        columns = typed.columns
        yield typed.frame(columns)


def _with_history(request: Request, columns: dict[str, Column]) -> Source:
    source = read_file(replace(request, optional=list(request.columns)), 1)
    _refuse_absent_history(source.name, source.columns, columns)
    return source


def _refuse_absent_history(name: str, header: Collection[str], columns: dict[str, Column]) -> None:
    wanted = [used for used in looked_back_on(columns) if used in read_columns(columns)]
    if absent := [used for used in wanted if used not in match_names(wanted, header, name, optional=wanted)]:
        raise DataError(
            f"{name} has no column named {listing(map(repr, absent))}, and the model needs its history.",
            "Give the earlier rows together with the rows to predict, whose outcomes may be left empty.",
        )


def conform(frame: pd.DataFrame, columns: dict[str, Column], reading: Reading) -> BareFrame:
    """A user's own frame, typed as `read_inputs` would type it."""
    columns, optional = _inputs(columns)
    name = "the data frame"
    header, repeated = column_names([str(label) for label in frame.columns.tolist()], name)
    _refuse_absent_history(name, header, columns)
    matched = match_names(read_columns(columns), header, name, repeated, optional)
    series = dict(zip(header, (column for _, column in frame.items()), strict=True))
    decimal = Decimal(reading.decimal or Decimal.LIKELY_POINT)
    raw = {
        ours: from_series(
            series[theirs],
            None if columns[ours].declared_type == "category" else decimal,
            columns[ours].may_be_text,
        )
        for ours, theirs in matched.items()
    }
    source = Source(name, raw, np.arange(1, len(frame) + 1), reading=reading, is_foreign=True)
    values = _typed(source, columns, reading, optional).values
    return BareFrame({name: values[name] for name in columns if name in values}, len(frame))


def _inputs(columns: dict[str, Column]) -> tuple[dict[str, Column], list[str]]:
    """The columns without the target, unless it is looked back on, and those of them that may be absent."""
    used = {name for column in columns.values() if column.role != "id" for name in column.uses}
    needs_target = bool(looked_back_on(columns))
    columns = {name: column for name, column in columns.items() if column.role != "target" or needs_target}
    return columns, [
        name for name in read_columns(columns) if columns[name].role == "id" and name not in used
    ]


def _typed(source: Source, columns: dict[str, Column], reading: Reading, optional: list[str]) -> Typed:
    typed = apply_columns(source, columns, reading.missing, optional)
    refuse_wrong_types(typed)
    return typed
