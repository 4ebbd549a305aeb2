"""The predictions that select held out, and the prediction intervals that are learned from them."""

from dataclasses import replace

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.data.folds import Purging
from deliverycli.data.rows import Rows, joined, numbers_of, sample_of
from deliverycli.evaluation.evaluate import Predictions, resampling_units
from deliverycli.evaluation.intervals.conformal import HeldOut, calibrate
from deliverycli.evaluation.intervals.scale import leads, learn_rate, new_level_factor
from deliverycli.evaluation.loss import Loss, point
from deliverycli.evaluation.records import Growth, Intervals
from deliverycli.models.calibration import COMPARED_ROWS, shrinkage
from deliverycli.models.kinds import Predictor
from deliverycli.models.limits import Limits
from deliverycli.models.records import Leaderboard
from deliverycli.models.select import Folds, in_folds, on_validation_rows
from deliverycli.protocol.schema import Protocol
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.manifest import RESULT
from deliverycli.store.splits import load_development, load_fitted, load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

PREDICTIONS = "predictions.npz"

_MOST_ROWS = 30_000  # more would move the coverage by under 0.2 points
_MOST_CELLS = 2_000_000  # of the inputs that the widths may depend on, which bounds the time
_GAIN_TRUSTED = 2 / 3  # of what a refit should gain; with all, trees that learn noise cover too little
_RECENCY = 3  # the power of a window's number that is its weight


def winner_intervals(
    study: Study, fitted: Rows, refitted: Predictor | None = None, test: Predictions | None = None
) -> Intervals:
    """The prediction intervals of the winner as fitted on these rows, from its errors before any refit.

    Those are the selection's, and any `test`'s as one more fold.
    """
    protocol, board = study.protocol, study.result(Step.SELECT, Leaderboard)
    folds, outputs = selection_folds(study), held_out_predictions(study)[1]
    if test:
        held_out, outputs = joined(folds.held_out, test.rows), np.concatenate([outputs, test.outputs])
        folds = Folds((), held_out, [*folds.ends, len(held_out)])
    winner = protocol.candidate(board.selected)
    inputs = protocol.watched_inputs(winner)
    if protocol.timeline:
        inputs = list(dict.fromkeys([*protocol.series, *inputs]))
    scales = (part.scale for part in protocol.with_parts(winner))
    sizes = tuple(dict.fromkeys(filter(None, [protocol.ahead, protocol.exposure, *scales])))
    intervals = learn_intervals(protocol, inputs, folds, outputs, fitted, refitted, sizes)
    # Not by `study.result`, which would remember this part of the audit's result for the whole.
    audited = Limits.model_validate_json(study.read(Step.AUDIT, RESULT))
    widened = [
        factor
        for limit in audited.limits
        if limit.kind == "group" and len(limit.columns) == 1 and (name := limit.columns[0]) in inputs
        if (factor := new_level_factor(intervals, name, fitted.frame[name], limit.growth(board)))
    ]
    return intervals.model_copy(update={"new_levels": tuple(widened) or None})


