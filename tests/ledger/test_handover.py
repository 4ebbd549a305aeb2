"""What goes to the analyst and back: all that the study needs, and no single test row."""

import json
import textwrap

import numpy as np
import pandas as pd
import pyrage
import pytest

from deliverycli.data.records import SPLITS
from tests.harness import Project
from tests.ledger.world import COLUMNS, claims, move_to, new_study, orders, place_for, refusal, score, without

ROWS = orders(rows=600)


def hand_over(source, tmp_path):
    """The analyst's study, and the options that open its test rows."""
    identity = pyrage.x25519.Identity.generate()
    (tmp_path / "key").write_text(str(identity))
    source.ok("seal", "--to", identity.to_public(), "--output", tmp_path / "analyst")
    return Project(tmp_path / "analyst"), ("--key", tmp_path / "key")


def numbers_in(value):
    if isinstance(value, dict | list):
        return [
            n for part in (value.values() if isinstance(value, dict) else value) for n in numbers_in(part)
        ]
    return [value] if isinstance(value, float) else []


def test_no_figure_is_one_rows_error_or_prediction(tmp_path):
    rule = {"name": "rule", "model": "formula", "formula": "26 + 2 * distance"}
    plan = {"slices": {"far": "distance > 5"}, "bootstrap": {"resamples": 100}}
    source = new_study(tmp_path / "custodian", ROWS, candidates=[{"model": "median"}, rule], test=plan)
    handed, key = hand_over(source, tmp_path)

    handed.ok("run", "--final", *key)
    files = (handed.folder / "test" / "result.json", handed.folder / "report" / "report.json")
    figures = [number for file in files for number in numbers_in(json.loads(file.read_bytes()))]
    handed.ok("verify", "--replay", *key)

    released = handed.ok("test", *key, "--release-rows")["test"]
    rows = pd.read_csv(handed.folder / "test" / "predictions.csv")
    single = pd.concat([rows.prediction, rows.residual.abs(), (rows.baseline - rows.observed).abs()])
    assert [figure for figure in figures if (single - figure).abs().min() < 1e-9] == []
    assert released["model"]["max_absolute_error"] == pytest.approx(rows.residual.abs().max())


def test_the_plan_may_ask_for_the_largest_error(tmp_path):
    plan = {"require": ["max_absolute_error < 100"], "bootstrap": {"resamples": 100}}
    handed, key = hand_over(new_study(tmp_path / "custodian", ROWS, test=plan), tmp_path)

    test = handed.ok("run", "--final", *key)["test"]

    assert test["model"]["mae"] < test["model"]["max_absolute_error"] < 100
    assert test["model"]["median_absolute_error"] is None
    ends = [fifth[end] for fifth in test["prediction_intervals"]["fifths"] for end in ("low", "high")]
    assert len(ends) == 10
    assert ends == sorted(map(round, ends))


def test_gaps_that_were_not_counted_are_not_called_none(tmp_path):
    gappy = ROWS.assign(weight=ROWS.weight.where(ROWS.order % 3 > 0))
    handed, _ = hand_over(new_study(tmp_path / "custodian", gappy), tmp_path)
    gaps = [pd.read_parquet(handed.root / f"{name}.parquet").weight.isna().sum() for name in SPLITS[:2]]

    for step in ("split", "audit", "report"):
        handed.ok(step)

    page = (handed.folder / "report" / "report.md").read_text("utf-8").replace("\\", "")
    assert f"Missing values in training and validation rows: weight ({gaps[0]}, {gaps[1]})." in page
    assert "not counted" in page


@pytest.mark.parametrize("series", [["shop"], []])
def test_lags_look_back_on_left_out_rows_as_in_the_open(tmp_path, series):
    rng, days = np.random.default_rng(0), pd.date_range("2022-01-01", periods=300)
    shops = pd.concat(
        pd.DataFrame({"day": days, "shop": shop, "price": rng.uniform(1, 3, 300)}).assign(
            sales=100 + rng.normal(0, 2, 300).cumsum()
        )
        for shop in (["north", "south", "private"] if series else ["north"])
    )
    columns = {
        "day": {"role": "time"},
        "shop": {"type": "category"},
        "price": {"range": [1.1, 3], "invalid": "drop"},
        "sales": {"role": "target"},
        "yesterday": {"formula": 'lag(sales, "1d")'},
    }
    data = {"path": "orders.csv", "where": 'price < 2.5 and shop != "private"', "horizon": "1d"}
    data |= {"series": series} if series else {}
    source = new_study(tmp_path / "custodian", shops, columns=columns, data=data)
    handed, key = hand_over(source, tmp_path)

    sealed = score(handed, *key)
    move_to(tmp_path / "elsewhere")
    plain = score(source)

    assert (sealed["standing"], sealed["n"]) == ("confirmatory", plain["n"])
    assert sealed["model"]["mae"] == pytest.approx(plain["model"]["mae"])
    assert handed.ok("split")["data"]["left_out"] == source.ok("split")["data"]["left_out"]
    held = pd.concat(pd.read_parquet(handed.root / f"{name}.parquet") for name in SPLITS[:2])
    assert held.day.max() < pd.read_parquet(source.folder / "data" / "test.sealed.parquet").day.min()
    assert "private" not in set(held.shop)


