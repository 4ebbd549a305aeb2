"""Combinations of two columns that no fitted row has, although many were to be expected.

Each empty rectangle is widened until it touches a row. The rows that alone hold a side back would have
been flagged had they been new, so their share estimates the false alarms, and it is kept within a budget.
"""

import math
from itertools import islice

import numpy as np
import pandas as pd

from deliverycli.evaluation.out_of_range.rectangles import empty_rectangles
from deliverycli.evaluation.out_of_range.values import Values, on_side, spell
from deliverycli.evaluation.records import Extent, Hole, Side

MAX_COLUMNS = 100  # only the first are paired
_MOST_HOLES = 80
_FALSE_ALARMS = 0.009  # of new rows
_PLAIN = 0.6  # in sharpness
_LEAST_COST = 0.5  # in rows: even a hole that no single row bounds may be merely rare


def find_holes(columns: dict[str, Values], extents: dict[str, Extent], rows: int) -> list[Hole]:
    holes: list[Hole] = []
    budget = _FALSE_ALARMS * rows
    paired = dict(islice(columns.items(), MAX_COLUMNS))
    for first, second, _, sharpness in islice(empty_rectangles(paired, rows), _MOST_HOLES):
        first, holding_first = _widen(first, columns[first.column], second, columns[second.column])
        second, holding_second = _widen(second, columns[second.column], first, columns[first.column])
        # The more pairs compete, the more the widest soft-edged holes owe to luck.
        luck = (1 - sharpness) * math.log(len(paired) - 1) / 2
        cost = (holding_first + holding_second) * (1 + luck) + _LEAST_COST
        # A few hundred rows cannot pay for even one hole, but a plain one must not go unseen.
        if cost <= budget or (not holes and sharpness > _PLAIN):
            budget -= cost
            wording = [_word(side, columns[side.column], extents[side.column]) for side in (first, second)]
            holes.append(Hole(sides=(first, second), reason=f"no training row had {' with '.join(wording)}"))
    return holes


def _widen(side: Side, values: Values, other: Side, other_values: Values) -> tuple[Side, int]:
    """The side moved out to the nearest rows, and how many ends only a row or two hold back."""
    if isinstance(values, pd.Categorical):
        return side, 0
    beside = values[on_side(other, other_values)]
    ends: list[float | None] = []
    holding = 0
    for end, sign in ((side.above, -1), (side.below, 1)):
        beyond = sign * beside[sign * beside >= sign * end] if end is not None else beside[:0]
        ends.append(sign * beyond.min() if len(beyond) else None)
        holding += len(beyond) > 0 and int(np.count_nonzero(beyond == beyond.min())) <= 2
    return Side(column=side.column, above=ends[0], below=ends[1]), holding


def _word(side: Side, values: Values, extent: Extent) -> str:
    if isinstance(values, pd.Categorical):
        return f"{side.column} = {side.level}"
    inside = values[on_side(side, values)]
    if inside.min() == inside.max():
        return f"{side.column} = {spell(inside[0], extent.kind)}"
    ends = {"above": side.above, "below": side.below}
    limits = [f"{way} {spell(end, extent.kind)}" for way, end in ends.items() if end is not None]
    return f"{side.column} {' and '.join(limits) or 'given'}"
