"""What goes back from a custodian gives no single test row away."""

import json

import pandas as pd
import pyrage
import pytest

from deliverycli.data.records import SPLITS
from tests.harness import Project
from tests.ledger.world import new_study, orders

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
