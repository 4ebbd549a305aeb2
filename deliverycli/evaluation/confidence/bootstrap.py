"""Confidence intervals: the paired percentile bootstrap over units, and that of `met`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.confidence.tails import Tail, is_unsteady, tails, unit_effects
from deliverycli.evaluation.metrics import FORMULAS, PLAIN, Loss, Residuals, centred_ranks, gain, score
from deliverycli.evaluation.records import Estimate, Resampling
from deliverycli.protocol.metrics import METRICS
from deliverycli.protocol.schema import Bootstrap

MAX_UNITS = 10_000  # more are dealt at random into this many bundles, which are resampled in their place
MAX_RANKED_ROWS = 1_000  # above it, the median and Spearman are not recomputed for each resample
_BATCH = 2_000  # resamples held at once
_DRAWS = 2**15  # drawn at once, to stay in the processor's cache
_FEWEST_BLOCKS, _MOST_BLOCKS = 10, 640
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
        return (
            self._total(np.bincount(self.units, self.loss.weighted(values)).astype(np.float64)) / self._rows
        )

    def largest(self, values: Floats) -> Floats:
        of_unit = np.full(self.counts.shape[1], -np.inf)
        np.maximum.at(of_unit, self.units, values)
        # A resample misses all of the 64 largest units once in 10^27 times.
        top = np.argsort(-of_unit)[:64]
        return np.asarray(of_unit[top][np.argmax(self.counts[:, top] > 0, axis=1)])

    def median(self, values: Floats) -> Floats:
        if len(values) <= MAX_RANKED_ROWS:
            return self._each(lambda rows: self.loss.take(rows).median(values[rows]))
        # Woodruff's method: the more of a resample lies below the median, the lower its own.
        below = (values <= self.loss.median(values)).astype(np.float64)
        shares = np.clip(0.5 + self.loss.mean(below) - self.mean(below), 0, 1)
        if self.loss.weights is None:
            return np.asarray(np.quantile(values, shares))
        return np.asarray(np.quantile(values, shares, method="inverted_cdf", weights=self.loss.weights))

    def spearman(self) -> Floats:
        observed, predicted = self.observed, self.predicted
        if len(observed) <= MAX_RANKED_ROWS:
            return self._each(
                lambda rows: Residuals(observed[rows], predicted[rows], self.loss.take(rows)).spearman()
            )
        spreads = self._rank_covariance(observed, observed) * self._rank_covariance(predicted, predicted)
        return np.clip(self._rank_covariance(observed, predicted) / np.sqrt(spreads), -1, 1)

    def _rank_covariance(self, first: Floats, second: Floats) -> Floats:
        """To first order in each row's weight, which also moves the ranks of the other rows."""
        weights, weighted = self.loss.weights, self.loss.weighted
        first_ranks, second_ranks = centred_ranks(first, weights), centred_ranks(second, weights)
        moved = centred_ranks(first, weighted(second_ranks)) + centred_ranks(second, weighted(first_ranks))
        return self.mean(first_ranks * second_ranks - (moved - self.loss.mean(moved)))

    def _each(self, summary: Callable[[Ints], float]) -> Floats:
        rows = np.arange(len(self.units))
        return np.array([summary(np.repeat(rows, drawn[self.units])) for drawn in self.counts])

    def _total(self, of_unit: Floats) -> Floats:
        # Not a matrix product, whose last bits change with the number of BLAS threads.
        return np.asarray(np.einsum("ru,u->r", self.counts, of_unit))

    @cached_property
    def _rows(self) -> Floats:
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
            for counts in _draw(generator, min(len(distinct), MAX_UNITS), plan.resamples)
        ]
    return np.concatenate(batches, axis=1)


def _draw(generator: np.random.Generator, units: int, resamples: int) -> Iterator[DrawCounts]:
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
    """The middle `level` of the scores. Few `clusters` (groups, blocks) widen it, as Student's t does."""
    tail = (1 - level) / 2 if clusters is None else NormalDist().cdf(-_student_reach(level, clusters))
    low, high = np.quantile(scores, [tail, 1 - tail])
    return low, high


def _student_reach(level: float, clusters: int) -> float:
    """Half of Student's interval, in standard deviations of the resampled scores."""
    z, freedom = -NormalDist().inv_cdf((1 - level) / 2), clusters - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return float(t * (clusters / freedom) ** 0.5)


@dataclass(frozen=True)
class Spread:
    """How a score, or an improvement, moves with the rows."""

    resampled: Floats
    lower: Tail
    upper: Tail
    unsteady: bool
    limits: tuple[float, float] = (-np.inf, np.inf)
    effects: Floats | None = None  # of each unit, in order, where the interval is widened

    def standard_error(self, are_neighbours: bool) -> float:
        """More than resamples show, if each unit's effect follows the one before; 0 without `effects`."""
        if self.effects is None or not (largest := np.abs(self.effects).max()):
            return 0.0
        effects = self.effects / largest - np.mean(self.effects / largest)
        follows = np.sum(effects[1:] * effects[:-1]) / (np.sum(effects**2) or 1)
        spread = largest * np.std(self.resampled / largest)
        return float(spread * np.sqrt(1 + 2 * max(follows, 0)) if are_neighbours else spread)


