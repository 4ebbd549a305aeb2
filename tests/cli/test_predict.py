import io
import shutil

import pandas as pd
import pytest

import deliverycli
from deliverycli.errors import ChainError, DataError
from tests.harness import Project

NEW = "Busy;parcels;distance;delivery;duration\n1;3;8.5;=1+1;secret\n0;;2.5;007;\n0;2;14.5;far;?\n"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("frozen")).example("delivery")
    (project.root / "new.csv").write_text(NEW)
    project.ok("run")
    return project


@pytest.fixture
def frozen(template, project):
    shutil.copytree(template.root, project.root, dirs_exist_ok=True)
    return project


def predictions(project, name="new.csv"):
    result = project.cli("predict", project.root / name)
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout), dtype={"delivery": str})


def test_rows_keep_their_order_and_ids_and_the_target_is_never_read(frozen):
    table = predictions(frozen)
    assert list(table) == ["delivery", "prediction", "low", "high", "out_of_range"]
    assert table["delivery"].tolist() == ["'=1+1", "007", "far"]
    assert table["prediction"][0] > 40 > 25 > table["prediction"][1]
    assert ((table["low"] < table["prediction"]) & (table["prediction"] < table["high"])).all()
    assert table["out_of_range"].isna().tolist() == [True, True, False]
    assert "distance" in table["out_of_range"][2]


def test_predictions_can_be_joined_to_their_source(project, monkeypatch):
    days = pd.date_range("2024-01-01", periods=60).strftime("%d.%m.%Y")
    rows = pd.DataFrame({"shop": ["007", "Hull"] * 60, "day": days.repeat(2), "w": 1.5, "x": range(120)})
    rows = rows.assign(y=rows.x * 37 % 11, low=["=a", "", "b"] * 40)
    rows.to_csv(project.root / "rows.csv", index=False)
    roles = {"day": {"role": "time"}, "w": {"role": "weight"}, "y": {"role": "target"}}
    columns = {"shop": {"type": "category"}, "x": {}} | roles
    project.write(
        columns=columns, data={"path": "rows.csv", "series": ["shop"]}, candidates=[{"model": "ridge"}]
    )
    project.ok("run", "--final")
    monkeypatch.setattr("deliverycli.files.text.BLOCK", 500)
    monkeypatch.setattr("deliverycli.steps.predict._BATCH_CELLS", 100)
    given, file = project.root / "rows.csv", project.root / "p.parquet"

    project.ok("predict", given, "--keep", "Y", "--keep", "low", "--output", file)

    found = pd.read_parquet(file).fillna("")
    assert list(found)[:5] == ["prediction", "low", "high", "out_of_range", "row"]
    assert found["row"].tolist() == list(range(1, 121))
    assert found.iloc[:, 5:].to_dict("list") == (
        rows.drop(columns="x").rename(columns={"low": "low (source)"}).to_dict("list")
    )
    for step in ("select", "test"):
        own = pd.read_csv(project.folder / step / "predictions.csv", dtype={"shop": str})
        source = rows.iloc[own["row"] - 1]
        assert (
            own[["observed", "shop", "w"]].to_numpy().tolist()
            == source[["y", "shop", "w"]].to_numpy().tolist()
        )
        assert own["day"].tolist() == pd.to_datetime(source["day"], dayfirst=True).astype(str).tolist()
    refused = project.cli("predict", given, "--keep", "absent")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "absent" in refused.stderr


def test_only_the_frozen_model_is_needed(frozen):
    expected = predictions(frozen)
    for step in ("data", "audit", "select"):
        shutil.rmtree(frozen.folder / step)
    assert predictions(frozen).equals(expected)


@pytest.mark.parametrize(("name", "read"), [("out/p.csv", pd.read_csv), ("p.parquet", pd.read_parquet)])
def test_files_and_json_hold_the_same_predictions(frozen, name, read):
    assert frozen.ok("predict", frozen.root / "new.csv", "--output", frozen.root / name)["out_of_range"] == 1
    as_json = [row["prediction"] for row in frozen.ok("predict", frozen.root / "new.csv")["predictions"]]
    assert read(frozen.root / name)["prediction"].tolist() == pytest.approx(as_json)
    assert as_json == pytest.approx(predictions(frozen)["prediction"].tolist(), rel=1e-12)


