"""An axis's ends, and its ticks with short labels."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from deliverycli.arrays import Floats
from deliverycli.evaluation.out_of_range.values import spell

_PREFIXES = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]
_DAY = 86_400e6


class Scale(NamedTuple):
    low: float
    high: float
    ticks: dict[float, str]


def linear(values: Floats) -> Scale:
    low, high = _span(values)
    for most in (6, 3):
        candidates = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high))
        step, largest = candidates[1] - candidates[0], max(abs(low), abs(high))
        ticks = {tick: _label(tick, step, largest) for tick in candidates if low <= tick <= high}
        if sum(map(len, ticks.values())) <= 28:
            break
    return Scale(low, high, ticks)


def logarithmic(values: Floats) -> Scale:
    """For values that are given as their logarithms to base 10, and span a power of 10 or more."""
    low, high = _span(values)
    powers = range(math.floor(low), math.ceil(high), math.ceil((high - low) / 6))
    leads = (1, 2, 5) if high - low < 2.2 else (1,)
    ticks = {
        power + math.log10(lead): _label(*[lead * 10.0**power] * 3) for power in powers for lead in leads
    }
    return Scale(low, high, {tick: label for tick, label in ticks.items() if low <= tick <= high})


def dates(values: Floats) -> Scale:
    """For microseconds since 1970."""
    low, high = _span(values)
    part = slice(0, 10) if high - low > 3 * _DAY else slice(5, 16)
    ticks = np.interp([0.15, 0.5, 0.85], [0, 1], [low, high])
    return Scale(low, high, {tick: spell(tick, "datetime")[part] for tick in ticks})


def _span(values: Floats) -> tuple[float, float]:
    """The values' range with a margin, but none below a zero that bars stand on."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    margin = (high - low) * 0.04 if high - low > abs(high) * 1e-12 else abs(high) * 0.05 or 1
    return (low if low == 0 < high else low - margin), high + margin


def _label(tick: float, step: float, largest: float) -> str:
    if not 1e-4 <= largest < 1e15:
        return f"{tick:.3g}"
    fitting = ((size, mark) for size, mark in _PREFIXES if largest >= max(size, 1e4) and step >= size / 100)
    size, mark = next(fitting, (1, ""))
    digits = max(0, -math.floor(math.log10(step / size) + 1e-9))
    return f"{tick / size:.{digits}f}{mark}".replace("-", "−") if tick else "0"
