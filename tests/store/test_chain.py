"""Each test starts from a valid study and breaks one thing."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

import deliverycli
from deliverycli.errors import UsageError
from deliverycli.store.archive import kept_chains
from deliverycli.store.manifest import value_sha256
from deliverycli.store.steps import Step
from tests.harness import FUZZ_SCALE, Project


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("frozen")).example("delivery")
    for step in ("simulate", "audit", "select", "freeze"):
        project.ok(step)
    return project


@pytest.fixture
def frozen(template, project):
    shutil.copytree(template.root, project.root, dirs_exist_ok=True)
    return project


def states(project):
    return {step["step"]: step["state"] for step in project.ok("status")["steps"]}


def append_a_byte(path):
    path.write_bytes(path.read_bytes() + b" ")


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [append_a_byte, flip_a_bit, Path.unlink])
@pytest.mark.parametrize("step", ["data", "audit", "select", "freeze"])
def test_any_damaged_file_is_refused_and_left_alone(frozen, step, damage):
    for victim in sorted((frozen.folder / step).iterdir()):
        intact = victim.read_bytes()
        damage(victim)
        before = frozen.snapshot()

        for command in ("test", "run"):
            result = frozen.cli(command)
            assert result.exit_code == 3
            assert str(victim) in result.stderr

        assert frozen.snapshot() == before
        victim.write_bytes(intact)


def test_a_step_mends_its_own_files_and_the_later_steps_stand(frozen):
    flip_a_bit(frozen.folder / "select" / "model.npz")
    assert "model.npz has changed" in frozen.cli("select").stderr
    assert states(frozen)["freeze"] == "done"


def test_an_edit_that_keeps_size_and_time_is_named(frozen):
    before = frozen.protocol.stat()
    frozen.edit("max_depth: 6", "max_depth: 8")
    os.utime(frozen.protocol, ns=(before.st_atime_ns, before.st_mtime_ns))

    result = frozen.cli("freeze", "--json")

    line = next(n for n, text in enumerate(frozen.protocol.read_text().splitlines(), 1) if "depth: 8" in text)
    assert result.exit_code == 3
    assert f"candidates[4].max_depth was 6 and is now 8 (study.yaml, line {line})" in result.stderr
    assert result.json["error"]["kind"] == "chain"


@pytest.mark.parametrize(
    ("old", "new", "again"),
    [
        ("train: 8901", "train: 1", ["data", "audit", "select", "freeze"]),
        ("one delivery", "one drop", ["audit", "freeze"]),
        ("penalty: 1}", "penalty: 2}", ["select", "freeze"]),
        ("resamples: 2000", "resamples: 500", ["freeze"]),
        ("distance > 6\n", "distance > 7\n", []),
        ("penalty: 0.01", "penalty:   1e-2  ", []),
        ("selection: {metric: mae, ties: earlier, refit: false}", "# the defaults", []),
    ],
)
def test_only_what_an_edit_touches_is_run_again(frozen, old, new, again):
    assert frozen.edit(old, new).ok("run")["ran"] == [*again, "report"]


def test_a_step_that_was_run_again_makes_later_ones_stale(frozen):
    frozen.edit("train: 8901", "train: 1").ok("simulate")
    frozen.ok("audit")
    assert "data was run again after select" in frozen.cli("freeze").stderr


def test_a_changed_source_file_makes_the_data_stale(project):
    project.example("practice").ok("split")
    (project.root / "practice" / "train.csv").write_text("x,y\n1,12\n2,15\n3,18\n4,22\n")
    result = project.cli("audit")
    assert result.exit_code == 3
    assert "train.csv has changed" in result.stderr


def test_windows_line_ends_change_nothing(frozen):
    frozen.ok("run", "--final")
    for path in [frozen.protocol, *frozen.folder.rglob("*")]:
        if path.suffix in (".yaml", ".json", ".csv", ".md", ".html", ".xml"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert set(states(frozen).values()) == {"done"}
    assert frozen.cli("verify").exit_code == 0
    assert (frozen.root / "runs" / ".gitattributes").read_text() == "* -text\n"


@pytest.mark.parametrize(("written", "checked_out"), [("\n", "\r\n"), ("\r\n", "\n")])
def test_a_source_with_other_line_ends_has_not_changed(project, written, checked_out):
    path = project.example("practice").root / "practice" / "train.csv"
    path.write_text(path.read_text(), newline=written)
    project.ok("split")
    path.write_text(path.read_text(), newline=checked_out)
    assert states(project)["data"] == "done"


def test_a_missing_step_is_named_and_nothing_is_created(project):
    result = project.example("delivery").cli("select")
    assert result.exit_code == 3
    assert "deliverycli simulate" in result.stderr
    assert not (project.root / "runs").exists()


def test_the_same_bytes_at_any_number_of_threads(tmp_path):
    snapshots = []
    for jobs in (1, 4):
        (tmp_path / str(jobs)).mkdir()
        project = Project(tmp_path / str(jobs)).example("delivery").edit("train: 180", "train: 9000")
        models = [{"model": "ridge"}, {"model": "forest", "trees": 60}, {"model": "boosting", "trees": 40}]
        project.write(candidates=models, test={"baseline": "forest"}, selection={"refit": True})
        for step in ("simulate", "audit", "select", "freeze"):
            project.ok(step, "--jobs", jobs)
        snapshots.append(
            {path: data for path, data in project.snapshot().items() if path.name != "timings.json"}
        )
    assert snapshots[0] == snapshots[1]


def test_a_scored_chain_is_kept_whole_when_work_goes_on(frozen):
    frozen.ok("run", "--final")
    scored = (frozen.folder / "test" / "result.json").read_bytes()
    frozen.edit("max_depth: 6", "max_depth: 5").ok("run")
    frozen.edit("train: 8901", "train: 1").ok("run")

    (kept,) = kept_chains(frozen.folder)
    assert kept.link(Step.TEST).state == "done"
    assert kept.read(Step.TEST, "result.json") == scored


def test_a_newer_format_is_named(frozen):
    path = frozen.folder / "freeze" / "manifest.json"
    values = json.loads(path.read_text()) | {"format": 4}
    del values["digest"]
    path.write_text(json.dumps(values | {"digest": value_sha256(values)}))
    result = frozen.cli("test")
    assert result.exit_code == 3
    assert "upgrade deliverycli" in result.stderr


def test_any_change_to_a_manifest_shows(frozen):
    chance, path = random.Random(4), frozen.folder / "select" / "manifest.json"
    intact = path.read_bytes()
    wholes = [b"", b"[]", b"null", b'{"digest": 1}', b"[" * 100_000]
    for _ in range(40 * FUZZ_SCALE):
        at = chance.randrange(len(intact))
        wholes.append(intact[:at] + bytes([intact[at] ^ chance.randint(1, 255)]) + intact[at + 1 :])
    for content in wholes:
        path.write_bytes(content)
        assert states(frozen)["select"] == "altered"


def test_a_negative_number_of_threads_is_refused_from_python(frozen):
    with pytest.raises(UsageError, match="jobs must be 1 or more"):
        deliverycli.run(frozen.protocol, runs=frozen.root / "runs", jobs=-1)
