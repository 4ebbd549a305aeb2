"""`deliverycli.init` and `deliverycli.run` on frames that never were files."""

import html
import json

import pandas as pd
import polars as pl
import pytest

import deliverycli
from deliverycli.errors import CheckFailed, ProtocolError, SealError, UsageError
from deliverycli.files.memory import table_of, table_sha256
from tests.data.test_locations import COLUMNS, sales, study

RIDGE = {"version": 1, "name": "study", "columns": COLUMNS, "candidates": [{"model": "ridge"}]}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_open_question_shows_its_keyword_and_both_libraries_give_one_draft():
    frame = sales().drop(columns="day").assign(tax=lambda rows: rows["price"] * 0.2)
    with pytest.raises(CheckFailed, match=r"after=\[.*'tax'"):
        deliverycli.init(frame, target="price")
    protocol = deliverycli.init(
        frame.set_index("id"), target="price", after=["tax"], feature="size", objective=[0.1, 0.9]
    )
    assert protocol["columns"]["tax"]["role"] == "after"
    assert protocol["objective"] == {"quantile": [0.1, 0.9]}
    assert json.loads(json.dumps(protocol)) == protocol
    assert (
        deliverycli.init(pl.from_pandas(frame), "price", after="tax", feature=("size",), objective="0.1,0.9")
        == protocol
    )


def test_a_frame_is_studied_as_its_file_is_and_under_the_same_ledger(tmp_path):
    frame = sales()
    first = deliverycli.run(RIDGE, data=frame.head(250), jobs=1)
    report = deliverycli.run(RIDGE, final=True, data=pl.from_pandas(frame), jobs=1)
    assert (sum(dict(first.data.rows).values()), sum(dict(report.data.rows).values())) == (250, 300)
    assert '<base href="about:srcdoc">' in html.unescape(report._repr_html_())
    assert deliverycli.load(RIDGE | {"data": {"source": "frame"}}).predict(frame.head(2)).shape[0] == 2

    project = study(tmp_path / "file", path="sales.csv")
    frame.to_csv(project.root / "sales.csv", index=False)
    project.freeze()
    for name in ("data/train.parquet", "select/predictions.csv"):
        assert (project.folder / name).read_bytes() == (tmp_path / "runs/study" / name).read_bytes()
    with pytest.raises(SealError, match="exploratory=True"):
        deliverycli.run(RIDGE | {"candidates": [{"model": "ridge", "penalty": 9}]}, True, data=frame, jobs=1)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (
            lambda rows: deliverycli.init("sales.csv", "price"),
            "must be a pandas or Polars DataFrame, not str",
        ),
        (lambda rows: deliverycli.init(pl.from_pandas(rows).lazy(), "price"), "collect"),
        (lambda rows: deliverycli.init(rows, rows["price"]), "target must be a column's name"),
        (lambda rows: deliverycli.init(rows, "price", groups="shop"), "Did you mean 'group'"),
        (lambda rows: deliverycli.init(rows, "price", group=True), "group cannot be True"),
        (lambda rows: deliverycli.init(rows, "price", assume="no"), "Use assume='careful'"),
        (lambda rows: deliverycli.run(rows), "data=frame"),
        (lambda rows: deliverycli.run(RIDGE, rows), "data=frame"),
        (lambda rows: deliverycli.run(RIDGE | {"data": {"source": "frame"}}), "none was given"),
        (lambda rows: deliverycli.run(RIDGE | {"name": []}, data=rows), "the protocol: name"),
    ],
)
def test_wrong_arguments_get_a_clear_error(call, said):
    with pytest.raises((UsageError, ProtocolError), match=said):
        call(sales(50))


def test_a_frame_keeps_its_index_and_odd_types():

    frame = pd.DataFrame(
        {
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "mixed": [1, "a"],
            "level": pd.Categorical(["x", None]),
            "none": None,
            "known": pd.array([True, None]),
            7: [[1], [2]],
        },
        pd.date_range("2024-03-01", periods=2),
    )
    first = [pd.Timestamp("2024-03-01"), pd.Timestamp("2024-01-01"), "1", "x", None, True, "[1]"]
    assert table_of(frame).to_pylist()[0] == dict(zip(["date", *map(str, frame)], first, strict=True))
    assert table_sha256(table_of(frame).slice(1)) == table_sha256(
        table_of(frame[1:]).cast(table_of(frame).schema)
    )
