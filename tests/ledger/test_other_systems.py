"""What Windows, and shares without hard links, do differently."""

import errno
import os
import sys
from pathlib import Path

import pytest

from deliverycli.ledger.folder import Folder
from deliverycli.shell import command_line
from deliverycli.store import disk
from tests.ledger.world import claims, move_to, new_study, refusal, ridge, score


def refuse_links(*_):
    raise OSError(errno.EPERM, "Operation not permitted")


def test_a_share_without_hard_links_holds_a_ledger(tmp_path, monkeypatch):
    study = new_study(tmp_path / "study", ledger={"folder": str(tmp_path / "share")})
    study.ok("ledger create")
    monkeypatch.setattr(os, "link", refuse_links)
    score(study)
    move_to(tmp_path / "other")
    assert len(claims(study)) == 1
    assert "spent" in refusal(study.write(candidates=ridge(1)))


@pytest.mark.parametrize("links", [(False, False), (True, False), (False, True)])
def test_an_entry_is_never_replaced_with_or_without_links(tmp_path, monkeypatch, links):
    folder, link = Folder(tmp_path / "share"), os.link
    for has_links, content in zip(links, (b"first", b"second"), strict=True):
        monkeypatch.setattr(os, "link", link if has_links else refuse_links)
        folder.offer("000000.json", content)
    assert folder.load(folder.names()) == [b"first"]


@pytest.mark.parametrize(("refusals", "content"), [(2, "new"), (3, "old")])
def test_a_folder_that_is_briefly_in_use_is_renamed_later(tmp_path, monkeypatch, refusals, content):
    step, replace, left = tmp_path / "step", Path.replace, [refusals]
    step.mkdir()
    (step / "old").touch()

    def in_use(source, destination):
        if (source / "new").exists() and left[0]:
            left[0] -= 1
            raise PermissionError(errno.EACCES, "in use")
        return replace(source, destination)

    monkeypatch.setattr(disk, "_RENAME_PAUSES", (0, 0))
    monkeypatch.setattr(Path, "replace", in_use)
    try:
        with disk.replacing_folder(step) as folder:
            (folder / "new").touch()
    except PermissionError:
        assert content == "old"
    assert [file.name for file in step.iterdir()] == [content]


@pytest.mark.parametrize(
    ("word", "on_windows", "elsewhere"),
    [
        (r"C:\work\study.yaml", r"C:\work\study.yaml", r"'C:\work\study.yaml'"),
        ("my study.yaml", '"my study.yaml"', "'my study.yaml'"),
        ("row_number()", '"row_number()"', "'row_number()'"),
        ("lat,lon", '"lat,lon"', "lat,lon"),
        ("cost $", "'cost $'", "'cost $'"),
    ],
)
def test_hints_are_quoted_for_the_shell(monkeypatch, word, on_windows, elsewhere):
    monkeypatch.delenv("MSYSTEM", raising=False)
    for platform, quoted in (("win32", on_windows), ("darwin", elsewhere)):
        monkeypatch.setattr(sys, "platform", platform)
        assert command_line(["run", word]) == f"run {quoted}"
