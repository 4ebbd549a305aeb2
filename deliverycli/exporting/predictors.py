"""A predictor of any built-in kind as a graph: `outputs`, and then one function for each of `_KINDS`."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.errors import CandidateError
from deliverycli.exporting.formulas import formula
from deliverycli.exporting.graph import ML, SINGLE, Tensor, Value
from deliverycli.exporting.inputs import Inputs
from deliverycli.models.blend.predictor import limits_for
from deliverycli.models.dense.network import LAYERS
from deliverycli.models.dense.scaling import BOUND, Scaling
from deliverycli.models.encoding import Numeric
from deliverycli.models.kinds import Description, Predictor
from deliverycli.models.link import exp_minus
from deliverycli.models.target import LARGEST
from deliverycli.models.trees.coding import Coding
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.nodes import BY_CUT, BY_SUBSET, LEAF, NodeTable
from deliverycli.protocol.metrics import central
from deliverycli.wording import listing

_POINTS_AT_ONCE = 128  # fitted rows, which bounds a large batch's memory
_SUBSETS_AT_ONCE = 256  # about so many 0/1 columns go to one operator, for the same reason
_NODES_AT_ONCE = 500_000  # and so many nodes, which bounds the memory of writing and checking them
_AT_OR_BELOW = 0  # the tree operator's BRANCH_LEQ
_SUM = 1  # and its SUM


def refuse_unless_exportable(description: Description) -> None:
    """Refuse an estimator, or a model that reads text."""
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


class _Form:
    """How a target becomes what a model learns, and back. Mirrors `models.target.Form`."""

    def __init__(self, predictor: Predictor, inputs: Inputs) -> None:
        """Mirrors `models.target.form_of`."""

        def filled(name: str, is_divisor: bool) -> Tensor:
            values, fill = inputs.values[name].tensor, predictor.encoding.fill(name)
            return (values > 0).choose(values, fill if fill > 0 else 1) if is_divisor else values.filled(fill)

        candidate = predictor.candidate
        offset, scale, self.is_log = candidate.offset, candidate.scale, candidate.is_on_log
        self.offsets = filled(offset, self.is_log) if offset else float(self.is_log)
        self.scales = filled(scale, True) if scale else 1.0

    def learned(self, rates: Tensor) -> Tensor:
        return ((rates / self.offsets).op("Log") if self.is_log else rates - self.offsets) / self.scales

    def rates(self, scaled: Tensor) -> Tensor:
        return (scaled.op("Exp") * self.offsets).at_most(LARGEST) if self.is_log else scaled + self.offsets


def outputs(predictor: Predictor, inputs: Inputs) -> list[Tensor]:
    """The prediction, and then any several quantiles in order. Mirrors `models.kinds.Predictor.outputs`."""
    refuse_unless_exportable(predictor.description)
    form, floor = _Form(predictor, inputs), predictor.floor
    rates = map(form.rates, _scaled(predictor, inputs, form))
    exposures = _exposures(predictor, inputs)
    each = [(one if floor is None else (one < floor).choose(floor, one)) * exposures for one in rates]
    for first, second in combinations(range(len(each)), 2):  # an exchange sort
        each[first], each[second] = each[first].at_most(each[second]), each[first].at_least(each[second])
    return [each[quantiles.index(central(quantiles))], *each] if (quantiles := predictor.quantiles) else each


def _scaled(predictor: Predictor, inputs: Inputs, form: _Form) -> Iterator[Tensor]:
    """Each output in the learned form, times any scale. Mirrors `models.trees.margins.Margins.apply`."""
    predict = _KINDS[predictor.candidate.model]
    if not (margins := predictor.margins):
        for model in predictor.model if predictor.quantiles else [predictor.model]:
            yield predict(replace(predictor, model=model), inputs) * form.scales
        return
    centre = predict(predictor, inputs) * form.scales
    leaves = [_trees(trees, inputs.model_columns(predictor.encoding)) for trees in margins.trees]
    for of_centre, *of_trees, constant in margins.factors.tolist():
        margin = sum((factor * one for factor, one in zip(of_trees, leaves, strict=True)), constant)
        yield of_centre * centre + (margin if margins.is_mean else margin * form.scales)


def _exposures(predictor: Predictor, inputs: Inputs) -> Tensor:
    """Each row's exposure, or 1 if there is none. A negative one is NaN, where `predict` would refuse it."""
    if not predictor.exposure:
        return inputs.graph.tensor(1)
    given = inputs.values[predictor.exposure].tensor
    return (given < 0).choose(np.nan, given)


