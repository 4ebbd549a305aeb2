"""What release 0.3.0 wrote must open in every later one. Never write `tests/format_3` again."""

import io
import json
import shutil

import pandas as pd
import pytest

from tests.harness import ROOT


@pytest.fixture(params=["claims", "sales"])
def released(request, project, monkeypatch):
    shutil.copytree(ROOT / "tests" / "format_3", project.root, dirs_exist_ok=True)
    shutil.copyfile(project.root / f"{request.param}.yaml", project.protocol)
    monkeypatch.setenv("DELIVERYCLI_HOME", str(project.root / "home"))
    return project


def test_the_study_verifies_and_repeats_its_result(released):
    recorded = json.loads((released.folder / "report" / "report.json").read_text("utf-8"))["test"]
    assert {check["state"] for check in released.ok("verify")["checks"]} == {"ok"}
    shutil.rmtree(released.folder / "report")
    again = released.ok("run", "--final")
    assert again["ran"] == ["report"] and again["test"]["model"].items() >= recorded["model"].items()
    assert [run["number"] for run in released.ok("history")["runs"]] == [1]


def test_the_frozen_model_predicts_the_same(released):
    name = released.values["name"]
    command, rows = ("predict", "claims-new.csv") if name == "claims" else ("forecast", "sales.csv")
    found = pd.read_csv(io.StringIO(released.cli(command, released.root / rows).stdout))
    pd.testing.assert_frame_equal(found, pd.read_csv(released.root / f"{name}-predicted.csv"), rtol=1e-6)


def test_the_ledger_still_knows_the_rows(released):
    shutil.rmtree(released.root / "runs")
    released.write(name="renamed", candidates=[{"model": "boosting", "trees": 5}], selection={})
    assert released.cli("run", "--final").exit_code == 4
