"""Several models in one test."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from deliverycli.store.arrays import pack, unpack
from deliverycli.store.manifest import read_manifest, sha256
from tests.harness import ROOT, Project
from tests.ledger.world import COLUMNS, claims, freeze, move_to, new_study, orders, ridge, score, without

VENDOR = {"name": "vendor", "predictions": "vendor.csv"}
LIVE = {"name": "live", "frozen": "previous"}


def plan(*rivals, **keys):
    return {"bootstrap": {"resamples": 400}, "compare": list(rivals), **keys}


def guess(frame):
    return 26 + 2 * frame.distance


def sealed(study):
    study.ok("split")
    return pd.read_parquet(study.folder / "data" / "test.sealed.parquet")


def vendor_file(study, change=lambda frame: frame):
    rows = sealed(study)
    change(pd.DataFrame({"order": rows.order, "prediction": guess(rows)})[::-1]).to_csv(
        study.root / "vendor.csv", index=False
    )
    return rows


def older(root, frame=None, **sections):
    """A frozen study of other rows."""
    return freeze(new_study(root, orders(seed=5) if frame is None else frame, **sections))


def refused(study, *options):
    result = study.cli("run", "--final", *options)
    assert result.exit_code in (2, 3), result.stderr
    assert not (study.folder / "test").exists()
    assert claims(study) == []
    return " ".join(result.stderr.split())


def test_each_kind_of_rival_is_scored_on_the_test_rows_and_shown_everywhere(tmp_path):
    derived = without("weight") | {"far": {"formula": "distance ** 2"}}
    old = older(tmp_path / "old", columns=derived)
    rivals = [
        {"name": "plain", "candidate": "median"},
        {"name": "old", "frozen": "../old/runs/orders"},
        VENDOR,
    ]
    require = ["compare.plain.improvement_low > 0", "mae < compare.vendor.mae"]
    study = new_study(tmp_path / "new", test=plan(*rivals, require=require))
    rows = vendor_file(study)

    shown = study.cli("run", "--final")

    assert shown.exit_code == 0, shown.stderr
    test = json.loads((study.folder / "report" / "report.json").read_text("utf-8"))["test"]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    expected = {
        "plain": pd.read_parquet(study.folder / "data" / "train.parquet").minutes.median(),
        "old": [row["prediction"] for row in old.ok("predict", tmp_path / "rows.csv")["predictions"]],
        "vendor": guess(rows),
    }
    for name, predicted in expected.items():
        mae, found = np.abs(rows.minutes - predicted).mean(), test["compare"][name]
        assert found["model"]["mae"] == pytest.approx(mae)
        assert found["improvement"]["estimate"] == pytest.approx(mae - test["model"]["mae"])
    # The same rival as the baseline, but one of three.
    joint, alone = test["compare"]["plain"]["improvement"], test["improvement"]
    assert joint["low"] < alone["low"] < alone["high"] < joint["high"]
    assert [line["passed"] for line in test["gates"]] == [True, True]
    for text in (
        shown.stdout,
        *((study.folder / "report" / f"report.{end}").read_text("utf-8") for end in ("html", "md")),
    ):
        assert "It beats plain" in " ".join(text.split()) and "vendor.csv" in text

    # A reviewer needs neither the file nor the other study.
    shutil.rmtree(old.root)
    (study.root / "vendor.csv").unlink()
    study.ok("verify", "--replay")


def test_a_file_of_predictions_can_be_the_baseline(tmp_path):
    orders(seed=9).to_csv(tmp_path / "later.csv", index=False)
    study = new_study(tmp_path, test=plan(VENDOR, baseline="vendor"), stress={"later": {"path": "later.csv"}})
    rows = vendor_file(study)

    report = study.ok("run", "--final")

    assert report["baseline"] == "vendor"
    assert report["test"]["baseline"]["mae"] == pytest.approx(np.abs(rows.minutes - guess(rows)).mean())
    assert report["test"]["improvement"] == report["test"]["compare"]["vendor"]["improvement"]
    assert [one["name"] for one in report["selection"]["candidates"]] == ["median", "ridge"]
    assert "the training median stands in for the baseline" in report["claim"]


def test_a_faulty_file_of_predictions_is_refused_before_the_claim(tmp_path):
    study = new_study(tmp_path, test=plan(VENDOR))
    assert "export" in refused(study)
    faults = {
        "is missing 1 of": lambda frame: frame[1:],
        "repeats an id": lambda frame: pd.concat([frame, frame[:1]]),
        "1 unknown id": lambda frame: pd.concat([frame, frame[:1].assign(order="9999")]),
        "lacks a prediction": lambda frame: frame.assign(prediction=frame.prediction.shift()),
        "with no order": lambda frame: frame.assign(order=frame.order.shift()),
        "no column 'order'": lambda frame: frame[["prediction"]],
        "prediction": lambda frame: frame.assign(prediction=frame.prediction.shift(fill_value=np.inf)),
        "unknown ids": lambda frame: frame.assign(order="A" + frame.order),
    }
    for words, change in faults.items():
        vendor_file(study, change)
        assert words in refused(study)


def test_the_claim_binds_a_rival(tmp_path):
    study = new_study(tmp_path, test=plan(VENDOR))
    vendor_file(study)
    first = score(study)

    vendor_file(study, lambda frame: frame.assign(prediction=frame.prediction + 1))
    assert study.cli("test").exit_code == study.cli("verify").exit_code == 3
    again = study.cli("run", "--final")
    assert again.exit_code == 4 and "test.compare" in again.stderr

    vendor_file(study, lambda frame: frame[::-1])
    replayed = score(study)
    assert replayed["replay"] and replayed["compare"] == first["compare"]


def test_a_rival_that_met_the_test_rows_is_refused_wherever_it_was_copied(tmp_path):
    old = older(tmp_path / "old", orders(), data={"path": "orders.csv", "seed": 7})
    move_to(tmp_path / "another machine")
    study = new_study(tmp_path / "new", test=plan({"name": "old", "frozen": "model"}))
    shutil.copytree(old.folder / "freeze", study.root / "model")
    shutil.rmtree(old.root)

    assert "was fitted or chosen on about" in refused(study)


def test_a_rival_of_the_same_split_has_not_met_the_test_rows(tmp_path):
    older(tmp_path / "old", orders(), penalty=50)
    study = new_study(tmp_path / "new", test=plan({"name": "old", "frozen": "../old/runs/orders/freeze"}))

    assert score(study)["standing"] == "confirmatory"


def test_a_rival_of_format_1_is_known_by_its_studys_rows(tmp_path):
    shutil.copytree(ROOT / "tests" / "format_1", tmp_path / "old")
    old = Project(tmp_path / "old")
    shutil.copytree(old.folder / "freeze", tmp_path / "model")

    def against(frozen, path):
        values = old.values | {"name": "new", "stress": {}, "data": {"path": path, "seed": 99}}
        return Project(tmp_path).write(**values | {"test": plan({"name": "old", "frozen": frozen})})

    whole = str(old.folder.relative_to(tmp_path))
    assert "does not say which rows" in refused(against("model", "old/rows.csv"))
    assert "was fitted or chosen on about" in refused(against(whole, "old/rows.csv"))
    rows, target = pd.read_csv(old.root / "rows.csv"), against(whole, "old/rows.csv").ok("split")["target"]
    noise = np.random.default_rng(0).uniform(0.8, 1.2, len(rows))
    rows.assign(**{target: rows[target] * noise}).to_csv(tmp_path / "other.csv", index=False)
    assert "old" in score(against(whole, "other.csv"), "--exploratory")["compare"]


def test_a_rival_needs_its_columns_and_none_that_come_after(tmp_path):
    older(tmp_path / "old")
    test = plan({"name": "old", "frozen": "../old/runs/orders"})
    study = new_study(tmp_path / "new", columns=without("stops"), test=test)
    assert "predicts from stops" in refused(study)
    assert "cannot be known" in refused(study.write(columns=COLUMNS | {"stops": {"role": "after"}}))
    assert "old" in score(study.write(columns=COLUMNS | {"stops": {"role": "ignore"}}))["compare"]


def test_previous_is_the_last_scored_model_and_its_test_still_replays(tmp_path):
    everything = orders(rows=600).assign(day=np.arange(600))
    require = ["compare.live.improvement > -1", "n > 0"]
    study = new_study(tmp_path, columns=COLUMNS | {"day": {"role": "time"}}, test=plan(LIVE, require=require))

    def month(rows):
        everything[:rows].to_csv(tmp_path / "orders.csv", index=False)
        return score(study.write(data={"path": "orders.csv", "test_from": rows - 100}))

    first = month(400)
    assert first["compare"] == {} and [line["condition"] for line in first["gates"]] == ["n > 0"]
    assert "live is left out, and 1 requirement with it" in study.ok("test")["claim"]
    for rows in (500, 600):
        coming = everything[rows - 100 : rows]
        coming.to_csv(tmp_path / "coming.csv", index=False)
        live = [row["prediction"] for row in study.ok("predict", tmp_path / "coming.csv")["predictions"]]
        test = month(rows)
        assert test["standing"] == "confirmatory" and len(test["gates"]) == 2
        assert test["compare"]["live"]["model"]["mae"] == pytest.approx(np.abs(coming.minutes - live).mean())

    study.ok("verify", "--replay")
    shutil.rmtree(study.folder / "freeze")
    assert score(study)["compare"] == test["compare"]
    assert study.write(candidates=ridge(5)).cli("run", "--final").exit_code == 4
    shutil.rmtree(study.folder / "test")
    replayed = score(study.write(candidates=ridge(0.01)))
    assert replayed["replay"] and replayed["compare"] == test["compare"]


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_under_a_custodians_seal_the_ids_are_checked_before_the_claim(tmp_path):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    source = new_study(tmp_path / "source", test=plan(VENDOR))
    source.ok("seal", "--to", f"{key}.pub", "--output", tmp_path / "handed")
    study = Project(tmp_path / "handed")
    vendor_file(source)
    lines = (source.root / "vendor.csv").read_text().splitlines()

    (study.root / "vendor.csv").write_text("\n".join(lines[:-1]))
    freeze(study)
    assert "is missing 1 of" in refused(study, "--key", key)
    (study.root / "vendor.csv").write_text("\n".join(lines))
    assert "vendor" in score(study, "--key", key)["compare"]


@pytest.mark.parametrize(
    ("rivals", "words"),
    [
        ([{"name": "a"}], "exactly one"),
        ([{"name": "a", "candidate": "rigde"}], "Did you mean 'ridge'"),
        ([LIVE, LIVE], "name of its own"),
        ([{"name": "ridge", "frozen": "previous"}], "name of its own"),
        ([VENDOR], "role: id"),
    ],
)
def test_a_mistake_in_a_rival_is_named(tmp_path, rivals, words):
    result = new_study(tmp_path, columns=without("order"), test=plan(*rivals)).cli("status")

    assert result.exit_code == 2 and words in result.stderr


def test_a_frozen_copy_of_the_model_predicts_the_same_from_dates_words_and_lags(tmp_path):
    days = pd.date_range("2020-01-01", periods=300, tz="UTC")
    frame = orders().assign(day=days, rush=["yes", "no", "no"] * 100, code=["007", "7", "07.0"] * 100)
    frame = frame.assign(minutes=frame.minutes + 5 * (frame.code == "7") + days.day_of_week)
    frame = frame.assign(distance=frame.distance.round(2).astype(str) + " km")
    columns = COLUMNS | {
        "day": {"role": "time", "timezone": "Europe/Paris"},
        "rush": {"type": "boolean"},
        "code": {"type": "category"},
        "weekday": {"formula": "weekday(day)"},
        "before": {"formula": 'lag(minutes, "1d")'},
    }
    sections = {"columns": columns, "data": {"path": "orders.csv", "horizon": "1d"}}
    older(tmp_path / "old", frame, **sections)
    rival = {"name": "twin", "frozen": "../old/runs/orders"}
    study = new_study(tmp_path / "new", frame, test=plan(rival), **sections)

    other_lag = columns | {"before": {"formula": 'lag(minutes, "2d")'}}
    assert "predicts from before" in refused(study.write(columns=other_lag))
    # It derives the weekday for itself.
    unlisted = {name: column for name, column in columns.items() if name != "weekday"}
    test = score(study.write(columns=unlisted))
    own = score(Project(tmp_path / "old"), "--exploratory")
    assert test["compare"]["twin"]["model"] == own["model"]


def test_a_frozen_estimator_needs_its_code_as_it_was(tmp_path):
    pytest.importorskip("skops")
    code = "from sklearn.linear_model import Ridge\n\ndef make():\n    return Ridge(alpha={})\n"
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "rivals_code.py").write_text(code.format(1))
    older(tmp_path / "old", candidates=[{"name": "own", "model": "estimator", "class": "rivals_code.make"}])
    study = new_study(tmp_path / "new", test=plan({"name": "old", "frozen": "../old/runs/orders"}))

    (tmp_path / "old" / "rivals_code.py").write_text(code.format(2))
    assert "needs rivals_code.py" in refused(study)
    (tmp_path / "old" / "rivals_code.py").write_text(code.format(1))
    assert score(study)["compare"]["old"]["model"]["r2"] > 0.5
    study.ok("verify", "--replay")


@pytest.mark.parametrize("step", ["freeze", "test"])
def test_verify_sees_a_rival_that_was_made_worse_under_new_hashes(tmp_path, step):
    study = new_study(tmp_path, test=plan(VENDOR))
    vendor_file(study)
    score(study)
    if step == "test":
        name, result = "result.json", json.loads((study.folder / "test" / "result.json").read_text())
        result["evaluation"]["compare"]["vendor"]["model"]["mae"] += 1
        content = json.dumps(result).encode()
    else:
        name = "outside-1.predictions.npz"
        kept = unpack((study.folder / step / name).read_bytes())
        content = bytes(pack(dict(kept) | {"prediction": kept["prediction"] + 5}))
    (study.folder / step / name).write_bytes(content)
    freeze_manifest, test_manifest = (read_manifest(study.folder / one) for one in ("freeze", "test"))
    (freeze_manifest if step == "freeze" else test_manifest).files[name] = sha256(content)
    test_manifest.parents["freeze"] = freeze_manifest.with_digest().digest
    for manifest in (freeze_manifest, test_manifest):
        (study.folder / manifest.step / "manifest.json").write_bytes(manifest.with_digest().to_json())

    result = study.cli("verify")

    assert result.exit_code == 3 and "ledger" in result.stderr


def test_another_steps_folder_is_no_rival(tmp_path):
    older(tmp_path / "old")
    study = new_study(tmp_path / "new", test=plan({"name": "old", "frozen": "../old/runs/orders/select"}))
    assert "holds another step" in refused(study)


def test_no_output_is_written_over_a_rivals_file_or_among_the_steps(tmp_path):
    study = new_study(tmp_path, test=plan(VENDOR))
    vendor_file(study)
    orders(seed=9).to_csv(tmp_path / "new.csv", index=False)
    vendor, before = tmp_path / "vendor.csv", freeze(study).snapshot()
    content = vendor.read_bytes()

    assert study.cli("predict", tmp_path / "new.csv", "--output", vendor).exit_code == 2
    for folder in (tmp_path / "new.csv", study.folder / "data"):
        assert study.cli("export", "--blind", folder).exit_code == 2
    assert (vendor.read_bytes(), study.snapshot()) == (content, before)
