"""Typed rows in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

from deliverycli.arrays import Bools, Ints

Values = Any  # a column of `Rows` without the frame: a numpy array, a `Categorical`, or pandas' array of text


@dataclass(frozen=True)
class Rows:
    """The declared columns of some rows, on a plain range index.

    A number or boolean is float64 (0 or 1), with NaN for a gap and never infinite. A category or group is a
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
    if not isinstance(column, pd.Series):
        return column
    return column.to_numpy() if column.dtype.kind in "fM" else column.array


def levels_of(column: "pd.Series[Any] | Values") -> pd.Categorical:
    values = values_of(column)
    return values if isinstance(values, pd.Categorical) else pd.Categorical(values)


def categorical(codes: NDArray[Any], words: pa.Array) -> pd.Categorical:
    """Cells that point into `words` (-1 for a gap), with the levels that occur, sorted and each once."""
    used = np.zeros(len(words) + 1, bool)
    used[codes] = True
    distinct = words.filter(used[:-1]).dictionary_encode()
    order = pc.sort_indices(distinct.dictionary).to_numpy()
    new_codes = np.full(len(used), -1, np.int32)
    new_codes[:-1][used[:-1]] = np.argsort(order)[distinct.indices.to_numpy()]
    levels = pd.Index(distinct.dictionary.take(order).to_pandas())
    return pd.Categorical.from_codes(new_codes[codes], levels, validate=False)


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
