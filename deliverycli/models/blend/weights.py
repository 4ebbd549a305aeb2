"""Fitting a blend: its parts are tried on rows that they have not seen, weighed by that, and fitted again.

All of it happens inside the blend's own training rows, so the rows that score the blend chose nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import ceil
from typing import NamedTuple

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.data.folds import Purging, make_folds
from deliverycli.data.rows import Rows
from deliverycli.errors import DataError
from deliverycli.evaluation.metrics import Loss, pinball
from deliverycli.models.blend.predictor import Blended, limits_for
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.fit import FAMILY_WORK, TrainingSet, fit_together
from deliverycli.models.kinds import Predictor
from deliverycli.progress import Advance
from deliverycli.protocol.candidates import Candidate
from deliverycli.protocol.metrics import METRICS
from deliverycli.protocol.schema import Protocol

FOLDS = 5
AMPLE_ROWS = 20_000
"""Held-out rows past which more would not change the weights."""
LARGE_ROWS, SCREENING_ROWS = FOLDS * AMPLE_ROWS, 30_000
"""A large table has one fold, and the parts are first tried on a sample of it."""
LITTLE = 0.05
"""A share of the rows that is not worth fitting again for."""

FEWEST_TO_DROP, PLAINLY = 50, 2.0
"""A part is dropped if it has no weight and, on at least so many rows, is so many standard errors behind."""
SHUFFLES, PIECES, PICKS = 4, 5, 16
"""Weights count the picks of a greedy search on each piece of the held-out units, shuffle after shuffle.
Small pieces spread the weight over parts that are nearly as good, which holds better on new rows."""
LEAST_SHARE = 0.04
"""A part with less is not worth its time."""


class Trials(NamedTuple):
    """How much work goes into the weights."""

    rows: int  # no further fold is begun once so many are held out
    folds: int  # at most
    repeated_below: int  # a table with fewer rows is cut into folds again, if `folds` allows
    seed: int = 0
    narrowed: Callable[[TrainingSet, list[Candidate]], list[Candidate]] = lambda _, parts: parts
    """Chooses the parts' features. It sees only the fitted rows, or its choice would flatter them."""


class Entrant(NamedTuple):
    """A part as it is tried, and as it is then fitted, which may be with more care."""

    tried: Candidate
    final: Candidate


class _Fold(NamedTuple):
    fitted: Ints
    held: Ints


def fit_blend(
    training: TrainingSet, entrants: Sequence[Entrant], trials: Trials, advance: Advance
) -> Blended:
    protocol, rows = training.protocol, training.rows
    evidence = _Evidence(protocol, rows, list(entrants))
    folds = list(_folds(rows, protocol, trials))
    share = FAMILY_WORK // (len(folds) + 2)
    for fold in folds:
        if len(rows) > LARGE_ROWS:
            evidence.forget()  # A sample favours the parts that could not use more rows.
        tried = [entrant.tried for entrant in evidence.entrants]
        own = TrainingSet(protocol, rows.take(fold.fitted), training.workers)
        fitted = fit_together(own, trials.narrowed(own, tried))
        parts = dict(zip((entrant.final.name for entrant in evidence.entrants), fitted, strict=True))
        evidence.add(fold.held, fitted)
        evidence.drop_unsuited()
        advance(share)
    weights = evidence.weights()
    order = [place for place in np.argsort(-weights, kind="stable") if weights[place]]
    chosen = [evidence.entrants[place].final for place in order]
    if folds and not protocol.time and len(folds[-1].fitted) >= (1 - LITTLE) * len(rows):
        fitted = [parts[candidate.name] for candidate in chosen]
    else:
        fitted = fit_together(training, trials.narrowed(training, chosen))
    advance(FAMILY_WORK - share * len(folds))
    return Blended(fitted, weights[order], evidence.limits)


