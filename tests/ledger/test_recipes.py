"""The commands in docs/recipes/ do what the manual says. The hosted services themselves are not tested."""

import os
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.cycle.shop import Shop, month
from tests.harness import ROOT, Project, run_cli
from tests.ledger.world import claims, git, move_to, new_study, place_for, ridge

RECIPES = ROOT / "docs" / "recipes"


def loaded(recipe):
    return yaml.safe_load((RECIPES / recipe).read_text("utf-8"))


def commands_of(recipe, job):
    found = loaded(recipe)
    lines = (
        [step.get("run", "") for step in found["jobs"][job]["steps"]]
        if "jobs" in found
        else found[job]["script"]
    )
    protocol = (found.get("env") or found["variables"])["PROTOCOL"]
    return [
        line.replace('"$PROTOCOL"', protocol).split()[1:] for line in lines if line.startswith("deliverycli")
    ]


@pytest.mark.parametrize("job", ["freeze", "score"])
def test_both_services_run_the_same_commands(job):
    assert commands_of("github.yml", job) == commands_of("gitlab.yml", job) != []


@pytest.mark.parametrize(
    ("sections", "is_refused"),
    [
        ({}, False),
        ({"candidates": [{"name": "own", "model": "estimator"}]}, True),
        ({"test": {"compare": [{"name": "own", "frozen": "model"}]}}, True),
    ],
)
def test_the_custodians_job_runs_no_code_of_the_analysts(tmp_path, sections, is_refused):
    steps = loaded("custodian.yml")["jobs"]["test"]["steps"]
    (check,) = [step["run"] for step in steps if step.get("shell") == "python"]
    env = os.environ | {"PROTOCOL": str(new_study(tmp_path, **sections).protocol)}
    done = subprocess.run([sys.executable, "-c", check], env=env, capture_output=True, text=True)
    assert (bool(done.returncode), "can run code" in done.stderr) == (is_refused, is_refused)


def test_throwaway_machines_score_once(tmp_path, monkeypatch):
    place_for("git", tmp_path / "remote.git")
    author = new_study(tmp_path / "author", ledger={"git": "origin"})
    git(author.root, "init", "--quiet", "--initial-branch", "main")
    git(author.root, "remote", "add", "origin", tmp_path / "remote.git")
    author.ok("ledger create")
    monkeypatch.setenv("CI", "true")

    def pipeline(job):
        git(author.root, "add", ".")
        git(author.root, "commit", "--quiet", "--allow-empty", "--message", "Change")
        git(author.root, "push", "--quiet", "origin", "main")
        runner = tmp_path / os.urandom(4).hex()
        git(
            tmp_path,
            "clone",
            "--quiet",
            "--depth",
            1,
            "--branch",
            "main",
            (tmp_path / "remote.git").as_uri(),
            runner,
        )
        move_to(runner.with_suffix(".home"))
        monkeypatch.chdir(runner)
        ((*command,),) = commands_of("github.yml", job)
        exit_code = run_cli(*command).exit_code
        assert {"report.md", "junit.xml"} <= {
            file.name for file in (Project(runner).folder / "report").iterdir()
        }
        return exit_code

    assert (pipeline("freeze"), claims(author)) == (0, [])
    assert pipeline("score") == 0
    author.write(candidates=ridge(1))
    assert pipeline("score") == 4


@pytest.mark.skipif(not shutil.which("tar"), reason="needs tar")
def test_the_kept_study_verifies_where_it_is_unpacked(tmp_path, monkeypatch):
    study = new_study(tmp_path / "runner")
    study.ok("run", "--final")
    steps = loaded("github.yml")["jobs"]["score"]["steps"]
    (pack,) = [step["run"] for step in steps if step.get("name") == "Pack"]
    subprocess.run(pack.split(), cwd=study.root, check=True)

    monkeypatch.chdir(shutil.copytree(study.root, tmp_path / "reviewer", ignore=lambda *_: ["runs"]))
    subprocess.run(["tar", "-xzf", "runs.tar.gz"], check=True)

    verified = run_cli("verify", study.protocol.name)
    assert verified.exit_code == 0
    assert "confirmatory" in verified.stdout


def test_the_monthly_job_needs_only_what_the_last_one_committed(tmp_path, monkeypatch):
    place_for("git", tmp_path / "remote.git")
    shop = Shop.opened(tmp_path / "author", ledger={"git": str(tmp_path / "remote.git")})
    shop.ok("ledger create")
    shop.ok("run", "--final")
    shop.append(month(4))
    move_to(tmp_path / "runner.home")
    monkeypatch.setenv("CI", "true")
    monkeypatch.chdir(shutil.copytree(shop.root, tmp_path / "runner"))

    commands = [
        [word.replace('"$DATA"', "rows.csv") for word in line] for line in commands_of("monthly.yml", "cycle")
    ]

    assert [(line[0], run_cli(*line).exit_code) for line in commands] == [
        ("monitor", 0),
        ("run", 0),
        ("refit", 0),
    ]
    assert len(claims(shop)) == 2


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.thorough
def test_the_makefile_does_only_what_is_due_and_a_failed_gate_stays_failed(tmp_path):
    study = new_study(tmp_path, name="study", test={"require": ["mae < 0.1"]})
    shutil.copyfile(RECIPES / "Makefile", tmp_path / "Makefile")

    def make(*arguments):
        command = ["make", f"DELIVERYCLI={sys.executable} -m deliverycli", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    assert (make(), make("--question"), claims(study)) == (0, 0, [])
    study.protocol.touch()
    assert (make("--question"), make(), make("--question")) == (1, 0, 0)
    assert (make("score"), make("score"), make("verify")) == (2, 2, 0)
    assert len(claims(study)) == 1
