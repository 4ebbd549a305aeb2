"""Whether a model's error on new rows is above that of its test by more than chance explains.

Both errors are noisy, rows near each other in time err alike, and the question is asked every month. The
limit allows for all three. `benchmarks/decay.py` measures the false alarms and the rises that are caught.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.bootstrap import time_blocks
from deliverycli.evaluation.records import TOO_FEW
from deliverycli.records import Record

_CHANCE = 0.04 / 12  # of a false alarm in one check, so that a year of monthly ones stays under 5%
_LATEST = 500  # rows, and four times as many, and so on, are judged apart, or good months would hide a rise
_MOST_ERRATIC = 4  # times the test's variance; were more allowed for, a gross failure would excuse itself
_ALIKE = 2  # times the variance of single rows, beyond which the rows of a few times err together
_LARGEST_EXPONENT = 50


@dataclass(frozen=True)
class RowErrors:
    """Each row's error, which is above 0, oldest first."""

    values: Floats
    weights: Floats
    units: Ints
    times: Floats | None = None

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    def latest(self, rows: int) -> "RowErrors":
        """At least so many, since the rows of one time stay together."""
        start = len(self.values) - rows
        if self.times is not None:
            start = int(self.times.searchsorted(self.times[start]))
        times = None if self.times is None else self.times[start:]
        return RowErrors(self.values[start:], self.weights[start:], self.units[start:], times)


class Noise(NamedTuple):
    """A mean error, and how far it can be trusted."""

    mean: float
    rows: float  # as many of equal weight would be as sure
    variance: float = 0.0  # of the mean's logarithm, times `rows`
    freedom: int = 0  # the degrees of freedom behind `variance`; 0 if it is not known


class Rise(Record):
    """The error of the latest new rows, or of all, as a multiple of the test's."""

    n: int
    error: float
    ratio: float
    limit: float | None  # that chance explains; None if there is too little to judge by

    @property
    def is_decay(self) -> bool:
        return self.limit is not None and self.ratio > self.limit


def rises(tested: Noise, new: RowErrors) -> list[Rise]:
    """Of all the new rows first, and then of ever fewer of the latest."""
    sizes, size = [len(new.values)], _LATEST
    while 2 * size <= sizes[0]:
        sizes.insert(1, size)
        size *= 4
    return [_rise(tested, new.latest(size), _CHANCE / len(sizes)) for size in sizes]


def noise_of(errors: RowErrors) -> Noise:
    apart = _noise_in(errors, errors.units)
    if errors.times is None:
        return apart
    together = _noise_in(errors, time_blocks(pd.Series(errors.times), errors.values), are_in_order=True)
    # A handful of times says too little of its own variance, so it is used only where it clearly matters.
    is_handful = together.freedom < TOO_FEW - 1
    return apart if is_handful and together.variance <= _ALIKE * apart.variance else together


def student_quantile(tail: float, freedom: int) -> float:
    """What Student's t exceeds with this chance, by Wallace's approximation."""
    z = -NormalDist().inv_cdf(tail) * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(z * z / freedom))


def _rise(tested: Noise, errors: RowErrors, chance: float) -> Rise:
    new, limit = noise_of(errors), None
    if freedom := tested.freedom + new.freedom:
        own = min(new.variance, _MOST_ERRATIC * tested.variance) if tested.freedom else new.variance
        # Were nothing wrong, both would vary alike. The one that shows more of a heavy tail is the truer.
        spread = math.sqrt(max(tested.variance, own) * (1 / tested.rows + 1 / new.rows))
        limit = math.exp(min(student_quantile(chance, freedom) * spread, _LARGEST_EXPONENT))
    return Rise(n=len(errors.values), error=new.mean, ratio=new.mean / tested.mean, limit=limit)


def _noise_in(errors: RowErrors, units: Ints, are_in_order: bool = False) -> Noise:
    mean, shares = errors.mean, errors.weights / errors.weights.sum()
    rows = float(1 / np.square(shares).sum())
    effects = np.bincount(pd.factorize(units)[0], shares * (errors.values / mean - 1))
    if len(effects) < 2:
        return Noise(mean, rows)
    variance = np.square(effects).sum()
    if are_in_order:  # what neighbouring blocks still share
        variance += 2 * max((effects[1:] * effects[:-1]).sum(), 0)
    freedom = len(effects) - 1
    return Noise(mean, rows, float(rows * variance * len(effects) / freedom), freedom)
