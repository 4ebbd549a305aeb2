"""Rows unlike any that the model was fitted on."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats
from deliverycli.data.rows import AnyFrame
from deliverycli.evaluation.numeric import ColumnValues, numbers_or_levels, spell
from deliverycli.evaluation.out_of_range.holes import find_holes, on_side
from deliverycli.evaluation.records import Extent, Range
from deliverycli.protocol.columns import Column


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
        for departure in _of_column(name, column, fitted):
            flagged |= departure.rows
            yield departure
    # A row needs one combination at most, and none if a value of its own is new.
    for hole in fitted.holes:
        first, second = (on_side(side, values[side.column]) for side in hole.sides)
        if (rows := first & second & ~flagged).any():
            flagged |= rows
            yield Departure(hole.reason, rows)


def _of_column(name: str, values: ColumnValues, fitted: Range) -> Iterator[Departure]:
    extent = fitted.extents.get(name)
    if extent and not extent.gaps and (gaps := pd.isna(values)).any():
        yield Departure(f"{name} is missing, which it never was in training", gaps)
    if extent and extent.kind != "text" and isinstance(values, pd.Categorical):
        is_new = [level not in extent.known_levels for level in values.categories.tolist()]
        if (rows := np.array([*is_new, False])[values.codes]).any():
            yield Departure(f"{name} has a level that training never had", rows, values)
    if not isinstance(values, pd.Categorical):
        yield from _beyond(name, values, extent, fitted.declared.get(name, (None, None)))


def _beyond(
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
