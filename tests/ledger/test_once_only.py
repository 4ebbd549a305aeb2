"""What happens after a test was scored."""

import json
import shutil

import pandas as pd
import pytest

from deliverycli.wording import figure
from tests.ledger.world import (
    COLUMNS,
    claims,
    clone,
    freeze,
    move_to,
    new_study,
    orders,
    refusal,
    ridge,
    score,
    without,
)

OWN_MODEL = """
import numpy as np

class Model:
    def fit(self, X, y):
        self.mean_ = float(np.mean(y))
        return self

    def predict(self, X):
        return self.mean_ + 2 * (np.asarray(X)[:, 0] - 5.5)
"""


def plan(**changes):
    return {"bootstrap": {"resamples": 100}} | changes


def test_the_first_test_is_confirmatory(first):
    assert (first["standing"], first["replay"], first["n"]) == ("confirmatory", False, 60)


def test_running_it_again_repeats_the_result_and_touches_nothing(scored, first):
    before = scored.snapshot()
    assert scored.ok("test")["test"] == first
    assert scored.snapshot() == before
    assert len(claims(scored)) == 1


def test_a_failed_gate_stays_failed_on_a_retry_and_on_a_replay(tmp_path):
    study = freeze(new_study(tmp_path / "a", test=plan(require=["mae < 0.1"])))
    assert [study.cli("test").exit_code for _ in range(2)] == [1, 1]
    assert freeze(clone(study, tmp_path / "b")).cli("test").exit_code == 1


def test_a_fresh_clone_replays(scored, first, tmp_path):
    again = score(clone(scored, tmp_path / "clone"))
    assert (again["standing"], again["replay"]) == ("confirmatory", True)
    assert (again["model"], again["improvement"]) == (first["model"], first["improvement"])
    assert len(claims(scored)) == 1


def test_edits_that_move_no_number_replay(scored, first):
    (scored.root / "orders.csv").unlink()
    orders().to_parquet(scored.root / "moved.parquet")
    scored.write(
        name="renamed",
        task={"unit": "one order"},
        columns=COLUMNS | {"distance": {"unit": "kilometres"}},
        data={"path": "moved.parquet"},
        explore={"slices": {"far": "distance > 5"}},
    )
    again = score(scored)
    assert (again["standing"], again["replay"], again["model"]) == ("confirmatory", True, first["model"])


@pytest.mark.parametrize(
    "change",
    [
        {"candidates": ridge(1)},
        {"candidates": [*ridge(0.01), {"name": "loser", "model": "ridge", "penalty": 100}]},
        {"selection": {"metric": "rmse"}},
        {"test": plan(baseline="ridge")},
        {"test": plan(slices={"far": "distance > 5"})},
        {"test": plan(require=["mae < 100"])},
        {"test": {"bootstrap": {"resamples": 100, "seed": 1}}},
        {"columns": without("weight")},
    ],
    ids=["candidate", "loser", "metric", "baseline", "slice", "require", "bootstrap", "feature"],
)
def test_another_procedure_is_refused_kindly(scored, first, change):
    message = refusal(scored.write(**change))
    for part in (figure(first["model"]["mae"]), claims(scored)[0]["date"], "--exploratory", "test_path"):
        assert part in message
    assert f"differs in `{next(iter(change))}`" in message
    assert len(claims(scored)) == 1


def test_changed_estimator_code_is_refused(tmp_path):
    candidates = [{"name": "own", "model": "estimator", "class": "sealed_model.Model"}]
    study = new_study(tmp_path / "a", candidates=candidates)
    (study.root / "sealed_model.py").write_text(OWN_MODEL)
    score(study)
    (study.root / "sealed_model.py").write_text(OWN_MODEL.replace("2 *", "2.01 *"))
    assert "its estimator's code" in refusal(study)
    (study.root / "sealed_model.py").write_text(f"# A comment.\n{OWN_MODEL}")
    assert score(study)["replay"]


def test_code_that_differs_only_on_test_rows_is_refused_before_they_are_opened(tmp_path, monkeypatch):
    candidates = [{"name": "own", "model": "estimator", "class": "clipping_model.Model"}]
    data = {"path": "orders.csv", "test_path": "far.csv"}
    study = new_study(tmp_path / "a", candidates=candidates, data=data)
    orders(1, 60).assign(order=range(1000, 1060), distance=lambda f: f.distance + 10).to_csv(
        study.root / "far.csv", index=False
    )
    (study.root / "clipping_model.py").write_text(OWN_MODEL)
    score(study)
    (study.root / "clipping_model.py").write_text(OWN_MODEL.replace("[:, 0]", "[:, 0].clip(0, 10)"))
    with monkeypatch.context() as patch:
        patch.setattr("deliverycli.steps.test.open_sealed", lambda *_: pytest.fail("a row was opened"))
        assert "spent" in refusal(study)
    assert score(study, "--exploratory")["standing"] == "exploratory"


@pytest.mark.parametrize(
    ("split", "rows"), [({"seed": 1}, 60), ({"sizes": {"train": 0.5, "validation": 0.2, "test": 0.3}}, 90)]
)
def test_another_split_of_the_same_rows_is_refused_with_a_count(scored, split, rows):
    assert f"about {rows} of these {rows} test rows" in refusal(
        scored.write(data={"path": "orders.csv"} | split)
    )


