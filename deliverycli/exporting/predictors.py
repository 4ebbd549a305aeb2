"""A predictor of any built-in kind as a graph."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from deliverycli.errors import CandidateError
from deliverycli.exporting import dense
from deliverycli.exporting.formulas import formula
from deliverycli.exporting.graph import Tensor
from deliverycli.exporting.inputs import Inputs, Value
from deliverycli.exporting.trees import trees
from deliverycli.models.blend import limits_for
from deliverycli.models.encoding import Numeric
from deliverycli.models.kinds import LARGEST, Description, Predictor
from deliverycli.wording import listing


def refuse_unless_exportable(description: Description) -> None:
    name, texts = description.candidate.name, [text.column for text in description.encoding.texts]
    if description.candidate.model not in _KINDS:
        raise CandidateError(
            f"candidate {name!r} is an estimator, whose code cannot be exported to ONNX.",
            "Use its own library's converter, or freeze a built-in model such as auto.",
        )
    if texts:
        raise CandidateError(
            f"candidate {name!r} reads the text in {listing(map(repr, texts))}, "
            "and ONNX has no operator that takes words apart into letters.",
            "Leave the text out of the candidate's features, or give it type: category, and freeze again.",
        )


def predicted(predictor: Predictor, inputs: Inputs) -> Tensor:
    refuse_unless_exportable(predictor.description)
    values, floor = _unfloored(predictor, inputs), predictor.floor
    if predictor.candidate.transform == "log":
        values = values.at_most(LARGEST)
    return values if floor is None else (values < floor).choose(floor, values)


def _unfloored(predictor: Predictor, inputs: Inputs) -> Tensor:
    values = _KINDS[predictor.candidate.model](predictor, inputs)
    is_log, name = predictor.candidate.transform == "log", predictor.candidate.offset
    if not name:
        return values.op("Exp") if is_log else values
    offsets, fill = inputs.values[name].tensor, _fills(predictor)[name]
    return values.op("Exp") * (offsets > 0).choose(offsets, fill) if is_log else values + offsets.filled(fill)


def _fills(predictor: Predictor) -> dict[str, float]:
    entries = predictor.encoding.inputs
    return {entry.column: entry.fill for entry in entries if isinstance(entry, Numeric) and not entry.part}


def _median(predictor: Predictor, inputs: Inputs) -> Tensor:
    """Combinations are numbered again after each column, so that their numbers cannot overflow."""
    model, encoding = predictor.model, predictor.encoding
    if not model.combinations.size:
        return inputs.for_each_row(model.medians[-1])
    asked, known = inputs.for_each_row(np.int64(0)), np.zeros(len(model.combinations), np.int64)
    columns = zip(inputs.model_columns(encoding), model.combinations.T, encoding.levels, strict=True)
    for column, positions, levels in columns:
        keys, known = np.unique(known * levels + positions.astype(np.int64), return_inverse=True)
        asked = (asked * levels + column).place_in(keys)
    return asked.pick(np.append(model.medians[np.argsort(known)], model.medians[-1]))


def _formula(predictor: Predictor, inputs: Inputs) -> Tensor:
    filled = {
        name: Value(inputs.values[name].tensor.filled(fill)) for name, fill in _fills(predictor).items()
    }
    rule, with_fills = (
        formula(predictor.candidate.formula, inputs.graph, columns)
        for columns in (inputs.values, inputs.values | filled)
    )
    return inputs.for_each_row(rule.filled(with_fills).filled(predictor.model.medians[-1]))


def _ridge(predictor: Predictor, inputs: Inputs) -> Tensor:
    model, columns = predictor.model, inputs.model_columns(predictor.encoding)
    total, weights = inputs.for_each_row(model.intercept), model.weights
    for column, levels, centre in zip(columns, model.levels, model.centres, strict=True):
        own, weights = np.split(weights, [max(levels, 1)])
        total += column.pick(own) if levels else (column - centre) * own[0]
    return total


def _forest(predictor: Predictor, inputs: Inputs) -> Tensor:
    return trees(predictor.model, inputs.model_columns(predictor.encoding))


def _boosting(predictor: Predictor, inputs: Inputs) -> Tensor:
    model, columns = predictor.model, inputs.model_columns(predictor.encoding)
    if not predictor.candidate.start:
        return trees(model, columns)
    first = _KINDS[predictor.candidate.start](replace(predictor, model=model.first), inputs)
    return first * model.trust + trees(model.trees, columns)


def _kernel(predictor: Predictor, inputs: Inputs) -> Tensor:
    return dense.kernel(predictor.model, inputs.model_columns(predictor.encoding), inputs.for_each_row(0))


def _network(predictor: Predictor, inputs: Inputs) -> Tensor:
    return dense.network(predictor.model, inputs.model_columns(predictor.encoding), inputs.for_each_row(0))


def _blend(predictor: Predictor, inputs: Inputs) -> Tensor:
    model, total = predictor.model, inputs.for_each_row(0)
    for part, weight in zip(model.parts, model.weights, strict=True):
        low, high = limits_for(part, model.limits)
        total += predicted(part, inputs).at_least(low).at_most(high) * weight
    return total


_KINDS: dict[str, Callable[[Predictor, Inputs], Tensor]] = {
    "median": _median,
    "formula": _formula,
    "ridge": _ridge,
    "forest": _forest,
    "boosting": _boosting,
    "kernel": _kernel,
    "network": _network,
    "blend": _blend,
    "auto": _blend,
}
