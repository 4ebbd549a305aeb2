"""What `init` proposes, on a plain table with one thing planted."""

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.dataset import make_dataset
from deliverycli.protocol.load import load_protocol

ROWS = 1200


@pytest.fixture
def random():
    return np.random.default_rng(4)


@pytest.fixture
def table(random):
    a, b, noise = random.random((3, ROWS))
    return pd.DataFrame({"a": a, "b": b, "price": 1 + a + b + noise})


@pytest.fixture
def drafted(project):
    def draft(frame, target="price", flags=()):
        frame.to_csv(project.root / "rows.csv", index=False)
        project.protocol.unlink(missing_ok=True)
        result = project.init("rows.csv", target, *flags)
        assert result.exit_code == 0, result.stderr
        return load_protocol(project.protocol)

    return draft


def roles(protocol):
    return {name: c.role for name, c in protocol.columns.items() if c.role not in ("feature", "target")}


def moments(random, days=300):
    return pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, days * 86400, ROWS), "s")


def with_subjects(table, random, name):
    subject = np.arange(ROWS) // 30
    level, height, weight = random.normal(size=(3, 40))[:, subject]
    return table.assign(**{name: subject}, height=height, weight=weight, price=table["price"] + 2 * level)


def test_a_plain_table_gets_a_plain_draft_that_runs(project, drafted, table):
    protocol = drafted(table)

    assert (protocol.features, roles(protocol), protocol.test.baseline) == (["a", "b"], {}, "median")
    assert {candidate.model for candidate in protocol.candidates} == {
        "median",
        "ridge",
        "forest",
        "boosting",
        "auto",
    }
    assert project.edit("model: auto", "model: auto, effort: quick").ok("run")["audit"]["facts"] == {}


def test_ids_and_useless_columns_are_no_features_but_whole_amounts_are(drafted, table, random):
    table.insert(0, "n", range(ROWS))
    table["ref"] = [f"R{number}" for number in random.permutation(ROWS)]
    table["income"] = random.choice(10**6, ROWS, replace=False)

    protocol = drafted(table.assign(same=7, nothing=np.nan))

    assert roles(protocol) == {"ref": "id", "n": "ignore", "same": "ignore", "nothing": "ignore"}


@pytest.mark.parametrize("name", ["patient_no", "site_id", "q7"])
def test_a_group_is_found_by_its_name_or_by_its_effect(drafted, table, random, name):
    assert roles(drafted(with_subjects(table, random, name))) == {name: "group"}


