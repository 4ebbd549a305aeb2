"""What goes to the analyst and back: all that the study needs, and no single test row."""

import json

import numpy as np
import pandas as pd
import pyrage
import pytest

from deliverycli.data.records import SPLITS
from tests.harness import Project
from tests.ledger.world import COLUMNS, claims, move_to, new_study, orders, refusal, score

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

    page = (handed.folder / "report" / "report.md").read_text().replace("\\", "")
    assert f"Gaps in training and validation rows: weight ({gaps[0]}, {gaps[1]})." in page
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
