import gzip
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deliverycli.data.records import SPLITS
from deliverycli.data.survey import survey
from deliverycli.files import reading
from deliverycli.files import text as text_files
from deliverycli.protocol.sources import Reading
from tests.data.helpers import CATEGORY, ORDERS, TARGET, in_file_order, orders, refusal, save, split

CLEAN = orders().to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
XY = {"name": CATEGORY, "x": {}, "y": TARGET}
XY_ROWS = "".join(f"n{i},{i},{i * i % 7}\n" for i in range(10))


def text(frame=None, **options):
    return (orders() if frame is None else frame).to_csv(index=False, lineterminator="\n", **options)


def assert_is_orders(dataset):
    found, expected = in_file_order(dataset), orders()
    for name in ORDERS:
        assert found[name].tolist() == expected[name].tolist()


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "spaces": text(sep=" "),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "thousands": text(orders().assign(price=orders().price.map("{:,.2f}".format))),
    "all quoted": text(quoting=1),
    "space after the separator": text(quoting=1).replace('","', '", "'),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": 'Price\n"Report, 2024",,\n\nprice,in euros\n' + CLEAN,
    "comments and sep line": "sep=,\n# exported today\n" + CLEAN,
    "header in capitals": HEADER.upper().replace(" ", "_").replace(",", " , ") + "\n" + BODY,
    "empty rows": CLEAN.replace("\nA0005", "\n\n   \n,,,,,\nA0005") + ",,,,,\n,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator ends the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator ends the header": HEADER + ",\n" + BODY,
    "columns reversed": text(orders().iloc[:, ::-1]),
    "constant extra column": text(orders().assign(note="two\nlines, with a comma")),
    "note above that names the target": "price,in euros\nunit,EUR\n\n" + CLEAN,
    "a column named like Parquet's mark": text(orders().assign(PAR1=0).iloc[:, ::-1]),
    "day first": text(date_format="%d/%m/%Y"),
    "month first": text(date_format="%m/%d/%Y"),
    "split accents": CLEAN.replace("ü", "u\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("block", [text_files.BLOCK, 300])
@pytest.mark.parametrize("how", SAVED_AS)
def test_a_file_saved_another_way_gives_the_same_rows(tmp_path, monkeypatch, how, block):
    monkeypatch.setattr(text_files, "BLOCK", block)
    monkeypatch.setattr(text_files, "MAX_LINES_ABOVE", 12)

    assert_is_orders(split(save(tmp_path / "orders.csv", SAVED_AS[how]), ORDERS, jobs=2))


def test_units_beside_the_numbers_move_no_row(tmp_path):
    frame, columns = orders()[["km", "price"]], {"price": TARGET | {"unit": "$"}}
    written = frame.assign(km=frame.km.map("{} km".format), price=frame.price.map("${:,}".format))

    clean, other = (split(save(tmp_path / "a.csv", rows), columns).summary for rows in (frame, written))

    assert other == clean


def codes(split):
    return {name: cells.take(split.positions).codes().tolist() for name, cells in split.part.cells.items()}


def test_every_format_gives_the_same_splits_digests_and_cells(tmp_path):
    frame = orders().drop(columns="order id")
    frame.loc[3, "km"] = frame.loc[4, "zone"] = frame.loc[5, "day"] = None
    columns = {name: ORDERS[name] for name in frame}
    files = [save(tmp_path / f"orders.{kind}", frame) for kind in ("csv", "parquet", "xlsx")]
    files.append(
        save(tmp_path / "other.csv", frame.iloc[::-1, ::-1], sep=";", decimal=",", date_format="%d.%m.%Y")
    )
    first, *others = (split(file, columns) for file in files)

    for other in others:
        for name in SPLITS:
            assert other.summary.splits[name].digest == first.summary.splits[name].digest
            assert other.rows(name).frame.equals(first.rows(name).frame)
            assert codes(other.selections[name]) == codes(first.selections[name])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_floats_survive_exactly(tmp_path, kind):
    generator = np.random.default_rng(0)
    x = [
        *generator.normal(size=500) * 10.0 ** generator.integers(-300, 300, 500),
        1700000001,
        5e-324,
        0.1 + 0.2,
    ]
    file = save(tmp_path / f"a.{kind}", pd.DataFrame({"x": x, "y": 1}))

    assert in_file_order(split(file, {"x": {}, "y": TARGET})).x.tolist() == x


@pytest.mark.parametrize("block", [text_files.BLOCK, 40])
@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("a,2,14,9", "line 14 has 4 cells, and the header has 3"),
        ("a,2,14,", "line 14 has 4 cells"),
        ("a,2", "line 14 has 2 cells"),
        ('"a,2,3', "line 14 opens a quote"),
        ('a,2,"3', "line 14 opens a quote"),
        ("a,heavy,3", "line 14, column 'x'"),
        ("a,inf,3", "line 14, column 'x'"),
        ("a,1e999,3", "line 14, column 'x'"),
        ("a,2,tall", "line 14, column 'y'"),
        ("name,x,y", "a second header"),
        ("caf\udce9,2,3", "line 14 is not utf-8"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, monkeypatch, row, problem, block):
    monkeypatch.setattr(text_files, "BLOCK", block)
    monkeypatch.setattr(text_files, "MAX_LINES_ABOVE", 4)
    content = f"Title\n\nname,x,y\n{XY_ROWS}{row}\n{XY_ROWS}".encode(errors="surrogateescape")

    message = refusal(split, save(tmp_path / "a.csv", content), XY)

    assert "a.csv" in message and problem in message


def test_rows_above_a_repeated_header_are_never_skipped(tmp_path):
    file = save(tmp_path / "a.csv", f"name,x,y\na,2,14,9\n{XY_ROWS}name,x,y\n{XY_ROWS}")

    assert "line 2 has 4 cells" in refusal(split, file, XY)


def test_rows_that_all_have_a_cell_more_than_the_header_are_never_shifted(tmp_path):
    file = save(tmp_path / "a.csv", "name,x,y\n" + XY_ROWS.replace("\n", ",9\n"))

    assert "line 2 has 4 cells" in refusal(split, file, XY)


def test_lines_are_counted_through_quoted_line_breaks(tmp_path):
    file = save(tmp_path / "a.csv", f'name,x,y\n"one\ntwo\nthree",1,2\n5" pipe,3,4\n{XY_ROWS}z,bad,1\n')

    assert "line 16, column 'x'" in refusal(split, file, XY)


@pytest.mark.parametrize(
    "row", ["Total,45,19", ",45,19", "Grand total:,,1000", "Average,4.5,1.9", "Total,45,19\nnote,,"]
)
def test_a_row_of_totals_is_found(tmp_path, row):
    file = save(tmp_path / "a.csv", f"name,x,y\n{XY_ROWS}{row}\n")

    assert split(file, XY).summary.totals == ("a.csv, line 12",)


@pytest.mark.parametrize(
    ("row", "is_total"), [("Total,90,38", True), ("Subtotal,45,19", True), ("Total,4,4", False)]
)
def test_a_label_among_the_rows_counts_where_it_cannot_be_a_level(tmp_path, row, is_total):
    file = save(tmp_path / "a.csv", f"name,x,y\n{XY_ROWS}{row}\n{XY_ROWS}")

    assert split(file, XY).summary.totals == (("a.csv, line 12",) if is_total else ())


@pytest.mark.parametrize("rows", ["Total,1,2\nn,8,8\nTotal,3,4", "Average,7,", "z,45,3", "Total,4,4"])
def test_a_record_that_resembles_totals_is_kept(tmp_path, rows):
    file = save(tmp_path / "a.csv", f"name,x,y\n{XY_ROWS}{rows}\n")

    assert not split(file, XY).summary.totals


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_read(tmp_path, encoding):
    file = save(tmp_path / "a.csv", CLEAN.encode(encoding))

    assert f"encoding: {encoding}" in refusal(split, file, ORDERS)
    assert_is_orders(split(file, ORDERS, encoding=encoding))


def test_an_unusual_separator_can_be_declared(tmp_path):
    assert_is_orders(split(save(tmp_path / "a.txt", text(sep="~")), ORDERS, separator="~"))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "is empty"),
        ("name,x,y\n", "no rows"),
        ("name,xx,y\n" + XY_ROWS, "no column named 'x'"),
        ("name,x,x,y\n" + XY_ROWS.replace("\n", ",1\n"), "more than one column named 'x'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-40], "cannot be read"),
        (b"PAR1\x15 and no more", "cannot be read"),
        (b"PK\3\4 and no more", "cannot be opened as a workbook"),
        ("name,x,y" + ",c" * 10_000, "over 10,000 columns"),
        ("x" * (text_files.MAX_LINE + 1), "characters long"),
    ],
    ids=lambda value: value[:12],
)
def test_an_unusable_file_is_refused(tmp_path, content, problem):
    assert problem in refusal(split, save(tmp_path / "a.csv", content), XY)


