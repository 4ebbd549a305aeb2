"""Learning prediction intervals from the errors on rows that the model was not fitted on."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.evaluation.factors import CutInputs
from deliverycli.evaluation.intervals import follow, rows_needed
from deliverycli.evaluation.records import Factor, Intervals

_MOST_KNOTS = 16
_FOLDS = 5
_LEAST_SCALE = 0.01  # of the mean error
_ROWS_FOR_DETAIL = 100  # fewer get neither factors nor a shift, and so many independent ones half the shift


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
    knots = min(_MOST_KNOTS, math.isqrt(rows // 12))
    if knots < 2 or not errors.any():
        half_width = _conformal_quantile(errors, held, level)
        return Intervals(
            level=level, rows=rows, predictions=(held.predicted.min(),), half_widths=(half_width,)
        )
    cells, scale = _helpful_cells(held, knots, level)
    at, typical, factors, _ = _learn_scale(held, knots, cells, np.ones(rows, bool))
    above = -held.residuals / scale
    ends = [_quantile(above, held.weights, share) for share in ((1 - level) / 2, (1 + level) / 2)]
    independent = _independent_rows(above, held, 0.5) if rows >= _ROWS_FOR_DETAIL else 0
    shift = np.mean(ends) * independent / (independent + _ROWS_FOR_DETAIL)
    reach = max(_conformal_quantile(np.abs(above - shift), held, level), abs(shift))
    return Intervals(
        level=level,
        rows=rows,
        predictions=tuple(at),
        half_widths=tuple(typical * reach),
        shift=shift / reach if reach else 0.0,
        factors=factors,
    )


class _Scale(NamedTuple):
    at: Floats
    typical: Floats
    """The typical error `at` some predictions, before the factors."""
    factors: tuple[Factor, ...]
    of_rows: Floats


def _learn_scale(held: HeldOut, knots: int, cells: CutInputs, used: Bools) -> _Scale:
    errors, predicted = np.abs(held.residuals), held.predicted
    least = _LEAST_SCALE * errors.mean()
    at, typical = _typical_errors(predicted[used], errors[used], knots, least)
    factors, multipliers = cells.learn(errors / follow(at, typical, predicted), used)
    if factors:  # The prediction may have stood in for them.
        at, typical = _typical_errors(predicted[used], (errors / multipliers)[used], knots, least)
    return _Scale(at, typical, factors, follow(at, typical, predicted) * multipliers)


def _helpful_cells(held: HeldOut, knots: int, level: float) -> tuple[CutInputs, Floats]:
    """The inputs' cells, or none if they do not help, and each row's typical error.

    That is learned from other units, so that it cannot flatter.
    """
    errors, fold = np.abs(held.residuals), _folds(held)

    def cross_fitted(cells: CutInputs) -> tuple[CutInputs, Floats]:
        scale = np.empty(len(errors))
        for own in (fold == number for number in np.unique(fold)):
            scale[own] = _learn_scale(held, knots, cells, ~own).of_rows[own]
        return cells, scale

    def interval_score(scale: Floats) -> float:
        half_widths = scale * _quantile(errors / scale, held.weights, level)
        return np.sum(held.weights * (half_widths + np.maximum(errors - half_widths, 0) / (1 - level)))

    choices = [CutInputs([], []), *([CutInputs.of(held.inputs)] if len(errors) >= _ROWS_FOR_DETAIL else [])]
    return min(map(cross_fitted, choices), key=lambda pair: interval_score(pair[1]))


def _folds(held: HeldOut) -> Ints:
    distinct, units = np.unique(held.units, return_inverse=True)
    if len(distinct) < _FOLDS:
        return np.arange(len(units)) % _FOLDS
    if held.is_in_time:
        return units * _FOLDS // len(distinct)
    # Dealt in the order of their predictions, so that every fold spans them.
    order = np.argsort(held.predicted, kind="stable")
    return (pd.factorize(units[order])[0] % _FOLDS)[np.argsort(order)]


def _typical_errors(predicted: Floats, errors: Floats, knots: int, least: float) -> tuple[Floats, Floats]:
    """The middle prediction and the mean error in equal shares of the sorted predictions."""
    shares = np.array_split(np.argsort(predicted, kind="stable"), min(knots, len(predicted)))
    at, knot = np.unique([predicted[share[len(share) // 2]] for share in shares], return_inverse=True)
    typical = np.bincount(knot, [errors[share].mean() for share in shares]) / np.bincount(knot)
    return at, np.maximum(typical, least)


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
