"""Inputs that only count the time gone by. Every later row is beyond them, so their range says nothing."""

from typing import Any

import numpy as np
import pandas as pd

from deliverycli.evaluation.numeric import numbers_of
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.schema import Protocol

_LEAP = 1461  # days in four years, after which an hour, a day of the year or a month is as it was
_LEAPS = 8  # more than there are weekdays
_YEAR = 365 * 86_400e6  # microseconds
_WEEKS = 53  # within one year, a count up to this may be the week, the month or the season
_IN_STEP = 0.99999  # a correlation with time that no measured quantity has
_ROWS_COMPARED = 5_000


def ranged_inputs(protocol: Protocol, candidate: str, frame: pd.DataFrame) -> list[str]:
    """Those of a candidate's inputs whose range in the fitted rows is worth keeping."""
    inputs = protocol.watched_inputs(protocol.candidate(candidate))
    return [name for name in inputs if not counts_time(protocol, name, frame)]


def counts_time(protocol: Protocol, name: str, frame: pd.DataFrame) -> bool:
    """Whether the column follows from the time alone, and will never come round again."""
    time, formula = protocol.time, protocol.columns[name].formula
    if not time or protocol.is_format_1:
        return False
    if formula and names_in(formula) == [time]:
        return _never_returns(formula, time, frame)
    # The level of a growing target may rise at every step, and a model cannot follow it.
    return name not in protocol.lagged_outcomes and _keeps_pace(frame[name], frame[time])


def _keeps_pace(column: "pd.Series[Any]", times: "pd.Series[Any]") -> bool:
    """Such as a year, a row's number or the days since a start."""
    if column.dtype.kind not in "fM" or column.hasnans or column.min() == column.max():
        return False
    values, moments = numbers_of(column), numbers_of(times)
    step = max(1, len(values) // _ROWS_COMPARED)
    some, when = values[::step], moments[::step]
    if not any(np.all(np.diff(way[np.lexsort((way, when))]) >= 0) for way in (some, -some)):
        return False
    if not np.array_equal(values, values.round()):
        return bool(abs(np.corrcoef(some / np.abs(values).max(), when)[0, 1]) > _IN_STEP)
    spans_a_year = times.dtype.kind == "M" and np.ptp(moments) >= _YEAR
    return bool(spans_a_year or values.max() > _WEEKS)


def _never_returns(formula: str, time: str, frame: pd.DataFrame) -> bool:
    ahead, times = _LEAP * np.arange(_LEAPS), frame[time].to_numpy()
    later = times.max() + (ahead.astype("timedelta64[D]") if times.dtype.kind == "M" else ahead)
    values = evaluate(formula, pd.DataFrame({time: later}))
    return values.dtype.kind in "fM" and values.is_monotonic_increasing and values.is_unique
