"""Origins, latest values and outcomes that come late, against twins that read the definitions row by row."""

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.calendars import continued
from deliverycli.data.folds import Purging, make_folds
from deliverycli.data.rows import joined
from deliverycli.errors import ProtocolError
from tests.data.helpers import CATEGORY, TARGET, in_file_order, protocol_of, save, split
from tests.data.test_history import BASE, TIME, derived, panel

DAY = pd.Timedelta(days=1)
RANGE = {"series": "store", "horizon": ["1d", "7d"], "test_last": "14d"}
FORMULAS = {
    "latest": "last(y)",
    "second": "last(y, 2)",
    "season": 'last_season(y, "7d")',
    "second_season": 'last_season(y, "1w", 2)',
    "mean": 'rolling_mean(y, "9d")',
    "alike": 'rolling_max(y, "20d", by=[promo])',
    "change": 'rolling_mean(abs(y - last(y)), "9d")',
    "before": 'last(lag(y, "3d"))',
    "next": 'lead(promo, "1d")',
    "step": "ahead()",
}


def features(formulas):
    return {name: {"formula": formula} for name, formula in formulas.items()}


COLUMNS = BASE | {"promo": {}} | features(FORMULAS)


def shop(days=60):
    frame = panel(days)
    return frame.assign(promo=np.random.default_rng(1).integers(0, 2, len(frame)))


def nth_latest(values, nth=1):
    return values.iloc[-nth] if len(values) >= nth else np.nan


def twin(frame, row, origin):
    own = frame[frame.store == row.store]
    known = own[own.t <= origin].dropna()
    by_time = known.groupby("t").y.mean()
    in_season = by_time[by_time.index.day_of_week == row.t.day_of_week]
    changes = (known.y - known.t.map(by_time.shift())).abs()
    lagged = pd.Series(own.t[own.t <= origin].sort_values() - 3 * DAY).map(by_time).dropna()
    return {
        "latest": nth_latest(by_time),
        "second": nth_latest(by_time, 2),
        "season": nth_latest(in_season),
        "second_season": nth_latest(in_season, 2),
        "mean": known.y[known.t > origin - 9 * DAY].mean(),
        "alike": known.y[(known.t > origin - 20 * DAY) & (known.promo == row.promo)].max(),
        "change": changes[known.t > origin - 9 * DAY].mean(),
        "before": nth_latest(lagged),
        "next": own.promo[own.t == row.t + DAY].mean(),
        "step": (row.t - origin).days,
        "(scale)": changes.mean(),
    }


def test_every_function_is_that_of_its_definition_amid_gaps_and_repeats(tmp_path):
    frame = shop().sample(frac=1, replace=True, random_state=1).reset_index(drop=True)
    frame["y"] = np.where(frame.index % 11, frame.y + frame.index, np.nan)

    found = derived(tmp_path, frame, COLUMNS, **RANGE).iloc[::2]

    expected = pd.DataFrame(twin(frame, frame.loc[at], origin) for at, origin in found["(origin)"].items())
    assert (expected.notna().sum() > 20).all()
    np.testing.assert_allclose(found[expected.columns], expected, atol=1e-9)


def test_changing_every_outcome_after_an_origin_changes_no_input_from_it(tmp_path):
    frame, inputs = shop(), [*FORMULAS, "smoothed", "(scale)", "(origin)"]
    columns = COLUMNS | features({"smoothed": 'exp_smoothing(y, "7d")'})
    original = derived(tmp_path, frame, columns, **RANGE)

    for origin in pd.to_datetime(["2024-01-12", "2024-02-05", "2024-02-15"]):
        changed = frame.assign(y=frame.y.where(frame.t <= origin, frame.y * 1e9))
        found, is_from_before = derived(tmp_path, changed, columns, **RANGE), original["(origin)"] <= origin

        pd.testing.assert_frame_equal(found[inputs][is_from_before], original[inputs][is_from_before])
        assert (found.latest != original.latest)[~is_from_before].all()


def smoothing_errors(tmp_path, values, formula):
    frame = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=len(values)), "y": values})
    columns = {"t": TIME, "y": TARGET} | features({"smoothed": formula})
    return derived(tmp_path, frame, columns, horizon="1d").eval("smoothed - y")


def test_smoothing_repeats_a_season_and_follows_a_line(tmp_path):
    week = np.tile([5.0, 9, 2, 7, 7, 30, 0], 20)

    assert smoothing_errors(tmp_path, week, 'exp_smoothing(y, "7d")')[28:].abs().max() < 0.01
    assert smoothing_errors(tmp_path, np.arange(300.0), "exp_smoothing(y)")[200:].abs().max() < 0.1


