"""A seal that holds against the analyst."""

import base64
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pyrage
import pytest

from deliverycli.seal.overlap import keys_of
from deliverycli.seal.sealed_rows import sealed_keys
from deliverycli.store.study import Study
from tests.harness import Project
from tests.ledger.test_verify import forge, setting
from tests.ledger.world import (
    COLUMNS,
    claims,
    freeze,
    move_to,
    new_study,
    orders,
    place_for,
    refusal,
    ridge,
    score,
    without,
)

pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH")
ROWS = orders(rows=600).assign(tip=lambda f: f.minutes / 10 + np.random.default_rng(5).normal(0, 3, 600))
WITH_TIP = COLUMNS | {"tip": {"role": "after"}}


def new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


@pytest.fixture
def key(tmp_path):
    return new_key(tmp_path / "key")


@pytest.fixture
def source(tmp_path):
    return new_study(
        tmp_path / "custodian", ROWS, columns=WITH_TIP, data={"path": "orders.csv", "where": "stops < 5"}
    )


def hand_over(source, to, folder):
    source.ok("seal", "--to", to, "--output", folder)
    return Project(folder)


@pytest.fixture
def handed(source, key, tmp_path):
    return hand_over(source, f"{key}.pub", tmp_path / "analyst")


def contents(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())


def test_the_result_is_that_of_the_same_study_in_the_open(source, handed, key, tmp_path):
    changes = {
        "columns": without("weight") | WITH_TIP | {"fee": {}, "far": {"formula": "distance > 5"}},
        "candidates": ridge(0.1),
    }
    sealed = freeze(handed.write(**changes)).ok("run", "--final", "--key", key, "--release-rows")
    move_to(tmp_path / "elsewhere")
    plain = score(source.write(**changes))
    assert (sealed["test"]["standing"], sealed["test"]["model"]) == ("confirmatory", plain["model"])
    assert "custodian" in sealed["claim"]
    assert "stops < 5" in sealed["claim"]


def test_nothing_that_the_analyst_holds_reveals_a_test_target(source, handed, key):
    source.ok("split")
    targets = pd.read_parquet(source.folder / "data" / "test.sealed.parquet").minutes.to_numpy()
    test = sealed_keys(Study.open(source.protocol, source.root / "runs")).rows.test
    freeze(handed).ok("run", "--final", "--key", key)

    held = contents(handed.root)
    held += b"".join(
        base64.urlsafe_b64decode(text + b"==") for text in re.findall(rb'"keys": ?"([\w-]+)', held)
    )
    assert not [t for t in targets if t.tobytes() in held or f"{t:.12f}"[:10].encode() in held]
    # Whoever guessed a whole test row rightly would find no hash to confirm it by.
    telling = [k for kind in ("row", "inputs", "id", "run") for k in keys_of(test, kind)]
    assert len(telling) > 3 * len(targets)
    assert not [k for k in telling if k.tobytes() in held]
    assert test.digest.encode() not in held


def test_no_figure_stands_for_fewer_than_twenty_rows(handed, key):
    slices = {
        "far": "distance > 5",
        "one more": "distance > 4.8",
        "few": "distance > 9.7",
        "most": "distance < 9.7",
    }
    plan = {"slices": slices, "require": ["slices.few.mae < 100"], "bootstrap": {"resamples": 100}}
    result = freeze(handed.write(test=plan)).cli("run", "--final", "--key", key, "--json")
    assert result.exit_code == 1
    assert [name for name, part in result.json["test"]["slices"].items() if part["mae"]] == ["far"]
    page = (handed.folder / "report" / "report.md").read_text("utf-8")
    assert "| 0 (too few) |" not in page
    assert "”: it is withheld" in page
    assert not (handed.folder / "test" / "predictions.csv").exists()
    handed.ok("verify", "--replay", "--key", key)

    released = handed.ok("run", "--final", "--key", key, "--release-rows")["test"]
    assert len(pd.read_csv(handed.folder / "test" / "predictions.csv")) == released["n"]
    assert all(part["mae"] for part in released["slices"].values())


