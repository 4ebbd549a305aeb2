import os
import signal
import subprocess
import sys
import time

import pytest
import typer

from deliverycli.cli.commands import app
from tests.harness import run_cli, run_process

PROGRAM = typer.main.get_command(app)
COMMANDS = [[], *([name] for name in PROGRAM.commands), ["ledger", "create"], ["ledger", "show"]]

NOISY = """\
import os, pathlib, time

class Noisy:
    def fit(self, X, y):
        print("from Python")
        os.write(1, b"from C\\n")
        if pathlib.Path("slow").exists():
            pathlib.Path("started").touch()
            time.sleep(600)

    def predict(self, X):
        return X[:, 0]
"""


@pytest.fixture
def noisy(project):
    (project.root / "noisy.py").write_text(NOISY)
    return project.example("practice").write(
        candidates=[{"model": "estimator", "class": "noisy.Noisy"}], test={}
    )


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_every_help_has_an_example_and_fits_80_columns(command):
    result = run_cli(*command, "--help")
    assert result.exit_code == 0
    assert f"    deliverycli {' '.join(command)}" in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_version_and_completion():
    assert run_cli("--version").stdout.startswith("deliverycli 0.")
    asking = {"_DELIVERYCLI_COMPLETE": "complete_bash", "COMP_WORDS": "deliverycli fre", "COMP_CWORD": "1"}
    result = run_process(env=os.environ | asking)
    assert (result.exit_code, result.stdout.split()) == (0, ["freeze"])


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (["select"], "usage"),
        (["run", "p.yaml", "--jobs", "0"], "usage"),
        (["init"], "usage"),
        (["run", "none.yaml"], "protocol"),
    ],
)
def test_a_failure_is_one_json_document(arguments, kind):
    result = run_cli(*arguments, "--json")
    assert result.exit_code == 2
    assert result.json["error"].keys() == {"kind", "message", "hint"}
    assert result.json["error"]["kind"] == kind


def test_a_runs_folder_that_cannot_be_written_is_exit_5(project):
    (project.root / "runs").write_text("a file in the way")
    assert project.example("practice").cli("split").exit_code == 5


def test_a_bug_is_exit_70_without_a_traceback(project, monkeypatch):
    monkeypatch.delenv("DELIVERYCLI_DEBUG")
    monkeypatch.setattr("deliverycli.steps.data.run", lambda *_, **__: [][0])
    result = project.example("practice").cli("split")
    assert result.exit_code == 70
    assert "IndexError" in result.stderr
    assert "Traceback" not in result.stderr


def test_each_step_names_the_next_and_fits_80_columns(project, monkeypatch):
    monkeypatch.chdir(project.example("delivery").root)
    steps = ["simulate", "audit", "select", "freeze", "test", "stress", "report"]
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        lines = run_cli(step, "study.yaml").stdout.splitlines()
        assert max(map(len, lines)) <= 80
        assert lines[-1].endswith(f"deliverycli {following} study.yaml" if following else "report.html")
    assert "not scored again" in run_cli("test", "study.yaml").stdout


def test_a_failed_audit_stays_failed_blocks_select_and_is_reported(project):
    project.example("delivery").edit("range: [1, 10]}", "range: [1, 5]}")
    assert [project.cli(command).exit_code for command in ("run", "run", "audit", "select")] == [1, 1, 1, 1]
    assert project.cli("run", "--json").json["audit"]["passed"] is False
    assert (project.folder / "report" / "report.html").exists()


def test_a_failed_gate_stays_failed_and_the_run_still_ends(project):
    project.example("delivery").edit("  baseline: median\n", "  baseline: median\n  require: [mae <= 2]\n")
    result = project.cli("run", "--final", "--json")
    assert (result.exit_code, result.json["error"]["kind"]) == (1, "check")
    assert result.json["ran"][-3:] == ["test", "stress", "report"]
    assert project.cli("test").exit_code == project.cli("run", "--final").exit_code == 1


def test_users_text_is_shown_not_obeyed(project, monkeypatch):
    project.example("practice").write(
        candidates=[{"name": "[red]:x:\x1b[2J\u202e", "model": "median"}], test={}
    )
    assert "[red]:x:\\x1b[2J\\u202e" in project.cli("run", "--final").stdout
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "32m" in project.cli("status").stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert "32m" not in project.cli("status").stdout


def test_what_an_estimator_prints_stays_out_of_the_json(noisy):
    result = run_process(*noisy.arguments("run", "--json"), cwd=noisy.root)
    assert result.json["selection"]["selected"] == "estimator"
    assert "from Python" in result.stderr
    assert "from C" in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_does_not_wait_for_the_fit_and_leaves_nothing_behind(noisy):
    (noisy.root / "slow").touch()
    command = [sys.executable, "-m", "deliverycli", *map(str, noisy.arguments("run"))]
    with subprocess.Popen(
        command, cwd=noisy.root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None and not (noisy.root / "started").exists():
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert b"Traceback" not in process.stderr.read()
    assert {path.name for path in noisy.folder.iterdir()} - {".lock"} == {"data", "audit"}


def test_help_status_and_finished_steps_load_no_heavy_library(project):
    project.example("delivery").ok("run", "--final")
    lines = [
        ["--help"],
        *(project.arguments(*c) for c in (["status"], ["test"], ["verify"], ["run", "--final", "--json"])),
    ]
    script = (
        "import sys; from deliverycli.cli.app import execute\n"
        f"assert not any(execute(line) for line in {[list(map(str, line)) for line in lines]})\n"
        "sys.exit(' '.join({'numpy', 'pandas', 'pyarrow', 'numba', 'matplotlib'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_run_points_to_the_final_run(project, monkeypatch):
    monkeypatch.chdir(project.example("practice").root)
    assert run_cli("run", "study.yaml").stdout.endswith("final: deliverycli run study.yaml --final\n")


def test_no_command_is_cut_short_in_the_list():
    assert not [line for line in run_cli("--help").stdout.splitlines()[1:] if line.endswith("...")]
