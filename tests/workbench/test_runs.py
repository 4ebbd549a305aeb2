"""`history`: the development runs, their comparison, and going back to one."""

import json
import shutil

import pandas as pd
import pytest

TRUE, NEARLY, POOR = "3 * x * x + z", "3 * x * x + z + 0.01", "3 + z"


def rule(formula):
    return [{"name": "rule", "model": "formula", "formula": formula}]


@pytest.fixture
def afternoon(table):
    for formula in (TRUE, NEARLY, POOR):
        table.write(candidates=rule(formula)).freeze()
    return table


def test_runs_are_ranked_and_compared_on_the_same_rows_and_metric_only(afternoon):
    rows = pd.read_parquet(afternoon.folder / "data" / "validation.parquet")
    errors = [(rows.eval(formula) - rows.y).abs() for formula in (TRUE, NEARLY, POOR)]
    runs = afternoon.ok("history")["runs"]
    assert [run["score"] for run in runs] == pytest.approx([each.mean() for each in errors])
    assert [run["best"] for run in runs] == [run["score"] == min(r["score"] for r in runs) for run in runs]
    assert [run["behind_best"]["beyond_chance"] for run in runs] == [False, False, True]
    assert runs[2]["changes"] == [f'candidates.rule.formula was "{NEARLY}" and is now "{POOR}"']

    paired, diff = errors[2] - errors[0], afternoon.ok("history", "--diff", 3, 1)["diff"]
    assert diff["gain"]["estimate"] == pytest.approx(paired.mean())
    assert diff["gain"]["low"] == pytest.approx(paired.mean() - 1.96 * paired.sem(), rel=0.3)
    assert f"+  formula: {TRUE}" in diff["lines"]

    afternoon.write(selection={"metric": "rmse"}).freeze()
    afternoon.write(selection={"folds": 2}).ok("select")
    runs = afternoon.ok("history")["runs"]
    assert [(run["group"], run["best"], run["frozen"]) for run in runs[3:]] == [
        (2, True, True),
        (3, True, False),
    ]
    assert "cannot be compared" in " ".join(afternoon.cli("history", "--diff", 1, 4).stdout.split())


def test_freeze_names_a_clearly_better_run_until_the_test_and_the_claim_counts_the_runs(
    afternoon, monkeypatch
):
    assert "clearly better" in afternoon.cli("freeze").stdout
    assert "--restore" in afternoon.cli("freeze", "--json").stderr
    assert "clearly worse" in afternoon.cli("history").stdout

    monkeypatch.setenv("DELIVERYCLI_HOME", str(afternoon.root / "another machine"))
    report = afternoon.ok("test")
    assert report["runs"] == afternoon.ok("history")["runs"]
    assert "3 models" in report["claim"]
    assert "clearly better" not in afternoon.cli("freeze").stdout


def test_restoring_loses_no_file_even_a_broken_one(afternoon):
    third = afternoon.protocol.read_text("utf-8")
    afternoon.ok("history", "--restore", 2)
    assert afternoon.values["candidates"] == rule(NEARLY)
    afternoon.protocol.write_text("columns: [")
    with (afternoon.root / "rows.csv").open("a") as file:
        file.write("1,2,3\n")
    restored = afternoon.ok("history", "--restore", 1)["restored"]
    assert afternoon.values["candidates"] == rule(TRUE)
    assert [path.read_text("utf-8") for path in sorted(afternoon.root.glob("*.bak"))] == [third, "columns: ["]
    assert restored["changed_since"] == [str(afternoon.root / "rows.csv")]
    for options in (["--restore", 4], ["--diff", 1, 0], ["--diff", 1, 2, "--restore", 1]):
        assert afternoon.cli("history", *options).exit_code == 2


def test_a_damaged_history_stops_no_work(afternoon):
    folder = afternoon.folder / "history"
    for path in (folder / "2.json", folder / "3.sections.json", *folder.glob("*.npz")):
        path.write_text("{")
    (folder / "1.yaml").unlink()
    afternoon.write(candidates=rule("z")).freeze()
    found = afternoon.ok("history")
    assert ([run["number"] for run in found["runs"]], found["unreadable"]) == ([1, 3, 4], [2])
    assert afternoon.cli("history", "--restore", 1).exit_code == 3
    shutil.rmtree(folder)
    assert afternoon.ok("history")["runs"] == []


def test_the_report_follows_edits_that_were_put_back_and_holds_no_credentials(table):
    table.write(candidates=rule(TRUE)).ok("run")
    table.write(candidates=rule(POOR)).ok("select")
    table.write(candidates=rule(TRUE)).ok("run")
    assert len(json.loads((table.folder / "report" / "report.json").read_text("utf-8"))["runs"]) == 3
    assert "clearly worse" in (table.folder / "report" / "report.md").read_text("utf-8")

    # A select notes its look in the ledger, and this address is a folder that does not exist.
    address = f"file://me:secret@localhost{table.root}/ledger.git"
    table.write(candidates=rule("z"), ledger={"git": address}).ok("select")
    assert not any(b"secret" in content for content in table.snapshot().values())
    table.write(candidates=rule(POOR)).ok("history", "--restore", 4)
    assert (table.values["candidates"], table.values["ledger"]) == (rule("z"), {"git": address})
