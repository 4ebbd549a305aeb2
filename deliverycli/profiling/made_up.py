"""Finds what was put into a table and never observed: rows between others, and targets that fill a gap."""

from itertools import islice

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.profiling.statistics import is_continuous, sample_of

_FEWEST_COLUMNS, _MOST_COLUMNS = 4, 40  # in fewer, three rows line up by chance
_ASKED, _NEIGHBOURS = 200, 10
_OPPOSITE = -0.999  # a cosine, which leaves room for rounding

_HEAP_SHARE, _HEAP_TIMES = 0.1, 10  # of the rows, since fewer hardly flatter; and of the next commonest value
_FEWEST_OTHERS = 50  # distinct targets; on a short scale the middle is often the commonest
_STANDARD_ERRORS = 3  # since the filler was worked out from other rows than these too
_LATEST, _GROWN = 0.2, 0.3  # shares of rows: the end that is judged, and how much more of it a heap must fill


def share_between_others(frame: pd.DataFrame) -> float:
    """The share of rows that lie on the straight line between two neighbours, in all continuous columns."""
    names = list(islice((name for name in frame.columns if is_continuous(frame[name])), _MOST_COLUMNS))
    if len(names) < _FEWEST_COLUMNS:
        return 0.0
    points = frame[names].drop_duplicates().to_numpy()
    # By quartiles and clipped, so that a few wild values neither flatten a column nor overflow.
    low, middle, high = np.quantile(points, [0.25, 0.5, 0.75], axis=0)
    with np.errstate(all="ignore"):
        points = np.clip(np.nan_to_num((points - middle) / (high - low)), -1e3, 1e3)
        asked = points[sample_of(len(points), _ASKED)]
        distances = np.sum(points**2, axis=1) - 2 * asked @ points.T
        nearest = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, : _NEIGHBOURS + 1]
        ways = points[nearest] - asked[:, None]
        ways /= np.linalg.norm(ways, axis=2, keepdims=True)
    return float(np.mean(np.any(ways @ ways.transpose(0, 2, 1) < _OPPOSITE, axis=(1, 2))))


def central_heap(target: Floats) -> float | None:
    """A value that many rows share, and that is the mean or the median of all the others."""
    if not (heap := _heap(target)):  # a change is often 0, and as often up as down
        return None
    others = target[target != heap]
    margin = _STANDARD_ERRORS / np.sqrt(len(others))
    scaled = (others - heap) / np.abs(others - heap).max()
    is_central = any(abs(each.mean()) <= margin * each.std() for each in (scaled, np.sign(scaled)))
    return heap if is_central else None


def late_heap(target: Floats) -> float | None:
    """A value that fills the latest rows and few of the first half. `target` is in order of time."""
    early, late = target[: len(target) // 2], target[-int(_LATEST * len(target)) :]
    heap = _heap(target)
    is_new = np.mean(early == heap) < _HEAP_SHARE and np.mean(late == heap) >= _HEAP_SHARE + _GROWN
    return heap if is_new else None


def _heap(target: Floats) -> float | None:
    values, rows = np.unique(target, return_counts=True)
    if len(values) <= _FEWEST_OTHERS:
        return None
    second, first = np.sort(rows)[-2:]
    is_a_heap = first >= max(_HEAP_SHARE * len(target), _HEAP_TIMES * second)
    return float(values[rows.argmax()]) if is_a_heap else None
