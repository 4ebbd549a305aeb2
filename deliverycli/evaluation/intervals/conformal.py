"""Calibrates, applies and measures prediction intervals. The package's docstring states the method."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import AnyFrame, band_of
from deliverycli.evaluation.intervals.scale import (
    BinnedRows,
    cells_of,
    design_effects,
    distance_base,
    growth_at,
    input_multipliers,
    width_at,
)
from deliverycli.evaluation.loss import PLAIN, Loss, point
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import Coverage, Fifth, Intervals
from deliverycli.stats import effective_sample_size
from deliverycli.wording import count

_FOLDS = 5  # for cross-fitting the scale
_ROWS_FOR_SCALE = 48  # fewer get one width for every row
_ROWS_FOR_SKEW = 100  # fewer get a symmetric interval, and so many independent ones half of the lean
_BY_CHANCE = 1.5  # standard errors of a cell's coverage; more would leave 85% unmended in 150 rows
_MOST_CORRECTION = 4  # of a cell's width, since a score may be 0 or infinite


@dataclass(frozen=True)
class HeldOut:
    """The calibration rows, which the model was not fitted on."""

    residuals: Floats  # predicted minus observed, as they would be on the rows that the intervals are for
    predicted: Floats
    inputs: pd.DataFrame
    units: Ints  # the errors of one unit may be alike
    weights: Floats
    is_in_time: bool = False  # whether the units are periods, numbered in order
    sizes: tuple[str, ...] = ()  # the inputs that errors grow with, such as an exposure
    floor: float | None = None  # below which no observation lies
    on_floor: Bools | None = None  # which observations equal it, as a count of 0 does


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
        at = (held.predicted.min(),)
        return Intervals(level=level, rows=rows, predictions=at, half_widths=(half_width,), floor=held.floor)
    binned = BinnedRows.of(held.predicted, held.inputs, held.sizes)
    learn = partial(binned.learn, errors, pd.factorize(held.units)[0])
    # Each error is measured against a scale that was learned from other units, so that it cannot flatter.
    above, fold = -held.residuals, _folds(held)
    for own in (fold == number for number in np.unique(fold)):
        above[own] /= learn(~own).of_rows[own]
    floor_until = _floor_until(held, level)
    is_free = held.predicted > (-np.inf if floor_until is None else floor_until)
    down, up = _sides(above, held, level, is_free)
    reach, scale = (down + up) / 2, learn(np.ones(rows, bool))

    # How many times as wide each row's interval would have to be, to cover it.
    sides = np.where(above > 0, up, np.where(is_free, down, np.inf))
    needed = np.divide(np.abs(above), sides, out=np.where(above, np.inf, 0), where=sides > 0)

    def corrected(values: Floats, cells: Ints, may_narrow: bool = False) -> tuple[float, ...]:
        corrections = _corrections(needed, cells, len(values), held, level, may_narrow and all(is_free))
        needed[:] /= corrections[cells]
        return tuple((corrections * values).tolist())

    factors = []
    for one in scale.factors:
        cells = cells_of(one, held.inputs[one.column])
        values = corrected(np.array(one.values), cells, one.column in held.sizes)
        factors.append(one.model_copy(update={"values": values}))
    return Intervals(
        level=level,
        rows=rows,
        predictions=tuple(scale.at),
        half_widths=corrected(scale.typical * reach, binned.of_prediction.cells),
        shift=(up - down) / (up + down) if reach else 0.0,
        factors=tuple(factors),
        distance=scale.distance,
        floor=held.floor,
        floor_until=floor_until,
    )


def _sides(above: Floats, held: HeldOut, level: float, is_free: Bools) -> tuple[float, float]:
    """How far the interval reaches below and above the prediction, in units of the scale.

    Only the rows whose low end `is_free` of the floor show how long the lower tail is.
    """
    tail = (1 - level) / 2
    ends = [_weighted_quantile(above, held.weights, share) for share in (tail, 1 - tail)]
    independent = _effective_rows(above, held, 0.5) if len(above) >= _ROWS_FOR_SKEW else 0
    shift = float(np.mean(ends)) * independent / (independent + _ROWS_FOR_SKEW)
    reach = max(_conformal_quantile(np.abs(above - shift), held, level), abs(shift))
    if is_free.all() or not is_free.any():
        return reach - shift, reach + shift
    return max(reach - shift, -_weighted_quantile(above[is_free], held.weights[is_free], tail)), reach + shift


def _floor_until(held: HeldOut, level: float) -> float | None:
    """The highest prediction at which the floor is so common that an interval must reach it; None if none.

    There the isotonic regression of lying on the floor falls below the lower tail's share.
    """
    if held.on_floor is None:
        return None
    distinct, places = np.unique(held.predicted, return_inverse=True)
    surplus = np.cumsum(np.bincount(places, held.weights * (held.on_floor - (1 - level) / 2)))
    return float(distinct[surplus.argmax()]) if surplus.max() > 0 else None


def _corrections(
    needed: Floats, cells: Ints, count: int, held: HeldOut, level: float, may_narrow: bool
) -> Floats:
    """For each cell, the multiplier nearest to 1 that leaves its coverage within chance of the level.

    The scale follows the mean error, and this mends the cells in which errors have another shape.
    """
    result, misses = np.ones(count), held.weights / held.weights.max() * ((needed <= 1) - level)
    effects = design_effects(misses, pd.factorize(held.units)[0], cells, count)
    for cell in np.flatnonzero(np.bincount(cells) >= _ROWS_FOR_SCALE):
        own = cells == cell
        scores, weights = needed[own], held.weights[own]
        margin = _BY_CHANCE * math.sqrt(level * (1 - level) * effects[cell] / effective_sample_size(weights))
        least, most = (_weighted_quantile(scores, weights, level + sign * margin) for sign in (-1, 1))
        is_too_wide = may_narrow and level + margin < 1 and most < 1
        result[cell] = most if is_too_wide else max(least, 1)
    return result.clip(1 / _MOST_CORRECTION, _MOST_CORRECTION)


def bounds(intervals: Intervals, outputs: Floats, frame: AnyFrame) -> tuple[Floats, Floats]:
    """The low and high end for each row of a model's outputs; NaN if too few rows were held out."""
    predicted = point(outputs)
    if not intervals.half_widths:
        return np.full(len(predicted), np.nan), np.full(len(predicted), np.nan)
    half = width_at(np.array(intervals.predictions), np.array(intervals.half_widths), predicted)
    half *= input_multipliers(intervals.factors, frame)
    if intervals.new_levels:
        half *= np.max([input_multipliers((factor,), frame) for factor in intervals.new_levels], axis=0)
    if intervals.distance:
        half *= distance_base(intervals.distance, frame) ** intervals.distance.power
    if intervals.growth:
        half *= growth_at(intervals.growth, frame)
    low, high = predicted - half * (1 - intervals.shift), predicted + half * (1 + intervals.shift)
    if intervals.inside and outputs.ndim > 1:
        held = outputs[:, intervals.inside]
        low, high = np.minimum(low, held.min(axis=1)), np.maximum(high, held.max(axis=1))
    if intervals.never_negative:
        low = np.maximum(low, np.minimum(predicted, 0))
    if intervals.floor_until is not None:
        low = np.where(predicted <= intervals.floor_until, -np.inf, low)
    if intervals.floor is not None:
        low, high = np.maximum(low, intervals.floor), np.maximum(high, intervals.floor)
    return low, high


def measure_coverage(
    intervals: Intervals, observed: Floats, outputs: Floats, frame: pd.DataFrame, loss: Loss = PLAIN
) -> tuple[float | None, Coverage]:
    """The share of observations inside their interval, and the same for each fifth of the predictions."""
    if not intervals.half_widths:
        needed = rows_needed(intervals.level)
        reason = f"they need {count(needed, 'held-out row')} to calibrate on, and had {intervals.rows:,}"
        return None, Coverage(level=intervals.level, undefined=reason)
    predicted, (low, high) = point(outputs), bounds(intervals, outputs, frame)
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
