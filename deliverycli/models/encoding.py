"""From typed rows to a matrix of numbers, by rules that are learned from the fitted rows alone.

First come the stored rules and `EncodedFrame`, which applies them, then the functions that learn them, and
last the screening of columns.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import AnyFrame, Values, as_frame, levels_of, sample_of, values_of
from deliverycli.expressions.functions import as_text, date_part
from deliverycli.models.text import Embedded, learn_text
from deliverycli.records import Record

MAX_LEVELS = 100_000  # of a category; rarer ones count as unseen
_SCREENED_ROWS = 20_000  # more would not change which columns are kept
_BINS = 8  # of equal counts, into which screening cuts a column

DatePart = Literal["elapsed", "month", "day", "weekday", "time_of_day"]


class Numeric(Record):
    """A number, or one part of a date, with `fill` in place of a missing value."""

    column: str
    fill: float
    part: DatePart | None = None

    @property
    def usual(self) -> Any:
        return pd.to_datetime(self.fill, unit="D").round("s") if self.part == "elapsed" else self.fill

    def values(self, source: Values) -> Floats:
        numbers = _numbers(source, self.part)
        missing = np.isnan(numbers)
        return np.where(missing, self.fill, numbers) if missing.any() else numbers


class Leveled(Record):
    """A category as its level's position, commonest first. None is missing; an unseen level comes last."""

    column: str
    levels: tuple[str | None, ...]

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {level: position for position, level in enumerate(self.levels)}

    def values(self, source: Values) -> Floats:
        text = _levels(source)
        found = [self._positions.get(level, len(self.levels)) for level in [*text.categories.tolist(), None]]
        return np.array(found, np.float64)[text.codes]

    @property
    def usual(self) -> Any:
        return self.levels[0]

    def categories(self, source: "pd.Series[Any]", new_levels: bool) -> "pd.Series[Any]":
        """The column with the fitted levels, then any new ones or else the commonest in their place."""
        known = sorted(level for level in self.levels if level is not None)
        new = sorted(set(source.dropna().unique()).difference(known))
        column = source.astype("category").cat.set_categories([*known, *new])
        return column if new_levels else column.mask(column.isin(new), self.usual).cat.set_categories(known)


class Encoding(Record):
    """The model's columns: inputs in declared order, 0/1 indicators of missing values, then texts."""

    inputs: tuple[Numeric | Leveled, ...]
    indicators: tuple[str, ...]
    texts: tuple[Embedded, ...] = ()
    named: tuple[str, ...] = ()  # for a model that takes a frame in place of the matrix

    @cached_property
    def sources(self) -> list[str]:
        """For each model column, the column of the rows that it is made from."""
        of_texts = [text.column for text in self.texts for _ in range(text.width)]
        return [*(entry.column for entry in self.inputs), *self.indicators, *of_texts]

    @cached_property
    def levels(self) -> Ints:
        """For each model column, its number of levels, the unseen one included; 0 for a number."""
        counts = [len(entry.levels) + 1 if isinstance(entry, Leveled) else 0 for entry in self.inputs]
        return np.array(counts + [0] * (len(self.sources) - len(counts)), np.int64)

    def fill(self, name: str) -> float:
        """The training median of a numeric input."""
        return next(each.fill for each in self.inputs if isinstance(each, Numeric) and each.column == name)

    def frame(self, rows: pd.DataFrame, new_levels: bool = True, new_missing: bool = True) -> pd.DataFrame:
        """The `named` columns, with text as Python strings.

        A category has the fitted rows' levels, sorted, and then any others that these rows hold. So a level
        keeps its code, and a fit learns nothing of other rows. Without `new_levels`, or `new_missing` in a
        column that had none, the commonest level, the median or an empty text stands in.
        """
        frame = rows[list(self.named)].reset_index(drop=True)
        rules = {entry.column: entry for entry in reversed(self.inputs)}  # of a date, its first part
        for name in self.named:
            rule, column = rules.get(name), frame[name]
            if isinstance(rule, Leveled):
                column = rule.categories(column, new_levels)
            elif rule is None:
                column = column.astype(object)
            is_filled = not new_missing and name not in self.indicators
            frame[name] = column.fillna(rule.usual if rule else "") if is_filled else column
        return frame