def _median(predictor: Predictor, inputs: Inputs) -> Tensor:
    """The median of each row's combination of levels. Mirrors `models.median.Medians.predict`."""
    model, encoding = predictor.model, predictor.encoding
    if not model.combinations.size:
        return inputs.for_each_row(model.medians[-1])
    # Combinations are numbered again after each column, so that their numbers cannot overflow.
    asked, known = inputs.for_each_row(np.int64(0)), np.zeros(len(model.combinations), np.int64)
    columns = zip(inputs.model_columns(encoding), model.combinations.T, encoding.levels, strict=True)
    for column, positions, levels in columns:
        keys, known = np.unique(known * levels + positions.astype(np.int64), return_inverse=True)
        asked = (asked * levels + column).place_in(keys)
    return asked.pick(np.append(model.medians[np.argsort(known)], model.medians[-1]))


def _formula(predictor: Predictor, inputs: Inputs) -> Tensor:
    """The formula, else with missing inputs filled, else the median. Mirrors `models.kinds._FormulaKind`."""
    numbers = (one for one in predictor.encoding.inputs if isinstance(one, Numeric) and not one.part)
    filled = {one.column: Value(inputs.values[one.column].tensor.filled(one.fill)) for one in numbers}
    rule, with_fills = (
        formula(predictor.candidate.formula, inputs.graph, columns)
        for columns in (inputs.values, ChainMap(filled, inputs.values))
    )
    return inputs.for_each_row(rule.filled(with_fills).filled(predictor.model.medians[-1]))


def _ridge(predictor: Predictor, inputs: Inputs) -> Tensor:
    """The linear prediction. Mirrors `models.ridge.Linear.predict`."""
    model, columns = predictor.model, inputs.model_columns(predictor.encoding)
    total, weights = inputs.for_each_row(model.intercept), model.weights
    for column, levels, centre in zip(columns, model.levels, model.centres, strict=True):
        own, weights = np.split(weights, [max(levels, 1)])
        total += column.pick(own) if levels else (column - centre) * own[0]
    return total


def _forest(predictor: Predictor, inputs: Inputs) -> Tensor:
    return _trees(predictor.model, inputs.model_columns(predictor.encoding))


def _boosting(predictor: Predictor, inputs: Inputs) -> Tensor:
    """Boosted trees, added to any `start` model. Mirrors `models.trees.start.ResidualBoosting.predict`."""
    model, columns = predictor.model, inputs.model_columns(predictor.encoding)
    if not predictor.candidate.start:
        return _trees(model, columns)
    first = _KINDS[predictor.candidate.start](replace(predictor, model=model.first), inputs)
    return first * model.trust + _trees(model.trees, columns)


def _blend(predictor: Predictor, inputs: Inputs) -> Tensor:
    """The parts' weighted sum, in the blend's own form. Mirrors `models.blend.predictor.Blended.predict`."""
    model, total = predictor.model, inputs.for_each_row(0)
    for part, weight in zip(model.parts, model.weights, strict=True):
        low, high = (limit * _exposures(part, inputs) for limit in limits_for(part, model.limits).tolist())
        # No limit, times an exposure of 0, is NaN.
        total += outputs(part, inputs)[0].at_least(low.filled(0)).at_most(high.filled(0)) * weight
    exposures = _exposures(predictor, inputs)
    return _Form(predictor, inputs).learned(total / (exposures > 0).choose(exposures, 1))


