"""Calibrates, applies and measures prediction intervals. The package's docstring states the method."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import AnyFrame, band_of
from deliverycli.evaluation.intervals.scale import (
    BinnedRows,
    distance_base,
    growth_at,
    input_multipliers,
    width_at,
)
from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import Coverage, Fifth, Intervals
from deliverycli.wording import count

_FOLDS = 5  # for cross-fitting the scale
_ROWS_FOR_SCALE = 48  # fewer get one width for every row
_ROWS_FOR_SKEW = 100  # fewer get a symmetric interval, and so many independent ones half of the lean


@dataclass(frozen=True)
class HeldOut:
    """The calibration rows, which the model was not fitted on."""

    residuals: Floats  # predicted minus observed, as they would be on the rows that the intervals are for
    predicted: Floats
    inputs: pd.DataFrame
    units: Ints  # the errors of one unit may be alike
    weights: Floats
    is_in_time: bool = False  # whether the units are periods, numbered in order


def rows_needed(level: float) -> int:
    """The fewest calibration rows that give a finite interval at this level."""
    return math.ceil(round(level / (1 - level), 9))


def calibrate(held: HeldOut, level: float) -> Intervals:
    """Learns intervals that cover `level` of rows like the held-out ones.

    With fewer than `rows_needed`, no finite interval keeps that promise, and the result has no widths.
    """
    rows, errors = len(held.residuals), np.abs(held.residuals)
    if rows < rows_needed(level):
        return Intervals(level=level, rows=rows)
    if rows < _ROWS_FOR_SCALE or not errors.any():
        half_width = _conformal_quantile(errors, held, level)
        return Intervals(
            level=level, rows=rows, predictions=(held.predicted.min(),), half_widths=(half_width,)
        )
    learn = partial(BinnedRows.of(held.predicted, held.inputs).learn, errors, pd.factorize(held.units)[0])
    # Each error is measured against a scale that was learned from other units, so that it cannot flatter.
    above, fold = -held.residuals, _folds(held)
    for own in (fold == number for number in np.unique(fold)):
        above[own] /= learn(~own).of_rows[own]
    ends = [_weighted_quantile(above, held.weights, share) for share in ((1 - level) / 2, (1 + level) / 2)]
    independent = _effective_rows(above, held, 0.5) if rows >= _ROWS_FOR_SKEW else 0
    shift = np.mean(ends) * independent / (independent + _ROWS_FOR_SKEW)
    reach = max(_conformal_quantile(np.abs(above - shift), held, level), abs(shift))
    scale = learn(np.ones(rows, bool))
    return Intervals(
        level=level,
        rows=rows,
        predictions=tuple(scale.at),
        half_widths=tuple(scale.typical * reach),
        shift=shift / reach if reach else 0.0,
        factors=scale.factors,
        distance=scale.distance,
    )


def bounds(intervals: Intervals, predicted: Floats, frame: AnyFrame) -> tuple[Floats, Floats]:
    """Each prediction's low and high end; NaN if there were too few rows to calibrate on."""
    if not intervals.half_widths:
        return np.full(len(predicted), np.nan), np.full(len(predicted), np.nan)
    half = width_at(np.array(intervals.predictions), np.array(intervals.half_widths), predicted)
    half *= input_multipliers(intervals.factors, frame)
    if intervals.distance:
        half *= distance_base(intervals.distance, frame) ** intervals.distance.power
    if intervals.growth:
        half *= growth_at(intervals.growth, frame)
    low, high = predicted - half * (1 - intervals.shift), predicted + half * (1 + intervals.shift)
    if intervals.never_negative:
        low = np.maximum(low, np.minimum(predicted, 0))
    if intervals.floor is not None:
        low, high = np.maximum(low, intervals.floor), np.maximum(high, intervals.floor)
    return low, high


def measure_coverage(
    intervals: Intervals, observed: Floats, predicted: Floats, frame: pd.DataFrame, loss: Loss = PLAIN
) -> tuple[float | None, Coverage]:
    """The share of observations inside their interval, and the same for each fifth of the predictions."""
    if not intervals.half_widths:
        needed = rows_needed(intervals.level)
        reason = f"they need {count(needed, 'held-out row')} to calibrate on, and had {intervals.rows:,}"
        return None, Coverage(level=intervals.level, undefined=reason)
    low, high = bounds(intervals, predicted, frame)
    covered = ((low <= observed) & (observed <= high)).astype(np.float64)
    fifth = band_of(np.quantile(predicted, [0.2, 0.4, 0.6, 0.8]), predicted)
    fifths = [
        Fifth(
            low=predicted[rows].min(),
            high=predicted[rows].max(),
            n=len(rows),
            mae=score("mae", observed[rows], predicted[rows], loss.take(rows)),
            coverage=loss.take(rows).mean(covered[rows]),
        )
        for number in range(5)
        if len(rows := np.flatnonzero(fifth == number))
    ]
    width = float(loss.mean(high - low))
    return float(loss.mean(covered)), Coverage(level=intervals.level, mean_width=width, fifths=tuple(fifths))


def _folds(held: HeldOut) -> Ints:
    """Each row's fold for cross-fitting. Units stay whole if there are enough, and periods consecutive."""
    distinct, units = np.unique(held.units, return_inverse=True)
    if len(distinct) < _FOLDS:
        return np.arange(len(units)) % _FOLDS
    if held.is_in_time:
        return units * _FOLDS // len(distinct)
    # Dealt in the order of their predictions, so that every fold spans them.
    order = np.argsort(held.predicted, kind="stable")
    return (pd.factorize(units[order])[0] % _FOLDS)[np.argsort(order)]


def _conformal_quantile(scores: Floats, held: HeldOut, level: float) -> float:
    """The score that a new row stays within: of n independent rows, the ceil((n + 1) * level)-th smallest."""
    return _weighted_quantile(scores, held.weights, level * (1 + 1 / _effective_rows(scores, held, level)))


def _effective_rows(scores: Floats, held: HeldOut, share: float) -> float:
    """How many independent rows would fix this quantile as well: Kish's number over the design effect."""
    weights, units = held.weights / held.weights.sum(), pd.factorize(held.units)[0]
    below = scores <= _weighted_quantile(scores, weights, share)
    deviations = weights * (below - np.sum(weights * below))
    apart, together = np.sum(deviations**2), np.sum(np.bincount(units, deviations) ** 2)
    design_effect = together / apart if together > apart and not below.all() else 1
    return 1 / (design_effect * np.sum(weights**2))


def _weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value with `share` of the weight at or below it, or else the largest."""
    order = np.argsort(values, kind="stable")
    running = np.cumsum(weights[order])
    return float(values[order].take(np.searchsorted(running, (share - 1e-9) * running[-1]), mode="clip"))
