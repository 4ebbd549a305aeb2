"""`monitor`: which model, which rows, what it finds, and what its look means for a later test."""

import shutil

import numpy as np
import pandas as pd
import pytest

import deliverycli
from tests.cycle.shop import CANDIDATES, COLUMNS, RIVALS, Shop, month
from tests.harness import run_cli
from tests.ledger.world import move_to, refusal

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


def test_decay_fails_the_command_and_says_since_when_why_and_what_to_do(shop, with_charts):
    shop.append(month(4), month(5, noise=1.6, price=3))

    result = shop.monitor()

    found = result.json
    assert (result.exit_code, found["status"], found["since"]) == (1, "decayed", "2024-06-01")
    assert found["verdict"].startswith("Worse since 1 June 2024. The input price rose, from ")
    assert "Train it again" in found["verdict"]
    page = (shop.folder / "monitor" / "monitor.html").read_text("utf-8")
    assert "Worse since 1 June 2024. The input price rose" in page
    assert (page.count("<svg"), "could not be drawn" in page) == (4, False)


def test_too_few_rows_say_how_many_more_are_needed(shop):
    rows = month(4)
    few = shop.monitor(shop.save(rows[:3]))
    assert (few.exit_code, few.json["status"], few.json["decayed"]) == (0, "too_few_rows", False)
    assert f"about {(more := few.json['more_rows'])} more rows" in few.json["verdict"]
    assert shop.monitor(shop.save(rows[: 3 + 2 * more])).json["status"] == "steady"


def test_an_input_that_went_missing_is_the_first_thing_to_mend(shop):
    found = shop.monitor(shop.save(month(4).assign(price=np.nan))).json
    assert "price is now missing in 100% of rows" in found["verdict"]
    assert "Find out why price went missing" in found["verdict"]


def test_a_doubled_error_shows_in_thirty_daily_rows(tmp_path):
    shop = Shop.opened(tmp_path, 1)
    pd.concat(month(number, each_day=1) for number in range(12)).to_csv(shop.file, index=False)
    shop.score()
    statuses = [
        [shop.monitor(shop.save(month(later, noise, each_day=1))).json["status"] for later in range(12, 16)]
        for noise in (1, 2)
    ]
    assert statuses == [["steady"] * 4, ["decayed"] * 4]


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
        ({"columns": COLUMNS | {"square": {"formula": "price * price"}}}, "`columns`"),
        ({"data": {"path": "rows.csv", "test_last": "1mo", "where": "price < 14"}}, "`data.where`"),
        ({"data": {"path": "rows.csv", "test_last": "10d"}}, "`data.test_last`"),
        ({"selection": {"metric": "rmse"}}, "`selection`"),
        ({"test": RIVALS | {"require": ["mae < 3"]}}, "`test`"),
    ],
)
def test_a_choice_after_the_look_is_in_doubt_on_any_machine(shop, edit, named, tmp_path, monkeypatch):
    shop.append(month(4))
    shop.monitor()
    monkeypatch.setenv("DELIVERYCLI_HOME", str(tmp_path / "elsewhere"))

    refused = shop.write(**edit).cli("run", "--final")

    assert refused.exit_code == 4
    assert f"{named} changed after that" in " ".join(refused.stderr.split())


def test_deleting_monitored_rows_from_the_file_is_in_doubt(shop):
    may = month(4)
    shop.monitor(shop.save(may))
    shop.append(may[~may["day"].between("2024-05-10", "2024-05-15")])
    refused = shop.cli("run", "--final")
    assert refused.exit_code == 4
    assert "the set of monitored rows in the data changed" in " ".join(refused.stderr.split())


def test_more_rows_or_another_file_name_after_the_look_cost_nothing(shop):
    shop.append(month(4), month(5)[:100])
    shop.monitor()
    shop.append(month(5)[100:])
    shop.file.rename(shop.root / "june.csv")
    shop.write(data={"path": "june.csv", "test_last": "1mo"})
    assert shop.score()["test"]["standing"] == "confirmatory"


@pytest.mark.parametrize("by_folder", [False, True])
def test_a_look_reaches_another_clone_through_the_shared_ledger(shop, tmp_path, by_folder):
    shop.write(ledger={"folder": str(tmp_path / "shared")}).ok("ledger create")
    shop.ok("test")
    shop.append(month(4))
    other = Shop(shutil.copytree(shop.root, tmp_path / "other"))
    shop.monitor(model=shop.folder if by_folder else None)
    move_to(tmp_path / "elsewhere")
    assert "an earlier monitor" in refusal(other.write(candidates=OTHER))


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


@pytest.mark.parametrize(
    "edit", [{"candidates": OTHER}, {"data": {"path": "rows.csv", "test_last": "1mo", "where": "price < 11"}}]
)
def test_a_choice_before_the_look_costs_nothing(shop, edit):
    shop.write(**edit).append(month(4))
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