def learn_intervals(
    protocol: Protocol,
    inputs: list[str],
    folds: Folds,
    outputs: Floats,
    fitted: Rows,
    refitted: Predictor | None = None,
    sizes: tuple[str, ...] = (),
) -> Intervals:
    """Calibrate split conformal intervals for a model of the `fitted` rows.

    `outputs` holds the winner's predictions of the held-out rows. Under a time split, the intervals widen
    with the time since the fit, unless each row has its distance from an origin among the `sizes`. Without a
    time, a `refitted` model's are narrowed by what its further rows should gain.
    """
    chosen = sample_of(len(outputs), _MOST_ROWS)
    rows, predicted = folds.held_out.take(chosen), point(outputs[chosen])
    observed = numbers_of(rows.frame[protocol.target])
    weights = Loss.of(protocol, rows.frame).normalised().weights
    floor = protocol.floor(min(part.frame[protocol.target].min() for part in (fitted, folds.held_out)))
    held = HeldOut(
        residuals=predicted - observed,
        predicted=predicted,
        inputs=rows.frame[list(dict.fromkeys([*inputs[: _MOST_CELLS // len(rows)], *sizes]))],
        units=resampling_units(protocol, rows, predicted)[1],
        weights=np.ones(len(rows)) if weights is None else weights,
        sizes=sizes,
        floor=floor,
        on_floor=None if floor is None else observed <= floor,
    )
    growth = None
    if protocol.time:
        windows = np.searchsorted(folds.ends, chosen, side="right")
        # A later window is nearer in time, and its fit is nearer in size, to the frozen model's.
        held = replace(held, weights=held.weights * (1.0 + windows) ** _RECENCY, is_in_time=True)
        if not protocol.ahead:
            held, growth = _remove_growth(held, rows, windows, fitted, protocol.time)
            if protocol.time in protocol.ancestry(inputs):
                growth = growth.model_copy(update={"column": protocol.time})
    elif refitted:
        share = 1 - len(folds.held_out) / len(folds.ends) / len(fitted)
        few = sample_of(len(rows), COMPARED_ROWS)
        final = refitted.predict(rows.take(few).frame, 1)
        ratio = shrinkage(observed[few], predicted[few], final, share) ** _GAIN_TRUSTED
        held = replace(held, residuals=ratio * held.residuals)
    level, several = protocol.test.prediction_level, protocol.quantiles if outputs.ndim > 1 else ()
    inside = tuple(at for at, one in enumerate(several, 1) if round(abs(2 * one - 1), 9) < level)
    return calibrate(held, level).model_copy(update={"growth": growth, "inside": inside or None})


def _remove_growth(
    held: HeldOut, rows: Rows, windows: Ints, fitted: Rows, time: str
) -> tuple[HeldOut, Growth]:
    """The errors scaled to what they would be just after a fit, and the rate at which they then grow."""
    times, origin = numbers_of(rows.frame[time]), np.nanmax(numbers_of(fitted.frame[time]))
    lead = leads(times, windows)
    rate = learn_rate(np.abs(held.residuals), lead, windows)
    growth = Growth(origin=origin, rate=rate, usual_lead=max(np.nanmax(times) - origin, 0) + lead.mean())
    return replace(held, residuals=held.residuals / np.sqrt(1 + rate * lead)), growth


def selection_folds(study: Study) -> Folds:
    """The folds on which the study ranks its candidates, or the one fold of its validation rows."""
    if count := study.protocol.selection.folds:
        return in_folds(load_development(study), study.protocol.time, count, Purging.of(study.protocol))
    return on_validation_rows(load_fitted(study), load_split(study, "validation"))


def held_out_rows(study: Study) -> Rows:
    return selection_folds(study).held_out


def validation_predictions(study: Study) -> Floats:
    """The winner's outputs for the validation rows, as fitted on the training rows alone."""
    return study.parsed(Step.SELECT, PREDICTIONS, unpack)["validation"]


def held_out_predictions(study: Study, name: str | None = None) -> tuple[Floats, Floats]:
    """The observations that the candidates were ranked on, and the winner's or the named one's outputs.

    The winner's are exact. Any other's residuals are good to seven digits.
    """
    arrays = study.parsed(Step.SELECT, PREDICTIONS, unpack)
    observed = arrays["held_out_observed"]
    if name is None or name == study.result(Step.SELECT, Leaderboard).selected:
        return observed, arrays["held_out"]
    kept = unpack(study.read(Step.SELECT, residuals_file(study, name)))
    residuals = kept["scale"] * kept["residuals"].reshape(arrays["held_out"].shape)
    return observed, (observed + residuals.T).T


def residuals_file(study: Study, name: str) -> str:
    """The name of a candidate's own file of residuals, which spares holding them all in memory."""
    return f"residuals-{[candidate.name for candidate in study.protocol.candidates].index(name) + 1}.npz"


def packed_residuals(residuals: Floats) -> memoryview:
    """Residuals in single precision, which unlike predictions lose nothing to a large offset."""
    scale = np.abs(residuals).max() or 1.0
    return pack({"residuals": (residuals / scale).astype(np.float32), "scale": np.array([scale])})
