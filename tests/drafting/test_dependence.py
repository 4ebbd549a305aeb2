"""Time and groups, however spelled: the draft follows them, and the audit stops a split that does not."""

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.dataset import make_dataset
from deliverycli.protocol.load import load_protocol
from tests.harness import run_cli

ROWS = 1200
RIDGE = [{"model": "ridge"}]


@pytest.fixture
def random():
    return np.random.default_rng(6)


@pytest.fixture
def table(random):
    a, b, noise = random.random((3, ROWS))
    return pd.DataFrame({"a": a, "b": b, "y": a + b + noise}).round(5)


@pytest.fixture
def drifting(table, random):
    """The level is_autocorrelated down the file, and so does a reading that betrays the place."""
    level, reading = random.normal(0, 0.15, (2, ROWS)).cumsum(axis=1)
    return table.assign(reading=reading, y=table["y"] + level + np.linspace(0, 3, ROWS)).round(5)


@pytest.fixture
def people(table, random):
    person = np.arange(ROWS) // 8
    number, level = random.permutation(9000)[person], random.normal(0, 2, ROWS)[person]
    return table.assign(c=number, school=random.integers(8, 18, ROWS)[person], y=table["y"] + level)


@pytest.fixture
def drafted(project):
    """The draft of a table with careful answers, once it has passed the audit."""

    def draft(frame, *flags):
        frame.to_csv(project.root / "rows.csv", index=False)
        project.protocol.unlink(missing_ok=True)
        result = project.init("rows.csv", "y", "--assume", "careful", *flags)
        assert result.exit_code == 0, result.stderr
        project.ok("split")
        project.ok("audit")
        return load_protocol(project.protocol)

    return draft


@pytest.fixture
def alarms(project):
    """What the audit says of a protocol that lists every column, with these settings."""

    def audit(frame, **settings):
        frame.to_csv(project.root / "rows.csv", index=False)
        columns = {name: {} for name in frame} | {"y": {"role": "target"}} | settings
        project.write(columns=columns, data={"path": "rows.csv"}, candidates=RIDGE).ok("split")
        findings = project.cli("audit", "--json").json["audit"]["findings"]
        return {f["check"]: f for f in findings if f["severity"] != "note"}

    return audit


def splits(project, protocol):
    dataset = make_dataset(protocol, project.root.joinpath)
    return [dataset.positions(split) for split in ("train", "validation", "test")]


def weeks(when):
    return when.isocalendar()["year"].to_numpy(), when.isocalendar()["week"].to_numpy()


