"""Inputs that only count the time gone by. Every later row is beyond them, so their range says nothing."""

import numpy as np
import pandas as pd

from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.schema import Protocol

_LEAP = 1461  # days in four years, after which an hour, a day of the year or a month is as it was
_LEAPS = 8  # more than there are weekdays


def counts_time(protocol: Protocol, name: str, frame: pd.DataFrame) -> bool:
    """Whether the column is a formula over the time alone that will never come round again."""
    time, formula = protocol.time, protocol.columns[name].formula
    if not time or not formula or names_in(formula) != [time]:
        return False
    ahead, times = _LEAP * np.arange(_LEAPS), frame[time].to_numpy()
    later = times.max() + (ahead.astype("timedelta64[D]") if times.dtype.kind == "M" else ahead)
    values = evaluate(formula, pd.DataFrame({time: later}))
    return values.dtype.kind in "fM" and values.is_monotonic_increasing and values.is_unique
