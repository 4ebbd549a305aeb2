"""Slices that are worked out from development rows: those of `test.slices_by`, and where a model errs most.

Each is a condition in the expression language, so it can be frozen, read, and copied into a protocol.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats
from deliverycli.data.folds import FEWEST_SCORED
from deliverycli.data.rows import Rows, numbers_of, sample_of, spell
from deliverycli.evaluation.records import TOO_FEW
from deliverycli.expressions.evaluate import matches
from deliverycli.expressions.syntax import in_formula

_MOST_LEVELS = 100  # so that the list of them all is still an expression
_LONGEST_LEVEL = 150  # characters, for the same reason
_MOST_VALUES = 12  # a number with more is cut into bands
_FIFTHS = (0.2, 0.4, 0.6, 0.8)  # the edges of `slices_by`
_TAILS = (0.1, 0.25, 0.5, 0.75, 0.9)  # the edges that are searched, since errors often lie at an end
_DAY = 86_400e6  # microseconds

_ROWS_SEARCHED = 10_000  # enough to measure the smallest segment
_LEVELS_SEARCHED = 12  # the commonest; a rarer one would seldom have rows enough
_PAIRED = 4  # the worst segments, which are crossed with the others
_LEAST_SHARE = 0.05  # of the rows; a smaller segment matters little
_LEAST_RATIO = 1.25  # of a segment's error to the overall, and of a pair's to that of its worse half
_LEAST_Z = 3.5  # among a few hundred segments of even errors, chance seldom reaches it
_MOST_FOUND = 3  # as many as a reader will act on


class Segment(NamedTuple):
    name: str
    condition: str


def partition(name: str, values: "pd.Series[Any]", kind: str) -> list[Segment]:
    """Segments by one column's levels or fifths. Any row, seen or not, is in exactly one of them."""
    column = in_formula(name)
    if kind == "boolean":
        parts = _truths(name)
    elif values.dtype.kind in "fM" and (kind == "datetime" or values.nunique() > _MOST_VALUES):
        parts = _bands(name, _edges(values, _FIFTHS))
    else:
        levels = sorted(_commonest(values, _MOST_LEVELS))
        rest = f"{column} not in {levels!r}" if levels else f"not missing({column})"
        parts = [*(_level(name, level) for level in levels), Segment(f"{name} has another value", rest)]
    return [*parts, _missing(name)]


def weak_segments(
    rows: Rows, kinds: Mapping[str, str], errors: Floats, weights: Floats | None
) -> list[Segment]:
    """The segments with the largest mean error, the worst first, each by one or two columns of `kinds`.

    Each is beyond chance, and shares at most half of its rows with an earlier one.
    """
    if len(rows) < 2 * FEWEST_SCORED or not np.isfinite(errors).all() or not errors.any():
        return []
    sample = sample_of(len(rows), _ROWS_SEARCHED)
    frame = rows.take(sample).frame
    search = _Search(errors[sample], None if weights is None else weights[sample], rows.units[sample])
    singles = search.ranked(
        (segment, {name}, matches(segment.condition, frame))
        for name, kind in kinds.items()
        for segment in _candidate_segments(name, frame[name], kind)
    )
    pairs = search.ranked(
        (
            Segment(*(f"{a} and {b}" for a, b in zip(first.segment, second.segment, strict=True))),
            first.columns | second.columns,
            both,
        )
        for place, first in enumerate(singles[:_PAIRED])
        for second in singles[place + 1 :]
        if first.columns != second.columns
        and search.ratio(both := first.rows & second.rows) >= _LEAST_RATIO * first.ratio
    )
    found: list[_Scored] = []
    for one in sorted(singles + pairs, key=lambda one: -one.ratio):
        if one.ratio < _LEAST_RATIO or len(found) == _MOST_FOUND:
            break
        shared = ((one.rows & other.rows).sum() / min(one.rows.sum(), other.rows.sum()) for other in found)
        if max(shared, default=0) <= 0.5 and search.stands_out(one.rows):
            found.append(one)
    return [one.segment for one in found]


class _Scored(NamedTuple):
    segment: Segment
    columns: set[str]
    rows: Bools
    ratio: float


