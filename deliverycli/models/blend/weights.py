"""Fitting a blend by ensemble selection on out-of-fold predictions.

The parts are fitted fold by fold, and those that fall clearly behind are dropped on the way. Greedy forward
selection with replacement gives the weights, and the parts that have any are fitted again on all the rows.
The folds lie inside the blend's own training rows, so the rows that score the blend chose nothing.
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
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import row_errors
from deliverycli.models.blend.predictor import Blended, FittedPart, predict_clipped
from deliverycli.models.calibration import AMPLE_ROWS, FOLDS
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.training import FAMILY_WORK, TrainingSet
from deliverycli.progress import Advance
from deliverycli.protocol.candidates import Candidate, Formula
from deliverycli.protocol.metrics import METRICS
from deliverycli.protocol.schema import Protocol

LARGE_ROWS = FOLDS * AMPLE_ROWS  # a table with more has one fold
_SAMPLED_ROWS = 30_000  # of a large table, on which the parts are tried first
_NEARLY_ALL = 0.95  # of the rows; parts that were fitted on so many are not fitted again
_FEWEST_TO_DROP = 50  # held-out rows, below which a standard error is too unsure to drop a part by
_CLEARLY_BEHIND = 2.0  # standard errors
_PICKS = 32  # steps of the selection
_SPREADING = 2.0
"""Over the root of the held-out units, the penalty on squared weights. It spreads them over parts that are
as good to within chance, which holds better on new rows."""
_LEAST_SHARE = 0.04  # a part with less is not worth its time
_WORST_LOSS = 1e100  # stands for one that is undefined

_SQUARED = ("squared", "logarithmic")  # losses that change by twice the share by which errors do

FitParts = Callable[[TrainingSet, Sequence[Candidate]], Sequence[FittedPart]]


class Budget(NamedTuple):
    """How much work goes into the weights."""

    rows: int  # no further fold is begun once so many are held out
    folds: int  # at most
    repeated_below: int  # a table with fewer rows is cut into folds again, if `folds` allows
    seed: int = 0
    screen: Callable[[TrainingSet, list[Candidate]], list[Candidate]] = lambda _, parts: parts
    """Chooses the parts' features. It sees only the fitted rows, or its choice would flatter them."""


class Entrant(NamedTuple):
    """A part as it is tried, and as it is then fitted, which may be with more care."""

    tried: Candidate
    final: Candidate


class _Fold(NamedTuple):
    fitted: Ints
    held: Ints


def blend_metric(protocol: Protocol) -> str:
    """The mean loss that the weights reduce: the study's metric, or the nearest that suits the objective."""
    name = protocol.selection.metric
    metric = METRICS[name]
    if protocol.aims_at_mean and not metric.power:
        return "rmse"
    return name if metric.is_mean_loss else "rmse" if metric.loss == "squared" else "mae"


def fit_blend(
    training: TrainingSet, entrants: Sequence[Entrant], budget: Budget, fit_parts: FitParts, advance: Advance
) -> Blended:
    """Find the entrants' blend weights, and return the blend of those that have any, largest first."""
    protocol, rows = training.protocol, training.rows
    out_of_fold = _OutOfFold(training, list(entrants))
    folds = list(_folds(rows, protocol, budget))
    share = FAMILY_WORK // (len(folds) + 2)
    for fold in folds:
        if len(rows) > LARGE_ROWS:
            out_of_fold.forget()  # A sample favours the parts that could not use more rows.
        tried = [entrant.tried for entrant in out_of_fold.entrants]
        own = TrainingSet(protocol, rows.take(fold.fitted), training.workers)
        fitted = fit_parts(own, budget.screen(own, tried))
        parts = dict(zip((entrant.final.name for entrant in out_of_fold.entrants), fitted, strict=True))
        out_of_fold.add(fold.held, fitted)
        out_of_fold.drop_losers()
        advance(share)
    weights = out_of_fold.weights()
    order = [place for place in np.argsort(-weights, kind="stable") if weights[place]]
    chosen = [out_of_fold.entrants[place].final for place in order]
    if folds and not protocol.time and len(folds[-1].fitted) >= _NEARLY_ALL * len(rows):
        fitted = [parts[candidate.name] for candidate in chosen]
    else:
        fitted = fit_parts(training, budget.screen(training, chosen))
    advance(FAMILY_WORK - share * len(folds))
    return Blended(fitted, weights[order], _limits(training, chosen))


