"""A study of every step ahead, and the forecasts of its model."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import deliverycli
from deliverycli.errors import DataError
from tests.cli.test_forecast import DAYS, RIDGE, sales
from tests.harness import Project

COLUMNS = {
    "day": {"role": "time"},
    "store": {"type": "category"},
    "region": {"type": "category"},
    "weekday": {},
    "sales": {"role": "target"},
    "season": {"formula": 'last_season(sales, "7d")'},
    "usual": {"formula": 'rolling_mean(sales, "14d")'},
    "step": {"formula": "ahead()"},
}
DATA = {"path": "rows.csv", "series": "store", "horizon": ["1d", "7d"], "test_last": "7d"}
NAIVE = {"name": "naive", "model": "formula", "formula": "last(sales)"}
WORKING_DAYS = pd.bdate_range(DAYS[0], periods=150)


def shops(days=WORKING_DAYS):
    frame = sales(days)
    return frame.assign(
        region=np.where(frame.store == "a", "north", "south"), weekday=frame.day.dt.day_of_week + 1
    )


def written(project, frame, name="rows.csv"):
    frame.to_csv(project.root / name, index=False)
    return project.root / name


def study(project, columns=COLUMNS, frame=None, **sections):
    written(project, shops() if frame is None else frame)
    usual = {"data": DATA, "candidates": [NAIVE, RIDGE], "test": {"baseline": "naive"}}
    return project.write(columns=columns, **usual | sections)


def forecast(project, frame, *options):
    return project.cli("forecast", written(project, frame, "history.csv"), *options)


def table(result):
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout), parse_dates=["day"], converters={"out_of_range": str})


def scored(project):
    rows = pd.read_csv(project.folder / "test" / "predictions.csv")
    return np.sort(rows.prediction)


def test_a_forecast_makes_its_own_rows_and_is_what_the_test_scored(project):
    study(project).freeze()
    history = shops().head(-15).sample(frac=1, random_state=0)
    refused = forecast(project, history)
    assert refused.exit_code == 4 and "15 sealed test rows" in refused.stderr
    assert project.cli("test").exit_code == 0

    found = table(forecast(project, history)).sort_values(["store", "day"], ignore_index=True)

    assert list(found.columns) == ["store", "day", "ahead", "prediction", "low", "high", "out_of_range"]
    assert list(found.day) == 3 * list(WORKING_DAYS[-5:]) and list(found.ahead) == 3 * [1, 2, 3, 4, 5]
    np.testing.assert_allclose(np.sort(found.prediction), scored(project))
    in_python = deliverycli.load(project.folder).forecast(history).sort_values(["store", "day"])
    np.testing.assert_allclose(in_python[["prediction", "low"]], found[["prediction", "low"]])
    assert len(json.loads(forecast(project, history, "--live", "--json").stdout)["predictions"]) == 15

    # Each series goes on from its own end.
    uneven = table(forecast(project, history[(history.store != "a") | (history.day < WORKING_DAYS[-8])]))
    assert list(uneven.day[uneven.store == "a"]) == list(WORKING_DAYS[-8:-3])
    assert "no row with a sales" in forecast(project, history.assign(sales=np.nan)).stderr


def test_future_inputs_come_from_rows_without_a_target_and_missing_ones_are_named(project):
    study(project, COLUMNS | {"price": {}}, objective={"quantile": [0.1, 0.5, 0.9]})
    assert project.cli("run", "--final").exit_code == 0
    frame = shops(pd.bdate_range(DAYS[0], periods=150))
    frame.loc[frame.day >= WORKING_DAYS[-5], ["sales", "region"]] = np.nan

    found = table(forecast(project, frame))

    np.testing.assert_allclose(np.sort(found.prediction), scored(project))
    assert (found["q0.1"] <= found["q0.9"]).all()
    without = forecast(project, frame.head(-15))
    assert without.exit_code == 2 and "future values of price" in without.stderr
    fewer = forecast(project, frame.head(-1))
    assert len(table(fewer)) == 14 and "1 future row, first at day 2024-07-26, store c" in " ".join(
        fewer.stderr.split()
    )

    too_far = frame.assign(sales=frame.sales.where(frame.day < WORKING_DAYS[-6]))
    assert len(table(forecast(project, too_far))) == 15
    with pytest.raises(DataError, match="3 rows past the horizon"):
        deliverycli.load(project.folder).predict(too_far)


def test_a_forecast_in_python_notes_a_look_at_sealed_rows(project: Project):
    study(project).freeze()

    with pytest.warns(UserWarning, match="sealed test rows"):
        deliverycli.load(project.protocol, project.root / "runs").forecast(shops().head(-15))

    assert project.cli("test").exit_code == 4


def test_a_model_without_a_history_cannot_forecast(project):
    study(
        project,
        {name: COLUMNS[name] for name in ("day", "sales", "store")},
        data={"path": "rows.csv"},
        candidates=[RIDGE],
        test={},
    ).freeze()

    result = forecast(project, shops().head(30))

    assert result.exit_code == 2 and "predict" in result.stderr
