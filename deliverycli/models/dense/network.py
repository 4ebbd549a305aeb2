"""The network: the mean of a few small multilayer perceptrons, its *members*.

Each layer multiplies by its weights, adds its biases, and applies `x * (1 + x / sqrt(x² + 2)) / 2`, a smooth
rectifier. All is in single precision. Stored, beside the scaling:

`weights`  (members, rows, width), flat. A member's rows are those of each layer's weights, of shape
           (inputs, width); then one of biases for each layer; then one that the last layer is summed by
`offsets`  for each member, what that sum is added to
`unit`     the target's mean and standard deviation: the prediction is the first plus the second times the
           members' mean. Under a log link, the mean's logarithm and 1
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import NamedTuple, Self

import numpy as np
from numpy import float32 as single
from numpy.typing import NDArray

from deliverycli.arrays import Arrays, Bools, Floats, Ints
from deliverycli.data.folds import parts_of
from deliverycli.data.rows import Rows
from deliverycli.evaluation.loss import Loss, deviance
from deliverycli.kernels.compiling import kernel, part
from deliverycli.models.dense.algebra import TILE_ROWS, add_product, aligned, padded, round_up
from deliverycli.models.dense.scaling import GRID, Scaling, learn_scaling, on_grid, standardised
from deliverycli.models.link import WIDEST_SCORE, bounded_exp, exp_minus, relative
from deliverycli.protocol.candidates import Network
from deliverycli.store.arrays import require, stored
from deliverycli.threads import in_threads, spans

Singles = NDArray[np.float32]

LAYERS = 3  # hidden ones; stored models rely on it
STOPPING_PARTS = 10
"""One part in this many of the rows is watched for early stopping, and each member watches another."""
AMPLE_WATCHED = 10_000  # rows; a larger table gives up a smaller part
CHECKS = 40
"""How often the watched rows are scored in a full run."""
PATIENCE = 10
"""Training stops after this many checks without a gain."""
SMALL_ROWS = 1500
"""Past this many rows, the work grows only as the root of the table."""
MOST_CELLS = 100_000_000
"""Rows times signals that a member holds."""
BLOCK_ROWS = 1024  # scaled or predicted at a time

RATE = 0.02  # AdamW's learning rate, at its peak
WEIGHT_DECAY = 0.1
SCALE_RATE = 3.0
"""How much faster the signals' scales learn than the weights."""
SPARSITY = 0.4
"""The pull of those scales toward 0, at one signal for each row. It silences useless columns."""
NOISY = 0.25
"""Below this mean error, in standard deviations, there is less chance to be fitted, and the pull weakens."""
BAND_SCALE = 0.1
"""The first scale of a band's signal: small, so that smooth effects are found first."""
MEDIAN_ROUNDING = 0.5
"""How far the loss's corner is rounded, as Huber's is, in mean absolute errors. That steadies training."""


@dataclass(frozen=True)
class NetworkModel:
    scaling: Scaling
    weights: Singles
    offsets: Floats
    unit: Floats

    @classmethod
    def join(cls, members: list[Self]) -> Self:
        weights = np.concatenate([member.weights for member in members])
        return replace(members[0], weights=weights, offsets=np.concatenate([m.offsets for m in members]))

    def predict(self, matrix: Floats, jobs: int) -> Floats:
        """The members' mean prediction for each row of `matrix`, in the target's unit."""
        members = [padded(member, *member.shape) for member in self.weights]

        def block(rows: range) -> Floats:
            signals = self.scaling.apply(matrix[rows.start : rows.stop]).astype(single)
            return sum((_outputs(signals, member) for member in members), self.offsets.sum()) / len(members)

        return self.unit[0] + self.unit[1] * np.concatenate(
            in_threads(block, spans(len(matrix), BLOCK_ROWS), jobs)
        )

    def to_arrays(self) -> Arrays:
        return self.scaling.to_arrays() | {
            "weights": self.weights.ravel(),
            "offsets": self.offsets,
            "unit": self.unit,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints, width: int) -> Self:
        scaling, offsets = Scaling.from_arrays(arrays, levels), stored(arrays, "offsets", np.float64)
        require(len(offsets) > 0, "offsets")
        weights = stored(arrays, "weights", single).reshape(len(offsets), _height(len(scaling), width), width)
        return cls(scaling, weights, offsets, stored(arrays, "unit", np.float64, 2))


