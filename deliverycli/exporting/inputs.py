"""The graph's inputs, what the caller must do to them, and the model columns that they give.

Each input holds one value for each row. A number is a double, a date is a double of seconds since 1970, and
either is NaN where it is missing. A category is a string, which is empty where it is missing.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from onnx import ValueInfoProto, helper

from deliverycli.arrays import Floats
from deliverycli.data.casting import canonical_text
from deliverycli.data.rows import numbers_of
from deliverycli.exporting import dates
from deliverycli.exporting.formulas import formula, is_exportable
from deliverycli.exporting.graph import DOUBLE, ROWS, STRING, Graph, Tensor, Value
from deliverycli.exporting.records import InputType, OnnxInput
from deliverycli.exporting.spellings import in_one_case
from deliverycli.expressions.types import type_of
from deliverycli.files.numbers import Decimal, parse_numbers
from deliverycli.models.encoding import Encoding, Leveled, Numeric
from deliverycli.models.frozen import Recipe
from deliverycli.protocol.columns import Column, ancestry_in
from deliverycli.wording import listing


def as_read(recipe: Recipe, development: pd.DataFrame, names: list[str], raw: bool) -> dict[str, Column]:
    """The named columns and any that they need, with only those formulas and rules that the graph applies."""

    def applied(name: str, column: Column) -> Column:
        changes: dict[str, Any] = {"role": "feature"} if column.role != "id" else {}
        if column.formula and not (raw and _can_derive(column, recipe.columns)):
            changes |= {"formula": None, "timeline": None}
            if column.type == "category" and column.role != "id":
                changes["levels"] = tuple(development[name].cat.categories)
        if not raw or column.type == "datetime":
            changes |= {"missing": (), "range": None}
        elif not column.formula:
            changes["missing"] = (*recipe.reading.missing, *column.missing)
        if recipe.reading.is_format_1:  # which told cases apart
            changes["levels"] = None
        return column.model_copy(update=changes)

    columns = {name: applied(name, column) for name, column in recipe.columns.items()}
    needed = set(ancestry_in(columns, names))
    return {name: column for name, column in columns.items() if name in needed}


def _can_derive(column: Column, others: dict[str, Column]) -> bool:
    """Whether the column needs no history and no function of text, and is not parsed from another type."""
    if column.timeline or not column.uses or not is_exportable(text := column.formula or ""):
        return False
    found = type_of(text, {name: others[name].declared_type for name in column.uses})
    if found == "datetime":
        return column.type == found and not column.missing
    return column.type == "category" or (found != "category" and column.type in ("number", "boolean"))


def numeric_codes(column: Column) -> Floats:
    """Those of a column's missing codes that are numbers, under either decimal mark."""
    words = pa.array([code.strip() for code in column.missing], pa.string())
    point, comma = (parse_numbers(words, mark) for mark in (Decimal.POINT, Decimal.COMMA))
    numbers = np.where(np.isnan(point), comma, point)
    return numbers[~np.isnan(numbers)]


class _Lazy(dict[str, Value]):
    """Values that are made when first used, so that a graph computes nothing idle."""

    def __init__(self, make: Callable[[str], Value]) -> None:
        self.make = make

    def __missing__(self, name: str) -> Value:
        return self.setdefault(name, self.make(name))


class Inputs:
    """A new graph over some typed rows, with an input for each of the `columns` that has no formula."""

    def __init__(
        self, frame: pd.DataFrame, columns: dict[str, Column] | None = None, outputs: Collection[str] = ()
    ) -> None:
        self.columns = dict.fromkeys(frame.columns, Column()) if columns is None else columns
        self.types = {name: _type_of(frame[name]) for name in self.columns}
        self.derived = [name for name, column in self.columns.items() if column.formula]
        self.names = {c: _free_name(c, self.types, outputs) for c in self.columns if c not in self.derived}
        self.graph = Graph(self.names.values())
        self.values = _Lazy(self._value)
        self._frame, self._made = frame, dict[Numeric | Leveled, Tensor]()

    def declared(self) -> list[ValueInfoProto]:
        """The inputs' names, types and shapes, as ONNX declares them."""
        return [
            helper.make_tensor_value_info(
                name, STRING if self.types[column] == "category" else DOUBLE, [ROWS]
            )
            for column, name in self.names.items()
        ]

    def feed(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Typed rows as a caller would hand them over."""
        return {name: _fed(frame[column]) for column, name in self.names.items()}

    def for_each_row(self, value: Any) -> Tensor:
        """A single value, repeated for each row."""
        return self.graph.op("Expand", value, Tensor(self.graph, next(iter(self.names.values()))).op("Shape"))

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
        return self._among_numbers(values / dates.DAY if type == "datetime" else values, levels)

    def _among_numbers(self, numbers: Tensor, levels: Sequence[str | None]) -> Tensor:
        keys = np.array([np.nan if level is None else float(level) for level in levels])
        return numbers.equals(0).choose(0, numbers).place_in(keys)  # -0.0 is the level 0

    def _value(self, name: str) -> Value:
        """A column's values, after its rules. Mirrors `data.columns.apply_columns`."""
        column, type = self.columns[name], self.types[name]
        if column.formula:
            values = self._derived(name, column.formula)
        else:
            values = Tensor(self.graph, self.names[name])
            if type != "category":
                values = (
                    (values * dates.SECOND).finite().op("Round") if type == "datetime" else values.finite()
                )
        if type == "category":
            codes = canonical_text(pa.array([code.strip() for code in column.missing], pa.string()))
            if listed := sorted(set(codes.to_pylist())):
                values = values.place_in(listed).equals(np.int64(len(listed))).choose(values, "")
            return Value(values if column.formula else in_one_case(values, column.levels or ()), type)
        invalid = [values.equals(code) for code in numeric_codes(column)]
        if column.range and column.invalid == "missing":
            ends = zip(("Less", "Greater"), column.range, strict=True)
            invalid += [values.op(beyond, end) for beyond, end in ends if end is not None]
        return Value(reduce(or_, invalid).choose(np.nan, values) if invalid else values, type)

    def _derived(self, name: str, text: str) -> Tensor:
        """A formula's values. Where it gives numbers for a category, they are spelled as its levels are."""
        values, types = (
            formula(text, self.graph, self.values),
            {n: c.declared_type for n, c in self.columns.items()},
        )
        if self.types[name] != "category" or type_of(text, types) == "category":
            return values
        levels = self._frame[name].cat.categories.tolist()
        places = self._among_numbers(values, levels)
        others = values.op("IsNaN").choose("", values.cast(STRING))
        return places.equals(np.int64(len(levels))).choose(others, places.pick([*levels, ""]))

    def _encoded(self, entry: Numeric | Leveled) -> Tensor:
        """One model column. For a number or a date's part, it mirrors `models.encoding.Numeric`."""
        if isinstance(entry, Leveled):
            return self.place_among(entry.column, entry.levels)
        values = self.values[entry.column].tensor
        return (dates.PARTS[entry.part](values) if entry.part else values).filled(entry.fill)


def _type_of(values: "pd.Series[Any]") -> InputType:
    return "number" if values.dtype.kind == "f" else "datetime" if values.dtype.kind == "M" else "category"


def _free_name(column: str, columns: Collection[str], outputs: Collection[str]) -> str:
    """The column's name in the graph, which must differ from the outputs': prices may well have a `low`."""
    name = column
    while name in outputs or (name != column and name in columns):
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
    if (cases := _missing_cases(recipe, column)) and not _has_rules(inputs.columns[name]):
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


def _has_rules(column: Column) -> bool:
    return bool(column.missing or column.range)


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
