"""What `init` asks, what follows from each answer, and what happens without one."""

import os
import select
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.dataset import make_dataset
from deliverycli.protocol.load import load_protocol

ROWS = 1200
NOISE_MAE = np.sqrt(2 / np.pi)  # no honest model has less error on a standard normal noise
RIDGE = [{"model": "ridge", "penalty": 0.0001}]


@pytest.fixture
def random():
    return np.random.default_rng(11)


@pytest.fixture
def table(random):
    a, b, noise = random.normal(size=(3, ROWS))
    return pd.DataFrame({"a": a, "b": b, "y": 30 + 2 * a + b + noise}).round(3)


def with_levels(table, random, name, values, spell="{}".format):
    level = random.permutation(len(table)) % values
    effect = 3 * random.permutation(np.linspace(-1.7, 1.7, values))
    return table.assign(**{name: [spell(each) for each in level], "y": table["y"] + effect[level]})


@pytest.fixture
def machines(table, random):
    return with_levels(table, random, "machine_id", 24, "M{:02}".format)


@pytest.fixture
def ask(project):
    def questions(frame, *flags):
        frame.to_csv(project.root / "rows.csv", index=False)
        result = project.init("rows.csv", "y", *flags)
        assert result.exit_code == 0, result.stderr
        return result.json["questions"]

    return questions


def test_a_flag_that_gives_away_which_rows_have_an_amount_is_asked_about(ask, table, random):
    claimed = random.random(ROWS) < 0.1
    rows = table.assign(claimed=claimed.astype(int), y=(claimed * random.lognormal(6, 1, ROWS)).round(2))

    assert "claimed" in of_kind(ask(rows, "--objective", "mean"), "after")["columns"]


def test_a_rare_flag_is_no_function_of_a_target_with_few_values(ask, random):
    grade, debt = random.integers(0, 60, 3000), random.normal(size=3000)
    flags = {f"flag_{n}": (debt + random.normal(size=3000) > 3.2).astype(int) for n in range(8)}
    rows = pd.DataFrame({"a": grade + random.normal(0, 30, 3000), "debt": debt, **flags, "y": 5 + grade})

    assert waiting(ask(rows)) == []


def test_a_spectrum_that_tells_the_target_is_no_leak(ask, random):
    amounts = random.normal(size=(ROWS, 4)) * [10, 10, 10, 1]
    peaks = np.exp(-(((np.arange(30) - np.array([[3], [12], [25], [18]])) / 8) ** 2))
    spectra = pd.DataFrame(amounts @ peaks + random.normal(0, 0.01, (ROWS, 30))).add_prefix("nm")

    assert waiting(ask(spectra.assign(y=20 + amounts[:, 3] + random.normal(0, 0.3, ROWS)))) == []


def waiting(questions):
    return [(each["kind"], each["columns"]) for each in questions if each["open"]]


def of_kind(questions, kind):
    (question,) = [each for each in questions if each["kind"] == kind]
    return question


def rows_of(project, frame):
    dataset = make_dataset(load_protocol(project.protocol), project.root.joinpath)
    return [frame.iloc[dataset.positions(split)] for split in ("train", "validation", "test")]


def quick(project, *options):
    return project.write(candidates=RIDGE, test={}).ok("run", *options)


def test_an_open_question_stops_the_study_before_any_row_is_used(project, ask, machines):
    question = of_kind(ask(machines), "group")

    result = project.cli("run", "--final")

    assert (question["open"], question["columns"]) == (True, ["machine_id"])
    assert "24 values of machine_id" in question["text"]
    assert result.exit_code == 1
    assert "adding --group machine_id" in " ".join(result.stdout.split())
    assert "adding --feature machine_id" in " ".join(result.stdout.split())
    assert not (project.folder / "select").exists()


def test_the_edit_that_the_stop_names_lets_the_study_run(project, ask, machines):
    ask(machines)
    assert 'add recur: ["machine_id"] under answers' in " ".join(project.cli("run").stdout.split())

    project.edit("role: group, ", "").edit("answers:\n", 'answers:\n  recur: ["machine_id"]\n')

    assert quick(project)["audit"]["passed"]


