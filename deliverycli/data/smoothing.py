"""Forecasts by exponential smoothing, in one pass that reads only what each origin knows.

No constant is fitted. Holt-Winters models with a grid of constants run side by side, and are averaged with
weights that follow their one-step errors so far.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.kernels.compiling import kernel, part

_LEVELS = (0.05, 0.2, 0.5, 1.0)  # the share of an error that moves the level
_SLOPES = (0.0, 1.0)  # how much of the slope counts
_SEASONS = ((0.0, 0.0), (0.05, 0.6), (0.05, 1.0), (0.25, 1.0), (0.7, 1.0))  # a rate, and how much counts
_MODELS = np.array([(a, b, *c) for a, b, c in product(_LEVELS, _SLOPES, _SEASONS)]).T.copy()
_SLOPE_RATE = 0.01  # one that follows each turn does worse beyond a few steps
_FLAT_STEPS = 10  # of no change that a slope starts from, so that the first few values set none
_HALVING_STEPS = 70  # ahead, at which half of the rise that the slope promises is counted
_FORGETTING = 0.98  # of past errors at each step, so that the weights follow a series that changes
_SQUARINGS = 3  # a weight is the inverse error to the power 8; the best model alone does worse


class Points(NamedTuple):
    """Moments of some series."""

    series: Ints
    steps: Floats  # the time, in usual steps
    phases: Ints  # the point of the cycle, from 0

    def take(self, which: Ints) -> "Points":
        return Points(self.series[which], self.steps[which], self.phases[which])


def smoothed(known: Points, values: Floats, cycle: float, wanted: Points, ends: Ints) -> Floats:
    """The forecast of each wanted point from its series' values before its place in `ends`; NaN if none.

    The known points come by series and time. A `cycle`, in steps, of 0 means that there is no season.
    """
    order, found = np.argsort(ends, kind="stable"), np.full(len(ends), np.nan)
    phases = 1 + max(known.phases.max(initial=0), wanted.phases.max(initial=0))
    state, seasons = np.zeros((3, _MODELS.shape[1])), np.zeros((phases, 1 + _MODELS.shape[1]))
    _smooth(known, values, float(cycle), wanted, ends, order, _MODELS, state, seasons, found)
    return found


@kernel
def _smooth(
    known: Points,
    values: Floats,
    cycle: float,
    wanted: Points,
    ends: Ints,
    order: Ints,
    models: Floats,
    state: Floats,
    seasons: Floats,
    found: Floats,
) -> None:
    """Fill in `found`. Each phase's row of `seasons` ends with the number of values that it has had."""
    levels, slopes, errors = state[0], state[1], state[2]
    level_rates, slope_shares, season_rates, season_shares = models[0], models[1], models[2], models[3]
    count, asked, first, oldest, total = len(levels), 0, 0, 0, 0.0
    for row in range(len(values)):
        value, season = values[row], seasons[known.phases[row]]
        if row == 0 or known.series[row] != known.series[row - 1]:
            first, oldest, total = row, row, 0.0
            levels[:], slopes[:], errors[:], seasons[:] = value, 0.0, 0.0, 0.0
        else:
            gap = max(known.steps[row] - known.steps[row - 1], 1.0)
            slope_rate = max(_SLOPE_RATE, 1 / (row - first + _FLAT_STEPS))
            for at in range(count):
                rise = slope_shares[at] * slopes[at] * _damped(gap)
                error = value - levels[at] - rise - season_shares[at] * season[at]
                errors[at] = _FORGETTING * errors[at] + abs(error)
                moved = rise + level_rates[at] * error
                levels[at] += moved
                slopes[at] += slope_rate * (moved / gap - slopes[at])

        # A season is the departure from the mean of the cycle that ends there.
        total += value
        while oldest < row and known.steps[oldest] < known.steps[row] - cycle + 0.5:
            total, oldest = total - values[oldest], oldest + 1
        mean = total / (row + 1 - oldest)
        if cycle and oldest > first:
            season[count] += 1
            for at in range(count):
                season[at] += max(season_rates[at], 1 / season[count]) * (value - mean - season[at])
        elif cycle and known.steps[row] - known.steps[first] > cycle - 1.5:  # The first cycle is whole.
            for earlier in range(first, row + 1):
                seasons[known.phases[earlier]] = values[earlier] - mean
                seasons[known.phases[earlier], count] = 1
            for at in range(count):
                levels[at] += season_shares[at] * (mean - levels[at])
                slopes[at] *= 1 - season_shares[at]

        while asked < len(order) and ends[order[asked]] <= row + 1:
            point, asked = order[asked], asked + 1
            if ends[point] <= row or wanted.series[point] != known.series[row]:
                continue
            ahead, season = _damped(wanted.steps[point] - known.steps[row]), seasons[wanted.phases[point]]
            least, forecast, weights = np.inf, 0.0, 0.0
            for at in range(count):
                least = min(least, errors[at])
            for at in range(count):
                weight = least / errors[at] if errors[at] else 1.0
                for _ in range(_SQUARINGS):
                    weight *= weight
                own = levels[at] + slope_shares[at] * slopes[at] * ahead + season_shares[at] * season[at]
                forecast, weights = forecast + weight * own, weights + weight
            found[point] = forecast / weights


@part
def _damped(steps: float) -> float:
    return steps / (1 + steps / _HALVING_STEPS)
