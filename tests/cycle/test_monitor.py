"""`monitor`: which model, which rows, what it finds, and what its look means for a later test."""

import shutil

import numpy as np
import pandas as pd
import pytest

import deliverycli
from tests.cycle.shop import CANDIDATES, COLUMNS, Shop, month
from tests.harness import run_cli

OTHER = [{"name": "line", "model": "ridge", "penalty": 30}]


def looks(shop):
    return list((shop.folder / "looks").glob("*.json"))


def test_each_month_is_scored_as_the_model_predicts_it(shop):
    months = [month(4), month(5, price=3)]
    shop.append(*months[::-1])

    found = shop.monitor().json

    model = deliverycli.load(shop.folder)
    outputs = model.predict(rows := pd.concat(months, ignore_index=True))
    rows = rows.assign(residual=outputs["prediction"] - rows["sales"])
    rows["covered"] = rows["sales"].between(outputs["low"], outputs["high"])
    assert sum(period["n"] for period in found["periods"]) == len(rows)
    for period in found["periods"]:
        part = rows[rows["day"].between(period["start"], period["end"])]
        expected = part["residual"].abs().mean(), part["residual"].mean(), part["covered"].mean()
        assert (period["mae"], period["signed_mean_error"], period["coverage"]) == pytest.approx(expected)
    assert [shift["column"] for shift in found["moved"]] == ["price"]
    assert (found["test"]["start"], found["test"]["n"], found["decayed"]) == ("2024-04-01", 240, False)


def test_decay_fails_the_command_and_leaves_a_page(shop):
    shop.append(month(4, noise=1.6))

    result = shop.cli("monitor", shop.file)

    assert result.exit_code == 1
    assert "It has decayed" in " ".join(result.stdout.split())
    page = (shop.folder / "monitor" / "monitor.html").read_text("utf-8")
    assert (page.count("<svg"), "could not be drawn" in page) == (4, False)


def test_any_name_of_the_model_and_either_file_give_the_same(shop):
    alone = shop.save(month(4).drop(columns="order"))
    shop.append(month(4))
    found = [shop.monitor(model=model).json["new"] for model in (None, shop.folder, shop.folder / "freeze")]
    assert found == [shop.monitor(alone).json["new"]] * 3


def test_the_refit_is_live_unless_the_frozen_model_is_named(shop):
    shop.ok("refit")
    shop.append(month(4))
    models = (None, shop.folder / "refit", shop.folder / "freeze")
    found = [shop.monitor(model=model).json for model in models]
    assert [each["untested"] for each in found] == [True, True, False]
    assert "untested itself" in found[0]["verdict"]
    assert found[0]["new"] == found[1]["new"] != found[2]["new"]


def test_sealed_rows_are_refused_and_later_ones_are_not(shop):
    shop.append(month(4))
    shop.ok("run")

    refused = shop.monitor()

    assert (refused.exit_code, looks(shop)) == (4, [])
    assert "248 sealed test rows" in refused.stderr
    assert shop.monitor(model=shop.folder / "freeze").exit_code == 3
    assert shop.monitor(shop.save(month(5))).json["folder"].startswith("scored/001")


def test_another_studys_sealed_rows_are_refused(shop):
    shop.append(month(4))
    shop.write(name="second").ok("split")
    assert shop.write(name="study").monitor().exit_code == 4


def test_only_a_tested_model_is_taken(shop, tmp_path):
    new = shop.save(month(4))
    assert shop.monitor(new, shutil.copytree(shop.folder / "freeze", tmp_path / "freeze")).exit_code == 3
    assert shop.monitor(new, tmp_path / "absent").exit_code == 2
    shutil.rmtree(shop.folder / "test")
    assert shop.monitor(new).exit_code == 3


def test_a_file_with_nothing_new_is_refused(shop):
    result = shop.monitor()
    assert (result.exit_code, looks(shop)) == (2, [])
    assert "968 rows because the model was fitted, chosen or tested on them" in result.stderr


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ({"candidates": OTHER}, "`candidates`"),
        ({"selection": {"refit": True}}, "`selection`"),
        ({"columns": COLUMNS | {"square": {"formula": "price * price"}}}, "`columns`"),
        ({"data": {"path": "rows.csv", "test_last": "1mo", "where": "price < 14"}}, "`data.where`"),
    ],
)
def test_a_choice_after_the_look_is_in_doubt_on_any_machine(shop, edit, named, tmp_path, monkeypatch):
    shop.append(month(4))
    shop.monitor()
    monkeypatch.setenv("DELIVERYCLI_HOME", str(tmp_path / "elsewhere"))

    refused = shop.write(**edit).cli("run", "--final")

    assert refused.exit_code == 4
    assert f"{named} changed after that" in " ".join(refused.stderr.split())


