"""New rows' scores, period by period."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.folds import FEWEST_SCORED, equal_periods
from deliverycli.data.rows import Rows, numbers_of, spell
from deliverycli.evaluation.intervals.conformal import measure_coverage
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import score_all
from deliverycli.evaluation.range import count_out_of_range
from deliverycli.evaluation.records import Intervals, Metrics, Range
from deliverycli.protocol.schema import Protocol

_CALENDAR = ("D", "W", "M", "Q", "Y")
_MOST_PERIODS = 18  # of the calendar, so that a year and a half still goes by months


class PeriodScores(Metrics):
    """A model's metrics on some rows, from the first one's time to the last's, or else by their numbers."""

    start: str
    end: str
    n: int
    coverage: float | None
    out_of_range: int


def periods_of(rows: Rows, time: str | None) -> Ints:
    """Each row's period, from 0: days, weeks, months or longer, and without dates equal parts."""
    if time is None or rows.frame[time].dtype.kind != "M":
        return equal_periods(rows, time)
    enough = max(1, len(rows) // FEWEST_SCORED)
    for length in _CALENDAR:
        periods, distinct = pd.factorize(rows.frame[time].dt.to_period(length))
        if len(distinct) <= (min(enough, _MOST_PERIODS) if length in "DW" else _MOST_PERIODS):
            break
    return periods


def month_starts(times: "pd.Series[float]") -> Ints:
    """The first of these ordered rows, and if the times are dates, the first of each later month."""
    months = times.to_numpy().astype("M8[M]") if times.dtype.kind == "M" else np.zeros(len(times))
    return np.flatnonzero(np.append(True, months[1:] != months[:-1]))


def ends_of(frame: pd.DataFrame, time: str | None) -> tuple[str, str]:
    """The first and last time as text, or the first and last row's number if there is no time."""
    if time is None:
        return f"row {frame.index[0] + 1:,}", f"row {frame.index[-1] + 1:,}"
    times, kind = numbers_of(frame[time]), "datetime" if frame[time].dtype.kind == "M" else "number"
    return spell(np.nanmin(times), kind), spell(np.nanmax(times), kind)


def score_period(
    protocol: Protocol, frame: pd.DataFrame, predicted: Floats, intervals: Intervals, fitted: Range
) -> PeriodScores:
    """The metrics, coverage and count of out-of-range rows of one period."""
    observed, loss = numbers_of(frame[protocol.target]), Loss.of(protocol, frame)
    start, end = ends_of(frame, protocol.time)
    frame = frame.reset_index(drop=True)
    return PeriodScores(
        **dict(score_all(observed, predicted, loss)),
        start=start,
        end=end,
        n=len(frame),
        coverage=measure_coverage(intervals, observed, predicted, frame, loss)[0],
        out_of_range=int(count_out_of_range(fitted, frame)[0].sum()),
    )