class _Search:
    """Measures segments' errors against the mean error of all the rows."""

    def __init__(self, errors: Floats, weights: Floats | None, units: Any) -> None:
        self._weights = np.ones(len(errors)) if weights is None else weights / weights.max()
        errors = errors / (errors.max() or 1)
        self._errors = errors / (np.average(errors, weights=self._weights) or 1)
        self._units = pd.factorize(units)[0]
        self._fewest = max(FEWEST_SCORED, _LEAST_SHARE * len(errors))

    def ratio(self, rows: Bools) -> float:
        """The mean error over the overall; 0 for too few rows. Rounded, so that CPUs agree on the order."""
        if np.count_nonzero(rows) < self._fewest:
            return 0.0
        return round(float(np.average(self._errors[rows], weights=self._weights[rows])), 4)

    def ranked(self, segments: Iterator[tuple[Segment, set[str], Bools]]) -> list[_Scored]:
        scored = [_Scored(segment, columns, rows, self.ratio(rows)) for segment, columns, rows in segments]
        return sorted((one for one in scored if one.ratio), key=lambda one: -one.ratio)

    def stands_out(self, rows: Bools) -> bool:
        """Whether the rows' excess error is beyond chance, by a z-test that is clustered by unit."""
        if len(np.unique(self._units[rows])) < TOO_FEW:
            return False
        excess = np.bincount(self._units[rows], ((self._errors - 1) * self._weights)[rows])
        return bool(excess.sum() > _LEAST_Z * np.sqrt(np.square(excess).sum()))


def _candidate_segments(name: str, values: "pd.Series[Any]", kind: str) -> Iterator[Segment]:
    """Yields the segments of one column that are searched. They overlap."""
    if kind == "boolean":
        yield from _truths(name)
    elif values.dtype.kind in "fM":
        edges = _edges(values, _TAILS)
        for edge in edges:
            yield from _bands(name, [edge])
        yield from _bands(name, edges)[1:-1]
    else:
        yield from (_level(name, level) for level in _commonest(values, _LEVELS_SEARCHED))
    yield _missing(name)


def _truths(name: str) -> list[Segment]:
    column = in_formula(name)
    return [Segment(f"{name} is false", f"not {column}"), Segment(f"{name} is true", column)]


def _missing(name: str) -> Segment:
    return Segment(f"{name} is missing", f"missing({in_formula(name)})")


def _level(name: str, level: str | float) -> Segment:
    shown = level if isinstance(level, str) else repr(level).removesuffix(".0")
    return Segment(f"{name} = {shown}", f"{in_formula(name)} == {level!r}")


def _commonest(values: "pd.Series[Any]", most: int) -> list[Any]:
    counts = values.value_counts()
    ranked = sorted(zip((-counts).tolist(), counts.index.tolist(), strict=True))
    return [level for rows, level in ranked if rows and len(repr(level)) <= _LONGEST_LEVEL][:most]


def _edges(values: "pd.Series[Any]", shares: tuple[float, ...]) -> list[str | float]:
    """Round values near the quantiles; a date is text."""
    numbers = numbers_of(values.dropna())
    if not len(numbers):
        return []
    is_date = values.dtype.kind == "M"
    at = np.quantile(numbers / _DAY if is_date else numbers, [0, *shares, 1], method="lower")
    edges = set()
    for edge in at[1:-1][at[1:-1] < at[-1]].tolist():
        room = min(abs(other - edge) for other in at.tolist() if other != edge)
        # Within an eighth of the way to the next quantile.
        edges.add(round(edge, -math.floor(math.log10(min(room, 1e300)) - math.log10(4))) + 0.0)
    if is_date:
        return list(dict.fromkeys(spell(edge * _DAY, "datetime") for edge in sorted(edges)))
    return [int(edge) if edge.is_integer() and abs(edge) < 1e15 else edge for edge in sorted(edges)]


def _bands(name: str, edges: list[str | float]) -> list[Segment]:
    """The segments below, between and above the edges. A value on an edge is in the lower one."""
    column = in_formula(name)
    if not edges:
        return [Segment(f"{name} has a value", f"not missing({column})")]
    over = "after" if isinstance(edges[0], str) else "over"
    said = {edge: edge if isinstance(edge, str) else _said(edge) for edge in edges}
    return [
        Segment(f"{name} up to {said[edges[0]]}", f"{column} <= {edges[0]!r}"),
        *(
            Segment(f"{name} {over} {said[low]} up to {said[high]}", f"{low!r} < {column} <= {high!r}")
            for low, high in pairwise(edges)
        ),
        Segment(f"{name} {over} {said[edges[-1]]}", f"{column} > {edges[-1]!r}"),
    ]


def _said(edge: float) -> str:
    """An edge as text, with thousands separators unless it could be a year."""
    return f"{edge:,}" if abs(edge) >= 1e4 else repr(edge)