def test_a_second_look_clears_no_doubt_and_a_reason_or_going_back_does(shop, tmp_path, monkeypatch):
    shop.append(month(4))
    shop.monitor()
    undone = Shop(shutil.copytree(shop.root, tmp_path / "undone"))
    shop.write(candidates=OTHER).monitor()
    assert shop.cli("run", "--final").exit_code == 4
    assert shop.ok("test", "--disclose", "planned before")["test"]["standing"] == "qualified"

    monkeypatch.setenv("DELIVERYCLI_HOME", str(tmp_path / "elsewhere"))
    undone.write(candidates=OTHER).ok("run")
    assert undone.write(candidates=CANDIDATES).ok("run", "--final")["test"]["standing"] == "confirmatory"


def test_a_choice_before_the_look_costs_nothing(shop):
    shop.write(candidates=OTHER).append(month(4))
    shop.monitor()
    assert shop.ok("run", "--final")["test"]["standing"] == "confirmatory"


def test_without_a_time_new_rows_are_known_by_their_content(tmp_path):
    columns = {name: COLUMNS[name] for name in ("price", "aisle", "sales")}
    shop = Shop.opened(tmp_path, 2, columns=columns, data={"path": "rows.csv", "where": "price < 12"})
    shop.ok("run", "--final")
    new, old = month(2), pd.read_csv(shop.file)

    found = shop.monitor(shop.save(pd.concat([old, new]).sample(frac=1, random_state=0))).json

    assert found["new"]["n"] == (new["price"] < 12).sum()
    rounded = shop.monitor(shop.save(pd.concat([old, new]).round({"price": 1})))
    assert rounded.exit_code == 2
    assert "are rows of the study" in " ".join(rounded.stderr.split())


def test_lags_reach_into_the_studys_rows_and_a_quantile_is_judged_by_its_loss(tmp_path):
    columns = COLUMNS | {"yesterday": {"formula": 'lag(sales, "1d")'}}
    data = {"path": "rows.csv", "test_last": "1mo", "horizon": "1d"}
    candidates = [{"name": "trees", "model": "boosting"}]
    shop = Shop.opened(
        tmp_path, columns=columns, data=data, objective={"quantile": 0.9}, candidates=candidates
    )
    shop.ok("run", "--final")
    shop.ok("refit")
    shop.append(new := month(4))

    alone, whole = shop.monitor(shop.save(new)).json, shop.monitor().json

    predicted = deliverycli.load(shop.folder / "refit").predict(pd.read_csv(shop.file))["prediction"]
    short = new["sales"].to_numpy() - predicted.to_numpy()[-len(new) :]
    assert alone["new"] == whole["new"]
    assert alone["rises"][0]["error"] == pytest.approx(np.maximum(0.9 * short, -0.1 * short).mean())


def test_an_estimators_code_is_bound_to_the_model_and_to_the_look(tmp_path):
    code = "from sklearn.linear_model import Ridge\n\ndef made():\n    return Ridge(alpha={})\n"
    (module := tmp_path / "monthly_model.py").write_text(code.format(1))
    shop = Shop.opened(tmp_path, candidates=[{"model": "estimator", "class": "monthly_model.made"}], test={})
    shop.ok("run", "--final")
    shop.ok("refit")
    shop.append(month(4))
    assert shop.monitor(model=shop.folder).exit_code == 0

    module.write_text(code.format(50))

    assert shop.monitor().exit_code == 3
    assert run_cli("predict", shop.folder / "refit", shop.file).exit_code == 3
    assert "code or files changed after that" in " ".join(shop.cli("run", "--final").stderr.split())
    module.write_text(code.format(1))
    assert shop.ok("run", "--final")["test"]["standing"] == "confirmatory"


def test_rows_of_a_group_that_the_model_has_met_are_left_out(tmp_path):
    columns = {name: COLUMNS[name] for name in ("price", "aisle", "sales")} | {"day": {"role": "group"}}
    shop = Shop.opened(tmp_path, 3, columns=columns, data={"path": "rows.csv"})
    shop.ok("run", "--final")
    found = shop.monitor(shop.save(pd.concat([month(3), month(4)[:50].assign(day="2024-01-01")]))).json
    assert (found["new"]["n"], [left["rows"] for left in found["left_out"]]) == (240, [50])


def test_a_study_of_the_first_release_is_monitored(tmp_path, request):
    root = shutil.copytree(request.config.rootpath / "tests" / "format_1_studies" / "no_id", tmp_path / "old")
    rows = pd.read_csv(root / "rows.csv")
    numbers = rows.select_dtypes("float").columns
    rows[numbers] *= 1.01
    rows[:40].to_csv(root / "later.csv", index=False)

    result = run_cli("monitor", root / "runs" / "no_id", root / "later.csv", "--json")

    assert result.json["new"]["n"] == 40, result.stderr
