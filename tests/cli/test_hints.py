"""What a new user reads after an ordinary slip speaks of their study, in the words that they wrote."""

import json

import numpy as np
import pytest

from tests.report.test_states import from_rows, line, written

RULE = {"model": "formula", "formula": "x"}


def flat(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("columns", "data", "advice"),
    [
        ({}, {}, "bring new rows that played no part, as data.test_path."),
        ({"day": {"role": "time"}}, {}, "as data.test_path, or as later rows from data.test_from on."),
        ({"day": {"role": "time"}}, {"test_last": 80}, "wait until the file has grown by another 80."),
    ],
)
def test_the_way_to_new_rows_suits_the_study(project, columns, data, advice):
    from_rows(project, line() | {"day": np.arange(400)}, columns, data).score()
    project.write(candidates=[RULE]).freeze()

    refused = project.cli("test")

    assert refused.exit_code == 4
    assert refused.stderr.strip().endswith(advice)


def test_the_way_back_to_a_split_names_only_what_changed(project):
    from_rows(project, line(), data={"sizes": {"test": 130}}).freeze()

    stopped = project.edit("test: 130", "test: 0.5").cli("split")

    advice = stopped.stderr.split("go back to its split.")[1].split("To go on")[0]
    assert flat(advice).startswith("data.sizes.test was 130 and is now 0.5 (study.yaml, line")
    assert len(advice.strip().splitlines()) == 1


def test_another_kind_of_model_is_one_change_and_status_says_it_once(project):
    from_rows(project, line()).freeze()
    project.edit("model: ridge", "model: boosting")

    (reason,) = project.ok("status")["steps"][2]["reasons"]

    assert reason.startswith('candidates[0].model was "ridge" and is now "boosting"')
    assert flat(project.cli("status").stdout).count("candidates[0]") == 1


def test_a_new_column_is_named_without_its_defaults(project):
    from_rows(project, line()).ok("split")
    project.write(columns=project.values["columns"] | {"z": {"formula": "2 * x"}})

    assert project.ok("status")["steps"][0]["reasons"][0].startswith("columns.z is new (")


@pytest.mark.parametrize(
    ("sizes", "advice", "rows"),
    [
        ({"train": 70, "test": 30}, {"test": 0.3}, [210, 70, 120]),
        (
            {"train": 70, "validation": 20, "test": 10},
            {"train": 0.7, "validation": 0.2, "test": 0.1},
            [280, 80, 40],
        ),
    ],
)
def test_percentages_are_not_taken_for_counts(project, sizes, advice, rows):
    refused = from_rows(project, line(), data={"sizes": sizes}).cli("split")

    assert refused.exit_code == 2
    assert "sizes: " + json.dumps(advice).replace('"', "") in refused.stderr
    assert list(from_rows(project, line(), data={"sizes": advice}).ok("split")["rows"].values()) == rows


def test_a_count_that_could_be_a_percentage_is_remarked_on(project):
    result = from_rows(project, line(), data={"sizes": {"test": 20}}).cli("split")

    assert "20 test (sealed) data.sizes counts rows. For 20% of them, write test: 0.2." in flat(result.stdout)


@pytest.mark.parametrize(
    ("columns", "candidate"),
    [
        ({}, RULE | {"formula": "x if (stock) else 0"}),
        ({"z": {"formula": "x if (stock) else 0", "type": "number"}}, RULE),
        ({"z": {"formula": "not (stock)", "type": "boolean"}}, RULE),
    ],
)
def test_a_count_is_no_truth_in_any_formula(project, columns, candidate):
    rows = line() | {"stock": np.arange(400) % 4, "open": np.arange(400) % 2}
    listed = {"stock": {"role": "ignore"}, "open": {"role": "ignore"}}

    refused = from_rows(project, rows, listed | columns, candidates=[candidate]).cli("run")

    assert refused.exit_code == 2
    assert "stock is a number, where true or false is needed" in refused.stderr
    project.edit("(stock)", "(open)").freeze()


def test_a_winner_without_the_best_score_is_explained_everywhere(project):
    rules = [RULE | {"name": "near", "formula": "x + 0.5"}, RULE | {"name": "exact"}, {"model": "median"}]
    result = from_rows(project, line(), candidates=rules, selection={"within": 0.5}).cli("run")

    said = (
        "exact has the best score, but a score within 0.5000 of it counts as tied, "
        "and selection.ties gives the tie to near."
    )
    assert all(flat(text).count(said) == 1 for text in (result.stdout, *written(project)[1]))
    assert "near wins a tie on 80 validation rows" in result.stdout
    marks = [row.split(" s ")[1].strip() for row in result.stdout.splitlines() if " s  " in row]
    assert marks[:2] == ["best score", "selected"]


@pytest.mark.parametrize(("copies", "is_found"), [(0, False), (24, True)])
def test_rows_that_agree_by_chance_are_no_copies(project, copies, is_found):
    generator = np.random.default_rng(0)
    x = generator.normal(10, 2, 3000).round(2)
    y = generator.normal(60 - 2 * x, 1).round(2)
    x[2000 : 2000 + copies], y[2000 : 2000 + copies] = x[:copies], y[:copies]
    from_rows(project, {"x": x, "y": y, "day": np.arange(3000)}, {"day": {"role": "time"}}).ok("split")

    report = project.cli("audit", "--json").json

    assert report["data"]["overlaps"][0]["copied_rows"] > 0
    assert ("copied_rows" in [found["check"] for found in report["audit"]["findings"]]) == is_found


def test_a_drawn_count_is_no_truth(project):
    draw = {"x": {"choice": [0, 1, 2]}, "y": {"formula": "5 if x else 0"}}
    data = {"sizes": {"train": 50, "validation": 9, "test": 9}, "draw": draw}

    refused = project.write(columns={"x": {}, "y": {"role": "target"}}, data=data, candidates=[RULE]).cli(
        "run"
    )

    assert refused.exit_code == 2
    assert "x is a number, where true or false is needed" in refused.stderr
