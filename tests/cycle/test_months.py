"""Append, monitor, test, refit: month after month, with no edit and no flag."""

import shutil

import numpy as np
import pandas as pd
import pytest

import deliverycli
from deliverycli.data.dataset import make_dataset
from deliverycli.protocol.load import load_protocol
from deliverycli.seal.keys import fingerprint, keyed
from deliverycli.seal.overlap import with_scored
from tests.cycle.shop import CANDIDATES, RIVALS, Shop, month


def live_through(shop, months, target):
    """Each month's exit code of `monitor`, and the last report."""
    codes, scores = [], []
    for rows in months:
        shop.ok("refit")
        predicted = deliverycli.load(shop.folder / "refit").predict(rows)["prediction"]
        error = np.abs(predicted - rows[target]).mean()
        shop.append(rows)

        watched = shop.monitor()
        report = shop.ok("run", "--final")

        codes.append(watched.exit_code)
        scores.append(report["test"]["model"]["mae"])
        assert (watched.json["new"]["n"], report["test"]["n"]) == (len(rows), len(rows))
        assert watched.json["new"]["mae"] == pytest.approx(error)
        assert report["test"]["compare"]["live"]["model"]["mae"] == pytest.approx(error)
        assert report["test"]["standing"] == "confirmatory"
        assert f"monitor scored an earlier model on about {len(rows)} of the test rows" in report["claim"]
        assert report["history"][-1]["previous"] == pytest.approx(error)
    assert [result["score"]["estimate"] for result in report["history"][1:]] == scores
    shop.ok("verify")
    return codes, report


def test_three_months_of_a_shop(shop, with_charts):
    codes, report = live_through(shop, [month(4), month(5), month(6, noise=1.6)], "sales")

    assert codes == [0, 0, 1]
    assert [result["start"] for result in report["history"]] == [f"2024-0{m}-01" for m in (4, 5, 6, 7)]
    page = (shop.folder / "report" / "report.html").read_text("utf-8")
    assert "2024-05-01 to 2024-05-31" in page
    assert "the refit of line (untested itself)" in page


def test_a_narrow_files_new_month_is_not_taken_for_an_old_one(tmp_path):
    protocol, earlier = load_protocol(Shop.opened(tmp_path).protocol), None
    for months in (9, 10, 11):
        pd.concat(month(number, each_day=60) for number in range(months)).to_csv(
            tmp_path / "rows.csv", index=False
        )
        rows = fingerprint(keyed(protocol, make_dataset(protocol, tmp_path.joinpath).selections))
        assert earlier is None or with_scored(rows, earlier, is_random_split=False) == (0, 0)
        earlier = rows


@pytest.mark.thorough
def test_a_year_of_bikes(shared_data, tmp_path):
    rows = pd.read_csv(shared_data / "hour.csv")
    inputs = ["hr", "workingday", "weathersit", "temp", "hum"]
    bikes = Shop(tmp_path).write(
        columns={"instant": {"role": "id"}, "dteday": {"role": "time", "type": "datetime"}}
        | {name: {} for name in inputs}
        | {"cnt": {"role": "target"}},
        data={"path": "rows.csv", "test_last": "1mo"},
        candidates=[
            {"name": "usual", "model": "median", "by": ["hr", "workingday"]},
            {"name": "line", "model": "ridge"},
        ],
        selection={"refit": True},
        test=RIVALS,
    )
    bikes.append(rows[rows["yr"] == 0])
    bikes.ok("run", "--final")

    codes, report = live_through(bikes, [part for _, part in rows[rows["yr"] == 1].groupby("mnth")], "cnt")

    assert len(report["history"]) == 13
    # March 2012 had half as many riders again as February, and more than any month before it.
    assert codes[2] == 1
    assert 0 in codes


def previous_model(shop):
    return shop.freeze()["freeze"]["rivals"][0]["model"]


def test_previous_is_the_model_that_was_put_back_after_exploring(shop):
    shop.write(candidates=[{"name": "weak", "model": "ridge", "penalty": 1e6}]).freeze()
    shop.ok("test", "--exploratory")
    shop.write(candidates=CANDIDATES).score()
    shop.append(month(4))
    assert previous_model(shop) == shop.monitor(shop.save(month(6))).json["model"] == "line"


def test_previous_is_the_latest_after_old_copies_are_deleted(shop):
    for number in (4, 5, 6):
        shop.append(month(number))
        shop.write(candidates=[{"name": f"of {number}", "model": "ridge"}]).score()
    for old in sorted((shop.folder / "scored").iterdir())[:2]:
        shutil.rmtree(old)
    shop.append(month(7))
    assert previous_model(shop) == shop.monitor(shop.save(month(9))).json["model"] == "of 6"


def test_a_refit_is_kept_although_its_test_was_copied_before_it(shop):
    shop.write(candidates=[{"name": "other", "model": "ridge", "penalty": 5}]).freeze()
    shop.write(candidates=CANDIDATES).score()
    shop.ok("refit")
    shop.append(month(4))
    first = shop.score()["test"]
    shop.ok("refit")
    shutil.rmtree(shop.folder / "freeze")
    assert previous_model(shop) == "the refit of line (untested itself)"
    assert shop.ok("test")["test"] == first


def test_a_damaged_previous_model_is_not_left_out_in_silence(shop):
    shop.append(month(4))
    for step in ("split", "audit", "select"):
        shop.ok(step)
    shutil.rmtree(shop.folder / "test")
    next(shop.folder.glob("scored/*/test/predictions.csv")).write_text("saved again")
    result = shop.cli("freeze")
    assert result.exit_code == 3 and "predictions.csv has changed" in result.stderr