@pytest.mark.parametrize("wander", [0.1, 0.5, 3])
def test_smoothing_is_nearly_as_good_as_the_kalman_filter_of_a_wandering_level(tmp_path, wander):
    random = np.random.default_rng(0)
    values = random.normal(0, wander, 3000).cumsum() + random.normal(size=3000)
    gain = (np.sqrt(wander**4 + 4 * wander**2) - wander**2) / 2
    best = pd.Series(values).ewm(alpha=gain, adjust=False).mean().shift() - values

    assert 0.99 < smoothing_errors(tmp_path, values, "exp_smoothing(y)").std() / best.std() < 1.04


def test_training_steps_are_even_and_stay_put_while_held_out_origins_roll(tmp_path):
    frame = shop(700)
    found = derived(tmp_path, frame, BASE, **RANGE)
    fewer = derived(tmp_path, frame[frame.store != "a"].tail(1200).head(1000), BASE, **RANGE)

    train = found[found.split == "train"]
    counts = pd.crosstab(train["(ahead)"], train.t.dt.day_of_week)
    assert list(counts.index) == [1, 2, 3, 4, 5, 6, 7] and counts.min(axis=None) > 0.5 * counts.mean(
        axis=None
    )
    both = train.merge(fewer[fewer.split == "train"], on=["store", "t"])
    assert len(both) > 500 and (both["(ahead)_x"] == both["(ahead)_y"]).all()
    for name in ("validation", "test"):
        rows = found[found.split == name]
        assert (rows["(ahead)"] == (rows.t - rows.t.min()).dt.days % 7 + 1).all()


def test_a_backtest_holds_each_row_out_once_and_is_fitted_up_to_its_first_origin(tmp_path):
    dataset = split(save(tmp_path / "rows.csv", shop(150)), BASE, **RANGE | {"horizon": ["2d", "30d"]})
    rows = joined(dataset.rows("train"), dataset.rows("validation"))

    folds = make_folds(rows, "t", 5, Purging.of(dataset.protocol))

    assert np.sum([held for _, held in folds], axis=0).max() == 1
    for fitted, held in folds:
        assert rows.frame.t[fitted].max() <= rows.frame["(origin)"][held].min()
    assert rows.frame["(ahead)"][folds[0][1]].max() > 25  # although its period is of 23 days


CALENDARS = {
    "numbers": (np.arange(80) / 10, [0.1, 0.4], 0.8, [0.1, 0.2, 0.3, 0.4]),
    "hours": (pd.date_range("2024-01-01", periods=80, freq="h"), ["1h", "3h"], "6h", [1, 2, 3]),
    "working days": (pd.bdate_range("2024-01-01", periods=80), ["1d", "7d"], "2w", [1, 2, 3, 4, 5]),
    "last working days": (pd.date_range("2012-01", periods=80, freq="BME"), ["1mo", "3mo"], "6mo", [1, 2, 3]),
    "years": (pd.date_range("1940", periods=80, freq="YS"), ["12mo", "24mo"], "48mo", [12, 24]),
}


@pytest.mark.parametrize(("times", "horizon", "test_last", "steps"), CALENDARS.values(), ids=CALENDARS)
def test_origins_and_latest_values_follow_any_calendar(tmp_path, times, horizon, test_last, steps):
    frame, columns = pd.DataFrame({"t": times, "y": range(80)}), {"t": TIME, "y": TARGET}
    columns |= features({"latest": "last(y)"})

    one = derived(tmp_path, frame, columns, horizon=horizon[0])
    test = derived(tmp_path, frame, columns, horizon=horizon, test_last=test_last).query("split == 'test'")

    assert list(one.latest[1:]) == list(range(79))
    assert list(test["(ahead)"]) == 2 * steps
    assert list(test.y - test.latest) == 2 * list(range(1, len(steps) + 1))


@pytest.mark.parametrize(
    "frequency", ["D", "B", "bh", "15min", "W-TUE", "4W", "MS", "ME", "BME", "BMS", "QE", "YS"]
)
def test_a_calendar_is_carried_on(frequency):
    times = pd.date_range("2001-01-01", periods=155, freq=frequency, unit="us").to_numpy()
    horizon = f"{(times[-1] - times[149]) // np.timedelta64(1, 'm')}min"

    _, coming = continued(np.zeros(149, int), np.delete(times[:150], 70), horizon)

    assert list(coming[:5]) == list(times[150:])