SPELLINGS = {
    "month names": ("MS", lambda when: [when.strftime("%b-%y")]),
    "weekdays": ("D", lambda when: [when.strftime("%A, %d %B %Y")]),
    "week labels": ("7D", lambda when: [when.strftime("%G-W%V")]),
    "quarter labels": ("QS", lambda when: [when.to_period("Q").astype(str)]),
    "periods": ("MS", lambda when: [when.strftime("%Y%m")]),
    "numbered weeks": ("7D", lambda when: [when.strftime("%G%V")]),
    "short periods": ("MS", lambda when: [(when + pd.DateOffset(years=10)).strftime("%y%m").astype(int)]),
    "short dates": ("D", lambda when: [(when + pd.DateOffset(years=10)).strftime("%y%m%d").astype(int)]),
    "the day first": ("D", lambda when: [when.strftime("%d%m%Y").astype(int)]),
    "the month first": ("MS", lambda when: [when.strftime("%m%Y").astype(int)]),
    "counted labels": ("D", lambda when: [[f"Woche {day}" for day in when.day_of_year]]),
    "seconds": ("h", lambda when: [when.as_unit("s").astype("int64")]),
    "milliseconds": ("h", lambda when: [when.as_unit("ms").astype("int64")]),
    "serials": ("D", lambda when: [(when - pd.Timestamp("1899-12-30")).days]),
    "year and month": ("MS", lambda when: [when.year, when.month]),
    "year and week": ("7D", weeks),
    "years": ("MS", lambda when: [when.year]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_time_without_a_name_or_an_order_is_asked_about_and_then_followed(
    project, drafted, drifting, random, spelling
):
    step, spell = SPELLINGS[spelling]
    when = pd.date_range("2001-01-01", periods=120, freq=step).repeat(10)
    order = random.permutation(ROWS)
    frame = drifting.assign(**dict(zip("cd", map(np.asarray, spell(when)), strict=False))).iloc[order]

    frame.to_csv(project.root / "rows.csv", index=False)
    (asked,) = [each for each in project.init("rows.csv", "y").json["questions"] if each["kind"] == "time"]

    protocol = drafted(frame, *asked["careful"])

    train, validation, test = (when[order[rows]] for rows in splits(project, protocol))

    assert train.max() < validation.min()
    assert validation.max() < test.min()


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_year_that_describes_the_thing_stays_a_feature(drafted, table, random, is_sorted):
    year = random.integers(1950, 2020, ROWS)
    frame = table.assign(c=year, y=table["y"] + year / 20)

    protocol = drafted(frame.sort_values("c").rename(columns={"c": "built"}) if is_sorted else frame)

    assert (protocol.time, len(protocol.features)) == (None, 3)


def test_an_open_end_is_a_gap_and_no_time(project, drafted, table, random):
    start = pd.date_range("2020-01-01", periods=ROWS)
    end = (start + pd.to_timedelta(random.integers(30, 900, ROWS), "D")).strftime("%Y-%m-%d")

    protocol = drafted(table.assign(end=np.where(random.random(ROWS) < 0.2, "9999-12-31", end), start=start))

    assert (protocol.time, protocol.columns["end"].role) == ("start", "after")
    assert make_dataset(protocol, project.root.joinpath).rows("train").frame["end"].max().year < 2030


def test_the_files_order_stops_a_random_split_and_the_remedy_mends_it(alarms, drifting):
    found = alarms(drifting)["hidden_time_order"]

    assert found["severity"] == "error"
    assert '{role: time, formula: "row_number()"}' in found["remedy"]
    assert alarms(drifting, when={"role": "time", "formula": "row_number()"}) == {}


def test_a_draft_follows_the_files_order_and_predicts_new_rows(project, drafted, drifting):
    protocol = drafted(drifting.assign(n=range(ROWS)))

    assert [(min(rows), max(rows)) for rows in splits(project, protocol)] == [
        (0, 719),
        (720, 959),
        (960, 1199),
    ]
    project.write(candidates=RIDGE, test={}).ok("run")
    drifting[:3].to_csv(project.root / "new.csv", index=False)
    project.ok("predict", project.root / "new.csv", "--output", project.root / "out.csv")
    assert pd.read_csv(project.root / "out.csv")["prediction"].count() == 3


def test_the_newest_rows_may_come_first(project, alarms, drifting):
    alarms(drifting, when={"role": "time", "formula": "-row_number()"})

    assert sorted(splits(project, load_protocol(project.protocol))[2]) == list(range(240))


@pytest.mark.parametrize(
    "columns",
    [
        {"n": {"formula": "row_number()"}},
        {"n": {"role": "time", "formula": "row_number() + 1"}},
        {"n": {"role": "time", "formula": "row_number()"}, "trend": {"formula": "n / 2"}},
    ],
)
def test_no_model_may_draw_on_a_rows_place(project, table, columns):
    table.to_csv(project.root / "rows.csv", index=False)
    project.write(
        columns={"a": {}, "y": {"role": "target"}, **columns}, data={"path": "rows.csv"}, candidates=RIDGE
    )

    result = project.cli("split")

    assert result.exit_code == 2
    assert "columns.n.formula" in result.stderr


@pytest.mark.parametrize("by", [["y"], ["a"], ["kind"], ["kind", "a"]])
def test_a_sort_by_the_target_or_an_input_is_no_time(drafted, table, random, by):
    kind = random.integers(0, 4, ROWS)
    frame = table.assign(kind=np.array(list("dcab"))[kind], y=table["y"] + kind + 4 * table["a"])

    protocol = drafted(frame.sort_values(by).assign(n=range(ROWS)))

    assert protocol.with_role("time", "group") == []


def test_a_short_year_and_its_month_run_on_into_the_next_century(project, drafted, table):
    months = np.arange(ROWS) // 20

    protocol = drafted(table.assign(yr=(97 + months // 12) % 100, mo=months % 12 + 1))

    assert min(splits(project, protocol)[2]) == 960


def test_amounts_ids_and_births_are_no_times(drafted, table, random):
    place = random.random(ROWS)
    frame = table.assign(
        revenue=(1.3e9 + 4e8 * place).round(),
        c=random.choice([527e6, 535e6, 905e6], ROWS) + random.integers(0, 10**6, ROWS),
        d=random.integers(1, 13, ROWS),
        born=pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(0, 18_000, ROWS), "D"),
    )

    assert drafted(frame.assign(y=frame["y"] + 5 * place + frame["d"])).time is None


def test_a_heaped_amount_that_groups_the_rows_is_no_period(drafted, table, random):
    size, own = random.lognormal(8, 1, (2, ROWS // 3)).round().repeat(3, axis=1)
    level = size / 1000 + random.normal(0, 2, ROWS // 3).repeat(3)

    protocol = drafted(table.assign(c=size, d=own, y=table["y"] + level).sample(frac=1, random_state=0))

    assert protocol.time is None


def test_a_drift_within_a_sort_is_still_found(alarms, drifting, random):
    frame = drifting.assign(kind=random.integers(0, 2, ROWS)).sort_values("kind", kind="stable")

    assert alarms(frame.assign(y=frame["y"] + 3 * frame["kind"]))["hidden_time_order"]["severity"] == "error"


def test_a_counter_among_the_inputs_does_not_explain_the_order_away(drafted, drifting):
    assert drafted(drifting.assign(c=np.arange(ROWS) // 6)).time == "c"


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_persons_number_is_the_group_and_not_what_follows_it(drafted, alarms, people, is_shuffled):
    frame = people.sample(frac=1, random_state=0) if is_shuffled else people

    found = alarms(frame)["hidden_groups"]

    assert (found["severity"], found["columns"]) == ("error", ["c"])
    assert drafted(frame).with_role("time", "group") == ["c"]


def test_measurements_stand_for_a_group_that_has_no_column(project, drafted, people, random):
    height, weight = random.normal(0, 9, (2, 9000)).round(2)[:, people["c"]]
    order = random.permutation(ROWS)

    protocol = drafted(people.assign(height=height, weight=weight).drop(columns="c").iloc[order])

    train, _, test = (set(people["c"].to_numpy()[order[rows]]) for rows in splits(project, protocol))
    assert not train & test
    assert {"height", "weight"} <= set(protocol.features)


def test_a_shuffled_subject_is_known_by_its_noisy_traits(drafted, table, random):
    subject = random.integers(0, 50, ROWS)
    level, pitch = random.normal(size=(2, 50))[:, subject]
    frame = table.assign(c=subject * 3 + 50, pitch=pitch + random.normal(0, 0.2, ROWS), y=table["y"] + level)

    assert drafted(frame).with_role("time", "group") == ["c"]


@pytest.mark.parametrize("spell", ["{} town".format, int, "{} CC".format])
def test_many_levels_or_a_unit_make_no_group(drafted, table, random, spell):
    level = random.integers(0, 50, ROWS)
    values = [spell(800 + 7 * number) for number in level]

    protocol = drafted(table.assign(c=values, y=table["y"] + random.normal(0, 2, 50)[level]))

    assert protocol.with_role("time", "group") == []


def test_merged_cells_keep_their_group(project, people):
    people.assign(c=[f"K{number}" for number in people["c"]]).set_index(["c", "school"]).to_excel(
        project.root / "rows.xlsx"
    )

    run_cli(
        "init",
        project.root / "rows.xlsx",
        "--target",
        "y",
        "--output",
        project.protocol,
        "--assume",
        "careful",
    )

    train, _, test = (
        set(people["c"].iloc[rows]) for rows in splits(project, load_protocol(project.protocol))
    )
    assert len(train & test) <= 1


@pytest.mark.parametrize(("labelled", "severity"), [(1, "error"), (7, "warning")])
def test_rows_without_a_group_are_a_finding(alarms, people, labelled, severity):
    frame = people.assign(c=people["c"].where(np.arange(ROWS) % 8 < labelled))

    assert alarms(frame, c={"role": "group"})["missing_groups"]["severity"] == severity


def test_groups_that_differ_only_in_case_go_on(alarms, table):
    names = [f"{'Pp'[row % 2]}{row // 4}" for row in range(ROWS)]

    assert alarms(table.assign(c=names), c={"role": "group"}) == {}


def test_a_zip_code_stays_a_feature_although_coordinates_betray_it(project, random):
    zones = random.choice(30, 3000, p=np.arange(11, 41) / 765)
    east, north, worth = random.random((3, 30))[:, zones]
    near = random.normal(0, 0.04, (2, 3000))
    frame = pd.DataFrame({"zipcode": 98000 + zones, "east": east + near[0], "north": north + near[1]})
    frame.assign(y=10 * worth + random.normal(0, 1, 3000)).to_csv(project.root / "rows.csv", index=False)
    run_cli(
        "init",
        project.root / "rows.csv",
        "--target",
        "y",
        "--output",
        project.protocol,
        "--assume",
        "careful",
    )
    assert load_protocol(project.protocol).columns["zipcode"].role == "feature"
    project.ok("split")
    assert project.ok("audit")["audit"]["passed"]


def at_sites(site, random):
    return pd.DataFrame(random.random((40, 2))[site] + random.normal(0, 0.001, (ROWS, 2)), columns=["u", "v"])


def as_indicators(site, random):
    return pd.get_dummies(site, prefix="patient", dtype=int)


@pytest.mark.parametrize("spelled", [at_sites, as_indicators])
def test_a_group_that_no_single_column_names_is_kept_together(project, drafted, table, random, spelled):
    site = random.permutation(ROWS) % 40
    frame = table.assign(y=table["y"] + random.normal(0, 2, 40)[site]).join(spelled(site, random))

    frame.to_csv(project.root / "rows.csv", index=False)
    questions = project.init("rows.csv", "y").json["questions"]
    (asked,) = [each for each in questions if each["kind"] in ("group", "place")]

    train, _, test = splits(project, drafted(frame, *asked["careful"]))

    assert np.isin(site[test], site[train]).mean() < 0.15


def test_sites_that_do_not_bear_on_the_target_are_no_group(drafted, table, random):
    assert not drafted(table.join(at_sites(random.permutation(ROWS) % 40, random))).with_role("group")


@pytest.mark.parametrize(
    ("spellings", "stops"), [(["Firm {} Ltd", "firm {}, Ltd."], True), (["1-1{}", "11-{}"], False)]
)
def test_a_group_under_two_spellings_stops_the_study(alarms, table, spellings, stops):
    firms = [spellings[row % 2].format(row // 12) for row in range(ROWS)]

    found = alarms(table.assign(firm=firms), firm={"role": "group", "type": "category"})

    assert ("group_spellings" in found) == stops


def test_a_file_in_sections_by_a_category_has_no_order_of_time(alarms, table):
    zone = pd.Series(["a"] * 400 + [None] * 400 + ["b", "c"] * 200)

    found = alarms(table.assign(zone=zone, y=table["y"] + 5 * (zone == "b")), zone={"type": "category"})

    assert "hidden_time_order" not in found


CODES = {
    "a person and a visit": lambda person, visit: f"P{person}-{visit}",
    "no separator": lambda person, visit: f"V{visit}{person:04}",
}


@pytest.mark.parametrize("code", CODES)
def test_a_group_inside_a_code_decides_the_split(project, drafted, table, random, code):
    person = random.permutation(ROWS) // 8
    codes = [
        CODES[code](number * 7, visit)
        for visit, number in zip(pd.Series(person).groupby(person).cumcount(), person, strict=True)
    ]
    level, height = random.normal(0, 2, ROWS)[person], random.normal(170, 6, ROWS).round(1)[person]

    protocol = drafted(table.assign(c=codes, d=height, y=table["y"] + level))

    train, _, test = (set(person[rows]) for rows in splits(project, protocol))
    assert not train & test


def test_a_code_that_starts_with_a_category_makes_no_group_of_it(drafted, table, random):
    kind = random.integers(0, 25, ROWS)
    codes = [f"K{number}-{row}" for row, number in enumerate(kind)]
    frame = table.assign(c=codes, d=[f"kind {number}" for number in kind], y=table["y"] + kind % 5)

    assert drafted(frame).features == ["a", "b", "d"]


def test_ids_tell_the_order_of_shuffled_rows(drafted, alarms, drifting, random):
    numbers = 4_000_000 + random.integers(1, 40, ROWS).cumsum()
    frame = drifting.assign(id=numbers).sample(frac=1, random_state=0)

    assert drafted(frame).time == "id"
    found = alarms(frame.assign(id="INV-" + frame["id"].astype(str)), id={"role": "id"})
    assert '{role: time, formula: "number(id, 1)"}' in found["hidden_time_order"]["remedy"]
    assert drafted(frame.assign(id="INV-" + frame["id"].astype(str))).with_role("id", "time") == [
        "id",
        "period",
    ]


def test_a_leak_does_not_hide_the_files_order_from_the_draft(drafted, drifting):
    protocol = drafted(drifting.assign(tax=0.2 * drifting["y"] + 1 - np.sin(drifting["y"]) / 50))

    assert protocol.with_role("time", "after") == ["row", "tax"]


def test_a_city_stays_a_feature_beside_its_population(drafted, table, random):
    city = random.integers(0, 30, ROWS)
    worth, population = random.normal(0, 2, 30)[city], random.integers(10**4, 10**6, 30)[city]

    protocol = drafted(
        table.assign(city=[f"c{n}" for n in city], population=population, y=table["y"] + worth)
    )

    assert protocol.with_role("time", "group") == []


def test_events_that_mostly_share_no_moment_but_a_few_do_are_no_series(drafted, table, random):
    seconds = random.choice(10**8, ROWS, replace=False)
    seconds[1:20:4] = seconds[:20:4]

    assert not drafted(table.assign(t=pd.Timestamp("2020-01-01") + pd.to_timedelta(seconds, "s"))).timeline


def test_what_names_a_series_is_no_leak_however_far_apart_their_levels_lie(drafted, table, random):
    shop, day = np.divmod(np.arange(ROWS), 40)
    level = random.normal(0, 30, 30)[shop]
    frame = table.assign(
        c=[f"shop {number}" for number in shop],
        d=pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
        e=np.round(level + random.normal(0, 30, ROWS), 2),
        y=table["y"] + level,
    )

    protocol = drafted(frame)

    assert protocol.with_role("after") == []
    assert protocol.data.series == ("c",)


@pytest.mark.parametrize(("effect", "time"), [("walk", "c"), ("wave", None), ("steps", None)])
def test_a_meter_is_a_time_if_the_target_wanders_along_it(drafted, table, random, effect, time):
    hours = 8000 + random.gamma(2, 2, ROWS).cumsum()
    place = (hours - hours[0]) / np.ptp(hours)
    levels = {
        "walk": random.normal(0, 0.2, ROWS).cumsum(),
        "wave": 3 * np.sin(30 * place),
        "steps": random.normal(0, 3, 6)[(5 * place).astype(int)],
    }
    frame = table.assign(c=hours.round(1), y=table["y"] + levels[effect])

    assert drafted(frame.sample(frac=1, random_state=0)).time == time


def test_a_timetable_in_its_own_order_has_no_groups(drafted, table, random):
    hour = np.sort(random.integers(5, 23, ROWS))
    frame = table.assign(c=[f"{each:02}:00" for each in hour], y=table["y"] + 3 * np.isin(hour, [7, 8, 16]))

    protocol = drafted(frame)

    assert (protocol.with_role("time", "group"), protocol.features) == ([], ["a", "b", "c_hour"])


@pytest.mark.parametrize(("effect", "time"), [("walk", "c"), ("curve", None), ("own", None)])
def test_groups_follow_a_number_of_theirs_if_near_ones_are_alike(drafted, table, random, effect, time):
    """The number is a day's cosine in the first case, and might be a person's height in the others."""
    day, own = np.arange(ROWS) // 10, random.normal(0, 2, ROWS // 10)
    levels = {
        "walk": np.convolve(own, np.ones(6) / 2, "same"),
        "curve": own + np.linspace(-3, 3, len(own)) ** 2,
        "own": own,
    }
    frame = table.assign(
        c=np.cos(day / 50).round(4),
        d=random.normal(0, 9, len(own))[day].round(1),
        y=table["y"] + levels[effect][day],
    )

    protocol = drafted(frame.sample(frac=1, random_state=0))

    assert protocol.with_role("group")
    assert protocol.time == time


@pytest.mark.parametrize("drawn", [lambda u: (18 + 62 * u) // 1, lambda u: (10 * u).round(2)])
def test_a_sort_by_an_evenly_spread_amount_is_no_time(drafted, table, random, drawn):
    share = np.sort(random.random(ROWS))

    assert drafted(table.assign(c=drawn(share), y=table["y"] + np.exp(2 * share))).time is None
