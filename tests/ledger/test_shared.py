"""Folder and git ledgers, seen from several machines."""

import os
import shutil

import pytest

from deliverycli.ledger import folder as folders
from deliverycli.ledger.git import BRANCH
from deliverycli.steps import test as test_step
from tests.ledger.world import (
    claims,
    clone,
    freeze,
    git,
    move_to,
    new_study,
    place_for,
    refusal,
    ridge,
    score,
)


@pytest.fixture(params=["folder", "git"])
def kind(request):
    return request.param


@pytest.fixture
def place(tmp_path):
    return tmp_path / "shared"


@pytest.fixture
def study(kind, place, tmp_path):
    return new_study(tmp_path / "a", ledger=place_for(kind, place))


@pytest.fixture
def shared(study):
    study.ok("ledger create")
    assert score(study)["standing"] == "confirmatory"
    return study


def rewrite(kind, place, change):
    """Changes the ledger's files behind its back."""
    if kind == "folder":
        return change(place)
    work = place.with_name("vandal")
    git(place.parent, "clone", "--quiet", "--branch", BRANCH, place, work)
    change(work)
    git(work, "commit", "--quiet", "--all", "--amend", "--allow-empty", "--message", "Tidy")
    return git(work, "push", "--quiet", "--force")


def edit(name):
    def change(folder):
        (folder / name).write_bytes((folder / name).read_bytes().replace(b'"date": "2', b'"date": "1'))

    return change


def remove(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


@pytest.fixture
def rows_stay_sealed(monkeypatch):
    return lambda: monkeypatch.setattr(test_step, "open_sealed", lambda *_: pytest.fail("a row was opened"))


def test_another_machine_replays_and_cannot_score_another_model(shared, tmp_path):
    move_to(tmp_path / "machine")
    other = clone(shared, tmp_path / "b")
    assert "are spent" in refusal(other.write(candidates=ridge(1)))
    assert score(other.write(candidates=ridge(0.01)))["replay"]
    assert other.ok("ledger show")["entries"] == 4
    assert other.ok("ledger create")["added"] == 0


def test_this_machine_remembers_a_shared_entry_under_any_ledger(shared, tmp_path):
    assert "are spent" in refusal(clone(shared, tmp_path / "b").write(candidates=ridge(1), ledger="local"))


def test_a_local_result_binds_a_shared_ledger_and_moves_into_it(scored, kind, place, tmp_path):
    other = clone(scored, tmp_path / "b").write(ledger=place_for(kind, place), candidates=ridge(1))
    other.ok("ledger create")
    assert "are spent" in refusal(other)
    assert score(other.write(candidates=ridge(0.01)))["replay"]
    assert claims(other)[0]["date"] == claims(scored)[0]["date"]


def test_a_local_result_cannot_bring_its_standing_past_a_shared_one(scored, home, place, tmp_path):
    move_to(tmp_path / "machine")
    rival = clone(scored, tmp_path / "b").write(ledger=place_for("folder", place), candidates=ridge(1))
    rival.ok("ledger create")
    score(rival)
    move_to(home)
    assert "are spent" in refusal(scored.write(ledger=rival.values["ledger"]))
    assert score(scored, "--exploratory")["standing"] == "exploratory"


def test_a_missing_ledger_stops_only_the_test(study, rows_stay_sealed):
    rows_stay_sealed()
    assert "ledger create" in refusal(study, exit_code=5)
    assert study.cli("ledger show").exit_code == 5


def test_an_unreachable_ledger_opens_no_row(study, place, rows_stay_sealed):
    study.ok("ledger create")
    shutil.rmtree(place)
    place.write_text("not a ledger")
    rows_stay_sealed()
    assert "cannot re" in refusal(study, exit_code=5)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (edit("000001.json"), "has changed"),
        (edit("000003.json"), "has changed"),
        (remove("000001.json"), "is missing"),
    ],
    ids=["edit", "edit of the last", "gap"],
)
def test_damage_shows_on_any_machine(shared, kind, place, tmp_path, rows_stay_sealed, change, said):
    rewrite(kind, place, change)
    move_to(tmp_path / "machine")
    rows_stay_sealed()
    assert said in refusal(clone(shared, tmp_path / "b"), exit_code=5)


def test_a_rewound_ledger_is_refused_until_its_entries_are_put_back(shared, kind, place, home, tmp_path):
    rewrite(kind, place, remove("000002.json", "000003.json"))
    other = clone(shared, tmp_path / "b").write(candidates=ridge(1))
    assert "rewound" in refusal(other, exit_code=5)
    move_to(tmp_path / "reviewer")
    assert shared.cli("verify").exit_code == 5
    move_to(home)
    assert other.ok("ledger create")["added"] == 2
    move_to(tmp_path / "machine")
    assert "are spent" in refusal(other)
    shared.ok("verify")


def test_a_ledger_that_was_started_again_elsewhere_is_refused(shared, kind, place, home, tmp_path):
    shutil.rmtree(place)
    place_for(kind, place)
    move_to(tmp_path / "machine")
    shared.ok("ledger create")
    move_to(home)
    assert "rewritten" in refusal(clone(shared, tmp_path / "b"), exit_code=5)


def test_a_folder_is_found_from_the_protocol_and_ignores_strays(tmp_path):
    study = new_study(tmp_path / "a", ledger={"folder": "../shared"})
    study.ok("ledger create")
    (tmp_path / "shared" / "README.txt").write_text("Do not edit.")
    freeze(study).ok("test")
    assert len(list((tmp_path / "shared").glob("*.json"))) == 4


@pytest.mark.skipif(os.name != "posix", reason="Windows makes up any home folder")
@pytest.mark.parametrize("kind", ["folder", "git"])
def test_an_unknown_home_folder_is_named(tmp_path, kind):
    result = new_study(tmp_path, ledger={kind: "~no-such-user/ledger"}).cli("ledger create")
    assert result.exit_code == 5 and "~no-such-user" in result.stderr


def test_the_local_ledger_needs_no_creating(tmp_path):
    assert new_study(tmp_path).cli("ledger create").exit_code == 2


def test_show_lists_each_claim_with_its_figure(scored, first):
    (claim,) = claims(scored)
    assert (claim["study"], claim["candidate"], claim["level"]) == ("orders", "ridge", "confirmatory")
    assert claim["headline"]["model"] == first["model"]["mae"]
    assert "confirmatory" in scored.cli("ledger show").stdout


def test_an_offer_that_a_rival_beats_and_sweeps_away_is_no_failure(tmp_path, monkeypatch):
    folder, write = folders.Folder(tmp_path), folders.write_synced

    def write_and_be_overtaken(path, content):
        write(path, content)
        monkeypatch.setattr(folders, "write_synced", write)
        folder.offer("note.json", b"theirs")

    monkeypatch.setattr(folders, "write_synced", write_and_be_overtaken)
    folder.offer("note.json", b"ours")
    assert folder.load(folder.names()) == [b"theirs"]
