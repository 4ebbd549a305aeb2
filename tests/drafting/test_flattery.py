"""Whole studies on tables that would flatter or mislead, each drafted by `init --assume careful`."""

import shutil

import numpy as np
import pandas as pd
import pytest

from deliverycli.protocol.load import load_protocol

ROWS = 900
NOISE_MAE = np.sqrt(2 / np.pi)  # no honest model has less error on a standard normal noise


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.fixture
def table(random):
    frame = pd.DataFrame(random.normal(size=(ROWS, 4)).round(3), columns=list("abcd"))
    return frame.assign(y=(20 + frame["a"] + frame["b"] + random.normal(size=ROWS)).round(2))


@pytest.fixture
def drafted(project):
    def draft(frame, *flags):
        frame.to_csv(project.root / "rows.csv", index=False)
        result = project.init("rows.csv", "y", "--assume", "careful", *flags)
        assert result.exit_code == 0, result.stderr
        return load_protocol(project.without_auto().protocol)

    return draft


def asked_about(project):
    """The columns of which `init` asks whether they are known at prediction."""
    questions = project.init("rows.csv", "y", output="asking.yaml").json["questions"]
    return {name for each in questions if each["kind"] == "after" for name in each["columns"]}


def days(rows=ROWS):
    return pd.date_range("2021-01-01", periods=rows)


def findings(project):
    project.ok("split")
    found = project.cli("audit", "--json").json["audit"]["findings"]
    return {finding["check"]: finding for finding in found if finding["severity"] != "note"}


def with_column(project, name, **settings):
    project.write(columns=project.values["columns"] | {name: settings})


