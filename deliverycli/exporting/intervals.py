"""The prediction intervals as a graph."""

import numpy as np

from deliverycli.evaluation.intervals.scale import FARTHEST, width_at
from deliverycli.evaluation.records import Distance, Factor, Growth, Intervals
from deliverycli.exporting.graph import WHOLE, Tensor
from deliverycli.exporting.inputs import Inputs


def columns_read(intervals: Intervals) -> set[str]:
    """The columns that the widths depend on."""
    read = {factor.column for factor in (*intervals.factors, *(intervals.new_levels or ()))}
    if intervals.growth and intervals.growth.rate and intervals.growth.column:
        read.add(intervals.growth.column)
    return read.union(intervals.distance.columns if intervals.distance else ())


def bounds(intervals: Intervals, outputs: list[Tensor], inputs: Inputs) -> tuple[Tensor, Tensor]:
    """The low and high ends of each prediction interval. Mirrors `evaluation.intervals.conformal.bounds`."""
    if not intervals.half_widths:
        return inputs.for_each_row(np.nan), inputs.for_each_row(np.nan)
    predicted = outputs[0]
    half = _half_widths(intervals, predicted)
    for factor in intervals.factors:
        half *= _multipliers(factor, inputs)
    if intervals.new_levels:
        half *= inputs.graph.op("Max", *(_multipliers(factor, inputs) for factor in intervals.new_levels))
    if intervals.distance:
        half *= _distance_base(intervals.distance, inputs).op("Pow", intervals.distance.power)
    if intervals.growth:
        half *= _growth(intervals.growth, inputs)
    low, high = predicted - half * (1 - intervals.shift), predicted + half * (1 + intervals.shift)
    for place in intervals.inside or ():
        low, high = low.at_most(outputs[place]), high.at_least(outputs[place])
    if intervals.floor_until is not None:
        low = (predicted <= intervals.floor_until).choose(-np.inf, low)
    if intervals.never_negative:
        low = low.at_least(predicted.at_most(0))
    if intervals.floor is not None:
        low, high = low.at_least(intervals.floor), high.at_least(intervals.floor)
    return low, high


def _half_widths(intervals: Intervals, predicted: Tensor) -> Tensor:
    """The piecewise linear half-width at each prediction. Mirrors `evaluation.intervals.scale.width_at`."""
    knots = np.array(intervals.predictions)
    reach = np.ptp(knots) or max(abs(knots[0]), 1)
    at = np.concatenate([[knots[0] - reach], knots, [knots[-1] + reach]])
    widths = width_at(knots, np.array(intervals.half_widths), at)
    segment = _count_below(knots, predicted)
    slopes = np.diff(widths) / np.diff(at)
    return segment.pick(widths[:-1]) + (predicted - segment.pick(at[:-1])) * segment.pick(slopes)


def _multipliers(factor: Factor, inputs: Inputs) -> Tensor:
    """Each row's value of a factor. Mirrors `evaluation.intervals.scale.cells_of`."""
    value = inputs.values[factor.column]
    if factor.levels is None:
        cells = _count_below(np.array(factor.edges), value.tensor)
    else:
        cells = inputs.place_among(factor.column, factor.levels)
    return value.is_missing().choose(np.int64(len(factor.values) - 1), cells).pick(np.array(factor.values))


def _distance_base(distance: Distance, inputs: Inputs) -> Tensor:
    """One plus the squared distance from the centre. Mirrors `evaluation.intervals.scale.distance_base`."""
    numbers = inputs.graph.stack([inputs.values[column].tensor for column in distance.columns])
    steps = ((numbers - np.array(distance.centres)) / np.array(distance.spreads)).filled(0)
    return 1 + (steps * steps).at_most(FARTHEST**2).row_sums()


def _growth(growth: Growth, inputs: Inputs) -> Tensor:
    """The factor by which intervals widen with time. Mirrors `evaluation.intervals.scale.growth_at`."""
    times = inputs.values[growth.column].tensor if growth.column and growth.rate else None
    lead = inputs.graph.tensor(growth.usual_lead)
    if times:
        lead = times.op("IsNaN").choose(lead, (times - growth.origin).at_least(0))
    return (1 + growth.rate * lead).op("Sqrt")


def _count_below(edges: np.ndarray, values: Tensor) -> Tensor:
    """How many of `edges` are below each value, as `np.searchsorted` gives."""
    return (values.as_column() > np.append(edges, np.inf)).cast(WHOLE).row_sums()
