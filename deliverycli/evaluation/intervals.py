"""Applying prediction intervals, and measuring how they did."""

import math

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.ordering import band_of
from deliverycli.data.rows import AnyFrame
from deliverycli.evaluation.drift import growth_at
from deliverycli.evaluation.factors import product, remoteness
from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import Coverage, Fifth, Intervals
from deliverycli.wording import count


def rows_needed(level: float) -> int:
    """To calibrate on."""
    return math.ceil(round(level / (1 - level), 9))


def bounds(intervals: Intervals, predicted: Floats, frame: AnyFrame) -> tuple[Floats, Floats]:
    """Each prediction's low and high end; NaN if there were too few rows to calibrate on."""
    if not intervals.half_widths:
        return np.full(len(predicted), np.nan), np.full(len(predicted), np.nan)
    half = follow(np.array(intervals.predictions), np.array(intervals.half_widths), predicted)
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


def follow(at: Floats, widths: Floats, predicted: Floats) -> Floats:
    """Straight between the knots; beyond them a width goes on growing, but never shrinks."""
    result: Floats = np.interp(predicted, at, widths)
    for end, inner in ((0, len(at) // 2), (len(at) - 1, (len(at) - 1) // 2)):
        if widths[end] > widths[inner]:
            beyond = np.maximum((predicted - at[end]) / (at[end] - at[inner]), 0)
            result += beyond * (widths[end] - widths[inner])
    return result
