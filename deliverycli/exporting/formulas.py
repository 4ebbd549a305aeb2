"""A `formula` candidate's expression as a graph.

Each function here mirrors the one of the same name in `expressions.evaluate` or `expressions.functions`.
"""

import ast
import math
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial, reduce
from itertools import pairwise
from operator import or_
from typing import Any

import numpy as np

from deliverycli.errors import CandidateError
from deliverycli.exporting import dates
from deliverycli.exporting.graph import SINGLE, Graph, Tensor, Value
from deliverycli.expressions.functions import EARTH_RADIUS_KM, as_text
from deliverycli.expressions.syntax import parse
from deliverycli.expressions.types import DATE_PARTS, DURATION_UNITS, FUNCTIONS

_MICROSECOND = timedelta(microseconds=1)
_ORDERS = {ast.Lt: "Less", ast.LtE: "LessOrEqual", ast.Gt: "Greater", ast.GtE: "GreaterOrEqual"}


def formula(text: str, graph: Graph, columns: Mapping[str, Value]) -> Tensor:
    """The formula's value; a scalar if it names no column. Mirrors `expressions.evaluate.evaluate`."""
    return _Translator(graph, columns).value(parse(text)).tensor


def is_exportable(text: str) -> bool:
    """Whether a graph can compute every function in the formula."""
    calls = (ast.unparse(node.func) for node in ast.walk(parse(text)) if isinstance(node, ast.Call))
    return {"missing", "combine", *_FUNCTIONS}.issuperset(calls)


class _Translator:
    """Turns a parsed expression into nodes. Mirrors `expressions.evaluate._Evaluator`."""

    def __init__(self, graph: Graph, columns: Mapping[str, Value]) -> None:
        self.graph, self.columns = graph, columns

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(str(text)):
                return Value(self.graph.tensor([text]), "category")
            case ast.Constant(int(number) | float(number)):
                return Value(self.graph.tensor([float(number)]))
            case ast.Name(name):
                return self.columns[name]
            case ast.UnaryOp(sign, operand):
                return Value(_UNARY[type(sign)](self.value(operand).tensor))
            case ast.BinOp(left, sign, right):
                return _arithmetic(self.value(left), sign, self.value(right))
            case ast.BoolOp(joint, operands):
                truths = (self.value(operand).tensor for operand in operands)
                return Value(reduce(_kleene_and if isinstance(joint, ast.And) else _kleene_or, truths))
            case ast.Compare(left, signs, others):
                pairs = zip(signs, pairwise([left, *others]), strict=True)
                return Value(reduce(_kleene_and, (self._compare(a, sign, b) for sign, (a, b) in pairs)))
            case ast.IfExp(condition, chosen, otherwise):
                return _choose(self.value(condition), self.value(chosen), self.value(otherwise))
            case ast.Call(ast.Name(name), arguments):
                return _call(name, [self.value(argument) for argument in arguments])
        raise AssertionError(f"the parser let {ast.dump(node)} through")

    def _compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Tensor:
        if isinstance(right, ast.List | ast.Tuple):
            found = reduce(_kleene_or, (self._compare(left, ast.Eq(), item) for item in right.elts))
            return found if isinstance(sign, ast.In) else 1 - found
        subject, other = self.value(left), self.value(right)
        subject, other = self._coerced(left, subject, other), self._coerced(right, other, subject)
        holds = subject.tensor.op(_ORDERS.get(type(sign), "Equal"), other.tensor).cast()
        return (subject.is_missing() | other.is_missing()).choose(
            np.nan, 1 - holds if type(sign) is ast.NotEq else holds
        )

    def _coerced(self, node: ast.expr, value: Value, other: Value) -> Value:
        """The value, in the type of the `other` that it is compared with if it is a constant."""
        if not isinstance(node, ast.Constant):
            return value
        if other.type == "datetime":
            moment = datetime.fromisoformat(str(node.value)).replace(tzinfo=None)
            return Value(self.graph.tensor((moment - datetime(1970, 1, 1)) / _MICROSECOND), "datetime")
        if other.type == "category" and isinstance(node.value, int | float):
            return Value(self.graph.tensor(as_text(np.array([float(node.value)]))[0]), "category")
        return value


def _arithmetic(left: Value, sign: ast.operator, right: Value) -> Value:
    if isinstance(sign, ast.Add) and left.type == right.type == "datetime":
        return _call("combine", [left, right])
    result = _BINARY[type(sign)](left.tensor, right.tensor).finite()
    return Value(result, "number" if right.type == "datetime" else left.type)


def _choose(condition: Value, chosen: Value, otherwise: Value) -> Value:
    result = condition.tensor.equals(1).choose(chosen.tensor, otherwise.tensor)
    return Value(
        condition.is_missing().choose("" if chosen.type == "category" else np.nan, result), chosen.type
    )


