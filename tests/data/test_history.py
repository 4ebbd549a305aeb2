"""Lags and windows, against a slow twin that reads the definition row by row."""

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.records import SPLITS
from deliverycli.errors import ProtocolError
from tests.data.helpers import CATEGORY, TARGET, in_file_order, protocol_of, refusal, save, split

TIME = {"role": "time"}
STATISTICS = ("mean", "min", "max", "std")
BASE = {"t": TIME, "store": CATEGORY, "y": TARGET}
LAGS = {"last": {"formula": 'lag(y, "2d")'}} | {
    name: {"formula": f'rolling_{name}(y, "9d")'} for name in STATISTICS
}
WEEKLY = {"series": "store", "horizon": "2d"}


def panel(days=60, seed=0):
    times = pd.date_range("2024-01-01", periods=days)
    frame = pd.MultiIndex.from_product([times, ["a", "b", "c"]], names=["t", "store"]).to_frame(index=False)
    return frame.assign(y=np.random.default_rng(seed).normal(100, 10, len(frame)).round(4))


def twin(frame, horizon, window):
    def one(row):
        own = frame[frame.store == row.store]
        inside = own.y[(own.t <= row.t - horizon) & (own.t > row.t - horizon - window)]
        return {"last": own.y[own.t == row.t - horizon].mean(), **inside.agg(list(STATISTICS))}

    return pd.DataFrame([one(row) for row in frame.itertuples()])


def derived(folder, frame, columns, **data):
    return in_file_order(split(save(folder / "rows.csv", frame), columns, **data))


@pytest.mark.parametrize("shape", ["gaps", "repeats", "irregular", "numbers"])
def test_lags_and_windows_are_those_of_the_definition(tmp_path, shape):
    generator, frame = np.random.default_rng(1), panel()
    frame = frame.sample(frac=0.8, replace=shape == "repeats", random_state=1).reset_index(drop=True)
    frame["y"] = np.where(generator.random(len(frame)) < 0.1, np.nan, generator.normal(size=len(frame)))
    if shape == "irregular":
        frame["t"] += pd.to_timedelta(generator.choice([0, 0, 1, 7, 1000], len(frame)), "min")
    columns, data, step = BASE | LAGS, WEEKLY, pd.Timedelta(days=1)
    written = frame
    if shape == "numbers":  # tenths, which no float holds exactly
        written = frame.assign(t=frame.t.dt.day_of_year / 10)
        spans = {name: c["formula"].replace('"2d"', "0.2").replace("9d", "0.9") for name, c in LAGS.items()}
        columns, data = BASE | {n: {"formula": f} for n, f in spans.items()}, WEEKLY | {"horizon": 0.2}

    found = derived(tmp_path, written, columns, **data)

    expected = twin(frame, 2 * step, 9 * step).loc[found.index]
    assert expected["last"].notna().sum() > 15
    np.testing.assert_allclose(found[list(LAGS)], expected[list(LAGS)], atol=1e-12)


def test_changing_every_later_value_changes_no_feature(tmp_path):
    frame = panel().assign(returns=lambda rows: rows.y * 0.1)
    columns = BASE | LAGS | {"returns": {"role": "after"}}
    columns |= {"nested": {"formula": 'rolling_std(log(lag(returns, "1d")), "1w") - lag(last, "1d")'}}
    features = [*LAGS, "nested"]
    original = derived(tmp_path, frame, columns, **WEEKLY)

    for day in pd.to_datetime(["2024-01-12", "2024-02-06", "2024-02-25"]):
        unknown = frame.t > day - pd.Timedelta(days=2)
        changed = frame.copy()
        changed.loc[unknown, ["y", "returns"]] *= 1e12
        found = derived(tmp_path, changed, columns, **WEEKLY)

        pd.testing.assert_frame_equal(*(r[r.t <= day][features] for r in (found, original)), check_exact=True)
        next_day = frame.t == day + pd.Timedelta(days=1)
        assert (found["last"][next_day] > 1e12).all()


