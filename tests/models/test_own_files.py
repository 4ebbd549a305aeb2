"""The files that an estimator reads, and the bytes that it is stored as."""

import json
import os
import shutil

import pytest

from tests.harness import Project, run_process

MODULE = """\
import functools, importlib, os, pathlib, tempfile
import numpy as np

HERE = pathlib.Path(__file__).parent

@functools.cache
def weight():
    return float((HERE / "weights.txt").read_text())

{imported}

class Model:
    def __init__(self, shift=0):
        self.shift = shift
        {built}

    def fit(self, X, y):
        self.mean = float(np.mean(y)) + self.shift
        self.seen = {{"van", "bike", "drone", "truck"}}, {{"file": b"abc", "__id__": np.float64(2)}}
        {fitted}

    def predict(self, X):
        {asked}
        return np.full(len(X), self.mean)
"""
MOMENTS = ("imported", "built", "fitted", "asked")


def study(project, settings=None, **code):
    (project.root / "mine.py").write_text(MODULE.format(**dict.fromkeys(MOMENTS, "") | code))
    (project.root / "weights.txt").write_text("1")
    candidate = {"name": "mine", "model": "estimator", "class": "mine.Model"} | (settings or {})
    return project.example("practice").write(candidates=[candidate], test={})


def manifest(project, step):
    return json.loads((project.folder / step / "manifest.json").read_text())


def sources(project):
    return [list(manifest(project, step)["sources"]) for step in ("select", "freeze")]


@pytest.mark.parametrize("moment", MOMENTS)
def test_overwritten_weights_fail_verify(project, moment):
    study(project, **{moment: "weight()"}).score()
    assert sources(project) == [["mine.py", "weights.txt"]] * 2
    project.ok("verify", "--replay")

    (project.root / "weights.txt").write_text("2")

    result = project.cli("verify")
    assert result.exit_code == 3
    assert "weights.txt" in result.stdout + result.stderr


def test_a_file_that_a_loser_read_for_the_winner_is_frozen_too(project):
    study(project, {"grid": {"shift": [100, 0]}}, fitted="weight()").freeze()
    assert sources(project)[1] == ["mine.py", "weights.txt"]


def test_a_built_in_winner_does_not_rest_on_a_losers_files(project):
    study(project, {"params": {"shift": 100}}, fitted="weight()")
    project.write(candidates=[*project.values["candidates"], {"model": "ridge"}]).freeze()
    assert sources(project) == [["mine.py", "weights.txt"], []]


def test_declared_files_are_sources_and_no_grid(project):
    (project.root / "other.bin").write_bytes(b"1")
    report = study(project, {"files": ["weights.txt", "other.bin"]}).freeze()
    assert len(report["selection"]["candidates"]) == 1
    assert sources(project) == [["mine.py", "other.bin", "weights.txt"]] * 2

    (project.root / "other.bin").unlink()
    result = project.cli("test")
    assert (result.exit_code, "other.bin" in result.stderr) == (3, True)
    shutil.rmtree(project.folder / "select")
    result = project.cli("select")
    assert (result.exit_code, "other.bin" in result.stderr) == (2, True)


def test_libraries_and_scratch_files_are_no_sources(project, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "scratch"
    elsewhere.touch()
    lines = [
        "(HERE / 'log').write_text('x'); (HERE / 'log').read_text()",
        "(HERE / 'new').write_text('x'); (HERE / 'new').replace(HERE / 'kept').read_text()",
        f"[pathlib.Path(file).read_bytes() for file in (np.__file__, os.__file__, {str(elsewhere)!r})]",
        "(HERE / 'runs' / '.gitattributes').read_text()",
    ]
    study(project, fitted="; ".join(lines)).freeze()
    assert sources(project) == [["mine.py"]] * 2


def test_a_module_that_is_imported_by_a_computed_name_is_a_source(project):
    (project.root / "late_helper.py").write_text("")
    study(project, fitted="importlib.import_module('late' + '_helper')").freeze()
    project.ok("verify", "--replay")
    for step in ("select", "freeze"):
        shutil.rmtree(project.folder / step)
    project.freeze()
    assert sources(project) == [["late_helper.py", "mine.py"]] * 2


@pytest.mark.parametrize("file", ["next(HERE.glob('runs/*/data/test.sealed.parquet'))", "HERE / 'rows.csv'"])
def test_an_estimator_that_reads_the_test_rows_is_refused(project, file):
    (project.root / "rows.csv").write_text("x,y\n" + "".join(f"{n},{n * 37 % 101}\n" for n in range(100)))
    study(project, fitted=f"({file}).read_bytes()")
    candidates = project.values["candidates"]
    project.protocol.unlink()
    project.write(
        columns={"x": {}, "y": {"role": "target"}}, data={"path": "rows.csv"}, candidates=candidates
    )

    result = project.cli("run")

    assert result.exit_code == 2
    assert "holds the test rows" in " ".join(result.stderr.split())
    assert not (project.folder / "select").exists()


@pytest.mark.parametrize(
    "settings",
    [{}, {"class": "sklearn.ensemble.ExtraTreesRegressor", "params": {"n_estimators": 3}}],
    ids=["own", "library"],
)
def test_selecting_again_in_another_process_and_folder_changes_nothing(project, tmp_path_factory, settings):
    study(project, settings, imported="weight()").freeze()
    copy = Project(shutil.copytree(project.root, tmp_path_factory.mktemp("again") / "deeper" / "copy"))
    shutil.rmtree(copy.folder / "select")

    result = run_process(*copy.arguments("select"), env=os.environ | {"PYTHONHASHSEED": "7"})

    assert result.exit_code == 0, result.stderr
    assert manifest(copy, "select") == manifest(project, "select")
    copy.ok("verify")