def test_a_rule_whose_gaps_nothing_can_fill_is_refused_before_the_claim(tmp_path):
    quoted = ROWS.assign(quote=ROWS.minutes.where((ROWS.order > 500) & (ROWS.order % 2 == 0)))
    columns = COLUMNS | {"order": {"role": "time"}, "quote": {"role": "ignore", "type": "number"}}
    candidates = [{"name": "rule", "model": "formula", "formula": "quote"}, {"model": "ridge"}]
    source = new_study(tmp_path / "custodian", quoted, columns=columns, candidates=candidates)
    handed, key = hand_over(source.write(test={"baseline": "rule"}), tmp_path)

    refused = handed.cli("run", "--final", *key)

    assert refused.exit_code == 2
    assert "no fitted row has a value for quote" in " ".join(refused.stderr.split())
    assert claims(handed) == []


def test_an_unlisted_column_keeps_its_codes_and_its_numbers(tmp_path):
    rows = ROWS.assign(depot=np.resize(["01", "1", "02"], 600), area=np.resize(["NA", "EU"], 600))
    source = new_study(tmp_path / "custodian", rows.assign(minutes=rows.minutes + 9 * (rows.depot == "01")))
    handed, key = hand_over(source, tmp_path)
    columns = COLUMNS | {"depot": {"type": "category"}, "fee": {}}
    assert set(pd.read_parquet(handed.root / "train.parquet").area) == {"NA", "EU"}

    sealed = score(handed.write(columns=columns), *key)
    assert "are spent" in refusal(source)
    move_to(tmp_path / "elsewhere")

    assert sealed["model"]["mae"] == pytest.approx(score(source.write(columns=columns))["model"]["mae"])


def test_monitor_takes_no_test_rows_that_are_kept_back_for_new_ones(tmp_path):
    source = new_study(tmp_path / "custodian", ROWS)
    handed, key = hand_over(source, tmp_path)
    score(handed, *key)
    later = orders(seed=1).assign(order=lambda rows: rows.order + 1000)
    later.to_csv(tmp_path / "later.csv", index=False)
    pd.concat([ROWS, later]).to_csv(tmp_path / "all.csv", index=False)
    before = handed.snapshot()

    refused = handed.cli("monitor", tmp_path / "all.csv")

    assert (refused.exit_code, handed.snapshot()) == (4, before)
    assert "120 test rows" in refused.stderr
    assert "On 300 new rows" in handed.cli("monitor", tmp_path / "later.csv").stdout


def test_an_indented_protocol_is_handed_over_whole(tmp_path):
    source = new_study(tmp_path / "custodian")
    source.protocol.write_text(textwrap.indent(source.protocol.read_text(), "  "))
    handed, key = hand_over(source, tmp_path)
    assert score(handed, *key)["n"] == 60


def test_the_ledgers_token_stays_with_the_custodian(tmp_path, monkeypatch):
    address, remote = "https://user:s3cret@host.invalid/ledger.git", tmp_path / "ledger.git"
    place_for("git", remote)
    (tmp_path / "config").write_text(f'[url "{remote}"]\ninsteadOf = {address}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    source = new_study(tmp_path / "custodian", ledger={"git": address})
    source.ok("ledger create")

    handed, _ = hand_over(source, tmp_path)

    assert handed.values["ledger"] == {"git": "https://host.invalid/ledger.git"}
    assert not any(b"s3cret" in file.read_bytes() for file in handed.root.iterdir())


def test_a_refit_is_a_rival_without_the_columns_that_its_target_came_from(tmp_path):
    derived = {"minutes": {"role": "after"}, "seconds": {"role": "target", "formula": "minutes * 60"}}
    handed, key = hand_over(new_study(tmp_path / "custodian", columns=COLUMNS | derived), tmp_path)
    score(handed, *key, "--release-rows")
    handed.ok("refit")

    def later(name, rows):
        rows = rows.assign(seconds=rows.minutes * 60).drop(columns="minutes")
        plan = {"compare": [{"name": "old", "frozen": str(handed.folder / "refit")}]}
        columns = without("minutes") | {"seconds": {"role": "target"}}
        return new_study(tmp_path / name, rows, columns=columns, test=plan)

    assert later("new", orders(seed=4)).freeze()["freeze"]["rivals"][0]["model"].startswith("the refit")
    assert "was fitted or chosen on about 60" in later("same", orders()).cli("run").stderr
