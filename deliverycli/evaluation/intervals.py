"""Conformal prediction intervals whose width follows the prediction."""

import math

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import Coverage, Fifth, Intervals
from deliverycli.wording import count

_MOST_KNOTS = 16
_FOLDS = 5
_ROWS_TO_TRUST_SIGN = 100


def calibrate(observed: Floats, predicted: Floats, level: float) -> Intervals:
    """Learn the widths from predictions of rows that the model was not fitted on.

    With fewer than `level / (1 - level)` rows no finite interval keeps the promise, and none is given.
    """
    rows = len(observed)
    rank = math.ceil(round((rows + 1) * level, 9))
    if rank > rows:
        return Intervals(level=level, rows=rows)
    order = np.argsort(predicted, kind="stable")
    predicted, errors = predicted[order], np.abs(predicted - observed)[order]
    knots = min(_MOST_KNOTS, math.isqrt(rows // 12))
    if knots < 2 or not errors.any():
        at, half_widths = predicted[:1], np.sort(errors)[rank - 1 : rank]
    else:
        at, typical = _typical_errors(predicted, errors, knots)
        half_widths = typical * np.sort(_relative_errors(predicted, errors, knots))[rank - 1]
    return Intervals(
        level=level,
        rows=rows,
        predictions=tuple(at),
        half_widths=tuple(half_widths),
        never_negative=rows >= _ROWS_TO_TRUST_SIGN and bool(observed.min() >= 0),
    )


def bounds(intervals: Intervals, predicted: Floats) -> tuple[Floats, Floats]:
    """Each prediction's low and high end; NaN if there were too few rows to calibrate on."""
    if not intervals.half_widths:
        return np.full(len(predicted), np.nan), np.full(len(predicted), np.nan)
    half = _follow(np.array(intervals.predictions), np.array(intervals.half_widths), predicted)
    low = predicted - half
    if intervals.never_negative:
        low = np.maximum(low, np.minimum(predicted, 0))
    return low, predicted + half


def measure(intervals: Intervals, observed: Floats, predicted: Floats) -> tuple[float | None, Coverage]:
    """The share of observations inside their interval, and the same for each fifth of the predictions."""
    if not intervals.half_widths:
        needed = math.ceil(round(intervals.level / (1 - intervals.level), 9))
        reason = f"they need {count(needed, 'held-out row')} to calibrate on, and had {intervals.rows:,}"
        return None, Coverage(level=intervals.level, undefined=reason)
    low, high = bounds(intervals, predicted)
    covered = (low <= observed) & (observed <= high)
    fifth = np.searchsorted(np.quantile(predicted, [0.2, 0.4, 0.6, 0.8]), predicted)
    fifths = [
        Fifth(
            low=predicted[rows].min(),
            high=predicted[rows].max(),
            n=len(rows),
            mae=score("mae", observed[rows], predicted[rows]),
            coverage=covered[rows].mean(),
        )
        for number in range(5)
        if len(rows := np.flatnonzero(fifth == number))
    ]
    width = float(np.mean(high - low))
    return float(covered.mean()), Coverage(level=intervals.level, mean_width=width, fifths=tuple(fifths))


def _typical_errors(predicted: Floats, errors: Floats, knots: int) -> tuple[Floats, Floats]:
    """The middle prediction and the mean error in equal shares of the sorted predictions."""
    middles = [share[len(share) // 2] for share in np.array_split(predicted, knots)]
    means = [share.mean() for share in np.array_split(errors, knots)]
    at, knot = np.unique(middles, return_inverse=True)
    typical = np.bincount(knot, means) / np.bincount(knot)
    return at, np.maximum(typical, errors.mean() / 100)


def _relative_errors(predicted: Floats, errors: Floats, knots: int) -> Floats:
    """Each error over the typical one, which is learned from other rows so that it cannot flatter."""
    fold = np.arange(len(errors)) % _FOLDS
    scale = np.empty(len(errors))
    for held in (fold == number for number in range(_FOLDS)):
        scale[held] = _follow(*_typical_errors(predicted[~held], errors[~held], knots), predicted[held])
    return np.asarray(errors / scale.clip(min=errors.mean() / 100))


def _follow(at: Floats, widths: Floats, predicted: Floats) -> Floats:
    """Straight between the knots; beyond them a width goes on growing, but never shrinks."""
    result: Floats = np.interp(predicted, at, widths)
    for end, inner in ((0, len(at) // 2), (len(at) - 1, (len(at) - 1) // 2)):
        if widths[end] > widths[inner]:
            beyond = np.maximum((predicted - at[end]) / (at[end] - at[inner]), 0)
            result += beyond * (widths[end] - widths[inner])
    return result
