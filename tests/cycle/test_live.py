"""Only a model that passed goes live, and every command takes the same one."""

import io
import json
import shutil

import pandas as pd
import pytest

import deliverycli
from tests.cycle.shop import CANDIDATES, COLUMNS, GATED, Shop, month
from tests.harness import ROOT, run_cli
from tests.ledger.world import claims, clone, move_to

BAD = [{"name": "flat", "model": "ridge", "penalty": 1e6}]


@pytest.fixture
def gated(tmp_path):
    """Tested on April and on May, each time with a refit, and with a line on the previous model."""
    shop = Shop.opened(tmp_path / "shop", test=GATED)
    for rows in (month(4), None):
        shop.score()
        shop.ok("refit")
        if rows is not None:
            shop.append(rows)
    return shop


def predictions(shop, *options, model=None):
    new = shop.save(month(20)[:5])
    result = run_cli("predict", model or shop.protocol, new, *options, "--runs", shop.root / "runs")
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


def test_a_model_that_failed_in_june_is_not_live_in_july(gated):
    of_may, date = predictions(gated, model=gated.folder / "refit"), claims(gated)[-1]["date"]
    gated.write(candidates=BAD)
    for number in (5, 6):
        gated.append(month(number))
        assert gated.monitor().json["model"] == "line"
        assert gated.freeze()["freeze"]["rivals"][0]["model"] == "the refit of line (untested itself)"
        assert (gated.cli("test").exit_code, gated.cli("refit").exit_code) == (1, 1)

    live = gated.ok("status")["live"]
    assert (live["model"], live["untested"], live["date"]) == ("line", True, date)
    assert f"from the confirmatory test of {date}" in " ".join(gated.cli("status").stdout.split())
    for model in (None, gated.folder):
        pd.testing.assert_frame_equal(predictions(gated, "--live", model=model), of_may)
    assert not predictions(gated).equals(of_may)


def test_until_a_model_passes_none_is_live_and_the_line_is_dropped(tmp_path):
    shop = Shop.opened(tmp_path, candidates=BAD, test=GATED | {"require": [*GATED["require"], "mae < 2"]})
    shop.freeze()
    assert shop.cli("test").exit_code == 1
    shop.append(month(4))
    assert shop.ok("status")["live"] is None
    assert (shop.monitor().exit_code, shop.cli("predict", shop.file, "--live").exit_code) == (3, 3)
    assert [line["condition"] for line in shop.write(candidates=CANDIDATES).score()["test"]["gates"]] == [
        "mae < 2"
    ]


def test_an_exploratory_model_is_not_live_and_is_labelled_everywhere(gated, tmp_path):
    onnx = pytest.importorskip("onnx")
    before = predictions(gated, "--live")
    gated.write(candidates=[{"name": "try", "model": "ridge", "penalty": 0.02}]).freeze()
    gated.ok("test", "--exploratory")

    assert gated.ok("refit")["exploratory"]

    copy = shutil.copytree(gated.folder / "refit", tmp_path / "copy")
    for model in (gated.protocol, gated.folder, gated.folder / "refit", copy):
        assert set(predictions(gated, model=model)["standing"]) == {"exploratory"}
        loaded = deliverycli.load(model, gated.root / "runs")
        assert set(loaded.predict(month(20))["standing"]) == {"exploratory"}
    for model in (gated.protocol, gated.folder / "refit"):
        done = run_cli("export", model, "--onnx", tmp_path / "m.onnx", "--runs", gated.root / "runs")
        assert "exploratory" in done.stdout
        assert json.loads(onnx.load(tmp_path / "m.onnx").metadata_props[0].value)["exploratory"]
    pd.testing.assert_frame_equal(predictions(gated, "--live"), before)
    gated.write(candidates=CANDIDATES).append(month(5))
    assert gated.freeze()["freeze"]["rivals"][0]["model"] == "the refit of line (untested itself)"


@pytest.mark.parametrize("baseline", [{}, {"baseline": "live", "require": []}], ids=["rival", "baseline"])
def test_without_its_folder_an_unchanged_study_gives_the_recorded_result(tmp_path, baseline):
    shop = Shop.opened(tmp_path, test=GATED | baseline, explore={"slices": {"dear": "price > 11"}})
    shop.score()
    shop.ok("refit")
    shop.append(month(4))
    first = shop.score()["test"]
    shutil.rmtree(shop.root / "runs")

    again = shop.ok("run", "--final")

    assert (again["test"]["replay"], len(claims(shop))) == (True, 2)
    same = ("standing", "model", "baseline", "improvement", "compare", "gates")
    assert [again["test"][key] for key in same] == [first[key] for key in same]
    assert "these figures are the ledger's record" in again["claim"]
    shop.ok("verify", "--replay")
    shop.append(month(5))
    assert shop.score()["freeze"]["rivals"][0]["model"] == "line"


