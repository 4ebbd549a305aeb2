import tracemalloc

import numpy as np
import pandas as pd
import pytest

from deliverycli.evaluation.confidence import bootstrap
from deliverycli.evaluation.confidence.bootstrap import (
    percentile_interval,
    resample,
    standard_error,
    time_blocks,
)
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import score
from deliverycli.protocol.metrics import RANKING_METRICS
from deliverycli.protocol.schema import Bootstrap

PLAN = Bootstrap(resamples=200, seed=7)


def sample(rows, seed=0):
    generator = np.random.default_rng(seed)
    observed = 10 + generator.lognormal(size=rows)
    return observed, observed + generator.normal(size=rows)


@pytest.mark.parametrize("name", [*RANKING_METRICS, "met"])
@pytest.mark.parametrize("weights", [None, np.random.default_rng(5).lognormal(size=90)])
@pytest.mark.parametrize("units", [np.arange(90)[::-1] * 3, np.sqrt(np.arange(90) * 4).astype(int)])
def test_each_resample_scores_as_its_rows_would(name, units, weights):
    (observed, predicted), loss = sample(90), Loss(0.8, weights, scale=np.arange(90) % 7.0)
    members = [np.flatnonzero(units == unit) for unit in pd.unique(units)]
    picks = np.random.default_rng(PLAN.seed).integers(0, len(members), (PLAN.resamples, len(members)))
    drawn = [np.concatenate([members[unit] for unit in row]) for row in picks]
    expected = [score(name, observed[rows], predicted[rows], loss.take(rows)) for rows in drawn]
    # The Gini is resampled to first order, and these are few rows.
    close = {"abs": 0.01} if name == "gini" else {"rel": 1e-9}
    assert resample(name, observed, [predicted], units, PLAN, loss)[0] == pytest.approx(expected, **close)


@pytest.mark.parametrize("name", ["mae", "r2", "pinball", "median_absolute_error", "spearman"])
def test_a_whole_weight_resamples_as_a_unit_of_so_many_copies(name):
    observed, predicted = sample(1200)  # enough for the shortcuts of the median and Spearman
    weights = np.where(predicted > observed + 0.5, 5, 1)
    rows = np.arange(1200).repeat(weights)
    copies = resample(name, observed[rows], [predicted[rows]], rows, PLAN, Loss(0.8))
    weighted = resample(name, observed, [predicted], np.arange(1200), PLAN, Loss(0.8, weights / 3))
    assert weighted == pytest.approx(copies, rel=0.01 if name == "median_absolute_error" else 1e-9)


def test_batches_do_not_change_the_draws():
    observed, predicted = sample(77)
    picks = np.random.default_rng(3).integers(0, 77, (4500, 77))
    scores = resample("mae", observed, [predicted], np.arange(77), Bootstrap(resamples=4500, seed=3))[0]
    assert scores == pytest.approx(np.abs(predicted - observed)[picks].mean(axis=1), rel=1e-12)


@pytest.mark.parametrize("name", ["spearman", "median_absolute_error"])
@pytest.mark.parametrize("digits", [1, 9])
def test_the_shortcut_for_ranks_follows_the_exact_resamples(name, digits, monkeypatch):
    observed, predicted = sample(1200)
    arguments = name, observed.round(digits), [predicted], np.arange(1200) // 3, PLAN
    quick = resample(*arguments)[0]
    monkeypatch.setattr(bootstrap, "MAX_RANKED_ROWS", 10**6)
    exact = resample(*arguments)[0]
    assert quick.std() == pytest.approx(exact.std(), rel=0.15)
    assert np.corrcoef(quick, exact)[0, 1] > 0.9


def test_many_units_give_the_textbook_error_in_little_memory():
    observed, predicted = sample(300_000)
    tracemalloc.start()
    found = standard_error("mae", observed, predicted, np.arange(300_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx(np.abs(predicted - observed).std() / 300_000**0.5, rel=0.07)
    assert peak < 80e6


def coverage(make, clustered):
    """How often the 95% interval holds the true MAE of standard normal residuals."""
    generator, hits = np.random.default_rng(5), []
    for _ in range(150):
        residual, units = make(generator)
        scores = resample("mae", np.zeros(len(units)), [residual], units, PLAN)[0]
        low, high = percentile_interval(scores, 0.95, len(set(units)) if clustered else None)
        hits.append(low <= np.sqrt(2 / np.pi) <= high)
    return np.mean(hits)


def grouped(generator):
    units = np.arange(400) // 20
    return 0.9 * generator.normal(size=20)[units] + 0.19**0.5 * generator.normal(size=400), units


def drifting(generator):
    residual = np.convolve(generator.normal(size=829), np.ones(30) / 30**0.5, "valid")
    return residual, time_blocks(pd.Series(np.arange(800)), np.abs(residual))


def test_independent_rows_are_covered_as_promised():
    assert 0.9 <= coverage(lambda generator: (generator.normal(size=200), np.arange(200)), False) <= 0.99


@pytest.mark.parametrize("make", [grouped, drifting])
def test_dependent_rows_are_covered_only_by_their_units(make):
    def by_row(generator):
        residual, _ = make(generator)
        return residual, np.arange(len(residual))

    assert coverage(make, True) >= 0.88
    assert coverage(by_row, False) < 0.65


def test_blocks_are_stretches_of_time_that_keep_equal_times_together():
    generator = np.random.default_rng(0)
    times = pd.Series(generator.integers(0, 300, 2000))
    spans = times.groupby(time_blocks(times, generator.random(2000))).agg(["min", "max"])
    assert len(spans) >= 10
    assert (spans["min"].to_numpy()[1:] > spans["max"].to_numpy()[:-1]).all()
