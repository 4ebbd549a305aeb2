"""Columns as numbers, and such a number as its column would show it."""

from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats

ColumnValues = Floats | pd.Categorical


def numbers_of(column: "pd.Series[Any]") -> Floats:
    """A number as it is, a date in microseconds since 1970 and text as codes, with NaN for a gap."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(np.float64)
    if column.dtype.kind == "M":
        moments = column.to_numpy("datetime64[us]")
        return np.where(np.isnat(moments), np.nan, moments.astype(np.int64))
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, np.nan, codes)


def numbers_or_levels(column: "pd.Series[Any]") -> ColumnValues:
    return numbers_of(column) if column.dtype.kind in "fiubM" else pd.Categorical(column)


def spell(value: float, kind: str = "number") -> str:
    if kind == "datetime":
        moment = np.datetime64(int(value), "us").astype("datetime64[s]")
        return str(moment).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e16 else f"{value:.6g}"
