"""Confidence intervals, by the paired percentile bootstrap over rows, groups or blocks of time.

`resample` draws the scores, `spreads` adds what the jackknife says of their tails, and `estimate` turns that
into an interval. `time_blocks` chooses the blocks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.confidence.tails import Tail, is_unsteady, jackknife_influence, tails
from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.evaluation.metrics import FORMULAS, Residuals, gain, score
from deliverycli.evaluation.records import Estimate, Resampling
from deliverycli.protocol.metrics import METRICS
from deliverycli.protocol.schema import Bootstrap
from deliverycli.stats import autocorrelation, centred_ranks, normal_cdf, student_quantile, wilson_interval

MAX_UNITS = 10_000  # more are dealt at random into this many bundles, which are resampled in their place
MAX_RANKED_ROWS = 1_000  # above it, the median and Spearman are not recomputed for each resample
_BATCH = 2_000  # resamples held at once
_DRAWS = 2**15  # drawn at once, to stay in the processor's cache
_FEWEST_BLOCKS = 10  # of time; fewer support no conclusion
_MOST_BLOCKS = 640  # six doublings; more would hardly narrow the interval
_ONE_SIDED_95 = 1.64  # standard errors, beyond which a correlation of neighbours counts
_HISTOGRAM_BINS = 30

DrawCounts = NDArray[np.uint16]  # (resamples, units): how often each unit was drawn


class Resampled(Residuals):
    """Residuals whose summaries have one value for each resample. `units` count from 0."""

    def __init__(
        self, observed: Floats, predicted: Floats, units: Ints, counts: DrawCounts, loss: Loss
    ) -> None:
        super().__init__(observed, predicted, loss.normalised())
        self.units = units
        self.counts = counts

    def mean(self, values: Floats) -> Floats:
        of_unit = np.bincount(self.units, self.loss.weighted(values)).astype(np.float64)
        return self._total(of_unit) / self._total_weights

    def largest(self, values: Floats) -> Floats:
        """Each resample's largest value."""
        of_unit = np.full(self.counts.shape[1], -np.inf)
        np.maximum.at(of_unit, self.units, values)
        # A resample misses all of the 64 largest units once in 10^27 times.
        top = np.argsort(-of_unit)[:64]
        return np.asarray(of_unit[top][np.argmax(self.counts[:, top] > 0, axis=1)])

    def median(self, values: Floats) -> Floats:
        """Each resample's median: exact for few rows, and otherwise by Woodruff's approximation."""
        if len(values) <= MAX_RANKED_ROWS:
            return self._each(lambda rows: self.loss.take(rows).median(values[rows]))
        # The more of a resample lies below the median, the lower its own.
        below = (values <= self.loss.median(values)).astype(np.float64)
        shares = np.clip(0.5 + self.loss.mean(below) - self.mean(below), 0, 1)
        if self.loss.weights is None:
            return np.asarray(np.quantile(values, shares))
        return np.asarray(np.quantile(values, shares, method="inverted_cdf", weights=self.loss.weights))

    def spearman(self) -> Floats:
        """Each resample's rank correlation: exact for few rows, and otherwise linearised."""
        observed, predicted = self.observed, self.predicted
        if len(observed) <= MAX_RANKED_ROWS:
            return self._each(
                lambda rows: Residuals(observed[rows], predicted[rows], self.loss.take(rows)).spearman()
            )
        spreads = self._rank_covariance(observed, observed) * self._rank_covariance(predicted, predicted)
        return np.clip(self._rank_covariance(observed, predicted) / np.sqrt(spreads), -1, 1)

    def _rank_covariance(self, first: Floats, second: Floats) -> Floats:
        """Each resample's covariance of ranks, to first order in how often each row was drawn."""
        weights, weighted = self.loss.weights, self.loss.weighted
        first_ranks, second_ranks = centred_ranks(first, weights), centred_ranks(second, weights)
        moved = centred_ranks(first, weighted(second_ranks)) + centred_ranks(second, weighted(first_ranks))
        return self.mean(first_ranks * second_ranks - (moved - self.loss.mean(moved)))

    def _each(self, summary: Callable[[Ints], float]) -> Floats:
        """A summary of each resample's row positions, computed one resample at a time."""
        rows = np.arange(len(self.units))
        return np.array([summary(np.repeat(rows, drawn[self.units])) for drawn in self.counts])

    def _total(self, of_unit: Floats) -> Floats:
        """Each resample's sum of a value that is given for each unit."""
        # Not a matrix product, whose last bits change with the number of BLAS threads.
        return np.asarray(np.einsum("ru,u->r", self.counts, of_unit))

    @cached_property
    def _total_weights(self) -> Floats:
        sizes = np.bincount(self.units, self.loss.weights).astype(np.float64)
        return np.full(len(self.counts), sizes.sum()) if np.ptp(sizes) == 0 else self._total(sizes)