def _folds(rows: Rows, protocol: Protocol, budget: Budget) -> Iterator[_Fold]:
    """The folds that the budget allows: of whole units, or in time with the latest period first.

    A large table gives one fold twice, first with a sample of its fitted rows. There are none if the rows
    cannot be parted.
    """
    generator = np.random.default_rng([budget.seed, 1])  # The stream of `make_folds` would undo its shuffle.
    if len(rows) > LARGE_ROWS:
        for fitted, held in _shuffled_folds(rows, protocol, len(rows) // AMPLE_ROWS, generator, 1):
            yield _Fold(np.sort(generator.choice(fitted, min(_SAMPLED_ROWS, len(fitted)), False)), held)
            yield _Fold(fitted, held)
        return
    wanted = min(ceil(FOLDS * budget.rows / len(rows)), budget.folds)
    if protocol.time or len(rows) >= budget.repeated_below:
        wanted = min(wanted, FOLDS)
    for done in range(0, wanted, FOLDS):
        yield from _shuffled_folds(rows, protocol, FOLDS, generator, wanted - done)


def _shuffled_folds(
    rows: Rows, protocol: Protocol, count: int, generator: np.random.Generator, most: int
) -> list[_Fold]:
    """The last `most` of `count` folds, or of as many as there are units for."""
    order, time, purging = generator.permutation(len(rows)), protocol.time, Purging.of(protocol)
    times = [name for name in (time, purging.known_at, purging.origin) if name]
    shuffled = Rows(rows.frame[times], rows.units).take(order)
    for fewer in range(count, 0 if time else 1, -1):
        with suppress(DataError):
            folds = make_folds(shuffled, time, fewer, purging)[::-1][:most]
            return [_Fold(np.sort(order[fitted]), np.sort(order[held])) for fitted, held in folds]
    return []


class _OutOfFold:
    """The remaining entrants' out-of-fold predictions, of shape (entrants, held-out rows)."""

    def __init__(self, training: TrainingSet, entrants: list[Entrant]) -> None:
        protocol, frame = training.protocol, training.rows.frame
        self._training, self._rows, self.entrants = training, training.rows, entrants
        self._observed = frame[protocol.target].to_numpy(np.float64)
        self._loss, self._metric = Loss.of(protocol, frame).normalised(), blend_metric(protocol)
        if not np.isfinite(row_errors(self._metric, self._observed, np.ones(len(frame)), self._loss)).all():
            self._metric = "mae"  # As when a relative error meets a target of 0.
        self.forget()

    def forget(self) -> None:
        self._held, self._predicted = np.empty(0, np.int64), np.empty((len(self.entrants), 0))

    def add(self, held: Ints, parts: Sequence[FittedPart]) -> None:
        rows = EncodedFrame(self._rows.frame.iloc[held])
        predicted = [predict_clipped(p, rows, _limits(self._training, [p.candidate]), 1) for p in parts]
        self._held, self._predicted = np.append(self._held, held), np.hstack([self._predicted, predicted])

    def drop_losers(self) -> None:
        """Drop each entrant that has no weight and trails the best by two paired standard errors."""
        units = np.unique(self._rows.units[self._held], return_inverse=True)[1]
        if len(self._held) < _FEWEST_TO_DROP:
            return
        losses = self._loss_function()(self._predicted * self._bias_corrections()[:, None])
        by_unit = np.array([np.bincount(units, own) for own in losses])
        behind = by_unit - by_unit[np.argmin(by_unit.sum(axis=1))]
        is_behind = behind.mean(axis=1) > _CLEARLY_BEHIND * behind.std(axis=1) / np.sqrt(behind.shape[1])
        kept = np.flatnonzero(~is_behind | (self.weights() > 0))
        self.entrants, self._predicted = [self.entrants[place] for place in kept], self._predicted[kept]

    def weights(self) -> Floats:
        """The blend weights: each entrant's share of the picks, times its bias correction.

        As counts, the picks ignore the predictions' last digits. Without held-out rows the weights are equal.
        """
        if not len(self._held):
            return np.full(len(self.entrants), 1 / len(self.entrants))
        factors = self._bias_corrections()
        units = self._loss.take(self._held).effective_count(self._rows.units[self._held])
        penalty = _SPREADING / np.sqrt(units) / (1 if METRICS[self._metric].loss in _SQUARED else 2)
        picks = _ensemble_selection(self._predicted * factors[:, None], self._loss_function(), penalty)
        picks[picks < min(_LEAST_SHARE * picks.sum(), picks.max())] = 0
        return factors * picks / picks.sum()

    def _bias_corrections(self) -> Floats:
        """A factor for each entrant's predictions that removes the bias which the metric would punish.

        Under a squared error, a fit to the logarithm is scaled up to the mean, unless the objective has seen
        to that. Under a relative error, every fit is scaled by the weighted median ratio.
        """
        factors, loss = np.ones(len(self.entrants)), self._loss.take(self._held)
        observed, protocol = self._observed[self._held], self._training.protocol
        wanted = None if protocol.aims_at_mean else METRICS[self._metric].loss
        for place, (entrant, predicted) in enumerate(zip(self.entrants, self._predicted, strict=True)):
            if wanted == "squared" and entrant.tried.transform:
                factors[place] = min(max(loss.mean(observed) / loss.mean(predicted), 1), 2)
            elif wanted == "relative" and (alike := np.sign(observed) * np.sign(predicted) > 0).any():
                ratios = predicted[alike] / observed[alike]
                factors[place] = Loss(weights=loss.take(alike).weighted(ratios)).median(1 / ratios)
        return factors

    def _loss_function(self) -> Callable[[Floats], Floats]:
        """A function from the entrants' predictions to each held-out row's weighted loss, to scale."""
        each, metric = np.tile(self._held, len(self.entrants)), METRICS[self._metric]
        observed, loss = self._observed[each], self._loss.take(each)
        size = float(np.ptp(self._observed / 2)) if metric.in_target_unit else 1.0
        power = 2 if self._metric in ("rmse", "rmsle") else 1  # One row's error is then a root.

        def losses(predicted: Floats) -> Floats:
            errors = row_errors(self._metric, observed, predicted.ravel(), loss) / (size or 1.0)
            return loss.weighted(np.fmin(errors, _WORST_LOSS) ** power).reshape(predicted.shape)

        return losses


def _ensemble_selection(predicted: Floats, losses: Callable[[Floats], Floats], penalty: float) -> Floats:
    """How often greedy forward selection with replacement picks each model for a growing mean.

    It reduces the loss times 1 + `penalty` * the sum of squared weights. `predicted` is (models, rows).
    """
    picks, total = np.zeros(len(predicted)), np.zeros(predicted.shape[1])
    for count in range(1, _PICKS + 1):
        squares = (np.square(picks).sum() + 2 * picks + 1) / count**2
        totals = losses((total + predicted) / count).sum(axis=1) * (1 + penalty * squares)
        best = np.argmax(totals <= totals.min() * (1 + 1e-9) + 1e-14)  # Ties go to the first.
        total += predicted[best]
        picks[best] += 1
    return picks


def _limits(training: TrainingSet, parts: list[Candidate]) -> Floats:
    """The range of the targets, or of their rates, widened by its own length on each side, above any floor.

    It is open for a formula that follows earlier targets, or that gives amounts where the rest give rates.
    """
    protocol, observed = training.protocol, training.observed
    low, high = float(observed.min()), float(observed.max())
    rules = [name for part in parts if isinstance(part, Formula) for name in protocol.inputs_of(part)]
    is_open = rules and (protocol.exposure or set(rules) & set(protocol.lagged_outcomes))
    margin, floor = np.inf if is_open else high - low, protocol.floor(low)
    return np.nan_to_num([low - margin if floor is None else max(low - margin, floor), high + margin])
