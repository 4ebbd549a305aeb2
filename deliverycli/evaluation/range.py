"""Finds rows unlike any that the model was fitted on: in one input, or in a combination of two.

The file chooses the inputs to watch, searches each pair for holes, learns the range, and then applies it.

A hole is an empty rectangle, widened until it touches a row. The rows that alone hold a side back would have
been flagged had they been new, so their share estimates the false alarms, and it is kept within a budget.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import AnyFrame, ColumnValues, numbers_of, numbers_or_levels, sample_of, spell
from deliverycli.evaluation.records import Extent, Hole, HoleSide, Range
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.columns import Column
from deliverycli.protocol.schema import Protocol

_LEAP = 1461  # days in four years, after which an hour, a day of the year or a month is as it was
_LEAPS = 8  # more than there are weekdays
_YEAR = 365 * 86_400e6  # microseconds
_WEEKS = 53  # within one year, a count up to this may be the week, the month or the season
_IN_STEP = 0.99999  # a correlation with time that no measured quantity has
_ROWS_COMPARED = 5_000  # enough to see whether a column follows the time

_MOST_PAIRED = 100  # only the first are paired
_MOST_HOLES = 80  # each adds to the time of every prediction
_FALSE_ALARMS = 0.009  # of new rows: under one in a hundred
_PLAIN = 0.6  # the sharpness from which a first hole is kept whatever it costs
_LEAST_COST = 0.5  # in rows: even a hole that no single row bounds may be merely rare
_SAMPLE = 8_000  # rows that set the bins, and on which all pairs are screened
_SCREENING_BINS = 10  # of a number; coarse, since every pair is screened
_BINS = 28  # of a number, in the pairs that pass; the search grows with their fourth power
_LEVELS = 64  # the commonest of a category
_PAIRS = 48  # searched on all rows
_MOST_IN_PAIR = 16  # rectangles, enough to trace a diagonal or a disc
_LEAST_NEW_ROWS = 3  # expected in what a rectangle adds to the earlier ones of its pair

BinsByColumn = dict[str, NDArray[np.uint16]]


def ranged_inputs(protocol: Protocol, candidate: str, frame: pd.DataFrame) -> list[str]:
    """A candidate's inputs whose range is worth keeping: all but those that only count time."""
    inputs = protocol.watched_inputs(protocol.candidate(candidate))
    return [name for name in inputs if not counts_time(protocol, name, frame)]


def counts_time(protocol: Protocol, name: str, frame: pd.DataFrame) -> bool:
    """Whether the column follows from the time alone, and will never come round again."""
    time, formula = protocol.time, protocol.columns[name].formula
    if not time:
        return False
    if formula and names_in(formula) == [time]:
        return _never_returns(formula, time, frame)
    # The level of a growing target may rise at every step, and a model cannot follow it.
    return name not in protocol.lagged_outcomes and _is_monotone_in_time(frame[name], frame[time])


