"""The frozen model as the bytes of an ONNX file, checked against our own predictions.

`onnx_bytes` comes first, then the graph of the prediction intervals, and then the check.
"""

import json
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from onnx import helper

from deliverycli.arrays import Floats
from deliverycli.errors import CandidateError
from deliverycli.evaluation.intervals.scale import FARTHEST, width_at
from deliverycli.evaluation.records import Distance, Factor, Growth, Intervals
from deliverycli.exporting.graph import DOUBLE, ML, ROWS, WHOLE, Tensor
from deliverycli.exporting.inputs import OUTPUTS, Inputs, describe
from deliverycli.exporting.predictors import predicted
from deliverycli.models.frozen import Frozen, Recipe
from deliverycli.wording import count

PRODUCER = "deliverycli"
_IR_VERSION = 10  # that of ONNX 1.16, the first whose trees take and give doubles
_OPSETS = {"": 21, ML: 5}  # likewise
_LARGEST_GRAPH = 2e9  # in bytes, a little less than protobuf can hold

_TRIAL_ROWS = 2_000  # most real rows on which the graph is checked, and about as many altered ones
_ROWS_FOR_EACH_ODDITY = 8
_TOLERANCE = 1e-4  # of the target's spread; a network's single precision leaves about a hundredth of this
_ROUNDING = 1e-12  # of the value itself, for a target that hardly varies
_UNSEEN = "a level that no row had"
_ONLY_ERRORS = 3  # onnxruntime's log level


