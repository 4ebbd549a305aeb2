"""What release 0.1.0 wrote must open in every later one. Never write its fixtures again.

`tests/format_1` uses most features at once. `tests/format_1_studies` has a small study of each other kind.
"""

import io
import json
import shutil

import pandas as pd
import pytest

from tests.harness import ROOT, Project
from tests.ledger.world import git

FIXTURES = {"first": ROOT / "tests" / "format_1"} | {
    name: ROOT / "tests" / "format_1_studies" / name
    for name in ("time", "group", "estimator", "git", "no_id", "simulation", "frozen", "counts")
}
SCORED = [name for name in FIXTURES if name not in ("frozen", "counts")]
# Today's release gives these another split.
COMPUTED_OTHERWISE = ("no_id",)


@pytest.fixture
def study(request, tmp_path, monkeypatch):
    """A copy of the named fixture, on the machine that made it."""
    shutil.copytree(FIXTURES[request.param], tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("DELIVERYCLI_HOME", str(tmp_path / "home"))
    if request.param == "git":
        git(tmp_path, "clone", "--mirror", "ledger.bundle", "remote.git")
    return Project(tmp_path)


def on(*names):
    return pytest.mark.parametrize("study", names, indirect=True)


def recorded_test(study):
    return json.loads((study.folder / "report" / "report.json").read_text("utf-8"))["test"]


def keep_only_the_ledger(study):
    shutil.rmtree(study.root / "runs")
    shutil.rmtree(study.root / "home" / ("" if "ledger" in study.values else "uses"))


def try_another_model(study):
    keep_only_the_ledger(study)
    study.write(name="renamed", candidates=[{"model": "ridge", "penalty": 0.5}], test={})
    return study.cli("run", "--final")


@on(*SCORED)
def test_the_study_verifies_and_repeats_its_result(study):
    recorded = recorded_test(study)
    assert {step["state"] for step in study.ok("status")["steps"]} == {"done"}
    assert {check["state"] for check in study.ok("verify")["checks"]} == {"ok"}
    shutil.rmtree(study.folder / "report")
    again = study.ok("run", "--final")
    assert again["ran"] == ["report"]
    assert again["test"]["standing"] == "confirmatory"
    assert again["test"]["model"].items() >= recorded["model"].items()


@on(*FIXTURES)
def test_the_frozen_model_predicts_the_same(study):
    rows = "rows.csv" if study.values["name"] == "first" else "new.csv"
    found = pd.read_csv(io.StringIO(study.cli("predict", study.root / rows).stdout))
    pd.testing.assert_frame_equal(found, pd.read_csv(study.root / "predictions.csv"), rtol=1e-12)


@on("first")
def test_the_model_and_baseline_repeat_their_stress_scores(study):
    recorded = study.ok("stress")["stress"]["later"]
    shutil.rmtree(study.folder / "stress")
    again = study.ok("stress")["stress"]["later"]
    assert [again[side]["mae"] for side in ("model", "baseline")] == pytest.approx(
        [recorded[side]["mae"] for side in ("model", "baseline")], rel=1e-12
    )


@on(*SCORED)
def test_the_ledger_still_knows_the_rows(study):
    refused = try_another_model(study)
    assert refused.exit_code == 4
    assert "spent" in refused.stderr


@on(*(name for name in SCORED if name not in COMPUTED_OTHERWISE))
def test_a_fresh_clone_replays(study):
    recorded = recorded_test(study)
    keep_only_the_ledger(study)
    again = study.ok("run", "--final")["test"]
    assert (again["standing"], again["replay"]) == ("confirmatory", True)
    assert again["model"]["mae"] == pytest.approx(recorded["model"]["mae"], rel=1e-9)


@on(*COMPUTED_OTHERWISE)
def test_a_fresh_clone_that_would_differ_is_spent_and_names_the_release(study):
    keep_only_the_ledger(study)
    refused = study.cli("run", "--final")
    assert refused.exit_code == 4
    assert "made by deliverycli 0.1.0" in refused.stderr


@on(*FIXTURES)
def test_a_replay_never_says_that_files_were_rewritten(study):
    found = {check["subject"]: check for check in study.ok("verify", "--replay")["checks"]}
    assert "replay freeze" in found
    for subject, check in found.items():
        if subject.startswith("replay") and check["state"] != "ok":
            assert "made by deliverycli 0.1.0" in check["details"][0]


@on("frozen")
def test_rows_that_its_select_used_still_stop_a_new_split(study):
    refused = study.write(data=study.values["data"] | {"seed": 99}).cli("run")
    assert refused.exit_code == 4
    assert "used rows" in refused.stderr


@on("frozen")
def test_its_sealed_rows_are_not_predicted(study):
    assert study.cli("predict", study.root / study.values["data"]["path"]).exit_code == 4


@on("frozen")
def test_a_frozen_study_can_be_tested_once(study):
    study.ok("verify")
    shutil.rmtree(study.folder / "report")
    assert study.ok("run")["ran"] == ["report"]
    done = study.ok("run", "--final")
    assert done["ran"] == ["test", "report"]
    assert (done["test"]["standing"], done["test"]["replay"]) == ("confirmatory", False)
    assert {check["state"] for check in study.ok("verify")["checks"]} == {"ok"}
    assert try_another_model(study).exit_code == 4


@on("counts")
def test_counts_that_stood_for_truths_and_sizes_that_add_up_to_100_stand(study):
    assert study.ok("run", "--final")["ran"] == ["test", "report"]
    study.ok("verify", "--replay")
    assert study.write(name="new").cli("split").exit_code == 2


@on("time")
def test_its_predictions_can_be_explained(study):
    found = pd.read_csv(io.StringIO(study.cli("predict", study.root / "new.csv", "--explain").stdout))
    total = found.base + found.filter(like="effect:").sum(axis=1)
    assert total.tolist() == pytest.approx(pd.read_csv(study.root / "predictions.csv").prediction.tolist())