class EncodedFrame:
    """Typed rows with their matrices, each made once for all the models that share its encoding."""

    def __init__(self, rows: AnyFrame) -> None:
        self._rows = rows
        self._made: dict[int, tuple[Encoding, Floats]] = {}  # an encoding that is held keeps its id
        self._learned: dict[str, tuple[Embedded, Floats]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return as_frame(self._rows)

    def numbers(self, name: str) -> Floats:
        return np.asarray(values_of(self._rows[name]), np.float64)

    def learn(
        self,
        columns: list[str],
        texts: Collection[str],
        target: Floats,
        units: Ints,
        weights: Floats | None,
        all_levels: bool,
    ) -> Encoding:
        """Learn an encoding from these rows. Take their matrix from this object, which cross-fits texts."""
        embedded = [name for name in columns if name in texts]
        for name in embedded:
            if name not in self._learned:
                self._learned[name] = learn_text(self.frame[name], target, units, weights)
        plain = learn_encoding(self.frame, [name for name in columns if name not in texts], all_levels)
        return Encoding(
            inputs=plain.inputs,
            indicators=(*plain.indicators, *(name for name in embedded if self.frame[name].hasnans)),
            texts=tuple(self._learned[name][0] for name in embedded),
        )

    def matrix(self, encoding: Encoding) -> Floats:
        """The encoded rows, of shape (rows, model columns), with each column contiguous."""
        if id(encoding) not in self._made:
            matrix = np.empty((len(self), len(encoding.levels)), order="F")
            for position, values in enumerate(self._columns(encoding)):
                matrix[:, position] = values
            self._made[id(encoding)] = encoding, matrix
        return self._made[id(encoding)][1]

    def _columns(self, encoding: Encoding) -> Iterator[Any]:
        yield from (entry.values(values_of(self._rows[entry.column])) for entry in encoding.inputs)
        yield from (pd.isna(values_of(self._rows[column])) for column in encoding.indicators)
        for text in encoding.texts:
            learned, values = self._learned.get(text.column, (None, np.empty(0)))
            yield from (values if learned is text else text.values(self.frame[text.column])).T


def learn_encoding(frame: pd.DataFrame, columns: list[str], all_levels: bool = False) -> Encoding:
    """Learn each column's median or levels. With `all_levels`, numbers and dates become levels too."""
    inputs: list[Numeric | Leveled] = []
    indicators: list[str] = []
    for column in columns:
        source = values_of(frame[column])
        if all_levels or source.dtype.kind not in "fM":
            inputs.append(Leveled(column=column, levels=_commonest_levels(source)))
            continue
        for part in get_args(DatePart) if source.dtype.kind == "M" else (None,):
            numbers = _numbers(source, part)
            known = numbers[~np.isnan(numbers)]
            # A date without times, say, has no time of day to learn from.
            if part in (None, "elapsed") or (len(known) and known.min() < known.max()):
                inputs.append(Numeric(column=column, part=part, fill=median(known) if len(known) else 0))
        if pd.isna(source).any():
            indicators.append(column)
    return Encoding(inputs=tuple(inputs), indicators=tuple(indicators))


def learn_frame_encoding(frame: pd.DataFrame, columns: list[str], texts: Collection[str]) -> Encoding:
    """Learn the levels and stand-in values for an estimator that takes a frame."""
    return Encoding(
        inputs=learn_encoding(frame, [name for name in columns if name not in texts]).inputs,
        indicators=tuple(name for name in columns if frame[name].hasnans),
        named=tuple(columns),
    )


def median(values: Floats) -> float:
    """The median, as `numpy.median` gives it but with one partition in place of three."""
    middle = len(values) // 2
    parted = np.partition(values, middle)
    return float(parted[middle] if len(values) % 2 else parted[:middle].max() / 2 + parted[middle] / 2)


def one_hot_widths(levels: Ints, most: int) -> Ints:
    """How many of each column's commonest levels get a 0/1 column, with at most `most` in all."""
    seen = np.maximum(levels - 1, 0)
    caps = np.arange(min(seen.max(initial=0), most) + 1)
    fitting = caps[np.minimum(seen[seen > 0], caps[:, None]).sum(axis=1) <= most]
    return np.minimum(seen, fitting.max())


def _numbers(source: Values, part: DatePart | None) -> Floats:
    if part is None:
        return np.asarray(source, np.float64)
    moments = np.asarray(source, "datetime64[us]")
    if part == "elapsed":
        return (moments - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    if part == "time_of_day":
        return (moments - moments.astype("datetime64[D]")) / np.timedelta64(1, "h")
    return date_part(part, moments)


def _levels(source: Values) -> pd.Categorical:
    if source.dtype.kind in "fM":
        return as_text(_numbers(source, "elapsed" if source.dtype.kind == "M" else None))
    return levels_of(source)


def _commonest_levels(source: Values) -> tuple[str | None, ...]:
    text = _levels(source)
    counts = np.bincount(text.codes.astype(np.int64) + 1, minlength=len(text.categories) + 1).tolist()
    seen = [
        (level, rows) for level, rows in zip([None, *text.categories.tolist()], counts, strict=True) if rows
    ]
    seen.sort(key=lambda entry: (-entry[1], entry[0] or ""))
    return tuple(level for level, _ in seen[:MAX_LEVELS])


def most_telling(matrix: Floats, columns: Iterable[int], target: Floats, most: int) -> list[int]:
    """Univariate screening: the `most` columns that each explain most of the target, in their own order.

    The target must have a mean of 0 and a standard deviation of 1.
    """
    rows = sample_of(len(target), _SCREENED_ROWS)
    explained = {column: _explained_squares(matrix[rows, column], target[rows]) for column in columns}
    return sorted(sorted(explained, key=explained.__getitem__)[-most:])


def _explained_squares(values: Floats, target: Floats) -> float:
    """The target's sum of squares between quantile bins of the values, less what chance gives.

    If a linear trend across the bins explains more, it is that trend's sum of squares.
    """
    bins = np.searchsorted(np.sort(values)[np.arange(1, _BINS) * len(values) // _BINS], values)
    rows, sums = np.bincount(bins), np.bincount(bins, target)
    between = np.sum(np.square(sums) / np.maximum(rows, 1)) - np.count_nonzero(rows)
    places = np.arange(len(rows)) - np.mean(bins)
    along = np.square(np.sum(places * sums)) / max(np.sum(np.square(places) * rows), 1e-9)
    return float(max(between, along))