def _is_monotone_in_time(column: "pd.Series[Any]", times: "pd.Series[Any]") -> bool:
    """Whether the column counts time one way, as a year, a row's number or the days since a start do."""
    if column.dtype.kind not in "fM" or column.hasnans or column.min() == column.max():
        return False
    values, moments = numbers_of(column), numbers_of(times)
    step = max(1, len(values) // _ROWS_COMPARED)
    some, when = values[::step], moments[::step]
    if not any(np.all(np.diff(way[np.lexsort((way, when))]) >= 0) for way in (some, -some)):
        return False
    if not np.array_equal(values, values.round()):
        return bool(abs(np.corrcoef(some / np.abs(values).max(), when)[0, 1]) > _IN_STEP)
    spans_a_year = times.dtype.kind == "M" and np.ptp(moments) >= _YEAR
    return bool(spans_a_year or values.max() > _WEEKS)


def _never_returns(formula: str, time: str, frame: pd.DataFrame) -> bool:
    """Whether a formula of the time keeps rising over the coming decades, as no calendar cycle does."""
    ahead, times = _LEAP * np.arange(_LEAPS), frame[time].to_numpy()
    later = times.max() + (ahead.astype("timedelta64[D]") if times.dtype.kind == "M" else ahead)
    values = evaluate(formula, pd.DataFrame({time: later}))
    return values.dtype.kind in "fM" and values.is_monotonic_increasing and values.is_unique


class Rectangle(NamedTuple):
    """A region of two columns that holds no fitted row."""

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
        """Each row's bin; one past the last for a missing value or a rare level."""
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
    """The empty rectangles worth flagging, taken best first while the budget of false alarms lasts."""
    holes: list[Hole] = []
    budget = _FALSE_ALARMS * rows
    paired = dict(islice(columns.items(), _MOST_PAIRED))
    for first, second, _, sharpness in islice(_empty_rectangles(paired, rows), _MOST_HOLES):
        first, holding_first = _widen(first, columns[first.column], second, columns[second.column])
        second, holding_second = _widen(second, columns[second.column], first, columns[first.column])
        # The more pairs compete, the more the widest soft-edged holes owe to luck.
        luck = (1 - sharpness) * math.log(len(paired) - 1) / 2
        cost = (holding_first + holding_second) * (1 + luck) + _LEAST_COST
        # A few hundred rows cannot pay for even one hole, but a plain one must not go unseen.
        if cost <= budget or (not holes and sharpness > _PLAIN):
            budget -= cost
            wording = [
                _describe_side(side, columns[side.column], extents[side.column]) for side in (first, second)
            ]
            holes.append(Hole(sides=(first, second), reason=f"no training row had {' with '.join(wording)}"))
    return holes


def on_side(side: HoleSide, values: ColumnValues) -> Bools:
    """Which values lie within one side of a hole."""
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


def _describe_side(side: HoleSide, values: ColumnValues, extent: Extent) -> str:
    if isinstance(values, pd.Categorical):
        return f"{side.column} = {side.level}"
    inside = values[on_side(side, values)]
    if inside.min() == inside.max():
        return f"{side.column} = {spell(inside[0], extent.kind)}"
    ends = {"above": side.above, "below": side.below}
    limits = [f"{way} {spell(end, extent.kind)}" for way, end in ends.items() if end is not None]
    return f"{side.column} {' and '.join(limits) or 'given'}"


def _empty_rectangles(columns: dict[str, ColumnValues], rows: int) -> Iterator[Rectangle]:
    """Yields the rectangles that chance would not leave empty, the worthiest first."""
    sample = sample_of(rows, _SAMPLE)
    pairs = list(combinations(columns, 2))
    # Chance leaves a rectangle empty with a probability of e to the minus its expected rows.
    least = 8 + math.log(len(pairs) or 1)

    def search(bins: int, among: Ints | slice) -> list[Iterator[Rectangle]]:
        names = {name for pair in pairs for name in pair}
        axes = {name: _binned(name, columns[name], sample, bins) for name in names}
        codes = {name: axis.codes(among) for name, axis in axes.items()}
        return [_greedy_cover(axes[first], axes[second], codes, least) for first, second in pairs]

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
    """The column in at most `most` quantile bins of the sampled rows, or in its commonest levels."""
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


def _greedy_cover(
    first: BinnedColumn, second: BinnedColumn, codes: BinsByColumn, least: float
) -> Iterator[Rectangle]:
    """Empty rectangles in turn, each the one that newly covers the most expected rows.

    The matrix products are of whole numbers, so they are exact whatever the BLAS library does.
    """
    height, width = len(first.labels) + 1, len(second.labels) + 1
    cells = np.bincount(codes[first.name] * width + codes[second.name], minlength=height * width)
    table = cells.reshape(height, width)[:-1, :-1].astype(np.float64)
    rows = table.sum()
    deficit = np.outer(table.sum(axis=1), table.sum(axis=0)) * (table == 0)
    if not rows or deficit.sum() < least * rows:
        return
    tall, wide = (
        _promising_spans(first, table, deficit, least),
        _promising_spans(second, table.T, deficit.T, least),
    )
    expected = first.spans[tall] @ deficit @ second.spans[wide].T
    is_empty = first.spans[tall] @ table @ second.spans[wide].T == 0
    places = np.nonzero(is_empty & (expected >= least * rows))
    tall, wide, gains = tall[places[0]], wide[places[1]], expected[places]
    across, down, sharpness = first.spans[tall], second.spans[wide], None
    while gains.max(initial=0) >= _LEAST_NEW_ROWS * rows:
        best = gains.argmax()
        sharpness = sharpness or _sharpness(table, across[best], down[best])
        yield Rectangle(first.side(tall[best]), second.side(wide[best]), gains[best] / rows, sharpness)
        deficit *= 1 - np.outer(across[best], down[best])
        gains = ((first.spans @ deficit)[tall] * down).sum(axis=1)


def _promising_spans(column: BinnedColumn, table: Floats, deficit: Floats, least: float) -> Ints:
    """The spans that would lack `least` rows if all their empty bins of the other column lay together."""
    most = (column.spans @ deficit * (column.spans @ table == 0)).sum(axis=1)
    return np.flatnonzero(most >= least * table.sum())


def _sharpness(table: Floats, across: Floats, down: Floats) -> float:
    """The share of the pair's chi-squared that one empty rectangle explains.

    It is near 1 for a hole in otherwise unrelated columns, and low for a corner that a correlation empties.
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


class Departure(NamedTuple):
    """One way of being out of range, and the rows that are."""

    reason: str
    rows: Bools
    levels: pd.Categorical | None = None  # each row's level, when that is what is new


def learn_range(frame: pd.DataFrame, columns: list[str], declared: Mapping[str, Column]) -> Range:
    """The range of the fitted rows in a model's input `columns`, with the ranges that were `declared`."""
    texts = [name for name, column in declared.items() if column.type == "text" and name in columns]
    values = {name: numbers_or_levels(frame[name]) for name in columns if name not in texts}
    extents = {name: _extent(values[name], frame[name].dtype.kind == "M") for name in values}
    return Range(
        extents=extents | {name: Extent(kind="text", gaps=frame[name].hasnans) for name in texts},
        declared={name: column.range for name, column in declared.items() if column.range},
        holes=find_holes(values, extents, len(frame)),
    )


def _extent(values: ColumnValues, is_date: bool) -> Extent:
    gaps = bool(pd.isna(values).any())
    if isinstance(values, pd.Categorical):
        present = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories)) > 0
        return Extent(kind="category", gaps=gaps, levels=tuple(sorted(values.categories[present].tolist())))
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isnan(low):
        return Extent(kind="number", gaps=gaps)
    return Extent(kind="datetime" if is_date else "number", gaps=gaps, low=low, high=high)