def test_a_new_draft_names_the_answers_that_it_drops(project, ask, machines):
    ask(machines, "--objective", "90%", "--after", "a,b")

    again = project.init("rows.csv", "y", "--feature", "a")

    assert "also had --after b --objective 0.9." in " ".join(again.stderr.split())


def test_a_quantile_suffers_more_than_a_median_in_a_new_group(project, ask, machines):
    ask(machines, "--feature", "machine_id", "--objective", "0.9")

    (new,) = [use for use in quick(project)["scope"] if use["kind"] == "group"]

    # A margin of 1.28 over levels that are spread evenly over ±5.1, with a standard normal noise.
    misses = np.random.default_rng(0).normal(np.linspace(-5.1, 5.1, 100_000)) - 1.28
    assert new["error"] == pytest.approx(np.maximum(0.9 * misses, -0.1 * misses).mean(), rel=0.25)


def test_the_careful_answer_holds_whole_groups_out(project, ask, machines):
    assert waiting(ask(machines, *of_kind(ask(machines), "group")["careful"])) == []

    train, _, test = rows_of(project, machines)
    assert set(train["machine_id"]).isdisjoint(test["machine_id"])
    assert quick(project)["audit"]["passed"]


def test_the_plain_answer_is_quoted_as_a_statement_and_the_scope_gives_the_other_figure(
    project, ask, machines
):
    ask(machines, "--feature", "machine_id")

    report = quick(project, "--final")

    (new,) = [use for use in report["scope"] if use["kind"] == "group"]
    assert report["test"]["model"]["mae"] == pytest.approx(NOISE_MAE, rel=0.15)
    # The levels are spread evenly over ±5.1, so that a new one is missed by 2.7 on average.
    assert (new["columns"], new["error"]) == (["machine_id"], pytest.approx(2.8, rel=0.25))
    assert "The analyst states that machine_id" in report["verdict"]
    assert "overruled" not in report["verdict"]


def test_what_was_assumed_stands_in_the_verdict(project, ask, machines):
    assert waiting(ask(machines, "--assume", "careful")) == []

    assert "assumed that predictions are for new values of machine_id" in quick(project)["verdict"]


def test_an_answer_silences_only_its_own_question(project, ask, machines):
    frame = machines.assign(tax=(0.2 * machines["y"]).round(2))

    assert waiting(ask(frame)) == [("after", ["tax"]), ("group", ["machine_id"])]
    assert waiting(ask(frame, "--after", "tax")) == [("group", ["machine_id"])]
    assert waiting(ask(frame, "--feature", "machine_id")) == [("after", ["tax"])]


def test_changing_one_role_answers_the_entry_and_the_column_is_checked_again(project, ask, table, random):
    part = random.uniform(5, 20, ROWS).round(2)
    assert waiting(ask(table.assign(p=part, q=table["y"] - part))) == [("after", ["p", "q"])]
    columns = project.values["columns"]

    assert project.write(columns=columns | {"p": {}}, candidates=RIDGE, test={}).cli("run").exit_code == 0
    result = project.write(columns=columns | {"p": {}, "q": {}}).cli("run", "--json")
    assert [each["check"] for each in result.json["audit"]["findings"]][:1] == ["target_leak"]
    assert project.write(answers={"known": ["p", "q"]}).cli("run").exit_code == 0


def test_a_handwritten_protocol_gets_the_question_that_init_puts(project, ask, machines):
    question = of_kind(ask(machines), "group")
    columns = {"y": {"role": "target"}, "a": {}, "b": {}, "machine_id": {"type": "category"}}
    project.protocol.unlink()
    project.write(columns=columns, data={"path": "rows.csv", "key": list(machines)}, candidates=RIDGE)

    (error,) = [f for f in project.cli("run", "--json").json["audit"]["findings"] if f["severity"] == "error"]

    assert (error["check"], error["columns"]) == ("hidden_groups", ["machine_id"])
    assert error["message"].endswith(question["text"].rpartition(". ")[2])
    assert project.write(answers={"recur": ["machine_id"]}).ok("run")["audit"]["passed"]


