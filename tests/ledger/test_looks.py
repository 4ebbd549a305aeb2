"""Nothing but the sealed file holds a test value, and every look before the test is counted."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.harness import ROOT
from tests.ledger.test_honest_work import study_of, survey
from tests.ledger.world import claims, clone, freeze, move_to, new_study, orders, ridge, score


def sealed_file(study):
    return study.folder / "data" / "test.sealed.parquet"


def test_no_other_file_holds_a_test_value(tmp_path, home):
    study = new_study(tmp_path)
    study.ok("run")
    values = pd.read_parquet(sealed_file(study))[["distance", "weight", "minutes"]].to_numpy().ravel()
    spellings = [s for v in values for s in (v.tobytes(), np.float32(v).tobytes(), f"{v:.12f}"[:9].encode())]
    files = [path for place in (study.folder, home) for path in place.rglob("*") if path.is_file()]
    holders = [path for path in files if sum(spelling in path.read_bytes() for spelling in spellings) > 2]
    assert holders == [sealed_file(study)]


def test_only_one_module_opens_the_sealed_file():
    """The store names it, and an estimator is refused it."""
    files = (ROOT / "deliverycli").rglob("*.py")
    naming = {
        path.name for path in files if re.search(r"test\.sealed\.p|\bSEALED\b", path.read_text("utf-8"))
    }
    assert naming == {"steps.py", "user_code.py", "sealed_rows.py"}


@pytest.fixture(params=["fine", "coarse"])
def frozen(request, tmp_path):
    return freeze(
        new_study(tmp_path / "a") if request.param == "fine" else study_of(tmp_path / "a", survey())
    )


def test_predict_refuses_sealed_rows_however_they_come(frozen):
    source = pd.read_csv(frozen.root / "orders.csv")
    source.iloc[:, :-1].to_parquet(frozen.root / "inputs.parquet")
    before = frozen.snapshot()
    for path in (frozen.root / "orders.csv", sealed_file(frozen), frozen.root / "inputs.parquet"):
        refused = frozen.cli("predict", path)
        assert (refused.exit_code, refused.stdout) == (4, "")
        assert "validation predictions" in refused.stderr
    assert frozen.snapshot() == before
    assert score(frozen)["standing"] == "confirmatory"
    assert frozen.cli("predict", frozen.root / "orders.csv").exit_code == 0


def test_predict_takes_new_rows_and_validation_rows(frozen):
    is_survey = "rating" in frozen.values["columns"]
    (survey(4000, seed=1) if is_survey else orders(1, 4000)).to_csv(frozen.root / "new.csv", index=False)
    for path in (frozen.root / "new.csv", frozen.folder / "data" / "validation.parquet"):
        assert frozen.cli("predict", path).exit_code == 0


def test_predict_knows_a_single_fine_test_row(tmp_path):
    study = freeze(new_study(tmp_path))
    pd.concat([orders(1), pd.read_parquet(sealed_file(study))[:1]]).to_csv(tmp_path / "new.csv", index=False)
    assert "about 1 sealed test row" in study.cli("predict", tmp_path / "new.csv").stderr


def test_a_disclosed_prediction_makes_the_test_qualified_on_any_machine(tmp_path):
    study = freeze(new_study(tmp_path / "a"))
    study.ok("predict", study.root / "orders.csv", "--disclose", "Sales needed the figures")
    move_to(tmp_path / "another machine")
    result = study.ok("test")
    assert result["test"]["standing"] == "qualified"
    assert "Sales needed the figures" in result["claim"]
    assert claims(study)[0]["disclosure"] == "Sales needed the figures"


@pytest.mark.parametrize("command", ["select", "predict"])
def test_a_look_on_one_machine_is_known_in_a_fresh_clone_on_another(tmp_path, command):
    study = new_study(tmp_path / "a", ledger={"folder": str(tmp_path / "shared")})
    study.ok("ledger create")
    other = clone(freeze(study), tmp_path / "b")
    if command == "predict":
        study.ok("predict", study.root / "orders.csv", "--disclose", "Sales needed the figures")
    move_to(tmp_path / "another machine")
    if command == "select":
        refused = other.write(data={"path": "orders.csv", "seed": 7}).cli("run", "--final")
        assert (refused.exit_code, "an earlier select" in refused.stderr) == (4, True)
    else:
        assert score(other)["standing"] == "qualified"


def test_a_loaded_model_notes_a_look_at_sealed_rows(tmp_path):
    import deliverycli

    study = freeze(new_study(tmp_path))
    model = deliverycli.load(study.protocol, tmp_path / "runs")
    model.predict(orders(1))
    with pytest.warns(UserWarning, match="sealed test rows"):
        model.predict(orders())
    assert "an earlier predict" in study.cli("test").stderr


def test_a_fresh_clone_of_a_scored_study_predicts_its_source(scored, tmp_path):
    study = freeze(clone(scored, tmp_path / "clone"))
    assert study.cli("predict", study.root / "orders.csv").exit_code == 0


@pytest.mark.parametrize(
    "place", ["runs/orders/scored/x.csv", "runs/orders/test/predictions.csv", "runs/orders/looks/x.csv"]
)
def test_predictions_are_never_written_among_the_evidence(scored, home, place):
    for output in (scored.root / place, home / "ledger" / "000003.json"):
        assert scored.cli("predict", scored.root / "orders.csv", "--output", output).exit_code == 2


def test_the_claim_counts_every_candidate_and_frozen_model(tmp_path):
    study = new_study(tmp_path)
    for penalty in (1, 0.5, 0.1, 0.5):
        freeze(study.write(candidates=ridge(penalty)))
    shutil.rmtree(study.folder)
    assert (
        "compared 5 candidates and froze 4 models"
        in freeze(study.write(candidates=ridge(0.2))).ok("test")["claim"]
    )


def stressed(tmp_path, choose):
    study = freeze(new_study(tmp_path, stress={"other": {"path": "other.csv"}}))
    choose(pd.read_parquet(study.folder / "data" / "train.parquet")).to_csv(
        tmp_path / "other.csv", index=False
    )
    return study


def test_training_rows_are_left_out_of_a_stress_population_and_counted(tmp_path):
    found = stressed(tmp_path, lambda train: pd.concat([train[:30], orders(1, 50)])).ok("stress")["stress"][
        "other"
    ]
    assert (found["n"], [(left["rule"], left["rows"]) for left in found["left_out"]]) == (
        50,
        [("development", 30)],
    )


@pytest.mark.parametrize(
    "choose", [lambda train: train, lambda train: train.round(2)], ids=["exact", "rounded"]
)
def test_a_stress_population_of_training_rows_is_refused(tmp_path, choose):
    refused = stressed(tmp_path, choose).cli("stress")
    assert refused.exit_code == 2
    assert "are training or validation rows" in refused.stderr


def simulation(project, y, rows=1000, **sections):
    draw = {
        "x": {"uniform": [0, 1]},
        "hit": {"bernoulli": 0.05},
        "size": {"lognormal": [3, 1]},
        "y": {"formula": y},
    }
    data = {
        "source": "simulation",
        "sizes": dict.fromkeys(["train", "validation", "test"], rows),
        "draw": draw,
    }
    columns = {"x": {}, "y": {"role": "target"}}
    return project.write(columns=columns, data=data, candidates=ridge(0.01), **sections)


def test_a_large_fresh_population_of_mostly_zeros_is_scored_whole(project):
    sections = {"stress": {"fresh": {"size": 400_000, "seed": 9}}, "test": {"bootstrap": {"resamples": 100}}}
    assert (
        freeze(simulation(project, "hit * size", **sections)).ok("stress")["stress"]["fresh"]["n"] == 400_000
    )


def test_a_simulation_replays_where_the_last_bit_differs(project, tmp_path_factory, monkeypatch):
    from deliverycli.data import simulation as drawing

    first, drawn = score(simulation(project, "size + x", rows=200)), drawing._drawn
    monkeypatch.setattr(
        drawing,
        "_drawn",
        lambda draw, *rest: np.nextafter(drawn(draw, *rest), 0) if draw.lognormal else drawn(draw, *rest),
    )
    project.ok("verify", "--replay")
    elsewhere = clone(project, tmp_path_factory.mktemp("elsewhere") / "study")
    again = score(elsewhere)
    assert (again["replay"], again["model"]["mae"]) == (True, pytest.approx(first["model"]["mae"]))
    elsewhere.ok("verify")


def test_a_token_in_the_ledgers_address_is_stored_nowhere(scored):
    from deliverycli.store.study import Study

    scored.write(ledger={"git": "https://user:s3cret@host.invalid/ledger.git"})
    assert Study.open(scored.protocol).sections["ledger"] == {"git": "https://host.invalid/ledger.git"}
    assert "s3cret" not in scored.cli("status").stdout


def test_adding_or_removing_stress_outdates_the_report_for_every_command(scored):
    def states():
        by_status = {step["step"]: step["state"] for step in scored.ok("status")["steps"]}
        by_verify = {check["subject"]: check["state"] for check in scored.ok("verify")["checks"]}
        assert {name for name, state in by_status.items() if state != "done"} == {
            name for name, state in by_verify.items() if state != "ok"
        }
        return by_status

    scored.ok("report")
    orders(1, 80).to_csv(scored.root / "other.csv", index=False)
    scored.write(stress={"other": {"path": "other.csv"}})
    assert states()["report"] == "stale"
    assert scored.ok("report")["stress_pending"] == ["other"]
    scored.ok("run", "--final")
    scored.write(stress={})
    assert states()["report"] == "stale"
    assert scored.ok("report")["stress"] == {}
    assert set(states().values()) == {"done"}
