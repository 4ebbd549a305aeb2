"""The types of the expression language: what each function and operator takes and gives."""

import ast
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import pairwise
from typing import Literal, NamedTuple

from deliverycli.expressions.spans import WINDOWS
from deliverycli.expressions.syntax import by_of, parse
from deliverycli.wording import did_you_mean, listing

# None stands for a column whose type is known only once its file is read.
ColumnType = Literal["number", "boolean", "category", "datetime"]
ValueType = ColumnType | Literal["duration"] | None
Accepted = tuple[ValueType, ...]
Types = Mapping[str, ValueType]

NUMBER: Accepted = ("number", "boolean")
TEXT: Accepted = ("category",)
MOMENT: Accepted = ("datetime",)
DURATION: Accepted = ("duration",)
CONDITION: Accepted = ("boolean",)
STORABLE: Accepted = (*NUMBER, *TEXT, *MOMENT)
_ANY: Accepted = (*STORABLE, *DURATION)


class Signature(NamedTuple):
    usage: str
    takes: tuple[Accepted, ...]
    gives: ValueType  # None for the type of its first argument
    optional: int = 0  # how many of the last arguments may be left out
    repeats: bool = False  # whether the last argument may come again


DATE_PARTS = ("year", "quarter", "month", "week", "day", "dayofyear", "weekday", "hour", "minute", "second")
DURATION_UNITS = ("seconds", "minutes", "hours", "days")
ELEMENTWISE = ("log", "log10", "log1p", "exp", "sqrt", "abs", "floor", "ceil", "sin", "cos")
ROW_NUMBER = "row_number()"  # the place in the file, which only the time column may be
MISPLACED_ROW_NUMBER = (
    f"{ROW_NUMBER} can only be the time column's whole formula",
    f"Write {{role: time, formula: {ROW_NUMBER}}}, with a minus if the newest rows come first.",
)

FUNCTIONS = {
    **{name: Signature(f"{name}(x)", (NUMBER,), "number") for name in ELEMENTWISE},
    **{name: Signature(f"{name}(date)", (MOMENT,), "number") for name in DATE_PARTS},
    **{name: Signature(f"{name}(end - start)", (DURATION,), "number") for name in DURATION_UNITS},
    "round": Signature("round(x, digits)", (NUMBER, NUMBER), "number", optional=1),
    "min": Signature("min(a, b, ...)", (NUMBER, NUMBER), "number", repeats=True),
    "max": Signature("max(a, b, ...)", (NUMBER, NUMBER), "number", repeats=True),
    "clip": Signature("clip(x, low, high)", (NUMBER,) * 3, "number"),
    "missing": Signature("missing(x)", (_ANY,), "boolean"),
    "fill": Signature("fill(x, value)", (NUMBER, NUMBER), "number"),
    "haversine": Signature("haversine(lat1, lon1, lat2, lon2)", (NUMBER,) * 4, "number"),
    "date": Signature("date(moment)", (MOMENT,), "datetime"),
    "make_date": Signature("make_date(year, month, day)", (NUMBER,) * 3, "datetime"),
    "combine": Signature("combine(date, time)", (MOMENT, (*MOMENT, *NUMBER)), "datetime"),
    "lower": Signature("lower(text)", (TEXT,), "category"),
    "contains": Signature("contains(text, part)", (TEXT, TEXT), "boolean"),
    **{
        name: Signature(f"{name}(text, characters)", (TEXT, NUMBER), "category") for name in ("left", "right")
    },
    "before": Signature("before(text, part)", (TEXT, TEXT), "category"),
    "number": Signature("number(text, place)", (TEXT, NUMBER), "number"),
    "concat": Signature("concat(a, b, ...)", ((*TEXT, *NUMBER),) * 2, "category", repeats=True),
    **{name: Signature(f'{name}(x, "7d")', (_ANY, TEXT + NUMBER), None) for name in ("lag", "lead")},
    "last": Signature("last(x, 2)", (_ANY, NUMBER), None, optional=1),
    "last_season": Signature('last_season(x, "7d", 2)', (_ANY, TEXT + NUMBER, NUMBER), None, optional=1),
    "exp_smoothing": Signature('exp_smoothing(x, "7d")', (NUMBER, TEXT + NUMBER), "number", optional=1),
    "ahead": Signature("ahead()", (), "number"),
    "origin": Signature("origin()", (), None),
    **{name: Signature(f'{name}(x, "28d")', (NUMBER, TEXT + NUMBER), "number") for name in WINDOWS},
}


