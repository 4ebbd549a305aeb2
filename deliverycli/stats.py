"""Textbook statistics that several packages need, each under its standard name.

Distribution functions come first, then ranks and least squares, then statistics of codes and of two samples.
SciPy is imported inside the functions that need it, since loading it would slow every command's start.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

if TYPE_CHECKING:
    from deliverycli.arrays import Floats, Ints

_RIDGE = 1e-10  # lets constant and collinear terms through, and moves no other fit
_CONSTANT = 1e-13  # a standard deviation, relative to the largest value, that is only rounding


def normal_quantile(probability: float) -> float:
    # The standard library's is exact too, so a study of independent rows need not load SciPy.
    return NormalDist().inv_cdf(probability)


def normal_cdf(value: float) -> float:
    from scipy.special import ndtr

    return float(ndtr(value))


def student_quantile(probability: float, freedom: float) -> float:
    """The value that Student's t with these degrees of freedom stays below with this probability."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))


def f_quantile(probability: float, numerator_freedom: float, denominator_freedom: float) -> float:
    """The value that Fisher's F with these degrees of freedom stays below with this probability."""
    from scipy.special import fdtri

    return float(fdtri(numerator_freedom, denominator_freedom, probability))


def bernoulli_divergence(share: float, reference: float) -> float:
    """The Kullback-Leibler divergence of one proportion from another, in nats."""
    pairs = (share, reference), (1 - share, 1 - reference)
    return sum(
        seen * (math.log(seen / expected) if expected else math.inf) for seen, expected in pairs if seen
    )


def wilson_interval(share: float, trials: float, level: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion. It has a width even where the share is 0 or 1."""
    pull = normal_quantile((1 - level) / 2) ** 2 / trials
    reach = np.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4)
    return (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)


def effective_sample_size(weights: NDArray[Any]) -> float:
    """How many equal weights would give as sure a mean as these do, by Kish's formula."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def autocorrelation(centred: Floats) -> float:
    """The lag-1 autocorrelation of values whose mean is 0. Returns 0 if all are 0."""
    return float(np.sum(centred[1:] * centred[:-1]) / (np.sum(centred**2) or 1))


def standardised(values: Floats) -> Floats:
    """Each column with mean 0 and standard deviation 1; a constant one is all 0."""
    largest = np.abs(values).max(axis=0)
    scaled = values / np.where(largest > 0, largest, 1)  # so that no square overflows
    spread = scaled.std(axis=0)
    return np.asarray((scaled - scaled.mean(axis=0)) / np.where(spread > _CONSTANT, spread, np.inf))


def centred_ranks(values: Floats, weights: Floats | None = None) -> Floats:
    """The ranks minus their mean. Equal values share a rank.

    With weights, a value's is half the weight of the smaller values minus half that of the larger.
    """
    _, place = np.unique(values, return_inverse=True)
    tied = np.bincount(place, weights)
    below_middle: Floats = np.cumsum(tied) - (tied + tied.sum()) / 2
    return below_middle[place]


def gram_matrix(terms: Floats, penalty: float = _RIDGE) -> Floats:
    """The mean products of the columns of `terms`, with a ridge penalty on the diagonal."""
    return np.asarray(terms.T @ terms / len(terms) + penalty * np.eye(terms.shape[1]))


def least_squares_residuals(terms: Floats, values: Floats) -> Floats:
    """The values minus their least-squares fit, with an intercept, on `terms` of shape (rows, terms).

    `values` is (rows,) or (rows, columns). Constant and collinear terms do no harm.
    """
    terms, centred = standardised(terms), values - values.mean(axis=0)
    return np.asarray(centred - terms @ np.linalg.solve(gram_matrix(terms), terms.T @ centred / len(terms)))


def combined_codes(first: Ints, *others: Ints) -> Ints:
    """One number from 0 up for each combination of codes that occurs. The code -1 counts as a value."""
    for codes in others:
        first = (first + 1) * (codes.max(initial=0) + 2) + codes + 1
        first = pd.factorize(first)[0].astype(np.int64, copy=False)
    return first


def collision_probability(codes: NDArray[Any], replace: bool = True) -> float:
    """The chance that two rows drawn at random have the same code (Simpson's index); 1 without rows.

    Without `replace` they are two different rows, and one tied pair is added so that the chance is never 0.
    """
    rows, counts = len(codes), np.unique(codes, return_counts=True)[1]
    if replace and rows:
        return float(np.sum((counts / rows) ** 2))
    return float(counts @ (counts - 1) + 1) / (rows * (rows - 1) + 1)


def quantile_bins(values: Floats, bins: int = 10) -> Ints:
    """Each value's bin from 1 up, among at most `bins` of about equal size; 0 for a missing value.

    Equal values share a bin, and no bin is empty.
    """
    is_missing = np.isnan(values)
    if is_missing.all():
        return np.zeros(len(values), np.int64)
    tops = np.unique(np.quantile(values[~is_missing], np.arange(1, bins + 1) / bins, method="lower"))
    return np.where(is_missing, 0, tops.searchsorted(values) + 1)


def distribution_shift(before: Ints, after: Ints, noise: float) -> float:
    """The total variation distance between two samples of codes from 0, less what chance alone gives.

    That is the share of rows that would have to change their code, and chance can take it below 0. `noise`
    is the root of 1/n + 1/m, for samples of n and m independent rows. Bin numbers with `quantile_bins`.
    """
    pooled = np.append(before, after)
    was, now, both = (
        np.bincount(codes, minlength=pooled.max() + 1) / len(codes) for codes in (before, after, pooled)
    )
    by_chance = noise * np.sqrt(2 * both * (1 - both) / np.pi).sum()
    return float(np.abs(now - was).sum() - by_chance) / 2


def rank_biserial(before: Floats, after: Floats) -> float:
    """The chance that a value of `after` is above one of `before`, minus the chance that it is below.

    This is Mann and Whitney's U on a scale from -1 to 1. Both samples need values, and none may be missing.
    """
    old, new = np.sort(before), np.sort(after)
    return float((old.searchsorted(new) + old.searchsorted(new, side="right")).mean() / len(old) - 1)
