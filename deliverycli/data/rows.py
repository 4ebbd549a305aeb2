"""Typed rows in memory, as numbers, and as Parquet bytes."""

import io
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import union_categoricals

from deliverycli.arrays import Bools, Floats, Ints

Values = Any  # a column of `Rows` without the frame: a numpy array, a `Categorical`, or pandas' array of text

_UNITS = "(unit)"  # always the last column

_FEW_LEVELS = 4  # as in a request of a row or so

ColumnValues = Floats | pd.Categorical


@dataclass(frozen=True)
class Rows:
    """The declared columns of some rows, on a plain range index.

    A number or boolean is float64 (0 or 1), NaN if missing and never infinite. A category or group is a
    `Categorical` of text, an id is text, and a datetime is `datetime64[us]` without a time zone.
    """

    frame: pd.DataFrame
    units: Ints  # rows with the same number belong together (a group, or copies); unique across splits

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, which: Ints | Bools | slice) -> "Rows":
        return Rows(self.frame.iloc[which].reset_index(drop=True), self.units[which])


@dataclass(frozen=True)
class BareFrame:
    """Typed columns without pandas, which takes longer to hand one over than a model to predict a row."""

    columns: dict[str, Values]
    rows: int

    def __len__(self) -> int:
        return self.rows

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Values:
        return self.columns[name]


AnyFrame = pd.DataFrame | BareFrame


def as_frame(rows: AnyFrame) -> pd.DataFrame:
    return frame_of(rows.columns, len(rows)) if isinstance(rows, BareFrame) else rows


def sample_of(rows: int, most: int) -> Ints:
    """Positions of up to `most` rows, in order. At random, since a stride could fall in with a cycle."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def frame_of(columns: dict[str, Values], rows: int) -> pd.DataFrame:
    """A frame that shares the columns' memory."""
    return pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)


def values_of(column: "pd.Series[Any] | Values") -> Values:
    """A column's array without its index, and without a copy."""
    if not isinstance(column, pd.Series):
        return column
    return column.to_numpy() if column.dtype.kind in "fM" else column.array


def levels_of(column: "pd.Series[Any] | Values") -> pd.Categorical:
    values = values_of(column)
    return values if isinstance(values, pd.Categorical) else pd.Categorical(values)


def categorical(codes: NDArray[Any], words: pa.Array) -> pd.Categorical:
    """Cells that point into `words` (-1 if missing), with the levels that occur, sorted and each once."""
    used = np.zeros(len(words) + 1, bool)
    used[codes] = True
    distinct = words.filter(used[:-1]).dictionary_encode()
    order = pc.sort_indices(distinct.dictionary).to_numpy()
    new_codes = np.full(len(used), -1, np.int32)
    new_codes[:-1][used[:-1]] = np.argsort(order)[distinct.indices.to_numpy()]
    levels = distinct.dictionary.take(order)
    kind = _type_of_few(*levels.to_pylist()) if len(levels) <= _FEW_LEVELS else _type_of(levels)
    return pd.Categorical.from_codes(new_codes[codes], dtype=kind, validate=False)


def _type_of(levels: pa.Array) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(levels.to_pandas()))


@lru_cache(4096)
def _type_of_few(*levels: str) -> pd.CategoricalDtype:
    """A service meets the same levels row after row, and making a type takes longer than predicting."""
    return _type_of(pa.array(levels, pa.large_string()))


def taken(values: Values, positions: Ints) -> Values:
    """Some values of a column. A category keeps no level of the rows left behind."""
    if isinstance(values, pd.Categorical):
        return categorical(values.codes[positions], texts_of(values.categories))
    return values.take(positions)


def texts_of(values: Values) -> pa.Array:
    texts = pa.array(values, pa.large_string(), from_pandas=True)
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """One frame after another, with each category's levels united."""
    columns = {name: _end_to_end([frame[name] for frame in frames]) for name in frames[0].columns}
    return frame_of(columns, sum(map(len, frames)))


def _end_to_end(parts: list["pd.Series[Any]"]) -> Values:
    if all(part.dtype == np.float64 for part in parts):
        return np.concatenate([part.to_numpy() for part in parts])
    is_category = isinstance(parts[0].dtype, pd.CategoricalDtype)
    return union_categoricals(parts, sort_categories=True) if is_category else pd.concat(parts).array


def joined(earlier: Rows, later: Rows) -> Rows:
    return Rows(stacked([earlier.frame, later.frame]), np.concatenate([earlier.units, later.units]))