def _call(name: str, arguments: list[Value]) -> Value:
    """A call of one of the language's functions. Mirrors `expressions.functions.IMPLEMENTATIONS`."""
    if name == "missing":
        return Value(arguments[0].is_missing().cast())
    if name == "combine":
        day, (time, type) = dates.date(arguments[0].tensor), arguments[1]
        since = dates.time_of_day(time) if type == "datetime" else (time * dates.HOUR).op("Round")
        return Value(day + since, "datetime")
    if name not in _FUNCTIONS:
        raise CandidateError(
            f"the model's formula uses {name}(), which cannot be exported to ONNX.",
            "Move that part into a derived column, which the caller computes, and freeze again.",
        )
    result = _FUNCTIONS[name](*(argument.tensor for argument in arguments)).finite()
    return Value(result, "datetime" if FUNCTIONS[name].gives == "datetime" else "number")


def _kleene_or(left: Tensor, right: Tensor) -> Tensor:
    return (left.equals(1) | right.equals(1)).choose(1, left + right)


def _kleene_and(left: Tensor, right: Tensor) -> Tensor:
    return (left.equals(0) | right.equals(0)).choose(0, left * right)


def _propagating_nan(operator: str, *values: Tensor) -> Tensor:
    """An operator's result, made NaN where any operand is, which ONNX does not promise."""
    unknown = reduce(or_, (value.op("IsNaN") for value in values))
    return unknown.choose(np.nan, values[0].op(operator, *values[1:]))


def _remainder(left: Tensor, right: Tensor) -> Tensor:
    """Python's `%`, which has the divisor's sign. For doubles, ONNX has only the dividend's."""
    rest = left.op("Mod", right, fmod=1)
    return (rest * right.op("Sign") < 0).choose(rest + right, rest)


def _round(values: Tensor, digits: Tensor | None = None) -> Tensor:
    scale = 1.0 if digits is None else values.graph.op("Pow", 10, digits)
    return (values * scale).op("Round") / scale


def _log10(values: Tensor) -> Tensor:
    """The logarithm to base 10, exact at the powers of ten, as `floor(log10(x))` needs."""
    logarithm = values.op("Log") / math.log(10)
    nearest = logarithm.op("Round")
    return values.graph.op("Pow", 10, nearest).equals(values).choose(nearest, logarithm)


def _log1p(values: Tensor) -> Tensor:
    """`log(1 + values)`, corrected by a ratio for what the sum rounds away."""
    kept = (1 + values) - 1
    return kept.equals(0).choose(values, (1 + values).op("Log") * (values / kept))


def _cos(angles: Tensor) -> Tensor:
    """The cosine by the half-angle formula: for doubles, onnxruntime 1.23 has only a sine."""
    sine = (angles / 2).op("Sin")
    return 1 - 2 * sine * sine


def _haversine(*degrees: Tensor) -> Tensor:
    lat1, lon1, lat2, lon2 = (angle * (math.pi / 180) for angle in degrees)
    up, along = ((lat2 - lat1) / 2).op("Sin"), ((lon2 - lon1) / 2).op("Sin")
    chord = up * up + _cos(lat1) * _cos(lat2) * along * along
    # onnxruntime has no arcsine of doubles, so a step of Newton's mends that of singles. The angle is halved
    # to keep that step away from the sine's crest.
    sine = (chord / (2 + 2 * (1 - chord).at_least(0).op("Sqrt"))).op("Sqrt")
    angle = sine.cast(SINGLE).op("Asin").cast()
    return 4 * EARTH_RADIUS_KM * (angle - (angle.op("Sin") - sine) / _cos(angle))


def _operator(name: str) -> Callable[..., Tensor]:
    return lambda first, *others: first.op(name, *others)


def _in_units(unit: str, durations: Tensor) -> Tensor:
    return durations / (timedelta(**{unit: 1}) / _MICROSECOND)


_UNARY: dict[type, Callable[[Tensor], Tensor]] = {
    ast.UAdd: _operator("Identity"),
    ast.USub: _operator("Neg"),
    ast.Not: lambda truth: 1 - truth,
}
_BINARY: dict[type, Callable[[Tensor, Tensor], Tensor]] = {
    ast.Add: _operator("Add"),
    ast.Sub: _operator("Sub"),
    ast.Mult: _operator("Mul"),
    ast.Div: _operator("Div"),
    ast.FloorDiv: lambda left, right: ((left - _remainder(left, right)) / right).op("Round"),
    ast.Mod: _remainder,
    ast.Pow: partial(_propagating_nan, "Pow"),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _operator(name.title()) for name in ("log", "exp", "sqrt", "abs", "floor", "ceil", "sin")},
    **{part: dates.PARTS[part] for part in DATE_PARTS},
    **{unit: partial(_in_units, unit) for unit in DURATION_UNITS},
    "cos": _cos,
    "log10": _log10,
    "log1p": _log1p,
    "round": _round,
    "min": partial(_propagating_nan, "Min"),
    "max": partial(_propagating_nan, "Max"),
    "clip": lambda values, low, high: _propagating_nan("Min", _propagating_nan("Max", values, low), high),
    "fill": Tensor.filled,
    "haversine": _haversine,
    "date": dates.date,
    "make_date": dates.make_date,
}
