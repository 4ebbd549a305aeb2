"""Finds a column's lowest or highest values where they do not belong with the rest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.profiling.statistics import present, sample_of

_FEWEST_REPEATS = 5  # a rarer value may be a typing error, but is no convention
_FEWEST_OTHERS = 100  # among fewer, a long tail looks like a stray
_FEWEST_STEPS = 5  # a scale with fewer has no ordinary step
_TYPICAL_ROWS = 2_000  # enough for quartiles
# A mark that is not customary must stand out in every way: a cap, or the end of a scale, does not.
_HEAP_SPREADS, _HEAP_STEPS, _HEAP_TIMES = 0.75, 3, 10
_ENDS_OF_TYPES = {-(2**15), 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1}
_ENORMOUS = 1e30  # programs fill gaps with this and beyond, up to the largest number that a float holds
_BEYOND_MEASURE = 1e12  # times the typical value; no measurement ranges so widely
_NINES = re.compile(r"-1|-9|-?9{2,}[78]?(\.9+)?")


@dataclass(frozen=True)
class Extreme:
    value: float
    rows: int
    neighbour: float  # the nearest other value
    is_sentinel: bool  # else a stray: too rare to be a mark, and further off than the rest are wide

    @property
    def is_customary(self) -> bool:
        """Whether people often write this for a gap: nines, a type's end, or a lone negative number."""
        return _is_a_filler(self.value) or self.value < 0 <= self.neighbour


def spelled(value: float) -> str:
    """A value as a protocol would name it."""
    return repr(float(value)).removesuffix(".0")


def _is_a_filler(value: float) -> bool:
    return abs(value) >= _ENORMOUS or value in _ENDS_OF_TYPES or _NINES.fullmatch(spelled(value)) is not None


def odd_extremes(values: Floats) -> Iterator[Extreme]:
    values = present(values)
    if not len(values):
        return
    low, high = float(values.min()), float(values.max())
    inner = values[(values > low) & (values < high)]
    if not len(inner):
        return
    typical = np.sort(inner[sample_of(len(inner), _TYPICAL_ROWS)])
    steps = np.diff(np.unique(typical))
    if not len(steps):
        return
    first, last = float(inner.min()), float(inner.max())
    spread = typical[len(typical) * 3 // 4] - typical[len(typical) // 4]
    for value, neighbour in ((low, first), (high, last)):
        distance = abs(value - neighbour)
        if value == 0:
            continue
        rows = int(np.count_nonzero(values == value))
        is_far = distance > last - first
        if abs(value) >= _ENORMOUS and abs(value) / _BEYOND_MEASURE > abs(typical[len(typical) // 2]):
            yield Extreme(value, rows, neighbour, is_sentinel=True)
            continue
        if rows < _FEWEST_REPEATS:
            if is_far and len(inner) >= _FEWEST_OTHERS and len(steps) >= _FEWEST_STEPS:
                yield Extreme(value, rows, neighbour, is_sentinel=False)
            continue
        # A scale's own end, such as the 1 of ratings from 1 to 5, lies one ordinary step away.
        step = np.median(steps)
        is_apart = distance >= _HEAP_SPREADS * spread and distance > _HEAP_STEPS * step
        is_heap = is_apart and rows >= _HEAP_TIMES * np.count_nonzero(inner == neighbour)
        is_lone_negative = value < 0 <= neighbour and distance > step and len(steps) >= _FEWEST_STEPS
        if is_heap or (_is_a_filler(value) and (is_far or is_lone_negative)):
            yield Extreme(value, rows, neighbour, is_sentinel=True)
