"""The frozen model as the bytes of an ONNX file, checked against our own predictions."""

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


def bounds(intervals: Intervals, predicted: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
    if not intervals.half_widths:
        return inputs.for_each_row(np.nan), inputs.for_each_row(np.nan)
    half = _half_widths(intervals, predicted)
    for factor in intervals.factors:
        half *= _cells(factor, inputs).pick(np.array(factor.values))
    if intervals.distance:
        half *= _remoteness(intervals.distance, inputs).op("Pow", intervals.distance.power)
    if intervals.growth:
        half *= _growth(intervals.growth, inputs)
    low, high = predicted - half * (1 - intervals.shift), predicted + half * (1 + intervals.shift)
    if intervals.never_negative:
        low = low.at_least(predicted.at_most(0))
    if intervals.floor is not None:
        low, high = low.at_least(intervals.floor), high.at_least(intervals.floor)
    return low, high


def _half_widths(intervals: Intervals, predicted: Tensor) -> Tensor:
    """A broken line, whose first and last stretch go on without end."""
    knots = np.array(intervals.predictions)
    reach = np.ptp(knots) or max(abs(knots[0]), 1)
    at = np.concatenate([[knots[0] - reach], knots, [knots[-1] + reach]])
    widths = width_at(knots, np.array(intervals.half_widths), at)
    stretch = _count_below(knots, predicted)
    slopes = np.diff(widths) / np.diff(at)
    return stretch.pick(widths[:-1]) + (predicted - stretch.pick(at[:-1])) * stretch.pick(slopes)


def _cells(factor: Factor, inputs: Inputs) -> Tensor:
    value = inputs.values[factor.column]
    if factor.levels is None:
        cells = _count_below(np.array(factor.edges), value.tensor)
    else:
        cells = inputs.place_among(factor.column, factor.levels)
    return value.gaps().choose(np.int64(len(factor.values) - 1), cells)


def _remoteness(distance: Distance, inputs: Inputs) -> Tensor:
    numbers = inputs.graph.stack([inputs.values[column].tensor for column in distance.columns])
    steps = ((numbers - np.array(distance.centres)) / np.array(distance.spreads)).filled(0)
    return 1 + (steps * steps).at_most(FARTHEST**2).row_sums()


def _growth(growth: Growth, inputs: Inputs) -> Tensor:
    times = inputs.values[growth.column].tensor if growth.column in inputs.values else None
    lead = inputs.graph.tensor(growth.usual_lead)
    if times:
        lead = times.op("IsNaN").choose(lead, (times - growth.origin).at_least(0))
    return (1 + growth.rate * lead).op("Sqrt")


def _count_below(edges: np.ndarray, values: Tensor) -> Tensor:
    return (values.as_column() > np.append(edges, np.inf)).cast(WHOLE).row_sums()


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


_REAL_ROWS, _ROWS_FOR_EACH_ODDITY, _ODD_ROWS = 2_000, 8, 2_000
_TOLERANCE = 1e-4  # of the target's spread; a network's single precision leaves about a hundredth of this
_ROUNDING = 1e-12  # of the value itself, for a target that hardly varies
_UNSEEN = "a level that no row had"
_ONLY_ERRORS = 3  # onnxruntime's log level


def trial_rows(development: pd.DataFrame, inputs: Inputs) -> pd.DataFrame:
    """A sample of the rows; then some with a gap or an unseen value in one input, and in all at once."""
    generator = np.random.default_rng(0)
    oddities = [{name: _gap(type)} for name, type in inputs.types.items()]
    oddities += [{name: _unseen(development[name], type)} for name, type in inputs.types.items()]
    halves = oddities[: len(inputs.types)], oddities[len(inputs.types) :]
    oddities += [{name: value for oddity in half for name, value in oddity.items()} for half in halves]
    each = int(np.clip(_ODD_ROWS // len(oddities), 1, _ROWS_FOR_EACH_ODDITY))
    real = generator.permutation(len(development))[:_REAL_ROWS]
    rows = development.iloc[np.append(real, generator.choice(real, each * len(oddities)))]
    columns = {str(name): np.array(values) for name, values in rows.items()}
    for number, oddity in enumerate(oddities):
        for name, value in oddity.items():
            columns[name][len(real) + number * each :][:each] = value
    return pd.DataFrame({n: pd.Categorical(v) if v.dtype == object else v for n, v in columns.items()})


def largest_difference(
    content: bytes, frozen: Frozen, inputs: Inputs, rows: pd.DataFrame, observed: Floats, jobs: int
) -> float:
    """Raises if it is more than rounding explains, for a target whose values are `observed`."""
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


def _gap(type: str) -> Any:
    return np.datetime64("NaT", "us") if type == "datetime" else np.nan


def _unseen(values: "pd.Series[Any]", type: str) -> Any:
    """A new level, or a value a little beyond the largest."""
    if type == "category":
        return _UNSEEN
    if values.isna().all():
        return np.datetime64("2000-02-29", "us") if type == "datetime" else 1.0
    largest = values.max() + (values.max() - values.min()) / 10
    return largest.ceil("s").to_datetime64() if type == "datetime" else largest
