"""The grammar of the expression language: a small part of Python's, which is parsed and never run."""

import ast
import json
import keyword
import re
import threading
import warnings
from collections.abc import Iterator
from functools import lru_cache

MAX_LENGTH = 20_000  # characters
MAX_DEPTH = 200  # far within Python's limit on recursion

_ODD_NAME = 'Write a column whose name is not a plain word as col("its name").'
_SHORTEN = "Move parts of it into derived columns."
_TOO_DEEP = f"the expression is nested over {MAX_DEPTH} deep"
_ALLOWED = (
    *(ast.Name, ast.Attribute, ast.Constant, ast.Call, ast.Load, ast.List, ast.Tuple, ast.IfExp),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
_INSTEAD: dict[type, str] = {
    ast.BitAnd: "Write and for &.",
    ast.BitOr: "Write or for |.",
    ast.Invert: "Write not for ~.",
    ast.BitXor: "Write ** for a power.",
    ast.Is: "Write missing(column) to find missing values.",
    ast.IsNot: "Write not missing(column).",
    ast.keyword: "Give a function's arguments in order. Only by= is named.",
}
# Python cannot parse a name such as q0.9.met. The first group passes over quoted text.
_OF_A_QUANTILE = re.compile(r"""("[^"]*"|'[^']*')|\bq0\.\d+\.\w+""")
_TRUTHS = {"true": True, "false": False}
_FILTERS = threading.Lock()  # of warnings, which all threads share


@lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr:
    """The expression's tree, in which every column is an `ast.Name`. Raises `ValueError(problem, remedy)`."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the expression is over {MAX_LENGTH:,} characters long", _SHORTEN)
    source = _OF_A_QUANTILE.sub(
        lambda found: found[1] or f'col("{found[0]}")', text.replace("\n", " ").strip()
    )
    try:
        with _FILTERS, warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"cannot read {text[:200]!r}: {error.args[0]}", _remedy_for(text)) from None
    except (RecursionError, MemoryError):
        raise ValueError(_TOO_DEEP, _SHORTEN) from None
    for node, depth in _walk(tree):
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP, _SHORTEN)
        if not isinstance(node, _ALLOWED) and not (isinstance(node, ast.keyword) and node.arg == "by"):
            remedy = _INSTEAD.get(type(node), "Use columns, arithmetic, comparisons and listed functions.")
            raise ValueError(f"{text[:200]!r} is outside the expression language", remedy)
    return _Resolver(source).visit(tree)


def by_of(call: ast.Call) -> tuple[ast.expr, ...]:
    """What a call's `by=` lists."""
    given = [keyword.value for keyword in call.keywords]
    return tuple(
        key for one in given for key in (one.elts if isinstance(one, ast.List | ast.Tuple) else [one])
    )


def names_in(text: str | ast.expr) -> list[str]:
    """The columns that an expression uses, each once."""
    nodes = [node for node, _ in _walk(parse(text) if isinstance(text, str) else text)]
    functions = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    return list(dict.fromkeys(n.id for n in nodes if isinstance(n, ast.Name) and id(n) not in functions))


def in_formula(name: str) -> str:
    """The column as an expression must spell it."""
    is_plain = name.isidentifier() and not keyword.iskeyword(name) and name not in ("true", "false")
    return name if is_plain else f"col({json.dumps(name, ensure_ascii=False)})"


def _remedy_for(text: str) -> str:
    """The likeliest remedy for a text that Python cannot parse."""
    if text.count("(") > text.count(")"):
        return 'Inside { } or [ ], YAML ends a value at a comma: put it in quotes, as in "min(a, b)".'
    if re.search(r"\d ?%\s*($|and |or )", text):
        return "Write a share as a fraction, as in 0.1 for 10%."
    return "Write == to compare." if " = " in text else _ODD_NAME


def _walk(tree: ast.AST) -> Iterator[tuple[ast.AST, int]]:
    """Each node with its depth, in pre-order and without recursion."""
    waiting = [(tree, 0)]
    while waiting:
        node, depth = waiting.pop()
        yield node, depth
        waiting += [(child, depth + 1) for child in reversed(list(ast.iter_child_nodes(node)))]


class _Resolver(ast.NodeTransformer):
    """Turns `col("x")` and `a.b` into plain names, and `true` into a constant."""

    def __init__(self, text: str) -> None:
        self.source = text.encode()

    def visit_Name(self, node: ast.Name) -> ast.expr:
        # Python normalises names (µ becomes μ), and a column must keep the spelling that was typed.
        typed = self.source[node.col_offset : node.end_col_offset].decode(errors="replace")
        return ast.Constant(_TRUTHS[typed]) if typed in _TRUTHS else ast.Name(typed)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        owner = self.visit(node.value)
        if not isinstance(owner, ast.Name):
            raise ValueError(f"only a name can stand before .{node.attr}", _ODD_NAME)
        return ast.Name(f"{owner.id}.{node.attr}")

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(node.value, str | int | float):
            raise ValueError(
                f"{node.value!r} is no number or text", "Write missing(column) to find missing values."
            )
        if not isinstance(node.value, str) and abs(node.value) > 1e308:
            raise ValueError("a number is too large", "Use numbers below 1e308.")
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(func=ast.Name("col"), args=[ast.Constant(str(name))]):
                return ast.Name(name)
            case ast.Call(func=ast.Name("col")):
                raise ValueError("col takes one name, in quotes", _ODD_NAME)
            case ast.Call(func=ast.Name()):
                if node.keywords[1:]:
                    raise ValueError("by= is given twice", "Write by=[a, b].")
                return ast.Call(node.func, [*map(self.visit, node.args)], [*map(self.visit, node.keywords)])
        raise ValueError("only a listed function can be called", "Write log(x), not np.log(x) or x.log().")