def test_slices_by_a_column_are_withheld_like_any_other(handed, key):
    plan = {"slices_by": ["stops", "distance", "weight"], "bootstrap": {"resamples": 100}}
    kept = freeze(handed.write(test=plan)).ok("run", "--final", "--key", key)["test"]["slices"]
    handed.ok("verify", "--replay", "--key", key)
    released = handed.ok("run", "--final", "--key", key, "--release-rows")["test"]["slices"]

    assert 0 < len(kept) < len(released)
    assert min(part["n"] for part in kept.values()) >= 20


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("role: target", "role: target\n    range: [0, 40]\n    invalid: missing"),
        ("weight: {}", "weight: {range: [0, 5], invalid: drop}"),
        ("stops < 5", "stops < 3"),
        ("role: after", "role: feature"),
    ],
)
def test_the_terms_are_fixed(handed, old, new):
    refused = handed.edit(old, new).cli("run")
    assert refused.exit_code == 2
    assert "the seal fixes" in refused.stderr


def test_a_missing_or_wrong_key_spends_nothing(handed, key, tmp_path):
    assert "encrypted to a custodian" in refusal(handed, exit_code=2)
    assert "another key" in refusal(handed, "--key", new_key(tmp_path / "other"), exit_code=2)
    assert "no private key" in refusal(handed, "--key", f"{key}.pub", exit_code=2)
    key.chmod(0o644)
    assert "chmod 600" in refusal(handed, "--key", key, exit_code=2)
    assert claims(handed) == []


def test_edited_terms_or_swapped_rows_spend_nothing(handed, key, tmp_path, home):
    record = handed.root / "seal.json"
    original = record.read_text()
    record.write_text(original.replace("stops < 5", "stops < 3"))
    assert "not the record that was sealed" in refusal(
        handed.edit("stops < 5", "stops < 3"), "--key", key, exit_code=3
    )

    move_to(tmp_path / "the analyst's machine")
    easy = hand_over(new_study(tmp_path / "easy", orders(1)), f"{key}.pub", tmp_path / "swapped")
    move_to(home)
    assert "not among those that were sealed" in refusal(easy, "--key", key, exit_code=3)
    assert claims(handed) == []


def a_test_id(handed):
    known = pd.concat(pd.read_parquet(handed.root / f"{name}.parquet") for name in ("train", "validation"))
    return min(set(ROWS.order[ROWS.stops < 5]) - set(known.order.astype(int)))


def test_a_rule_cannot_ask_a_question_of_the_target(handed, key):
    question = {"role": "after", "formula": f"minutes * (order == {a_test_id(handed)})", "type": "boolean"}
    handed.write(columns=WITH_TIP | {"question": question})
    assert score(handed, "--key", key)["standing"] == "confirmatory"


def test_an_input_outside_its_range_is_refused_before_the_claim(handed, key):
    odd = {"formula": f"1 * (order == {a_test_id(handed)}) + distance / 100", "range": [0, 0.5]}
    handed.write(columns=WITH_TIP | {"odd": odd})
    assert "outside its range in 1 test row" in refusal(handed, "--key", key, exit_code=2)
    assert claims(handed) == []


def test_the_rows_are_spent_for_every_later_study(source, handed, key, tmp_path):
    score(handed, "--key", key)
    assert "are spent" in refusal(handed.write(candidates=ridge(1)), "--key", key)
    assert "are spent" in refusal(source)
    assert "are spent" in refusal(hand_over(source, f"{key}.pub", tmp_path / "again"), "--key", key)


def test_a_ci_job_knows_the_rows_by_the_shared_ledger_and_the_key(source, key, tmp_path):
    source.write(ledger=place_for("folder", tmp_path / "shared")).ok("ledger create")
    first, second = (hand_over(source, f"{key}.pub", tmp_path / name) for name in ("first", "second"))
    move_to(tmp_path / "one job")
    score(first, "--key", key)
    move_to(tmp_path / "another job")
    assert "are spent" in refusal(second, "--key", key)
    assert "fixes the ledger" in refusal(second.write(ledger="local"), "--key", key, exit_code=2)