def resample(
    name: str, observed: Floats, predictions: list[Floats], units: Ints, plan: Bootstrap, loss: Loss = PLAIN
) -> Floats:
    """The metric of each set of predictions on the same resamples, as (sets, resamples)."""
    generator = np.random.default_rng(plan.seed)
    units, distinct = pd.factorize(units)
    if len(distinct) > MAX_UNITS:
        units = (generator.permutation(len(distinct)) % MAX_UNITS)[units]
    with np.errstate(all="ignore"):
        batches = [
            [FORMULAS[name](Resampled(observed, predicted, units, counts, loss)) for predicted in predictions]
            for counts in _draw_counts(generator, min(len(distinct), MAX_UNITS), plan.resamples)
        ]
    return np.concatenate(batches, axis=1)


def _draw_counts(generator: np.random.Generator, units: int, resamples: int) -> Iterator[DrawCounts]:
    """Yields batches of resamples, each of `units` units drawn with replacement."""
    step = max(1, _DRAWS // units)
    for done in range(0, resamples, _BATCH):
        counts = np.empty((min(_BATCH, resamples - done), units), np.uint16)
        for start in range(0, len(counts), step):
            part = counts[start : start + step]
            picks = generator.integers(0, units, part.shape)
            picks += np.arange(len(part))[:, None] * units
            part[:] = np.bincount(picks.ravel(), minlength=part.size).reshape(part.shape)
        yield counts


def percentile_interval(scores: Floats, level: float, clusters: int | None) -> tuple[float, float]:
    """The middle `level` of the resampled scores.

    Given the number of `clusters` (groups or blocks), it is the expanded percentile interval, which is as
    wide as Student's where the scores are normal.
    """
    tail = (1 - level) / 2 if clusters is None else normal_cdf(-_expanded_t(level, clusters))
    low, high = np.quantile(scores, [tail, 1 - tail])
    return low, high


def _expanded_t(level: float, clusters: int) -> float:
    """Half of Student's interval, in standard deviations of the resampled scores."""
    # The root undoes the bootstrap's bias: it divides a variance by n, not n - 1.
    return student_quantile((1 + level) / 2, clusters - 1) * float(np.sqrt(clusters / (clusters - 1)))


@dataclass(frozen=True)
class Spread:
    """The bootstrap distribution of a score or an improvement, with its two tails."""

    resampled: Floats
    lower: Tail
    upper: Tail
    unsteady: bool
    limits: tuple[float, float] = (-np.inf, np.inf)
    effects: Floats | None = None  # each unit's jackknife influence, in order; None unless widened

    def standard_error(self, are_neighbours: bool) -> float:
        """The bootstrap's standard error, raised by the autocorrelation of units that are neighbours in time.

        Returns 0 without `effects`.
        """
        if self.effects is None or not (largest := np.abs(self.effects).max()):
            return 0.0
        correlation = autocorrelation(self.effects / largest - np.mean(self.effects / largest))
        spread = largest * np.std(self.resampled / largest)
        return float(spread * np.sqrt(1 + 2 * max(correlation, 0)) if are_neighbours else spread)


def spreads(
    name: str,
    observed: Floats,
    predictions: list[Floats],
    units: Ints,
    plan: Bootstrap,
    widen: bool = True,
    loss: Loss = PLAIN,
) -> list[Spread]:
    """The `Spread` of the first predictions' score, then of their improvement over each of the others.

    Without `widen`, every tail counts as light.
    """
    scores = resample(name, observed, predictions, units, plan, loss)
    # A long block hides one extreme row, and single rows hide an extreme group.
    groupings = [np.arange(len(units)), units] if widen else []
    effects = [jackknife_influence(name, observed, predictions, grouping, loss) for grouping in groupings]
    perfect, limits = (1, (-np.inf, 1.0)) if METRICS[name].better == "higher" else (0, (0.0, np.inf))
    with np.errstate(all="ignore"):
        unsteady = is_unsteady(name, observed, predictions[0], groupings, loss)
        own = [each[0] for each in effects]
        found = [Spread(scores[0], *tails(own), unsteady, limits, own[-1] if widen else None)]
        shortfall = abs(np.median(scores[0]) - perfect)
        for rival in range(1, len(predictions)):
            paired = [gain(name, each[0], each[rival]) for each in effects]
            lower, upper = tails(paired)
            gains, unsteady = gain(name, scores[0], scores[rival]), lower.is_unsteady(name, shortfall)
            found.append(Spread(gains, lower, upper, unsteady, effects=paired[-1] if widen else None))
    return found


def estimate(value: float | None, undefined: str | None, spread: Spread, how: Resampling) -> Estimate:
    """The value with its confidence interval, or with the reason why it has none."""
    resampled = spread.resampled
    if value is None:
        return Estimate(estimate=None, undefined=undefined)
    if how.units < 2:
        return Estimate(estimate=value, undefined=f"there is only one {how.by} to resample")
    if failed := np.count_nonzero(~np.isfinite(resampled)):
        reason = f"the metric is undefined in {failed:,} of the {len(resampled):,} resamples"
        return Estimate(estimate=value, undefined=reason)
    clusters = None if how.by == "row" else how.units
    low, _ = percentile_interval(resampled - spread.lower.allowance(len(resampled)), how.level, clusters)
    _, high = percentile_interval(resampled + spread.upper.allowance(len(resampled)), how.level, clusters)
    if clusters and (error := spread.standard_error(how.by == "time block")):
        # No resample goes beyond the worst cluster, which is too near where they are few.
        reach = _expanded_t(how.level, clusters) * error
        low, high = min(low, value - reach), max(high, value + reach)
    low, high = np.clip([low, high], *spread.limits)
    return Estimate(estimate=value, low=low, high=high, unsteady=spread.unsteady)


def histogram(resampled: Floats) -> tuple[tuple[float, ...], tuple[int, ...]]:
    """The edges and counts of equal bins that span the resampled values."""
    # Halved, so that the distance between the ends cannot overflow.
    edges = 2 * np.linspace(resampled.min() / 2, resampled.max() / 2, _HISTOGRAM_BINS + 1)
    return tuple(edges.tolist()), tuple(np.histogram(resampled, edges)[0].tolist())


def standard_error(name: str, observed: Floats, predicted: Floats, units: Ints, loss: Loss = PLAIN) -> float:
    """The metric's standard deviation over the resamples in which it is defined."""
    scores = resample(name, observed, [predicted], units, Bootstrap(resamples=1000), loss)[0]
    defined = scores[np.isfinite(scores)]
    return float(np.std(defined)) if len(defined) else 0.0


def time_blocks(times: "pd.Series[float]", errors: Floats) -> Ints:
    """Each row's block for the block bootstrap: periods of about equally many rows, numbered in order.

    Equal times stay together. Blocks are at least four times the length at which their mean `errors` stop
    being autocorrelated, unless that leaves too few.
    """
    earlier = times.rank(method="min", na_option="bottom").to_numpy(np.int64) - 1

    def cut(blocks: int) -> Ints:
        return np.asarray(earlier * blocks // len(earlier), np.int64)

    # From long blocks to short, since a daily cycle can hide a slow drift at one length.
    blocks = _FEWEST_BLOCKS
    while (
        blocks < _MOST_BLOCKS
        and blocks * 8 <= len(earlier)
        and not _are_autocorrelated(cut(blocks * 8), errors)
    ):
        blocks *= 2
    return cut(blocks)


def _are_autocorrelated(blocks: Ints, errors: Floats) -> bool:
    """Whether the blocks' mean errors have a lag-1 autocorrelation that is significantly above 0."""
    sizes = np.bincount(blocks)
    means = np.bincount(blocks, errors)[sizes > 0] / sizes[sizes > 0]
    return bool(autocorrelation(means - means.mean()) > _ONE_SIDED_95 / np.sqrt(len(means)))


def tied_share(observed: Floats, predicted: Floats, loss: Loss) -> float:
    """The share of rows that are met, and would not be at any lower value that the target takes.

    Where the target is a count, `met` may overshoot its quantile by as much.
    """
    values = np.unique(observed)
    return float(loss.mean(values.searchsorted(observed, "right") == values.searchsorted(predicted, "right")))


def estimate_met(
    observed: Floats, predicted: Floats, loss: Loss, units: Ints, plan: Bootstrap, how: Resampling
) -> Estimate:
    """The share of rows at or below their prediction, with the wider of the bootstrap's and Wilson's ends."""
    met = score("met", observed, predicted, loss)
    spread = spreads("met", observed, [predicted], units, plan, False, loss)[0]
    found = estimate(met, None, spread, how)
    if met is None or found.low is None or found.high is None:
        return found
    # The bootstrap alone would not do, since no resample has a miss if no row has.
    # If all rows agree, nothing shows that those of one unit could differ.
    are_alike = np.ptp((observed <= predicted).astype(np.int8)) == 0
    trials = loss.effective_count(units if are_alike else np.arange(len(units)))
    low, high = wilson_interval(met, trials, plan.level)
    return Estimate(estimate=met, low=max(min(low, found.low), 0), high=min(max(high, found.high), 1))
