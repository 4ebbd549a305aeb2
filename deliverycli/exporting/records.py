"""What an ONNX export reports."""

from typing import Literal

from deliverycli.records import Record, if_set

InputType = Literal["number", "datetime", "category"]


class OnnxInput(Record):
    name: str  # the column's, unless an output has it
    column: str
    type: InputType
    caller: tuple[str, ...]  # what the caller must do to the values, in sentences


class OnnxExport(Record):
    file: str
    bytes: int
    model: str
    untested: bool | None = if_set()  # it is a refit
    exploratory: bool | None = if_set()
    inputs: tuple[OnnxInput, ...]
    outputs: tuple[str, ...]
    level: float | None  # of the intervals; None if there were too few rows to calibrate any
    checked_rows: int
    largest_difference: float  # from our own outputs, in the target's unit
