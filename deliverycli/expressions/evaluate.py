"""Evaluating the expression language over rows.

A result is missing if an operand is, or if it is not finite. A truth is 1, 0 or NaN, under Kleene's
three-valued logic: `and` and `or` decide wherever the missing value cannot matter.
"""

import ast
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats
from deliverycli.errors import DataError
from deliverycli.expressions.functions import (
    IMPLEMENTATIONS,
    Operand,
    as_text,
    combine,
    is_missing,
    is_moment,
    truth,
)
from deliverycli.expressions.spans import FROM_ORIGIN, LookBack, as_look_back, within_its_row
from deliverycli.expressions.syntax import names_in, parse
from deliverycli.expressions.types import (
    DURATION,
    ROW_NUMBER,
    STORABLE,
    Accepted,
    ValueType,
    is_file_order,
    type_of,
)

# A call, its operand's values, those of its `by`, and whether it lies within a call that ends at the origin.
Recollect = Callable[[LookBack, Operand, list[Operand], bool], Operand]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Not: lambda value: 1 - value,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def evaluate(text: str, frame: pd.DataFrame, look_back: Recollect | None = None) -> "pd.Series[Any]":
    """The expression's value for each row, typed as in `Rows`. Lags and windows need `look_back`."""
    if is_file_order(text):
        return pd.Series(
            np.arange(1.0, len(frame) + 1) * (1 if text == ROW_NUMBER else -1), index=frame.index
        )
    columns = {name: _values(frame[name]) for name in names_in(text) if name in frame}
    with as_data_error(text):
        if look_back is None:
            within_its_row(text)
        # A column without a declared type has one only now.
        type_of(text, {name: _type(values) for name, values in columns.items()})
    with np.errstate(all="ignore"):
        values = _Evaluator(columns, len(frame), look_back).value(parse(text))
    return pd.Series(values, index=frame.index, copy=False)


def matches(text: str, frame: pd.DataFrame) -> Bools:
    """The rows in which a condition is true, and so neither false nor missing."""
    return np.asarray(evaluate(text, frame).to_numpy() == 1)


def check_truths(text: str, frame: pd.DataFrame, accepted: Accepted = (*STORABLE, *DURATION)) -> None:
    """Refuse a column of numbers that is used as a condition, in which only its 1s would be true.

    `evaluate` lets it pass, since a model that is frozen must go on predicting the same.
    """
    types: dict[str, ValueType] = {}
    for name in frame.columns.intersection(names_in(text)):
        values = _values(frame[name])
        is_number = _type(values) == "boolean" and ((values != 0) & (values != 1) & ~is_missing(values)).any()
        types[name] = "number" if is_number else _type(values)
    with as_data_error(text):
        type_of(text, types, accepted)


@contextmanager
def as_data_error(text: str) -> Iterator[None]:
    """Report `ValueError(problem, remedy)` as a `DataError`: a mistake that only a file's types show."""
    try:
        yield
    except ValueError as error:
        raise DataError(f"cannot compute {text!r}: {error.args[0]}.", error.args[1]) from None


def _values(column: "pd.Series[Any]") -> Operand:
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[us]")
    return column.to_numpy(np.float64) if column.dtype.kind in "fiub" else pd.Categorical(column)


def _type(values: Operand) -> ValueType:
    # Numbers and truths are both floats by now, and a truth is welcome wherever a number is.
    return (
        "category" if isinstance(values, pd.Categorical) else "datetime" if is_moment(values) else "boolean"
    )


def _finite(values: Operand) -> Operand:
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and np.isinf(values).any():
        return np.where(np.isinf(values), np.nan, values)
    return values


def _kleene_or(left: Floats, right: Floats) -> Floats:
    return np.where((left == 1) | (right == 1), 1.0, left + right)


def _kleene_and(left: Floats, right: Floats) -> Floats:
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _on_common_levels(*texts: pd.Categorical) -> list[pd.Categorical]:
    levels = sorted({level for text in texts for level in text.categories})
    return [text.set_categories(levels) for text in texts]


