"""The mean, extremes and spread of many windows over one array."""

from collections.abc import Callable

import numpy as np

from deliverycli.arrays import Floats, Ints

_Statistics = tuple[Floats, ...]
_Join = Callable[[_Statistics, _Statistics, Ints | int, int], _Statistics]  # two blocks, and their sizes


def window_statistic(function: str, values: Floats, starts: Ints, ends: Ints) -> Floats:
    """A rolling function of each `values[start:end]`; NaN for too few values. None may be missing."""
    sizes = ends - starts
    if function == "rolling_std":
        _, squares = _doubling_reduce((values, np.zeros(len(values))), starts, sizes, _join_moments)
        return np.sqrt(squares / np.where(sizes > 1, sizes - 1, np.nan))
    operation = {"rolling_mean": np.add, "rolling_min": np.minimum, "rolling_max": np.maximum}[function]
    (found,) = _doubling_reduce((values,), starts, sizes, lambda a, b, *_: (operation(a[0], b[0]),))
    return found / np.maximum(sizes, 1) if function == "rolling_mean" else found


def _join_moments(
    first: _Statistics, second: _Statistics, first_size: Ints | int, second_size: int
) -> _Statistics:
    """The mean and the sum of squared deviations of two blocks together, by Chan's formula."""
    step, share = second[0] - first[0], second_size / (first_size + second_size)
    return first[0] + step * share, first[1] + second[1] + step * step * (first_size * share)


def _doubling_reduce(blocks: _Statistics, starts: Ints, sizes: Ints, join: _Join) -> _Statistics:
    """Each window's statistics, joined from blocks of 1, 2, 4, ... values.

    So a result depends on its window's values alone, to the last bit. Differences of running sums would carry
    the rounding of every value before it.
    """
    totals = tuple(np.full(len(starts), np.nan) for _ in blocks)
    for power in range(int(sizes.max(initial=0)).bit_length()):
        width = 1 << power
        if half := width // 2:
            blocks = join(tuple(b[:-half] for b in blocks), tuple(b[half:] for b in blocks), half, half)
        rows = np.flatnonzero(sizes & width)
        done = sizes[rows] & (width - 1)
        added = tuple(block[starts[rows] + done] for block in blocks)
        joined = join(tuple(total[rows] for total in totals), added, done, width)
        for total, alone, both in zip(totals, added, joined, strict=True):
            total[rows] = np.where(done > 0, both, alone)
    return totals