def test_a_file_with_too_many_cells_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_CELLS", 100)

    assert "over 100 cells" in refusal(split, save(tmp_path / "a.csv", CLEAN), ORDERS)


def test_the_sheet_with_the_columns_is_found_and_a_choice_is_left_to_the_user(tmp_path):
    file = tmp_path / "a.xlsx"
    with pd.ExcelWriter(file) as book:
        pd.DataFrame({"notes": ["read me"]}).to_excel(book, sheet_name="Notes")
        orders().to_excel(book, sheet_name="Orders", index=False, startrow=3, startcol=2)
    assert_is_orders(split(file, ORDERS))

    with pd.ExcelWriter(file, mode="a") as book:
        orders().astype({"km": object}).replace({"km": {orders().km[2]: "far"}}).to_excel(
            book, sheet_name="Old"
        )
    assert "sheet: 'Orders'" in refusal(split, file, ORDERS)
    assert "row 4, column 'km'" in refusal(split, file, ORDERS, sheet="old")
    assert "no sheet named 'New'" in refusal(split, file, ORDERS, sheet="New")


def test_an_old_xls_workbook_is_read():
    found = in_file_order(split(Path(__file__).with_name("orders.xls"), ORDERS))

    assert found[list(ORDERS)].to_numpy().tolist() == orders(8).to_numpy().tolist()