def test_a_bad_row_leaves_the_old_output_as_it_was(frozen):
    (frozen.root / "bad.csv").write_text("distance,parcels,busy\n2,1,0\nfar,1,0\n")
    (frozen.root / "p.csv").write_text("old")
    result = frozen.cli("predict", frozen.root / "bad.csv", "--output", frozen.root / "p.csv")
    assert result.exit_code == 2
    assert "line 3" in result.stderr
    assert (frozen.root / "p.csv").read_text() == "old"


@pytest.mark.parametrize("victim", ["new.csv", "study.yaml", "runs/delivery/freeze/model.npz"])
def test_the_output_cannot_replace_an_input(frozen, victim):
    before = (frozen.root / victim).read_bytes()
    assert frozen.cli("predict", frozen.root / "new.csv", "--output", frozen.root / victim).exit_code == 2
    assert (frozen.root / victim).read_bytes() == before


def test_batches_with_other_levels_and_gaps_give_the_same(project, monkeypatch):
    zones = ["a"] * 300 + [""] * 300 + ["b", "c"] * 150
    rows = "".join(
        f"{n:04},{zone},{n % 9},{n % 9 + 5 * (zone == 'b') + n % 4}\n" for n, zone in enumerate(zones)
    )
    (project.root / "rows.csv").write_text("delivery,zone,x,y\n" + rows)
    columns = {"delivery": {"role": "id"}, "zone": {"type": "category"}, "x": {}, "y": {"role": "target"}}
    project.write(columns=columns, data={"path": "rows.csv"}, candidates=[{"model": "ridge"}]).ok(
        "run", "--final"
    )
    whole = predictions(project, "rows.csv")
    monkeypatch.setattr("deliverycli.files.text.BLOCK", 500)
    monkeypatch.setattr("deliverycli.steps.predict._BATCH_CELLS", 1000)
    assert len(whole) == 900
    assert predictions(project, "rows.csv").equals(whole)


def test_a_file_without_rows_gives_a_header(frozen):
    (frozen.root / "none.csv").write_text("distance,parcels,busy\n")
    assert predictions(frozen, "none.csv").shape == (0, 5)


def test_a_model_that_the_protocol_no_longer_describes_is_refused(frozen):
    assert frozen.edit("max_depth: 6", "max_depth: 7").cli("predict", frozen.root / "new.csv").exit_code == 3


def test_python_gives_the_same_from_a_protocol_or_a_copied_folder(frozen, tmp_path_factory):
    frame = pd.DataFrame(
        {"distance": [8.5, 2.5], "parcels": [3, None], "busy": [True, False]}, index=["a", "b"]
    )
    copy = shutil.copytree(frozen.folder / "freeze", tmp_path_factory.mktemp("service") / "model")
    for model in (
        deliverycli.load(frozen.protocol, frozen.root / "runs"),
        deliverycli.load(frozen.folder),
        deliverycli.load(copy),
    ):
        found = model.predict(frame)
        assert found.index.tolist() == ["a", "b"]
        assert found["prediction"].tolist() == pytest.approx(
            predictions(frozen)["prediction"][:2].tolist(), rel=1e-12
        )
    with pytest.raises(DataError, match="parcels"):
        model.predict(frame.drop(columns="parcels"))
    (copy / "model.npz").write_bytes(b"")
    with pytest.raises(ChainError, match=r"model\.npz has changed"):
        deliverycli.load(copy)


def test_a_path_in_place_of_rows_is_a_failure_with_a_hint(project):
    project.example("practice").freeze()
    with pytest.raises(deliverycli.errors.DataError, match="Read a file with pandas first"):
        deliverycli.load(project.folder).predict("new.csv")


@pytest.mark.parametrize("nothing", [[], (), {}, pd.DataFrame()])
def test_no_rows_get_no_predictions(template, nothing):
    model = deliverycli.load(template.folder)
    one = model.predict({"distance": 4.2, "parcels": 2, "busy": True}, explain=True)

    none = model.predict(nothing, explain=True)

    assert (len(none), list(none)) == (0, list(one))
