"""`export --onnx`, judged by what a caller gets from onnxruntime on rows that the command never saw."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import deliverycli
from tests.harness import Project, run_cli

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

OUTPUTS = ["prediction", "low", "high"]
COLUMNS = {
    "km": {},
    "stamp": {},
    "stops": {},
    "zone": {"type": "category"},
    "street": {"type": "category"},
    "at": {"type": "datetime"},
    "minutes": {"role": "target"},
}
SMALL = {
    "ridge": {"model": "ridge"},
    "forest": {"model": "forest", "trees": 8},
    "boosting": {"model": "boosting", "trees": 60},
    "kernel": {"model": "kernel", "rows": 200, "steps": 4},
    "network": {"model": "network", "width": 32, "members": 2, "epochs": 20},
}


def rides(count, seed, streets=40):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "km": random.uniform(1, 9, count).round(2),
            "stamp": 1_700_000_000.0 + random.integers(0, 4, count),
            "stops": random.integers(0, 3, count).astype(float),
            "zone": random.choice(["north", "port", "Zürich"], count),
            "street": [f"s{number}" for number in random.integers(0, streets, count)],
            "at": pd.Timestamp("2023-11-01") + pd.to_timedelta(random.integers(0, 2e7, count), "s"),
        }
    )
    is_port, street = rows["zone"] == "port", rows["street"].str[1:].astype(int)
    usual = (
        5 + 3 * rows["km"] + 4 * (rows["stamp"] % 4) + 6 * (rows["at"].dt.day_of_week > 4) + street * 7 % 11
    )
    rows["minutes"] = usual + random.gamma(2, np.where(is_port, 5, 1))
    for name in ("km", "zone", "at"):
        rows[name] = rows[name].mask(random.random(count) < 0.05)
    return rows


def later_rides():
    rows = rides(200, 1, streets=50).drop(columns="minutes")
    rows.loc[:9, ["stamp", "stops", "street"]] = None
    rows.loc[10:19, ["km", "stops"]] = 30.0, -0.0
    rows.loc[30:34, "km"] = 0.0
    rows.loc[35:38, ["zone", "street"]] = [["PORT", "S1"], ["zÜrich", "s2"], ["North", "S49"], ["ports", "S"]]
    rows.loc[20:29, "at"] = pd.Timestamp("1969-12-31 23:59:59")
    return rows


def frozen(project, candidate, rows=None, columns=COLUMNS, others=(), **sections):
    (rides(600, 0) if rows is None else rows).to_csv(project.root / "rows.csv", index=False)
    candidates = [*others, {"name": "ours"} | candidate]
    project.write(**{"columns": columns, "data": {"path": "rows.csv"}, "candidates": candidates} | sections)
    project.freeze()
    return project


def exported(project, *options):
    file = project.root / "model.onnx"
    result = project.ok("export", "--onnx", file, *options)
    onnx.checker.check_model(file, full_check=True)
    assert {opset.domain for opset in onnx.load(file).opset_import} == {"", "ai.onnx.ml"}
    return onnxruntime.InferenceSession(file), result


def as_the_guide_says(values):
    if values.dtype.kind == "M":
        return ((values - pd.Timestamp("1970-01-01")) / pd.Timedelta("1s")).to_numpy(float)
    return values.to_numpy(float) if values.dtype.kind in "fi" else values.fillna("").to_numpy(object)


def answers(session, rows):
    feed = {given.name: as_the_guide_says(rows[given.name]) for given in session.get_inputs()}
    return np.column_stack(session.run(None, feed))


def assert_predicts_the_same(project, rows, tolerance=1e-9, given=None, options=()):
    session, result = exported(project, *options)
    given = rows if given is None else given
    ours = deliverycli.load(project.folder).predict(rows)[result["outputs"]].to_numpy()
    np.testing.assert_allclose(answers(session, given), ours, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(answers(session, given[:1]), ours[:1], rtol=tolerance, atol=tolerance)
    assert answers(session, given[:0]).shape == (0, ours.shape[1])
    return result


@pytest.mark.parametrize(
    "candidate",
    [
        {"model": "median"},
        {"model": "median", "by": ["zone", "stops", "stamp"]},
        {"model": "formula", "formula": "3 * km + 10 / stops + (5 if zone == 'port' else hour(at))"},
        SMALL["ridge"] | {"transform": "log"},
        SMALL["ridge"] | {"offset": "km"},
        SMALL["boosting"] | {"offset": "km", "transform": "log", "scale": "stops"},
        SMALL["boosting"] | {"offset": "km", "loss": "gamma"},
        SMALL["forest"],
        SMALL["forest"] | {"bins": "exact"},
        SMALL["forest"] | {"min_leaf": 5000},
        SMALL["boosting"] | {"trees": 150, "monotone": {"km": "increasing"}},
        SMALL["boosting"] | {"start": "ridge", "transform": "log"},
        SMALL["kernel"],
        SMALL["network"],
    ],
    ids=lambda candidate: "-".join([candidate["model"], *list(candidate)[1:]]),
)
def test_each_kind_predicts_as_the_frozen_model_does(project, candidate):
    frozen(project, candidate)

    tolerance = {"network": 1e-5, "kernel": 1e-7}.get(candidate.get("start", candidate["model"]), 1e-9)
    result = assert_predicts_the_same(project, later_rides(), tolerance)

    assert result["model"] == "ours"
    assert [entry["name"] for entry in result["inputs"]] == list(COLUMNS)[:-1]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_blend_means_the_same_to_the_standards_own_evaluator(project):
    from onnx.reference import ReferenceEvaluator

    # Each sees only some of what matters, so that the blend wins.
    shares = [["km"], ["street", "at"], ["street", "stamp"], ["stamp", "zone"], ["at", "zone", "stamp"]]
    parts = [SMALL[name] | {"name": name, "features": own} for name, own in zip(SMALL, shares, strict=True)]
    frozen(project, {"model": "blend", "of": list(SMALL)}, others=parts)
    (session, result), rows = exported(project), later_rides()[:40]
    feed = {given.name: as_the_guide_says(rows[given.name]) for given in session.get_inputs()}

    found = ReferenceEvaluator(str(project.root / "model.onnx")).run(OUTPUTS, feed)

    assert result["model"] == "ours"
    ours = deliverycli.load(project.folder).predict(rows)[OUTPUTS]
    np.testing.assert_allclose(np.column_stack(found), ours, rtol=1e-5)


@pytest.mark.parametrize("objective", ["mean", {"quantile": [0.1, 0.5, 0.55]}], ids=["mean", "quantiles"])
def test_auto_with_an_exposure(project, objective):
    rows, later = (one.assign(days=1 + np.arange(len(one)) % 7) for one in (rides(300, 0), later_rides()))
    rows["minutes"] *= rows["days"] * (np.arange(300) % 5 > 0)
    columns = COLUMNS | {"days": {"role": "exposure"}}
    frozen(project, {"model": "auto", "effort": "quick"}, rows, columns, objective=objective)

    result = assert_predicts_the_same(project, later, 1e-4)

    assert result["outputs"][3:] == ([] if objective == "mean" else ["q0.1", "q0.5", "q0.55"])


@pytest.mark.parametrize("objective", ["mean", {"quantile": [0.2, 0.9]}], ids=["mean", "quantiles"])
@pytest.mark.parametrize("kind", ["ridge", "forest"])
def test_margins_on_the_log_and_in_a_scale(project, kind, objective):
    frozen(project, SMALL[kind] | {"transform": "log", "scale": "km"}, objective=objective)

    assert_predicts_the_same(project, later_rides())


def test_a_large_forest_is_written_and_checked_in_stages(project, monkeypatch):
    monkeypatch.setattr("deliverycli.exporting.predictors._NODES_AT_ONCE", 100)
    monkeypatch.setattr("deliverycli.exporting.file._STAGE_BYTES", 1000)

    assert_predicts_the_same(frozen(project, SMALL["forest"]), later_rides())


def test_a_raw_file_derives_what_needs_no_history_and_no_text(project):
    columns = {
        "km": {"role": "ignore", "missing": [-1], "range": [None, 25], "invalid": "missing"},
        "at": {"role": "ignore", "type": "datetime"},
        "zone": {"role": "ignore", "type": "category", "missing": ["north"]},
        "street": {"role": "ignore", "type": "category"},
        "miles": {"formula": "km / 1.6", "role": "ignore"},
        "size": {"formula": "log(miles) + (zone == 'port')"},
        "day": {"formula": "weekday(at)", "type": "category"},
        "is_odd": {"formula": "contains(street, '1')"},
        "minutes": {"role": "target"},
    }
    frozen(project, SMALL["boosting"], columns=columns)
    rows = later_rides().assign(km=lambda rows: rows["km"].mask(rows.index > 190, -1))
    given = rows.assign(is_odd=rows["street"].str.contains("1").astype(float).mask(rows["street"].isna()))

    result = assert_predicts_the_same(project, rows, given=given, options=["--raw"])

    duties = {entry["name"]: entry["caller"][:1] for entry in result["inputs"]}
    assert duties == {"km": [], "at": [], "zone": [], "is_odd": ["Compute it as contains(street, '1')."]}


def test_intervals_keep_their_factors_and_their_growth(project):
    rows = rides(4000, 0).dropna(subset="at").sort_values("at")
    rows["minutes"] += np.linspace(0, 1, len(rows)) ** 6 * np.random.default_rng(0).gamma(2, 20, len(rows))
    columns = COLUMNS | {"at": {"role": "time", "type": "datetime"}, "day": {"formula": "weekday(at)"}}
    frozen(project, SMALL["ridge"], rows, columns)
    later = later_rides().assign(at=lambda rows: rows["at"] + pd.Timedelta("150D"))

    intervals = deliverycli.load(project.folder).intervals
    assert intervals.factors
    assert intervals.growth.rate
    assert_predicts_the_same(project, later, given=later.assign(day=later["at"].dt.day_of_week))


def test_intervals_widen_for_unusual_rows(project):
    rows = rides(1000, 0)
    rows["minutes"] += ((rows["km"] - rows["km"].mean()) ** 2).fillna(0) * (np.arange(len(rows)) % 2)
    frozen(project, SMALL["ridge"], rows)
    later = later_rides()

    assert deliverycli.load(project.folder).intervals.distance.power > 0.1
    assert_predicts_the_same(project, later.assign(km=later["km"] * 100.0 ** (np.arange(len(later)) % 3)))


@pytest.mark.parametrize("kind", ["forest", "boosting"])
def test_numbers_that_single_precision_would_join_are_told_apart(project, kind):
    rows = pd.DataFrame({"x": 1_700_000_000 + np.arange(200) % 2, "y": 10 + np.arange(200) % 2 * 10})
    candidate = {"model": kind, "trees": 1} | ({"rate": 1, "trees": 20} if kind == "boosting" else {})
    columns = {"n": {"role": "id"}, "x": {}, "y": {"role": "target"}}
    audit = {"accept": dict.fromkeys(["target_leak", "derived_from_target"], "y is made from x")}
    frozen(project, candidate, rows.assign(n=range(200)), columns, audit=audit)

    assert answers(exported(project)[0], rows[:2])[:, 0] == pytest.approx([10, 20])


def test_a_target_that_was_never_negative_is_not_predicted_below_zero(project):
    frozen(project, SMALL["ridge"], rides(200, 0))

    assert not answers(exported(project)[0], later_rides().assign(km=-1000.0))[:, :2].any()


def test_the_caller_is_told_what_to_compute(project):
    rows = rides(300, 0).rename(columns={"stops": "low"})
    columns = {
        "km": {"role": "ignore", "type": "number", "missing": [-1]},
        "miles": {"formula": "km / 1.6"},
        "low": {"missing": [-999], "range": [0, None], "invalid": "missing"},
        "minutes": {"role": "target"},
    }
    frozen(project, SMALL["ridge"], rows, columns)
    given = rows.assign(miles=rows["km"] / 1.6, low_input=rows["low"])

    result = assert_predicts_the_same(project, rows, given=given)

    assert {entry["name"]: entry["caller"] for entry in result["inputs"]} == {
        "miles": ["Compute it as km / 1.6.", "km is missing where it is '-1'."],
        "low_input": [
            "Give it the column low, whose name an output has.",
            "Give a missing value for '-999' or a value below 0.",
        ],
    }
    notes = json.loads(onnx.load(project.root / "model.onnx").metadata_props[0].value)
    assert notes["inputs"] == result["inputs"]
    assert "Compute it as km / 1.6." in project.cli("export", "--onnx", project.root / "model.onnx").stdout


@pytest.mark.parametrize(
    ("candidate", "street", "reason"),
    [
        (SMALL["ridge"], "text", "reads the text in 'street'"),
        ({"model": "estimator", "class": "sklearn.linear_model.Ridge"}, "category", "is an estimator"),
        ({"model": "formula", "formula": "km + contains(street, '1')"}, "category", "uses contains()"),
    ],
)
def test_what_cannot_be_exported_is_named(project, candidate, street, reason):
    frozen(project, candidate, rides(200, 0), COLUMNS | {"street": {"type": street}})

    result = project.cli("export", "--onnx", project.root / "model.onnx")

    assert result.exit_code == 2
    assert reason in " ".join(result.stderr.split())
    assert not (project.root / "model.onnx").exists()


@pytest.fixture(scope="module")
def ridge(tmp_path_factory):
    return frozen(Project(tmp_path_factory.mktemp("ridge")), SMALL["ridge"], rides(200, 0))


@pytest.mark.parametrize("name", ["runs/study/freeze/new.onnx", "rows.csv", "study.yaml", "theirs.onnx", "."])
def test_only_an_earlier_export_is_overwritten(ridge, name):
    (ridge.root / "theirs.onnx").write_bytes(b"another model")
    before = {path: path.read_bytes() for path in ridge.root.rglob("*") if path.is_file()}

    assert ridge.cli("export", "--onnx", ridge.root / name).exit_code == 2
    assert {path: path.read_bytes() for path in ridge.root.rglob("*") if path.is_file()} == before


def test_the_same_model_gives_the_same_bytes_and_leaves_the_study_alone(ridge, tmp_path):
    before, file = ridge.snapshot(), tmp_path / "model.onnx"
    ridge.ok("export", "--onnx", file, "--jobs", 1)
    first = file.read_bytes()
    ridge.ok("export", "--onnx", file, "--jobs", 2)

    assert file.read_bytes() == first
    assert ridge.snapshot() == before


@pytest.mark.parametrize("output", OUTPUTS)
def test_nothing_is_written_if_only_a_new_missing_value_differs(ridge, tmp_path, monkeypatch, output):
    run = onnxruntime.InferenceSession.run

    def faulty(session, names, feed):
        results = run(session, names, feed)
        results[names.index(output)][np.isnan(feed["stops"])] += 0.1
        return results

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", faulty)

    result = ridge.cli("export", "--onnx", tmp_path / "model.onnx")

    assert result.exit_code == 2
    assert f"for one, {output} is" in " ".join(result.stderr.split())
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(ridge, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)

    result = ridge.cli("export", "--onnx", tmp_path / "model.onnx")

    assert result.exit_code == 2
    assert ".[onnx]" in result.stderr


@pytest.mark.parametrize("options", [[], ["--onnx", "model.onnx", "--blind", "rows"]])
def test_export_takes_one_of_its_options(ridge, options):
    result = ridge.cli("export", *options)

    assert result.exit_code == 2
    assert "either --blind DIR or --onnx FILE" in result.stderr


def test_a_refit_is_exported_from_its_folder_and_labelled(project):
    frozen(project, SMALL["ridge"], rides(200, 0)).ok("test")
    project.ok("refit")
    folder, file, rows = project.folder / "refit", project.root / "refit.onnx", later_rides()

    assert run_cli("export", folder, "--onnx", file, "--json").json["untested"]

    ours = deliverycli.load(folder).predict(rows)[OUTPUTS]
    np.testing.assert_allclose(answers(onnxruntime.InferenceSession(file), rows), ours, rtol=1e-9)
    assert not np.allclose(answers(exported(project)[0], rows), ours)


def test_a_copied_model_has_no_rows_to_be_checked_on(ridge, tmp_path):
    copy = shutil.copytree(ridge.folder / "freeze", tmp_path / "freeze")

    result = run_cli("export", copy, "--onnx", tmp_path / "model.onnx")

    assert result.exit_code == 3
    assert "intact study" in " ".join(result.stderr.split())


def test_a_stale_model_is_not_exported(project):
    frozen(project, SMALL["ridge"], rides(200, 0)).edit("model: ridge", "model: forest")

    assert project.cli("export", "--onnx", project.root / "model.onnx").exit_code == 3
