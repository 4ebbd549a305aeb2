"""A study stays up to date under a later release whose defaults differ, until its user edits it."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.harness import ROOT
from tests.ledger.world import new_study, score

# It changes the schema before its first use, and then runs each command line that it is given.
LATER_RELEASE = """
import json, sys
from pydantic.fields import FieldInfo
from deliverycli.protocol import candidates, columns, schema, sources

for section in (candidates.Boosting, candidates.Forest, candidates.Ridge, columns.Column):
    section.model_fields["novelty"] = FieldInfo(annotation=int, default=1)
candidates.Boosting.model_fields["max_depth"].default = 2
candidates.Boosting.model_fields["min_leaf"].default = 40
candidates.Boosting.model_fields["rate"].default = 0.5
candidates.Ridge.model_fields["penalty"].default = 7.0
schema.Bootstrap.model_fields["level"].default = 0.8
sources.Files.model_fields["seed"].default = 5

from tests.harness import run_cli

print(json.dumps([run_cli(*arguments, "--json").json for arguments in json.loads(sys.argv[1])]))
"""
BOOSTING = {"name": "boosting", "model": "boosting", "trees": 5}


def later(study, *commands):
    """The JSON of each command, as the later release runs it."""
    lines = json.dumps([[str(word) for word in study.arguments(command)] for command in commands])
    done = subprocess.run(
        [sys.executable, "-c", LATER_RELEASE, lines], capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def stale(status):
    return {step["step"]: " ".join(step["reasons"]) for step in status["steps"] if step["state"] == "stale"}


@pytest.mark.parametrize("fixture", ["format_1", "format_2"])
def test_a_released_study_stays_up_to_date_until_it_is_edited(project, monkeypatch, fixture):
    shutil.copytree(ROOT / "tests" / fixture, project.root, dirs_exist_ok=True)
    monkeypatch.setenv("DELIVERYCLI_HOME", str(project.root / "home"))
    status, verified = later(project, "status", "verify")
    assert {step["state"] for step in status["steps"]} == {"done"}
    assert {check["state"] for check in verified["checks"]} == {"ok"}

    project.write(test=project.values["test"] | {"bootstrap": {"level": 0.8}})
    assert "test.bootstrap.level" in stale(*later(project, "status"))["freeze"]


def test_a_new_study_keeps_the_defaults_that_it_was_scored_with(tmp_path):
    study = new_study(tmp_path, candidates=[BOOSTING])
    first = score(study)
    shutil.rmtree(study.folder / "test")
    # The test is computed again, and must agree with the ledger's.
    tested, replayed = later(study, "test", "verify --replay")
    assert (tested["ran"], tested["test"]["replay"]) == (["test"], True)
    assert tested["test"]["improvement"] == first["improvement"]
    assert "error" not in replayed


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, {"max_depth": 2}), ({"max_depth": 3}, {}), ({"rate": 0.2}, {}), ({}, {"seed": 1})],
)
def test_a_key_that_is_added_or_removed_is_an_edit(tmp_path, before, after):
    study = new_study(tmp_path, candidates=[BOOSTING | before])
    study.freeze()
    found = stale(*later(study.write(candidates=[BOOSTING | after]), "status"))
    assert set(found) == {"select", "freeze"}
    assert next(iter(before | after)) in found["select"]


def test_another_order_of_columns_is_an_edit(tmp_path):
    study = new_study(tmp_path)
    study.ok("split")
    study.write(columns=dict(reversed(study.values["columns"].items())))
    assert "data" in stale(*later(study, "status"))
