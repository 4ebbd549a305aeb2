"""Typed rows as Parquet bytes: quick to write and to read, and the same bytes each time."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from deliverycli.data.rows import Rows, Values, categorical, frame_of, texts_of, values_of

_UNITS = "(unit)"  # always the last column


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
    return (
        array.to_pandas().array
        if pa.types.is_large_string(array.type)
        else array.to_numpy(zero_copy_only=False)
    )