def copied(table, random, jitter):
    copies = pd.concat([table[: ROWS // 3]] * 3, ignore_index=True)
    copies += (
        random.normal(size=copies.shape) * pd.Series(jitter).reindex(copies.columns, fill_value=0).to_numpy()
    )
    return copies.sample(frac=1, random_state=0).round(3)


@pytest.mark.parametrize(
    "jitter",
    [dict.fromkeys("abcd", 0.01), dict.fromkeys("abcdy", 0.02), {"d": 1}, {"b": 0.02, "y": 0.05}],
    ids=str,
)
def test_near_copies_are_kept_together(project, drafted, table, random, jitter):
    protocol = drafted(copied(table, random, jitter))

    assert protocol.with_role("group")
    assert project.ok("run", "--final")["test"]["score"]["high"] > NOISE_MAE


def test_near_copies_that_the_split_parts_are_an_error(project, drafted, table, random):
    drafted(copied(table, random, dict.fromkeys("abcd", 0.01)))
    project.write(columns={"y": {"role": "target"}} | {name: {} for name in "abcd"})

    assert findings(project)["near_copies"]["severity"] == "error"


def test_neighbours_on_a_smooth_curve_are_no_copies(project, drafted, table):
    protocol = drafted(table[["a", "b"]].assign(y=np.sin(3 * table["a"]) * np.cos(table["b"])))

    assert not protocol.with_role("group")
    assert findings(project) == {}


@pytest.mark.parametrize(
    ("levels", "leak"),
    [
        (12, lambda y, by, k: (by.transform("sum") - y) / (by.transform("size") - 1)),
        (12, lambda y, by, k: y * (1 + k.map(lambda level: int(level[1:]) % 5))),
        (4, lambda y, by, k: by.rank(pct=True) ** 3 + k.str[1:].astype(int)),
    ],
    ids=[
        "the others' mean",
        "a rate for each",
        "a rank",
    ],
)
def test_what_gives_the_target_away_within_a_category_is_set_aside(
    project, drafted, table, random, levels, leak
):
    k = pd.Series([f"k{level}" for level in random.integers(0, levels, ROWS)])

    protocol = drafted(table.assign(k=k, p=leak(table["y"], table["y"].groupby(k), k)))

    assert protocol.with_role("after") == ["p"]
    assert "derived_from_target" not in findings(project)
    with_column(project, "p")
    assert findings(project)["derived_from_target"]["columns"] == ["p"]


def test_a_categorys_level_from_elsewhere_stays_a_feature(drafted, table, random):
    k = random.integers(0, 300, ROWS)
    level = 20 + random.normal(size=300)[k]

    protocol = drafted(table.assign(p=level, y=level + random.normal(size=ROWS)))

    assert protocol.with_role("after") == []


@pytest.mark.parametrize("shops", [1, 6])
@pytest.mark.parametrize(
    ("made", "leaks"),
    [
        (lambda y: y.shift(-1), True),
        (lambda y: 1.2 * y.shift(-7), True),
        (lambda y: y.rolling(5, center=True).mean(), True),
        (lambda y: y.rolling(7).mean(), True),
        (lambda y: y.diff(), True),
        (lambda y: y.shift(1), False),
        (lambda y: y.shift(1).rolling(7).mean(), False),
        (lambda y: y.shift(1).rolling(3).max(), False),
    ],
    ids=[
        "tomorrow",
        "next week, with tax",
        "a centred mean",
        "a mean up to today",
        "today's change",
        "yesterday",
        "last week's mean",
        "an earlier peak",
    ],
)
def test_a_later_rows_target_is_set_aside_and_an_earlier_ones_is_not(
    project, drafted, table, shops, made, leaks
):
    table = table.assign(t=days().repeat(shops)[:ROWS], s=[f"s{row % shops}" for row in range(ROWS)])

    protocol = drafted(table.assign(p=table.groupby("s")["y"].transform(made)))

    assert protocol.with_role("after") == (["p"] if leaks else [])
    with_column(project, "p")
    assert ("derived_from_target" in findings(project)) == leaks


def test_a_zero_after_the_training_rows_does_not_fail_the_log_candidate(project, drafted, table):
    table = table.assign(t=days(), y=np.exp(table["y"] - 20))
    table.loc[int(0.7 * ROWS), "y"] = 0
    drafted(table)
    project.write(
        candidates=[entry for entry in project.values["candidates"] if "transform" in entry], test={}
    )

    test = project.ok("run", "--final")["test"]

    assert test["model"]["mae"] < test["baseline"]["mae"]


def test_a_zero_among_the_training_rows_is_refused_before_any_fit(project, drafted, table):
    drafted(table.assign(t=days(), y=table["y"].mask(table.index == 5, 0)))
    project.write(candidates=[{"model": "ridge", "transform": "log"}], test={})

    result = project.cli("run")

    assert result.exit_code == 2
    assert "0 or below in 1 fitted row" in " ".join(result.stderr.split())


def a_rule_that_wins(project, drafted, table):
    drafted(table)
    rules = [{"name": "rule", "model": "formula", "formula": "20 + a + b"}, {"model": "median"}]
    return project.write(candidates=rules, test={"baseline": "rule"})


def test_no_rows_are_spent_on_the_baseline_unless_test_is_asked_for(project, drafted, table):
    result = a_rule_that_wins(project, drafted, table).cli("run", "--final", "--json")

    assert (result.exit_code, result.json["test"]) == (1, None)
    assert "no candidate beat the baseline, rule" in result.stderr
    assert project.ok("test")["test"]["standing"] == "confirmatory"
    shutil.rmtree(project.folder)
    assert project.ok("run", "--final")["test"]["ledger"]["replay"]


def test_rows_that_are_spent_come_before_a_baseline_that_wins(project, drafted, table):
    a_rule_that_wins(project, drafted, table).write(test={}).ok("run", "--final")

    assert project.write(test={"baseline": "rule"}).cli("run", "--final").exit_code == 4
    assert project.ok("run", "--final", "--exploratory")["test"]["standing"] == "exploratory"


@pytest.mark.thorough
def test_several_windows_pick_boosting_for_eighteen_months_of_bicycles(project, drafted, shared_data):
    hours = pd.read_csv(shared_data / "hour.csv").rename(columns={"cnt": "y"})
    drafted(hours[hours["dteday"] < "2012-07"])
    kept = ("median", project.values["test"]["baseline"], "boosting-change")
    project.write(candidates=[entry for entry in project.values["candidates"] if entry["name"] in kept])

    report = project.ok("run", "--final")

    assert report["selection"]["selected"] == "boosting-change"
    assert report["test"]["improvement"]["low"] > 0


def test_a_meter_left_running_is_a_finding_and_sways_no_choice(project, drafted, table, random):
    wild = np.arange(ROWS) % 100 == 0
    drafted(table.assign(y=np.where(wild, random.uniform(1300, 1440, ROWS), table["y"] + 3 * table["c"])))

    assert "development rows, and no other goes beyond" in findings(project)["wild_targets"]["message"]
    assert project.ok("run", "--final")["test"]["model"]["median_absolute_error"] < 1


def test_a_long_tail_is_no_finding(project, drafted, table):
    drafted(table.assign(y=np.exp(table["y"] / 2)))

    assert "wild_targets" not in findings(project)


def test_answers_that_repeat_by_chance_are_no_copies(project, drafted, random):
    answers = pd.DataFrame(random.integers(1, 5, (3000, 3)), columns=list("abc"))
    usual = (answers["a"] + answers["b"] + answers["c"]) // 3
    drafted(answers.assign(y=usual + random.choice([-1, 0, 1], 3000, p=[0.2, 0.6, 0.2])))

    assert findings(project) == {}
    assert project.ok("run", "--final")["test"]["model"]["mae"] == pytest.approx(0.4, abs=0.06)


def seasonal(table, rows, phase):
    """At uneven times, so that no lag makes a better rule than the line."""
    wave = 10 * np.sin(2 * np.pi * np.arange(rows) / 365 + phase)
    times = days(rows) + pd.to_timedelta(np.random.default_rng(0).integers(0, 1440, rows), "min")
    return table[:rows].assign(t=times, y=table["y"][:rows] + wave)


@pytest.mark.parametrize("phase", [-1.5, 1.5])
def test_half_a_season_is_no_straight_line_to_beat(project, drafted, table, phase):
    protocol = drafted(seasonal(table, 365, phase))
    project.ok("run")

    test = project.ok("test")["test"]

    assert ("trend" in protocol.features, protocol.test.baseline) == (True, "median")
    assert test["out_of_range"] < test["n"] / 4


def test_the_median_stands_beside_a_rule_that_later_fails(project, drafted, table):
    rise = np.minimum(np.arange(ROWS), 5 * (0.8 * ROWS - np.arange(ROWS)) + 0.8 * ROWS) / 20
    table = table.assign(t=seasonal(table, ROWS, 0)["t"], y=table["y"] + rise)
    assert drafted(table).test.baseline == "straight-line"

    report = project.score()

    fitted, tested = table["y"][: int(0.8 * ROWS)], table["y"][int(0.8 * ROWS) :]
    median = report["test"]["compare"]["median"]["model"]["mae"]
    assert median == pytest.approx((tested - fitted.median()).abs().mean())
    assert median < report["test"]["baseline"]["mae"]
    assert "The plain median does better than that baseline" in report["claim"]
    assert report["test"]["out_of_range"] < report["test"]["n"] / 4


@pytest.mark.parametrize(("formula", "exit_code"), [("2 * quote", 2), ("fill(quote, 20)", 0)])
def test_a_rule_whose_gaps_nothing_can_fill_is_refused_before_the_claim(
    project, drafted, table, formula, exit_code
):
    quote = table["y"].where((table.index > 0.8 * ROWS) & (table.index % 2 == 0))
    drafted(table.assign(t=days(), quote=quote))
    with_column(project, "quote", role="ignore", type="number")
    rule = {"name": "rule", "model": "formula", "formula": formula}
    project.write(candidates=[rule, {"model": "ridge"}], test={"baseline": "rule"})

    result = project.cli("run", "--final")

    assert result.exit_code == exit_code
    assert ("no fitted row has a value for quote" in " ".join(result.stderr.split())) == bool(exit_code)
    assert (project.folder / "test").exists() != bool(exit_code)


@pytest.mark.parametrize(("mark", "every"), [(-1e30, 20), (9.96921e36, 300), (65535, 20)])
def test_a_programs_filler_marks_a_gap(project, drafted, table, mark, every):
    protocol = drafted(table.assign(b=table["b"].mask(table.index % every == 0, mark), n=range(ROWS)))

    assert [float(word) for word in protocol.columns["b"].missing] == [mark]
    assert len(protocol.columns["b"].missing[0]) < 30
    assert project.ok("run", "--final")["test"]["model"]["mae"] < 1


def test_the_lowest_float_is_a_gap(project, drafted, table):
    drafted(table.assign(b=table["b"].mask(table.index % 20 == 0, -np.finfo(float).max)))

    assert project.ok("run", "--final")["test"]["model"]["mae"] < 1


@pytest.mark.parametrize(("changed", "severity"), [(0, "error"), (0.4, "warning")])
def test_copies_under_later_dates_stop_the_study_unless_cases_recur(
    project, drafted, table, random, changed, severity
):
    rows = table.sample(ROWS, replace=True, random_state=0).reset_index(drop=True)
    drafted(table.assign(t=days()))
    project.write(columns={name: project.values["columns"][name] for name in "abcdty"})
    rows["y"] += np.where(random.random(ROWS) < changed, random.normal(size=ROWS), 0)
    rows.assign(t=days()).to_csv(project.root / "rows.csv", index=False)

    assert findings(project)["copied_rows"]["severity"] == severity


def test_a_trait_that_falls_with_the_target_among_a_few_people_is_no_mean_of_it(
    project, drafted, table, random
):
    person = np.arange(ROWS) // 30
    level = random.normal(0, 5, ROWS)[person]
    voice = 20 - level / 3 + random.normal(0, 0.5, ROWS)

    protocol = drafted(table.assign(sex=person % 2, voice=voice, y=table["y"] + level, patient=person))

    assert "voice" in protocol.features
    assert "derived_from_target" not in findings(project)


@pytest.mark.parametrize(
    ("made", "leaks"),
    [
        (lambda y, noise: noise.where(y > 20), True),
        (lambda y, noise: (y + 3 * noise).where(y.index % 5 < 2, y), False),
        (lambda y, noise: noise.where(y + noise > 20), False),
    ],
    ids=["filled when it is high", "the price asked", "filled more often when it is high"],
)
def test_what_was_filled_in_by_the_target_is_set_aside(drafted, table, random, made, leaks):
    protocol = drafted(table.assign(p=made(table["y"], pd.Series(random.normal(size=ROWS)))))

    assert protocol.with_role("after") == (["p"] if leaks else [])


@pytest.mark.parametrize(("value", "stops"), [(20, True), (21.5, False)], ids=["the mean", "a flat rate"])
def test_targets_that_were_filled_with_their_average_stop_the_study(project, drafted, table, value, stops):
    drafted(table.assign(y=table["y"].mask(table.index % 3 == 0, value)))

    assert ("placeholder_targets" in findings(project)) == stops
    with_column(project, "y", role="target", missing=[value])
    assert "placeholder_targets" not in findings(project)


@pytest.mark.parametrize(("first", "stops"), [(600, True), (0, False)], ids=["of late", "all along"])
def test_outcomes_that_are_still_open_stop_the_study(project, drafted, table, random, first, stops):
    drafted(
        table.assign(t=days(), y=table["y"].mask((table.index >= first) & (random.random(ROWS) < 0.7), 0))
    )

    assert ("placeholder_targets" in findings(project)) == stops


def test_rows_made_between_others_stop_the_study(project, table, random):
    real = table[:300].to_numpy()
    nearest = np.square(real[:, None] - real).sum(axis=2).argsort(axis=1)[:, 1]
    made = [real + random.random((300, 1)) * (real[nearest] - real) for _ in range(2)]
    rows = pd.DataFrame(np.vstack([real, *made]), columns=table.columns).round(3)
    rows.to_csv(project.root / "rows.csv", index=False)
    columns = {"y": {"role": "target"}} | {name: {} for name in "abcd"}
    project.write(columns=columns, data={"path": "rows.csv"}, candidates=[{"model": "ridge"}])

    assert findings(project)["close_neighbours"]["severity"] == "error"


def test_near_copies_under_later_dates_stop_the_study(project, drafted, table, random):
    copied(table, random, dict.fromkeys("abcd", 0.01)).assign(t=days()).to_csv(project.root / "rows.csv")
    columns = {"y": {"role": "target"}, "t": {"role": "time"}} | {name: {} for name in "abcd"}
    project.write(columns=columns, data={"path": "rows.csv"}, candidates=[{"model": "ridge"}])

    assert findings(project)["near_copies"]["severity"] == "error"


def test_a_draft_ranks_by_an_objective_that_is_added_to_it(project, drafted, table):
    assert drafted(table).selection.metric == "mae"

    assert load_protocol(project.write(objective={"quantile": 0.9}).protocol).selection.metric == "pinball"


@pytest.mark.parametrize(
    ("made", "is_an_effect"),
    [
        (lambda rows, noise: rows["y"] * (1 + 0.03 * noise), True),
        (lambda rows, noise: pd.qcut(rows["y"] + 0.3 * noise, 6, labels=list("qwerty")), True),
        (lambda rows, noise: rows["y"] - rows["b"] / 2 + 0.3 * noise, False),
    ],
    ids=["fuel used", "a rating", "an estimate that underrates b"],
)
def test_an_effect_of_the_target_is_set_aside(project, drafted, table, random, made, is_an_effect):
    protocol = drafted(table.assign(p=made(table, random.normal(size=ROWS))))

    assert protocol.with_role("after") == (["p"] if is_an_effect else [])
    with_column(project, "p", type=protocol.columns["p"].type)
    assert ("derived_from_target" in findings(project)) == is_an_effect


def test_sensors_that_all_read_the_target_stay(drafted, table):
    readings = {name: table["y"] + size * table[name] for name, size in {"b": 2, "c": 0.3, "d": 1}.items()}

    assert drafted(table[["y"]].assign(**readings)).with_role("after") == []


@pytest.mark.parametrize(
    "law",
    [
        lambda rows: 2 * rows["a"] + rows["b"],
        lambda rows: 2 * rows["a"] + 0.05 * np.random.default_rng(0).normal(size=ROWS),
        lambda rows: 50 * rows["a"] + np.cos(2 * rows["b"]),
        lambda rows: 3 * rows["a"] + 5 * (rows["k"] == "van"),
    ],
    ids=["a weighted sum", "a line", "one input above all", "a line for each level"],
)
def test_a_law_of_free_inputs_is_no_leak(project, drafted, table, random, law):
    table = table.assign(k=random.choice(["van", "bike"], ROWS))

    assert drafted(table.assign(y=law(table))).with_role("after") == []
    assert project.ok("run")["audit"]["passed"]


def test_a_weighted_sum_of_the_targets_own_parts_is_a_leak(drafted, table, random):
    part = random.random(ROWS)

    assert drafted(table.assign(p=part, q=table["y"] / 3 - 2 * part)).with_role("after") == ["p", "q"]


def in_lots(table, random, assay_noise):
    lots = table.iloc[np.arange(ROWS) % 60].reset_index(drop=True)
    scatter = random.normal(size=lots.shape) * [0.15, 0.15, 0.15, 0.15, assay_noise]
    return (lots + scatter).sample(frac=1, random_state=0).round(3)


def test_clumps_that_share_a_value_are_kept_together_by_it(project, drafted, table, random):
    protocol = drafted(in_lots(table, random, 0))

    assert protocol.columns["group"].formula == "y"
    assert project.ok("run", "--final")["test"]["score"]["high"] > NOISE_MAE


@pytest.mark.parametrize("is_on_a_path", [True, False])
def test_shuffled_windows_are_held_out_together_and_the_same_values_scattered_are_not(
    project, drafted, random, is_on_a_path
):
    daily = pd.DataFrame(random.normal(size=(ROWS, 7)), columns=list("abcdefy"))
    windows = daily.rolling(30).mean().dropna().sample(frac=1, random_state=0)
    if not is_on_a_path:
        windows = windows.apply(lambda column: random.permutation(column))
        windows["y"] = np.sin(20 * windows["a"]) + np.cos(20 * windows["b"])

    assert bool(drafted(windows.round(4)).with_role("group")) == is_on_a_path


def test_a_reason_for_the_groups_covers_their_neighbours(project, drafted, table, random):
    lots = in_lots(table, random, 0.1)
    drafted(lots.assign(machine=lots.index % 60))
    columns = {"y": {"role": "target"}} | {name: {} for name in "abcd"}
    project.write(columns=columns, audit={"accept": {"hidden_groups": "always these machines"}}, test={})

    assert project.write(candidates=[{"model": "ridge"}]).ok("run")["audit"]["passed"]


@pytest.mark.parametrize(
    ("filled", "severity"),
    [
        (lambda rows: rows["y"].mask(rows.index % 2 == 0, rows.groupby("k")["y"].transform("mean")), "error"),
        (lambda rows: rows["y"].mask(rows.index % 3 > 0, 19), "error"),
        (lambda rows: rows["y"].clip(upper=19.5), None),
        (lambda rows: rows["y"].clip(upper=rows["y"].quantile(0.95)), "error"),
        (lambda rows: rows["y"].mask(rows.index % 4 > 0, rows["quote"]), "error"),
        (lambda rows: rows["y"].mask(rows.index % 5 > 1, rows["quote"]), "warning"),
    ],
    ids=["its level's mean", "a default", "a ceiling", "winsorised", "mostly the quote", "often the quote"],
)
def test_targets_that_something_else_stands_in_for(project, drafted, table, filled, severity):
    table = table.assign(k=np.where(table["a"] > 0, "van", "bike"), quote=(20 + table["a"] + table["c"]))
    drafted(table.assign(y=filled(table)))

    assert findings(project).get("placeholder_targets", {}).get("severity") == severity


def test_days_that_were_interpolated_between_weeks_stop_the_study(project, drafted, table):
    drafted(table.assign(t=days(), y=table["y"].where(table.index % 7 == 0).interpolate().round(3)))

    assert "straight lines" in findings(project)["placeholder_targets"]["message"]


@pytest.mark.parametrize(("levels", "ascending"), [(6, True), (12, False)])
def test_the_targets_rank_within_a_category_is_set_aside(drafted, table, random, levels, ascending):
    frame = table.assign(k=[f"k{each}" for each in random.integers(0, levels, ROWS)])
    ranks = frame.groupby("k")[["y", "a"]].rank(ascending=ascending)

    protocol = drafted(frame.assign(p=ranks["y"], q=ranks["a"]))

    assert protocol.with_role("after") == ["p"]


@pytest.mark.parametrize(("shift", "after"), [(-1, ["z"]), (1, [])])
def test_the_next_rows_target_is_set_aside_without_a_date(drafted, table, shift, after):
    frame = table.assign(y=table["y"].ewm(alpha=0.5).mean().round(3))

    assert drafted(frame.assign(z=frame["y"].shift(shift))).with_role("after") == after


@pytest.mark.parametrize("one_in", [300, ROWS])
def test_a_nearly_constant_category_is_no_effect_of_the_target(drafted, table, one_in):
    frame = table.assign(street=np.where(np.arange(ROWS) % one_in, "paved", "gravel"))
    frame.loc[frame["street"] == "gravel", "y"] = 20

    assert "street" in drafted(frame).features


@pytest.mark.parametrize(
    ("spelling", "groups"),
    [("user{}@firm.org", ["k"]), ("{:08x}-0a1b", ["k"]), ("K-{:05}", ["k"]), ("kind {}", [])],
)
def test_groups_of_uneven_size_are_known_by_how_they_are_spelled(drafted, table, random, spelling, groups):
    person = random.permutation(np.repeat(np.arange(200), random.geometric(1 / 8, 200))[:ROWS])
    frame = table.assign(k=[spelling.format(each) for each in person])
    frame["y"] += random.normal(0, 4, 200)[person].round(2)

    assert drafted(frame).with_role("group") == groups


@pytest.mark.parametrize(
    "leak",
    [
        lambda rows, noise: (rows["y"] / 2 + noise).where(rows.index % 5 < 2, rows["y"] / 2),
        lambda rows, noise: rows["y"].rolling(3).max(),
        lambda rows, noise: rows.groupby(rows.index % 300)["y"].transform(lambda y: y.expanding().mean()),
        lambda rows, noise: rows.groupby(rows.index % 300)["y"].transform("mean"),
    ],
    ids=["imputed from it", "a peak up to today", "a mean to date", "a small level's mean"],
)
def test_a_partial_leak_is_among_the_inputs_that_are_asked_about(project, table, random, leak):
    table.assign(t=days(), p=leak(table, random.normal(size=ROWS))).to_csv(
        project.root / "rows.csv", index=False
    )

    assert "p" in asked_about(project)
