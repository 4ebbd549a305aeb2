"""Intervals over few groups or periods, and after a late change."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from deliverycli.evaluation.confidence.bootstrap import estimate, spreads
from deliverycli.evaluation.records import Resampling
from deliverycli.protocol.schema import Bootstrap


def interval(errors, by):
    spread = spreads("mae", 0 * errors, [errors], np.arange(len(errors)), Bootstrap(resamples=4000))[0]
    found = estimate(
        errors.mean(), None, spread, Resampling(level=0.95, resamples=0, by=by, units=len(errors))
    )
    return found.low, found.high


def test_five_groups_get_students_interval_though_it_passes_the_worst_of_them():
    errors = np.array([9.0, 9.2, 10, 10.9, 11])

    assert interval(errors, "group") == pytest.approx(
        stats.ttest_1samp(errors, 0).confidence_interval(), abs=0.06
    )


def test_two_groups_get_the_whole_of_students_t_with_one_degree_of_freedom():
    assert interval(np.array([99.0, 101]), "group") == pytest.approx((100 - 12.706, 100 + 12.706), abs=0.3)


def test_blocks_that_follow_each_other_widen_it():
    errors = 10 + np.sin(np.arange(20) / 3)
    mixed = errors[np.argsort(errors)[np.r_[0:10, 19:9:-1].reshape(2, 10).T.ravel()]]

    assert np.ptp(interval(errors, "time block")) > 1.4 * np.ptp(interval(mixed, "time block"))


def scored(project, noise, **selection):
    pd.DataFrame({"t": range(len(noise)), "y": noise}).to_csv(project.root / "rows.csv", index=False)
    columns = {"t": {"role": "time"}, "y": {"role": "target"}}
    candidates = [{"name": "zero", "model": "formula", "formula": "0 * t"}]
    project.write(columns=columns, data={"path": "rows.csv"}, candidates=candidates, selection=selection)
    project.ok("run")
    return project.ok("test")["test"]["score"]


@pytest.fixture
def noise():
    return np.random.default_rng(0).choice([-1, 1], 1000) * np.random.default_rng(1).uniform(0.9, 1.1, 1000)


def test_the_interval_reaches_the_error_of_the_latest_rows(project, noise):
    noise[-40:] *= 5

    score = scored(project, noise)

    assert score["estimate"] == pytest.approx(1.8, abs=0.05)
    assert score["high"] == pytest.approx(5, abs=0.2)


def test_a_calm_test_is_no_surer_than_the_stormy_windows_before_it(project, noise):
    noise[:800] *= np.tile([1, 5], 8).repeat(50)

    score = scored(project, noise, folds=3)

    assert score["estimate"] == pytest.approx(1, abs=0.02)
    assert score["high"] > 2


def test_rare_large_errors_count_though_the_test_happens_to_have_none(project, noise):
    wild = np.where(np.arange(1000) % 100 == 0, 1000, noise)
    for name, target in {"train": wild * 1.02, "validation": wild * 1.01, "test": noise}.items():
        pd.DataFrame({"x": np.arange(1000) % 7, "y": target}).to_csv(
            project.root / f"{name}.csv", index=False
        )
    project.write(
        columns={"x": {}, "y": {"role": "target"}},
        data={"path": "train.csv", "validation_path": "validation.csv", "test_path": "test.csv"},
        candidates=[{"name": "zero", "model": "formula", "formula": "0 * x"}],
    ).ok("run")

    score = project.ok("test")["test"]["score"]

    assert score["estimate"] == pytest.approx(1, abs=0.02)
    assert score["high"] > np.abs(wild).mean() / 1.25