def _kernel(predictor: Predictor, inputs: Inputs) -> Tensor:
    """The Gaussian process's posterior mean. Mirrors `models.dense.kernel.KernelModel.predict`."""
    model, zeros = predictor.model, inputs.for_each_row(0)
    a, b, c = model.shape
    if not model.metric.size:
        return zeros + (model.offset + a * model.coefficients.sum())
    points = _signals(model.scaling, inputs.model_columns(predictor.encoding), zeros) @ model.metric
    lengths = (points * points).row_sums().as_column()

    def gains(doubled: Tensor, fitted_lengths: Tensor, coefficients: Tensor) -> Tensor:
        r = (fitted_lengths + lengths - points @ doubled).at_least(0).at_most(1e4).op("Sqrt")
        # The coefficients can be huge, and cancel only with the very exponential that they were fitted to.
        return (exp_minus(r) * (a + r * (b + r * c)) * coefficients).row_sums()

    spare = -len(model.points) % _POINTS_AT_ONCE
    fitted = np.pad(model.points, ((0, spare), (0, 0))).reshape(-1, _POINTS_AT_ONCE, model.points.shape[1])
    coefficients = np.pad(model.coefficients, (0, spare)).reshape(fitted.shape[:2])
    arrays = 2 * fitted.transpose(0, 2, 1), np.square(fitted).sum(axis=2), coefficients
    return zeros.graph.sum_over(zeros + model.offset, gains, *arrays)


def _network(predictor: Predictor, inputs: Inputs) -> Tensor:
    """The members' mean, in single precision. Mirrors `models.dense.network.NetworkModel.predict`."""
    model, zeros = predictor.model, inputs.for_each_row(0)
    signals = _signals(model.scaling, inputs.model_columns(predictor.encoding), zeros).cast(SINGLE)
    total = zeros + model.offsets.sum()
    half, one, two = np.array([0.5, 1, 2], np.float32)
    for member in model.weights:
        tops = len(model.scaling) + member.shape[1] * np.arange(LAYERS)
        *layers, (*biases, last) = np.split(member, tops)
        values = signals
        for weights, bias in zip(layers, biases, strict=True):
            x = values @ weights + bias
            values = half * x * (one + x / (x * x + two).op("Sqrt"))
        total += (values * last).row_sums().cast()
    return total / len(model.weights) * model.unit[1] + model.unit[0]


def _signals(scaling: Scaling, columns: list[Tensor], zeros: Tensor) -> Tensor:
    """The signals, of shape (rows, signals). Mirrors `models.dense.scaling.Scaling.apply`."""
    matrix = zeros.graph.stack([column.cast() for column in columns] or [zeros])
    values = matrix.op("Gather", scaling.columns, axis=1)
    far = ((values - scaling.centres) * scaling.scales).at_least(-1e100).at_most(1e100)
    share = far / BOUND
    is_level = zeros.graph.tensor(scaling.levels[scaling.columns] > 0)
    return is_level.choose(values.equals(scaling.centres).cast(), far / (1 + share * share).op("Sqrt"))


