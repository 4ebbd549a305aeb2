"""Whether a model's errors on new rows exceed its earlier held-out errors by more than chance explains.

The reference is the test, pooled with as much of the backtests as agrees with it. Three one-sided tests
share one false-alarm rate (Bonferroni): of the mean error, of the scatter among rows of one time, which a
shock that they all share does not move, and of the intervals' coverage. `benchmarks/decay.py` measures the
false alarms and the rises that are caught.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.records import Record
from deliverycli.stats import (
    autocorrelation,
    bernoulli_divergence,
    effective_sample_size,
    f_quantile,
    normal_cdf,
    student_quantile,
)

Status = Literal["steady", "decayed", "too_few_rows"]
Sign = Literal["error", "scatter", "coverage"]

_FALSE_ALARM = 0.04 / 12  # in one check, so that a year of monthly checks stays under 5%
# Where there is a scatter, its test is the most powerful. That of the coverage is the least.
_WEIGHTS: dict[Sign, int] = {"error": 4, "scatter": 30, "coverage": 1}
_DOUBLED = 2  # a model is steady only if the rows could show, and rule out, this multiple of its error
_POWER = 2 / 3  # the chance of an alarm that counts as "could show"
_RULED_OUT = 0.05  # the one-sided level at which it is ruled out
_WAS_BETTER = 0.01  # the one-sided level at which a period of the backtests has a lower error
_WAS_WORSE = 1e-4  # and a higher one: stricter, since a lucky test on its own would raise false alarms
_MOST_PERIODS = 12  # of the backtests, each as long as the test; more would add little
_LATEST = 500  # rows, or a smaller test's, and four times as many, and so on, are judged apart
_FEWEST_LATEST = 30  # rows, below which that would only use up the false-alarm rate
_MOST_ERRATIC = 4  # times the reference's variance; were more allowed for, a failure would excuse itself
_FEWEST_BATCHES = 8  # whose means can still give a variance
_CORRELATED = 2  # standard errors of a lag-1 autocorrelation, beyond which batches are too short
_MOST_AUTOCORRELATION = 0.8  # beyond which its estimate would blow the variance up
_LEAST_VARIANCE = 1e-9  # so that errors that are all the same have a distribution
_MOST_ROWS = 10**7  # beyond which more rows are no remedy
_SAME_ONSET = 3  # the log-likelihood by which two change points cannot be told apart


@dataclass(frozen=True)
class RowErrors:
    """Some rows' errors, oldest first."""

    losses: Floats  # absolute errors or pinball losses, all above 0
    residuals: Floats
    misses: Floats  # 1 outside the prediction interval, and 0 inside; NaN without intervals
    weights: Floats
    clusters: Floats  # rows that may err together: their time, or else a number for their unit

    def __len__(self) -> int:
        return len(self.losses)

    def __getitem__(self, rows: slice | Ints) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def start_of_latest(self, rows: int) -> int:
        """Where the latest rows start: at least so many, since a cluster stays whole."""
        return int(self.clusters.searchsorted(self.clusters[max(len(self) - rows, 0)]))


class Mean(NamedTuple):
    """A weighted mean, and how far it can be trusted."""

    value: float
    rows: float  # Kish's effective number
    variance: float = 0.0  # of the mean, relative to its square, times `rows`
    freedom: float = 0  # the degrees of freedom behind `variance`; 0 if that is not known


Summary = dict[Sign, Mean]


class Rise(Record):
    """The error of the latest new rows, or of all, as a multiple of the reference's."""

    n: int
    error: float
    ratio: float
    limit: float | None  # that chance explains; None if there is too little to judge by
    signs: tuple[Sign, ...]  # the tests that found decay


class Judgement(NamedTuple):
    status: Status
    rises: list[Rise]  # of all the new rows, then of ever fewer of the latest
    more_rows: int | None = None  # that would settle "too_few_rows"; None if the reference is too small


def summarise(errors: RowErrors, is_series: bool) -> Summary:
    """The mean of each sign that the rows can show. In a series, neighbouring clusters may be correlated."""
    codes = pd.factorize(errors.clusters)[0]
    found: Summary = {"error": _clustered_mean(errors.losses, errors.weights, codes, is_series)}
    if not np.isnan(errors.misses).any():
        found["coverage"] = _clustered_mean(errors.misses, errors.weights, codes, is_series)
    sizes = np.bincount(codes)[codes]
    if is_series and (shared := sizes > 1).any():
        centres = np.bincount(codes, errors.weights * errors.residuals) / np.bincount(codes, errors.weights)
        bessel = np.sqrt(sizes[shared] / (sizes[shared] - 1))
        deviations = np.abs(errors.residuals - centres[codes])[shared] * bessel
        if deviations.any():
            found["scatter"] = _clustered_mean(deviations, errors.weights[shared], codes[shared], is_series)
    return found


