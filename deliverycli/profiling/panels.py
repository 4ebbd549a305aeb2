"""Finds series by their structure: the columns within which rows come one at a time, at a steady step.

Nothing here reads the target.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.profiling.statistics import can_be_a_label, codes_of
from deliverycli.stats import combined_codes

_MOST_ROWS = 50_000  # the latest, which bounds the time on large files
_FEWEST_TIMES = 10  # in a series, on average; with fewer it is a thing that was measured again
_MOST_NAMES = 3  # columns in a series' name, as in store, item and channel
_MOST_COMBINED = 8  # columns that are tried together
_LEEWAY = 0.25  # of the step, which admits months and their last working days
_STEADY = 0.6  # of the steps: working days make 0.8, and events at random times under 0.45
_ALL_APART = 0.98  # of the rows; a few times repeat when clocks go back


class Panel(NamedTuple):
    names: tuple[str, ...]  # the columns that name a series; none if there is only one
    step: float  # the usual time from one row of a series to the next; 0 if none has two times
    cells: int  # the distinct pairs of series and time
    steadiness: float  # the share of steps that are the usual one, and lead to as many rows as before
    is_regular: bool


def panel_in(
    frame: pd.DataFrame, times: Floats, candidates: Sequence[str], named: Sequence[str] = ()
) -> Panel:
    """The `named` series, or else the regular ones that tell most rows apart, or else all rows as one."""
    rows = _latest(times)
    frame, times = frame.iloc[rows], times[rows]
    coded = {name: codes_of(frame[name]) + 1 for name in named or candidates}

    def by(names: Sequence[str]) -> Panel:
        series = reduce(combined_codes, (coded[name] for name in names), np.zeros(len(rows), np.int64))
        return _measured(tuple(names), series, times)

    found = [by(named)]
    labels = [name for name in coded if not named and 1 < coded[name].max() <= len(rows) / _FEWEST_TIMES]
    labels = [name for name in labels if can_be_a_label(frame[name].dropna())]
    for size in range(1, _MOST_NAMES + 1):
        if any(panel.is_regular and panel.cells >= _ALL_APART * len(rows) for panel in found):
            break
        found += (tried := [by(names) for names in combinations(labels, size)])
        if size == 1:
            steadiest = sorted(tried, key=lambda panel: -panel.steadiness)[:_MOST_COMBINED]
            labels = [panel.names[0] for panel in tried if panel in steadiest]
    return max(found, key=lambda panel: (panel.cells, panel.steadiness) if panel.is_regular else (0, 0))


def _latest(times: Floats) -> Ints:
    """The positions of the latest rows, of enough times to show a series."""
    known = np.sort(times[~np.isnan(times)])
    starts = (known[-_MOST_ROWS:], np.unique(known)[-2 * _FEWEST_TIMES :])
    return np.flatnonzero(times >= min(each.min(initial=np.inf) for each in starts))


def _measured(names: tuple[str, ...], series: Ints, times: Floats) -> Panel:
    ranks, distinct = pd.factorize(times, sort=True)
    cells, sizes = np.unique(series * len(distinct) + ranks, return_counts=True)
    owners, places = np.divmod(cells, len(distinct) or 1)
    goes_on = np.diff(owners) == 0
    if not len(steps := np.diff(distinct[places])[goes_on]):
        return Panel(names, 0, len(cells), 0, False)
    step = float(np.quantile(steps, 0.5, method="lower"))
    steadiness = float(np.mean((np.abs(steps - step) <= _LEEWAY * step) & (np.diff(sizes)[goes_on] == 0)))
    is_long = len(cells) >= _FEWEST_TIMES * (len(cells) - len(steps))
    return Panel(
        names, step, len(cells), steadiness, is_long and steadiness >= _STEADY and np.median(sizes) == 1
    )
