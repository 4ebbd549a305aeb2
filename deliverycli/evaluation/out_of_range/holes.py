"""Combinations of two columns that no fitted row has, although many were to be expected.

Each empty rectangle is widened until it touches a row. The rows that alone hold a side back would have
been flagged had they been new, so their share estimates the false alarms, and it is kept within a budget.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import sample_of
from deliverycli.evaluation.numeric import ColumnValues, spell
from deliverycli.evaluation.records import Extent, Hole, HoleSide

MAX_COLUMNS = 100  # only the first are paired
_MOST_HOLES = 80
_FALSE_ALARMS = 0.009  # of new rows: under one in a hundred
_PLAIN = 0.6  # in sharpness
_LEAST_COST = 0.5  # in rows: even a hole that no single row bounds may be merely rare
_SAMPLE = 8_000  # rows that set the bins, and on which all pairs are screened
_SCREENING_BINS, _BINS = 10, 28
_LEVELS = 64  # the commonest of a category
_PAIRS = 48  # searched on all rows
_MOST_IN_PAIR = 16
_LEAST_NEW_ROWS = 3  # expected in what a rectangle adds to the earlier ones of its pair

BinsByColumn = dict[str, NDArray[np.uint16]]


class Rectangle(NamedTuple):
    first: HoleSide
    second: HoleSide
    expected: float  # rows, were the columns unrelated, that no earlier rectangle of the pair covers
    sharpness: float

    @property
    def worth(self) -> float:
        return self.expected * self.sharpness**2


@dataclass(frozen=True)
class BinnedColumn:
    """A binned column, and the spans of bins that can be a side of a hole."""

    name: str
    values: ColumnValues
    labels: list[float] | list[str]  # each bin's lowest value, or its level
    spans: Floats  # (spans, bins): 1 where the span holds the bin

    def codes(self, rows: Ints | slice) -> NDArray[np.uint16]:
        """Each row's bin; one past the last for a gap or a rare level."""
        values, other = self.values[rows], len(self.labels)
        if isinstance(values, pd.Categorical):
            bins = np.append(pd.Index(self.labels).get_indexer(values.categories), -1)
            return np.asarray(np.where(bins < 0, other, bins).astype(np.uint16)[values.codes])
        codes = np.zeros(len(values), np.uint16)
        for edge in self.labels[1:]:
            codes += values >= float(edge)
        codes[np.isnan(values)] = other
        return codes

    def side(self, span: int) -> HoleSide:
        bins = np.flatnonzero(self.spans[span])
        first, after = bins[0], bins[-1] + 1
        if isinstance(self.values, pd.Categorical):
            return HoleSide(column=self.name, level=str(self.labels[first]))
        above = np.nextafter(float(self.labels[first]), -np.inf) if first else None
        below = float(self.labels[after]) if after < len(self.labels) else None
        return HoleSide(column=self.name, above=above, below=below)


def find_holes(columns: dict[str, ColumnValues], extents: dict[str, Extent], rows: int) -> list[Hole]:
    holes: list[Hole] = []
    budget = _FALSE_ALARMS * rows
    paired = dict(islice(columns.items(), MAX_COLUMNS))
    for first, second, _, sharpness in islice(_empty_rectangles(paired, rows), _MOST_HOLES):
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


def on_side(side: HoleSide, values: ColumnValues) -> Bools:
    if isinstance(values, pd.Categorical):
        if side.level not in values.categories:
            return np.zeros(len(values), bool)
        return np.asarray(values.codes == values.categories.get_loc(side.level))
    above = values > (-np.inf if side.above is None else side.above)
    return above if side.below is None else above & (values < side.below)


def _widen(
    side: HoleSide, values: ColumnValues, other: HoleSide, other_values: ColumnValues
) -> tuple[HoleSide, int]:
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
    return HoleSide(column=side.column, above=ends[0], below=ends[1]), holding


def _word(side: HoleSide, values: ColumnValues, extent: Extent) -> str:
    if isinstance(values, pd.Categorical):
        return f"{side.column} = {side.level}"
    inside = values[on_side(side, values)]
    if inside.min() == inside.max():
        return f"{side.column} = {spell(inside[0], extent.kind)}"
    ends = {"above": side.above, "below": side.below}
    limits = [f"{way} {spell(end, extent.kind)}" for way, end in ends.items() if end is not None]
    return f"{side.column} {' and '.join(limits) or 'given'}"


