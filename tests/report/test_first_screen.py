"""What the page says first of each kind of study, and that its parts agree."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from deliverycli.report.phrases import period_in_words
from tests.report.test_states import from_rows, line, written

TIME = {"day": {"role": "time"}}


def text_of(project):
    page = re.sub(r"<style.*?</style>|<[^>]+>", " ", written(project)[1][0], flags=re.DOTALL)
    return " ".join(html.unescape(page).split())


@pytest.mark.parametrize("slope", [0, 0.002])
def test_a_bias_that_grows_is_called_falling_behind_beside_the_dates_tested(project, slope):
    rows = line(1825) | {"day": pd.date_range("2020-01-01", periods=365).repeat(5)}
    rows["y"] += slope * np.arange(1825)
    rule = [{"model": "formula", "formula": "x"}]
    from_rows(project, rows, TIME, candidates=rule, task={"unit": "one sale of a house"})
    project.write(selection={"folds": 3}).ok("run")
    project.ok("test")
    project.ok("report")
    report, _ = written(project)

    assert "Tested on sales of October to December 2020." in report["verdict"]
    assert "Tested on sales of October to December 2020." in report["claim"]
    assert ("It is falling behind" in report["verdict"]) == bool(slope)
    assert ("is drifting" in report["claim"]) == bool(slope)
    assert "on more such rows" not in text_of(project)
    assert "widened for the number of periods" in text_of(project)


@pytest.mark.parametrize(
    ("start", "end", "words"),
    [
        ("2015-03-10", "2015-05-27", "March to May 2015"),
        ("2014-11-24", "2015-03-09", "November 2014 to March 2015"),
        ("2015-05-03 08:00:00", "2015-05-20 09:00:00", "3 to 20 May 2015"),
        ("2014-12-20", "2015-01-20", "20 December 2014 to 20 January 2015"),
        ("2025-06-01", "2025-06-01 12:00:00", "1 June 2025"),
        ("2011", "2013", "2011 to 2013"),
    ],
)
def test_a_period_is_said_as_people_say_it(start, end, words):
    assert period_in_words(start, end) == words


def test_a_forecast_has_its_horizon_and_baseline_in_words_and_a_chart_of_days(project):
    hours = np.arange(24 * 80)
    rows = line(len(hours)) | {"day": pd.date_range("2024-01-01", periods=len(hours), freq="h")}
    rows["y"] += 5 * np.sin(hours * np.pi / 12)
    columns = TIME | {"week": {"formula": 'lag(y, "7d")'}, "usual": {"formula": 'rolling_mean(y, "2d")'}}
    candidates = [{"model": "ridge"}, {"name": "naive", "model": "formula", "formula": "fill(week, usual)"}]
    from_rows(project, rows, columns, {"horizon": "24h"}, candidates=candidates, test={"baseline": "naive"})
    report = project.ok("run", "--final")

    text = text_of(project)
    assert "better than repeating the value of 7 days earlier." in report["verdict"]
    assert text.index("Predicts y 24 hours ahead") < text.index("Typically off by")
    assert "The test rows, day by day" in text
    assert "Blue: predicted, with its 90% range" in text
    assert "could not be drawn" not in text
    assert re.search(
        "Target y Inputs x, week and usual Split Earlier rows .* Horizon 24 hours ahead",
        text.rpartition("Declared beforehand")[2],
    )


def test_a_stopped_audit_opens_with_the_file_the_command_and_the_edit(project):
    shown = " ".join(from_rows(project, line(noise=0.001)).cli("run").stdout.split())

    for text in (shown, text_of(project)):
        steps = ["study.yaml as shown below", "deliverycli run ", "give x role: after", 'known: ["x"]']
        places = [text.index(step) for step in steps]
        assert places == sorted(places)


def test_a_study_that_waits_for_an_answer_is_no_failure(project):
    answers = {"open": [{"kind": "after", "columns": ["z"]}]}
    rows = line() | {"z": np.arange(400) % 7}
    shown = from_rows(project, rows, {"z": {"role": "after"}}, answers=answers).cli("run").stdout

    for text in (shown, text_of(project)):
        assert "Waiting for an answer" in text
        assert not re.search("[Ff]ailed|fault|1 error", text)


def test_a_second_try_says_that_the_rows_are_the_same_and_which_did_better(project):
    from_rows(project, line(), candidates=[{"model": "formula", "formula": "x + 1"}]).ok("run", "--final")
    project.write(candidates=[{"model": "ridge"}]).ok("run", "--final", "--exploratory")

    assert "Tests 1 and 2 were of the same rows, and test 2 did better." in text_of(project)
    assert "different rows" not in text_of(project)


def test_a_small_segment_with_the_worst_errors_outranks_a_warning_of_the_audit(project):
    rows = pd.DataFrame(line(2000, noise=0.3))
    rows["y"] += np.where(rows["x"] > 9.7, np.random.default_rng(1).normal(size=2000), 0)
    report = from_rows(project, rows, test={"slices": {"far": "x > 9.7"}}).ok("run", "--final")

    texts = [worry["text"] for worry in report["worries"]]
    (far,), (warning,) = ([n for n, text in enumerate(texts) if word in text] for word in ("“far”", "audit"))
    assert far < warning


def test_a_gain_in_a_percentage_is_in_points_and_no_folder_is_named(project):
    rows = line()
    from_rows(project, rows | {"y": rows["y"] + 20}, selection={"metric": "mape"})
    shown = project.write(data={"path": str(project.root / "rows.csv")}).cli("run", "--final").stdout
    report, pages = written(project)

    points = f"{100 * report['test']['improvement']['estimate']:.3f} points"
    assert all(points in text for text in (shown, report["claim"], text_of(project).partition("Claim")[0]))
    assert not any(project.root.name in page for page in pages)
