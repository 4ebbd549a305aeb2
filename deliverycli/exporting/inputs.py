"""The graph's inputs, what the caller must do to them, and the model columns that they give.

Each input holds one value for each row. A number is a double, a date is a double of seconds since 1970, and
either is NaN where it is missing. A category is a string, which is empty where it is missing.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from onnx import ValueInfoProto, helper

from deliverycli.data.rows import numbers_of
from deliverycli.exporting import dates
from deliverycli.exporting.graph import DOUBLE, ROWS, STRING, Graph, Tensor
from deliverycli.exporting.records import InputType, OnnxInput
from deliverycli.models.encoding import Encoding, Leveled, Numeric
from deliverycli.models.frozen import Recipe
from deliverycli.protocol.columns import Column
from deliverycli.wording import listing

OUTPUTS = ("prediction", "low", "high")


class Value(NamedTuple):
    """A column inside the graph, where dates and durations are in microseconds."""

    tensor: Tensor
    type: InputType = "number"

    def is_missing(self) -> Tensor:
        return self.tensor.equals("") if self.type == "category" else self.tensor.op("IsNaN")


class Inputs:
    """A new graph, with one input for each column of some typed rows."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.types = {str(name): _type_of(values) for name, values in frame.items()}
        self.names = {column: _free_name(column, self.types) for column in self.types}
        self.graph = Graph(self.names.values())
        self.values = {column: self._value(column) for column in self.types}
        self._made: dict[Numeric | Leveled, Tensor] = {}

    def declared(self) -> list[ValueInfoProto]:
        """The inputs' names, types and shapes, as ONNX declares them."""
        return [
            helper.make_tensor_value_info(
                self.names[column], STRING if type == "category" else DOUBLE, [ROWS]
            )
            for column, type in self.types.items()
        ]

    def feed(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Typed rows as a caller would hand them over."""
        return {name: _fed(frame[column]) for column, name in self.names.items()}

    def for_each_row(self, value: Any) -> Tensor:
        """A single value, repeated for each row."""
        return self.graph.op("Expand", value, next(iter(self.values.values())).tensor.op("Shape"))

    def model_columns(self, encoding: Encoding) -> list[Tensor]:
        """The model columns, with levels as integers. Mirrors `models.encoding.EncodedFrame.matrix`."""
        for entry in encoding.inputs:
            if entry not in self._made:
                self._made[entry] = self._encoded(entry)
        indicators = [self.values[column].is_missing().cast() for column in encoding.indicators]
        return [*(self._made[entry] for entry in encoding.inputs), *indicators]

    def place_among(self, column: str, levels: Sequence[str | None]) -> Tensor:
        """Each value's position in `levels`, or one past the end. Mirrors `models.encoding.Leveled`."""
        values, type = self.values[column]
        if type == "category":
            return values.place_in([level or "" for level in levels])
        numbers = values / dates.DAY if type == "datetime" else values
        keys = np.array([np.nan if level is None else float(level) for level in levels])
        return numbers.equals(0).choose(0, numbers).place_in(keys)  # -0.0 is the level 0

    def _value(self, column: str) -> Value:
        given, type = Tensor(self.graph, self.names[column]), self.types[column]
        if type == "datetime":
            return Value((given * dates.SECOND).finite().op("Round"), type)
        return Value(given.finite() if type == "number" else given, type)

    def _encoded(self, entry: Numeric | Leveled) -> Tensor:
        """One model column. For a number or a date's part, it mirrors `models.encoding.Numeric`."""
        if isinstance(entry, Leveled):
            return self.place_among(entry.column, entry.levels)
        values = self.values[entry.column].tensor
        return (dates.PARTS[entry.part](values) if entry.part else values).filled(entry.fill)


def _type_of(values: "pd.Series[Any]") -> InputType:
    return "number" if values.dtype.kind == "f" else "datetime" if values.dtype.kind == "M" else "category"


def _free_name(column: str, columns: Collection[str]) -> str:
    """The column's name in the graph, which must differ from the outputs': prices may well have a `low`."""
    name = column
    while name in OUTPUTS or (name != column and name in columns):
        name += "_input"
    return name


def _fed(values: "pd.Series[Any]") -> Any:
    if _type_of(values) == "category":
        return np.where(values.isna(), "", values.to_numpy(object))
    return numbers_of(values) / (dates.SECOND if _type_of(values) == "datetime" else 1)


def describe(recipe: Recipe, inputs: Inputs) -> tuple[OnnxInput, ...]:
    """Each input, with what the caller must do to its values."""
    return tuple(
        OnnxInput(
            name=name,
            column=column,
            type=inputs.types[column],
            caller=(*_caller_duties(recipe, inputs, column),),
        )
        for column, name in inputs.names.items()
    )


def _caller_duties(recipe: Recipe, inputs: Inputs, name: str) -> Iterator[str]:
    column = recipe.columns[name]
    if inputs.names[name] != name:
        yield f"Give it the column {name}, whose name an output has."
    if column.formula:
        yield f"Compute it as {_derivation(column)}."
    if cases := _missing_cases(recipe, column):
        yield f"Give a missing value for {cases}."
    for source in _sources(recipe, column):
        if source not in inputs.names:
            used = recipe.columns[source]
            if used.formula:
                yield f"{source} is {_derivation(used)}."
            if cases := _missing_cases(recipe, used):
                yield f"{source} is missing where it is {cases}."
    if column.type == "boolean":
        yield "Give 1 for true and 0 for false."
    if column.timezone not in (None, "UTC"):
        yield f"Take the time on the clocks of {column.timezone}, and count it as if it were UTC."


def _sources(recipe: Recipe, column: Column) -> list[str]:
    """The columns that this one is derived from, directly or not."""
    found = [[name, *_sources(recipe, recipe.columns[name])] for name in column.uses]
    return list(dict.fromkeys(name for names in found for name in names))


def _derivation(column: Column) -> str:
    """A derived column's formula and timeline, in words."""
    words = [column.formula or ""]
    if timeline := column.timeline:
        words.append(f"looking back along {timeline.time}")
        if timeline.series:
            words.append(f"within each {listing(timeline.series)}")
        if timeline.horizon:
            words.append(f"with a horizon of {timeline.horizon}")
    return ", ".join(words)


def _missing_cases(recipe: Recipe, column: Column) -> str:
    """The missing codes and out-of-range values that make a column missing, in words; "" if none."""
    codes = column.missing if column.formula else (*recipe.reading.missing, *column.missing)
    cases = [repr(code) for code in dict.fromkeys(codes) if code]
    if column.range and column.invalid == "missing":
        ends = zip(("below", "above"), column.range, strict=True)
        cases += [f"a value {side} {end:.15g}" for side, end in ends if end is not None]
    return listing(cases, "or", most=len(cases))