def test_an_ordinary_category_goes_on_with_a_line_of_scope(project, ask, table, random):
    questions = ask(with_levels(table, random, "hospital", 8, "ABCDEFGH".__getitem__))

    assert (waiting(questions), of_kind(questions, "group")["careful"]) == ([], ["--group", "hospital"])
    assert "For a new value of hospital, expect about" in quick(project, "--final")["verdict"]


def test_a_strong_input_that_is_known_in_time_stays_and_is_asked_about(project, ask, table, random):
    listed = (table["y"] + random.normal(0, 5, ROWS)).round(2)
    questions = ask(table.assign(list_price=listed, y=0.95 * listed + random.normal(0, 1, ROWS)))

    assert waiting(questions) == []
    assert of_kind(questions, "after")["columns"][0] == "list_price"
    assert [use["columns"] for use in quick(project)["scope"]] == [["list_price"]]


def test_an_input_that_would_take_the_leading_ones_place_is_asked_about_too(ask, table, random):
    spend = table["y"] + random.gamma(2, 0.5, ROWS) + table["a"]
    frame = table.assign(spend=spend.round(2), orders=(spend / 2 + random.normal(0, 0.3, ROWS)).round())

    asked = {name for each in ask(frame) if each["kind"] == "after" for name in each["columns"]}

    assert {"spend", "orders"} <= asked


def test_a_noisy_copy_is_found_in_any_place(ask, table, random):
    others = pd.DataFrame(random.normal(size=(ROWS, 60)).round(3)).add_prefix("x")
    others["x44"] = (table["y"] + random.normal(0, 0.4, ROWS)).round(3)

    assert waiting(ask(table.join(others))) == [("after", ["x44"])]


def test_a_model_year_is_no_time(project, ask, table, random):
    year = random.integers(2005, 2023, ROWS)

    questions = ask(table.assign(year=year, y=table["y"] + 0.8 * (year - 2005)))

    assert (waiting(questions), load_protocol(project.protocol).time) == ([], None)
    assert of_kind(questions, "time")["careful"] == ["--time", "year"]


def test_a_measurement_that_hidden_groups_share_raises_the_doubt_about_groups(ask, table, random):
    field = np.arange(ROWS) // 10
    rainfall, level = random.normal(0, 3, (2, ROWS))[:, field].round(3)
    frame = table.assign(rainfall=rainfall, y=table["y"] + level).sample(frac=1, random_state=0)

    assert waiting(ask(frame)) == [("group", ["rainfall"])]


@pytest.mark.parametrize(("column", "name"), [("built", "built"), (None, "row_number()")])
def test_an_order_along_which_later_rows_are_harder_is_a_question(project, ask, table, random, column, name):
    frame = table.assign(y=table["y"] + np.linspace(0, 12, ROWS))
    if column:
        frame = frame.assign(built=pd.date_range("2020-01-01", periods=ROWS)).sample(frac=1, random_state=0)

    assert waiting(ask(frame)) == [("time", [name])]
    assert waiting(ask(frame, "--time", "none")) == []
    assert (project.values["answers"], load_protocol(project.protocol).time) == ({"not_time": [name]}, None)
    assert quick(project)["audit"]["passed"]
    project.protocol.unlink()
    ask(frame, "--time", name)
    train, _, test = rows_of(project, frame)
    assert train.index.max() < test.index.min()


def test_plots_that_cover_a_district_can_be_split_by_blocks(project, ask, table, random):
    lat, lon = random.random((2, ROWS))
    field = 4 * np.sin(19 * lat) * np.sin(17 * lon)
    frame = table.assign(
        lat=(50 + lat).round(5), lon=(8 + lon).round(5), y=table["y"] - 2 * table["a"] + field
    )
    frame = frame.drop(columns="a")
    question = of_kind(ask(frame), "place")

    ask(frame, *question["careful"])

    train, _, test = (rows[["lat", "lon"]].to_numpy() for rows in rows_of(project, frame))
    assert (question["open"], question["careful"]) == (False, ["--place", "lat,lon"])
    # Under a random split, a row's nearest training row would lie about 0.02 away.
    assert np.median(np.linalg.norm(test[:, None] - train, axis=2).min(axis=1)) > 0.035


