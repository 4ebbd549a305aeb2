"""Ridge regression: the mean squared error plus `penalty` times the squared slopes, with a free intercept.

Numbers are scaled by their training mean and standard deviation (divisor n). A category's levels are 0/1
columns that are never built and not scaled, since scaling would let a rare level escape the penalty.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.models.encoding import one_hot_widths
from deliverycli.store.arrays import stored

MAX_LEVEL_COLUMNS = 2000

_EPSILON = np.finfo(np.float64).eps
_BLOCK_CELLS = 500_000
_BLAS = threading.Lock()


@dataclass(frozen=True)
class Linear:
    levels: Ints
    intercept: float
    centres: Floats
    """One for each model column."""
    weights: Floats
    """Column after column: a number's slope in its own unit, or the effect of each of a category's levels."""

    def predict(self, matrix: Floats, jobs: int) -> Floats:
        # Column by column, so that no library's threads or blocking can change the last bits.
        predicted = np.full(len(matrix), self.intercept)
        for column, weights in enumerate(np.split(self.weights, _starts(self.levels)[1:-1])):
            if self.levels[column]:
                predicted += weights[matrix[:, column].astype(np.intp)]
            else:
                predicted += (matrix[:, column] - self.centres[column]) * weights[0]
        return predicted

    def to_arrays(self) -> Arrays:
        return {"intercept": np.array([self.intercept]), "centres": self.centres, "weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints) -> Self:
        intercept = float(stored(arrays, "intercept", np.float64, 1)[0])
        centres = stored(arrays, "centres", np.float64, len(levels))
        return cls(levels, intercept, centres, stored(arrays, "weights", np.float64, _starts(levels)[-1]))


def fit_ridges(matrix: Floats, levels: Ints, target: Floats, penalties: Sequence[float]) -> list[Linear]:
    """One model for each penalty, from one factorisation. Collinear columns share their effect evenly."""
    numbers, categories = np.flatnonzero(levels == 0), np.flatnonzero(levels)
    widths = one_hot_widths(levels, MAX_LEVEL_COLUMNS)[categories]
    centres, scales = np.zeros(len(levels)), np.zeros(len(levels))
    for column in numbers:
        centres[column], scales[column] = _centre_and_scale(matrix[:, column])
    # Levels past a category's width all get the code `width`, which has no column.
    codes = [np.minimum(matrix[:, c].astype(np.intp), w) for c, w in zip(categories, widths, strict=True)]
    starts = _starts(levels)
    places = np.concatenate(
        [starts[numbers], *(starts[c] + np.arange(w) for c, w in zip(categories, widths, strict=True))]
    )
    rescale = np.concatenate([scales[numbers], np.ones(widths.sum())])

    # BLAS's threads change the last bits, and its thread count belongs to the whole process.
    with _BLAS, threadpool_limits(1, "blas"):
        products, means = _moments(matrix, numbers, centres, scales, target - target.mean(), codes, widths)
        covariance = products - np.outer(means, means)
        inputs = np.delete(np.arange(len(means)), len(numbers))
        variances, directions = np.linalg.eigh(covariance[np.ix_(inputs, inputs)])
        real = variances > 4 * _EPSILON * max(len(inputs), 25) * max(variances.max(initial=0), 1)
        variances, directions = variances[real], directions[:, real]
        projected = directions.T @ covariance[inputs, len(numbers)]
        solutions = [directions @ (projected / (variances + penalty)) for penalty in penalties]

    models = []
    for slopes in solutions:
        weights = np.zeros(starts[-1])
        weights[places] = slopes * rescale
        models.append(Linear(levels, float(target.mean() - np.sum(slopes * means[inputs])), centres, weights))
    return models


def _starts(levels: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(np.maximum(levels, 1))])


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    """The mean, and one over the standard deviation: 0 for a column that is constant to within rounding."""
    low, high = values.min(), values.max()
    size = max(abs(low), abs(high))
    if high - low <= 4 * _EPSILON * size:
        return low, 0.0
    # In units of the largest value, squares can neither overflow nor vanish.
    shrunk = values / size
    return shrunk.mean() * size, 1 / (shrunk.std() * size)


def _moments(
    matrix: Floats,
    numbers: Ints,
    centres: Floats,
    scales: Floats,
    target: Floats,
    codes: list[Ints],
    widths: Ints,
) -> tuple[Floats, Floats]:
    """Mean products and means of: the scaled numbers, then the target, then each category's levels."""
    rows, dense = len(target), len(numbers) + 1
    ends = dense + np.concatenate([[0], np.cumsum(widths)])
    spans = [slice(start, start + width) for start, width in zip(ends, widths, strict=False)]
    products, sums = np.zeros((ends[-1], ends[-1])), np.zeros(ends[-1])
    step = max(_BLOCK_CELLS // dense, 2048)
    for start in range(0, rows, step):
        block = slice(start, start + step)
        scaled = np.empty((dense, len(target[block])))
        np.subtract(matrix.T[numbers, block], centres[numbers, None], out=scaled[:-1])
        scaled[:-1] *= scales[numbers, None]
        scaled[-1] = target[block]
        products[:dense, :dense] += scaled @ scaled.T
        sums[:dense] += scaled.sum(axis=1)
        for span, code, width in zip(spans, codes, widths, strict=True):
            products[:dense, span] += [np.bincount(code[block], values, width + 1)[:-1] for values in scaled]
    for span, code, width in zip(spans, codes, widths, strict=True):
        sums[span] = np.bincount(code, minlength=width + 1)[:-1]
        products[span, span] = np.diag(sums[span])
    for first, second in combinations(range(len(codes)), 2):
        shape = (widths[first] + 1, widths[second] + 1)
        together = np.bincount(codes[first] * shape[1] + codes[second], minlength=shape[0] * shape[1])
        products[spans[first], spans[second]] = together.reshape(shape)[:-1, :-1]
    return (np.triu(products) + np.triu(products, 1).T) / rows, sums / rows