class _Evaluator:
    """Computes a parsed expression whose types have been checked, one whole column at a time."""

    def __init__(self, columns: dict[str, Operand], rows: int, look_back: Recollect | None) -> None:
        self.columns = columns
        self.rows = rows
        self.look_back = look_back
        self.is_nested = False

    def value(self, node: ast.expr) -> Operand:
        match node:
            case ast.Constant(str(text)):
                return pd.Categorical.from_codes(np.zeros(self.rows, np.int8), pd.Index([text]))
            case ast.Constant(int(number) | float(number)):
                return np.full(self.rows, float(number))
            case ast.Name(name):
                return self.columns[name]
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](self.value(operand))
            case ast.BinOp(left, sign, right):
                return self._arithmetic(self.value(left), sign, self.value(right))
            case ast.BoolOp(joint, operands):
                return reduce(
                    _kleene_and if isinstance(joint, ast.And) else _kleene_or, map(self.value, operands)
                )
            case ast.Compare(left, signs, others):
                pairs = zip(signs, pairwise([left, *others]), strict=True)
                return reduce(_kleene_and, (self._compare(a, sign, b) for sign, (a, b) in pairs))
            case ast.IfExp(condition, chosen, otherwise):
                return self._choose(self.value(condition), self.value(chosen), self.value(otherwise))
            case ast.Call() if call := as_look_back(node):
                return self._recalled(call)
            case ast.Call(ast.Name(name), arguments):
                return _finite(IMPLEMENTATIONS[name](*map(self.value, arguments)))
        raise AssertionError(f"the parser let {ast.dump(node)} through")

    def _recalled(self, call: LookBack) -> Operand:
        assert self.look_back
        by, is_nested = [self.value(key) for key in call.by], self.is_nested
        self.is_nested |= call.function in FROM_ORIGIN
        values = self.value(call.operand) if call.operand else None
        self.is_nested = is_nested
        return _finite(self.look_back(call, values, by, is_nested))

    def _arithmetic(self, left: Operand, sign: ast.operator, right: Operand) -> Operand:
        if isinstance(sign, ast.Add) and is_moment(left) and is_moment(right):
            return combine(left, right)
        result = _finite(_OPERATORS[type(sign)](left, right))
        # IEEE arithmetic lets NaN vanish from NaN ** 0 and 1 ** NaN.
        return (
            np.where(is_missing(left) | is_missing(right), np.nan, result)
            if isinstance(sign, ast.Pow)
            else result
        )

    def _compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Floats:
        subject = self.value(left)
        if isinstance(right, ast.List | ast.Tuple):
            found = reduce(_kleene_or, (self._relate(left, subject, ast.Eq(), item) for item in right.elts))
            return found if isinstance(sign, ast.In) else 1 - found
        return self._relate(left, subject, sign, right)

    def _relate(self, left: ast.expr, subject: Operand, sign: ast.cmpop, right: ast.expr) -> Floats:
        """One comparison of `left`, whose value is `subject`, with `right`."""
        other = self.value(right)
        subject, other = self._coerced(left, subject, other), self._coerced(right, other, subject)
        unknown = is_missing(subject) | is_missing(other)
        if isinstance(subject, pd.Categorical):
            subject, other = (text.codes for text in _on_common_levels(subject, other))
        return truth(_OPERATORS[type(sign)](subject, other), unknown)

    def _coerced(self, node: ast.expr, values: Operand, other: Operand) -> Operand:
        """The values, in `other`'s type if they are a constant: "2024-03-31" a date, 98178 a code."""
        if isinstance(node, ast.Constant) and is_moment(other):
            moment = datetime.fromisoformat(str(node.value)).replace(tzinfo=None)
            return np.full(self.rows, np.datetime64(moment, "us"))
        is_code = isinstance(other, pd.Categorical) and isinstance(node, ast.Constant)
        return as_text(values) if is_code and not is_moment(values) else values

    def _choose(self, condition: Floats, chosen: Operand, otherwise: Operand) -> Operand:
        if isinstance(chosen, pd.Categorical):
            first, second = _on_common_levels(chosen, otherwise)
            codes = np.select([condition == 1, condition == 0], [first.codes, second.codes], -1)
            return pd.Categorical.from_codes(codes, first.categories).remove_unused_categories()
        result: Operand = np.where(condition == 1, chosen, otherwise)
        result[np.isnan(condition)] = None
        return result
