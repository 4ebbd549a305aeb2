"""A time that shows in no name or spelling, such as a machine's hours, by how the target moves along it."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.profiling.relations import unexplained_by
from deliverycli.profiling.statistics import codes_of, evenness, follows, is_number, is_whole, standardised

_FEWEST_ROWS = 300  # so that a short step spans a few
_DISTINCT = 0.9  # of the values; rounding makes a few equal
_BANDS, _EVEN = 10, 0.9  # rows arise at a steady pace, whereas measurements and places heap up
_HEAPED = 0.4  # as if they filled four of the bands; a bell curve fills five
_STEPS, _LONGER = 100, 4  # short steps in the whole range, and in a long step
_COARSE_STEPS = 30  # show a slow walk through more noise, where the number already looks like a time
_SMOOTH = 16  # over the long step a walk bends 4 times as much, and a smooth curve 256 times
_SLIGHT = 0.02  # of the variance; less would hardly flatter
_BY_CHANCE = 1.2  # times the noise, which a few jumps and chance together seldom add
_FEWEST_PERIODS = 20  # fewer cannot tell a curve from a walk
_POWERS = (1, 2, 3)  # of a curve that takes up what an amount, such as a person's height, does to the target
_TICKS, _EQUAL = 0.5, 0.8  # of the steps, that are the usual one; and the evenness of the rows on each value
_DRIFT = 0.1  # of the variance that the other inputs leave
_CURVE_BY_CHANCE = 13  # a chi-squared that chance passes once in 200 times
_LONGEST_CYCLE = 53  # weeks; hours, days of the month and ages have fewer values too
_STANDARD_ERRORS = 2.5  # chance passes it once in 200 times, and forests must then agree


def ticks_evenly(column: pd.Series) -> bool:
    if len(column) < _FEWEST_ROWS or not is_number(column) or column.hasnans:
        return False
    values = column.to_numpy()
    return len(np.unique(values)) > _DISTINCT * len(values) and _pace(values) >= _EVEN


def heaps_up(values: Floats) -> bool:
    """As amounts and blocks of ids do, and the moments at which rows arise seldom do."""
    return _pace(values) < _HEAPED


def _pace(values: Floats) -> float:
    halves = values / 2 - values.min() / 2
    bands = (halves / (halves.max() or 1) * _BANDS).astype(np.int64)
    return evenness(np.minimum(bands, _BANDS - 1))


def wanders(moments: Floats, values: Floats, steps: int = _STEPS) -> bool:
    """Whether they change over short steps, and hardly more over longer ones, as a random walk does."""
    values = values[np.argsort(moments, kind="stable")]
    step = len(values) // min(steps, len(np.unique(moments)))
    means = np.convolve(values, np.ones(step) / step, "valid")
    noise, short, long = _bend(values, 1) / step, _bend(means, step), _bend(means, _LONGER * step)
    least = max(_BY_CHANCE * noise, _SLIGHT * values.var())
    return bool(short - noise > least and long - noise < _SMOOTH * (short - noise))


def keeps_time(moments: Floats, values: Floats, is_marked: bool) -> bool:
    """Whether the values wander along a number as they do through time, however that number is spelled.

    It `is_marked` as a possible time if the file is sorted by it, or if it stands in a label.
    """
    ticks, codes = np.unique(moments, return_inverse=True)
    if len(values) < _FEWEST_ROWS or len(ticks) < _FEWEST_PERIODS or np.isnan(ticks[-1]):
        return False
    is_likely = is_marked or (len(ticks) > _LONGEST_CYCLE and _is_steady(ticks, codes))
    if not is_likely or not _near_ones_are_alike(moments, values):
        return False
    left = _beyond_a_curve(codes / len(ticks), values)
    return wanders(moments, left) or wanders(moments, left, _COARSE_STEPS)


def drifts(moments: Floats, values: Floats) -> bool:
    """Along a steady count. An amount can do the same to the target, so it takes a second sign."""
    ticks, codes = np.unique(moments, return_inverse=True)
    if len(ticks) < _FEWEST_PERIODS or np.isnan(ticks[-1]) or not _is_steady(ticks, codes):
        return False
    # A curve also follows a little of the unrelated levels that numbered shops have.
    is_sure = (1 - _levels_beyond_a_curve(moments, values).var()) * len(ticks) > _CURVE_BY_CHANCE
    return bool(is_sure and _beyond_a_curve(codes / len(ticks), values).var() < 1 - _DRIFT)


def _is_steady(ticks: Floats, codes: Ints) -> bool:
    steps = np.diff(ticks)
    return is_whole(ticks) and bool(np.mean(steps == steps.min()) >= _TICKS) and evenness(codes) >= _EQUAL


def orders_the_groups(column: pd.Series, groups: Ints, values: Floats) -> bool:
    """Whether each group has its own number, and near ones are more alike than a curve explains."""
    if not is_number(column) or column.hasnans or not follows(codes_of(column), groups):
        return False
    has_enough = column.nunique() >= max(_FEWEST_PERIODS, _DISTINCT * (groups.max() + 1))
    return has_enough and not heaps_up(column.to_numpy()) and _near_ones_are_alike(column.to_numpy(), values)


def _near_ones_are_alike(moments: Floats, values: Floats) -> bool:
    left = standardised(_levels_beyond_a_curve(moments, values))
    return bool(left[1:] @ left[:-1] > _STANDARD_ERRORS * np.sqrt(len(left)))


def _levels_beyond_a_curve(moments: Floats, values: Floats) -> Floats:
    means = np.asarray(pd.Series(values).groupby(moments).mean(), np.float64)
    return _beyond_a_curve(np.linspace(-1, 1, len(means)), means)


def _beyond_a_curve(places: Floats, values: Floats) -> Floats:
    return unexplained_by([places**power for power in _POWERS], values)


def _bend(values: Floats, rows: int) -> float:
    """The typical squared second difference. A line adds nothing to it, and nor do a few jumps."""
    return float(np.median(np.square(values[2 * rows :] - 2 * values[rows:-rows] + values[: -2 * rows])))