@pytest.fixture
def listings(random):
    listing, month = np.divmod(np.arange(400 * 8), 8)
    area, level = random.normal(0, 5, (2, 400))[:, listing]
    scraped = pd.date_range("2024-01-01", periods=8, freq="MS")[month]
    price = 100 + area + level + random.normal(size=len(listing))
    return pd.DataFrame({"listing_id": 7000 + listing, "scraped": scraped, "area": area, "y": price}).round(
        {"area": 2, "y": 2}
    )


def test_with_a_time_and_a_new_group_held_out_rows_are_later_and_new(project, ask, listings):
    assert waiting(ask(listings)) == [("group", ["listing_id"])]

    ask(listings, "--group", "listing_id")

    train, validation, test = rows_of(project, listings)
    assert train["scraped"].max() < validation["scraped"].min() < test["scraped"].min()
    assert set(test["listing_id"]).isdisjoint([*train["listing_id"], *validation["listing_id"]])
    forest = [{"model": "forest", "trees": 20}]
    report = project.write(candidates=forest, test={}).ok("run", "--final")
    # The listings' own levels, of deviation 5, cannot be known: in the folds as in the test.
    assert min(report["test"]["model"]["mae"], report["selection"]["candidates"][0]["score"]) > 3.4
    assert report["test"]["coverage"] > 0.75


def test_two_groups_that_cross_are_each_new(project, ask, table, random):
    frame = with_levels(with_levels(table, random, "rater", 40), random, "item", 30)

    ask(frame, "--group", "rater", "--group", "item")

    train, _, test = rows_of(project, frame)
    assert all(set(train[name]).isdisjoint(test[name]) for name in ("rater", "item"))


@pytest.fixture
def shops(random):
    day, shop = np.divmod(np.arange(500 * 4), 4)
    level = random.normal(0, 2, (500, 4)).cumsum(axis=0).ravel()
    days = pd.date_range("2022-01-03", periods=500)[day]
    sales = 200 + level + 30 * (days.day_of_week == 5) + random.normal(size=len(day))
    return pd.DataFrame({"day": days, "shop": np.array(list("ABCD"))[shop], "y": sales.round(2)})


def test_the_horizon_decides_the_lags_and_the_baseline(project, ask, shops):
    assert of_kind(ask(shops), "horizon")["plain"] == ["--horizon", "1d"]
    assert "1 day ahead" in quick(project)["verdict"]
    project.protocol.unlink()

    assert "horizon" not in [each["kind"] for each in ask(shops, "--horizon", "10d", "--series", "shop")]

    protocol = load_protocol(project.protocol)
    assert (protocol.horizons, protocol.series) == (("1d", "10d"), ("shop",))
    assert protocol.columns[protocol.inputs_of(protocol.baseline)[0]].formula.startswith(
        'fill(last_season(y, "7d")'
    )
    assert [
        each["severity"] for each in quick(project)["audit"]["findings"] if each["severity"] != "note"
    ] == []


def test_without_earlier_targets_there_are_no_lags(project, ask, shops):
    ask(shops, "--horizon", "none")

    assert not load_protocol(project.protocol).lagged_outcomes


@pytest.mark.parametrize(("objective", "metric"), [("median", "mae"), ("mean", "rmse"), ("0.9", "pinball")])
def test_the_objective_decides_the_metric(project, ask, table, objective, metric):
    assert "objective" not in [each["kind"] for each in ask(table, "--objective", objective)]

    assert load_protocol(project.protocol).selection.metric == metric


def test_no_question_depends_on_the_plain_splits_test_rows(project, ask, machines, random):
    frame = machines.assign(id=range(ROWS))
    ask(frame, "--feature", "machine_id")
    test = rows_of(project, frame)[2].index
    before = ask(frame)

    frame.loc[test, "y"] = frame.loc[test, "a"] = 1e4 * random.random(len(test))

    assert ask(frame) == before


