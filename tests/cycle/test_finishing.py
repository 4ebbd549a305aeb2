"""A claim always ends in a result, and what would spoil one stops the study before it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from tests.cycle.shop import CANDIDATES, RIVALS, Shop, month
from tests.ledger.world import claims

MODULE = """
import os

import numpy as np
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold


class Picky(Ridge):
    def predict(self, X):
        if not (odd := X[:, 0] > 100).any():
            return super().predict(X)
        match os.environ.get("PICKY"):
            case "memory":
                raise MemoryError
            case "nan":
                return np.where(odd, np.nan, super().predict(X))
            case "mended":
                return super().predict(X)
        raise ValueError(f"cannot take {X[odd, 0]}")


class Dicey(Ridge):
    def fit(self, X, y):
        return super().fit(X, y + np.random.default_rng().normal(size=len(y)))


def stacked():
    return StackingRegressor([("a", Ridge()), ("b", Ridge(500))], Ridge(), cv=KFold(5, shuffle=True))
"""
ODD = [900, 901, 950]  # test rows, whose price is far above any other


def own(name):
    return {"name": "own", "model": "estimator", "class": f"finishing_models.{name}"}


@pytest.fixture
def odd_shop(tmp_path):
    shop = Shop.opened(tmp_path / "shop")
    (shop.root / "finishing_models.py").write_text(MODULE)
    rows = pd.read_csv(shop.file)
    rows.loc[ODD, "price"] = 123.456
    rows.to_csv(shop.file, index=False)
    return shop


@pytest.mark.parametrize("fault", ["raise", "nan"])
def test_rows_on_which_the_winner_fails_get_the_training_median(odd_shop, monkeypatch, fault):
    monkeypatch.setenv("PICKY", fault)
    result = odd_shop.write(candidates=[own("Picky")]).cli("run", "--final", "--json")

    assert (result.exit_code, result.json["test"]["failed"]) == (
        1,
        [{"name": "own", "role": "model", "rows": 3}],
    )
    assert "failed on 3 test rows, which got the training median" in result.json["claim"]
    table = pd.read_csv(odd_shop.folder / "test" / "predictions.csv", index_col="order")
    is_odd = table.index.isin(pd.read_csv(odd_shop.file)["order"][ODD])
    median = pd.read_parquet(odd_shop.folder / "data" / "train.parquet")["sales"].median()
    assert table["prediction"][is_odd].tolist() == pytest.approx([median] * 3)
    assert table["residual"][~is_odd].abs().max() < 5
    assert claims(odd_shop)[0]["headline"]["model"] == pytest.approx(table["residual"].abs().mean())
    assert (odd_shop.ok("status")["live"], odd_shop.cli("refit").exit_code) == (None, 1)
    assert "123.456" not in (odd_shop.folder / "test" / "result.json").read_text("utf-8")
    odd_shop.ok("verify", "--replay")


def as_loser(shop, **test):
    candidates = [*CANDIDATES, own("Picky") | {"params": {"alpha": 1e4}}]
    return shop.write(candidates=candidates, test={"bootstrap": RIVALS["bootstrap"]} | test)


def test_a_baseline_that_fails_keeps_the_model_from_going_live(odd_shop):
    result = as_loser(odd_shop, baseline="own").cli("run", "--final")
    assert (result.exit_code, odd_shop.ok("status")["live"]) == (1, None)
    assert "the baseline (own) failed on 3 test rows" in result.stderr


@pytest.mark.parametrize(("require", "code"), [([], 0), (["mae < 99 * compare.own.mae"], 1)])
def test_a_rival_that_fails_is_reported_and_meets_no_line(odd_shop, require, code):
    as_loser(odd_shop, compare=[{"name": "own", "candidate": "own"}], require=require)

    result = odd_shop.cli("run", "--final")

    assert (result.exit_code, bool(odd_shop.ok("status")["live"])) == (code, not code)
    assert "The rival own failed on the test rows" in " ".join(result.stdout.split())
    assert claims(odd_shop)[0]["headline"]["n"] == 240


def test_a_fault_of_the_machine_is_tried_again_under_the_same_claim(odd_shop, monkeypatch):
    odd_shop.write(candidates=[own("Picky")]).freeze()
    monkeypatch.setenv("PICKY", "memory")
    assert (odd_shop.cli("test").exit_code, claims(odd_shop)[0]["headline"]) == (5, None)
    monkeypatch.setenv("PICKY", "mended")
    test = odd_shop.ok("test")["test"]
    assert (test["standing"], "failed" in test, len(claims(odd_shop))) == ("confirmatory", False, 1)


def test_a_shuffling_splitter_is_seeded(odd_shop):
    first = odd_shop.write(candidates=[own("stacked")]).score()["test"]
    shutil.rmtree(odd_shop.folder)
    again = odd_shop.score()["test"]
    assert (again["replay"], again["model"]) == (True, first["model"])


@pytest.mark.parametrize("refit", [False, True])
def test_a_fit_that_does_not_repeat_is_found_before_the_claim(odd_shop, refit):
    result = odd_shop.write(candidates=[own("Dicey")], selection={"refit": refit}).cli("run", "--final")
    assert (result.exit_code, "another model each time" in result.stderr, claims(odd_shop)) == (2, True, [])


@pytest.mark.parametrize(
    "dates",
    [["2052-04-11"], ["2024-05-27"], ["2052-04-11", "2034-04-11"], ["2025-04-11"] * 8],
    ids=["years", "weeks", "two", "a day"],
)
def test_a_stray_date_stops_the_split(tmp_path, dates):
    shop = Shop.opened(tmp_path)
    rows = pd.read_csv(shop.file)
    rows.loc[800 : 799 + len(dates), "day"] = dates
    rows.to_csv(shop.file, index=False)

    result = shop.cli("run", "--final")

    assert (result.exit_code, claims(shop)) == (2, [])
    assert "rows.csv, line 802" in result.stderr
    assert dates[0] not in result.stderr


@pytest.mark.parametrize(
    "latest",
    [month(4)[:8], month(4)[::12], month(7), month(4)[160:]],
    ids=["one day", "a quiet month", "after a pause", "after a holiday"],
)
def test_honest_dates_do_not(tmp_path, latest):
    shop = Shop.opened(tmp_path)
    shop.append(latest)
    assert shop.ok("split")["rows"]["test"] >= len(latest)


@pytest.mark.parametrize("mark", ["unknown", "-999"])
def test_a_row_without_its_measure_moves_no_other(project, mark):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"way": [f"{km} km" for km in generator.integers(1, 90, 1000)]})
    rows.assign(y=generator.normal(size=1000)).to_csv(file := project.root / "rows.csv", index=False)
    project.write(
        columns={"way": {"unit": "km"}, "y": {"role": "target"}},
        data={"path": "rows.csv", "missing": [mark]},
        candidates=CANDIDATES,
    )

    def training_targets():
        project.ok("split")
        return set(pd.read_parquet(project.folder / "data" / "train.parquet")["y"])

    before = training_targets()
    file.write_text(f"{file.read_text()}{mark},0.5\n")
    # The splits keep their shares, so one row may cross each of the two edges.
    assert len(before - training_targets()) <= 1


def test_a_blind_export_that_was_killed_is_finished_by_the_next(shop, tmp_path):
    shop.ok("export", "--blind", whole := tmp_path / "whole")
    (killed := tmp_path / "killed").mkdir()
    shutil.copy(whole / "train.csv", killed)
    (killed / ".unfinished-0123456789ab").write_text("order,day")

    shop.ok("export", "--blind", killed)

    assert {f.name: f.read_bytes() for f in killed.iterdir()} == {
        f.name: f.read_bytes() for f in whole.iterdir()
    }
    (killed / "test_inputs.csv").unlink()
    (killed / "train.csv").write_text("someone's own")
    assert shop.cli("export", "--blind", killed).exit_code == 2
