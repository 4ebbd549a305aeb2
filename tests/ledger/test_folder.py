"""A ledger in a folder that a team shares."""

import errno
import os
import stat

import pytest

from tests.ledger.world import new_study, score

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX rights")


@pytest.fixture
def private_umask():
    before = os.umask(0o077)
    yield
    os.umask(before)


def rights(path):
    return stat.S_IMODE(path.stat().st_mode)


def study_on(share, mode, folder):
    share.mkdir()
    share.chmod(mode)
    return new_study(share.with_name("study"), ledger={"folder": str(share / folder)})


@pytest.mark.parametrize(
    ("folder", "entry"), [(0o777, 0o644), (0o770, 0o644), (0o771, 0o640), (0o700, 0o600)]
)
def test_whoever_may_read_the_folder_may_read_its_entries(tmp_path, private_umask, folder, entry):
    study = study_on(tmp_path / "share", folder, ".")
    study.ok("ledger create")
    score(study)
    assert [rights(file) for file in (tmp_path / "share").iterdir()] == [entry] * 4
    assert rights(tmp_path / "share") == folder


@pytest.mark.parametrize("mode", [0o770, 0o1777, 0o700])
def test_a_new_folder_is_as_open_as_its_parent(tmp_path, private_umask, mode):
    study_on(tmp_path / "share", mode, "ledger").ok("ledger create")
    assert rights(tmp_path / "share" / "ledger") == mode


def test_the_local_ledger_stays_private(tmp_path, private_umask, monkeypatch):
    tmp_path.chmod(0o755)
    monkeypatch.setenv("DELIVERYCLI_HOME", str(tmp_path / "home"))
    score(new_study(tmp_path / "study"))
    assert {rights(path) & 0o077 for path in (tmp_path / "home").rglob("*.json")} == {0}
    assert rights(tmp_path / "home") == 0o700


@pytest.mark.parametrize(("answer", "exit_code"), [(errno.EINVAL, 0), (errno.ENOTSUP, 0), (errno.EIO, 5)])
def test_a_share_need_not_sync_folders_but_must_not_fail(tmp_path, monkeypatch, answer, exit_code):
    fsync = os.fsync

    def sync_files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(answer, os.strerror(answer))
        fsync(descriptor)

    study = study_on(tmp_path / "share", 0o777, "ledger")
    study.ok("ledger create")
    monkeypatch.setattr(os, "fsync", sync_files_only)
    assert study.cli("run", "--final").exit_code == exit_code
