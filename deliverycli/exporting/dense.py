"""The kernel model and the network as graphs."""

import numpy as np

from deliverycli.exporting.graph import SINGLE, Tensor
from deliverycli.models.dense.kernel import KernelModel, decay
from deliverycli.models.dense.network import LAYERS, NetworkModel
from deliverycli.models.dense.scaling import BOUND, Scaling

_POINTS_AT_ONCE = 128  # fitted rows, which bounds a large batch's memory


def kernel(model: KernelModel, columns: list[Tensor], zeros: Tensor) -> Tensor:
    a, b, c = model.shape
    if not model.metric.size:
        return zeros + (model.offset + a * model.coefficients.sum())
    points = _signals(model.scaling, columns, zeros) @ model.metric
    lengths = (points * points).row_sums().as_column()

    def gains(doubled: Tensor, fitted_lengths: Tensor, coefficients: Tensor) -> Tensor:
        r = (fitted_lengths + lengths - points @ doubled).at_least(0).at_most(1e4).op("Sqrt")
        # The coefficients can be huge, and cancel only with the very exponential that they were fitted to.
        return (decay(r) * (a + r * (b + r * c)) * coefficients).row_sums()

    spare = -len(model.points) % _POINTS_AT_ONCE
    fitted = np.pad(model.points, ((0, spare), (0, 0))).reshape(-1, _POINTS_AT_ONCE, model.points.shape[1])
    coefficients = np.pad(model.coefficients, (0, spare)).reshape(fitted.shape[:2])
    arrays = 2 * fitted.transpose(0, 2, 1), np.square(fitted).sum(axis=2), coefficients
    return zeros.graph.sum_over(zeros + model.offset, gains, *arrays)


def network(model: NetworkModel, columns: list[Tensor], zeros: Tensor) -> Tensor:
    """In single precision, as it was fitted, but only once the signals are centred and scaled."""
    signals, total = _signals(model.scaling, columns, zeros).cast(SINGLE), zeros + model.offsets.sum()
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
    matrix = zeros.graph.stack([column.cast() for column in columns] or [zeros])
    values = matrix.op("Gather", scaling.columns, axis=1)
    far = ((values - scaling.centres) * scaling.scales).at_least(-1e100).at_most(1e100)
    share = far / BOUND
    is_level = zeros.graph.tensor(scaling.levels[scaling.columns] > 0)
    return is_level.choose(values.equals(scaling.centres).cast(), far / (1 + share * share).op("Sqrt"))
