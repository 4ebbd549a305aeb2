"""CSV that keeps numbers exact, and text as text when a spreadsheet opens it."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

ROW = "row"  # the column of row numbers, from 1, where there is no id

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?\d*\.?\d+([eE][+-]?\d+)?$"


def with_ids(name: str, ids: Any, figures: dict[str, Any]) -> dict[str, Any]:
    """The id column before the figures, renamed if one of them has its name."""
    return {f"{name} (id)" if name in figures else name: ids, **figures}


def with_copies(figures: dict[str, Any], copies: Mapping[str, Any]) -> dict[str, Any]:
    """The figures and then columns of the source, each renamed if a figure has its name."""
    return figures | {f"{name} (source)" if name in figures else name: one for name, one in copies.items()}


def without_guard(texts: Any) -> Any:
    """Text as it was before `csv_bytes` put an apostrophe in front."""
    plain = pa.array(texts, from_pandas=True).cast(pa.large_string())
    return pc.replace_substring_regex(plain, "^'" + _FORMULA[1:], r"\1").to_pandas().array


def csv_bytes(columns: Mapping[str, Any], header: bool = True) -> bytes:
    """Arrays or series as UTF-8 CSV, with NaN and empty text as empty cells.

    To write a file in batches, pass `header=False` for all but the first.
    """
    names = _as_text(pa.array(list(columns))).fill_null("").to_pylist()
    arrays = [plain_times(pa.array(values, from_pandas=True)) for values in columns.values()]
    cells = [array if pa.types.is_primitive(array.type) else _as_text(array) for array in arrays]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(cells, names=names), sink, pyarrow.csv.WriteOptions(include_header=header))
    return bytes(sink.getvalue().to_pybytes())


def plain_times(array: Any) -> Any:
    """Dates as ISO text, with no time of day if all are at midnight; any other array as it is."""
    if not pa.types.is_timestamp(array.type):
        return array
    text = pc.replace_substring_regex(array.cast(pa.string()), r"\.0+(Z|[+-]\d+)?$", r"\1")
    # pandas reads a column in one format, so midnight keeps its time wherever any other row has one.
    is_daily = pc.all(pc.ends_with(text, " 00:00:00")).as_py()
    return pc.utf8_slice_codeunits(text, 0, -len(" 00:00:00")) if is_daily else text


def _as_text(array: Any) -> Any:
    """The array as text, with an apostrophe before what a spreadsheet would run. An id such as -7 stays."""
    text = array.cast(pa.string())
    runs = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    safe = pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
    return pc.if_else(pc.equal(text, ""), None, safe)
