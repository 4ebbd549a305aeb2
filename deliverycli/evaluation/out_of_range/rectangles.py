"""Empty rectangles in the table of two binned columns."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.out_of_range.values import Values
from deliverycli.evaluation.records import Side

_SAMPLE = 8_000  # rows that set the bins, and on which all pairs are screened
_SCREENING_BINS, _BINS = 10, 28
_LEVELS = 64  # the commonest of a category
_PAIRS = 48  # searched on all rows
_MOST_IN_PAIR = 16
_LEAST_NEW_ROWS = 3

Codes = dict[str, NDArray[np.uint16]]


class Rectangle(NamedTuple):
    first: Side
    second: Side
    expected: float  # rows, were the columns unrelated, that no earlier rectangle of the pair covers
    sharpness: float

    @property
    def worth(self) -> float:
        return self.expected * self.sharpness**2


@dataclass(frozen=True)
class Axis:
    """A binned column, and the spans of bins that can be a side of a hole."""

    name: str
    values: Values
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

    def side(self, span: int) -> Side:
        bins = np.flatnonzero(self.spans[span])
        first, after = bins[0], bins[-1] + 1
        if isinstance(self.values, pd.Categorical):
            return Side(column=self.name, level=str(self.labels[first]))
        above = np.nextafter(float(self.labels[first]), -np.inf) if first else None
        below = float(self.labels[after]) if after < len(self.labels) else None
        return Side(column=self.name, above=above, below=below)


def empty_rectangles(columns: dict[str, Values], rows: int) -> Iterator[Rectangle]:
    """Those that chance would not leave empty, the worthiest first."""
    sample = np.sort(np.random.default_rng(0).choice(rows, min(rows, _SAMPLE), replace=False))
    pairs = list(combinations(columns, 2))
    # Chance leaves a rectangle empty with a probability of e to the minus its expected rows.
    least = 8 + math.log(len(pairs) or 1)

    def search(bins: int, among: Ints | slice) -> list[Iterator[Rectangle]]:
        names = {name for pair in pairs for name in pair}
        axes = {name: _axis(name, columns[name], sample, bins) for name in names}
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


def _axis(name: str, values: Values, sample: Ints, most: int) -> Axis:
    if isinstance(values, pd.Categorical):
        sizes = values[sample].value_counts().sort_index().sort_values(ascending=False, kind="stable")
        levels = sizes[sizes > 0].index[:_LEVELS].tolist()
        return Axis(name, values, levels, np.eye(len(levels)))
    ordered = np.sort(values[sample][~np.isnan(values[sample])])
    edges = np.unique(ordered)
    if len(edges) > most:
        cuts = ordered[np.arange(most) * len(ordered) // most]
        # A value that fills a bin gets it to itself, so that the next values can be told from it.
        after_common = np.searchsorted(edges, cuts[1:][cuts[1:] == cuts[:-1]]) + 1
        edges = np.union1d(cuts, edges[after_common[after_common < len(edges)]])
    first, last = np.triu_indices(len(edges))
    bins = np.arange(len(edges))
    spans = (first[:, None] <= bins) & (bins <= last[:, None])
    return Axis(name, values, edges.tolist(), spans.astype(np.float64))


def _cover(first: Axis, second: Axis, codes: Codes, least: float) -> Iterator[Rectangle]:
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
    expected = first.spans @ missing @ second.spans.T
    spans = np.nonzero((first.spans @ table @ second.spans.T == 0) & (expected >= least * rows))
    across, down, gains = first.spans[spans[0]], second.spans[spans[1]], expected[spans]
    sharpness = None
    while gains.max(initial=0) >= _LEAST_NEW_ROWS * rows:
        best = gains.argmax()
        sharpness = sharpness or _sharpness(table, across[best], down[best])
        yield Rectangle(
            first.side(spans[0][best]), second.side(spans[1][best]), gains[best] / rows, sharpness
        )
        missing *= 1 - np.outer(across[best], down[best])
        gains = (first.spans @ missing @ second.spans.T)[spans]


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