def frame_to_parquet(frame: pd.DataFrame) -> memoryview:
    return _written(_arrays(frame), list(frame.columns))


def rows_to_parquet(rows: Rows) -> memoryview:
    arrays = [*_arrays(rows.frame), pa.array(rows.units)]
    return _written(arrays, [*rows.frame.columns, _UNITS])


def frame_from_parquet(content: bytes | memoryview) -> pd.DataFrame:
    file = pq.ParquetFile(pa.BufferReader(content))
    return frame_of(dict(_columns(file)), file.metadata.num_rows)


def rows_from_parquet(content: bytes | memoryview) -> Rows:
    *columns, (_, units) = _columns(pq.ParquetFile(pa.BufferReader(content)))
    return Rows(frame_of(dict(columns), len(units)), units)


def _arrays(frame: pd.DataFrame) -> list[pa.Array]:
    return [_array(values_of(column)) for _, column in frame.items()]


def _array(values: Values) -> pa.Array:
    if isinstance(values, pd.Categorical):
        levels = texts_of(values.categories).cast(pa.string())
        return pa.DictionaryArray.from_arrays(values.codes.astype(np.int32), levels, mask=values.codes < 0)
    return pa.array(values) if values.dtype.kind in "fM" else texts_of(values)


def _written(arrays: list[pa.Array], names: list[str]) -> memoryview:
    fields = [
        pa.field(name, array.type, nullable=array.null_count > 0)
        for name, array in zip(names, arrays, strict=True)
    ]
    sink = io.BytesIO()  # grows in place, where pyarrow's buffer would be copied
    pq.write_table(
        pa.Table.from_arrays(arrays, schema=pa.schema(fields)),
        sink,
        row_group_size=1 << 26,
        compression="none",
        use_dictionary=[field.name for field in fields if pa.types.is_dictionary(field.type)],
        write_statistics=False,  # the footer would show the sealed rows' extremes
    )
    return sink.getbuffer()


def _columns(file: pq.ParquetFile) -> list[tuple[str, Values]]:
    table = file.read()
    pa.default_memory_pool().release_unused()  # the pages as they were decoded
    return [(name, _values(column)) for name, column in zip(table.column_names, table.columns, strict=True)]


def _values(column: pa.ChunkedArray) -> Values:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(array.type):
        return categorical(array.indices.fill_null(-1).to_numpy(), array.dictionary)
    if pa.types.is_large_string(array.type):
        return array.to_pandas().array
    return array.to_numpy(zero_copy_only=False)


def ordered_by(first: NDArray[Any], *others: NDArray[Any]) -> Ints:
    """The order that sorts rows by each key in turn, stably, with missing values last.

    Only rows that tie in the first key are sorted by the rest, which is many times faster than `np.lexsort`.
    """
    order = np.argsort(first)
    values = first[order]
    is_missing = values != values
    tied = np.zeros(len(order) + 1, bool)
    tied[1:-1] = (values[1:] == values[:-1]) | is_missing[:-1]
    spots = np.flatnonzero(tied[1:] | tied[:-1])
    rows = np.sort(order[spots])
    order[spots] = rows[np.lexsort([key[rows] for key in (*reversed(others), first)])]
    return order


def band_of(edges: ArrayLike, values: Floats) -> Ints:
    """How many of the rising `edges` lie below each value. For under 256, counting beats a binary search."""
    limits = np.asarray(edges, np.float64)
    return len(limits) - (values <= limits[:, None]).sum(axis=0, dtype=np.uint8).astype(np.int64)


def numbers_of(column: "pd.Series[Any] | Values") -> Floats:
    """A number as it is, a date in microseconds since 1970 and text as codes, with NaN where missing."""
    values = values_of(column)
    if values.dtype.kind in "fiub":
        return np.asarray(values, np.float64)
    if values.dtype.kind == "M":
        moments = np.asarray(values, "datetime64[us]")
        return np.where(np.isnat(moments), np.nan, moments.astype(np.int64))
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, np.nan, codes)


def numbers_or_levels(column: "pd.Series[Any] | Values") -> ColumnValues:
    return numbers_of(column) if column.dtype.kind in "fiubM" else levels_of(column)


def spell(value: float, kind: str = "number") -> str:
    """A number as short text, or as a date and time if `kind` is datetime."""
    if kind == "datetime":
        moment = np.datetime64(int(value), "us").astype("datetime64[s]")
        return str(moment).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e16 else f"{value:.6g}"