def reference_of(test: Summary, backtests: RowErrors, is_series: bool) -> tuple[Summary, int]:
    """The test pooled with the latest backtest rows that agree with it, and the number of those rows.

    The backtests are taken from the latest, in periods as long as the test, until one has another error.
    """
    start, agreed = len(backtests), test["error"]
    for _ in range(_MOST_PERIODS):
        if not start:
            break
        before = backtests[:start].start_of_latest(math.ceil(test["error"].rows))
        period = summarise(backtests[before:start], is_series)["error"]
        ratio = period.value / agreed.value
        lowest = 1 / _ratio_quantile(period, agreed, _WAS_BETTER)
        if not lowest <= ratio <= _ratio_quantile(agreed, period, _WAS_WORSE):
            break
        start, agreed = before, _pooled(agreed, period)
    if start == len(backtests):
        return test, 0
    earlier = summarise(backtests[start:], is_series)
    both = {sign: _pooled(test[sign], earlier[sign]) for sign in test.keys() & earlier.keys()}
    return earlier | test | both, len(backtests) - start


def judge(test: Mean, reference: Summary, new: RowErrors, is_series: bool) -> Judgement:
    """Decides whether the model has decayed, is steady, or has too few new rows to tell.

    It tests all the new rows, and the latest of them apart, since good months would hide a bad one.
    """
    sizes, size = [len(new)], min(max(math.ceil(test.rows), _FEWEST_LATEST), _LATEST)
    while 2 * size <= len(new):
        sizes.insert(1, size)
        size *= 4
    parts = [new[new.start_of_latest(size) :] for size in sizes]
    summaries = [summarise(part, is_series) for part in parts]
    chance = _FALSE_ALARM / len(parts)
    rises = [
        _rise(len(part), test, reference, own, chance) for part, own in zip(parts, summaries, strict=True)
    ]
    if any(rise.signs for rise in rises):
        return Judgement("decayed", rises)
    if _is_steady(reference, summaries[0], chance):
        return Judgement("steady", rises)
    return Judgement("too_few_rows", rises, _more_rows(len(new), test, reference, summaries[0], chance))


def change_point(reference: Mean, new: RowErrors, preferred: Ints) -> int:
    """The row from which the error is most likely to have been higher, by a gamma model's likelihood ratio.

    The likeliest of the `preferred` rows, such as the first of a month, is taken if it fits about as well.
    """
    weights = new.weights / new.weights.mean()
    rows, totals = (np.cumsum(values[::-1])[::-1] for values in (weights, weights * new.losses))
    ratios = np.maximum(totals / rows / reference.value, 1)
    likelihood = rows * (ratios - 1 - np.log(ratios)) / max(reference.variance, _LEAST_VARIANCE)
    starts = np.flatnonzero(np.append(True, np.diff(new.clusters) > 0))
    best, best_preferred = (int(among[likelihood[among].argmax()]) for among in (starts, preferred))
    return best_preferred if likelihood[best] - likelihood[best_preferred] < _SAME_ONSET else best


def _rise(rows: int, test: Mean, reference: Summary, new: Summary, chance: float) -> Rise:
    """Tests one set of new rows against the reference, at a false-alarm rate of `chance`."""
    error, usual = new["error"], reference["error"]
    chances = _bonferroni_shares(reference, new, chance)
    signs = [sign for sign, share in chances.items() if _is_higher(sign, reference[sign], new[sign], share)]
    limit = _ratio_quantile(usual, error, chances["error"])
    return Rise(
        n=rows,
        error=error.value,
        ratio=error.value / usual.value,
        limit=limit if math.isfinite(limit) else None,
        # Whatever else has changed, a model that errs no more than it did has not decayed.
        signs=tuple(signs) if error.value > max(usual.value, test.value) else (),
    )


def _bonferroni_shares(reference: Summary, new: Summary, chance: float) -> dict[Sign, float]:
    """Each possible test's share of the false-alarm rate."""
    weights = {sign: _WEIGHTS[sign] for sign in new if sign in reference}
    return {sign: chance * weight / sum(weights.values()) for sign, weight in weights.items()}


def _is_higher(sign: Sign, reference: Mean, new: Mean, chance: float) -> bool:
    """Whether the new mean is above the reference's, by a one-sided test at the level `chance`."""
    if sign == "coverage":
        return _misses_more(reference, new, chance)
    return new.value / reference.value > _ratio_quantile(reference, new, chance)


