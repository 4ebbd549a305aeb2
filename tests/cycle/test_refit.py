"""`refit`: the tested procedure on every row, labelled as untested."""

import shutil

import numpy as np
import pandas as pd
import pytest

import deliverycli
from tests.cycle.shop import COLUMNS, RIVALS, Shop, month
from tests.harness import run_cli

MEDIANS = [{"name": "by aisle", "model": "median", "by": ["aisle"]}]


def state_of(shop, step):
    return next((each for each in shop.ok("status")["steps"] if each["step"] == step), None)


def test_it_learns_from_every_row(tmp_path):
    shop = Shop.opened(tmp_path, candidates=MEDIANS)
    shop.ok("run", "--final")

    done = shop.ok("refit")

    rows = pd.read_csv(shop.file)
    predicted = deliverycli.load(shop.folder / "refit").predict(rows)["prediction"]
    assert predicted.tolist() == pytest.approx(rows.groupby("aisle")["sales"].transform("median").tolist())
    assert (done["fitted_rows"], done["untested"], shop.ok("refit")["up_to_date"]) == (968, True, True)


def test_a_copy_predicts_with_its_label_and_intervals_that_hold(shop, tmp_path):
    before = shop.snapshot()
    shop.ok("refit")
    copy, new = shutil.copytree(shop.folder / "refit", tmp_path / "model"), month(4, each_day=60)

    result = run_cli("predict", copy, shop.save(new), "--output", tmp_path / "data" / "out.csv", "--explain")

    outputs = pd.read_csv(tmp_path / "data" / "out.csv")
    assert "the refit of line (untested itself)" in " ".join(result.stdout.split())
    assert 0.86 < new["sales"].between(outputs["low"], outputs["high"]).mean() < 0.95
    assert before.items() <= shop.snapshot().items()
    frozen = shop.ok("predict", shop.save(new[:5]))
    assert "untested" not in frozen
    assert not np.allclose([row["prediction"] for row in frozen["predictions"]], outputs["prediction"][:5])


def test_status_and_verify_follow_it(shop):
    assert state_of(shop, "refit") is None
    shop.ok("refit")
    assert state_of(shop, "refit")["standing"] == "untested itself"

    shop.append(month(4))
    assert shop.ok("run", "--final")["next"].startswith("deliverycli refit")
    assert state_of(shop, "refit")["state"] == "stale"
    shop.ok("verify")
    for folder in (shop.folder, *(shop.folder / "scored").iterdir()):
        content = (file := folder / "refit" / "model.npz").read_bytes()
        file.write_bytes(content + b" ")
        assert shop.cli("verify").exit_code == 3
        file.write_bytes(content)


def test_it_waits_for_a_test_that_passed(tmp_path):
    shop = Shop.opened(tmp_path, test={"require": ["mae < 0.1"]})
    shop.ok("run")
    assert shop.cli("refit").exit_code == 3
    shop.cli("test")
    assert shop.cli("refit").exit_code == 1
    assert not (shop.folder / "refit").exists()


@pytest.mark.parametrize("dropped", [None, "aisle"])
def test_last_months_models_do_not_predict_sealed_rows(shop, dropped):
    shop.ok("refit")
    shop.append(month(4))
    shop.write(columns={name: column for name, column in COLUMNS.items() if name != dropped}).ok("split")
    for model in (shop.folder / "refit", shop.folder, *shop.folder.glob("scored/*/freeze")):
        assert run_cli("predict", model, shop.save(month(4))).exit_code == 4
        assert run_cli("predict", model, shop.save(month(5))).exit_code == 0


def test_an_older_model_needs_no_column_that_the_study_has_gained(shop):
    pd.concat(map(month, range(5))).assign(staff=3).to_csv(shop.file, index=False)
    shop.write(columns=COLUMNS | {"staff": {}}).ok("split")
    assert run_cli("predict", shop.folder, shop.file).exit_code == 4
    assert run_cli("predict", shop.folder, shop.save(month(5))).exit_code == 0


def test_it_is_no_rival_on_rows_that_it_has_met(shop):
    shop.ok("refit")
    first = shop.ok("report")["test"]["model"]["mae"]
    shop.write(candidates=MEDIANS, test=RIVALS)
    report = shop.ok("run", "--final", "--exploratory")
    assert report["test"]["compare"]["live"]["model"]["mae"] == pytest.approx(first)


def test_a_custodian_must_release_the_rows(tmp_path):
    from pyrage import x25519

    owner, identity = Shop.opened(tmp_path / "owner", test={}), x25519.Identity.generate()
    (key := tmp_path / "key").write_text(str(identity))
    owner.ok("seal", "--to", str(identity.to_public()), "--output", tmp_path / "analyst")
    shop = Shop(tmp_path / "analyst")
    tested = shop.ok("run", "--final", "--key", key)["test"]["model"]["mae"]

    assert shop.cli("refit").exit_code == 4
    watched = shop.monitor(shop.save(month(4, noise=2)))
    assert (watched.exit_code, watched.json["test"]["mae"]) == (1, tested)
    shop.ok("test", "--key", key, "--release-rows")
    assert shop.ok("refit")["fitted_rows"] == 968
