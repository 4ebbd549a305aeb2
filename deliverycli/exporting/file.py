"""A graph as the bytes of an ONNX file, and as a run in onnxruntime, without a second copy of its trees."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnxruntime
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from deliverycli.exporting.graph import ML, Graph

PRODUCER = "deliverycli"
_IR_VERSION = 10  # that of ONNX 1.16, the first whose trees take and give doubles
_OPSETS = {"": 21, ML: 5}  # likewise
_STAGE_BYTES = 16_000_000  # of trees that onnxruntime loads at once, for which it takes many times as much
_ONLY_ERRORS = 3  # onnxruntime's log level


def pieces(graph: Graph, nodes: Sequence[NodeProto], ends: GraphProto, notes: str = "") -> list[bytes]:
    """A serialised model of these nodes, in pieces to be joined. `ends` declares its inputs and outputs."""
    read = {name for node in nodes for name in _operands(node)}
    body = [ends.SerializeToString()]
    for node in nodes:
        own = [node.SerializeToString(), graph.bulk.get(node.output[0], b"")]
        body += _field(GraphProto.NODE_FIELD_NUMBER, own)
    for constant in graph.constants:
        if constant.name in read:
            body += _field(GraphProto.INITIALIZER_FIELD_NUMBER, [constant.SerializeToString()])
    model = ModelProto(ir_version=_IR_VERSION, producer_name=PRODUCER)
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in _OPSETS.items())
    helper.set_model_props(model, {PRODUCER: notes})
    return [model.SerializeToString(), *_field(ModelProto.GRAPH_FIELD_NUMBER, body)]


def is_export(start: bytes) -> bool:
    """Whether a file that starts with these bytes was made by `pieces`."""
    return start.startswith(ModelProto(ir_version=_IR_VERSION, producer_name=PRODUCER).SerializeToString())


def run(graph: Graph, feed: dict[str, Any], outputs: Sequence[str], jobs: int) -> list[Any]:
    """onnxruntime's values for the named outputs. A large graph is loaded a stage at a time."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = jobs, _ONLY_ERRORS
    stages, known = list(_stages(graph)), dict(feed)
    reads = [{name for node in nodes for name in _operands(node)} for nodes in stages]
    for number, nodes in enumerate(stages, 1):
        needed = set(outputs).union(*reads[number:])
        made = [node.output[0] for node in nodes if node.output[0] in needed]
        given = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), None)
            for name, values in known.items()
        ]
        ends = GraphProto(name=PRODUCER, input=given, output=[ValueInfoProto(name=name) for name in made])
        content = b"".join(pieces(graph, nodes, ends))
        found = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"]).run(made, known)
        known = {
            name: one for name, one in (*known.items(), *zip(made, found, strict=True)) if name in needed
        }
    return [known[name] for name in outputs]


def _stages(graph: Graph) -> Iterator[list[NodeProto]]:
    start = size = 0
    for place, node in enumerate(graph.nodes):
        own = len(graph.bulk.get(node.output[0], b""))
        if own and size and size + own > _STAGE_BYTES:
            yield graph.nodes[start:place]
            start, size = place, 0
        size += own
    yield graph.nodes[start:]


def _operands(node: NodeProto) -> list[str]:
    """The names that a node reads, itself or in its body."""
    inner = (name for attribute in node.attribute for each in attribute.g.node for name in _operands(each))
    return [*node.input, *inner]


def _field(number: int, content: list[bytes]) -> list[bytes]:
    """A message as a field of another, in protobuf's wire format: after a tag and its length as a varint."""
    head, length = [number << 3 | 2], sum(map(len, content))
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return [bytes([*head, length]), *content]