def _is_steady(reference: Summary, new: Summary, chance: float) -> bool:
    """Whether a doubled error would probably have raised an alarm, and the errors seen rule one out."""
    detectable = min(
        _ratio_quantile(reference[sign], new[sign], share)
        * _ratio_quantile(new[sign], reference[sign], 1 - _POWER)
        for sign, share in _bonferroni_shares(reference, new, chance).items()
        if sign != "coverage"
    )
    usual, error = reference["error"], new["error"]
    upper_bound = error.value / usual.value * _ratio_quantile(error, usual, _RULED_OUT)
    return max(detectable, upper_bound) <= _DOUBLED


def _more_rows(rows: int, test: Mean, reference: Summary, new: Summary, chance: float) -> int | None:
    """How many more rows, with errors like these, would give one of the other two outcomes."""
    more = 1
    while more < _MOST_ROWS:
        times = 1 + more / rows
        grown = {
            sign: mean._replace(rows=mean.rows * times, freedom=mean.freedom * times)
            for sign, mean in new.items()
        }
        if _rise(rows + more, test, reference, grown, chance).signs or _is_steady(reference, grown, chance):
            return more
        more += 1 + more // 5
    return None


def _ratio_quantile(reference: Mean, new: Mean, chance: float) -> float:
    """What the ratio of two means of one gamma distribution exceeds with this chance: a quantile of F."""
    variance, freedom = _common_variance(reference, new)
    if not freedom:
        return math.inf
    # The variance is an estimate, so the tail is moved out as far as Student's t lies beyond the normal.
    tail = normal_cdf(student_quantile(chance, freedom))
    inverse = f_quantile(tail, 2 * reference.rows / variance, 2 * new.rows / variance)
    return 1 / inverse if inverse > 0 else math.inf


def _misses_more(reference: Mean, new: Mean, chance: float) -> bool:
    """A one-sided G-test of two proportions, with Rao and Scott's correction for rows that miss together."""
    both = reference, new
    freedom = reference.freedom + new.freedom
    if new.value <= reference.value or not freedom:
        return False
    # A variance over that of independent rows is the design effect.
    effect = max([1.0, *(one.variance * one.value / (1 - one.value) for one in both if one.value < 1)])
    share = _pooled(reference, new).value
    deviance = 2 * sum(one.rows * bernoulli_divergence(one.value, share) for one in both)
    return bool(deviance / effect > student_quantile(chance, freedom) ** 2)


def _common_variance(reference: Mean, new: Mean) -> tuple[float, float]:
    """The relative variance that both would have if nothing had changed, and its degrees of freedom."""
    if reference.freedom:
        new = new._replace(variance=min(new.variance, _MOST_ERRATIC * reference.variance))
    pooled = _pooled(reference, new)
    # A mean that one large error has raised shows it in its own variance, so that counts for half at least.
    return max(pooled.variance, (reference.variance + new.variance) / 2, _LEAST_VARIANCE), pooled.freedom


def _pooled(first: Mean, second: Mean) -> Mean:
    """The mean of both sets of rows, with their variances pooled by degrees of freedom."""
    rows, freedom = first.rows + second.rows, first.freedom + second.freedom
    value = (first.value * first.rows + second.value * second.rows) / rows
    variance = (first.variance * first.freedom + second.variance * second.freedom) / (freedom or 1)
    return Mean(value, rows, variance, freedom)


def _clustered_mean(values: Floats, weights: Floats, clusters: Ints, is_series: bool) -> Mean:
    """A weighted mean with its cluster-robust variance; in a series, by the method of batch means."""
    shares = weights / weights.sum()
    mean, rows = float(np.average(values, weights=weights)), effective_sample_size(shares)
    effects = _sums(pd.factorize(clusters)[0], shares * (values - mean) / (mean or 1))
    if len(effects) < 2:
        return Mean(mean, rows)
    inflation = 1.0
    if is_series:
        effects = _uncorrelated_batches(effects)
        # What neighbouring batches still share, as a first-order autoregression would have it.
        correlation = min(max(autocorrelation(effects), 0), _MOST_AUTOCORRELATION)
        inflation = (1 + correlation) / (1 - correlation)
    freedom = len(effects) - 1
    variance = inflation * np.square(effects).sum() * len(effects) / freedom
    return Mean(mean, rows, float(rows * variance), freedom)


def _batches(effects: Floats) -> Iterator[Floats]:
    """The effects, then their sums over batches of twice the length each time."""
    yield effects
    batches = len(effects)
    while (batches := batches // 2) >= _FEWEST_BATCHES:
        yield _sums(np.arange(len(effects)) * batches // len(effects), effects)


def _sums(codes: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(codes, values), np.float64)


def _uncorrelated_batches(effects: Floats) -> Floats:
    """Sums over batches four times as long as the longest that are autocorrelated; else the effects."""
    levels = list(_batches(effects))
    for level, sums in reversed(list(enumerate(levels))):
        if autocorrelation(sums) > _CORRELATED / math.sqrt(len(sums)):
            return levels[min(level + 2, len(levels) - 1)]
    return levels[0]