def _empty_rectangles(columns: dict[str, ColumnValues], rows: int) -> Iterator[Rectangle]:
    """Those that chance would not leave empty, the worthiest first."""
    sample = sample_of(rows, _SAMPLE)
    pairs = list(combinations(columns, 2))
    # Chance leaves a rectangle empty with a probability of e to the minus its expected rows.
    least = 8 + math.log(len(pairs) or 1)

    def search(bins: int, among: Ints | slice) -> list[Iterator[Rectangle]]:
        names = {name for pair in pairs for name in pair}
        axes = {name: _binned(name, columns[name], sample, bins) for name in names}
        codes = {name: axis.codes(among) for name, axis in axes.items()}
        return [_cover(axes[first], axes[second], codes, least) for first, second in pairs]

    if len(pairs) > _PAIRS:
        best = {
            pair: next(found, None)
            for pair, found in zip(pairs, search(_SCREENING_BINS, sample), strict=True)
        }
        worth = {pair: rectangle.worth for pair, rectangle in best.items() if rectangle}
        pairs = heapq.nlargest(_PAIRS, worth, key=worth.__getitem__)
    covers = [islice(found, _MOST_IN_PAIR) for found in search(_BINS, slice(None))]
    yield from heapq.merge(*covers, key=lambda rectangle: -rectangle.worth)


def _binned(name: str, values: ColumnValues, sample: Ints, most: int) -> BinnedColumn:
    if isinstance(values, pd.Categorical):
        sizes = values[sample].value_counts().sort_index().sort_values(ascending=False, kind="stable")
        levels = sizes[sizes > 0].index[:_LEVELS].tolist()
        return BinnedColumn(name, values, levels, np.eye(len(levels)))
    ordered = np.sort(values[sample][~np.isnan(values[sample])])
    edges = np.unique(ordered)
    if len(edges) > most:
        edges = np.unique(ordered[np.arange(most) * len(ordered) // most])
    first, last = np.triu_indices(len(edges))
    bins = np.arange(len(edges))
    spans = (first[:, None] <= bins) & (bins <= last[:, None])
    return BinnedColumn(name, values, edges.tolist(), spans.astype(np.float64))


def _cover(
    first: BinnedColumn, second: BinnedColumn, codes: BinsByColumn, least: float
) -> Iterator[Rectangle]:
    """Empty rectangles in turn, each the one that newly covers the most expected rows.

    The matrix products are of whole numbers, so they are exact whatever the BLAS library does.
    """
    height, width = len(first.labels) + 1, len(second.labels) + 1
    cells = np.bincount(codes[first.name] * width + codes[second.name], minlength=height * width)
    table = cells.reshape(height, width)[:-1, :-1].astype(np.float64)
    rows = table.sum()
    missing = np.outer(table.sum(axis=1), table.sum(axis=0)) * (table == 0)
    if not rows or missing.sum() < least * rows:
        return
    tall, wide = _promising(first, table, missing, least), _promising(second, table.T, missing.T, least)
    expected = first.spans[tall] @ missing @ second.spans[wide].T
    is_empty = first.spans[tall] @ table @ second.spans[wide].T == 0
    places = np.nonzero(is_empty & (expected >= least * rows))
    tall, wide, gains = tall[places[0]], wide[places[1]], expected[places]
    across, down, sharpness = first.spans[tall], second.spans[wide], None
    while gains.max(initial=0) >= _LEAST_NEW_ROWS * rows:
        best = gains.argmax()
        sharpness = sharpness or _sharpness(table, across[best], down[best])
        yield Rectangle(first.side(tall[best]), second.side(wide[best]), gains[best] / rows, sharpness)
        missing *= 1 - np.outer(across[best], down[best])
        gains = ((first.spans @ missing)[tall] * down).sum(axis=1)


def _promising(column: BinnedColumn, table: Floats, missing: Floats, least: float) -> Ints:
    """The spans that would lack `least` rows if all their empty bins of the other column lay together."""
    most = (column.spans @ missing * (column.spans @ table == 0)).sum(axis=1)
    return np.flatnonzero(most >= least * table.sum())


def _sharpness(table: Floats, across: Floats, down: Floats) -> float:
    """The share of the pair's chi-squared that one empty rectangle explains.

    It is near 1 for a gap in otherwise unrelated columns, and low for a corner that a correlation empties.
    """
    rows, height, width = table.sum(), across @ table.sum(axis=1), down @ table.sum(axis=0)
    own = rows * height * width / ((rows - height) * (rows - width))
    # In a sparse table chi-squared is mostly noise, so neighbouring bins are merged.
    for axis, bins in enumerate(table.shape):
        table = np.add.reduceat(table, np.arange(0, bins, math.ceil(bins / math.sqrt(rows / 4))), axis)
    heights, widths = table.sum(axis=1), table.sum(axis=0)
    whole = rows * (np.sum(table**2 / np.maximum(np.outer(heights, widths), 1)) - 1)
    by_chance = (np.count_nonzero(heights) - 1) * (np.count_nonzero(widths) - 1)
    return float(own / max(whole - by_chance, own))