def _folds(rows: Rows, protocol: Protocol, trials: Trials) -> Iterator[_Fold]:
    """Whole units, or the latest stretch first. There are none if the rows cannot be parted."""
    generator = np.random.default_rng([trials.seed, 1])  # The stream of `make_folds` would undo its shuffle.
    if len(rows) > LARGE_ROWS:
        for fitted, held in _parted(rows, protocol, len(rows) // AMPLE_ROWS, generator, 1):
            yield _Fold(np.sort(generator.choice(fitted, min(SCREENING_ROWS, len(fitted)), False)), held)
            yield _Fold(fitted, held)
        return
    wanted = min(ceil(FOLDS * trials.rows / len(rows)), trials.folds)
    if protocol.time or len(rows) >= trials.repeated_below:
        wanted = min(wanted, FOLDS)
    for done in range(0, wanted, FOLDS):
        yield from _parted(rows, protocol, FOLDS, generator, wanted - done)


def _parted(
    rows: Rows, protocol: Protocol, count: int, generator: np.random.Generator, most: int
) -> list[_Fold]:
    """The last `most` of `count` folds, or of as many as there are units for."""
    order, time = generator.permutation(len(rows)), protocol.time
    shuffled = Rows(rows.frame[[time] if time else []], rows.units).take(order)
    for fewer in range(count, 0 if time else 1, -1):
        with suppress(DataError):
            folds = make_folds(shuffled, time, fewer, Purging.of(protocol))[::-1][:most]
            return [_Fold(np.sort(order[fitted]), np.sort(order[held])) for fitted, held in folds]
    return []


class _Evidence:
    """What the entrants that are still in have predicted for held-out rows."""

    def __init__(self, protocol: Protocol, rows: Rows, entrants: list[Entrant]) -> None:
        self._protocol, self._rows, self.entrants = protocol, rows, entrants
        self._observed = rows.frame[protocol.target].to_numpy(np.float64)
        self._loss = Loss.of(protocol, rows.frame).normalised()
        self.limits = _limits(self._observed, protocol.floor(self._observed.min()))
        self.forget()

    def forget(self) -> None:
        self._held, self._predicted = np.empty(0, np.int64), np.empty((len(self.entrants), 0))

    def add(self, held: Ints, parts: list[Predictor]) -> None:
        rows = EncodedFrame(self._rows.frame.iloc[held])
        predicted = [np.clip(part.predict_encoded(rows, 1), *limits_for(part, self.limits)) for part in parts]
        self._held, self._predicted = np.append(self._held, held), np.hstack([self._predicted, predicted])

    def drop_unsuited(self) -> None:
        units = np.unique(self._rows.units[self._held], return_inverse=True)[1]
        if len(self._held) < FEWEST_TO_DROP:
            return
        losses = self._losses(self._held)(self._predicted * self._factors()[:, None])
        by_unit = np.array([np.bincount(units, own) for own in losses])
        behind = by_unit - by_unit[np.argmin(by_unit.sum(axis=1))]
        is_behind = behind.mean(axis=1) > PLAINLY * behind.std(axis=1) / np.sqrt(behind.shape[1])
        kept = np.flatnonzero(~is_behind | (self.weights() > 0))
        self.entrants, self._predicted = [self.entrants[place] for place in kept], self._predicted[kept]

    def weights(self) -> Floats:
        """One for each entrant. As counts of picks, they ignore the last digits of the predictions."""
        if not len(self._held):
            return np.full(len(self.entrants), 1 / len(self.entrants))
        generator, picks, factors = np.random.default_rng(0), np.zeros(len(self.entrants)), self._factors()
        units = np.unique(self._rows.units[self._held], return_inverse=True)[1]
        for _ in range(SHUFFLES):
            pieces = generator.permutation(units.max() + 1)[units] % PIECES
            for piece in np.unique(pieces):
                own = pieces == piece
                picks += _picks(self._predicted[:, own] * factors[:, None], self._losses(self._held[own]))
        picks[picks < min(LEAST_SHARE * picks.sum(), picks.max())] = 0
        return factors * picks / picks.sum()

    def _factors(self) -> Floats:
        """A fit to the logarithm runs below the mean, and any fit above what a relative error asks for."""
        factors, loss = np.ones(len(self.entrants)), self._loss.take(self._held)
        observed = self._observed[self._held]
        wanted = None if loss.quantile else METRICS[self._protocol.selection.metric].loss
        for place, (entrant, predicted) in enumerate(zip(self.entrants, self._predicted, strict=True)):
            if wanted == "squared" and entrant.tried.transform:
                factors[place] = min(max(loss.mean(observed) / loss.mean(predicted), 1), 2)
            elif wanted == "relative" and (alike := np.sign(observed) * np.sign(predicted) > 0).any():
                ratios = predicted[alike] / observed[alike]
                factors[place] = Loss(weights=loss.take(alike).weighted(ratios)).median(1 / ratios)
        return factors

    def _losses(self, held: Ints) -> Callable[[Floats], Floats]:
        """What turns predictions of these rows into each row's weighted loss, in a unit of its own."""
        observed, loss = self._observed[held], self._loss.take(held)
        wanted = METRICS[self._protocol.selection.metric].loss
        size = float(self.limits[1] / 2 - self.limits[0] / 2) or 1.0
        weights = 1.0 if loss.weights is None else loss.weights
        if loss.quantile:
            quantile = loss.quantile
            return lambda predicted: weights * pinball((predicted - observed) / size, quantile)
        if wanted == "logarithmic" and self.limits[0] >= 0:
            return lambda predicted: weights * np.square(np.log1p(predicted) - np.log1p(observed))
        if wanted == "relative" and observed.all():
            return lambda predicted: weights * np.abs(predicted / observed - 1)
        if wanted == "squared":
            return lambda predicted: weights * np.square((predicted - observed) / size)
        return lambda predicted: weights * np.abs((predicted - observed) / size)


def _picks(predicted: Floats, losses: Callable[[Floats], Floats]) -> Floats:
    """How often each row of `predicted` is the best one to add to a growing mean."""
    picks, total = np.zeros(len(predicted)), np.zeros(predicted.shape[1])
    for count in range(1, PICKS + 1):
        totals = losses((total + predicted) / count).sum(axis=1)
        best = np.argmax(totals <= totals.min() * (1 + 1e-9) + 1e-14)  # Ties go to the first.
        total += predicted[best]
        picks[best] += 1
    return picks


def _limits(observed: Floats, floor: float | None) -> Floats:
    """The targets' range, and as much again on each side, so that no part runs away."""
    low, high = float(observed.min()), float(observed.max())
    lowest, highest = low - (high - low), high + (high - low)
    return np.nan_to_num([lowest if floor is None else max(lowest, floor), highest])
