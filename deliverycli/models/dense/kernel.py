"""The kernel model: a Gaussian process, which predicts from how near a row lies to each fitted row.

A row's *point* is its signals times `metric`. At a distance r from a fitted row's point, it gains that row's
coefficient times `exp(-r) * (a + b r + c r²)`, a mixture of the three Matérn kernels. Stored, beside the
scaling, with matrices row after row:

`metric`        (signals, dimensions)
`points`        (fitted rows, dimensions)
`coefficients`  one for each fitted row, in the target's unit
`shape`         a, b and c
`offset`        what the gains are added to
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.evaluation.loss import Loss
from deliverycli.kernels.compiling import kernel, part
from deliverycli.models.dense.algebra import Cholesky, product
from deliverycli.models.dense.scaling import GRID, Scaling, learn_scaling, on_grid, standardised
from deliverycli.models.link import exp_minus as exp_minus
from deliverycli.protocol.candidates import Kernel
from deliverycli.store.arrays import require, stored
from deliverycli.threads import in_threads, spans

BATCH = 320
"""Rows in one step of learning the metric."""
RATE = 0.2  # Adam's, for the logarithms of the columns' scales
MIXING_RATE = 0.1
VARIANCE_RATE = 0.45
"""Variances have further to go: on a table without noise, that of the noise falls a millionfold."""
PRIOR = 0.4
"""The precision of the Gaussian prior that holds the columns' log scales together."""
MIXING_PRIOR = 20.0
"""The same, for each signal, of the prior that holds the mixing of signals at none."""
MOST_MIXED = 64
"""More signals than this are only scaled: their mixing would have too many terms to learn."""
LEAST_NOISE = 1e-9
"""As a share of the kernel's variance. It keeps the factorisation clear of rounding."""
BLOCK_ROWS = 128  # predicted at a time

_MATERN = np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1 / 3]])
"""The shapes of the kernels of smoothness 1/2, 3/2 and 5/2."""


