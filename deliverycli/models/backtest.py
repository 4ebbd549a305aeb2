"""Under a time split, the held-out rows' scores window by window, since one mean can hide a bad month."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.folds import parts_of
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import score
from deliverycli.models.records import Window
from deliverycli.models.select import Folds
from deliverycli.protocol.schema import Protocol

_MOST_WINDOWS, _FEWEST_ROWS = 6, 30  # of validation rows; the score of fewer rows is mostly noise


def backtest(protocol: Protocol, folds: Folds, predicted: Floats, baseline: Floats | None) -> list[Window]:
    """One window for each fold; without folds, a few stretches of the validation rows."""
    rows, time, metric = folds.held_out, protocol.time, protocol.selection.metric
    if not time:
        return []
    if len(folds.ends) > 1:
        parts = np.searchsorted(folds.ends, np.arange(len(rows)), side="right")
    else:
        parts = parts_of(rows, time, min(_MOST_WINDOWS, max(1, len(rows) // _FEWEST_ROWS)))
    observed, loss = rows.frame[protocol.target].to_numpy(np.float64), Loss.of(protocol, rows.frame)
    ends = rows.frame[time].groupby(parts).agg(["min", "max"])
    starts, lasts = np.split(_spelled(pd.concat([ends["min"], ends["max"]])), 2)

    def scored(name: str, guesses: Floats, part: int) -> float | None:
        inside = parts == part
        return score(name, observed[inside], guesses[inside], loss.take(inside))

    return [
        Window(
            start=starts[part],
            end=lasts[part],
            rows=int(size),
            score=scored(metric, predicted, part),
            baseline=None if baseline is None else scored(metric, baseline, part),
            signed_mean_error=scored("signed_mean_error", predicted, part),
        )
        for part, size in enumerate(np.bincount(parts))
    ]


def _spelled(times: "pd.Series[float]") -> np.ndarray:
    """Dates alone, unless some have a time of day."""
    if times.dtype.kind != "M":
        return np.array([f"{time:.12g}" for time in times], object)
    moments = pd.DatetimeIndex(times)
    spelling = "%Y-%m-%d" if moments.is_normalized else "%Y-%m-%d %H:%M"
    return np.asarray(moments.strftime(spelling), object)
