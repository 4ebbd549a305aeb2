"""A first look at a file that has no protocol yet."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.data.casting import cast, infer_type
from deliverycli.data.dataset import Dataset, split_sources
from deliverycli.data.rows import frame_of
from deliverycli.expressions.types import ColumnType
from deliverycli.files.header import match_names
from deliverycli.files.numbers import having
from deliverycli.files.opening import Request
from deliverycli.files.raw import RawColumn, Source
from deliverycli.files.reading import read_file
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files, Reading

_MOST_STRAY_WORDS = 20


@dataclass(frozen=True)
class Surveyed:
    type: ColumnType
    unit: str | None  # written beside the numbers, so it must be declared
    format: str | None  # of dates that are not ISO 8601
    doubtful_formats: tuple[
        str, ...
    ]  # fit equally well, so the user must choose; the values follow the first
    is_code: bool  # digits that a number would not keep, such as 007; then the type is category
    stray_words: dict[str, int]  # what does not fit the type, commonest first; gaps in the values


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


def survey(path: Path, reading: Reading, target: str, jobs: int = 1) -> Survey:
    source, sheet = read_file(Request(path, str(path), reading, [target], as_text=None), jobs)
    columns, values = {}, {}
    for name, raw in source.columns.items():
        columns[name], values[name] = _surveyed(raw, reading.missing, source.affixes.get(name))
    return Survey(
        match_names([target], source.columns, source.name)[target],
        reading.model_copy(update={"sheet": sheet}),
        columns,
        frame_of(values, len(source)),
        source,
    )


def _surveyed(raw: RawColumn, marks: tuple[str, ...], affix: str | None) -> tuple[Surveyed, Any]:
    kind = infer_type(raw)
    is_code = kind == "number" and bool(having(raw.words, r"^(0\d+|\d{16,})$").any())
    if is_code:
        kind = "category"
    elif kind == "number" and not affix and _are_compact_dates(raw):
        kind = "datetime"
    result = cast(raw, kind, marks)
    words: Counter[str] = Counter()
    if result.wrong is not None and result.wrong.any():
        spelled = raw.spelled()
        words.update(spelled.words.take(spelled.codes[result.wrong]).to_pylist())
    spelling = result.dates.format if result.dates else None
    return Surveyed(
        type=kind,
        unit=affix if kind == "number" else None,
        format=spelling,
        doubtful_formats=result.dates.rivals if result.dates else (),
        is_code=is_code,
        stray_words=dict(words.most_common(_MOST_STRAY_WORDS)),
    ), result.values


def _are_compact_dates(raw: RawColumn) -> bool:
    """Such as 20141013."""
    filled = ~np.isnan(raw.numbers)
    numbers = raw.numbers[filled]
    if not len(numbers) or numbers.min() < 1900_01_01 or numbers.max() > 2100_12_31:
        return False
    return not np.isnat(raw.dates().moments[filled]).any()
