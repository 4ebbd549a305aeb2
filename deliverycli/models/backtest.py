"""Under a time split, the held-out rows' scores window by window, since one mean can hide a bad month."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.folds import stretches_of
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import score
from deliverycli.models.records import Window
from deliverycli.models.select import Folds
from deliverycli.protocol.schema import Protocol


class Backtest:
    """Scores each candidate as its predictions arrive, so that none of them waits in memory."""

    def __init__(self, protocol: Protocol, folds: Folds) -> None:
        self._protocol, self._frame = protocol, folds.held_out.frame
        self._places = _places(folds, protocol.time) if protocol.time else []
        self._scores: dict[str, list[float | None]] = {}
        self._signed_errors: dict[str, list[float | None]] = {}

    def add(self, name: str, predicted: Floats) -> None:
        self._scores[name] = self._scored(self._protocol.selection.metric, predicted)
        self._signed_errors[name] = self._scored("signed_mean_error", predicted)

    def windows(self, selected: str) -> tuple[Window, ...]:
        if not self._places:
            return ()
        times = self._frame[self._protocol.time]
        ends = pd.concat([times.iloc[inside].agg(["min", "max"]) for inside in self._places])
        names = [candidate.name for candidate in self._protocol.candidates]
        return tuple(
            Window(
                start=start,
                end=end,
                rows=len(self._places[window]),
                score=self._scores[selected][window],
                signed_mean_error=self._signed_errors[selected][window],
                candidates={name: self._scores[name][window] for name in names},
            )
            for window, (start, end) in enumerate(_spelled(ends).reshape(-1, 2))
        )

    def _scored(self, metric: str, predicted: Floats) -> list[float | None]:
        observed = self._frame[self._protocol.target].to_numpy(np.float64)
        loss = Loss.of(self._protocol, self._frame)
        return [
            score(metric, observed[inside], predicted[inside], loss.take(inside)) for inside in self._places
        ]


def _places(folds: Folds, time: str) -> list[Ints]:
    """The rows of each window: one for each fold, or without folds a few stretches of the validation rows."""
    rows = folds.held_out
    if len(folds.ends) > 1:
        parts = np.searchsorted(folds.ends, np.arange(len(rows)), side="right")
    else:
        parts = stretches_of(rows, time)
    return [np.flatnonzero(parts == part) for part in np.unique(parts)]


def _spelled(times: "pd.Series[float]") -> np.ndarray:
    """Dates alone, unless some have a time of day."""
    if times.dtype.kind != "M":
        return np.array([f"{time:.12g}" for time in times], object)
    moments = pd.DatetimeIndex(times)
    spelling = "%Y-%m-%d" if moments.is_normalized else "%Y-%m-%d %H:%M"
    return np.asarray(moments.strftime(spelling), object)
