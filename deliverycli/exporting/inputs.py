"""The graph's inputs, and the model columns that an encoding makes of them.

Each input holds one value for each row. A number is a double, a date is a double of seconds since 1970, and
NaN is their gap. A category is a string, and the empty one is its gap.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from onnx import ValueInfoProto, helper

from deliverycli.evaluation.numeric import numbers_of
from deliverycli.exporting import dates
from deliverycli.exporting.graph import DOUBLE, ROWS, STRING, Graph, Tensor
from deliverycli.exporting.records import InputType
from deliverycli.models.encoding import Encoding, Leveled, Numeric

OUTPUTS = ("prediction", "low", "high")


class Value(NamedTuple):
    """A column inside the graph, where dates and durations are in microseconds."""

    tensor: Tensor
    type: InputType = "number"

    def gaps(self) -> Tensor:
        return self.tensor.equals("") if self.type == "category" else self.tensor.op("IsNaN")


class Inputs:
    def __init__(self, frame: pd.DataFrame) -> None:
        """One input for each column of these typed rows."""
        self.types = {str(name): _type_of(values) for name, values in frame.items()}
        self.names = {column: _free_name(column, self.types) for column in self.types}
        self.graph = Graph(self.names.values())
        self.values = {column: self._value(column) for column in self.types}
        self._made: dict[Numeric | Leveled, Tensor] = {}

    def declared(self) -> list[ValueInfoProto]:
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
        return self.graph.op("Expand", value, next(iter(self.values.values())).tensor.op("Shape"))

    def model_columns(self, encoding: Encoding) -> list[Tensor]:
        """Doubles, except that a level's position is a whole number."""
        for entry in encoding.inputs:
            if entry not in self._made:
                self._made[entry] = self._encoded(entry)
        indicators = [self.values[column].gaps().cast() for column in encoding.indicators]
        return [*(self._made[entry] for entry in encoding.inputs), *indicators]

    def place_among(self, column: str, levels: Sequence[str | None]) -> Tensor:
        """None is a gap, and any other level comes one past the end."""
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
        if isinstance(entry, Leveled):
            return self.place_among(entry.column, entry.levels)
        values = self.values[entry.column].tensor
        return (dates.PARTS[entry.part](values) if entry.part else values).filled(entry.fill)


def _type_of(values: "pd.Series[Any]") -> InputType:
    return "number" if values.dtype.kind == "f" else "datetime" if values.dtype.kind == "M" else "category"


def _free_name(column: str, columns: Collection[str]) -> str:
    """A graph may use a name only once, and a table of prices may well have a column `low`."""
    name = column
    while name in OUTPUTS or (name != column and name in columns):
        name += "_input"
    return name


def _fed(values: "pd.Series[Any]") -> Any:
    if _type_of(values) == "category":
        return np.where(values.isna(), "", values.to_numpy(object))
    return numbers_of(values) / (dates.SECOND if _type_of(values) == "datetime" else 1)