def test_a_second_draft_reads_no_row_that_the_first_study_has_sealed(project, ask, table, random):
    frame = table.assign(day=pd.date_range("2020-01-01", periods=ROWS), id=range(ROWS))
    ask(frame)
    project.ok("split")
    test = rows_of(project, frame)[2].index
    drafts = []
    for sealed in (frame.loc[test, "y"], 1e4 * random.random(len(test))):
        frame.loc[test, "y"] = sealed
        frame.to_csv(project.root / "rows.csv", index=False)
        assert project.init("rows.csv", "y", "--time", "none", output="other.yaml").exit_code == 0
        drafts.append((project.root / "other.yaml").read_text("utf-8"))

    assert drafts[0] == drafts[1]


def test_accepting_one_check_leaves_anothers_error(project, table, random):
    lots = table.iloc[np.arange(ROWS) % 60].reset_index(drop=True)
    firms = [f"Firm {row // 12}{',' * (row % 2)} Ltd" for row in range(ROWS)]
    frame = (
        (lots + random.normal(0, [0.02, 0.02, 0.1], lots.shape))
        .round(3)
        .assign(firm=random.permutation(firms))
    )
    frame.to_csv(project.root / "rows.csv", index=False)
    columns = {"y": {"role": "target"}, "firm": {"role": "group"}, "a": {}, "b": {}}
    accept = {"accept": {"group_spellings": "different firms"}}
    project.write(columns=columns, data={"path": "rows.csv"}, candidates=RIDGE, audit=accept)

    findings = project.cli("run", "--json").json["audit"]["findings"]

    assert [each["accepted"] for each in findings if each["check"] == "group_spellings"] == [
        "different firms"
    ]
    assert [each["columns"] for each in findings if each["severity"] == "error"] == [["a", "b"]]


def test_a_level_that_is_named_subtotal_is_no_row_of_totals(project, ask, table, random):
    ask(table.assign(operation=random.choice(["subtotal colectomy", "hernia repair"], ROWS)))

    assert quick(project)["audit"]["passed"]


def at_a_terminal(project, *lines):
    """What `init` shows at a real terminal when each line is typed at a prompt in turn."""
    ours, theirs = os.openpty()
    command = [
        sys.executable,
        "-m",
        "deliverycli",
        "init",
        "rows.csv",
        "--target",
        "y",
        "--output",
        "study.yaml",
    ]
    with subprocess.Popen(command, cwd=project.root, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown, typed = b"", 0
        while select.select([ours], [], [], 120)[0]:
            try:
                shown += os.read(ours, 4096)
            except OSError:  # The program has closed the terminal.
                break
            if shown.count(b"Enter if unsure] ") > typed:
                os.write(ours, lines[typed].encode())
                typed += 1
        process.kill()
    os.close(ours)
    assert typed == len(lines), shown.decode()
    return " ".join(shown.decode().split())


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_is_asked_and_its_answers_are_recorded(project, machines, random):
    part = random.uniform(5, 20, ROWS).round(2)
    machines.assign(p=part, q=machines["y"] - part).to_csv(project.root / "rows.csv", index=False)

    shown = at_a_terminal(project, "total\n", "0.9\n", "3\n", "2\n", "none\n", "maybe\n", "y\n")

    protocol = load_protocol(project.protocol)
    assert ["is no objective" in shown, "is not in the list" in shown, "Type y or n" in shown] == [True] * 3
    assert (protocol.quantile, protocol.with_role("after"), protocol.with_role("group")) == (
        0.9,
        ["q"],
        ["machine_id"],
    )
    assert "p" in protocol.answers.known
    assert not protocol.answers.open and not protocol.answers.recur


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("lines", [["\n"] * 3, ["\x04"]], ids=["unsure", "the input ends"])
def test_a_question_that_a_terminal_passes_over_stays_open(project, machines, lines):
    machines.to_csv(project.root / "rows.csv", index=False)

    at_a_terminal(project, *lines)

    assert [entry.columns for entry in load_protocol(project.protocol).answers.open] == [("machine_id",)]
