"""The shipped studies, whose every figure is known from elsewhere or by hand."""

import io

import pandas as pd
import pytest

from deliverycli.store.splits import load_split
from deliverycli.store.study import Study


def close(*values):
    return pytest.approx(values, abs=1e-8)


def errors(metrics):
    return metrics["mae"], metrics["signed_mean_error"]


def test_the_delivery_study_step_by_step(project):
    project.example("delivery")
    for step in ("simulate", "audit", "select", "freeze", "test", "stress"):
        assert project.ok(step)["up_to_date"] is False
    report = project.ok("report")

    train = load_split(Study.open(project.protocol, project.root / "runs"), "train").frame
    assert tuple(train.loc[0, ["distance", "parcels", "busy", "duration"]]) == close(
        5.55261315, 2, 0, 24.73407808
    )
    assert (train["parcels"].isna().sum(), train["parcels"].median()) == (8, 3)
    extremes = train["duration"].median(), train["duration"].max(), train["distance"].max()
    assert extremes == close(28.122086714, 50.743147774, 9.978769840)

    assert report["rows"] == {"train": 180, "validation": 60, "test": 80}
    scores = tuple(candidate["score"] for candidate in report["selection"]["candidates"])
    assert scores == close(6.069288509, 2.808867911, 3.805796704, 2.484905889, 1.941359242)
    assert report["selection"]["selected"] == "forest-6"

    test = report["test"]
    assert (test["standing"], test["replay"], test["n"]) == ("confirmatory", False, 80)
    assert (*errors(test["model"]), test["model"]["rmse"]) == close(2.162024150, -0.380649316, 2.780025230)
    assert (test["baseline"]["mae"],) == close(7.787386450)
    improvement = tuple(test["improvement"][key] for key in ("estimate", "low", "high"))
    assert improvement == close(5.625362300, 4.445528876, 6.703781826)
    assert {name: (part["n"], *errors(part)) for name, part in test["slices"].items()} == {
        "busy": close(29, 2.641875406, -1.825724209),
        "not-busy": close(51, 1.889167554, 0.441059937),
        "parcels-missing": close(3, 4.976137646, -4.976137646),
        "busy-long": close(15, 3.592508536, -3.592508536),
    }
    assert [name for name, part in test["slices"].items() if part["exploratory"]] == ["busy-long"]
    first = pd.read_csv(project.folder / "test" / "predictions.csv").iloc[0]
    assert (first["observed"], first["prediction"]) == close(48.334960347, 41.615822078)

    stress = report["stress"]["long-trips"]
    assert errors(stress["model"]) == close(9.322154394, -9.322154394)
    assert (stress["n"], stress["out_of_range"]) == (80, 80)

    (project.root / "far.csv").write_text("distance,parcels,busy\n12,3,1\n16,3,1\n")
    far = pd.read_csv(io.StringIO(project.cli("predict", project.root / "far.csv").stdout))["prediction"]
    assert far[0] == far[1] <= train["duration"].max()


def test_the_practice_study(project):
    report = project.example("practice").ok("run", "--final")
    assert tuple(candidate["score"] for candidate in report["selection"]["candidates"]) == close(
        3, 1.5, 0.375
    )
    assert (*errors(report["test"]["model"]), report["test"]["baseline"]["mae"]) == close(1.5, -1.5, 3)
    assert pd.read_csv(project.folder / "test" / "predictions.csv")["prediction"].tolist() == [16.5, 19.5]
    assert report["test"]["out_of_range"] == 1
    assert "too few" in report["claim"]


def test_the_houses(project, shared_data):
    project.example("houses").edit("path: kc_house_data.csv", f"path: {shared_data / 'kc_house_data.csv'}")
    report = project.edit("trees: 200", "trees: 40").ok("run", "--final")
    assert sum(report["rows"].values()) == 21_613
    assert 0.86 < report["test"]["model"]["r2"] < 0.93
    assert 0.88 <= report["test"]["coverage"] <= 0.93
