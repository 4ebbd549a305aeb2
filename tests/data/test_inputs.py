import pandas as pd
import pytest

from deliverycli.data.new_rows import conform, read_inputs, read_population
from deliverycli.data.rows import as_frame
from deliverycli.data.survey import survey
from deliverycli.files import text as text_files
from deliverycli.protocol.columns import Column
from deliverycli.protocol.sources import Reading
from tests.data.helpers import ORDERS, TARGET, orders, protocol_of, refusal, save, split

COLUMNS = {name: Column(**column) for name, column in ORDERS.items()}
AB = {"a": Column(), "b": Column()}


def read(file, columns=COLUMNS, **reading):
    frames = list(read_inputs(file, columns, Reading(**reading)))
    return pd.concat(frames, ignore_index=True)


def test_inputs_stream_in_order_and_the_target_is_never_read(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK", 2000)
    file = save(tmp_path / "a.csv", orders(900).assign(price="unreadable"), date_format="%d/%m/%Y")

    frames = list(read_inputs(file, COLUMNS, Reading()))

    assert len(frames) > 10 and "price" not in frames[0]
    assert [day for frame in frames for day in frame.day] == orders(900).day.tolist()


def test_rules_keep_every_row(tmp_path):
    file = save(tmp_path / "a.csv", "a,b,c\n9,9,9\n1,x,x\n")
    rules = zip("abc", ("fail", "drop", "missing"), strict=True)
    columns = {name: Column(range=(0, 5), invalid=invalid) for name, invalid in rules}

    found = read(file, columns | {"sum": Column(formula="a + b")})

    assert found.fillna(-1).to_numpy().tolist() == [[9, 9, -1, 18], [1, -1, -1, -1]]
    assert "line 3, column 'b': 'x'" in refusal(read, file, AB)


@pytest.mark.parametrize(
    ("content", "columns", "values"),
    [
        ("a,b\n1,1\n,\n\n3,3\nNA,NA\n,\n,\n", AB, [1, -1, 3, -1]),
        ("a\n1\n\n3\n\n", {"a": Column()}, [1, -1, 3]),
        ("a,b,note\n1,1,\n,,\n,,x\n", AB, [1, -1]),
        ("a,b\n", AB, []),
    ],
)
def test_a_row_of_gaps_keeps_its_place_where_nothing_else_could_mark_it(tmp_path, content, columns, values):
    found = read(save(tmp_path / "a.csv", content), columns | {"id": Column(role="id")})

    assert found.a.fillna(-1).tolist() == values


def test_a_file_without_rows_gives_one_empty_frame(tmp_path):
    found = read(save(tmp_path / "a.csv", orders(0)))

    assert (len(found), list(found)) == (0, list(ORDERS)[:-1])


def test_new_rows_need_not_be_saved_as_the_studys_were(tmp_path):
    def first(content):
        return read(save(tmp_path / "a.csv", content), AB, decimal=",", separator=";").iloc[0].tolist()

    assert first("a,b\n2.5,1.234\n") == [2.5, 1.234]
    assert first("a;b\n2;1.234\n") == [2, 1234]
    assert len(read(save(tmp_path / "a.xlsx", orders()), sheet="Last year")) == 60


def test_one_new_date_is_read_as_the_studys_were(tmp_path):
    dataset = split(save(tmp_path / "a.csv", orders(), date_format="%d/%m/%Y"), ORDERS)
    columns = dataset.summary.resolved({"day": COLUMNS["day"]})

    assert read(save(tmp_path / "b.csv", "day\n01/02/2024\n"), columns).day[0] == pd.Timestamp("2024-02-01")


@pytest.mark.parametrize("others", [[], ["13/02/2024", "5 May 2023", "2023-06-07", "31.12.2023"]])
@pytest.mark.parametrize(
    ("format", "cell", "moment"),
    [
        *[("%d/%m/%Y", cell, "2024-02-01") for cell in ("1 Feb 2024", "01.02.2024", "01/02/24", "20240201")],
        *[("%d/%m/%Y", cell, None) for cell in ("02/13/2024", "18:00", "24-Feb")],
        (None, "1 Feb 2024", "2024-02-01"),
        (None, "18:00", None),
    ],
)
def test_a_date_in_another_spelling_reads_alone_as_it_does_among_others(
    tmp_path, format, cell, moment, others
):
    file = save(tmp_path / "a.csv", pd.DataFrame({"day": [*others, cell], "b": 1}))

    *first, last = read(file, {"day": Column(type="datetime", format=format, invalid="missing")}).day

    assert last is pd.NaT if moment is None else last == pd.Timestamp(moment)
    assert [day.month for day in first] == [2, 5, 6, 12][: len(others)]


def test_a_batch_of_iso_dates_does_not_unsettle_the_format(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK", 100)
    file = save(tmp_path / "a.csv", "day\n" + "2024-02-01\n" * 300 + "01/02/2024\n" * 30)

    found = read(file, {"day": Column(type="datetime", format="%d/%m/%Y")})

    assert set(found.day) == {pd.Timestamp("2024-02-01")}


def test_no_rule_makes_gaps_of_a_column_that_has_the_other_decimal_mark(tmp_path):
    file = save(tmp_path / "a.csv", "a;b\n2,5;1\n3,25;1\n4;1\n")

    message = refusal(read, file, {"a": Column(invalid="missing")}, decimal=".", separator=";")

    assert "line 2, column 'a'" in message and "decimal:" in message


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.astype(str),
        lambda frame: frame.astype(object).set_axis(range(60, 0, -1)),
        lambda frame: frame.convert_dtypes().rename(columns=str.upper),
        lambda frame: frame.astype({"zone": "category", "express": int}),
        lambda frame: frame.assign(km=[str(frame.km[0]), *frame.km[1:]]),
    ],
)
def test_a_frame_is_typed_as_its_file_would_be(tmp_path, change):
    expected = read(save(tmp_path / "a.csv", orders()))

    pd.testing.assert_frame_equal(as_frame(conform(change(orders()), COLUMNS, Reading())), expected)