def test_adding_lags_moves_no_row_and_sorting_changes_no_bit(tmp_path):
    frame = panel().sample(frac=1, replace=True, random_state=0).reset_index(drop=True)
    frame["y"] += np.arange(len(frame)) / 7

    plain = derived(tmp_path, frame, BASE)
    lagged = derived(tmp_path, frame, BASE | LAGS, **WEEKLY)
    backwards = derived(tmp_path, frame[::-1], BASE | LAGS, **WEEKLY)

    assert lagged.split.equals(plain.split)
    np.testing.assert_array_equal(backwards[list(LAGS)][::-1], lagged[list(LAGS)])


@pytest.mark.parametrize(
    ("times", "day", "month_before"),
    [
        (pd.date_range("2024-01-01", "2024-05-31"), "2024-03-31", "2024-02-29"),
        (pd.date_range("2024-01-01", "2024-05-31"), "2024-04-30", "2024-03-30"),
        (pd.date_range("2023-01-01", periods=24, freq="ME"), "2024-04-30", "2024-03-31"),
        (pd.date_range("2023-01-01", periods=24, freq="MS"), "2024-03-01", "2024-02-01"),
    ],
)
def test_a_month_is_a_calendar_month(tmp_path, times, day, month_before):
    frame = pd.DataFrame({"t": times, "y": np.arange(len(times))})
    columns = {"t": TIME, "y": TARGET, "last": {"formula": 'lag(y, "1mo")'}}
    columns |= {"newest": {"formula": 'rolling_max(y, "3mo")'}}

    found = derived(tmp_path, frame, columns, horizon="1mo").set_index("t")

    assert found["last"][day] == found.newest[day] == found.y[month_before]