_NOUNS: dict[ValueType, str] = {
    "number": "a number",
    "boolean": "true or false",
    "category": "text",
    "datetime": "a date",
    "duration": "a duration",
}
_REMEDIES: dict[ValueType, str] = {
    "number": "Compare it, as in x > 0, or declare its column's type.",
    "duration": "Turn it into a number with seconds(), minutes(), hours() or days().",
    "datetime": "Take a part of it, as in hour(x), or a difference, as in days(end - start).",
}
_TIME_ARITHMETIC: dict[tuple[ValueType, type, ValueType], ValueType] = {
    ("datetime", ast.Sub, "datetime"): "duration",
    ("datetime", ast.Add, "datetime"): "datetime",  # a date plus a time of day
    ("datetime", ast.Add, "duration"): "datetime",
    ("datetime", ast.Sub, "duration"): "datetime",
    ("duration", ast.Add, "duration"): "duration",
    ("duration", ast.Sub, "duration"): "duration",
}


class UnknownName(ValueError):
    def __init__(self, name: str, known: Iterable[str]) -> None:
        remedy = did_you_mean(name, known) or f"Use {listing(known, 'or')}."
        super().__init__(f"{name!r} is not declared", remedy)


def type_of(text: str, types: Types, accepted: Accepted = STORABLE) -> ValueType:
    """The type of an expression over names of the given types; None if it depends on an unknown one.

    Raises `ValueError(problem, remedy)` if the expression mixes types, or its own is not among `accepted`.
    """
    return "number" if is_file_order(text) else _expect(parse(text), types, accepted)


def is_file_order(formula: str | None) -> bool:
    """Whether a formula is `row_number()` or its negative."""
    return formula in (ROW_NUMBER, f"-{ROW_NUMBER}")


def _expect(node: ast.expr, types: Types, accepted: Accepted) -> ValueType:
    """The node's type, which must be unknown or among `accepted`."""
    found = _type(node, types)
    if found is not None and found not in accepted:
        raise ValueError(
            f"{ast.unparse(node)[:200]} is {_NOUNS[found]}, where {_NOUNS[accepted[0]]} is needed",
            _REMEDIES.get(found, "Check the column's type."),
        )
    return found


def _type(node: ast.expr, types: Types) -> ValueType:
    match node:
        case ast.Constant(value):
            return (
                "boolean" if isinstance(value, bool) else "category" if isinstance(value, str) else "number"
            )
        case ast.Name(name):
            if name not in types:
                raise UnknownName(name, types)
            return types[name]
        case ast.UnaryOp(ast.Not(), operand):
            _expect(operand, types, CONDITION)
            return "boolean"
        case ast.BoolOp(_, operands):
            for operand in operands:
                _expect(operand, types, CONDITION)
            return "boolean"
        case ast.UnaryOp(_, operand):
            _expect(operand, types, NUMBER)
            return "number"
        case ast.BinOp():
            return _arithmetic(node, types)
        case ast.Compare():
            return _comparison(node, types)
        case ast.IfExp(condition, chosen, otherwise):
            _expect(condition, types, CONDITION)
            first = _type(chosen, types)
            second = _expect(otherwise, types, _compatible(first)) if first else _type(otherwise, types)
            if first is None or second is None:
                return None
            return first if first == second else "number"
        case ast.Call(ast.Name(name), arguments):
            for key in by_of(node):
                _expect(key, types, STORABLE)
            return _call(name, arguments, types)
    raise ValueError("a list can only follow `in`", 'Write x in [1, 2] or zone in ["a", "b"].')