def input_columns(recipe: Recipe) -> list[str]:
    """The graph's inputs: every feature, so that a caller outlasts a new winner, and all else it reads."""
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
    """The serialised graph, with its metadata. Mirrors `models.frozen.Frozen.outputs`, without the flags.

    `digest` names the step that froze the model, so that a reviewer can tell which one the file came from.
    """
    recipe, graph, prediction = frozen.recipe, inputs.graph, predicted(frozen.model, inputs)
    for name, values in zip(
        OUTPUTS, (prediction, *_bounds(recipe.intervals, prediction, inputs)), strict=True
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


def _bounds(intervals: Intervals, predicted: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
    """The low and high ends of each prediction interval. Mirrors `evaluation.intervals.conformal.bounds`."""
    if not intervals.half_widths:
        return inputs.for_each_row(np.nan), inputs.for_each_row(np.nan)
    half = _half_widths(intervals, predicted)
    for factor in intervals.factors:
        half *= _cells(factor, inputs).pick(np.array(factor.values))
    if intervals.distance:
        half *= _distance_base(intervals.distance, inputs).op("Pow", intervals.distance.power)
    if intervals.growth:
        half *= _growth(intervals.growth, inputs)
    low, high = predicted - half * (1 - intervals.shift), predicted + half * (1 + intervals.shift)
    if intervals.never_negative:
        low = low.at_least(predicted.at_most(0))
    if intervals.floor is not None:
        low, high = low.at_least(intervals.floor), high.at_least(intervals.floor)
    return low, high


def _half_widths(intervals: Intervals, predicted: Tensor) -> Tensor:
    """The piecewise linear half-width at each prediction. Mirrors `evaluation.intervals.scale.width_at`."""
    knots = np.array(intervals.predictions)
    reach = np.ptp(knots) or max(abs(knots[0]), 1)
    at = np.concatenate([[knots[0] - reach], knots, [knots[-1] + reach]])
    widths = width_at(knots, np.array(intervals.half_widths), at)
    segment = _count_below(knots, predicted)
    slopes = np.diff(widths) / np.diff(at)
    return segment.pick(widths[:-1]) + (predicted - segment.pick(at[:-1])) * segment.pick(slopes)


def _cells(factor: Factor, inputs: Inputs) -> Tensor:
    """Each row's place among a factor's values. Mirrors `evaluation.intervals.scale.cells_of`."""
    value = inputs.values[factor.column]
    if factor.levels is None:
        cells = _count_below(np.array(factor.edges), value.tensor)
    else:
        cells = inputs.place_among(factor.column, factor.levels)
    return value.is_missing().choose(np.int64(len(factor.values) - 1), cells)


def _distance_base(distance: Distance, inputs: Inputs) -> Tensor:
    """One plus the squared distance from the centre. Mirrors `evaluation.intervals.scale.distance_base`."""
    numbers = inputs.graph.stack([inputs.values[column].tensor for column in distance.columns])
    steps = ((numbers - np.array(distance.centres)) / np.array(distance.spreads)).filled(0)
    return 1 + (steps * steps).at_most(FARTHEST**2).row_sums()


def _growth(growth: Growth, inputs: Inputs) -> Tensor:
    """The factor by which intervals widen with time. Mirrors `evaluation.intervals.scale.growth_at`."""
    times = inputs.values[growth.column].tensor if growth.column in inputs.values else None
    lead = inputs.graph.tensor(growth.usual_lead)
    if times:
        lead = times.op("IsNaN").choose(lead, (times - growth.origin).at_least(0))
    return (1 + growth.rate * lead).op("Sqrt")


def _count_below(edges: np.ndarray, values: Tensor) -> Tensor:
    """How many of `edges` are below each value, as `np.searchsorted` gives."""
    return (values.as_column() > np.append(edges, np.inf)).cast(WHOLE).row_sums()


def is_export(start: bytes) -> bool:
    """Whether a file that starts with these bytes was written by `onnx_bytes`."""
    return start.startswith(
        onnx.ModelProto(ir_version=_IR_VERSION, producer_name=PRODUCER).SerializeToString()
    )


def trial_rows(development: pd.DataFrame, inputs: Inputs) -> pd.DataFrame:
    """Rows to check the graph on: a sample, then some with a missing or unseen value in one input or all."""
    generator = np.random.default_rng(0)
    oddities = [{name: _missing(type)} for name, type in inputs.types.items()]
    oddities += [{name: _unseen(development[name], type)} for name, type in inputs.types.items()]
    halves = oddities[: len(inputs.types)], oddities[len(inputs.types) :]
    oddities += [{name: value for oddity in half for name, value in oddity.items()} for half in halves]
    each = int(np.clip(_TRIAL_ROWS // len(oddities), 1, _ROWS_FOR_EACH_ODDITY))
    real = generator.permutation(len(development))[:_TRIAL_ROWS]
    rows = development.iloc[np.append(real, generator.choice(real, each * len(oddities)))]
    columns = {str(name): np.array(values) for name, values in rows.items()}
    for number, oddity in enumerate(oddities):
        for name, value in oddity.items():
            columns[name][len(real) + number * each :][:each] = value
    return pd.DataFrame({n: pd.Categorical(v) if v.dtype == object else v for n, v in columns.items()})


def largest_difference(
    content: bytes, frozen: Frozen, inputs: Inputs, rows: pd.DataFrame, observed: Floats, jobs: int
) -> float:
    """The largest difference between onnxruntime's outputs and ours on `rows`.

    Raises if it is more than rounding explains, for a target whose values are `observed`.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = jobs, _ONLY_ERRORS
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    theirs = np.array(session.run(list(OUTPUTS), inputs.feed(rows)))
    outputs = frozen.outputs(rows, jobs)
    ours = np.array([outputs[name] for name in OUTPUTS])
    differences = np.where(np.isnan(ours) & np.isnan(theirs), 0, np.abs(ours - theirs))
    sizes = np.nan_to_num(ours)
    spread = np.std(observed) + np.abs(sizes - np.median(observed))
    allowed = _TOLERANCE * spread + _ROUNDING * np.abs(sizes)
    if (is_wrong := ~(differences <= allowed)).any():
        output, row = np.argwhere(is_wrong)[0]
        raise CandidateError(
            f"onnxruntime and the frozen model disagree on {np.count_nonzero(is_wrong.any(axis=0)):,} of "
            f"{count(len(rows), 'row')}, so nothing was written: for one, {OUTPUTS[output]} is "
            f"{theirs[output, row]:.9g} where it should be {ours[output, row]:.9g}.",
            "Upgrade onnxruntime and try again. If they still disagree, please report it, and use predict.",
        )
    return float(differences.max())


def _missing(type: str) -> Any:
    return np.datetime64("NaT", "us") if type == "datetime" else np.nan


def _unseen(values: "pd.Series[Any]", type: str) -> Any:
    """A new level, or a value a little beyond the largest."""
    if type == "category":
        return _UNSEEN
    if values.isna().all():
        return np.datetime64("2000-02-29", "us") if type == "datetime" else 1.0
    largest = values.max() + (values.max() - values.min()) / 10
    return largest.ceil("s").to_datetime64() if type == "datetime" else largest