@pytest.mark.parametrize("start", ["2024-03-28", "2024-10-24"])
@pytest.mark.parametrize("hours", [1, 24])
def test_nothing_is_younger_than_the_horizon_over_a_change_of_clocks(tmp_path, start, hours):
    times = pd.date_range(start, periods=200, freq="h", tz="Europe/Paris")
    columns = {"t": TIME | {"timezone": "Europe/Paris"}, "y": TARGET}
    columns |= features({"lagged": f'lag(y, "{hours}h")', "newest": 'rolling_max(y, "3h")'})

    found = derived(tmp_path, pd.DataFrame({"t": times, "y": range(200)}), columns, horizon=f"{hours}h")[
        hours:
    ]

    assert (found.y - found.lagged).min() == (found.y - found.newest).min() == hours
    assert found.lagged.isna().sum() <= 1


ORDERS = {"t": TIME, "seller": CATEGORY, "done": {"role": "known_at"}}
ORDERS |= {"y": TARGET | {"formula": "days(done - t)"}}
SO_FAR = {
    "usual": 'rolling_mean(y, "30d", by=seller)',
    "latest": "last(y, by=seller)",
    "lagged": 'lag(y, "5d")',
}


def orders(rows=400):
    generator = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + np.sort(generator.integers(0, 120, rows)) * DAY
    done = times + generator.integers(0, 15, rows) * DAY
    return pd.DataFrame({"t": times, "seller": generator.choice(list("abcd"), rows), "done": done})


def test_an_outcome_counts_only_once_it_is_known(tmp_path):
    frame = orders().assign(y=lambda rows: (rows.done - rows.t).dt.days)

    def so_far(row):
        known = frame[frame.done < row.t]
        own = known[known.seller == row.seller]
        return {
            "usual": own.y[own.done > row.t - 30 * DAY].mean(),
            "latest": own.y[own.done == own.done.max()].mean(),
            "lagged": known.y[known.t == row.t - 5 * DAY].mean(),
        }

    found = derived(tmp_path, frame.drop(columns="y"), ORDERS | features(SO_FAR))[::3]

    expected = pd.DataFrame(map(so_far, frame.loc[found.index].itertuples()))
    assert expected.lagged.notna().sum() > 20
    np.testing.assert_allclose(found[expected.columns], expected)


def test_fits_wait_for_outcomes_and_the_test_ends_where_they_are_complete(tmp_path):
    frame, today = orders(), pd.Timestamp("2024-04-29")
    frame["done"] = frame.done.where(frame.done <= today)

    dataset = split(save(tmp_path / "rows.csv", frame), ORDERS)

    found, train = in_file_order(dataset), dataset.rows("train")
    assert list(found.index) == list(frame.index[frame.t <= today - 14 * DAY])
    for fitted, held in make_folds(train, "t", 3, Purging.of(dataset.protocol)):
        assert (fitted == (train.frame.done < train.frame.t[held].min())).all()
    unknown = (train.frame.done >= found.t[found.split == "validation"].min()).sum()
    assert dataset.summary.overlaps[0].within_horizon == unknown > 0


@pytest.mark.parametrize(
    ("formula", "data", "problem"),
    [
        ('lag(y, "6d")', RANGE, "not yet known at the horizon, 7d"),
        ('lead(y, "1d")', RANGE, "cannot be known in advance"),
        ('last(lead(latest, "9d"))', RANGE, "cannot be known in advance"),
        ("last(promo, by=y)", RANGE, "values of y"),
        ('lag(last(y), "7d")', RANGE, "an origin of its own"),
        ('rolling_mean(latest, "7d")', RANGE, "an origin of its own"),
        ("last(y, 0)", RANGE, "whole number above 0"),
        ("log(promo, by=store)", RANGE, "takes no by="),
        ("ahead(1)", RANGE, "wrong number of arguments"),
        ("ahead()", {}, "none is declared"),
        ("promo", RANGE | {"horizon": ["7d", "1d"]}, "runs backwards"),
        ("promo", RANGE | {"horizon": ["1d", 7]}, "has no unit"),
        ("promo", RANGE | {"horizon": ["1d", "2d", "3d"]}, "two ends of a range"),
        ("promo", RANGE | {"where": "latest > 0"}, "changes with a row's origin"),
    ],
)
def test_what_could_leak_or_has_no_meaning_is_a_mistake(formula, data, problem):
    columns = BASE | {"promo": {}} | features({"latest": "last(y)", "x": formula})

    with pytest.raises(ProtocolError, match=problem):
        protocol_of(columns, {"path": "rows.csv"} | data)
