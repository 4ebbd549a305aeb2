"""Dates, measures and levels as people write them: what `init` drafts, and what `predict` then reads."""

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.cells import cells_of
from deliverycli.data.new_rows import conform, read_inputs
from deliverycli.data.rows import as_frame
from deliverycli.data.survey import survey
from deliverycli.protocol.columns import Column
from deliverycli.protocol.sources import FrozenReading, Reading
from tests.data.helpers import CATEGORY, DATETIME, TARGET, in_file_order, read_column, refusal, save, split
from tests.harness import run_cli

DAYS = pd.date_range("2021-12-20", periods=120, freq="5D")
WEEKS = pd.date_range("2019-12-30", periods=110, freq="7D")  # 2020 has 53
MONTHS = pd.date_range("2018-01-01", periods=60, freq="MS")
QUARTERS = pd.date_range("2015-01-01", periods=24, freq="QS")
GERMAN = ["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]
FRENCH = ["janv.", "févr.", "mars", "avr.", "mai", "juin", "juil.", "août", "sept.", "oct.", "nov.", "déc."]


def surveyed(folder, cells, **options):
    found = survey(save(folder / "a.csv", pd.DataFrame({"v": cells, "y": 1}), **options), Reading(), "y")
    return found.columns["v"], found.frame.v


@pytest.mark.parametrize(
    ("dates", "spell"),
    [
        *[(MONTHS, format) for format in ("%b-%y", "%B %Y", "%Y-%b", "%m/%Y", "%YM%m", "%b '%y", "%Y年%m月")],
        *[(WEEKS, format) for format in ("%G-W%V", "%GW%V", "Week %V, %G", "%G-%V", "KW %V/%G")],
        *[(DAYS, format) for format in ("%A, %d %B %Y", "%a %m/%d/%y", "%y/%m/%d", "%y-%m-%d", "%d/%m/%y")],
        (DAYS + pd.Timedelta("18:05:07"), "%a %b %d %H:%M:%S %Y"),
        (DAYS + pd.Timedelta("18:05:07"), "%d%b%Y:%H:%M:%S"),
        (DAYS + pd.Timedelta("18:05:00"), "%d/%m/%Y %Hh%M"),
        (DAYS + pd.Timedelta("18:05:07"), "%Y%m%d_%H%M%S"),
        (DAYS, lambda day: f"{day:%B} {day.day}th, {day.year}"),
        (WEEKS, lambda day: str(day.to_period("W"))),
        (QUARTERS, lambda day: str(day.to_period("Q"))),
        (QUARTERS, lambda day: f"Q{day.quarter} {day.year}"),
        (QUARTERS, lambda day: f"{day.quarter}Q{day:%y}"),
        (MONTHS, lambda day: f"{GERMAN[day.month - 1]} {day:%y}"),
        (MONTHS, lambda day: f"{FRENCH[day.month - 1]}-{day:%y}"),
        (pd.date_range("1955-01-01", "2003-01-01", freq="97D"), "%m/%d/%y"),
        (pd.date_range("1931-01-01", "1966-01-01", freq="97D"), "%d-%b-%y"),
    ],
)
def test_dates_of_any_spelling_are_drafted_so_that_one_row_reads_as_all_do(tmp_path, dates, spell):
    cells = [day.strftime(spell) if isinstance(spell, str) else spell(day) for day in dates]

    column, values = surveyed(tmp_path, cells)

    assert (column.type, column.doubtful_formats, values.tolist()) == ("datetime", (), dates.tolist())
    frozen = {"v": Column(type="datetime", **column.settings)}
    for row in (0, 2, -1):
        assert conform(pd.DataFrame({"v": [cells[row]]}), frozen, Reading())["v"][0] == dates[row]


@pytest.mark.parametrize(
    "cells",
    [
        DAYS.strftime("%b-%d"),
        ["May", "June", "Mar"],
        [f"Q{i}" for i in range(1, 5)],
        [f"{i}-{i + 4}" for i in range(10, 70, 5)],
        [f"W{i:02}" for i in range(30)],
        [f"{i % 90 + 10}-{i * 7 % 90 + 10}-{i * 13 % 90 + 10}" for i in range(90)],
        ["1st", "2nd", "3rd"],
        ["1Story", "2Story", "1.5Fin", "1Story"],
    ],
)
def test_codes_are_neither_dates_nor_measures(tmp_path, cells):
    assert surveyed(tmp_path, cells)[0].type == "category"


def test_months_that_may_be_year_first_are_left_to_the_user(tmp_path):
    assert "%y/%m/%d" in surveyed(tmp_path, MONTHS.strftime("%y/%m/%d"))[0].doubtful_formats


def test_a_declared_format_and_century_are_final(tmp_path):
    column = DATETIME | {"format": "%d/%m/%y", "first_year": 1900}

    assert read_column(tmp_path, ["01/02/24"], column) == [pd.Timestamp("1924-02-01")]
    assert "line 3" in refusal(read_column, tmp_path, ["01/02/24", "3 Feb 2024"], column)
    assert "line 2" in refusal(read_column, tmp_path, ["02/13/24", "02/14/24"], column)


@pytest.mark.parametrize("end", ["31/12/9999", "9999-12-31 23:59:59", "31/12/2999", "0001-01-01"])
def test_an_open_end_is_missing(tmp_path, end):
    assert read_column(tmp_path, [end, "13/01/2024"], DATETIME) == [None, pd.Timestamp("2024-01-13")]


@pytest.mark.parametrize("end", ["-1.7976931348623157e+308", "1.79769e308", "-3.4028235e+38"])
def test_the_end_of_the_floats_is_missing(tmp_path, end):
    assert read_column(tmp_path, [end, "2.5", "1e39"], {}) == [None, 2.5, 1e39]


def test_times_with_an_offset_are_read_in_the_declared_zone(tmp_path):
    cells = ["2019-04-02T22:30:00Z", "2019-01-02T18:30:00-05:00", "2019-04-02 18:30"]

    found = read_column(tmp_path, cells, DATETIME | {"timezone": "America/New_York"})

    assert [f"{moment:%H:%M}" for moment in found] == ["18:30"] * 3


def test_a_zone_in_the_protocol_is_never_dropped(tmp_path):
    hours = pd.date_range("2024-01-01", periods=24, freq="h")
    file = save(tmp_path / "a.csv", pd.DataFrame({"t": hours, "y": range(24)}))
    local, paris = (
        {"t": {"role": "time"} | zone, "y": TARGET} for zone in ({}, {"timezone": "Europe/Paris"})
    )
    where, start = 't >= "2024-01-01T05:00-04:00"', "2024-01-01T20:00Z"

    assert "timezone:" in refusal(split, file, local, where=where)
    assert "timezone:" in refusal(split, file, local, test_from=start)
    assert '"2024-01-01 10:00:00"' in refusal(split, file, paris, where=where)
    assert split(file, paris, test_from=start).rows("test").frame.y.tolist() == [21, 22, 23]


@pytest.mark.parametrize(
    ("cells", "unit", "numbers"),
    [
        (["2h 50m", "19h", "5m", "1d 2h"], "min", [170, 1140, 5, 1560]),
        (["1 hour 30 mins", "PT2H15M", "0 days 00:01:30"], "min", [90, 135, 1.5]),
        (["1248 CC", "998 cc", "1498CC", "796"], "CC", [1248, 998, 1498, 796]),
        (["1,20,000 kms", "45,000 kms", "1 km"], "kms", [120000, 45000, 1]),
        (["CHF 1\u2019234.50", "CHF 80.00"], "CHF", [1234.5, 80]),
        (["1:30:00", "2:00:00", "38:00:00"], "min", [90, 120, 2280]),
        (["1.5k", "0", "20k"], "k", [1.5, 0, 20]),
        (["Rs. 4,25,000", "Rs. 80,000"], "Rs.", [425000, 80000]),
    ],
)
def test_measures_are_numbers(tmp_path, cells, unit, numbers):
    column, values = surveyed(tmp_path, cells)

    assert (column.settings, values.tolist()) == ({"unit": unit}, numbers)


def test_a_column_of_numbers_that_cannot_be_read_is_not_drafted_as_empty(project):
    frame = pd.DataFrame(
        {"x": [f"({i}.5)" for i in range(60)], "z": np.arange(60) / 7, "y": np.arange(60) % 7}
    )
    run_cli("init", save(project.root / "a.csv", frame), "--target", "y", "--output", project.protocol)

    assert "no brackets" in " ".join(project.cli("split").stderr.split())


def test_800_beside_thousands_is_not_800_thousand(tmp_path):
    frame = pd.DataFrame({"x": [800, "1.5k", "2k", 950, "12k"] * 20, "y": range(100)})

    result = run_cli(
        "init", save(tmp_path / "a.csv", frame), "--target", "y", "--output", tmp_path / "a.yaml"
    )

    assert result.exit_code == 2 and "written with 'k'" in " ".join(result.stderr.split())


def test_units_that_only_look_alike_are_not_one(tmp_path):
    assert "line 4" in refusal(read_column, tmp_path, ["1 MW", "2 MW", "3 mW"], {"unit": "MW"})
    assert "line 4" in refusal(read_column, tmp_path, ["1 m", "2 m", "3 ms"], {"unit": "m"})


def test_letter_case_parts_levels_only_if_they_are_listed(tmp_path):
    cells = ["LEEDS", "Leeds", "Leeds", "aa", "Aa"]

    assert read_column(tmp_path, cells, CATEGORY | {"levels": ["Aa", "aa"]}) == [*["Leeds"] * 3, "aa", "Aa"]


def test_a_condition_meets_a_level_in_any_case(tmp_path):
    file = save(tmp_path / "a.csv", pd.DataFrame({"c": ["TEST", "Test", "Test", "a"] * 9, "y": range(36)}))

    assert set(in_file_order(split(file, {"c": CATEGORY, "y": TARGET}, where="c != 'TEST'")).c) == {"a"}


def test_a_model_of_format_1_reads_its_inputs_as_it_did(tmp_path):
    content = "t,born,c,x\n9999-12-31T00:00Z,01/02/55,A,3.4028235e38\n2019-04-02T18:30-04:00,01/02/70,a,1\n"
    columns = {"t": DATETIME, "born": DATETIME | {"format": "%d.%m.%y"}, "c": CATEGORY, "x": {}}
    columns = {name: Column(**column) for name, column in columns.items()}

    [found] = read_inputs(save(tmp_path / "a.csv", content), columns, FrozenReading())

    assert found.astype(str).to_numpy().tolist() == [
        ["9999-12-31 00:00:00", "2055-02-01", "A", "3.4028235e+38"],
        ["2019-04-02 22:30:00", "1970-02-01", "a", "1.0"],
    ]
    mixed = pd.DataFrame({"born": ["01.02.70", "3 Feb 1970", "NA"]})
    born = as_frame(conform(mixed, {"born": columns["born"]}, FrozenReading())).born
    assert born.dt.day.fillna(0).tolist() == [1, 3, 0]


def test_what_a_study_worked_out_holds_for_one_new_row(project):
    random, rows = np.random.default_rng(0), 240
    tons, is_member = random.uniform(1, 5, rows).round(2), random.random(rows) < 0.5
    city, power = random.choice(["Leeds", "Leeds", "LEEDS", "York"], rows), random.integers(50, 200, rows)
    frame = pd.DataFrame(
        {
            "at": pd.date_range("2019-01-01", periods=rows, freq="7h"),
            "tons": tons,
            "member": is_member,
            "city": city,
            "power": ["bhp", "90 kW", "unsold", *(f"{value} bhp" for value in power[3:])],
            "cost": 20 * tons + 30 * is_member + 40 * (city == "York") + power / 9 + random.normal(size=rows),
        }
    )
    data = save(project.root / "a.csv", frame, sep=";", decimal=",")
    assert run_cli("init", data, "--target", "cost", "--output", project.protocol).exit_code == 0
    assert (project.values["data"]["separator"], project.values["data"]["decimal"]) == (";", ",")
    assert project.values["columns"]["member"] == {"type": "boolean"}
    columns = project.values["columns"] | {"hour": {"formula": "hour(at)"}}
    project.write(
        columns=columns, data={"path": "a.csv"}, candidates=[{"model": "median"}, {"model": "ridge"}]
    )
    project.write(test={"baseline": "median"}).ok("run")

    def predict(row):
        file = save(project.root / "new.csv", f"at;tons;member;city;power\n{row}\n")
        return project.cli("predict", file, "--json")

    plain = predict("2019-02-02 18:30;1,25;True;York;100 bhp").json["predictions"]
    assert predict("2019-02-02 18:30;1,250;TRUE;YORK;100 BHP").json["predictions"] == plain
    assert plain[0]["prediction"] == pytest.approx(25 + 30 + 40 + 11, abs=2)
    assert predict("2019-02-02 18:30;1;True;York;9 kW").exit_code == 0
    assert "timezone:" in predict("2019-02-02T18:30-04:00;1;True;York;1").stderr


@pytest.mark.parametrize(
    ("odd", "exit_code"),
    [(["sold"], 0), (["(3.5)"] * 30, 2), (["3.5-"], 2), (["3,5"], 2), (["\u20133.5"] * 30, 2)],
)
def test_a_draft_takes_words_for_missing_but_never_numbers(project, odd, exit_code):
    frame = pd.DataFrame({"x": [*odd, *np.arange(60) / 2], "y": np.arange(60 + len(odd)) % 7})
    run_cli("init", save(project.root / "a.csv", frame), "--target", "y", "--output", project.protocol)

    assert project.cli("split").exit_code == exit_code


def drafted(folder, cells, name="a.csv", **options):
    """The exit code, and the draft or the error, for a column beside one that shows a decimal point."""
    frame = pd.DataFrame({"x": cells, "y": np.random.default_rng(0).normal(size=len(cells)).round(2)})
    file, protocol = save(folder / name, frame, **options), folder / "a.yaml"
    result = run_cli("init", file, "--target", "y", "--output", protocol)
    if result.exit_code:
        return " ".join(result.stderr.split())
    assert run_cli("split", protocol).exit_code == 0
    return " ".join(protocol.read_text().replace("#", "").split())


@pytest.mark.parametrize("invalid", ["fail", "missing"])
@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        (["4.253", "0.125", "4,250"], None),
        (["4.25", "3.5", "4,250"], None),
        (["4.25 m2", "3.5 m2", "4,250 m2"], "m2"),
        (["842", "97", "1.374"], None),
    ],
)
def test_a_mark_that_its_own_column_belies_is_refused(tmp_path, cells, unit, is_swapped, invalid):
    rows = "".join(f"{cell};{i}.5\n" for i, cell in enumerate(cells * 5))
    rows = rows.translate(str.maketrans(".,", ",.")) if is_swapped else rows
    file, columns = save(tmp_path / "a.csv", f"x;y\n{rows}"), {"x": {"invalid": invalid, "unit": unit}}

    assert "line 4, column 'x'" in refusal(split, file, columns | {"y": {"role": "target"}})
    split(file, columns | {"y": {"role": "target"}}, decimal="," if is_swapped else ".")