def test_the_signature_is_of_these_files_and_this_signer(handed, key, tmp_path):
    score(handed, "--key", key)
    signers, strangers = tmp_path / "signers", tmp_path / "strangers"
    signers.write_text(f"custodian {key.with_suffix('.pub').read_text()}")
    strangers.write_text(f"custodian {new_key(tmp_path / 'other').with_suffix('.pub').read_text()}")
    move_to(tmp_path / "reviewer")
    assert "signed by custodian" in handed.cli("verify", "--signers", signers, "--replay").stdout
    assert handed.cli("verify", "--signers", strangers).exit_code == 3
    statement = json.loads((handed.folder / "test" / "statement.json").read_bytes())
    assert statement["_type"] == "https://in-toto.io/Statement/v1"

    forge(handed, "test", "result.json", setting("evaluation", "model", "r2", to=0.99))
    assert "another model, plan, rows or result" in handed.cli("verify", "--signers", signers).stderr


def test_signers_are_read_as_people_write_them_and_judged_at_the_time_of_signing(
    handed, key, tmp_path, monkeypatch
):
    monkeypatch.setattr("deliverycli.seal.claim.now", lambda: "2020-06-01 12:00 UTC")
    score(handed, "--key", key)
    public = key.with_suffix(".pub").read_text().strip()

    def verified(text, encoding="utf-8"):
        (tmp_path / "keeper.pub").write_bytes(text.encode(encoding))
        result = handed.cli("verify", "--signers", tmp_path / "keeper.pub")
        return result.exit_code, " ".join((result.stdout + result.stderr).split())

    bare = " ".join(public.split()[:2])
    assert "signed by keeper" in verified(public)[1]
    for encoding in ("utf-16", "utf-8-sig", "utf-8"):
        assert "signed by ann" in verified(f"# keys\r\nann {bare}\r\n", encoding)[1]
    assert verified(f'ann valid-before="20210101" {public}')[0] == 0
    code, said = verified(f'ann valid-before="20200101" {public}')
    assert (code, "keeper.pub:1: key has expired" in said) == (3, True)
    assert verified("ann")[0] == 2


@pytest.mark.parametrize(
    "options", [("-t", "rsa", "-b", "2048", "-m", "PKCS8", "-N", ""), ("-t", "ed25519", "-N", "secret")]
)
def test_a_key_that_could_not_open_the_rows_is_refused_at_the_seal(source, tmp_path, options):
    subprocess.run(["ssh-keygen", "-q", *options, "-f", tmp_path / "odd"], check=True)
    sealing = ("seal", "--to", tmp_path / "odd.pub", "--output", tmp_path / "new")
    result = source.cli(*sealing)
    assert (result.exit_code, "ssh-keygen -p" in result.stderr, (tmp_path / "new").exists()) == (
        2,
        True,
        False,
    )

    subprocess.run(
        ["ssh-keygen", "-q", "-p", "-P", options[-1], "-N", "", "-f", tmp_path / "odd"], check=True
    )
    assert source.cli(*sealing).exit_code == 0


def test_totals_over_few_rows_are_withheld(handed, key):
    handed.write(objective="mean", test={"totals_by": ["zone"], "bootstrap": {"resamples": 100}})
    totals = handed.ok("run", "--final", "--key", key)["test"]["totals"]
    assert totals["whole"]["n"] > 20
    assert (totals["tenths"], totals["lift"], totals["by"]["zone"]["levels"]) == ([], None, [])


def test_an_age_key_opens_the_rows_and_signs_nothing(source, tmp_path):
    identity = pyrage.x25519.Identity.generate()
    (tmp_path / "age.txt").write_text(f"# public key: {identity.to_public()}\n{identity}\n")
    handed = hand_over(source, str(identity.to_public()), tmp_path / "analyst")
    assert score(handed, "--key", tmp_path / "age.txt")["standing"] == "confirmatory"
    assert "is not signed" in handed.cli("verify", "--signers", tmp_path / "age.txt").stderr


def test_seal_overwrites_nothing_and_takes_no_private_key(source, handed, key, tmp_path):
    assert source.cli("seal", "--to", f"{key}.pub", "--output", handed.root).exit_code == 2
    for unusable in (key, "ecdsa-sha2-nistp521 " + "A" * 300, "A" * 300):
        assert source.cli("seal", "--to", unusable, "--output", tmp_path / "new").exit_code == 2
    assert not (tmp_path / "new").exists()