def test_an_exploratory_result_says_so_everywhere_beside_the_first(scored, first):
    scored.write(candidates=ridge(1))
    shown = freeze(scored).cli("run", "--final", "--exploratory")
    report = scored.folder / "report"
    outputs = [shown.stdout, *((report / f"report.{kind}").read_text("utf-8") for kind in ("html", "md"))]
    outputs += [json.loads((report / "report.json").read_bytes())["claim"], scored.cli("verify").stdout]
    for output in outputs:
        assert "exploratory" in output.lower()
        assert figure(first["model"]["mae"]) in output
    assert [claim["level"] for claim in claims(scored)] == ["confirmatory", "exploratory"]


def test_no_replay_is_cleaner_than_the_ledger(scored, tmp_path):
    score(scored.write(candidates=ridge(1)), "--exploratory")
    again = score(clone(scored, tmp_path / "clone"))
    assert (again["standing"], again["replay"]) == ("exploratory", True)
    assert score(scored.write(candidates=ridge(0.01)))["standing"] == "confirmatory"


def test_exploring_fresh_rows_spends_them(tmp_path):
    study = new_study(tmp_path / "a")
    assert score(study, "--exploratory")["standing"] == "exploratory"
    assert "are spent" in refusal(study.write(candidates=ridge(1)))


def with_new_test_rows(study, frame):
    frame.assign(order=range(1000, 1000 + len(frame))).to_csv(study.root / "new.csv", index=False)
    return study.write(candidates=ridge(1), data={"path": "orders.csv", "test_path": "new.csv"})


def standing_of(study):
    return json.loads((study.folder / "test" / "result.json").read_bytes())["standing"]


@pytest.mark.parametrize("name", ["orders", "renamed"])
def test_new_test_rows_are_confirmatory_and_earlier_results_are_counted(scored, name):
    study = with_new_test_rows(scored, orders(1, 80)).write(name=name)
    assert score(study)["standing"] == "confirmatory"
    assert standing_of(study)["earlier_count"] == 1
    assert "earlier" in study.ok("test")["claim"]


def test_a_few_old_rows_among_new_ones_are_stated_and_many_are_refused(scored):
    assert "about 12 of these 100" in refusal(with_new_test_rows(scored, mixed(scored, old=12)))
    assert score(with_new_test_rows(scored, mixed(scored, old=3)))["standing"] == "confirmatory"
    assert "about 3 test rows" in scored.ok("test")["claim"].lower()


def mixed(study, old):
    """100 test rows, of which `old` are taken out of the study's file."""
    orders()[12:].to_csv(study.root / "orders.csv", index=False)
    return pd.concat([orders()[:old], orders(1, 100 - old)])


def test_rows_from_a_later_date_are_confirmatory(tmp_path):
    frame = orders(rows=400).assign(day=pd.date_range("2024-01-01", periods=400))
    study = new_study(
        tmp_path / "a", frame[:300], columns=COLUMNS | {"day": {"role": "time", "type": "datetime"}}
    )
    score(study)
    frame.to_csv(study.root / "orders.csv", index=False)
    assert "are spent" in refusal(
        study.write(data={"path": "orders.csv", "test_from": str(frame.day[270].date())})
    )
    study.write(data={"path": "orders.csv", "test_from": str(frame.day[300].date())})
    assert score(study)["standing"] == "confirmatory"


@pytest.mark.parametrize("noise", [{"normal": [0, 1]}, {"integers": [0, 2]}], ids=["fine", "few values"])
def test_a_simulation_needs_a_new_seed(project, noise):
    def simulation(test_seed):
        draw = {"x": {"integers": [1, 5]}, "noise": noise, "y": {"formula": "x + noise"}}
        sizes = {"train": 200, "validation": 80, "test": 80}
        return {"source": "simulation", "sizes": sizes, "seeds": {"test": test_seed}, "draw": draw}

    score(
        project.write(columns={"x": {}, "y": {"role": "target"}}, data=simulation(3), candidates=ridge(0.01))
    )
    assert "are spent" in refusal(project.write(candidates=ridge(1)))
    assert score(project.write(data=simulation(4)))["standing"] == "confirmatory"


def test_other_rows_with_the_same_names_and_row_numbers_are_confirmatory(scored):
    orders(1).to_csv(scored.root / "orders.csv", index=False)
    assert score(scored)["standing"] == "confirmatory"
    assert standing_of(scored)["overlaps"] == []


def test_a_blank_disclosure_is_no_disclosure(tmp_path):
    assert "needs a reason" in refusal(new_study(tmp_path / "a"), "--disclose", " ", exit_code=2)


def test_a_copied_study_remembers_its_result_on_a_machine_that_does_not(scored, tmp_path):
    move_to(tmp_path / "another machine")
    assert "are spent" in refusal(scored.write(candidates=ridge(1)))
    assert score(scored.write(candidates=ridge(0.01), task={"unit": "one order"}))["replay"]
    shutil.rmtree(scored.folder)
    assert "are spent" in refusal(scored.write(candidates=ridge(1)))


def test_an_entry_holds_no_value_of_any_row(scored, home):
    stored = "".join(path.read_text("utf-8") for path in home.rglob("*.json"))
    values = orders()[["distance", "weight", "minutes"]].to_numpy().ravel()
    assert not [value for value in values if f"{value:.12f}"[:8] in stored]
    assert "north" not in stored
