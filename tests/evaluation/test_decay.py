"""Decay and shifts, against SciPy and planted changes. benchmarks/decay.py measures the rates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from deliverycli.evaluation.decay import RowErrors, noise_of, rises, student_quantile
from deliverycli.evaluation.shifts import shifts


def errors(values, is_dated=False):
    places = np.arange(len(values))
    return RowErrors(np.abs(values), np.ones(len(values)), places, places * 1.0 if is_dated else None)


def alarms(tested, new, is_dated=False):
    return [rise.is_decay for rise in rises(noise_of(errors(tested, is_dated)), errors(new, is_dated))]


@pytest.mark.parametrize("freedom", [9, 18, 80, 5000])
def test_the_quantile_is_students(freedom):
    assert student_quantile(0.002, freedom) == pytest.approx(stats.t.isf(0.002, freedom), rel=0.01)


def test_the_noise_of_independent_rows_is_their_standard_error():
    values = np.abs(np.random.default_rng(0).normal(size=300))
    noise = noise_of(errors(values))
    assert np.sqrt(noise.variance / noise.rows) == pytest.approx(stats.sem(values) / values.mean())


def test_a_rise_of_a_fifth_is_mostly_caught_and_none_is_seldom_seen():
    draws = np.random.default_rng(0).normal(size=(200, 2500))
    found = [sum(any(alarms(d[:2000], rise * d[2000:])) for d in draws) for rise in (1, 1.2)]
    assert found[0] <= 3
    assert found[1] >= 185


def test_good_months_do_not_hide_a_bad_one():
    tested, new = np.random.default_rng(0).normal(size=(2, 10_000))
    new[-500:] *= 1.3
    found = alarms(tested, new)
    assert (found[0], found[-1]) == (False, True)


def test_hard_days_are_no_decay():
    generator = np.random.default_rng(0)
    draws = generator.normal(size=(60, 1440)) * generator.lognormal(0, 0.5, (60, 60)).repeat(24, axis=1)
    blind, aware = (sum(any(alarms(d[:720], d[720:], is_dated)) for d in draws) for is_dated in (False, True))
    assert (blind > 5, aware <= 1) == (True, True)


def test_a_gross_failure_does_not_pass_for_noise():
    tested, new = np.random.default_rng(0).normal(size=(2, 300))
    new[-20:] *= 100
    assert alarms(tested, new, is_dated=True) == [True]


def test_one_row_against_one_is_not_judged():
    assert rises(noise_of(errors([1.0])), errors([9.0]))[0].limit is None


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
    assert found["town"].values == "new"