def test_a_column_that_only_looks_like_a_group_stays_a_feature(drafted, table):
    town = np.arange(ROWS) // 30

    assert roles(drafted(table.assign(town=town, county=town // 4))) == {}


@pytest.mark.parametrize("flags", [[], ["--horizon", "none"]])
def test_a_level_that_climbs_is_carried_on(project, random, flags):
    months, size = np.arange(60).repeat(20), random.normal(size=1200)
    price = 100 + 2 * months + 10 * size + random.normal(0, 3, 1200)
    rows = {"year": 2015 + months // 12, "month": months % 12 + 1, "size": size, "price": price}
    pd.DataFrame(rows).to_csv(project.root / "rows.csv", index=False)
    project.init("rows.csv", "price", *flags)

    test = project.without_auto().score()["test"]

    noise = 3 * np.sqrt(2 / np.pi)
    assert test["model"]["mae"] < 1.15 * noise and abs(test["model"]["signed_mean_error"]) < noise


@pytest.mark.parametrize(("days", "role"), [(300, "ignore"), (900, "feature")])
def test_the_month_is_a_feature_only_if_it_comes_round_again(drafted, table, random, days, role):
    seen = moments(random, days)

    assert drafted(table.assign(seen=seen, mo=seen.month)).columns["mo"].role == role


@pytest.mark.parametrize("name", ["Invoice No", "Objektnummer"])
def test_a_numbering_that_never_repeats_is_an_id(drafted, table, random, name):
    numbers = {name: random.choice(10**6, ROWS, replace=False), "floor_number": random.integers(0, 9, ROWS)}

    assert roles(drafted(table.assign(**numbers))) == {name: "id"}


def test_the_time_is_when_the_row_arose(drafted, table, random):
    ordered = moments(random)
    shipped = ordered + pd.to_timedelta(random.integers(1, 99, ROWS), "h")
    joined = moments(random) - pd.Timedelta(days=900)

    protocol = drafted(table.assign(joined=joined, shipped=shipped, ordered=ordered, birth_date=joined))

    assert roles(protocol) == {"ordered": "time", "shipped": "after", "birth_date": "ignore"}
    assert protocol.selection.refit
    assert [protocol.columns[name].formula for name in protocol.derived] == [
        "hour(ordered)",
        "weekday(ordered)",
        "year(ordered) + (dayofyear(ordered) + hour(ordered) / 24) / 366",
        "days(ordered - birth_date) / 365.25",
    ]


@pytest.mark.parametrize(
    ("spellings", "formula"),
    [
        ({"Date": "%d/%m/%Y", "Time of day": "%H:%M"}, 'combine(Date, col("Time of day"))'),
        ({"Year": "%Y", "Month": "%-m", "Day": "%-d"}, "make_date(Year, Month, Day)"),
    ],
)
def test_a_time_is_put_together_from_its_parts(drafted, table, random, spellings, formula):
    when = moments(random, days=800)
    parts = {
        name: when.strftime(spelling.replace("-", "")).str.lstrip("0" * ("-" in spelling))
        for name, spelling in spellings.items()
    }

    protocol = drafted(table.assign(**parts))

    assert protocol.columns[protocol.time].formula == formula


def test_day_or_month_first_is_left_to_the_user(project, drafted, table):
    days = [f"{1 + row % 12:02}/{1 + row // 100:02}/2020" for row in range(ROWS)]

    assert drafted(table.assign(sold=days)).columns["sold"].format is None
    assert "ASK: Day or month first?" in project.protocol.read_text()
    assert project.cli("split").exit_code == 2


def test_what_ends_later_is_an_outcome(drafted, table, random):
    start = moments(random)
    clocks = {"from": start.strftime("%H:%M"), "to": (start + pd.Timedelta(hours=1)).strftime("%H:%M")}

    protocol = drafted(table.assign(**clocks))

    assert roles(protocol) == {"to": "after", "from": "ignore"}


def test_a_leak_that_would_leave_no_feature_stops_at_the_audit(project, drafted, table):
    assert roles(drafted(table.assign(price=table["a"] + table["b"]))) == {}
    assert project.cli("run").exit_code == 1


def test_marks_for_gaps_are_declared_and_other_words_are_not(project, drafted, table):
    table = table.astype({"a": object, "b": object})
    table.loc[::20, "price"], table.loc[::30, "a"], table.loc[5, "b"] = -999, "?", "12 kg"
    table.loc[1::20, "price"] = -99

    protocol = drafted(table)

    assert [protocol.columns[name].missing for name in ("price", "a", "b")] == [("-999", "-99"), ("?",), ()]
    assert "12 kg" not in project.protocol.read_text()
    assert [protocol.columns[name].invalid for name in "ab"] == ["fail", "missing"]
    project.ok("split")
    assert "b is no number in 1" in project.cli("audit").stdout


def test_codes_become_categories_and_amounts_do_not(drafted, table, random):
    shop, size, region = random.integers(1, 16, (3, ROWS))
    table["price"] += random.normal(size=16)[shop] + size / 4

    columns = drafted(table.assign(shop=shop, size=size, region=region, open=shop % 2)).columns

    found = [columns[name].type for name in ("shop", "size", "region", "open")]
    assert found == ["category", None, "category", "boolean"]


def test_the_baseline_is_a_simple_rule_where_one_is_clearly_better(drafted, table, random):
    hour, weekend, other = (
        random.integers(0, 12, ROWS),
        random.integers(0, 2, ROWS),
        random.integers(0, 5, ROWS),
    )
    table["price"] += np.abs(hour - 4 - 3 * weekend)

    assert drafted(table.assign(hour=hour, weekend=weekend, other=other)).baseline.by == ("hour", "weekend")


@pytest.mark.parametrize("structure", ["id", "time", "group"])
def test_no_word_of_a_draft_depends_on_a_held_out_value(project, drafted, table, random, structure):
    table = {
        "id": table.assign(id=range(ROWS)),
        "time": table.assign(seen=moments(random)),
        "group": with_subjects(table, random, "q7").assign(id=range(ROWS)),
    }[structure]
    flags = ["--group", "q7"] if "q7" in table else []
    dataset = make_dataset(drafted(table, flags=flags), project.root.joinpath)
    before = project.protocol.read_text()
    held_out = np.concatenate([dataset.positions("validation"), dataset.positions("test")])
    table.loc[held_out, "price"] = table.loc[held_out, "a"] = 1e6 * random.random(len(held_out))
    table.loc[held_out, "b"] = -999

    drafted(table, flags=flags)

    assert project.protocol.read_text() == before


def test_a_row_that_showed_a_mark_is_never_held_out(project, drafted, table):
    table["seen"] = pd.date_range("2021-01-01", periods=ROWS, freq="h")
    # Once the later marks leave, 60% of the rest would end before the first 60% of the file did.
    table.loc[:9, "price"] = table.loc[ROWS - 120 :, "price"] = -999
    dataset = make_dataset(drafted(table), project.root.joinpath)
    before = project.protocol.read_text()
    table.loc[np.concatenate([dataset.positions("validation"), dataset.positions("test")]), "price"] = -1e6

    drafted(table)

    assert dataset.positions("train").max() >= 0.6 * ROWS - 1
    assert project.protocol.read_text() == before


def test_the_key_is_the_target_and_the_features_in_the_files_order(drafted, table):
    table = table.assign(n=range(ROWS), ref=[f"R{n}" for n in range(ROWS)], nothing=np.nan, same=7)

    protocol = drafted(table.assign(net_price=table["price"] / 2))

    assert protocol.columns["net_price"].role == "after"
    assert protocol.data.key == ("a", "b", "price", "net_price")


def test_the_key_of_a_derived_target_holds_its_sources(drafted, table):
    assert drafted(table, "price / b").data.key == ("a", "b", "price")


def test_a_split_by_time_or_by_group_has_no_key(drafted, table, random):
    for frame in (table.assign(seen=moments(random)), with_subjects(table, random, "q7")):
        assert drafted(frame).data.key == ()


def test_a_wide_files_key_has_a_dozen_columns_and_any_that_parts_two_rows(drafted, random):
    table = pd.DataFrame(random.random((ROWS, 30))).add_prefix("x").assign(price=random.random(ROWS))
    table.loc[1] = table.loc[3] = table.loc[0]
    table.loc[1, ["x20", "x25"]] = 0.5

    assert drafted(table).data.key == (*(f"x{n}" for n in range(11)), "x20", "price")


def test_a_wide_files_key_is_fine_enough_to_keep_copies_together(project, drafted, random):
    table = pd.DataFrame(random.integers(0, 2, (300, 60))).add_prefix("x")
    table["price"] = table["x0"] + random.integers(1, 3, 300)

    protocol = drafted(pd.concat([table, table]))

    assert 12 < len(protocol.data.key) < 30
    assert not any(o.identical_rows for o in make_dataset(protocol, project.root.joinpath).summary.overlaps)


ODD_NAMES = [
    "a: b",
    "# x",
    "no",
    "020",
    "1e3",
    "null",
    "it's",
    'say "x"',
    "[red]",
    "{a}",
    "a,b",
    "*",
    "- x",
    "größe",
]
ODD_NAMES += ["a\\b", "\x1b[31m", "&a", "!x", "%", "@", "=1+1", "?", "~", "😀", "a #b", "---", "...", "1e-07"]


def test_odd_names_stay_text(project, drafted, table, random):
    odd = {name: random.random(ROWS) for name in ODD_NAMES}

    protocol = drafted(
        table.assign(**odd, **{"when: \x07'x\"": moments(random)}).rename(columns={"price": "y(1)"}), "y(1)"
    )

    assert protocol.features[2:-3] == ODD_NAMES
    assert (protocol.target, protocol.time) == ("y(1)", "when: \x07'x\"")
    assert project.cli("split").exit_code == 0


def test_an_id_that_ends_in_a_letter_is_still_a_group(drafted, table, random):
    table = with_subjects(table, random, "patient")
    table["patient"] = [f"{i + 100}A" for i in table.patient]

    assert roles(drafted(table)) == {"patient": "group"}
