"""A blind export."""

import shutil

import numpy as np
import pandas as pd
from pyrage import x25519

from tests.harness import Project
from tests.ledger.world import COLUMNS, move_to, new_study, orders, score, without


def exported(study):
    study.ok("export", "--blind", study.root / "out")
    return [
        pd.read_csv(study.root / "out" / f"{name}.csv") for name in ("train", "validation", "test_inputs")
    ]


def test_the_test_rows_come_with_nothing_that_gives_their_target_away(tmp_path):
    source = orders().sort_values("minutes").assign(hours=lambda frame: frame.minutes / 60)
    columns = without("minutes") | {
        "hours": {"role": "ignore"},
        "fee": {"role": "after"},
        "seconds": {"role": "target", "formula": "hours * 3600"},
        "dear": {"role": "ignore", "formula": "fee > 5"},
        "slow": {"role": "ignore", "formula": "seconds > 2000"},
    }

    train, validation, test = exported(new_study(tmp_path, source, columns=columns))

    inputs = ["order", "distance", "weight", "stops", "zone"]
    assert list(test) == inputs and list(train) == list(validation) == [*inputs, "seconds"]
    assert sorted([*train.order, *validation.order, *test.order]) == list(range(300))
    truth = source.set_index("order").loc[test.order]
    assert np.allclose(test.distance, truth.distance)
    assert abs(np.corrcoef(np.arange(len(test)), truth.minutes)[0, 1]) < 0.4


def test_the_claim_tells_of_it_on_any_machine_and_stays_confirmatory(tmp_path):
    source = orders().assign(order=lambda frame: "=" + frame.order.astype(str))
    study = new_study(tmp_path / "here", source, test={"compare": [{"name": "v", "predictions": "v.csv"}]})
    test = exported(study)[2]
    assert test.order.str.startswith("'=").all()
    test.assign(prediction=30.0).to_csv(study.root / "v.csv", index=False)
    shutil.copytree(study.root, tmp_path / "there")
    move_to(tmp_path / "another machine")
    there = Project(tmp_path / "there")

    assert score(there)["standing"] == "confirmatory"
    assert "A blind export on" in there.ok("test")["claim"]
    there.ok("verify")


def test_a_claim_on_other_rows_does_not_tell_of_it(tmp_path):
    exported(new_study(tmp_path / "one"))

    assert "exported" not in score(new_study(tmp_path / "other", orders(seed=3)))["ledger"]


def test_exported_targets_cannot_become_test_rows(tmp_path):
    exported(study := new_study(tmp_path))

    result = study.write(data={"path": "orders.csv", "seed": 4}).cli("split")

    assert result.exit_code == 4 and "export" in result.stderr


def test_it_is_refused_where_it_would_not_be_blind_and_never_overwrites(tmp_path):
    def refusal(study, code=2):
        result = study.cli("export", "--blind", tmp_path / "out")
        assert result.exit_code == code and not (tmp_path / "out" / "test_inputs.csv").exists()
        return " ".join(result.stderr.split())

    dated = orders().assign(day=pd.date_range("2020-01-01", periods=300))
    lagged = COLUMNS | {"day": {"role": "time"}, "before": {"formula": 'lag(minutes, "1d")'}}
    data = {"path": "orders.csv", "horizon": "1d"}
    assert "carry test targets" in refusal(new_study(tmp_path / "lags", dated, columns=lagged, data=data))

    leaky = orders().assign(fee=lambda frame: 2 * frame.minutes)
    assert "audit" in refusal(new_study(tmp_path / "leak", leaky, columns=COLUMNS | {"fee": {}}), code=1)

    plain, key = new_study(tmp_path / "plain"), str(x25519.Identity.generate().to_public())
    plain.ok("seal", "--to", key, "--output", tmp_path / "handed")
    assert "custodian" in refusal(Project(tmp_path / "handed"))

    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "train.csv").write_text("mine")
    assert "never overwrites" in refusal(plain)
