"""Rows that are held in memory, a query's or a data frame's: their types, order and digest."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.errors import UsageError
from deliverycli.files.raw import array_of, plain_array


def table_of(frame: Any) -> pa.Table:
    """A pandas or Polars frame as a table. A pandas index is a column if it has a name, or holds dates."""
    if isinstance(frame, pd.DataFrame):
        levels = map(frame.index.get_level_values, range(frame.index.nlevels))
        kept = [level for level in levels if level.name is not None or level.dtype.kind == "M"]
        columns = [("date" if level.name is None else level.name, level.to_series()) for level in kept]
        columns = [*(pair for pair in columns if pair[0] not in frame.columns), *frame.items()]
        return pa.table([array_of(cells) for _, cells in columns], [str(name) for name, _ in columns])
    if not (hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns")):
        remedy = (
            "Pass frame.collect()." if hasattr(frame, "collect") else "Make one with pandas.DataFrame(...)."
        )
        raise UsageError(
            f"the data must be a pandas or Polars DataFrame, not {type(frame).__name__}.", remedy
        )
    return plain_table(frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame))


def plain_table(table: pa.Table) -> pa.Table:
    return pa.table([plain_array(cells.combine_chunks()) for cells in table.columns], table.column_names)


def in_fixed_order(table: pa.Table) -> pa.Table:
    """The rows in an order that depends on them alone. It is shuffled, so that it shows no trend."""
    names = list(map(str, range(table.num_columns)))
    order = pc.sort_indices(table.rename_columns(names), [(name, "ascending") for name in names]).to_numpy()
    return table.take(order[np.random.RandomState(0).permutation(len(order))])  # whose stream never changes


def table_sha256(table: pa.Table) -> str:
    """The digest of a table's names, types and values, in their order."""
    digest = hashlib.sha256(json.dumps([(field.name, str(field.type)) for field in table.schema]).encode())
    for cells in table.columns:
        digest.update(cells.is_null().to_numpy().tobytes())
        values = cells.drop_null().combine_chunks()  # What a buffer holds under a null is arbitrary.
        if not pa.types.is_primitive(values.type) or pa.types.is_boolean(values.type):
            texts = values.cast(pa.large_string())
            ends = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][: len(texts) + 1]
            digest.update(np.diff(ends).data)
            digest.update(memoryview(texts.buffers()[2] or b"")[ends[0] : ends[-1]])
        elif len(values):
            width = values.type.byte_width
            digest.update(values.buffers()[1].slice(values.offset * width, len(values) * width))
    return digest.hexdigest()