def _trees(model: Trees, columns: list[Tensor]) -> Tensor:
    """The mean or the sum of the trees' leaves. Mirrors `models.trees.ensemble.Trees.predict`."""
    coding, table = model.coding, model.table
    level_codes = np.split(coding.level_codes.astype(np.int64), np.cumsum(coding.levels)[:-1])
    coded = [c.pick(codes) if len(codes) else c for c, codes in zip(columns, level_codes, strict=True)]
    matrix = coded[0].graph.stack([column.cast() for column in coded])
    firsts = np.unique(table.starts[:-1] // [_NODES_AT_ONCE, _SUBSETS_AT_ONCE], axis=0, return_index=True)[1]
    sums = [
        _sum_of_leaves(_slice_of(table, first, end), coding, matrix, coded, level_codes)
        for first, end in pairwise([*firsts, len(model)])
    ]
    total = sum(sums[1:], sums[0])
    return total / len(model) if model.offset is None else total + model.offset


def _slice_of(table: NodeTable, first: int, end: int) -> NodeTable:
    """The trees from `first` up to `end`, as a table of their own."""
    starts = table.starts[first : end + 1]
    nodes, subsets = (slice(*ends) for ends in starts[[0, -1]].T)
    return NodeTable(table.nodes[nodes], table.values[nodes], table.subsets[subsets], starts - starts[0])


def _sum_of_leaves(
    table: NodeTable, coding: Coding, matrix: Tensor, coded: list[Tensor], level_codes: list[np.ndarray]
) -> Tensor:
    """One TreeEnsemble operator. Mirrors `models.trees.nodes.NodeTable.add_leaves`.

    A split by subset becomes a threshold on a 0/1 column of its own. The operator has a test of membership,
    but onnxruntime unfolds it into one test for each member, and large subsets then make loading very slow.
    """
    nodes, roots = table.nodes, table.starts[:-1, 0]
    root, first_subset = np.repeat(table.starts[:-1], np.diff(table.starts[:, 0]), axis=0).T
    features, thresholds = nodes["column"].astype(np.int64), _thresholds(table, coding)

    by_subset, blocks, width = nodes["kind"] == BY_SUBSET, [matrix], len(coded)
    for column in np.unique(nodes["column"][by_subset]):
        own = by_subset & (nodes["column"] == column)
        subsets = table.subsets[first_subset[own] + nodes["cut"][own].astype(np.int64)]
        members = np.unpackbits(subsets, axis=1, count=level_codes[column].max() + 1, bitorder="little")
        distinct, which = np.unique(members, axis=0, return_inverse=True)
        blocks.append(coded[column].pick(distinct.T).cast())
        features[own], width = width + which.ravel(), width + len(distinct)

    # The operator numbers splits and leaves apart. A tree that is only a leaf gets a split that leads to it.
    is_leaf = nodes["kind"] == LEAF
    is_split = ~is_leaf
    is_split[roots] = True
    split_numbers = np.cumsum(is_split) - 1
    numbers = np.where(is_leaf, np.cumsum(is_leaf) - 1, split_numbers)
    left = np.where(is_leaf, root, root + nodes["left"])[is_split]
    right = left + ~is_leaf[is_split]
    joined = matrix.graph.op("Concat", *blocks, axis=1)
    sums = joined.op("TreeEnsemble", domain=ML, n_targets=1, aggregate_function=_SUM)
    matrix.graph.add_lists(
        sums,
        tree_roots=split_numbers[roots],
        nodes_modes=np.full(len(left), _AT_OR_BELOW, np.uint8),
        nodes_featureids=features[is_split],
        nodes_splits=thresholds[is_split],
        nodes_truenodeids=numbers[left],
        nodes_trueleafs=is_leaf[left],
        nodes_falsenodeids=numbers[right],
        nodes_falseleafs=is_leaf[right],
        leaf_targetids=np.zeros(np.count_nonzero(is_leaf), int),
        leaf_weights=table.values[is_leaf],
    )
    return sums.op("Squeeze", [1])


def _thresholds(table: NodeTable, coding: Coding) -> Floats:
    """The highest value that goes left at each node: a bin's upper edge, or a half for a 0/1 column."""
    thresholds, by_cut = np.full(len(table.nodes), 0.5), table.nodes["kind"] == BY_CUT
    cuts, columns = table.nodes["cut"][by_cut], table.nodes["column"][by_cut]
    thresholds[by_cut] = cuts if coding.edges is None else coding.edges[columns, cuts]
    return thresholds


_KINDS: dict[str, Callable[[Predictor, Inputs], Tensor]] = {
    "median": _median,
    "mean": _median,
    "formula": _formula,
    "ridge": _ridge,
    "forest": _forest,
    "boosting": _boosting,
    "kernel": _kernel,
    "network": _network,
    "blend": _blend,
    "auto": _blend,
}
