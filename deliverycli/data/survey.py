"""Reads and types a file that has no protocol yet, for `init` to draft one."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.data.casting import Doubt, cast, in_one_case, infer_for_draft, with_date_settings
from deliverycli.data.dataset import Dataset, split_sources
from deliverycli.data.rows import Values, frame_of
from deliverycli.expressions.types import ColumnType
from deliverycli.files.location import Location
from deliverycli.files.raw import RawColumn, Source
from deliverycli.files.reading import read_file
from deliverycli.files.table import Request, match_names
from deliverycli.protocol.columns import Column
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files, Reading


@dataclass(frozen=True)
class Surveyed:
    type: ColumnType
    settings: dict[str, Any]  # what else a protocol should declare, such as its unit or format
    doubtful_formats: tuple[str, ...]  # the user must choose; the values follow the first
    digits: Doubt | None  # what the digits of a category look like
    stray_words: dict[str, int]  # what does not fit the type, commonest first; missing in the values


@dataclass(frozen=True)
class Survey:
    target: str  # as the header spells it
    reading: Reading  # with what a protocol should declare
    columns: dict[str, Surveyed]
    frame: pd.DataFrame  # every row and column in the file's order, typed as in `Rows`
    source: Source

    def split(self, protocol: Protocol) -> Dataset:
        """What the data step would make of a draft, without reading the file again."""
        assert isinstance(protocol.data, Files)
        return split_sources(protocol, protocol.data, lambda _: self.source)


def survey(location: Location, reading: Reading, target: str, jobs: int = 1) -> Survey:
    """Reads every column of the file, in the type that its cells suggest."""
    source = read_file(Request(location, str(location), reading, {target: Column()}, is_survey=True), jobs)
    columns, values = {}, {}
    for name, raw in source.columns.items():
        columns[name], values[name] = _surveyed(raw, source)
    found = source.reading
    # What nearly every file has needs no line in the draft, and a line would silence any doubt.
    if source.doubts or (found.separator in (",", None) and found.decimal != ","):
        found = found.model_copy(update={"separator": reading.separator, "decimal": reading.decimal})
    header = match_names([target], source.columns, source.name)
    return Survey(header[target], found, columns, frame_of(values, len(source)), source)


def _surveyed(raw: RawColumn, source: Source) -> tuple[Surveyed, Values]:
    column, digits = infer_for_draft(raw)
    result = cast(raw, column, source.reading.missing)
    if result.dates:
        column = with_date_settings(column, result.dates, source)
    strays: Counter[str] = Counter()
    if result.wrong is not None and result.wrong.any():
        strays.update(raw.texts_at(np.flatnonzero(result.wrong)))
    surveyed = Surveyed(
        type=column.declared_type or "category",
        settings=column.model_dump(exclude_defaults=True, exclude={"type"}),
        doubtful_formats=result.dates.rivals if result.dates else (),
        digits=digits,
        stray_words=dict(strays.most_common()),
    )
    return surveyed, in_one_case(result.values, (), ()) if column.type == "category" else result.values
