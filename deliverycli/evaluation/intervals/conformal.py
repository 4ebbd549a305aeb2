"""Conformal prediction intervals: learning them, applying them, and measuring how they did."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import AnyFrame, band_of
from deliverycli.evaluation.intervals.scale import CutRows, growth_at, product, remoteness, width_at
from deliverycli.evaluation.metrics import PLAIN, Loss, score
from deliverycli.evaluation.records import Coverage, Fifth, Intervals
from deliverycli.wording import count


def rows_needed(level: float) -> int:
    """To calibrate on."""
    return math.ceil(round(level / (1 - level), 9))


def bounds(intervals: Intervals, predicted: Floats, frame: AnyFrame) -> tuple[Floats, Floats]:
    """Each prediction's low and high end; NaN if there were too few rows to calibrate on."""
    if not intervals.half_widths:
        return np.full(len(predicted), np.nan), np.full(len(predicted), np.nan)
    half = width_at(np.array(intervals.predictions), np.array(intervals.half_widths), predicted)
    half *= product(intervals.factors, frame)
    if intervals.distance:
        half *= remoteness(intervals.distance, frame) ** intervals.distance.power
    if intervals.growth:
        half *= growth_at(intervals.growth, frame)
    low, high = predicted - half * (1 - intervals.shift), predicted + half * (1 + intervals.shift)
    if intervals.never_negative:
        low = np.maximum(low, np.minimum(predicted, 0))
    if intervals.floor is not None:
        low, high = np.maximum(low, intervals.floor), np.maximum(high, intervals.floor)
    return low, high


def measure(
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


_FOLDS = 5
_ROWS_FOR_SCALE = 48  # fewer get one width for every row
_ROWS_FOR_SHIFT = 100  # fewer get no shift, and so many independent ones half of it


@dataclass(frozen=True)
class HeldOut:
    residuals: Floats
    """Predicted minus observed, as they would be on the rows that the intervals are for."""
    predicted: Floats
    inputs: pd.DataFrame
    units: Ints
    """The errors of one unit may be alike."""
    weights: Floats
    is_in_time: bool = False
    """Whether the units are stretches of time, numbered in order."""


def calibrate(held: HeldOut, level: float) -> Intervals:
    """With fewer than `level / (1 - level)` rows no finite interval keeps the promise, and none is given."""
    rows, errors = len(held.residuals), np.abs(held.residuals)
    if rows < rows_needed(level):
        return Intervals(level=level, rows=rows)
    if rows < _ROWS_FOR_SCALE or not errors.any():
        half_width = _conformal_quantile(errors, held, level)
        return Intervals(
            level=level, rows=rows, predictions=(held.predicted.min(),), half_widths=(half_width,)
        )
    learn = partial(CutRows.of(held.predicted, held.inputs).learn, errors, pd.factorize(held.units)[0])
    # Each error is measured against a scale that was learned from other units, so that it cannot flatter.
    above, fold = -held.residuals, _folds(held)
    for own in (fold == number for number in np.unique(fold)):
        above[own] /= learn(~own).of_rows[own]
    ends = [_quantile(above, held.weights, share) for share in ((1 - level) / 2, (1 + level) / 2)]
    independent = _independent_rows(above, held, 0.5) if rows >= _ROWS_FOR_SHIFT else 0
    shift = np.mean(ends) * independent / (independent + _ROWS_FOR_SHIFT)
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


def _folds(held: HeldOut) -> Ints:
    distinct, units = np.unique(held.units, return_inverse=True)
    if len(distinct) < _FOLDS:
        return np.arange(len(units)) % _FOLDS
    if held.is_in_time:
        return units * _FOLDS // len(distinct)
    # Dealt in the order of their predictions, so that every fold spans them.
    order = np.argsort(held.predicted, kind="stable")
    return (pd.factorize(units[order])[0] % _FOLDS)[np.argsort(order)]


def _conformal_quantile(scores: Floats, held: HeldOut, level: float) -> float:
    """Of n independent rows, the ceil((n + 1) * level)-th smallest score."""
    return _quantile(scores, held.weights, level * (1 + 1 / _independent_rows(scores, held, level)))


def _independent_rows(scores: Floats, held: HeldOut, share: float) -> float:
    """How many would fix this quantile as well. Rows that fall on one side together count as fewer."""
    weights, units = held.weights / held.weights.sum(), pd.factorize(held.units)[0]
    below = scores <= _quantile(scores, weights, share)
    deviations = weights * (below - np.sum(weights * below))
    apart, together = np.sum(deviations**2), np.sum(np.bincount(units, deviations) ** 2)
    design_effect = together / apart if together > apart and not below.all() else 1
    return 1 / (design_effect * np.sum(weights**2))


def _quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value with `share` of the weight at or below it, or else the largest."""
    order = np.argsort(values, kind="stable")
    running = np.cumsum(weights[order])
    return float(values[order].take(np.searchsorted(running, (share - 1e-9) * running[-1]), mode="clip"))
