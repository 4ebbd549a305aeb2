"""Writing an ONNX graph as arithmetic. A Python number becomes a double, never a single."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import AttributeProto, NodeProto, TensorProto, helper, numpy_helper

from deliverycli.arrays import Floats
from deliverycli.exporting.records import InputType

ML = "ai.onnx.ml"
ROWS = "rows"  # the name of the first dimension
DOUBLE = TensorProto.DOUBLE
SINGLE = TensorProto.FLOAT
WHOLE = TensorProto.INT64
STRING = TensorProto.STRING


class Graph:
    """The nodes and constants of a graph in the making, under names that avoid the `taken` ones."""

    def __init__(self, taken: Collection[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.bulk: dict[str, bytes] = {}  # by a node's output, its long lists, far smaller when serialised
        self._names = (name for number in count() if (name := f"t{number}") not in taken)

    def op(self, operator: str, *operands: Any, domain: str = "", **attributes: Any) -> "Tensor":
        """Add an operator's node, and return its output. Arrays among the arguments keep their own types."""
        inputs, name = [self.tensor(operand).name for operand in operands], next(self._names)
        stored = {
            key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for key, value in attributes.items()
        }
        self.nodes.append(helper.make_node(operator, inputs, [name], None, None, domain, **stored))
        return Tensor(self, name)

    def add_lists(self, output: "Tensor", **lists: NDArray[Any]) -> None:
        """Give an operator's node further attributes: lists of whole numbers, or tensors of other types."""
        node = NodeProto()
        for name, values in lists.items():
            if values.dtype.kind in "ib":
                node.attribute.add(name=name, type=AttributeProto.INTS, ints=values.astype(np.int64).tolist())
            else:
                node.attribute.append(helper.make_attribute(name, numpy_helper.from_array(values)))
        self.bulk[output.name] = node.SerializeToString()

    def tensor(self, value: Any) -> "Tensor":
        """The value if it is a tensor, and else a new constant that holds it."""
        if isinstance(value, Tensor):
            return value
        array = np.array(value, np.float64) if isinstance(value, int | float) else np.asarray(value)
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return Tensor(self, self.constants[-1].name)

    def stack(self, columns: Sequence["Tensor"]) -> "Tensor":
        """The columns side by side, of shape (rows, columns)."""
        return self.op("Concat", *(column.as_column() for column in columns), axis=1)

    def sum_over(self, start: "Tensor", term: Callable[..., "Tensor"], *arrays: Floats) -> "Tensor":
        """`start` plus `term` of each slice of the arrays, with only one term in memory at a time."""
        outer, self.nodes = self.nodes, []
        total, *slices = given = [Tensor(self, next(self._names)) for _ in range(1 + len(arrays))]
        result = total + term(*slices)
        shapes = [[ROWS], *(array.shape[1:] for array in arrays), [ROWS]]
        *inputs, output = (
            helper.make_tensor_value_info(tensor.name, DOUBLE, shape)
            for tensor, shape in zip((*given, result), shapes, strict=True)
        )
        body, self.nodes = helper.make_graph(self.nodes, "term", inputs, [output]), outer
        return self.op("Scan", start, *arrays, body=body, num_scan_inputs=len(arrays))


def _binary(operator: str, is_reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def apply(own: "Tensor", other: Any) -> "Tensor":
        return own.graph.op(operator, *((other, own) if is_reflected else (own, other)))

    return apply


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Python's operators on it add nodes."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # so that numpy leaves `array * tensor` to us
    __add__, __radd__ = _binary("Add"), _binary("Add", True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__, __or__, __matmul__ = _binary("And"), _binary("Or"), _binary("MatMul")
    equals, at_least, at_most = _binary("Equal"), _binary("Max"), _binary("Min")

    def op(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(operator, self, *others, **attributes)

    def cast(self, to: int = DOUBLE) -> "Tensor":
        return self.op("Cast", to=to)

    def choose(self, chosen: Any, otherwise: Any) -> "Tensor":
        """`np.where(self, chosen, otherwise)`."""
        return self.op("Where", chosen, otherwise)

    def filled(self, filling: Any) -> "Tensor":
        """The values, with `filling` in place of NaN."""
        return self.op("IsNaN").choose(filling, self)

    def finite(self) -> "Tensor":
        """The values, with NaN in place of infinity."""
        return self.op("IsInf").choose(np.nan, self)

    def as_column(self) -> "Tensor":
        return self.op("Unsqueeze", [1])

    def row_sums(self) -> "Tensor":
        return self.op("ReduceSum", [1], keepdims=0)

    def pick(self, table: Any) -> "Tensor":
        """`table[self]`."""
        return self.graph.op("Gather", table, self)

    def place_in(self, keys: Any) -> "Tensor":
        """Each value's position among `keys`, or `len(keys)` if it is absent. Keys of text come as a list."""
        if not len(keys):
            return self.op("Shape").op("ConstantOfShape", value=np.zeros(1, np.int64))
        # The attribute for a list of numbers holds singles.
        listed = {"keys_strings" if isinstance(keys, list) else "keys_tensor": keys}
        places, other = np.arange(len(keys)), np.array([len(keys)])
        return self.op("LabelEncoder", domain=ML, values_tensor=places, default_tensor=other, **listed)


class Value(NamedTuple):
    """A column inside the graph, where dates and durations are in microseconds."""

    tensor: Tensor
    type: InputType = "number"

    def is_missing(self) -> Tensor:
        return self.tensor.equals("") if self.type == "category" else self.tensor.op("IsNaN")