def test_text_and_dates_can_be_lagged_and_a_rejected_value_is_no_history(tmp_path):
    days = [1, 2, 2, 3, 3, 4, 5, 6, 7, 8]
    frame = pd.DataFrame({"t": days, "sky": list("abbcdefghi"), "y": [1, 2, 4, 5, 5, -9, 7, 8, 9, 9]})
    frame["due"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    columns = {"t": TIME, "y": TARGET | {"range": [0, None], "invalid": "drop"}, "sky": CATEGORY}
    columns |= {name: {"formula": f"lag({of}, 1)"} for name, of in [("a", "sky"), ("b", "y"), ("c", "due")]}

    found = derived(tmp_path, frame, columns, horizon=1).drop_duplicates("t").set_index("t")

    assert found.a.fillna("").to_dict() == {1: "", 2: "a", 3: "b", 5: "e", 6: "f", 7: "g", 8: "h"}
    assert found.b.fillna(0).to_dict() == {1: 0, 2: 1, 3: 3, 5: 0, 6: 7, 7: 8, 8: 9}
    assert found.c[3] == pd.Timestamp("2024-01-03")


def test_earlier_files_are_history_for_later_ones(tmp_path):
    frame = panel()
    whole = split(save(tmp_path / "all.csv", frame), BASE | LAGS, **WEEKLY)
    for name in SPLITS:
        save(tmp_path / f"{name}.csv", frame.iloc[whole.positions(name)])

    files = {"validation_path": "validation.csv", "test_path": "test.csv"}
    parted = split(tmp_path / "train.csv", BASE | LAGS, **WEEKLY, **files)

    for name in SPLITS:
        pd.testing.assert_frame_equal(parted.rows(name).frame, whole.rows(name).frame, check_exact=True)


@pytest.mark.parametrize("own_file", ["validation_path", "test_path"])
def test_no_development_row_carries_a_test_value_even_if_it_is_later(tmp_path, own_file):
    frame = panel()
    is_test = frame.t.between("2024-02-01", "2024-02-10")
    frame.loc[is_test, "y"] = 1e6
    is_apart = is_test if own_file == "test_path" else frame.t > "2024-02-10"
    save(tmp_path / "apart.csv", frame[is_apart])
    data = {own_file: "apart.csv"} | ({} if own_file == "test_path" else {"test_last": "10d"})

    dataset = split(save(tmp_path / "main.csv", frame[~is_apart]), BASE | LAGS, **WEEKLY, **data)

    train, validation, test = (dataset.rows(name).frame[list(LAGS)].max().max() for name in SPLITS)
    assert max(train, validation) < 200 < test


def test_repeated_times_and_spans_of_the_wrong_kind_are_reported(tmp_path):
    file = save(tmp_path / "rows.csv", panel())

    assert "120 rows had the t of another" in split(file, BASE | LAGS, horizon="2d").summary.notices[-1]
    assert "holds dates" in refusal(split, file, BASE | {"a": {"formula": "lag(y, 7)"}}, horizon=1)


@pytest.mark.parametrize(
    ("formula", "horizon", "problem"),
    [
        ('lag(y, "6d")', "1w", "values of y that are not yet known"),
        ('lag(late, "23h")', "1d", "values of late that are not yet known"),
        ('lag(y, "1mo")', "29d", "not yet known"),
        ('lag(y, "30d")', "1mo", "not yet known"),
        ('lag(y, "7d") + y', "1d", "not yet known"),
        ('lag(y, "7d")', None, "no horizon"),
        ('rolling_mean(x, "7d")', None, "none is declared"),
        ('lag(y, "0d")', "1d", "not a span"),
        ("lag(y, -1)", "1d", "a span above 0"),
        ("lag(y, x)", "1d", "a span above 0"),
        ('lag(y, "1m")', "1d", "not a span"),
        ("lag(y, 7)", "1d", "has no unit"),
        ('rolling_mean(store, "7d")', "1d", "a number is needed"),
        ('lag(lag(y, "3d"), "4d")', "1w", None),
        ('lag(y, "1mo")', "4w", None),
        ('lag(y, "12mo")', "365d", None),
        ('lag(x, "1h") + rolling_max(late, "1h")', "1d", None),
    ],
)
def test_a_lag_must_be_known_at_the_horizon(formula, horizon, problem):
    columns = BASE | {"x": {}, "late": {"role": "after"}, "a": {"formula": formula}}
    data = {"path": "rows.csv", "horizon": horizon}
    if problem is None:
        assert protocol_of(columns, data).test_inputs_carry_targets
    else:
        with pytest.raises(ProtocolError, match=problem):
            protocol_of(columns, data)


@pytest.mark.parametrize(
    ("columns", "data", "problem"),
    [
        ({"t": {}, "a": {"formula": "lag(x, 1)"}}, {}, "no column is the time"),
        ({"t": TIME | {"formula": "lag(x, 1)"}}, {}, "a row's own values"),
        ({"y": TARGET | {"formula": "lag(x, 1)"}}, {}, "a row's own values"),
        (
            {"y": TARGET | {"formula": "log(z)"}, "a": {"formula": "lag(z, 1)"}},
            {"horizon": 2},
            "computed from z",
        ),
        ({}, {"where": "lag(x, 1) > 0"}, "reads other rows"),
        ({}, {"series": "y"}, "cannot be known"),
        ({}, {"horizon": "soon"}, "not a span"),
    ],
)
def test_looking_back_has_its_place(columns, data, problem):
    with pytest.raises(ProtocolError, match=problem):
        protocol_of(BASE | columns, {"path": "rows.csv"} | data)


def test_only_lagged_outcomes_make_test_inputs_carry_targets():
    def carries(columns):
        return protocol_of(BASE | columns, {"path": "rows.csv", "horizon": 1}).test_inputs_carry_targets

    assert not carries({"a": {"formula": "lag(x, 1)"}})
    assert carries({"y": TARGET | {"formula": "log(z)"}, "a": {"formula": "lag(z, 1)", "role": "ignore"}})