def test_a_spreadsheets_error_is_a_word(tmp_path):
    file = save(tmp_path / "a.xlsx", pd.DataFrame({"x": [1, "#N/A", "#DIV/0!", 4, 5], "y": range(5)}))

    assert "row 4, column 'x'" in refusal(split, file, {"x": {}, "y": TARGET})


def test_a_stored_number_is_not_taken_for_thousands_beside_decimal_commas(tmp_path):
    file = save(tmp_path / "a.xlsx", pd.DataFrame({"x": [1.234, *["2,5"] * 9], "y": range(10)}))

    assert "row 2, column 'x'" in refusal(split, file, {"x": {}, "y": TARGET})


def test_a_workbook_with_a_stray_far_cell_is_refused_at_once(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsx")

    assert "stray cell" in refusal(split, tmp_path / "a.xlsx", XY)


def test_a_zip_archive_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)

    assert "workbook" in refusal(split, tmp_path / "a.zip", ORDERS)


def test_parquet_types_are_read_by_value(tmp_path):
    ids = [2**62 + i for i in range(6)]
    table = {
        "id": ids,
        "x": pa.array(range(6), pa.int32()).cast(pa.decimal128(20, 3)),
        "when": pa.array([0] * 6, pa.timestamp("ms", "Asia/Tokyo")),
        "zone": pa.array(["b", "a", None] * 2).dictionary_encode(),
        "lists": [[1, 2]] * 6,
        "y": pa.array(range(6), pa.duration("ms")),
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    columns = {"id": {"role": "id"}, "x": {}, "when": {"type": "datetime"}, "zone": CATEGORY, "y": TARGET}

    found = in_file_order(split(tmp_path / "a.parquet", columns))

    assert found.id.tolist() == [str(number) for number in ids]
    assert found.x.tolist() == [0, 1, 2, 3, 4, 5] == (found.y * 1000).tolist()
    assert set(found.when) == {pd.Timestamp("1970-01-01 09:00")}  # on the clocks of its own zone
    assert found.zone.fillna("missing").tolist() == ["b", "a", "missing"] * 2


def test_a_coloured_cell_far_away_changes_nothing(tmp_path):
    book = openpyxl.load_workbook(file := save(tmp_path / "a.xlsx", orders()))
    book.active["XFD1048576"].fill = openpyxl.styles.PatternFill("solid", "FFFF00")
    book.save(file)

    assert_is_orders(split(file, ORDERS))


def test_merged_cells_hold_for_each_of_their_rows(tmp_path):
    frame = orders().sort_values(["zone", "express"])
    frame.set_index(["zone", "express", "order id"]).to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)

    found = in_file_order(split(tmp_path / "a.xlsx", ORDERS))

    assert found[list(ORDERS)].to_numpy().tolist() == frame.to_numpy().tolist()


def test_a_workbooks_percentages_are_read_as_they_are_shown(tmp_path):
    shares = [35, 7, 12.5, 0, 100, 57]
    book = openpyxl.load_workbook(file := save(tmp_path / "a.xlsx", pd.DataFrame({"x": shares, "y": shares})))
    for x, y in book.active["A2:B7"]:
        x.value, x.number_format, y.number_format = x.value / 100, "0.0%", '0"%"'
    book.save(file)

    assert survey(file, Reading(), "y").columns["x"].settings == {"unit": "%"}
    found = in_file_order(split(file, {"x": {"unit": "%"}, "y": TARGET | {"unit": "%"}}))
    assert found.x.tolist() == found.y.tolist() == shares
    assert in_file_order(split(file, {"x": {}, "y": TARGET})).x[0] == 0.35


