"""Prediction intervals as a graph, step for step as `evaluation.intervals.bounds` gives them."""

import numpy as np

from deliverycli.evaluation.factors import FARTHEST
from deliverycli.evaluation.intervals import follow
from deliverycli.evaluation.records import Distance, Factor, Growth, Intervals
from deliverycli.exporting.graph import WHOLE, Tensor
from deliverycli.exporting.inputs import Inputs


def bounds(intervals: Intervals, predicted: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
    if not intervals.half_widths:
        return inputs.for_each_row(np.nan), inputs.for_each_row(np.nan)
    half = _half_widths(intervals, predicted)
    for factor in intervals.factors:
        half *= _cells(factor, inputs).pick(np.array(factor.values))
    if intervals.distance:
        half *= _remoteness(intervals.distance, inputs).op("Pow", intervals.distance.power)
    if intervals.growth:
        half *= _growth(intervals.growth, inputs)
    low, high = predicted - half * (1 - intervals.shift), predicted + half * (1 + intervals.shift)
    if intervals.never_negative:
        low = low.at_least(predicted.at_most(0))
    if intervals.floor is not None:
        low, high = low.at_least(intervals.floor), high.at_least(intervals.floor)
    return low, high


def _half_widths(intervals: Intervals, predicted: Tensor) -> Tensor:
    """A broken line, whose first and last stretch go on without end."""
    knots = np.array(intervals.predictions)
    reach = np.ptp(knots) or max(abs(knots[0]), 1)
    at = np.concatenate([[knots[0] - reach], knots, [knots[-1] + reach]])
    widths = follow(knots, np.array(intervals.half_widths), at)
    stretch = _count_below(knots, predicted)
    slopes = np.diff(widths) / np.diff(at)
    return stretch.pick(widths[:-1]) + (predicted - stretch.pick(at[:-1])) * stretch.pick(slopes)


def _cells(factor: Factor, inputs: Inputs) -> Tensor:
    value = inputs.values[factor.column]
    if factor.levels is None:
        cells = _count_below(np.array(factor.edges), value.tensor)
    else:
        cells = inputs.place_among(factor.column, factor.levels)
    return value.gaps().choose(np.int64(len(factor.values) - 1), cells)


def _remoteness(distance: Distance, inputs: Inputs) -> Tensor:
    numbers = inputs.graph.stack([inputs.values[column].tensor for column in distance.columns])
    steps = ((numbers - np.array(distance.centres)) / np.array(distance.spreads)).filled(0)
    return 1 + (steps * steps).at_most(FARTHEST**2).row_sums()


def _growth(growth: Growth, inputs: Inputs) -> Tensor:
    times = inputs.values[growth.column].tensor if growth.column in inputs.values else None
    lead = inputs.graph.tensor(growth.usual_lead)
    if times:
        lead = times.op("IsNaN").choose(lead, (times - growth.origin).at_least(0))
    return (1 + growth.rate * lead).op("Sqrt")


def _count_below(edges: np.ndarray, values: Tensor) -> Tensor:
    return (values.as_column() > np.append(edges, np.inf)).cast(WHOLE).row_sums()
