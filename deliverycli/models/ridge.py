"""Ridge regression: the mean squared error plus `penalty` times the squared slopes, with a free intercept.

Numbers are scaled by their training mean and standard deviation (divisor n). A category's levels are 0/1
columns that are not scaled, since scaling would let a rare level escape the penalty. As a GLM, the
mean deviance of the target over its mean takes the squared error's place.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.data.folds import Fold
from deliverycli.evaluation.loss import PLAIN, Loss, deviance
from deliverycli.models.encoding import one_hot_widths
from deliverycli.models.link import WIDEST_SCORE, relative
from deliverycli.store.arrays import stored
from deliverycli.threads import single_threaded

MAX_LEVEL_COLUMNS = 2000  # 0/1 columns in all; the fit's time grows as their cube

_EPSILON = np.finfo(np.float64).eps
_BLOCK_CELLS = 500_000  # scaled at once, which bounds the memory
_BLAS = threading.Lock()
_PINBALL_UNIT = 4
"""In mean absolute errors. The pinball loss of normal errors then bends about as their squares do."""
_MOST_STEPS = 300  # of ADMM
_SETTLED = 2e-4  # the mean change, in that unit, at which ADMM stops
_MOST_NEWTON_STEPS = 50
_MOST_HALVINGS = 30  # of a Newton step that does harm
_CONVERGED = 1e-9  # the share of its loss that a GLM's last step gains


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
        for values, start, levels, centre in zip(
            matrix.T, _starts(self.levels)[:-1], self.levels, self.centres, strict=True
        ):
            if levels:
                predicted += self.weights[start:][values.astype(np.intp)]
            else:
                predicted += (values - centre) * self.weights[start]
        return predicted

    def to_arrays(self) -> Arrays:
        return {"intercept": np.array([self.intercept]), "centres": self.centres, "weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints) -> Self:
        intercept = float(stored(arrays, "intercept", np.float64, 1)[0])
        centres = stored(arrays, "centres", np.float64, len(levels))
        return cls(levels, intercept, centres, stored(arrays, "weights", np.float64, _starts(levels)[-1]))


def fit_ridges(
    matrix: Floats,
    levels: Ints,
    target: Floats,
    penalties: Sequence[float],
    loss: Loss = PLAIN,
    folds: Sequence[Fold] = (),
    power: float | None = None,
) -> list[Linear]:
    """One model for each penalty, from one factorisation. Collinear columns share their effect evenly.

    A quantile's intercept is set so that it is met in the `folds`, or without any in the fitted rows. With
    the `power` of a Tweedie deviance, the models give the logarithm of the prediction.
    """
    # BLAS's threads change the last bits, and its thread count belongs to the whole process.
    with _BLAS, single_threaded():
        if power:
            design = _Design(matrix, levels, target, loss)
            return [design.glm(target, loss.normalised(), power, penalty) for penalty in penalties]
        models = _Design(matrix, levels, target, loss).fit(penalties)
        if not (loss.quantile and folds):
            return models
        shortfalls = []
        for fitted, held_out in folds:
            design = _Design(np.asfortranarray(matrix[fitted]), levels, target[fitted], loss.take(fitted))
            shortfalls.append(
                [target[held_out] - m.predict(matrix[held_out], 1) for m in design.fit(penalties)]
            )
    held = loss.take(np.concatenate([np.flatnonzero(held_out) for _, held_out in folds]))
    return [
        replace(model, intercept=model.intercept + held.quantile_of(shortfall, loss.quantile))
        for model, shortfall in zip(models, np.concatenate(shortfalls, axis=1), strict=True)
    ]


class _Factors(NamedTuple):
    """The principal components of the scaled columns."""

    variances: Floats  # along the principal `directions`
    directions: Floats  # of shape (columns, directions)
    means: Floats
    covariances: Floats  # with the target


class _Design:
    """The scaled columns of some rows, factorised."""

    def __init__(self, matrix: Floats, levels: Ints, target: Floats, loss: Loss) -> None:
        self.matrix, self.levels, self.target, self.loss = matrix, levels, target, loss.normalised()
        self.numbers, categories = np.flatnonzero(levels == 0), np.flatnonzero(levels)
        numbers, starts = self.numbers, _starts(levels)
        self.widths = widths = one_hot_widths(levels, MAX_LEVEL_COLUMNS)[categories]
        self.centres, self.scales = np.zeros(len(levels)), np.zeros(len(levels))
        for column in numbers:
            self.centres[column], self.scales[column] = _centre_and_scale(matrix[:, column], self.loss)
        # Levels past a category's width all get the code `width`, which has no column.
        self.codes = [
            np.minimum(matrix[:, c].astype(np.intp), w) for c, w in zip(categories, widths, strict=True)
        ]
        self.places = np.concatenate(
            [starts[numbers], *(starts[c] + np.arange(w) for c, w in zip(categories, widths, strict=True))]
        )
        self.rescale = np.concatenate([self.scales[numbers], np.ones(widths.sum())])

    def _factorise(self) -> None:
        factors = self._svd_factors() if len(self.places) > len(self.target) else self._eigen_factors()
        variances, directions, self.means, self.covariances = factors
        real = variances > 4 * _EPSILON * max(len(self.places), 25) * max(variances.max(initial=0), 1)
        self.variances, self.directions = variances[real], directions[:, real]

    def _eigen_factors(self) -> _Factors:
        """Factorise by an eigendecomposition of the covariance matrix."""
        products, means = self._moments()
        covariance, target = products - np.outer(means, means), len(self.numbers)
        inputs = np.delete(np.arange(len(means)), target)
        variances, directions = np.linalg.eigh(covariance[np.ix_(inputs, inputs)])
        return _Factors(variances, directions, means[inputs], covariance[inputs, target])

    def _svd_factors(self) -> _Factors:
        """Factorise by an SVD of the rows, whose cost is linear in the columns if the rows are fewer."""
        levels = [
            code == np.arange(width)[:, None] for code, width in zip(self.codes, self.widths, strict=True)
        ]
        columns = np.concatenate([self._scaled(slice(None)), *levels])
        shares = self.loss.weighted(np.ones(len(self.target))) / len(self.target)
        means = columns @ shares
        directions, sizes, _ = np.linalg.svd(
            (columns - means[:, None]) * np.sqrt(shares), full_matrices=False
        )
        covariances = self._covariances(self.target - self.loss.mean(self.target))
        return _Factors(sizes**2, directions, means, covariances)

    def _scaled(self, rows: slice) -> Floats:
        """The numbers, of shape (columns, rows)."""
        scaled = self.matrix.T[self.numbers, rows] - self.centres[self.numbers, None]
        scaled *= self.scales[self.numbers, None]
        return scaled

    def fit(self, penalties: Sequence[float]) -> list[Linear]:
        self._factorise()
        mean, quantile = self.loss.mean(self.target), self.loss.quantile
        models = [self._solve(mean, self.covariances, penalty) for penalty in penalties]
        if quantile is None:
            return models
        return [self._quantile_regression(*pair, quantile) for pair in zip(models, penalties, strict=True)]

    def glm(self, target: Floats, loss: Loss, power: float, penalty: float) -> Linear:
        """Minimise the penalised deviance by Newton's method, as iteratively reweighted least squares."""
        target, base = relative(target, loss)
        inverse = np.divide(1, self.rescale, out=np.zeros_like(self.rescale), where=self.rescale > 0)

        def tried(model: Linear) -> tuple[Floats, float]:
            scores = np.clip(model.predict(self.matrix, 1), -WIDEST_SCORE, WIDEST_SCORE)
            slopes = model.weights[self.places] * inverse
            return scores, loss.mean(deviance(target, np.exp(scores), power)) + penalty * np.sum(slopes**2)

        model = Linear(self.levels, 0.0, self.centres, np.zeros(_starts(self.levels)[-1]))
        scores, least = tried(model)
        for _ in range(_MOST_NEWTON_STEPS):
            up, down = target * np.exp((1 - power) * scores), np.exp((2 - power) * scores)
            curvatures = (power - 1) * up + (2 - power) * down
            self.target = scores + (up - down) / curvatures
            self.loss = Loss(weights=loss.weighted(curvatures)).normalised()
            (step,) = self.fit([penalty / loss.mean(curvatures)])
            for _ in range(_MOST_HALVINGS):
                if (found := tried(step))[1] <= least:
                    break
                intercept, weights = (
                    (step.intercept + model.intercept) / 2,
                    (step.weights + model.weights) / 2,
                )
                step = replace(step, intercept=intercept, weights=weights)
            else:
                break
            model, before, (scores, least) = step, least, found
            if before - least <= _CONVERGED * least:
                break
        return replace(model, intercept=model.intercept + base)

    def _solve(self, mean: float, covariances: Floats, penalty: float) -> Linear:
        """The ridge solution for a target with this mean and these covariances with the scaled columns."""
        slopes = self.directions @ (self.directions.T @ covariances / (self.variances + penalty))
        weights = np.zeros(_starts(self.levels)[-1])
        weights[self.places] = slopes * self.rescale
        return Linear(self.levels, float(mean - np.sum(slopes * self.means)), self.centres, weights)

    def _quantile_regression(self, model: Linear, penalty: float, quantile: float) -> Linear:
        """Minimise the penalised pinball loss by ADMM, starting from the least-squares `model`.

        Each step is a ridge fit to a new target, and needs no new factorisation.
        """
        predicted = model.predict(self.matrix, 1)
        # The pinball loss is multiplied by this, so that the penalty has the same unit as with squares.
        unit = _PINBALL_UNIT * self.loss.mean(np.abs(self.target - predicted))
        dual = np.zeros(len(predicted))
        for _ in range(_MOST_STEPS):
            earlier = dual
            dual = np.clip(self.target - predicted + dual, (quantile - 1) * unit, quantile * unit)
            aim = predicted + 2 * dual - earlier
            model = self._solve(mean := self.loss.mean(aim), self._covariances(aim - mean), penalty)
            before, predicted = predicted, model.predict(self.matrix, 1)
            if self.loss.mean(np.abs(predicted - before) + np.abs(dual - earlier)) <= _SETTLED * unit:
                break
        shift = self.loss.quantile_of(self.target - predicted, quantile)
        return replace(model, intercept=model.intercept + shift)

    def _covariances(self, centred: Floats) -> Floats:
        """The weighted covariance of each scaled column with a centred target."""
        weighted = self.loss.weighted(centred)
        of_numbers = [
            ((self.matrix[:, c] - self.centres[c]) * self.scales[c]) @ weighted for c in self.numbers
        ]
        of_levels = [
            np.bincount(c, weighted, w + 1)[:-1] for c, w in zip(self.codes, self.widths, strict=True)
        ]
        return np.concatenate([of_numbers, *of_levels]) / len(centred)

    def _moments(self) -> tuple[Floats, Floats]:
        """Mean products and means of: the scaled numbers, then the target, then each category's levels."""
        numbers, codes, widths, weights = self.numbers, self.codes, self.widths, self.loss.weights
        target = self.target - self.loss.mean(self.target)
        rows, dense = len(target), len(numbers) + 1
        ends = dense + np.concatenate([[0], np.cumsum(widths)])
        spans = [slice(start, start + width) for start, width in zip(ends, widths, strict=False)]
        products, sums = np.zeros((ends[-1], ends[-1])), np.zeros(ends[-1])
        step = max(_BLOCK_CELLS // dense, 2048)
        for start in range(0, rows, step):
            block = slice(start, start + step)
            scaled = np.vstack([self._scaled(block), target[block]])
            weighted = scaled if weights is None else scaled * weights[block]
            products[:dense, :dense] += weighted @ scaled.T
            sums[:dense] += weighted.sum(axis=1)
            for span, code, width in zip(spans, codes, widths, strict=True):
                products[:dense, span] += [
                    np.bincount(code[block], values, width + 1)[:-1] for values in weighted
                ]
        for span, code, width in zip(spans, codes, widths, strict=True):
            sums[span] = np.bincount(code, weights, width + 1)[:-1]
            products[span, span] = np.diag(sums[span])
        for first, second in combinations(range(len(codes)), 2):
            shape = (widths[first] + 1, widths[second] + 1)
            together = np.bincount(codes[first] * shape[1] + codes[second], weights, shape[0] * shape[1])
            products[spans[first], spans[second]] = together.reshape(shape)[:-1, :-1]
        return (np.triu(products) + np.triu(products, 1).T) / rows, sums / rows


def _starts(levels: Ints) -> Ints:
    """Where each model column's weights start, and then their end."""
    return np.concatenate([[0], np.cumsum(np.maximum(levels, 1))])


def _centre_and_scale(values: Floats, loss: Loss) -> tuple[float, float]:
    """The mean, and one over the standard deviation: 0 for a column that is constant to within rounding."""
    low, high = values.min(), values.max()
    size = max(abs(low), abs(high))
    if high - low <= 4 * _EPSILON * size:
        return low, 0.0
    # In units of the largest value, squares can neither overflow nor vanish.
    shrunk = values / size
    mean = loss.mean(shrunk)
    return mean * size, 1 / (np.sqrt(loss.mean((shrunk - mean) ** 2)) * size)
