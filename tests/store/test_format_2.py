"""What release 0.2.0 wrote must open in every later one. Never write `tests/format_2` again."""

import io
import json
import shutil

import pandas as pd
import pytest

from deliverycli.errors import ProtocolError
from tests.harness import ROOT


@pytest.fixture
def released(project, monkeypatch):
    shutil.copytree(ROOT / "tests" / "format_2", project.root, dirs_exist_ok=True)
    monkeypatch.setenv("DELIVERYCLI_HOME", str(project.root / "home"))
    return project


def test_the_study_verifies_and_repeats_its_result(released):
    recorded = json.loads((released.folder / "report" / "report.json").read_text("utf-8"))["test"]
    assert {check["state"] for check in released.ok("verify")["checks"]} == {"ok"}
    shutil.rmtree(released.folder / "report")
    again = released.ok("run", "--final")
    assert again["ran"] == ["report"]
    assert again["test"]["model"].items() >= recorded["model"].items()
    for name, rival in recorded["compare"].items():
        assert again["test"]["compare"][name]["model"].items() >= rival["model"].items()
        assert again["test"]["compare"][name]["improvement"] == rival["improvement"]


def test_the_frozen_model_predicts_and_explains_the_same(released):
    found = pd.read_csv(io.StringIO(released.cli("predict", released.root / "new.csv", "--explain").stdout))
    pd.testing.assert_frame_equal(found, pd.read_csv(released.root / "predictions.csv"), rtol=1e-6, atol=1e-6)


def test_the_ledger_still_knows_the_rows(released):
    shutil.rmtree(released.root / "runs")
    released.write(name="renamed", candidates=[{"model": "ridge"}], selection={}, test={})
    assert released.cli("run", "--final").exit_code == 4


def test_a_replay_that_differs_names_the_release_and_goes_on(released, monkeypatch):
    monkeypatch.setattr("deliverycli.steps.audit._check_accepted_names", refuse)
    found = {check["subject"]: check for check in released.ok("verify", "--replay")["checks"]}
    assert found["replay audit"]["state"] == "note"
    assert "made by deliverycli 0.2.0" in found["replay audit"]["details"][0]
    assert found["replay data"]["state"] == "ok"
    assert "replay refit" in found


def test_a_replay_still_needs_the_source(released):
    (released.root / "rows.csv").unlink()
    assert released.cli("verify", "--replay").exit_code == 2


def refuse(_):
    raise ProtocolError("a later release has a stricter check.", "")