def _compatible(found: ValueType) -> Accepted:
    """The types that may stand beside `found`: numbers and truths mix, and no others do."""
    return NUMBER if found in NUMBER else (found,)


def _arithmetic(node: ast.BinOp, types: Types) -> ValueType:
    left, right = _type(node.left, types), _type(node.right, types)
    if result := _TIME_ARITHMETIC.get((left, type(node.op), right)):
        return result
    if left is None or right is None:
        return None
    for operand, found in ((node.left, left), (node.right, right)):
        if found not in NUMBER:
            _expect(operand, types, NUMBER)
    return "number"


def _comparison(node: ast.Compare, types: Types) -> ValueType:
    for operator, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
        others = [right]
        if isinstance(operator, ast.In | ast.NotIn):
            if not isinstance(right, ast.List | ast.Tuple) or not right.elts or len(node.ops) > 1:
                raise ValueError("`in` needs a list of values, and ends a comparison", "Write x in [1, 2].")
            others = right.elts
        ordered = isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        left_type = _type(left, types)
        for other in others:
            if left_type == "category" and isinstance(other, ast.Name) and other.id not in types:
                raise ValueError(f"{other.id!r} is not declared", f'Put text in quotes, as in "{other.id}".')
            _check_comparable((left, left_type), (other, _type(other, types)), ordered)
    return "boolean"


def _check_comparable(
    left: tuple[ast.expr, ValueType], right: tuple[ast.expr, ValueType], ordered: bool
) -> None:
    """Refuse to compare two typed nodes that are unlike, or to ask for the order of text."""
    if isinstance(left[0], ast.Constant):
        left, right = right, left
    (subject, subject_type), (other, other_type) = left, right
    if subject_type is None or other_type is None:
        return
    if subject_type == "datetime" and isinstance(other, ast.Constant):
        try:
            datetime.fromisoformat(other.value)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            raise ValueError(f"{other.value!r} is not a date", 'Write it as "2024-03-31".') from None
    elif subject_type == "category" and ordered:
        raise ValueError(f"{ast.unparse(subject)} is text, which has no order", "Use ==, != or in.")
    elif other_type not in _compatible(subject_type) and not (
        subject_type == "category" and isinstance(other, ast.Constant)  # a code, as in zipcode == 98178
    ):
        raise ValueError(
            f"{ast.unparse(subject)} is {_NOUNS[subject_type]}, "
            f"and {ast.unparse(other)} is {_NOUNS[other_type]}",
            "Compare like with like: check the column's type, and put quotes around text and dates only.",
        )


def _call(name: str, arguments: list[ast.expr], types: Types) -> ValueType:
    """The type that a function gives, once its name and arguments have been checked."""
    if f"{name}()" == ROW_NUMBER:
        raise ValueError(*MISPLACED_ROW_NUMBER)
    if name not in FUNCTIONS:
        remedy = did_you_mean(name, FUNCTIONS) or f"Use {listing(sorted(FUNCTIONS), 'or', most=99)}."
        raise ValueError(f"there is no function {name}", remedy)
    signature = FUNCTIONS[name]
    most = len(arguments) if signature.repeats else len(signature.takes)
    if not len(signature.takes) - signature.optional <= len(arguments) <= most:
        raise ValueError(f"{name} has the wrong number of arguments", f"Write {signature.usage}.")
    found = [
        _expect(argument, types, signature.takes[min(position, len(signature.takes) - 1)])
        for position, argument in enumerate(arguments)
    ]
    if signature.gives or not found:
        return signature.gives
    # Rows that share a time are averaged, so a truth may come back as a share.
    return "number" if found[0] == "boolean" else found[0]