def test_a_frames_mistakes_are_named():
    assert "no column named 'b'" in refusal(conform, pd.DataFrame({"a": [1]}), AB, Reading())
    assert "row 2, column 'b'" in refusal(
        conform, pd.DataFrame({"a": 1, "b": [1, float("inf")]}), AB, Reading()
    )


def test_a_population_needs_only_what_is_predicted_from(tmp_path):
    columns = {"g": {"role": "group"}, "t": {"role": "time"}, "x": {"range": [0, 1]}, "y": TARGET}
    protocol = protocol_of(columns, {"path": "a.csv", "where": "x < 1"}, stress={"far": {"path": "b.csv"}})
    save(tmp_path / "b.csv", "X;y;other\n5;1;a\n6;;b\n7;3;c\n")
    own = pd.DataFrame({"g": range(9), "t": range(9), "x": 0.5, "y": 1})
    summary = split(save(tmp_path / "a.csv", own), columns).summary

    read = read_population(protocol, tmp_path / "b.csv", protocol.stress["far"], summary)

    assert read.rows().frame.to_dict("list") == {"x": [5, 7], "y": [1, 3]}
    assert list(read.part.cells) == ["X", "y", "other"]
    assert [(entry.rule, entry.rows) for entry in read.part.left_out] == [("no_target", 1)]


def test_a_survey_says_what_must_be_declared(tmp_path):
    frame = orders().assign(
        code="007", stamp=20240131, clock="18.00.00", unsure="01/02/2024", zone=["NA", "None", "No"] * 20
    )
    frame["km"] = frame.km.astype(object).mask(frame.index < 20, "?")
    frame["price"] = frame.price.map("${:,}".format)
    file = save(tmp_path / "a.csv", frame)

    found = survey(file, Reading(), "PRICE")

    types = "category datetime category boolean number number category datetime datetime datetime"
    assert [column.type for column in found.columns.values()] == types.split()
    assert (found.target, found.columns["km"].stray_words) == ("price", {"?": 20})
    assert found.columns["price"].settings == {"unit": "$"}
    assert found.columns["code"].digits == "codes" and found.columns["clock"].settings == {
        "format": "%H.%M.%S"
    }
    assert found.columns["unsure"].doubtful_formats == ("%d/%m/%Y", "%m/%d/%Y")
    columns = {"code": {"type": "category"}, "km": {"missing": "?"}, "price": TARGET | {"unit": "$"}}
    assert found.split(protocol_of(columns, {"path": "a.csv"})).summary.splits["test"].digest == (
        split(file, columns).summary.splits["test"].digest
    )


@pytest.mark.parametrize(("own", "declared"), [("", {}), (" CET", {}), ("", {"timezone": "Europe/Paris"})])
def test_a_zones_name_must_be_the_studys(tmp_path, own, declared):
    file = save(tmp_path / "a.csv", orders(), date_format=f"%Y-%m-%d %H:%M{own}")
    day = {"type": "datetime", **declared}
    columns = split(file, ORDERS | {"day": day}).summary.resolved({"day": Column(**day)})

    def new(zone):
        return read(save(tmp_path / "b.csv", f"day\n2024-07-01 09:00\n2024-07-01 10:00 {zone}\n"), columns)

    assert "line 3, column 'day': the time is in JST" in refusal(new, "JST")
    if own or declared:
        assert new("CEST").day[1] == pd.Timestamp("2024-07-01 10:00")
    else:
        assert "in CEST" in refusal(new, "CEST")
