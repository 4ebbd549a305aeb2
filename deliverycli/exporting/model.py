"""A frozen model as one ONNX graph, with its inputs, outputs and metadata."""

import json
from typing import Any

import pandas as pd
from onnx import GraphProto, helper

from deliverycli.errors import CandidateError
from deliverycli.exporting.file import PRODUCER, pieces
from deliverycli.exporting.graph import DOUBLE, ROWS
from deliverycli.exporting.inputs import Inputs, as_read, describe
from deliverycli.exporting.intervals import bounds, columns_read
from deliverycli.exporting.predictors import outputs
from deliverycli.models.frozen import Frozen, Recipe
from deliverycli.protocol.metrics import quantile_name

_LARGEST_GRAPH = 2e9  # in bytes, a little less than protobuf can hold


def output_names(recipe: Recipe) -> tuple[str, ...]:
    return "prediction", "low", "high", *map(quantile_name, recipe.model.quantiles or ())


def inputs_of(recipe: Recipe, development: pd.DataFrame, raw: bool) -> Inputs:
    """A graph's inputs: every feature, so that a caller outlasts a new winner, and all else that it reads.

    If `raw`, they are the columns that those are derived from, as far as the graph can derive them.
    """
    used = {*recipe.model.encoding.sources, *columns_read(recipe.intervals)}
    roles = ("feature", "exposure")
    names = [name for name, column in recipe.columns.items() if column.role in roles or name in used]
    inputs = Inputs(development, as_read(recipe, development, names, raw), output_names(recipe))
    if not inputs.names:
        raise CandidateError(
            f"candidate {recipe.model.candidate.name!r} has no input, and an ONNX graph needs one.",
            "List a feature under columns, and freeze again.",
        )
    return inputs


def onnx_pieces(frozen: Frozen, inputs: Inputs, digest: str) -> list[bytes]:
    """The file's bytes, with its metadata. Mirrors `models.frozen.Frozen.outputs`, without the flags.

    `digest` names the step that froze the model, so that a reviewer can tell which one the file came from.
    """
    recipe, graph, found = frozen.recipe, inputs.graph, outputs(frozen.model, inputs)
    names = output_names(recipe)
    for name, values in zip(
        names, (found[0], *bounds(recipe.intervals, found, inputs), *found[1:]), strict=True
    ):
        graph.nodes.append(helper.make_node("Identity", [values.name], [name]))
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
    declared = [helper.make_tensor_value_info(name, DOUBLE, [ROWS]) for name in names]
    ends = GraphProto(name=PRODUCER, input=inputs.declared(), output=declared)
    content = pieces(graph, graph.nodes, ends, json.dumps(notes, ensure_ascii=False))
    if (size := sum(map(len, content))) > _LARGEST_GRAPH:
        raise CandidateError(
            f"candidate {recipe.model.candidate.name!r} takes {size / 1e9:.1f} GB, and ONNX holds 2.",
            "Give it fewer trees or a larger min_leaf, and freeze again.",
        )
    return content
