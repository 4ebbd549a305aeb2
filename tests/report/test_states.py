"""What the report says at each point of a study's life."""

import json

import numpy as np
import pandas as pd
import pytest

from deliverycli.report.gather import gather
from deliverycli.report.markdown import to_markdown
from deliverycli.report.sections import build_page
from deliverycli.store.study import Study


def written(project):
    folder = project.folder / "report"
    pages = [(folder / name).read_text("utf-8") for name in ("report.html", "report.md")]
    return json.loads((folder / "report.json").read_bytes()), pages


def claim_after(project, *commands):
    for command in ("split", "audit", "select", "freeze", "test", *commands):
        project.ok(command)
    return gather(Study.open(project.protocol, project.root / "runs")).claim


def from_rows(project, rows, columns=None, data=None, **sections):
    pd.DataFrame(rows).to_csv(project.root / "rows.csv", index=False)
    return project.write(
        columns={"x": {}, "y": {"role": "target"}} | (columns or {}),
        data={"path": "rows.csv"} | (data or {}),
        **{"candidates": [{"name": "ridge", "model": "ridge"}]} | sections,
    )


def line(rows=400, noise=1.0):
    generator = np.random.default_rng(0)
    x = generator.random(rows) * 10
    return {"x": x, "y": x + noise * generator.normal(size=rows)}


def test_before_any_step_there_is_a_report_without_results(project):
    project.example("delivery").ok("report")
    report, pages = written(project)
    assert [report[key] for key in ("rows", "audit", "selection", "test")] == [None] * 4
    assert all("There is no claim yet" in page for page in pages)


def test_before_the_test_the_analysis_is_of_validation_rows_and_says_so(project):
    project.example("delivery").edit("refit: false", "refit: true").ok("run")
    report, pages = written(project)
    validation = report["validation"]
    # The scores from before the refit, which has seen these rows.
    assert [validation[side]["mae"] for side in ("model", "baseline")] == pytest.approx(
        [1.941359242, 6.069288509]
    )
    assert (report["test"], validation["slices"]["busy-long"]["exploratory"]) == (None, True)
    assert all("Validation only" in page and "60 validation rows" in page for page in pages)


def test_a_first_result_is_never_hidden(project):
    project.example("delivery").ok("run", "--final")
    project.edit("max_depth: 6", "max_depth: 5").ok("run")
    report, pages = written(project)
    assert report["test"] is None
    assert all("scored MAE 2.162" in text for text in [report["claim"], *pages])

    project.ok("run", "--final", "--exploratory")
    report, pages = written(project)
    assert report["test"]["standing"] == "exploratory"
    for text in [report["claim"], pages[0].partition('<div class="tiles">')[0], pages[1].partition("|")[0]]:
        assert "exploratory" in text.lower()
        assert "MAE 2.162" in text


def test_two_rows_support_no_precise_claim(project):
    claim = claim_after(project.example("practice"))
    assert "only 2 rows, too few to support a precise claim" in claim
    assert "Of the 2 test rows, 1 fell out of range" in claim
    assert "is not shown to beat the baseline" in claim


def test_the_claim_keeps_a_failed_stress_result(project):
    claim = claim_after(project.example("delivery"), "stress")
    assert "MAE 9.322 min; all 80 predictions are too low" in claim
    assert "The result does not carry over to rows like these." in claim


def test_the_claim_says_when_the_baseline_wins(project):
    wrong = [{"name": "rule", "model": "formula", "formula": "10 - x"}]
    assert "does not beat the baseline" in claim_after(from_rows(project, line(), candidates=wrong))


def test_the_claim_counts_groups_and_rows_left_out_by_outcome(project):
    rows = line(1200) | {"shop": np.arange(1200) % 60}
    claim = claim_after(from_rows(project, rows, {"shop": {"role": "group"}}, {"where": "y < 9"}))
    assert "rest on only 12 groups" in claim
    assert f"{np.sum(rows['y'] >= 9)} rows were left out" in claim
    assert "filters by outcome" in claim


def test_a_failed_audit_is_the_headline_and_an_accepted_one_is_quoted(project):
    assert from_rows(project, line(noise=0.001)).cli("run").exit_code == 1
    report, pages = written(project)
    assert all("Audit failed" in page for page in pages)
    assert 'failures="1"' in (project.folder / "report" / "junit.xml").read_text("utf-8")

    check = report["audit"]["findings"][0]["check"]
    project.write(audit={"accept": {check: "x is a calibrated sensor"}}).ok("run", "--final")
    report, pages = written(project)
    assert all("x is a calibrated sensor" in text for text in [report["claim"], *pages])


def test_a_slice_can_be_explored_after_the_test(project):
    first = from_rows(project, line()).ok("run", "--final")["test"]
    project.write(explore={"slices": {"all": "x >= 0"}}).ok("report")
    explored = written(project)[0]["test"]["slices"]["all"]
    assert (explored["exploratory"], explored["mae"]) == (True, first["model"]["mae"])