def test_parquets_narrow_types_lose_no_missing_code_and_no_date(tmp_path):
    ends = np.array(["9999-12-31", "2500-01-01"] * 3, "datetime64[us]")
    table = pa.table({"x": np.float32([-999.9, 2] * 3), "end": ends, "y": range(6)})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    columns = {"x": {"missing": -999.9}, "end": {"type": "datetime"}, "y": TARGET}

    found = in_file_order(split(tmp_path / "a.parquet", columns))

    assert found.x.isna().tolist() == found.end.isna().tolist() == [True, False] * 3
    assert found.end[1].year == 2500


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_the_first_cell_of_a_table_from_r_is_the_rows_name(tmp_path, separator):
    lines = ['"name" "x" "y"', *(f'"{i + 1}" "n{i}" {i}.5 {i}' for i in range(9))]
    file = save(tmp_path / "a.txt", "\n".join(lines).replace(" ", separator))

    assert in_file_order(split(file, XY)).iloc[2, :3].tolist() == ["n2", 2.5, 2]


@pytest.mark.parametrize(
    "rows", [f'",1,2\n{XY_ROWS}",3,4', '",1,2\n",3,4', f'"valve,1,2\n{XY_ROWS}pipe 5",3,4'], ids=range(3)
)
def test_two_stray_quotes_swallow_no_rows(tmp_path, rows):
    file = save(tmp_path / "a.csv", f"name,x,y\n{XY_ROWS}{rows}\n{XY_ROWS}")

    assert "line 12 opens a quote" in refusal(split, file, XY)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_one_slip_does_not_turn_a_column_into_thousands(tmp_path, separator):
    frame = pd.DataFrame({"x": [*(f"{i}.125" for i in range(1, 40)), "1,7"], "y": range(40)})

    assert "decimal:" in refusal(
        split, save(tmp_path / "a.csv", frame, sep=separator), {"x": {}, "y": TARGET}
    )


@pytest.mark.parametrize("whole", ["842", "97"])
@pytest.mark.parametrize("column", ["x", "thousands"])
def test_points_that_may_group_digits_are_asked_about_in_every_column(tmp_path, whole, column):
    frame = pd.DataFrame(
        {"x": [whole, "13.749", "5"] * 3, "thousands": ["", "13.749", ""] * 3, "y": range(9)}
    )
    file, columns = save(tmp_path / "a.tsv", frame, sep="\t"), {column: {}, "y": TARGET}

    assert f"line 3, column {column!r}" in refusal(split, file, columns)
    assert in_file_order(split(file, columns, decimal=","))[column][1] == 13749


@pytest.mark.parametrize(("east", "west"), [("East Total", "West Total"), ("", ""), ("東 小計", "西 小計")])
def test_subtotals_stop_the_audit_until_they_are_accepted(project, east, west):
    rows = f"{XY_ROWS}{east},45,19\n{XY_ROWS * 2}{west},90,38\n,135,57\n"
    save(project.root / "a.csv", f"name,x,y\n{rows}")
    project.write(columns=XY, data={"path": "a.csv"}, candidates=[{"model": "median"}]).ok("split")

    stopped = project.cli("audit")

    said = " ".join((stopped.stdout + stopped.stderr).split())
    assert stopped.exit_code == 1 and all(f"line {line}" in said for line in (12, 33, 34))
    project.write(audit={"accept": {"copied_rows": "by design", "totals": "they are records"}}).ok("audit")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's size from /proc")
def test_a_wide_file_is_read_in_little_address_space(tmp_path):
    numbers = np.random.default_rng(0).integers(0, 10**6, (600, 1000))
    pd.DataFrame(numbers).add_prefix("x").to_csv(tmp_path / "wide.csv", index=False)
    code = (
        "from pathlib import Path\n"
        "from deliverycli.files.reading import Request, read_file\n"
        "from deliverycli.protocol.sources import Reading\n"
        "size = lambda: int(Path('/proc/self/status').read_text().split('VmPeak:')[1].split()[0])\n"
        "before, read = size(), read_file(Request(Path('wide.csv'), '', Reading(), {}))\n"
        "print(size() - before, read.columns['x999'].numbers.sum())"
    )
    environment = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}

    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)

    kilobytes, total = map(float, printed.split())
    assert kilobytes < 1e6 and total == numbers[:, -1].sum()
