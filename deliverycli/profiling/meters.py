"""A time that shows in no name or spelling, such as a machine's hours, by how the target moves along it."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.profiling.relations import unexplained_by
from deliverycli.profiling.statistics import codes_of, evenness, follows, is_number, standardised

_FEWEST_ROWS = 300  # so that a short step spans a few
_DISTINCT = 0.9  # of the values; rounding makes a few equal
_BANDS, _EVEN = 10, 0.9  # rows arise at a steady pace, whereas measurements and places heap up
_STEPS, _LONGER = 100, 4  # short steps in the whole range, and in a long step
_SMOOTH = 16  # over the long step a walk bends 4 times as much, and a smooth curve 256 times
_SLIGHT = 0.02  # of the variance; less would hardly flatter
_BY_CHANCE = 1.2  # times the noise, which a few jumps and chance together seldom add
_FEWEST_PERIODS = 20  # fewer cannot tell a curve from a walk
_POWERS = (1, 2, 3)  # of a curve that takes up what an amount, such as a person's height, does to the target
_STANDARD_ERRORS = 2.5  # chance passes it once in 200 times, and forests must then agree


def ticks_evenly(column: pd.Series) -> bool:
    if len(column) < _FEWEST_ROWS or not is_number(column) or column.hasnans:
        return False
    values = np.sort(column.to_numpy() / 2)
    if np.count_nonzero(np.diff(values)) < _DISTINCT * len(values):
        return False
    bands = ((values - values[0]) / (values[-1] - values[0]) * _BANDS).astype(np.int64)
    return evenness(np.minimum(bands, _BANDS - 1)) >= _EVEN


def wanders(moments: Floats, values: Floats) -> bool:
    """Whether they change over short steps, and hardly more over longer ones, as a random walk does."""
    values, step = values[np.argsort(moments, kind="stable")], len(values) // _STEPS
    means = np.convolve(values, np.ones(step) / step, "valid")
    noise, short, long = _bend(values, 1) / step, _bend(means, step), _bend(means, _LONGER * step)
    least = max(_BY_CHANCE * noise, _SLIGHT * values.var())
    return bool(short - noise > least and long - noise < _SMOOTH * (short - noise))


def orders_the_groups(column: pd.Series, groups: Ints, values: Floats) -> bool:
    """Whether each group has its own number, and near ones are more alike than a curve explains."""
    if not is_number(column) or column.hasnans or not follows(codes_of(column), groups):
        return False
    means = np.asarray(pd.Series(values).groupby(column.to_numpy()).mean(), np.float64)
    if len(means) < max(_FEWEST_PERIODS, _DISTINCT * (groups.max() + 1)):
        return False
    places = np.linspace(-1, 1, len(means))
    left = standardised(unexplained_by([places**power for power in _POWERS], means))
    return bool(left[1:] @ left[:-1] > _STANDARD_ERRORS * np.sqrt(len(left)))


def _bend(values: Floats, rows: int) -> float:
    """The typical squared second difference. A line adds nothing to it, and nor do a few jumps."""
    return float(np.median(np.square(values[2 * rows :] - 2 * values[rows:-rows] + values[: -2 * rows])))