@pytest.mark.parametrize(
    "cells",
    [["842.50", "1,374.20", "1,200"], ["950", "1,200"], ["4.253", "-999", "999"], ["4.253", "4.5", "842"]],
)
def test_ordinary_marks_raise_no_doubt(tmp_path, cells):
    rows = "".join(f"{cell};{i}.5\n" for i, cell in enumerate(cells * 5))
    dataset = split(save(tmp_path / "a.csv", f"x;y\n{rows}"), {"x": {}, "y": {"role": "target"}})

    assert in_file_order(dataset).x[: len(cells)].tolist() == [float(c.replace(",", "")) for c in cells]


def test_a_comma_typed_among_a_workbooks_numbers_is_refused(tmp_path):
    assert "row 62, column 'x'" in drafted(tmp_path, [*(np.arange(60) / 8 + 0.002), "4,250"], "a.xlsx")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([i / 4 if i % 5 else "k.A." for i in range(100)], "x: {missing: [k.A.]}"),
        ([i / 4 if i % 3 else ["onbekend", "leeg"][i % 2] for i in range(99)], "nothing is known?"),
        ([*range(1, 23), "X", "Y", "X", "Y"] * 4, "x: {type: category}"),
        ([f"{i * i % 97} m2" for i in range(100)], "x: {unit: m2}"),
        ([f"{i / 4} l/100km" for i in range(100)], "x: {unit: l/100km}"),
        ([f"{i % 90} g" if i % 2 else f"{i / 4} kg" for i in range(100)], "Are these amounts?"),
        ([f"{i % 3 + 1}.{i % 4 + 1}.14" for i in range(100)], "x: {type: category}"),
        ([f"{i % 3 + 1}.{i % 6 * 5}.14" for i in range(100)], "x: {type: category}"),
        ([f"{1990 + i % 9}-{i % 70 + 10}" for i in range(100)], "type: category"),
        ([f"{year}/{(year + 1) % 100:02}" for year in range(1888, 2018)], "format: '%Y/%y'}"),
    ],
)
def test_the_draft_keeps_a_column_or_asks_and_runs_as_it_is(tmp_path, cells, expected):
    assert expected in drafted(tmp_path, cells)


def test_a_season_is_its_first_year(tmp_path):
    found = read_column(tmp_path, ["1920/21", "1999/00"], DATETIME | {"format": "%Y/%y"})

    assert found == [pd.Timestamp("1920"), pd.Timestamp("1999")]


def test_a_unit_with_digits_changes_no_cells_code(tmp_path):
    file = save(tmp_path / "a.csv", "x,y\n85 m2,1\n90 m2,2\n")

    assert np.isnan(cells_of(survey(file, Reading(), "y").source)["x"].numbers).all()


def test_rs_unquoted_row_numbers_are_no_column_of_the_header(tmp_path):
    file = save(tmp_path / "a.txt", "x y\n" + "".join(f"{i + 1} {i * 2} {i * 3}\n" for i in range(9)))

    assert in_file_order(split(file, {"x": {}, "y": {"role": "target"}})).x.tolist() == list(range(0, 18, 2))


def test_a_filled_mean_among_whole_numbers_raises_no_doubt_between_commas(tmp_path):
    file = save(tmp_path / "a.csv", "x,y\n" + "842,1.5\n97,2.5\n312.457,3.5\n" * 5)

    assert in_file_order(split(file, {"x": {}, "y": {"role": "target"}})).x[2] == 312.457