def stopping_rows(rows: Rows, members: int) -> list[Bools]:
    """For each member, a mask of the whole units that it holds out for early stopping.

    They are not the latest rows, which it would then never learn from.
    """
    parts = parts_of(rows, None, max(STOPPING_PARTS, len(rows) // AMPLE_WATCHED))
    count = int(parts.max()) + 1
    return [(parts == number % count) & (count > 1) for number in range(members)]


def fit_member(
    matrix: Floats, levels: Ints, target: Floats, loss: Loss, settings: Network, number: int, stopping: Bools
) -> NetworkModel:
    """Train member `number`, and return it as it was when it did best on the `stopping` rows."""
    generator = np.random.default_rng([settings.seed, number])
    weights = np.ones(len(target)) if loss.weights is None else on_grid(loss.weights)
    power, (standard, *unit) = settings.deviance_power, standardised(target)
    scaling = learn_scaling(matrix, levels, standard, settings.bands)
    if power:
        ratios, base = relative(target, loss)
        standard, unit = np.maximum(on_grid(ratios), GRID * (ratios > 0)), [base, 1.0]
    target = standard
    watched = np.flatnonzero(stopping)
    usable = generator.permutation(np.flatnonzero(~stopping))[: MOST_CELLS // max(len(scaling), 1)]
    if not len(watched):
        watched = usable

    def signals(rows: Ints) -> Singles:
        blocks = np.array_split(rows, -(-len(rows) // BLOCK_ROWS))
        return np.concatenate([on_grid(scaling.apply(matrix[block])).astype(single) for block in blocks])

    examples = _Examples(signals(usable), target[usable].astype(single), weights[usable].astype(single))
    checked, lowest, stalled = signals(watched), np.inf, 0
    for member in _training(examples, scaling, settings, generator):
        outputs = _outputs(checked, member)
        residuals = outputs - target[watched]
        if power:
            losses = deviance(target[watched], bounded_exp(outputs), power)
        else:
            losses = np.abs(residuals) if settings.loss == "absolute" else np.square(residuals)
        if (total := np.sum(weights[watched] * losses)) < lowest:
            best, lowest, stalled = member, total, 0
        elif (stalled := stalled + 1) == PATIENCE:
            break
    offset = 0.0
    if power:  # Only Poisson's loss makes the totals agree by itself, and only when it has converged.
        fitted = np.concatenate(
            [_outputs(examples.signals[s.start : s.stop], best) for s in spans(len(usable), BLOCK_ROWS)]
        )
        predicted = np.sum(weights[usable] * bounded_exp(fitted))
        offset = float(np.log(np.sum(weights[usable]) / predicted))
    return NetworkModel(scaling, best[None], np.array([offset]), np.array(unit))


def _height(signals: int, width: int) -> int:
    """The number of rows in a member's weights."""
    return signals + (LAYERS - 1) * width + LAYERS + 1


def _outputs(signals: Singles, member: Singles) -> Floats:
    """One member's output for each row of `signals`, in standard deviations of the target."""
    rows = round_up(len(signals), TILE_ROWS)
    values, slopes = aligned((2, LAYERS, rows, member.shape[1]), single)
    outputs = np.empty(rows, single)
    _forward(padded(signals, rows, signals.shape[1]), member, values, slopes, outputs)
    return outputs[: len(signals)].astype(np.float64)


class _Examples(NamedTuple):
    signals: Singles
    target: Singles
    weights: Singles


class _Schedule(NamedTuple):
    """The steps between two checks."""

    batches: Ints  # (steps, rows)
    rates: Singles
    shares: Singles  # of each step's weights in the running average
    sparsity: single
    is_absolute: bool
    power: float  # of a deviance; 0 for any other loss


class _State(NamedTuple):
    """A member in training. Its first layer is `raw` times a learned scale for each signal."""

    member: Singles
    raw: Singles
    average: Singles
    gradient: Singles
    moments: Singles  # Adam's two, for `raw`
    scales: Singles  # (4, signals): the scales, their gradient and their two moments
    batch: Singles
    values: Singles
    slopes: Singles
    errors: Singles  # (2, rows, width): the loss's slope by the sums of a layer, and of the one before
    transposed: Singles
    outputs: Singles
    spread: Singles  # one number: the recent mean absolute error


def _initial_state(scaling: Scaling, width: int, size: int, generator: np.random.Generator) -> _State:
    """A member with random weights (LeCun's uniform), and room for batches of `size` rows."""
    inputs = round_up(len(scaling), TILE_ROWS)
    shape = (_height(inputs, width), width)
    state = _State(
        member=aligned(shape, single),
        raw=aligned(shape, single),
        average=aligned(shape, single),
        gradient=aligned(shape, single),
        moments=aligned((2, *shape), single),
        scales=np.zeros((4, inputs), single),
        batch=np.zeros((size, inputs), single),
        values=aligned((LAYERS, size, width), single),
        slopes=aligned((LAYERS, size, width), single),
        errors=aligned((2, size, width), single),
        transposed=aligned((width, width), single),
        outputs=np.zeros(size, single),
        spread=np.ones(1, single),
    )
    _, firsts = np.unique(scaling.columns, return_index=True)
    state.raw[:] = (2 * generator.random(shape) - 1) * np.sqrt(3 / width)
    state.raw[:inputs] *= np.sqrt(width / max(len(firsts), 1))
    state.raw[-1] *= 0.1
    state.scales[0, : len(scaling)] = np.where(scaling.levels[scaling.columns], 1, BAND_SCALE)
    state.scales[0, firsts] = 1
    return state


def _training(
    examples: _Examples,
    scaling: Scaling,
    settings: Network,
    generator: np.random.Generator,
) -> Iterator[Singles]:
    """Train a member, and yield its averaged weights `CHECKS` times.

    The rate warms up, then falls linearly.
    """
    rows, signals = examples.signals.shape
    size = 32 if rows < 1500 else 64 if rows < 5000 else 128 if rows < 50_000 else 256
    steps = ceil(settings.epochs * min(rows, sqrt(rows * SMALL_ROWS)) / (size * CHECKS))
    state = _initial_state(scaling, settings.width, size, generator)
    order = np.empty(0, np.int64)
    for check in range(CHECKS):
        while len(order) < steps * size:
            order = np.concatenate([order, generator.permutation(rows)])
        batches, order = order[: steps * size].reshape(steps, size), order[steps * size :]
        done = check + np.arange(1, steps + 1) / steps
        rates = RATE * np.minimum(done, 1.01 - done / CHECKS)
        shares = 1 / (steps * np.minimum(done, 1))
        sparsity = single(SPARSITY * sqrt(min(1, signals / rows) * min(1, float(state.spread[0]) / NOISY)))
        schedule = _Schedule(
            batches,
            rates.astype(single),
            shares.astype(single),
            sparsity,
            settings.loss == "absolute",
            float(settings.deviance_power or 0),
        )
        _train(examples, schedule, state)
        kept = np.delete(state.average, np.s_[signals : state.batch.shape[1]], axis=0)
        yield padded(kept, *kept.shape)


_exp_minus = part(exp_minus)


@kernel
def _forward(signals: Singles, member: Singles, values: Singles, slopes: Singles, outputs: Singles) -> None:
    """The forward pass: fill each layer's `values`, the rectifier's `slopes` there, and the `outputs`."""
    rows, width, top = len(signals), member.shape[1], 0
    for layer in range(LAYERS):
        before = values[layer - 1] if layer else signals
        biases = member[len(member) - 1 - LAYERS + layer]
        for row in range(rows):
            own = values[layer, row]
            for unit in range(width):
                own[unit] = biases[unit]
        add_product(before, member[top : top + before.shape[1]], values[layer])
        top += before.shape[1]
        for row in range(rows):
            own, slope = values[layer, row], slopes[layer, row]
            for unit in range(width):
                x = own[unit]
                bent = x / np.sqrt(x * x + single(2))
                own[unit] = single(0.5) * x * (single(1) + bent)
                slope[unit] = single(0.5) + bent * (single(1) - single(0.5) * bent * bent)
    for row in range(rows):
        outputs[row] = 0
    for unit in range(width):
        for row in range(rows):
            outputs[row] += values[LAYERS - 1, row, unit] * member[len(member) - 1, unit]


@kernel
def _train(examples: _Examples, schedule: _Schedule, state: _State) -> None:
    """Take one step of mini-batch gradient descent for each batch of the schedule."""
    batch, outputs = state.batch, state.outputs
    for step in range(len(schedule.batches)):
        rows = schedule.batches[step]
        _start_step(state, schedule.shares[step])
        for place in range(len(rows)):
            own, source = batch[place], examples.signals[rows[place]]
            for signal in range(len(source)):
                own[signal] = source[signal]
        _forward(batch, state.member, state.values, state.slopes, outputs)
        spread, corner = 0.0, 2 * MEDIAN_ROUNDING * state.spread[0] + 1e-9
        for place in range(len(rows)):
            error: float = np.float64(outputs[place] - examples.target[rows[place]])
            if schedule.power:
                score = min(max(np.float64(outputs[place]), -WIDEST_SCORE), WIDEST_SCORE)
                error = _exp_minus(-score) - examples.target[rows[place]]
                error *= _exp_minus((schedule.power - 1) * score)
            spread += abs(error) / len(rows)
            if schedule.is_absolute:
                error = min(max(error / corner, -0.5), 0.5)
            outputs[place] = error * examples.weights[rows[place]] / len(rows)
        state.spread[0] += 0.1 * (spread - state.spread[0])
        _backward(state)
        _update_weights(state, schedule.rates[step], schedule.sparsity)


@part
def _start_step(state: _State, share: single) -> None:
    """Scale the first layer, add to the running average of the weights, and clear the gradient."""
    for row in range(len(state.member)):
        scale = state.scales[0, row] if row < state.batch.shape[1] else single(1)
        own, raw = state.member[row], state.raw[row]
        average, gradient = state.average[row], state.gradient[row]
        for unit in range(len(own)):
            own[unit] = scale * raw[unit]
            average[unit] += share * (own[unit] - average[unit])
            gradient[unit] = 0


@part
def _update_weights(state: _State, rate: single, sparsity: single) -> None:
    """Take an AdamW step for the weights and the signals' scales, with a smooth L1 penalty on those."""
    raw, gradient, scales = state.raw, state.gradient, state.scales
    for row in range(scales.shape[1]):
        scales[1, row] = 0
    for unit in range(raw.shape[1]):
        for row in range(scales.shape[1]):
            scales[1, row] += gradient[row, unit] * raw[row, unit]
    for row in range(scales.shape[1]):
        own, scale = gradient[row], scales[0, row]
        for unit in range(len(own)):
            own[unit] *= scale
    for row in range(len(raw)):
        _adamw(
            raw[row], gradient[row], state.moments[0, row], state.moments[1, row], rate, single(WEIGHT_DECAY)
        )
    rate *= single(SCALE_RATE)
    _adamw(scales[0], scales[1], scales[2], scales[3], rate, single(0))
    for row in range(scales.shape[1]):
        scales[0, row] -= rate * sparsity * scales[0, row] / (abs(scales[0, row]) + single(0.05))


@part
def _backward(state: _State) -> None:
    """Backpropagation: add the loss's gradient, given its slope by each output in `state.outputs`."""
    member, gradient, transposed = state.member, state.gradient, state.transposed
    size, width, last = len(state.batch), member.shape[1], len(member) - 1
    for row in range(size):
        own, values = state.errors[(LAYERS - 1) % 2, row], state.values[LAYERS - 1, row]
        error = state.outputs[row]
        summed, by_summed = member[last], gradient[last]
        for unit in range(width):
            own[unit] = error * summed[unit]
            by_summed[unit] += error * values[unit]
    end = last - LAYERS
    for layer in range(LAYERS - 1, -1, -1):
        errors, earlier = state.errors[layer % 2], state.errors[1 - layer % 2]
        before, by_bias = state.values[layer - 1] if layer else state.batch, gradient[last - LAYERS + layer]
        for row in range(size):
            own, slopes, cleared = errors[row], state.slopes[layer, row], earlier[row]
            for unit in range(width):
                own[unit] *= slopes[unit]
                by_bias[unit] += own[unit]
                cleared[unit] = 0
        top = end - before.shape[1]
        add_product(before.T, errors, gradient[top:end])
        if layer:
            for row in range(width):
                for unit in range(width):
                    transposed[row, unit] = member[top + unit, row]
            add_product(errors, transposed, earlier)
        end = top


@part
def _adamw(
    values: Singles, gradient: Singles, means: Singles, squares: Singles, rate: single, weight_decay: single
) -> None:
    """Update `values` and their two moments in place by AdamW, without bias correction."""
    for place in range(len(values)):
        slope = gradient[place] + single(1e-15)  # Else moments fade to denormal numbers, which are slow.
        means[place] += single(0.1) * (slope - means[place])
        squares[place] += single(0.03) * (slope * slope - squares[place])
        values[place] -= rate * (
            means[place] / (np.sqrt(squares[place]) + single(1e-8)) + weight_decay * values[place]
        )
