"""The git ledger beside a user's checkout, and over HTTP."""

import os
import shutil
import subprocess

import pytest

from deliverycli.ledger.git import BRANCH
from tests.ledger.server import READER, WRITER, serving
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

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture(autouse=True)
def user_config(tmp_path, monkeypatch):
    """The user's global configuration, which starts empty."""
    for name in [name for name in os.environ if name.startswith("GIT_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return tmp_path / "gitconfig"


def checkout_of(root, *addresses):
    study = new_study(root, ledger={"git": "origin"})
    git(root, "init", "--quiet")
    for address in addresses:
        git(root, "config", "--add", "remote.origin.url", address)
    return study


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_checkout_is_left_alone_even_from_inside_a_hook(tmp_path, monkeypatch):
    place_for("git", tmp_path / "remote.git")
    checkout = tmp_path / "checkout"
    study = new_study(checkout / "studies", ledger={"git": "origin"})
    git(checkout, "init", "--quiet")
    git(checkout, "remote", "add", "origin", "../remote.git")
    git(checkout, "config", "commit.gpgSign", "true")
    git(checkout, "add", ".")
    (checkout / ".git" / "hooks" / "pre-push").write_text("#!/bin/sh\nexit 1\n")
    (checkout / ".git" / "hooks" / "pre-push").chmod(0o755)
    before = files_in(checkout / ".git")
    with monkeypatch.context() as patch:
        patch.setenv("GIT_INDEX_FILE", str(checkout / ".git" / "index"))
        patch.setenv("GIT_OBJECT_DIRECTORY", str(checkout / ".git" / "objects"))
        study.ok("ledger create")
        score(study)
    assert files_in(checkout / ".git") == before
    assert git(tmp_path / "remote.git", "for-each-ref", "--format=%(refname)") == f"refs/heads/{BRANCH}"
    assert git(tmp_path / "remote.git", "rev-list", "--count", BRANCH) == "4"


def test_a_protected_branch_takes_entries(tmp_path):
    study = new_study(tmp_path / "a", ledger=place_for("git", tmp_path / "remote.git"))
    for rule in ("denyNonFastForwards", "denyDeletes", "fsckObjects"):
        git(tmp_path / "remote.git", "config", f"receive.{rule}", "true")
    study.ok("ledger create")
    assert score(study)["standing"] == "confirmatory"


def test_a_deleted_branch_is_missed_although_this_machine_has_its_commits(tmp_path):
    study = new_study(tmp_path / "a", ledger=place_for("git", tmp_path / "remote.git"))
    study.ok("ledger create")
    git(tmp_path / "remote.git", "branch", "--delete", "--force", BRANCH)
    assert "rewound or removed" in refusal(study, exit_code=5)


def test_a_remote_that_no_checkout_knows_is_named(tmp_path):
    assert "git remote 'upstream'" in refusal(new_study(tmp_path, ledger={"git": "upstream"}), exit_code=5)


@pytest.mark.parametrize("remote", ["--upload-pack=touch ran", "ext::touch ran"])
def test_a_remote_is_never_run_as_a_command(tmp_path, monkeypatch, remote):
    monkeypatch.chdir(tmp_path)
    assert new_study(tmp_path, ledger={"git": remote}).cli("ledger show").exit_code == 5
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("key", ["url", "pushurl"])
def test_of_two_addresses_the_first_holds_the_ledger(tmp_path, key):
    first, mirror = (place_for("git", tmp_path / name)["git"] for name in ("first.git", "mirror.git"))
    study, rival = checkout_of(tmp_path / "a", first), checkout_of(tmp_path / "b", first)
    for address in [mirror] if key == "url" else [first, mirror]:
        git(study.root, "config", "--add", f"remote.origin.{key}", address)
    study.ok("ledger create")
    score(study)
    assert git(mirror, "for-each-ref") == ""
    move_to(tmp_path / "machine")
    assert "are spent" in refusal(rival.write(candidates=ridge(1)))


@pytest.mark.parametrize(("remote", "default"), [("sha256", "sha1"), ("sha1", "sha256")])
def test_the_remote_decides_the_hash(tmp_path, monkeypatch, remote, default):
    git(tmp_path, "init", "--bare", f"--object-format={remote}", "remote.git")
    monkeypatch.setenv("GIT_DEFAULT_HASH", default)
    study = checkout_of(tmp_path / "a", tmp_path / "remote.git")
    study.ok("ledger create")
    score(study)
    move_to(tmp_path / "machine")
    assert len(claims(study)) == 1


def test_a_remote_of_another_owner_is_used_once_git_trusts_it(tmp_path, monkeypatch, user_config):
    study = new_study(tmp_path / "a", ledger=place_for("git", tmp_path / "remote.git"))
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert "safe.directory" in study.cli("ledger create").stderr
    user_config.write_text("[safe]\ndirectory = *\n")
    study.ok("ledger create")


def test_the_users_global_hooks_do_not_run(tmp_path, user_config):
    study = new_study(tmp_path / "a", ledger=place_for("git", tmp_path / "remote.git"))
    git(tmp_path / "remote.git", "config", "core.hooksPath", "hooks")
    for name in ("pre-push", "reference-transaction"):
        (tmp_path / name).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    user_config.write_text(f"[core]\nhooksPath = {tmp_path.as_posix()}\n")
    study.ok("ledger create")


@pytest.mark.parametrize(
    ("identity", "expected"),
    [({"name": "Zoë", "email": "z@example.invalid"}, "Zoë <z@example.invalid>"), ({}, "deliverycli <>")],
)
def test_commits_bear_the_users_identity_if_there_is_one(tmp_path, identity, expected):
    remote = place_for("git", tmp_path / "remote.git")["git"]
    study = checkout_of(tmp_path / "a", remote)
    for key, value in (identity | {"useConfigOnly": "true"}).items():
        git(study.root, "config", f"user.{key}", value)
    study.ok("ledger create")
    assert git(remote, "log", "--format=%an <%ae>%n%cn <%ce>", BRANCH).splitlines() == [expected] * 2


@pytest.fixture
def host(tmp_path):
    place_for("git", tmp_path / "remote.git")
    with serving(tmp_path) as server:
        yield server


def sign_in(study, host, token):
    """As CI does: the token is in a file that only this checkout's configuration includes."""
    credentials = study.root.with_suffix(".config")
    git(study.root, "init", "--quiet")
    git(study.root, "config", "remote.origin.url", f"{host.url}/remote.git")
    git(
        study.root,
        "config",
        "--file",
        credentials,
        f"http.{host.url}/.extraheader",
        f"Authorization: {token}",
    )
    git(study.root, "config", f"includeIf.gitdir:{study.root.resolve().as_posix()}/.git.path", credentials)
    return study


@pytest.fixture
def study(host, tmp_path):
    study = sign_in(new_study(tmp_path / "a", ledger={"git": "origin"}), host, WRITER)
    study.ok("ledger create")
    return study


def test_read_access_is_enough_to_replay_and_verify_but_not_to_score(study, host, tmp_path):
    reader = sign_in(clone(study, tmp_path / "b"), host, READER)
    assert "cannot write" in refusal(reader, exit_code=5)
    score(study)
    move_to(tmp_path / "machine")
    assert score(reader)["replay"]
    reader.ok("verify", "--replay")


def test_a_look_waits_until_the_ledger_can_be_written(study, host, tmp_path):
    reader = sign_in(clone(study, tmp_path / "b"), host, READER)
    reader.ok("split"), reader.ok("audit")
    waiting = reader.cli("select")
    assert (waiting.exit_code, "waits on this machine" in waiting.stderr) == (0, True)
    assert study.ok("ledger show")["entries"] == 1

    freeze(study.write(data={"path": "orders.csv", "seed": 5}))

    assert study.ok("ledger show")["entries"] == 3
    move_to(tmp_path / "machine")
    assert "an earlier select" in refusal(study)


@pytest.mark.parametrize("faults", [["lose the answer"] * 2, ["lose the request", None, "lose the request"]])
def test_a_push_that_goes_astray_is_written_exactly_once(study, host, faults):
    freeze(study)
    host.push_faults = list(faults)
    result = score(study)
    assert (result["standing"], result["replay"], host.push_faults) == ("confirmatory", False, [])
    assert study.ok("ledger show")["entries"] == 4  # its start, the look by select, the claim and the result


@pytest.mark.parametrize("sound_pushes", [0, 1], ids=["claim", "result"])
def test_after_a_push_of_unknown_fate_only_the_same_model_can_finish(study, host, tmp_path, sound_pushes):
    freeze(study)
    host.push_faults = [None] * sound_pushes + ["lose the answer and go down"]
    assert "503" in refusal(study, exit_code=5)
    host.down = False
    move_to(tmp_path / "machine")
    rival = sign_in(clone(study, tmp_path / "b"), host, WRITER)
    assert "are spent" in refusal(rival.write(candidates=ridge(1)))
    assert study.ok("test")["test"]["standing"] == "confirmatory"
    assert len(claims(study)) == 1


def test_a_password_in_the_address_is_neither_shown_nor_stored(host, home, tmp_path):
    study = freeze(new_study(tmp_path / "a", ledger={"git": "origin"}))
    git(study.root, "init", "--quiet")
    git(study.root, "remote", "add", "origin", host.url.replace("//", "//job:hunter2@") + "/remote.git")
    message = refusal(study, exit_code=5)
    assert host.url in message
    assert "hunter2" not in message
    assert not any(b"hunter2" in content for content in files_in(home).values())


@pytest.mark.parametrize("scope", ["global", "global, for this checkout", "environment"])
def test_a_header_is_sent_once_wherever_it_is_set(host, tmp_path, monkeypatch, user_config, scope):
    study = checkout_of(tmp_path / "a", f"{host.url}/remote.git")
    header = f"[http]\nextraHeader = Authorization: {WRITER}\n"
    if scope == "global":
        user_config.write_text(header)
    elif scope == "environment":
        monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'http.extraHeader=Authorization: {WRITER}'")
    else:
        (tmp_path / "work").write_text(header)
        user_config.write_text(f'[includeIf "gitdir:{study.root.resolve().as_posix()}/"]\npath = work\n')
    study.ok("ledger create")


def test_the_remotes_own_proxy_is_used(study, host):
    host.proxied.clear()
    git(study.root, "config", "remote.origin.proxy", host.url)
    score(study)
    assert set(host.proxied) == {True}


@pytest.mark.skipif(not shutil.which("openssl"), reason="it needs openssl to make a certificate")
def test_a_bare_ssl_verify_line_means_true(tmp_path, user_config):
    place_for("git", tmp_path / "remote.git")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out public.pem"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    certificate = tmp_path / "both.pem"
    certificate.write_text((tmp_path / "key.pem").read_text() + (tmp_path / "public.pem").read_text())
    user_config.write_text("[http]\nsslVerify = false\n")
    with serving(tmp_path, certificate) as host:
        study = sign_in(new_study(tmp_path / "a", ledger={"git": "origin"}), host, WRITER)
        study.ok("ledger create")
        with (study.root / ".git" / "config").open("a") as config:
            config.write("[http]\nsslVerify\n")
        refused = study.cli("ledger show")
    assert refused.exit_code == 5
    assert "certificate" in refused.stderr