@dataclass(frozen=True)
class KernelModel:
    scaling: Scaling
    metric: Floats
    points: Floats
    coefficients: Floats
    shape: Floats
    offset: float

    def predict(self, matrix: Floats, jobs: int) -> Floats:
        """The posterior mean at each row of `matrix`."""
        lengths = _squared_lengths(self.points)

        def block(rows: range) -> Floats:
            points = product(self.scaling.apply(matrix[rows.start : rows.stop]), self.metric)
            near = product(self.points, points.T)
            _fill_matern(near, lengths, _squared_lengths(points), self.shape)
            total = np.full(len(rows), self.offset)
            _add_rows(near, self.coefficients, total)
            return total

        return np.concatenate(in_threads(block, spans(len(matrix), BLOCK_ROWS), jobs))

    def to_arrays(self) -> Arrays:
        return self.scaling.to_arrays() | {
            "metric": self.metric.ravel(),
            "points": self.points.ravel(),
            "coefficients": self.coefficients,
            "shape": self.shape,
            "offset": np.array([self.offset]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints) -> Self:
        scaling = Scaling.from_arrays(arrays, levels)
        coefficients = stored(arrays, "coefficients", np.float64)
        require(len(coefficients) > 0, "coefficients")
        points = stored(arrays, "points", np.float64).reshape(len(coefficients), -1)
        metric = stored(arrays, "metric", np.float64).reshape(len(scaling), points.shape[1])
        shape, offset = stored(arrays, "shape", np.float64, 3), stored(arrays, "offset", np.float64, 1)
        return cls(scaling, metric, points, coefficients, shape, float(offset[0]))


def fit_kernel(matrix: Floats, levels: Ints, target: Floats, loss: Loss, settings: Kernel) -> KernelModel:
    """Fit a Gaussian process to at most `settings.rows` rows, by maximum marginal likelihood."""
    generator = np.random.default_rng(settings.seed)
    rows = generator.permutation(len(target))[: settings.rows]
    matrix, loss = matrix[rows], loss.take(rows).normalised()
    weights = np.ones(len(rows)) if loss.weights is None else np.maximum(on_grid(loss.weights), GRID)
    target, mean, deviation = standardised(target[rows])
    scaling = learn_scaling(matrix, levels, target)
    signals = on_grid(scaling.apply(matrix))
    process = _GaussianProcess(scaling, len(rows))
    # A heavy row counts for more, but is no less noisy. Taken as such, its noise would be learned as detail.
    sureness = np.minimum(weights / np.median(weights), 1)
    for step in range(settings.steps):
        batch = _draw_batch(generator, signals * process.scales, step)
        process.learn(signals[batch], target[batch], sureness[batch], 1 - step / settings.steps)
    metric = process.metric()
    points = product(signals, metric)
    coefficients = Cholesky(process.covariance(points, weights), target, inverts=False).solution()
    return KernelModel(scaling, metric, points, coefficients * deviation, process.shape, mean)


def _draw_batch(generator: np.random.Generator, points: Floats, step: int) -> Ints:
    """The rows of one step: by turns a random sample, for the broad shape, and neighbours, for the detail."""
    if len(points) <= BATCH or step % 2 == 0:
        return generator.permutation(len(points))[:BATCH]
    distances = _squared_lengths(points - points[generator.integers(len(points))])
    return np.argsort(distances, kind="stable")[:BATCH]


class _GaussianProcess:
    """The hyperparameters: a scale for each column (ARD), a mixing of signals, and four variances."""

    def __init__(self, scaling: Scaling, rows: int) -> None:
        distinct, self._column = np.unique(scaling.columns, return_inverse=True)
        self._rows, self._first = rows, 1 / np.sqrt(max(len(distinct), 1))
        # Logarithms: of each column's scale, of the three kernels' variances, and of the noise's.
        self._logs = np.concatenate([np.zeros(len(distinct)), [-3.0, -1.0, 0.0, -2.5]])
        self._rates = np.repeat([RATE, VARIANCE_RATE], [len(distinct), 4])
        mixed = len(scaling) if len(scaling) <= MOST_MIXED else 0
        self._mixing = np.zeros((mixed, mixed))
        self._optimisers = _Adam(), _Adam()
        self._update()

    def _update(self) -> None:
        values = exp_minus(-self._logs)
        self.scales, self._variances = self._first * values[self._column], values[-4:-1]
        self._noise = values[-1]
        self.shape = (self._variances[:, None] * _MATERN).sum(axis=0)

    def metric(self) -> Floats:
        """The matrix that turns signals into points."""
        if not self._mixing.size:
            return np.diag(self.scales)
        return self.scales[:, None] * (np.eye(len(self.scales)) + self._mixing)

    def covariance(self, points: Floats, weights: Floats) -> Floats:
        """The kernel matrix of `points`, with the noise over each row's weight on its diagonal."""
        near, lengths = product(points, points.T), _squared_lengths(points)
        _fill_matern(near, lengths, lengths, self.shape)
        np.fill_diagonal(near, self.shape[0] * (1 + LEAST_NOISE) + self._noise / weights)
        return near

    def gradients(self, signals: Floats, target: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The gradients of the log marginal likelihood, by the logarithms and by the mixing."""
        scaled, is_mixed = signals * self.scales, self._mixing.size > 0
        points = product(signals, self.metric()) if is_mixed else scaled
        solved = Cholesky(self.covariance(points, weights), target, inverts=True)
        coefficients, inverse = solved.solution(), solved.inverse()
        by_noise = self._noise * np.sum((np.square(coefficients) - inverse.diagonal()) / weights) / 2
        pulls, sums = product(points, points.T), np.zeros((4, len(points)))
        _fill_distance_gradients(pulls, _squared_lengths(points), self.shape, coefficients, inverse, sums)
        by_point = sums[3][:, None] * points - product(pulls, points)
        by_scaled = by_point + product(by_point, self._mixing.T) if is_mixed else by_point
        by_column = np.bincount(self._column, (by_scaled * scaled).sum(axis=0), len(self._logs) - 4)
        by_variance = self._variances * (_MATERN * sums[:3].sum(axis=1)).sum(axis=1) / 2
        by_mixing = product(scaled.T, by_point) if is_mixed else np.zeros((0, 0))
        return np.concatenate([by_column, by_variance, [by_noise]]), by_mixing

    def learn(self, signals: Floats, target: Floats, weights: Floats, remaining: float) -> None:
        """Take one Adam step up the log posterior. It slows as the share `remaining` nears 0."""
        by_logs, by_mixing = self.gradients(signals, target, weights)
        share, scales = len(target) / self._rows, self._logs[:-4]
        by_logs[:-4] -= share * PRIOR * (scales - scales.sum() / max(len(scales), 1))
        by_mixing -= share * MIXING_PRIOR * len(self._mixing) * self._mixing
        pace = min(1.0, 2 * remaining)
        self._logs = np.clip(self._logs + self._rates * pace * self._optimisers[0].step(by_logs), -16, 8)
        self._mixing += MIXING_RATE * self._first * pace * self._optimisers[1].step(by_mixing)
        self._update()


class _Adam:
    def __init__(self) -> None:
        self._mean, self._square, self._fading = np.zeros(1), np.zeros(1), np.ones(2)

    def step(self, gradient: Floats) -> Floats:
        """The bias-corrected Adam direction for this gradient, which the caller scales by a rate."""
        self._mean = 0.7 * self._mean + 0.3 * gradient
        self._square = 0.9 * self._square + 0.1 * np.square(gradient)
        self._fading = self._fading * [0.7, 0.9]
        first, second = 1 - self._fading
        return self._mean / first / (np.sqrt(self._square / second) + 1e-3)


def _squared_lengths(points: Floats) -> Floats:
    """Each point's squared length, summed as `product` sums, so that it lies exactly 0 from itself."""
    lengths = np.zeros(len(points))
    _add_rows(np.square(points.T, order="C"), np.ones(points.shape[1]), lengths)
    return lengths


_compiled_exp_minus = part(exp_minus)


@part
def _distance(first: float, second: float, inner_product: float) -> float:
    """The distance between two points, at most 100, from their squared lengths and inner product."""
    return np.sqrt(min(max(first + second - 2 * inner_product, 0.0), 1e4))


@kernel
def _fill_matern(products: Floats, down: Floats, across: Floats, shape: Floats) -> None:
    """Turn the inner `products` of points, whose squared lengths are given, into the kernel's values."""
    a, b, c = shape[0], shape[1], shape[2]
    for row in range(len(down)):
        values, length = products[row], down[row]
        for column in range(len(across)):
            r = _distance(length, across[column], values[column])
            values[column] = _compiled_exp_minus(r) * (a + r * (b + r * c))


@kernel
def _fill_distance_gradients(
    products: Floats, lengths: Floats, shape: Floats, coefficients: Floats, inverse: Floats, sums: Floats
) -> None:
    """Turns inner `products` into the likelihood's slope by each pair's distance, over that distance.

    By column, `sums` gets twice its slopes by a, b and c, and then the sum of the results. Spoils `inverse`.
    """
    a, b, c = shape[0], shape[1], shape[2]
    by_a, by_b, by_c, total = sums[0], sums[1], sums[2], sums[3]
    for row in range(len(lengths)):
        values, length, own, inverted = products[row], lengths[row], coefficients[row], inverse[row]
        for column in range(len(lengths)):
            values[column] = _distance(length, lengths[column], values[column])
        for column in range(len(lengths)):
            falloff = _compiled_exp_minus(values[column])
            inverted[column] = (own * coefficients[column] - inverted[column]) * falloff
        for column in range(len(lengths)):
            r, slope = values[column], inverted[column]
            by_a[column] += slope
            by_b[column] += slope * r
            by_c[column] += slope * r * r
            values[column] = slope * ((b - a) / max(r, 1e-6) + 2 * c - b - c * r)
            total[column] += values[column]


@kernel
def _add_rows(matrix: Floats, factors: Floats, total: Floats) -> None:
    """Add `factors @ matrix` to `total`, row after row."""
    for row in range(len(factors)):
        values, factor = matrix[row], factors[row]
        for column in range(len(total)):
            total[column] += factor * values[column]
