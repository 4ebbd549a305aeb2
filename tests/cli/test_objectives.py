"""Quantiles, the mean, an exposure and row weights, through whole studies."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, mean_poisson_deviance

COLUMNS = {"id": {"role": "id"}, "x": {}, "y": {"role": "target"}}
WEIGHTED = COLUMNS | {"w": {"role": "weight"}}


@pytest.fixture
def rows():
    """The heavy rows lie higher and wider than the others, and no input tells which they are."""
    generator = np.random.default_rng(0)
    x, is_heavy = generator.random(3000), generator.random(3000) < 0.3
    y = 20 + 10 * x + 3 * is_heavy + (1 + 2 * is_heavy) * generator.normal(size=3000)
    return pd.DataFrame({"id": np.arange(3000), "x": x.round(4), "w": 1.0 + 9 * is_heavy, "y": y.round(4)})


def study(project, rows, columns=COLUMNS, **sections):
    rows.to_csv(project.root / "rows.csv", index=False)
    candidates = [{"model": "median"}, {"model": "ridge", "penalty": 0}]
    return project.write(columns=columns, data={"path": "rows.csv"}, candidates=candidates, **sections)


def results(project, rows):
    report = json.loads((project.folder / "report" / "report.json").read_text("utf-8"))
    return report, pd.read_csv(project.folder / "test" / "predictions.csv").merge(rows)


@pytest.mark.parametrize("columns", [COLUMNS, WEIGHTED])
def test_a_quantile_is_scored_required_and_worded(project, rows, columns):
    plan = {
        "slices": {"far": "x > 0.5"},
        "require": ["met_high > 0.9", "slices.far.met > 0.8", "pinball_high < 1"],
    }
    result = study(project, rows, columns, objective={"quantile": 0.9}, test=plan).cli("run", "--final")
    assert result.exit_code == 0, result.stderr
    report, scored = results(project, rows)
    test, weights = report["test"], scored["w"] if columns is WEIGHTED else None

    for owner, column in (("model", "prediction"), ("baseline", "baseline")):
        expected = mean_pinball_loss(scored["y"], scored[column], alpha=0.9, sample_weight=weights)
        assert test[owner]["pinball"] == pytest.approx(expected)
        assert test[owner]["met"] == pytest.approx(np.average(scored["y"] <= scored[column], weights=weights))
        assert test[owner]["met"] == pytest.approx(0.9, abs=0.06)
    assert test["metric"] == "pinball"
    assert test["score"]["low"] < test["model"]["pinball"] < test["score"]["high"]
    assert test["met"]["low"] < test["model"]["met"] < test["met"]["high"]
    assert "predicted the 0.9 quantile of y with pinball loss" in report["claim"]
    assert "training 0.9 quantile" in report["claim"]
    page = (project.folder / "report" / "report.md").read_text("utf-8")
    for text in (" ".join(result.stdout.split()), page):
        assert "at or below the prediction" in text
        assert "too high" not in text
    assert project.cli("verify", "--replay").exit_code == 0


def test_a_rule_that_misses_the_quantile_is_said_to(project, rows):
    study(project, rows, objective={"quantile": 0.9})
    project.write(candidates=[{"model": "formula", "formula": "21 + 10 * x"}]).ok("run", "--final")
    assert "so the quantile is missed" in results(project, rows)[0]["claim"]


def test_met_has_an_interval_even_if_every_row_is_met(project, rows):
    study(project, rows[:150], objective={"quantile": 0.9}, test={"require": ["met_low > 0.95"]})
    project.write(candidates=[{"model": "formula", "formula": "99 + x"}])
    assert project.cli("run", "--final").exit_code == 1
    test = results(project, rows)[0]["test"]
    assert test["met"]["estimate"] == 1
    assert test["met"]["low"] == pytest.approx(test["n"] / (test["n"] + 1.959964**2))


@pytest.mark.parametrize("before", [None, {"quantile": 0.8}])
def test_another_objective_is_another_claim(project, rows, before):
    """Not even where it moves no prediction and no other key."""
    study(project, rows, objective=before, selection={"metric": "mae"}, test={"baseline": "formula"})
    rules = [
        {"model": "formula", "formula": "22"},
        {"name": "b", "model": "formula", "formula": "21 + 10 * x"},
    ]
    project.write(candidates=rules).ok("run", "--final")
    assert ("Only the pinball loss" in results(project, rows)[0]["claim"]) == bool(before)
    project.write(objective={"quantile": 0.9})

    stale = project.cli("test")
    assert (stale.exit_code, "objective" in stale.stderr) == (3, True)
    again = project.cli("run", "--final")
    assert (again.exit_code, "`objective`" in again.stderr) == (4, True)


def test_pinball_needs_an_objective(project, rows):
    result = study(project, rows, selection={"metric": "pinball"}).cli("run")
    assert (result.exit_code, "objective: {quantile: 0.9}" in result.stderr) == (2, True)


def test_weights_reach_the_fit_the_scores_and_the_intervals(project, rows):
    rows.loc[::10, "w"] = 0
    study(project, rows, WEIGHTED, test={"slices": {"far": "x > 0.5"}}).ok("run", "--final")
    report, scored = results(project, rows)
    test, far = report["test"], scored[scored["x"] > 0.5]

    for found, some in ((test["model"], scored), (test["slices"]["far"], far)):
        assert found["mae"] == pytest.approx(
            mean_absolute_error(some["y"], some["prediction"], sample_weight=some["w"])
        )
    assert (scored["prediction"] - 10 * scored["x"]).mean() == pytest.approx(20 + 3 * 3 / 3.7, abs=0.4)
    assert test["score"]["low"] < test["model"]["mae"] < test["score"]["high"]
    assert "weighs the rows by w" in report["claim"]
    assert "300 rows were left out because their weight, w, is 0" in report["claim"]

    scored[["id", "x"]].to_csv(project.root / "new.csv", index=False)
    project.ok("predict", project.root / "new.csv", "--output", project.root / "out.csv")
    ends = pd.read_csv(project.root / "out.csv")
    covered = np.average(scored["y"].between(ends["low"], ends["high"]), weights=scored["w"])
    assert test["coverage"] == pytest.approx(covered)
    assert covered == pytest.approx(0.9, abs=0.06)


def test_a_result_that_a_few_heavy_rows_decide_is_not_called_sure(project, rows):
    rows["w"] = np.where(rows["id"] % 100, 1e-6, 1)
    study(project, rows, WEIGHTED).cli("run", "--final")
    claim = results(project, rows)[0]["claim"]
    assert "of equal weight, too few" in claim
    assert "is not shown to beat" in claim


@pytest.mark.parametrize(
    ("weight", "words"),
    [(np.nan, "is missing in 500 rows"), (-7.25, "is below 0 in 500 rows"), (0, "weight, w, is 0")],
)
def test_bad_weights_of_test_rows_stop_the_split_and_are_not_shown(project, rows, weight, words):
    rows[2500:].assign(w=weight).to_csv(project.root / "test.csv", index=False)
    study(project, rows[:2500], WEIGHTED).write(data={"path": "rows.csv", "test_path": "test.csv"})
    result = project.cli("run", "--final")
    assert result.exit_code == 2
    assert words in " ".join(result.stderr.split())
    assert "test.csv" in result.stderr
    assert "7.25" not in result.stderr
    assert not (project.folder / "data").exists()


@pytest.mark.parametrize(("stock", "is_missed"), [(1, False), (1.5, False), (2, True), (0, True)])
def test_counts_miss_their_quantile_only_if_a_lower_count_would_meet_it(project, stock, is_missed):
    """Half of the rows are 0 and a further two fifths are 1, so 1 is the 0.7 quantile."""
    rows = pd.DataFrame({"y": np.repeat([0, 1, 2], [500, 400, 100])})
    rows.assign(x=np.random.default_rng(0).random(1000)).to_csv(project.root / "rows.csv", index=False)
    project.write(
        columns={"x": {}, "y": {"role": "target"}},
        data={"path": "rows.csv"},
        objective={"quantile": 0.7},
        candidates=[{"model": "formula", "formula": f"{stock} + 0 * x"}],
    )

    assert ("the quantile is missed" in project.score()["claim"]) == is_missed


def test_several_quantiles_are_one_model_and_one_test(project, rows):
    plan = {"require": ["q0.9.met > 0.85", "q0.1.met_low < 0.1 and q0.1.pinball < 1"]}
    study(project, rows, objective={"quantile": [0.9, 0.1, 0.5]}, test=plan).ok("run", "--final")
    report, scored = results(project, rows)

    losses = {q: mean_pinball_loss(scored["y"], scored[f"q{q}"], alpha=q) for q in (0.1, 0.5, 0.9)}
    for quantile, loss in losses.items():
        found = report["test"]["quantiles"][f"q{quantile}"]
        assert found["pinball"] == pytest.approx(loss)
        assert found["met"]["estimate"] == pytest.approx(np.mean(scored["y"] <= scored[f"q{quantile}"]))
        assert found["met"]["estimate"] == pytest.approx(quantile, abs=0.05)
    assert report["test"]["score"]["estimate"] == pytest.approx(np.mean([*losses.values()]))
    assert scored["prediction"].equals(scored["q0.5"])
    assert [line["chance"] is not None for line in report["plan"]["requirements"]] == [True, True]
    assert "predicted the 0.1, 0.5 and 0.9 quantiles of y" in report["claim"]
    assert project.cli("verify", "--replay").exit_code == 0
    assert project.cli("refit").exit_code == 0


@pytest.fixture
def policies():
    generator = np.random.default_rng(5)
    x, years = generator.random(3000).round(3), generator.uniform(0.1, 1, 3000).round(3)
    frame = pd.DataFrame({"id": np.arange(3000), "x": x, "years": years})
    return frame.assign(area=generator.choice(list("abc"), 3000), y=generator.poisson(years * (0.2 + x)))


def test_predictions_of_a_mean_add_up_over_exposures_tenths_and_levels(project, policies):
    columns = COLUMNS | {"years": {"role": "exposure"}, "area": {"role": "ignore"}}
    sections = {"objective": "mean", "selection": {"metric": "poisson_deviance"}}
    plan = {"totals_by": ["area"], "require": ["total_ratio_low < 1 < total_ratio_high"]}
    study(project, policies, columns, test=plan, **sections).ok("run", "--final")
    report, scored = results(project, policies)
    test, totals = report["test"], report["test"]["totals"]

    rates = scored[["y", "prediction"]].div(scored["years"], axis=0)
    assert np.abs(rates["prediction"] - (0.2 + scored["x"])).max() < 0.15
    expected = mean_poisson_deviance(rates["y"], rates["prediction"], sample_weight=scored["years"])
    assert test["score"]["estimate"] == pytest.approx(expected)
    assert test["model"]["total_ratio"] == pytest.approx(scored["prediction"].sum() / scored["y"].sum())
    sums = scored.groupby("area")[["prediction", "y"]].sum()
    by_area = {one["name"]: [one["predicted"], one["observed"]] for one in totals["by"]["area"]["levels"]}
    assert np.allclose([by_area[name] for name in sums.index], sums)
    assert totals["by"]["area"]["wape"] == pytest.approx(sums.diff(axis=1)["y"].abs().sum() / sums["y"].sum())
    shares = [one["exposure"] / scored["years"].sum() for one in totals["tenths"]]
    assert shares == pytest.approx(10 * [0.1], abs=0.005)
    assert totals["lift"] == pytest.approx(1.15 / 0.7, rel=0.25)
    assert "of the observed total" in report["verdict"]


def test_a_model_of_typical_values_says_how_far_its_sum_is_from_the_total(project, rows):
    skewed = rows.assign(y=np.exp(3 * rows["x"] + np.random.default_rng(1).normal(size=len(rows))))
    study(project, skewed).write(candidates=[{"model": "ridge", "transform": "log"}])

    verdict = project.ok("run")["verdict"]

    # The median of a lognormal with a sigma of 1 is 61% of its mean.
    assert 50 < int(verdict.split("add up to ")[1][:2]) < 72
    assert "objective: mean" in verdict


def test_the_leaderboard_has_enough_digits_to_tell_its_rows_apart(project, rows):
    study(project, rows).write(candidates=[{"model": "ridge", "penalty": [0.0001, 0.0002]}])

    lines = [line.split() for line in project.cli("run").stdout.splitlines() if "ridge penalty=" in line]

    assert len({line[2] for line in lines if line[0] == "ridge"}) == 2