def out_of_range(fitted: Range, frame: AnyFrame) -> NDArray[np.object_]:
    """Each row's reasons as one text, which is empty for a row in range."""
    texts, flagged = np.full(len(frame), "", object), np.zeros(len(frame), bool)
    for reason, rows, levels in _departures(fitted, frame):
        texts[rows & flagged] += "; "
        texts[rows] += reason if levels is None else f"{reason}: " + np.asarray(levels[rows], object)
        flagged |= rows
    return texts


def count_out_of_range(fitted: Range, frame: AnyFrame) -> tuple[Bools, dict[str, int]]:
    """Which rows are out of range, and how many for each reason, commonest first."""
    flagged, counts = np.zeros(len(frame), bool), Counter[str]()
    for reason, rows, _ in _departures(fitted, frame):
        flagged |= rows
        counts[reason] = int(np.count_nonzero(rows))
    return flagged, dict(counts.most_common())


def _departures(fitted: Range, frame: AnyFrame) -> Iterator[Departure]:
    """Each way in which some row is out of range. A declared range is checked if its column is there."""
    names = dict.fromkeys([*fitted.extents, *(name for name in fitted.declared if name in frame)])
    values = {name: numbers_or_levels(frame[name]) for name in names}
    flagged = np.zeros(len(frame), bool)
    for name, column in values.items():
        for departure in _column_departures(name, column, fitted):
            flagged |= departure.rows
            yield departure
    # A row needs one combination at most, and none if a value of its own is new.
    for hole in fitted.holes:
        first, second = (on_side(side, values[side.column]) for side in hole.sides)
        if (rows := first & second & ~flagged).any():
            flagged |= rows
            yield Departure(hole.reason, rows)


def _column_departures(name: str, values: ColumnValues, fitted: Range) -> Iterator[Departure]:
    extent = fitted.extents.get(name)
    if extent and not extent.gaps and (gaps := pd.isna(values)).any():
        yield Departure(f"{name} is missing, which it never was in training", gaps)
    if extent and extent.kind != "text" and isinstance(values, pd.Categorical):
        is_new = [level not in extent.known_levels for level in values.categories.tolist()]
        if (rows := np.array([*is_new, False])[values.codes]).any():
            yield Departure(f"{name} has a level that training never had", rows, values)
    if not isinstance(values, pd.Categorical):
        yield from _beyond_ends(name, values, extent, fitted.declared.get(name, (None, None)))


def _beyond_ends(
    name: str, values: Floats, extent: Extent | None, declared: tuple[float | None, float | None]
) -> Iterator[Departure]:
    if extent and extent.low is None and (rows := ~np.isnan(values)).any():
        yield Departure(f"{name} has a value, which it never had in training", rows)
    seen = (extent.low, extent.high) if extent else (None, None)
    ends = zip(("below", "above"), ("minimum", "maximum"), (np.less, np.greater), seen, declared, strict=True)
    for way, end, passes, seen_end, declared_end in ends:
        implausible: Any = np.False_ if declared_end is None else passes(values, declared_end)
        if extent and seen_end is not None and (unseen := passes(values, seen_end) & ~implausible).any():
            yield Departure(f"{name} is {way} its training {end} of {spell(seen_end, extent.kind)}", unseen)
        if declared_end is not None and implausible.any():
            yield Departure(f"{name} is {way} its declared {end} of {spell(declared_end)}", implausible)