def test_without_its_folder_the_next_month_stops_and_names_it(gated, tmp_path):
    shutil.move(gated.folder, tmp_path / "backup")
    gated.write(candidates=BAD).append(month(5))

    stops = [gated.cli("run", "--final"), gated.monitor(), gated.cli("predict", gated.file, "--live")]

    assert [(stop.exit_code, f"Restore {gated.folder}" in stop.stderr) for stop in stops] == [(3, True)] * 3
    assert f"Restore {gated.folder}" in gated.ok("status")["live_problem"]
    shutil.rmtree(gated.folder)
    shutil.move(tmp_path / "backup", gated.folder)
    assert (gated.cli("run", "--final").exit_code, len(claims(gated))) == (1, 3)


def test_a_model_that_went_live_elsewhere_after_the_freeze_stops_the_test(gated, tmp_path):
    other = Shop(shutil.copytree(gated.root, tmp_path / "other"))
    other.append(month(6))
    other.freeze()
    gated.append(month(5))
    gated.score()
    assert (other.cli("test").exit_code, other.cli("run").exit_code, len(claims(gated))) == (3, 3, 3)


def test_an_unreachable_ledger_stops_live_predictions_and_not_monitor(gated, tmp_path):
    gated.write(ledger={"folder": str(tmp_path / "shared")}).ok("ledger create")
    gated.ok("test")
    (tmp_path / "shared").rename(tmp_path / "unmounted")
    new = gated.save(month(5))
    watched = gated.monitor(new)
    assert (watched.json["status"], "waits on this machine" in watched.stderr) == ("steady", True)
    assert gated.cli("predict", new, "--live").exit_code == 5


def test_another_study_of_the_same_name_has_its_own_live_model(gated, tmp_path):
    other = Shop.opened(tmp_path / "other", test=GATED, candidates=[{"name": "theirs", "model": "ridge"}])
    pd.concat(map(month, range(30, 34))).to_csv(other.file, index=False)
    assert other.score()["freeze"]["rivals"][0]["is_absent"]
    assert [shop.ok("status")["live"]["model"] for shop in (gated, other)] == ["line", "theirs"]


def test_a_released_ledger_is_read_with_the_studys_folder(project, tmp_path_factory):
    shutil.copytree(ROOT / "tests" / "format_2", project.root, dirs_exist_ok=True)
    move_to(project.root / "home")
    assert project.ok("status")["live"]["untested"]
    fresh = clone(project, tmp_path_factory.mktemp("fresh") / "study").ok("status")
    assert (fresh["live"], "may have made a model live" in fresh["live_problem"]) == (None, True)


def test_the_live_refit_is_exported_after_next_months_run(gated, tmp_path):
    onnx = pytest.importorskip("onnx")
    digest = json.loads((gated.folder / "refit" / "manifest.json").read_text("utf-8"))["digest"]
    gated.append(month(5))
    gated.freeze()
    for model in ([gated.protocol, "--live"], [gated.folder / "refit"]):
        done = run_cli("export", *model, "--onnx", tmp_path / "m.onnx", "--runs", gated.root / "runs")
        assert done.exit_code == 0, done.stderr
        assert json.loads(onnx.load(tmp_path / "m.onnx").metadata_props[0].value)["hash"] == digest


@pytest.mark.parametrize("formula", ['lag(sales, "7d")', 'rolling_mean(sales, "7d")'])
def test_the_live_model_is_a_rival_after_the_horizon_has_changed(tmp_path, formula):
    data = {"path": "rows.csv", "test_last": "1mo", "horizon": "1d"}
    shop = Shop.opened(tmp_path, columns=COLUMNS | {"past": {"formula": formula}}, data=data)
    shop.score()
    shop.write(data=data | {"horizon": "3d"}).append(month(4))
    test = shop.score()["test"]
    assert test["compare"]["live"]["model"]["mae"] == pytest.approx(test["model"]["mae"], rel=0.05)