def spreads(
    name: str,
    observed: Floats,
    predictions: list[Floats],
    units: Ints,
    plan: Bootstrap,
    widen: bool = True,
    loss: Loss = PLAIN,
) -> list[Spread]:
    """Of the first predictions' score, then of their improvement over each of the others."""
    scores = resample(name, observed, predictions, units, plan, loss)
    # A long block hides one extreme row, and single rows hide an extreme group.
    groupings = [np.arange(len(units)), units] if widen else []
    effects = [unit_effects(name, observed, predictions, grouping, loss) for grouping in groupings]
    perfect, limits = (1, (-np.inf, 1.0)) if METRICS[name].better == "higher" else (0, (0.0, np.inf))
    with np.errstate(all="ignore"):
        unsteady = is_unsteady(name, observed, predictions[0], groupings, loss)
        own = [each[0] for each in effects]
        found = [Spread(scores[0], *tails(own), unsteady, limits, own[-1] if widen else None)]
        shortfall = abs(np.median(scores[0]) - perfect)
        for rival in range(1, len(predictions)):
            paired = [gain(name, each[0], each[rival]) for each in effects]
            lower, upper = tails(paired)
            gains, unsteady = gain(name, scores[0], scores[rival]), lower.unsettles(name, shortfall)
            found.append(Spread(gains, lower, upper, unsteady, effects=paired[-1] if widen else None))
    return found


def estimate(value: float | None, undefined: str | None, spread: Spread, how: Resampling) -> Estimate:
    """The value with its interval, or with the reason why it has none."""
    resampled = spread.resampled
    if value is None:
        return Estimate(estimate=None, undefined=undefined)
    if how.units < 2:
        return Estimate(estimate=value, undefined=f"there is only one {how.by} to resample")
    if failed := np.count_nonzero(~np.isfinite(resampled)):
        reason = f"the metric is undefined in {failed:,} of the {len(resampled):,} resamples"
        return Estimate(estimate=value, undefined=reason)
    clusters = None if how.by == "row" else how.units
    low, _ = percentile_interval(resampled - spread.lower.unseen(len(resampled)), how.level, clusters)
    _, high = percentile_interval(resampled + spread.upper.unseen(len(resampled)), how.level, clusters)
    if clusters and (error := spread.standard_error(how.by == "time block")):
        # No resample goes beyond the worst cluster, which is too near where they are few.
        reach = _student_reach(how.level, clusters) * error
        low, high = min(low, value - reach), max(high, value + reach)
    low, high = np.clip([low, high], *spread.limits)
    return Estimate(estimate=value, low=low, high=high, unsteady=spread.unsteady)


def histogram(resampled: Floats) -> tuple[tuple[float, ...], tuple[int, ...]]:
    """Its edges and counts."""
    # Halved, so that the distance between the ends cannot overflow.
    edges = 2 * np.linspace(resampled.min() / 2, resampled.max() / 2, _HISTOGRAM_BINS + 1)
    return tuple(edges.tolist()), tuple(np.histogram(resampled, edges)[0].tolist())


def standard_error(name: str, observed: Floats, predicted: Floats, units: Ints, loss: Loss = PLAIN) -> float:
    """The metric's standard deviation over the resamples in which it is defined."""
    scores = resample(name, observed, [predicted], units, Bootstrap(resamples=1000), loss)[0]
    defined = scores[np.isfinite(scores)]
    return float(np.std(defined)) if len(defined) else 0.0


def time_blocks(times: "pd.Series[float]", errors: Floats) -> Ints:
    """Each row's block: a stretch of time, with equal times together and about equally many rows.

    Blocks are as long as four of the shortest whose mean `errors` no longer follow their neighbours'.
    """
    earlier = times.rank(method="min", na_option="bottom").to_numpy(np.int64) - 1

    def cut(blocks: int) -> Ints:
        return np.asarray(earlier * blocks // len(earlier), np.int64)

    # From long blocks to short, since a daily cycle can hide a slow drift at one length.
    blocks = _FEWEST_BLOCKS
    while (
        blocks < _MOST_BLOCKS
        and blocks * 8 <= len(earlier)
        and not _follow_neighbours(cut(blocks * 8), errors)
    ):
        blocks *= 2
    return cut(blocks)


def _follow_neighbours(blocks: Ints, errors: Floats) -> bool:
    sizes = np.bincount(blocks)
    means = np.bincount(blocks, errors)[sizes > 0] / sizes[sizes > 0]
    means -= means.mean()
    return bool(np.sum(means[1:] * means[:-1]) > _ONE_SIDED_95 / np.sqrt(len(means)) * np.sum(means**2))


def tied_share(observed: Floats, predicted: Floats, loss: Loss) -> float:
    """Of rows that no lower value of the target would meet. On counts, `met` may overshoot by as much."""
    values = np.unique(observed)
    return float(loss.mean(values.searchsorted(observed, "right") == values.searchsorted(predicted, "right")))


def estimate_met(
    observed: Floats, predicted: Floats, loss: Loss, units: Ints, plan: Bootstrap, how: Resampling
) -> Estimate:
    """The bootstrap's interval, or Wilson's where that is wider: no resample has a miss if no row has."""
    met = score("met", observed, predicted, loss)
    spread = spreads("met", observed, [predicted], units, plan, False, loss)[0]
    found = estimate(met, None, spread, how)
    if met is None or found.low is None or found.high is None:
        return found
    # If all rows agree, nothing shows that those of one unit could differ.
    are_alike = np.ptp((observed <= predicted).astype(np.int8)) == 0
    trials = loss.effective_count(units if are_alike else np.arange(len(units)))
    pull = NormalDist().inv_cdf((1 - plan.level) / 2) ** 2 / trials
    reach = np.sqrt(max(pull * met * (1 - met), 0) + pull**2 / 4)
    low, high = (met + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return Estimate(estimate=met, low=max(min(low, found.low), 0), high=min(max(high, found.high), 1))
