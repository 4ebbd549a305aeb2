"""Finds values that were never observed: missing codes among the numbers, and targets that were filled in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.profiling.statistics import FEWEST_ROWS, present, sample_of
from deliverycli.stats import standardised

_FEWEST_REPEATS = 5  # a rarer value may be a typing error, but is no convention
_FEWEST_STEPS = 5  # a scale with fewer has no ordinary step
_FINE = 50  # distinct targets; on a shorter scale the middle is often the commonest
_HEAP_TIMES = 10  # as many rows as the values beside it have, which no smooth distribution gives
_HEAP_SHARE = 0.1  # of the rows; fewer hardly flatter
_APART = 0.75  # of the interquartile range: a cap, or the end of a scale, lies closer to the rest
_STEPS_APART = 3  # ordinary steps between values, for the same reason
_ENORMOUS = 1e30  # programs write this and beyond for a missing value
_BEYOND_MEASURE = 1e12  # times the typical value; no measurement ranges so widely
_STANDARD_ERRORS = 3  # between a heap and the mean, which was worked out from other rows than these too
_LATEST = 0.2  # of the rows: the end in which open outcomes are sought
_GROWN = 0.3  # of those rows: how much more of them a heap must fill
_CORNERS = 0.02  # of the rows, as months are of days
_STRAIGHT = 20  # times the usual bend, which rounding alone makes
_STRAYS = 0.01  # of the rows: so many may pass a floor, and a cut at the 99th percentile leaves so many
_COPY = 0.95  # of the rows; a column that equals the target more often is a copy of it
_ROUND_DIGITS = 3  # people choose limits with no more
_ENDS_OF_TYPES = {-(2**15), 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1}
_NINES = re.compile(r"-1|-9|-?9{2,}[78]?(\.9+)?")


@dataclass(frozen=True)
class Extreme:
    value: float
    rows: int
    neighbour: float  # the nearest other value
    is_sentinel: bool  # else a stray: too rare to be a missing code, and further off than the rest are wide

    @property
    def is_customary(self) -> bool:
        """Whether it is a usual missing code: nines, a type's end, or a lone negative number."""
        return _is_a_filler(self.value) or self.value < 0 <= self.neighbour


def spelled(value: float) -> str:
    """A value as a protocol would name it."""
    return repr(float(value)).removesuffix(".0")


def _is_a_filler(value: float) -> bool:
    return abs(value) >= _ENORMOUS or value in _ENDS_OF_TYPES or _NINES.fullmatch(spelled(value)) is not None


def odd_extremes(values: Floats) -> Iterator[Extreme]:
    """The lowest and highest value, where either lies apart as a missing code or a slip does."""
    values = present(values)
    if not len(values):
        return
    low, high = float(values.min()), float(values.max())
    inner = values[(values > low) & (values < high)]
    if not len(inner):
        return
    typical = np.sort(inner[sample_of(len(inner))])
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
            if is_far and len(inner) >= FEWEST_ROWS and len(steps) >= _FEWEST_STEPS:
                yield Extreme(value, rows, neighbour, is_sentinel=False)
            continue
        # A scale's own end, such as the 1 of ratings from 1 to 5, lies one ordinary step away.
        step = np.median(steps)
        is_apart = distance >= _APART * spread and distance > _STEPS_APART * step
        is_heap = is_apart and rows >= _HEAP_TIMES * np.count_nonzero(inner == neighbour)
        is_lone_negative = value < 0 <= neighbour and distance > step and len(steps) >= _FEWEST_STEPS
        if is_heap or (_is_a_filler(value) and (is_far or is_lone_negative)):
            yield Extreme(value, rows, neighbour, is_sentinel=True)


def stand_ins(frame: pd.DataFrame, target: Floats) -> dict[str, float]:
    """Columns that equal a finely measured target in most rows, each with that share."""
    shares = {str(name): float(np.mean(column.to_numpy() == target)) for name, column in frame.items()}
    return {
        name: share
        for name, share in shares.items()
        if 0.5 < share < _COPY and len(np.unique(target[frame[name] == target])) > _FINE
    }


def central_heaps(target: Floats, codes: Ints) -> list[float]:
    """Values that are each the average of one level's other rows, if most rows lie in such levels."""
    sizes = np.bincount(codes)
    heaps = {level: _central_heap(target[codes == level]) for level in np.flatnonzero(sizes >= FEWEST_ROWS)}
    found = {level: heap for level, heap in heaps.items() if heap is not None}
    return sorted(set(found.values())) if sizes[list(found)].sum() > len(target) / 2 else []


def _central_heap(target: Floats) -> float | None:
    """A value that many rows share, and that is the mean or the median of all the others."""
    if not (heap := _heap(target)):  # a change is often 0, and as often up as down
        return None
    others = target[target != heap]
    margin = _STANDARD_ERRORS / np.sqrt(len(others))
    scaled = (others - heap) / np.abs(others - heap).max()
    is_central = any(abs(each.mean()) <= margin * each.std() for each in (scaled, np.sign(scaled)))
    return heap if is_central else None


def majority_heap(target: Floats) -> float | None:
    """A value that most rows share, though it is neither 0, nor a floor, nor a ceiling."""
    if not (heap := _heap(target)) or np.mean(target == heap) <= 0.5:
        return None
    return heap if min(np.mean(target < heap), np.mean(target > heap)) >= _STRAYS else None


def late_heap(target: Floats) -> float | None:
    """A value that fills the latest rows and few of the first half. `target` is in order of time."""
    early, late = target[: len(target) // 2], target[-int(_LATEST * len(target)) :]
    heap = _heap(target)
    is_new = np.mean(early == heap) < _HEAP_SHARE and np.mean(late == heap) >= _HEAP_SHARE + _GROWN
    return heap if is_new else None


def ceiling(target: Floats) -> float | None:
    """The highest value, if far more rows have it than any of those just below."""
    values, rows = np.unique(target, return_counts=True)
    if len(values) <= _FINE:
        return None
    below = rows[-_FINE // 2 : -1]
    is_a_heap = rows[-1] >= max(_STRAYS * len(target), _HEAP_TIMES * np.median(below), 2 * below.max())
    return float(values[-1]) if is_a_heap else None


def is_round(value: float) -> bool:
    """Whether a value looks like a limit that someone chose, such as 365, 1299 or 500001."""
    digits = f"{abs(value):.9e}".partition("e")[0].replace(".", "").rstrip("0")
    return len(digits) <= _ROUND_DIGITS or "00" in digits or "99" in digits


def is_interpolated(target: Floats, series: Ints) -> bool:
    """Whether most targets lie on a straight slope between a few corners. They are in order of time."""
    steps = pd.Series(standardised(target)).groupby(series).diff()
    bends = present(np.asarray(steps.groupby(series).diff().abs(), np.float64))
    if len(bends) < FEWEST_ROWS:
        return False
    usual, sharp = np.quantile(bends, [0.5, 1 - _CORNERS])
    return bool(min(steps.abs().median(), sharp) > _STRAIGHT * max(usual, 1e-9))


def _heap(target: Floats) -> float | None:
    """The commonest value of a finely measured target, if far more rows have it than have any other."""
    values, rows = np.unique(target, return_counts=True)
    if len(values) <= _FINE:
        return None
    second, first = np.sort(rows)[-2:]
    is_a_heap = first >= max(_HEAP_SHARE * len(target), _HEAP_TIMES * second)
    return float(values[rows.argmax()]) if is_a_heap else None
