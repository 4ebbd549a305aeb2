"""What a reader is told: the verdict, the worries, the effects, the slices and the times."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import deliverycli
from deliverycli.report.phrases import amount, day_of, rough_percent
from deliverycli.wording import rough
from tests.report.test_states import from_rows, line, written


def banner(page):
    tone, text = re.search(r'class="verdict (\w+)"><strong>.*?</strong> <span>(.*?)</span>', page).groups()
    return tone, html.unescape(text).strip()


def test_a_model_that_fails_under_stress_opens_in_amber_and_in_the_same_words_everywhere(project):
    terminal = project.example("delivery").cli("run", "--final").stdout
    report, (page, markdown) = written(project)

    verdict = (
        "Typically off by 2.16 min, about 7% of the average duration, and 72% better than always "
        "predicting the median. Its 90% ranges held 91% of the outcomes. "
        "The result does not carry over to “long-trips”."
    )
    assert report["verdict"].startswith(verdict)
    assert banner(page) == ("warn", verdict)
    assert verdict in markdown.splitlines()[2]
    assert report["verdict"] in " ".join(terminal.split())
    assert "long-trips" in report["worries"][0]["text"]
    assert f"held only {report['stress']['long-trips']['coverage']:.0%} of" in report["claim"]
    assert report["declared"]["seeds"] == {"train": 8901, "validation": 8902, "test": 8903, "bootstrap": 8906}
    assert report["declared"]["candidates"]["forest-6"]["max_depth"] == 6


def test_a_confirmatory_test_of_a_constant_opens_in_red(project):
    rows = line() | {f"noise{n}": np.random.default_rng(n + 1).random(400) for n in range(10)}
    columns = {name: {} for name in rows if name.startswith("noise")}
    from_rows(project, rows, columns, candidates=[{"name": "m", "model": "median"}]).ok("run")
    project.ok("test")
    project.ok("report")
    report, (page, _) = written(project)

    assert (report["test"]["standing"], banner(page)[0]) == ("confirmatory", "bad")
    assert report["verdict"].startswith("No better than always predicting the median")
    assert "most important" not in page


def test_a_bias_is_in_the_verdict_and_the_claim_and_leads_the_worries(project):
    rule = [{"name": "rule", "model": "formula", "formula": "x - 1"}]
    report = from_rows(project, line(), candidates=rule).ok("run", "--final")

    assert f"runs {-report['test']['model']['signed_mean_error']:.3g} too low" in report["verdict"]
    assert "too low on average" in report["claim"]
    assert (report["worries"][0]["label"], banner(written(project)[1][0])[0]) == ("Runs low", "warn")


def test_a_quantile_is_judged_by_its_aim_and_rivals_and_weights_are_named(project):
    report = from_rows(
        project,
        line() | {"w": 1 + np.arange(400) % 3},
        {"w": {"role": "weight"}},
        objective={"quantile": 0.9},
        candidates=[{"name": "ridge", "model": "ridge"}, {"name": "m", "model": "median"}],
        test={"compare": [{"name": "old", "candidate": "m"}]},
    ).ok("run", "--final")

    assert f"90% of the time, and was {report['test']['model']['met']:.0%}" in report["verdict"]
    assert all(words in report["verdict"] for words in ("beats the rival “old”", "weighs the rows by w"))
    assert not re.search("too high|off by", report["verdict"])


def test_effects_have_the_planted_slopes(project):
    z = np.random.default_rng(1).random(400)
    rows = line(noise=0.5) | {"z": z}
    report = from_rows(project, rows | {"y": 20 + rows["y"] - 8 * z}, {"z": {}}).ok("run")

    slopes = {one["column"]: np.polyfit(one["at"], one["predicted"], 1)[0] for one in report["effects"]}
    assert slopes == pytest.approx({"x": 1, "z": -8}, rel=0.06)
    assert all("rises with x and falls with z" in page for page in written(project)[1])


def test_slices_by_and_weak_segments_are_frozen_and_then_measured(project):
    generator = np.random.default_rng(1)
    rows = pd.DataFrame(line(1500) | {"id": np.arange(1500), "shop": generator.choice(list("abcd"), 1500)})
    rows["y"] += 30 + np.where(rows.shop == "c", 4 * generator.normal(size=1500), 0)
    columns = {"id": {"role": "id"}, "shop": {"type": "category"}}
    frozen = from_rows(project, rows, columns, test={"slices_by": ["shop", "x"]}).ok("run")["freeze"]
    test = project.ok("run", "--final")["test"]

    scored = rows.set_index("id").loc[pd.read_csv(project.folder / "test" / "predictions.csv").id]
    there = scored[scored.shop == "c"]
    predicted = deliverycli.load(project.folder).predict(there)
    expected = [len(there), (predicted.prediction - there.y).abs().mean()]
    expected.append(there.y.between(predicted.low, predicted.high).mean())
    assert [test["slices"]["shop = c"][key] for key in ("n", "mae", "coverage")] == pytest.approx(expected)
    assert sum(one["n"] for one in test["slices"].values() if one["by"] == "x") == test["n"]
    assert list(test["weak_segments"]) == list(frozen["fixed_slices"]["weak"])
    assert "shop = c" in next(iter(test["weak_segments"]))
    project.ok("verify", "--replay")


@pytest.fixture
def dated(project):
    days = pd.date_range("2021-07-01", periods=800, tz="UTC")
    rows = line(800) | {"day": days, "year": days.year, "serial": np.arange(800) * 7}
    rows["x"] = rows["x"].round()
    return from_rows(project, rows, {"day": {"role": "time"}, "year": {}, "serial": {}})


def test_a_dated_study_shows_its_periods_and_time_alone_is_not_out_of_range(dated):
    before = dated.ok("run")
    after = dated.ok("run", "--final")

    assert list(before["periods"]) == ["train", "validation"]
    assert after["periods"]["test"] == {"start": "2023-04-02", "end": "2023-09-08"}
    assert (before["validation"]["out_of_range"], after["test"]["out_of_range"]) == (0, 0)
    assert 'aria-label="Observed and predicted over time"><svg' in written(dated)[1][0]


@pytest.mark.parametrize("section", ["test", "explore"])
def test_a_slice_in_another_zone_is_refused_before_the_test(dated, section):
    result = dated.write(**{section: {"slices": {"late": 'day > "2023-05-01T00:00+02:00"'}}}).cli(
        "run", "--final"
    )

    assert (result.exit_code, (dated.folder / "test").exists()) == (2, False)
    assert '"2023-04-30 22:00:00"' in result.stderr


def test_a_column_that_is_constant_in_validation_rows_gets_no_importance(project):
    rows = line() | {"day": np.arange(400), "open": np.arange(400) % 200 < 20}
    report = from_rows(project, rows, {"day": {"role": "time"}, "open": {"type": "boolean"}}).ok("run")

    assert [one["column"] for one in report["selection"]["importance"]] == ["x"]
    assert report["unranked"] == ["open"]


@pytest.mark.parametrize(("declared", "least"), [({}, 0), ({"range": [-99, 99]}, -19)])
def test_a_target_that_is_never_negative_is_not_predicted_so(project, declared, least):
    rows = line()
    from_rows(project, rows | {"y": np.abs(rows["y"])}, {"y": {"role": "target", **declared}}).ok("run")

    predicted = deliverycli.load(project.folder).predict(pd.DataFrame({"x": [-20.0]})).prediction
    assert predicted[0] == pytest.approx(least, rel=0.1)


def test_figures_are_said_plainly_and_never_rounded_to_all_or_nothing():
    assert [rough(73_349.2), rough(2.5, "min"), rough(100.0)] == ["73,300", "2.5 min", "100"]
    assert [rough_percent(share) for share in (0.001, 0.354, 0.999, 1)] == [
        "under 1%",
        "35%",
        "over 99%",
        "100%",
    ]
    assert [amount("ss_total", n) for n in (7.049e13, 180_205_389_347)] == ["70.49 trillion", "180.2 billion"]


@pytest.mark.parametrize(
    ("time", "day"), [("2024-03-01 08:30:00", "2024-03-01"), ("1709281800000",) * 2, ("row 1,200",) * 2]
)
def test_only_a_time_of_day_is_cut_from_a_time(time, day):
    assert day_of(time) == day


def test_a_failed_requirement_and_reused_rows_lead_the_worries(project):
    from_rows(project, line(), test={"require": ["mae < 0.1", "n > 9"]})
    first = project.cli("run", "--final", "--json").json
    mae = first["test"]["model"]["mae"]
    assert first["worries"][0]["text"] == f"It has to meet “mae < 0.1”, but mae is {mae:.7g}."

    project.write(candidates=[{"model": "ridge", "penalty": 1}], test={})
    assert "Scored before" in project.cli("run").stdout
    second = project.ok("run", "--final", "--exploratory")
    assert (second["worries"][0]["label"], second["worries"][0]["is_grave"]) == ("Reused rows", True)


def test_slips_in_the_plan_are_pointed_out_before_the_test(project):
    rows = line() | {"zone": ["port", "hill"] * 200}
    plan = {"slices": {"quay": 'zone == "Prot"'}, "require": ["mape < 10", "coverage > 0.8", "mae < 10"]}
    report = from_rows(project, rows, {"zone": {"type": "category"}}, test=plan).ok("run")

    texts = [worry["text"] for worry in report["worries"]]
    assert "A share is compared with a number above 1, in “mape < 10”." in texts
    assert "No validation row is in the slice “quay”." in texts
    assert "No figure for “quay”: there are no rows." in written(project)[1][0]


def test_a_weak_spot_within_chance_is_called_so(project):
    """Absolute errors of normal noise vary by 0.76 of their mean, so 29 rows may have 1.28 times it."""
    report = project.example("delivery").ok("run", "--final")

    spots = {w["text"].partition(", it")[0]: w["consequence"] for w in report["worries"]}
    assert "could be chance" in spots["For “busy” (29 rows)"]
    assert spots["For “busy-long” (15 rows)"].startswith("Allow for larger errors")
    stated = [report["claim"].index(f"{w['text']} {w['consequence']}") for w in report["worries"]]
    assert stated == sorted(stated)


def test_a_rival_with_the_same_errors_is_no_reservation(project):
    report = from_rows(project, line(), test={"compare": [{"name": "same", "candidate": "ridge"}]}).ok(
        "run", "--final"
    )

    tone, text = banner(written(project)[1][0])
    assert tone == "good"
    assert report["verdict"].startswith(f"{text} Tested on rows drawn at random from the file.")
    assert "It ties with the rival “same”." in report["verdict"]


def test_a_baseline_that_looks_back_is_put_in_words_and_declared_as_written(project):
    candidates = [{"model": "ridge"}, {"name": "naive", "model": "formula", "formula": "lag(y, 1)"}]
    rows, time = line() | {"day": np.arange(400)}, {"day": {"role": "time"}}
    report = from_rows(
        project, rows, time, {"horizon": 1}, candidates=candidates, test={"baseline": "naive"}
    ).ok("run")

    assert "better than repeating the value of 1 step earlier." in report["verdict"]
    assert report["declared"]["candidates"]["naive"]["formula"] == "lag(y, 1)"
