"""A study's prediction intervals: from the winner's held-out errors to those of the model that is frozen."""

from dataclasses import replace

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import Rows, sample_of
from deliverycli.evaluation.conformal import HeldOut, calibrate
from deliverycli.evaluation.drift import leads, learn_rate
from deliverycli.evaluation.evaluate import resampling_units
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.evaluation.records import Growth, Intervals
from deliverycli.models.calibration import COMPARED_ROWS, shrinkage
from deliverycli.models.kinds import Predictor
from deliverycli.models.select import Folds
from deliverycli.protocol.schema import Protocol

_MOST_ROWS, _MOST_CELLS = 30_000, 2_000_000  # more would move the coverage by under 0.2 points
_GAIN_TRUSTED = 2 / 3  # of what a refit should gain; with all, trees that learn noise cover too little
_RECENCY = 3  # the power of a window's number that is its weight


def learn_intervals(
    protocol: Protocol,
    inputs: list[str],
    folds: Folds,
    predicted: Floats,
    fitted: Rows,
    refitted: Predictor | None = None,
) -> Intervals:
    """For a model of the `fitted` rows. `predicted` holds the winner's predictions of the held-out rows."""
    chosen = sample_of(len(predicted), _MOST_ROWS)
    rows, predicted = folds.held_out.take(chosen), predicted[chosen]
    observed = numbers_of(rows.frame[protocol.target])
    weights = Loss.of(protocol, rows.frame).normalised().weights
    held = HeldOut(
        residuals=predicted - observed,
        predicted=predicted,
        inputs=rows.frame[inputs[: _MOST_CELLS // len(rows)]],
        units=resampling_units(protocol, rows, predicted)[1],
        weights=np.ones(len(rows)) if weights is None else weights,
    )
    growth = None
    if protocol.time:
        windows = np.searchsorted(folds.ends, chosen, side="right")
        held, growth = _ahead_in_time(held, rows, windows, fitted, protocol.time)
        if protocol.time in protocol.ancestry(inputs):
            growth = growth.model_copy(update={"column": protocol.time})
    elif refitted:
        share = 1 - len(folds.held_out) / len(folds.ends) / len(fitted)
        few = sample_of(len(rows), COMPARED_ROWS)
        final = refitted.predict(rows.take(few).frame, 1)
        ratio = shrinkage(observed[few], predicted[few], final, share) ** _GAIN_TRUSTED
        held = replace(held, residuals=ratio * held.residuals)
    floor = protocol.floor(min(part.frame[protocol.target].min() for part in (fitted, folds.held_out)))
    intervals = calibrate(held, protocol.test.prediction_level)
    return intervals.model_copy(update={"growth": growth, "floor": floor})


def _ahead_in_time(
    held: HeldOut, rows: Rows, windows: Ints, fitted: Rows, time: str
) -> tuple[HeldOut, Growth]:
    """The errors as they would be just after a fit, and how they grow from there."""
    times, origin = numbers_of(rows.frame[time]), np.nanmax(numbers_of(fitted.frame[time]))
    lead = leads(times, windows)
    rate = learn_rate(np.abs(held.residuals), lead, windows)
    growth = Growth(origin=origin, rate=rate, usual_lead=max(np.nanmax(times) - origin, 0) + lead.mean())
    # A later window is nearer in time, and its fit is nearer in size, to the frozen model's.
    weights = held.weights * (1.0 + windows) ** _RECENCY
    residuals = held.residuals / np.sqrt(1 + rate * lead)
    return replace(held, residuals=residuals, weights=weights, is_in_time=True), growth