def test_a_stress_file_needs_only_the_models_columns_and_meets_no_requirement(project):
    pd.DataFrame({"x": [20, 3, 4], "y": [0, 3, None]}).to_csv(project.root / "far.csv", index=False)
    from_rows(
        project,
        line() | {"shop": np.arange(400) % 80},
        {"shop": {"role": "group"}},
        test={"slices": {"one": "shop == '1'", "long": "x > 5"}, "require": ["mae < 2", "slices.one.n >= 0"]},
        stress={"far": {"path": "far.csv"}},
    )
    assert "has not been scored: far" in claim_after(project)
    report = project.ok("stress")
    far = report["stress"]["far"]
    assert "1 row was left out of far" in report["claim"]
    assert (far["n"], far["out_of_range"], list(far["slices"]), far["gates"]) == (2, 1, ["long"], [])
    assert far["outside_range"]["mae"] == pytest.approx(20, abs=1)


def test_a_disclosure_is_quoted_wherever_the_result_is(project):
    from_rows(project, line()).ok("run")
    project.write(data={"path": "rows.csv", "seed": 5}).ok(
        "run", "--final", "--disclose", "the seed was a typo"
    )
    report, pages = written(project)
    assert report["test"]["standing"] == "qualified"
    assert all("is qualified" in text and "the seed was a typo" in text for text in [report["claim"], *pages])


def test_the_claim_names_what_should_temper_it(project):
    rows = line() | {"day": np.arange(400), "shop": np.arange(400) % 20}
    rows["x"] = np.sort(rows["x"])
    rows["y"] = rows["x"] + np.random.default_rng(1).normal(size=400) * np.where(rows["day"] < 320, 0.4, 3)

    claim = claim_after(from_rows(project, rows, {"day": {"role": "time"}, "shop": {"role": "group"}}))

    assert "The audit warned: x alone nearly orders y" in claim
    assert "strong_feature" not in claim
    assert "80 of 80 test rows share their shop with an earlier row." in claim
    assert "The commonest reason is that x " in claim
    assert "Its 90% ranges held only" in claim


def test_a_reason_that_holds_for_one_column_names_it(project):
    from_rows(project, line()).ok("run")

    assert "every prediction is the same: Spearman (baseline: training median)." in written(project)[1][0]


@pytest.mark.parametrize("candidate", [{"model": "forest", "trees": 5}, {"model": "formula", "formula": "x"}])
def test_extreme_values_in_the_test_rows_cost_no_result_and_no_chart(project, candidate):
    from_rows(project, line(), candidates=[candidate])
    later = {name: values + 0.001 for name, values in line(100).items()}
    later["x"][:4] = [1e308, -1e308, 1.7e308, 1.7e308]
    pd.DataFrame(later).to_csv(project.root / "later.csv", index=False)

    project.write(data={"path": "rows.csv", "test_path": "later.csv"}).ok("run", "--final")

    report, pages = written(project)
    assert report["test"]["n"] == 100
    assert "could not be drawn" not in pages[0]
    assert "/ 1e308" in pages[0]


def test_the_page_counts_all_the_candidates_that_the_ledger_knows_of(project):
    from_rows(project, line()).ok("run", "--final")
    study = Study.open(project.protocol, project.root / "runs")
    report = gather(study)
    receipt = report.test.ledger.model_copy(update={"candidates_compared": 7, "models_frozen": 6})
    report = report.model_copy(update={"test": report.test.model_copy(update={"ledger": receipt})})

    selection = to_markdown(build_page(report, None, study.protocol.columns, "s.yaml")).partition(
        "## Selection"
    )[2]

    assert "compared 7 candidates and froze 6 models. Its last selection had 1 candidate," in selection


def test_a_selected_baseline_is_called_so(project):
    from_rows(project, line(), candidates=[{"name": "m", "model": "median"}], test={"baseline": "m"})

    assert "does not beat the baseline: the baseline itself was selected." in claim_after(project)


def test_no_rows_are_spent_on_a_listed_median_that_repeats_the_default_baseline(project):
    candidates = [{"model": "median"}, {"model": "formula", "formula": "10 - x"}]
    result = from_rows(project, line(), candidates=candidates).cli("run", "--final")

    assert (result.exit_code, (project.folder / "test").exists()) == (1, False)
    assert "no candidate beat the baseline" in result.stderr


@pytest.mark.parametrize("condition", ["{}", "{} and x > 0", "not {}"])
def test_a_count_is_no_condition_but_zeros_and_ones_are(project, condition):
    rows = line() | {"stock": np.arange(400) % 4, "open": np.arange(400) % 2}
    filtered = from_rows(project, rows, data={"where": condition.format("stock")}).cli("split")
    plan = {"slices": {"some": condition.format("stock")}}
    sliced = from_rows(
        project, rows, {"stock": {"role": "ignore"}}, {"where": condition.format("open")}, test=plan
    ).cli("run", "--json")

    for result in (filtered, sliced):
        assert result.exit_code == 2
        assert "stock is a number, where true or false is needed" in result.stderr
    assert sum(project.ok("split")["rows"].values()) == 200


@pytest.mark.parametrize(("condition", "exit_code"), [("stock", 2), ("stock > 0", 0)])
def test_a_formula_is_checked_against_the_types_that_the_file_shows(project, condition, exit_code):
    rows = line() | {"stock": np.arange(400) % 4}

    result = from_rows(project, rows, {"z": {"formula": f"x if {condition} else 0"}}).cli("split")

    assert result.exit_code == exit_code, result.stderr
