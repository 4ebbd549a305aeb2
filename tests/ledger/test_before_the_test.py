"""What keeps test rows unseen until their claim."""

import re

import pandas as pd
import pytest

from deliverycli.steps import test as test_step
from tests.ledger.world import claims, freeze, new_study, orders, refusal, score, without


def test_an_edit_that_puts_used_rows_into_the_test_stops_and_says_how_to_go_back(tmp_path):
    study = freeze(new_study(tmp_path, data={"path": "orders.csv", "seed": 7}))
    before = study.snapshot()
    stopped = study.write(data={"path": "orders.csv", "seed": 8}).cli("run")
    assert stopped.exit_code == 4
    assert "data.seed was 7 and is now 8" in stopped.stderr
    assert study.snapshot() == before
    assert score(study.write(data={"path": "orders.csv", "seed": 7}))["standing"] == "confirmatory"


def test_going_on_with_such_a_split_needs_a_disclosure(tmp_path):
    study = freeze(new_study(tmp_path)).write(data={"path": "orders.csv", "seed": 8})
    study.ok("run", "--disclose", "The first seed was a typo")
    study.write(columns=without("stops")).ok("run")
    assert "an earlier select" in refusal(study)
    assert score(study, "--disclose", "The first seed was a typo")["standing"] == "qualified"


def test_a_few_rows_moved_by_cleaning_need_no_disclosure(tmp_path):
    study = freeze(new_study(tmp_path, orders(rows=1000)))
    study.write(data={"path": "orders.csv", "where": "weight < 7"})
    assert score(study)["standing"] == "confirmatory"


def ready_made(root, validation, test):
    study = new_study(root, data={"path": "orders.csv", "validation_path": "v.csv", "test_path": "t.csv"})
    for start, name, frame in ((1000, "v.csv", validation), (2000, "t.csv", test)):
        frame.assign(order=range(start, start + len(frame))).to_csv(root / name, index=False)
    return study


@pytest.mark.parametrize(
    ("leaked", "said"),
    [
        (orders(2, 80)[:1], "is 1 test row"),
        (orders(2, 80), "are 80 test rows"),
        (orders(2, 80).round(3), "test rows"),
    ],
)
def test_validation_rows_that_are_test_rows_are_refused(tmp_path, leaked, said):
    result = ready_made(tmp_path, pd.concat([orders(1, 80), leaked]), orders(2, 80)).cli("split")
    assert result.exit_code == 2
    assert said in result.stderr


def test_ready_made_test_rows_that_were_trained_on_are_in_doubt(tmp_path):
    study = ready_made(tmp_path, orders(1, 80), pd.concat([orders()[:30].round(4), orders(2, 50)]))
    found = re.search(r"About (\d+) test rows were used by an earlier select", refusal(study))
    assert int(found[1]) == pytest.approx(30, abs=10)


def test_natural_duplicates_between_splits_are_let_through(tmp_path):
    train, validation, test = (orders(seed, 600).drop(columns="fee").round(0) for seed in range(3))
    assert len(validation.drop(columns="order").merge(test.drop(columns="order"))) > 20
    study = ready_made(tmp_path, validation, test)
    train.to_csv(tmp_path / "orders.csv", index=False)
    assert score(study)["standing"] == "confirmatory"


@pytest.mark.parametrize(
    ("frame", "exit_code"), [(orders(), 2), (orders().drop(columns="fee").round(4), 2), (orders(1), 0)]
)
def test_stress_rows_that_are_test_rows_are_refused(tmp_path, frame, exit_code):
    study = new_study(tmp_path, stress={"other": {"path": "stress.csv"}})
    frame.to_csv(tmp_path / "stress.csv", index=False)
    assert freeze(study).cli("stress").exit_code == exit_code


def test_a_stress_population_cannot_pass_for_fresh_test_rows(tmp_path):
    study = new_study(tmp_path, stress={"other": {"path": "other.csv"}})
    orders(1, 80).assign(order=range(1000, 1080)).to_csv(tmp_path / "other.csv", index=False)
    freeze(study).ok("stress")
    assert "an earlier stress" in refusal(
        study.write(stress={}, data={"path": "orders.csv", "test_path": "other.csv"})
    )


def test_the_claim_is_in_the_ledger_before_a_row_is_opened(tmp_path, monkeypatch, home):
    study, open_sealed, seen = freeze(new_study(tmp_path)), test_step.open_sealed, []

    def watched(*arguments):
        seen.append(sorted(path.name for path in (home / "ledger").iterdir()))
        return open_sealed(*arguments)

    monkeypatch.setattr(test_step, "open_sealed", watched)
    study.ok("test")
    assert seen == [["000000.json", "000001.json"]]


def test_a_failed_rehearsal_spends_nothing(tmp_path, monkeypatch):
    study = freeze(new_study(tmp_path))
    with monkeypatch.context() as patch:
        patch.delenv("DELIVERYCLI_DEBUG")
        patch.setattr("deliverycli.models.scoring.evaluate", lambda *_: 1 / 0)
        assert study.cli("test").exit_code == 70
    assert claims(study) == []


@pytest.mark.parametrize("variable", ["CI", "TF_BUILD", "JENKINS_URL"])
def test_a_local_ledger_that_dies_with_the_job_is_refused(tmp_path, monkeypatch, variable):
    study = new_study(tmp_path / "study")
    monkeypatch.setenv(variable, "True")
    with monkeypatch.context() as patch:
        patch.delenv("DELIVERYCLI_HOME")
        patch.setattr("platformdirs.user_state_path", lambda name: tmp_path / name)
        assert "dies with the job" in refusal(study, exit_code=2)
    assert score(study)["standing"] == "confirmatory"
