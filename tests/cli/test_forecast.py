"""A study with lags, from the split to the predictions."""

import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import deliverycli
from deliverycli.data.folds import Purging, make_folds
from deliverycli.data.rows import Rows
from deliverycli.errors import DataError
from tests.harness import Project

DAYS = pd.date_range("2024-01-01", periods=200)
COLUMNS = {
    "day": {"role": "time"},
    "sales": {"role": "target"},
    "price": {},
    "last_week": {"formula": 'lag(sales, "7d")'},
    "usual": {"formula": 'rolling_mean(sales, "14d")'},
}
DATA = {"path": "rows.csv", "series": ["store"], "horizon": "7d", "test_last": "40d"}
NAIVE = {"name": "naive", "model": "formula", "formula": 'lag(sales, "7d")'}
RIDGE = {"name": "ridge", "model": "ridge"}
SHORT = "history is too short"


def sales(days=DAYS, seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.MultiIndex.from_product([days, ["a", "b", "c"]], names=["day", "store"]).to_frame(index=False)
    frame["price"] = generator.uniform(1, 3, len(frame)).round(3)
    level = frame.store.map({"a": 50, "b": 80, "c": 120}) + 4 * frame.day.dt.day_of_week
    return frame.assign(sales=(level - 8 * frame.price + generator.normal(0, 3, len(frame))).round(2))


def study(project, frame=None, **sections):
    (sales() if frame is None else frame).to_csv(project.root / "rows.csv", index=False)
    usual = {"columns": COLUMNS, "data": DATA, "candidates": [NAIVE, RIDGE], "test": {"baseline": "naive"}}
    return project.write(**usual | sections)


def predict(project, frame, *options):
    frame.to_csv(project.root / "new.csv", index=False)
    return project.cli("predict", project.root / "new.csv", "--output", project.root / "out.csv", *options)


def written(project):
    return pd.read_csv(project.root / "out.csv", keep_default_na=False)


@pytest.mark.parametrize(("refit", "last_known"), [(False, "2024-04-23"), (True, "2024-06-02")])
def test_the_frozen_model_knows_nothing_within_a_horizon_of_what_follows(project, refit, last_known):
    """Validation starts on 30 April, and the test on 9 June."""

    def model_if_changed_after(day):
        frame = sales()
        frame.loc[frame.day > day, "sales"] += 5
        study(project, frame, candidates=[RIDGE], test={}, selection={"refit": refit}).freeze()
        return (project.folder / "freeze" / "model.npz").read_bytes()

    original = model_if_changed_after(DAYS[-1])

    assert model_if_changed_after(last_known) == original
    assert model_if_changed_after(pd.Timestamp(last_known) - pd.Timedelta(days=1)) != original


def test_folds_and_early_stopping_end_a_horizon_before_their_held_out_rows(project, monkeypatch):
    from deliverycli.models.trees import boosting

    seen, original = [], boosting._stop_early
    monkeypatch.setattr(boosting, "_stop_early", lambda *given: seen.append(given[1]) or original(*given))
    study(project, candidates=[{"model": "boosting"}], test={}).ok("run", "--jobs", 1)
    rows = Rows(pd.DataFrame({"t": np.arange(40.0)}), np.arange(40))

    assert [np.count_nonzero(~fitted & ~watched) for fitted, watched in seen] == [6 * 3]
    assert [(fit.sum(), held.argmax()) for fit, held in make_folds(rows, "t", 3, Purging("4"))] == [
        (7, 10),
        (17, 20),
        (27, 30),
    ]
    with pytest.raises(DataError, match="first of 3 folds"):
        make_folds(rows, "t", 3, Purging("11"))


def test_each_window_shows_so_that_a_bad_month_does(project):
    frame = sales()
    frame.loc[frame.day.between("2024-03-25", "2024-04-15"), "sales"] *= np.resize([0.5, 1.5], 66)

    result = study(project, frame, selection={"folds": 3}).cli("run")

    report = json.loads((project.folder / "report" / "report.json").read_text())
    windows = report["selection"]["windows"]
    assert [(w["start"], w["end"], w["rows"]) for w in windows] == [
        ("2024-02-10", "2024-03-20", 120),
        ("2024-03-21", "2024-04-29", 120),
        ("2024-04-30", "2024-06-08", 120),
    ]
    naive = frame.groupby("store").sales.diff(7).abs()
    for window in windows:
        assert window["baseline"] == pytest.approx(
            naive[frame.day.between(window["start"], window["end"])].mean()
        )
    assert windows[1]["score"] > 3 * windows[0]["score"]
    assert [line.split()[0] for line in result.stdout.splitlines() if "worst" in line] == ["2024-03-21"]
    assert "2024-03-21 to 2024-04-29" in (project.folder / "report" / "report.html").read_text("utf-8")


def test_the_windows_follow_another_baseline_and_nothing_is_fitted_again(project, tmp_path_factory):
    def selected(one):
        return {path.name: path.read_bytes() for path in (one.folder / "select").iterdir()}

    study(project, test={}).ok("run")
    before = selected(project)

    result = project.write(test={"baseline": "naive"}).cli("run")
    afresh = study(Project(tmp_path_factory.mktemp("afresh")))
    for step in ("split", "audit", "select"):
        afresh.ok(step)

    assert selected(project) == before == selected(afresh)
    windows = json.loads((project.folder / "report" / "report.json").read_text())["selection"]["windows"]
    frame = sales()
    naive = frame.groupby("store").sales.diff(7).abs()
    expected = [naive[frame.day.between(window["start"], window["end"])].mean() for window in windows]
    assert len(windows) == 4 and [window["baseline"] for window in windows] == pytest.approx(expected)
    assert re.search(r"window +rows +MAE +baseline", result.stdout)


def test_predict_takes_its_history_from_the_same_rows_and_says_when_it_is_short(project):
    study(project).ok("run", "--final")
    scored = pd.read_csv(project.folder / "test" / "predictions.csv").prediction
    frame = sales().tail(3 * 27).sample(frac=1, random_state=0)
    is_ahead = (frame.day > DAYS[-8]).to_numpy()
    frame.loc[is_ahead, "sales"] = np.nan

    result = predict(project, frame)

    predicted = written(project)[is_ahead]
    assert result.exit_code == 0 and SHORT not in result.stderr
    assert not predicted.out_of_range.str.contains(SHORT).any()
    np.testing.assert_allclose(np.sort(predicted.prediction), np.sort(scored.tail(21)))
    model = deliverycli.load(project.folder)
    np.testing.assert_allclose(model.predict(frame).prediction[is_ahead], predicted.prediction)

    without_first_day = frame[frame.day > frame.day.min()]
    assert f"{SHORT} for 3 rows" in predict(project, without_first_day).stderr
    too_far = frame.assign(sales=frame.sales.where(frame.day <= DAYS[-10]))
    with pytest.warns(UserWarning, match=f"{SHORT} for 12 rows"):
        is_flagged = model.predict(too_far).out_of_range.str.contains(SHORT)
    assert is_flagged[frame.day >= DAYS[-2]].all() and not is_flagged[frame.day == DAYS[-3]].any()
    result = predict(project, frame.drop(columns="sales"))
    assert result.exit_code == 2 and "needs its history" in result.stderr


@pytest.mark.parametrize("features", [["last_week", "usual"], []], ids=["model", "baseline alone"])
def test_one_sealed_row_in_the_history_is_a_look(project, features):
    columns = {name: COLUMNS[name] for name in ["day", "sales", "price", *features]} | {
        "store": {"type": "category"}
    }
    study(project, columns=columns).freeze()
    frame, later = sales(), sales(DAYS[-1:] + pd.Timedelta(days=7)).assign(sales=np.nan)
    sealed = frame.tail(1).assign(price=np.nan)

    assert predict(project, pd.concat([frame.head(480), later])).exit_code == 0
    refused = predict(project, pd.concat([frame.head(480), sealed, later]))
    assert refused.exit_code == 4 and "1 sealed test row" in refused.stderr
    with pytest.warns(UserWarning) as caught:
        deliverycli.load(project.protocol, project.root / "runs").predict(pd.concat([sealed, later]))
    assert "sealed test rows" in str(caught[0].message)
    assert project.cli("test").exit_code == 4


def test_adding_lags_does_not_make_spent_rows_fresh(project):
    plain = {name: COLUMNS[name] for name in ("day", "sales", "price")} | {"store": {"type": "category"}}
    study(project, columns=plain, candidates=[RIDGE], test={}).ok("run", "--final")

    assert study(project).cli("run", "--final").exit_code == 4


def test_development_rows_are_history_for_a_stress_file_and_test_rows_are_not(project):
    frame = sales(DAYS.delete(slice(160, 170)))
    following, last = sales(DAYS[160:167], seed=1), sales(DAYS[-7:] + pd.Timedelta(days=7), seed=2)
    for name, rows in (("following", following), ("last", last)):
        rows.to_csv(project.root / f"{name}.csv", index=False)
    stress = {name: {"path": f"{name}.csv"} for name in ("following", "last")}
    study(project, frame, data=DATA | {"test_last": "30d"}, stress=stress)

    scores = project.ok("run", "--final")["stress"]

    week_before = frame[frame.day.isin(DAYS[153:160])].sales.to_numpy()
    assert scores["following"]["baseline"]["mae"] == pytest.approx(
        (following.sales - week_before).abs().mean()
    )
    assert scores["last"]["baseline"]["mae"] > 20  # with no history, the naive rule is a median


def test_the_audit_tells_a_declared_lag_from_a_later_target(project):
    frame = sales()
    frame["sales"] = frame.sales.groupby([frame.store, frame.day.dt.day_of_week]).transform("first")
    frame["sales"] += np.repeat(np.arange(200) / 10, 3)  # so that last week's rebuilds it exactly
    columns = COLUMNS | {"store": {"type": "category"}}
    assert study(project, frame, columns=columns).cli("run").exit_code == 0

    frame = sales()
    frame["ahead"] = frame.groupby("store").sales.shift(-9)
    columns |= {"ahead": {"role": "after"}, "slip": {"formula": 'lag(ahead, "7d")'}}
    result = study(project, frame, columns=columns).cli("run")
    assert result.exit_code == 1 and "derived_from_target: slip holds" in result.stdout


@pytest.mark.parametrize("transform", [None, "log"])
def test_trees_follow_a_rising_level_as_the_change_from_an_offset(project, transform):
    frame = sales()
    step = np.repeat(np.arange(200.0), 3)
    frame["sales"] = 10 * 1.02**step if transform else 10 + 3 * step
    trees = {"model": "boosting", "trees": 20, "transform": transform}
    candidates = [trees | {"name": "level"}, trees | {"name": "change", "offset": "last_week"}]

    board = study(project, frame, candidates=candidates, test={}).freeze()["selection"]

    level, change = (candidate["score"] for candidate in board["candidates"])
    assert change < 1e-6 and level > 30
    assert project.edit("offset: last_week", "offset: sales").cli("run").exit_code == 2


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH")
def test_under_a_custodian_the_lags_are_the_same_and_the_horizon_is_fixed(
    project, tmp_path_factory, monkeypatch
):
    key, handed = project.root / "key", Project(project.root / "analyst")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    study(project, selection={"refit": True}).ok("seal", "--to", f"{key}.pub", "--output", handed.root)

    assert handed.edit("horizon: 7d", "horizon: 1d").cli("run").exit_code == 2
    sealed = handed.edit("horizon: 1d", "horizon: 7d").ok("run", "--final", "--key", key)

    monkeypatch.setenv("DELIVERYCLI_HOME", str(tmp_path_factory.mktemp("home")))
    in_the_open = project.ok("run", "--final")
    assert sealed["freeze"]["fitted_rows"] == in_the_open["freeze"]["fitted_rows"] == 3 * (160 - 6)
    assert sealed["test"]["model"]["mae"] == pytest.approx(in_the_open["test"]["model"]["mae"])


@pytest.mark.parametrize("inputs", [["price"], []], ids=["with a price", "lags alone"])
def test_other_stores_with_the_same_names_and_days_are_fresh_rows(project, inputs):
    columns = {name: COLUMNS[name] for name in ["day", "sales", "last_week", "usual", *inputs]}
    study(project, columns=columns, candidates=[RIDGE], test={}).ok("run", "--final")

    study(project, sales(seed=1), name="abroad", columns=columns, candidates=[RIDGE], test={})

    assert project.ok("run", "--final")["test"]["standing"] == "confirmatory"
