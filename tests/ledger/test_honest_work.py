"""What people do in the course of honest work moves no row, and hides no reuse."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.harness import Project, run_cli
from tests.ledger.world import COLUMNS, freeze, new_study, orders, refusal, ridge, score


def survey(rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    answers = pd.DataFrame(rng.integers(1, 5, (4000, 3)), columns=["speed", "price", "staff"])
    return answers.assign(rating=(answers.mean(axis=1) + rng.normal(0, 0.6, 4000)).round().clip(1, 5))[:rows]


def counts(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"second": 1_700_000_000 + np.arange(3000), "door": rng.integers(0, 2, 3000)})
    return frame.assign(rating=rng.poisson(2, 3000))[:rows]


def study_of(root, frame, data=None, **roles):
    columns = {name: {"role": roles.get(name, "feature")} for name in frame} | {"rating": {"role": "target"}}
    return new_study(root, frame, name=root.name, columns=columns, data={"path": "orders.csv"} | (data or {}))


def drafted(root, frame, target):
    frame.to_csv(root / "rows.csv", index=False)
    assert (
        run_cli("init", root / "rows.csv", "--target", target, "--output", root / "study.yaml").exit_code == 0
    )
    return Project(root).write(candidates=ridge(0.01), test={}, selection={})


def sealed(study, *columns):
    frame = pd.read_parquet(study.folder / "data" / "test.sealed.parquet")
    return sorted(map(tuple, frame[list(columns)].to_numpy().tolist()))


def test_coarse_rows_are_known_after_more_are_appended(tmp_path):
    score(study_of(tmp_path / "a", survey()))
    assert "are spent" in refusal(study_of(tmp_path / "b", survey(1300)))
    assert score(study_of(tmp_path / "c", survey(seed=1)))["standing"] == "confirmatory"


def test_coarse_rows_with_ids_are_known_when_shuffled_without_a_column(tmp_path):
    score(study_of(tmp_path / "a", survey().assign(n=range(1200)), n="id"))
    later = survey(1300).assign(n=range(1300)).drop(columns="price").sample(frac=1, random_state=0)
    assert "are spent" in refusal(study_of(tmp_path / "b", later, n="id"))
    assert (
        score(study_of(tmp_path / "c", survey(seed=1).assign(n=range(1200)), n="id"))["standing"]
        == "confirmatory"
    )


def test_counts_by_the_second_are_known_and_later_ones_are_new(tmp_path):
    score(study_of(tmp_path / "a", counts(2000), second="time"))
    assert "are spent" in refusal(study_of(tmp_path / "b", counts(2200), second="time"))
    later = study_of(tmp_path / "a", counts(2200), {"test_from": 1_700_002_000}, second="time")
    assert score(later)["standing"] == "confirmatory"


def test_a_series_is_known_through_lags_and_new_names(tmp_path):
    rng = np.random.default_rng(0)
    days = pd.DataFrame({"day": range(500), "heat": rng.normal(size=500), "rain": rng.random(500)})
    days["rating"] = rng.normal(100, 20, 500).round()
    score(study_of(tmp_path / "a", days, day="time"))
    later = pd.DataFrame(
        {"t": days.day + 1, "x": days.heat, "lag": days.rating.shift(), "rating": days.rating}
    )[1:]
    assert "are spent" in refusal(study_of(tmp_path / "b", later, t="time"))


def test_coarse_rows_are_spread_as_if_they_had_ids(tmp_path):
    study = study_of(tmp_path / "a", survey())
    assert study.ok("split")["data"]["splits"]["test"]["units"] == 240
    train = pd.read_parquet(study.folder / "data" / "train.parquet").drop(columns="(unit)")
    known = set(map(tuple, train.to_numpy().tolist()))
    assert np.mean([row in known for row in sealed(study, *train)]) > 0.85


def test_a_role_moves_no_row_although_it_makes_copies(tmp_path):
    first = orders()
    relisted = first[:80].assign(order=range(300, 380), stops=9)
    study = freeze(new_study(tmp_path, pd.concat([first, relisted])))
    before = sealed(study, "order")
    study.write(columns=COLUMNS | {"stops": {"role": "after"}}).ok("split")
    assert sealed(study, "order") == before


@pytest.mark.parametrize("has_id", [False, True])
def test_no_edit_moves_a_row_of_a_draft(tmp_path, has_id):
    frame = pd.concat([orders(), orders()[:40].assign(order=range(300, 340))])
    frame = frame if has_id else frame.drop(columns="order")
    study = freeze(drafted(tmp_path, frame, "minutes"))
    before = sealed(study, "minutes")

    frame.assign(added=np.random.default_rng(0).random(340)).iloc[:, ::-1].to_csv(
        tmp_path / "rows.csv", index=False
    )
    columns = {name: column for name, column in study.values["columns"].items() if name != "weight"}
    columns |= {"added": {}, "stops": {"type": "category"}, "far": {"formula": "distance > 5"}}
    study.write(columns=columns).ok("run")
    assert sealed(study, "minutes") == before
    assert study.ok("test")["test"]["standing"] == "confirmatory"


def test_without_a_key_an_added_column_stops_and_the_hint_restores_the_split(tmp_path):
    frame = orders().drop(columns=["order", "zone"]).rename(columns={"minutes": "rating"})
    study = freeze(study_of(tmp_path / "a", frame))
    before = sealed(study, "rating")
    frame.assign(added=range(300)).to_csv(study.root / "orders.csv", index=False)
    stopped = study.cli("run")
    assert stopped.exit_code == 4

    key = yaml.safe_load(re.search(r"key: \[.*?\]", stopped.stderr)[0])
    assert (
        study.write(data={"path": "orders.csv"} | key).ok("run", "--final")["test"]["standing"]
        == "confirmatory"
    )
    assert sealed(study, "rating") == before


@pytest.mark.parametrize("usual", [7, None])
def test_a_constant_column_that_one_new_row_varies_moves_few_rows(tmp_path, usual):
    frame = orders(rows=1001).drop(columns=["order", "zone"]).rename(columns={"minutes": "rating"})
    frame["site"] = [usual] * 1000 + [8]
    studies = [
        study_of(tmp_path / name, frame[:rows], site="ignore") for name, rows in (("a", 1000), ("b", 1001))
    ]
    for study in studies:
        study.ok("split")
    assert len(set(sealed(studies[0], "rating")) - set(sealed(studies[1], "rating"))) <= 1
