"""A column as the range sees it: numbers, or levels."""

from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats
from deliverycli.evaluation.records import Extent, Side

Values = Floats | pd.Categorical


def values_of(column: "pd.Series[Any]") -> Values:
    """Levels for text, and floats for the rest: microseconds for a date, and NaN for a gap."""
    if column.dtype.kind == "M":
        moments = column.to_numpy("datetime64[us]")
        return np.where(np.isnat(moments), np.nan, moments.astype(np.int64))
    if isinstance(column.array, pd.Categorical):
        return column.array
    return column.to_numpy(np.float64) if column.dtype.kind in "fiub" else pd.Categorical(column)


def extent_of(column: "pd.Series[Any]") -> Extent:
    values = values_of(column)
    gaps = bool(pd.isna(values).any())
    if isinstance(values, pd.Categorical):
        present = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories)) > 0
        return Extent(kind="category", gaps=gaps, levels=tuple(sorted(values.categories[present].tolist())))
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isnan(low):
        return Extent(kind="number", gaps=gaps)
    return Extent(kind="datetime" if column.dtype.kind == "M" else "number", gaps=gaps, low=low, high=high)


def on_side(side: Side, values: Values) -> Bools:
    if isinstance(values, pd.Categorical):
        if side.level not in values.categories:
            return np.zeros(len(values), bool)
        return np.asarray(values.codes == values.categories.get_loc(side.level))
    above = values > (-np.inf if side.above is None else side.above)
    return above if side.below is None else above & (values < side.below)


def spell(value: float, kind: str = "number") -> str:
    if kind == "datetime":
        return (
            str(np.datetime64(int(value), "us").astype("datetime64[s]"))
            .replace("T", " ")
            .removesuffix(" 00:00:00")
        )
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e16 else f"{value:.6g}"
