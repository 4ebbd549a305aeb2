"""What a reviewer can check."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from deliverycli.seal import sealed_rows
from deliverycli.store.manifest import read_manifest, sha256
from deliverycli.store.steps import STUDY_STEPS
from tests.harness import Project
from tests.ledger.world import clone, freeze, move_to, new_study, orders, ridge, score


def states(study, *options):
    return {check["subject"]: check["state"] for check in study.ok("verify", *options)["checks"]}


def failure(study, *options):
    result = study.cli("verify", *options, "--json")
    return result.exit_code, result.json["error"]["message"]


def forge(study, step, name, change):
    """Changes a file and every hash that depends on it, as only someone who means to would."""
    path = study.folder / step / name
    path.write_bytes(change(path.read_bytes()))
    digests, steps = {}, (*STUDY_STEPS, "refit")
    for folder in filter(lambda folder: folder.exists(), (study.folder / step for step in steps)):
        manifest = read_manifest(folder)
        files = {name: sha256((folder / name).read_bytes()) for name in manifest.files}
        parents = {parent: digests[parent] for parent in manifest.parents}
        manifest = manifest.model_copy(update={"files": files, "parents": parents}).with_digest()
        (folder / "manifest.json").write_bytes(manifest.to_json())
        digests[manifest.step] = manifest.digest


def setting(*keys, to):
    def change(content):
        owner = values = json.loads(content)
        for key in keys[:-1]:
            owner = owner[key]
        owner[keys[-1]] = to
        return json.dumps(values).encode()

    return change


def nudged(content, by=1.01):
    with np.load(io.BytesIO(content)) as stored:
        arrays = {
            name: values * by if values.dtype.kind == "f" else values for name, values in stored.items()
        }
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_a_scored_study_verifies_and_replays_without_a_change(scored):
    before = scored.snapshot()
    found = states(scored, "--replay")
    assert {found[subject] for subject in ("data", "test", "ledger", "replay select", "replay test")} == {
        "ok"
    }
    assert scored.snapshot() == before


def test_a_copy_verifies_on_another_machine_and_says_what_it_could_not_see(scored, tmp_path):
    copy = Project(shutil.copytree(scored.root, tmp_path / "reviewed"))
    move_to(tmp_path / "reviewer")
    assert states(copy, "--replay")["replay test"] == "ok"
    (copy.root / "orders.csv").unlink()
    found = states(copy)
    assert (found["test"], found["ledger"], found["orders.csv"]) == ("ok", "note", "note")
    assert copy.cli("verify", "--replay").exit_code == 2


def test_a_study_that_was_never_run_does_not_verify(tmp_path):
    assert failure(new_study(tmp_path))[0] == 3


@pytest.mark.parametrize("name", ["data/fingerprints.npz", "freeze/model.npz", "test/ledger-claim.json"])
def test_a_changed_byte_is_named(scored, name):
    with (scored.folder / name).open("ab") as file:
        file.write(b" ")
    exit_code, message = failure(scored)
    assert exit_code == 3
    assert name.split("/")[1] in message


def test_the_first_chain_still_verifies_after_later_work(scored):
    score(scored.write(candidates=ridge(1)), "--exploratory")
    (kept,) = (scored.folder / "scored").iterdir()
    found = states(scored)
    assert found[f"scored/{kept.name}"] == found[f"ledger, scored/{kept.name}"] == "ok"
    (kept / "freeze" / "model.npz").write_bytes(b"")
    assert failure(scored)[0] == 3


def test_results_that_the_folder_does_not_show_are_pointed_out(scored, tmp_path):
    score(clone(scored, tmp_path / "b").write(candidates=ridge(1)), "--exploratory")
    assert "1 other result" in scored.cli("verify").stdout


def test_a_local_ledger_that_lost_the_entry_fails(scored, home):
    for name in ("000001.json", "000002.json"):
        (home / "ledger" / name).unlink()
    assert failure(scored)[0] == 5


@pytest.mark.parametrize(
    "change", [setting("evaluation", "model", "mae", to=0.5), setting("standing", "level", to="qualified")]
)
def test_a_forged_result_differs_from_the_ledger(scored, change):
    forge(scored, "test", "result.json", change)
    exit_code, message = failure(scored)
    assert exit_code == 3
    assert "not the result that the ledger recorded" in message


@pytest.mark.parametrize(
    ("step", "name", "change", "said"),
    [
        ("test", "result.json", setting("evaluation", "model", "r2", to=0.99), "test.model.r2"),
        ("test", "predictions.npz", nudged, "stored predictions"),
        ("select", "result.json", setting("candidates", 0, "score", to=9.0), "select.candidates[0].score"),
    ],
)
def test_only_a_replay_finds_a_forgery_whose_hashes_fit(scored, step, name, change, said):
    forge(scored, step, name, change)
    scored.ok("verify")
    exit_code, message = failure(scored, "--replay")
    assert exit_code == 3
    assert said in message


@pytest.mark.parametrize(
    ("name", "change"),
    [("model.npz", nudged), ("model.json", setting("intervals", "half_widths", 0, to=99.0))],
)
def test_a_swapped_model_fails_although_its_hashes_fit(scored, name, change):
    forge(scored, "freeze", name, change)
    exit_code, message = failure(scored)
    assert exit_code == 3
    assert "not the one that the ledger's claim names" in message


def test_a_model_whose_last_digits_are_another_machines_verifies(scored):
    forge(scored, "freeze", "model.npz", lambda content: nudged(content, by=1 + 1e-14))
    assert states(scored)["ledger"] == "ok"


def test_a_replay_fits_the_refit_again(scored):
    scored.ok("refit")
    assert states(scored, "--replay")["replay refit"] == "ok"

    forge(scored, "refit", "model.npz", nudged)

    assert states(scored)["refit"] == "ok"
    code, message = failure(scored, "--replay")
    assert code == 3 and "the refit differs in its predictions" in message


def test_a_replay_writes_nothing_on_the_reviewers_machine(tmp_path):
    study = new_study(tmp_path / "a", stress={"other": {"path": "other.csv"}})
    orders(1, 80).to_csv(study.root / "other.csv", index=False)
    score(study)
    study.ok("stress")
    move_to(tmp_path / "reviewer")
    assert states(study, "--replay")["replay stress"] == "ok"
    assert not list((tmp_path / "reviewer").rglob("*"))


def test_a_replay_never_opens_unclaimed_rows(scored, tmp_path, monkeypatch):
    monkeypatch.setattr(sealed_rows, "rows_from_parquet", lambda _: pytest.fail("a row was opened"))
    unscored = freeze(new_study(tmp_path / "b", orders(1), name="unscored"))
    assert "replay test" not in states(unscored, "--replay")

    # Nor does another study's test step open them, when its hashes are made to fit.
    shutil.copytree(scored.folder / "test", unscored.folder / "test")
    forge(unscored, "test", "predictions.csv", lambda content: content)
    assert "no test row was opened" in failure(unscored, "--replay")[1]


def test_verify_loads_no_heavy_library(scored):
    program = (
        "import sys; from deliverycli.cli.app import execute; print(execute(sys.argv[1:]), *sys.modules)"
    )
    command = [sys.executable, "-c", program, *map(str, scored.arguments("verify"))]
    last_line = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    exit_code, *modules = last_line.split()
    assert exit_code == "0"
    assert not {"numpy", "pandas", "pyarrow"} & set(modules)
