"""The frozen model as the bytes of an ONNX file."""

import json
from typing import Any

import onnx
from onnx import helper

from deliverycli.errors import CandidateError
from deliverycli.exporting.caller import describe
from deliverycli.exporting.graph import DOUBLE, ML, ROWS
from deliverycli.exporting.inputs import OUTPUTS, Inputs
from deliverycli.exporting.intervals import bounds
from deliverycli.exporting.predictors import predicted
from deliverycli.models.frozen import Frozen, Recipe

PRODUCER = "deliverycli"

# Those of ONNX 1.16, the first whose trees take and give doubles.
_IR_VERSION, _OPSETS = 10, {"": 21, ML: 5}
_LARGEST_GRAPH = 2e9  # in bytes, a little less than protobuf can hold


def input_columns(recipe: Recipe) -> list[str]:
    """Every feature, so that the caller's code outlasts a change of winner, and whatever else is read."""
    intervals = recipe.intervals
    used = {*recipe.model.encoding.sources, *(factor.column for factor in intervals.factors)}
    if intervals.distance:
        used.update(intervals.distance.columns)
    if intervals.growth and intervals.growth.rate and intervals.growth.column:
        used.add(intervals.growth.column)
    names = [name for name, column in recipe.columns.items() if column.role == "feature" or name in used]
    if not names:
        raise CandidateError(
            f"candidate {recipe.model.candidate.name!r} has no input, and an ONNX graph needs one.",
            "List a feature under columns, and freeze again.",
        )
    return names


def onnx_bytes(frozen: Frozen, inputs: Inputs, digest: str) -> bytes:
    """`digest` names the step that wrote it, so that a reviewer can tell which model the file came from."""
    recipe, graph, prediction = frozen.recipe, inputs.graph, predicted(frozen.model, inputs)
    for name, values in zip(
        OUTPUTS, (prediction, *bounds(recipe.intervals, prediction, inputs)), strict=True
    ):
        graph.nodes.append(helper.make_node("Identity", [values.name], [name]))
    size = sum(node.ByteSize() for node in graph.nodes) + sum(array.ByteSize() for array in graph.constants)
    if size > _LARGEST_GRAPH:
        raise CandidateError(
            f"candidate {recipe.model.candidate.name!r} takes {size / 1e9:.1f} GB, and ONNX holds 2.",
            "Give it fewer trees or a larger min_leaf, and freeze again.",
        )
    outputs = [helper.make_tensor_value_info(name, DOUBLE, [ROWS]) for name in OUTPUTS]
    model = helper.make_model(
        helper.make_graph(graph.nodes, PRODUCER, inputs.declared(), outputs, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        producer_name=PRODUCER,
    )
    notes: dict[str, Any] = {
        "target": recipe.target,
        "model": recipe.model.candidate.name,
        "hash": digest,
        "untested": bool(recipe.untested),
        "exploratory": bool(recipe.exploratory),
        "level": recipe.intervals.level if recipe.intervals.half_widths else None,
        "inputs": [entry.model_dump() for entry in describe(recipe, inputs)],
        "levels": {
            name: recipe.columns[c].levels for c, name in inputs.names.items() if recipe.columns[c].levels
        },
    }
    helper.set_model_props(model, {PRODUCER: json.dumps(notes, ensure_ascii=False)})
    content: bytes = model.SerializeToString()
    onnx.checker.check_model(content, full_check=True)
    return content


def is_export(start: bytes) -> bool:
    """Whether a file that starts so is one of these."""
    return start.startswith(
        onnx.ModelProto(ir_version=_IR_VERSION, producer_name=PRODUCER).SerializeToString()
    )
