"""Columns as numbers, and such a number as its column would show it."""

from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.rows import Values, levels_of, values_of

ColumnValues = Floats | pd.Categorical


def numbers_of(column: "pd.Series[Any] | Values") -> Floats:
    """A number as it is, a date in microseconds since 1970 and text as codes, with NaN for a gap."""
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
    if kind == "datetime":
        moment = np.datetime64(int(value), "us").astype("datetime64[s]")
        return str(moment).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e16 else f"{value:.6g}"
