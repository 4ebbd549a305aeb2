"""Decay and shifts, against SciPy and planted changes. benchmarks/decay.py measures the rates."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.decay import hard_days, normal, shared_shocks
from deliverycli.evaluation.monitor.decay import RowErrors, change_point, judge, reference_of, summarise
from deliverycli.evaluation.monitor.shifts import shifts


def errors(residuals, each_time=1, half_width=np.nan):
    residuals = np.asarray(residuals, float)
    misses = np.where(np.isnan(half_width), np.nan, np.abs(residuals) > half_width)
    clusters = np.arange(len(residuals)) // each_time * 1.0
    return RowErrors(np.abs(residuals), residuals, misses, np.ones(len(residuals)), clusters)


def judged(tested, new, backtests=(), is_series=False, **options):
    test = summarise(errors(tested, **options), is_series)
    reference, _ = reference_of(test, errors(backtests, **options), is_series)
    return judge(test["error"], reference, errors(new, **options), is_series)


def test_the_noise_of_independent_rows_is_their_standard_error():
    values = np.abs(np.random.default_rng(0).normal(size=300))
    mean = summarise(errors(values), is_series=False)["error"]
    assert np.sqrt(mean.variance / mean.rows) == pytest.approx(stats.sem(values) / values.mean())


def test_the_limit_for_exponential_errors_is_the_exact_one():
    tested, new = (stats.expon.ppf((np.arange(rows) + 0.5) / rows) for rows in (2000, 900))
    exact = stats.f.isf(0.04 / 12, 2 * len(new), 2 * len(tested))
    assert judged(tested, new).rises[0].limit == pytest.approx(exact, rel=0.002)


@pytest.mark.parametrize(
    ("draw", "rows", "each_time", "least"),
    [(normal, 30, 1, 0.87), (partial(shared_shocks, 0.5, 0), 40, 10, 0.8)],
    ids=["daily rows", "ten stores"],
)
def test_a_doubled_error_is_mostly_caught_and_a_steady_one_is_not(draw, rows, each_time, least):
    generator = np.random.default_rng(0)
    draws = [np.split(draw(generator, 5 * rows), [rows, 2 * rows]) for _ in range(200)]
    steady, doubled = (
        np.mean([judged(a, times * b, c, True, each_time=each_time).status == "decayed" for a, b, c in draws])
        for times in (1, 2)
    )
    assert (steady <= 0.01, doubled >= least) == (True, True)


def test_the_backtests_outweigh_a_lucky_test_and_not_a_change_of_level():
    tested, new, backtests = np.split(np.random.default_rng(0).normal(size=3600), [300, 600])
    tested, new, backtests = (part / np.abs(part).mean() for part in (tested, new, backtests))
    assert judged(0.88 * tested, 1.08 * new).status == "decayed"
    assert judged(0.88 * tested, 1.08 * new, backtests).status == "steady"
    assert judged(tested, new, 0.5 * backtests).status == "steady"
    assert judged(tested, 1.5 * new, 2 * backtests).status == "decayed"


def test_coverage_shows_what_heavy_tails_hide_from_the_mean():
    tested, new = np.random.default_rng(0).normal(size=(2, 200))
    tested[::50], new[::50] = 60, 60
    assert judged(tested, 2 * new).status != "decayed"
    assert judged(tested, 2 * new, half_width=1.65).rises[0].signs == ("coverage",)


def test_good_months_do_not_hide_a_bad_one_and_its_start_is_found():
    tested, new = np.random.default_rng(0).normal(size=(2, 10_000))
    new[-500:] *= 1.3
    rises = judged(tested, new).rises
    assert (rises[0].signs, rises[-1].signs) == ((), ("error",))
    reference = summarise(errors(tested), is_series=False)["error"]
    assert change_point(reference, errors(new), np.array([0])) == pytest.approx(9500, abs=100)


def test_hard_days_are_no_decay():
    generator = np.random.default_rng(0)
    draws = [np.split(hard_days(generator, 1440), 2) for _ in range(100)]
    blind, aware = (
        sum(judged(*draw, is_series=is_series).status == "decayed" for draw in draws)
        for is_series in (False, True)
    )
    assert (blind > 5, aware <= 1) == (True, True)


def test_a_gross_failure_does_not_pass_for_noise():
    tested, new = np.random.default_rng(0).normal(size=(2, 300))
    new[-20:] *= 100
    assert judged(tested, new, is_series=True).rises[0].signs


def test_one_row_against_one_is_not_judged():
    found = judged([1.0], [9.0])
    assert (found.status, found.rises[0].limit, found.more_rows) == ("too_few_rows", None, None)


def test_only_the_inputs_that_moved_are_named():
    generator = np.random.default_rng(0)
    before, after = (
        pd.DataFrame(generator.normal(size=(400, 3)), columns=["same", "higher", "lost"]).assign(
            town=pd.Categorical(generator.choice(towns, 400)), empty=np.nan
        )
        for towns in (["a", "b"], ["a", "b", "new"])
    )
    after["higher"] += 1
    after.loc[:199, "lost"] = np.nan

    found = {shift.column: shift for shift in shifts(before, after, list(before))}

    assert found.keys() == {"higher", "lost", "town"}
    assert (found["lost"].values, found["lost"].before, found["lost"].after) == ("missing", 0, 0.5)
    assert (found["town"].values, found["higher"].direction, found["lost"].direction) == ("new", "rose", None)
